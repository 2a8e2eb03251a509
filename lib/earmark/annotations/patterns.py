"""Templates for headings, such as "How pleasant is it? [{item}]" and "Answer.q{slot}"."""

import re
from functools import lru_cache

from earmark.annotations.text import clean_text
from earmark.utils.validation import InputError

SLOT = "{slot}"
SLOT_HINT = "If a row names several clips, pair their columns, as in `item: 'url{slot}'` and `value: 'q{slot}'`."

_PLACEHOLDER = re.compile(r"\{(?:item|annotator|question|slot)\}")
# These two bound the regular expression's backtracking.
_MAX_WILDCARDS = 3
_MAX_HEADING_LENGTH = 500
# A word processor changes quotes and dashes in some headings and not in others.
_EQUIVALENT_CHARACTERS = ("-\u2013\u2014", "'\u2018\u2019", '"\u201c\u201d')


def is_template(name: str) -> bool:
    """Return whether `name` holds a placeholder."""
    return _PLACEHOLDER.search(name) is not None


def match_heading(template: str, heading: str) -> dict[str, str] | None:
    """Return the text that each placeholder of `template` captures in `heading`, or None if it does not match."""
    match = compile_template(template).fullmatch(heading[:_MAX_HEADING_LENGTH])
    return None if match is None else {name: clean_text(text) for name, text in match.groupdict().items()}


@lru_cache
def compile_template(template: str) -> re.Pattern[str]:
    """Compile `template`, in which placeholders capture, `*` is any text, and all else is literal."""
    parts = re.split(rf"({_PLACEHOLDER.pattern}|\*)", template.strip())
    wildcards = parts[1::2]
    placeholders = [wildcard for wildcard in wildcards if wildcard != "*"]
    if not placeholders or len(set(placeholders)) < len(placeholders) or len(wildcards) > _MAX_WILDCARDS:
        raise InputError(
            f"The pattern {template!r} needs {{item}}, {{annotator}} or {{question}}, each at most once, and no more "
            "than three of these and * together. An example is 'How pleasant is this sound? [{item}]'."
        )
    parts[1::2] = [".*?" if wildcard == "*" else f"(?P<{wildcard[1:-1]}>.+?)" for wildcard in wildcards]
    parts[::2] = ["".join(map(_escape_character, re.sub(r"\s+", " ", text))) for text in parts[::2]]
    return re.compile("".join(parts), re.IGNORECASE | re.DOTALL)


def _escape_character(character: str) -> str:
    if character == " ":
        return r"[\s_]+"
    equivalents = next((group for group in _EQUIVALENT_CHARACTERS if character in group), character)
    return f"[{re.escape(equivalents)}]"
