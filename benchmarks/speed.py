"""Times whole processes, in turn, and prints Markdown tables. `make benchmark` runs it.

modelrank and the Polars and DuckDB baselines run in --env, which holds only what a user would install.
"""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

import modelrank
from workloads import MAIN, Workload

HERE = Path(__file__).parent
# The same command, with the second pass over the rows left out.
WITHOUT_PAIRS = """
import gc, os
os.environ["OPENBLAS_NUM_THREADS"] = "1"
gc.disable()
from modelrank import __main__, stage
stage.pairs_to_compare = lambda candidates: candidates.clear()
__main__.main()
"""
# Linux counts a parent's memory in its child's peak, so a small process starts each command.
LAUNCHER = """
import os, subprocess, sys, time
started = time.perf_counter()
child = subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
_, status, usage = os.wait4(child.pid, 0)
print(time.perf_counter() - started, usage.ru_maxrss * 1024 / 1e6, os.waitstatus_to_exitcode(status))
"""

Command = list[str | Path]


@dataclass(frozen=True)
class Cost:
    seconds: float
    megabytes: float

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s, {self.megabytes:,.0f} MB"


class Bench:
    def __init__(self, env: Path, data: Path, repeats: int) -> None:
        self.python, self.modelrank, self.data, self.repeats = env / "bin/python", env / "bin/modelrank", data, repeats

    def folder(self, workload: Workload) -> Path:
        folder = self.data / "-".join(str(value) for name, value in vars(workload).items() if name != "title")
        if not (folder / "models.csv").exists():
            workload.write(folder)
        return folder

    def rank(self, workload: Workload) -> Command:
        folder, by = self.folder(workload), ["--by", "region"] * (workload.n_segments > 1)
        return [self.modelrank, "rank", folder / "residuals", "--models", folder / "models.csv", *by]

    def baseline(self, name: str, workload: Workload) -> Command:
        python = sys.executable if name == "pandas" else self.python
        return [
            python,
            HERE / "baselines.py",
            name,
            self.folder(workload) / "residuals",
            *["region"] * (workload.n_segments > 1),
        ]

    def costs(self, *commands: Command, exit_code: int = 0, repeats: int | None = None) -> list[Cost]:
        """Median time and highest peak of each command. They take turns, after one round that warms the caches."""
        rounds = [[once(command, exit_code) for command in commands] for _ in range(1 + (repeats or self.repeats))]
        return [
            Cost(statistics.median(cost.seconds for cost in each), max(cost.megabytes for cost in each))
            for each in zip(*rounds[1:], strict=True)
        ]


def once(command: Command, exit_code: int = 0) -> Cost:
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    seconds, megabytes, code = subprocess.check_output(
        [sys.executable, "-S", "-c", LAUNCHER, *command], env=environment
    ).split()
    if int(code) != exit_code:
        sys.exit(f"Exit code {int(code)} from {' '.join(map(str, command))}")
    return Cost(float(seconds), float(megabytes))


def header(*titles: str) -> None:
    print()
    row(*titles)
    row(*["---"] * len(titles))


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def times(cost: Cost, other: Cost) -> str:
    return f"{cost.seconds / other.seconds:.2f}×"


def against_unchecked(bench: Bench) -> None:
    header("workload", "modelrank", "Polars", "DuckDB", "ratio")
    for workload in [*MAIN.values(), Workload("10,000 files of 1,000 rows", 10_000, 1_000)]:
        ours, *unchecked = bench.costs(
            bench.rank(workload), *(bench.baseline(n, workload) for n in ("polars", "duckdb"))
        )
        row(workload.title, ours, *unchecked, times(ours, min(unchecked, key=lambda cost: cost.seconds)))


def against_others(bench: Bench) -> None:
    header("workload", "pandas and scikit-learn", "checked DuckDB", "floor")
    for workload in MAIN.values():
        baselines = (bench.baseline(name, workload) for name in ("pandas", "checked", "floor"))
        ours, *others = bench.costs(bench.rank(workload), *baselines, repeats=1)
        row(workload.title, *(f"{times(other, ours)}, {other.megabytes:,.0f} MB" for other in others))


