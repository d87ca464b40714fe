"""Finds the segments that pins and earlier runs name."""

import re
from collections import Counter
from collections.abc import Collection, Mapping
from urllib.parse import unquote

import polars as pl

from modelrank.core.roles import folded
from modelrank.read.ids.dates import date_styles
from modelrank.read.ids.spelling import MAY_HAVE_ANOTHER_SPELLING, VERSION_NUMBER, respelled

Meaning = frozenset[tuple[str, str]]
_MAY_HAVE_ANOTHER_SPELLING = re.compile(MAY_HAVE_ANOTHER_SPELLING)


def segments_named(names: Collection[str], labels: Collection[str]) -> dict[str, str]:
    """The segment that each name means: its own, or else the one with the same values in any order or spelling."""
    found = {name: name for name in set(labels).intersection(names)}
    if len(found) == min(len(names), len(labels)):
        return found
    of_labels = _values(labels, if_unsure={})
    of_names = _values(names, if_unsure=of_labels)
    label_of = {meaning: label for label, meaning in _meanings(labels, of_labels).items()}
    for name, meaning in _meanings(names, of_names).items():
        if meaning in label_of:
            found.setdefault(name, label_of[meaning])
    return found


def without_trailing_zeros(labels: pl.Series) -> pl.Series:
    """`excess=0.10` is `excess=0.1`, unless both are among the labels, as the versions 1.1 and 1.10 may be."""
    plain = labels.str.replace_all(r"(=-?\d+\.\d*[1-9])0+(/|$)", "${1}${2}")
    return labels.zip_with(plain.is_duplicated(), plain)


def without_columns(labels: pl.Series, columns: Collection[str]) -> pl.Series:
    """`shop=a/h=1` without `h` is `shop=a`."""
    for name in columns:
        labels = labels.str.replace(rf"(^|/){pl.escape_regex(name)}=[^/]*", "").str.strip_prefix("/")
    return labels


def known_names(names: Collection[str], labels: Collection[str]) -> dict[str, str]:
    """As `segments_named`, for names that a user typed, perhaps without the escapes."""
    return {unquote(label): label for label in labels} | segments_named(names, labels)


def _parts(label: str) -> list[tuple[str, str]]:
    parts = (part.partition("=") for part in label.split("/"))
    return [(folded(name), unquote(value)) for name, _, value in parts]


def _values(labels: Collection[str], if_unsure: Mapping[str, str]) -> dict[str, str]:
    """The one spelling of each value. A version, or a date that could be read two ways, has none."""
    values = {value: value for label in labels for _, value in _parts(label)}
    texts = pl.Series([value for value in values if _MAY_HAVE_ANOTHER_SPELLING.search(value)], dtype=pl.String)
    if texts.is_empty():
        return values
    styles = date_styles(texts)
    orders = {"day_first", "month_first"} & set(styles.unique())
    is_unsure = texts.str.contains(VERSION_NUMBER)
    if len(orders) != 1:
        is_unsure |= styles.eq_missing("either")
    readings = zip(texts, respelled(texts, day_first="day_first" in orders), is_unsure, strict=True)
    return values | {text: if_unsure.get(text, text) if unsure else value for text, value, unsure in readings}


def _meanings(labels: Collection[str], values: Mapping[str, str]) -> dict[str, Meaning]:
    """Labels that would mean the same are left out."""
    meanings = {label: frozenset((name, values[value]) for name, value in _parts(label)) for label in labels}
    counts = Counter(meanings.values())
    return {label: meaning for label, meaning in meanings.items() if counts[meaning] == 1}
