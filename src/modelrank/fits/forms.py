"""Turns each fit's link and offset into the table's `model_form` and exposure."""

import zlib
from collections.abc import Iterator
from functools import partial

import polars as pl

from modelrank.stats.families import read_family

_EXPOSURE = "(exposure)"  # this name needs no mapping
_USUAL_LINKS = {"squared": "Identity", "binomial": "Logit"}


def with_forms(frames: list[pl.DataFrame]) -> list[pl.DataFrame]:
    """An offset that all fits share under a log link scales the null model. Any other is part of one fit's form."""
    offsets = [next(filter(partial(_is_alike, frame), _rivals(frame, frames)), None) for frame in frames]
    is_exposure = all(
        offset is not None and offset is next(_rivals(frame, frames)) and frame["link"][0] == "Log"
        for frame, offset in zip(frames, offsets, strict=True)
    )
    found = []
    for frame, offset in zip(frames, offsets, strict=True):
        link, usual = frame["link"][0], _USUAL_LINKS.get(read_family(frame["family"][0]).loss.name, "Log")
        form = [f"{link} link"] * (link != usual)
        if offset is not None and is_exposure:
            frame = frame.with_columns(_on_rows(frame, offset).fill_null(frame["offset"]).exp().alias(_EXPOSURE))
        elif offset is not None:
            form.append(f"offset {zlib.crc32(offset['offset'].to_numpy().tobytes()):08x}")
        frame = frame.drop("link", "offset", strict=False)
        found.append(frame.with_columns(model_form=pl.lit(", ".join(form))) if form else frame)
    return found


def _rivals(frame: pl.DataFrame, frames: list[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """The fits with an offset on some of this one's rows, if it has one. Others belong to another segment."""
    others = (other for other in frames if "offset" in other.columns and "offset" in frame.columns)
    return (other for other in others if _on_rows(frame, other).count())


def _is_alike(frame: pl.DataFrame, other: pl.DataFrame) -> bool:
    return _on_rows(frame, other).is_close(frame["offset"], abs_tol=1e-8).all()


def _on_rows(frame: pl.DataFrame, other: pl.DataFrame) -> pl.Series:
    offsets = other["row_id", "offset"].unique("row_id", keep="first")
    return frame.select("row_id").join(offsets, "row_id", "left", maintain_order="left")["offset"]
