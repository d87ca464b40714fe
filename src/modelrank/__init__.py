"""Check that candidate regressions are comparable, rank them, and publish the ranking for SQL."""

from importlib import import_module
from typing import TYPE_CHECKING

from modelrank.errors import ConfigError, ContractError, InputError, ModelrankError, PublishError

if TYPE_CHECKING:
    from modelrank.fits import residual_table
    from modelrank.job import run
    from modelrank.publish.views import connect
    from modelrank.selection import Selection
    from modelrank.stage import rank
    from modelrank.summaries import rank_summaries

__version__ = "0.1.0"
__all__ = [
    "ConfigError",
    "ContractError",
    "InputError",
    "ModelrankError",
    "PublishError",
    "Selection",
    "connect",
    "rank",
    "rank_summaries",
    "residual_table",
    "run",
]

# Loaded on first use, so that a query or a cluster worker does not import Pandera and SciPy.
_HOMES = {
    "Selection": "selection",
    "connect": "publish.views",
    "rank": "stage",
    "rank_summaries": "summaries",
    "residual_table": "fits",
    "run": "job",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'modelrank' has no attribute {name!r}")
    return getattr(import_module(f"modelrank.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
