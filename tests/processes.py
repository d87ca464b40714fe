"""Real processes that start quickly: each is forked from a server that has done the imports, and nothing else."""

import multiprocessing
import os
import signal
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

from modelrank.core.layout import MANIFEST, RUN_FILES

FORKS = multiprocessing.get_context("forkserver")
FORKS.set_forkserver_preload(["preloaded"])
# The server does not inherit sys.path.
os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [str(Path(__file__).parent), os.environ.get("PYTHONPATH")]))
CHANGES = {"os.rename", "os.symlink", "os.remove", "os.rmdir", "os.mkdir", "open"}


def started(target, *arguments):
    child = FORKS.Process(target=_in_environment, args=(dict(os.environ), target, arguments))
    child.start()
    if hasattr(os, "sched_setaffinity"):
        with suppress(ProcessLookupError):
            os.sched_setaffinity(child.pid, os.sched_getaffinity(0))
    return child


def _in_environment(environment, target, arguments):
    os.environ.clear()
    os.environ.update(environment)
    target(*arguments)


def exit_code(target, *arguments):
    child = started(target, *arguments)
    child.join(180)
    child.kill()
    return child.exitcode


def cli(*arguments, cwd=".", env=None, check=False):
    arguments = [str(argument) for argument in arguments]
    with tempfile.TemporaryDirectory() as folder:
        streams = [Path(folder, name) for name in ("stdout", "stderr")]
        code = exit_code(_command, arguments, Path(cwd).absolute(), dict(env or os.environ), streams)
        stdout, stderr = (path.read_text(encoding="utf-8") for path in streams)
        done = subprocess.CompletedProcess(arguments, code, stdout, stderr)
    assert not (check and code), done.stderr
    return done


def _command(arguments, cwd, environment, streams):
    from modelrank.__main__ import main

    os.chdir(cwd)
    for descriptor, path in enumerate(streams, start=1):
        os.dup2(os.open(path, os.O_WRONLY | os.O_CREAT), descriptor)
    sys.argv = ["modelrank", *arguments]
    _in_environment(environment, main, ())


def is_one_of_many_tables(path):
    """One loop writes a run's tables, so a fault at three of them stands for the rest."""
    name = path.rpartition("/")[2]
    return name in RUN_FILES and name not in ("selection.parquet", "winners.parquet", "predictions.parquet", MANIFEST)


def publish_until_killed(selection, folder, run_id, steps_left, can_exchange):
    """Is killed before its n-th write to S3, or once the folder is in its n-th state."""
    seen = None

    def is_new_state():
        nonlocal seen
        before = seen
        paths = (f"{parent}/{name}" for parent, folders, files in os.walk(folder) for name in folders + files)
        states = ((path, os.lstat(path)) for path in paths if not is_one_of_many_tables(path))
        seen = {(path, status.st_ino, status.st_size) for path, status in states}
        return seen != before

    def die_on_cue(event, arguments):
        nonlocal steps_left
        if event == "ctypes.dlsym" and arguments[1] == "renameat2" and not can_exchange:
            raise AttributeError(arguments[1])  # as on a system without it
        is_put = event == "http.client.send" and bytes(arguments[1][:4]) == b"PUT "
        is_put = is_put and not is_one_of_many_tables(bytes(arguments[1]).split()[1].decode())
        # Flushes open their file too, so this also stops between writing a file and the next step.
        is_in_folder = event in CHANGES and str(arguments[0]).startswith(str(folder))
        if is_put or (is_in_folder and is_new_state()):
            steps_left -= 1
            if steps_left == 0:
                os.kill(os.getpid(), signal.SIGKILL)

    sys.addaudithook(die_on_cue)
    selection.publish(folder, run_id=run_id, replace=True)
