"""From clips to features, through the cache."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from earmark.audio.batch import map_clips, report_all_faults
from earmark.audio.decode import Clip
from earmark.features.audio_features import AudioFeatures
from earmark.features.bag_of_audio_words import Codebook
from earmark.features.clip_cache import hash_clips, load_or_compute
from earmark.features.encoding import encode_clip
from earmark.features.learning import learn_codebook, learn_patch_dictionary, select_dictionary_clips
from earmark.features.patch_dictionary import PatchDictionary
from earmark.features.pretrained import PretrainedEncoder, embed_clip
from earmark.features.windows import encode_intervals
from earmark.utils.arrays import Floats
from earmark.utils.cache import compute_fingerprint
from earmark.utils.progress import track_progress

type Source = list[Clip] | Floats
type Encoder = Codebook | PatchDictionary | None


@dataclass(frozen=True)
class Extractor:
    """The settings of feature extraction.

    Attributes:
        histograms: True learns the paper's Codebook instead of a PatchDictionary.
        codewords, frames_per_clip: See BagOfAudioWords.
        cache: False neither reads nor writes the cache.
    """

    histograms: bool = False
    codewords: int = 1024
    frames_per_clip: int = 500
    seed: int = 0
    cache: bool = True

    def learn(self, source: Source) -> tuple[Encoder, Floats]:
        """Return an encoder learned from `source` and its main features. A feature matrix passes through."""
        if not isinstance(source, list):
            return None, source
        encoder, features = self.learn_features(source)
        return encoder, features.x

    def encode(self, encoder: Encoder, source: Source) -> Floats:
        """Return the main features of `source`, shape (clips, features). A feature matrix passes through."""
        return self.extract_features(encoder, source).x if isinstance(source, list) else source

    def fit_encoder(self, clips: Sequence[Clip]) -> Codebook | PatchDictionary:
        """Learn an encoder from `clips`, without tags."""
        if self.histograms:
            return self._learn_codebook(clips)[0]
        selected = [clips[index] for index in select_dictionary_clips(hash_clips(clips))]
        return self._compute_once(
            ("dictionary", self.seed), selected, lambda: learn_patch_dictionary(selected, self.seed), clips
        )

    def learn_features(
        self, clips: Sequence[Clip], pretrained: PretrainedEncoder | None = None
    ) -> tuple[Codebook | PatchDictionary, AudioFeatures]:
        """Return the results of `fit_encoder` and `extract_features`. Histograms then need one decoding, not two."""
        if self.histograms:
            codebook, features = self._learn_codebook(clips)
            return codebook, self._add_embeddings(features, clips, pretrained)
        dictionary = self.fit_encoder(clips)
        return dictionary, self.extract_features(dictionary, clips, pretrained)

    def extract_features(
        self, encoder: Encoder, clips: Sequence[Clip], pretrained: PretrainedEncoder | None = None
    ) -> AudioFeatures:
        """Return a row per clip. Each clip is cached on its own."""
        rows = self._compute_each(
            encoder, clips, lambda missing: map_clips(encode_clip, missing, encoder), "Extracting features"
        )
        return self._add_embeddings(AudioFeatures.concatenate(rows), clips, pretrained)

    def extract_intervals(
        self,
        encoder: Encoder,
        clip: Clip,
        start_times: Any,
        end_times: Any,
        pretrained: PretrainedEncoder | None = None,
    ) -> AudioFeatures:
        """Return a row for each interval of one recording, in the given order. Times are in seconds."""
        assert encoder is not None
        times = np.array([start_times, end_times], float)
        return self._compute_once(
            ("intervals", encoder, pretrained, times),
            [clip],
            lambda: encode_intervals(encoder, clip, times[0], times[1], pretrained),
            [clip],
        )

    def _learn_codebook(self, clips: Sequence[Clip]) -> tuple[Codebook, AudioFeatures]:
        options = {"codewords": self.codewords, "frames_per_clip": self.frames_per_clip, "seed": self.seed}
        return self._compute_once(("codebook", options), clips, lambda: learn_codebook(clips, **options), clips)

    def _add_embeddings(
        self, features: AudioFeatures, clips: Sequence[Clip], pretrained: PretrainedEncoder | None
    ) -> AudioFeatures:
        if pretrained is None:
            return features
        # One clip at a time, since torch uses every core.
        embeddings = self._compute_each(
            pretrained, clips, lambda missing: (embed_clip(clip, pretrained) for clip in missing), "Embedding clips"
        )
        return replace(features, embeddings=np.array(embeddings))

    def _compute_once[T](
        self, context: Any, inputs: Sequence[Clip], compute: Callable[[], T], checked_clips: Sequence[Clip]
    ) -> T:
        """Return `compute()`, cached under `context` and the content of `inputs`. Check `checked_clips` before it."""

        def compute_checked(_: list[int]) -> list[T]:
            with report_all_faults(checked_clips):
                return [compute()]

        digest = compute_fingerprint(hash_clips(inputs) if self.cache else None)
        return load_or_compute((context, digest), [digest], compute_checked, cache=self.cache)[0]

    def _compute_each[T](
        self, context: Any, clips: Sequence[Clip], compute: Callable[[list[Clip]], Iterator[T]], description: str
    ) -> list[T]:
        """Return a result per clip, cached under `context` and its content. `compute` gets the uncached clips."""

        def compute_checked(indices: list[int]) -> Iterator[T]:
            missing = [clips[index] for index in indices]
            with report_all_faults(missing):
                yield from track_progress(compute(missing), description, len(missing), "clip")

        digests = hash_clips(clips) if self.cache else [""] * len(clips)
        return load_or_compute(context, digests, compute_checked, cache=self.cache)
