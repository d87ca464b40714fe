"""Binds each residual table to the canonical fields, and gives its pieces."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import polars as pl

from modelrank.core.errors import InputError
from modelrank.core.files import File
from modelrank.core.roles import POSITION, TABLE_NAME, TIME_ROLES, VALUE_ROLES, field_names, role_of
from modelrank.core.settings import Settings
from modelrank.read.assignment import assign_roles, unclear_cluster
from modelrank.read.binding import Binding, BoundPiece
from modelrank.read.columns.candidates import refuse_whole_numbers
from modelrank.read.columns.headers import Found
from modelrank.read.columns.levels import model_and_level
from modelrank.read.columns.needs import RESIDUAL_NEEDS, check_columns, refuse_unfound
from modelrank.read.formats.bundles import bundled
from modelrank.read.formats.table import Table
from modelrank.read.ids.convert import precision_of, shared_key_type
from modelrank.read.inputs import Input
from modelrank.read.loading import LoadedPiece, load_columns
from modelrank.read.slices import shared_slice_type, slice_columns, type_of_folders

_NUMBERED_PART = re.compile(r"part[-_.]?\d|data_\d|\d{6}_\d+$")


@dataclass(frozen=True)
class ResidualPieces:
    pieces: list[BoundPiece]
    segment_types: list[pl.DataType]
    unclear_cluster: str | None
    """The complaint about a column called `cluster` that plays no role."""

    @property
    def has_levels(self) -> bool:
        return any(piece.binding.has("quantile") or piece.binding.level for piece in self.pieces)


@dataclass(frozen=True)
class _Loaded:
    """One residual table, before the types that all share are known."""

    name: str
    found: Found
    columns: Mapping[str, str]
    """The column of each field."""
    dtypes: Mapping[str, pl.DataType]
    frequencies: Mapping[str, str | None]
    pieces: Sequence[LoadedPiece]
    unclear_cluster: str | None


def read_residuals(source: Input, settings: Settings, other_roles: Iterable[str]) -> ResidualPieces:
    """`other_roles` are those that the models table has."""
    tables = list(_loaded_tables(source, settings))
    _refuse_lost_candidates(tables, source.files)
    refuse_unfound(settings.columns, {*other_roles, *(role for table in tables for role in table.found)})
    _refuse_unlike_indexes(tables)
    tables = [table for table in tables if table.pieces]
    _refuse_other_year_ends(tables)
    key_fields = sorted(field for field in tables[0].columns if role_of(field) in ("row_id", "cluster"))
    key_types = {field: _shared_type(tables, field) for field in key_fields}
    slice_types = {field: _slice_type(tables, field) for field in field_names("slices", len(settings.slices))}
    return ResidualPieces(
        pieces=[piece for table in tables for piece in _bound_pieces(table, key_types, slice_types, settings)],
        segment_types=[_shared_type(tables, field) for field in field_names("by", len(settings.by))],
        unclear_cluster=next(filter(None, (table.unclear_cluster for table in tables)), None),
    )


def _loaded_tables(source: Input, settings: Settings) -> Iterator[_Loaded]:
    n_numbered = 0
    for table in bundled(source.tables(settings), source.tuning):
        loaded = _load(table, settings, n_numbered)
        if POSITION in loaded.dtypes:
            n_numbered += sum(piece.n_rows for piece in loaded.pieces)
        yield loaded


def _load(table: Table, settings: Settings, first_position: int) -> _Loaded:
    found = assign_roles(table, settings)
    roles = {name: role for role, names in found.items() if role not in TIME_ROLES for name in names}
    roles |= dict.fromkeys(found.get("candidates", ()), "candidates")
    headers = table.all_headers()
    sliced = slice_columns(headers, settings.slices)
    roles |= {name: "slices" for name in sliced.values() if name not in roles}
    dtypes, pieces = load_columns(table, roles, first_position)
    check_columns(RESIDUAL_NEEDS, {**_as_long(found), "slices": list(sliced.values())}, dtypes, headers, table.name)
    if "candidates" in found:
        fitted_types = {name: dtypes[name] for name in found["candidates"]}
        refuse_whole_numbers(settings.columns["candidates"], headers, fitted_types, table.name)
    complaint = unclear_cluster(table, found, settings)
    columns = _columns_of_fields(found, dtypes) | sliced
    return _Loaded(table.name, found, columns, dtypes, table.frequencies, pieces, complaint)


def _as_long(found: Found) -> Found:
    """The roles as a long table has them: each column of a wide table is a model's fitted values."""
    if "candidates" not in found:
        return found
    return {**found, "model_id": [], "fitted": found["candidates"]}


