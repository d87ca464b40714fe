"""Binds each residual table to the canonical fields and cuts it into pieces."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path

import polars as pl

from modelrank.core.errors import ConfigError, InputError
from modelrank.core.files import File
from modelrank.core.roles import COMPOSITE_ROLES, LABEL_ROLES, MODEL_ROLES, VALUE_ROLES, field_names, folded, role_of
from modelrank.core.row_rules import ROW_NAMES
from modelrank.core.settings import Settings
from modelrank.read.binding import Binding, BoundPiece
from modelrank.read.columns.candidates import candidate_columns
from modelrank.read.columns.headers import Found, Headers
from modelrank.read.columns.needs import RESIDUAL_COLUMNS, check_columns, refuse_unfound
from modelrank.read.formats.bundles import bundled
from modelrank.read.formats.table import POSITION, NumberedPiece, Table
from modelrank.read.ids.convert import key_type, precision_of
from modelrank.read.inputs import Input

_LONG_ROLES = ("model_id", "row_id", *VALUE_ROLES, "split", *MODEL_ROLES)
_WIDE_ROLES = ("candidates", "row_id", "y", "sample_weight", "exposure", "split", *MODEL_ROLES)
_IN_EVERY_TABLE = ("by", *COMPOSITE_ROLES, "cluster", "exposure")
_NUMBERED_PART = re.compile(r"part[-_.]?\d|data_\d|\d{6}_\d+$")


@dataclass(frozen=True)
class Residuals:
    pieces: list[BoundPiece]
    segment_types: list[pl.DataType]
    stored_types: Mapping[str, set[pl.DataType]]
    """Of each id and segment field, over all tables."""
    is_one_table: bool


def read_residuals(source: Input, settings: Settings, other_roles: Iterable[str]) -> Residuals:
    key_types: dict[str, pl.DataType] = {}  # shared by all bindings, and filled once every table is seen
    seen_types: dict[str, set[pl.DataType]] = {}
    pieces: list[BoundPiece] = []
    empty: list[Binding] = []
    roles = set(other_roles)
    key_widths: dict[int, str] = {}
    n_numbered = 0
    frequencies: dict[tuple[str, str], str] = {}
    for table in bundled(source.tables(settings), source.tuning):
        headers, found = _assign(table, settings)
        stored = {name: role for role, names in found.items() for name in names if name in table.loadable()}
        stored |= dict.fromkeys(found.get("candidates", ()), "fitted")
        dtypes, parts = table.load(stored) if stored else ({}, [])
        if found.get("row_id") == [POSITION]:
            sizes = [part.n_rows for part in parts]
            parts = list(map(NumberedPiece, sizes, parts, accumulate(sizes, initial=n_numbered)))
            n_numbered += sum(sizes)
            dtypes[POSITION] = pl.Int64()
        check_columns(RESIDUAL_COLUMNS, _as_long(found), dtypes, headers, table.name)
        roles |= found.keys()
        key_widths[len(found["row_id"])] = table.name
        for binding in _bindings(table, found, dtypes, key_types):
            pieces += [BoundPiece(binding, part, source.tuning) for part in parts]
            empty += [] if parts else [binding]
            for field in {*binding.columns, *binding.constants} if parts else ():
                if role_of(field) in ("row_id", "cluster", "by"):
                    dtype = dtypes[binding.columns[field]] if field in binding.columns else pl.String()
                    _refuse_other_year_end(frequencies, field, table, binding)
                    seen_types.setdefault(field, set()).add(key_type(dtype))
    _refuse_lost_candidates(empty, source.files)
    refuse_unfound(settings.columns, roles)
    if len(key_widths) > 1:
        raise InputError(f"{' and '.join(key_widths.values())} differ in the levels of their index. Map row_id.")
    shared = {field: types.pop() if len(types) == 1 else pl.String() for field, types in sorted(seen_types.items())}
    key_types |= {field: dtype for field, dtype in shared.items() if role_of(field) != "by"}
    segment_types = [shared[field] for field in field_names("by", len(settings.by))]
    return Residuals(pieces, segment_types, seen_types, source.n_tables == 1)


def _assign(table: Table, settings: Settings) -> tuple[Headers, Found]:
    headers = table.all_headers()
    mapped = {**settings.columns, "by": settings.by}
    if patterns := mapped.get("candidates"):
        taken = [
            *table.index_columns,
            *(name for role, names in mapped.items() if role != "candidates" for name in names),
        ]
        mapped["candidates"] = tuple(candidate_columns(patterns, headers, table.headers, taken))
    roles = _WIDE_ROLES if mapped.get("candidates") else _LONG_ROLES
    for role in _IN_EVERY_TABLE:
        headers.require(mapped.get(role, ()), role)
    # A bare `exposure` could as well be a weight or a predictor. Only residual_table's name is certain.
    found = headers.assign((*roles, "cluster"), {"cluster": (), "exposure": ("(exposure)",), **mapped})
    found = {role: names for role, names in found.items() if role not in VALUE_ROLES or names[0] in table.headers}
    used = {name for names in found.values() for name in names}
    if "row_id" not in found and "row_id" not in mapped:
        if index := [name for name in table.index_columns if name not in used]:
            found["row_id"] = index
        elif table.has_range_index and "candidates" in found:
            found["row_id"] = [POSITION]
        elif headers.named(".fitted"):
            raise headers.lacking("row_id column", ROW_NAMES)
        elif table.has_range_index:
            raise headers.lacking(
                "row_id column, and its pandas RangeIndex is only a position, kept in metadata and not as data",
                "Position does not identify a row: store the ids in a column, or save with to_parquet(index=True).",
            )
    if "sample_weight" not in found and "sample_weight" not in mapped:
        if folded("sample_weight") in map(folded, table.folder_columns):
            raise InputError(
                f"{table.name} has its sample_weight in a folder's name, which gives only labels. "
                "Write the table with another partitioning, or switch sample_weight off."
            )
        for name in table.headers:
            if folded(name) in ("weight", "weights") and name not in used:
                raise ConfigError(
                    f"{table.name} has a column {name!r}, which could be a predictor or the fit's weights. "
                    f"Map sample_weight to {name!r} if the fits were weighted by it, or else switch sample_weight "
                    "off (None in Python, empty text in a config file, --column sample_weight= on the command line)."
                )
    if "exposure" not in {*mapped, *found} and (
        name := next((h for h in table.headers if folded(h) == "exposure" and h not in used), "")
    ):
        raise ConfigError(
            f"{table.name} has a column {name!r}, whose part is unclear. If y is a total over it, such as claims, map "
            f"exposure to {name!r}. If y is a rate, map sample_weight to it. Otherwise switch exposure off "
            "(None in Python, empty text in a config file, --column exposure= on the command line)."
        )
    return headers, found


def _refuse_other_year_end(seen: dict[tuple[str, str], str], field: str, table: Table, binding: Binding) -> None:
    """pandas spells the quarters of all fiscal years alike."""
    frequency = table.frequencies.get(binding.columns.get(field, ""))
    if frequency and (first := seen.setdefault((field, frequency.partition("-")[0]), frequency)) != frequency:
        raise InputError(f"{table.name} has periods of {frequency}, and another table of {first}. Convert them alike.")


def _as_long(found: Found) -> Found:
    """The roles as a long table has them: each column of a wide table is a model's fitted values."""
    if "candidates" not in found:
        return found
    return {**found, "model_id": [], "fitted": found["candidates"]}


