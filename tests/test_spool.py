"""What is kept of a stream comes back as it was, from memory, from the disk and in another process."""

import datetime
import pickle

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from modelrank.core.tuning import Tuning
from modelrank.read.fingerprints import of_rows
from modelrank.read.formats.spool import Spool
from modelrank.read.formats.table import ALL_ROWS, FramePiece, Handles

N_ROWS = 300
NUMBERS = pl.Series(np.random.default_rng(0).integers(-99, 99, N_ROWS))
ROWS = pl.DataFrame(
    {
        **{str(dtype): NUMBERS.cast(dtype) for dtype in (pl.Float64, pl.Float32, pl.Int64, pl.Int32, pl.Int128)},
        "special": [0.0, -0.0, np.nan, np.inf, 5e-324] * 60,
        "one number": 7,
        "zeros": [0.0, -0.0, 0.0] * 100,
        "gaps": [1.5, None, np.nan] * 100,
        "repeats": [text for text in ("a", None, "", "é" * 20, "a", None) for _ in range(50)],
        "no text": pl.Series([None] * N_ROWS, dtype=pl.String),
        "text": NUMBERS.cast(pl.String),
        "category": NUMBERS.cast(pl.String).cast(pl.Categorical),
        "day": datetime.date(2026, 1, 1),
    }
)


def spooled(**tuning):
    return Spool(Tuning(**tuning)).pieces(ROWS.iter_slices(70))


def rows_of(pieces):
    decoded = [piece.read(ROWS.columns, Handles()) for piece in pieces]
    return pl.concat(pl.DataFrame({name: column.at(ALL_ROWS) for name, column in each.items()}) for each in decoded)


@pytest.mark.parametrize("spool_bytes", [0, 3000, 10**6])
@pytest.mark.parametrize("piece_rows", [130, 299])
def test_rows_come_back_as_they_were(spool_bytes, piece_rows):
    assert_frame_equal(rows_of(spooled(spool_bytes=spool_bytes, piece_rows=piece_rows)), ROWS, check_exact=True)


def test_a_zero_keeps_its_sign():
    assert np.array_equal(1 / rows_of(spooled(piece_rows=150))["zeros"], 1 / ROWS["zeros"])


def test_rows_on_the_disk_travel_with_their_piece():
    assert_frame_equal(rows_of(pickle.loads(pickle.dumps(spooled(spool_bytes=0)))), ROWS, check_exact=True)


def test_a_text_that_returns_has_its_earlier_code():
    (piece,) = spooled()
    assert len(set(piece.read(["repeats"], Handles())["repeats"].codes)) == 4


def test_the_fingerprint_is_that_of_the_frame():
    assert of_rows(spooled(piece_rows=130), ROWS.columns) == of_rows([FramePiece(N_ROWS, ROWS)], ROWS.columns)
