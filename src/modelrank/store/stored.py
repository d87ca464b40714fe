"""The stored form of a run. docs/operating.md describes it."""

import io
import json
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, timezone

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
from pydantic import AwareDatetime, BaseModel
from xxhash import xxh3_128_hexdigest

from modelrank.core.applied import APPLIED_COLUMNS
from modelrank.core.diagnostics import DIAGNOSTICS
from modelrank.core.files import Source
from modelrank.core.labels import own_names_in
from modelrank.core.layout import MANIFEST
from modelrank.core.result import Result
from modelrank.core.version import VERSION
from modelrank.read.incumbents import incumbents_of
from modelrank.store.upgrade import FORMAT_VERSION, mean_losses

MARK = "modelrank_format_version"
GIVEN_AS_OF = "modelrank_given_as_of"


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
    seconds: float | None = None
    replaced_at: AwareDatetime | None = None
    """When this result took the place of an earlier one under the same id."""


class Checksum(BaseModel):
    size: int
    crc32: int


class Manifest(RunFacts):
    """run.json, but for what can be long."""

    settings: dict[str, object]
    response: str | None = None
    own_columns: list[str] = []
    files: dict[str, Checksum] = {}
    follows: str | None = None
    """The run whose choices stand beside the winners."""
    respelled: dict[str, str] | None = None
    """For each label of that run which this one writes in another way, the new label. None if that was not recorded."""
    first_published_at: AwareDatetime | None = None
    """Of the result that this one replaced."""
    given_as_of: AwareDatetime | None = None
    """as_of in the zone that it was given in, which decides the day in a job's paths."""
    predicted: dict[str, str] = {}
    """The user's name for each field of the predictions' segment, id and level. Empty without predictions."""
    predicted_date: str | None = None
    is_weighted: bool = False
    segments_with_a_choice: str | None = None
    """A hash of their labels."""

    @property
    def zone(self) -> timezone:
        return timezone((self.given_as_of or self.as_of).utcoffset() or timedelta(0))

    @property
    def place_in_history(self) -> tuple[datetime, datetime, str]:
        return self.as_of, self.first_published_at or self.published_at, self.run_id


class Audit(BaseModel):
    """The rest of run.json."""

    incumbents: dict[str, str] | None = None
    inputs: list[dict[str, object]] = []


def stamped(table: pl.DataFrame, run_id: str, as_of: datetime) -> pl.DataFrame:
    return table.with_columns(run_id=pl.lit(run_id), as_of=pl.lit(as_of.astimezone(UTC), pl.Datetime("us", "UTC")))


def choices_in(selection: pl.DataFrame) -> dict[str, str]:
    return dict(selection.filter("selected")["segment", "model_id"].iter_rows())


@dataclass(frozen=True)
class Previous:
    """The run before, by the labels of the run that follows it."""

    choices: Mapping[str, str]
    respelled: Mapping[str, str]
    """For each of its labels that is now written in another way, the new label."""

    def model_id(self) -> pl.Expr:
        return pl.col("segment").replace_strict(self.choices, default=None, return_dtype=pl.String)


def winners_table(selection: pl.DataFrame, details: pl.DataFrame, previous: Previous) -> pl.DataFrame:
    """A row for each segment: its choice, if it has one, and how the previous run's choice stands now."""
    flags = pl.col("flags").list
    is_previous = (pl.col("model_id") == pl.col("previous_model_id")) & ~flags.contains("excluded")
    margin = pl.col("delta").filter(is_previous).first() - pl.col("delta").filter("selected").first()
    rows = selection.select("run_id", "segment", "model_id", "reason", "selected", "rank", "delta", "flags")
    parts = (selection["ranked_by"], selection["loss"], details["quantiles"])
    rows = rows.with_columns(yardstick=pl.concat_str(parts, separator=" ", ignore_nulls=True))
    rows = rows.hstack(details.select("p_behind_selected", "p_ahead_of_selected"))
    rows = rows.hstack(details.select("is_clearly_behind_selected", "is_clearly_ahead_of_selected"))
    rows = rows.with_columns(previous_model_id=previous.model_id(), mean_loss=mean_losses(selection, details))
    return rows.group_by("run_id", "segment", maintain_order=True).agg(
        pl.col("model_id", "reason", "mean_loss").filter("selected").first(),
        pl.first("yardstick", "previous_model_id"),
        previous_may_stay=(pl.col("rank").is_not_null() & ~flags.contains("ineligible")).filter(is_previous).first(),
        previous_margin=margin.fill_nan(None),
        previous_p_behind=pl.col("p_behind_selected").filter(is_previous).first(),
        previous_p_ahead=pl.col("p_ahead_of_selected").filter(is_previous).first(),
        previous_is_clearly_behind=pl.col("is_clearly_behind_selected").filter(is_previous).first(),
        previous_is_clearly_ahead=pl.col("is_clearly_ahead_of_selected").filter(is_previous).first(),
    )


