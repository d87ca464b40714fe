"""Gives each new row the prediction of its segment's choice, or of the next best model that has one."""

import logging
from collections.abc import Collection, Mapping

import numpy as np
import polars as pl

from modelrank.core.applied import Applied
from modelrank.core.errors import InputError
from modelrank.core.limits import LARGEST_VALUE
from modelrank.core.positions import Floats, Ints, Mask
from modelrank.core.text import listed, plural
from modelrank.read.ids.labels import ALIKE, lookalikes, model_id_values
from modelrank.read.ids.segments import known_names, segments_named, without_trailing_zeros
from modelrank.read.predictions import Predictions
from modelrank.stats.families import mean_over_median, read_loss
from modelrank.stats.losses import Loss
from modelrank.stats.standing import overall
from modelrank.use.ranking import Ranking

log = logging.getLogger(__name__)

SOURCES = ("choice", "runner_up", "overall")
_MAY_SERVE = pl.col("selected") | (pl.col("rank").is_not_null() & ~pl.col("flags").list.contains("ineligible"))


def serve(ranking: Ranking, predictions: Predictions) -> Applied:
    _refuse_other_levels(ranking, predictions)
    segments = _as_the_run_spells(predictions.segments, ranking.table["segment"].unique())
    candidates = _candidates(ranking.table, segments)
    has_choice = np.zeros(len(segments), dtype=bool)
    has_choice[candidates["number"].to_numpy()] = True
    standing = {} if has_choice.all() else _standing(ranking)
    pins = _pins_of_unranked(segments, ranking)
    losses = _losses_with_a_range(segments, ranking)
    of_models = candidates.partition_by("model_id", as_dict=True)
    ranked = ranking.table["model_id"].unique()
    given = _given_names(ranked, predictions.by_model)

    log_variances = ranking.table["segment", "model_id"].hstack([ranking.details["log_variance"]]).drop_nulls()
    served = _Served(predictions.rows.height)
    models = sorted(given)  # so that the blend has the same bits for any order of the input
    for number, model in enumerate(models):
        rows, values = _usable(predictions, given[model], losses)
        if model in log_variances["model_id"]:
            values = values * _to_means(log_variances.filter(model_id=model), segments, predictions)[rows]
        places = np.where(has_choice, np.inf, standing.get(model, np.inf))
        places[pins.eq_missing(model).to_numpy()] = 0
        weights = np.zeros(len(segments))
        if (own := of_models.get((model,))) is not None:
            places[own["number"].to_numpy()] = own["place"].to_numpy()
            weights[own["number"].to_numpy()] = own["weight"].to_numpy()
        segment = predictions.segment_of_row[rows]
        served.offer(number, rows, values, places[segment], weights[segment])
        if model == ranking.settings.baseline:
            served.baseline[rows] = values
    _refuse_unserved(np.flatnonzero(np.isinf(served.place)), predictions, ranked)

    source = (served.place > 0) * np.where(has_choice[predictions.segment_of_row], 1, SOURCES.index("overall"))
    table = predictions.rows.with_columns(
        model_id=pl.Series(models, dtype=pl.String)[served.model],
        chosen=served.chosen,
        source=pl.Series(SOURCES)[source],
        blended=served.blended(),
        baseline=pl.Series(served.baseline, nan_to_null=True),
        segment=segments[predictions.segment_of_row],
    )
    return Applied(table, predictions.names, predictions.date)


def _refuse_other_levels(ranking: Ranking, predictions: Predictions) -> None:
    """A mean over other levels is another loss, and an extra level would take all rows from a choice without it."""
    if "quantile" not in predictions.names:
        return
    judged = [set(map(float, text.split())) for text in ranking.yardsticks["quantiles"].drop_nulls().unique()]
    given = set(predictions.rows["quantile"].unique())
    if given != set().union(*(levels for levels in judged if levels <= given)):
        raise InputError(
            f"The run judged the quantiles {listed(sorted(set().union(*judged)))}, and the predictions have "
            f"{listed(sorted(given))}. Give just the run's levels."
        )


