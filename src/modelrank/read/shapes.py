"""Says what a table looks like that is no residual table as it stands, and which settings would rank it."""

import math
from collections.abc import Sequence
from itertools import chain

import polars as pl

from modelrank.core.advice import Advice, AdvisedError, amended
from modelrank.core.errors import ConfigError, InputError
from modelrank.core.roles import FIT_ROLES, ROLES, ROW_NUMBER_HEADERS, STATED_CRITERIA, SUMMARY_ROLES, folded
from modelrank.core.settings import Settings
from modelrank.core.text import listed
from modelrank.read.columns.candidates import candidate_columns
from modelrank.read.columns.headers import Found, Headers
from modelrank.read.columns.summaries import LIKELY_SUMS, OTHER_HEADERS, cure_for, summary_roles
from modelrank.read.formats.table import ALL_ROWS, Handles, Table
from modelrank.read.loading import load_columns

_ONLY_IN_SUMMARIES = (*SUMMARY_ROLES, *STATED_CRITERIA)
_SIGNS_OF_A_SUMMARY = (
    "rss",
    "r2",
    "R²",
    "log_lik",
    *STATED_CRITERIA,
    *OTHER_HEADERS["r2"],
    *OTHER_HEADERS["log_lik"],
    *LIKELY_SUMS["rss"],
)
_LIKELY = {
    "model_id": ("model name", "method", "algorithm", "estimator", "candidate", "name"),
    "row_id": ("id", "row", "index", "policy id", "policy", "date", "ds", "time", *ROW_NUMBER_HEADERS),
    "y": ("actual", "actuals", "observed", "obs", "truth", "y_true", "y_test", "target", "outcome"),
    "fitted": ("predicted", "prediction", "pred", "y_pred", "y_hat", "forecast", "estimate", "fit"),
}
_OF_TIDYMODELS = (".pred", ".row", ".config", ".iter", "id", "id2", "wflow_id", "preproc", "model")
_FURTHEST_MISS = 3  # in standard deviations of y; a column that misses by more is no prediction of it
_IF_UNSEEN = (
    "Training rows need each model's n_predictors. "
    "If its predictions are for rows that the models never saw, this ranks it:"
)


def refuse_other_shapes(table: Table, found: Found, settings: Settings) -> None:
    """Returns if the table has the values of a residual table, or if nothing is known that would rank it."""
    headers = table.all_headers()
    is_wide = "candidates" in found
    n_values = len(found.keys() & FIT_ROLES)
    if n_values == 0 and not is_wide and _is_a_summary(headers, settings):
        raise _as_a_summary(table, headers, settings)
    if roles := [role for role in _ONLY_IN_SUMMARIES if settings.columns.get(role)]:
        raise ConfigError(f"columns maps {listed(roles)}, which only a summary table has. Remove that mapping.")
    has_row_id = "row_id" in found or table.index_columns or (is_wide and table.has_range_index)
    if has_row_id and ("y" in found if is_wide else n_values >= 2 and "model_id" in found):
        return
    if headers.first_of([".pred"]) and headers.first_of([".row"]):
        error = _as_tidymodels(table, headers, found, settings)
    elif is_wide or ("model_id" not in found and not headers.first_of(_LIKELY["model_id"]) and n_values < 2):
        error = _as_wide(table, headers, found, settings)
    else:
        error = _as_long(table, headers, found, settings)
    if error:
        raise error


def _is_a_summary(headers: Headers, settings: Settings) -> bool:
    is_mapped = any(settings.columns.get(role) for role in _ONLY_IN_SUMMARIES)
    has_rows = headers.first_of(["row_id", *_LIKELY["y"], *_LIKELY["fitted"]])
    return is_mapped or bool(headers.first_of(_SIGNS_OF_A_SUMMARY) and not has_rows)


def _as_a_summary(table: Table, headers: Headers, settings: Settings) -> InputError:
    found = summary_roles(headers, {**settings.columns, "by": settings.by}, table.index_columns)
    cure = cure_for(headers, found, settings)
    return cure.as_error(f"{table.name} looks like a summary table, with one row for each model.")


