"""Puts the report together as one HTML file, and writes it."""

import base64
import hashlib
import re
import shlex
from collections.abc import Sequence
from importlib.resources import files
from urllib.parse import quote

from jinja2 import Environment, PackageLoader, StrictUndefined
from plotly.offline import get_plotlyjs

from modelrank.core.errors import ConfigError, PublishError
from modelrank.core.text import listed, plural, printable
from modelrank.report import detail, overview
from modelrank.report.record import Record, read_record, segment_name
from modelrank.report.wording import Row, criterion_titles, figure
from modelrank.stats.flags import FLAGS
from modelrank.store.history import published_runs
from modelrank.store.place import ConflictError, Place
from modelrank.store.request import output_file, output_place

_MOST_SEGMENTS = 10_000
_MOST_LINES = 10_000
_MARK = b'<meta name="generator" content="modelrank">'


def write_report(output_dir: str, run_id: str | None, to: str | None, only_segments: Sequence[str]) -> str:
    """Returns where it is."""
    folder = output_place(output_dir)
    runs = published_runs(folder)
    ids = [run.facts.run_id for run in runs]
    if run_id is not None and run_id not in ids:
        raise ConfigError(f"{folder} has no run {run_id!r}. Its latest runs are {listed(ids[::-1], 5)}.")
    record = read_record(runs if run_id is None else runs[: ids.index(run_id) + 1], only_segments)
    place, name = (folder, _file_name(record)) if to is None else output_file(to)
    try:
        start = _start_of(place, name)
        if start and _MARK not in start:
            raise PublishError(f"{place}/{name} exists and is not a modelrank report. Choose another name.")
        place.write(name, _page(record).encode())
    except (OSError, ConflictError) as error:
        raise PublishError(f"Cannot write {place}/{name}: {getattr(error, 'strerror', None) or error!r}.") from None
    return f"{place}/{name}"


def _file_name(record: Record) -> str:
    """A page on some segments leaves the full report alone."""
    if not record.is_partial:
        return "report.html"
    labels = "\n".join(record.table["segment"].unique(maintain_order=True))
    slug = re.sub(r"[^A-Za-z\d]+", "-", segment_name(labels))[:40].strip("-")
    return f"report-{slug}-{hashlib.sha256(labels.encode()).hexdigest()[:6]}.html"


def _start_of(place: Place, name: str) -> bytes:
    if place.is_local:
        path = place.local_path(name)
        if path.exists() and not path.is_file():
            raise PublishError(f"{path} is not a plain file. Name the HTML file to write.")
    try:
        return place.read(name)[:512]
    except FileNotFoundError:
        return b""


def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("modelrank.report", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    environment.filters |= {
        "figure": figure,
        "plural": plural,
        "segment": segment_name,
        "link": lambda label: f"#segment={quote(label, safe='')}",
    }
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    return environment


def _page(record: Record) -> str:
    facts = record.run.facts
    every_segment = overview.segment_rows(record)
    concerns = overview.concerns(record, every_segment)
    serious = {label for concern in concerns if concern.is_serious for label in concern.segments}
    serious_first = sorted(every_segment, key=lambda row: row["segment"] not in serious)
    segments = serious_first[:_MOST_SEGMENTS]
    criterion = ", ".join(criterion_titles(record.table))
    earlier_changes = record.changes.filter(is_latest=False).group_by("as_of", "run_id", "cause", maintain_order=True)
    flags = record.table["flags"].explode(empty_as_null=False).drop_nulls().unique().sort()
    scripts = {"plotly": get_plotlyjs(), "own": _asset("report.js")}
    template = _environment().get_template("report.html.jinja")
    return template.render(
        name=str(record.run.place).rstrip("/").rpartition("/")[2],
        run=facts,
        record=record,
        subject=overview.subject(record),
        concerns=concerns,
        overall=record.overall.head(_MOST_LINES).to_dicts(),
        segments=segments,
        labels={row["segment"] for row in segments},
        n_segments=len(every_segment),
        criterion=criterion,
        fit=overview.comparable_fit(record.table)[0],
        changes=record.changes.filter("is_latest").to_dicts(),
        earlier=earlier_changes.len().rows_by_key(["as_of", "run_id"]),
        causes=overview.CAUSES,
        violations=record.violations.head(_MOST_LINES).to_dicts(),
        inputs=record.run.audit().inputs,
        most_lines=_MOST_LINES,
        flags={flag: FLAGS[flag].meaning for flag in flags if flag in FLAGS},  # a later version may have more
        command=_command_for_more(record, serious_first),
        data={"standings": detail.STANDINGS, "segments": detail.details(record, segments)},
        style=_asset("report.css"),
        scripts=scripts,
        hashes=[base64.b64encode(hashlib.sha256(script.encode()).digest()).decode() for script in scripts.values()],
    )


def _asset(name: str) -> str:
    return files("modelrank.report").joinpath(name).read_text(encoding="utf-8")


def _command_for_more(record: Record, segments: list[Row]) -> str | None:
    """One that shows a segment which the page leaves out, or cuts short."""
    if record.is_partial:
        return None
    left_out = segments[_MOST_SEGMENTS:]
    if not left_out:
        n_shown = detail.shown_per_segment(record, len(segments))
        left_out = [row for row in segments if row["n_candidates"] > n_shown]
    if not left_out:
        return None
    options = ["--run-id", record.run.facts.run_id, "--segment", left_out[0]["segment"]]
    return shlex.join(["modelrank", "report", str(record.run.place), *options])
