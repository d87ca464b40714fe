"""Holds the actuals that stored predictions ask for, and finds each prediction's."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from modelrank.core.errors import InputError
from modelrank.core.roles import role_of
from modelrank.core.text import listed
from modelrank.read.binding import BoundPiece
from modelrank.read.formats.table import ALL_ROWS, Handles
from modelrank.read.ids.alike import in_one_type, numbered, places_among, spelled_alike
from modelrank.read.ids.axis import Axis, by_the_clock, has_zone
from modelrank.read.ids.convert import as_number, as_text
from modelrank.read.ids.labels import ALIKE, lookalikes

log = logging.getLogger(__name__)

VALUES = ("y", "sample_weight", "exposure")
_SIDES = ("The table of predictions", "The table of actuals")


@dataclass(frozen=True)
class Dates:
    """Those that were predicted. A long past is left unread, and a period meets the date at which it starts."""

    field: str
    axis: Axis
    wanted: pl.Series
    sample: pl.Series
    """As they are stored."""

    @classmethod
    def of(cls, field: str, name: str, of_each_run: Sequence[pl.Series]) -> Self | None:
        """None for dates that lie on no axis, or whose day and month are unclear. They are matched as any id is."""
        axis = Axis.of(of_each_run[0])
        try:
            places = pl.concat([axis.places(dates, _SIDES[0], name).alias(field) for dates in of_each_run])
        except InputError:
            return None
        return None if places.has_nulls() else cls(field, axis, places.unique(), of_each_run[-1])


class Observed:
    def __init__(self, pieces: Sequence[BoundPiece], names: Mapping[str, str], dates: Dates | None) -> None:
        """`names` has the user's name for each field of the predictions."""
        self._names = names
        self._dates = dates
        self._keys = [field for field in pieces[0].binding.columns if role_of(field) in ("by", "row_id")]
        places = {} if dates is None else _places_of_dates(pieces, dates, names[dates.field])
        with Handles() as handles:
            parts = [self._read(piece, places.get(piece.binding.table), handles) for piece in pieces]
        rows = pl.concat([part.drop(self._keys) for part in parts], how="diagonal", rechunk=True)
        self._ids = {}
        for field in self._keys:
            ids = spelled_alike(in_one_type([part[field] for part in parts]), rows["table"], names[field])
            firsts, numbers = numbered(ids.to_frame())
            self._ids[field] = ids[firsts]
            rows = rows.with_columns(pl.Series(field, numbers, pl.UInt32))
        self._rows = rows.drop("table")

    def beside(self, predicted: pl.DataFrame) -> pl.DataFrame:
        """The rows whose y has arrived, with it and any `actual_sample_weight` and `actual_exposure`."""
        keys = pl.DataFrame({field: self._numbers(predicted[field], field) for field in self._keys})
        near = self._rows.filter(pl.col(field).is_in(keys[field].unique().implode()) for field in self._keys[-1:])
        found = keys.with_row_index("row").join(near, on=self._keys, maintain_order="left")
        self._warn_of_shared_actuals(found)
        repeats = found["row"].filter(found["row"].diff() == 0)
        if len(repeats):
            raise InputError(
                f"The actuals have several rows for {self.described(predicted, repeats[0])}. Keep one, or add them up."
            )
        values = found.select(pl.col(role).alias(f"actual_{role}") for role in VALUES if role in found.columns)
        return predicted[found["row"]].hstack(values.rename({"actual_y": "y"}))

    def _warn_of_shared_actuals(self, found: pl.DataFrame) -> None:
        """That is as it should be for forecasts of one date from several origins."""
        absent = [name for field, name in self._names.items() if field not in self._keys]
        if absent and self._dates is None and found[self._keys].is_duplicated().any():
            log.warning("The actuals have no column %s, so each judges several predictions.", listed(absent))

    def described(self, rows: pl.DataFrame, row: int) -> str:
        return ", ".join(f"{self._names[field]}={as_text(rows[field][row : row + 1])[0]}" for field in self._keys)

    def _numbers(self, ids: pl.Series, field: str) -> pl.Series:
        if self._dates and field == self._dates.field:
            ids = self._dates.axis.places(ids, _SIDES[0], self._names[field])
        known = self._ids[field]
        places = places_among(ids, known, _SIDES, self._names[field])
        if places.has_nulls() and role_of(field) == "by" and ids.dtype == known.dtype == pl.String:
            labels = pl.concat([known, ids.filter(places.is_null())])
            if pair := lookalikes(labels, any_case=True):
                raise InputError(f"{self._names[field]} is {pair[0]!a} in the actuals, and {pair[1]!a} too. {ALIKE}")
        return places

    def _read(self, piece: BoundPiece, places: pl.DataFrame | None, handles: Handles) -> pl.DataFrame:
        binding = piece.binding
        columns = piece.read(list(binding.columns), handles)
        rows = {}
        kept: slice | np.ndarray = ALL_ROWS
        if self._dates and places is not None:
            dates = columns.pop(self._dates.field).at(ALL_ROWS)
            kept = dates.is_in(places["date"].implode()).fill_null(False).arg_true().to_numpy()
            rows[self._dates.field] = dates[kept].replace_strict(*places, default=None, return_dtype=pl.Float64)
        for field, column in columns.items():
            values = column.at(kept)
            rows[field] = as_number(values, binding.table, binding.columns[field]) if field in VALUES else values
        found = pl.DataFrame(rows).with_columns(pl.col(role).fill_nan(None) for role in VALUES if role in rows)
        return found.drop_nulls("y").cast({"table": pl.Categorical})


def _places_of_dates(pieces: Sequence[BoundPiece], dates: Dates, name: str) -> dict[str, pl.DataFrame]:
    """For each table, each `date` that was predicted and its `place`. All its dates together tell day from month."""
    of_tables: dict[str, list[pl.Series]] = {}
    with Handles() as handles:
        for piece in pieces:
            column = piece.read([dates.field], handles)[dates.field]
            of_tables.setdefault(piece.binding.table, []).append(column.values.unique().alias("date"))
    found = {}
    for table, parts in of_tables.items():
        given = pl.concat(parts).unique().drop_nulls()
        places = dates.axis.places(given, table, name).alias("place")
        if len(given) and has_zone(given) != has_zone(dates.sample):
            _refuse_unless_utc(given if has_zone(given) else dates.sample, dates.axis, table, name)
        for unread in as_text(given.filter(places.is_null())).sort().head(1):
            kind = "date" if dates.axis.is_time else "number"
            raise InputError(
                f"{table}: {name} is {unread!r}, but the predictions have a {kind} there. Save both alike."
            )
        found[table] = pl.DataFrame([given, places]).filter(places.is_in(dates.wanted.implode()))
    return found


def _refuse_unless_utc(zoned: pl.Series, axis: Axis, table: str, name: str) -> None:
    """The times without a zone may mean UTC, or the other side's local time."""
    if not axis.places(zoned, table, name).equals(axis.places(by_the_clock(zoned), table, name)):
        raise InputError(f"{name} has a time zone in just one of {table} and the predictions. Save both alike.")
