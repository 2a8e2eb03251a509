"""The names, defaults and ranges of the Tagger's settings. This module imports no numerical library."""

from collections.abc import Mapping
from numbers import Integral, Real
from typing import Any

from earmark.utils.validation import InputError, require_choice

RECIPES = ("default", "sscde", "paper")

# The settings that only recipe="paper" reads, with the values that Takagi et al. (2010) print.
PAPER_DEFAULTS: dict[str, Any] = {
    "beta": 0.99,
    "gamma": 0.8,
    "mu": 0.99,
    "dimensions": 100,
    "codewords": 1024,
    "frames_per_clip": 500,
}

# Inclusive bounds. Integer bounds mark an integer setting.
SETTING_RANGES: dict[str, tuple[float, float]] = {
    "seed": (0, 2**32 - 1),
    "beta": (0.0, 1.0),
    "gamma": (1e-6, 1e6),
    "mu": (0.0, 1.0),
    "dimensions": (1, 5000),
    "codewords": (2, 10_000),
    "frames_per_clip": (1, 100_000),
}

MIN_TAGGED_GROUPS = 5  # an evaluation needs one group of tagged clips per fold


def validate_ranges(settings: Mapping[str, Any]) -> None:
    """Raise InputError for a setting outside its entry in SETTING_RANGES. Other settings are not checked."""
    for name, (low, high) in SETTING_RANGES.items():
        value = settings.get(name, low)
        number_type, description = (Integral, "an integer") if isinstance(low, int) else (Real, "a number")
        if not isinstance(value, number_type) or not low <= float(value) <= high:
            raise InputError(f"{name} is {value!r}, but must be {description} from {low} to {high}.")


def validate_settings(settings: Mapping[str, Any]) -> None:
    """Raise InputError for an unknown recipe, a value out of range, or a setting that the recipe would ignore."""
    recipe = settings["recipe"]
    require_choice("recipe", recipe, RECIPES)
    validate_ranges(settings)
    if recipe == "paper" and settings["encoder"] is not None:
        raise InputError(f'encoder={settings["encoder"]!r} has no effect with recipe="paper". Use recipe="default".')
    for name, default in PAPER_DEFAULTS.items():
        if recipe != "paper" and settings[name] != default:
            raise InputError(f'{name}={settings[name]!r} has no effect with recipe="{recipe}". Use recipe="paper".')
