"""Each segment's detail as compact data, which the page's script shows on demand."""

from collections.abc import Iterator
from typing import Any

import polars as pl

from modelrank.core.text import plural, printable
from modelrank.report.overview import CAUSES
from modelrank.report.record import Record
from modelrank.report.wording import Row, figure, fit_figures, title_of, verdict
from modelrank.stats.families import read_loss

_ROWS = 60_000  # for all segments together
_FEWEST, _MOST_CANDIDATES, _MOST_SIZES, _MOST_TERMS, _MOST_CHANGES = 3, 2_000, 60, 15, 12
_BANDS = ("expected", "actual", "standard_error")
_MARK = "\0"  # around a name; no printable text holds it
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


def shown_per_segment(record: Record, n_segments: int) -> int:
    return min(_ROWS if record.is_partial else _MOST_CANDIDATES, max(_FEWEST, _ROWS // n_segments))


def details(record: Record, segments: list[Row]) -> list[dict[str, Any]]:
    table, criterion, loss = record.table, record.run.facts.ranked_by, record.table["loss"][0]
    of_means = _predicts_means(loss)
    is_shown = (pl.int_range(pl.len()).over("segment") < shown_per_segment(record, len(segments))) | pl.col("selected")
    beside = [name for name in (*fit_figures(table), "actual_to_expected") if name != criterion and table[name].count()]
    candidates = _by_segment(
        table.filter(is_shown),
        model=pl.col("model_id"),
        rank=pl.col("rank"),
        size=pl.coalesce("n_predictors", pl.col("edf") - pl.col("has_intercept"), "n_parameters"),
        score=pl.col(criterion),
        delta=pl.col("delta"),
        **{name: pl.col(name) for name in beside if name != "actual_to_expected" or (of_means and loss != "squared")},
        standing=_STANDING,
        gap=pl.col("gap"),
        margin=pl.col("gap_margin"),
        flags=pl.col("flags").list.join(" "),
    )
    in_sample = ("r2", "adj_r2", "pred_r2") if record.paths["adj_r2"].count() else ("d2", "loo_d2", "holdout_d2")
    lines = [name for name in in_sample if record.paths[name].count()] or ["score"]
    is_near = (pl.int_range(pl.len()).over("segment") < _MOST_SIZES) | pl.col("is_peak")
    paths = _by_segment(
        record.paths.filter(is_near),
        model=pl.col("model_id"),
        **{name: pl.col(name) for name in ("size", "is_peak", *lines)},
    )
    terms = _by_segment(
        record.terms.drop_nulls("importance"),
        term=pl.col("term").head(_MOST_TERMS),
        importance=pl.col("importance").head(_MOST_TERMS),
    )
    medians = table.filter("selected", (pl.col("family") == "lognormal") | (not of_means))["segment"]
    is_of_a_mean = ~pl.col("segment").is_in(medians.implode())
    tables: dict[str, dict[str, Any]] = {
        "candidates": candidates,
        "path": paths,
        "terms": terms,
        "bands": _by_segment(record.bands.filter(is_of_a_mean), **{name: pl.col(name) for name in _BANDS}),
        "grid": _grids(record.bins),
    }
    sentences = _Sentences(record)
    return [
        {
            "label": row["segment"],
            "name": printable(row["name"]),
            "chosen": row["model_id"] and printable(row["model_id"]),
            "best": row["best_predictor"] and printable(row["best_predictor"]),
            "count": row["n_candidates"],
            "says": [sentence.split(_MARK) for sentence in sentences.of(row)],
            "doubts": [f"{_named(row['model_id'])} is {doubt}.".split(_MARK) for doubt in row["doubts"] or ()],
            "history": [sentence.split(_MARK) for sentence in sentences.history(row["segment"])],
            **{name: found.get(row["segment"]) for name, found in tables.items()},
        }
        for row in segments
    ]


def _predicts_means(loss: str) -> bool:
    """A quantile or a median is not meant to match the average of its rows."""
    kind = read_loss(loss).kind
    return kind.pearson is not None and not kind.is_on_logarithms


def _named(model_id: str) -> str:
    return f"{_MARK}{printable(model_id)}{_MARK}"


def _p(value: float) -> str:
    return "p < 0.001" if value < 0.001 else f"p = {value:.3f}"


class _Sentences:
    def __init__(self, record: Record) -> None:
        table, self._loss = record.table, record.table["loss"][0]
        others = table.filter(~pl.col("selected")).drop_nulls("rank").unique("segment", keep="first")
        self._runners_up = others.select("segment", "p_behind_selected", "contender").rows_by_key(
            "segment", unique=True
        )
        self._peaks = (
            record.paths.filter("is_peak", pl.len().over("segment") > 1)
            .select("segment", "model_id", "size", "criterion")
            .rows_by_key("segment", unique=True)
        )
        self._firsts = (
            table.filter(pl.col("best_on").list.len() > 0)
            .select("segment", "model_id", "best_on")
            .rows_by_key("segment")
        )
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
            yield f"On {title_of(peak[2], self._loss)}, fit peaks at size {peak[1]:.4g}, with {_named(peak[0])}."
        firsts = self._firsts.get(row["segment"], [])
        picks = [
            f"{_named(model)} on {', '.join(title_of(name, self._loss) for name in names)}" for model, names in firsts
        ]
        if len(picks) > 1:
            yield f"The criteria disagree. First comes {'; '.join(picks)}."
        elif firsts and len(firsts[0][1]) > 1:
            yield f"All {len(firsts[0][1])} criteria put {_named(firsts[0][0])} first."

    def _runner_up(self, row: Row) -> str:
        who, (p, is_contender) = f"The runner-up, {_named(row['runner_up'])},", self._runners_up[row["segment"]]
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
        for change in changes[:_MOST_CHANGES]:
            old, new = (_named(change[key]) if change[key] else "none" for key in ("previous_model_id", "model_id"))
            margin = [] if change["margin"] is None else [f"margin {figure(change['margin'])}"]
            cause = ", ".join(
                [CAUSES[change["cause"]], *margin, *([] if change["p_value"] is None else [_p(change["p_value"])])]
            )
            yield f"{change['as_of']:%Y-%m-%d}: from {old} to {new} ({cause})."
        if len(changes) > _MOST_CHANGES:
            yield f"The view changes has {plural(len(changes) - _MOST_CHANGES, 'earlier change')}."


def _by_segment(frame: pl.DataFrame, **columns: pl.Expr) -> dict[str, dict[str, list[object]]]:
    lists = frame.group_by("segment", maintain_order=True).agg(**columns)
    return {
        row.pop("segment"): {
            name: [_plain(value, 4 if name in ("gap", "margin", "standard_error") else 8) for value in values]
            for name, values in row.items()
        }
        for row in lists.iter_rows(named=True)
    }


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
        low, high = pl.col(f"{axis}_low"), pl.col(f"{axis}_high")
        step = (high - low).first()
        place = ((low - low.min()) / step).round().cast(pl.Int64, strict=False).fill_null(0)
        parts |= {f"{name}0": low.min() + step / 2, f"d{name}": step, name: place}
    return bins.group_by("segment").agg(**parts, n=pl.col("n_rows")).rows_by_key("segment", named=True, unique=True)
