"""Finds the gaussian fits of the logarithm of another fit's response, which are lognormal fits of that response."""

import math

import polars as pl

_ROW = ("split", "row_id")
_N_PROBES = 32
_SLACK = 1e-12
_UNITS = (1.0, math.log(10), math.log(2))
"""What turns log, log10 and log2 into natural logarithms."""


def unlogged(frames: list[pl.DataFrame]) -> list[pl.DataFrame]:
    found = list(frames)
    for position, sources in _likely_sources(frames).items():
        for source, unit in sources:
            lognormal = _as_fit_of(frames[position], frames[source], unit)
            if lognormal is not None:
                found[position] = lognormal
                break
    return found


def _likely_sources(frames: list[pl.DataFrame]) -> dict[int, list[tuple[int, float]]]:
    """For a gaussian fit, the fits whose log y matches most of a few of its rows. One join saves trying each pair."""
    probes = [
        frame.gather_every(max(frame.height // _N_PROBES, 1)).select(
            *_ROW, key=pl.col("y") * unit, fit=position, unit=unit
        )
        for position, frame in enumerate(frames)
        if frame["family"][0] == "gaussian"
        for unit in _UNITS
    ]
    if not probes:
        return {}
    logarithms = [
        frames[position].select(*_ROW, key=pl.col("y").log(), source=position)
        for position in _positive_responses(frames)
    ]
    if not logarithms:
        return {}
    matches = pl.concat(probes).join(pl.concat(logarithms), on=[*_ROW, pl.col("key").cast(pl.Float32)])
    counts = matches.group_by("fit", "source", "unit").len()
    best = counts.filter(pl.col("len") == pl.col("len").max().over("fit"))
    return best.select("fit", "source", "unit").sort("source", "unit").rows_by_key("fit")


def _positive_responses(frames: list[pl.DataFrame]) -> list[int]:
    """The position of one fit for each distinct response that has a logarithm."""
    positions = {
        frame.select(*_ROW, "y").hash_rows().sum(): position
        for position, frame in enumerate(frames)
        if (frame["y"] > 0).all()
    }
    return list(positions.values())


def _as_fit_of(frame: pl.DataFrame, source: pl.DataFrame, unit: float) -> pl.DataFrame | None:
    """None, unless the frame's y is the logarithm of the source's on all rows that they share."""
    frame = frame.with_columns(pl.col("y", "fitted") * unit)
    both = frame.join(source.select(*_ROW, plain="y"), on=_ROW, how="left", maintain_order="left")
    plain = both["plain"]
    if plain.count() < 2 or not plain.log().is_close(frame["y"], rel_tol=_SLACK, abs_tol=_SLACK).all():
        return None
    if "log_lik" in frame.columns:
        jacobian = (pl.col("y") + math.log(unit)).filter(split="train").sum()
        frame = frame.with_columns(pl.col("log_lik") - jacobian)
    return frame.with_columns(
        y=plain.fill_null(frame["y"].exp()),
        fitted=pl.col("fitted").exp(),
        response=pl.lit(source["response"][0], pl.String),
        family=pl.lit("lognormal"),
    )
