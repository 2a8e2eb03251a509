"""Needs the extra `pretrained`. The models are tiny and random, so nothing is downloaded."""

import json

import numpy as np
import pytest
from earmark import InputError
from earmark.audio.waveform import make_waveform
from earmark.features import pretrained
from earmark.features.extractor import Extractor
from earmark.features.pretrained import resolve_encoder
from earmark.features.windows import extract_windows

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")

SIZES = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 16}


def make_model(architecture):
    """Return a model with a task head, as published checkpoints have, and its feature extractor."""
    if architecture == "ast":
        config = transformers.ASTConfig(**SIZES)
        return transformers.ASTForAudioClassification(config), transformers.ASTFeatureExtractor()
    if architecture == "wav2vec2":
        config = transformers.Wav2Vec2Config(**SIZES, conv_dim=[8] * 7, num_conv_pos_embeddings=16)
        return transformers.Wav2Vec2ForCTC(config), transformers.Wav2Vec2FeatureExtractor()
    if architecture == "whisper":
        sizes = {"layers": 2, "attention_heads": 2, "ffn_dim": 16}
        options = {f"{part}_{name}": size for part in ("encoder", "decoder") for name, size in sizes.items()}
        config = transformers.WhisperConfig(d_model=16, **options)
        return transformers.WhisperForConditionalGeneration(config), transformers.WhisperFeatureExtractor()
    is_fused = architecture == "clap_fused"
    audio_sizes = {"patch_embeds_hidden_size": 8, "hidden_size": 64, "depths": [1] * 4, "num_attention_heads": [1] * 4}
    audio_config = audio_sizes | {"enable_fusion": is_fused}
    config = transformers.ClapConfig(text_config=SIZES, audio_config=audio_config, projection_dim=96)
    preprocessor = transformers.ClapFeatureExtractor(truncation="fusion" if is_fused else "rand_trunc")
    return transformers.ClapModel(config), preprocessor


def save_model(architecture, directory, seed=0):
    torch.manual_seed(seed)
    for part in make_model(architecture):
        part.save_pretrained(directory)
    return directory


def make_noise(seconds, sample_rate=22050):
    return make_waveform(np.random.default_rng(0).normal(0, 0.1, round(seconds * sample_rate)), sample_rate)


@pytest.mark.parametrize("architecture", ["ast", "clap", "clap_fused", "whisper", "wav2vec2"])
def test_any_clip_gets_a_repeatable_embedding(architecture, dictionary, tmp_path):
    encoder = resolve_encoder(save_model(architecture, tmp_path))
    clips = [make_noise(0.001), make_noise(1), make_noise(12), make_waveform(np.zeros(8000), 8000)]
    first, second = (Extractor(cache=False).extract_features(dictionary, clips, encoder).embeddings for _ in range(2))
    assert first.shape == (4, 96) and np.isfinite(first).all()
    assert not np.allclose(first[1], first[3])
    np.testing.assert_array_equal(first, second)
    (batch,) = extract_windows(dictionary, clips[1], 1, 1, encoder)
    np.testing.assert_array_equal(batch.features.embeddings[0], first[1])


def test_the_whisper_layers_equal_the_encoders_own_on_30_seconds():
    encoder = make_model("whisper")[0].model.encoder.eval()
    mel_frames = torch.randn(1, 80, 3000)
    expected = encoder(mel_frames, output_hidden_states=True).hidden_states
    torch.testing.assert_close(pretrained._run_whisper_encoder(encoder, mel_frames), list(expected))


def test_changed_weights_are_another_revision_and_refused_for_the_old_one(tmp_path):
    old = resolve_encoder(save_model("wav2vec2", tmp_path))
    new = resolve_encoder(save_model("wav2vec2", tmp_path, seed=1))
    assert old.name == new.name and old.revision != new.revision
    with pytest.raises(InputError, match="has changed"):
        old.compute_embedding([make_noise(1)])


def test_a_models_own_code_is_not_run(tmp_path):
    save_model("wav2vec2", tmp_path)
    config = {"model_type": "custom", "auto_map": {"AutoConfig": "custom.Config", "AutoModel": "custom.Model"}}
    (tmp_path / "config.json").write_text(json.dumps(config))
    (tmp_path / "custom.py").write_text(f"open({str(tmp_path / 'marker')!r}, 'w').close()")
    with pytest.raises(InputError, match="custom code"):
        resolve_encoder(tmp_path)
    assert not (tmp_path / "marker").exists()


def test_a_directory_without_a_model_is_refused(tmp_path):
    with pytest.raises(InputError, match="cannot be loaded"):
        resolve_encoder(tmp_path)
