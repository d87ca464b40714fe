"""Where the processor's time goes in one workload, on one thread. Usage: stages.py WORKLOAD DATA"""

import cProfile
import json
import logging
import pstats
import sys
from contextlib import contextmanager
from pathlib import Path

from modelrank.core.settings import settings_from
from modelrank.core.workers import Workers
from modelrank.steps.rank import Sources, rank_residuals
from tools import given
from workloads import WORKLOADS

# The functions of each stage, by file and name. None of them calls another.
STAGES = {
    "decoding": ["binding.py read", "parquet.py __init__", "frames.py load", "text.py load"],
    "matching": [
        "matched.py _find",
        "matched.py _values_to_compare",
        "reference.py values_at",
        "reference.py is_copied_by",
        "coverage.py mark",
        "keys.py __init__",
    ],
    "sums": [
        "row_columns.py select",
        "totals.py add_terms",
        "blocks.py add_terms",
        "worst_rows.py add",
        "cuts.py cuts_of",
    ],
    "fingerprints": ["fingerprints.py of_files", "fingerprints.py of_rows"],
    "candidates": [
        "enforce.py check_declarations",
        "enforce.py enforce",
        "select.py findings_of",
        "select.py select",
        "catalog.py _numbers_of",
        "catalog.py _grouped",
        "groups.py groups_to_read",
        "shares.py shares",
        "vote.py guess_stands",
        "second_looks.py _off_scale",
    ],
}


class ThisThread(Workers):
    """The profiler sees no other."""

    @contextmanager
    def started(self, step, work, tasks, reference_rows=1):
        yield map(work, tasks)


def shares(name: str, data: Path) -> dict[str, float]:
    workload = WORKLOADS[name]
    source = given(workload.written(data), workload.given_as)
    settings = settings_from(**workload.rows.settings)
    rank_residuals(Sources(source), settings, ThisThread())
    with cProfile.Profile() as profile:
        rank_residuals(Sources(source), settings, ThisThread(), with_fingerprints=True)
    stats = pstats.Stats(profile)
    seconds = {}
    for (path, _, function), (*_, with_callees, _) in stats.stats.items():
        key = f"{Path(path).name} {function}"
        if "modelrank" in Path(path).parts[-4:]:
            seconds[key] = max(with_callees, seconds.get(key, 0))
    found = {stage: sum(seconds.get(key, 0) for key in keys) / stats.total_tt for stage, keys in STAGES.items()}
    return found | {"the rest": 1 - sum(found.values())}


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    print(json.dumps(shares(sys.argv[1], Path(sys.argv[2]))))
