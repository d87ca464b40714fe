"""The query that reads the selection tables of all runs as one, whatever their formats and segment columns."""

import glob
from collections.abc import Sequence

import pyarrow as pa
import pyarrow.parquet as pq

from modelrank.store.connection import identifier, quoted
from modelrank.store.history import StoredRun
from modelrank.store.upgrade import ADDED_COLUMNS, renamed_segment_columns


def every_selection(runs: Sequence[StoredRun]) -> str:
    files = [run.place.local_path(run.name_of("selection")) for run in runs]
    # The segment columns follow `segment`. One that is a date in some runs alone has only text in common.
    by = [list(pq.read_schema(file))[1 : 1 + len(run.by)] for run, file in zip(runs, files, strict=True)]
    kinds = {(field.name.lower(), pa.types.is_date(field.type)) for fields in by for field in fields}
    paths: dict[tuple[str, str], list[str]] = {}
    for run, file, fields in reversed(list(zip(runs, files, by, strict=True))):
        is_old = run.facts.format_version == 1
        renamed = renamed_segment_columns(run.by) if is_old else {}
        columns = ["segment"]
        for field in fields:
            is_mixed = (field.name.lower(), not pa.types.is_date(field.type)) in kinds
            name, shown = (identifier(each) for each in (field.name, renamed.get(field.name, field.name)))
            columns.append(f"{name}{'::varchar' * is_mixed} as {shown}")
        taken = ", ".join(["segment", *(identifier(field.name) for field in fields)])
        columns.append(f"* exclude ({taken})")
        columns += [f"{sql} as {name}" for name, sql in ADDED_COLUMNS.items() if is_old]
        paths.setdefault((", ".join(columns), str(fields)), []).append(quoted(glob.escape(str(file))))
    return " union all by name ".join(
        f"select {columns} from read_parquet([{', '.join(alike)}], hive_partitioning = false, union_by_name = true)"
        for (columns, _), alike in paths.items()
    )
