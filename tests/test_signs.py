"""Signs of a wrong scale are weighed once for each model. Honest catalogues are never refused."""

import numpy as np
import polars as pl
import pytest
from scipy.special import expit

import modelrank
from modelrank.scan import second_looks
from support import blamed, violations

BACKTEST = {"by": "series", "columns": {"origin": "cutoff", "date": "day", "candidates": "*"}}
UNSEEN = {"by": "series", "columns": {"candidates": "*"}, "out_of_sample": True}


def backtest(values, horizon=14, n_windows=3):
    """Of the last value, the mean so far, and a forecast of nothing."""
    frames = []
    for origin in values.shape[1] - horizon * np.arange(n_windows, 0, -1):
        series, ahead = np.indices((len(values), horizon)).reshape(2, -1)
        ids = {"series": series, "cutoff": origin - 1, "day": origin + ahead}
        models = {"last": values[series, origin - 1], "mean": values[:, :origin].mean(axis=1)[series], "zero": 0.0}
        frames.append(pl.DataFrame({**ids, "y": values[series, origin + ahead], **models}))
    return pl.concat(frames).cast({"y": float, "last": float})


def catalogue(kind, n_series=600):
    rng = np.random.default_rng(0)
    shape = (n_series, 100)
    after_a_day = np.arange(100) > rng.integers(50, 100, (n_series, 1))
    return {
        "sparse": lambda: rng.poisson(rng.lognormal(-1, 1, (n_series, 1)) * rng.gamma(0.5, 2, shape)),
        "between 1 and 2": lambda: rng.poisson(1.5, shape),
        "shifting": lambda: rng.poisson(2 * np.where(after_a_day, rng.lognormal(0, 1.5, (n_series, 1)), 1), shape),
        "shares": lambda: expit(rng.normal(0, 0.3, shape).cumsum(axis=1)),
        "on or off": lambda: rng.binomial(1, 0.3, shape),
        "busy": lambda: rng.poisson(rng.lognormal(4, 1, (n_series, 1)), shape),
    }[kind]()


@pytest.mark.parametrize("kind", ["sparse", "between 1 and 2", "shifting", "shares", "on or off"])
@pytest.mark.parametrize("n_windows", [1, 3])
def test_an_honest_catalogue_is_ranked(kind, n_windows):
    assert modelrank.rank(backtest(catalogue(kind), n_windows=n_windows), **BACKTEST).winners.height == 600


@pytest.mark.parametrize(("before", "after"), [(1, 4), (0.5, 2), (2.5, 15), (4, 0.1), (4, 0.01)])
@pytest.mark.parametrize("is_one_segment", [False, True])
def test_a_season_that_moves_all_series_at_once_is_no_link_scale(before, after, is_one_segment):
    rng = np.random.default_rng(0)
    values = rng.poisson(rng.uniform(0.7, 1.3, (60, 1)) * np.where(np.arange(100) < 88, before, after))
    options = {"columns": {**BACKTEST["columns"], "row_id": "series"}} if is_one_segment else BACKTEST
    assert modelrank.rank(backtest(values, horizon=4), **options).violations.is_empty()


def logged(n_series):
    return backtest(catalogue("busy", n_series)).with_columns(pl.col("mean").log())


def test_a_logged_model_is_refused_alone_and_in_every_series():
    with pytest.raises(modelrank.ContractError, match=r"(?s)mean in 40 segments.*set accept to wrong_scale") as refusal:
        modelrank.rank(logged(40), **BACKTEST)
    assert refusal.value.violations["model_id", "rule"].rows() == [("mean", "wrong_scale")] * 40


def test_series_count_also_where_they_share_one_segment():
    columns = {**BACKTEST["columns"], "row_id": "series"}
    assert blamed(logged(40), columns=columns) == {("mean", "wrong_scale")}


def flagged(selection):
    return selection.table.filter(pl.col("flags").list.contains("wrong_scale"))["series", "model_id"].rows()


def test_fewer_than_ten_series_give_flags_and_a_warning(caplog):
    assert {model for _, model in flagged(modelrank.rank(logged(9), **BACKTEST))} == {"mean"}
    assert "the flag wrong_scale is on 'mean'" in caplog.text


def test_accepted_signs_become_flags_without_a_warning(caplog):
    assert len(flagged(modelrank.rank(logged(40), accept=["wrong_scale"], **BACKTEST))) == 40
    assert "wrong_scale" not in caplog.text


def test_a_value_out_of_range_is_proof_and_stays_refused():
    frame = logged(12).with_columns(pl.col("mean") - 20).drop("zero")
    assert blamed(frame, family="poisson", accept="wrong_scale", **BACKTEST) == {("mean", "wrong_scale")}


@pytest.mark.parametrize("rule", ["missing_rows", "invalid_value", "wrong-scale"])
def test_only_a_rule_with_signs_can_be_accepted(rule):
    with pytest.raises(modelrank.ConfigError, match=f"accept names '{rule}'"):
        modelrank.rank(logged(2), accept=rule, **BACKTEST)


def with_odd_segments(odd, level, n_odd, n_segments=40):
    rng = np.random.default_rng(1)
    series, row = np.indices((n_segments, 250)).reshape(2, -1)
    mean = level * rng.lognormal(0, 0.7, len(row))
    other = np.where(series < n_odd, odd(mean), 1.05 * mean)
    return pl.DataFrame({"series": series, "row_id": row, "y": rng.poisson(mean), "sound": mean, "other": other})


