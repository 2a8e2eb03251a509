"""Cells that list tags, as a 0/1 column per tag."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np
import pandas as pd

from earmark.annotations import limits
from earmark.annotations.cells import add_nested_problems, parse_nested_answers
from earmark.annotations.nested import is_syntax_fragment
from earmark.annotations.scales import merge_spellings
from earmark.annotations.sheet import Sheet
from earmark.annotations.text import canonicalize_label, clean_text, format_values
from earmark.annotations.values import SPREADSHEET_ERRORS
from earmark.utils.validation import InputError

EMPTY_LIST = "[]"

# Commas also occur within tags, so they separate only when the user says so or lists the tags.
_UNAMBIGUOUS_SEPARATORS = ";|\n"
_ALL_SEPARATORS = (";", "|", ",", "、")
# A cell that holds only such a code may mean "not asked" or "nothing ticked". It is not a tag.
_CODE = re.compile(r"-\d+(\.0)?|NA|N/A|n/a|NaN|nan|NULL|null")
_UNQUOTED_LIST = re.compile(r"[\[{]([^\[\]{}]*)[\]}]")


def parse_tag_lists(
    texts: pd.Series, sheet: Sheet, tags: Sequence[str], separator: str | None, other_tag: str | None = None
) -> pd.DataFrame:
    """Return a 0/1 table with a row for each of `texts` and a column per tag. Faults are added to `sheet.problems`.

    Args:
        texts: The cells, indexed by row id: tags joined by a separator, or nested lists.
        sheet: The cells' sheet.
        tags: Every tag on offer, or nothing to take those that occur. A listed tag may hold the separator.
        separator: What joins the tags, besides a line break. By default it is inferred.
        other_tag: The tag for text that is not among `tags`. By default such text is a problem.
    """
    nested, errors = parse_nested_answers(texts)
    add_nested_problems(texts, errors, sheet)
    nested |= {text: [] for text in errors}
    plain = [text for text in texts.unique() if text and text not in nested]
    if all(map(_UNQUOTED_LIST.fullmatch, plain)) and any("," in text for text in plain):
        nested |= {text: _split(text[1:-1], [","]) for text in plain if not is_syntax_fragment(text)}
        plain = [text for text in plain if text not in nested]
    if tags:
        tags = [*tags, other_tag] if other_tag and other_tag not in tags else tags
        elements = {text: [text] for text in plain} | nested
        lists = _match_declared_tags(elements, texts, sheet, tags, separator, other_tag)
    else:
        separator = separator or _infer_separator(texts[texts.isin(plain)], sheet, has_lists=any(nested.values()))
        lists = {text: _split(text, [separator]) for text in plain} | nested
        tags = _collect_tags(lists, texts, sheet)
    limits.require_at_most(limits.QUESTIONS, len(tags), "tags", sheet.name, "Check `separator`.")
    limits.require_at_most(limits.CELLS, len(tags) * len(texts), "cells", sheet.name, "Use fewer tags.")
    tag_indices = {canonicalize_label(tag): index for index, tag in enumerate(tags)}
    text_idx, distinct_texts = pd.factorize(texts)
    ticks = np.zeros((len(distinct_texts), len(tags)), dtype=np.int8)
    for index, text in enumerate(distinct_texts):
        ticks[index, [tag_indices[canonicalize_label(tag)] for tag in lists.get(text, [])]] = 1
    return pd.DataFrame(ticks[text_idx], columns=pd.Index(tags, dtype="str"))


def check_labels(texts: pd.Series, labels: dict[str, list[str]], sheet: Sheet) -> None:
    """Add a problem for each kind of text that must not become a tag or a class. `labels` are those of each text."""
    errors = [text for text, names in labels.items() if not set(names).isdisjoint(SPREADSHEET_ERRORS)]
    sheet.add_cell_problem(texts[texts.isin(errors)], "is a spreadsheet error. Fix or clear the cell.")
    fragments = [text for text, names in labels.items() if any(map(is_syntax_fragment, names))]
    predicate = "holds part of a list or of JSON, which cannot be parsed. Complete it, or remove the brackets."
    sheet.add_cell_problem(texts[texts.isin(fragments)], predicate)


def _split(text: str, separators: Sequence[str]) -> list[str]:
    pieces = re.split("|".join(map(re.escape, [*separators, "\n"])), text)
    return [piece for piece in map(clean_text, pieces) if piece]


def _collect_tags(lists: dict[str, list[str]], texts: pd.Series, sheet: Sheet) -> list[str]:
    check_labels(texts, lists, sheet)
    codes = texts[texts.isin([text for text in lists if _CODE.fullmatch(text)])]
    sheet.add_cell_problem(
        codes,
        "looks like a code, not a tag. List it in `nothing_ticked` if the clip was heard and no tag applies, or in "
        f"`tags` if it is one. In `missing`, for a clip that was not heard, it would discard {len(codes):,} cells.",
    )
    counts: Counter[str] = Counter()
    for text, count in texts.value_counts().items():
        counts.update(dict.fromkeys(lists.get(text, []), count))
    return merge_spellings(counts, sheet.notes)


def _match_declared_tags(
    elements: dict[str, list[str]],
    texts: pd.Series,
    sheet: Sheet,
    tags: Sequence[str],
    separator: str | None,
    other_tag: str | None,
) -> dict[str, list[str]]:
    """Split each text's `elements` at every separator, and rejoin the longest runs of pieces that are tags."""
    separators = [separator] if separator else _ALL_SEPARATORS
    tags_by_key = {tuple(map(canonicalize_label, _split(tag, separators))): tag for tag in tags}
    if len(tags_by_key) < len(tags) or () in tags_by_key:
        raise InputError(f"`tags` has a blank or repeated name among {format_values(tags)}. List each tag once.")
    max_length = max(map(len, tags_by_key))
    lists: dict[str, list[str]] = {text: [] for text in elements}
    unknown: dict[str, str] = {}
    for text, text_elements in elements.items():
        for element in text_elements:
            pieces = _split(element, separators)
            keys = tuple(map(canonicalize_label, pieces))
            start = 0
            while start < len(keys):
                length = next((n for n in range(max_length, 0, -1) if keys[start : start + n] in tags_by_key), 0)
                if length:
                    lists[text].append(tags_by_key[keys[start : start + length]])
                elif other_tag and not _CODE.fullmatch(text):
                    lists[text].append(other_tag)
                else:
                    unknown.setdefault(text, pieces[start])
                start += length or 1
    sheet.add_cell_problem(
        texts[texts.isin(unknown)].map(unknown),
        f"is not among the tags {format_values(tags)}. Fix the cell or add it to `tags`. List a code for no tag in "
        "`nothing_ticked`, and name a tag for free text in `other_tag`.",
    )
    return lists


