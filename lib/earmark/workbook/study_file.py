"""The YAML of a study. Every value is read as text, so `007` and `no` stay as typed and nothing can run."""

import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Any

import yaml

from earmark.annotations import item_tables, limits
from earmark.annotations.clip_tags import read_tag_rows
from earmark.annotations.comparisons import read_comparisons
from earmark.annotations.formats import read_text
from earmark.annotations.read import read_annotations
from earmark.annotations.sources import MAX_HEADER_ROWS
from earmark.annotations.values import parse_yes_no
from earmark.utils.validation import InputError, require_choice
from earmark.workbook.settings import PARAMETER_NAMES

FORMAT = 1
# In the list of `tags`, this word stands for the annotators' majority vote.
MAJORITY_VOTE = "majority_vote"

# The reader of each entry that names tables. Its keyword-only parameters are the entry's options.
READERS: dict[str, Callable[..., Any]] = {
    "annotations": read_annotations,
    "comparisons": read_comparisons,
    "features": item_tables.read_features,
    "tags": read_tag_rows,
    "truth": item_tables.read_true_answers,
    "known": item_tables.read_true_answers,
    "groups": item_tables.read_labels,
    "folds": item_tables.read_labels,
    "pool_by": item_tables.read_labels,
    "conditions": item_tables.read_labels,
}

_MAX_FILE_BYTES = 1_000_000
_MULTI_TABLE_KEYS = ("annotations", "comparisons", "tags")
_TEXT_KEYS = ("format", "name", "credit", "simulated", "dataset", "audio", "reference")
_FILE_OPTIONS = ("file", "where", "header_rows", "sheet", "encoding")
_FLAG_OPTIONS = {"sound", "continuous", "ordered"}
_ID_OPTIONS = {"item", "annotator", "question", "first", "second"}
_CODE_OPTIONS = {"missing", "nothing_ticked"}
_LIST_OPTIONS = {"file", "value", "scale", "columns", "items", "ignore", "tags", "ticked", "query"}
_LIST_OPTIONS |= _ID_OPTIONS | _CODE_OPTIONS
_MAPPING_OPTIONS = {"value", "columns"}
_LIST_MAPPING_OPTIONS = {"where", "tags"}


def read_study_file(path: Path) -> dict[str, Any]:
    """Return the checked entries. Each entry of READERS becomes a list that holds each table's options."""
    limits.require_at_most(_MAX_FILE_BYTES, path.stat().st_size, "bytes", path.name, "Is this the study file?")
    try:
        text = read_text(path)[0].replace("\N{NO-BREAK SPACE}", " ")
        entries = _convert_node(yaml.compose(text, yaml.BaseLoader), set())
        if not isinstance(entries, dict):
            raise InputError("A study is a list of `name: value` lines. `earmark init` writes an example.")
        return _parse_entries(entries)
    except (yaml.YAMLError, RecursionError) as error:
        cause = " ".join(str(error).replace('in "<unicode string>", ', "at ").split())
        remedy = "Indent with spaces, and put single quotes around text with : # * [ { or a backslash."
        raise InputError(f"{path.name} is not valid YAML: {cause} {remedy}") from None
    except InputError as error:
        raise InputError(f"{path.name}: {error}") from None


def _convert_node(node: Any, visited_ids: set[int]) -> Any:
    """Convert a YAML node to text, lists and dicts. Aliases are refused, since they can expand exponentially."""
    if node is None:
        return None
    if not node.tag.endswith((":str", ":seq", ":map")) or (id(node) in visited_ids and node.id != "scalar"):
        raise InputError(f"Line {node.start_mark.line + 1} uses a YAML tag or alias. Write the value out.")
    visited_ids.add(id(node))
    if isinstance(node, yaml.ScalarNode):
        return node.value
    if isinstance(node, yaml.SequenceNode):
        return [_convert_node(element, visited_ids) for element in node.value]
    names = set()
    entries: dict[str, Any] = {}
    for key, value in node.value:
        if not isinstance(key.value, str) or key.value in names:
            raise InputError(f"Line {key.start_mark.line + 1} repeats a name or has none. Give each name once.")
        names.add(key.value)
        is_null = isinstance(value, yaml.ScalarNode) and not value.style and value.value in {"", "~", "null"}
        if not is_null:
            entries[key.value] = _convert_node(value, visited_ids)
        elif key.value == "annotator" and value.value:  # any other null leaves the default
            entries[key.value] = None
    return entries


