"""A sign that is judged from the rows shows in about one honest segment of a hundred, and must not stop a large run."""

import polars as pl

_LEAST_SHARE = 0.05


def is_no_fluke(has_sign: pl.Expr, least_share: float = _LEAST_SHARE) -> pl.Expr:
    """A faulty export leaves its sign in many of a model's segments. By default, one of up to 20 is enough."""
    return has_sign & (has_sign.mean().over("model_id") >= least_share)