def _refuse_lost_candidates(empty: list[Binding], files: list[File]) -> None:
    """Parallel writers leave empty parts beside full ones. Any other table without rows is a lost candidate."""
    hollow = {binding.table for binding in empty}
    filled = {Path(file.path).parent for file in files if file.path not in hollow} if empty else set()
    for binding in empty:
        path = Path(binding.table)
        if not (_NUMBERED_PART.match(path.name) and path.parent in filled):
            raise InputError(f"There are no rows in {binding.table}. Write it again, or remove it if none are due.")


def _bindings(
    table: Table, found: Found, dtypes: dict[str, pl.DataType], key_types: dict[str, pl.DataType]
) -> Iterator[Binding]:
    fields: dict[str, str] = {}
    for role, names in found.items():
        if role in ("by", "model_id", "row_id"):
            fields |= dict(zip(field_names(role, len(names)), names, strict=True))
        elif role != "candidates":
            fields[role] = names[0]
    # A column of numbers is the response itself, not its name.
    if "response" in fields and dtypes.get(fields["response"], pl.String()).is_numeric():
        del fields["response"]
    columns = {field: name for field, name in fields.items() if name in dtypes}
    constants = {field: table.folder_columns[name] for field, name in fields.items() if name not in dtypes}
    in_folders = {folded(name): value for name, value in table.folder_columns.items()}
    # Where folder and file both hold a label, the census checks that they agree.
    constants |= {
        field: in_folders[folded(name)]
        for field, name in columns.items()
        if role_of(field) in LABEL_ROLES and folded(name) in in_folders
    }
    precisions = {role: precision_of(dtypes[columns[role]]) for role in VALUE_ROLES if role in columns}
    if "candidates" not in found:
        yield Binding(table.name, columns, constants, precisions, key_types)
    for name in found.get("candidates", ()):
        yield Binding(table.name, {**columns, "fitted": name}, {**constants, "model_id:0": name}, precisions, key_types)