def scaling(bench: Bench) -> None:
    header("workload", "a tenth of the candidates", "all", "ratio")
    for workload in (MAIN["files"], MAIN["many"]):
        tenth, whole = bench.costs(
            bench.rank(replace(workload, n_candidates=workload.n_candidates // 10)), bench.rank(workload)
        )
        row(workload.title, tenth, whole, times(whole, tenth))


def refusals(bench: Bench) -> None:
    header("workload", "one candidate lacks a row", "each lacks another row")
    for workload in MAIN.values():
        broken = [replace(workload, broken=kind) for kind in ("one", "all")]
        row(workload.title, *bench.costs(*map(bench.rank, broken), exit_code=3, repeats=1))
        for each in broken:
            shutil.rmtree(bench.folder(each))


def paired(bench: Bench) -> None:
    header("workload, with leverage", "with the paired pass", "without", "ratio", "ratio to leverage switched off")
    for workload in (Workload("10 files of 1M rows", 10, 10**6), MAIN["files"], MAIN["many"]):
        command = bench.rank(replace(workload, has_leverage=True))
        unpaired = [bench.python, "-c", WITHOUT_PAIRS, *command[1:]]
        full, without, off = bench.costs(command, unpaired, [*command, "--column", "leverage="])
        row(workload.title, full, without, times(full, without), times(full, off))


def history(bench: Bench) -> None:
    header("job of 10,000 candidates", "empty folder", "after 365 runs", "ratio")
    for workload in (Workload("one segment", 10_000, 100, 1, True), Workload("1,000 segments", 10, 100, 1_000, True)):
        folder, by = bench.folder(workload), ["region"] * (workload.n_segments > 1)
        with tempfile.TemporaryDirectory(dir=bench.data) as scratch:
            selection = modelrank.rank(folder / "residuals", folder / "models.csv", by=by)
            for day in range(365):
                selection.publish(Path(scratch, "full"), run_id=f"day{day}")
            jobs = []
            for name in ("empty", "full"):
                config = Path(scratch, f"{name}.toml")
                config.write_text(
                    f"[input]\nresiduals = '{folder}/residuals'\nmodels = '{folder}/models.csv'\n"
                    f"[selection]\nby = {by}\n[output]\ndir = '{name}'\n"
                )
                jobs.append(
                    ["sh", "-c", 'rm -rf "$0" && exec "$@"', Path(scratch, "empty"), bench.modelrank, "run", config]
                )
            empty, full = bench.costs(*jobs)
        row(workload.title, empty, full, times(full, empty))


def profile(bench: Bench) -> None:
    for workload in MAIN.values():
        command = [bench.python, HERE / "stages.py", *bench.rank(workload)[1:]]
        runs = [
            json.loads(subprocess.run(command, capture_output=True, check=True).stderr) for _ in range(bench.repeats)
        ]
        medians = {step: statistics.median(run[step] for run in runs) for step in runs[0]}
        if workload is MAIN["files"]:
            header("workload", *medians)
        row(workload.title, *(f"{seconds / sum(medians.values()):.0%}" for seconds in medians.values()))


def start_up(bench: Bench) -> None:
    cars = HERE.parent / "data" / "mtcars"
    ours, bare = bench.costs(
        [bench.modelrank, "rank", cars / "residuals.parquet", "--models", cars / "models.csv"],
        [bench.python, "-c", "import pandera.polars, pyarrow.parquet, rich.table, scipy.special, typer"],
    )
    header("mtcars", "importing the libraries alone", "ratio")
    row(ours, bare, times(ours, bare))


SECTIONS = {
    f.__name__: f for f in (against_unchecked, against_others, scaling, refusals, paired, history, start_up, profile)
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=f"some of {', '.join(SECTIONS)}")
    parser.add_argument("--env", type=Path, required=True, help="a virtual environment with modelrank alone")
    parser.add_argument("--data", type=Path, required=True, help="where the inputs are kept, about 15 GB")
    parser.add_argument("--repeats", type=int, default=7)
    arguments = parser.parse_args()
    bench = Bench(arguments.env.absolute(), arguments.data.absolute(), arguments.repeats)
    for section in arguments.sections or SECTIONS:
        SECTIONS[section](bench)
