"""The rows that a task's members are compared with, held in memory one reference after another."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np
import polars as pl

from modelrank.core.limits import LARGEST_VALUE
from modelrank.core.positions import Floats, Ints, Mask, Positions, Rows, Stretches, as_array, starts_of, taken
from modelrank.core.roles import SHARED_VALUES, TOTAL_WORDS
from modelrank.read.formats.table import ALL_ROWS, Handles
from modelrank.scan.match.keys import HeldKeys
from modelrank.scan.plan.batches import Measured, held_batches, read_batches
from modelrank.scan.plan.tasks import PieceToRead, Task
from modelrank.stats.arithmetic import FIFTEEN_DIGITS

_TOTALS = [spell(word) for word in TOTAL_WORDS for spell in (str, str.capitalize, str.title, str.upper)]


class HeldValues:
    """A column of the references, with the slack that its storage allows."""

    def __init__(self, n_rows: int) -> None:
        self.values = np.empty(n_rows)
        self.is_rebuilt = False
        self._slack: Floats | None = None

    def fill(self, rows: Rows, measured: Measured) -> None:
        self.values[rows] = measured.values
        self.is_rebuilt |= measured.rebuilt_from is not None
        if self.is_rebuilt or measured.precision > FIFTEEN_DIGITS:
            if self._slack is None:
                self._slack = np.zeros(len(self.values))
            self._slack[rows] = measured.slack()

    def slack(self, rows: Rows) -> Floats:
        plain = FIFTEEN_DIGITS * np.abs(self.values[rows])
        return plain if self._slack is None else np.maximum(plain, self._slack[rows])


class References:
    """A *position* is a row's place in these arrays."""

    def __init__(self, task: Task, handles: Handles) -> None:
        self._task = task
        self._handles = handles
        self.sizes = task.references.sizes
        self.starts = starts_of(self.sizes)
        self.held = {role: HeldValues(int(self.sizes.sum())) for role in SHARED_VALUES if role in task.roles}
        id_fields = list(task.binding.key_types)
        self.shared_fields = [*id_fields, *self.held]
        self._originals: dict[int, list[PieceToRead]] = defaultdict(list)
        self._stored_forms: dict[bytes, list[object]] = {}
        ids = self._load(id_fields)
        self.keys = HeldKeys([column for column in ids if column.name != "cluster"], self.sizes, task.tuning.fast_paths)
        self.clusters = ids["cluster"].rechunk() if "cluster" in ids.columns else None
        self._is_called_total = _is_called_total(ids)
        self.is_sound = self._has_no_fault()

    @property
    def ids(self) -> list[pl.Series]:
        """Each row id column, and the cluster."""
        keys = self.keys.at(ALL_ROWS)
        return keys if self.clusters is None else [*keys, self.clusters]

    @property
    def has_weight(self) -> Mask | None:
        """Which rows have a weight above 0. None if all have."""
        weights = self.held.get("sample_weight")
        return None if weights is None or weights.values.min() > 0 else weights.values > 0

    def values_at(self, positions: Positions) -> dict[str, Floats]:
        return {role: taken(held.values, positions) for role, held in self.held.items()}

    def responses(self, references: Ints) -> Iterator[tuple[pl.DataFrame, Ints, Ints]]:
        """The shared values of these references in batches, with whose each stretch is, and its length."""
        y = self.held["y"]
        for stretches, owners in held_batches(self.starts[references], self.sizes[references]):
            columns: dict[str, np.ndarray] = {**self.values_at(stretches)}
            columns["rebuilding_error"] = y.slack(stretches.rows) if y.is_rebuilt else np.zeros(len(columns["y"]))
            if self._is_called_total is not None:
                columns["is_called_total"] = taken(self._is_called_total, stretches)
            yield pl.DataFrame(columns), owners, stretches.lengths

    def is_copied_by(self, wanted: PieceToRead) -> bool:
        """Whether the ids and shared values of a member's piece are its reference's, without decoding them.

        A copy of faulty rows does not count, since it must be decoded for its faults to be found.
        """
        if not self.is_sound:
            return False
        references = self._task.reference_of[wanted.members]
        for original in self._originals.get(id(wanted.piece.loaded), ()):
            has_same_columns = wanted.piece.has_same_columns(original.piece, self.shared_fields)
            if has_same_columns and _lies_within(wanted, references, original):
                return True
        form = self._stored_forms.get(_placement(wanted, references)) if _is_read_as_stored(wanted) else None
        return form is not None and wanted.piece.is_stored_as(form, self.shared_fields, self._handles)

    def _load(self, id_fields: list[str]) -> pl.DataFrame:
        """Fills the held values, and gives the ids."""
        frames = []
        places = []
        for wanted in self._task.references.pieces:
            binding = wanted.piece.binding
            may_rebuild_y = binding.has("fitted") and binding.has("residual")
            fields = [*self.shared_fields, "fitted", "residual"] if may_rebuild_y else self.shared_fields
            lacks_some_y = False
            for batch in read_batches(wanted, fields, self._handles, self._task.tuning):
                rows = Stretches(self.starts[batch.members] + batch.offsets, batch.lengths).rows
                frames.append(pl.DataFrame({field: batch.column(field) for field in id_fields}))
                places.append(rows)
                lacks_some_y |= binding.has("y") and batch.column("y").has_nulls()
                for role, held in self.held.items():
                    held.fill(rows, batch.measured(role))
            if self._task.tuning.fast_paths and not lacks_some_y:
                self._keep_as_original(wanted)
        return _in_order_of_position(frames, places)

    def _keep_as_original(self, wanted: PieceToRead) -> None:
        """A member's piece may read the very same cells, as in a wide table, or have the same bytes."""
        piece = wanted.piece
        self._originals[id(piece.loaded)].append(wanted)
        if _is_read_as_stored(wanted) and self._task.tuning.compares_bytes(piece.n_rows):
            form = list(piece.stored_form(self.shared_fields, self._handles))
            self._stored_forms[_placement(wanted, wanted.members)] = form

    def _has_no_fault(self) -> bool:
        if self.keys.usable is not None or (self.clusters is not None and self.clusters.has_nulls()):
            return False
        return all(
            SHARED_VALUES[role].least <= held.values.min() and held.values.max() <= LARGEST_VALUE
            for role, held in self.held.items()
        )


