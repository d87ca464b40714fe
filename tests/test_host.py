"""What modelrank does to the process that calls it, and what it asks of the file system."""

import errno
import os
import subprocess
import sys
from pathlib import Path

import pytest

import modelrank
from modelrank.core.locations import without_credentials
from support import FIXTURES, candidates, clean_selection, contents, write_job

RANK = f"modelrank.rank({str(FIXTURES / 'write_table' / 'default.txt')!r})"
OF_PANDERA = {"PYARROW_IGNORE_TIMEZONE": "0", "SPARK_LOCAL_IP": "127.0.0.2"}
needs_fork = pytest.mark.skipif(sys.platform != "linux", reason="forks without starting afresh")


def printed(program, **variables):
    environment = {name: value for name, value in os.environ.items() if name not in OF_PANDERA} | variables
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, timeout=120, env=environment)
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()


@pytest.mark.parametrize(
    ("use", "variables"),
    [(RANK, {}), (RANK, OF_PANDERA), ("modelrank.schemas", {}), ("from modelrank.schemas import Residuals", {})],
    ids=["rank", "the user's own values", "schemas", "from schemas"],
)
def test_the_environment_stays_as_it_was(use, variables):
    program = f"import os, polars, modelrank\nold = dict(os.environ)\n{use}\nprint(os.environ.items() ^ old.items())"
    assert printed(program, **variables) == ["set()"]


def in_a_fork(in_parent, *calls):
    return printed(f"""
import os, signal, sys
{in_parent}
if os.fork():
    raise SystemExit(os.wait()[1] != 0)
signal.alarm(60)
import modelrank
for call in {calls!r}:
    try:
        exec(call)
        print("done")
    except modelrank.ConfigError as error:
        print("told to spawn" if "spawn" in str(error) else error)
sys.stdout.flush()
os._exit(0)  # as multiprocessing's workers do
""")


@needs_fork
def test_every_way_in_is_refused_in_a_fork_of_a_process_that_ranked(tmp_path):
    job = write_job(tmp_path, candidates(), selection='choose = "incumbent"\nrequire = ["n > 2"]')
    modelrank.run(job)
    out = str(tmp_path / "out")
    calls = [
        RANK,
        f"modelrank.rank('absent.csv', incumbents={out!r}, choose='incumbent')",
        "modelrank.rank_summaries('absent.csv')",
        f"modelrank.run({str(job)!r})",
        f"modelrank.connect({out!r})",
        f"selection.publish({out!r})",
    ]
    assert in_a_fork(f"import modelrank; selection = {RANK}", *calls) == ["told to spawn"] * len(calls)


@needs_fork
def test_the_parent_need_only_have_used_polars():
    assert in_a_fork("import polars as pl; pl.select(pl.lit(1) + 1)", RANK) == ["told to spawn"]


@needs_fork
def test_a_fork_of_a_process_that_only_imported_modelrank_ranks():
    assert in_a_fork("from modelrank import rank, run", RANK) == ["done"]


@needs_fork
def test_a_pool_that_forks_is_refused():
    program = f"""
import concurrent.futures, multiprocessing, modelrank
with concurrent.futures.ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
    try:
        {RANK.removesuffix(")")}, executor=pool)
    except modelrank.ConfigError as error:
        print("spawn" in str(error))
"""
    assert printed(program) == ["True"]


@needs_fork
def test_polars_that_is_only_slow_to_answer_is_not_refused():
    program = f"""
import time, polars as pl, modelrank
pl.select(pl.lit(1) + 1)
collect = pl.LazyFrame.collect
def slow_once(*arguments, **options):
    pl.LazyFrame.collect = collect
    time.sleep(30)
pl.LazyFrame.collect = slow_once
print({RANK}.winners.height)
"""
    assert printed(program) == ["1"]


def fail_to_link(monkeypatch, code):
    def refuse(*_, **__):
        raise OSError(code, os.strerror(code))

    monkeypatch.setattr(os, "symlink", refuse)


@pytest.mark.parametrize("code", [errno.EPERM, errno.ENOTSUP, errno.ENOSYS], ids=errno.errorcode.get)
def test_a_folder_without_symbolic_links_is_refused_before_a_run_is_stored(tmp_path, monkeypatch, code):
    fail_to_link(monkeypatch, code)
    with pytest.raises(modelrank.PublishError, match="no symbolic links") as refusal:
        clean_selection().publish(tmp_path)
    assert "retry" not in str(refusal.value)
    assert contents(str(tmp_path)).keys() <= {".modelrank/lock"}


def test_a_full_disk_is_not_taken_for_one_without_links(tmp_path, monkeypatch):
    fail_to_link(monkeypatch, errno.ENOSPC)
    with pytest.raises(modelrank.PublishError, match=r"Errno 28\] No space left"):
        clean_selection().publish(tmp_path)


@pytest.mark.parametrize(
    "url", ["dbfs:/mnt/fits", "hdfs:/fits", Path("gs://lake/fits"), "abfss://container@account.invalid/fits"], ids=str
)
def test_other_storage_is_named_and_makes_no_local_folder(tmp_path, monkeypatch, url):
    monkeypatch.chdir(tmp_path)
    job = write_job(tmp_path, candidates(), output=url)
    for use in (modelrank.rank, clean_selection().publish, lambda _: modelrank.run(job)):
        with pytest.raises(modelrank.ConfigError, match=f"takes a local path.*, not {str(url).partition(':')[0]}:/"):
            use(url)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["job.toml", "residuals.parquet"]


def test_a_folder_whose_name_ends_in_a_colon_can_still_be_given(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    clean_selection().publish("./dbfs:/out")
    assert (tmp_path / "dbfs:" / "out" / "selection.parquet").exists()


def test_the_refusal_of_another_scheme_shows_no_password():
    with pytest.raises(modelrank.ConfigError) as refusal:
        modelrank.rank("https://me:hush@lake.invalid/fits")
    assert "hush" not in str(refusal.value)


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("abfss://container@account/fits", "abfss://container@account/fits"),
        ("abfss://me:hush@account/fits", "abfss://account/fits"),
        ("https://token@lake/fits", "https://lake/fits"),
    ],
)
def test_an_azure_container_is_no_credential(url, shown):
    assert without_credentials(f"Cannot read {url}.") == f"Cannot read {shown}."
