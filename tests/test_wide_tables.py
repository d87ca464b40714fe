"""Tables with a column of predictions for each candidate."""

import polars as pl
import pytest

import modelrank
from support import (
    assert_same,
    candidates,
    ranking,
)

CLEAN = candidates()
WIDE = CLEAN.pivot("model_id", index=["row_id", "y"], values="fitted")


def test_wide_parquet_with_segments(tmp_path):
    long = pl.concat(candidates(seed=s).with_columns(area=s) for s in (1, 2)).drop("leverage")
    long.pivot("model_id", index=["area", "row_id", "y"], values="fitted").write_parquet(tmp_path / "wide.parquet")
    models = long["model_id", "n_predictors"].unique()
    found = modelrank.rank(tmp_path, models, by="area", columns={"candidates": ["m0", "m1", "m2", "m3"]})
    assert_same(found, modelrank.rank(long, by="area"))


@pytest.fixture(scope="module")
def held_out():
    return modelrank.rank(CLEAN.drop("n_predictors"), out_of_sample=True)


@pytest.mark.parametrize("form", ["frame", "file", "two frames"])
def test_a_wide_pandas_table_is_aligned_by_position(tmp_path, held_out, form):
    wide = WIDE.drop("row_id").to_pandas()
    wide.to_parquet(tmp_path / "r.parquet")
    sources = {
        "frame": wide,
        "file": tmp_path,
        "two frames": [wide[:9].reset_index(drop=True), wide[9:].reset_index(drop=True)],
    }
    found = modelrank.rank(sources[form], columns={"candidates": ["m0", "m1", "m2", "m3"]}, out_of_sample=True)
    assert_same(found, held_out)


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("*", {"m0", "m1", "m2"}),
        ("m[12]*", {"m1", "m2"}),
        ("^m[01].*$", {"m0", "m1"}),
        ("*-hi-80", {"m1-hi-80"}),
        ("m1-lo-80", {"m1-lo-80"}),
    ],
)
def test_a_pattern_for_candidates_takes_no_interval_unasked(pattern, expected):
    interval = {"m1-lo-80": pl.col("m1") - 1, "m1-hi-80": pl.col("m1") + 1}
    wide = WIDE.drop("m3").with_columns(**interval, cutoff=3, area=1)
    found = modelrank.rank(wide, by="area", columns={"candidates": pattern}, out_of_sample=True)
    assert set(ranking(found)) == expected


def test_a_pattern_takes_exactly_the_columns_of_predictions(tmp_path):
    """One of them is called fitted, and pandas adds an index without a header."""
    WIDE.rename({"m2": "fitted"}).to_pandas().to_csv(tmp_path / "wide.csv")
    found = modelrank.rank(tmp_path, columns={"candidates": "*"}, out_of_sample=True)
    assert sorted(found.table["model_id"]) == ["fitted", "m0", "m1", "m3"]


@pytest.mark.parametrize("n_files", [4, 8])
def test_a_folder_is_no_column_of_values_however_many_files_there_are(tmp_path, n_files):
    parts = list(WIDE.iter_slices(WIDE.height // n_files))
    assert len(parts) == n_files
    for fold, part in enumerate(parts):
        folder = tmp_path / f"fold={fold}" / "weight=1"
        folder.mkdir(parents=True)
        part.write_parquet(folder / "p.parquet")
    settings = {"columns": {"candidates": "*"}, "out_of_sample": True}
    assert_same(modelrank.rank(tmp_path, **settings), modelrank.rank(WIDE, **settings))
