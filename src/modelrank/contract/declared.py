"""What is declared about each model: the schema of the models table, and one settled value for each fact."""

from collections.abc import Iterable

import polars as pl

from modelrank.contract.rules import Breach, Rulebook, no_violations
from modelrank.core.labels import CANDIDATE
from modelrank.core.limits import LARGEST_VALUE
from modelrank.core.ordering import beside, by_stretch, in_order_of, without_repeats
from modelrank.core.roles import MODEL_ROLES
from modelrank.core.tables import DataFrame, Declared, columns
from modelrank.core.terms import LIST_SEPARATOR, read_terms
from modelrank.core.text import TRUTHS
from modelrank.stats.families import WITHOUT_PARAMETER, read_family

_MOST_PREDICTORS = 10**9
# Each parsed fact, and the role that states it.
_FACTS = {
    "p": "n_predictors",
    "intercept": "has_intercept",
    "response": "response",
    "term_set": "terms",
    "model_form": "model_form",
    "law": "family",
    "likelihood": "log_lik",
    "size": "n_parameters",
}
_DECLARED_AS = {
    "p": "n_predictors",
    "intercept": "has_intercept",
    "law": "family",
    "likelihood": "declared_log_lik",
    "size": "declared_n_parameters",
    "term_list": "terms",
}


def _count(text: pl.Expr, least: int = 0) -> pl.Expr:
    """A whole number in range, or else null."""
    number = text.cast(pl.Float64, strict=False)
    return pl.when(number.is_between(least, _MOST_PREDICTORS) & (number == number.floor())).then(number).cast(pl.Int64)


def _number(text: pl.Expr, least: float) -> pl.Expr:
    number = text.cast(pl.Float64, strict=False)
    return pl.when(number.is_between(least, LARGEST_VALUE)).then(number)


def _families(texts: Iterable[str]) -> pl.DataFrame:
    """For each text, our spelling as `law`, or else what is wrong with it."""
    rows: list[tuple[str, str | None, str | None]] = []
    for text in texts:
        try:
            rows.append((text, str(read_family(text)), None))
        except ValueError as error:
            advice = str(error)[0].upper() + str(error)[1:]
            rows.append((text, None, f"{advice}. If the column means something else, switch the role off."))
    return pl.DataFrame(rows, dict.fromkeys(("family", "law", "family_fault"), pl.String), orient="row")


def _term_lists(texts: Iterable[str]) -> pl.DataFrame:
    terms = read_terms(texts)
    schema = {"terms": pl.String(), "term_list": pl.List(pl.String)}
    return pl.DataFrame({"terms": list(terms), "term_list": list(terms.values())}, schema)


def _stripped(role: str, rows: pl.DataFrame) -> pl.Expr:
    if role not in rows.columns:
        return pl.lit(None, pl.String).alias(role)
    return pl.col(role).str.strip_chars(" \t\r\n").replace("", None)


def _parsed(rows: pl.DataFrame) -> pl.DataFrame:
    rows = rows.with_columns(_stripped(role, rows) for role in MODEL_ROLES)
    without_parameter = pl.col("family").str.to_lowercase().replace_strict(WITHOUT_PARAMETER, default=None)
    rows = rows.with_columns(
        family=pl.when(pl.col("log_lik").is_not_null()).then(without_parameter).fill_null(pl.col("family"))
    )
    rows = beside(rows, _term_lists(rows["terms"].drop_nulls().unique()), ["terms"])
    rows = beside(rows, _families(rows["family"].drop_nulls().unique()), ["family"])
    levels = pl.col("factor_levels").str.extract_all(rf"[^\s,;|\[\]{LIST_SEPARATOR}]+")
    rows = rows.with_columns(
        predictors=_count(pl.col("n_predictors")),
        likelihood=_number(pl.col("log_lik"), -LARGEST_VALUE),
        size=_number(pl.col("n_parameters"), 0),
        continuous=_count(pl.col("n_continuous")),
        levels=levels.list.eval(_count(pl.element(), least=1)),
        intercept=pl.col("has_intercept").str.to_lowercase().replace_strict(TRUTHS, default=None),
        term_set=pl.col("term_list").list.sort(),
    )
    n_dummies = pl.col("levels").list.sum() - pl.col("levels").list.len()
    has_parts = pl.col("continuous").is_not_null() | (pl.col("levels").list.len() > 0)
    from_parts = pl.when(has_parts).then(pl.col("continuous").fill_null(0) + n_dummies.fill_null(0))
    return rows.with_columns(from_parts=from_parts, p=pl.coalesce("predictors", from_parts))


def _unreadable(role: str, broken: pl.Expr, remedy: str | pl.Expr) -> Breach:
    problem = pl.format(f"{role} is '{{}}'", pl.col(role).str.replace_all(LIST_SEPARATOR, " ").str.strip_chars())
    return Breach("invalid_value", pl.col(role).is_not_null() & broken, problem, remedy)


def _varies(fact: str, role: str) -> Breach:
    return Breach(
        "invalid_value",
        pl.col(f"n_{fact}") > 1,
        f"has more than one value of {role}",
        "Declare each model once. If the column means something else, switch the role off.",
    )


