"""The losses on which candidates are scored. Each is the loss of one row, as a Polars expression."""

from collections.abc import Callable
from dataclasses import dataclass

import polars as pl


@dataclass(frozen=True)
class Loss:
    name: str
    of_row: Callable[[pl.Expr, pl.Expr, pl.Expr], pl.Expr]
    """From y, the fitted value and the error, which may have more digits than their difference."""


SQUARED = Loss("squared", lambda y, fitted, error: error * error)
