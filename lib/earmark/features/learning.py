"""Learning an encoder from clips, without tags."""

from collections.abc import Sequence
from math import ceil

import numpy as np

from earmark.audio.batch import map_clips
from earmark.audio.decode import Clip, decode_clip
from earmark.features.audio_features import AudioFeatures
from earmark.features.bag_of_audio_words import Codebook, fit_codebook, sample_frames
from earmark.features.encoding import encode_clip, encode_frames
from earmark.features.mfcc import compute_mfcc_frames
from earmark.features.patch_dictionary import PatchDictionary, fit_patch_dictionary
from earmark.features.patches import sample_patches
from earmark.utils.arrays import Floats
from earmark.utils.progress import track_progress

MAX_DICTIONARY_CLIPS = 200
DICTIONARY_PATCH_COUNT = 20_000  # per view
MAX_PATCHES_PER_CLIP = 500
MAX_FRAMES_IN_MEMORY = 3_000_000  # 470 MB


def select_dictionary_clips(digests: Sequence[str]) -> list[int]:
    """Return the indices of the clips with the smallest content hashes.

    They are a random sample that does not depend on the clips' names or order. One more among n clips changes it,
    and with it every cached feature, with probability MAX_DICTIONARY_CLIPS / n.
    """
    index_by_digest = {digest: index for index, digest in enumerate(digests)}  # copies of a clip count once
    return [index_by_digest[digest] for digest in sorted(index_by_digest)[:MAX_DICTIONARY_CLIPS]]


def learn_patch_dictionary(clips: Sequence[Clip], seed: int) -> PatchDictionary:
    """Learn the dictionary from an equal number of patches of each of `clips`."""
    patch_count = min(DICTIONARY_PATCH_COUNT // len(clips), MAX_PATCHES_PER_CLIP)
    patches = map_clips(_sample_clip_patches, clips, patch_count, seed)
    return fit_patch_dictionary(list(track_progress(patches, "Learning the dictionary", len(clips), "clip")), seed)


def learn_codebook(
    clips: Sequence[Clip], *, codewords: int = 1024, frames_per_clip: int = 500, seed: int = 0
) -> tuple[Codebook, AudioFeatures]:
    """Cluster `frames_per_clip` random frames of every clip. Return the codebook and the clips' histograms."""
    max_frames = ceil(MAX_FRAMES_IN_MEMORY / len(clips))
    results = map_clips(_sample_clip_frames, clips, min(frames_per_clip, max_frames), max_frames, seed)
    samples, all_frames = zip(*track_progress(results, "Computing MFCCs", len(clips), "clip"), strict=True)
    codebook = fit_codebook(np.concatenate(samples), codewords, seed)
    rows = map_clips(_encode_frames_or_clip, list(zip(all_frames, clips, strict=True)), codebook, prefer="threads")
    return codebook, AudioFeatures.concatenate(list(track_progress(rows, "Counting codewords", len(clips), "clip")))


def _sample_clip_patches(clip: Clip, count: int, seed: int) -> list[Floats]:
    return sample_patches(decode_clip(clip), count, seed)


def _sample_clip_frames(clip: Clip, count: int, max_frames: int, seed: int) -> tuple[Floats, Floats | None]:
    """Return `count` random frames, and all frames unless there are more than `max_frames`."""
    frames = compute_mfcc_frames(decode_clip(clip))
    return sample_frames(frames, count, seed), frames if len(frames) <= max_frames else None


def _encode_frames_or_clip(frames_and_clip: tuple[Floats | None, Clip], codebook: Codebook) -> AudioFeatures:
    frames, clip = frames_and_clip
    return encode_clip(clip, codebook) if frames is None else encode_frames(frames, codebook)
