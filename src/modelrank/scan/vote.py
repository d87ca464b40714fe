"""Finds each cell's reference, which is what most of its candidates share, and tallies all groups against it.

A likely reference is tried first, and nearly always holds. Only where it fails to win a majority do
hashes suggest others. Every verdict still comes from comparing rows.
"""

import numpy as np
import polars as pl

from modelrank.read.table import Handles
from modelrank.scan.batches import read_batches
from modelrank.scan.census import Census
from modelrank.scan.faults import DIFFERENCES, FAULTS, GAPS, INVALID, NO_EXAMPLES, ROW_FAULTS
from modelrank.scan.index import has_key, hashed
from modelrank.scan.plan import Task, scan
from modelrank.scan.runs import starts_of
from modelrank.scan.tally import explain, tally
from modelrank.scan.workers import Workers

# Where no two candidates agree, trying them all would take quadratic time and blame nearly all in any case.
_MOST_RETRIES = 4
_BLUR = 16
_FAULTY_ROW_BYTES = 8  # rows that do not line up are marked one by one, so their tasks are kept smaller

_AGREES = pl.sum_horizontal(*ROW_FAULTS, *INVALID, *DIFFERENCES) == 0
_IS_REFERENCE = pl.col("group") == pl.col("reference")
_IS_BLURRED = pl.col("is_blurred")
_IS_SOUND = (_AGREES & _IS_REFERENCE).any()


def compare_groups(census: Census, workers: Workers) -> pl.DataFrame:
    """Each fully labelled group of the census, with its sums, its faults and examples of them."""
    groups = census.groups.drop_nulls()
    usual_size = (-pl.len().over("cell", "n_rows").cast(pl.Int64), -pl.col("n_rows"))
    likely = _first_of_each_cell(groups, *usual_size, "precision", "model_id")
    tallies = _tallied(census, groups, likely, workers)
    if not (blurred := tallies.filter((_IS_BLURRED & _IS_REFERENCE).any().over("cell"))).is_empty():
        sharper = _first_of_each_cell(blurred, *usual_size, _IS_BLURRED, "precision", "model_id")
        tallies = pl.concat([tallies.join(sharper, on="cell", how="anti"), _tallied(census, blurred, sharper, workers)])
    if not (open_cells := tallies.filter(~_has_majority())).is_empty():
        tallies = pl.concat([tallies.filter(_has_majority()), _revote(census, open_cells, workers)])
    is_offender = pl.any_horizontal(
        *(pl.col(fault) > 0 for fault in FAULTS if fault not in GAPS),
        *((pl.col(gap) > 0) & (pl.col(gap.replace("no_", "n_")) > 0) for gap in GAPS),
    )
    offenders = tallies.filter(is_offender).select("group", "reference")
    examples = NO_EXAMPLES.with_columns(group=pl.lit(None, pl.Int64))
    if not offenders.is_empty():
        examples = scan("Finding faulty rows", explain, census, offenders, workers, _FAULTY_ROW_BYTES)
    return tallies.join(examples, on="group", how="left").sort("group")


def _first_of_each_cell(groups: pl.DataFrame, *order: pl.Expr | str) -> pl.DataFrame:
    return groups.sort(*order).unique("cell", keep="first").select("cell", reference="group")


def _tallied(
    census: Census, groups: pl.DataFrame, references: pl.DataFrame, workers: Workers, bytes_per_row: int = 1
) -> pl.DataFrame:
    pairs = groups.select(census.groups.columns).join(references, on="cell")
    # A y rebuilt from a diverged fit has lost digits, and would make a lax and inexact reference.
    # Only responses that agree can be compared for that: another one may simply be on a smaller scale.
    rounding = pl.col("rebuilt_from") * pl.col("precision")
    sharpest = rounding.filter(rounding > 0, pl.col("other_y") == 0).min().over("cell").fill_null(0)
    return pairs.join(scan("Checking rows", tally, census, pairs, workers, bytes_per_row), on="group").with_columns(
        is_blurred=rounding > _BLUR * sharpest,
        # Where both have gaps in y, a row that only the reference lacks is no difference.
        other_y=(pl.col("other_y") - pl.col("n_unverified").cast(pl.Int64) * (pl.col("bad_y") > 0)).clip(0),
    )