def _as_tidymodels(table: Table, headers: Headers, found: Found, settings: Settings) -> InputError | None:
    rows = _first_rows(table)
    model = found["model_id"] if "model_id" in settings.columns else _present(headers, ["wflow_id", ".config"])
    if not model or ".row" not in rows.columns:
        return None
    others = [name for name in _numeric(rows) if name not in (*_OF_TIDYMODELS, *ROW_NUMBER_HEADERS, *settings.by)]
    # The outcome is the one column that goes with the row, where a tuning parameter goes with the model.
    n_rows = rows[".row"].n_unique()
    outcomes = [name for name in others if rows[name].n_unique() > 1 and _n_distinct(rows, [".row", name]) == n_rows]
    y = found.get("y", outcomes)
    if len(y) != 1:
        return None
    is_repeated = _n_distinct(rows, [*model, ".row"]) < rows.height
    row_id = [".row", *_present(headers, ["id"])] if is_repeated else [".row"]
    columns = {"model_id": model, "row_id": row_id, "y": y, "fitted": [".pred"]}
    advice = Advice(amended(settings, columns, out_of_sample=settings.out_of_sample or not settings.rank_by))
    return AdvisedError(f"{table.name} looks like tidymodels' collect_predictions. This ranks it:", advice)


def _as_wide(table: Table, headers: Headers, found: Found, settings: Settings) -> InputError | None:
    y = found.get("y") or _present(headers, _LIKELY["y"])[:1]
    if not y or y[0] not in table.headers:
        return None
    rows = _first_rows(table)
    series = _present(headers, ["unique_id"]) if headers.first_of(["ds"]) else []
    by = settings.by or tuple(series)
    times = {} if "row_id" in found else _times_of_a_backtest(headers)
    other_series = [] if by == tuple(series) else series
    row_id = found.get("row_id") or (other_series if times else _wide_row_id(table, headers, rows, other_series))
    unclear = _present(headers, [name for role in ROLES.values() for name in role.might_be_called])
    taken = [*y, *row_id, *by, *unclear, *table.index_columns, *chain(*found.values(), *times.values())]
    candidates = found.get("candidates") or _predictions(rows, headers, y[0], taken, is_backtest=bool(series or times))
    if not candidates:
        return None
    shape = "Nixtla's cross_validation" if series else "a backtest" if times else "a wide table"
    opening = f"{table.name} looks like {shape}, with a column of predictions for each model."
    if not (row_id or times or table.index_columns or table.has_range_index):
        return InputError(f"{opening} It has no row_id column, so add one that numbers its rows.")
    guessed = {"row_id": row_id, **times, "y": y, "candidates": candidates}
    columns = {role: names for role, names in guessed.items() if names and role not in found}
    advised = _on_unseen_rows(amended(settings, columns, by=by), found)
    if series and not times and advised.out_of_sample and not (advised.rank_by or advised.loss or advised.family):
        advised = amended(advised, {}, rank_by="holdout_rmse")
    return _advised(opening, advised, headers, found)


def _times_of_a_backtest(headers: Headers) -> Found:
    """As Nixtla and Prophet name them. This is only advice, which the user confirms by following it."""
    origin = headers.first_of(["cutoff"])
    date = headers.first_of(["ds"])
    return {"origin": [origin], "date": [date]} if origin and date else {}


def _wide_row_id(table: Table, headers: Headers, rows: pl.DataFrame, series: list[str]) -> list[str]:
    if table.index_columns:
        return []
    if headers.first_of(["unique_id"]) and headers.first_of(["ds"]):
        return [*series, *_present(headers, ["ds"])]
    labels = [name for name in rows.columns if not rows[name].dtype.is_numeric()]
    likely = [name for name in _present(headers, _LIKELY["row_id"]) if name in rows.columns]
    ways = [[name] for name in (*likely, *labels)] + [list(dict.fromkeys([*likely, *labels]))]
    return next((way for way in ways if way and _n_distinct(rows, way) == rows.height), [])


