"""Puts the report together as one HTML file, and writes it."""

import base64
import hashlib
import re
import shlex
from collections.abc import Sequence
from importlib.resources import files
from urllib.parse import quote

import polars as pl
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup
from plotly.offline import get_plotlyjs

from modelrank.core.errors import ConfigError, PublishError
from modelrank.core.text import listed, plural, printable
from modelrank.report import backtest, detail, history, overview, tables
from modelrank.report.attention import by_urgency, concerns_of
from modelrank.report.changes import latest_changes
from modelrank.report.misses import tested_parts
from modelrank.report.record import RECENT_RUNS, Record, read_record, segment_name
from modelrank.show.shown import loss_titles
from modelrank.stats.flags import FLAGS
from modelrank.store.history import published_runs
from modelrank.store.place import ConflictError, Place
from modelrank.store.request import output_file, output_place

_LONG_WORD = re.compile(r"\S{25,}")
_AFTER_A_SEPARATOR = re.compile(r"(?<=[_/+=,:.])")
_EXPLAINED = ("gini", "skill", "blend_weight", "n_final", "holdout_mase", "coverage_error", "n_parameters")
_SCRIPTS = ("ranking.js", "plotting.js", "charts.js", "time_charts.js", "report.js")
_MARK = b'<meta name="generator" content="modelrank">'


def write_report(
    output_dir: str, run_id: str | None, to: str | None, only_segments: Sequence[str], actuals: Sequence[str] = ()
) -> str:
    """Returns where it is."""
    folder = output_place(output_dir)
    runs = published_runs(folder, n_latest=RECENT_RUNS if run_id is None else None)
    ids = [run.facts.run_id for run in runs]
    if run_id is not None and run_id not in ids:
        raise ConfigError(f"{folder} has no run {run_id!r}. Its latest runs are {listed(ids[::-1], 5)}.")
    record = read_record(runs if run_id is None else runs[: ids.index(run_id) + 1], only_segments, actuals)
    place, name = (folder, _file_name(record, record.run is runs[-1])) if to is None else output_file(to)
    try:
        start = _start_of(place, name)
        if start and _MARK not in start:
            raise PublishError(f"{place}/{name} exists and is not a modelrank report. Choose another name.")
        place.write(name, _page(record).encode())
    except (OSError, ConflictError) as error:
        raise PublishError(f"Cannot write {place}/{name}: {getattr(error, 'strerror', None) or error!r}.") from None
    return f"{place}/{name}"


def _file_name(record: Record, is_latest: bool) -> str:
    """A page on an earlier run, or on some segments, leaves the full report of the latest run alone."""
    subjects = [] if is_latest else [record.run.facts.run_id]
    if record.is_partial:
        subjects += record.table["segment"].unique(maintain_order=True).to_list()
    if not subjects:
        return "report.html"
    subject = "\n".join(subjects)
    slug = re.sub(r"[^A-Za-z\d]+", "-", segment_name(subject))[:40].strip("-")
    return f"report-{slug}-{hashlib.sha256(subject.encode()).hexdigest()[:6]}.html"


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
        "breakable": _breakable,
        "plural": plural,
        "segment": segment_name,
        "link": lambda label: f"#segment={quote(label, safe='')}",
    }
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    return environment


def _breakable(text: str) -> Markup:
    """A long name may go on in the next line after a separator. ranking.js does the same."""
    # No printable text holds a line break, so one can mark the places.
    marked = _LONG_WORD.sub(lambda word: _AFTER_A_SEPARATOR.sub("\n", word[0]), printable(text))
    return Markup("<wbr>").join(marked.split("\n"))


def _page(record: Record) -> str:
    changes = latest_changes(record)
    parts = tested_parts(record)
    segments = overview.segments(record, changes, parts)
    concerns = concerns_of(record, segments, changes)
    in_order = by_urgency(segments, concerns)
    detailed = _serious_first(in_order.head(detail.n_detailed(record)))
    flags = record.table["flags"].explode(empty_as_null=False).drop_nulls().unique().sort()
    scripts = {"plotly": get_plotlyjs(), "own": "\n".join(map(_asset, _SCRIPTS))}
    inputs = record.run.audit().inputs
    gone = changes.filter(cause="segment_gone").select("segment", "previous_model_id")
    data = {
        "segments": detail.details(record, detailed, parts),
        "gone": [[label, printable(last)] for label, last in gone.iter_rows()],
        "runs": history.run_names(record),
        "overall": backtest.overall_charts(record),
        "isWhole": detailed.height == record.run.facts.n_segments,
        "command": _command(record),
    }
    template = _environment().get_template("report.html.jinja")
    return template.render(
        name=str(record.run.place).rstrip("/").rpartition("/")[2],
        run=record.run.facts,
        record=record,
        subject=overview.subject(record),
        loss=loss_titles(record.table),
        lead=backtest.lead(record),
        warnings=backtest.narrow_bands(record),
        concerns=concerns,
        n_segments=segments.height,
        n_detailed=detailed.height,
        tables={
            "overall": tables.overall(record),
            "segments": tables.segments(record, _serious_first(in_order)),
            "changes": tables.changes(record, changes),
            "earlier": tables.earlier_changes(record),
            "worse": history.worse_segments(record, segments),
            "outcomes": history.promised_and_delivered(record),
            "violations": tables.violations(record),
            "inputs": tables.inputs(inputs),
        },
        flags={flag: FLAGS[flag].meaning for flag in flags if flag in FLAGS},  # a later version may have more
        has={name for name in _EXPLAINED if record.table[name].count()},
        has_misses=parts["z"].count() > 0,
        command=_command_for_more(record, in_order, detailed.height),
        data=data,
        style=_asset("report.css"),
        scripts=scripts,
        hashes=[base64.b64encode(hashlib.sha256(script.encode()).digest()).decode() for script in scripts.values()],
    )


def _serious_first(segments: pl.DataFrame) -> pl.DataFrame:
    return segments.sort("needs_attention", descending=True, maintain_order=True)


def _asset(name: str) -> str:
    return files("modelrank.report").joinpath(name).read_text(encoding="utf-8")


def _command(record: Record) -> str:
    """That which shows a segment in full, but for the segment's name."""
    return shlex.join(["modelrank", "report", str(record.run.place), "--run-id", record.run.facts.run_id, "--segment"])


def _command_for_more(record: Record, segments: pl.DataFrame, n_detailed: int) -> str | None:
    """One that shows a segment which the page leaves out, or cuts short."""
    cut_short = segments.filter(pl.col("n_candidates") > detail.shown_per_segment(record, n_detailed))
    left_out = pl.concat([segments.slice(n_detailed), cut_short])
    if record.is_partial or left_out.is_empty():
        return None
    return f"{_command(record)} {shlex.quote(left_out['segment'][0])}"
