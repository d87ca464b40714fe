"""Prints the tables of docs/performance.md. `make benchmark` runs it."""

import argparse
import json
import logging
import os
import subprocess
import sys
import tempfile
import timeit
from dataclasses import dataclass
from pathlib import Path

import modelrank
from printing import print_header, print_row
from tools import TOOLS, suits
from workloads import M5_SERIES, WORKLOADS, Backtest, Workload

HERE = Path(__file__).parent
MODELRANK = [sys.executable, "-m", "modelrank"]
PROFILED = ("wide", "long", "quantiles", "csv", "columns", "tiny", "shuffled", "segments", "poisson", "files")
# Linux counts a parent's memory in its child's peak, so a small process starts each command.
LAUNCHER = """
import json, os, subprocess, sys, time
started = time.perf_counter()
child = subprocess.Popen(sys.argv[1:], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True)
printed = child.stdout.read()
_, status, usage = os.wait4(child.pid, 0)
print(json.dumps([time.perf_counter() - started, usage.ru_maxrss * 1024 / 1e6, printed]))
sys.exit(os.waitstatus_to_exitcode(status))
"""


@dataclass(frozen=True)
class Cost:
    seconds: float
    megabytes: float

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s, {self.megabytes:,.0f} MB"


def launched(*command: object) -> tuple[Cost, str]:
    answer = subprocess.check_output([sys.executable, "-S", "-c", LAUNCHER, *map(str, command)])
    seconds, megabytes, printed = json.loads(answer)
    return Cost(seconds, megabytes), printed


def of_process(*command: object) -> Cost:
    return launched(*command)[0]


def of_warm_call(tool: str, workload: str, data: Path, repeats: int) -> Cost:
    cost, printed = launched(sys.executable, HERE / "tools.py", tool, workload, data, repeats)
    return Cost(float(printed), cost.megabytes)


def times(cost: Cost, other: Cost) -> str:
    return f"{cost.seconds / other.seconds:.1f}×"


def beside_others(names: list[str], data: Path, repeats: int) -> None:
    print_header("workload", "modelrank", "unchecked", "ratio", "checked join", "utilsforecast")
    for name in names:
        workload = WORKLOADS[name]
        workload.written(data)
        costs = {}
        for tool in TOOLS:
            if suits(tool, workload):
                # The join takes so long that its first call does as well as a warm one.
                costs[tool] = of_warm_call(tool, name, data, 0 if tool == "join" else repeats)
        unchecked = min(costs["polars"], costs.get("duckdb", costs["polars"]), key=lambda cost: cost.seconds)
        ours = costs["modelrank"]
        others = [costs.get(tool, "") for tool in ("join", "utilsforecast")]
        print_row(workload.title, ours, f"{unchecked.seconds:.2f} s", times(ours, unchecked), *others)


def write_job(config: Path, workload: Workload, data: Path) -> Path:
    """The output goes to the folder `out` beside the config."""
    settings = dict(workload.rows.settings)
    columns = settings.pop("columns", {})
    lines = ["[input]", f"residuals = '{workload.written(data)}'", "[columns]"]
    lines += [f"{role} = {json.dumps(names)}" for role, names in columns.items()]
    lines += ["[selection]", *(f"{name} = {json.dumps(value)}" for name, value in settings.items())]
    lines += ["[output]", "dir = 'out'"]
    config.write_text("\n".join(lines))
    return config


def growth(data: Path) -> None:
    """With five forecasters, since ten would pass the limit on candidates."""
    print_header("series", "`run --dry-run`")
    for n_series in (M5_SERIES, 10 * M5_SERIES):
        with tempfile.TemporaryDirectory(dir=data) as scratch:
            config = write_job(Path(scratch, "job.toml"), Workload("", Backtest(n_series, n_candidates=5)), data)
            print_row(f"{n_series:,}", of_process(*MODELRANK, "run", config, "--dry-run"))


def profile(data: Path) -> None:
    one_thread = os.environ | {"POLARS_MAX_THREADS": "1"}
    for place, name in enumerate(PROFILED):
        shares = json.loads(subprocess.check_output([sys.executable, HERE / "stages.py", name, data], env=one_thread))
        if not place:
            print_header("workload", *shares)
        print_row(WORKLOADS[name].title, *(f"{share:.0%}" for share in shares.values()))


def start(data: Path) -> None:
    cars = HERE.parent / "data" / "mtcars" / "residuals.parquet"
    libraries = "import pandera.polars, pyarrow.parquet, rich.table, scipy.special, typer"
    ours = min((of_process(*MODELRANK, "rank", cars) for _ in range(5)), key=lambda cost: cost.seconds)
    bare = min((of_process(sys.executable, "-c", libraries) for _ in range(5)), key=lambda cost: cost.seconds)
    warm = min(timeit.repeat(lambda: modelrank.rank(cars), number=1, repeat=20))
    print_header("`modelrank rank` on mtcars", "importing the libraries alone", "ratio", "a warm `rank`")
    print_row(ours, bare, times(ours, bare), f"{1000 * warm:.0f} ms")


SECTIONS = {"profile": profile, "start": start, "growth": growth}

if __name__ == "__main__":
    logging.disable(logging.WARNING)
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"some of {', '.join([*WORKLOADS, *SECTIONS])}")
    parser.add_argument("--data", type=Path, required=True, help="where the inputs are kept, about 10 GB")
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    names = arguments.names or [*WORKLOADS, *SECTIONS]
    workloads = [name for name in names if name not in SECTIONS]
    if workloads:
        beside_others(workloads, arguments.data.absolute(), arguments.repeats)
    for name in names:
        if name in SECTIONS:
            SECTIONS[name](arguments.data.absolute())
