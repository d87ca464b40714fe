"""Untidy is not broken: late actuals, series of zeros, validation rows and penalised fits."""

from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal
from pytest import approx

import modelrank
from support import blamed, query, rows, violations

LONG = {"by": "shop", "out_of_sample": True}
WIDE = {**LONG, "columns": {"candidates": "*"}}
IS_LATE = pl.col("row_id") >= 17


def wide(n_shops=3):
    rng = np.random.default_rng(0)
    shop, row_id = np.indices((n_shops, 20)).reshape(2, -1)
    y, *errors = rng.normal(size=(4, len(shop)))
    return pl.DataFrame({"shop": shop, "row_id": row_id, "y": y, **dict(zip("abc", y + np.array(errors), strict=True))})


def long(frame=None):
    frame = wide() if frame is None else frame
    return frame.unpivot(list("abc"), index=["shop", "row_id", "y"], variable_name="model_id", value_name="fitted")


def without_y(frame, where, gap=None):
    return frame.with_columns(y=pl.when(where).then(gap).otherwise("y"))


def assert_as_if_absent(found, observed, **settings):
    assert_frame_equal(
        found.table.drop("n_unobserved"), modelrank.rank(observed, **settings).table.drop("n_unobserved")
    )


@given(st.sets(st.integers(0, 59), max_size=15), st.sampled_from([None, np.nan]), st.booleans(), st.booleans())
def test_unobserved_rows_count_as_absent_whatever_their_predictions(late, gap, is_wide, is_shuffled):
    is_late = (20 * pl.col("shop") + pl.col("row_id")).is_in(list(late))
    frame = without_y(wide(), is_late, gap).with_columns(a=pl.when(~is_late).then("a"))
    frame = frame if is_wide else long(frame)
    settings = {**(WIDE if is_wide else LONG), "diagnose": True}
    found = modelrank.rank(frame.sample(fraction=1, shuffle=is_shuffled, seed=0), **settings)
    assert_as_if_absent(found, frame.filter(~is_late), **settings)
    assert found.winners["n_unobserved"].sum() == len(late)


@pytest.mark.parametrize("form", ["csv", "parquet", "lazy", "residual", "processes"])
def test_they_are_found_in_any_form_and_warned_of(tmp_path, caplog, form):
    frame = without_y(long(), IS_LATE)
    frame.write_csv(tmp_path / "r.csv", null_value="NA")
    frame.write_parquet(tmp_path / "r.parquet")
    sources = {"lazy": frame.lazy(), "residual": frame.with_columns(residual=pl.col("y") - pl.col("fitted"))}
    if form == "processes":
        with ProcessPoolExecutor(1, get_context("spawn")) as executor:
            found = modelrank.rank(tmp_path / "r.parquet", executor=executor, **LONG)
    else:
        found = modelrank.rank(sources.get(form, tmp_path / f"r.{form}"), **LONG)
    assert found.table["holdout_rmse"].to_list() == approx(
        modelrank.rank(long().filter(~IS_LATE), **LONG).table["holdout_rmse"]
    )
    assert "Passed over 9 hold-out rows without a y, in 3 segments." in caplog.text


@pytest.mark.parametrize("model", ["a", "c"])
def test_a_model_need_not_predict_them(model):
    frame = without_y(long(), IS_LATE).filter(~IS_LATE | (pl.col("model_id") != model))
    assert modelrank.rank(frame, **LONG).table["rank"].count() == 9


@pytest.mark.parametrize("lacking", ["a", "c", "ab", "bc"])
@pytest.mark.parametrize("where", [pl.col("row_id") == 3, pl.lit(True)], ids=["one row", "all rows"])
def test_a_y_that_some_candidate_has_is_not_unobserved(lacking, where):
    frame = without_y(long(), where & pl.col("model_id").is_in(list(lacking)))
    assert blamed(frame, **LONG) == {(model, "invalid_value") for model in lacking}


def test_a_training_row_needs_its_y():
    frame = without_y(long(), IS_LATE).with_columns(n_predictors=1)
    assert {rule for _, rule in blamed(frame, by="shop")} == {"invalid_value"}


@pytest.mark.parametrize("with_models", [False, True])
def test_a_segment_without_an_observed_row_is_left_out(caplog, with_models):
    models = pl.DataFrame({"model_id": list("abc")}) if with_models else None
    found = modelrank.rank(without_y(long(), pl.col("shop") == 1), models, **LONG)
    assert found.winners["shop"].to_list() == [0, 2]
    assert "Left out 1 segment without any observed row: 'shop=1'" in caplog.text


def test_a_table_without_any_is_an_error():
    with pytest.raises(modelrank.InputError, match="missing on every hold-out row"):
        modelrank.rank(without_y(long(), pl.lit(True)), **LONG)


def test_a_series_of_zeros_is_ranked_by_its_error_and_no_forecast_of_it_is_suspect():
    is_dead = pl.col("shop") == 1
    frame = without_y(wide(), is_dead, 0.0).with_columns(b=pl.when(is_dead).then(0.0).otherwise("b"))
    winners = modelrank.rank(frame, **WIDE).winners
    assert winners["ranked_by"].to_list() == ["holdout_r2", "holdout_rmse", "holdout_r2"]
    assert winners["model_id", "flags"].row(1) == ("b", [])


