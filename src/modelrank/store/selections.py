"""The query that reads the selection tables of all runs as one, whatever their formats and segment columns."""

import glob
from collections.abc import Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from modelrank.store.connection import identifier, quoted
from modelrank.store.history import StoredRun
from modelrank.store.upgrade import added_since, renamed_segment_columns


def every_selection(runs: Sequence[StoredRun]) -> str:
    files = [run.place.local_path(run.name_of("selection")) for run in runs]
    segment_columns = list(map(_segment_columns, runs, files))
    # A column that is a date in some runs alone has only text in common.
    kinds = {(name.lower(), pa.types.is_date(field.type)) for each in segment_columns for name, field in each.items()}
    paths: dict[tuple[str, str], list[str]] = {}
    for run, file, fields in reversed(list(zip(runs, files, segment_columns, strict=True))):
        stored, columns = [identifier(field.name) for field in fields.values()], ["segment"]
        for column, (name, field) in zip(stored, fields.items(), strict=True):
            is_mixed = (name.lower(), not pa.types.is_date(field.type)) in kinds
            columns.append(f"{column}{'::varchar' * is_mixed} as {identifier(name)}")
        columns.append(f"* exclude ({', '.join(['segment', *stored])})")
        columns += [f"{sql} as {name}" for name, sql in added_since(run.facts.format_version).items()]
        paths.setdefault((", ".join(columns), str(fields)), []).append(quoted(glob.escape(str(file))))
    return " union all by name ".join(
        f"select {columns} from read_parquet([{', '.join(alike)}], hive_partitioning = false, union_by_name = true)"
        for (columns, _), alike in paths.items()
    )


def _segment_columns(run: StoredRun, file: Path) -> dict[str, pa.Field]:
    """By their names in today's format. They follow `segment`."""
    if not run.by:
        return {}
    renamed = renamed_segment_columns(run.facts.format_version, run.by)
    return {renamed.get(field.name, field.name): field for field in list(pq.read_schema(file))[1 : 1 + len(run.by)]}
