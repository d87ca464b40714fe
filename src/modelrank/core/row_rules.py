"""Each way in which a row can break the contract, defined once. The scan counts them, and the contract words them.

docs/architecture.md lists the columns that a rule may read. A rule is passed over where one of them is absent.
"""

from dataclasses import KW_ONLY, dataclass, field
from functools import cached_property

import polars as pl

from modelrank.core.limits import LARGEST_VALUE
from modelrank.core.roles import SHARED_VALUES, Shared
from modelrank.stats.arithmetic import FLOAT_NOISE
from modelrank.stats.rounding import rounding_error

EXAMPLES = 5
"""How many ids of faulty rows are kept."""

_LEVERAGE_NOISE = 1e-6
_SAME_ROWS = "Candidates usually lose rows to missing predictor values. Refit them all on the same rows."
_NOT_FINITE = f"null, NaN, infinite or beyond ±{LARGEST_VALUE:.0e}"
ROW_NAMES = (
    "broom's augment leaves out the row names of a model that dropped no row: give the data row names, or an id column."
)
ON_THE_SCALE_OF_Y = (
    "Export predictions on the scale of y, offset included. R: fitted(fit), predict(fit, type = 'response') or "
    "augment(fit, type.predict = 'response'). statsmodels: fit.predict(), not fittedvalues. A fit of log(y): exp of it."
)
_RANGES = (
    "Counts and Tweedie responses are 0 or more; gamma, inverse Gaussian and lognormal ones are above 0; "
    "a binomial y is a proportion, with its trials as sample_weight."
)


@dataclass(frozen=True, eq=False)
class RowRule:
    fault: str
    """Names its count of rows."""
    rule: str
    broken: pl.Expr | None
    """True on an offending row. None for what shows in the set of rows, and not in any one of them."""
    problem: str
    """With a place for the {rows}, and perhaps for the {peers} that share the reference's rows, and their {names}."""
    remedy: str
    _: KW_ONLY
    is_shared: bool = False
    """Whether it concerns what all candidates must share. An offender does not agree with the reference."""
    costs_the_vote: bool = False
    counts_if: pl.Expr = field(default_factory=lambda: pl.lit(True))
    """A condition on the candidate's counts, without which the rows are no violation."""
    screen: pl.Expr | None = None
    """True on at least the offending rows, and quicker to compute."""
    detail: pl.Expr | None = None
    """Words that follow the problem, on the first offending row."""

    @cached_property
    def reads(self) -> frozenset[str]:
        return frozenset(() if self.broken is None else self.broken.meta.root_names())

    @property
    def is_violated(self) -> pl.Expr:
        return (pl.col(self.fault) > 0) & self.counts_if


def _is_valid(column: str, least: float = -LARGEST_VALUE) -> pl.Expr:
    return pl.col(column).is_between(least, LARGEST_VALUE)


def _difference(own: pl.Expr, reference: pl.Expr) -> pl.Expr:
    narrow_own = own.cast(pl.Float32)
    narrow_reference = reference.cast(pl.Float32)
    was_narrow = (narrow_own == narrow_reference) & ((own == narrow_own) | (reference == narrow_reference))
    cause = " (one of them was a Float32 that a concat has widened: pass the tables as a list)"
    gap = (own - reference).abs().round_sig_figs(2).cast(pl.Float32)
    return pl.format(
        ", first {} against {}, off by {}{}", own, reference, gap, pl.when(was_narrow).then(pl.lit(cause)).fill_null("")
    )


