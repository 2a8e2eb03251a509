"""The parameters of a run. A study file, the command line and a notebook's first cell all set the same ones."""

import contextlib
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any, Self

import yaml

from earmark.irt.options import MODELS, SAMPLERS
from earmark.tagging.settings import PAPER_DEFAULTS, RECIPES, SETTING_RANGES
from earmark.utils.paths import get_project_directory, resolve_path
from earmark.utils.validation import InputError, require_choice, require_in_range

MAX_SEED = 2**31 - 1  # leaves room for the offsets that derive further 32-bit seeds from it
_BOOLEANS = {"yes": True, "true": True, "1": True, "no": False, "false": False, "0": False}

# Takes a parameter's name, its value (possibly as text) and the base of relative paths; returns the validated value.
type Parser = Callable[[str, Any, Path | None], Any]


def _define_field(default: Any, parse: Parser) -> Any:
    return field(default=default, metadata={"parse": parse})


def _define_number(default: float | None, low: float, high: float) -> Any:
    """Define a parameter from `low` to `high`, inclusive. Integer bounds define an integer parameter."""

    def parse_number(name: str, value: Any, _: Path | None) -> Any:
        with contextlib.suppress(ValueError):
            number = float(str(value))
            value = int(number) if isinstance(low, int) and number.is_integer() else number
        require_in_range(f"The parameter {name}", value, low, high)
        return value

    return _define_field(default, parse_number)


def _define_paper_setting(name: str) -> Any:
    return _define_number(PAPER_DEFAULTS[name], *SETTING_RANGES[name])


def _define_choice(default: str, choices: Iterable[str]) -> Any:
    def parse_choice(name: str, value: Any, _: Path | None) -> Any:
        require_choice(name, value, choices)
        return value

    return _define_field(default, parse_choice)


def _define_path(description: str, is_valid: Callable[[Path], bool]) -> Any:
    def parse_path(name: str, value: Any, base: Path | None) -> str:
        path = resolve_path(_parse_text(name, value), base)
        if not is_valid(path):
            raise InputError(f"The parameter {name} is {path}: no such {description}.")
        return str(path)

    return _define_field(None, parse_path)


def _parse_text(name: str, value: Any, _: Path | None = None) -> str:
    if not isinstance(value, str | Path):
        raise InputError(f"The parameter {name} is {value!r}, but must be text.")
    return str(value)


def _parse_boolean(name: str, value: Any, _: Path | None) -> bool:
    if str(value).casefold() not in _BOOLEANS:
        raise InputError(f"The parameter {name} is {value!r}, but must be yes or no.")
    return _BOOLEANS[str(value).casefold()]


def _parse_encoder(name: str, value: Any, base: Path | None) -> str:
    """Return the absolute path if `value` is a directory, and otherwise `value`, as the name of a model."""
    text = _parse_text(name, value)
    path = resolve_path(text, base or get_project_directory())
    return str(path) if path.is_dir() else text


def _parse_tags(name: str, value: Any, _: Path | None) -> list[str]:
    """Accept a list, or text in the form `dog, rain` or `[dog, "warm, soft"]`."""
    if isinstance(value, str):
        try:
            value = yaml.load(value, yaml.BaseLoader) if value.startswith("[") else value.split(",")
        except yaml.YAMLError:
            raise InputError(f"The parameter {name} is {value!r}, but must look like [dog, rain].") from None
    if not isinstance(value, list | tuple) or not all(isinstance(tag, str) and tag.strip() for tag in value):
        raise InputError(f'The parameter {name} must be a list of tags as text, such as ["dog", "rain"].')
    return [tag.strip() for tag in value]


@dataclass(frozen=True)
class Settings:
    """The validated parameters. docs/parameters.md explains each one."""

    seed: int = _define_number(0, 0, MAX_SEED)
    model: str = _define_choice("auto", MODELS)
    sampler: str = _define_choice("fast", SAMPLERS)
    draws: int = _define_number(1000, 10, 100_000)
    joint: bool = _define_field(False, _parse_boolean)
    interval_probability: float | None = _define_number(None, 0.5, 0.999)
    max_questions: int = _define_number(4, 1, 5000)
    recipe: str = _define_choice("default", RECIPES)
    encoder: str | None = _define_field(None, _parse_encoder)
    beta: float = _define_paper_setting("beta")
    gamma: float = _define_paper_setting("gamma")
    mu: float = _define_paper_setting("mu")
    dimensions: int = _define_paper_setting("dimensions")
    codewords: int = _define_paper_setting("codewords")
    frames_per_clip: int = _define_paper_setting("frames_per_clip")
    tagged_share: float = _define_number(0.5, 0.001, 1.0)
    splits: int = _define_number(3, 1, 100)
    most_clips: int = _define_number(3000, 100, 10_000_000)
    batch_size: int = _define_number(20, 1, 10_000)
    tagger: str | None = _define_path("file", Path.is_file)
    new_audio: str | None = _define_path("directory", Path.is_dir)
    event_labels: str | None = _define_path("file or directory", Path.exists)
    query: list[str] | None = _define_field(None, _parse_tags)  # noqa: RUF009 (it returns a field)
    scheduler: str | None = _define_field(None, _parse_text)

    def apply_changes(self, changes: Mapping[str, Any], base: Path | None = None) -> Self:
        """Return a copy with `changes`, whose values may be text. None is ignored, and paths are relative to `base`."""
        for name in changes:
            require_choice("parameter", name, PARAMETER_NAMES)
        values = {name: _PARSERS[name](name, value, base) for name, value in changes.items() if value is not None}
        return replace(self, **values)


_PARSERS: dict[str, Parser] = {definition.name: definition.metadata["parse"] for definition in fields(Settings)}
PARAMETER_NAMES = tuple(_PARSERS)
