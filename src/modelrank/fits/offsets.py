"""Turns the fits' offsets into the table's exposure, or else into a part of each fit's `model_form`."""

import zlib

import numpy as np
import polars as pl

_EXPOSURE = "(exposure)"  # this name needs no mapping
_ROW = ("split", "row_id")
_SLACK = 1e-8


def with_offsets(frames: list[pl.DataFrame]) -> list[pl.DataFrame]:
    """An offset that all fits share under a log link scales the null model. Any other is part of one fit's form."""
    exposures = _shared_exposures(frames)
    if exposures is not None:
        return [frame.with_columns(exposure) for frame, exposure in zip(frames, exposures, strict=True)]
    named = list(frames)
    for position, name in _names(frames).items():
        named[position] = frames[position].with_columns(pl.col("model_form") + f", offset {name}")
    return named


def _shared_exposures(frames: list[pl.DataFrame]) -> list[pl.Series] | None:
    """Fits are compared row by row, so those of another segment have no say."""
    if not all("offset" in frame.columns and frame["link"][0] == "log" for frame in frames):
        return None
    stacked = pl.concat(frame.select(*_ROW, "offset", fit=position) for position, frame in enumerate(frames))
    stacked = stacked.with_columns(first=pl.col("offset").first().over(_ROW))
    if not stacked["offset"].is_close(stacked["first"], abs_tol=_SLACK).all():
        return None
    return [part["first"].exp().alias(_EXPOSURE) for part in stacked.partition_by("fit")]


def _names(frames: list[pl.DataFrame]) -> dict[int, str]:
    """A name for each offset, by the position of its fit. Offsets that differ only by rounding get one name."""
    offsets = {
        position: frame.select(*_ROW, "offset").sort(_ROW)
        for position, frame in enumerate(frames)
        if "offset" in frame.columns
    }
    names = {}
    leader = None
    for position in sorted(offsets, key=lambda position: _place(offsets[position])):
        if leader is None or not _are_alike(leader, offsets[position]):
            leader = offsets[position]
        names[position] = f"{zlib.crc32(leader['offset'].to_numpy().tobytes()):08x}"
    return names


def _place(offset: pl.DataFrame) -> tuple[float, float]:
    """Sorts offsets that are alike next to each other, so that only neighbours need to be compared."""
    direction = np.sin(np.arange(offset.height))
    return float(offset["row_id"].hash().sum()), float(direction @ offset["offset"].to_numpy())


def _are_alike(one: pl.DataFrame, other: pl.DataFrame) -> bool:
    has_same_rows = one.select(_ROW).equals(other.select(_ROW))
    return has_same_rows and one["offset"].is_close(other["offset"], abs_tol=_SLACK).all()
