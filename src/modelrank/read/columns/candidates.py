"""Finds the columns of a wide table that `candidates` names by a pattern."""

import re
from collections.abc import Collection, Sequence
from fnmatch import fnmatchcase

from modelrank.core.errors import ConfigError
from modelrank.core.roles import ROLES, folded, usual_names
from modelrank.read.columns.headers import Headers

_INTERVAL = re.compile(r"-(lo|hi)-\d")
_NEVER = {"uniqueid", "ds", "cutoff", "weight", "weights", "unnamed:0", "...1"}.union(
    *(usual_names(role) for role in ROLES if role != "fitted")
)


def candidate_columns(
    names: Sequence[str], headers: Headers, stored: Sequence[str], taken: Collection[str]
) -> list[str]:
    """A pattern is a glob, or a regular expression between ^ and $. It passes over columns that play another role.

    It also passes over the bounds of Nixtla's intervals, such as AutoETS-lo-80, unless it asks for them.
    """
    spoken_for = _NEVER.union(map(folded, taken))
    if "column2" not in stored:
        spoken_for.add("column1")  # a text file's index, which has no header
    columns: list[str] = []
    for name in names:
        if headers.named(name) is not None or not re.search(r"[*?\[]|^\^.*\$$", name):
            columns.append(name)
            continue
        takes_bounds = bool(re.search(r"\b(lo|hi)\b", name))
        free = (
            each for each in stored if folded(each) not in spoken_for and (takes_bounds or not _INTERVAL.search(each))
        )
        if not (matches := [each for each in free if _matches(each, name)]):
            raise headers.lacking(f"column that matches {name!r}, the pattern for candidates", "Correct the pattern.")
        columns += matches
    return list(dict.fromkeys(columns))


def _matches(header: str, pattern: str) -> bool:
    try:
        return bool(re.fullmatch(pattern, header)) if pattern.startswith("^") else fnmatchcase(header, pattern)
    except re.error as error:
        raise ConfigError(f"The pattern {pattern!r} for candidates is no regular expression: {error}.") from None
