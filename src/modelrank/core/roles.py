"""The roles that columns play, one entry each, and the fields that hold them once they are read."""

import re
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from functools import lru_cache
from typing import Literal

from modelrank.core.limits import LARGEST_VALUE


@dataclass(frozen=True)
class Shared:
    """A value that all candidates must have alike on each row."""

    least: float
    rule: str
    """The rule that a candidate breaks if its value differs."""
    if_differs: str
    out_of_range: str
    """Words for the finite values that it must not be."""
    if_invalid: str


@dataclass(frozen=True)
class Role:
    kind: Literal["id", "time", "value", "fact", "sum", "criterion"]
    """A value is a number on each row, and a fact is about a model. Only summary tables have sums and criteria."""
    _: KW_ONLY
    also_called: tuple[str, ...] = ()
    takes_several: bool = False
    is_only_in: Literal["long", "wide"] | None = None
    is_number: bool = False
    needs_mapping: bool = False
    """Its own name does not give a column this role, since that name often means something else."""
    is_in_every_table: bool = False
    """Once it is mapped. Other roles may be absent from some of an input's tables."""
    might_be_called: tuple[str, ...] = ()
    """A value of such a name must be mapped, or the role switched off."""
    if_unclear: str = ""
    """What to say of such a {name}, up to the advice to switch the role off."""
    shared: Shared | None = None


_TIME = Role("time", needs_mapping=True, is_in_every_table=True)
_COUNT = Role("fact", is_number=True)

ROLES = {
    "model_id": Role("id", takes_several=True, is_only_in="long", is_in_every_table=True),
    "candidates": Role("id", takes_several=True, is_only_in="wide", is_number=True, is_in_every_table=True),
    "row_id": Role("id", also_called=(".rownames",), takes_several=True, is_in_every_table=True),
    "date": _TIME,
    "horizon": _TIME,
    "origin": _TIME,
    "y": Role(
        "value",
        shared=Shared(
            -LARGEST_VALUE,
            "response_differs",
            "Candidates must model the same response on the same scale. Transform fitted values back, "
            "check the row ids, and export at full precision. A GLM's residuals do not rebuild y, so give y itself.",
            "",
            "Fill in the actual values. Only a hold-out row may lack its y, and then for every candidate.",
        ),
    ),
    "fitted": Role("value", also_called=(".fitted",), is_only_in="long"),
    "residual": Role("value", also_called=(".resid",), is_only_in="long"),
    "leverage": Role("value", also_called=(".hat",), is_only_in="long"),
    "sample_weight": Role(
        "value",
        also_called=("(weights)",),
        might_be_called=("weight", "weights"),
        if_unclear="which could be a predictor or the fit's weights. "
        "Map sample_weight to {name} if the fits were weighted by it, or else",
        shared=Shared(
            0.0,
            "weights_differ",
            "Fit all candidates with the same weights. A table without the column has weights of 1.",
            "negative, ",
            "Weights are 0 or more, and 1 for an unweighted fit.",
        ),
    ),
    "exposure": Role(
        "value",
        also_called=("(exposure)",),
        needs_mapping=True,
        is_in_every_table=True,
        might_be_called=("exposure",),
        if_unclear="whose part is unclear. If y is a total over it, such as claims, map exposure to {name}. If y is a "
        "rate, map sample_weight to it. Under the Poisson loss both give the same deviance. Under any other, such as "
        "Tweedie, they weigh the rows differently and can choose another model, so give y as the models were fitted. "
        "Otherwise",
        shared=Shared(
            1 / LARGEST_VALUE,
            "exposure_differs",
            "Fit all candidates with the same exposure.",
            "0, negative, ",
            "Exposure is above 0, and not its logarithm. Remove rows without any before fitting.",
        ),
    ),
    "quantile": Role("id", also_called=("quantile_level", "output_type_id"), is_number=True),
    "split": Role("id"),
    "cluster": Role("id", needs_mapping=True, is_in_every_table=True),
    "n_predictors": _COUNT,
    "n_continuous": _COUNT,
    **dict.fromkeys(("factor_levels", "has_intercept", "response", "terms", "model_form", "family"), Role("fact")),
    "log_lik": _COUNT,
    "n_parameters": _COUNT,
    **dict.fromkeys(("n", "rss", "tss"), Role("sum")),
    "r2": Role("sum", also_called=("R²",)),
    **dict.fromkeys(("aic", "aicc", "bic"), Role("criterion")),
}


def roles_that(holds: Callable[[Role], bool]) -> tuple[str, ...]:
    return tuple(name for name, role in ROLES.items() if holds(role))


FIT_ROLES = ("y", "fitted", "residual")
SHARED_VALUES = {name: role.shared for name, role in ROLES.items() if role.shared}
VALUE_ROLES = roles_that(lambda role: role.kind == "value")
TIME_ROLES = roles_that(lambda role: role.kind == "time")
MODEL_ROLES = roles_that(lambda role: role.kind == "fact")
SUMMARY_ROLES = roles_that(lambda role: role.kind == "sum")
STATED_CRITERIA = roles_that(lambda role: role.kind == "criterion")
COMPOSITE_ROLES = roles_that(lambda role: role.takes_several)
RESIDUAL_ROLES = roles_that(lambda role: role.kind not in ("sum", "criterion"))
NUMBER_ROLES = roles_that(lambda role: role.is_number or role.kind in ("value", "sum", "criterion"))
LABEL_ROLES = ("model_id", "by")
ID_ROLES = ("by", "slices", *roles_that(lambda role: role.kind == "id" and not role.is_number))

MEDIAN = 0.5
"""The level of a point forecast too."""
LEVEL_DECIMALS = 6  # so that a level is the same as a Float32, and as the sum of a sequence

LACKS = {"lacks_y": "y", "lacks_residual": "residual"}
"""Labels that say of each row whether it is without that value."""

TABLE_NAME = "\0table"
POSITION = "\0position"
"""Two columns that no table stores: the name of each row's file or frame, and the row's number."""

ROW_NUMBER_HEADERS = ("column1", "unnamed:0", "...1")
"""What readers call a first column that has no header."""

TOTAL_WORDS = ("total", "totals", "grand total", "subtotal", "sum", "all", "summe", "gesamt")


@lru_cache(maxsize=1 << 16)
def folded(header: str) -> str:
    return re.sub(r"[\s_-]+", "", header).casefold()


def usual_names(role: str) -> set[str]:
    """Those by which a column gets this role without being mapped."""
    own = () if ROLES[role].needs_mapping else (role,)
    return set(map(folded, (*own, *ROLES[role].also_called)))


def field_names(role: str, count: int) -> list[str]:
    """The fields of a role that may take several columns."""
    return [f"{role}:{position}" for position in range(count)]


def role_of(field: str) -> str:
    return field.partition(":")[0]
