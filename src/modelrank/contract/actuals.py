"""The rules on the actuals from which MASE and RMSSE take their scales."""

import logging

import polars as pl

from modelrank.contract.rules import Breach, Rulebook
from modelrank.core.errors import ConfigError
from modelrank.core.ordering import beside
from modelrank.core.tables import StepTable, optional
from modelrank.core.text import listed, plural
from modelrank.read.binding import Binding

log = logging.getLogger(__name__)


class _Past(StepTable):
    """Each fault has the date of its first row."""

    segment: pl.String
    model_id: pl.String = optional()
    unread_date: pl.String = optional()
    repeated_date: pl.String = optional()
    invalid_y: pl.String = optional()


def _breach(rule: str, fault: str, problem: str, remedy: str) -> Breach:
    return Breach(rule, (pl.col(fault) != "").fill_null(False), pl.format(problem, fault), remedy)


_PASTS = Rulebook(
    _Past,
    [
        Breach(
            "invalid_value",
            pl.col("unread_date").eq_missing(""),
            pl.lit("the actuals have a row without a date"),
            "Give it its date, or remove it.",
        ),
        _breach(
            "invalid_value",
            "unread_date",
            "the actuals have the date '{}', which cannot be placed among those of the residual table",
            "Give both tables dates, as in 2026-01-31, or both numbers.",
        ),
        _breach(
            "duplicate_rows",
            "repeated_date",
            "the actuals repeat the date {}",
            "A segment is one series. Keep one row for each date, or add the column that tells series apart to by.",
        ),
        _breach(
            "invalid_value", "invalid_y", "the actuals have an infinite y on {}", "Leave it empty if it is unknown."
        ),
    ],
)


def date_column(candidates: pl.DataFrame, binding: Binding) -> str:
    """The name that the residual table has for its dates."""
    names = set(candidates["date"].drop_nulls().unique())
    if not names and binding.plain_date and candidates["first_date"].count():
        return binding.columns[binding.plain_date]
    if len(names) != 1:
        raise ConfigError("actuals need hold-out rows with dates, to know where each series' past ends. Map date.")
    return str(names.pop())


def past_violations(pasts: pl.DataFrame) -> pl.DataFrame:
    return _PASTS.violations(pasts.with_columns(model_id=None))


def with_scales(candidates: pl.DataFrame, pasts: pl.DataFrame, violations: pl.DataFrame) -> pl.DataFrame:
    """A segment whose actuals are at fault has none."""
    sound = pasts.join(violations, on="segment", how="anti").select("segment", "past_scale", "past_root_scale")
    scaled = beside(candidates, sound, ["segment"])
    lacking = scaled["segment"].filter(scaled["past_scale"].is_null()).unique(maintain_order=True)
    if len(lacking) > violations["segment"].n_unique():
        log.warning(
            "The actuals have no two rows a season apart before the judged dates of %s: %s. MASE is null there.",
            plural(len(lacking), "segment"),
            listed(lacking, 3),
        )
    return scaled
