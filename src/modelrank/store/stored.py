"""The stored form of a run. docs/operating.md describes it."""

import io
import json
import zlib
from datetime import UTC, datetime

import polars as pl
from pydantic import AwareDatetime, BaseModel

from modelrank.model.layout import MANIFEST
from modelrank.model.result import Result
from modelrank.model.version import VERSION

FORMAT_VERSION = 2
MARK = "modelrank_format_version"


class Versioned(BaseModel):
    format_version: int


class RunFacts(Versioned):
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


class Checksum(BaseModel):
    size: int
    crc32: int


class Manifest(RunFacts):
    """run.json, but for the list of inputs, which can be long."""

    settings: dict[str, object]
    files: dict[str, Checksum] = {}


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


def run_files(result: Result, run_id: str, as_of: datetime) -> dict[str, bytes]:
    """The content of a run's folder, run.json last."""
    files = {f"{name}.parquet": as_parquet(table) for name, table in run_tables(result, run_id, as_of).items()}
    table = result.table
    manifest = Manifest(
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
        settings={**result.settings.model_dump(mode="json"), "rank_by": table["ranked_by"][0]},
        files={name: Checksum(size=len(content), crc32=zlib.crc32(content)) for name, content in files.items()},
    )
    inputs = [
        {
            "path": file.path,
            "size": file.size,
            "modified": datetime.fromtimestamp(file.modified_ns / 1e9, UTC).isoformat(),
        }
        for file in result.inputs
    ]
    return {
        **files,
        MANIFEST: json.dumps({**manifest.model_dump(mode="json"), "inputs": inputs}, indent=2).encode() + b"\n",
    }


def as_parquet(table: pl.DataFrame) -> bytes:
    content = io.BytesIO()
    table.write_parquet(content, metadata={MARK: str(FORMAT_VERSION)})
    return content.getvalue()
