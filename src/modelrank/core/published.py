"""The columns of the tables that a run stores. Readers need them too, so this module does without Pandera.

A column or a table can be added without a new stored format: in a run that lacks it, it reads as null, or as empty.
"""

from collections.abc import Mapping

import polars as pl

from modelrank.core.applied import APPLIED_COLUMNS
from modelrank.core.diagnostics import DIAGNOSTICS
from modelrank.core.result import COVERAGE_COLUMNS, HORIZONS_COLUMNS, YARDSTICK_COLUMNS
from modelrank.stats.figures import FIGURES

Types = Mapping[str, pl.DataType | type[pl.DataType]]

_TEXTS = pl.List(pl.String)

STAMP: Types = {"run_id": pl.String, "as_of": pl.Datetime("us", "UTC")}

SELECTION_COLUMNS: Types = {
    "segment": pl.String,
    "model_id": pl.String,
    "rank": pl.Int64,
    "selected": pl.Boolean,
    "ranked_by": pl.String,
    "delta": pl.Float64,
    **{name: figure.dtype for name, figure in FIGURES.items() if figure.is_published},
    "contender": pl.Boolean,
    "p_worse": pl.Float64,
    "nested_f": pl.Float64,
    "nested_pvalue": pl.Float64,
    "p_behind": pl.Float64,
    "skill": pl.Float64,
    "skill_low": pl.Float64,
    "skill_high": pl.Float64,
    "final_skill": pl.Float64,
    "blend_weight": pl.Float64,
    "gini": pl.Float64,
    "reason": pl.String,
    "family": pl.String,
    "loss": pl.String,
    "terms": _TEXTS,
    "flags": _TEXTS,
}

DETAILS_COLUMNS: Types = {
    "segment": pl.String,
    "model_id": pl.String,
    "explained": pl.Float64,
    "total": pl.Float64,
    "gap": pl.Float64,
    "gap_margin": pl.Float64,
    "rounding_loss": pl.Float64,
    "event_dispersion": pl.Float64,
    "total_miss": pl.Float64,
    "final_total_miss": pl.Float64,
    "best_on": _TEXTS,
    "p_behind_selected": pl.Float64,
    "p_ahead_of_selected": pl.Float64,
    "is_clearly_behind_selected": pl.Boolean,
    "is_clearly_ahead_of_selected": pl.Boolean,
    "is_negligibly_worse": pl.Boolean,
    "null_pvalue": pl.Float64,
    "is_about_zero": pl.Boolean,
    "size_criterion": pl.String,
    "size_score": pl.Float64,
    "size_order": pl.Int64,
    "compares_holdout": pl.Boolean,
    "is_backtest": pl.Boolean,
    "holdout_size": pl.Float64,
    "holdout_error": pl.Float64,
    "train_weight": pl.Float64,
    "holdout_weight": pl.Float64,
    "final_weight": pl.Float64,
    "quantiles": pl.String,
    "log_variance": pl.Float64,
}

WINNERS_COLUMNS: Types = {
    "run_id": pl.String,
    "segment": pl.String,
    "model_id": pl.String,
    "reason": pl.String,
    "yardstick": pl.String,
    "mean_loss": pl.Float64,
    "previous_model_id": pl.String,
    "previous_may_stay": pl.Boolean,
    "previous_margin": pl.Float64,
    "previous_p_behind": pl.Float64,
    "previous_p_ahead": pl.Float64,
    "previous_is_clearly_behind": pl.Boolean,
    "previous_is_clearly_ahead": pl.Boolean,
}

# A winner's yardstick is its criterion, its loss and any quantiles, with spaces between them.
LOSS_OF_A_WINNER = pl.col("yardstick").str.extract(r" (\S+)")
LOSS_AND_QUANTILES = pl.col("yardstick").str.extract(r" (.+)")

VIOLATIONS_COLUMNS: Types = {
    "segment": pl.String,
    "model_id": pl.String,
    "rule": pl.String,
    "n_rows": pl.Int64,
    "examples": _TEXTS,
    "message": pl.String,
}

STORED_COLUMNS: dict[str, Types] = {
    "selection": {**SELECTION_COLUMNS, **STAMP},
    "winners": WINNERS_COLUMNS,
    "violations": {**VIOLATIONS_COLUMNS, **STAMP},
    "details": DETAILS_COLUMNS,
    "yardsticks": YARDSTICK_COLUMNS,
    "horizons": HORIZONS_COLUMNS,
    "coverage": COVERAGE_COLUMNS,
    "predictions": APPLIED_COLUMNS,
    **DIAGNOSTICS,
}
