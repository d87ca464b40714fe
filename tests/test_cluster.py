"""Other executors, and a real Dask cluster of separate processes on loopback."""

import multiprocessing
import os
import pickle
import signal
import socket
from concurrent.futures import Executor, ProcessPoolExecutor
from types import SimpleNamespace

import distributed
import polars as pl
import pyarrow.parquet as pq
import pytest

import modelrank
from modelrank.core.settings import Settings
from modelrank.job.cluster import dask_workers
from modelrank.steps.rank import Sources, rank_residuals
from processes import cli
from support import candidates, clean_selection, violations, without, write_job

QUIET = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}


@pytest.fixture(scope="module")
def large():
    return candidates(n=600_000, weighted=True, n_models=6)


@pytest.fixture(scope="module")
def folder(large, tmp_path_factory):
    folder = tmp_path_factory.mktemp("cluster") / "residuals"
    large.write_parquet(folder, partition_by="model_id")
    return folder


@pytest.fixture(scope="module")
def local_table(folder):
    return modelrank.rank(folder).table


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
        self.inner = inner
        self.before = before
        self.tasks = []
        self.futures = []
        self.works = []

    def submit(self, work, task):
        self.tasks.append(task)
        self.works.append(work)
        self.futures.append(self.inner.submit(self.before(work), task))
        return self.futures[-1]


@pytest.fixture(scope="module")
def on_cluster(folder, client):
    """The table that the cluster gives, and what passed to and from its workers."""
    watched = Watched(client.get_executor())
    table = modelrank.rank(folder, executor=watched).table
    return SimpleNamespace(table=table, tasks=watched.tasks, results=[future.result() for future in watched.futures])


def test_the_table_is_bit_identical(on_cluster, local_table):
    assert on_cluster.table.equals(local_table)


def test_the_work_is_cut_into_many_tasks(on_cluster):
    assert len(on_cluster.tasks) > 4


def test_no_rows_pass_through_the_client(on_cluster):
    assert len(pickle.dumps([on_cluster.tasks, on_cluster.results])) < 200_000


def test_violations_are_the_same(large, tmp_path, client):
    without(large, "m2", 5, 500_000).write_parquet(tmp_path / "r.parquet")
    assert violations(tmp_path, executor=client.get_executor()).equals(violations(tmp_path))


def test_an_input_error_reaches_the_caller(tmp_path, client):
    candidates().with_columns(fitted=pl.lit("high")).write_parquet(tmp_path / "r.parquet")
    with pytest.raises(modelrank.InputError, match="'high'"):
        modelrank.rank(tmp_path, executor=client.get_executor())


def test_a_killed_worker_loses_nothing(folder, local_table, client, tmp_path):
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
    assert found.table.equals(local_table)


@pytest.fixture(scope="module")
def on_scheduler(folder, client):
    """A job that has run locally, and runs again on the cluster."""
    config = write_job(folder.parent, residuals="residuals")
    modelrank.run(config, run_id="r")
    with distributed.get_task_stream(client) as stream:
        answer = cli("run", config, "--run-id", "r", "--scheduler", client.scheduler.address)
    return SimpleNamespace(exit_code=answer.returncode, said=answer.stderr, tasks=stream.data)


def test_the_job_on_a_scheduler_succeeds(on_scheduler):
    assert on_scheduler.exit_code == 0


def test_the_job_on_a_scheduler_is_a_retry_of_the_local_one(on_scheduler):
    assert "was already published" in on_scheduler.said


def test_the_job_on_a_scheduler_gives_it_the_tasks(on_scheduler):
    assert len(on_scheduler.tasks) > 4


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
    path = tmp_path / "r.parquet"
    executor = Watched(client.get_executor())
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
            rank_residuals(Sources(folder), Settings(), workers)


@pytest.fixture(scope="module")
def pool():
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
        yield pool


def test_a_process_pool_serves_files(pool, folder, local_table):
    assert modelrank.rank(folder, executor=pool).table.equals(local_table)


def test_a_process_pool_serves_a_frame(pool):
    assert modelrank.rank(candidates(), executor=pool).table.equals(clean_selection().table)


def test_a_process_pool_serves_a_lazy_frame(pool):
    lazy = candidates().lazy()
    assert modelrank.rank(lazy, executor=pool).table.equals(modelrank.rank(lazy).table)