def _shared_value(role: str, shared: Shared) -> list[RowRule]:
    own = pl.col(f"own_{role}")
    reference = pl.col(role)
    is_valid = _is_valid(f"own_{role}", shared.least)
    differs = pl.col("is_matched") & is_valid & _is_valid(role) & ((own - reference).abs() > pl.col(f"{role}_slack"))
    return [
        RowRule(
            f"bad_{role}",
            "invalid_value",
            ~is_valid,
            f"{role} is {shared.out_of_range}{_NOT_FINITE} on {{rows}}",
            shared.if_invalid,
            is_shared=True,
            costs_the_vote=True,
        ),
        RowRule(
            f"other_{role}",
            shared.rule,
            differs,
            f"has another {role} than {{peers}} on {{rows}}",
            shared.if_differs,
            is_shared=True,
            detail=_difference(own, reference),
            counts_if=pl.col("repeated") == 0,  # a repeated id has no one value to compare
        ),
    ]


def _bad_prediction(role: str, column: str) -> RowRule:
    """A row without an actual value often has no prediction either, and that is no fault of the fit."""
    is_y_rebuilt = pl.col("is_y_rebuilt")
    return RowRule(
        f"bad_{role}",
        "invalid_value",
        ~_is_valid(column),
        f"{role} is {_NOT_FINITE} on {{rows}}",
        "Correct or refit this candidate; no row is dropped for you.",
        counts_if=(pl.col(f"bad_{role}") != pl.col("bad_y")) | is_y_rebuilt,
    )


def _gap(role: str, absent: pl.Expr, of_rows: str = "n_rows") -> RowRule:
    return RowRule(
        f"no_{role}",
        "invalid_value",
        absent,
        f"has no {role} on {{rows}}, but has one on others",
        f"Give {role} on all of a candidate's rows, or on none.",
        counts_if=pl.col(f"no_{role}") < pl.col(of_rows),
    )


def _undefined(loss: str, name: str, counts_if: pl.Expr) -> RowRule:
    return RowRule(
        f"undefined_{loss}",
        "invalid_value",
        ~pl.col(loss).is_finite() & _is_valid("fitted") & _is_valid("y"),
        f"fitted has no {name} on {{rows}}",
        "A deviance needs a prediction inside the range of y, which linear, link-scale or rounded predictions "
        f"may not be. {ON_THE_SCALE_OF_Y}",
        counts_if=counts_if,
        screen=~_is_valid(loss),
        detail=pl.format(", first {} where y is {}", "fitted", "y"),
    )


def _misses(residual: pl.Expr, *, allow_rounding: bool = True) -> pl.Expr:
    """Whether y - fitted is not this residual. A fitter's noise follows the size of y as a whole, not on this row."""
    y = pl.col("given_y")
    fitted = pl.col("given_fitted")
    values = [y, fitted, residual]
    precision = pl.col("precision")
    allowed = FLOAT_NOISE * pl.col("size_of_y") + precision * pl.sum_horizontal(value.abs() for value in values)
    if allow_rounding:
        allowed += pl.sum_horizontal(rounding_error(value, precision) for value in values)
    gap = (y - fitted - residual).abs()
    return gap.is_finite() & (gap > allowed)


_RESIDUAL = pl.col("residual")
_IS_IN_RANGE = pl.col("y_out_of_range") + pl.col("fitted_out_of_range") == 0
_MAY_MISS = _misses(_RESIDUAL, allow_rounding=False)

