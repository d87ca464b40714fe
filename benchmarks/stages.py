"""Runs the modelrank command, and prints where its time went. Usage: stages.py rank ARGUMENTS..."""

import gc
import json
import os
import sys
import time
from collections import Counter

started = time.perf_counter()
os.environ["OPENBLAS_NUM_THREADS"] = "1"
gc.disable()

import scipy.special  # noqa: E402, F401

from modelrank import api, steps  # noqa: E402, F401
from modelrank.cli import app, formats  # noqa: E402, F401

seconds = Counter({"imports": time.perf_counter() - started})


def timed(step: str, name: str) -> None:
    function = getattr(steps, name)

    def wrapped(*arguments: object) -> object:
        before = time.perf_counter()
        result = function(*arguments)
        seconds[step] += time.perf_counter() - before
        return result

    setattr(steps, name, wrapped)


for step, name in (("catalog", "catalogue"), ("scan", "gather")):
    timed(step, name)
app.app(standalone_mode=False)
seconds["rules, figures, output"] = time.perf_counter() - started - seconds.total()
print(json.dumps(seconds), file=sys.stderr)
