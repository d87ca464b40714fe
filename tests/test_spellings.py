"""Ids and segments are values, whichever tool spelled them."""

import datetime as dt
from decimal import Decimal

import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

import modelrank
from modelrank.read.formats.periods import as_periods
from modelrank.read.ids.convert import as_text
from modelrank.read.ids.spelling import respelled
from support import blamed, candidates, ranking, violations

N = 16
MEAN = candidates(N, n_models=2).filter(model_id="m0")
LINE = candidates(N, n_models=2).filter(model_id="m1")
DAYS = [dt.date(2026, 2, day + 1) for day in range(N)]
TIMES = pd.date_range("2026-10-24 22:00", periods=N, freq="30min")
PARIS = TIMES.tz_localize("UTC").tz_convert("Europe/Paris")
WRITERS = {
    "pandas csv": lambda table, path: table.to_pandas().to_csv(f"{path}.csv", index=False),
    "pandas parquet": lambda table, path: table.to_pandas().to_parquet(f"{path}.parquet"),
    "polars csv": lambda table, path: pl.DataFrame(table).write_csv(f"{path}.csv"),
    "duckdb csv": lambda table, path: duckdb.from_arrow(table).write_csv(f"{path}.csv"),
    "duckdb parquet": lambda table, path: duckdb.from_arrow(table).write_parquet(f"{path}.parquet"),
    "arrow parquet": lambda table, path: pq.write_table(table, f"{path}.parquet"),
    "int96": lambda table, path: pq.write_table(
        table, f"{path}.parquet", use_deprecated_int96_timestamps=True, store_schema=False
    ),
}
VALUES = {
    "whole floats": [1e5 * (n + 1) for n in range(N)],
    "small floats": [1e-7 * 2**n for n in range(N)],
    "decimals": [Decimal(n).scaleb(-1).quantize(Decimal("0.01")) for n in range(N)],
    "dates": DAYS,
    "times": TIMES,
    "times of day": list(TIMES.time),
    "fractions": TIMES + pd.Timedelta("250ms"),
    "zoned times": PARIS,
}


def with_values(frame, name, values):
    table = frame.drop(name, strict=False).to_arrow()
    return table.append_column(name, pa.array(values))


@pytest.fixture(scope="module", params=VALUES)
def from_every_tool(request, tmp_path_factory):
    """The table of one candidate from each writer, whose row ids and segment are values of one kind."""
    folder = tmp_path_factory.mktemp("writers")
    values = VALUES[request.param]
    segment = pa.array(values).take([5] * N)
    for name, write in WRITERS.items():
        table = with_values(LINE.with_columns(model_id=pl.lit(name)), "row_id", values)
        write(table.append_column("part", segment), folder / name)
    return modelrank.rank(folder, by="part").table


def test_one_segment_whichever_tool_wrote_it(from_every_tool):
    assert from_every_tool["segment"].n_unique() == 1


def test_row_ids_match_whichever_tool_wrote_them(from_every_tool):
    assert from_every_tool["rank"].count() == len(WRITERS)


@pytest.mark.parametrize(
    ("typed", "text"),
    [
        (range(99_990, 100_006), [f"{n}".replace("100000", "1e+05") for n in range(99_990, 100_006)]),
        (range(990, 1006), [f"{n:,}" for n in range(990, 1006)]),
        *(
            (DAYS, [f"{day:{form}}" for day in DAYS])
            for form in ("%d/%m/%Y", "%-m/%-d/%Y", "%d.%m.%Y", "%Y/%m/%d", "%d-%b-%Y", "%d%b%Y", "%B %d, %Y")
        ),
        (TIMES, [f"{time:%m/%d/%Y %I:%M %p}" for time in TIMES]),
        (TIMES, [time.isoformat() for time in PARIS]),
        ([f"{day:%m/%d/%Y}" for day in DAYS], [f"{day:%d/%m/%Y}" for day in DAYS]),
    ],
    ids=lambda values: str(values[-1]),
)
def test_row_ids_as_people_and_programs_write_them(tmp_path, typed, text):
    pq.write_table(with_values(LINE, "row_id", typed), tmp_path / "a.parquet")
    MEAN.with_columns(row_id=pl.Series(text)).write_csv(tmp_path / "b.csv")
    assert ranking(modelrank.rank(tmp_path)) == ["m1", "m0"]


