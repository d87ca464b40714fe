"""Reads text ids as the numbers, dates and times that they spell. Tried only where ids do not match as typed."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from operator import or_

import polars as pl

from modelrank.read.binding import Binding, BoundPiece
from modelrank.read.formats.table import Handles
from modelrank.read.ids.spelling import DateHabits, respelled
from modelrank.scan.census import Census, in_tasks
from modelrank.scan.workers import Workers

_Survey = list[tuple[str, str, DateHabits, bool]]


def with_ids_as_values(census: Census, workers: Workers) -> Census | None:
    """None if no id has another spelling."""
    by_table: dict[tuple[str, str], DateHabits] = defaultdict(DateHabits)
    would_change = False
    for survey in workers.map("Reading ids", _surveyed, in_tasks(census.pieces)):
        for table, field, habits, has_other_spelling in survey:
            by_table[table, field] |= habits
            would_change |= has_other_spelling
    if not would_change:
        return None
    fields = _text_ids(census.pieces[0].binding)
    of_run = {field: reduce(or_, (own for (_, name), own in by_table.items() if name == field)) for field in fields}

    def reading_values(binding: Binding) -> Binding:
        orders = {
            field: by_table[binding.table, field].is_day_first(
                run, f"{binding.table}: {binding.columns.get(field, field)}"
            )
            for field, run in of_run.items()
        }
        return replace(binding, day_first=orders)

    return replace(census, pieces=[replace(piece, binding=reading_values(piece.binding)) for piece in census.pieces])


def _text_ids(binding: Binding) -> list[str]:
    return [field for field, dtype in binding.key_types.items() if dtype == pl.String]


def _surveyed(pieces: Sequence[BoundPiece]) -> _Survey:
    found = []
    with Handles() as handles:
        for piece in pieces:
            for field, column in piece.read(_text_ids(piece.binding), handles).items():
                text = piece.canonical(field, column.values).unique()
                text = text.filter(text.str.contains(r"^[\d+-].*\D|^P|, \d{4}|^(?i:true|false)$"))
                found.append((piece.binding.table, field, DateHabits.of(text), not respelled(text, True).equals(text)))
    return found
