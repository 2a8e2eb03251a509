"""Short synthesised tunes whose tags can be heard.

Every tag has a true strength on a standard normal scale, and applies above the quantile that leaves its prevalence.
The sound follows the strength smoothly, so clips near a tag's threshold are hard for a listener and for a tagger.
"""

import wave
from pathlib import Path
from statistics import NormalDist

import numpy as np
import pandas as pd

from earmark.utils.arrays import Floats

SAMPLE_RATE = 22050
CLIP_SECONDS = 3.0
PREVALENCE = {
    **{"flute": 0.3, "strings": 0.3, "harp": 0.3, "bells": 0.2, "drums": 0.35, "bass": 0.4},
    **{"fast": 0.4, "minor": 0.4, "high": 0.35, "vibrato": 0.3, "staccato": 0.3, "echo": 0.2},
}
# The level of each partial, by its ratio to the fundamental; then the attack in seconds and the decay per second.
VOICES: dict[str, tuple[dict[float, float], float, float]] = {
    "flute": ({1: 1, 2: 0.25, 3: 0.1}, 0.04, 0.3),
    "strings": ({k: 0.7 / k for k in range(1, 10)}, 0.07, 0.2),
    "harp": ({k: 1.3 / k**1.4 for k in range(1, 7)}, 0.003, 5.0),
    "bells": ({1: 0.9, 2.76: 0.45, 5.4: 0.25}, 0.002, 3.0),
    "keys": ({1: 1, 2: 0.4, 4: 0.08}, 0.008, 2.0),
}


def write_music(directory: str | Path, clip_count: int, seed: int, prefix: str = "tune") -> pd.DataFrame:
    """Write <prefix>001.wav and so on, and return their tags' true strengths, (clips, tags), indexed by file stem."""
    Path(directory).mkdir(parents=True, exist_ok=True)
    rng = np.random.default_rng(seed)
    # Two latent factors correlate the tags, as in real music: lively or calm, bright or dark.
    loadings = np.array([[-3, -4, 0, 0, 6, 5, 6, -2, 0, -4, 4, -3], [3, -4, 2, 5, 0, -3, 0, -4, 6, -2, 1, 2]]) / 10
    residuals = np.sqrt(1 - (loadings**2).sum(axis=0)) * rng.normal(size=(clip_count, len(PREVALENCE)))
    items = pd.Index([f"{prefix}{number:03d}" for number in range(1, clip_count + 1)], name="item")
    strengths = pd.DataFrame(rng.normal(size=(clip_count, 2)) @ loadings + residuals, items, list(PREVALENCE))
    thresholds = pd.Series({tag: NormalDist().inv_cdf(1 - share) for tag, share in PREVALENCE.items()})
    for item, margins in (strengths - thresholds).iterrows():
        with wave.open(str(Path(directory) / f"{item}.wav"), "wb") as file:
            file.setparams((1, 2, SAMPLE_RATE, 0, "NONE", ""))
            file.writeframes((32767 * _synthesize_tune(margins.to_dict(), rng)).astype("<i2").tobytes())
    return strengths


