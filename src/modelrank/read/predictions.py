"""Reads every model's predictions of new rows, and lines them up."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import polars as pl

from modelrank.core.errors import InputError
from modelrank.core.labels import in_type, model_ids, segment_fields, segment_label
from modelrank.core.positions import Floats, Ints
from modelrank.core.roles import LEVEL_DECIMALS, role_of
from modelrank.core.text import listed
from modelrank.core.workers import on_threads
from modelrank.read.binding import Binding
from modelrank.read.formats.table import ALL_ROWS, Column, Handles
from modelrank.read.ids.alike import in_one_type, numbered, spelled_alike
from modelrank.read.ids.convert import as_number, as_text
from modelrank.read.ids.labels import label_spellings, label_texts, with_spellings
from modelrank.read.inputs import Input
from modelrank.read.prediction_columns import AMOUNTS, Layout, PredictionTable, prediction_tables, refuse_unlike_ids

_LABELS = ("table", "by", "model_id", "quantile")
_SINGLE_PRECISION = 1e-6


@dataclass(frozen=True)
class Predictions:
    """A *line* is a row of the input. A *forecast* is a segment and an id, and has a *row* for each of its levels."""

    rows: pl.DataFrame
    """The fields of `names`, and the weight and exposure where they are given."""
    names: Mapping[str, str]
    """The user's name for each field of the segment, the id and the level."""
    date: str | None
    """The field that is the date."""
    segments: pl.Series
    segment_of_row: Ints
    forecast_of_row: Ints
    by_model: Mapping[str, tuple[Ints, Floats]]
    """The rows that each model has, and its values for them. A missing value is NaN."""

    def described(self, row: int) -> str:
        return ", ".join(f"{name}={as_text(self.rows[field][row : row + 1])[0]}" for field, name in self.names.items())


@dataclass(frozen=True)
class _Part:
    """One piece, decoded."""

    table: PredictionTable
    binding: Binding
    columns: Mapping[str, Column]
    lines: slice
    stored: frozenset[str]

    @property
    def n_lines(self) -> int:
        return int(self.lines.stop - self.lines.start)

    def numbers(self, field: str) -> Floats:
        if field not in self.columns:
            return np.full(self.n_lines, np.nan)
        return as_number(self.columns[field].at(ALL_ROWS), self.binding.table, self.binding.columns[field]).to_numpy()


def read_predictions(source: Input, layout: Layout) -> Predictions:
    tables = list(prediction_tables(source, layout))
    if not tables:
        raise InputError(f"There are no rows in the {source.name}.")
    refuse_unlike_ids(tables)
    parts = list(_parts(tables))
    columns = parts[0].binding.columns
    by = segment_fields(layout.settings.by)
    names = by | {field: layout.name_of(name) for field, name in columns.items() if role_of(field) == "row_id"}

    labels, label_of_line = _labels(parts, by)
    first_labels, segment_of_label = numbered(labels.select("segment"))
    table_of_line = labels["table"].cast(pl.Categorical)[label_of_line]
    ids = pl.DataFrame({field: _ids(parts, field, table_of_line) for field in names if field not in by})
    first_lines, forecast_of_line = numbered(ids.with_columns(segment=segment_of_label[label_of_line]))

    levels, level_of_label = _levels(labels, tables, layout)
    slot_of_line = forecast_of_line * len(levels) + level_of_label[label_of_line]
    is_row = np.full(len(first_lines) * len(levels), bool(layout.settings.quantiles))
    is_row[slot_of_line] = True
    forecast_of_row, level_of_row = np.divmod(np.flatnonzero(is_row), len(levels))
    row_of_line = (np.cumsum(is_row) - 1)[slot_of_line]

    line_of_row = first_lines[forecast_of_row]
    segment_of_row = segment_of_label[label_of_line[line_of_row]]
    segments = labels[first_labels]
    rows = {field: _typed(segments[field], parts, field)[segment_of_row] for field in by} | ids[line_of_row].to_dict()
    if layout.has_levels:
        rows["quantile"] = pl.Series(levels[level_of_row])
        names["quantile"] = layout.name_of(columns.get("quantile", "quantile"))
    amounts = {
        role: np.concatenate([part.numbers(role) for part in parts])
        for role in AMOUNTS
        if any(role in part.columns for part in parts)
    }
    for role, values in amounts.items():
        rows[role] = pl.Series(_given(values, forecast_of_line, len(first_lines))[forecast_of_row], nan_to_null=True)

    if layout.is_wide:
        by_model = _of_columns(parts, row_of_line, layout.settings.quantiles)
    else:
        by_model = _of_lines(parts, row_of_line, labels["model_id"], label_of_line)
    found = Predictions(
        pl.DataFrame(rows), names, tables[0].date, segments["segment"], segment_of_row, forecast_of_row, by_model
    )
    _refuse_repeats(found)
    for role, values in amounts.items():
        _refuse_unlike(found, role, values, row_of_line)
    return found