class _Served:
    """For each row, the model of the least place so far, and the sums of the blend."""

    def __init__(self, n_rows: int) -> None:
        self.place = np.full(n_rows, np.inf)
        self.model = np.zeros(n_rows, np.uint32)
        self.chosen = np.full(n_rows, np.nan)
        self.baseline = np.full(n_rows, np.nan)
        self._total = np.zeros(n_rows)
        self._weight = np.zeros(n_rows)

    def offer(self, model: int, rows: Ints, values: Floats, places: Floats, weights: Floats) -> None:
        is_ahead = places < self.place[rows]
        taken = rows[is_ahead]
        self.place[taken] = places[is_ahead]
        self.model[taken] = model
        self.chosen[taken] = values[is_ahead]
        self._total[rows] += weights * values
        self._weight[rows] += weights

    def blended(self) -> Floats:
        # A weight that has all but underflowed has lost its digits.
        has_weights = self._weight > 1 / LARGEST_VALUE
        blend: Floats = np.divide(self._total, self._weight, out=self.chosen.copy(), where=has_weights)
        return blend


def _pins_of_unranked(segments: pl.Series, ranking: Ranking) -> pl.Series:
    """A pin holds also where the run had nothing to rank, as when a segment's actuals were late."""
    pin = ranking.settings.pin or {}
    pins = dict.fromkeys(segments, pin) if isinstance(pin, str) else _named(pin, segments)
    is_ranked = segments.is_in(ranking.table["segment"].unique().implode())
    return segments.replace_strict(pins, default=None, return_dtype=pl.String).set(is_ranked, None)


def _named(pins: Mapping[str, str], segments: pl.Series) -> dict[str, str]:
    known = known_names(pins, segments.to_list()) if pins else {}
    return {known[name]: model for name, model in pins.items() if name in known}


def _losses_with_a_range(segments: pl.Series, ranking: Ranking) -> dict[Loss, Mask]:
    """The segments of each. One that the run did not see has the loss of most others."""
    of_the_run = ranking.table["segment", "loss"].filter(pl.col("loss") != "squared").unique("segment")
    if of_the_run.is_empty():
        return {}
    is_new = ~segments.is_in(ranking.table["segment"].unique().implode())
    losses = segments.replace_strict(*of_the_run, default="squared").set(is_new, ranking.table["loss"].mode().min())
    return {read_loss(text): (losses == text).to_numpy() for text in losses.unique() if read_loss(text).kind.pearson}


def _is_out_of_range(values: Floats, segments: Ints, losses: Mapping[Loss, Mask]) -> Mask:
    is_out = np.zeros(len(values), dtype=bool)
    for loss, has_it in losses.items():
        allowed = pl.DataFrame({"fitted": values}).with_columns(is_in=loss.kind.allows_fitted(loss.row()))["is_in"]
        is_out |= has_it[segments] & ~allowed.to_numpy()
    return is_out


def _usable(predictions: Predictions, model: str, losses: Mapping[Loss, Mask]) -> tuple[Ints, Floats]:
    """A model has a prediction where it has a finite value in the range of y, at every level of the forecast."""
    rows, values = predictions.by_model[model]
    is_usable = np.abs(values) <= LARGEST_VALUE
    if losses and (is_out := is_usable & _is_out_of_range(values, predictions.segment_of_row[rows], losses)).any():
        log.warning(
            "%r is outside the range of y on %s, first with %g, and is not used there. Is it on a link scale?",
            model,
            plural(int(is_out.sum()), "row"),
            values[is_out.argmax()],
        )
        is_usable &= ~is_out
    if "quantile" in predictions.names:
        n_levels = np.bincount(predictions.forecast_of_row)
        forecasts = predictions.forecast_of_row[rows]
        is_usable = (np.bincount(forecasts[is_usable], minlength=len(n_levels)) == n_levels)[forecasts]
    return (rows, values) if is_usable.all() else (rows[is_usable], values[is_usable])