def _infer_separator(texts: pd.Series, sheet: Sheet, *, has_lists: bool) -> str:
    """Return the commonest unambiguous separator. Tags that another separator may split are a problem."""
    cell_counts = {mark: int(texts.str.contains(mark, regex=False).sum()) for mark in _UNAMBIGUOUS_SEPARATORS}
    separator = max(cell_counts, key=cell_counts.__getitem__)
    if has_lists:  # several tags would be a list, so a comma is part of one
        return separator
    lists = {text: _split(text, [separator]) for text in texts.unique()}
    known = {canonicalize_label(tag) for tags in lists.values() for tag in tags}
    parts = {tag: _split(tag, _ALL_SEPARATORS) for tags in lists.values() for tag in tags}
    compounds = {tag for tag in parts if len(parts[tag]) > 1}
    # A tag is confirmed as one by standing next to the separator, and refuted if each part is a tag itself.
    # Without confirmation, one such part is enough: "dog, rain" may be the first mention of rain.
    confirmed = {tag for text, tags in lists.items() if separator in text for tag in tags}
    refuted = {tag for tag in compounds if known.issuperset(map(canonicalize_label, parts[tag]))}
    refuted |= {tag for tag in compounds - confirmed if not known.isdisjoint(map(canonicalize_label, parts[tag]))}
    unconfirmed = texts[texts.isin(compounds - confirmed)]
    if len(unconfirmed) < cell_counts[separator]:
        unconfirmed = texts[texts.isin([text for text, tags in lists.items() if refuted.intersection(tags)])]
    sheet.add_cell_problem(
        unconfirmed[~unconfirmed.map(is_syntax_fragment).astype(bool)],
        'may be one tag or several. List the tags in `tags`, or set `separator`: "," if no tag holds a comma, '
        'or ";" if commas separate nothing.',
    )
    return separator