@pytest.mark.parametrize(
    ("typed", "text", "label"),
    [
        (dt.date(2026, 12, 31), "31/12/2026", "2026-12-31"),
        (dt.date(2026, 12, 31), "20261231", "2026-12-31"),
        (dt.date(2026, 12, 31), "2026-12-31T00:00:00.000Z", "2026-12-31"),
        (100_000, "1e+05", "100000"),
        (7, "7.0", "7"),
        (1.5, "1.50", "1.5"),
        (True, "TRUE", "true"),
        (0.1 * 3, "0.3", "0.3"),
        (1.125, "1,125", "1.125"),
        (dt.date(1999, 12, 31), "31.12.1999", "1999-12-31"),
        (dt.time(9, 30), "9:30", "09:30:00"),
        (dt.timedelta(1, 7200), "1 days 02:00:00", "P1DT2H"),
    ],
)
@pytest.mark.parametrize("layout", ["csv", "folder", "models table"])
def test_one_segment_in_two_spellings(tmp_path, typed, text, label, layout):
    LINE.with_columns(part=typed).write_parquet(tmp_path / "a.parquet")
    models = None
    if layout == "csv":
        MEAN.with_columns(part=pl.lit(text)).write_csv(tmp_path / "b.csv")
    elif layout == "folder":
        pq.write_to_dataset(MEAN.with_columns(part=pl.lit(text)).to_arrow(), tmp_path, partition_cols=["part"])
    else:
        models = pl.DataFrame({"model_id": "m1", "part": text})
    assert modelrank.rank(tmp_path, models, by="part").winners["segment", "model_id"].rows() == [
        (f"part={label}", "m1")
    ]


@pytest.fixture(
    params=[
        ("007", "7"),
        ("1.1", "1.10"),
        ("250", "250.0"),
        ("1,2", "1,20"),
        ("01/02/2026", "02/01/2026"),
        ("01/02/2026", "31/01/2026"),
        ("1.0", "2.0"),
    ],
    ids=" and ".join,
)
def labels(request):
    return request.param


def test_segments_of_one_tool_stay_as_typed(labels):
    frame = pl.concat(LINE.with_columns(part=pl.lit(label)) for label in labels)
    assert sorted(modelrank.rank(frame, by="part").winners["part"]) == sorted(labels)


def test_model_ids_of_one_tool_stay_as_typed(labels):
    frame = pl.concat(LINE.with_columns(part=pl.lit(label)) for label in labels)
    assert sorted(ranking(modelrank.rank(frame, columns={"model_id": "part"}))) == sorted(labels)


LOOK_ALIKE_IDS = pl.Series(["007", "7", "1.1", "1.10", *map(str, range(10, 22))])
LOOK_ALIKES = pl.concat(part.with_columns(row_id=LOOK_ALIKE_IDS) for part in (LINE, MEAN))


def test_row_ids_that_only_look_like_one_number_stay_apart():
    assert len(ranking(modelrank.rank(LOOK_ALIKES))) == 2


def test_another_row_among_such_ids_is_blamed():
    odd = MEAN.with_columns(model_id=pl.lit("odd"), row_id=LOOK_ALIKE_IDS.replace("21", "2.0"))
    assert blamed([LOOK_ALIKES, odd]) == {("odd", "missing_rows"), ("odd", "extra_rows")}


def test_a_segment_that_could_be_two_dates_is_shown_as_both():
    with pytest.raises(modelrank.InputError, match="'01/02/2026', which could be 2026-02-01 or 2026-01-02"):
        modelrank.rank([LINE.with_columns(day=DAYS[0]), MEAN.with_columns(day=pl.lit("01/02/2026"))], by="day")


