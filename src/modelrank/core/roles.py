"""The roles that columns play, and the fields that hold them once they are read."""

import re
from functools import lru_cache

FIT_ROLES = ("y", "fitted", "residual")
SHARED_VALUES = ("y", "sample_weight", "exposure")
VALUE_ROLES = (*FIT_ROLES, "leverage", "sample_weight", "exposure")
MODEL_ROLES = (
    "n_predictors",
    "n_continuous",
    "factor_levels",
    "has_intercept",
    "response",
    "terms",
    "model_form",
    "family",
    "log_lik",
    "n_parameters",
)
SUMMARY_ROLES = ("n", "rss", "tss", "r2")
STATED_CRITERIA = ("aic", "aicc", "bic")
COMPOSITE_ROLES = ("model_id", "row_id", "candidates")
LABEL_ROLES = ("model_id", "by")
ID_ROLES = ("model_id", "row_id", "by", "cluster", "split", "slices")
RESIDUAL_ROLES = (*COMPOSITE_ROLES, *VALUE_ROLES, "split", "cluster", *MODEL_ROLES)
ROLES = (*RESIDUAL_ROLES, *SUMMARY_ROLES, *STATED_CRITERIA)
NUMBER_ROLES = (
    *VALUE_ROLES,
    *SUMMARY_ROLES,
    *STATED_CRITERIA,
    "candidates",
    "n_predictors",
    "n_continuous",
    "log_lik",
    "n_parameters",
)

ORIGIN = "\0origin"
POSITION = "\0position"
"""Two columns that no table stores: the name of each row's file or frame, and the row's number."""

ROW_NUMBER_HEADERS = ("column1", "unnamed:0", "...1")
"""What readers call a first column that has no header."""

TOTAL_WORDS = ("total", "totals", "grand total", "subtotal", "sum", "all", "summe", "gesamt")

_ALSO_KNOWN_AS = {
    "row_id": ".rownames",
    "fitted": ".fitted",
    "residual": ".resid",
    "leverage": ".hat",
    "sample_weight": "(weights)",
    "exposure": "(exposure)",
    "r2": "R²",
}


@lru_cache(maxsize=1 << 16)
def folded(header: str) -> str:
    return re.sub(r"[\s_-]+", "", header).casefold()


def usual_names(role: str) -> set[str]:
    return {folded(role), folded(_ALSO_KNOWN_AS.get(role, role))}


def field_names(role: str, count: int) -> list[str]:
    """The fields of a role that may take several columns."""
    return [f"{role}:{position}" for position in range(count)]


def role_of(field: str) -> str:
    return field.partition(":")[0]
