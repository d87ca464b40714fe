"""A sign that is judged from the rows shows in about one honest segment of a hundred, and must not stop a large run."""

import polars as pl

_LEAST_SHARE = 0.05


def is_no_fluke(has_sign: pl.Expr, is_unmistakable: pl.Expr, least_share: float = _LEAST_SHARE) -> pl.Expr:
    """A sign counts if chance could never make it so plain, or if it shows in many of its model's segments."""
    return has_sign & (is_unmistakable.fill_null(False) | (has_sign.mean().over("model_id") >= least_share))
