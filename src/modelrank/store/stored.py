"""The stored form of a run. docs/operating.md describes it."""

import json
import logging
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

import polars as pl
from pydantic import AwareDatetime, BaseModel, ValidationError

from modelrank.model.errors import InputError
from modelrank.model.layout import MANIFEST, RUNS, SELECTION
from modelrank.model.result import Result
from modelrank.model.version import VERSION

log = logging.getLogger(__name__)

FORMAT_VERSION = 1
MARK = "modelrank_format_version"
REPAIR = "Restore the run, publish it again with --replace, or move its folder out of runs/."


class _Version(BaseModel):
    format_version: int


class RunFacts(_Version):
    """The start of run.json, and a row of the `runs` view."""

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
        content = path.read_bytes()
        if (version := _Version.model_validate_json(content).format_version) > FORMAT_VERSION:
            raise InputError(
                f"{path} has format_version {version}, which is newer than this modelrank ({VERSION}) "
                f"can read or add to (format_version {FORMAT_VERSION}). Upgrade modelrank."
            )
        return RunFacts.model_validate_json(content)
    except (OSError, ValidationError) as error:
        raise InputError(
            f"{path} is damaged or not a modelrank run ({type(error).__name__}). "
            "Restore it, or move its folder out of runs/."
        ) from None


def run_tables(result: Result, run_id: str, as_of: datetime) -> dict[str, pl.DataFrame]:
    stamp = {"run_id": pl.lit(run_id), "as_of": pl.lit(as_of, pl.Datetime("us", "UTC"))}
    table = result.table.with_columns(**stamp)
    return {
        "selection": table,
        # History reads the winners of every run, so they are kept apart from the large table.
        "winners": table.filter("selected").select("run_id", "segment", "model_id"),
        "violations": result.violations.with_columns(**stamp),
        "details": result.details,
        "residual_bins": result.residual_bins,
    }


def manifest(result: Result, run_id: str, as_of: datetime) -> bytes:
    table, settings = result.table, result.settings
    facts = RunFacts(
        format_version=FORMAT_VERSION,
        run_id=run_id,
        as_of=as_of,
        published_at=datetime.now(UTC),
        modelrank_version=VERSION,
        ranked_by=table["ranked_by"][0],
        n_segments=table["segment"].n_unique(),
        n_candidates=table.height,
        n_ranked=table["rank"].count(),
        n_violations=result.violations.height,
        n_input_files=len(result.inputs),
        input_bytes=sum(file.size for file in result.inputs),
    )
    inputs = [
        {
            "path": file.path,
            "size": file.size,
            "modified": datetime.fromtimestamp(file.modified_ns / 1e9, UTC).isoformat(),
        }
        for file in result.inputs
    ]
    content = {
        **facts.model_dump(mode="json"),
        "settings": {**settings.model_dump(mode="json"), "rank_by": table["ranked_by"][0]},
        "inputs": inputs,
    }
    return json.dumps(content, indent=2).encode() + b"\n"
