"""The rules on rows, checked on the tally of each group."""

import re
from functools import partial
from typing import Any

import polars as pl

from modelrank.contract.rules import Breach, Rulebook
from modelrank.core.row_rules import FAULTS, ROW_NAMES, ROW_RULES, RowRule
from modelrank.core.tables import PerCandidate, columns
from modelrank.core.text import as_seen, counted
from modelrank.stats.arithmetic import FLOAT_NOISE

ROW_NOUN = (pl.col("split_name") + " row").replace("train row", "row")
HAS_SHARED_ROWS = pl.sum_horizontal(rule.fault for rule in ROW_RULES if rule.is_shared) == 0

_PEERS_NAMED = 3
_IS_PEER = (pl.col("missing") == 0) & (pl.col("extra") == 0)
_AS_SEEN = as_seen(pl.element()).str.to_lowercase()
_LACKED = pl.col("missing_at").list.eval(_AS_SEEN)
_EXTRA = pl.col("extra_at").list.eval(_AS_SEEN)
_LIKELY_CAUSE = (
    pl.when(_LACKED.list.set_intersection(_EXTRA).list.len() > 0)
    .then(pl.lit("These ids differ only in letter case, spaces or the encoding of an accent. Spell them alike."))
    .when(pl.coalesce("extra_at", "repeated_at") == ["NA"], pl.col("extra") + pl.col("repeated") > 1)
    .then(pl.lit(f"R writes NA for no id at all. {ROW_NAMES}"))
)
_Counts: Any = columns(dict.fromkeys(FAULTS, pl.Int64))


class _Tally(PerCandidate, _Counts):  # type: ignore[misc]
    group: pl.Int64
    split: pl.String
    split_name: pl.String
    loss: pl.String
    level: pl.Float64
    n_rows: pl.Int64
    n: pl.Int64
    n_called_total: pl.Int64
    totals_add_up: pl.Boolean
    y_is_a_rate: pl.Boolean
    is_y_rebuilt: pl.Boolean
    is_clean: pl.Boolean


def _worded(rule: RowRule) -> Breach:
    places = {
        "{rows}": counted(pl.col(rule.fault), ROW_NOUN),
        "{peers}": counted(pl.col("n_peers"), "other candidate"),
        "{names}": pl.col("peer_names"),
    }
    words = [places.get(part, pl.lit(part)) for part in re.split(r"(\{\w+\})", rule.problem)]
    if rule.detail is not None:
        words.append(pl.col(f"{rule.fault}_detail"))
    words.append(pl.when(loss="wis").then(pl.format(", at the quantile {}", "level")))
    problem = pl.concat_str(words, ignore_nulls=True)
    remedy = _LIKELY_CAUSE.fill_null(rule.remedy) if rule.fault in ("missing", "extra", "repeated") else rule.remedy
    return Breach(rule.rule, rule.is_violated, problem, remedy, pl.col(rule.fault), f"{rule.fault}_at")


_ROWS = Rulebook(
    _Tally,
    [
        *map(_worded, ROW_RULES),
        Breach(
            "invalid_value",
            HAS_SHARED_ROWS & (pl.col("n") == 0),
            pl.format("has a sample_weight of 0 on every {}", ROW_NOUN),
            "Some rows must count.",
            pl.col("n_rows"),
        ),
        Breach(
            "invalid_value",
            HAS_SHARED_ROWS & pl.col("totals_add_up"),
            pl.format(
                "has {}: the id says so, and y there adds up to that of all other rows",
                counted(pl.col("n_called_total"), "totals row"),
            ),
            "Totals would outweigh the rest. Delete them, or give them a segment of their own with by; "
            "if they are no totals, rename them.",
            pl.col("n_called_total"),
        ),
        Breach(
            "invalid_value",
            HAS_SHARED_ROWS & pl.col("y_is_a_rate"),
            "y is a rate, and no total over the exposure: y times the exposure is whole on every row",
            "Map sample_weight to that column in place of exposure, or multiply y and fitted by it.",
        ),
    ],
    may_offend=~pl.col("is_clean") | (pl.col("n") == 0) | pl.col("totals_add_up") | pl.col("y_is_a_rate"),
)


def row_violations(tallies: pl.DataFrame, examples: pl.DataFrame) -> pl.DataFrame:
    described = partial(_with_peers, examples, tallies)
    marked = tallies.with_columns(
        totals_add_up=_totals_add_up() if (tallies["n_called_total"] > 0).any() else False,
        y_is_a_rate=_y_is_a_rate() if (tallies["sum_exposure"] > 0).any() else False,
    )
    return _ROWS.violations(marked, described)


def _totals_add_up() -> pl.Expr:
    """In one segment of many, a series that is merely called so may add up by chance."""
    adds_up = pl.col("y_over_totals").abs() < 1e-3 * pl.col("y_of_totals").abs()
    return adds_up & (2 * adds_up.sum() > (pl.col("y_of_totals") != 0).sum()).over("model_id")


def _y_is_a_rate() -> pl.Expr:
    """Amounts in cents times round exposures are whole too, and so are half claims times 12 months.

    So y must have more digits, or be meant as counts of unequal exposures.
    """
    is_of_counts = pl.col("loss").str.contains("^(poisson|negative_binomial)")
    exposures_differ = pl.col("sum_exposure2") * pl.col("sum_w") > pl.col("sum_exposure") ** 2 * (1 + FLOAT_NOISE)
    n_rates = pl.when(is_of_counts, exposures_differ).then("n_fractional").otherwise("n_long_rates")
    return ((pl.sum("n_fractional_totals") == 0) & (n_rates.sum() > 0)).over("model_id")


def _with_peers(examples: pl.DataFrame, tallies: pl.DataFrame) -> pl.DataFrame:
    """Adds how many others have just the reference's rows, and the names of the first few."""
    offenders = tallies.filter(pl.col("group").is_in(examples["group"].implode()))
    peers = tallies.filter(_IS_PEER, pl.col("reference").is_in(offenders["reference"].implode()))
    peers = peers.unique(["reference", "model_id"])  # a model has a group for each level
    first_few = pl.col("model_id").sort().head(_PEERS_NAMED).str.join(", ")
    names = first_few + pl.when(pl.len() > _PEERS_NAMED).then(pl.lit(", …")).fill_null("")
    of_references = peers.group_by("reference").agg(n_peers=pl.len().cast(pl.Int64), peer_names=names)
    pair = pl.struct("reference", "model_id")
    is_own_peer = pair.is_in(peers.select(pair).to_series().implode())
    counted_peers = offenders.join(of_references, on="reference", how="left").select(
        "group", "peer_names", n_peers=pl.col("n_peers").fill_null(0) - is_own_peer
    )
    return examples.join(counted_peers, on="group")
