"""Has text ids read as the numbers, dates and times that they spell. Tried only where ids do not match as typed."""

from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from modelrank.core.workers import Workers
from modelrank.read.binding import Binding, BoundPiece
from modelrank.read.catalog.census import shared_out
from modelrank.read.catalog.layout import Layout
from modelrank.read.formats.table import Handles
from modelrank.read.ids.dates import date_styles, month_first_tables
from modelrank.read.ids.spelling import respelled

_MAY_BE_A_VALUE = r"^[\d+-].*\D|^P|, \d{4}|^(?i:true|false)$"
_SAMPLE = {"field": pl.String, "table": pl.String, "text": pl.String, "has_other_spelling": pl.Boolean}


def with_ids_as_values(layout: Layout, workers: Workers) -> Layout | None:
    """None if no id has another spelling."""
    samples = pl.concat(workers.map("Reading ids", _sample_ids, shared_out(layout.pieces)))
    if not samples["has_other_spelling"].any():
        return None
    binding = layout.pieces[0].binding
    month_first = {
        field: month_first_tables(samples.filter(field=field), binding.columns[field]) for field in _text_ids(binding)
    }
    pieces = []
    for piece in layout.pieces:
        day_first = {field: piece.binding.table not in tables for field, tables in month_first.items()}
        pieces.append(replace(piece, binding=replace(piece.binding, day_first=day_first)))
    return replace(layout, pieces=pieces)


def _text_ids(binding: Binding) -> list[str]:
    return [field for field, dtype in binding.key_types.items() if dtype == pl.String]


def _sample_ids(pieces: Sequence[BoundPiece]) -> pl.DataFrame:
    """For each piece and text id, one text of each style of date, and whether any has another spelling."""
    samples = [pl.DataFrame(schema=_SAMPLE)]
    with Handles() as handles:
        for piece in pieces:
            for field, column in piece.read(_text_ids(piece.binding), handles).items():
                text = piece.binding.canonical(field, column.values).unique()
                text = text.filter(text.str.contains(_MAY_BE_A_VALUE))
                differs = respelled(text, day_first=True) != text
                ids = pl.DataFrame({"text": text, "style": date_styles(text), "has_other_spelling": differs})
                sample = ids.group_by("style").agg(pl.min("text"), pl.any("has_other_spelling"))
                samples.append(sample.with_columns(field=pl.lit(field), table=pl.lit(piece.binding.table))[*_SAMPLE])
    return pl.concat(samples)
