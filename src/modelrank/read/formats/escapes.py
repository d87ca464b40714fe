r"""Spark and R's write.table write a quote in a quoted cell as \", where the standard has two quotes."""

import re
from collections.abc import Iterable, Iterator

ESCAPED_QUOTE = '\\"'

_QUOTED = re.compile(r'"((?:[^"\\]|\\.)*)("?)', re.DOTALL)
_ESCAPE = re.compile(r'\\(["\\])')


def with_doubled_quotes(lines: Iterable[str]) -> Iterator[str]:
    """The same lines in the standard form. Outside quotes, and before any other character, a backslash is itself."""
    is_open = False
    for line in lines:
        reopening = '"' if is_open else ""
        standard = _QUOTED.sub(_standard_cell, reopening + line).removeprefix(reopening) if "\\" in line else line
        is_open ^= standard.count('"') % 2 == 1
        yield standard


def _standard_cell(cell: re.Match[str]) -> str:
    text = _ESCAPE.sub(r"\1", cell[1]).replace('"', '""')
    return f'"{text}{cell[2]}'