def _parts(tables: Sequence[PredictionTable]) -> Iterator[_Part]:
    start = 0
    with Handles() as handles:
        for table in tables:
            for piece in table.pieces:
                columns = piece.read(list(piece.binding.columns), handles)
                lines = slice(start, start + piece.n_rows)
                yield _Part(table, piece.binding, columns, lines, piece.loaded.stored_columns)
                start = lines.stop


def _labels(parts: Sequence[_Part], by: Mapping[str, str]) -> tuple[pl.DataFrame, Ints]:
    """The sets of labels, spelled as `rank` would spell them, and which of them each line has."""
    fields = [field for field in parts[0].columns if role_of(field) in _LABELS]
    frames, texts, numbers = [], [], []
    n_labels = 0
    for part, (frame, label_of_line) in zip(parts, on_threads(partial(_labels_of, fields), parts), strict=True):
        numbers.append(n_labels + label_of_line)
        frames.append(frame)
        n_labels += frame.height
        for field in by:
            dtype = part.columns[field].values.dtype if part.binding.columns[field] in part.stored else None
            texts.append(label_texts(field, frame["table"], frame[field], dtype))
    labels = pl.concat(frames)
    id_parts = labels.select(field for field in fields if role_of(field) == "model_id")
    labels = labels.with_columns(model_id=model_ids(id_parts) if id_parts.width else pl.lit(""))
    for table in labels.filter(pl.col("model_id").is_null())["table"].head(1):
        raise InputError(f"{table} has a prediction without a model_id. Name its model, or remove the row.")
    texts.append(label_texts("model_id", labels["table"], labels["model_id"], pl.String()))
    labels = with_spellings(labels, label_spellings(pl.concat(texts), labels, by))
    return labels.with_columns(segment_label(by)), np.concatenate(numbers)


def _labels_of(fields: Sequence[str], part: _Part) -> tuple[pl.DataFrame, Ints]:
    """As text, and which of them each line has."""
    changes = np.logical_or.reduce([part.columns[field].changes() for field in fields])
    starts = np.flatnonzero(np.append(True, changes))
    stretches = pl.DataFrame({field: part.columns[field].at(starts) for field in fields})
    firsts, label_of_stretch = numbered(stretches)
    frame = pl.DataFrame({field: as_text(stretches[field][firsts]) for field in fields})
    return frame, np.repeat(label_of_stretch, np.diff(starts, append=part.n_lines))


def _typed(texts: pl.Series, parts: Sequence[_Part], field: str) -> pl.Series:
    """A segment's values in the type that its tables share."""
    dtype = in_one_type([part.columns[field].values.clear() for part in parts]).dtype
    if dtype in (pl.Datetime, pl.Time, pl.Duration, pl.Binary):
        values = pl.concat([part.columns[field].values.unique().alias("values") for part in parts]).unique()
        return texts.replace_strict(as_text(values), values, default=None)
    return texts.to_frame("text").select(in_type(pl.col("text"), dtype)).to_series()


def _ids(parts: Sequence[_Part], field: str, table_of_line: pl.Series) -> pl.Series:
    name = parts[0].binding.columns[field]
    ids = in_one_type([part.columns[field].at(ALL_ROWS) for part in parts])
    if ids.has_nulls():
        table = table_of_line.filter(ids.is_null())[0]
        raise InputError(f"{table} has a prediction without its {name}. Fill that in, or remove the row.")
    return spelled_alike(ids, table_of_line, name)


