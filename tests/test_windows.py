"""What can be tested of Windows elsewhere: its paths, as PureWindowsPath reads them, and the calls that it lacks."""

import ntpath
import os
import subprocess
import sys
from pathlib import Path, PureWindowsPath

import pytest

import modelrank
from modelrank.core import locations
from modelrank.read.locate.managed import Surroundings
from modelrank.store.request import output_place
from support import assert_same, candidates, put_file

ROWS = candidates()


class WindowsPath(PureWindowsPath):
    def absolute(self):
        return WindowsPath(ntpath.join(r"C:\work", self))


@pytest.fixture
def windows_paths(monkeypatch):
    monkeypatch.setattr(locations, "Path", WindowsPath)


@pytest.fixture
def drive(windows_paths, tmp_path, monkeypatch):
    """A folder named C: in the current one, so that C:/fits leads to real files."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(os.path, "realpath", ntpath.normpath)
    (tmp_path / "C:").mkdir()
    return tmp_path / "C:"


@pytest.mark.parametrize(
    ("given", "plain"),
    [
        (r"C:\my fits\day=1", "C:/my fits/day=1"),
        ("C:/fits\\", "C:/fits"),
        (r"fits\*.parquet", "C:/work/fits/*.parquet"),
        (r"\\server\share\fits", "//server/share/fits"),
        ("file:///D:/my%20fits", "D:/my fits"),
        ("s3://bucket/fits", "s3://bucket/fits"),
    ],
)
def test_a_path_gets_forward_slashes(windows_paths, given, plain):
    assert locations.plain_location(given) == plain


@pytest.mark.parametrize(
    ("logged", "plain"),
    [
        ("file:///C:/fits/p.parquet", "C:/fits/p.parquet"),
        ("file:/C:/fits/p.parquet", "C:/fits/p.parquet"),
        ("file://server/share/p.parquet", "//server/share/p.parquet"),
        (r"C:\warehouse/n/p.parquet", "C:/warehouse/n/p.parquet"),
    ],
)
def test_a_path_from_a_log(windows_paths, logged, plain):
    assert locations.logged_location(logged) == plain


@pytest.mark.parametrize("path", [r"C:\fits", r"C:\fits\*\*.parquet", r"C:\f*", "C:\\"])
def test_folders_give_their_columns(drive, path):
    for (name,), rows in ROWS.group_by("model_id"):
        (drive / f"fits/model_id={name}").mkdir(parents=True)
        rows.drop("model_id").write_parquet(drive / f"fits/model_id={name}/part-0.parquet")
    assert_same(modelrank.rank(path), modelrank.rank(ROWS))


@pytest.mark.parametrize("path", [r"C:\fits", r"C:\fits\day=1"])
def test_a_delta_table_is_recognised(drive, path):
    (drive / "fits/_delta_log").mkdir(parents=True)
    assert Surroundings().delta_root(locations.plain_location(path)) == "C:/fits"


@pytest.mark.parametrize("path", [r"C:\fits\day=1\part-0.parquet", r"C:\fits\*\*.parquet", r"C:\*"])
@pytest.mark.parametrize(("marker", "name"), [("_delta_log", "Delta table"), ("_temporary", "Spark job")])
def test_files_that_may_be_dead_or_too_few_are_refused(drive, path, marker, name):
    put_file(f"{drive}/fits/{marker}/0", b"x")
    put_file(f"{drive}/fits/day=1/part-0.parquet", b"never read")
    with pytest.raises(modelrank.InputError, match=name):
        modelrank.rank(path)


def test_backslashes_between_folders_are_not_refused_in_an_output_folder(windows_paths):
    assert output_place(r"C:\out\fits").path == Path("C:/out/fits")


PROGRAM = """
import os, sys
sys.modules["fcntl"] = None
del os.pread, os.pwrite

import modelrank
from modelrank.steps.rank import Sources, rank_residuals
from modelrank.core.settings import Settings
from modelrank.core.tuning import Tuning
from modelrank.core.workers import Workers

with modelrank.connect("out") as connection:
    print(connection.sql("select model_id from winners").fetchall()[0][0])
selection, _ = rank_residuals(Sources("r.csv"), Settings(), Workers(tuning=Tuning(spool_bytes=0)))
print(selection.winners["model_id"][0])
try:
    selection.publish("new")
except modelrank.PublishError as error:
    print(error)
"""


@pytest.fixture(scope="module")
def without_posix_calls(tmp_path_factory):
    """The winner, and the lines that PROGRAM prints."""
    folder = tmp_path_factory.mktemp("windows")
    ROWS.write_csv(folder / "r.csv")
    selection = modelrank.rank(ROWS)
    selection.publish(folder / "out")
    answer = subprocess.run([sys.executable, "-c", PROGRAM], cwd=folder, capture_output=True, text=True, timeout=120)
    assert answer.returncode == 0, answer.stderr
    return selection.winners["model_id"][0], answer.stdout.splitlines()


def test_connect_needs_no_fcntl(without_posix_calls):
    winner, lines = without_posix_calls
    assert lines[0] == winner


def test_rows_on_disk_need_no_pread(without_posix_calls):
    winner, lines = without_posix_calls
    assert lines[1] == winner


def test_publishing_without_fcntl_is_refused_in_words(without_posix_calls):
    _, lines = without_posix_calls
    assert "Windows" in lines[2]
