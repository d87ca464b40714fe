"""Reads a table of earlier choices, and finds the segments that they belong to."""

from collections.abc import Collection, Mapping

import polars as pl

from modelrank.core.errors import InputError
from modelrank.core.settings import Settings
from modelrank.core.text import TRUTHS
from modelrank.core.tuning import Tuning
from modelrank.read.formats.table import ALL_ROWS, Handles
from modelrank.read.ids.convert import as_text
from modelrank.read.ids.segments import segments_named
from modelrank.read.inputs import Input


def read_incumbents(source: object) -> dict[str, str]:
    """The model of each segment. Of a whole selection table, the selected rows count."""
    choices = [pl.DataFrame(schema={"segment": pl.String, "model_id": pl.String})]
    for table in Input("table of incumbents", source, Tuning()).tables(Settings()):
        headers = table.all_headers()
        headers.require(["segment", "model_id"], "incumbents")
        columns = {role: name for role in ("segment", "model_id", "selected") if (name := headers.named(role))}
        with Handles() as handles:
            for piece in table.load(dict.fromkeys(columns.values(), "label"))[1]:
                cells = piece.read(list(columns.values()), handles)
                rows = pl.DataFrame({role: as_text(cells[name].at(ALL_ROWS)) for role, name in columns.items()})
                if "selected" in columns:
                    rows = rows.filter(_are_selected(rows["selected"]))
                choices.append(rows.select(pl.col("segment").fill_null(""), "model_id").drop_nulls())
    found = pl.concat(choices).unique(maintain_order=True)
    repeated = found["segment"].filter(found["segment"].is_duplicated())
    if len(repeated):
        raise InputError(f"The table of incumbents has several models for the segment {repeated[0]!r}. Keep one.")
    return dict(found.iter_rows())


def _are_selected(texts: pl.Series) -> pl.Series:
    words = texts.str.strip_chars().str.to_lowercase().replace("", None)
    truths = words.replace_strict(TRUTHS, default=None, return_dtype=pl.Boolean)
    unread = words.filter(truths.is_null()).drop_nulls()
    if len(unread):
        raise InputError(f"In the table of incumbents, selected is {unread[0]!r}. Write true or false.")
    return truths


def incumbents_of(labels: Collection[str], incumbents: Mapping[str, str]) -> dict[str, str]:
    """Those of these segments alone, by these labels, in whatever order or spelling they were written before."""
    new = [label for label in labels if label not in incumbents]
    gone = incumbents.keys() - set(labels)
    name_of = {label: name for name, label in segments_named(gone, new).items()}
    names = {label: name_of.get(label, label) for label in labels}
    return {label: incumbents[name] for label, name in names.items() if name in incumbents}
