"""The public estimator. Each method validates its input and delegates to one module."""

from dataclasses import asdict
from numbers import Integral
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import TransformerTags

from earmark.features.extractor import Extractor
from earmark.tagging import paper
from earmark.tagging.alignment import align_rows
from earmark.tagging.clip_features import ClipFeatures
from earmark.tagging.clips import Clips, read_clips
from earmark.tagging.embedding import embed_clips
from earmark.tagging.events import tabulate_events
from earmark.tagging.extraction import FeaturePipeline, learn_features
from earmark.tagging.fitted_state import FittedState, Predictions
from earmark.tagging.inputs import read_training_inputs
from earmark.tagging.label_errors import rank_labels
from earmark.tagging.segments import (
    Segments,
    get_default_window_seconds,
    predict_clips,
    predict_recordings,
    tabulate_segments,
)
from earmark.tagging.serialization import load_tagger, save_tagger
from earmark.tagging.settings import PAPER_DEFAULTS, validate_settings
from earmark.tagging.similarity import compute_similarities
from earmark.tagging.suggestions import suggest_rows
from earmark.tagging.targets import compute_label_accuracy, convert_to_pandas, decode_labels
from earmark.tagging.thresholds import compute_pooled_prf
from earmark.tagging.training import train_tagger
from earmark.tagging.training_record import TrainingRecord
from earmark.utils.arrays import Floats
from earmark.utils.validation import InputError, require_choice, require_in_range


class TaggerNotFittedError(InputError, NotFittedError):  # type: ignore[misc]
    """An InputError that scikit-learn also recognizes."""