def _predictions(rows: pl.DataFrame, headers: Headers, y: str, taken: list[str], *, is_backtest: bool) -> list[str]:
    """The columns that could be predictions of y, or a pattern if it finds just those."""
    numeric = _numeric(rows)
    if y not in numeric:
        return []
    try:
        free = candidate_columns(["*"], headers, rows.columns, taken)
    except InputError:
        return []
    if is_backtest and all(rows[name].dtype.is_float() for name in free):
        return ["*"]
    actual = rows[y].cast(pl.Float64)
    spread = _root_mean_square(actual - actual.mean())
    near = [name for name in free if name in numeric]
    near = [name for name in near if _root_mean_square(actual - rows[name]) <= _FURTHEST_MISS * spread]
    return [name for name in near if not rows[name].dtype.is_integer()] or near


def _as_long(table: Table, headers: Headers, found: Found, settings: Settings) -> InputError | None:
    times = {} if "row_id" in found else _times_of_a_backtest(headers)
    needed = ["model_id"] if table.index_columns or times else ["model_id", "row_id"]
    if len(found.keys() & FIT_ROLES) < 2:
        needed += ["y", "fitted"]
    columns = {role: _present(headers, _LIKELY[role])[:1] for role in needed if role not in found}
    columns |= times
    taken = {name for names in (*found.values(), *columns.values(), table.index_columns) for name in names}
    left = [name for name in table.headers if name not in taken and folded(name) not in ROW_NUMBER_HEADERS]
    if columns.get("y") == [] and len(left) == 1:
        columns["y"] = left
    # The numbers that a writer gives the lines of a long table tell no observation.
    is_position = any(folded(name) in ROW_NUMBER_HEADERS for name in columns.get("row_id", ()))
    if not all(columns.values()) or is_position or headers.first_of([".fitted"]) or columns.keys() & settings.columns:
        return None
    opening = f"{table.name} has no {' and no '.join(columns)} column, but others that look like it."
    series = _present(headers, ["unique_id"]) if times else []
    if settings.by and series and folded(series[0]) not in map(folded, settings.by):
        columns["row_id"] = series
    advised = amended(settings, columns, by=settings.by or tuple(series))
    has_size = found.keys() & {"n_predictors", "n_continuous", "factor_levels", "n_parameters", "leverage"}
    return _advised(opening, advised if has_size else _on_unseen_rows(advised, found), headers, found)


def _on_unseen_rows(settings: Settings, found: Found) -> Settings:
    """Unless the table or the criterion says otherwise."""
    if "split" in found or settings.is_backtest or (settings.rank_by and settings.in_sample):
        return settings
    return amended(settings, {}, out_of_sample=True)


def _advised(opening: str, advised: Settings, headers: Headers, found: Found) -> InputError:
    """Also settles the columns whose part is unclear, each of which would be the next error."""
    sentences = [opening]
    for role in ROLES:
        column = headers.first_of(ROLES[role].might_be_called, apart_from=found)
        if column and role not in found and role not in advised.columns:
            advised = amended(advised, {role: [column]})
            sentences.append(f"Check that {column!r} is the fits' {role}, or else switch that role off.")
    sentences.append(_IF_UNSEEN if advised.out_of_sample and not advised.is_backtest else "This ranks it:")
    return AdvisedError(" ".join(sentences), Advice(advised))


def _first_rows(table: Table) -> pl.DataFrame:
    _, pieces = load_columns(table, dict.fromkeys(table.headers, "own"))
    if not pieces:
        raise InputError(f"There are no rows in {table.name}.")
    with Handles() as handles:
        columns = pieces[0].read(list(dict.fromkeys(table.headers)), handles)
    typed = {name: table.in_its_type(column.at(ALL_ROWS)) for name, column in columns.items()}
    return pl.DataFrame({name: values for name, values in typed.items() if values.dtype != pl.Object})


def _present(headers: Headers, names: Sequence[str]) -> list[str]:
    return [column for name in names if (column := headers.first_of([name]))]


def _numeric(rows: pl.DataFrame) -> list[str]:
    return [name for name, dtype in rows.schema.items() if dtype.is_numeric()]


def _n_distinct(rows: pl.DataFrame, names: Sequence[str]) -> int:
    return pl.DataFrame({str(place): rows[name] for place, name in enumerate(names)}).n_unique()


def _root_mean_square(values: pl.Series) -> float:
    return math.sqrt((values.cast(pl.Float64) ** 2).sum() / max(values.count(), 1))
