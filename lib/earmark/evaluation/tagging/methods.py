"""Evaluation of a Tagger, and of the variants of the paper's method, on train-test splits."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from sklearn.base import clone

from earmark.evaluation.tagging.metrics import compute_best_f
from earmark.evaluation.tagging.predictions import Predictions
from earmark.evaluation.tagging.splits import Split, attach_index
from earmark.tagging.paper import fit_paper_model, fit_semicca
from earmark.tagging.tagger import Tagger
from earmark.tagging.thresholds import choose_thresholds
from earmark.tagging.training_set import TrainingSet
from earmark.utils.arrays import Floats
from earmark.utils.cache import cached

type Learner = Callable[[TrainingSet, Floats], Floats]


def evaluate_tagger(splits: Sequence[Split], tagger: Tagger) -> Predictions:
    """Fit a copy of `tagger` on each split's training clips, and predict its test clips."""
    parts = []
    for split in splits:
        fitted = clone(tagger).fit(attach_index(split.train, split.tags.index), split.tags, split.groups)
        parts.append(split.make_predictions(fitted.predict_proba(split.test), fitted.predict(split.test)))
    return Predictions.concatenate(parts)


def evaluate_paper_method(
    splits: Sequence[Split],
    *,
    gamma: float | Sequence[float] = 0.8,
    beta: float = 0.99,
    mu: float = 0.99,
    dimensions: int = 100,
    propagate: bool = True,
    embed_with_tags: bool = True,
    per_tag_thresholds: bool = False,
) -> Predictions:
    """Evaluate SSCDE (Takagi et al. 2010) or a variant of it, with thresholds from held-out training clips.

    Args:
        splits: With features, such as those of `Split.extract_histograms`.
        gamma: Float, or a sequence of candidates. The kernel's bandwidth. Each split takes the candidate with the best
            F on its held-out training clips.
        beta, mu, dimensions: As in `Tagger(recipe="paper")`.
        propagate: If false, the density sums over the tagged clips only.
        embed_with_tags: If false, tagged clips are embedded by f_x like all others, and not by f_xy.
        per_tag_thresholds: If false, all tags share one threshold.
    """
    gammas = np.atleast_1d(gamma).tolist()

    def fit_predict(training_set: TrainingSet, features: Floats, candidates: list[float]) -> list[Floats]:
        semicca = cached(fit_semicca)(training_set, beta=beta, dimensions=dimensions)  # many variants share one
        fit_model = partial(fit_paper_model, mu=mu, propagate=propagate, embed_with_tags=embed_with_tags)
        return [fit_model(training_set, semicca, gamma=value).compute_scores(features) for value in candidates]

    parts = []
    for split in splits:
        training_set = split.make_training_set()
        held_out_scores = np.empty((len(gammas), *training_set.y.shape))
        for is_held_out in training_set.get_fold_masks():
            features = training_set.x[is_held_out]
            held_out_scores[:, is_held_out] = fit_predict(training_set[~is_held_out], features, gammas)
        held_out_scores = held_out_scores[:, training_set.tagged]
        best = int(np.argmax([compute_best_f(training_set.known_tags, scores) for scores in held_out_scores]))
        thresholds = choose_thresholds(training_set.known_tags, held_out_scores[best], per_tag=per_tag_thresholds)
        (scores,) = fit_predict(training_set, np.asarray(split.test), [gammas[best]])
        parts.append(split.make_predictions(scores, scores >= thresholds))
    return Predictions.concatenate(parts)


def evaluate_learner(split: Split, learner: Learner) -> Predictions:
    """Evaluate `learner(training_set, features)`, which returns scores, at a threshold from held-out training clips."""
    training_set = split.make_training_set()
    held_out_scores = training_set.cross_validate(
        lambda is_held_out: learner(training_set[~is_held_out], training_set.x[is_held_out])
    )
    thresholds = choose_thresholds(training_set.known_tags, held_out_scores)
    scores = learner(training_set, np.asarray(split.test))
    return split.make_predictions(scores, scores >= thresholds)
