"""The small tables that are made from the leaders' rows."""

import polars as pl

_CANDIDATE = {"segment": pl.String, "model_id": pl.String}
_MEANS = dict.fromkeys(("weight", "actual", "expected", "std_error"), pl.Float64)

DIAGNOSTICS = {
    "residual_bins": {
        **_CANDIDATE,
        **dict.fromkeys(("fitted_low", "fitted_high", "residual_low", "residual_high"), pl.Float64),
        "n_rows": pl.Int64,
    },
    "lift": {**_CANDIDATE, "band": pl.Int64, **_MEANS, "n_rows": pl.Int64, "coverage": pl.Float64},
    "double_lift": {
        "segment": pl.String,
        "band": pl.Int64,
        "weight": pl.Float64,
        "actual": pl.Float64,
        "model_id": pl.String,
        "expected": pl.Float64,
        "rival_id": pl.String,
        "rival_expected": pl.Float64,
        "n_rows": pl.Int64,
    },
    "slices": {
        **_CANDIDATE,
        "slice": pl.String,
        "level": pl.String,
        **_MEANS,
        "deviance": pl.Float64,
        "n_rows": pl.Int64,
        "coverage": pl.Float64,
        "level_number": pl.Int64,
    },
}
"""The columns of each."""
