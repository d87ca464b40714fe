"""Hold-out scores and contenders, against scikit-learn and SciPy."""

from operator import itemgetter

import numpy as np
import polars as pl
import pytest
from paired import paired_p
from pytest import approx
from scipy import special
from sklearn import metrics

import modelrank
from modelrank.score.rivals import share_of_a_rival
from support import assert_same, blamed, candidates, changed, fit, ranking, rows, violations, without, write_job

TRAIN = candidates(n=200, weighted=True).with_columns(split=pl.lit("train"), batch=pl.col("row_id") // 7)
TEST = candidates(n=90, seed=1, weighted=True).with_columns(split=pl.lit("Test"), batch=pl.col("row_id") // 7)


@pytest.fixture(scope="module")
def with_test_rows():
    return rows(modelrank.rank([TEST, TRAIN]))


@pytest.mark.parametrize(
    ("figure", "metric"), [("holdout_r2", metrics.r2_score), ("holdout_rmse", metrics.root_mean_squared_error)]
)
def test_holdout_scores_match_scikit_learn(with_test_rows, figure, metric):
    for (model,), part in TEST.group_by("model_id"):
        expected = metric(part["y"], part["fitted"], sample_weight=part["sample_weight"])
        assert with_test_rows[model][figure] == approx(expected)


def test_test_rows_leave_the_training_figures_alone(with_test_rows):
    figures = itemgetter("n", "aic", "press")
    for model, alone in rows(modelrank.rank(TRAIN)).items():
        assert figures(with_test_rows[model]) == figures(alone)


def block_test(frame, column, worse, better):
    """The documented test, written plainly."""
    sums = frame.group_by(column).agg(
        pl.col("loss").filter(pl.col("model_id") == name).sum().alias(name) for name in (worse, better)
    )
    sums = sums.sort(column)
    return paired_p((sums[worse] - sums[better]).to_numpy())


@pytest.mark.parametrize("cluster", [None, "batch"])
@pytest.mark.parametrize("on_holdout", [False, True])
def test_p_values_are_paired_t_tests_on_blocks(on_holdout, cluster):
    frame = pl.concat([TRAIN, TEST] if on_holdout else [TRAIN]).sample(fraction=1, shuffle=True, seed=0)
    frame = frame.with_columns(
        sample_weight=pl.when(pl.col("row_id") >= 8).then("sample_weight").otherwise(0),
        leverage=pl.col("leverage") * 0.99,
        family=pl.lit("gaussian"),
    )
    error = (pl.col("y") - pl.col("fitted")) / (1 if on_holdout else 1 - pl.col("leverage"))
    compared = frame.filter(pl.col("sample_weight") > 0, split="Test" if on_holdout else "train")
    compared = compared.with_columns(loss=pl.col("sample_weight") * error**2)
    columns = ["row_id", cluster] if cluster else ["row_id"]
    selection = modelrank.rank(frame, columns={"cluster": cluster})
    top, *others = ranking(selection)
    tests = [[block_test(compared, column, name, top) for column in columns] for name in others]
    least_sure = [min(each, key=lambda p: abs(p - 0.5)) for each in tests]
    assert selection.table["p_behind"].to_list()[1:] == approx(least_sure, rel=1e-8, abs=0)


@pytest.mark.parametrize("p", [0.05, 0.01, 0.003])
def test_a_rivals_share_is_up_to_a_fifth_below_hunters_term(p):
    z = -special.ndtri(p)
    correlations = np.linspace(0, 0.99, 12)
    exact = 2 * special.owens_t(z, np.sqrt((1 - correlations) / (1 + correlations))) / p
    shares = share_of_a_rival(z, 1 - correlations) / exact
    assert 0.79 < shares.min() < shares.max() < 1


ROW = pl.col("row_id")
DAY = pl.date(2025, 12, 1) + pl.duration(days=ROW)


@pytest.fixture(scope="module")
def numbered():
    return modelrank.rank(TEST, out_of_sample=True)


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
def test_the_comparison_follows_the_natural_order_of_any_ids(ids, numbered):
    shuffled = TEST.with_columns(row_id=ids).sample(fraction=1, shuffle=True, seed=0)
    assert_same(modelrank.rank(shuffled, out_of_sample=True), numbered)


def test_the_rows_are_read_once(tmp_path):
    steps = set()
    modelrank.run(
        write_job(tmp_path, pl.concat([TRAIN, TEST])), dry_run=True, progress=lambda step, *_: steps.add(step)
    )
    assert steps == {"Finding candidates", "Checking rows"}


def verdicts(selection):
    return dict(selection.table["model_id", "contender"].rows())


def is_not_compared(selection):
    return (
        selection.table.select(pl.col("contender").is_null() & pl.col("flags").list.contains("not_compared"))
        .to_series()
        .all()
    )


X = np.random.default_rng(0).normal(size=(200, 41))
Y = 2 * X[:, 0] + np.random.default_rng(1).normal(size=200)


def test_a_row_of_leverage_one_costs_a_block_and_not_the_comparison():
    x = np.column_stack([X[:, 0], np.arange(200) == 7])
    found = modelrank.rank([fit("lone level", Y, x), fit("mean", Y, x[:, :0])])
    assert verdicts(found) == {"lone level": True, "mean": False}


def test_the_block_of_a_row_of_leverage_one_is_left_out_for_all():
    frame = pl.concat(
        [fit("lone level", Y, np.column_stack([X[:, 0], np.arange(200) == 7])), fit("other", Y, X[:, :9])]
    )
    loss = ((pl.col("y") - pl.col("fitted")) / (1 - pl.col("leverage"))) ** 2
    found = modelrank.rank(frame, rank_by="bic")
    expected = block_test(frame.filter(ROW != 7).with_columns(loss=loss), "row_id", "other", "lone level")
    assert rows(found)["other"]["p_behind"] == approx(expected)


def test_nothing_is_compared_where_the_top_candidate_has_leverage_one_in_most_blocks():
    x = np.column_stack([X[:, 0], np.eye(200)[:, ::10]])
    frame = pl.concat([fit("many", Y, x), fit("mean", Y, x[:, :0]), fit("noise", Y, X[:, 1])])
    assert is_not_compared(modelrank.rank(frame.with_columns(batch=ROW // 10), columns={"cluster": "batch"}))


def test_a_sure_but_tiny_loss_is_not_ruled_out():
    base = TEST.filter(model_id="m2")
    shade_worse = base.with_columns(
        model_id=pl.lit("worse"), fitted=pl.col("y") + 1.001 * (pl.col("fitted") - pl.col("y"))
    )
    found = modelrank.rank([base, shade_worse], out_of_sample=True).workings.filter(model_id="worse")
    assert found["contender", "is_negligibly_worse"].row(0) == (True, True)


def test_noise_predictors_are_ruled_out_by_rows_left_out_in_turn():
    found = modelrank.rank([fit("true", Y, X[:, :1]), fit("noisy", Y, X)])
    assert verdicts(found) == {"true": True, "noisy": False}


def test_training_residuals_alone_give_no_verdict():
    frame = pl.concat([fit("true", Y, X[:, :1]), fit("noisy", Y, X)]).drop("leverage")
    assert verdicts(modelrank.rank(frame)) == {"true": None, "noisy": None}


def test_segments_choose_their_own_kind_of_error():
    both = pl.concat([TRAIN, TEST]).with_columns(area=pl.lit("both"))
    table = modelrank.rank(pl.concat([both, TRAIN.with_columns(area=pl.lit("train"))]), by="area").table
    for area, frame in (("both", both), ("train", TRAIN)):
        assert table.filter(area=area)["p_worse"].to_list() == approx(modelrank.rank(frame).table["p_worse"].to_list())


@pytest.mark.parametrize(
    ("test_rows", "rule"),
    [
        (without(TEST, "m1", 4), "missing_rows"),
        (changed(TEST, "m1", 4, y=0.0), "response_differs"),
        (changed(TEST, "m1", 4, batch=99), "invalid_value"),
    ],
)
def test_test_rows_are_under_the_contract(test_rows, rule):
    assert blamed([TRAIN, test_rows], columns={"cluster": "batch"}) == {("m1", rule)}


def test_an_unknown_split_is_refused():
    assert ("m1", "invalid_value") in blamed([TRAIN, changed(TEST, "m1", 4, split=pl.lit("fold 1"))])


def test_training_rows_contradict_out_of_sample():
    assert "out_of_sample" in violations([TRAIN, TEST], out_of_sample=True)["message"][0]


PARTIAL = [TRAIN.filter(pl.col("model_id") != "m2"), TEST.filter(pl.col("model_id") != "m1").drop("n_predictors")]


@pytest.fixture(scope="module")
def partial():
    return modelrank.rank(PARTIAL, rank_by="holdout_r2")


def test_a_model_without_counts_or_training_rows_competes_on_holdout(partial):
    assert ranking(partial) == ["m3", "m2", "m0"]


def test_a_model_without_test_rows_is_not_compared(partial):
    assert itemgetter("flags", "contender")(rows(partial)["m1"]) == (["no_holdout", "not_compared"], None)


def test_a_criterion_of_training_rows_needs_them():
    assert blamed(PARTIAL) == {("m2", "missing_rows")}


@pytest.mark.parametrize(
    ("frame", "columns"), [(TRAIN.with_columns(batch=1), {"cluster": "batch"}), (candidates(n=7), {})]
)
def test_where_no_test_is_possible_the_table_says_so(frame, columns):
    assert is_not_compared(modelrank.rank(frame, columns=columns))


def test_the_nested_test_is_the_same_whichever_model_is_selected():
    terms = {"m2": "a + b", "m3": "b+a+c"}
    frame = candidates(seed=3).filter(pl.col("model_id").is_in(list(terms)))
    frame = frame.with_columns(terms=pl.col("model_id").replace(terms))
    by_adj_r2 = rows(modelrank.rank(frame, rank_by="adj_r2"))
    by_bic = rows(modelrank.rank(frame, rank_by="bic"))
    assert by_adj_r2["m2"]["nested_f"] == by_bic["m3"]["nested_f"] > 1


MONTH = pl.date(2026, 1 + ROW % 5, 20)


@pytest.mark.parametrize("form", [None, "%d/%m/%Y", "%Y-%m", "%Y%m%d"])
def test_a_few_dates_are_blocks_beside_a_longer_id(form):
    frame = TEST.with_columns(day=MONTH.dt.to_string(form) if form else MONTH)
    frame = frame.with_columns(loss=pl.col("sample_weight") * (pl.col("y") - pl.col("fitted")) ** 2)
    found = modelrank.rank(frame, columns={"row_id": ["row_id", "day"]}, out_of_sample=True)
    assert rows(found)["m0"]["p_behind"] == approx(block_test(frame, "day", "m0", ranking(found)[0]))


def test_a_few_dates_alone_are_not_compared():
    frame = TEST.filter(ROW < 5).with_columns(row_id=MONTH)
    assert is_not_compared(modelrank.rank(frame, out_of_sample=True))


@pytest.mark.parametrize("out_of_sample", [False, True])
def test_perfect_fits_are_not_told_apart_by_float_noise(out_of_sample):
    tables = []
    for seed in range(20):
        x = np.random.default_rng(seed).normal(size=(100, 3))
        tables += [fit(f"m{p}", 3 + 2 * x[:, 0], x[:, :p]).with_columns(seed=seed) for p in (1, 2, 3)]
    found = modelrank.rank(pl.concat(tables), by="seed", out_of_sample=out_of_sample)
    assert set(found.table["model_id", "contender", "selected"].rows()) == {
        ("m1", True, True),
        ("m2", True, False),
        ("m3", True, False),
    }
