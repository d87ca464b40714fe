"""The cron line and the Dagster asset of pipelines/, executed."""

import datetime as dt
import logging
import runpy
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import dagster as dg
import pytest
from dagster._core.test_utils import create_test_daemon_workspace_context, freeze_time
from dagster._core.workspace.load_target import PythonFileTarget
from dagster._scheduler.scheduler import launch_scheduled_runs

from support import ROOT, candidates, query, without, write_job

EXAMPLE = ROOT / "pipelines" / "dagster_job.py"
CRON_LINE = (ROOT / "pipelines" / "crontab").read_text().splitlines()[-1]
CRON_COMMAND = CRON_LINE.split(maxsplit=5)[5]
FAR_ZONE = "FAR-14" if dt.datetime.now(dt.UTC).hour >= 11 else "FAR+12"  # where the date is not that of UTC


@pytest.fixture(scope="module")
def cron_project(tmp_path_factory):
    """A project in which the cron line has run twice."""
    project = tmp_path_factory.mktemp("project")
    for name in ("pipelines", "data"):
        shutil.copytree(ROOT / name, project / name)
    (project / ".venv").symlink_to(Path(sys.executable).parents[1])
    environment = {"PROJECT": str(project), "PATH": "/usr/bin:/bin", "TZ": FAR_ZONE}
    for _ in range(2):
        subprocess.run(["/bin/sh", "-c", CRON_COMMAND.replace("\\%", "%")], env=environment, check=True)
    return project


def test_the_cron_line_escapes_each_percent_sign():
    assert "%" not in CRON_COMMAND.replace("\\%", "")


def test_the_cron_line_publishes_one_run_under_the_local_date(cron_project):
    today = subprocess.check_output(["date", "+%F"], env={"TZ": FAR_ZONE}, text=True).strip()
    assert query(cron_project / "out" / "randhie", "select run_id from runs") == [(f"nightly-{today}",)]


def test_the_cron_line_logs_a_second_start(cron_project):
    assert "was already published" in (cron_project / "modelrank.log").read_text()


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


def materialize(folder, frame, scheduled_run):
    with dg.DagsterInstance.ephemeral(settings={"telemetry": {"enabled": False}}) as instance:
        result = dg.materialize(
            [runpy.run_path(str(EXAMPLE))["selection"]],
            instance=instance,
            run_config={"ops": {"selection": {"config": {"job_file": str(write_job(folder, frame))}}}},
            tags=scheduled_run.tags,
            raise_on_error=False,
        )
    checks = [check.passed for check in result.get_asset_check_evaluations()]
    return SimpleNamespace(succeeded=result.success, checks=checks, run_id=result.run_id, output=folder / "out")


@pytest.fixture(scope="module")
def clean(tmp_path_factory, scheduled_run):
    return materialize(tmp_path_factory.mktemp("clean"), candidates(), scheduled_run)


@pytest.fixture(scope="module")
def broken(tmp_path_factory, scheduled_run):
    return materialize(tmp_path_factory.mktemp("broken"), without(candidates(), "m1", 3), scheduled_run)


def test_the_asset_succeeds(clean):
    assert clean.succeeded


def test_the_check_of_the_asset_passes(clean):
    assert clean.checks == [True]


def test_the_asset_publishes_as_of_its_tick(clean):
    runs = query(clean.output, "select run_id, strftime(as_of, '%X.%f') from runs")
    assert runs == [(clean.run_id, "02:30:00.000000")]


def test_a_broken_contract_fails_the_asset(broken):
    assert not broken.succeeded


def test_a_broken_contract_fails_the_check(broken):
    assert broken.checks == [False]


def test_a_broken_contract_publishes_nothing(broken):
    assert not broken.output.exists()
