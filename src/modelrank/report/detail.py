"""Each segment's detail as compact data, which the page's script shows on demand."""

from collections.abc import Iterator
from typing import Any

import polars as pl

from modelrank.core.text import plural, printable
from modelrank.report.overview import CAUSES
from modelrank.report.record import Record
from modelrank.report.wording import FIT_FIGURES, Row, figure, known_loss, score, title_of, verdict

_ROWS = 60_000  # for all segments together
_FEWEST_CANDIDATES = 3
_MOST_CANDIDATES = 2_000
_MOST_SIZES = 60
_MOST_TERMS = 15
_MOST_CHANGES = 12
_BANDS = ("expected", "actual", "std_error")
_MARK = "\0"  # around a name; no printable text holds it
_PLACE = pl.int_range(pl.len()).over("segment")
_STANDING = (
    pl.when(pl.col("contender").is_null())
    .then(None)
    .when(~pl.col("contender"))
    .then(3)
    .when(pl.col("p_worse") < 0.05)
    .then(2)
    .otherwise(1)
)
STANDINGS = ["the best predictor", "cannot be told apart", "worse, but negligibly", "clearly worse"]

_Lists = dict[str, dict[str, list[object]]]
"""For each segment, the values of each column."""


def shown_per_segment(record: Record, n_segments: int) -> int:
    most = _ROWS if record.is_partial else _MOST_CANDIDATES
    return min(most, max(_FEWEST_CANDIDATES, _ROWS // n_segments))


def details(record: Record, segments: list[Row]) -> list[dict[str, Any]]:
    tables: dict[str, dict[str, Any]] = {
        "candidates": _candidates(record, shown_per_segment(record, len(segments))),
        "path": _paths(record.paths),
        "terms": _terms(record.terms),
        "bands": _bands(record),
        "grid": _grids(record.bins),
    }
    sentences = _Sentences(record)
    ranked_on = record.table.select("segment", "ranked_by", "loss").rows_by_key("segment", unique=True)
    return [
        {
            "label": row["segment"],
            "name": printable(row["name"]),
            "chosen": row["model_id"] and printable(row["model_id"]),
            "best": row["best_predictor"] and printable(row["best_predictor"]),
            "criterion": title_of(*ranked_on[row["segment"]]),
            "count": row["n_candidates"],
            "says": [sentence.split(_MARK) for sentence in sentences.of(row)],
            "doubts": [f"{_named(row['model_id'])} is {doubt}.".split(_MARK) for doubt in row["doubts"] or ()],
            "history": [sentence.split(_MARK) for sentence in sentences.history(row["segment"])],
            **{name: found.get(row["segment"]) for name, found in tables.items()},
        }
        for row in segments
    ]


def _candidates(record: Record, n_shown: int) -> _Lists:
    table = record.table
    is_deviance = (pl.col("loss") != "squared") & _predicts_means(table)
    figures = {**FIT_FIGURES, "actual_to_expected": pl.when(is_deviance).then("actual_to_expected")}
    beside = {name: pl.when(pl.col("ranked_by") != name).then(value) for name, value in figures.items()}
    table = table.with_columns(score=score(table), **beside)
    return _by_segment(
        table.filter((_PLACE < n_shown) | pl.col("selected")),
        model=pl.col("model_id"),
        rank=pl.col("rank"),
        size=pl.coalesce("n_predictors", pl.col("edf") - pl.col("has_intercept"), "n_parameters"),
        score=pl.col("score"),
        delta=pl.col("delta"),
        **{name: pl.col(name) for name in figures},
        standing=_STANDING,
        gap=pl.col("gap"),
        margin=pl.col("gap_margin"),
        flags=pl.col("flags").list.join(" "),
    )


def _paths(paths: pl.DataFrame) -> _Lists:
    shares = ("r2", "adj_r2", "pred_r2") if paths["adj_r2"].count() else ("d2", "loo_d2", "holdout_d2")
    lines = [name for name in shares if paths[name].count()] or ["score"]
    shown = paths.filter((_PLACE < _MOST_SIZES) | pl.col("is_peak"))
    return _by_segment(shown, model=pl.col("model_id"), **{name: pl.col(name) for name in ("size", "is_peak", *lines)})


def _terms(terms: pl.DataFrame) -> _Lists:
    shown = terms.drop_nulls("importance").filter(_PLACE < _MOST_TERMS)
    return _by_segment(shown, term=pl.col("term"), importance=pl.col("importance"))


def _bands(record: Record) -> _Lists:
    is_median = pl.col("family").eq_missing("lognormal") | ~_predicts_means(record.table)
    with_medians = record.table.filter("selected", is_median)["segment"]
    shown = record.bands.filter(~pl.col("segment").is_in(with_medians.implode()))
    return _by_segment(shown, **{name: pl.col(name) for name in _BANDS})


def _predicts_means(table: pl.DataFrame) -> pl.Expr:
    """A quantile or a median is not meant to match the average of its rows."""
    kinds = {name: loss.kind for name in table["loss"].unique() if (loss := known_loss(name))}
    return pl.col("loss").is_in([name for name, kind in kinds.items() if kind.pearson and not kind.is_on_logarithms])


def _named(model_id: str) -> str:
    return f"{_MARK}{printable(model_id)}{_MARK}"


def _p(value: float) -> str:
    return "p < 0.001" if value < 0.001 else f"p = {value:.3f}"


class _Sentences:
    def __init__(self, record: Record) -> None:
        table = record.table
        others = table.filter(~pl.col("selected")).drop_nulls("rank").unique("segment", keep="first")
        runners_up = others.select("segment", "p_behind_selected", "contender")
        peaks = record.paths.filter("is_peak", pl.len().over("segment") > 1)
        firsts = table.filter(pl.col("best_on").list.len() > 0)
        self._runners_up = runners_up.rows_by_key("segment", unique=True)
        self._peaks = peaks.select("segment", "model_id", "size", "criterion").rows_by_key("segment", unique=True)
        self._firsts = firsts.select("segment", "model_id", "best_on").rows_by_key("segment")
        self._changes = record.changes.rows_by_key("segment", named=True)

    def of(self, row: Row) -> Iterator[str]:
        if row["model_id"] is None:
            yield "No candidate could be selected. The violations below say why."
            return
        first, *on_prediction = verdict(row, _named)
        yield first
        if row["runner_up"] is not None:
            yield self._runner_up(row)
        yield from on_prediction
        if peak := self._peaks.get(row["segment"]):
            model, size, criterion = peak
            yield f"On {title_of(criterion, row['loss'])}, fit peaks at size {size:.4g}, with {_named(model)}."
        yield from self._on_criteria(self._firsts.get(row["segment"], []), row["loss"])

    def _on_criteria(self, firsts: list[tuple[str, list[str]]], loss: str) -> Iterator[str]:
        """`firsts` has each candidate that some criteria put first, with those criteria."""
        if len(firsts) > 1:
            picks = [f"{_named(model)} on {self._titles(criteria, loss)}" for model, criteria in firsts]
            yield f"The criteria disagree. First comes {'; '.join(picks)}."
        elif firsts:
            model, criteria = firsts[0]
            if len(criteria) > 1:
                yield f"All {len(criteria)} criteria put {_named(model)} first."

    def _titles(self, criteria: list[str], loss: str) -> str:
        return ", ".join(title_of(name, loss) for name in criteria)

    def _runner_up(self, row: Row) -> str:
        who = f"The runner-up, {_named(row['runner_up'])},"
        p, is_contender = self._runners_up[row["segment"]]
        if p is not None and p >= 0.05:
            return f"{who} is not shown to predict worse than the choice ({_p(p)})."
        if p is not None:
            caveat = ", but not by enough to rule it out" if is_contender else ""
            return f"{who} predicts worse than the choice ({_p(p)}){caveat}."
        if is_contender and row["runner_up"] == row["best_predictor"]:
            return f"{who} is the best predictor."
        if is_contender is not None:
            return f"{who} {'cannot be told from' if is_contender else 'is clearly worse than'} the best predictor."
        return f"{who} could not be tested against the choice. That takes test rows or leverage, and 8 distinct ids."

    def history(self, segment: str) -> Iterator[str]:
        changes = self._changes.get(segment, [])
        yield from map(_on_a_change, changes[:_MOST_CHANGES])
        if len(changes) > _MOST_CHANGES:
            yield f"The view changes has {plural(len(changes) - _MOST_CHANGES, 'earlier change')}."


def _on_a_change(change: Row) -> str:
    old = _named(change["previous_model_id"]) if change["previous_model_id"] else "none"
    new = _named(change["model_id"]) if change["model_id"] else "none"
    why = [CAUSES[change["cause"]]]
    if change["margin"] is not None:
        why.append(f"margin {figure(change['margin'])}")
    if change["p_value"] is not None:
        why.append(_p(change["p_value"]))
    return f"{change['as_of']:%Y-%m-%d}: from {old} to {new} ({', '.join(why)})."


def _by_segment(frame: pl.DataFrame, **columns: pl.Expr) -> _Lists:
    digits = {name: 4 if name in ("gap", "margin", "std_error") else 8 for name in columns}
    lists = frame.group_by("segment", maintain_order=True).agg(**columns)
    return {
        row["segment"]: {
            name: [_plain(value, digits[name]) for value in row[name]] for name in columns if _is_shown(name, row[name])
        }
        for row in lists.iter_rows(named=True)
    }


def _is_shown(name: str, values: list[object]) -> bool:
    return name not in (*FIT_FIGURES, "actual_to_expected") or any(value is not None for value in values)


def _plain(value: object, digits: int) -> object:
    """Few digits keep the page small, and JSON has no infinity."""
    if isinstance(value, float):
        if value.is_integer() and abs(value) < 1e9:
            return int(value)
        return float(f"{value:.{digits}g}") if abs(value) < 1e300 else str(value)
    return printable(value) if isinstance(value, str) else value


def _grids(bins: pl.DataFrame) -> dict[str, dict[str, object]]:
    """Bins as places on their grid: where it starts, its steps, and a column, a row and a count for each bin."""
    parts: dict[str, pl.Expr] = {}
    for axis, name in (("fitted", "x"), ("residual", "y")):
        low = pl.col(f"{axis}_low")
        step = (pl.col(f"{axis}_high") - low).first()
        place = ((low - low.min()) / step).round().cast(pl.Int64, strict=False).fill_null(0)
        parts |= {f"{name}0": low.min() + step / 2, f"d{name}": step, name: place}
    return bins.group_by("segment").agg(**parts, n=pl.col("n_rows")).rows_by_key("segment", named=True, unique=True)
