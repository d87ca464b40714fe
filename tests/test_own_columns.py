"""The user's own columns reach the table, the views and `require`."""

import datetime as dt
import json
import logging
from decimal import Decimal

import duckdb
import pandas as pd
import polars as pl
import pytest
from sklearn.linear_model import Ridge

import modelrank
from processes import cli
from support import candidates, query, rows

FITS = candidates(n_models=2).drop("n_predictors")
IDS = {"model_id": ["m0", "m1"]}
TYPED = {
    "uri": ["s3://m/0", "s3://m/1"],
    "latency_ms": [2.5, 40.0],
    "depth": pl.Series([1, 3], dtype=pl.Int8),
    "approved": [True, False],
    "trained": [dt.date(2026, 1, 1), None],
    "cost": [Decimal("1.50"), Decimal("2.25")],
    "layers": [[], [8, 4]],
    "params": [{"alpha": 1.0}, {"alpha": 0.5}],
}
MODELS = pl.DataFrame({**IDS, **TYPED})


@pytest.fixture(scope="module")
def published(tmp_path_factory):
    folder = tmp_path_factory.mktemp("own")
    modelrank.rank(FITS, MODELS).publish(folder, run_id="r")
    return folder


def own_of(models, **settings):
    table = modelrank.rank(FITS, models, **settings).table.sort("model_id")
    return table[:, table.columns.index("flags") + 1 :]


def test_each_keeps_its_type_and_its_values():
    assert own_of(MODELS).equals(MODELS.drop("model_id"))


@pytest.mark.parametrize("view", ["selection", "selection_history"])
def test_the_views_have_them(published, view):
    assert (
        query(published, f"select {', '.join(TYPED)} from {view} order by model_id") == MODELS.drop("model_id").rows()
    )


def test_the_database_has_the_winners_own(published):
    with duckdb.connect(published / "selection.duckdb", read_only=True) as connection:
        assert connection.sql("select uri, layers from winners").fetchall() == [("s3://m/1", [8, 4])]


def test_the_record_names_them(published):
    assert json.loads((published / "runs" / "r" / "run.json").read_text())["own_columns"] == list(TYPED)


def test_a_retry_with_another_value_is_another_result(published):
    with pytest.raises(modelrank.PublishError, match="another result"):
        modelrank.rank(FITS, MODELS.with_columns(uri=pl.lit("elsewhere"))).publish(published, run_id="r")


@pytest.mark.parametrize("output_format", ["csv", "json"])
def test_the_command_line_prints_any_type(tmp_path, output_format):
    odd = {"took": dt.timedelta(seconds=3), "hash": b"\xff", "at": dt.time(9), "big": pl.lit(2**100, pl.Int128)}
    MODELS.with_columns(**odd).write_parquet(tmp_path / "m.parquet")
    FITS.write_parquet(tmp_path / "r.parquet")
    answer = cli("rank", tmp_path / "r.parquet", "--models", tmp_path / "m.parquet", "--format", output_format)
    assert str(2**100) in answer.stdout


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (",2.5\nm1,40", [2.5, 40.0]),
        (",1\nm1,NA", [1, None]),
        (",007\nm1,12", ["007", "12"]),
        (",7f3a\nm1,12", ["7f3a", "12"]),
        (",TRUE\nm1,false", [True, False]),
        (";2,5\nm1;1.040,5", [2.5, 1040.5]),
        (",12345678901234567890\nm1,1", ["12345678901234567890", "1"]),
    ],
    ids=["floats", "missing", "code", "hash", "truth", "decimal comma", "long id"],
)
def test_in_a_text_file_numbers_become_numbers(tmp_path, text, expected):
    (tmp_path / "m.csv").write_text(f"model_id{text[0]}own\nm0{text}\n")
    assert own_of(tmp_path / "m.csv")["own"].to_list() == expected


def test_a_name_that_is_taken_gets_a_prefix():
    names = ["Rank", "run_id", "model_run_id", "^a.*$", "gap", "log_lik"]
    models = pl.DataFrame({**IDS, **{name: [1, 2] for name in names}})
    found = own_of(models, columns={"log_lik": None}).columns
    assert found == ["model_Rank", "model_model_run_id", "model_run_id", "^a.*$", "gap", "model_log_lik"]


def test_python_objects_of_pandas_become_text():
    models = pd.DataFrame({**IDS, "estimator": [Ridge(alpha=2), None], "depth": [3, "auto"]})
    assert own_of(models).rows() == [("Ridge(alpha=2)", "3"), (None, "auto")]


def test_each_segment_has_its_own_values():
    frame = pl.concat(FITS.with_columns(area=area) for area in (1, 2))
    models = frame.select("area", "model_id", uri=pl.format("{}/{}", "area", "model_id")).unique()
    assert modelrank.rank(frame, models, by="area").winners["uri"].to_list() == ["1/m1", "2/m1"]


def test_no_value_is_picked_where_a_candidate_has_several(caplog):
    with caplog.at_level(logging.WARNING):
        found = own_of(pl.DataFrame({"model_id": ["m0", "m1", "m1"], "uri": ["a", "b", "c"], "depth": [1, 2, None]}))
    assert (found.to_dict(as_series=False), "'uri'" in caplog.text) == ({"depth": [1, 2]}, True)


def test_a_summary_table_carries_its_own():
    table = MODELS.with_columns(n=40, n_predictors=pl.Series([0, 1]), r2=pl.Series([0.0, 0.5]))
    assert rows(modelrank.rank_summaries(table, require="latency_ms < 10"))["m0"]["selected"]


def test_a_requirement_reads_them():
    assert modelrank.rank(FITS, MODELS, require="approved and params.alpha = 1").winners["uri"].item() == "s3://m/0"


@pytest.mark.parametrize(
    ("condition", "message"),
    [
        ("latency < 10", "there is no column 'latency'. Did you mean 'latency_ms'"),
        ("speed < 10", "Your own columns are 'uri'"),
        ("uri < 10", "uri is text, since it holds 's3://m/0'"),
        ("selected", "no part in the choice"),
        ("final_d2 > 0", "no part in the choice"),
    ],
)
def test_an_unknown_column_in_a_requirement_is_named_plainly(condition, message):
    with pytest.raises(modelrank.ConfigError, match=message):
        modelrank.rank(FITS, MODELS, require=condition)
