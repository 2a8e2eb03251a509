"""The error that Earmark raises for a user's file or parameter, and the checks that raise it."""

from collections.abc import Iterable
from difflib import get_close_matches
from numbers import Integral, Real

MAX_LISTED_CHOICES = 30


class InputError(ValueError):
    """An invalid file or parameter. The message names the location, the value and the remedy."""

    def _render_traceback_(self) -> list[str]:
        """Make Jupyter show the message without a traceback."""
        return [f"InputError: {self}"]


def require_choice(name: str, value: object, choices: Iterable[str]) -> None:
    """Raise InputError unless `value` is one of `choices`. The message suggests the closest choice."""
    choices = list(choices)
    if isinstance(value, str) and value in choices:
        return
    matches = get_close_matches(str(value), choices, n=1)
    hint = f" Did you mean {matches[0]!r}?" if matches else ""
    listing = ", ".join(choices[:MAX_LISTED_CHOICES]) + (", ..." if len(choices) > MAX_LISTED_CHOICES else "")
    raise InputError(f"Unknown {name} {value!r}.{hint} Choose from: {listing}.")


def require_in_range(name: str, value: object, low: float, high: float) -> None:
    """Raise InputError unless `value` is a number from `low` to `high`, inclusive. An int `low` requires an integer."""
    number_type, description = (Integral, "an integer") if isinstance(low, int) else (Real, "a number")
    if isinstance(value, bool) or not isinstance(value, number_type) or not low <= float(value) <= high:
        raise InputError(f"{name} is {value!r}, but must be {description} from {low:,} to {high:,}.")
