"""Loads frames into DuckDB, as real tables: a view on a file breaks, or reads another file, after a move."""

from collections.abc import Collection, Iterable, Iterator

import duckdb
import polars as pl

from modelrank.store.connection import SCHEMA, identifier

_ROWS_AT_ONCE = 1_000_000
_ALL_WINNERS = f"""
    create view {SCHEMA}.all_winners as
    select run.run_id, label.segment, winner.* exclude (run_number, label_number)
    from {SCHEMA}.stored_winners as winner
    inner join {SCHEMA}.all_runs as run on winner.run_number = run.run_number
    inner join {SCHEMA}.stored_labels as label on winner.label_number = label.label_number
"""


def load(connection: duckdb.DuckDBPyConnection, name: str, frame: pl.DataFrame, lists: Collection[str] = ()) -> None:
    """A view stands in front of the table, for two kinds of column.

    DuckDB 1.0 cannot read a stored column whose `lists` are all empty, so they are stored as text. A column of floats
    that is all null is not stored, since DuckDB would take as long over it as over any other.
    """
    shown = []
    stored = []
    for column in frame:
        own = identifier(column.name)
        if column.name in lists:
            stored.append(column.list.join("\x1f"))
            shown.append(rf"regexp_extract_all({own}, '[^\x1f]+') as {own}")
        elif column.dtype == pl.Float64 and not column.count():
            shown.append(f"null::double as {own}")
        else:
            stored.append(column)
            shown.append(own)
    _append(connection, f"stored_{name}", pl.DataFrame(stored), is_first=True)
    connection.execute(f"create view {SCHEMA}.{name} as select {', '.join(shown)} from {SCHEMA}.stored_{name}")


def load_winners(connection: duckdb.DuckDBPyConnection, of_each_run: Iterable[pl.DataFrame]) -> pl.DataFrame:
    """Gives each `segment_number`, with the `run_id` and `segment` that it had last.

    A few runs are loaded at a time, and runs and labels by number, so that a long history stays light.
    """
    labels: dict[str, int] = {}
    last_seen: list[pl.DataFrame] = []
    for part, winners in enumerate(_a_few_at_a_time(_by_number(of_each_run, labels))):
        _append(connection, "stored_winners", winners.drop("run_id"), is_first=not part)
        seen = winners.select("segment_number", "run_id", "label_number")
        last_seen = [pl.concat([*last_seen, seen]).unique("segment_number", keep="last")]
    segments = pl.Series("segment", list(labels), pl.String)
    _append(connection, "stored_labels", segments.to_frame().with_row_index("label_number"), is_first=True)
    connection.execute(_ALL_WINNERS)
    return last_seen[0].with_columns(segments[last_seen[0]["label_number"]])


def _by_number(of_each_run: Iterable[pl.DataFrame], labels: dict[str, int]) -> Iterator[pl.DataFrame]:
    """Gives each new label the next number in `labels`. Most runs have just the labels of the run before."""
    segments = pl.Series(dtype=pl.String)
    numbers = pl.Series(dtype=pl.UInt32)
    for run_number, winners in enumerate(of_each_run, start=1):
        if not winners["segment"].equals(segments):
            segments = winners["segment"]
            numbers = pl.Series([labels.setdefault(label, len(labels)) for label in segments], dtype=pl.UInt32)
        yield winners.drop("segment", "previous_model_id").with_columns(run_number=run_number, label_number=numbers)


def _a_few_at_a_time(of_each_run: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    waiting = []
    for winners in of_each_run:
        waiting.append(winners)
        if len(waiting) * winners.height >= _ROWS_AT_ONCE:
            yield pl.concat(waiting)
            waiting = []
    if waiting:
        yield pl.concat(waiting)


def _append(connection: duckdb.DuckDBPyConnection, name: str, frame: pl.DataFrame, *, is_first: bool) -> None:
    connection.register("frame", frame.to_arrow())
    connection.execute(
        f"create table {SCHEMA}.{name} as from frame" if is_first else f"insert into {SCHEMA}.{name} from frame"
    )
    connection.unregister("frame")