def _parse_entries(entries: dict[str, Any]) -> dict[str, Any]:
    if entries.get("format", str(FORMAT)) != str(FORMAT):
        raise InputError(f"This release reads studies of format {FORMAT}, not {entries['format']!r}. Update Earmark.")
    for key, value in entries.items():
        require_choice("entry", key, [*READERS, *_TEXT_KEYS, "sweep", *PARAMETER_NAMES])
        if key in READERS:
            tables = value if isinstance(value, list) and key in _MULTI_TABLE_KEYS else [value]
            entries[key] = [_parse_table(key, table) for table in tables]
        elif key != "sweep":
            _check_shape(key, value)
        elif not isinstance(value, dict) or not all(isinstance(values, list) and values for values in value.values()):
            raise InputError("`sweep` must list values for each parameter, as in `sweep: {beta: [0.9, 0.99]}`.")
    if "reference" in entries and "conditions" not in entries:
        raise InputError("`reference` names one of the `conditions`, but the study has none. Add them.")
    entries["simulated"] = _parse_flag("simulated", entries.get("simulated", "no"))
    return entries


def _parse_table(key: str, options: Any) -> dict[str, Any]:
    if isinstance(options, str):
        options = {"file": options}
    if not isinstance(options, dict):
        raise InputError(f"`{key}` must be a file name, or options such as `file:` and `item:`.")
    parameters = [p for p in inspect.signature(READERS[key]).parameters.values() if p.kind is p.KEYWORD_ONLY]
    known_names = dict.fromkeys([*_FILE_OPTIONS, *(parameter.name for parameter in parameters)])
    for name, value in options.items():
        require_choice(f"option of `{key}`", name, [*known_names, *(["sound"] if key == "annotations" else [])])
        if value is not None:
            _check_shape(name, value)
    for name in ["file", *(parameter.name for parameter in parameters if parameter.default is parameter.empty)]:
        if options.get(name) in (None, []):
            raise InputError(f"`{key}` needs `{name}`. Add it.")
    if "header_rows" in options:
        require_choice("number of header_rows", options["header_rows"], map(str, range(MAX_HEADER_ROWS + 1)))
        options["header_rows"] = int(options["header_rows"])
    for name in options.keys() & _FLAG_OPTIONS:
        options[name] = _parse_flag(name, options[name])
    return options


def _check_shape(name: str, value: Any) -> None:
    if isinstance(value, dict) and name in _MAPPING_OPTIONS:
        is_valid = all(isinstance(entry, str) for entry in value.values())
    elif isinstance(value, dict) and name in _LIST_MAPPING_OPTIONS:
        is_valid = all(isinstance(entry, str) or _is_text_list(entry) for entry in value.values())
    else:
        is_valid = name != "where" and (isinstance(value, str) or (name in _LIST_OPTIONS and _is_text_list(value)))
    if not is_valid:
        shape = "text or a list" if name in _LIST_OPTIONS else "one value"
        if name == "where":
            shape = "pairs like {Finished: 1}"
        raise InputError(f"`{name}` must be {shape}. Put single quotes around text that starts with [ or {{.")


def _is_text_list(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(element, str) for element in value)


def _parse_flag(name: str, value: str) -> bool:
    flag = parse_yes_no(value)
    if flag is None:
        raise InputError(f"`{name}` is {value!r}, but must be yes or no.")
    return flag
