"""Tables that are already in memory: Polars, pandas, Arrow and DuckDB."""

from collections.abc import Callable, Mapping
from typing import Any

import polars as pl
import pyarrow as pa

from modelrank.model.errors import InputError
from modelrank.model.tuning import Tuning
from modelrank.read.arrow import as_column, pandas_indexes, polars_type
from modelrank.read.table import ALL_ROWS, FramePart, Table, frame_parts


class FrameTable(Table):
    """Only the columns that play a role are converted or computed."""

    def __init__(self, name: str, data: Any) -> None:
        self.name = name
        self._select: Callable[[list[str]], Any]
        libraries = {kind.__module__.lstrip("_").split(".")[0] for kind in type(data).__mro__}
        if isinstance(data, pl.DataFrame | pl.LazyFrame):
            self.headers = self._guarded(lambda: data.collect_schema().names())
            self._select = lambda names: (
                data.lazy().select(pl.selectors.by_index([*map(self.headers.index, names)])).collect()
            )
        elif "pandas" in libraries and hasattr(data, "columns"):
            self._from_pandas(data)
        elif "duckdb" in libraries and hasattr(data, "project"):
            self.headers = list(data.columns)
            self._select = lambda names: data.project(", ".join(f"#{self.headers.index(n) + 1}" for n in names)).pl()
        elif hasattr(data, "__arrow_c_stream__"):
            table = self._guarded(lambda: pa.table(data))
            self.headers = table.column_names
            self.index_columns, self.has_range_index = pandas_indexes(table.schema)
            self._select = lambda names: _from_arrow(table.select(names))
        else:
            raise InputError(
                f"{name} is a {type(data).__name__}. Pass a path, a list of paths, "
                "a Polars, pandas or Arrow table, or a DuckDB relation."
            )

    def load(self, columns: Mapping[str, str], tuning: Tuning) -> tuple[dict[str, pl.DataType], list[FramePart]]:
        frame: pl.DataFrame = self._guarded(lambda: self._select(list(columns)))
        return frame_parts(pl.DataFrame([column.ext.storage() for column in frame]), tuning)

    def _from_pandas(self, data: Any) -> None:
        index = data.index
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
            if str(values.dtype).startswith("period"):
                values = values.astype("string")
            try:
                return pa.array(values, from_pandas=True)
            except pa.ArrowException as error:
                raise InputError(f"column {name!r} mixes types ({error})") from None

        self._select = lambda wanted: _from_arrow(pa.table({name: column(name) for name in wanted}))

    def _guarded(self, step: Callable[[], Any]) -> Any:
        """A lazy table runs its owner's query here, which can fail in that library's own ways."""
        try:
            return step()
        except MemoryError:
            raise
        except Exception as error:
            raise InputError(f"Cannot read {self.name}: {error}") from error


def _from_arrow(table: pa.Table) -> pl.DataFrame:
    for field in table.schema:
        if polars_type(field.type) == pl.Object:
            raise InputError(f"column {field.name!r} has the type {field.type}. Cast it to an ordinary one.")
    return pl.DataFrame({name: as_column(table[name]).at(ALL_ROWS) for name in table.column_names})
