"""The stored form of a run. docs/operating.md describes it."""

import json
import logging
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

import polars as pl
from pydantic import AwareDatetime, BaseModel, ValidationError
from pydantic_core import from_json

from modelrank import __version__
from modelrank.errors import InputError
from modelrank.output_layout import MANIFEST, RUNS, SELECTION
from modelrank.score.ranking import view_details

if TYPE_CHECKING:
    from modelrank.selection import Selection

log = logging.getLogger(__name__)

FORMAT_VERSION = 1
MARK = "modelrank_format_version"
REPAIR = "Restore the run, publish it again with --replace, or move its folder out of runs/."
_HEAD_BYTES = 4096

_BINS = {
    "segment": pl.String,
    **dict.fromkeys(("fitted_low", "fitted_high", "residual_low", "residual_high"), pl.Float64),
    "n_rows": pl.Int64,
}


class RunFacts(BaseModel):
    """The start of run.json, and a row of the `runs` view."""

    format_version: int
    run_id: str
    as_of: AwareDatetime
    published_at: AwareDatetime
    modelrank_version: str
    ranked_by: str
    n_segments: int
    n_candidates: int
    n_ranked: int
    n_violations: int
    n_input_files: int
    input_bytes: int


@dataclass(frozen=True)
class StoredRun:
    folder: Path
    facts: RunFacts

    def path(self, table: str) -> Path:
        return self.folder / f"{table}.parquet"

    def read(self, table: str) -> pl.DataFrame:
        try:
            return pl.read_parquet(self.path(table).read_bytes())
        except (OSError, pl.exceptions.PolarsError) as error:
            raise InputError(f"{self.path(table)} is damaged ({error}). {REPAIR}") from None


def stored_runs(output: Path) -> list[StoredRun]:
    """All runs, the latest last. What else lies in runs/ is left alone."""
    found = [StoredRun(path.parent, _facts(path)) for path in (output / RUNS).glob(f"*/{MANIFEST}")]
    # A copy that someone made of a run's folder is not another run.
    runs = [run for run in found if run.folder.name == run.facts.run_id]
    for folder in {path.parent for path in (output / RUNS).glob(f"*/{SELECTION}")} - {run.folder for run in runs}:
        log.warning("%s is not counted as a run: it was renamed or copied, or has lost its %s.", folder, MANIFEST)
    return sorted(runs, key=lambda run: (run.facts.as_of, run.facts.published_at, run.facts.run_id))


def _facts(path: Path) -> RunFacts:
    try:
        # The list of inputs can be long, and the facts come before it.
        with path.open("rb") as file:
            head = file.read(_HEAD_BYTES)
            content: Any = from_json(head, allow_partial=True)
            if not {*RunFacts.model_fields, "settings"} <= set(content):
                content = from_json(head + file.read())
        if (version := content["format_version"]) > FORMAT_VERSION:
            raise InputError(
                f"{path} has format_version {version}, which is newer than this modelrank ({__version__}) "
                f"can read or add to (format_version {FORMAT_VERSION}). Upgrade modelrank."
            )
        return RunFacts.model_validate(content)
    except (OSError, ValueError, ValidationError, KeyError, TypeError) as error:
        raise InputError(
            f"{path} is damaged or not a modelrank run ({type(error).__name__}). "
            "Restore it, or move its folder out of runs/."
        ) from None


def run_tables(selection: "Selection", run_id: str, as_of: datetime) -> dict[str, pl.DataFrame]:
    stamp = {"run_id": pl.lit(run_id), "as_of": pl.lit(as_of, pl.Datetime("us", "UTC"))}
    table = selection.table.with_columns(**stamp)
    return {
        "selection": table,
        # History reads the winners of every run, so they are kept apart from the large table.
        "winners": table.filter("selected").select("run_id", "segment", "model_id"),
        "violations": selection.violations.with_columns(**stamp),
        "details": view_details(selection.workings),
        "residual_bins": pl.DataFrame(schema=_BINS) if selection.residual_bins is None else selection.residual_bins,
    }


def manifest(selection: "Selection", run_id: str, as_of: datetime) -> bytes:
    table, settings = selection.table, selection.settings
    facts = RunFacts(
        format_version=FORMAT_VERSION,
        run_id=run_id,
        as_of=as_of,
        published_at=datetime.now(UTC),
        modelrank_version=__version__,
        ranked_by=settings.criterion.name,
        n_segments=table["segment"].n_unique(),
        n_candidates=table.height,
        n_ranked=table["rank"].count(),
        n_violations=selection.violations.height,
        n_input_files=len(selection.inputs),
        input_bytes=sum(file.size for file in selection.inputs),
    )
    inputs = [
        {
            "path": file.path,
            "size": file.size,
            "modified": datetime.fromtimestamp(file.modified_ns / 1e9, UTC).isoformat(),
        }
        for file in selection.inputs
    ]
    content = {
        **facts.model_dump(mode="json"),
        "settings": {**settings.model_dump(mode="json"), "rank_by": settings.criterion.name},
        "inputs": inputs,
    }
    return json.dumps(content, indent=2).encode() + b"\n"
