"""The numbers behind each segment's charts. charts.js draws them."""

import polars as pl

from modelrank.core.labels import CANDIDATE
from modelrank.core.roles import MEDIAN
from modelrank.core.text import printable
from modelrank.report.plain import BySegment, lists
from modelrank.report.record import Record
from modelrank.show.shown import SHARE_TITLES, SUMS, known_loss, predicts_means, title_of

_MOST_SIZES = 60
_MOST_TERMS = 15
_MOST_GAPS = 12
_PLACE = pl.int_range(pl.len()).over("segment")
_OF_COUNTS = "^(quasi)?_?(poisson|negative_binomial|binomial|tweedie)"


def charts(record: Record, parts: pl.DataFrame) -> dict[str, BySegment]:
    """For each chart, the data of each segment that has it. `parts` comes from `tested_parts`."""
    choices = record.table.filter("selected")
    of_means = choices.filter(predicts_means(choices)).select(CANDIDATE)
    double_lift = record.double_lift.join(of_means, on=CANDIDATE, how="semi", maintain_order="left")
    others = record.slices.join(double_lift, left_on=CANDIDATE, right_on=["segment", "rival_id"], how="semi")
    means = ("weight", "actual", "expected", "std_error", "is_miss")
    parts = pl.concat([parts, _coverage(record, choices)], how="diagonal")
    return {
        "gaps": _gaps(record.table),
        "path": _paths(record),
        "terms": lists(record.terms.drop_nulls("importance").filter(_PLACE < _MOST_TERMS), "term", "importance"),
        "grid": _grids(record.bins, choices),
        "lift": lists(parts.drop_nulls("band").sort("segment", "band"), "band", *means),
        "quantile": {
            segment: _quantile_of(loss) for segment, loss in choices["segment", "loss"].rows() if _quantile_of(loss)
        },
        "doubleLift": _double_lifts(double_lift),
        "slices": _slices(parts.drop_nulls("slice"), means, others),
    }


def _quantile_of(loss: str) -> float | None:
    """The share of rows that are due at or below a prediction, where the loss asks for one. Of several, the median."""
    known = known_loss(loss)
    if known is None:
        return None
    return {"absolute": MEDIAN, "wis": MEDIAN, "quantile": known.parameter}.get(known.name)


def _coverage(record: Record, choices: pl.DataFrame) -> pl.DataFrame:
    """The bands and levels of quantiles, with shares of rows for means. Ties raise a share, so none is tested."""
    shares = {loss: _quantile_of(loss) for loss in choices["loss"].unique()}
    due = pl.col("loss").replace_strict(shares, return_dtype=pl.Float64)
    quantiles = choices.select(*CANDIDATE, due=due).drop_nulls()
    parts = pl.concat([record.lift, record.slices], how="diagonal").drop_nulls("coverage").join(quantiles, on=CANDIDATE)
    error = (pl.col("due") * (1 - pl.col("due")) / pl.col("n_rows")).sqrt()
    return parts.with_columns(actual="coverage", expected="due", std_error=error, is_miss=False)


def _gaps(table: pl.DataFrame) -> BySegment:
    nearest_first = table.filter(pl.col("gap").is_finite()).sort("segment", "gap", maintain_order=True)
    shown = nearest_first.filter((_PLACE < _MOST_GAPS) | pl.col("selected"))
    return lists(shown.filter(pl.len().over("segment") > 1), "model_id", "gap", "gap_margin", "contender")


