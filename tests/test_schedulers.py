"""The cron line and the Dagster asset of pipelines/, executed."""

import datetime as dt
import logging
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import dagster as dg
import pytest
from dagster._core.test_utils import create_test_daemon_workspace_context, freeze_time
from dagster._core.workspace.load_target import PythonFileTarget
from dagster._scheduler.scheduler import launch_scheduled_runs

from support import ROOT, candidates, query, without, write_job

EXAMPLE = ROOT / "pipelines" / "dagster_job.py"


def test_the_cron_line_publishes_once_a_day(tmp_path):
    for name in ("pipelines", "data"):
        shutil.copytree(ROOT / name, tmp_path / name)
    (tmp_path / ".venv").symlink_to(Path(sys.executable).parents[1])
    line = (ROOT / "pipelines" / "crontab").read_text().splitlines()[-1]
    command = line.split(maxsplit=5)[5]
    assert "%" not in command.replace("\\%", "")
    zone = "FAR-14" if dt.datetime.now(dt.UTC).hour >= 11 else "FAR+12"  # where the date is not that of UTC
    today = subprocess.check_output(["date", "+%F"], env={"TZ": zone}, text=True).strip()
    for _ in range(2):
        environment = {"PROJECT": str(tmp_path), "PATH": "/usr/bin:/bin", "TZ": zone}
        subprocess.run(["/bin/sh", "-c", command.replace("\\%", "%")], env=environment, check=True)
    assert query(tmp_path / "out" / "randhie", "select run_id from runs") == [(f"nightly-{today}",)]
    assert "was already published" in (tmp_path / "modelrank.log").read_text()


@pytest.fixture(scope="module")
def scheduled_run(tmp_path_factory):
    """The run that Dagster's own scheduler creates for the last tick."""
    settings = {
        "telemetry": {"enabled": False},
        "run_coordinator": {"module": "dagster.core.run_coordinator", "class": "QueuedRunCoordinator"},
    }
    target = PythonFileTarget(python_file=str(EXAMPLE), attribute=None, working_directory=None, location_name="example")
    with (
        dg.instance_for_test(settings) as instance,
        create_test_daemon_workspace_context(target, instance) as workspace,
    ):
        (repository,) = workspace.create_request_context().get_code_location("example").get_repositories().values()
        now = dt.datetime.now(dt.UTC)
        with freeze_time(now - dt.timedelta(days=1)):
            instance.start_schedule(repository.get_schedule("nightly"))
        list(launch_scheduled_runs(workspace, logging.getLogger(), now, {}, scheduler_run_futures={}))
        (run,) = instance.get_runs()
    return run


@pytest.fixture
def materialize(tmp_path, scheduled_run):
    def on_schedule(frame):
        with dg.DagsterInstance.ephemeral(settings={"telemetry": {"enabled": False}}) as instance:
            return dg.materialize(
                [runpy.run_path(str(EXAMPLE))["selection"]],
                instance=instance,
                run_config={"ops": {"selection": {"config": {"job_file": str(write_job(tmp_path, frame))}}}},
                tags=scheduled_run.tags,
                raise_on_error=False,
            )

    return on_schedule


def test_the_asset_publishes_as_of_its_tick_and_its_check_passes(tmp_path, materialize):
    result = materialize(candidates())
    assert (result.success, [check.passed for check in result.get_asset_check_evaluations()]) == (True, [True])
    assert query(tmp_path / "out", "select run_id, strftime(as_of, '%X.%f') from runs") == [
        (result.run_id, "02:30:00.000000")
    ]


def test_a_broken_contract_fails_the_check_and_the_run(tmp_path, materialize):
    result = materialize(without(candidates(), "m1", 3))
    assert (result.success, [check.passed for check in result.get_asset_check_evaluations()]) == (False, [False])
    assert not (tmp_path / "out").exists()
