"""The largest input that modelrank accepts. docs/input.md lists the same figures."""

from dataclasses import dataclass

from modelrank.core.errors import InputError


@dataclass(frozen=True)
class Limit:
    most: int
    of: str
    remedy: str

    def enforce(self, found: int, where: str = "The input") -> None:
        if found > self.most:
            raise InputError(f"{where} has more than {self.most:,} {self.of}, which is the limit. {self.remedy}")


FILES = Limit(1_000_000, "files", "Compact them, or rank fewer segments in one run.")
CANDIDATES = Limit(
    2_000_000,
    "candidates over all segments",
    "Check that model_id, by and the models table's columns do not vary by row, or rank fewer segments in one run.",
)
CANDIDATE_ROWS = Limit(250_000_000, "rows for one candidate", "Use segments (by), or rank on a sample of the rows.")
ROW_GROUP_ROWS = Limit(250_000_000, "rows in one row group", "Write it with smaller row groups.")
STRETCHES = Limit(
    200_000_000,
    "separate stretches of candidates' rows",
    "Write each candidate's rows together: sort or partition by segment and model.",
)
ID_BYTES = Limit(4096, "bytes in one id or label", "Check the column's role, or replace its values by short codes.")
TEXT_BYTES = Limit(2**31, "bytes of text", "Save it as Parquet, which is read a piece at a time.")

MOST_BLOCKS = 256  # so that the number of a block fits a byte

# The paired test squares weighted squared errors, and those sums must still fit a Float64.
LARGEST_VALUE = 1e40
