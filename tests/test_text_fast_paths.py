"""Clean text is read with less work. Seeded files hold that way to the one that searches every cell."""

import random

import polars as pl
import pytest

import modelrank
from modelrank.core.files import File
from modelrank.core.tuning import Tuning
from modelrank.read.formats import delimited
from modelrank.read.formats.numbers import NO_VALUE
from modelrank.read.formats.spool import Spool
from modelrank.read.formats.table import ALL_ROWS, Handles
from modelrank.read.formats.text import TextTable
from modelrank.read.ids.convert import as_text

ROLES = {"model_id": "model_id", "row_id": "row_id", "y": "y", "a": "candidates", "age": "slices"}
ODD_IDS = ["007", "+7", "-0", "7.0", " 7", "0x10", "1e+05", "9223372036854775808", "x", "Total", "é", "m0 "]
ODD_NUMBERS = [" 1.5", "1.5\t", "\u00a02", '"1,5"', '"1,500"', "64%", "(2)", "−1", "nan", "-inf", "nan(1)", "1e400"]
ODD_MARKS = ["1.500", "1.5", '"1.234,5"', '"1,5E-3"', '",5"', "1 000"]
ODD_CELLS = [*NO_VALUE, *ODD_IDS, *ODD_NUMBERS, *ODD_MARKS, " ", '""', '"a\nb"', '"a\rb"', '"open', '"3"']
BLANKS = ["", " ", "\t", "\u00a0", "\u2003", '""', "\x0c"]


def seeded_text(seed):
    """A clean table with up to three oddities."""
    rng = random.Random(seed)
    rows = [[f"m{row // 20}", str(row % 20), repr(rng.gauss(0, 9)), str(row), "30", "note"] for row in range(40)]
    separator = rng.choices([",", "|", ", ", ";"], weights=[4, 1, 1, 3])[0]
    if separator in "|;" and rng.random() < 0.7:
        for row in rows:
            row[2] = row[2].replace(".", ",")
    for _ in range(rng.randrange(4)):
        place = rng.randrange(40)
        oddity = rng.choices(["cell", "blank", "ragged", "total"], weights=[12, 4, 1, 1])[0]
        if oddity == "cell":
            rows[place][rng.randrange(5)] = rng.choice(ODD_CELLS)
        elif oddity == "blank":
            rows.insert(place, [rng.choice(BLANKS)] * 6)
        elif oddity == "ragged":
            rows[place].pop()
        else:
            rows.append(["Total", "", "1", "1", "", ""])
    return rng.choice(["\n", "\r\n"]).join(separator.join(row) for row in [[*ROLES, "remark"], *rows])


def outcome(path, fast_paths):
    """The types and the cells, or else the error."""
    spool = Spool(Tuning(piece_rows=32, fast_paths=fast_paths))
    try:
        dtypes, pieces = TextTable(File(str(path), path.stat().st_size, 0), {"rowid"}, (), spool).load(ROLES)
    except modelrank.InputError as error:
        return str(error)
    decoded = [piece.read(ROLES, Handles()) for piece in pieces]
    cells = [{name: column.at(ALL_ROWS) for name, column in columns.items()} for columns in decoded]
    return dtypes, [{**each, "row_id": as_text(each["row_id"])} for each in cells]


def spelled_out(found):
    if isinstance(found, str):
        return found
    dtypes, cells = found
    return dtypes, [repr(values.to_list()) for each in cells for values in each.values()]


@pytest.mark.parametrize("seed", range(100))
def test_fast_paths_change_no_cell_type_or_error(tmp_path, monkeypatch, seed):
    monkeypatch.setattr(delimited, "_BATCH_BYTES", 600)
    path = tmp_path / "r.csv"
    path.write_bytes(seeded_text(seed).encode())
    assert spelled_out(outcome(path, fast_paths=True)) == spelled_out(outcome(path, fast_paths=False))


def test_polars_casts_nothing_that_cleaning_would_change():
    spaces = [chr(code) for code in range(0x3001) if chr(code).isspace()]
    padded = [text for space in spaces for text in (f"{space}1", f"1{space}")]
    assert pl.Series([*NO_VALUE, *padded]).cast(pl.Float64, strict=False).count() == 0


def test_a_code_in_a_later_batch_leaves_all_ids_as_typed(tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "_BATCH_BYTES", 200)
    ids = [*map(str, range(-5, 50)), "007"]
    path = tmp_path / "r.csv"
    pl.DataFrame({**dict.fromkeys(ROLES, 1), "row_id": ids}).write_csv(path)
    _, cells = outcome(path, fast_paths=True)
    assert pl.concat(each["row_id"] for each in cells).to_list() == ids


def test_segments_stay_as_typed_where_their_column_is_also_a_row_id(tmp_path):
    for store in ("7", "007"):
        rows = {"model_id": "a", "store": store, "day": [1, 2, 3], "y": [1, 2, 4], "fitted": [1, 3, 3]}
        pl.DataFrame(rows).write_csv(tmp_path / f"{store}.csv")
    selection = modelrank.rank(tmp_path, by="Store", columns={"row_id": ["store", "day"]}, out_of_sample=True)
    assert selection.table["segment"].n_unique() == 2
