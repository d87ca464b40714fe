"""What is declared about each model: the schema of the models table, and one settled value for each fact."""

import polars as pl

from modelrank.contract.rules import Rule, Rulebook
from modelrank.model import limits
from modelrank.model.labels import CANDIDATE, segment_fields, segment_label
from modelrank.model.roles import MODEL_ROLES
from modelrank.model.tables import DataFrame, Declared, columns
from modelrank.model.terms import LIST_SEPARATOR, read_terms

_MOST_PREDICTORS = 10**9
_TRUE, _FALSE = ("true", "t", "yes", "y", "1", "1.0"), ("false", "f", "no", "n", "0", "0.0")
_FACTS = ("p", "intercept", "response", "term_set")


def _count(text: pl.Expr, least: int = 0) -> pl.Expr:
    """A whole number in range, or else null."""
    number = text.cast(pl.Float64, strict=False)
    return pl.when(number.is_between(least, _MOST_PREDICTORS) & (number == number.floor())).then(number).cast(pl.Int64)


def _parsed(rows: pl.DataFrame) -> pl.DataFrame:
    text = {
        role: pl.col(role).str.strip_chars(" \t\r\n").replace("", None)
        if role in rows.columns
        else pl.lit(None, pl.String)
        for role in MODEL_ROLES
    }
    levels = pl.col("factor_levels").str.extract_all(rf"[^\s,;|\[\]{LIST_SEPARATOR}]+")
    terms = read_terms(rows.select(text["terms"]).to_series().drop_nulls().unique())
    term_lists = pl.DataFrame(
        {"terms": list(terms), "term_list": list(terms.values())}, {"terms": pl.String, "term_list": pl.List(pl.String)}
    )
    dummies = pl.col("levels").list.sum() - pl.col("levels").list.len()
    return (
        rows.with_columns(**text)
        .join(term_lists, on="terms", how="left", maintain_order="left")
        .with_columns(
            predictors=_count(pl.col("n_predictors")),
            continuous=_count(pl.col("n_continuous")),
            levels=levels.list.eval(_count(pl.element(), least=1)),
            intercept=pl.col("has_intercept")
            .str.to_lowercase()
            .replace_strict({**dict.fromkeys(_TRUE, True), **dict.fromkeys(_FALSE, False)}, default=None),
            term_set=pl.col("term_list").list.sort(),
        )
        .with_columns(
            from_parts=pl.when(pl.col("continuous").is_not_null() | (pl.col("levels").list.len() > 0)).then(
                pl.col("continuous").fill_null(0) + dummies.fill_null(0)
            )
        )
        .with_columns(p=pl.coalesce("predictors", "from_parts"))
    )


def _unreadable(role: str, broken: pl.Expr, remedy: str) -> Rule:
    problem = pl.format(f"{role} is '{{}}'", pl.col(role).str.replace_all(LIST_SEPARATOR, " ").str.strip_chars())
    return Rule("invalid_value", pl.col(role).is_not_null() & broken, problem, remedy)


def _varies(fact: str, role: str) -> Rule:
    return Rule(
        "invalid_value",
        pl.col(f"n_{fact}") > 1,
        f"has more than one value of {role}",
        "Declare each model once. If the column means something else, switch the role off.",
    )


_MODELS = Rulebook(
    columns(
        dict.fromkeys((*CANDIDATE, *MODEL_ROLES), pl.String)
        | dict.fromkeys(("predictors", "continuous", "from_parts"), pl.Int64)
        | {"levels": pl.List(pl.Int64), "intercept": pl.Boolean}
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
        Rule(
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
        *map(_varies, _FACTS, ("n_predictors", "has_intercept", "response", "terms")),
        Rule(
            "response_differs",
            (pl.col("response") != pl.col("usual_response")).fill_null(False),
            pl.format("declares the response '{}' where others declare '{}'", "response", "usual_response"),
            "Only models of one response can be ranked together. Put each response in a segment of its own.",
        ),
    ],
)


def in_segments(models: pl.DataFrame, segments: pl.DataFrame, by: tuple[str, ...]) -> pl.DataFrame:
    """The models table with a row for each segment that each of its rows applies to."""
    fields = segment_fields(by)
    shared = {field: name for field, name in fields.items() if field in models.columns}
    if len(shared) == len(fields):
        return models.with_columns(segment_label(fields))
    models, segments = (table.with_columns(part=segment_label(shared)) for table in (models, segments))
    n_segments = models.join(segments.group_by("part").len(), on="part")["len"]
    limits.CANDIDATES.enforce(int(n_segments.cast(pl.Int64).sum()))
    joined = models.join(segments.drop(*shared), on="part", how="left", maintain_order="left")
    return joined.with_columns(pl.col("segment").fill_null(pl.col("part"))).drop("part")


def settle_facts(rows: pl.DataFrame) -> tuple[DataFrame[Declared], pl.DataFrame]:
    """From rows of text: one row of facts for each candidate, and the violations."""
    rows = rows.drop_nulls("model_id")
    roles = [role for role in MODEL_ROLES if role in rows.columns]
    parsed = _parsed(rows.select(*CANDIDATE, *roles))
    facts = parsed.group_by(CANDIDATE, maintain_order=True).agg(
        *(pl.col(fact).drop_nulls().n_unique().alias(f"n_{fact}") for fact in _FACTS),
        n_predictors=pl.col("p").max(),
        has_intercept=pl.col("intercept").min().fill_null(True),
        response=pl.col("response").min(),
        terms=pl.col("term_list").drop_nulls().first(),
    )
    facts = with_usual(facts.with_columns(usual_response="response"), "usual_response")
    violations = pl.concat([_MODELS.violations(parsed).unique(maintain_order=True), _SETTLED.violations(facts)])
    return Declared.of(facts), violations


def with_usual(candidates: pl.DataFrame, column: str, *then: pl.Expr) -> pl.DataFrame:
    """Gives each row the value of most candidates of its segment. A draw goes by `then`, then by model_id."""
    votes = candidates.drop_nulls(column).group_by("segment", column).agg(pl.min("model_id"), votes=pl.len())
    usual = votes.sort(-pl.col("votes").cast(pl.Int64), *then, "model_id").unique("segment", keep="first")
    return candidates.drop(column).join(
        usual.select("segment", column), on="segment", how="left", maintain_order="left"
    )
