"""The commands. Each imports what it needs when it runs, which keeps the start short."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from modelrank.cli.console import progress_bar, reporting
from modelrank.cli.options import Format, FormatOption, OutputDir, ViolationsOption
from modelrank.cli.report import report
from modelrank.cli.using import apply, outcomes
from modelrank.core.errors import ConfigError
from modelrank.core.version import VERSION
from modelrank.stats.families import USUAL_FAMILIES
from modelrank.stats.figures import CRITERIA
from modelrank.stats.losses import LOSSES
from modelrank.stats.policies import POLICIES

if TYPE_CHECKING:
    from modelrank.selection import Selection

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)


def _show_version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"modelrank {VERSION}")
        raise typer.Exit


@app.callback()
def _main(
    version: Annotated[
        bool, Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Check that candidate regressions are comparable, rank them, and publish the ranking for SQL.

    Exit codes: 0 done, 1 unexpected, 2 usage or config, 3 contract broken, 4 input missing or unreadable,
    5 publishing failed.
    """


@app.command()
def rank(
    residuals: Annotated[
        list[str], Argument(metavar="RESIDUALS...", help="Files, folders, globs, URLs or lake tables.")
    ],
    models: Annotated[str | None, Option(metavar="FILE", help="The table with each model's n_predictors.")] = None,
    actuals: Annotated[list[str] | None, Option(metavar="FILE", help="Each series' past, for MASE and RMSSE.")] = None,
    by: Annotated[list[str] | None, Option(metavar="COL", help="A column whose values make segments.")] = None,
    rank_by: Annotated[str | None, Option(metavar="C", help=f"One of {', '.join(CRITERIA)}.")] = None,
    column: Annotated[
        list[str] | None,
        Option(metavar="ROLE=NAME", help="Your name for a role. Repeat a role for several columns; no name is off."),
    ] = None,
    on_violation: Annotated[str, Option(metavar="fail|exclude", help="Refuse, or rank the rest.")] = "fail",
    accept: Annotated[
        list[str] | None, Option(metavar="RULE", help="Flag this rule's signs, and do not refuse them.")
    ] = None,
    out_of_sample: Annotated[bool, Option("--out-of-sample", help="Every row is a prediction on unseen data.")] = False,
    family: Annotated[
        str | None, Option(metavar="F", help=f"For candidates that declare none: {', '.join(USUAL_FAMILIES)}.")
    ] = None,
    loss: Annotated[
        str | None, Option(metavar="L", help=f"One of {', '.join(LOSSES)}; for example 'quantile(0.9)'.")
    ] = None,
    quantiles: Annotated[
        list[str] | None, Option(metavar="LEVELS", help="The levels to read of a wide table, as in 0.1,0.5,0.9.")
    ] = None,
    season: Annotated[int, Option(metavar="STEPS", help="The lag of the changes that scale MASE and RMSSE.")] = 1,
    choose: Annotated[str | None, Option(metavar="|".join(POLICIES), help="The policy that selects.")] = None,
    incumbent: Annotated[
        str | None, Option(metavar="MODEL", help="The model in production. It stays until another is clearly better.")
    ] = None,
    size_by: Annotated[str | None, Option(metavar="COL", help="What simplest makes least. Default: edf.")] = None,
    baseline: Annotated[str | None, Option(metavar="MODEL", help="The candidate that skill is measured from.")] = None,
    require: Annotated[list[str] | None, Option(metavar="SQL", help="A condition that the choice must meet.")] = None,
    pin: Annotated[
        list[str] | None, Option(metavar="[SEGMENT=]MODEL", help="Select this, as in region=north=glm.")
    ] = None,
    diagnose: Annotated[bool, Option("--diagnose", help="Add Gini, lift and errors by horizon.")] = False,
    slices: Annotated[
        list[str] | None, Option(metavar="COL", help="Add actual against expected at each level of this column.")
    ] = None,
    incumbents: Annotated[
        str | None, Option(metavar="PATH", help="An output folder, or a table of earlier choices.")
    ] = None,
    summaries: Annotated[bool, Option("--summaries", help="The input has one row of sums for each model.")] = False,
    output_format: FormatOption = Format.table,
    violations: ViolationsOption = None,
) -> None:
    """Rank candidates and print the result."""
    from modelrank.api import incumbents_from
    from modelrank.cli.advice import advising, as_command
    from modelrank.cli.diagnostics import print_diagnostics
    from modelrank.cli.formats import saving_violations
    from modelrank.core.settings import settings_from
    from modelrank.core.workers import Workers
    from modelrank.steps.rank import Sources, rank_residuals, rank_summary_table

    chosen_format = None if output_format is Format.table else output_format
    others = {
        "models": models,
        "actuals": actuals,
        "incumbents": incumbents,
        "format": chosen_format,
        "violations": violations,
    }
    in_a_command = advising(lambda advice: as_command(advice, residuals, others))
    with reporting(), in_a_command, saving_violations(violations) as save:
        settings = settings_from(
            by=by,
            rank_by=rank_by,
            columns=_roles(column or []),
            on_violation=on_violation,
            accept=accept,
            out_of_sample=out_of_sample,
            family=family,
            loss=loss,
            quantiles=[level for levels in quantiles or [] for level in levels.split(",")],
            season=season,
            choose=choose,
            incumbent=incumbent,
            size_by=size_by,
            baseline=baseline,
            require=require,
            pin=_pins(pin or [], by or []),
            diagnose=diagnose,
            slices=slices,
        )
        diagnoses = settings.diagnoses(by_default=False)
        if summaries and diagnoses:
            raise ConfigError("--diagnose and --slices need the rows, which --summaries does not have.")
        if summaries and (models or actuals or out_of_sample):
            raise ConfigError(
                "--summaries takes one table of training sums: no --models, --actuals or --out-of-sample."
            )
        with progress_bar() as progress:
            if summaries:
                selection = rank_summary_table(residuals, settings)
            else:
                workers = Workers(progress=progress)
                held = incumbents_from(incumbents, settings)
                selection, _ = rank_residuals(
                    Sources(residuals, models, actuals or None), settings, workers, held, diagnoses=diagnoses
                )
        save(selection.violations)
        _show(selection, output_format)
        if diagnoses and output_format is Format.table:
            print_diagnostics(selection)