def _synthesize_tune(margin: dict[str, float], rng: np.random.Generator) -> Floats:
    """Return a melody over two chords. `margin` is how far each tag's strength lies above its threshold."""
    level = {tag: float(1 / (1 + np.exp(-3 * value))) for tag, value in margin.items()} | {"keys": 0.35}
    quaver_seconds = 30 / np.clip(120 * 1.3 ** margin["fast"], 66, 200)  # seconds per quaver
    scale = [0, 2, 3, 5, 7, 8, 10] if margin["minor"] > 0 else [0, 2, 4, 5, 7, 9, 11]
    tonic = int(np.clip(round(69 + 5 * margin["high"]), 52, 81))
    sound = np.zeros(int((CLIP_SECONDS + 2) * SAMPLE_RATE), np.float32)

    def mix_in(start: float, samples: Floats) -> None:
        sound[int(start * SAMPLE_RATE) :][: len(samples)] += samples

    def get_pitch(degree: int) -> int:
        return tonic + 12 * (degree // 7) + scale[degree % 7]

    starts = np.arange(0, CLIP_SECONDS - 0.5, quaver_seconds)
    degree = int(rng.choice([0, 2, 4]))
    middle_chord = int(rng.choice([3, 4]))
    for quaver_index, start in enumerate(starts):
        is_last = quaver_index == len(starts) - 1
        root = middle_chord if quaver_index // 4 % 2 and not is_last else 0
        degree = int(np.clip(degree + rng.choice([-2, -1, 1, 2]), -1, 8))
        if quaver_index % 2 == 0 or is_last:  # strong beats fall on a note of the chord
            degree += int((degree - root) % 7 not in (0, 2, 4))
        duration = (0.5 if is_last else quaver_seconds) * (1.05 - 0.75 * level["staccato"])
        for voice in VOICES:
            if level[voice] > 0.05:
                mix_in(
                    start, level[voice] * _synthesize_note(voice, get_pitch(degree), duration, 0.6 * level["vibrato"])
                )
        if quaver_index % 4 == 0:
            for third in (0, 2, 4):
                mix_in(start, 0.15 * _synthesize_note("keys", get_pitch(root + third) - 12, 4 * quaver_seconds, 0))
        if quaver_index % 2 == 0:
            mix_in(
                start,
                0.6 * level["bass"] * _synthesize_note("keys", 36 + get_pitch(root) % 12, 1.6 * quaver_seconds, 0),
            )
        mix_in(start, level["drums"] ** 2 * _synthesize_drums(quaver_index, rng))
    dry = sound.copy()
    for repeat in (1, 2, 3):
        mix_in(0.17 * repeat, (0.6 * level["echo"]) ** repeat * dry[: int(CLIP_SECONDS * SAMPLE_RATE)])
    sound = sound[: int(CLIP_SECONDS * SAMPLE_RATE)]
    sound *= np.minimum(1, np.linspace(CLIP_SECONDS / 0.15, 0, len(sound)))
    noise = rng.normal(0, 10 ** rng.uniform(-3.6, -2.8), len(sound))
    return np.asarray(sound * rng.uniform(0.4, 0.8) / np.abs(sound).max() + noise)


def _synthesize_note(voice: str, midi: int, duration: float, vibrato: float) -> Floats:
    """Return one note of `voice` at the MIDI pitch `midi`, lasting `duration` seconds, with `vibrato` in semitones."""
    partials, attack, decay = VOICES[voice]
    time = np.arange(int((duration + 0.05) * SAMPLE_RATE), dtype=np.float32) / SAMPLE_RATE
    frequency = 440 * 2 ** ((midi - 69) / 12)
    # A swing of `vibrato` semitones at 6 Hz, integrated into the phase.
    phase = 2 * np.pi * frequency * (time + vibrato * 0.0578 / (12 * np.pi) * np.sin(12 * np.pi * time))
    tone = sum(
        level * np.sin(ratio * phase) for ratio, level in partials.items() if ratio * frequency < 0.45 * SAMPLE_RATE
    )
    envelope = np.minimum(time / attack, 1) * np.exp(-decay * time) * np.minimum((duration + 0.05 - time) / 0.05, 1)
    return np.asarray(tone * envelope)


def _synthesize_drums(quaver_index: int, rng: np.random.Generator) -> Floats:
    """Return the drums of one quaver: a hi-hat on each, and the kick and the snare alternating on the beats."""
    time = np.arange(int(0.2 * SAMPLE_RATE)) / SAMPLE_RATE
    noise = rng.normal(size=len(time) + 1)
    kick = 1.2 * np.sin(2 * np.pi * (55 * time + 2 * (1 - np.exp(-35 * time)))) * np.exp(-22 * time)
    snare = 0.25 * (noise[1:] + noise[:-1]) * np.exp(-28 * time)
    return np.asarray(0.1 * np.diff(noise) * np.exp(-70 * time) + {0: kick, 2: snare}.get(quaver_index % 4, 0))
