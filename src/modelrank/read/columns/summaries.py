"""Finds the columns of a summary table, also under the headers that textbooks, papers and R give them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from modelrank.core.advice import Advice, AdvisedError, amended
from modelrank.core.roles import MODEL_ROLES, ROW_NUMBER_HEADERS, STATED_CRITERIA, SUMMARY_ROLES
from modelrank.core.settings import Settings
from modelrank.read.columns.headers import Found, Headers, Mapped
from modelrank.stats.figures import CRITERIA

OTHER_HEADERS = {
    "model_id": ("model", "models", "Modnames", "candidate model", "model name", ".id", *ROW_NUMBER_HEADERS),
    "n": ("nobs", "n.obs"),
    "r2": ("r.squared", "rsquared"),
    "log_lik": ("LL", "llf", "logL", "log(L)", "log likelihood"),
    "n_parameters": ("K", "npar"),
    "n_predictors": ("p",),
    **{name: (name,) for name in STATED_CRITERIA},
}
"""Each is taken only for what a table lacks."""

_LIKELY_COUNTS = ("df", "df_model", "k", "p", "parameters", "predictors")
# Some books call the explained sum of squares SSE, and the residual one SSR, so these are only proposed.
LIKELY_SUMS = {"rss": ("SSE", "SS res", "SS residual", "SS error"), "tss": ("SST", "SSTO", "SS tot", "SS total")}
_LIKELY_NAMES = ("name", "id", "formula", "terms", "hypothesis")
_RESIDUAL_DF = ("df.residual", "df_resid")
_SIZES = {"n_predictors", "n_continuous", "factor_levels", "n_parameters"}
_NEEDS = (
    "A summary table needs model_id, n, n_predictors, and rss with tss or else r2. "
    "A table of likelihoods needs model_id, and two of n_parameters, log_lik and aic. "
    "If a column has another name, map it: columns={'role': 'name'}, or --column role=name."
)
_ANOVA = "It looks like R's anova of lm fits, which gives neither n nor tss. Save AIC(fit1, fit2) in its place."


@dataclass
class Cure:
    """Settings that a table needs, and that only its owner can confirm."""

    settings: Settings
    reasons: list[str] = field(default_factory=list)

    def add(self, reason: str, columns: Mapping[str, Sequence[str]], **changes: object) -> None:
        self.reasons.append(reason)
        self.settings = amended(self.settings, columns, **changes)

    def as_error(self, opening: str) -> AdvisedError:
        problem = " ".join([opening, *self.reasons, "This ranks it:"])
        return AdvisedError(problem, Advice(self.settings, is_for_summaries=True))


def summary_roles(headers: Headers, mapped: Mapped, index: Sequence[str]) -> Found:
    """A table that is complete in our own names is read by those alone, so its other columns stay the user's."""
    found = headers.assign(("model_id", *MODEL_ROLES, *SUMMARY_ROLES), mapped)
    found |= headers.assign([name for name in STATED_CRITERIA if name in mapped], mapped)
    if "log_lik" in found and "log_lik" not in mapped and found["log_lik"][0].startswith("-"):
        del found["log_lik"]
    if {"model_id", "n"} <= found.keys() and _has_size(found) and (_has_squares(found) or "log_lik" in found):
        return found

    def take(role: str, names: Sequence[str] = ()) -> None:
        column = headers.first_of(names or OTHER_HEADERS[role], apart_from=found)
        if column and role not in found and role not in mapped:
            found[role] = [column]

    take("model_id")
    if index and "model_id" not in found and "model_id" not in mapped:
        found["model_id"] = list(index)
    take("n")
    if "log_lik" in found or not (_has_squares(found) or _has_other_squares(headers, found)):
        take("log_lik")
        for criterion in STATED_CRITERIA:
            if not stated_criterion(found):
                take(criterion)
    if not _has_likelihood(found):
        take("r2")
    if _has_squares(found) and not _has_size(found):
        take("n_predictors")
    if _has_likelihood(found):
        take("n_parameters")
    if _df_is_harmless(headers, found):
        take("n_parameters", ["df"])
    return found


def r2_beside_a_likelihood(headers: Headers, found: Found, mapped: Mapped) -> dict[str, str]:
    """The columns of broom's glance, or of statsmodels, that give away a least-squares fit's total sum of squares.

    They rank nothing, and stay the user's own.
    """
    if "r2" in mapped or "r2" in found or not _has_likelihood(found):
        return {}
    names = {"stated_r2": OTHER_HEADERS["r2"], "stated_df": ("df", "df_model"), "residual_df": _RESIDUAL_DF}
    columns = {role: column for role, each in names.items() if (column := headers.first_of(each))}
    return columns if "stated_r2" in columns else {}


