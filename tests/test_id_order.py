"""The natural order of text ids, by which rows are cut into blocks."""

import polars as pl
import pytest

from modelrank.read.ids.order import sort_keys


@pytest.mark.parametrize(
    "in_order",
    [["12/30/98", "12/31/99", "01/01/00", "01/02/26"], ["30.12.98", "31.12.99", "01.01.00"], ["31-Dec-99", "1-Jan-00"]],
)
def test_short_years_run_on_across_2000(in_order):
    ids = pl.Series("id", in_order[::-1])
    keys = sort_keys(ids, pl.zeros(len(ids), pl.Int64, eager=True))
    assert ids.to_frame().sort([pl.lit(key) for key in keys])["id"].to_list() == in_order
