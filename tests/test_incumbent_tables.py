"""A whole selection table may stand for the incumbents, however its `selected` column was saved."""

import polars as pl
import pytest

import modelrank

ROWS = pl.DataFrame({"row_id": range(40), "y": [1.0, 2.0, 4.0, 7.0, 3.0] * 8})
FITS = pl.concat(ROWS.with_columns(model_id=pl.lit(name), fitted=value) for name, value in {"a": 3.0, "b": 3.1}.items())


def chosen(tmp_path, no, yes):
    path = tmp_path / "last.csv"
    path.write_text(f"segment,model_id,selected\n,a,{yes}\n,b,{no}\n")
    return modelrank.rank(FITS, out_of_sample=True, choose="incumbent", incumbents=path).winners["model_id"].item()


@pytest.mark.parametrize(("no", "yes"), [("false", "true"), ("FALSE", "TRUE"), ("0", "1"), ("", "yes"), ("f", " t")])
def test_each_way_to_write_yes(tmp_path, no, yes):
    assert chosen(tmp_path, no, yes) == "a"


def test_another_word_is_an_error(tmp_path):
    with pytest.raises(modelrank.InputError, match="selected is 'wahr'"):
        chosen(tmp_path, "false", "WAHR")
