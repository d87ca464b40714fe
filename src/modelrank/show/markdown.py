"""A verdict or a table as Markdown, in which users' text stays text."""

import re
from collections.abc import Iterable

from rich.cells import cell_len

from modelrank.core.text import printable
from modelrank.show.passages import Line, Passage, Sheet

# An underscore inside a word is no emphasis.
_MARKUP = re.compile(r"[\\`*\[\]<>|&$~]|(?<![^\W_])_|_(?![^\W_])")
_STARTS_A_BLOCK = re.compile(r"^(\d+(?=[.)]\s)|(?=[#+=-]))")
_NARROWEST = 3


def as_markdown(passages: Iterable[Passage]) -> str:
    blocks = [_paragraph(each) if isinstance(each, Line) else _table(each) for each in passages if each != Line()]
    return "\n\n".join(blocks) + "\n"


def _inert(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", printable(text).strip())


def _paragraph(line: Line) -> str:
    text = _STARTS_A_BLOCK.sub(r"\1\\", _inert(line.text))
    return f"**{text}**" if line.style == "bold" else text


def _table(sheet: Sheet) -> str:
    columns = []
    for title, cells in sheet.columns.items():
        texts = [_inert(text) for text in (title, *cells)]
        width = max(_NARROWEST, *map(cell_len, texts))
        gaps = [" " * (width - cell_len(text)) for text in texts]
        is_number = title in sheet.numbers
        head, *body = (gap + text if is_number else text + gap for text, gap in zip(texts, gaps, strict=True))
        columns.append([head, "-" * (width - 1) + (":" if is_number else "-"), *body])
    return "\n".join(f"| {' | '.join(row)} |" for row in zip(*columns, strict=True))
