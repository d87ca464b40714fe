"""Tables of other libraries. Those in memory are used as they are, and lazy ones are streamed."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import polars as pl
import pyarrow as pa

from modelrank.core.errors import InputError
from modelrank.core.locations import without_credentials
from modelrank.read.formats.arrow import as_column, pandas_indexes, polars_type
from modelrank.read.formats.periods import frequency_of
from modelrank.read.formats.spool import Spool
from modelrank.read.formats.table import ALL_ROWS, FramePiece, Piece, Table


class FrameTable(Table):
    """Only the columns that play a role are converted or computed."""

    def __init__(self, name: str, data: Any, spool: Spool) -> None:
        self.name, self._spool, self._is_in_memory = name, spool, isinstance(data, pl.DataFrame | pa.Table)
        self._select: Callable[[list[str]], Iterable[pl.DataFrame | pa.Table | pa.RecordBatch]]
        self.loaded: tuple[Sequence[Piece], list[str]] = [], []
        libraries = {kind.__module__.lstrip("_").split(".")[0] for kind in type(data).__mro__}
        with self._guarded():
            if isinstance(data, pl.DataFrame | pl.LazyFrame):
                self._from_polars(data)
            elif "pyspark" in libraries:
                # Its own Arrow stream fails on timestamps. A pandas-on-Spark frame gives its Spark frame.
                spark = data.to_spark() if hasattr(type(data), "to_spark") else data
                self.headers = list(spark.columns)
                self._select = lambda names: [
                    spark.select(*(spark[self.headers.index(name)] for name in names)).toArrow()
                ]
            elif "pandas" in libraries and hasattr(data, "columns"):
                self._from_pandas(data)
            elif "duckdb" in libraries and hasattr(data, "project"):
                self.headers = list(data.columns)
                self._select = lambda names: pa.RecordBatchReader.from_stream(
                    data.project(", ".join(f"#{self.headers.index(name) + 1}" for name in names)).to_arrow_reader(
                        1 << 16
                    )
                )
            elif "pyarrow" in libraries and hasattr(data, "scanner"):
                self._with_schema(data.schema)
                self._select = lambda names: data.to_batches(columns=names, batch_readahead=1, fragment_readahead=1)
            elif hasattr(data, "__arrow_c_stream__"):
                batches = [data] if isinstance(data, pa.Table) else pa.RecordBatchReader.from_stream(data)
                self._with_schema(getattr(batches, "schema", None) or data.schema)
                self._select = lambda names: (batch.select(names) for batch in batches)
        if not hasattr(self, "headers"):
            raise InputError(
                f"{name} is a {type(data).__module__}.{type(data).__qualname__}. Pass a path, a list of paths, "
                "or a table of Polars, pandas, Arrow, DuckDB, Spark, Delta or Iceberg."
            )

    def load(self, columns: Mapping[str, str]) -> tuple[dict[str, pl.DataType], Sequence[Piece]]:
        dtypes: dict[str, pl.DataType] = dict.fromkeys(columns, pl.String())

        def frames() -> Iterator[pl.DataFrame]:
            with self._guarded():
                for batch in self._select(list(columns)):
                    frame = pl.DataFrame(dict(zip(columns, _plain_columns(batch), strict=True)))
                    dtypes.update(frame.schema)
                    if not isinstance(batch, pl.DataFrame):
                        self.frequencies = {field.name: frequency_of(field) for field in batch.schema}
                    yield frame

        n_rows = self._spool.tuning.piece_rows
        in_memory = (FramePiece(piece.height, piece) for frame in frames() for piece in frame.iter_slices(n_rows))
        pieces: list[Piece] = list(in_memory) if self._is_in_memory else self._spool.pieces(frames())
        self.loaded = pieces, list(columns)
        return dtypes, pieces

    def _with_schema(self, schema: pa.Schema) -> None:
        self.headers = schema.names
        self.index_columns, self.has_range_index = pandas_indexes(schema)

    def _from_polars(self, data: pl.DataFrame | pl.LazyFrame) -> None:
        def select(names: list[str]) -> Iterable[pl.DataFrame]:
            chosen = data.select(pl.selectors.by_index([*map(self.headers.index, names)]))
            return [chosen] if isinstance(chosen, pl.DataFrame) else chosen.collect_batches()

        self.headers, self._select = data.collect_schema().names(), select

    def _from_pandas(self, data: Any) -> None:
        index, self._is_in_memory = data.index, True
        self.has_range_index = type(index).__name__ == "RangeIndex" and index.name is None
        names = [str(name) for name in data.columns]
        levels = {
            f"__index_level_{level}__" if name is None else str(name): level
            for level, name in enumerate([] if self.has_range_index else index.names)
        }
        self.index_columns = list(levels)
        self.headers = names + [name for name in levels if name not in names]

        def column(name: str) -> pa.Array:
            values = data.iloc[:, names.index(name)] if name in names else index.get_level_values(levels[name])
            try:
                return pa.array(values, from_pandas=True)
            except pa.ArrowException as error:
                raise InputError(f"column {name!r} mixes types ({error})") from None

        self._select = lambda wanted: [pa.table({name: column(name) for name in wanted})]

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        """A lazy table runs its owner's query here, which can fail in that library's own ways."""
        try:
            yield
        except MemoryError:
            raise
        except Exception as error:
            raise InputError(f"Cannot read {self.name}: {without_credentials(str(error) or repr(error))}") from None


def _plain_columns(batch: pl.DataFrame | pa.Table | pa.RecordBatch) -> Iterator[pl.Series]:
    if isinstance(batch, pl.DataFrame):
        if not any(isinstance(dtype, pl.BaseExtension) for dtype in batch.dtypes):
            yield from batch
            return
        batch = batch.to_arrow()
    for field, values in zip(batch.schema, batch.columns, strict=True):
        if polars_type(field) == pl.Object:
            raise InputError(f"column {field.name!r} has the type {field.type}. Cast it to an ordinary one.")
        yield as_column(values, field).at(ALL_ROWS)
