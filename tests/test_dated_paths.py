"""{as_of} and {run_id} in the paths of a job."""

import datetime as dt
import json
from zoneinfo import ZoneInfo

import pytest

import modelrank
from support import candidates, query, write_job

MIDNIGHT_IN_PARIS = "2026-01-31T00:00+01:00"
INCUMBENT = 'choose = "incumbent"'


@pytest.fixture
def daily_job(tmp_path):
    """The input of each day has one candidate, which is named after the day."""
    for day in (30, 31):
        frame = candidates(n_models=1).with_columns(model_id=day)
        frame.write_parquet(tmp_path / f"2026-01-{day}.parquet")
    return write_job(tmp_path, residuals="{as_of}.parquet")


def day_read(config, **options):
    return int(modelrank.run(config, **options).table["model_id"].item())


@pytest.mark.parametrize(
    ("as_of", "day"),
    [
        (MIDNIGHT_IN_PARIS, 31),
        ("2026-01-30T23:00Z", 30),
        ("2026-01-30T22:00-05:00", 30),
        ("2026-01-31", 31),
        (dt.datetime(2026, 1, 31, tzinfo=ZoneInfo("Asia/Kolkata")), 31),
    ],
)
def test_paths_are_filled_in_the_zone_that_was_given(daily_job, as_of, day):
    assert day_read(daily_job, as_of=as_of, dry_run=True) == day


@pytest.mark.parametrize("replace", [False, True])
def test_a_retry_without_as_of_reads_the_same_day(daily_job, replace):
    modelrank.run(daily_job, run_id="r", as_of=MIDNIGHT_IN_PARIS)
    assert day_read(daily_job, run_id="r", replace=replace) == 31


@pytest.mark.parametrize("lost", ["run.json", "details.parquet"])
def test_repairs_keep_the_zone(daily_job, tmp_path, lost):
    modelrank.run(daily_job, run_id="r", as_of=MIDNIGHT_IN_PARIS)
    days = []
    for _ in range(2):
        (tmp_path / "out" / "runs" / "r" / lost).unlink()
        days.append(day_read(daily_job, run_id="r", replace=True))
    assert days == [31, 31]


def test_a_run_that_was_stored_without_a_zone_reads_its_day_in_utc(daily_job, tmp_path):
    modelrank.run(daily_job, run_id="r", as_of="2026-01-30T23:00Z")
    path = tmp_path / "out" / "runs" / "r" / "run.json"
    manifest = json.loads(path.read_text())
    del manifest["given_as_of"]
    path.write_text(json.dumps(manifest))
    assert day_read(daily_job, run_id="r") == 30


def test_history_is_in_utc_whatever_the_zones(daily_job, tmp_path):
    modelrank.run(daily_job, as_of=MIDNIGHT_IN_PARIS)
    modelrank.run(daily_job, as_of="2026-01-30T22:00-05:00")
    times = query(tmp_path / "out", "select strftime(as_of, '%d %H:%M') from runs order by as_of")
    assert times == [("30 23:00",), ("31 03:00",)]


@pytest.mark.parametrize("output", ["out/{as_of}", "out/{as_of:%Y}", "{run_id}/{as_of}"])
def test_a_dated_folder_needs_the_date_of_a_named_run(tmp_path, output):
    with pytest.raises(modelrank.ConfigError, match="Give --as-of with --run-id"):
        modelrank.run(write_job(tmp_path, output=output), run_id="nightly")


@pytest.mark.parametrize("output", ["out/{as_of}", "out/{as_of:%j}", "out/{as_of:%H}", "out/{run_id}"])
def test_incumbent_is_refused_where_each_run_starts_a_folder(tmp_path, output):
    with pytest.raises(modelrank.ConfigError, match="another folder for each day or run"):
        modelrank.run(write_job(tmp_path, selection=INCUMBENT, output=output), as_of="2026-01-31")


@pytest.mark.parametrize(
    ("output", "options"),
    [
        ("out/{as_of}", {}),
        ("out/{as_of}", {"run_id": "r", "as_of": "2026-01-31"}),
        ("out/{run_id}", {"run_id": "r"}),
        ("out/{{as_of}}", {"run_id": "r"}),
    ],
)
def test_output_folders_that_can_work(tmp_path, output, options):
    modelrank.run(write_job(tmp_path, candidates(n_models=1), output=output), **options)
    assert len(list(tmp_path.glob("out/*/runs/*/run.json"))) == 1


def test_a_yearly_folder_says_when_it_has_no_incumbents(tmp_path, caplog):
    config = write_job(tmp_path, candidates(n_models=2), selection=INCUMBENT, output="out/{as_of:%Y}")
    warned = []
    for day in ("2025-12-30", "2025-12-31", "2026-01-01"):
        caplog.clear()
        modelrank.run(config, as_of=day)
        warned.append("no incumbents" in caplog.text)
    assert warned == [True, False, True]
