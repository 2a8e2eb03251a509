"""The paper's features as a scikit-learn transformer."""

import os
from pathlib import Path
from typing import Any, Self

from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from earmark.audio.decode import Clip, decode_clip
from earmark.audio.discovery import find_audio
from earmark.audio.waveform import is_waveform_pair, make_waveform
from earmark.features.bag_of_audio_words import Codebook
from earmark.features.extractor import Extractor
from earmark.features.mfcc import compute_mfcc_frames
from earmark.utils.arrays import Floats
from earmark.utils.validation import InputError, require_in_range

MAX_CODEWORDS = 65_536
MAX_FRAMES_PER_CLIP = 1_000_000
MAX_SEED = 2**32 - 1


class BagOfAudioWords(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Describes a clip by the fraction of its MFCC frames that is nearest to each codeword (Takagi et al., 2010).

    A clip is a path or a pair (samples, sample_rate). `clips` is one clip, several, or a directory.

    Args:
        codewords: The number of k-means clusters. Clips with fewer distinct frames give fewer.
        frames_per_clip: The number of random frames of each clip that are clustered.
        seed: Fixes every random choice.
        cache: False keeps the results off the disk.

    Attributes:
        mean_, scale_: Shape (39,). A standardized frame is (frame - mean_) / scale_.
        codewords_: Standardized frames, shape (codewords, 39).

    >>> import numpy as np
    >>> tones = [(np.sin(step * np.arange(8000)), 16000) for step in (0.1, 1.0)]
    >>> BagOfAudioWords(codewords=4, cache=False).fit_transform(tones).shape
    (2, 4)
    """

    def __init__(self, codewords: int = 1024, frames_per_clip: int = 500, seed: int = 0, cache: bool = True) -> None:
        self.codewords = codewords
        self.frames_per_clip = frames_per_clip
        self.seed = seed
        self.cache = cache

    def fit(self, clips: Any, y: Any = None) -> Self:
        """Learn the codebook. `y` is ignored."""
        self.fit_transform(clips)
        return self

    def fit_transform(self, clips: Any, y: Any = None) -> Floats:
        """Learn the codebook and return the histograms of `clips`. `y` is ignored."""
        require_in_range("codewords", self.codewords, 1, MAX_CODEWORDS)
        require_in_range("frames_per_clip", self.frames_per_clip, 1, MAX_FRAMES_PER_CLIP)
        require_in_range("seed", self.seed, 0, MAX_SEED)
        extractor = Extractor(True, self.codewords, self.frames_per_clip, self.seed, self.cache)
        codebook, histograms = extractor.learn(_read_clips(clips))
        assert isinstance(codebook, Codebook)
        self.mean_ = codebook.mean
        self.scale_ = codebook.scale
        self.codewords_ = codebook.codewords
        return histograms

    def transform(self, clips: Any) -> Floats:
        """Return shape (clips, codewords). Each row sums to 1."""
        check_is_fitted(self)
        return Extractor(cache=self.cache).encode(
            Codebook(self.mean_, self.scale_, self.codewords_), _read_clips(clips)
        )

    @staticmethod
    def compute_frames(clip: Any) -> Floats:
        """Return one clip's unstandardized frames, shape (frames, 39): 13 MFCCs and their two differences."""
        return compute_mfcc_frames(decode_clip(_read_clip(clip)))


def _read_clips(clips: Any) -> list[Clip]:
    is_path = isinstance(clips, str | os.PathLike)
    if is_path and Path(clips).expanduser().is_dir():
        return list(find_audio(clips))
    result = [_read_clip(clip) for clip in ([clips] if is_path or is_waveform_pair(clips) else clips)]
    if not result:
        raise InputError("clips is empty. Give at least one audio clip.")
    return result


def _read_clip(clip: Any) -> Clip:
    if isinstance(clip, str | os.PathLike):
        return Path(clip).expanduser()
    if is_waveform_pair(clip):
        return make_waveform(*clip)
    raise InputError(f"A clip is a {type(clip).__name__}, but must be a path or a tuple (samples, sample_rate).")
