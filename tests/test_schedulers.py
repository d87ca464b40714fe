"""The cron line and the Dagster asset of pipelines/, executed."""

import datetime as dt
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import dagster as dg
import pytest

from support import ROOT, candidates, query, without, write_job


def test_the_cron_line_publishes_once_a_day(tmp_path):
    for name in ("pipelines", "data"):
        shutil.copytree(ROOT / name, tmp_path / name)
    (tmp_path / ".venv").symlink_to(Path(sys.executable).parents[1])
    line = (ROOT / "pipelines" / "crontab").read_text().splitlines()[-1]
    command = line.split(maxsplit=5)[5]
    assert "%" not in command.replace("\\%", "")
    for _ in range(2):
        environment = {"PROJECT": str(tmp_path), "PATH": "/usr/bin:/bin"}
        subprocess.run(["/bin/sh", "-c", command.replace("\\%", "%")], env=environment, check=True)
    assert query(tmp_path / "out" / "randhie", "select run_id like 'nightly-2%' from runs") == [(True,)]
    assert "was already published" in (tmp_path / "modelrank.log").read_text()


@pytest.fixture
def materialize(tmp_path):
    example = runpy.run_path(str(ROOT / "pipelines" / "dagster_job.py"))
    dg.Definitions.validate_loadable(example["defs"])

    def on_schedule(frame):
        with dg.DagsterInstance.ephemeral(settings={"telemetry": {"enabled": False}}) as instance:
            assert not instance.telemetry_enabled
            moment = dt.datetime(2026, 1, 5, 2, 30, tzinfo=dt.UTC)
            (request,) = (
                example["defs"]
                .resolve_schedule_def("nightly")
                .evaluate_tick(dg.build_schedule_context(instance, scheduled_execution_time=moment))
                .run_requests
            )
            return dg.materialize(
                [example["selection"]],
                instance=instance,
                run_config={"ops": {"selection": {"config": {"job_file": str(write_job(tmp_path, frame))}}}},
                tags={**request.tags, "dagster/scheduled_execution_time": moment.isoformat()},
                raise_on_error=False,
            )

    return on_schedule


def test_the_asset_publishes_and_its_check_passes(tmp_path, materialize):
    result = materialize(candidates())
    assert (result.success, [check.passed for check in result.get_asset_check_evaluations()]) == (True, [True])
    assert query(tmp_path / "out", "select run_id, as_of = '2026-01-05 02:30' from runs") == [(result.run_id, True)]


def test_a_broken_contract_fails_the_check_and_the_run(tmp_path, materialize):
    result = materialize(without(candidates(), "m1", 3))
    assert (result.success, [check.passed for check in result.get_asset_check_evaluations()]) == (False, [False])
    assert not (tmp_path / "out").exists()