def _columns_of_fields(found: Found, dtypes: Mapping[str, pl.DataType]) -> dict[str, str]:
    columns = {"table": TABLE_NAME}
    for role, names in found.items():
        if role in ("by", "model_id", "row_id"):
            columns |= dict(zip(field_names(role, len(names)), names, strict=True))
        elif role not in ("candidates", *TIME_ROLES):
            columns[role] = names[0]
    # A column of numbers is the response itself, not its name.
    if "response" in columns and dtypes[columns["response"]].is_numeric():
        del columns["response"]
    return columns


def _shared_type(tables: Sequence[_Loaded], field: str) -> pl.DataType:
    return shared_key_type(table.dtypes[table.columns[field]] for table in tables)


def _slice_type(tables: Sequence[_Loaded], field: str) -> pl.DataType:
    """A folder's name has no type, so it counts as a number if it looks like one."""
    dtypes = []
    for table in tables:
        name = table.columns[field]
        is_stored = name in table.pieces[0].stored_columns
        dtypes.append(table.dtypes[name] if is_stored else type_of_folders(table.pieces[0].in_folders[name]))
    return shared_slice_type(dtypes)


def _bound_pieces(
    table: _Loaded, key_types: Mapping[str, pl.DataType], slice_types: Mapping[str, pl.DataType], settings: Settings
) -> list[BoundPiece]:
    """The candidates of a wide table follow one another piece by piece, so that they can share what is decoded."""
    precisions = {role: precision_of(table.dtypes[name]) for role, name in table.columns.items() if role in VALUE_ROLES}
    row_id = {name: field for field, name in table.columns.items() if role_of(field) == "row_id"}
    times = {role: row_id[table.found[role][0]] for role in TIME_ROLES if role in table.found}
    shared = Binding(table.name, table.columns, precisions, key_types, times, slice_types=slice_types)
    bindings = [
        replace(
            shared,
            columns={**table.columns, "fitted": name},
            precisions={**precisions, "fitted": precision_of(table.dtypes[name])},
            candidate=model_and_level(name)[0] if settings.quantiles else name,
            level=model_and_level(name)[1] if settings.quantiles else None,
        )
        for name in table.found.get("candidates", ())
    ]
    return [BoundPiece(binding, piece) for piece in table.pieces for binding in bindings or [shared]]


def _refuse_lost_candidates(tables: Sequence[_Loaded], files: Sequence[File]) -> None:
    """Parallel writers leave empty parts beside full ones. Any other table without rows is a lost candidate."""
    empty = dict.fromkeys(table.name for table in tables if not table.pieces)
    if not empty:
        return
    filled_folders = {Path(file.path).parent for file in files if file.path not in empty}
    for name in empty:
        if not (_NUMBERED_PART.match(Path(name).name) and Path(name).parent in filled_folders):
            raise InputError(f"There are no rows in {name}. Write it again, or remove it if none are due.")


def _refuse_unlike_indexes(tables: Sequence[_Loaded]) -> None:
    of_each_width = {len(table.found["row_id"]): table.name for table in tables}
    if len(of_each_width) > 1:
        raise InputError(f"{' and '.join(of_each_width.values())} differ in the levels of their index. Map row_id.")


def _refuse_other_year_ends(tables: Sequence[_Loaded]) -> None:
    """pandas spells the quarters of all fiscal years alike."""
    seen: dict[tuple[str, str], str] = {}
    for table in tables:
        for field, name in table.columns.items():
            frequency = table.frequencies.get(name)
            if not frequency or role_of(field) not in ("row_id", "cluster", "by"):
                continue
            unit = frequency.partition("-")[0]
            first = seen.setdefault((field, unit), frequency)
            if first != frequency:
                raise InputError(
                    f"{table.name} has periods of {frequency}, and another table of {first}. Convert them alike."
                )