def _to_means(log_variances: pl.DataFrame, segments: pl.Series, predictions: Predictions) -> Floats:
    """For each row, what the ranking would multiply a lognormal fit by. A new segment gets its median variance."""
    usual = log_variances["log_variance"].median()
    of_segments = segments.replace_strict(*log_variances["segment", "log_variance"], default=usual)
    weight = pl.lit(1.0)
    if "sample_weight" in predictions.rows.columns:
        weight = pl.when(pl.col("sample_weight") > 0).then("sample_weight").otherwise(1.0)
    factors = predictions.rows.select(mean_over_median(of_segments[predictions.segment_of_row], weight))
    return factors.to_series().to_numpy()


def _candidates(table: pl.DataFrame, segments: pl.Series) -> pl.DataFrame:
    """Those that may serve a segment with a choice: its `number`, their `place` in the queue, and their `weight`."""
    allowed = table.lazy().filter(_MAY_SERVE, pl.col("selected").any().over("segment"))
    queue = allowed.select(
        "segment",
        "model_id",
        place=pl.when("selected").then(0).otherwise("rank").cast(pl.Float64),
        weight=pl.col("blend_weight").fill_null(0.0),
    )
    numbers = segments.to_frame("segment").with_row_index("number")
    return queue.join(numbers.lazy(), on="segment").drop("segment").collect(engine="in-memory")


def _standing(ranking: Ranking) -> dict[str, float]:
    """The place in `overall` of each model that may serve some segment."""
    allowed = set(ranking.table.select("model_id", may_serve=_MAY_SERVE).filter("may_serve")["model_id"].unique())
    models = overall(ranking.table, ranking.details)["model_id"]
    return {model: place for place, model in enumerate(models, start=1) if model in allowed}


def _as_the_run_spells(labels: pl.Series, known: pl.Series) -> pl.Series:
    if labels.is_in(known.implode()).all():
        return labels
    plain, known_plain = (without_trailing_zeros(each) for each in (labels, known))
    known_as = dict(zip(known_plain, known, strict=True))
    found = {name: known_as[label] for name, label in segments_named(plain.to_list(), known_as).items()}
    labels = labels.zip_with(labels.is_in(known.implode()), plain.replace_strict(found, default=labels))
    new = labels.filter(~labels.is_in(known.implode()))
    if len(new) and (pair := lookalikes(pl.concat([known, new]), any_case=True)):
        raise InputError(f"The run has the segment {pair[0]!a}, and the predictions have {pair[1]!a}. {ALIKE}")
    return labels


def _given_names(models: pl.Series, given: Collection[str]) -> dict[str, str]:
    """For each model, its name among the given ones: its own, or else the one other spelling of it, as 1.0 for 1."""
    found = {model: model for model in models if model in given}
    lost = [model for model in models if model not in found]
    strange = [name for name in given if name not in found]
    if not (lost and strange):
        return found
    if pair := lookalikes(pl.Series([*lost, *strange]), any_case=True):
        raise InputError(f"The run has the model {pair[0]!a}, and the predictions have {pair[1]!a}. {ALIKE}")
    sides = (pl.DataFrame({"name": names, "value": model_id_values(pl.Series(names))}) for names in (lost, strange))
    of_the_run, of_the_predictions = (side.unique("value", keep="none") for side in sides)
    return found | dict(of_the_run.join(of_the_predictions, on="value").drop("value").iter_rows())


def _refuse_unserved(rows: Ints, predictions: Predictions, ranked: pl.Series) -> None:
    if not len(rows):
        return
    examples = "; ".join(predictions.described(int(row)) for row in rows[:3])
    strange = sorted(predictions.by_model.keys() - set(ranked))
    hint = f" The run ranked {listed(ranked.sort(), 10)}, and not {listed(strange, 10)}." if strange else ""
    raise InputError(
        f"No model that may be chosen has a prediction for {plural(len(rows), 'row')}: {examples}"
        f"{'; …' if len(rows) > 3 else '.'}{hint} Add a finite prediction by such a model, or leave those rows out."
    )
