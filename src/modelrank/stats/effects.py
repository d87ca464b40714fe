"""Splits values by segment and model into what is due to each, where not every segment has every model."""

import numpy as np
from numpy.typing import NDArray

_Floats = NDArray[np.float64]
_Numbers = NDArray[np.int64]

_MOST_ROUNDS = 50
_SETTLED = 1e-14


def model_effects(values: _Floats, segments: _Numbers, models: _Numbers, n_models: int = 0) -> _Floats:
    """By model number, the least-squares fit of the values by segment and model.

    Where every segment has every model, the first round finds it: each model's mean. Elsewhere a mean would flatter
    the models that happen to meet weak rivals.
    """
    values = centred(values, segments)
    effects = means(values, models, n_models)
    for _ in range(_MOST_ROUNDS):
        step = means(values - centred(effects[models], segments), models, n_models)
        if np.abs(step).max() < _SETTLED:
            break
        effects += step
    return effects


def centred(values: _Floats, numbers: _Numbers) -> _Floats:
    return values - means(values, numbers)[numbers]


def means(values: _Floats, numbers: _Numbers, length: int = 0) -> _Floats:
    """By number, and 0 for a number without values. NumPy adds in a fixed order, which Polars does not."""
    found: _Floats = np.bincount(numbers, values, length) / np.bincount(numbers, minlength=length).clip(1)
    return found
