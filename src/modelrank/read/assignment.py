"""Gives the columns of a residual table their roles, and refuses those whose role is unclear."""

from collections.abc import Collection

from modelrank.core.errors import ConfigError, InputError
from modelrank.core.roles import (
    POSITION,
    RESIDUAL_ROLES,
    ROLES,
    TIME_ROLES,
    VALUE_ROLES,
    folded,
    roles_that,
    usual_names,
)
from modelrank.core.row_rules import ROW_NAMES
from modelrank.core.settings import Settings
from modelrank.read.columns.candidates import candidate_columns, quantile_models
from modelrank.read.columns.headers import Found, Headers, Mapped
from modelrank.read.columns.levels import level_columns
from modelrank.read.formats.table import Table
from modelrank.read.shapes import refuse_other_shapes


def assign_roles(table: Table, settings: Settings) -> Found:
    """The columns of the roles of time are among those of `row_id` too."""
    headers = table.all_headers()
    mapped = with_the_level(headers, {**settings.columns, "by": settings.by}, settings)
    mapped = _with_patterns_matched(table, headers, mapped, settings)
    for role in ("by", *roles_that(lambda role: role.is_in_every_table)):
        headers.require(mapped.get(role, ()), role)
    shape = "wide" if mapped.get("candidates") else "long"
    found = headers.assign([role for role in RESIDUAL_ROLES if ROLES[role].is_only_in in (None, shape)], mapped)
    found = {role: names for role, names in found.items() if role not in VALUE_ROLES or names[0] in table.headers}
    if row_id := [name for role in ("row_id", *TIME_ROLES) for name in found.get(role, ())]:
        found["row_id"] = list(dict.fromkeys(row_id))

    refuse_other_shapes(table, found, settings)
    if "row_id" not in found and "row_id" not in mapped:
        found |= implied_row_id(table, headers, found)

    undecided = [role for role in VALUE_ROLES if role not in found and role not in mapped]
    if "sample_weight" in undecided:
        _refuse_weights_in_folders(table)
    for role in undecided:
        if name := _unused(table.headers, found, ROLES[role].might_be_called):
            choice = ROLES[role].if_unclear.format(name=repr(name))
            raise ConfigError(f"{table.name} has a column {name!r}, {choice} {_switch_off(role)}.")
    return found


def unclear_cluster(table: Table, found: Found, settings: Settings) -> str | None:
    """The complaint about a column called `cluster` that plays no role. It is due only where a comparison is made."""
    name = _unused(table.header_names(), found, ("cluster", "clusters"))
    if name is None or "cluster" in settings.columns:
        return None
    return (
        f"{table.name} has a column {name!r}, which could be a predictor or mark groups of dependent rows. "
        f"Map cluster to {name!r} if the errors of a group go together, or else {_switch_off('cluster')}."
    )


def _with_patterns_matched(table: Table, headers: Headers, mapped: Mapped, settings: Settings) -> Mapped:
    if not mapped.get("candidates"):
        return mapped
    other_roles = [name for role, names in mapped.items() if role != "candidates" for name in names]
    taken = [*table.index_columns, *other_roles, *settings.slices]
    if not settings.quantiles:
        return {**mapped, "candidates": candidate_columns(mapped["candidates"], headers, table.headers, taken)}
    models = quantile_models(mapped["candidates"], headers, table.headers, taken)
    return {**mapped, "candidates": level_columns(models, settings.quantiles, headers, table.headers), "quantile": ()}


def with_the_level(headers: Headers, mapped: Mapped, settings: Settings) -> Mapped:
    """A level tells rows apart, but it is no id, and it stays the level where it is named as one or as a segment."""
    named = {headers.named(name) for name in mapped.get("quantile", ())}
    if "quantile" not in mapped:
        listed = [column for name in (*mapped.get("row_id", ()), *settings.by) if (column := headers.named(name))]
        named = {column for column in listed if folded(column) in usual_names("quantile")}
    if not named - {None}:
        # Such a loss names the level itself.
        return {"quantile": (), **mapped} if settings.judges_a_quantile else mapped
    row_id = (
        {"row_id": [name for name in mapped["row_id"] if headers.named(name) not in named]}
        if "row_id" in mapped
        else {}
    )
    return {"quantile": [column for column in named if column][:1], **mapped, **row_id}


def implied_row_id(table: Table, headers: Headers, found: Found) -> Found:
    """A pandas index. In a wide table a row's position will do, since it aligns the candidates."""
    if index := [name for name in table.index_columns if name not in _used(found)]:
        return {"row_id": index}
    if table.has_range_index and "candidates" in found:
        return {"row_id": [POSITION]}
    if headers.named(".fitted"):
        raise headers.lacking("row_id column", ROW_NAMES)
    if table.has_range_index:
        raise headers.lacking(
            "row_id column, and its pandas RangeIndex is only a position, kept in metadata and not as data",
            "Position does not identify a row: store the ids in a column, or save with to_parquet(index=True).",
        )
    return {}


def _refuse_weights_in_folders(table: Table) -> None:
    if folded("sample_weight") in map(folded, table.folder_columns):
        raise InputError(
            f"{table.name} has its sample_weight in a folder's name, which gives only labels. "
            "Write the table with another partitioning, or switch sample_weight off."
        )


def _used(found: Found) -> set[str]:
    return {name for names in found.values() for name in names}


def _unused(headers: Collection[str], found: Found, called: Collection[str]) -> str | None:
    return next((name for name in headers if folded(name) in called and name not in _used(found)), None)


def _switch_off(role: str) -> str:
    return f"switch {role} off (None in Python, empty text in a config file, --column {role}= on the command line)"