_MODELS = Rulebook(
    columns(
        dict.fromkeys((*CANDIDATE, *MODEL_ROLES), pl.String)
        | dict.fromkeys(("predictors", "continuous", "from_parts"), pl.Int64)
        | {"levels": pl.List(pl.Int64), "intercept": pl.Boolean, "family_fault": pl.String}
        | dict.fromkeys(("likelihood", "size"), pl.Float64)
    ),
    [
        _unreadable("n_predictors", pl.col("predictors").is_null(), "It must be a whole number, 0 or more."),
        _unreadable("n_continuous", pl.col("continuous").is_null(), "It must be a whole number, 0 or more."),
        _unreadable(
            "factor_levels",
            pl.col("levels").list.drop_nulls().list.len() < pl.col("levels").list.len(),
            "List each factor's number of levels, as in '4 3'.",
        ),
        _unreadable("has_intercept", pl.col("intercept").is_null(), "It must be true or false."),
        _unreadable("family", pl.col("family_fault").is_not_null(), pl.col("family_fault")),
        _unreadable("log_lik", pl.col("likelihood").is_null(), "It must be a finite number, or empty."),
        _unreadable("n_parameters", pl.col("size").is_null(), "It must be a number, 0 or more."),
        Breach(
            "parameter_count",
            (pl.col("continuous").is_not_null() & (pl.col("predictors") != pl.col("from_parts"))).fill_null(False),
            pl.format("n_predictors is {}, but n_continuous and factor_levels give {}", "predictors", "from_parts"),
            "Correct one of them.",
        ),
    ],
)
_SETTLED = Rulebook(
    columns(
        dict.fromkeys((*CANDIDATE, "response", "usual_response"), pl.String)
        | {f"n_{fact}": pl.Int64 for fact in _FACTS}
    ),
    [
        *map(_varies, _FACTS, _FACTS.values()),
        Breach(
            "response_differs",
            (pl.col("response") != pl.col("usual_response")).fill_null(False),
            pl.format("declares the response '{}' where others declare '{}'", "response", "usual_response"),
            "Only models of one response can be ranked together. Put each response in a segment of its own.",
        ),
    ],
)


def settle_facts(rows: pl.DataFrame, family: str | None) -> tuple[DataFrame[Declared], pl.DataFrame]:
    """From rows of text: each candidate's facts, in order, and the violations. `family` is for those with none."""
    roles = [role for role in MODEL_ROLES if role in rows.columns]
    rows = in_order_of(rows[*CANDIDATE, *roles].drop_nulls("model_id"), CANDIDATE)
    if roles:
        facts, violations = _stated(rows)
    else:
        facts = beside(without_repeats(rows), Declared.without_rows(), CANDIDATE)
        violations = no_violations()
    is_missing = pl.col("declared_log_lik").is_null() & pl.col("declared_n_parameters").is_not_null()
    facts = facts.with_columns_seq(
        pl.col("has_intercept").fill_null(True),
        pl.col("family").fill_null(pl.lit(family, pl.String)),
        lacks_log_lik=is_missing & ("log_lik" in roles),
    )
    return Declared.of(facts), violations


def _stated(rows: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    parsed = _parsed(rows)
    facts = with_usual(
        _by_candidate(parsed).rename(_DECLARED_AS).with_columns(usual_response="response"), "usual_response"
    )
    unreadable = _MODELS.violations(parsed).unique(maintain_order=True)
    return facts, pl.concat([unreadable, _SETTLED.violations(facts)])


def _by_candidate(parsed: pl.DataFrame) -> pl.DataFrame:
    """For each fact, the number of values that a candidate declares, and one of them. Most facts have none at all."""
    values = {fact: pl.col(fact).min() for fact in _FACTS if fact != "term_set"}
    values |= {"p": pl.col("p").max(), "term_list": pl.col("term_list").drop_nulls().first()}
    counts = {fact: pl.col(fact).drop_nulls().n_unique().alias(f"n_{fact}") for fact in _FACTS}
    given = [each for name, each in (*values.items(), *counts.items()) if parsed[name].count()]
    found = by_stretch(parsed, CANDIDATE).agg(pl.first(*CANDIDATE), *given)
    absent = {name: pl.lit(None, parsed.schema[name]) for name in values} | {f"n_{fact}": pl.lit(0) for fact in counts}
    return found.with_columns(value.alias(name) for name, value in absent.items() if name not in found.columns)


def with_usual(candidates: pl.DataFrame, column: str, *then: pl.Expr) -> pl.DataFrame:
    """Gives each row the value of most candidates of its segment. A draw goes by `then`, then by model_id."""
    if candidates[column].n_unique() == 1:
        return candidates
    votes = candidates.drop_nulls(column).group_by("segment", column).agg(pl.min("model_id"), votes=pl.len())
    usual = votes.sort(-pl.col("votes").cast(pl.Int64), *then, "model_id").unique("segment", keep="first")
    return beside(candidates.drop(column), usual.select("segment", column), ["segment"])