def test_a_row_id_that_could_be_two_dates_is_shown_as_both():
    typed = LINE.head(8).with_columns(row_id=pl.Series(DAYS[:8]))
    text = MEAN.head(8).with_columns(row_id=pl.Series([f"{day:%d/%m/%Y}" for day in DAYS[:8]]))
    with pytest.raises(modelrank.InputError, match="could be 2026-02-01 or 2026-01-02"):
        modelrank.rank([typed, text])


@pytest.mark.parametrize("other", ["north", "North ", "NORTH"])
def test_segments_that_differ_in_case_or_padding_are_both_shown(other):
    with pytest.raises(modelrank.InputError, match=f"(?=.*'North')(?=.*'{other}')"):
        modelrank.rank([LINE.with_columns(area=pl.lit("North")), MEAN.with_columns(area=pl.lit(other))], by="area")


@pytest.mark.parametrize("other", ["north", "North ", "NORTH"])
def test_row_ids_that_differ_in_case_or_padding_are_both_shown(other):
    line = LINE.with_columns(row_id=pl.format("{}North", "row_id"))
    mean = MEAN.with_columns(row_id=pl.format("{}{}", "row_id", pl.lit(other)))
    with pytest.raises(modelrank.ContractError, match=f"(?s)(?=.*0North)(?=.*0{other})(?=.*letter case)"):
        modelrank.rank([line, mean])


@pytest.mark.parametrize(
    "frequency", ["Y", "Y-JUN", "Q", "Q-MAR", "M", "2M", "W", "W-WED", "D", "B", "h", "min", "s", "ms", "ns"]
)
@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_periods_are_spelled_as_pandas_spells_them(frequency):
    periods = pd.PeriodIndex.from_ordinals([-9, -1, 0, 1, 2, 3, 4, 700], freq=frequency)
    expected = respelled(pl.Series([str(period) for period in periods]), day_first=True)
    assert as_periods(pl.Series(periods.asi8), periods.freqstr).to_list() == expected.to_list()


def by_period(frame, frequency):
    periods = pd.PeriodIndex.from_ordinals(range(N), freq=frequency, name="row_id")
    return frame.drop("row_id").to_pandas().set_index(periods)


def test_periods_match_their_text(tmp_path):
    by_period(LINE, "M").to_parquet(tmp_path / "a.parquet")
    by_period(MEAN, "M").to_csv(tmp_path / "b.csv")
    assert len(ranking(modelrank.rank(tmp_path))) == 2


def test_quarters_of_different_years_are_refused():
    with pytest.raises(modelrank.InputError, match="periods of Q-MAR"):
        modelrank.rank([by_period(LINE, "Q"), by_period(MEAN, "Q-MAR")])


def test_months_do_not_match_quarters(tmp_path):
    by_period(LINE, "M").to_parquet(tmp_path / "a.parquet")
    assert set(violations([tmp_path / "a.parquet", by_period(MEAN, "Q")])["rule"]) == {"missing_rows", "extra_rows"}


def test_late_times_of_spark_do_not_wrap(tmp_path):
    WRITERS["int96"](with_values(LINE, "until", [dt.datetime(9999, 12, 31)] * N), tmp_path / "a")
    assert modelrank.rank(tmp_path, by="until").winners["segment"].to_list() == ["until=9999-12-31"]


@given(st.lists(st.datetimes(dt.datetime(1000, 1, 2), dt.datetime(9999, 1, 1)), min_size=1), st.integers(-720, 840))
def test_any_iso_time_in_any_zone_is_spelled_as_its_typed_self(moments, minutes):
    zone = dt.timezone(dt.timedelta(minutes=minutes))
    text = pl.Series([moment.replace(tzinfo=dt.UTC).astimezone(zone).isoformat() for moment in moments])
    assert respelled(text, True).to_list() == as_text(pl.Series(moments)).to_list()


