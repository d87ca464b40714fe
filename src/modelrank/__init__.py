"""Check that candidate regressions are comparable, rank them, and publish the ranking for SQL."""

from importlib import import_module
from typing import TYPE_CHECKING

from modelrank.core.errors import ConfigError, ContractError, InputError, ModelrankError, PublishError
from modelrank.core.version import VERSION

if TYPE_CHECKING:
    from modelrank import schemas
    from modelrank.api import rank, rank_summaries
    from modelrank.fits.table import residual_table
    from modelrank.job.run import run
    from modelrank.selection import Selection
    from modelrank.store.views import connect
    from modelrank.use.apply import apply
    from modelrank.use.outcomes import outcomes

__version__ = VERSION
__all__ = [
    "ConfigError",
    "ContractError",
    "InputError",
    "ModelrankError",
    "PublishError",
    "Selection",
    "apply",
    "connect",
    "outcomes",
    "rank",
    "rank_summaries",
    "residual_table",
    "run",
    "schemas",
]

# Loaded on first use, so that a query or a cluster worker does not import Pandera and SciPy.
_HOMES = {
    "Selection": "selection",
    "apply": "use.apply",
    "connect": "store.views",
    "outcomes": "use.outcomes",
    "rank": "api",
    "rank_summaries": "api",
    "residual_table": "fits.table",
    "run": "job.run",
}


def __getattr__(name: str) -> object:
    if name == "schemas":
        return import_module("modelrank.schemas")
    if name not in _HOMES:
        raise AttributeError(f"module 'modelrank' has no attribute {name!r}")
    return getattr(import_module(f"modelrank.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
