"""Sizes beyond which a table is refused. All are far above real use."""

from earmark.utils.validation import InputError

FILE_BYTES = 1_000_000_000
ANSWERS = 20_000_000  # also rows
CELLS = 100_000_000
LEVELS = 101
QUESTIONS = 5_000  # also tags, and classes


def require_at_most(limit: int, count: int, unit: str, source_name: str, remedy: str) -> None:
    """Raise InputError if `count` exceeds `limit`. `unit` is the plural noun of what was counted."""
    if count > limit:
        raise InputError(f"{source_name}: {count:,} {unit} are more than the limit of {limit:,}. {remedy}")
