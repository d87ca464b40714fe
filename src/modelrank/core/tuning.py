"""How the work is cut up, and two limits. Tests shrink the sizes to show that no verdict depends on them."""

from dataclasses import dataclass

from modelrank.core.limits import FILES, STRETCHES, Limit


@dataclass(frozen=True)
class Tuning:
    piece_rows: int = 480_000
    """Enough to hide the cost of the Python calls around a piece."""
    batch_rows: int = 1 << 18
    short_stretch: int = 64
    """Candidates whose stretches are shorter than this on average count as interleaved."""
    bytes_per_kept_row: float = 0.7
    """The order of an interleaved piece is kept if it takes no more."""
    smallest_task: int = 1_000_000
    usual_task: int = 8_000_000
    rows_per_reference_row: int = 50
    """Each task reads its own reference, and this keeps that a small part of its work."""
    task_bytes: int = 128_000_000
    worth_comparing: int = 5_000
    """Fewer rows are decoded sooner than their stored bytes are found."""
    spool_bytes: int = 64_000_000
    """How much of an input's text and lazy tables stays in memory."""
    small_file_rows: int = 20_000
    fewest_bundled: int = 8
    """So many small files in a row, with one schema, are read as one table."""
    fast_paths: bool = True
    """Without them, every row is decoded and looked up in the hash index, and every cell of a text file is cleaned."""
    files: Limit = FILES
    stretches: Limit = STRETCHES
    """The two limits that no quick test could reach."""

    def compares_bytes(self, n_rows: int) -> bool:
        """Whether a piece's stored bytes are compared with another's, to spare decoding it."""
        return self.fast_paths and n_rows >= self.worth_comparing