ROW_RULES = [
    RowRule(
        "missing",
        "missing_rows",
        None,
        "lacks {rows} found in {peers}",
        _SAME_ROWS,
        is_shared=True,
        counts_if=pl.col("no_id") < pl.col("n_rows"),
    ),
    RowRule(
        "extra",
        "extra_rows",
        ~pl.col("is_matched") & pl.col("has_id"),
        "has {rows} absent from {peers}: {names}",
        "Those others may be the ones at fault: candidates lose rows to missing predictor values, or when racing stops "
        "them early. Refit them all on the same rows, or leave out those that were cut short.",
        is_shared=True,
    ),
    RowRule(
        "repeated",
        "duplicate_rows",
        None,
        "repeats an earlier row_id on {rows}",
        "Remove copied files or rows. If they are the quantiles of one forecast, map quantile to their level. "
        "If they differ otherwise, add the column that tells them apart to row_id, model_id or by.",
        is_shared=True,
    ),
    RowRule(
        "no_id",
        "invalid_value",
        ~pl.col("has_id"),
        "has no row_id on {rows}",
        f"Give every row an id. {ROW_NAMES}",
        is_shared=True,
        costs_the_vote=True,
    ),
    *(rule for role, shared in SHARED_VALUES.items() for rule in _shared_value(role, shared)),
    RowRule(
        "y_out_of_range",
        "invalid_value",
        ~pl.col("y_is_allowed") & _is_valid("y"),
        "y is outside the range of its family or of the loss on {rows}",
        _RANGES,
        screen=~pl.col("y_is_allowed"),
        detail=pl.format(", first {}", "y"),
    ),
    RowRule(
        "fitted_out_of_range",
        "wrong_scale",
        ~pl.col("fitted_is_allowed") & _is_valid("fitted"),
        "fitted is outside the range of its family on {rows}",
        ON_THE_SCALE_OF_Y,
        screen=~pl.col("fitted_is_allowed"),
        detail=pl.format(", first {}", "fitted"),
    ),
    _undefined("loss", "finite loss", _IS_IN_RANGE),
    _undefined(
        "own_loss",
        "finite deviance in its family",
        _IS_IN_RANGE & (pl.col("undefined_loss") == 0) & (pl.col("split") == "train"),
    ),
    RowRule(
        "no_cluster",
        "invalid_value",
        pl.col("own_cluster").is_null(),
        "has no cluster on {rows}",
        "Give every row a cluster.",
        is_shared=True,
        costs_the_vote=True,
    ),
    RowRule(
        "other_cluster",
        "invalid_value",
        pl.col("is_matched") & (pl.col("own_cluster") != pl.col("cluster")),
        "puts {rows} in another cluster than the other candidates do",
        "A row belongs to one cluster for all candidates.",
        is_shared=True,
        counts_if=pl.col("repeated") == 0,
    ),
    _bad_prediction("fitted", "given_fitted"),
    _bad_prediction("residual", "residual"),
    RowRule(
        "bad_leverage",
        "invalid_value",
        pl.col("needs_leverage") & ~pl.col("leverage").is_between(-_LEVERAGE_NOISE, 1 + _LEVERAGE_NOISE),
        "leverage is NaN or outside 0 to 1 on {rows}",
        "Leverage is the hat value. If the column means something else, switch the role off.",
    ),
    _gap("y", pl.col("given_y").is_null()),
    _gap("fitted", pl.col("given_fitted").is_null()),
    _gap("residual", _RESIDUAL.is_null()),
    _gap("leverage", pl.col("needs_leverage") & pl.col("leverage").is_null(), of_rows="n"),
    RowRule(
        "reversed",
        "residual_mismatch",
        _misses(_RESIDUAL) & ~_misses(-_RESIDUAL),
        "residual has the reverse sign of y - fitted on {rows}",
        "Negate the column.",
        counts_if=pl.col("reversed") == pl.col("mismatch"),
        screen=_MAY_MISS,
    ),
    RowRule(
        "mismatch",
        "residual_mismatch",
        _misses(_RESIDUAL),
        "residual is not y - fitted on {rows}",
        "Give raw residuals, not standardised or deviance ones. A GLM's .resid is never raw: leave it out, declare the "
        f"family, and check the scale. {ON_THE_SCALE_OF_Y}",
        counts_if=pl.col("reversed") < pl.col("mismatch"),
        screen=_MAY_MISS,
    ),
]
FAULTS = [rule.fault for rule in ROW_RULES]
DESCRIPTIONS = {
    **{f"{rule.fault}_at": pl.List(pl.String) for rule in ROW_RULES},
    **{f"{rule.fault}_detail": pl.String() for rule in ROW_RULES if rule.detail is not None},
}
"""The columns that describe a candidate's first faulty rows."""