@pytest.mark.parametrize("level", [0.6, 30, 400])
@pytest.mark.parametrize("n_segments", [2, 40])
def test_one_segment_of_logarithms_is_flagged(level, n_segments):
    assert flagged(modelrank.rank(with_odd_segments(np.log, level, 1, n_segments), **UNSEEN)) == [(0, "other")]


def test_independent_rows_of_a_few_segments_are_evidence_enough():
    assert violations(with_odd_segments(np.log, 30, 2, 3), **UNSEEN)["model_id"].to_list() == ["other"] * 3


def test_a_forecast_that_is_merely_too_low_throughout_is_ranked():
    assert modelrank.rank(with_odd_segments(lambda mean: mean / 2, 4, 40), **UNSEEN).winners.height == 40


def test_the_bounds_that_spare_a_second_look_hide_no_sign(monkeypatch):
    rng = np.random.default_rng(0)
    frames = []
    for number in range(300):
        n = rng.choice([12, 40, 150])
        signal = rng.normal(rng.uniform(-3, 1.5), rng.uniform(0, 1.5), n)
        is_binary = rng.random() < 0.4
        mean = expit(signal) if is_binary else np.exp(signal)
        y = rng.binomial(1, mean) if is_binary else rng.poisson(mean)
        fitted = [signal, 1 / mean, 1 - mean, mean * rng.lognormal(0, 1.5), mean][rng.integers(5)]
        frames.append(
            pl.DataFrame({"series": number, "model_id": f"m{number}", "row_id": range(n), "y": y, "fitted": fitted})
        )

    options = {"by": "series", "out_of_sample": True}
    with_bounds = blamed(pl.concat(frames), **options)
    monkeypatch.setattr(second_looks, "may_be_sure", lambda: pl.col("n") > 0)
    assert with_bounds == blamed(pl.concat(frames), **options)


def claims():
    rng = np.random.default_rng(0)
    series, policy = np.indices((40, 300)).reshape(2, -1)
    years = rng.uniform(0.05, 1, len(policy))
    rate = rng.lognormal(0, 0.5, len(policy))
    counts = rng.poisson(rate * years)
    return pl.DataFrame({"series": series, "row_id": policy, "y": counts, "years": years, "sound": rate * years})


EXPOSED = {**UNSEEN, "columns": {"candidates": "*", "exposure": "years"}}


@pytest.mark.parametrize(("other", "expected"), [(1 / pl.col("years"), [(0, "other")]), (pl.lit(2), [])])
def test_one_segment_of_rates_is_flagged_and_one_of_high_totals_is_not(other, expected):
    frame = claims().with_columns(other=pl.col("sound") * pl.when(series=0).then(other).otherwise(1.05))
    assert flagged(modelrank.rank(frame, **EXPOSED)) == expected


@pytest.mark.parametrize("loss", [None, "poisson", "tweedie(1.5)"])
@pytest.mark.parametrize("dtype", [pl.Float64, pl.Float32])
def test_counts_that_are_given_as_rates_beside_their_exposure_are_refused(loss, dtype):
    frame = claims().with_columns((pl.col("y", "sound") / pl.col("years")).cast(dtype))
    assert "Map sample_weight" in violations(frame, loss=loss, **EXPOSED)["message"][0]


def test_amounts_in_cents_beside_round_exposures_are_no_rates():
    frame = claims().with_columns(pl.col("y", "sound") * 1.25, years=100 * (1 + pl.col("row_id") % 4))
    assert modelrank.rank(frame.filter(series=0), **EXPOSED).winners.height == 1


def test_a_low_quantile_of_shares_is_no_logit():
    rows = pl.DataFrame({"area": np.repeat(np.arange(12), 40), "y": np.tile(np.linspace(0, 0.2, 40), 12)})
    rows = rows.with_row_index("row_id").with_columns(good=0.18, low=-0.24)
    settings = {"by": "area", "loss": "quantile(0.9)", "out_of_sample": True}
    assert modelrank.rank(rows, columns={"candidates": ["good", "low"]}, **settings).table["rank"].count() == 24


def test_final_rows_refuse_and_flag_no_model():
    frame = backtest(catalogue("busy", 40)).with_columns(
        split=pl.when(cutoff=pl.max("cutoff")).then(pl.lit("test")).otherwise(pl.lit("validation"))
    )
    logged_on_final = frame.with_columns(mean=pl.when(split="test").then(pl.col("mean").log()).otherwise("mean"))
    honest, found = (modelrank.rank(each, **BACKTEST).table for each in (frame, logged_on_final))
    assert found["model_id", "selected", "flags"].equals(honest["model_id", "selected", "flags"])


def test_half_claims_on_whole_years_of_12_months_are_no_rates():
    y = np.random.default_rng(0).choice([0, 0, 0.5, 1], 200)
    frame = pl.DataFrame({"row_id": range(200), "model_id": "flat", "y": y, "fitted": 0.4, "months": 12})
    settings = {"columns": {"exposure": "months"}, "loss": "poisson", "out_of_sample": True}
    assert modelrank.rank(frame, **settings).violations.is_empty()
    assert blamed(frame.with_columns(y=pl.col("y").ceil() / 12), **settings) == {("flat", "invalid_value")}
