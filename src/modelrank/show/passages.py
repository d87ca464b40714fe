"""What a verdict is made of, and how that looks as text and as HTML."""

import io
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from html import escape
from typing import Literal

from rich.console import Console

from modelrank.core.text import printable
from modelrank.show.grid import Columns, fits, grid

_CSS = {"": "", "bold": "font-weight:bold", "dim": "opacity:0.7", "yellow": "color:#b26a00"}


@dataclass(frozen=True)
class Line:
    text: str = ""
    style: Literal["", "bold", "dim", "yellow"] = ""


@dataclass(frozen=True)
class Sheet:
    columns: Columns
    numbers: Collection[str]
    spare: Sequence[str] = ()
    """The columns that are left out, in this order, until every cell keeps to one line of a terminal."""


Passage = Line | Sheet


def plain_console(file: io.StringIO | None = None) -> Console:
    """One that takes no markup from users' text. It writes to standard output, or else without colour to `file`."""
    if file is None:
        return Console(markup=False, highlight=False, emoji=False)
    return Console(file=file, markup=False, highlight=False, emoji=False, color_system=None, force_jupyter=False)


def write(passages: Iterable[Passage], console: Console) -> None:
    for passage in passages:
        if isinstance(passage, Line):
            console.print(printable(passage.text), style=passage.style)
        else:
            console.print(grid(_narrowed(passage, console.width), passage.numbers, console.width))


def as_text(passages: Iterable[Passage]) -> str:
    text = io.StringIO()
    write(passages, plain_console(text))
    return text.getvalue().rstrip()


def as_html(passages: Iterable[Passage]) -> str:
    parts = [_paragraph(each) if isinstance(each, Line) else _table(each) for each in passages if each != Line()]
    # The classes keep a notebook from reading the text between two $ as a formula.
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


def _narrowed(sheet: Sheet, width: int) -> Columns:
    columns = dict(sheet.columns)
    for name in sheet.spare:
        if not fits(columns, width):
            columns.pop(name, None)
    return columns


def _paragraph(line: Line) -> str:
    return f'<p style="{_CSS[line.style]}">{escape(printable(line.text))}</p>'


def _table(sheet: Sheet) -> str:
    sides = ["right" if title in sheet.numbers else "left" for title in sheet.columns]

    def row(tag: str, texts: Iterable[str]) -> str:
        cells = zip(sides, map(printable, texts), strict=True)
        return (
            "<tr>"
            + "".join(f'<{tag} style="text-align:{side}">{escape(text)}</{tag}>' for side, text in cells)
            + "</tr>"
        )

    body = "".join(row("td", texts) for texts in zip(*sheet.columns.values(), strict=True))
    return f"<table><thead>{row('th', sheet.columns)}</thead><tbody>{body}</tbody></table>"
