"""What is known of one fitted model, whatever its kind."""

from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from modelrank.stats.families import Family

Floats = NDArray[np.float64]


@dataclass(frozen=True)
class Rows:
    y: Floats
    fitted: Floats
    weights: Floats | None = None
    offset: Floats | None = None
    """On the scale of the link, with the logarithm of any exposure."""
    leverage: Floats | None = None


@dataclass(frozen=True)
class Fit:
    rows: Rows
    family: Family
    _: KW_ONLY
    n_coefficients: int
    link: str
    predict: Callable[[Any], Floats]
    """The fitted values of some `NewRows`."""
    traits: tuple[str, ...] = ()
    """What else sets it apart from fits with the same terms and link."""
    declares: Mapping[str, float] = field(default_factory=dict)
    """The fitter's own `log_lik` and `n_parameters`, where the family would give others."""


def floats(values: Any) -> Floats:
    return np.asarray(values, dtype=np.float64)


def basis_of(design: Floats) -> Floats:
    """Orthonormal columns that span a design. They give both its rank and its hat values."""
    scaled = design / np.maximum(np.linalg.norm(design, axis=0), np.finfo(np.float64).tiny)
    return np.linalg.svd(scaled, full_matrices=False)[0][:, : np.linalg.matrix_rank(scaled)]


def hat_values(basis: Floats) -> Floats:
    return floats(np.einsum("ij,ij->i", basis, basis))


def offset_of(model: Any) -> Floats | None:
    """statsmodels keeps the logarithm of an exposure."""
    parts = [getattr(model, "offset", None), getattr(model, "exposure", None)]
    given = [np.broadcast_to(floats(part), model.endog.shape) for part in parts if part is not None]
    return np.sum(given, axis=0) if given else None
