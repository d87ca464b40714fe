"""Reads the two small tables, of models and of summaries. Each has one row per candidate."""

import polars as pl

from modelrank.core import limits
from modelrank.core.errors import InputError
from modelrank.core.labels import model_ids, segment_fields, segment_label
from modelrank.core.roles import MODEL_ROLES, SUMMARY_ROLES, folded
from modelrank.core.settings import Settings
from modelrank.read.binding import as_number, refuse_long_ids
from modelrank.read.columns.needs import MODEL_COLUMNS, SUMMARY_COLUMNS, Columns, check_columns, refuse_unfound
from modelrank.read.formats.table import ALL_ROWS, Handles, Table
from modelrank.read.ids.convert import as_fact, as_text, key_type, precision_of
from modelrank.read.ids.labels import label_spellings, with_spellings
from modelrank.read.inputs import Input
from modelrank.read.partitions import refuse_conflict


def read_models(source: Input, settings: Settings) -> pl.DataFrame:
    """`model_id`, the segment fields that the table has, and what it declares, all as text."""
    return _read(source, settings, MODEL_COLUMNS)[0]


def read_summaries(source: Input, settings: Settings) -> tuple[pl.DataFrame, list[pl.DataType]]:
    """Like a models table, with the sums as numbers. Also the types of the segment columns."""
    rows, segment_types = _read(source, settings, SUMMARY_COLUMNS)
    refuse_unfound({role: names for role, names in settings.columns.items() if role in MODEL_ROLES}, rows.columns)
    rows = with_spellings(rows, label_spellings(rows, None, segment_fields(settings.by), {}, source.n_tables == 1))
    absent = (pl.lit(None, pl.Float64).alias(role) for role in SUMMARY_ROLES if role not in rows.columns)
    return rows.with_columns(segment_label(segment_fields(settings.by)), *absent), segment_types


def _read(source: Input, settings: Settings, contract: Columns) -> tuple[pl.DataFrame, list[pl.DataType]]:
    tables = [_read_table(table, settings, contract) for table in source.tables(settings)]
    frames = [frame for frame, _ in tables]
    if len({tuple(name for name in frame.columns if name.startswith("by:")) for frame in frames}) > 1:
        raise InputError(f"The files of the {source.name} differ in their segment columns.")
    segment_types = [
        kinds[0] if len(set(kinds)) == 1 else pl.String() for kinds in zip(*(t for _, t in tables), strict=True)
    ]
    return pl.concat(frames, how="diagonal"), segment_types


def _read_table(table: Table, settings: Settings, contract: Columns) -> tuple[pl.DataFrame, list[pl.DataType]]:
    is_summary = contract is SUMMARY_COLUMNS
    headers = table.all_headers()
    if is_summary:
        headers.require(settings.by, "by")
    named = {field: headers.named(name) for field, name in segment_fields(settings.by).items()}
    segment_columns = {field: column for field, column in named.items() if column}
    mapped = {**settings.columns, "by": tuple(segment_columns.values())}
    # The models table may spell out an id that the residuals keep in other columns.
    if not all(map(headers.named, mapped.get("model_id", ()))):
        del mapped["model_id"]
    found = headers.assign(("model_id", *MODEL_ROLES, *(SUMMARY_ROLES if is_summary else ())), mapped)
    stored = {name: role for role, names in found.items() for name in names if name in table.headers}
    dtypes, parts = table.load(stored) if stored else ({}, [])
    check_columns(contract, found, dtypes, headers, table.name)
    if not parts:
        raise InputError(f"There are no rows in {table.name}.")
    limits.CANDIDATES.enforce(sum(part.n_rows for part in parts), table.name)
    with Handles() as handles:
        decoded = [part.read(stored, handles) for part in parts]
    cells = {name: pl.concat([columns[name].at(ALL_ROWS) for columns in decoded]) for name in stored}
    n_rows = sum(part.n_rows for part in parts)
    in_folders = {name: pl.Series([text] * n_rows, dtype=pl.String) for name, text in table.folder_columns.items()}
    cells, said = in_folders | cells, {folded(name): values for name, values in in_folders.items()}
    for name in (*found["model_id"], *segment_columns.values()):
        refuse_long_ids(cells[name], table.name, name)
        if name in stored and folded(name) in said:
            refuse_conflict(cells[name], said[folded(name)], name, lambda _: table.name)
    ids = pl.DataFrame({f"part {place}": as_text(cells[name]) for place, name in enumerate(found["model_id"])})
    fields = {"model_id": model_ids(ids)} | {field: as_text(cells[name]) for field, name in segment_columns.items()}
    for role, (name, *_) in found.items():
        if role in SUMMARY_ROLES:
            fields[role] = as_number(cells[name], table.name, name)
        elif role in MODEL_ROLES:
            fields[role] = as_fact(cells[name])
    if is_summary:
        fields["precision"] = pl.Series([precision_of(dtypes.get(found.get("tss", [""])[0], pl.Float64()))] * n_rows)
    return pl.DataFrame(fields), [key_type(cells[name].dtype) for name in segment_columns.values()]