class Tagger(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Learns tags or classes of audio clips, or of rows of any features. A scikit-learn estimator.

    Wherever a method takes `clips`, that is a directory, one or more clips, each a path or a pair
    (samples, sample_rate), or features of shape (clips, features).

    Args:
        recipe: "default" (learned features and kernel ridge), "sscde" (the paper's method, tuned) or "paper" (as
            printed). The first two tune themselves and give calibrated probabilities.
        seed: Fixes every random choice.
        cache: False keeps audio features off the disk.
        beta, dimensions: See SemiCCA. Only for recipe="paper", like the next four.
        gamma, mu: See SSKDE.
        codewords, frames_per_clip: See BagOfAudioWords.
        encoder: The name or directory of a pretrained audio model, whose embeddings join the learned features.

    >>> x = np.arange(20.0)[:, None]
    >>> Tagger().fit(x, pd.DataFrame({"high": x[:, 0] > 9})).predict([[2.0], [17.0]])["high"].tolist()
    [False, True]
    """

    _state: FittedState | None = None
    _record: TrainingRecord | None = None

    def __init__(
        self,
        recipe: str = "default",
        seed: int = 0,
        cache: bool = True,
        beta: float = PAPER_DEFAULTS["beta"],
        gamma: float = PAPER_DEFAULTS["gamma"],
        mu: float = PAPER_DEFAULTS["mu"],
        dimensions: int = PAPER_DEFAULTS["dimensions"],
        codewords: int = PAPER_DEFAULTS["codewords"],
        frames_per_clip: int = PAPER_DEFAULTS["frames_per_clip"],
        encoder: str | Path | None = None,
    ) -> None:
        self.recipe = recipe
        self.seed = seed
        self.cache = cache
        self.beta = beta
        self.gamma = gamma
        self.mu = mu
        self.dimensions = dimensions
        self.codewords = codewords
        self.frames_per_clip = frames_per_clip
        self.encoder = encoder

    def fit(self, clips: Any, tags: Any, groups: Any = None, weights: Any = None) -> Self:
        """Learn from the clips. Rows are matched by id where both sides have ids, and otherwise by position.

        Args:
            clips: If a directory, the index of `tags` names its files.
            tags: One class label per clip, or a table with a column per tag and values from 0 to 1. NaN is unknown.
                For timed labels, either is indexed by (file, start_time, end_time), or it is a table of events.
            groups: A value per clip. Clips that share one stay in one cross-validation fold.
            weights: One per clip, or one per clip and tag.
        """
        validate_settings(self.get_params())
        inputs = read_training_inputs(clips, tags, groups, weights)
        if self.recipe == "paper":
            paper.validate_size(len(inputs.y))
        pipeline, features = learn_features(self._make_extractor(), inputs.clips, self.encoder, inputs.intervals)
        self._state, self._record = train_tagger(self.get_params(), inputs, pipeline, features)
        return self

    def predict_proba(self, clips: Any) -> Any:
        """Return the probability of each tag, with a row per clip. An unfamiliar clip gets the tag frequencies."""
        predictions, clips = self._predict(clips)
        return self._format_table(predictions.probabilities, clips.index, self.tags_)

    def predict(self, clips: Any) -> Any:
        """Return a boolean table of the assigned tags, or one label per clip if `fit` was given labels.

        An unfamiliar clip gets no tag. Among labels, that is "" for text and -1 for numbers.
        """
        predictions, clips = self._predict(clips)
        state = self.state_
        if not state.predicts_labels:
            assigned = state.assign_tags(predictions)
            return assigned.astype(int) if state.returns_arrays else pd.DataFrame(assigned, clips.index, state.tags)
        rejected = state.find_rejected(predictions.novelty)
        labels = decode_labels(predictions.probabilities.argmax(axis=1), rejected, state.tags)
        return labels if state.returns_arrays else pd.Series(labels, clips.index, name="label")

    def score(self, clips: Any, y: Any) -> float:
        """Return the accuracy of the likeliest class for labels `y`, or the pooled F for a table. NaN is skipped."""
        predictions, clips = self._predict(clips)
        ids = clips.ids if isinstance(y, pd.DataFrame | pd.Series) else []
        truth = align_rows(convert_to_pandas(y), len(clips.index), ids, "y")
        if isinstance(truth, pd.Series):
            return compute_label_accuracy(truth, predictions.probabilities.argmax(axis=1), self.tags_)
        assigned = self.state_.assign_tags(predictions)
        _, _, f_measure = compute_pooled_prf(truth.reindex(columns=self.tags_).astype(float), assigned)
        return f_measure

    def score_novelty(self, clips: Any) -> pd.Series:
        """Return a number from 0 to 1 per clip: higher is less like the tagged training clips."""
        if self.state_.novelty_detector is None:
            raise InputError('score_novelty needs recipe="default" or "sscde", and no file of format 1 or 2. Call fit.')
        predictions, clips = self._predict(clips)
        return pd.Series(predictions.novelty, clips.index, name="novelty")

    def predict_segments(self, clips: Any, window_seconds: float = 2.0, hop_seconds: float = 1.0) -> pd.DataFrame:
        """Return the probability of each tag in each window, indexed by (file, start_time, end_time) in seconds."""
        return tabulate_segments(self._predict_windows(clips, window_seconds, hop_seconds), self.tags_)

    def detect_events(
        self,
        clips: Any,
        window_seconds: float | None = None,
        hop_seconds: float | None = None,
        threshold: float | None = None,
    ) -> pd.DataFrame:
        """Return a row per event: file, tag, start_time and end_time in seconds, and mean probability.

        By default the window suits the training clips, the hop is half of it, and the thresholds are the Tagger's.
        """
        window_seconds = get_default_window_seconds(self.state_) if window_seconds is None else window_seconds
        if threshold is not None:
            require_in_range("threshold", threshold, 0.0, 1.0)
        hop_seconds = window_seconds / 2 if hop_seconds is None else hop_seconds
        return tabulate_events(self.state_, self._predict_windows(clips, window_seconds, hop_seconds), threshold)

    def search(self, query: Any, clips: Any, *, literal: bool = False) -> pd.DataFrame:
        """Return the clips, best first, with the probability of having every tag of `query` in the column `score`.

        With recipe="paper", `literal` ranks by the log of the paper's joint density instead.
        """
        names = [str(tag) for tag in self.tags_]
        query_tags = list(dict.fromkeys(map(str, query if pd.api.types.is_list_like(query) else [query])))
        if not query_tags:
            raise InputError("The query is empty. Name at least one tag.")
        for tag in query_tags:
            require_choice("tag", tag, names)
        columns = [names.index(tag) for tag in query_tags]
        if isinstance(model := self.model_, paper.PaperModel):
            _, features, clips = self._extract(clips)
            z = model.semicca.transform(features.x)
            return _rank_clips(model.sskde.score_query(z, columns, literal=literal), clips.index)
        if literal:
            raise InputError('literal=True needs recipe="paper".')
        predictions, clips = self._predict(clips)
        return _rank_clips(predictions.probabilities[:, columns].prod(axis=1), clips.index)

    def find_similar(self, query_clip: Any, clips: Any) -> pd.DataFrame:
        """Return the clips, most similar first, with a similarity of at most 1 in the column `score`.

        `query_clip` is one clip, one row of features, or several of either. No tags or fit are needed.
        """
        pipeline, features, clips = self._extract(clips)
        if not clips.is_audio and np.ndim(query_clip) == 1:
            query_clip = query_clip.to_frame().T if isinstance(query_clip, pd.Series) else [query_clip]
        queries = pipeline.extract(read_clips(query_clip, clips.feature_names))
        return _rank_clips(compute_similarities(self._state, queries, features, self.seed), clips.index)

    def suggest_clips(self, clips: Any, count: int) -> pd.DataFrame:
        """Return up to `count` of the clips that are most worth labeling, best first, with the column `priority`.

        Before `fit`, they are typical clips of different kinds. After it, tagged training clips are skipped.
        """
        if not isinstance(count, Integral) or count < 1:
            raise InputError(f"count is {count!r}, but must be a positive integer.")
        _, features, clips = self._extract(clips)
        rows, priorities = suggest_rows(self._state, self._record, features, int(count), self.seed)
        return pd.DataFrame({"priority": priorities}, clips.index[rows])

    def find_label_errors(self) -> pd.DataFrame:
        """Return the training labels, most likely wrong first: clip, tag, given, probability, suggested."""
        return rank_labels(self.state_, self._get_record("find_label_errors"))

    def transform(self, clips: Any) -> Any:
        """Return an embedding of unit length per clip, in a space that is learned without tags.

        It is that of the training clips, or before `fit` that of `clips`.
        """
        _, features, clips = self._extract(clips)
        return self._format_table(embed_clips(self._state, features, self.seed), clips.index)

    def fit_transform(self, clips: Any, y: Any = None, groups: Any = None, weights: Any = None) -> Any:
        """Call `fit` if there are tags `y`, then `transform`."""
        return (self if y is None else self.fit(clips, y, groups, weights)).transform(clips)

    def extract_features(self, clips: Any) -> pd.DataFrame:
        """Return the main features, unscaled, with a row per clip. Before `fit`, they are learned from `clips`."""
        _, features, clips = self._extract(clips)
        return pd.DataFrame(features.x, clips.index)

    def save(self, path: str | Path) -> None:
        """Write one file, which holds numbers and tag names, and no code or clip names."""
        settings = {name: value for name, value in self.get_params().items() if name != "cache"}
        save_tagger(Path(path).expanduser(), settings, self.state_)

    @classmethod
    def load(cls, path: str | Path, *, cache: bool = True) -> Self:
        """Read a file that `save` wrote, in this release or an earlier one."""
        settings, state = load_tagger(Path(path).expanduser())
        tagger = cls(cache=cache).set_params(**settings)
        tagger._state = state
        return tagger  # type: ignore[no-any-return]

    @property
    def state_(self) -> FittedState:
        if self._state is None:
            raise TaggerNotFittedError("This Tagger is not fitted. Call fit or Tagger.load first.")
        return self._state

    @property
    def tags_(self) -> list[Any]:
        """The names of the tags or classes, in the order of the columns of `predict_proba`."""
        return self.state_.tags

    @property
    def classes_(self) -> Any:
        """`tags_` as an array. For two independent tags, scikit-learn needs each one's classes 0 and 1 instead."""
        if len(self.tags_) == 2 and not self.state_.predicts_labels:
            return np.array([[0, 1], [0, 1]])
        return pd.Index(self.tags_).to_numpy()

    @property
    def exclusive_(self) -> bool:
        """Whether the tags are classes."""
        calibration = self.state_.calibration
        return self.state_.single_label if calibration is None else calibration.exclusive

    @property
    def n_features_in_(self) -> int:
        return self.state_.feature_count

    @property
    def feature_extractor_(self) -> Any:
        """The patch dictionary or codebook that was learned from the audio; None for features."""
        return self.state_.encoder

    @property
    def model_(self) -> Any:
        """The recipe's fitted model, from features to uncalibrated scores."""
        return self.state_.model

    @property
    def thresholds(self) -> pd.Series:
        """The probability that each tag needs to be assigned, chosen on held-out training clips."""
        return pd.Series(self.state_.thresholds, self.tags_, name="threshold")

    @property
    def held_out_metrics(self) -> pd.Series | None:
        """tagged_clips, labels, and the cross-validated precision, recall, F and accuracy. None for older files."""
        if (metrics := self.state_.held_out_metrics) is None:
            return None
        return pd.Series(asdict(metrics), dtype=float).rename({"f_measure": "F"}).dropna()

    @property
    def held_out_probabilities(self) -> pd.DataFrame:
        """The probabilities of the tagged training clips, from models that did not see the clip's group."""
        record = self._get_record("held_out_probabilities")
        rows = record.validation_set.row_indices
        return pd.DataFrame(record.held_out_probabilities, record.index[rows], self.tags_).iloc[rows.argsort()]

    def __sklearn_is_fitted__(self) -> bool:
        return self._state is not None

    def __sklearn_tags__(self) -> Any:
        estimator_tags = super().__sklearn_tags__()
        estimator_tags.classifier_tags.multi_label = True
        estimator_tags.transformer_tags = TransformerTags(preserves_dtype=[])
        return estimator_tags

    def _get_record(self, caller: str) -> TrainingRecord:
        if self._record is None:
            raise TaggerNotFittedError(f"{caller} needs the training clips, which only fit records. Call fit first.")
        return self._record

    def _read_clips(self, clips: Any) -> Clips:
        return read_clips(clips, self._state.feature_names if self._state else None)

    def _make_extractor(self) -> Extractor:
        return Extractor(self.recipe == "paper", self.codewords, self.frames_per_clip, self.seed, self.cache)

    def _make_pipeline(self) -> FeaturePipeline:
        state = self.state_
        return FeaturePipeline(self._make_extractor(), state.encoder, state.pretrained, state.feature_count)

    def _extract(self, clips: Any) -> tuple[FeaturePipeline, ClipFeatures, Clips]:
        """Return the fitted pipeline, or before `fit` one learned from `clips`, with their features."""
        clips = self._read_clips(clips)
        if self._state is None:
            validate_settings(self.get_params())
            return *learn_features(self._make_extractor(), clips, self.encoder), clips
        pipeline = self._make_pipeline()
        return pipeline, pipeline.extract(clips), clips

    def _predict(self, clips: Any) -> tuple[Predictions, Clips]:
        state = self.state_
        clips = self._read_clips(clips)
        return predict_clips(state, self._make_pipeline(), clips), clips

    def _predict_windows(self, clips: Any, window_seconds: float, hop_seconds: float) -> list[tuple[Any, Segments]]:
        return predict_recordings(
            self.state_, self._make_pipeline(), self._read_clips(clips), window_seconds, hop_seconds
        )

    def _format_table(self, values: Floats, index: pd.Index, columns: list[Any] | None = None) -> Any:
        return values if self._state and self._state.returns_arrays else pd.DataFrame(values, index, columns)


def _rank_clips(scores: Floats, index: pd.Index) -> pd.DataFrame:
    return pd.DataFrame({"score": scores}, index).sort_values("score", ascending=False, kind="stable")