def _paths(record: Record) -> BySegment:
    """Each has a curve for every share that is known or, where none is, one for the criterion."""
    of_candidates = record.table.select(*CANDIDATE, "loss", plain_r2=pl.coalesce("r2", "holdout_r2"), **SUMS)
    paths = record.paths.filter((_PLACE < _MOST_SIZES) | pl.col("is_peak"), pl.len().over("segment") > 1)
    weight = pl.coalesce(*(pl.when(criterion=name).then(name) for name in SUMS), 1)
    is_least_squares = pl.col("adj_r2").count().over("segment") > 0
    # Under squared error, D² is R², unless exposure gives it another null model.
    is_r2 = (pl.col("loss") == "squared") & ((pl.coalesce("d2", "holdout_d2") - pl.col("plain_r2")).abs() < 1e-9)
    paths = paths.join(of_candidates, on=CANDIDATE, maintain_order="left").with_columns(
        pl.when(~is_least_squares).then(pl.col("d2", "loo_d2")).name.keep(),
        score=pl.col("score") / weight,
        is_r2=is_r2,
    )
    shares = [name for name in SHARE_TITLES if name in paths.columns]
    kinds = paths.select("segment", "criterion", "loss", "is_r2").rows_by_key("segment", unique=True)
    found = {}
    for segment, path in lists(paths, "model_id", "size", "is_peak", "score", *shares, digits=6).items():
        criterion, loss, is_in_r2 = kinds[segment]
        title = title_of(criterion, loss)
        curves = {
            SHARE_TITLES[name].replace("D²", "R²" if is_in_r2 else "D²"): path[name]
            for name in shares
            if set(path[name]) != {None}
        }
        found[segment] = {
            "model_id": path["model_id"],
            "size": path["size"],
            "peak": path["size"][path["is_peak"].index(True)] if True in path["is_peak"] else None,
            "criterion": title,
            "curves": curves or {title: path["score"]},
            "areShares": bool(curves),
        }
    return found


def _double_lifts(rows: pl.DataFrame) -> BySegment:
    """One for each other leader, the rival first."""
    found: BySegment = {}
    place = pl.col("rival_id").rle_id().over("segment")
    for _, alike in (
        rows.with_columns(place=place).sort("place", "segment", "band").group_by("place", maintain_order=True)
    ):
        rivals = dict(alike["segment", "rival_id"].iter_rows())
        for segment, bands in lists(alike, "band", "actual", "expected", "rival_expected").items():
            found.setdefault(segment, []).append({"rival": printable(rivals[segment]), **bands})
    return found


def _slices(levels: pl.DataFrame, means: tuple[str, ...], others: pl.DataFrame) -> BySegment:
    """`others` has the levels of the other leaders."""
    in_order = levels.sort("segment", "slice", "level_number").with_columns(pl.col("level").fill_null("null"))
    found: BySegment = {}
    for (name,), rows in in_order.group_by("slice", maintain_order=True):
        of_others = others.filter(slice=name).sort(*CANDIDATE, "level_number").group_by(CANDIDATE).agg("expected")
        rivals = lists(of_others, "model_id", "expected")
        for segment, own in lists(rows, "level", *means).items():
            found.setdefault(segment, []).append({"name": printable(name), **own, "others": rivals.get(segment)})
    return found


def _grids(bins: pl.DataFrame, choices: pl.DataFrame) -> BySegment:
    """Bins as places on their grid: where it starts, its steps, and a column, a row and a count for each bin.

    The raw residuals of counts lie in stripes, and spread with the mean, however good the model is.
    """
    is_of_counts = pl.any_horizontal(pl.col("loss", "family").str.contains(_OF_COUNTS).fill_null(False))
    shown = bins.join(choices.filter(~is_of_counts).select(CANDIDATE), on=CANDIDATE, how="semi")
    parts: dict[str, pl.Expr] = {}
    for axis, name in (("fitted", "x"), ("residual", "y")):
        low = pl.col(f"{axis}_low")
        step = (pl.col(f"{axis}_high") - low).first()
        place = ((low - low.min()) / step).round().cast(pl.Int64, strict=False).fill_null(0)
        parts |= {f"{name}0": low.min() + step / 2, f"d{name}": step, name: place}
    return shown.group_by("segment").agg(**parts, n=pl.col("n_rows")).rows_by_key("segment", named=True, unique=True)
