"""Matching the item ids of a table to audio files."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from urllib.parse import parse_qs, unquote, urlsplit

from earmark.audio.batch import map_clips, measure_duration
from earmark.audio.discovery import AUDIO_SUFFIXES, VIDEO_SUFFIXES, find_audio

URL = re.compile(r"\w\w+://[\w.:-]*/")
ABSOLUTE_PATH = re.compile(r"([A-Za-z]:)?/")
# Label Studio stores an upload as "<8 hexadecimal digits>-<name>", with "_" for spaces and without punctuation.
UPLOAD_PREFIX = re.compile(r"[0-9a-f]{8}-(?=.)")
UPLOAD_REMOVED_CHARACTERS = re.compile(r"[^-\w.]")
MAX_LISTED_CANDIDATES = 5


def match_audio(items: Iterable[str], directory: str | Path) -> list[Path]:
    """Return one file for each item, named with or without its extension and as many directories as are needed.

    An exact name wins. Failing that, letter case and the item's own audio extension are ignored, so that a table
    that lists `Take1.wav` finds `take1.flac`. An absolute path or URL from another computer matches by its longest
    suffix that names a file; nothing is fetched. Missing and ambiguous names are reported with undecodable files.
    """
    root = Path(directory).expanduser()
    file_index = _FileIndex(root)
    item_by_path: dict[Path, str] = {}
    paths = []
    errors = []
    for item in items:
        candidates, is_partial = file_index.find_candidates(item)
        candidates = _drop_source_videos(candidates)
        if not candidates:
            errors.append(f"item {item!r} has no audio file in {root}. Add the file or correct the name.")
        elif len(candidates) > 1:
            listing = ", ".join(path.relative_to(root).as_posix() for path in candidates[:MAX_LISTED_CANDIDATES])
            errors.append(
                f"item {item!r} could be any of {listing}. Put its directory (./ for the top) or extension in the name."
            )
        elif is_partial and (other_item := item_by_path.setdefault(candidates[0], item)) != item:
            errors.append(
                f"items {other_item!r} and {item!r} would share {candidates[0]}. Give each its own file, with the "
                "directory or prefix that tells them apart."
            )
        else:
            paths.append(candidates[0])
    if errors:
        list(map_clips(measure_duration, paths, errors=errors))
    return paths


class _FileIndex:
    """The audio files below `root`, by every name that an item may use."""

    def __init__(self, root: Path) -> None:
        self._by_exact_name: dict[str, list[Path]] = defaultdict(list)
        self._by_folded_name: dict[str, list[Path]] = defaultdict(list)
        self._by_upload_name: dict[str, list[Path]] = defaultdict(list)
        for path in find_audio(root):
            relative_name = _normalize_path(path.relative_to(root).as_posix())
            for name in _list_path_suffixes(f"./{relative_name}"):
                self._by_exact_name[name].append(path)
                self._by_exact_name[_remove_extension(name)].append(path)
                self._by_folded_name[_fold_name(name)].append(path)
            # The table is usually in the parent of `root`, and may name files from there.
            name_from_parent = f"{_normalize_path(root.name)}/{relative_name}"
            for name in (name_from_parent, f"./{name_from_parent}"):
                self._by_folded_name[_fold_name(name)].append(path)
            self._by_upload_name[_get_upload_name(_normalize_path(path.name))].append(path)

    def find_candidates(self, item: str) -> tuple[list[Path], bool]:
        """Return the files that fit `item` best, and whether a part of `item` may have been ignored."""
        names = _list_lookup_names(_normalize_path(item))
        for name in names:
            if candidates := self._by_exact_name.get(name) or self._by_folded_name.get(_fold_name(name)):
                return candidates, len(names) > 1
        if prefix := UPLOAD_PREFIX.match(names[-1]):
            return self._by_upload_name.get(_get_upload_name(names[-1][prefix.end() :]), []), True
        return [], False


def _drop_source_videos(paths: list[Path]) -> list[Path]:
    """Drop each video whose extracted sound lies beside it, under the same name."""
    videos = {path for path in paths if path.suffix.lower() in VIDEO_SUFFIXES}
    audio_stems = {path.with_suffix("") for path in paths if path not in videos}
    return [path for path in paths if path not in videos or path.with_suffix("") not in audio_stems]


def _list_lookup_names(item: str) -> list[str]:
    """Return the names to try, longest first. A relative path is taken whole, since its directories are meant."""
    if URL.match(item) or (item.startswith("/") and "?d=" in item):
        url = urlsplit(item)
        # Label Studio serves a local file as /data/local-files/?d=<path>. A "+" in it is not a space.
        served_paths = parse_qs(url.query.replace("+", "%2B")).get("d", []) if url.path.endswith("/") else []
        return _list_path_suffixes(_normalize_path(served_paths[0] if served_paths else unquote(url.path)))
    if ABSOLUTE_PATH.match(item):
        # The path of a URL may be exported without its host, and is then still percent-encoded.
        return _list_path_suffixes(item) + _list_path_suffixes(_normalize_path(unquote(item)))
    return [item]


def _list_path_suffixes(path: str) -> list[str]:
    """For "a/b/c", return ["a/b/c", "b/c", "c"]."""
    parts = path.split("/")
    return ["/".join(parts[start:]) for start in range(len(parts))]


def _normalize_path(path: str) -> str:
    # macOS stores accented letters and kana decomposed, while tables hold them composed.
    return unicodedata.normalize("NFC", path).replace("\\", "/")


def _remove_extension(name: str) -> str:
    stem, dot, extension = name.rpartition(".")
    return stem if dot + extension.lower() in AUDIO_SUFFIXES else name


def _fold_name(name: str) -> str:
    return _remove_extension(name).casefold()


def _get_upload_name(name: str) -> str:
    return UPLOAD_REMOVED_CHARACTERS.sub("", _fold_name(name).strip().replace(" ", "_"))
