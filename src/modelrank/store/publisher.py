"""Adds a run to an output folder, so that readers see a whole run at every moment.

Under a lock: write the run aside and rename it into runs/, which commits it. Then bring selection.parquet
and selection.duckdb up to date. Both follow from runs/ alone, so any later job can finish that step.
"""

import io
import logging
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path

import duckdb
import polars as pl
from filelock import FileLock, Timeout

from modelrank.model.errors import InputError, PublishError
from modelrank.model.layout import DATABASE, MANIFEST, PRIVATE, RUN_FILES, RUNS, SELECTION
from modelrank.model.result import Result
from modelrank.store import database, durable
from modelrank.store.request import PublishRequest
from modelrank.store.stored import FORMAT_VERSION, MARK, StoredRun, manifest, run_tables, stored_runs

log = logging.getLogger(__name__)

_LOCK_SECONDS = 600


def publish(result: Result, request: PublishRequest) -> bool:
    """False if the run was there already."""
    output = request.folder
    scratch = output / PRIVATE / "scratch"
    with _as_publish_error(output):
        _refuse_foreign_files(output)
        (output / PRIVATE).mkdir(parents=True, exist_ok=True)
        with FileLock(output / PRIVATE / "lock", timeout=_LOCK_SECONDS):
            _restore_displaced(output)
            runs = stored_runs(output)
            with _emptied(scratch):
                as_of = _as_of_to_write(result, request, runs)
                if as_of is not None:
                    _write_run(result, request.run_id, as_of, scratch / "run")
                    _commit(scratch / "run", output / RUNS / request.run_id)
                    runs = stored_runs(output)
                with _as_publish_error(output, f"Run {request.run_id} is stored, and a retry will finish the rest."):
                    _refresh(output, runs, scratch)
    return as_of is not None


def rehearse(result: Result, request: PublishRequest) -> None:
    """Raise what publishing would refuse, and write nothing."""
    with _as_publish_error(request.folder):
        _refuse_foreign_files(request.folder)
        _as_of_to_write(result, request, stored_runs(request.folder))


@contextmanager
def _as_publish_error(output: Path, state: str = "") -> Iterator[None]:
    try:
        yield
    except Timeout:
        raise PublishError(f"Another job has held the lock on {output} for {_LOCK_SECONDS} seconds.") from None
    except (OSError, duckdb.Error, InputError) as error:
        raise PublishError(f"Cannot publish to {output}: {str(error).rstrip('.')}. {state}".strip()) from None


@contextmanager
def _emptied(scratch: Path) -> Iterator[None]:
    shutil.rmtree(scratch, ignore_errors=True)
    scratch.mkdir()
    try:
        yield
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def _refuse_foreign_files(output: Path) -> None:
    for name, is_ours in ((SELECTION, _is_our_table), (DATABASE, database.is_ours)):
        if os.path.lexists(output / name) and not is_ours(output):
            raise PublishError(f"{output / name} was not written by modelrank. Move it, or choose another folder.")


def _is_our_table(output: Path) -> bool:
    try:
        with (output / SELECTION).open("rb") as file:
            return MARK in pl.read_parquet_metadata(file)
    except (pl.exceptions.PolarsError, IsADirectoryError, FileNotFoundError):
        return False


def _as_of_to_write(result: Result, request: PublishRequest, runs: list[StoredRun]) -> datetime | None:
    """The time to store the run under, or None if it is stored already."""
    earlier = next((run for run in runs if run.facts.run_id == request.run_id), None)
    if earlier is None:
        if os.path.lexists(taken := request.folder / RUNS / request.run_id):
            raise PublishError(f"{taken} exists, and is not this run. Move it, or choose another run id.")
        return request.as_of
    kept = earlier.facts.as_of
    # A correction keeps its place in history, unless it is given another.
    as_of = request.as_of if request.replace and request.is_as_of_given else kept
    tables = run_tables(result, request.run_id, as_of)
    try:
        stored = {name: earlier.read(name) for name in tables}
        is_same = all(stored[name].equals(tables[name]) for name in ("selection", "violations"))
    except InputError:
        if not request.replace:
            raise
        is_same = False
    if not is_same and not request.replace:
        raise PublishError(
            f"Run {request.run_id} is already published with another result. Use a new run id, or --replace."
        )
    if request.is_as_of_given and request.as_of != as_of:
        log.warning("Run %s keeps its as_of, %s. Use --replace to change it.", request.run_id, kept.isoformat())
    return None if is_same else as_of


def _write_run(result: Result, run_id: str, as_of: datetime, folder: Path) -> None:
    folder.mkdir()
    for name, table in run_tables(result, run_id, as_of).items():
        content = io.BytesIO()
        table.write_parquet(content, metadata={MARK: str(FORMAT_VERSION)})
        durable.write(folder / f"{name}.parquet", content.getvalue())
    durable.write(folder / MANIFEST, manifest(result, run_id, as_of))
    durable.sync(folder)


def _commit(staged: Path, target: Path) -> None:
    target.parent.mkdir(exist_ok=True)
    if not target.exists():
        durable.move(staged, target)
        return

    def own_files(folder: str, _: list[str]) -> frozenset[str]:
        return RUN_FILES if Path(folder) == target else frozenset()

    # What users keep beside a run moves on with it.
    shutil.copytree(target, staged, symlinks=True, ignore=own_files, dirs_exist_ok=True)
    if not durable.exchange(staged, target):
        displaced = target.parents[1] / PRIVATE / "displaced"
        displaced.mkdir(exist_ok=True)
        durable.move(target, displaced / target.name)
        try:
            durable.move(staged, target)
        finally:
            _restore_displaced(target.parents[1])


def _restore_displaced(output: Path) -> None:
    """Without an atomic exchange a replaced run steps aside first. It comes back if its successor never arrived."""
    displaced = output / PRIVATE / "displaced"
    if displaced.exists():
        for folder in displaced.iterdir():
            if not (output / RUNS / folder.name).exists():
                durable.move(folder, output / RUNS / folder.name)
        shutil.rmtree(displaced)


def _refresh(output: Path, runs: list[StoredRun], scratch: Path) -> None:
    # The database is built before either file is swapped, so that a failure leaves the two in agreement.
    is_stale = not database.is_current(output, runs)
    if is_stale:
        database.build(runs, scratch / DATABASE)
    latest = runs[-1].path("selection").read_bytes()
    if not (output / SELECTION).exists() or (output / SELECTION).read_bytes() != latest:
        durable.write(scratch / SELECTION, latest)
        durable.move(scratch / SELECTION, output / SELECTION)
    if is_stale:
        database.install(scratch / DATABASE, output, runs)
    database.prune(output)
