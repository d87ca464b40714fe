"""How candidates and segments are named."""

from collections.abc import Mapping, Sequence

import polars as pl

from modelrank.errors import InputError
from modelrank.read.pieces import field_names

CANDIDATE = ["segment", "model_id"]
NO_SEGMENT_VALUE = "%null"


def model_ids(parts: pl.DataFrame) -> pl.Series:
    """The columns joined with `/`, and null where one of them is empty."""
    ids = parts.select(pl.concat_str(pl.all().replace("", None), separator="/").alias("model_id")).to_series()
    if parts.width > 1:
        distinct = ids.filter(parts.select(pl.struct(pl.all()).is_first_distinct()).to_series()).drop_nulls()
        if len(shared := distinct.filter(distinct.is_duplicated())):
            raise InputError(f"Two different models both get the id {shared[0]!r}. Remove the '/' from their columns.")
    return ids


def segment_label(names: Mapping[str, str]) -> pl.Expr:
    """`region=north/line=auto`, from text fields and their names. Escapes keep distinct segments distinct."""
    parts = [
        f"{name}=" + pl.col(field).str.replace_many({"%": "%25", "/": "%2F"}).fill_null(NO_SEGMENT_VALUE)
        for field, name in names.items()
    ]
    return (pl.concat_str(parts, separator="/") if parts else pl.lit("")).alias("segment")


def segment_fields(by: Sequence[str]) -> dict[str, str]:
    return dict(zip(field_names("by", len(by)), by, strict=True))
