"""The options that commands share."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, Option


class Format(StrEnum):
    table = "table"
    json = "json"
    csv = "csv"
    markdown = "markdown"


FormatOption = Annotated[
    Format, Option("--format", case_sensitive=False, help="JSON and CSV are complete and unrounded.")
]
ViolationsOption = Annotated[Path | None, Option(metavar="FILE", help="Write all violations to this CSV file.")]
OutputDir = Annotated[str, Argument(metavar="OUTPUT_DIR", help="The folder that `modelrank run` publishes to.")]
