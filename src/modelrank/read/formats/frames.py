"""Tables of other libraries. Those in memory are used as they are, and lazy ones are streamed."""

from collections.abc import Collection, Iterator, Mapping, Sequence

import polars as pl

from modelrank.core.errors import InputError
from modelrank.read.formats.arrow import as_column, polars_type
from modelrank.read.formats.libraries import Batch, frame_of
from modelrank.read.formats.periods import frequency_of
from modelrank.read.formats.spool import Spool, SpoolWriter
from modelrank.read.formats.table import ALL_ROWS, FramePiece, Piece, Table
from modelrank.read.locate.storage import in_foreign_library


class FrameTable(Table):
    """Only the columns that play a role are converted or computed."""

    loaded_pieces: Sequence[Piece] = ()
    loaded_columns: Collection[str] = ()
    """Both are kept for the fingerprint, since a stream cannot be read again."""

    def __init__(self, name: str, data: object, spool: Spool) -> None:
        with in_foreign_library(name):
            frame = frame_of(data)
        if frame is None:
            raise InputError(
                f"{name} is a {type(data).__module__}.{type(data).__qualname__}. Pass a path, a list of paths, "
                "or a table of Polars, pandas, Arrow, DuckDB, Spark, Delta or Iceberg."
            )
        self.name = name
        self.headers = frame.headers
        self.index_columns = frame.index_columns
        self.has_range_index = frame.has_range_index
        self._frame = frame
        self._spool = spool

    def load(self, columns: Mapping[str, str]) -> tuple[dict[str, pl.DataType], Sequence[Piece]]:
        dtypes: dict[str, pl.DataType] = dict.fromkeys(columns, pl.String())
        writer = _Slicer(self._spool.tuning.piece_rows) if self._frame.is_in_memory else SpoolWriter(self._spool)

        self._frame.as_text_if_need_be([name for name, role in columns.items() if role == "own"])

        def receive(batch: Batch) -> None:
            rows = pl.DataFrame(dict(zip(columns, _plain_columns(batch), strict=True)))
            dtypes.update(rows.schema)
            if not isinstance(batch, pl.DataFrame):
                self.frequencies = {field.name: frequency_of(field) for field in batch.schema}
            writer.add(rows)

        with in_foreign_library(self.name):
            self._frame.send(list(columns), receive)
            self.loaded_pieces = writer.finish()
        self.loaded_columns = list(columns)
        return dtypes, self.loaded_pieces


class _Slicer:
    """Cuts rows that are in memory anyway into pieces, without a copy."""

    def __init__(self, piece_rows: int) -> None:
        self._piece_rows = piece_rows
        self._pieces: list[Piece] = []

    def add(self, frame: pl.DataFrame) -> None:
        self._pieces += [FramePiece(rows.height, rows) for rows in frame.iter_slices(self._piece_rows)]

    def finish(self) -> list[Piece]:
        return self._pieces


def _plain_columns(batch: Batch) -> Iterator[pl.Series]:
    if isinstance(batch, pl.DataFrame):
        if not any(isinstance(dtype, pl.BaseExtension) for dtype in batch.dtypes):
            yield from batch
            return
        batch = batch.to_arrow()
    for field, values in zip(batch.schema, batch.columns, strict=True):
        if polars_type(field) == pl.Object:
            raise ValueError(f"column {field.name!r} has the type {field.type}. Cast it to an ordinary one.")
        yield as_column(values, field).at(ALL_ROWS)