def stated_criterion(found: Found) -> str | None:
    return next((name for name in STATED_CRITERIA if name in found), None)


def cure_for(headers: Headers, found: Found, settings: Settings) -> Cure:
    """It has no reasons if the table can be ranked as it is. Raises if no setting would do."""
    cure = Cure(settings)
    if not (_has_squares(found) or _has_likelihood(found)):
        found = found | _cure_sums(cure, headers, found)
    _refuse_lacking_figures(headers, found)
    if "model_id" not in found and settings.columns.get("model_id") != ():
        name = headers.first_with("model") or headers.first_of(_LIKELY_NAMES)
        naming = f"{name!r} may name them" if name else "they can be numbered by their rows"
        cure.add(f"It has no model_id column for its models, but {naming}.", {"model_id": [name] if name else []})
    if _has_likelihood(found):
        _cure_likelihoods(cure, headers, found)
    elif not _has_size(found):
        _cure_count(cure, headers, found, "n_predictors", "the coefficients without the intercept")
    return cure


def _refuse_lacking_figures(headers: Headers, found: Found) -> None:
    if _has_likelihood(found):
        return
    absent = [] if "n" in found else ["n column"]
    if not _has_squares(found):
        absent.append("rss with tss, nor r2, nor log_lik, nor aic")
    if absent:
        raise headers.lacking(" and no ".join(absent), _ANOVA if headers.first_of(["Res.Df"]) else _NEEDS)


def _cure_sums(cure: Cure, headers: Headers, found: Found) -> dict[str, list[str]]:
    proposed = {}
    for role, meaning in {"rss": "residual", "tss": "total"}.items():
        column = headers.first_of(LIKELY_SUMS[role], apart_from=found)
        if column and role not in found:
            cure.add(f"Check that {column!r} is the {meaning} sum of squares.", {role: [column]})
            proposed[role] = [column]
    return proposed


def _cure_likelihoods(cure: Cure, headers: Headers, found: Found) -> None:
    stated = stated_criterion(found)
    rank_by = cure.settings.rank_by
    has_log_lik = "log_lik" in found
    has_sizes_of_squares = _has_squares(found) and _has_size(found)
    if "n_parameters" not in found and not (stated == "aic" and has_log_lik) and not has_sizes_of_squares:
        _cure_count(cure, headers, found, "n_parameters", "all estimated parameters, a variance too")
    if "n" in found:
        if stated not in (None, "aic") and rank_by is None:
            cure.add(f"It gives {found[stated][0]!r}, which is not the default criterion.", {}, rank_by=stated)
    elif stated not in (None, "aic") and not (rank_by == "aic" and has_log_lik):
        column = found[stated][0]
        cure.add(
            f"{CRITERIA[stated].title} needs n, so add that column if you can, and rank by {stated}. Without n, "
            f"{column!r} can stand in for the AIC: ranks and differences are then the table's own, but log_lik is not.",
            {"aic": [column], stated: [], "log_lik": []},
            rank_by=None,
        )
    elif rank_by not in (None, "aic"):
        cure.add(f"It has no n column, without which only aic can rank, and not {rank_by}.", {}, rank_by="aic")


def _cure_count(cure: Cure, headers: Headers, found: Found, role: str, meaning: str) -> None:
    """Without a likely column, the contract names the candidates that have no count."""
    column = headers.first_of(_LIKELY_COUNTS, apart_from=found)
    if column:
        cure.add(f"It has no {role} column. Check that {column!r} counts {meaning}.", {role: [column]})
    elif stated_criterion(found):
        raise headers.lacking(f"{role} column", f"Add one that counts {meaning}, or map it if it has another name.")


def _df_is_harmless(headers: Headers, found: Found) -> bool:
    """R's df counts all parameters in AIC(), but the predictors in glance, which also has a df.residual.

    A log_lik and an AIC confirm it. Without n only the stated AIC can rank, whatever the count.
    """
    if "aic" not in found or headers.first_of(_RESIDUAL_DF):
        return False
    return "log_lik" in found or "n" not in found


def _has_other_squares(headers: Headers, found: Found) -> bool:
    """An R² under another header, beside a count that cannot be mistaken."""
    has_size = _has_size(found) or headers.first_of(OTHER_HEADERS["n_predictors"])
    return bool("n" in found and has_size and headers.first_of(OTHER_HEADERS["r2"]))


def _has_size(found: Found) -> bool:
    return bool(_SIZES & found.keys())


def _has_squares(found: Found) -> bool:
    return "r2" in found or {"rss", "tss"} <= found.keys()


def _has_likelihood(found: Found) -> bool:
    return "log_lik" in found or stated_criterion(found) is not None
