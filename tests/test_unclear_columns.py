"""Columns that would change a verdict if they were taken, or passed over, in silence."""

import numpy as np
import polars as pl
import pytest

import modelrank
from support import candidates, ranking

Y = np.random.default_rng(0).poisson(4, 56).astype(float)
WIDE = pl.DataFrame({"row_id": range(56), "h": np.tile(np.arange(1, 8), 8), "y": Y, "naive": np.roll(Y, 1) + 3})
CLUSTERED = candidates().with_columns(cluster=pl.col("row_id") % 4)


def rank_wide(source, candidates):
    return modelrank.rank(source, columns={"candidates": candidates}, out_of_sample=True)


@pytest.fixture(params=["frame", "parquet", "csv", "semicolons"])
def wide(request, tmp_path):
    WIDE.write_parquet(tmp_path / "parquet")
    WIDE.write_csv(tmp_path / "csv.csv")
    WIDE.write_csv(tmp_path / "semicolons.csv", separator=";", decimal_comma=True, float_precision=1)
    return WIDE if request.param == "frame" else next(tmp_path.glob(f"{request.param}*"))


@pytest.mark.parametrize("pattern", ["*", "^(h|naive)$"])
def test_a_pattern_that_takes_integers_beside_floats_names_them(wide, pattern):
    with pytest.raises(modelrank.ConfigError, match="takes 'h', of integers"):
        rank_wide(wide, pattern)


def test_an_integer_column_competes_once_it_is_named(wide):
    assert ranking(rank_wide(wide, ["*", "h"])) == ["h", "naive"]


def test_a_pattern_may_take_integers_alone():
    assert len(ranking(rank_wide(WIDE.cast({"naive": pl.Int64}), "*"))) == 2


@pytest.mark.parametrize(
    ("frame", "settings"),
    [
        (CLUSTERED, {}),
        (CLUSTERED.drop("leverage"), {"out_of_sample": True}),
        (CLUSTERED.drop("leverage").with_columns(split=pl.lit("test")), {"rank_by": "holdout_rmse"}),
        (CLUSTERED.rename({"cluster": "Cluster"}), {}),
    ],
    ids=["leverage", "out of sample", "test rows", "letter case"],
)
def test_a_column_called_cluster_must_be_decided_where_candidates_are_compared(frame, settings):
    with pytest.raises(modelrank.ConfigError, match="Map cluster to"):
        modelrank.rank(frame, **settings)


@pytest.mark.parametrize(
    ("frame", "settings"),
    [
        (CLUSTERED.drop("leverage"), {}),
        (CLUSTERED, {"columns": {"cluster": None}}),
        (CLUSTERED, {"columns": {"cluster": "cluster"}}),
        (CLUSTERED.with_columns(cluster=1), {"by": "cluster"}),
    ],
    ids=["no comparison", "switched off", "mapped", "a segment"],
)
def test_a_column_called_cluster_is_no_fault_otherwise(frame, settings):
    assert len(ranking(modelrank.rank(frame, **settings))) == 4
