"""Publishes a pickled Selection, and is killed at its n-th change to the output folder.

Usage: crashing_publisher.py SELECTION FOLDER RUN_ID N [no-exchange]
"""

import os
import pickle
import signal
import sys
from pathlib import Path

from modelrank.publish import durable

selection, folder, run_id, steps_left = pickle.loads(Path(sys.argv[1]).read_bytes()), *sys.argv[2:4], int(sys.argv[4])
CHANGES = {"os.rename", "os.symlink", "os.remove", "os.rmdir", "os.mkdir", "open"}


def die_on_cue(event, arguments):
    global steps_left
    # Flushes open their file too, so this also stops between writing a file and the next step.
    is_read = event == "open" and arguments[1] in ("r", "rb")
    if event in CHANGES and not is_read and str(arguments[0]).startswith(folder):
        steps_left -= 1
        if steps_left == 0:
            os.kill(os.getpid(), signal.SIGKILL)


if "no-exchange" in sys.argv:
    durable.exchange = lambda *_: False
sys.addaudithook(die_on_cue)
selection.publish(folder, run_id=run_id, replace=True)
