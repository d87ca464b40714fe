"""Tables that fit the terminal. Numbers are never cut, and a name is parted only where it cannot stay whole."""

import re
from collections.abc import Collection, Sequence

from rich import box
from rich.cells import cell_len
from rich.table import Table
from rich.text import Text

from modelrank.core.text import printable

Columns = dict[str, list[str]]

_GUTTER = 2
_WORD = re.compile(r"\S+\s*")
_PART = re.compile(r"[^\s_/+=,:.-]*[_/+=,:.-]+\s*|\S+\s*")


def fits(columns: Columns, width: int) -> bool:
    """Whether no cell needs a second line."""
    return _total([_widest([title, *cells]) for title, cells in columns.items()]) <= width


def grid(columns: Columns, numbers: Collection[str], width: int) -> Table:
    texts = [[printable(cell) for cell in (title, *cells)] for title, cells in columns.items()]
    are_numbers = [title in numbers for title in columns]
    widths = _widths(texts, are_numbers, width)
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))
    wrapped = [[Text(_wrapped(cell, room)) for cell in cells] for cells, room in zip(texts, widths, strict=True)]
    for (title, *_), is_number, room in zip(wrapped, are_numbers, widths, strict=True):
        table.add_column(title, justify="right" if is_number else "left", max_width=room, overflow="fold")
    for row in zip(*(cells[1:] for cells in wrapped), strict=True):
        table.add_row(*row)
    return table


def _widths(texts: list[list[str]], are_numbers: list[bool], width: int) -> list[int]:
    """The widest column gives way: first between words, then between the parts of a name, and at last anywhere."""
    widths = [_widest(cells) for cells in texts]
    for pattern in (_WORD, _PART, re.compile(".")):
        floors = [
            _widest(cells if is_number else [part.rstrip() for cell in cells for part in pattern.findall(cell)])
            for cells, is_number in zip(texts, are_numbers, strict=True)
        ]
        while _total(widths) > width:
            loose = [place for place, floor in enumerate(floors) if widths[place] > floor]
            if not loose:
                break
            widths[max(loose, key=widths.__getitem__)] -= 1
    return widths


def _wrapped(cell: str, width: int) -> str:
    if cell_len(cell) <= width:
        return cell
    lines = [""]
    for word in _WORD.findall(cell):
        for part in [word] if cell_len(word.rstrip()) <= width else _PART.findall(word):
            if lines[-1] and cell_len(lines[-1] + part.rstrip()) > width:
                lines.append("")
            lines[-1] += part
    return "\n".join(line.rstrip() for line in lines)


def _widest(cells: Sequence[str]) -> int:
    return max([1, *map(cell_len, cells)])


def _total(widths: Sequence[int]) -> int:
    return sum(widths) + _GUTTER * (len(widths) - 1)
