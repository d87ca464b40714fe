"""Finds the segments that pins and earlier choices name."""

from collections import Counter
from collections.abc import Collection, Sequence
from urllib.parse import unquote

import polars as pl

from modelrank.model.roles import folded
from modelrank.read.spelling import VERSION_NUMBER, DateHabits, respelled


def segments_named(names: Collection[str], labels: Collection[str]) -> dict[str, str]:
    """The segment that each name means: its own, or else the one with the same values in any order or spelling."""
    found = {name: name for name in set(labels).intersection(names)}
    if len(found) < min(len(names), len(labels)):
        named, by_meaning = _meanings(list(names)), {key: label for label, key in _meanings(list(labels)).items()}
        found |= {name: by_meaning[key] for name, key in named.items() if key in by_meaning and name not in found}
    return found


def _meanings(labels: Sequence[str]) -> dict[str, frozenset[tuple[str, str]]]:
    """Labels that would mean the same are left out."""
    parts = [[part.partition("=") for part in label.split("/")] for label in labels]
    given = pl.Series(list({unquote(value) for label in parts for _, _, value in label}))
    habits, by_day, by_month = DateHabits.of(given), respelled(given, True), respelled(given, False)
    is_sure = ((by_day == by_month) | (habits.day_first != habits.month_first)) & ~given.str.contains(VERSION_NUMBER)
    values = dict(zip(given, (by_day if habits.day_first else by_month).zip_with(is_sure, given), strict=True))
    keys = [frozenset((folded(name), values[unquote(value)]) for name, _, value in label) for label in parts]
    counts = Counter(keys)
    return {label: key for label, key in zip(labels, keys, strict=True) if counts[key] == 1}
