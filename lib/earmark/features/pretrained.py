"""Embeddings from a pretrained Hugging Face audio model. torch and transformers come with the extra `pretrained`.

A model's own code is never run, and its weights are read from safetensors or by torch's weights-only loader.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from earmark.audio.decode import Clip, decode_clip
from earmark.audio.waveform import Waveform, resample_blocks, split_into_segments
from earmark.utils.arrays import Floats
from earmark.utils.cache import compute_checksum, compute_fingerprint
from earmark.utils.validation import InputError

MAX_SEGMENT_SECONDS = 10  # AST truncates longer input, and CLAP crops it at random
MIN_SEGMENT_SECONDS = 0.1  # shorter input is padded: the convolutions of wav2vec 2.0 need 25 ms
MODEL_FILE_SUFFIXES = {".json", ".safetensors", ".bin"}


@dataclass(frozen=True)
class PretrainedEncoder:
    """A model's identity.

    Attributes:
        name: Its name on the Hugging Face Hub, or its absolute directory.
        revision: The Hub's commit hash, or a hash of the directory's model files.
    """

    name: str
    revision: str

    def compute_embedding(self, blocks: Iterable[Waveform]) -> Floats:
        """Return the mean and SD over time of every layer, or CLAP's embedding, averaged over a clip's segments."""
        preprocessor, model = _load_model(self)
        sample_rate = preprocessor.sampling_rate
        min_length = round(MIN_SEGMENT_SECONDS * sample_rate)
        max_length = MAX_SEGMENT_SECONDS * sample_rate
        embeddings = []
        lengths = []
        for segment in split_into_segments(resample_blocks(blocks, sample_rate), max_length):
            for part in np.array_split(segment, 1 + (len(segment) > max_length)):
                samples = np.pad(part, (0, max(min_length - len(part), 0)))
                embeddings.append(_embed_segment(preprocessor, model, samples))
                lengths.append(len(samples))
        return np.asarray(np.average(embeddings, axis=0, weights=lengths), np.float32)


def embed_clip(clip: Clip, encoder: PretrainedEncoder) -> Floats:
    """Return the embedding of a file or waveform, shape (dimensions,)."""
    return encoder.compute_embedding(decode_clip(clip))


def resolve_encoder(name: str | Path) -> PretrainedEncoder:
    """Identify and load the current revision of a model, given by its name on the Hub or by its directory."""
    transformers = _import_transformers()
    directory = Path(name).expanduser()
    if directory.is_dir():
        encoder = PretrainedEncoder(str(directory.resolve()), _hash_directory(directory))
    else:
        try:
            config_path = transformers.utils.cached_file(str(name), "config.json")
        except (OSError, ValueError) as error:
            raise _make_load_error(str(name), error) from error
        encoder = PretrainedEncoder(str(name), Path(config_path).parent.name)  # .../snapshots/<commit>/config.json
    _load_model(encoder)
    return encoder


@lru_cache(maxsize=1)
def _load_model(encoder: PretrainedEncoder) -> tuple[Any, Any]:
    """Return the model's feature extractor, and the model in float32 and evaluation mode."""
    transformers = _import_transformers()
    directory = Path(encoder.name)
    if directory.is_absolute() and not (directory.is_dir() and _hash_directory(directory) == encoder.revision):
        raise InputError(
            f"The encoder in {directory} is missing or has changed since the tagger was fitted. "
            "Restore it, or fit again."
        )
    options = {"revision": encoder.revision, "trust_remote_code": False}
    try:
        preprocessor = transformers.AutoFeatureExtractor.from_pretrained(encoder.name, **options)
        model = transformers.AutoModel.from_pretrained(encoder.name, dtype="float32", weights_only=True, **options)
    except (OSError, ValueError) as error:
        raise _make_load_error(encoder.name, error) from error
    return preprocessor, model.eval().requires_grad_(False)


def _embed_segment(preprocessor: Any, model: Any, samples: Floats) -> Floats:
    options = {"sampling_rate": preprocessor.sampling_rate, "return_tensors": "pt"}
    if model.config.model_type == "whisper":
        layers = _run_whisper_encoder(model.encoder, preprocessor(samples, padding="longest", **options).input_features)
    elif model.config.model_type == "clap":
        # The layers are images of folded time and frequency, and the model is trained for its projection.
        return np.asarray(model.get_audio_features(**preprocessor(samples, **options)).pooler_output[0])
    else:
        encoder = model.get_encoder() if model.config.is_encoder_decoder else model
        layers = encoder(**preprocessor(samples, **options), output_hidden_states=True).get("hidden_states")
        if not layers or len({layer.shape[:-1] for layer in layers}) != 1 or layers[0].ndim != 3:
            raise InputError(
                f"An encoder of type {model.config.model_type!r} does not give a vector per frame in every layer. "
                "Use a model of type AST, CLAP, Whisper or wav2vec 2.0."
            )
    frames = np.concatenate([layer[0].numpy() for layer in layers], axis=1)
    return np.concatenate([frames.mean(axis=0), frames.std(axis=0)])


def _run_whisper_encoder(encoder: Any, mel_frames: Any) -> list[Any]:
    """Return the hidden states of the real frames. The encoder's `forward` requires padding to 30 s."""
    from torch.nn.functional import gelu

    hidden_state = gelu(encoder.conv2(gelu(encoder.conv1(mel_frames)))).transpose(1, 2)
    hidden_states = [hidden_state + encoder.embed_positions.weight[: hidden_state.shape[1]]]
    for layer in encoder.layers:
        hidden_states.append(layer(hidden_states[-1], None))
    return [*hidden_states[:-1], encoder.layer_norm(hidden_states[-1])]


def _hash_directory(directory: Path) -> str:
    paths = sorted(path for path in directory.iterdir() if path.suffix in MODEL_FILE_SUFFIXES and path.is_file())
    return compute_fingerprint([compute_checksum(path) for path in paths])


def _import_transformers() -> Any:
    if not (find_spec("torch") and find_spec("transformers")):
        raise InputError('A pretrained encoder needs torch and transformers. Run: pip install -e ".[pretrained]"')
    import transformers

    return transformers


def _make_load_error(name: str, error: Exception) -> InputError:
    return InputError(
        f"encoder {name!r} cannot be loaded. Give the Hugging Face name or the directory of an audio model that "
        f"needs no code of its own, such as 'openai/whisper-tiny'. Cause: {str(error).splitlines()[0]}"
    )