def _levels(labels: pl.DataFrame, tables: Sequence[PredictionTable], layout: Layout) -> tuple[Floats, Ints]:
    """In order, and the place among them of each label's. Where headers give the levels, a line stands at the first."""
    if "quantile" in labels.columns:
        levels = labels["quantile"].str.strip_chars().cast(pl.Float64, strict=False).round(LEVEL_DECIMALS)
        faulty = labels.filter(~levels.is_between(0, 1, closed="none").fill_null(False))
        for table, text in faulty["table", "quantile"].head(1).iter_rows():
            raise InputError(f"{table} has the quantile {text!r}. A level lies strictly between 0 and 1.")
        return np.unique(levels.to_numpy(), return_inverse=True)
    given = {level for table in tables for _, level in table.models.values()}
    if absent := [level for level in layout.settings.quantiles if level not in given]:
        raise InputError(f"No model has a column for the quantile {listed(absent)}. Forecast all of the run's levels.")
    return np.array(layout.settings.quantiles or [np.nan]), np.zeros(labels.height, np.int64)


def _given(values: Floats, forecast_of_line: Ints, n_forecasts: int) -> Floats:
    """For each forecast, the value that any of its lines has."""
    found = np.full(n_forecasts, np.nan)
    np.fmax.at(found, forecast_of_line, values)
    return found


def _of_columns(parts: Sequence[_Part], row_of_line: Ints, levels: Sequence[float]) -> dict[str, tuple[Ints, Floats]]:
    cells = defaultdict(list)
    for part in parts:
        for field, (model, level) in part.table.models.items():
            cells[model].append((part, field, 0 if level is None else levels.index(level)))
    return {
        model: (
            np.concatenate([row_of_line[part.lines] + step for part, _, step in own]),
            np.concatenate([part.numbers(field) for part, field, _ in own]),
        )
        for model, own in cells.items()
    }


def _of_lines(
    parts: Sequence[_Part], row_of_line: Ints, model_of_label: pl.Series, label_of_line: Ints
) -> dict[str, tuple[Ints, Floats]]:
    values = np.concatenate(
        [
            part.numbers("fitted") if "fitted" in part.columns else part.numbers("y") - part.numbers("residual")
            for part in parts
        ]
    )
    firsts, numbers = numbered(model_of_label.to_frame())
    model_of_line = numbers.astype(np.min_scalar_type(len(firsts)))[label_of_line]  # NumPy sorts small types by radix
    in_order = np.argsort(model_of_line, kind="stable")
    cuts = np.searchsorted(model_of_line, np.arange(1, len(firsts), dtype=model_of_line.dtype), sorter=in_order)
    of_models = on_threads(lambda lines: (row_of_line[lines], values[lines]), np.split(in_order, cuts))
    return dict(zip(model_of_label[firsts], of_models, strict=True))


def _refuse_repeats(predictions: Predictions) -> None:
    for model, (rows, _) in predictions.by_model.items():
        in_order = np.sort(rows, kind="stable")
        repeated = np.unique(in_order[1:][in_order[1:] == in_order[:-1]])
        if len(repeated):
            others = f", and for {len(repeated) - 1:,} more" if len(repeated) > 1 else ""
            raise InputError(
                f"{model!r} has several predictions for {predictions.described(int(repeated[0]))}{others}. "
                "Keep one, or add the id column that tells them apart."
            )


def _refuse_unlike(predictions: Predictions, role: str, values: Floats, row_of_line: Ints) -> None:
    kept = predictions.rows[role].to_numpy()[row_of_line]
    with np.errstate(invalid="ignore"):
        differs = np.abs(values - kept) > _SINGLE_PRECISION * np.abs(kept)
    if differs.any():
        row = predictions.described(int(row_of_line[differs.argmax()]))
        raise InputError(f"The predictions for {row} differ in their {role}. Give all models the same.")