@app.command()
def run(
    config: Annotated[Path, Argument(metavar="CONFIG", help="The job's TOML file.")],
    run_id: Annotated[str | None, Option(metavar="ID", help="Names the run, which makes a retry safe.")] = None,
    as_of: Annotated[str | None, Option(metavar="TIME", help="The run's place in history. Default: now.")] = None,
    replace: Annotated[bool, Option("--replace", help="Overwrite this run id's earlier result.")] = False,
    dry_run: Annotated[bool, Option("--dry-run", help="Check and rank, but publish nothing.")] = False,
    scheduler: Annotated[str | None, Option(metavar="ADDRESS", help="Work on this Dask cluster.")] = None,
    output_format: FormatOption = Format.table,
    violations: ViolationsOption = None,
) -> None:
    """Rank what a config file names, and publish the run."""
    from modelrank.cli.advice import advising, as_config
    from modelrank.cli.formats import saving_violations
    from modelrank.job import run as job

    with reporting(timestamps=True), advising(as_config), saving_violations(violations) as save:
        with progress_bar() as bar:
            selection = job.run(
                config, run_id=run_id, as_of=as_of, replace=replace, dry_run=dry_run, scheduler=scheduler, progress=bar
            )
        save(selection.violations)
        _show(selection, output_format)


@app.command()
def sql(
    output_dir: OutputDir,
    query: Annotated[str, Argument(metavar="QUERY", help="SQL on the views, such as 'from winners'.")],
    output_format: FormatOption = Format.table,
) -> None:
    """Query the published runs."""
    from modelrank.cli.formats import print_frame
    from modelrank.cli.query import answer

    with reporting():
        if (frame := answer(output_dir, query)) is not None:
            print_frame(frame, output_format)


app.command()(apply)
app.command()(outcomes)
app.command()(report)


def _roles(options: list[str]) -> dict[str, list[str]]:
    roles: dict[str, list[str]] = {}
    for option in options:
        role, equals, name = option.partition("=")
        if not equals:
            raise ConfigError(f"--column takes ROLE=NAME, as in y=cost, not {option!r}.")
        roles.setdefault(role.strip().lower(), []).extend([name] if name else [])
    return roles


def _pins(options: list[str], by: list[str]) -> str | dict[str, str] | None:
    """A segment's label has one = for each by column, and the next one sets off the model."""
    parts = [option.split("=", len(by) + 1) for option in options]
    if by and parts and all(len(each) == len(by) + 2 and each[0] == by[0] for each in parts):
        return {"=".join(each[:-1]): each[-1] for each in parts}
    if len(options) > 1:
        raise ConfigError("--pin takes one model for all segments, or SEGMENT=MODEL for each, as in region=north=glm.")
    return options[0] if options else None


def _show(selection: "Selection", output_format: Format) -> None:
    from modelrank.cli.formats import print_frame
    from modelrank.cli.terminal import log_exclusions, print_ranking

    log_exclusions(selection.violations)
    if output_format in (Format.table, Format.markdown):
        print_ranking(selection, output_format)
    else:
        print_frame(selection.table, output_format)
