"""Loads frames into DuckDB, as real tables: a view on a file breaks, or reads another file, after a move."""

from collections.abc import Collection, Iterable, Iterator, Sequence

import duckdb
import polars as pl

from modelrank.store.connection import SCHEMA, identifier
from modelrank.store.history import StoredRun
from modelrank.store.succession import Numbering, winners_in_turn

HISTORY_TABLES = ("stored_winners", "stored_successions", "stored_labels", "last_seen", "numbering")
"""All that the next run needs to add its winners."""

_ROWS_AT_ONCE = 250_000
# Each segment whose choice differs from the run before, in the runs after the first $n_held.
_SUCCESSIONS = f"""
    select
        coalesce(this.run_number, earlier.run_number + 1) as run_number,
        coalesce(this.label_number, earlier.label_number) as label_number,
        coalesce(this.segment_number, earlier.segment_number) as segment_number,
        earlier.model_id as previous_model_id,
        this.model_id,
        this.label_number is not null as has_segment,
        this.reason = 'pinned' or earlier.reason = 'pinned' as was_pinned,
        this.yardstick <> earlier.yardstick as has_other_yardstick,
        this.previous_may_stay,
        this.previous_p_behind,
        this.previous_p_ahead,
        this.previous_is_clearly_behind as is_better,
        this.previous_is_clearly_ahead as is_worse
    from (from {SCHEMA}.stored_winners where run_number > $n_held) as this
    full join (from {SCHEMA}.stored_winners where run_number >= $n_held and run_number < $n_runs) as earlier
        on this.run_number = earlier.run_number + 1 and this.segment_number = earlier.segment_number
    where this.model_id is distinct from earlier.model_id
"""
_LABELLED = f"""
    create view {SCHEMA}.successions as
    select label.segment, succession.* exclude (label_number)
    from {SCHEMA}.stored_successions as succession
    inner join {SCHEMA}.stored_labels as label on succession.label_number = label.label_number;

    create view {SCHEMA}.all_winners as
    select run.run_id, label.segment, winner.* exclude (run_number, label_number)
    from {SCHEMA}.stored_winners as winner
    inner join {SCHEMA}.all_runs as run on winner.run_number = run.run_number
    inner join {SCHEMA}.stored_labels as label on winner.label_number = label.label_number
"""
_SQL_TYPES = {pl.Float64: "double", pl.Int64: "bigint", pl.Boolean: "boolean", pl.String: "varchar"}


def load(connection: duckdb.DuckDBPyConnection, name: str, frame: pl.DataFrame, lists: Collection[str] = ()) -> None:
    """A view stands in front of the table, for two kinds of column.

    DuckDB 1.0 cannot read a stored column whose `lists` are all empty, so they are stored as text. A column that
    is all null is not stored, since DuckDB would take as long over it as over any other.
    """
    shown = []
    stored = []
    for column in frame:
        own = identifier(column.name)
        if column.name in lists:
            stored.append(column.list.join("\x1f"))
            shown.append(rf"regexp_extract_all({own}, '[^\x1f]+') as {own}")
        elif stored and not column.count() and column.dtype.base_type() in _SQL_TYPES:
            shown.append(f"null::{_SQL_TYPES[column.dtype.base_type()]} as {own}")
        else:
            stored.append(column)
            shown.append(own)
    write_table(connection, f"stored_{name}", pl.DataFrame(stored))
    connection.execute(f"create view {SCHEMA}.{name} as select {', '.join(shown)} from {SCHEMA}.stored_{name}")


def write_table(
    connection: duckdb.DuckDBPyConnection, name: str, frame: pl.DataFrame, *, appends: bool = False
) -> None:
    connection.register("frame", frame.to_arrow())
    table = f"{SCHEMA}.{name}"
    connection.execute(
        f"insert into {table} from frame" if appends else f"create or replace table {table} as from frame"
    )
    connection.unregister("frame")


def load_winners(connection: duckdb.DuckDBPyConnection, runs: Sequence[StoredRun], n_held: int) -> pl.DataFrame:
    """Gives each `segment_number`, with the `run_id` and `segment` that it had last.

    The connection has the HISTORY_TABLES of the first `n_held` runs.
    """
    if n_held < len(runs):
        _add_runs(connection, runs, n_held)
    connection.execute(_LABELLED)
    labelled = f"from {SCHEMA}.last_seen inner join {SCHEMA}.stored_labels using (label_number) order by segment_number"
    last_seen: pl.DataFrame = connection.sql(labelled).pl()
    return last_seen


def _add_runs(connection: duckdb.DuckDBPyConnection, runs: Sequence[StoredRun], n_held: int) -> None:
    """A few runs are loaded at a time, and runs and labels by number, so that a long history stays light."""
    labels: dict[str, int] = {}
    last_seen: list[pl.DataFrame] = []
    numbering = Numbering()
    if n_held:
        held_labels = connection.sql(f"select segment, label_number from {SCHEMA}.stored_labels order by 2")
        labels = dict(held_labels.pl().iter_rows())
        last_seen = [connection.table(f"{SCHEMA}.last_seen").pl()]
        numbers = connection.table(f"{SCHEMA}.numbering").pl()
        numbering = Numbering.resumed(numbers, runs[n_held - 1].by, n_used=last_seen[0].height)

    of_each_run = _by_number(winners_in_turn(runs, n_held, numbering), n_held + 1, labels)
    for winners in _a_few_at_a_time(of_each_run):
        write_table(connection, "stored_winners", winners.drop("run_id"), appends=bool(last_seen))
        seen = winners.select("segment_number", "run_id", "label_number")
        last_seen = [pl.concat([*last_seen, seen]).unique("segment_number", keep="last")]
    segments = pl.Series("segment", list(labels), pl.String)
    write_table(connection, "stored_labels", segments.to_frame().with_row_index("label_number"))
    write_table(connection, "last_seen", last_seen[0])
    write_table(connection, "numbering", numbering.table())
    table = f"{SCHEMA}.stored_successions"
    adding = f"insert into {table}" if n_held else f"create table {table} as"
    connection.execute(f"{adding} {_SUCCESSIONS}", {"n_held": n_held, "n_runs": len(runs)})


def _by_number(of_each_run: Iterable[pl.DataFrame], first: int, labels: dict[str, int]) -> Iterator[pl.DataFrame]:
    """Gives each new label the next number in `labels`. Most runs have just the labels of the run before."""
    segments = pl.Series(dtype=pl.String)
    numbers = pl.Series(dtype=pl.UInt32)
    for run_number, winners in enumerate(of_each_run, start=first):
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
