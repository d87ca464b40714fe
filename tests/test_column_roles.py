"""Which column plays which role, and the error when none can."""

import datetime as dt

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import modelrank
from processes import cli
from support import (
    assert_same,
    blamed,
    candidates,
    changed,
    clean_selection,
    violations,
    write_each,
)

CLEAN = candidates()
EXPECTED = clean_selection()
ALL_THREE = CLEAN.with_columns(residual=pl.col("y") - pl.col("fitted"))
VALUES = ["y", "fitted", "residual"]


@pytest.mark.parametrize("dropped", VALUES)
def test_any_two_of_y_fitted_and_residual(dropped):
    assert_same(modelrank.rank(ALL_THREE.drop(dropped)), EXPECTED)


@pytest.mark.parametrize("dropped", VALUES)
def test_one_file_may_give_two_values_where_the_others_give_three(tmp_path, dropped):
    write_each(tmp_path, lambda part: part.drop(dropped), ALL_THREE)
    assert_same(modelrank.rank(tmp_path), EXPECTED)


def test_one_frame_whose_candidates_give_different_pairs_of_values():
    m0, m1, m2, m3 = ALL_THREE.partition_by("model_id")
    frame = pl.concat([m0.drop("y"), m1.drop("fitted"), m2.drop("residual"), m3], how="diagonal")
    assert_same(modelrank.rank(frame), EXPECTED)


@pytest.mark.parametrize("role", VALUES)
def test_a_value_that_one_row_lacks_is_not_rebuilt(role):
    found = violations(changed(ALL_THREE, "m1", 3, **{role: None}))
    assert found["message"][0].startswith(f"has no {role} on 1 row")


def test_a_row_id_of_several_columns():
    frame = CLEAN.with_columns(a=pl.col("row_id"), b=pl.col("row_id") % 3).drop("row_id")
    assert_same(modelrank.rank(frame, columns={"row_id": ["a", "b"]}), EXPECTED)


def test_model_ids_of_several_columns_cannot_be_confused():
    clash = CLEAN.with_columns(
        a=pl.when(model_id="m0").then(pl.lit("x/y")).otherwise(pl.lit("x")),
        b=pl.when(model_id="m0").then(pl.lit("z")).otherwise(pl.lit("y/z")),
    )
    with pytest.raises(modelrank.InputError, match="both get the id 'x/y/z'"):
        modelrank.rank(clash, columns={"model_id": ["a", "b"]})


def test_summaries_without_any_model_id():
    with pytest.raises(modelrank.ContractError, match="Name the candidate"):
        modelrank.rank_summaries(pl.DataFrame({"model_id": None, "n": [9, 9], "n_predictors": 1, "r2": 0.5}))


def test_a_column_called_weights_must_be_settled():
    frame = candidates(weighted=True).rename({"sample_weight": "Weights"})
    with pytest.raises(modelrank.ConfigError, match="sample_weight"):
        modelrank.rank(frame)


def test_a_column_called_weights_can_be_mapped():
    weighted = candidates(weighted=True)
    frame = weighted.rename({"sample_weight": "Weights"})
    assert_same(modelrank.rank(frame, columns={"sample_weight": "weights"}), modelrank.rank(weighted))


def test_validation_rows_alone_are_the_test_rows():
    held_out = CLEAN.with_columns(split=pl.lit("Validation"))
    assert_same(modelrank.rank(held_out, rank_by="holdout_r2"), modelrank.rank(CLEAN, out_of_sample=True))


@pytest.mark.parametrize("rank_by", [None, "pred_r2", "aic", "cp", "loo_deviance"])
def test_test_rows_alone_are_not_ranked_in_sample(rank_by):
    assert blamed(candidates().with_columns(split=pl.lit("test")), rank_by=rank_by) == {(None, "nothing_to_rank")}


@pytest.mark.parametrize(
    ("table", "columns", "message"),
    [
        (CLEAN.drop("row_id"), {}, "no row_id column.*'fitted'"),
        (CLEAN.drop("row_id", "y").with_columns(split=[1]), {}, "no row_id column and no two of"),
        (CLEAN.to_arrow().set_column(2, "y", pa.array([1] * 160, pa.decimal256(50, 2))), {}, "decimal256"),
        (CLEAN.drop("fitted"), {}, "two of y, fitted and residual"),
        (CLEAN, {"sample_weight": "wieght"}, "'wieght'"),
        (CLEAN, {"row_id": ["row_id", "day"]}, "'day'"),
        (CLEAN.with_columns(Y=1), {}, "several columns that could be y"),
        (CLEAN.with_columns(y=pl.lit("high")), {}, "'high', which is not a number"),
        (CLEAN.with_columns(y=dt.date(2026, 1, 1)), {}, "must be numbers"),
        (CLEAN.with_columns(row_id=pl.concat_list("row_id")), {}, "row_id must be one value"),
        (CLEAN.lazy().with_columns(y=pl.col("model_id").cast(pl.Int64)), {}, "Cannot read"),
        (pd.DataFrame({"model_id": ["a", 1], "row_id": 1, "y": 1, "fitted": 1}), {}, "mixes types"),
        (CLEAN.clear(), {}, "no rows"),
        (np.zeros(3), {}, "is a numpy.ndarray"),
        ([], {}, "list is empty"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_unusable_table_gets_an_error_that_names_the_cause(table, columns, message):
    with pytest.raises(modelrank.InputError, match=message):
        modelrank.rank(table, columns=columns)


ODD_NAMES = [(name, form) for name in ("^a.*$", "*", "") for form in ("frame", "lazy", "pandas", "parquet", "csv")]


def with_column_called(name, form, folder):
    table = CLEAN.with_columns(extra=pl.lit("x")).to_arrow().rename_columns([*CLEAN.columns, name])
    if form == "parquet":
        pq.write_table(table, folder / "parquet")
        return folder / "parquet"
    if form == "csv":
        table.to_pandas().to_csv(folder / "r.csv", index=False)
        return folder / "r.csv"
    if form == "pandas":
        return table.to_pandas()
    frame = pl.DataFrame({column: pl.Series(table[column]) for column in table.column_names})
    return frame.lazy() if form == "lazy" else frame


@pytest.mark.parametrize(("name", "form"), ODD_NAMES)
def test_an_unused_column_whose_name_is_empty_or_looks_like_a_pattern(tmp_path, name, form):
    assert_same(modelrank.rank(with_column_called(name, form, tmp_path)), EXPECTED)


@pytest.fixture(scope="module", params=[case for case in ODD_NAMES if case != ("", "csv")], ids="-".join)
def oddly_named(request, tmp_path_factory):
    """Such a name, and the output folder of a run that has its column in the segment and in both ids."""
    name, form = request.param
    folder = tmp_path_factory.mktemp("odd name")
    source = with_column_called(name, form, folder)
    columns = {"row_id": ["row_id", name], "model_id": ["model_id", name]}
    modelrank.rank(source, by=name, columns=columns).publish(folder / "out")
    return name, folder / "out"


def test_such_a_column_names_a_segment(oddly_named):
    name, output = oddly_named
    assert f'"segment": "{name}=x"' in cli("sql", output, "from winners", "--format", "json").stdout


def test_such_a_column_is_part_of_a_model_id(oddly_named):
    _, output = oddly_named
    assert cli("sql", output, "from winners", "--format", "csv").stdout.count("/x") == 2
