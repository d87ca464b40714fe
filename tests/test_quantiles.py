"""Quantile forecasts, long and wide."""

from concurrent.futures import ThreadPoolExecutor
from functools import cache

import distributed
import numpy as np
import polars as pl
import pytest
from forecasts import (
    CANDIDATE,
    ERROR,
    FOLDER,
    IDS,
    INTERVAL_SCORE,
    LEVELS,
    MODELS,
    TIMES,
    WIDE,
    Y,
    actuals,
    assert_agrees,
    points,
    quantiles,
    ranked,
    refused,
    wide,
    write_backtest_job,
)
from polars.testing import assert_frame_equal
from pytest import approx
from scipy.stats import norm
from utilsforecast.losses import mqloss

import modelrank
from modelrank.core.settings import settings_from
from modelrank.core.tuning import Tuning
from modelrank.core.workers import Workers
from modelrank.stats.policies import POLICIES
from modelrank.steps.rank import Sources, rank_residuals
from processes import cli

LEVEL = pl.col("quantile")
DECILES = [0.1, 0.5, 0.9]
IS_HOLT = pl.col("model_id") == "Holt"


@cache
def plain():
    return ranked(quantiles())


def scores(rows):
    return rows.group_by(CANDIDATE).agg(holdout_wis=INTERVAL_SCORE.mean(), n_holdout=pl.len() // LEVEL.n_unique())


def assert_is_plain(found):
    assert_frame_equal(found.table, plain().table, rel_tol=1e-9)
    assert_frame_equal(found.coverage, plain().coverage)


def test_the_score_is_twice_the_mqloss_of_utilsforecast():
    columns = {model: [model + ending for ending in LEVELS] for model in MODELS}
    due = pl.from_pandas(mqloss(wide().drop("cutoff").to_pandas(), columns, np.array(DECILES)))
    due = due.unpivot(index="unique_id", variable_name="model_id")
    assert_agrees(plain().table, due.select(*CANDIDATE, holdout_wis=2 * pl.col("value")))
    assert plain().table["ranked_by", "loss"].unique().rows() == [("holdout_wis", "wis")]
    assert_agrees(plain().winners, due.group_by("unique_id").agg(holdout_wis=2 * pl.min("value")), "unique_id")


def test_the_score_is_that_of_the_example_in_the_manual_of_scoringutils():
    rows = pl.DataFrame(
        {
            "case": np.repeat([0, 1, 2], 5),
            "observed": np.repeat([1, -15, 22], 5),
            "predicted": [-1, 0, 1, 2, 3, -2, 1, 2, 2, 4, -2, 0, 3, 3, 4],
            "quantile_level": [0.1, 0.25, 0.5, 0.75, 0.9] * 3,
            "model": "example",
        }
    )
    columns = {"y": "observed", "fitted": "predicted", "row_id": "case"}
    found = modelrank.rank(rows, by="case", columns=columns, out_of_sample=True)
    assert found.table["holdout_wis"].to_list() == approx([0.36, 15.34, 19.14])


def test_figures_of_a_point_are_the_medians_and_null_without_it():
    names = ["n_holdout", *(f"holdout_{name}" for name in ("rmse", "mae", "r2", "wape", "bias", "mase", "rmsse"))]
    due = ranked(points(), actuals=actuals()).table.select(*CANDIDATE, *names)
    assert_agrees(ranked(quantiles(), actuals=actuals()).table, due)
    bounds = ranked(quantiles().filter(LEVEL != 0.5), actuals=actuals())
    assert [name for name in names if bounds.table[name].count()] == ["n_holdout"]
    assert bounds.overall["wape"].count() == 0


@pytest.mark.parametrize(
    ("name", "level", "columns"),
    [
        ("quantile_level", LEVEL.cast(pl.Float32), {}),
        ("output_type_id", pl.format("{}0", LEVEL), {}),
        ("tau", LEVEL + 0.2 - 0.2, {"quantile": "tau"}),
        ("Quantile", LEVEL, {"row_id": ["ds", "cutoff", "quantile"]}),
        ("tau", LEVEL, {"quantile": "tau", "row_id": ["ds", "tau"]}),
    ],
)
def test_however_a_long_table_gives_its_levels(name, level, columns):
    rows = quantiles().with_columns(quantile=level).rename({"quantile": name}).sample(fraction=1, shuffle=True, seed=0)
    assert_is_plain(ranked(rows, columns=TIMES | columns))


def test_models_may_be_columns_while_levels_are_rows():
    assert_is_plain(ranked(quantiles().pivot("model_id", values="fitted"), columns=WIDE))


@pytest.mark.parametrize(
    ("endings", "candidates"),
    [
        (("-lo-80", "", "-hi-80"), "*"),
        (("-lo-80.0", "-median", "-hi-80.0"), [model.lower() for model in MODELS]),
        (("_ql0.1", "_ql0.5", "_ql0.9"), "^[A-Z].*$"),
    ],
)
def test_however_a_wide_table_names_its_levels(endings, candidates):
    names = {model + old: model + new for model in MODELS for old, new in zip(LEVELS, endings, strict=True)}
    others = {"Holt-lo-95": 0.0, "Holt-scale": 1.0}
    means = dict.fromkeys(MODELS if endings[1] else [], 1.5)
    rows = wide().rename(names).with_columns(**others, **means)
    assert_is_plain(ranked(rows, columns={**TIMES, "candidates": candidates}, quantiles=[0.9, 0.1, 0.5]))


def test_a_level_among_the_segments_is_still_scored_as_that_level():
    keys = [*CANDIDATE, "quantile"]
    due = quantiles().group_by(keys).agg(holdout_wis=INTERVAL_SCORE.mean())
    assert_agrees(ranked(quantiles(), by=["unique_id", "quantile"]).table, due, keys)


def test_a_quantile_loss_names_its_own_level():
    rows = quantiles().filter(quantile=0.9)
    due = rows.group_by(CANDIDATE).agg(holdout_deviance=INTERVAL_SCORE.sum() / 2)
    assert_agrees(ranked(rows, loss="quantile(0.9)").table, due)


def test_crossed_quantiles_are_scored_as_they_stand():
    rows = quantiles().with_columns(quantile=pl.when(IS_HOLT).then(1 - LEVEL).otherwise(LEVEL))
    assert_agrees(ranked(rows).table, scores(rows))


def test_segments_may_have_levels_of_their_own():
    rows = quantiles().filter((pl.col("unique_id") != "cpi") | (LEVEL > 0.1))
    found = ranked(rows)
    assert_agrees(found.table, scores(rows))
    assert found.yardsticks["quantiles"].head(2).to_list() == ["0.5 0.9", "0.1 0.5 0.9"]


def test_training_rows_need_only_a_median_and_final_rows_get_the_score():
    year = pl.col("ds").dt.year()
    rows = quantiles().with_columns(
        split=pl.when(year < 2003)
        .then(pl.lit("train"))
        .when(year < 2007)
        .then(pl.lit("validation"))
        .otherwise(pl.lit("test"))
    )
    found = ranked(rows.filter((year > 2002) | (LEVEL == 0.5))).table
    assert_agrees(found, scores(rows.filter(split="validation")))
    assert_agrees(found, rows.filter(split="test").group_by(CANDIDATE).agg(final_deviance=INTERVAL_SCORE.sum() / 3))


def test_an_unobserved_forecast_counts_once():
    rows = quantiles().with_columns(y=pl.when(pl.col("ds").dt.year() < 2008).then(Y))
    assert_agrees(ranked(rows).table, scores(rows.drop_nulls()).with_columns(n_unobserved=4))


def test_weights_count_in_the_score_and_in_coverage():
    weight = pl.col("sample_weight")
    rows = quantiles().with_columns(
        sample_weight=pl.col("ds").dt.quarter() - 1, segment="unique_id=" + pl.col("unique_id")
    )
    found = ranked(rows)
    assert_agrees(found.table, rows.group_by(CANDIDATE).agg(holdout_wis=(weight * INTERVAL_SCORE).sum() / weight.sum()))
    keys = ["segment", "model_id", "quantile"]
    assert_agrees(found.coverage, rows.group_by(keys).agg(coverage=(weight * (ERROR <= 0)).sum() / weight.sum()), keys)


def test_ties_are_no_miss_of_coverage():
    days = pl.DataFrame({"row_id": range(20), "y": [0] * 16 + [1, 1, 2, 5]})
    forecasts = pl.DataFrame(
        {"model_id": ["right", "low", "high"] * 2, "quantile": [0.1] * 3 + [0.9] * 3, "fitted": [0, 0, 1, 1, 0, 2]}
    )
    found = modelrank.rank(days.join(forecasts, how="cross"), out_of_sample=True).table
    assert dict(found["model_id", "coverage_error"].rows()) == approx({"right": 0, "low": 0.1, "high": 0.7})


def test_require_reads_the_coverage_error():
    levels = quantiles().group_by(*CANDIDATE, "quantile").agg(below=(ERROR < 0).mean(), at_most=(ERROR <= 0).mean())
    miss = pl.max_horizontal(pl.col("below") - LEVEL, LEVEL - pl.col("at_most"), 0)
    errors = levels.group_by(CANDIDATE).agg(coverage_error=miss.max())
    eligible = errors.filter(pl.col("coverage_error") < 0.15).join(scores(quantiles()), on=CANDIDATE)
    due = eligible.sort("holdout_wis").unique("unique_id", keep="first")
    found = ranked(quantiles(), require="coverage_error < 0.15", on_violation="exclude").table.filter("selected")
    assert_agrees(found, due)
    assert due.join(plain().winners, on=CANDIDATE, how="anti").height


@pytest.mark.parametrize(
    ("rows", "rule", "says"),
    [
        (quantiles().filter(~IS_HOLT | (LEVEL < 0.9)), "missing_rows", "lacks the quantiles 0.9"),
        (quantiles().filter(IS_HOLT | (LEVEL < 0.9)), "extra_rows", "has the quantiles 0.9"),
        (quantiles().filter(~IS_HOLT | (LEVEL < 0.9) | (pl.col("ds") > pl.min("ds"))), "missing_rows", "lacks 1"),
        (quantiles().with_columns(y=Y + (IS_HOLT & (LEVEL == 0.1))), "response_differs", "y"),
        (quantiles().with_columns(quantile=LEVEL * (1 + 99 * IS_HOLT)), "invalid_value", "no level between 0 and 1"),
    ],
)
def test_only_the_model_at_fault_is_blamed(rows, rule, says):
    found = ranked(rows, on_violation="exclude")
    assert found.violations["model_id", "rule"].unique().rows() == [("Holt", rule)]
    assert says in found.violations["message"][0]
    assert_agrees(found.table.filter(~IS_HOLT), scores(rows.filter(~IS_HOLT)))
    assert "Holt" not in found.coverage["model_id"]


def test_levels_in_a_column_without_a_role_are_pointed_out():
    rows = quantiles().rename({"quantile": "tau"})
    assert set(refused(rows)["rule"]) == {"duplicate_rows"}
    with pytest.raises(modelrank.ContractError, match="map quantile"):
        ranked(rows)


@pytest.mark.parametrize(
    ("rows", "settings", "says"),
    [
        (wide(), {"columns": WIDE, "quantiles": [0.5, 0.75]}, "no column 'Naive-hi-50'"),
        (wide().drop("Holt"), {"columns": WIDE, "quantiles": DECILES}, "no column 'Holt-median'"),
        (wide(), {"columns": WIDE, "quantiles": [10, 90]}, "less than 1"),
        (quantiles(), {"quantiles": DECILES}, "reads a wide table"),
        (quantiles(), {"loss": "squared"}, "whose loss is wis"),
        (quantiles(), {"rank_by": "aic"}, "cannot judge quantile"),
        (points(), {"rank_by": "holdout_wis"}, "Map quantile"),
    ],
)
def test_settings_that_do_not_fit_the_table_are_named(rows, settings, says):
    with pytest.raises(modelrank.ModelrankError, match=says):
        ranked(rows, **settings)


@pytest.mark.parametrize("policy", POLICIES)
def test_every_policy_takes_a_forecast_for_one_row_with_its_score(policy):
    """A point forecast that misses by the interval score has the same loss on every row."""
    as_points = quantiles().group_by(*IDS, "model_id").agg(pl.first("y"), fitted=Y.first() + INTERVAL_SCORE.mean())
    sizes = pl.DataFrame({"model_id": MODELS, "n_predictors": range(4)})
    settings = {"choose": policy, "baseline": "Naive", "models": sizes}
    settings |= {"incumbent": "Drift"} if policy == "incumbent" else {}
    found = ranked(quantiles(), **settings)
    due = ranked(as_points, loss="absolute", accept="wrong_scale", **settings)
    compared = ["rank", "selected", "contender", "p_worse", "p_behind", "skill", "skill_low", "skill_high"]
    assert_agrees(found.table, due.table.select(*CANDIDATE, *compared, "blend_weight"))
    assert_agrees(found.overall, due.overall["model_id", "loss_ratio", "skill", "n_selected"], "model_id")


def test_many_levels_do_not_tell_equal_forecasters_apart():
    n_series, n_dates = 300, 24
    rows = pl.DataFrame({"unique_id": np.repeat(range(n_series), n_dates), "ds": np.tile(range(n_dates), n_series)})
    rows = rows.with_columns(cutoff=pl.col("ds") - 1, y=np.random.default_rng(0).normal(size=rows.height))
    levels = np.arange(1, 20) / 20
    forecasts = pl.concat(
        pl.DataFrame({"model_id": name, "quantile": levels, "fitted": norm.ppf(levels, shift)})
        for name, shift in {"high": 1, "low": -1}.items()
    )
    assert 0 < (~ranked(rows.join(forecasts, how="cross")).table["contender"]).mean() < 0.07


def test_a_job_keeps_its_incumbents_and_stores_coverage(tmp_path):
    early = quantiles().filter(pl.col("ds").dt.year() < 2007)
    first = modelrank.run(write_backtest_job(tmp_path, early, 'choose = "incumbent"'), run_id="1", as_of="2007-01-01")
    modelrank.run(write_backtest_job(tmp_path, quantiles(), 'choose = "incumbent"'), run_id="2", as_of="2009-01-01")
    due = ranked(quantiles(), choose="incumbent", incumbents=first.winners)
    with modelrank.connect(tmp_path / "out") as connection:
        assert_agrees(connection.sql("from winners").pl(), due.winners.select(*CANDIDATE, "holdout_wis", "reason"))
        assert_agrees(connection.sql("from coverage").pl(), due.coverage, ["segment", "model_id", "quantile"])
        assert connection.sql("select count(*) from winner_history").fetchall() == [(24,)]
    assert not due.winners["model_id"].equals(plain().winners["model_id"])


def test_the_command_reads_a_wide_table():
    options = "--by unique_id --column origin=cutoff --column date=ds --column candidates=* --quantiles 0.1,0.5,0.9"
    done = cli("rank", FOLDER / "backtest.parquet", *options.split(), "--format", "csv", check=True)
    assert_agrees(pl.read_csv(done.stdout.encode()), scores(quantiles()))


def test_any_workers_give_the_same_bits(tmp_path):
    rows = quantiles().with_columns(y=pl.when(pl.col("ds").rank("dense") % 9 > 0).then(Y))
    rows.write_parquet(tmp_path / "backtest.parquet", row_group_size=200)
    actuals().sample(fraction=0.9, seed=0).write_parquet(tmp_path / "actuals.parquet", row_group_size=200)
    sources = Sources(tmp_path / "backtest.parquet", actuals=tmp_path / "actuals.parquet")
    settings = settings_from(by="unique_id", columns=TIMES, choose="pooled")

    def tables_on(executor):
        workers = Workers(executor, tuning=Tuning(piece_rows=200, smallest_task=300))
        found, _ = rank_residuals(sources, settings, workers, diagnoses=True)
        return [found.table, found.coverage, found.horizons, found.overall]

    quiet = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with (
        ThreadPoolExecutor(1) as one_thread,
        distributed.LocalCluster(n_workers=1, processes=True, host="127.0.0.1", scheduler_kwargs=quiet) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        local, *others = map(tables_on, (None, one_thread, client.get_executor(pure=False)))
    assert local[2].height == 16
    for other in others:
        assert [found.equals(due) for found, due in zip(other, local, strict=True)] == [True] * 4