def _has_majority() -> pl.Expr:
    return (_IS_SOUND & (2 * _AGREES.sum() > pl.len())).over("reference")


def _revote(census: Census, tallies: pl.DataFrame, workers: Workers) -> pl.DataFrame:
    """Rows are settled first: the largest class of equal row sets wins. Its members then compete on values."""
    prints = scan("Comparing candidates", _fingerprints, census, tallies.select("group", "reference"), workers)
    same_rows = ("cell", "row_print")
    groups = tallies.join(prints, on="group").with_columns(
        is_faulty=pl.sum_horizontal("repeated", *INVALID) > 0,
        n_same_rows=pl.len().over(same_rows).cast(pl.Int64),
        n_similar=pl.len().over(*same_rows, "rough_print").cast(pl.Int64),
        n_identical=pl.len().over(*same_rows, "value_print").cast(pl.Int64),
        n_keys=(pl.col("n_rows") - pl.col("repeated") - pl.col("bad_key")).min().over(same_rows),
    )
    winner = _first_of_each_cell(
        groups, -pl.col("n_same_rows"), -pl.col("n_keys"), pl.col("repeated") + pl.col("bad_key") > 0, "model_id"
    )
    winning_rows = groups.join(winner.select(group="reference"), on="group").select(same_rows)
    eligible = groups.join(winning_rows, on=same_rows, how="semi")
    rounds = [tallies.filter(pl.col("reference").is_in(eligible["group"].implode()))]
    for _ in range(_MOST_RETRIES):
        so_far = pl.concat(rounds)
        # A group that agrees with a sound reference would fare just as that reference did.
        tried = so_far.filter(
            _IS_REFERENCE | (_AGREES & (_IS_SOUND & ~(_IS_BLURRED & _IS_REFERENCE).any()).over("reference"))
        )
        untried = eligible.join(tried, on="group", how="anti").join(
            so_far.filter(_has_majority()), on="cell", how="anti"
        )
        if untried.is_empty():
            break
        order = ("is_faulty", _IS_BLURRED, -pl.col("n_similar"), "precision", -pl.col("n_identical"), "model_id")
        rounds.append(_tallied(census, tallies, _first_of_each_cell(untried, *order), workers, _FAULTY_ROW_BYTES))
    attempts = pl.concat(rounds)
    scores = attempts.group_by("cell", "reference").agg(
        *((pl.col(difference) > 0).sum() for difference in DIFFERENCES),
        is_faulty=~_IS_SOUND,
        is_blurred=(_IS_BLURRED & _IS_REFERENCE).any(),
        model_id=pl.col("model_id").filter(_AGREES | _IS_REFERENCE).min(),
    )
    best = scores.sort("is_blurred", *DIFFERENCES, "is_faulty", "model_id", "reference").unique("cell", keep="first")
    return attempts.join(best, on=["cell", "reference"], how="semi")


def _fingerprints(task: Task) -> pl.DataFrame:
    """Sums of row hashes, which do not depend on the order of the rows."""
    prints = {name: np.zeros(len(task.groups), dtype=np.uint64) for name in ("row_print", "rough_print", "value_print")}
    with Handles() as handles, np.errstate(all="ignore"):
        for visit in task.visits:
            binding = visit.piece.binding
            fields = [*binding.key_types, "sample_weight", *(["y"] if binding.has("y") else ["fitted", "residual"])]
            for batch in read_batches(visit, fields, handles):
                keys = hashed(batch.keys)
                values = pl.DataFrame({"y": batch.response().values, "w": batch.weights().values})
                others = [pl.Series("keys", keys), *([batch.column("cluster")] if binding.has("cluster") else [])]
                hashes = {
                    "row_print": keys * has_key(batch.keys),
                    "rough_print": hashed([*values.cast(pl.Float32), *others]),
                    "value_print": hashed([*values, *others]),
                }
                for name, of_rows in hashes.items():
                    np.add.at(prints[name], batch.members, np.add.reduceat(of_rows, starts_of(batch.lengths)))
    return pl.DataFrame({"group": task.groups, **prints})