@dataclass(frozen=True)
class Placing:
    """Where a run goes in history."""

    run_id: str
    as_of: datetime
    is_replacement: bool
    first_published_at: datetime | None
    follows: str | None
    previous: Previous


def run_files(result: Result, details: pl.DataFrame, placing: Placing) -> dict[str, bytes]:
    """The content of a run's folder, run.json last."""
    selection = stamped(result.table, placing.run_id, placing.as_of)
    tables = {
        "selection": selection,
        # History reads the winners of every run, so they are kept apart from the large table.
        "winners": winners_table(selection, details, placing.previous),
        "violations": stamped(result.violations, placing.run_id, placing.as_of),
        "details": details,
        "yardsticks": result.yardsticks,
        "horizons": result.horizons,
        "coverage": result.coverage,
        "predictions": result.applied.stored if result.applied else pl.DataFrame(schema=APPLIED_COLUMNS),
        **{name: result.diagnostic(name) for name in DIAGNOSTICS},
    }
    now = datetime.now(UTC)
    notes = {GIVEN_AS_OF: placing.as_of.isoformat()}
    if placing.is_replacement:
        # So no file returns to bytes that it had before, which the conditional writes on S3 rely on.
        notes["modelrank_replaced_at"] = now.isoformat()
    files = {f"{name}.parquet": as_parquet(table, notes) for name, table in tables.items()}
    labels = tables["winners"]["segment"].to_list()
    audit = Audit(
        incumbents=incumbents_of(labels, result.incumbents) if result.settings.needs_incumbents else None,
        inputs=list(map(_described, result.inputs)),
    )
    facts = _manifest(result, placing, files, now).model_dump(mode="json") | audit.model_dump()
    return {**files, MANIFEST: json.dumps(facts, indent=2).encode() + b"\n"}


def _manifest(result: Result, placing: Placing, files: Mapping[str, bytes], now: datetime) -> Manifest:
    table = result.table
    return Manifest(
        format_version=FORMAT_VERSION,
        run_id=placing.run_id,
        as_of=placing.as_of.astimezone(UTC),
        given_as_of=placing.as_of,
        published_at=now,
        seconds=round(result.seconds, 3),
        replaced_at=now if placing.is_replacement else None,
        first_published_at=placing.first_published_at,
        follows=placing.follows,
        respelled=dict(placing.previous.respelled),
        response=", ".join(result.workings["response"].drop_nulls().unique().sort().head(5)) or None,
        predicted=dict(result.applied.names) if result.applied else {},
        predicted_date=result.applied.date if result.applied else None,
        is_weighted=_is_weighted(result.workings),
        segments_with_a_choice=xxh3_128_hexdigest(
            json.dumps(table["segment"].filter(table["selected"]).to_list()).encode()
        ),
        own_columns=own_names_in(table.columns),
        modelrank_version=VERSION,
        ranked_by=_distinct(table["ranked_by"]),
        n_segments=table["segment"].n_unique(),
        n_candidates=table.height,
        n_ranked=table["rank"].count(),
        n_violations=result.violations.height,
        n_input_files=sum(source.size is not None for source in result.inputs),
        input_bytes=sum(source.size or 0 for source in result.inputs),
        settings={
            **result.settings.model_dump(mode="json"),
            "rank_by": _distinct(table["ranked_by"]),
            "loss": _distinct(table["loss"]),
        },
        files={name: Checksum(size=len(content), crc32=zlib.crc32(content)) for name, content in files.items()},
    )


def _is_weighted(workings: pl.DataFrame) -> bool:
    differs = (pl.col("holdout_weight") != pl.col("n_holdout")) | (pl.col("train_weight") != pl.col("n"))
    return bool(workings.select((differs & pl.col("selected")).any()).item())


def _distinct(names: pl.Series) -> str:
    """Segments may differ in their criterion and loss."""
    return ", ".join(names.unique().sort())


def _described(source: Source) -> dict[str, object]:
    modified = None if source.modified_ns is None else datetime.fromtimestamp(source.modified_ns / 1e9, UTC).isoformat()
    described: dict[str, object] = {
        "path": source.path,
        "size": source.size,
        "modified": modified,
        "fingerprint": source.fingerprint,
    }
    if source.snapshot is not None:
        described["snapshot"] = source.snapshot
    return described


def as_parquet(table: pl.DataFrame, notes: Mapping[str, str]) -> bytes:
    content = io.BytesIO()
    table.write_parquet(content, compression_level=1, metadata={MARK: str(FORMAT_VERSION), **notes})
    return content.getvalue()


def is_our_table(content: bytes) -> bool | None:
    """None if it cannot be read."""
    try:
        return MARK.encode() in (pq.read_metadata(io.BytesIO(content)).metadata or {})
    except (pa.ArrowException, OSError):
        return None
