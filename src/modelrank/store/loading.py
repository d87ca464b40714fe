"""Loads frames into DuckDB, as real tables: a view on a file breaks, or reads another file, after a move."""

from collections.abc import Collection, Iterable, Iterator

import duckdb
import polars as pl

from modelrank.core.ordering import text_ranks
from modelrank.store.connection import SCHEMA, identifier

_ROWS_AT_ONCE = 500_000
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
    last_seen: list[pl.DataFrame] = []
    n_labels = 0
    for part, winners in enumerate(_a_few_runs_at_a_time(of_each_run)):
        winners = winners.with_columns(label_number=n_labels + text_ranks(winners["segment"]))
        labels = winners.select("label_number", "segment").unique("label_number", maintain_order=True)
        _append(connection, "stored_labels", labels, is_first=not part)
        _append(connection, "stored_winners", winners.drop("run_id", "segment", "previous_model_id"), is_first=not part)
        n_labels += labels.height
        seen = winners.select("segment_number", "run_id", "segment")
        last_seen = [pl.concat([*last_seen, seen]).unique("segment_number", keep="last")]
    connection.execute(_ALL_WINNERS)
    return last_seen[0]


def _a_few_runs_at_a_time(of_each_run: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    waiting = []
    for number, winners in enumerate(of_each_run, start=1):
        waiting.append(winners.with_columns(run_number=number))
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
