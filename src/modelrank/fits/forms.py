"""Turns each fit's link and offset into the table's `model_form` and exposure."""

import zlib

import polars as pl

from modelrank.model.families import read_family

_EXPOSURE = "(exposure)"  # this name needs no mapping
_USUAL_LINKS = {"squared": "Identity", "binomial": "Logit"}


def with_forms(frames: list[pl.DataFrame]) -> list[pl.DataFrame]:
    """An offset that all fits share under a log link scales the null model. Any other is part of one fit's form."""
    offsets = [_first_alike(frame, frames) for frame in frames]
    is_exposure = all(
        offset is offsets[0] is not None and frame["link"][0] == "Log"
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


def _first_alike(frame: pl.DataFrame, frames: list[pl.DataFrame]) -> pl.DataFrame | None:
    """The first fit with this one's offset on the rows that they share."""
    others = (other for other in frames if "offset" in other.columns and "offset" in frame.columns)
    alike = (each for each in others if _on_rows(frame, each).is_close(frame["offset"], abs_tol=1e-8).all())
    return next(alike, None)


def _on_rows(frame: pl.DataFrame, other: pl.DataFrame) -> pl.Series:
    return frame.select("row_id").join(other["row_id", "offset"], "row_id", "left", maintain_order="left")["offset"]