def test_text_that_cannot_be_read_as_the_typed_segment_beside_it_is_shown():
    parts = [LINE.with_columns(at=dt.datetime(2026, 1, 1)), MEAN.with_columns(at=pl.lit("2026-01-01 01:00:00 CET"))]
    with pytest.raises(modelrank.InputError, match="'2026-01-01', and '2026-01-01 01:00:00 CET'"):
        modelrank.rank(parts, by="at")


def test_a_pin_may_spell_a_time_as_the_table_does():
    frame = pl.concat([LINE, MEAN]).with_columns(at=pl.lit("2026-01-01T06:00:00"))
    winners = modelrank.rank(frame, by="at", pin={"at=2026-01-01T06:00:00": "m0"}).winners
    assert winners["segment", "model_id"].rows() == [("at=2026-01-01 06:00:00", "m0")]


def test_a_totals_row_in_a_frame_is_named():
    wide = pd.DataFrame({"y": LINE["y"], "m": LINE["fitted"]}, index=[f"shop {n}" for n in range(N)])
    wide.loc["All"] = wide.sum()
    assert "totals row" in violations(wide, columns={"candidates": "m"}, out_of_sample=True)["message"][0]


VERSIONS = pl.concat(LINE.with_columns(land=pl.lit(land), v=pl.lit(v)) for land, v in (("de", "1.1"), ("fr", "1.10")))


def test_a_version_as_a_segment_is_not_renamed_to_the_number_that_it_looks_like():
    assert modelrank.rank(VERSIONS, by=["land", "v"]).winners["v"].to_list() == ["1.1", "1.10"]


def test_a_version_as_a_model_id_is_not_renamed_to_the_number_that_it_looks_like():
    assert ranking(modelrank.rank(VERSIONS, by="land", columns={"model_id": "v"})) == ["1.1", "1.10"]


IDS_OF_ONE_VALUE = [("1.1", "1.10"), ("0.001", "1e-3"), ("true", "True"), ("01:10", "1:10")]


@pytest.mark.parametrize(("first", "second"), IDS_OF_ONE_VALUE)
def test_models_whose_ids_spell_one_value_stay_two(first, second):
    frames = [LINE.with_columns(model_id=pl.lit(first)), MEAN.with_columns(model_id=pl.lit(second))]
    assert ranking(modelrank.rank(frames)) == [first, second]


@pytest.mark.parametrize(("first", "second"), IDS_OF_ONE_VALUE)
def test_a_model_does_not_stand_in_for_one_whose_id_spells_the_same_value(first, second):
    models = pl.DataFrame({"model_id": [first, second]})
    assert blamed(MEAN.with_columns(model_id=pl.lit(second)), models) == {(first, "missing_model")}


def test_an_id_of_several_columns_matches_its_models_table_in_another_format(tmp_path):
    frame = pl.concat(part.with_columns(alpha=alpha, scaled=True) for part, alpha in ((LINE, 1.0), (MEAN, 0.5)))
    frame["model_id", "alpha", "scaled", "n_predictors"].unique().to_pandas().to_csv(tmp_path / "m.csv", index=False)
    found = modelrank.rank(frame, tmp_path / "m.csv", columns={"model_id": ["model_id", "alpha", "scaled"]})
    assert ranking(found) == ["m1/1/true", "m0/0.5/true"]


def test_a_time_slot_is_no_time_with_a_zone():
    slots = ["2026-01-01 22:00-23:00", "2026-01-02 10:00-11:00"]
    frame = LINE.with_columns(slot=pl.Series(slots * (N // 2)), family=pl.lit("gaussian")).drop("leverage")
    assert modelrank.rank(frame, by="slot").winners["slot"].to_list() == slots


def test_versions_of_one_table_stay_two_segments_whatever_their_candidates():
    frame = pl.concat(part.with_columns(v=pl.lit(v)) for part, v in ((LINE, "1.1"), (MEAN, "1.10")))
    assert modelrank.rank(frame, by="v").winners["v"].to_list() == ["1.1", "1.10"]
