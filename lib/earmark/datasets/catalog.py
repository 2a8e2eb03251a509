"""The files of each public data set, and where they come from. Only what its authors publish is downloaded."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from earmark.datasets import public

_GITHUB_URL = "https://raw.githubusercontent.com"


@dataclass(frozen=True)
class Dataset:
    """A public data set.

    Attributes:
        files: Each required file's SHA-256 if it can be downloaded from `base_url`, and otherwise None.
        origin: Sentences that tell a user where to get the files.
        tidy: Derives tidy tables from the data set's directory, if the study cannot read the files as they are.
        base_url: The prefix of the files' download URLs.
        optional: For each optional file or directory, the study keys that are omitted without it.
    """

    files: dict[str, str | None]
    origin: str
    tidy: Callable[[Path], public.Tables] | None = None
    base_url: str = ""
    optional: dict[str, tuple[str, ...]] = field(default_factory=dict)


DATASETS = {
    "nhs": Dataset(
        {
            "NHSDiscography_Annotate.csv": "937d6edfde023fa16d40957ecb63016779b30599b581840b4d2dec083c88f955",
            "NHSDiscography_Metadata.csv": "36fb9f0b6d76dd5c1b3568650bb80488c9b2c8c37240232aaee741bfc6004842",
        },
        "GitHub themusiclab/nhs has the tables in data/nhs/ and the excerpts in viz_interactive/discography/audio/. "
        "Name each excerpt by its song, from 1.mp3 to 118.mp3.",
        public.tidy_nhs,
        f"{_GITHUB_URL}/themusiclab/nhs/349cddc5de62e58a751eac5854b8f6a437e32ccf/data/nhs/",
        {"audio": ("audio",)},
    ),
    "percepiano": Dataset(
        {"total_2rounds.csv": "96a61ce89a311979c60933073957420a7da3cf229fb8d1270a58b044ac441d3d"},
        "GitHub JonghoKimSNU/PercePiano has it in labels/.",
        base_url=f"{_GITHUB_URL}/JonghoKimSNU/PercePiano/e672299b8661f63802cd5cd73bb3c76218a13029/labels/",
    ),
    "deam": Dataset(
        {"static_annotations_songs_1_2000.csv": None, "deam_features_74.csv": None},
        "The ratings are among DEAM's annotations per rater, at song level. The features are in data/ of "
        "GitHub lauechlo/Music-Emotion-Recognition-and-Playlist-Sequencing.",
    ),
    "sonyc": Dataset(
        {"annotations.csv": None},
        "It is the development set of DCASE 2019 task 5; GitHub bongjun/dcase2019-task5 has a copy.",
        public.tidy_sonyc,
    ),
    "genre": Dataset(
        {"mturk_answers.csv": None, "music_genre_gold.csv": None, "music_genre_test.csv": None},
        "GitHub shahanaibrahimosu/end-to-end-crowdsourcing has a copy in data/Music/.",
        public.tidy_genre,
    ),
    "vcc2018": Dataset(
        {"vcc2018_training_data.csv": None}, "GitHub unilight/LDNet has it in data/vcc2018/.", public.tidy_vcc2018
    ),
    "esc50": Dataset(
        {"meta/esc50.csv": None, "audio": None},
        "GitHub karolpiczak/ESC-50 has audio/ and meta/. For human_answers.csv, save the sheet 'Raw data' of "
        "meta/esc50-human.xlsx with the columns filename, worker, answer and truth.",
        public.tidy_esc50,
        optional={"human_answers.csv": ("annotations", "truth")},
    ),
    "freesound": Dataset(
        {"clips.csv": None, "audio": None},
        "This pool is not published. Make your own from Freesound.org: a clips.csv with the columns file, "
        "uploader_id and tags (separated by spaces), and the files in audio/.",
        public.tidy_freesound,
    ),
    "cal500": Dataset(
        {"cal500.arff": None}, "GitHub tsoumakas/mulan has it in data/multi-label/cal500/.", public.tidy_cal500
    ),
    "odaq": Dataset(
        {"ODAQ_results.csv": None},
        "The authors publish ODAQ on Zenodo; GitHub cjunwon/ODAQ-SDA has a copy in Data/ODAQ/ODAQ_listening_test/.",
    ),
    "vocal_separation": Dataset(
        {"ratings.csv": "aee02972482df78f7e2660ba67d76956e143622e64e3bfd01065056845c9581e"},
        "GitHub CVSSP/perceptual-study-source-separation has it in data/.",
        base_url=f"{_GITHUB_URL}/CVSSP/perceptual-study-source-separation/430e0ff28bcf2c0dd4299d83a83f3190e47aec0e/data/",
    ),
    "soundquality": Dataset(
        {"preferences.csv": None},
        "Export SQpreference from the R package eba with a row per comparison, and the columns annotator, programme, "
        "item_a, item_b and winner (a or b).",
    ),
    "melody_similarity": Dataset(
        {"judgments.csv": "b01acb12c7401e1eb88717ceab96c4028b2837a9a7dc5d356845ebfcaa635e74"},
        "GitHub julian-urbano/sigir2010-crowdsourcing has it in data/.",
        base_url=f"{_GITHUB_URL}/julian-urbano/sigir2010-crowdsourcing/ac8f16f22ccdda027571e73f0b0e17e200134cf4/data/",
    ),
}
