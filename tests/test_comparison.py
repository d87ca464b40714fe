"""Hold-out scores and contenders, against scikit-learn and SciPy."""

import math

import numpy as np
import polars as pl
import pytest
from pytest import approx
from scipy import stats
from sklearn import metrics

import modelrank
from support import assert_same, blamed, candidates, changed, fit, ranking, rows, violations, without, write_job

TRAIN = candidates(n=200, weighted=True).with_columns(split=pl.lit("train"), batch=pl.col("row_id") // 7)
TEST = candidates(n=90, seed=1, weighted=True).with_columns(split=pl.lit("Test"), batch=pl.col("row_id") // 7)


def test_holdout_scores_match_scikit_learn_and_leave_training_figures_alone():
    found, alone = rows(modelrank.rank([TEST, TRAIN])), rows(modelrank.rank(TRAIN))
    for (model,), part in TEST.group_by("model_id"):
        scored = {"y_true": part["y"], "y_pred": part["fitted"], "sample_weight": part["sample_weight"]}
        assert found[model]["holdout_r2"] == approx(metrics.r2_score(**scored))
        assert found[model]["holdout_rmse"] == approx(metrics.root_mean_squared_error(**scored))
        assert [found[model][name] for name in ("n", "aic", "press")] == [
            alone[model][n] for n in ("n", "aic", "press")
        ]


def block_test(frame, column, worse, better):
    """The documented test, written plainly."""
    values = sorted(set(frame[column]))
    n = min(20, len(values))
    block = {value: place * n // len(values) for place, value in enumerate(values)}
    d = np.zeros(n)
    for model, value, loss in frame["model_id", column, "loss"].rows():
        d[block[value]] += loss * ((model == worse) - (model == better))
    centred = d - d.mean()
    variance = (centred @ centred + max(0, centred[1:] @ centred[:-1])) / (n - 1)
    return min(stats.t.sf(d.mean() / math.sqrt(variance / n), n - 1), 0.5**n if (d > 0).all() else 1)


@pytest.mark.parametrize("cluster", [None, "batch"])
@pytest.mark.parametrize("on_test_rows", [False, True])
def test_p_values_are_paired_t_tests_on_blocks(on_test_rows, cluster):
    frame = pl.concat([TRAIN, TEST] if on_test_rows else [TRAIN])
    frame = frame.with_columns(sample_weight=pl.when(pl.col("row_id") >= 8).then("sample_weight").otherwise(0))
    frame = frame.with_columns(leverage=pl.col("leverage") * 0.99, family=pl.lit("gaussian")).sample(
        fraction=1, shuffle=True, seed=0
    )
    error = (pl.col("y") - pl.col("fitted")) / (1 if on_test_rows else 1 - pl.col("leverage"))
    compared = frame.filter(pl.col("sample_weight") > 0, split="Test" if on_test_rows else "train")
    compared = compared.with_columns(loss=pl.col("sample_weight") * error**2)
    totals = dict(compared.group_by("model_id").agg(pl.sum("loss")).rows())

    def p(worse, better):
        return max(block_test(compared, column, worse, better) for column in filter(None, ("row_id", cluster)))

    selection = modelrank.rank(frame, columns={"cluster": cluster})
    found, (top, *others) = rows(selection), ranking(selection)
    assert [found[name]["p_behind"] for name in (top, *others)] == [
        None,
        *(approx(p(name, top), rel=1e-8) for name in others),
    ]
    least = {name: min(p(name, rival) for rival in totals if rival != name) for name in totals}
    holm = 0
    for n_out, name in enumerate(sorted(least, key=least.get)):
        holm = 1 if totals[name] == min(totals.values()) else min(1, max(holm, least[name] * max(1, 3 - n_out)))
        is_out = holm < 0.05 and compared.height / 4 * math.log(totals[name] / min(totals.values())) >= 8
        assert (found[name]["p_worse"], found[name]["contender"]) == (approx(holm, rel=1e-8, abs=0), not is_out)
    assert {row["contender"] for row in found.values()} == {True, False}


ROW = pl.col("row_id")
DAY = pl.date(2025, 12, 1) + pl.duration(days=ROW)


@pytest.mark.parametrize(
    "ids",
    [
        ROW.cast(pl.String),
        (ROW - 50) / 8,
        ((ROW - 50) / 8).cast(pl.String),
        pl.format("t{}", ROW),
        pl.format("t{}", ROW).cast(pl.Binary),
        pl.format("week {} of the trial", ROW),
        pl.format("2026/{}/x", ROW.cast(pl.String).str.zfill(4)),
        pl.format("ff{}", ROW.cast(pl.String).str.zfill(30)).str.decode("hex"),
        DAY,
        DAY.dt.to_string("%d/%m/%Y"),
        DAY.dt.to_string("%-m/%-d/%Y"),
        (pl.datetime(2026, 1, 1) + pl.duration(milliseconds=250 * ROW)).dt.to_string("%FT%T%.f"),
    ],
    ids=range(12),
)
def test_the_comparison_follows_the_natural_order_of_any_ids(ids):
    shuffled = TEST.with_columns(row_id=ids).sample(fraction=1, shuffle=True, seed=0)
    assert_same(modelrank.rank(shuffled, out_of_sample=True), modelrank.rank(TEST, out_of_sample=True))


def test_the_rows_are_read_once(tmp_path):
    steps = set()
    modelrank.run(
        write_job(tmp_path, pl.concat([TRAIN, TEST])), dry_run=True, progress=lambda step, *_: steps.add(step)
    )
    assert steps == {"Finding candidates", "Checking rows"}


def test_a_row_of_leverage_one_costs_a_block_and_not_the_comparison():
    rng = np.random.default_rng(0)
    x = np.column_stack([rng.normal(size=200), np.arange(200) == 7])
    y = 2 * x[:, 0] + rng.normal(size=200)
    found = rows(modelrank.rank([fit("lone level", y, x), fit("mean", y, x[:, :0])]))
    assert (found["lone level"]["contender"], found["mean"]["contender"]) == (True, False)
    x = np.column_stack([x[:, 0], np.eye(200)[:, ::10]])
    table = modelrank.rank([fit("many", y, x), fit("mean", y, x[:, :0]), fit("noise", y, rng.normal(size=200))]).table
    assert (table["contender"].count(), table["flags"].list.contains("not_compared").all()) == (0, True)


def test_a_sure_but_tiny_loss_is_not_ruled_out():
    base = TEST.filter(model_id="m2")
    shade_worse = base.with_columns(
        model_id=pl.lit("worse"), fitted=pl.col("y") + 1.001 * (pl.col("fitted") - pl.col("y"))
    )
    worse = rows(modelrank.rank([base, shade_worse], out_of_sample=True))["worse"]
    assert (worse["p_worse"] < 1e-4, worse["contender"]) == (True, True)


def test_noise_predictors_win_no_verdict_through_training_residuals():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(100, 41))
    y = x[:, 0] + rng.normal(size=100)
    frame = pl.concat([fit("true", y, x[:, :1]), fit("noisy", y, x)])
    assert {model: row["contender"] for model, row in rows(modelrank.rank(frame)).items()} == {
        "true": True,
        "noisy": False,
    }
    assert modelrank.rank(frame.drop("leverage")).table["contender"].to_list() == [None, None]


def test_segments_choose_their_own_kind_of_error():
    both = pl.concat([TRAIN, TEST]).with_columns(area=pl.lit("both"))
    table = modelrank.rank(pl.concat([both, TRAIN.with_columns(area=pl.lit("train"))]), by="area").table
    for area, frame in (("both", both), ("train", TRAIN)):
        assert table.filter(area=area)["p_worse"].to_list() == approx(modelrank.rank(frame).table["p_worse"].to_list())


def test_test_rows_are_under_the_contract():
    assert blamed([TRAIN, without(TEST, "m1", 4)]) == {("m1", "missing_rows")}
    assert blamed([TRAIN, changed(TEST, "m1", 4, y=0.0)]) == {("m1", "response_differs")}
    assert ("m1", "invalid_value") in blamed([TRAIN, changed(TEST, "m1", 4, split=pl.lit("fold 1"))])
    assert blamed(changed(TRAIN, "m0", 4, batch=99), columns={"cluster": "batch"}) == {("m0", "invalid_value")}
    assert "out_of_sample" in violations([TRAIN, TEST], out_of_sample=True)["message"][0]


def test_models_without_counts_or_training_rows_compete_on_test_rows_only():
    frame = [TRAIN.filter(pl.col("model_id") != "m2"), TEST.filter(pl.col("model_id") != "m1").drop("n_predictors")]
    selection = modelrank.rank(frame, rank_by="holdout_r2")
    assert ranking(selection) == ["m3", "m2", "m0"]
    assert (rows(selection)["m1"]["flags"], rows(selection)["m1"]["contender"]) == (
        ["no_holdout", "not_compared"],
        None,
    )
    assert blamed(frame) == {("m2", "missing_rows")}


def test_where_no_test_is_possible_the_table_says_so():
    for frame, columns in ((TRAIN.with_columns(batch=1), {"cluster": "batch"}), (candidates(n=7), {})):
        table = modelrank.rank(frame, columns=columns).table
        assert (table["contender"].count(), table["flags"].list.contains("not_compared").all()) == (0, True)


def test_the_nested_test_is_the_same_whichever_model_is_selected():
    terms = {"m2": "a + b", "m3": "b+a+c"}
    frame = candidates(seed=3).filter(pl.col("model_id").is_in(list(terms)))
    frame = frame.with_columns(terms=pl.col("model_id").replace(terms))
    tests = [modelrank.rank(frame, rank_by=name).table["model_id", "nested_f"].row(1) for name in ("adj_r2", "bic")]
    assert [model for model, _ in tests] == ["m2", "m3"]
    assert tests[0][1] == tests[1][1] > 1


@pytest.mark.parametrize("form", [None, "%d/%m/%Y", "%Y-%m", "%Y%m%d"])
def test_a_few_dates_are_blocks_beside_a_longer_id_but_not_alone(form):
    day = pl.date(2026, 1 + pl.col("row_id") % 5, 20)
    frame = TEST.with_columns(day=day.dt.to_string(form) if form else day)
    frame = frame.with_columns(loss=pl.col("sample_weight") * (pl.col("y") - pl.col("fitted")) ** 2)
    found = modelrank.rank(frame, columns={"row_id": ["row_id", "day"]}, out_of_sample=True)
    by_row, by_day = (block_test(frame, column, "m0", ranking(found)[0]) for column in ("row_id", "day"))
    assert rows(found)["m0"]["p_behind"] == approx(by_day)
    assert by_day > by_row
    alone = modelrank.rank(frame.filter(pl.col("row_id") < 5), columns={"row_id": "day"}, out_of_sample=True)
    assert alone.table["contender"].count() == 0


@pytest.mark.parametrize("out_of_sample", [False, True])
def test_perfect_fits_are_not_told_apart_by_float_noise(out_of_sample):
    tables = []
    for seed in range(20):
        x = np.random.default_rng(seed).normal(size=(100, 3))
        tables += [fit(f"m{p}", 3 + 2 * x[:, 0], x[:, :p]).with_columns(seed=seed) for p in (1, 2, 3)]
    found = modelrank.rank(pl.concat(tables), by="seed", out_of_sample=out_of_sample)
    assert (found.table["contender"].sum(), set(found.winners["model_id"])) == (60, {"m1"})