def _placement(wanted: PieceToRead, references: Ints) -> bytes:
    """Equal for two pieces whose stretches would take the same positions."""
    return np.concatenate([wanted.starts, wanted.lengths, references, wanted.offsets]).tobytes()


def _lies_within(wanted: PieceToRead, references: Ints, original: PieceToRead) -> bool:
    """Whether each stretch is also one of its reference's, and would take the same positions."""
    same = np.searchsorted(original.starts, wanted.starts).clip(max=len(original.starts) - 1)
    own = (wanted.starts, wanted.lengths, references, wanted.offsets)
    theirs = (original.starts, original.lengths, original.members, original.offsets)
    return all(np.array_equal(values, others[same]) for values, others in zip(own, theirs, strict=True))


def _is_read_as_stored(wanted: PieceToRead) -> bool:
    return wanted.reordering is None and wanted.lengths.sum() == wanted.piece.n_rows


def _is_called_total(ids: pl.DataFrame) -> Mask | None:
    """None if no id is such a word."""
    found = ids.select(pl.any_horizontal(False, pl.col(pl.String).is_in(_TOTALS))).to_series()
    return found.fill_null(False).to_numpy() if found.any() else None


def _in_order_of_position(frames: list[pl.DataFrame], places: list[Rows]) -> pl.DataFrame:
    """The rows of each frame belong at its places."""
    frame = pl.concat(frames, rechunk=False)
    firsts = [rows.start for rows in places if isinstance(rows, slice)]
    if len(firsts) == len(places) and firsts == sorted(firsts):
        return frame
    row_at = np.empty(frame.height, dtype=np.int64)
    row_at[np.concatenate([as_array(rows) for rows in places])] = np.arange(frame.height)
    return frame[row_at]
