"""Input that is too large is refused with the limit's name."""

from dataclasses import replace

import duckdb
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import modelrank
from modelrank.core import limits
from modelrank.core.settings import Settings, settings_from
from modelrank.core.tuning import Tuning
from modelrank.core.workers import Workers
from modelrank.steps.rank import Sources, rank_residuals
from support import candidates, write_each

CLEAN = candidates()


@pytest.mark.parametrize("name", ["files", "stretches"])
def test_the_limits_on_files_and_stretches(tmp_path, name):
    limit = replace(getattr(Tuning(), name), most=3)
    with pytest.raises(modelrank.InputError, match=f"more than 3 {limit.of}"):
        rank_residuals(Sources(write_each(tmp_path)), Settings(), Workers(tuning=Tuning(**{name: limit})))


def test_the_limit_on_candidates_in_a_models_table():
    with pytest.raises(modelrank.InputError, match="more than 2,000,000 candidates"):
        modelrank.rank(CLEAN, pl.select(model_id=pl.int_range(2_000_001)))


def test_the_limit_on_candidates_in_a_residual_table():
    with pytest.raises(modelrank.InputError, match="more than 2,000,000 candidates"):
        modelrank.rank(pl.select(model_id=pl.int_range(2_000_001), row_id=0, y=0.0, fitted=0.0))


def wide(segments):
    return pl.DataFrame(
        {"store": segments, "y": np.arange(len(segments)), **{f"m{number}": 2.0 for number in range(100)}}
    ).with_row_index("row_id")


@pytest.mark.parametrize("n_tables", [1, 5])
def test_the_segments_of_a_wide_table_are_counted_before_its_candidates_are_listed(n_tables):
    tables = [wide(segments) for segments in np.array_split(np.arange(20_001), n_tables)]
    settings = settings_from(by="store", columns={"candidates": "m*"}, out_of_sample=True)
    steps = set()
    with pytest.raises(modelrank.InputError, match="more than 2,000,000 candidates"):
        rank_residuals(Sources(tables), settings, Workers(progress=lambda step, *_: steps.add(step)))
    assert steps == {"Counting segments"}


def test_a_long_table_is_refused_before_its_labels_are_spelled_out(monkeypatch):
    monkeypatch.setattr(limits, "CANDIDATES", replace(limits.CANDIDATES, most=300))
    monkeypatch.setattr("modelrank.read.catalog.census._as_text", lambda _: pytest.fail("spelled out"))
    rows = wide(np.arange(4)).unpivot(index=["store", "row_id", "y"], variable_name="model_id", value_name="fitted")
    with pytest.raises(modelrank.InputError, match="more than 300 candidates"):
        modelrank.rank(rows, by="store", out_of_sample=True)


def test_a_segment_that_recurs_in_a_wide_table_counts_once(monkeypatch):
    monkeypatch.setattr(limits, "CANDIDATES", replace(limits.CANDIDATES, most=300))
    settings = settings_from(by="store", columns={"candidates": "m*"}, out_of_sample=True)
    selection, _ = rank_residuals(Sources(wide(np.arange(30) % 3)), settings, Workers(tuning=Tuning(piece_rows=10)))
    assert selection.table.height == 300


def test_the_limit_on_the_rows_of_a_candidate():
    zeros = pl.DataFrame(dict.fromkeys(("model_id", "row_id", "y", "fitted"), np.zeros(480_000, dtype=np.int8)))
    with pytest.raises(modelrank.InputError, match="more than 250,000,000 rows for one candidate"):
        modelrank.rank(pl.concat([zeros] * 521, rechunk=False))


def test_the_limit_on_the_rows_of_a_row_group(tmp_path):
    duckdb.sql("select true as y from range(250_000_001)").write_parquet(f"{tmp_path}/r.parquet", row_group_size=2**28)
    with pytest.raises(modelrank.InputError, match="more than 250,000,000 rows in one row group"):
        modelrank.rank(tmp_path)


def test_the_candidate_limit_holds_for_a_partly_segmented_models_table():
    rows = CLEAN.filter(model_id="m0").join(pl.DataFrame({"u": 1, "v": range(300)}), how="cross")
    with pytest.raises(modelrank.InputError, match="2,000,000"):
        modelrank.rank(rows, pl.DataFrame({"u": 1, "model_id": range(7000)}), by=["u", "v"])


def test_scattered_rows_are_refused_from_a_sample_of_the_pieces():
    shuffled = candidates(800, n_models=8).sample(fraction=1, shuffle=True, seed=0)
    tuning = Tuning(piece_rows=8, stretches=replace(Tuning().stretches, most=3000))
    steps = set()
    with pytest.raises(modelrank.InputError, match="more than 3,000 separate stretches"):
        rank_residuals(Sources(shuffled), Settings(), Workers(progress=lambda step, *_: steps.add(step), tuning=tuning))
    assert steps == {"Sampling labels"}


@pytest.mark.parametrize("options", [{}, {"use_dictionary": False}])
@pytest.mark.parametrize("role", ["row_id", "model_id"])
def test_very_long_ids_are_refused_before_they_are_spelled_out(tmp_path, role, options):
    n = 50_000 if not options else 50
    long = pa.DictionaryArray.from_arrays(np.arange(n, dtype=np.int32) % 5, [letter * 100_000 for letter in "abcde"])
    table = {
        "model_id": np.arange(n) // 5,
        "row_id": np.arange(n) % 5,
        "y": np.ones(n),
        "fitted": np.ones(n),
        role: long,
    }
    pq.write_table(pa.table(table), tmp_path / "r.parquet", compression="zstd", store_schema=False, **options)
    with pytest.raises(modelrank.InputError, match=f"{role}' has more than 4,096 bytes"):
        modelrank.rank(tmp_path)
