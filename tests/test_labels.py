"""Labels stay as typed, unless another table spells their value in another way."""

import datetime as dt
import logging

import duckdb
import polars as pl
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

import modelrank
from support import candidates

FITS = candidates(12, n_models=2)
CODES = [
    ["10.11.12", "10.13.11", "25.11.23"],
    ["09-01-28", "11-22-33", "20-01-15"],
    ["01-20-15", "20-01-15"],
    ["1/2/26", "13/2/26", "2/13/26"],
    ["2000", "2e3"],
    ["100000", "1e+05"],
    ["1,000", "1000"],
    ["01/02/2026", "02/13/2026", "13/02/2026", "2026-02-13"],
]


def in_parts(labels, frame=FITS):
    return [frame.with_columns(part=pl.lit(label)) for label in labels]


def parts_of(source):
    return sorted(modelrank.rank(source, by="part").winners["part"])


@pytest.mark.parametrize("codes", CODES, ids=" ".join)
def test_the_texts_of_one_frame_are_as_many_segments(codes):
    assert parts_of(pl.concat(in_parts(codes))) == codes


@pytest.mark.parametrize("codes", CODES, ids=" ".join)
def test_the_texts_of_one_csv_are_as_many_models(tmp_path, codes):
    pl.concat(in_parts(codes, FITS.filter(model_id="m1"))).write_csv(tmp_path / "r.csv")
    assert sorted(modelrank.rank(tmp_path, columns={"model_id": "part"}).table["model_id"]) == codes


@pytest.mark.parametrize("codes", CODES[:5], ids=" ".join)
def test_codes_in_folders_stay_as_typed(tmp_path, codes):
    pq.write_to_dataset(pl.concat(in_parts(codes)).to_arrow(), tmp_path, partition_cols=["part"])
    assert parts_of(tmp_path) == codes


@pytest.mark.parametrize("codes", CODES[:5], ids=" ".join)
def test_codes_match_their_models_table(codes):
    frame = pl.concat(in_parts(codes))
    models = frame.select("part", "model_id", "n_predictors").unique()
    assert sorted(modelrank.rank(frame.drop("n_predictors"), models, by="part").winners["part"]) == codes


@given(st.sets(st.from_regex(r"[012]{1,2}[-./e,]?[0-2]{1,2}([-./][0-2]{2})?", fullmatch=True), min_size=1, max_size=6))
def test_no_text_of_one_table_is_merged_or_renamed(codes):
    assert parts_of(pl.concat(in_parts(codes))) == sorted(codes)


@pytest.mark.parametrize("text", ["2026/02/01", "01 Feb 2026", "2026-2-1", "Feb 1, 2026"])
def test_another_date_beside_a_typed_one_is_read(text):
    assert parts_of(in_parts([dt.date(2026, 1, 2), text])) == ["2026-01-02", "2026-02-01"]


@pytest.mark.parametrize("text", ["31.12.99", "12/31/99", "31-Dec-99"])
def test_a_year_of_two_digits_beside_a_typed_date_is_not_guessed(text):
    with pytest.raises(modelrank.InputError, match="four digits"):
        parts_of(in_parts([dt.date(1999, 12, 31), text]))


def test_one_text_that_two_tables_read_as_two_dates_is_refused():
    tables = [pl.concat(in_parts(["01/02/2026", other])) for other in ("13/02/2026", "02/14/2026")]
    with pytest.raises(modelrank.InputError, match="order of day and month"):
        parts_of(tables)


def test_two_spellings_of_a_date_in_one_table_are_pointed_out(caplog):
    with caplog.at_level(logging.WARNING):
        parts_of(pl.concat(in_parts(["2026-01-02", "2026-01-02 00:00:00"])))
    assert "'2026-01-02' and '2026-01-02 00:00:00'" in caplog.text


@pytest.mark.parametrize("writer", ["polars", "pandas", "duckdb"])
@pytest.mark.parametrize("shares", [[1.0, 0.5], [2.0], [1e-7, 250.0]], ids=str)
def test_a_float_segment_has_one_label_from_a_frame_and_from_folders(tmp_path, writer, shares):
    frame = pl.concat(in_parts(shares))
    if writer == "polars":
        frame.write_parquet(tmp_path / "fits", partition_by="part")
    elif writer == "pandas":
        frame.to_pandas().to_parquet(tmp_path / "fits", partition_cols=["part"])
    else:
        duckdb.from_arrow(frame.to_arrow()).write_parquet(str(tmp_path / "fits"), partition_by=["part"])
    segments = [modelrank.rank(source, by="part").winners["segment"].to_list() for source in (frame, tmp_path)]
    assert segments[0] == segments[1]


def test_versions_in_folders_are_no_floats(tmp_path):
    pq.write_to_dataset(pl.concat(in_parts(["1.0", "1.1", "1.10"])).to_arrow(), tmp_path, partition_cols=["part"])
    assert parts_of(tmp_path) == ["1.0", "1.1", "1.10"]


def test_small_files_that_are_read_as_one_are_still_tables_of_their_own(tmp_path):
    for (model,), fit in candidates(12, n_models=9).group_by("model_id"):
        spelling = "31/12/2026" if model == "m0" else "2026-12-31"
        fit.with_columns(part=pl.lit(spelling)).write_parquet(tmp_path / f"{model}.parquet")
    assert parts_of(tmp_path) == ["2026-12-31"]
