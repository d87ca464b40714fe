"""Inputs and shortcuts that the tests share."""

import os
import subprocess
import sys
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from pyarrow import fs

import modelrank
from modelrank.store.views import connected, views_for

ROOT = Path(__file__).parents[1]
FIXTURES = ROOT / "tests" / "fixtures"
KEY = "dummy-key-id"
SECRET = "dummy-secret-value"
MODELRANK = str(Path(sys.executable).with_name("modelrank"))


def fit(model_id, y, x, weights=None):
    """The residual table of a least-squares fit with an intercept."""
    root = np.sqrt(np.ones(len(y)) if weights is None else weights)
    design = np.column_stack([np.ones(len(y)), x])
    weighted_design = design * root[:, None]
    basis = np.linalg.qr(weighted_design).Q
    coefficients = np.linalg.lstsq(weighted_design, y * root, rcond=None)[0]
    columns = {
        "model_id": model_id,
        "row_id": np.arange(len(y)),
        "y": y,
        "fitted": design @ coefficients,
        "leverage": (basis**2).sum(axis=1),
        "n_predictors": design.shape[1] - 1,
    }
    if weights is not None:
        columns["sample_weight"] = weights
    return pl.DataFrame(columns)


def candidates(n=40, seed=0, weighted=False, n_models=4):
    """Models m0, m1, ... on that many predictors, of which the first two matter."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(n, max(n_models, 2)))
    y = 3 + x[:, 0] + x[:, 1] + rng.normal(size=n)
    weights = rng.uniform(0.5, 2, n) if weighted else None
    return pl.concat(fit(f"m{p}", y, x[:, :p], weights) for p in range(n_models))


@cache
def clean_selection():
    """The selection among `candidates()`, which many other forms of that table must give too."""
    return modelrank.rank(candidates())


def write_each(folder, change_first=lambda part: part, frame=None):
    """A file for each candidate of the frame, which is `candidates()` unless given."""
    parts = (candidates() if frame is None else frame).partition_by("model_id")
    parts[0] = change_first(parts[0])
    for number, part in enumerate(parts):
        part.write_parquet(folder / f"{number}.parquet")
    return folder


def changed(frame, model_id, row_id, /, **values):
    at = (pl.col("model_id") == model_id) & (pl.col("row_id") == row_id)
    return frame.with_columns(pl.when(at).then(value).otherwise(name).alias(name) for name, value in values.items())


def without(frame, model_id, *row_ids):
    return frame.filter((pl.col("model_id") != model_id) | ~pl.col("row_id").is_in(row_ids))


def rows(selection):
    return {row["model_id"]: row for row in selection.table.to_dicts()}


def ranking(selection):
    return selection.table.drop_nulls("rank")["model_id"].to_list()


def violations(*arguments, **options):
    with pytest.raises(modelrank.ContractError) as refusal:
        modelrank.rank(*arguments, **options)
    return refusal.value.violations


def blamed(*arguments, **options):
    return set(violations(*arguments, **options)["model_id", "rule"].rows())


def assert_same(found, expected, tolerance=1e-9):
    assert_frame_equal(found.table, expected.table, rel_tol=tolerance, abs_tol=tolerance)


def installed_cli(*arguments, **options):
    """For what a process decides as it starts."""
    return subprocess.run([MODELRANK, *map(str, arguments)], capture_output=True, text=True, timeout=180, **options)


@contextmanager
def on_every_core():
    """For jobs that must race. A test process may keep to one core, but its parent has them all."""
    if not hasattr(os, "sched_getaffinity"):
        yield
        return
    own = os.sched_getaffinity(0)
    os.sched_setaffinity(0, own | os.sched_getaffinity(os.getppid()))
    try:
        yield
    finally:
        os.sched_setaffinity(0, own)


def write_job(folder, frame=None, selection="", residuals="residuals.parquet", output="out"):
    if frame is not None:
        frame.write_parquet(folder / residuals)
    config = folder / "job.toml"
    config.write_text(f'[input]\nresiduals = "{residuals}"\n[selection]\n{selection}\n[output]\ndir = "{output}"\n')
    return config


def query(output, sql):
    with connected(output, views_for(sql)) as connection:
        return connection.sql(sql).fetchall()


def files_at(location):
    """PyArrow's file system for a path or an S3 URL, and the path in it."""
    if not location.startswith("s3://"):
        return fs.LocalFileSystem(), location
    system = fs.S3FileSystem(endpoint_override=os.environ["AWS_ENDPOINT_URL"], region="us-east-1")
    return system, location.removeprefix("s3://")


def content(location):
    system, path = files_at(location)
    return system.open_input_file(path).read()


def contents(location):
    """Each file below a path or an S3 URL, by its relative name."""
    system, path = files_at(location)
    listing = system.get_file_info(fs.FileSelector(path, recursive=True, allow_not_found=True))
    names = [info.path for info in listing if info.is_file]
    return {name[len(path) + 1 :]: system.open_input_file(name).read() for name in names}


def put_file(location, content):
    system, path = files_at(location)
    if not location.startswith("s3://"):
        Path(path).parent.mkdir(parents=True, exist_ok=True)
    with system.open_output_stream(path, compression=None) as stream:
        stream.write(content)
