"""The natural order of text ids, by which rows are cut into blocks."""

import polars as pl
import pytest

from modelrank.read.ids.order import are_times, as_times, sort_keys


@pytest.mark.parametrize(
    "in_order",
    [["12/30/98", "12/31/99", "01/01/00", "01/02/26"], ["30.12.98", "31.12.99", "01.01.00"], ["31-Dec-99", "1-Jan-00"]],
)
def test_short_years_run_on_across_2000(in_order):
    ids = pl.Series("id", in_order[::-1])
    keys = sort_keys(ids, pl.zeros(len(ids), pl.Int64, eager=True))
    assert ids.to_frame().sort([pl.lit(key) for key in keys])["id"].to_list() == in_order


@pytest.mark.parametrize(
    ("ids", "starts"),
    [
        (["2019 Dec", "2020 Jan", "2020 Feb"], ["2019-12-01", "2020-01-01", "2020-02-01"]),
        (["December 2019", "January 2020", "February 2020"], ["2019-12-01", "2020-01-01", "2020-02-01"]),
        (["2019 Q4", "2020 Q1", "2020 Q2"], ["2019-10-01", "2020-01-01", "2020-04-01"]),
        (["2019 W52", "2020 W01", "2020 W02"], ["2019-12-23", "2019-12-30", "2020-01-06"]),
    ],
)
def test_periods_as_tsibble_writes_them_are_times(ids, starts):
    ids = pl.Series("id", ids)
    owners = pl.zeros(len(ids), pl.Int64, eager=True)
    assert are_times(ids).all()
    assert as_times(ids, owners).to_list() == pl.Series(starts).str.to_date().dt.epoch("ms").to_list()
    assert ids.to_frame().sort([pl.lit(key) for key in sort_keys(ids, owners)])["id"].equals(ids)
