"""Finds the segments that pins and earlier choices name."""

from collections import Counter
from collections.abc import Collection, Mapping
from urllib.parse import unquote

import polars as pl

from modelrank.core.roles import folded
from modelrank.read.ids.spelling import VERSION_NUMBER, DateHabits, respelled


def segments_named(names: Collection[str], labels: Collection[str]) -> dict[str, str]:
    """The segment that each name means: its own, or else the one with the same values in any order or spelling."""
    found = {name: name for name in set(labels).intersection(names)}
    if len(found) < min(len(names), len(labels)):
        of_labels = _values(labels, {})
        by_meaning = {key: label for label, key in _meanings(labels, of_labels).items()}
        named = _meanings(names, _values(names, of_labels))
        found |= {name: by_meaning[key] for name, key in named.items() if key in by_meaning and name not in found}
    return found


def _parts(label: str) -> list[tuple[str, str]]:
    return [(folded(name), unquote(value)) for name, _, value in (part.partition("=") for part in label.split("/"))]


def _values(labels: Collection[str], if_unsure: Mapping[str, str]) -> dict[str, str]:
    """The one spelling of each value. A version, or a date that could be read two ways, has none."""
    given = pl.Series(list({value for label in labels for _, value in _parts(label)}))
    habits, by_day, by_month = DateHabits.of(given), respelled(given, True), respelled(given, False)
    is_sure = ((by_day == by_month) | (habits.day_first != habits.month_first)) & ~given.str.contains(VERSION_NUMBER)
    readings = zip(given, by_day if habits.day_first else by_month, is_sure, strict=True)
    return {text: value if sure else if_unsure.get(text, text) for text, value, sure in readings}


def _meanings(labels: Collection[str], values: Mapping[str, str]) -> dict[str, frozenset[tuple[str, str]]]:
    """Labels that would mean the same are left out."""
    keys = {label: frozenset((name, values[value]) for name, value in _parts(label)) for label in labels}
    counts = Counter(keys.values())
    return {label: key for label, key in keys.items() if counts[key] == 1}
