"""Gathers what the report shows, and writes the page."""

import secrets
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import polars as pl
from jinja2 import Environment, PackageLoader, StrictUndefined

from modelrank.model.errors import ConfigError, PublishError
from modelrank.model.figures import CRITERIA
from modelrank.model.flags import FLAGS
from modelrank.model.text import listed, plural, printable
from modelrank.report import charts
from modelrank.report.wording import Row, doubts, figure, outcomes, verdict
from modelrank.store import durable
from modelrank.store.history import StoredRun, published_runs
from modelrank.store.request import output_place
from modelrank.store.views import connect_to

_SEGMENTS_WITH_CHARTS = 24
_SEGMENTS = 1000
_TABLE_ROWS = 10_000  # for all segments together
_MOST_CANDIDATES = 50
_GAPS = 12
_LISTED = 100
_MARK = b'<meta name="generator" content="modelrank">'


@dataclass(frozen=True)
class Chart:
    title: str
    image: str | None
    caption: str


@dataclass(frozen=True)
class Section:
    label: str
    winner: Row | None
    verdict: list[str]
    warnings: list[str]
    candidates: list[Row]
    n_candidates: int
    charts: list[Chart]


def write_report(output_dir: str, run_id: str | None, to: Path | None, only_segments: Sequence[str]) -> Path:
    folder = output_place(output_dir)
    runs = published_runs(folder)
    ids = [run.facts.run_id for run in runs]
    if run_id is not None and run_id not in ids:
        raise ConfigError(f"{folder} has no run {run_id!r}. Its latest runs are {listed(ids[::-1], 5)}.")
    page = _page(runs if run_id is None else runs[: ids.index(run_id) + 1], only_segments)
    target = folder.local_path("report.html") if to is None else to
    partial = target.parent / f".report-{secrets.token_hex(4)}.tmp"
    try:
        if target.exists():
            if not target.is_file():
                raise PublishError(f"{target} is not a plain file. Name the HTML file to write.")
            with target.open("rb") as earlier:
                if (start := earlier.read(512)) and _MARK not in start:
                    raise PublishError(f"{target} exists and is not a modelrank report. Choose another name.")
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            durable.write(partial, page.encode())
            durable.move(partial, target)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise PublishError(f"Cannot write {target}: {error.strerror}.") from None
    return target


def _page(runs: Sequence[StoredRun], only_segments: Sequence[str]) -> str:
    """The report on the last of the runs."""
    run = runs[-1]
    with connect_to(runs, with_history=False) as connection:
        paths = connection.sql("from complexity_path").pl()
        changes = connection.sql("from winner_history where changed order by as_of desc, segment").pl()
    table = run.read("selection").hstack(run.read("details").select("gap", "gap_margin"))
    if unknown := set(only_segments) - set(table["segment"]):
        raise ConfigError(
            f"The run has no segment {listed(unknown)}. It has {listed(table['segment'].unique().sort(), 5)}."
        )
    if only_segments:
        table, changes = (frame.filter(pl.col("segment").is_in(only_segments)) for frame in (table, changes))
    labels = _most_telling_first(table, changes.filter("is_latest"))
    shown = table.filter(pl.col("segment").is_in(labels[:_SEGMENTS])).partition_by("segment")
    n_rows = min(_MOST_CANDIDATES, _TABLE_ROWS // len(shown))
    bins, charted = run.read("residual_bins"), set(labels[:_SEGMENTS_WITH_CHARTS])
    sections = [
        _section(rows, n_rows, _charts(rows, paths, bins) if rows["segment"][0] in charted else []) for rows in shown
    ]
    environment = Environment(
        loader=PackageLoader("modelrank.report", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"figure": figure, "plural": plural, "text": printable}
    violations = run.read("violations")
    flags = sorted({flag for section in sections for row in section.candidates for flag in row["flags"]})
    criterion = CRITERIA[run.facts.ranked_by]
    beside = [
        name for name in ("r2", "adj_r2", "pred_r2", "holdout_r2") if name != criterion.name and table[name].count()
    ]
    return environment.get_template("report.html.jinja").render(
        run=run.facts,
        n_runs=len(runs),
        criterion=criterion,
        beside={name: CRITERIA[name].title if name in CRITERIA else "R²" for name in beside},
        has_contenders=table["contender"].count() > 0,
        sections=sections,
        n_segments=len(labels),
        n_charted=len(charted),
        changes=changes.head(_LISTED).to_dicts(),
        n_changes=changes.height,
        violations=violations.head(_LISTED).to_dicts(),
        flags={flag: FLAGS[flag].meaning for flag in flags},
    )


def _most_telling_first(table: pl.DataFrame, changes: pl.DataFrame) -> list[str]:
    """The segments, led by those whose winner is doubtful or new."""
    is_doubtful = ~pl.col("selected") | pl.col("contender").eq_missing(False) | pl.col("flags").list.contains("overfit")
    tops = table.sort("selected", descending=True).unique("segment", keep="first")
    return tops.sort(~is_doubtful, ~pl.col("segment").is_in(changes["segment"].implode()), "segment")[
        "segment"
    ].to_list()


def _section(rows: pl.DataFrame, n_rows: int, pictures: list[Chart]) -> Section:
    candidates = rows.filter((pl.int_range(pl.len()) < n_rows) | pl.col("selected")).to_dicts()
    winner = next((row for row in candidates if row["selected"]), None)
    said = outcomes(rows).with_columns(doubts=doubts()).to_dicts()
    sentences = verdict(said[0]) if said else ["No candidate could be selected."]
    return Section(
        rows["segment"][0],
        winner,
        sentences,
        [f"It is {doubt}." for row in said for doubt in row["doubts"]],
        candidates,
        rows.height,
        pictures,
    )


def _charts(rows: pl.DataFrame, all_paths: pl.DataFrame, all_bins: pl.DataFrame) -> list[Chart]:
    path, bins = (frame.filter(segment=rows["segment"][0]) for frame in (all_paths, all_bins))
    finite = rows.filter(pl.col("gap").is_finite()).sort("gap", "rank", maintain_order=True)
    closest = finite.filter((pl.int_range(pl.len()) < _GAPS) | pl.col("selected"))
    fit = "Fit against size"
    gap = "Gaps to the best predictor"
    spread = "The winner's residuals"
    return [
        Chart(fit, charts.complexity(path), "The best candidate of each size. The ring marks the peak of adjusted R².")
        if path.height
        else Chart(fit, None, "Needs training rows and numbers of predictors."),
        Chart(
            gap,
            charts.gaps(closest),
            f"{closest.height} of {rows.height:,} candidates. Blue ones are contenders. "
            "A bar that reaches 0 is within chance, allowing for the number of comparisons.",
        )
        if closest.height
        else Chart(gap, None, "Needs leverage or test rows."),
        Chart(spread, charts.residuals(bins), "Darker bins hold more rows. Look for a bend or a funnel.")
        if bins.height
        else Chart(spread, None, "Stored only by `modelrank run`, for a segment with a winner."),
    ]
