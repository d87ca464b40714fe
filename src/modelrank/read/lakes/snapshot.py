"""What the log of a lake table says about one version, in a form that all formats share."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import pyarrow as pa

from modelrank.core.files import File
from modelrank.read.locate.storage import Opener


@dataclass(frozen=True)
class LakeColumn:
    """A column of the table, and how to find it in a file, which may be older than the column's name."""

    type: pa.DataType
    field_id: int | None
    stored_names: Sequence[str]
    """They count where the column or the file has no field id."""
    in_any_case: bool = False
    """Whether a file may spell such a name in another letter case."""


@dataclass(frozen=True)
class LiveFile:
    file: File
    n_rows: int | None
    """With the deleted ones. None if the log does not say."""
    constants: Mapping[str, object]
    """The values of columns that the file lacks: partition values and defaults. Any other that it lacks is null."""
    is_live: pa.BooleanArray | None
    """For each row, whether it is still in the table. Rows past its end are."""


@dataclass(frozen=True)
class Snapshot:
    name: str
    version: str
    columns: Mapping[str, LakeColumn]
    files: Sequence[LiveFile]
    opener: Opener
    has_own_credentials: bool
    """Whether the opener holds a table's own credentials, which must stay in this process."""
