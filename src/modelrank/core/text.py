"""Names, counts and numbers as they stand in messages."""

import unicodedata
from collections.abc import Iterable

import polars as pl

TRUTHS = {
    **dict.fromkeys(("true", "t", "yes", "y", "1", "1.0"), True),
    **dict.fromkeys(("false", "f", "no", "n", "0", "0.0"), False),
}
"""The ways to write yes and no, in lower case."""


def listed(names: Iterable[object], most: int = 30) -> str:
    shown = [repr(name) for name in names]
    return ", ".join(shown[:most]) + (f" and {len(shown) - most:,} more" if len(shown) > most else "")


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def counted(count: pl.Expr, noun: str | pl.Expr) -> pl.Expr:
    """`1 row`, `5 rows`."""
    word = pl.lit(noun) if isinstance(noun, str) else noun
    return pl.format("{} {}{}", count.cast(pl.Int64), word, pl.when(count == 1).then(pl.lit("")).otherwise(pl.lit("s")))


def printable(text: str) -> str:
    """Users' text with its control characters spelled out, so that it cannot steer a terminal or hide itself."""
    if text.isprintable():
        return text
    return "".join(ascii(char)[1:-1] if unicodedata.category(char)[0] == "C" else char for char in text)


def unmistakable(name: str) -> str:
    """A name that looks like another, through spaces or the encoding of an accent, is quoted and spelled out."""
    is_plain = name.isprintable() and name == " ".join(unicodedata.normalize("NFC", name).split())
    return name if is_plain else ascii(name)


def as_seen(text: pl.Expr) -> pl.Expr:
    """The same for texts that differ only in spaces or in the encoding of an accent."""
    return text.str.normalize("NFC").str.replace_all(r"[\s\u200b\ufeff]+", " ").str.strip_chars()
