"""The work on one clip: decode it once and pass its blocks to the numerical code."""

from earmark.audio.decode import Clip, decode_clip
from earmark.features.audio_features import AudioFeatures
from earmark.features.bag_of_audio_words import Codebook
from earmark.features.cues import CueMeter
from earmark.features.mfcc import HOP_LENGTH, SAMPLE_RATE, compute_mfcc_frames
from earmark.features.patch_dictionary import PatchDictionary
from earmark.utils.arrays import Floats


def encode_clip(clip: Clip, encoder: Codebook | PatchDictionary) -> AudioFeatures:
    """Return one row of features, without embeddings."""
    if isinstance(encoder, Codebook):
        return encode_frames(compute_mfcc_frames(decode_clip(clip)), encoder)
    meter = CueMeter()
    x = encoder.compute_features(meter.observe_blocks(decode_clip(clip)))
    return AudioFeatures.from_clip(x, meter.compute_cues(), meter.duration)


def encode_frames(frames: Floats, codebook: Codebook) -> AudioFeatures:
    """Return the row of a clip with these MFCC `frames`. Its duration is exact to within one hop."""
    return AudioFeatures.from_clip(codebook.compute_histogram(frames), {}, len(frames) * HOP_LENGTH / SAMPLE_RATE)
