"""Values nested in a cell as JSON, a Python literal or a printed array, and the dotted paths that reach them."""

import ast
import json
import re
import warnings
from collections.abc import Iterator
from functools import lru_cache
from itertools import product
from typing import Any

from earmark.annotations.patterns import is_template, match_heading
from earmark.annotations.text import clean_text, format_cell, normalize_text

# Appended to a list's path, it names the field that holds each element's index.
INDEX_SUFFIX = "[]"

_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
# NumPy prints ['a' 'b'], which Python would read as the one string "ab". R prints c("a", "b").
_STRING_LIST = re.compile(rf"(?:\[|c\()\s*(?:(?:{_QUOTED})[\s,]*)+[\])]|character\(0\)")
_NUMPY_SCALAR = re.compile(rf"\bnp\.\w+\(({_QUOTED}|[\w.+-]+)\)")
_NESTED_START = re.compile(r"""(\[|\{|c?\(|array\(|list\()\s*["'\[{]|\[np\.""")
# Label Studio's short exports write {"choices": ["calm"]} as "calm".
_COLLAPSED_KEYS = ("choices", "text")

type Fields = dict[str, str]
type Request = tuple[str, str]  # the path so far, and the rest of the path


class NestedValueError(ValueError):
    """A nested value that cannot be read. The message completes a sentence whose subject is the cell."""


def parse_nested(text: str) -> list[Any] | dict[Any, Any] | None:
    """Return the list or mapping that `text` spells, or None if it is plain text or malformed."""
    if not text.endswith(("]", "}", ")")):
        return None
    try:
        node = json.loads(text, parse_int=str, strict=False)
    except (ValueError, RecursionError):
        node = _parse_literal(text)
    if isinstance(node, tuple | set):
        return sorted(node, key=str)
    return node if isinstance(node, list | dict) else None


def is_syntax_fragment(text: str) -> bool:
    """Return whether `text` is the start of a nested value, or has unbalanced square or curly brackets."""
    is_unbalanced = sum(map(text.count, "[{(")) != sum(map(text.count, "]})"))
    return bool(_NESTED_START.match(text)) or (is_unbalanced and any(bracket in text for bracket in "[]{}"))


def list_answers(node: Any) -> list[str]:
    """Return the answers in a nested value, without blanks.

    A list gives its elements, a mapping of booleans its true keys, and a mapping with one field that field.

    Raises:
        NestedValueError: A mapping has several fields, so the path must name one.
    """
    if isinstance(node, list | tuple | set):
        return [answer for element in node for answer in list_answers(element)]
    if not isinstance(node, dict):
        text = clean_text(format_cell(node))
        return [text] if text else []
    if all(isinstance(value, bool) for value in node.values()):
        return list_answers([key for key, value in node.items() if value])
    if len(node) > 1:
        suffixes = ", ".join(dict.fromkeys(list_paths(node, "")))
        raise NestedValueError(f"has several fields. Append one of them to the column's name: {suffixes[:400]}")
    return list_answers(list(node.values()))


def list_paths(node: Any, path: str) -> Iterator[str]:
    """Yield the dotted path of every leaf of `node`, which is itself at `path`."""
    if isinstance(node, dict):
        for key, child in node.items():
            yield from list_paths(child, f"{path}.{key}")
    elif isinstance(node, list):
        for element in node:
            yield from list_paths(element, path)
    else:
        yield path


def select_fields(node: Any, requests: list[Request]) -> list[Fields]:
    """Follow paths into `node`, and return a row of fields for each element of the lists on the way.

    Raises:
        NestedValueError: The paths lead into different lists, or through text that is malformed.
    """
    fields = {path: format_cell(node) for path, rest in requests if not rest}
    requests = [(path, rest) for path, rest in requests if rest]
    if not requests:
        return [fields]
    if isinstance(node, str):
        text = clean_text(node)
        node = parse_nested(text)
        if node is None and _NESTED_START.match(text):
            raise NestedValueError("is not valid JSON. Export the file again")
        if node is None and text:
            node = {key: [text] for key in _COLLAPSED_KEYS}
    if isinstance(node, dict):
        rows = _select_from_mapping(node, requests)
    elif isinstance(node, list):
        index_field = requests[0][0] + INDEX_SUFFIX
        rows = [
            row | {index_field: str(index)}
            for index, element in enumerate(node)
            for row in select_fields(element, requests)
        ]
    else:
        rows = []
    return [fields | row for row in rows] or [fields]


@lru_cache(maxsize=2**16)
def match_key(path: str, key: str) -> Request | None:
    """If `path` starts with `key`, return the name of that step and the rest of the path. A key may hold dots."""
    steps = path.split(".")
    for count in range(len(steps), 0, -1):
        head = ".".join(steps[:count])
        rest = ".".join(steps[count:])
        if head == "*":
            return head, rest
        if match_heading(head, key) if is_template(head) else normalize_text(head) == normalize_text(key):
            return key, rest
    return None


def _select_from_mapping(node: dict[Any, Any], requests: list[Request]) -> list[Fields]:
    if node.get("was_cancelled") is True:  # a task that was skipped in Label Studio can hold a partial answer
        return []
    branches = []
    for key, child in node.items():
        matches = [(path, match_key(rest, str(key))) for path, rest in requests]
        if child_requests := [(f"{path}.{match[0]}", match[1]) for path, match in matches if match]:
            branches.append(select_fields(child, child_requests))
    names = [name for rows in branches for name in rows[0]]
    if sum(len(rows) > 1 for rows in branches) > 1 or len(set(names)) < len(names):
        raise NestedValueError("has the named fields in separate lists. Name fields along one path")
    return [{name: text for fields in row for name, text in fields.items()} for row in product(*branches)]


def _parse_literal(text: str) -> Any:
    """Parse Python's, NumPy's or R's notation. `literal_eval` runs no code."""
    text = _NUMPY_SCALAR.sub(r"\1", text)
    if _STRING_LIST.fullmatch(text):
        text = f"[{', '.join(re.findall(_QUOTED, text))}]"
    if not (text.startswith(("[", "{")) or _NESTED_START.match(text) or text == "()"):
        return None
    try:
        with warnings.catch_warnings(action="ignore", category=SyntaxWarning):
            return ast.literal_eval(text)
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return None
