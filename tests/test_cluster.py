"""Other executors, and a real Dask cluster of separate processes on loopback."""

import multiprocessing
import os
import pickle
import signal
import socket
from concurrent.futures import Executor, ProcessPoolExecutor

import distributed
import polars as pl
import pyarrow.parquet as pq
import pytest

import modelrank
from modelrank.core.settings import Settings
from modelrank.job.cluster import dask_workers
from modelrank.steps import rank_residuals
from processes import cli
from support import candidates, violations, without, write_job

QUIET = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
CLEAN = candidates(n=600_000, weighted=True, n_models=6)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cluster") / "residuals"
    CLEAN.write_parquet(folder, partition_by="model_id")
    return folder


@pytest.fixture(scope="module")
def client():
    with (
        distributed.LocalCluster(
            n_workers=2, threads_per_worker=1, processes=True, host="127.0.0.1", scheduler_kwargs=QUIET
        ) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


class Watched(Executor):
    """Notes the size of all that passes to and from the workers."""

    def __init__(self, inner, before=lambda work: work):
        self.inner, self.before, self.tasks, self.futures, self.works = inner, before, [], [], []

    def submit(self, work, task):
        self.tasks.append(task)
        self.works.append(work)
        self.futures.append(self.inner.submit(self.before(work), task))
        return self.futures[-1]


def test_the_table_is_bit_identical_and_no_rows_pass_through_the_client(folder, client):
    watched = Watched(client.get_executor())
    assert modelrank.rank(folder, executor=watched).table.equals(modelrank.rank(folder).table)
    assert len(watched.tasks) > 4
    assert len(pickle.dumps([watched.tasks, [future.result() for future in watched.futures]])) < 200_000


def test_violations_and_input_errors_are_the_same(tmp_path, client):
    without(CLEAN, "m2", 5, 500_000).write_parquet(tmp_path / "r.parquet")
    assert violations(tmp_path, executor=client.get_executor()).equals(violations(tmp_path))
    candidates().with_columns(fitted=pl.lit("high")).write_parquet(tmp_path / "r.parquet")
    with pytest.raises(modelrank.InputError, match="'high'"):
        modelrank.rank(tmp_path, executor=client.get_executor())


def test_a_killed_worker_loses_nothing(folder, client, tmp_path):
    marker = tmp_path / "killed"

    def dying_once(work):
        def wrapped(task):
            result = work(task)
            if work.__name__ == "tally" and not marker.exists():
                marker.touch()
                os.kill(os.getpid(), signal.SIGKILL)
            return result

        return wrapped

    found = modelrank.rank(folder, executor=Watched(client.get_executor(), dying_once))
    assert marker.exists()
    assert found.table.equals(modelrank.rank(folder).table)


def test_the_job_on_a_scheduler_is_a_retry_of_the_local_one(folder, client):
    config = write_job(folder.parent, residuals="residuals")
    modelrank.run(config, run_id="r")
    with distributed.get_task_stream(client) as stream:
        answer = cli("run", config, "--run-id", "r", "--scheduler", client.scheduler.address)
    assert (answer.returncode, "was already published" in answer.stderr, len(stream.data) > 4) == (0, True, True)


def test_an_unreachable_scheduler():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{unused.getsockname()[1]}"
        with (
            pytest.raises(modelrank.ConfigError, match=f"Cannot reach the Dask scheduler at {address}"),
            dask_workers(address, patience=2),
        ):
            pass


def test_the_default_executor_gives_no_stale_result(tmp_path, client):
    path, executor = tmp_path / "r.parquet", Watched(client.get_executor())
    for seed in (1, 2):
        # The same size and time, so that nothing in a task tells the two files apart.
        pq.write_table(candidates(seed=seed).to_arrow(), path, compression="none", use_dictionary=False)
        os.utime(path, (0, 0))
        assert modelrank.rank(path, executor=executor).table.equals(modelrank.rank(path).table)
        # Dask keeps a result for as long as any client holds it.
        executor.held = [client.submit(work, task) for work, task in zip(executor.works, executor.tasks, strict=True)]
        client.gather(executor.held)


def test_a_job_does_not_wait_for_ever_once_the_last_worker_has_left(folder):
    with (
        distributed.LocalCluster(n_workers=1, processes=True, host="127.0.0.1", scheduler_kwargs=QUIET) as cluster,
        dask_workers(cluster.scheduler_address, patience=2) as workers,
    ):
        cluster.sync(cluster.workers[0].close)
        with pytest.raises(modelrank.ModelrankError, match="has had no worker for 2 s"):
            rank_residuals(folder, None, Settings(), workers)


def test_a_process_pool_serves_files_and_frames(folder):
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
        for source in (folder, candidates(), candidates().lazy()):
            assert modelrank.rank(source, executor=pool).table.equals(modelrank.rank(source).table)
