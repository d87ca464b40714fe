"""Works out figures: each after those that it reads, and none for which the table has nothing."""

from collections.abc import Iterable
from functools import cache, lru_cache
from graphlib import TopologicalSorter

import polars as pl

from modelrank.stats.families import read_family
from modelrank.stats.figures import FIGURES
from modelrank.stats.sums import FINAL_SUMS, SUMS

# For each column that may be null throughout, another that shows whether it is.
_SOURCES = {
    **dict.fromkeys(SUMS, "n"),
    **{f"holdout_{name}": "holdout_n" for name in SUMS},
    **{f"final_{name}": "final_n" for name in FINAL_SUMS},
    "declared_log_lik": "declared_log_lik",
}
_MAY_BE_ABSENT = {*_SOURCES.values(), *(figure.given for figure in FIGURES.values() if figure.given)}


def with_figures(candidates: pl.DataFrame, names: Iterable[str] = FIGURES) -> pl.DataFrame:
    absent = frozenset(name for name in _MAY_BE_ABSENT if not candidates[name].count())
    families = frozenset(read_family(text or "gaussian").name for text in candidates["family"].unique())
    for layer in _layers(tuple(names), absent, families, candidates["has_scale"].all()):
        # In turn, since threads would only wait for each other's calls of NumPy.
        candidates = candidates.with_columns_seq(layer)
    return candidates


@lru_cache(maxsize=256)
def _layers(
    names: tuple[str, ...], absent: frozenset[str], families: frozenset[str], all_have_scale: bool
) -> list[list[pl.Expr]]:
    """A backtest has no training rows, so it is spared over half of the figures."""
    needed = sorted(set().union(*map(_with_all_it_reads, names)) & FIGURES.keys())
    unknown = [name for name in needed if _is_unknown(name, absent) or FIGURES[name].family not in {None, *families}]
    layers = [[pl.lit(None, FIGURES[name].dtype).alias(name) for name in unknown]]
    known = {name for name in needed if name not in unknown}
    order = TopologicalSorter({name: _reads(name) & known for name in sorted(known)})
    order.prepare()
    while ready := order.get_ready():
        layers.append([FIGURES[name].value.alias(name) for name in ready])
        order.done(*ready)
    if not all_have_scale:
        scaled = [name for name in needed if not FIGURES[name].is_scale_free]
        layers.append([pl.when(_needs_no_more_scale(name)).then(name).alias(name) for name in scaled])
    return layers


def _is_unknown(name: str, absent: frozenset[str]) -> bool:
    """A number is null without the sums that it reads. A truth value may still be false."""
    if FIGURES[name].given in absent:
        return True
    sources = {_SOURCES[column] for column in _with_all_it_reads(name) if column in _SOURCES}
    return bool(sources) and sources <= absent and FIGURES[name].dtype != pl.Boolean


def _reads(name: str) -> set[str]:
    return set(FIGURES[name].value.meta.root_names()) - {name} if name in FIGURES else set()


@cache
def _with_all_it_reads(name: str) -> frozenset[str]:
    return frozenset({name}).union(*map(_with_all_it_reads, _reads(name)))


def _needs_no_more_scale(name: str) -> pl.Expr:
    """A summary with r2 alone has no scale. What follows from a declared likelihood needs none."""
    if "log_lik" in {name, *_reads(name)}:
        return pl.col("has_scale") | pl.col("declared_log_lik").is_not_null()
    return pl.col("has_scale")
