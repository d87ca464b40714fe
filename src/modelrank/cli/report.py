"""The command that writes the report."""

from typing import Annotated

import typer
from typer import Option

from modelrank.cli.console import reporting
from modelrank.cli.options import OutputDir
from modelrank.core.errors import ConfigError


def report(
    output_dir: OutputDir,
    run_id: Annotated[
        str | None, Option(metavar="ID", help="The run to show. An earlier one gets a file of its own.")
    ] = None,
    to: Annotated[str | None, Option(metavar="FILE", help="Default: report.html in the output folder.")] = None,
    segment: Annotated[
        list[str] | None, Option(metavar="NAME", help="Show only this segment, in a file of its own.")
    ] = None,
    actuals: Annotated[
        list[str] | None, Option(metavar="FILE", help="What has happened since, to show what each choice delivered.")
    ] = None,
) -> None:
    """Write a published run as one HTML file that opens offline."""
    with reporting():
        try:
            from modelrank.report.page import write_report
        except ModuleNotFoundError as error:
            raise ConfigError(f"The report needs {error.name}. Install modelrank with its extra: [report].") from None
        typer.echo(write_report(output_dir, run_id, to, segment or [], actuals or []))
