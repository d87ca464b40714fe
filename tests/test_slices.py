"""Any column of any kind of residual table can be a slice."""

from datetime import date, timedelta
from decimal import Decimal

import numpy as np
import polars as pl
import pytest
from deltalake import write_deltalake

import modelrank
from modelrank.read.binding import BoundPiece

N = 200
_ROW = pl.col("row_id")
COLUMNS = {
    "horizon": _ROW % 12 + 1,
    "age": _ROW + 18,
    "share": (_ROW + 1) / 3,
    "code": pl.format("00{}", _ROW % 2),
    "gaps": pl.when(_ROW % 2 == 0).then(1.5).when(_ROW % 4 == 1).then(float("nan")),
    "make": pl.when(_ROW < 195).then(pl.lit("common")).otherwise(pl.format("rare {}", _ROW)),
    "town": pl.format("town {}", _ROW % 40 + 10),
    "it's <b>": pl.when(_ROW < 100).then(pl.lit("=1; drop {}")).otherwise(pl.lit("NA")),
}
LEVELS = {
    "horizon": [str(step) for step in range(1, 13)],
    "age": [f"{low} to {low + 19}" for low in range(18, 218, 20)],
    "share": [f"{low / 3:.6g} to {(low + 19) / 3:.6g}" for low in range(1, N, 20)],
    "code": ["000", "001"],
    "gaps": ["1.5", None],
    "make": ["common", "(5 other levels)"],
    "town": [*(f"town {number}" for number in range(10, 40)), "(10 other levels)"],
    "it's <b>": ["=1; drop {}", "NA"],
}


def wide(**columns):
    y = np.arange(N) / 8
    return pl.DataFrame({"row_id": range(N), "y": y, "a": y + 0.5, "b": y + 1.5}).with_columns(**columns)


def long(**columns):
    frame = wide(**columns)
    return frame.unpivot(["a", "b"], index=["row_id", "y", *columns], variable_name="model_id", value_name="fitted")


def sliced(source, slices, **options):
    return modelrank.rank(source, out_of_sample=True, slices=slices, **options).slices


def levels(slices):
    return dict(slices.filter(model_id="b").group_by("slice").agg("level").rows())


def as_parquet(path):
    long(**COLUMNS).write_parquet(path / "rows.parquet")
    return path


def as_csv(path):
    long(**COLUMNS).write_csv(path / "rows.csv", null_value="NA")
    return path


def with_decimal_commas(path):
    long(**COLUMNS).write_csv(path / "rows.csv", separator=";", decimal_comma=True)
    return path


def as_delta(path):
    write_deltalake(path, long(**COLUMNS).to_arrow(), partition_by=["horizon"])
    return path


def in_folders(path):
    long(**COLUMNS).write_parquet(path, partition_by=["horizon", "code"])
    for file in path.rglob("*.parquet"):
        pl.read_parquet(file, hive_partitioning=False).drop("horizon", "code").write_parquet(file)
    return path


def with_categoricals(_):
    return long(**COLUMNS).to_pandas().astype(dict.fromkeys(["code", "make", "horizon"], "category"))


@pytest.mark.parametrize("stored", [as_parquet, as_csv, with_decimal_commas, as_delta, in_folders, with_categoricals])
def test_every_kind_of_table_gives_the_same_levels(tmp_path, stored):
    assert levels(sliced(stored(tmp_path), list(COLUMNS))) == LEVELS


@pytest.fixture(scope="module")
def of_a_wide_table():
    return sliced(wide(**COLUMNS), list(COLUMNS), columns={"candidates": "*"})


def test_a_pattern_passes_over_the_slices(of_a_wide_table):
    assert levels(of_a_wide_table) == LEVELS


def test_every_slice_holds_every_row(of_a_wide_table):
    assert set(of_a_wide_table.group_by("model_id", "slice").agg(pl.sum("weight"))["weight"]) == {N}


def test_other_types_have_levels():
    columns = {
        "day": pl.Series([date(2026, 1, 1) + timedelta(row // 2) for row in range(N)]),
        "flag": _ROW % 2 == 0,
        "price": pl.lit(Decimal("2.50")),
        "small": pl.lit(0.1, pl.Float32),
        "nothing": pl.lit(None),
    }
    firsts = {name: found[0] for name, found in levels(sliced(long(**columns), list(columns))).items()}
    due = {"day": "2026-01-01 to 2026-01-10", "flag": "false", "price": "2.5", "small": "0.1", "nothing": None}
    assert firsts == due


def test_a_column_with_a_role_can_be_a_slice(tmp_path):
    long(step=_ROW % 2 + 9).write_csv(tmp_path / "rows.csv")
    found = levels(sliced(tmp_path, ["Step", "y"], columns={"row_id": ["row_id", "step"]}))
    assert (found["Step"], found["y"][0]) == (["9", "10"], "0 to 2.375")


def test_where_candidates_differ_the_levels_are_those_of_the_choice():
    assert levels(sliced(long().with_columns(own="model_id"), "own")) == {"own": ["a"]}


def test_tables_may_store_a_slice_in_different_types():
    first, second = long(band=_ROW % 2).partition_by("model_id")
    assert levels(sliced([first, second.cast({"band": pl.Float32})], "band")) == {"band": ["0", "1"]}


def test_each_segment_has_its_own_levels():
    frame = long(area=_ROW < 190, age=_ROW, make=pl.format("make {}", _ROW // 10), none=pl.lit(None, pl.String))
    found = sliced(frame, ["age", "make", "none"], by="area").filter(model_id="a")
    assert found.group_by("segment", "slice", maintain_order=True).agg(pl.last("level"), pl.len()).rows() == [
        ("area=false", "age", "199", 10),
        ("area=false", "make", "make 19", 1),
        ("area=false", "none", None, 1),
        ("area=true", "age", "171 to 189", 10),
        ("area=true", "make", "make 9", 19),
        ("area=true", "none", None, 1),
    ]


def test_a_misspelt_slice_is_refused():
    with pytest.raises(modelrank.InputError, match="no column 'arae', which is named for slices"):
        sliced(long(area=1), "arae")


def test_a_slice_of_lists_is_refused():
    with pytest.raises(modelrank.InputError, match="slices must be one value a row"):
        sliced(long(tags=pl.lit([1])), "tags")


def test_a_slice_is_decoded_once(monkeypatch):
    asked_for = []
    read = BoundPiece.read

    def noting(piece, fields, handles):
        asked_for.extend(fields)
        return read(piece, fields, handles)

    monkeypatch.setattr(BoundPiece, "read", noting)
    sliced(long(area=1).partition_by("model_id"), "area")
    assert asked_for.count("slices:0") == 1
