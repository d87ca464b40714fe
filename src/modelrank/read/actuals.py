"""Binds a table of actual values to the canonical fields: the `by` columns, ids and `y`, by the residuals' names."""

from collections.abc import Mapping, Sequence

import polars as pl

from modelrank.core.errors import InputError
from modelrank.core.labels import segment_fields
from modelrank.core.roles import TABLE_NAME, field_names, role_of
from modelrank.core.settings import Settings
from modelrank.read.binding import Binding, BoundPiece
from modelrank.read.columns.needs import Needs, check_columns
from modelrank.read.formats.bundles import bundled
from modelrank.read.formats.table import Table
from modelrank.read.ids.convert import precision_of, shared_key_type
from modelrank.read.inputs import Input
from modelrank.read.loading import LoadedPiece, load_columns
from modelrank.read.residuals import ResidualPieces

_SAME_NAMES = "Actuals go by the names that the residual table has."


def read_actuals(source: Input, settings: Settings, ids: Sequence[str]) -> ResidualPieces:
    """Its rows are those of one candidate, which has the input's name."""
    wanted = {**segment_fields(settings.by), **dict(zip(field_names("row_id", len(ids)), ids, strict=True))}
    wanted["y"] = (settings.columns.get("y") or ["y"])[0]
    with_ids = settings.model_copy(update={"columns": {"row_id": tuple(ids)}})

    tables = []
    for table in bundled(source.tables(with_ids), source.tuning):
        headers = table.all_headers()
        columns = {field: column for field, name in wanted.items() if (column := headers.named(name))}
        if absent := [name for field, name in wanted.items() if field not in columns]:
            raise headers.lacking(f"column {absent[0]!r}", _SAME_NAMES)
        dtypes, pieces = _loaded(table, columns)
        if pieces:
            tables.append((table.name, columns, dtypes, pieces))
    if not tables:
        raise InputError(f"There are no rows in the {source.name}.")

    def type_of(field: str) -> pl.DataType:
        return shared_key_type(dtypes[columns[field]] for _, columns, dtypes, _ in tables)

    key_types = {field: type_of(field) for field in field_names("row_id", len(ids))}
    bound = []
    for name, columns, dtypes, pieces in tables:
        precisions = {"y": precision_of(dtypes[columns["y"]])}
        binding = Binding(name, {"table": TABLE_NAME, **columns}, precisions, key_types, {}, candidate=source.name)
        bound += [BoundPiece(binding, piece) for piece in pieces]
    return ResidualPieces(bound, [type_of(field) for field in segment_fields(settings.by)], None)


class LackingColumnError(InputError):
    """The actuals cannot be joined to a run's predictions."""


def read_later_actuals(
    source: Input, settings: Settings, names: Mapping[str, str], date: str | None
) -> list[BoundPiece]:
    """Those that judge predictions whose fields have these `names`. Of the ids, only the `date` is needed, or else one.

    They may have the rows' weight and exposure too.
    """
    pieces = []
    with_keys = {}
    for table in bundled(source.tables(settings), source.tuning):
        headers = table.all_headers()
        keys = {field: column for field, name in names.items() if (column := headers.named(name))}
        values = headers.assign(("y", "sample_weight", "exposure"), {**settings.columns, "by": settings.by})
        columns = keys | {
            role: found[0] for role, found in values.items() if role != "by" and found[0] in table.headers
        }

        ids = [field for field in names if role_of(field) == "row_id"]
        by = [field for field, name in segment_fields(settings.by).items() if name in settings.series_by or not date]
        needed = [*by, date or next((field for field in ids if field in keys), ids[0]), "y"]
        if date is None and settings.columns.get("horizon") and not settings.columns.get("row_id"):
            needed += _origin_and_horizon(ids)
        if absent := [field for field in needed if field not in columns]:
            name = names.get(absent[0]) or (settings.columns.get("y") or ["y"])[0]
            raise LackingColumnError(str(headers.lacking(f"column {name!r}", _SAME_NAMES)))
        _, loaded = _loaded(table, columns)
        binding = Binding(table.name, {"table": TABLE_NAME, **columns}, {}, {}, {})
        pieces += [BoundPiece(binding, piece) for piece in loaded]
        with_keys[tuple(keys)] = table.name
    if len(with_keys) > 1:
        first, second, *_ = with_keys.values()
        raise InputError(f"{first} and {second} differ in their id columns. Give all actuals the same ones.")
    return pieces


def _loaded(table: Table, columns: Mapping[str, str]) -> tuple[dict[str, pl.DataType], list[LoadedPiece]]:
    """`columns` has the table's column for each field."""
    roles = {column: role_of(field) for field, column in columns.items()}
    dtypes, pieces = load_columns(table, {TABLE_NAME: "table", **roles})
    by_role = {role: [column for column in roles if roles[column] == role] for role in roles.values()}
    check_columns(Needs({}), by_role, dtypes, table.all_headers(), table.name)
    return dtypes, pieces


def _origin_and_horizon(ids: Sequence[str]) -> Sequence[str]:
    if len(ids) < 2:
        raise LackingColumnError("A horizon alone does not date a forecast. Give the predictions their origin.")
    return ids
