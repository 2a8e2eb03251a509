"""Finding the audio files in a directory."""

from functools import cache
from pathlib import Path

from earmark.utils.progress import log_status
from earmark.utils.validation import InputError

VIDEO_SUFFIXES = {".mp4", ".webm"}
AUDIO_SUFFIXES = {
    *(".wav", ".wave", ".w64", ".aif", ".aiff", ".aifc", ".au", ".caf", ".flac"),
    *(".ogg", ".oga", ".opus", ".mp3", ".m4a", ".aac", ".weba", ".mka"),
    *VIDEO_SUFFIXES,
}
# Tables, label files and notes lie beside the audio as a matter of course.
DOCUMENT_SUFFIXES = {".csv", ".tsv", ".txt", ".json", ".xlsx", ".md", ".yml", ".yaml"}
MAX_LISTED_FILES = 20


def find_audio(directory: str | Path) -> list[Path]:
    """Return the audio files in `directory` and below it, sorted. Skipped files other than documents are logged."""
    root = Path(directory).expanduser()
    files = list_files(root)
    paths = [path for path in files if path.suffix.lower() in AUDIO_SUFFIXES]
    known_suffixes = AUDIO_SUFFIXES | DOCUMENT_SUFFIXES
    skipped = [path.relative_to(root).as_posix() for path in files if path.suffix.lower() not in known_suffixes]
    listing = ", ".join(skipped[:MAX_LISTED_FILES]) + (", ..." if len(skipped) > MAX_LISTED_FILES else "")
    if not paths:
        raise InputError(
            f"{root}: has no audio files{f', only {listing}' if skipped else ''}. "
            f"Earmark looks for {', '.join(sorted(AUDIO_SUFFIXES))}."
        )
    if skipped:
        _log_once(f"{root}: skipped {len(skipped):,} file(s) without a supported audio extension: {listing}")
    return paths


def list_files(directory: str | Path) -> list[Path]:
    """Return the files in `directory` and below it, sorted, without hidden ones such as macOS's `._name.wav`."""
    root = Path(directory).expanduser()
    if not root.is_dir():
        raise InputError(f"{root}: no such directory. Give the directory that holds the audio files.")
    paths = []
    visited = set()
    for parent, subdirectories, names in root.walk():
        visited.add(parent.resolve())
        subdirectories[:] = [name for name in subdirectories if not name.startswith(".")]
        for path in (parent / name for name in sorted(names) if not name.startswith(".")):
            if not path.is_dir():
                paths.append(path)
            elif path.resolve() not in visited:  # a symbolic link, followed unless it forms a cycle
                subdirectories.append(path.name)
    return sorted(paths)


@cache
def _log_once(message: str) -> None:
    log_status(message)
