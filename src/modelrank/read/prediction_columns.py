"""Finds the columns of a table of predictions, which is laid out as a run's residual table was."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

from modelrank.core.errors import InputError
from modelrank.core.roles import POSITION, TABLE_NAME, TIME_ROLES, VALUE_ROLES, field_names, folded
from modelrank.core.settings import Settings
from modelrank.core.text import listed
from modelrank.read.assignment import implied_row_id, with_the_level
from modelrank.read.binding import Binding, BoundPiece
from modelrank.read.columns.headers import Found, Headers
from modelrank.read.columns.levels import model_and_level
from modelrank.read.columns.needs import Needs, check_columns
from modelrank.read.formats.bundles import bundled
from modelrank.read.formats.table import Table
from modelrank.read.inputs import Input
from modelrank.read.loading import load_columns

AMOUNTS = ("sample_weight", "exposure")
_IDS = ("row_id", *TIME_ROLES)
_ROLES = ("model_id", *_IDS, "quantile", "fitted", "y", "residual", *AMOUNTS)
_AS_IN_THE_RUN = "Predictions go by the names that the run's residual table had."


@dataclass(frozen=True)
class Layout:
    """How a run's residual table was laid out."""

    settings: Settings
    models: Collection[str]
    date: str | None
    """The column that says what a forecast is for, whether it was mapped or found."""
    has_levels: bool
    is_of_points: bool
    """Whether it judged no quantile at all."""

    @property
    def is_wide(self) -> bool:
        return bool(self.settings.columns.get("candidates"))

    def name_of(self, column: str) -> str:
        """As the run spells it, so that the result has the same columns every night."""
        mapped = [name for role in (*_IDS, "quantile") for name in self.settings.columns.get(role, ())]
        alike = (name for name in (*mapped, "row_id", "quantile") if folded(name) == folded(column))
        return "row_id" if column == POSITION else column if column in mapped else next(alike, column)


@dataclass(frozen=True)
class PredictionTable:
    pieces: Sequence[BoundPiece]
    models: Mapping[str, tuple[str, float | None]]
    """In a wide table, the model of each field of predictions, and the level if its header gives one."""
    date: str | None
    """The field of the row id that is the date."""


def prediction_tables(source: Input, layout: Layout) -> Iterator[PredictionTable]:
    """A table without rows is that of a model which failed."""
    n_numbered = 0
    for table in bundled(source.tables(layout.settings), source.tuning):
        headers = table.all_headers()
        found = _roles_in(table, headers, layout)
        models = _models_in(table, found, layout) if layout.is_wide else {}
        found["candidates"] = list(models)
        roles = {name: role for role, names in found.items() for name in names}
        dtypes, pieces = load_columns(table, roles, n_numbered)
        check_columns(Needs({}), {**found, "fitted": [*found.get("fitted", ()), *models]}, dtypes, headers, table.name)
        if POSITION in roles:
            n_numbered += sum(piece.n_rows for piece in pieces)

        columns = {"table": TABLE_NAME}
        for role, names in found.items():
            is_several = role in ("by", "model_id", "row_id", "candidates")
            columns |= zip(field_names(role, len(names)) if is_several else [role], names, strict=True)
        binding = Binding(table.name, columns, {}, {}, {})
        date = layout.date and headers.named(layout.date)
        id_fields = dict(zip(found["row_id"], field_names("row_id", len(found["row_id"])), strict=True))
        if pieces:
            of_fields = dict(zip(field_names("candidates", len(models)), models.values(), strict=True))
            yield PredictionTable(
                [BoundPiece(binding, piece) for piece in pieces], of_fields, id_fields.get(date or "")
            )


def _roles_in(table: Table, headers: Headers, layout: Layout) -> Found:
    """New rows need no y, and no id that only told a backtest's windows apart."""
    settings = layout.settings
    mapped = {role: names for role, names in settings.columns.items() if role in _ROLES} | {"by": settings.by}
    has_level_column = layout.has_levels and not settings.quantiles
    named: dict[str, Sequence[str]]
    named = dict(with_the_level(headers, mapped, settings)) if has_level_column else {**mapped, "quantile": ()}
    for name in (*settings.by, *named.get("model_id", ()), *filter(None, [layout.date])):
        if headers.named(name) is None:
            raise headers.lacking(f"column {name!r}", _AS_IN_THE_RUN)
    if layout.is_of_points and "quantile" not in mapped:
        _refuse_levels(table, headers.assign(["quantile"], mapped))
    if "row_id" in named:
        named["row_id"] = [name for name in named["row_id"] if headers.named(name)]

    roles = (*_IDS, "quantile", *AMOUNTS) if layout.is_wide else _ROLES
    found = headers.assign(roles, named)
    found = {role: names for role, names in found.items() if role not in VALUE_ROLES or names[0] in table.headers}
    ids = list(dict.fromkeys(name for role in _IDS for name in found.pop(role, ())))
    if not ids and "row_id" not in named:
        ids = implied_row_id(table, headers, {**found, "candidates": []} if layout.is_wide else found).get("row_id", [])
    found["row_id"] = ids
    if "fitted" in found or not {"y", "residual"} <= found.keys():
        found = {role: names for role, names in found.items() if role not in ("y", "residual")}

    needed = ["row_id", *(["quantile"] if has_level_column else [])]
    if not layout.is_wide:
        needed += ["model_id", "residual" if "residual" in found else "fitted"]
    for role in needed:
        if not found.get(role):
            raise headers.lacking(f"column {listed(settings.columns.get(role) or [role])}", _AS_IN_THE_RUN)
    return found


def _refuse_levels(table: Table, found: Found) -> None:
    for name in found.get("quantile", ()):
        raise InputError(
            f"{table.name} has quantiles, by its column {name!r}, but the run judged point forecasts. "
            "Give those, or drop the column if it means something else."
        )


def _models_in(table: Table, found: Found, layout: Layout) -> dict[str, tuple[str, float | None]]:
    """The headers that name one of the run's models. A model that failed may have no column."""
    levels = layout.settings.quantiles
    n_alike = Counter(map(folded, layout.models))
    by_fold = {folded(model): model for model in layout.models if n_alike[folded(model)] == 1}
    taken = {name for names in found.values() for name in names}
    headers: dict[tuple[str, float | None], tuple[tuple[bool, int], str]] = {}
    for header in table.headers:
        name, level = model_and_level(header) if levels else (header, None)
        model = name if name in layout.models else by_fold.get(folded(name))
        if model is not None and header not in taken and (level is None or level in levels):
            # An exact name comes first, and M-median comes before M.
            claim = ((model == name, len(header)), header)
            headers[model, level] = max(claim, headers.get((model, level), claim))
    if not headers:
        raise table.all_headers().lacking(f"column for any of {listed(sorted(layout.models), 10)}", _AS_IN_THE_RUN)
    return {header: key for key, (_, header) in headers.items()}


def refuse_unlike_ids(tables: Sequence[PredictionTable]) -> None:
    bindings = (table.pieces[0].binding for table in tables)
    with_ids = {
        tuple(folded(name) for field, name in binding.columns.items() if field.startswith("row_id")): binding.table
        for binding in bindings
    }
    if len(with_ids) > 1:
        first, second, *_ = with_ids.values()
        raise InputError(f"{first} and {second} differ in their id columns. Give all predictions the same ones.")
