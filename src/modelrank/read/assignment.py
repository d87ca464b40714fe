"""Gives the columns of a residual table their roles, and refuses those whose role is unclear."""

from collections.abc import Collection

from modelrank.core.errors import ConfigError, InputError
from modelrank.core.roles import COMPOSITE_ROLES, MODEL_ROLES, POSITION, VALUE_ROLES, folded
from modelrank.core.row_rules import ROW_NAMES
from modelrank.core.settings import Settings
from modelrank.read.columns.candidates import candidate_columns
from modelrank.read.columns.headers import Found, Headers, Mapped
from modelrank.read.formats.table import Table
from modelrank.read.shapes import refuse_other_shapes

_LONG_ROLES = ("model_id", "row_id", *VALUE_ROLES, "split", *MODEL_ROLES, "cluster")
_WIDE_ROLES = ("candidates", "row_id", "y", "sample_weight", "exposure", "split", *MODEL_ROLES, "cluster")
_IN_EVERY_TABLE = ("by", *COMPOSITE_ROLES, "cluster", "exposure")
# A bare `exposure` could as well be a weight or a predictor. Only residual_table's name is certain.
_ONLY_WHEN_MAPPED = {"cluster": (), "exposure": ("(exposure)",)}


def assign_roles(table: Table, settings: Settings) -> Found:
    headers = table.all_headers()
    mapped = _with_patterns_matched(table, headers, {**settings.columns, "by": settings.by}, settings.slices)
    for role in _IN_EVERY_TABLE:
        headers.require(mapped.get(role, ()), role)
    found = headers.assign(_WIDE_ROLES if mapped.get("candidates") else _LONG_ROLES, {**_ONLY_WHEN_MAPPED, **mapped})
    found = {role: names for role, names in found.items() if role not in VALUE_ROLES or names[0] in table.headers}
    refuse_other_shapes(table, found, settings)
    if "row_id" not in found and "row_id" not in mapped:
        found |= _implied_row_id(table, headers, found)
    decided = {*found, *mapped}
    if "sample_weight" not in decided:
        _refuse_unclear_weights(table, found)
    if "exposure" not in decided:
        _refuse_unclear_exposure(table, found)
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


def _with_patterns_matched(table: Table, headers: Headers, mapped: Mapped, sliced: Collection[str]) -> Mapped:
    if not mapped.get("candidates"):
        return mapped
    other_roles = [name for role, names in mapped.items() if role != "candidates" for name in names]
    taken = [*table.index_columns, *other_roles, *sliced]
    return {**mapped, "candidates": candidate_columns(mapped["candidates"], headers, table.headers, taken)}


def _implied_row_id(table: Table, headers: Headers, found: Found) -> Found:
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


def _refuse_unclear_weights(table: Table, found: Found) -> None:
    if folded("sample_weight") in map(folded, table.folder_columns):
        raise InputError(
            f"{table.name} has its sample_weight in a folder's name, which gives only labels. "
            "Write the table with another partitioning, or switch sample_weight off."
        )
    if name := _unused(table.headers, found, ("weight", "weights")):
        raise ConfigError(
            f"{table.name} has a column {name!r}, which could be a predictor or the fit's weights. "
            f"Map sample_weight to {name!r} if the fits were weighted by it, or else {_switch_off('sample_weight')}."
        )


def _refuse_unclear_exposure(table: Table, found: Found) -> None:
    if name := _unused(table.headers, found, ("exposure",)):
        raise ConfigError(
            f"{table.name} has a column {name!r}, whose part is unclear. If y is a total over it, such as claims, map "
            f"exposure to {name!r}. If y is a rate, map sample_weight to it. Under the Poisson loss both give the same "
            "deviance. Under any other, such as Tweedie, they weigh the rows differently and can choose another model, "
            f"so give y as the models were fitted. Otherwise {_switch_off('exposure')}."
        )


def _used(found: Found) -> set[str]:
    return {name for names in found.values() for name in names}


def _unused(headers: Collection[str], found: Found, called: Collection[str]) -> str | None:
    return next((name for name in headers if folded(name) in called and name not in _used(found)), None)


def _switch_off(role: str) -> str:
    return f"switch {role} off (None in Python, empty text in a config file, --column {role}= on the command line)"
