"""The small tables that are made from the leaders' rows."""

from collections.abc import Mapping

import polars as pl

_CANDIDATE = {"segment": pl.String, "model_id": pl.String}
_MEANS = dict.fromkeys(("weight", "actual", "expected", "std_error"), pl.Float64)
_CURVE = pl.List(pl.Float32)
_DOUBLE_LIFT = {
    "segment": pl.String,
    "band": pl.Int64,
    "weight": pl.Float64,
    "actual": pl.Float64,
    "model_id": pl.String,
    "expected": pl.Float64,
    "rival_id": pl.String,
    "rival_expected": pl.Float64,
    "n_rows": pl.Int64,
}

DIAGNOSTICS: dict[str, Mapping[str, pl.DataType | type[pl.DataType]]] = {
    "residual_bins": {
        **_CANDIDATE,
        **dict.fromkeys(("fitted_low", "fitted_high", "residual_low", "residual_high"), pl.Float64),
        "n_rows": pl.Int64,
    },
    "lift": {
        **_CANDIDATE,
        "band": pl.Int64,
        **_MEANS,
        "n_rows": pl.Int64,
        "coverage": pl.Float64,
        "is_miss": pl.Boolean,
    },
    "double_lift": _DOUBLE_LIFT,
    # Against the leaders that are not the rival.
    "challenger_lift": _DOUBLE_LIFT,
    "slices": {
        **_CANDIDATE,
        "slice": pl.String,
        "level": pl.String,
        **_MEANS,
        "deviance": pl.Float64,
        "n_rows": pl.Int64,
        "coverage": pl.Float64,
        "level_number": pl.Int64,
        "is_miss": pl.Boolean,
    },
    # A row for each series of a backtest. Its lists have an item for each point of its chart.
    "series": {
        **_CANDIDATE,
        "date": pl.List(pl.String),
        "starts_window": pl.List(pl.Boolean),
        **dict.fromkeys(("actual", "chosen", "baseline", "low", "high"), _CURVE),
        "baseline_id": pl.String,
        **dict.fromkeys(("low_level", "high_level", "band_coverage"), pl.Float64),
    },
}
"""The columns of each."""