@pytest.mark.parametrize("family", [None, "poisson"])
def test_a_segment_of_zeros_that_was_fitted_gets_its_smallest_model(family):
    frame = pl.DataFrame({"shop": [0] * 4 + [1] * 4, "row_id": range(8), "y": [1, 0, 2, 5] + [0] * 4})
    frame = frame.with_columns(fitted=pl.mean("y").over("shop"))
    fits = [frame.with_columns(model_id=pl.lit(name), n_predictors=p) for name, p in {"large": 2, "small": 0}.items()]
    assert modelrank.rank(fits, by="shop", family=family).winners["model_id", "ranked_by"].row(1) == ("small", "aic")


def test_a_forecast_that_equals_a_varying_y_is_flagged():
    assert "perfect_fit" in rows(modelrank.rank(wide(1).with_columns(b="y"), **WIDE))["b"]["flags"]


def in_splits(*names):
    split = pl.col("row_id").mod(len(names)).replace_strict(dict(enumerate(names)), return_dtype=pl.String)
    return long(wide(1)).with_columns(split=split, n_predictors=1, family=pl.lit("gaussian"))


@pytest.mark.parametrize(
    ("names", "judged_on", "criterion"),
    [
        (("train", "test"), "training", "adj_r2"),
        (("train", "Valid"), "validation", "holdout_r2"),
        (("train", "validation", "test"), "validation", "holdout_r2"),
    ],
)
def test_validation_rows_decide_though_sizes_are_declared(tmp_path, names, judged_on, criterion):
    selection = modelrank.rank(in_splits(*names))
    selection.publish(tmp_path)
    assert query(tmp_path, "select judged_on, ranked_by from yardsticks") == [(judged_on, criterion)]
    assert f"Judged on {judged_on} rows" in str(selection)


@pytest.mark.parametrize(("row_id", "words"), [(1, "1 validation row "), (2, "1 test row ")])
def test_messages_use_the_tables_own_word(row_id, words):
    frame = in_splits("train", "validation", "test").filter((pl.col("row_id") != row_id) | (pl.col("model_id") != "a"))
    assert words in violations(frame)["message"].item()


def test_out_of_sample_does_not_pool_rows_of_an_unknown_split():
    assert "split is 'fit'" in violations(in_splits("fit", "test"), out_of_sample=True)["message"][0]


@pytest.mark.parametrize("penalty", [3, 30, 300])
@pytest.mark.parametrize("by", [(), "shop"])
def test_a_penalised_fit_pays_for_its_leverages(penalty, by):
    rng = np.random.default_rng(0)
    x = np.column_stack([np.ones(60), rng.normal(size=(60, 15))])
    y = rng.normal(size=60)
    hat = x @ np.linalg.solve(x.T @ x + np.diag([0] + [penalty] * 15), x.T)
    columns = {"shop": 1, "model_id": "ridge", "row_id": range(60), "y": y, "fitted": hat @ y, "leverage": np.diag(hat)}
    frame = pl.DataFrame(columns).with_columns(n_predictors=15)
    assert modelrank.rank(frame, by=by, family="gaussian").table["edf"].item() == approx(np.trace(hat))


@pytest.mark.parametrize("names", [("train", "test"), ("test",)])
def test_the_advice_on_two_tweedie_powers_cures_them(names):
    family = pl.when(model_id="a").then(pl.lit("tweedie(1.3)")).otherwise(pl.lit("tweedie(1.6)"))
    frame = in_splits(*names).with_columns(pl.col("y").clip(0), pl.col("fitted").exp(), family=family)
    assert "such as tweedie(1.6)." in violations(frame, out_of_sample="train" not in names)["message"][0]
    assert modelrank.rank(frame, rank_by="holdout_deviance", loss="tweedie(1.6)").table["rank"].count() == 3


def test_a_segment_without_weight_is_left_out(caplog):
    frame = long().with_columns(sample_weight=pl.col("shop").cast(pl.Float64))
    assert_as_if_absent(modelrank.rank(frame, **LONG), frame.filter(pl.col("shop") > 0), **LONG)
    assert "Left out 1 segment whose judged rows all have a weight of 0: 'shop=0'" in caplog.text


def test_a_candidate_that_alone_has_no_weight_is_refused():
    is_weightless = (pl.col("shop") == 0) & (pl.col("model_id") == "a")
    frame = long().with_columns(sample_weight=1.0 - is_weightless)
    with pytest.raises(modelrank.ContractError, match="a in shop=0"):
        modelrank.rank(frame, **LONG)


def test_a_segment_that_is_left_out_may_have_a_pin():
    pins = {"shop=0": "a", "shop=1": "b"}
    found = modelrank.rank(without_y(long(), pl.col("shop") == 0), **LONG, pin=pins).winners
    assert found.filter(reason="pinned")["shop", "model_id"].rows() == [(1, "b")]


@pytest.mark.parametrize(
    ("split", "more", "settings"),
    [
        ("train", {}, {}),
        ("train", {"n_predictors": 1}, {"rank_by": "holdout_rmse"}),
        ("test", {"n_predictors": 1}, {}),
        ("validation", {"sample_weight": (pl.col("shop") < 2).cast(float)}, {}),
    ],
)
def test_a_small_segment_that_the_split_left_nothing_to_judge_by_is_left_out(split, more, settings, caplog):
    usual = pl.lit(pl.Series(["train", "validation", "test"])).gather(pl.col("row_id") % 3)
    frame = long().with_columns(
        split=pl.when(shop=2).then(pl.lit(split)).otherwise(usual), family=pl.lit("gaussian"), **more
    )
    found = modelrank.rank(frame.remove(pl.col("shop") == 2, pl.col("row_id") > 1), by="shop", **settings)
    assert_frame_equal(found.table, modelrank.rank(frame.remove(shop=2), by="shop", **settings).table)
    assert "Left out 1 segment" in caplog.text
