"""Finds the columns of a wide table that `candidates` names by a pattern."""

import re
from collections.abc import Collection, Mapping, Sequence
from fnmatch import fnmatchcase

import polars as pl

from modelrank.core.errors import ConfigError
from modelrank.core.roles import RESIDUAL_ROLES, ROLES, folded, usual_names
from modelrank.core.text import listed
from modelrank.read.columns.headers import Headers
from modelrank.read.columns.levels import model_and_level

# What statsforecast, mlforecast, neuralforecast and Prophet write beside a model's forecast.
_OF_A_QUANTILE = re.compile(r"(-(lo|hi)-|[-_]ql)\d[\d.]*$")
_BESIDE_A_MODEL = re.compile(
    r"(?P<model>.+)(-(median|loc|scale|df|total_count|logits|log_mu|mu|rho|lambda)|_(lower|upper))"
)
_NEVER = {"uniqueid", "ds", "cutoff", "unnamed:0", "...1"}.union(
    *({folded(role), *usual_names(role), *ROLES[role].might_be_called} for role in RESIDUAL_ROLES if role != "fitted")
)


def candidate_columns(
    names: Sequence[str], headers: Headers, stored: Sequence[str], taken: Collection[str]
) -> list[str]:
    """A pattern is a glob, or a regular expression between ^ and $. It passes over columns that play another role.

    It also passes over a model's quantiles, bounds and parameters, such as AutoETS-lo-80, unless it finds only those.
    """
    free = _free(stored, taken)
    columns: list[str] = []
    for name in names:
        if not _is_pattern(name, headers):
            columns.append(name)
            continue
        matches = [header for header in free if _matches(header, name)]
        matches = [header for header in matches if not _is_part_of_a_forecast(header, stored)] or matches
        if not matches:
            raise headers.lacking(f"column that matches {name!r}, the pattern for candidates", "Correct the pattern.")
        columns += matches
    return list(dict.fromkeys(columns))


def quantile_models(names: Sequence[str], headers: Headers, stored: Sequence[str], taken: Collection[str]) -> list[str]:
    """The same for a table of quantiles, where a name or a pattern stands for models, and not for their columns."""
    models = list(dict.fromkeys(model_and_level(header)[0] for header in _free(stored, taken)))
    return candidate_columns(names, headers, models, taken)


def _free(stored: Sequence[str], taken: Collection[str]) -> list[str]:
    spoken_for = _NEVER.union(map(folded, taken))
    if "column2" not in stored:
        spoken_for.add("column1")  # a text file's index, which has no header
    return [header for header in stored if folded(header) not in spoken_for]


def _is_part_of_a_forecast(header: str, stored: Collection[str]) -> bool:
    """M-median is a forecast of its own where there is no M."""
    beside = _BESIDE_A_MODEL.fullmatch(header)
    return bool(_OF_A_QUANTILE.search(header) or (beside and beside["model"] in stored))


def refuse_whole_numbers(names: Sequence[str], headers: Headers, dtypes: Mapping[str, pl.DataType], table: str) -> None:
    """Beside predictions with decimals, a column of integers is likelier a horizon or a fold than a model."""
    named = {headers.named(name) for name in names}
    whole = [column for column, dtype in dtypes.items() if dtype.is_integer() and column not in named]
    if whole and any(dtype.is_float() or dtype.is_decimal() for dtype in dtypes.values()):
        raise ConfigError(
            f"{table}: the pattern for candidates takes {listed(whole)}, of integers, beside columns with decimals. "
            "If that is a model, name it beside the pattern. If not, narrow the pattern, or add the column to row_id."
        )


def _is_pattern(name: str, headers: Headers) -> bool:
    return headers.named(name) is None and bool(re.search(r"[*?\[]|^\^.*\$$", name))


def _matches(header: str, pattern: str) -> bool:
    try:
        return bool(re.fullmatch(pattern, header)) if pattern.startswith("^") else fnmatchcase(header, pattern)
    except re.error as error:
        raise ConfigError(f"The pattern {pattern!r} for candidates is no regular expression: {error}.") from None
