"""How to get the headers, and then the rows of some columns, out of each library's tables."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Sequence
from typing import Any, TypeAlias

import polars as pl
import pyarrow as pa

from modelrank.read.formats.ahead import read_ahead
from modelrank.read.formats.arrow import pandas_indexes

Batch: TypeAlias = pl.DataFrame | pa.Table | pa.RecordBatch
Receiver = Callable[[Batch], None]
_DUCKDB_BATCH_ROWS = 1 << 18


class Frame(ABC):
    headers: list[str]
    index_columns: Sequence[str] = ()
    has_range_index = False
    is_in_memory = False

    def as_text_if_need_be(self, names: Collection[str]) -> None:  # noqa: B027 - only pandas can mix types
        """These columns are only carried, so one that has no single type is not worth an error."""

    @abstractmethod
    def send(self, names: list[str], receive: Receiver) -> None:
        """Hands over every row of these columns, or raises."""


def frame_of(data: Any) -> Frame | None:
    """None for what is no table. No library is imported to find that out."""
    libraries = {kind.__module__.lstrip("_").split(".")[0] for kind in type(data).__mro__}
    if isinstance(data, pl.DataFrame | pl.LazyFrame):
        return _Polars(data)
    if "pyspark" in libraries:
        return _Spark(data)
    if "pandas" in libraries and hasattr(data, "columns"):
        return _Pandas(data)
    if "duckdb" in libraries and hasattr(data, "project"):
        return _DuckDB(data)
    if "pyarrow" in libraries and hasattr(data, "scanner"):
        return _ArrowDataset(data)
    if isinstance(data, pa.Table):
        return _ArrowTable(data)
    if "polars" in libraries and hasattr(data, "__next__"):
        raise ValueError("the batches of a Polars query just end if it fails. Pass the LazyFrame itself.")
    if hasattr(data, "__arrow_c_stream__"):
        return _ArrowStream(data if isinstance(data, pa.RecordBatchReader) else pa.RecordBatchReader.from_stream(data))
    return None


class _Polars(Frame):
    def __init__(self, data: pl.DataFrame | pl.LazyFrame) -> None:
        self._data = data
        self.headers = data.collect_schema().names()
        self.is_in_memory = isinstance(data, pl.DataFrame)

    def send(self, names: list[str], receive: Receiver) -> None:
        chosen = self._data.select(pl.selectors.by_index([self.headers.index(name) for name in names]))
        if isinstance(chosen, pl.DataFrame):
            receive(chosen)
        else:
            chosen.sink_batches(receive, engine="streaming")  # after a panic, collect_batches would just end


class _Spark(Frame):
    def __init__(self, data: Any) -> None:
        is_pandas_on_spark = hasattr(type(data), "to_spark")
        self._data = data.to_spark() if is_pandas_on_spark else data
        self.headers = list(self._data.columns)

    def send(self, names: list[str], receive: Receiver) -> None:
        columns = [self._data[self.headers.index(name)] for name in names]
        receive(self._data.select(*columns).toArrow())  # its own Arrow stream fails on timestamps


class _Pandas(Frame):
    is_in_memory = True

    def __init__(self, data: Any) -> None:
        self._data = data
        self._names = [str(name) for name in data.columns]
        self.has_range_index = type(data.index).__name__ == "RangeIndex" and data.index.name is None
        levels = [] if self.has_range_index else data.index.names
        self._levels = {
            f"__index_level_{level}__" if name is None else str(name): level for level, name in enumerate(levels)
        }
        self._may_be_text: Collection[str] = ()
        self.index_columns = list(self._levels)
        self.headers = self._names + [name for name in self._levels if name not in self._names]

    def as_text_if_need_be(self, names: Collection[str]) -> None:
        self._may_be_text = names

    def send(self, names: list[str], receive: Receiver) -> None:
        receive(pa.table({name: self._column(name) for name in names}))

    def _column(self, name: str) -> pa.Array:
        if name in self._names:
            values = self._data.iloc[:, self._names.index(name)]
        else:
            values = self._data.index.get_level_values(self._levels[name])
        try:
            return pa.array(values, from_pandas=True)
        except (pa.ArrowException, OverflowError) as error:
            if name in self._may_be_text:
                return pa.array(values.map(str, na_action="ignore"), pa.string(), from_pandas=True)
            raise ValueError(f"column {name!r} mixes types ({error})") from None


class _DuckDB(Frame):
    """In DuckDB 1, another query on the connection ends a stream without a word. So one more row marks the end."""

    def __init__(self, relation: Any) -> None:
        self._relation = relation
        self.headers = list(relation.columns)

    def send(self, names: list[str], receive: Receiver) -> None:
        columns = [f"#{self.headers.index(name) + 1}" for name in names]
        rows = self._relation.project(", ".join([*columns, "true"]))
        end_mark = self._relation.limit(0).aggregate(", ".join([*(f"first({each})" for each in columns), "false"]))
        has_ended = False
        batches = pa.RecordBatchReader.from_stream(rows.union(end_mark).to_arrow_reader(_DUCKDB_BATCH_ROWS))
        for batch in read_ahead(iter(batches)):
            is_row = batch.column(len(names))
            values = batch.remove_column(len(names))
            if is_row.false_count:
                has_ended = True
                values = values.filter(is_row)
            receive(values)
        if not has_ended:
            raise ValueError("its rows ended early. Run no other query on its connection meanwhile.")


class _Arrow(Frame):
    def __init__(self, data: Any) -> None:
        self._data = data
        self.headers = data.schema.names
        self.index_columns, self.has_range_index = pandas_indexes(data.schema)


class _ArrowTable(_Arrow):
    is_in_memory = True

    def send(self, names: list[str], receive: Receiver) -> None:
        receive(self._data.select(names))


class _ArrowStream(_Arrow):
    def send(self, names: list[str], receive: Receiver) -> None:
        for batch in self._data:
            receive(batch.select(names))


class _ArrowDataset(_Arrow):
    def send(self, names: list[str], receive: Receiver) -> None:
        for batch in self._data.to_batches(columns=names, batch_readahead=1, fragment_readahead=1):
            receive(batch)
