"""The query that reads the selection tables of all runs as one, whatever columns each of them has."""

import glob
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from modelrank.core.published import SELECTION_COLUMNS
from modelrank.store.connection import SCHEMA, identifier, quoted
from modelrank.store.history import StoredRun
from modelrank.store.upgrade import implied_columns, names_today


@dataclass(frozen=True)
class _Layout:
    """What runs must share to be read in one scan."""

    schema: pa.Schema
    n_by: int
    format_version: int

    def types_today(self) -> dict[str, pl.DataType]:
        names = names_today(self.schema.names, self.n_by)
        return dict(zip(names, pl.Schema(self.schema).dtypes(), strict=True))


def every_selection(runs: Sequence[StoredRun]) -> str:
    files: dict[_Layout, list[str]] = defaultdict(list)
    for run in reversed(runs):
        path = run.place.local_path(run.name_of("selection"))
        layout = _Layout(pq.read_schema(path).remove_metadata(), len(run.by), run.facts.format_version)
        files[layout].append(str(path))
    as_text = _without_a_common_type(files)
    scans = [_scan(layout, paths, as_text) for layout, paths in files.items()]
    # No rows, but the columns that every run may lack.
    todays = f"select {', '.join(map(identifier, SELECTION_COLUMNS))} from {SCHEMA}.latest_selection where false"
    return " union all by name ".join([*scans, todays])


def _without_a_common_type(layouts: Iterable[_Layout]) -> set[str]:
    """The columns, in lower case, whose type differs from run to run. Numbers of any type go together."""
    kinds: dict[str, set[str]] = defaultdict(set)
    for layout in layouts:
        for name, dtype in layout.types_today().items():
            if dtype != pl.Null:
                kinds[name.lower()].add("number" if dtype.is_numeric() else str(dtype))
    return {name for name, found in kinds.items() if len(found) > 1}


def _scan(layout: _Layout, paths: Sequence[str], as_text: set[str]) -> str:
    columns = []
    for stored, name in zip(layout.schema.names, layout.types_today(), strict=True):
        cast = "::varchar" if name.lower() in as_text else ""
        columns.append(f"{identifier(stored)}{cast} as {identifier(name)}")
    columns += [f"{sql} as {name}" for name, sql in implied_columns(layout.format_version).items()]
    files = ", ".join(quoted(glob.escape(path)) for path in paths)
    return f"select {', '.join(columns)} from read_parquet([{files}], hive_partitioning = false)"
