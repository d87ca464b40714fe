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

import polars as pl

import modelrank
from workloads import MAIN, Workload

HERE = Path(__file__).parent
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
        options = [
            *["region"] * (workload.n_segments > 1),
            *["--leverage"] * workload.has_leverage,
            *["--poisson"] * workload.is_poisson,
        ]
        return [self.python, HERE / "baselines.py", name, self.folder(workload) / "residuals", *options]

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
    for workload in MAIN.values():
        ours, *unchecked = bench.costs(
            bench.rank(workload), *(bench.baseline(n, workload) for n in ("polars", "duckdb"))
        )
        row(workload.title, ours, *unchecked, times(ours, min(unchecked, key=lambda cost: cost.seconds)))


def against_checked(bench: Bench) -> None:
    header("workload", "modelrank", "DuckDB with checks", "ratio")
    ours, checked = bench.costs(bench.rank(MAIN["files"]), bench.baseline("checked", MAIN["files"]), repeats=1)
    row(MAIN["files"].title, ours, checked, times(ours, checked))


def scaling(bench: Bench) -> None:
    header("workload", "a tenth of the candidates", "all", "ratio")
    for workload in (MAIN["files"], MAIN["many"]):
        tenth, whole = bench.costs(
            bench.rank(replace(workload, n_candidates=workload.n_candidates // 10)), bench.rank(workload)
        )
        row(workload.title, tenth, whole, times(whole, tenth))


def refusals(bench: Bench) -> None:
    header("workload", "one candidate lacks a row", "each lacks another row")
    for workload in (MAIN["files"], MAIN["segments"]):
        broken = [replace(workload, broken=kind) for kind in ("one", "all")]
        row(workload.title, *bench.costs(*map(bench.rank, broken), exit_code=3, repeats=1))
        for each in broken:
            shutil.rmtree(bench.folder(each))


def other_inputs(bench: Bench) -> None:
    header("input", "30M rows", "a third of them")
    folders = [bench.folder(Workload("", n_files, 10**6)) for n_files in (30, 10)]
    for kind, source in (
        ("LazyFrame", "polars.scan_parquet(files)"),
        ("DuckDB relation", "duckdb.read_parquet(files)"),
    ):
        script = f"import sys, duckdb, polars, modelrank; files = sys.argv[1]; modelrank.rank({source}, sys.argv[2])"
        commands = ([bench.python, "-c", script, f"{each}/residuals/*", each / "models.csv"] for each in folders)
        row(kind, *bench.costs(*commands, repeats=1))
    for folder in folders:
        pl.scan_parquet(folder / "residuals").sink_csv(folder / "residuals.csv")
    commands = ([bench.modelrank, "rank", each / "residuals.csv", "--models", each / "models.csv"] for each in folders)
    row(f"CSV of {(folders[0] / 'residuals.csv').stat().st_size / 1e9:.1f} GB", *bench.costs(*commands, repeats=1))


def other_tables(bench: Bench) -> None:
    header("4 candidates of 5M rows, with leverage", "modelrank", "ratio")
    folder, row_id = bench.folder(Workload("", 4, 5 * 10**6, has_leverage=True)), pl.col("row_id")
    changes = {
        "row numbers": row_id,
        "text ids with a serial number": pl.format("POL-{}", row_id).alias("row_id"),
        "hashes as ids": pl.format("{}h", row_id.hash().cast(pl.String).str.zfill(20)).alias("row_id"),
        "`fitted` rounded to 2 decimals": pl.col("fitted").round(2),
    }
    with tempfile.TemporaryDirectory(dir=bench.data) as scratch:
        paths = [Path(scratch, f"{number}.parquet") for number in range(len(changes))]
        for path, change in zip(paths, changes.values(), strict=True):
            pl.read_parquet(folder / "residuals").with_columns(change).write_parquet(path)
        costs = bench.costs(*([bench.modelrank, "rank", path] for path in paths), repeats=3)
    for title, cost in zip(changes, costs, strict=True):
        row(title, cost, times(cost, costs[0]))


def audit(bench: Bench) -> None:
    """A dry run takes no fingerprints and no aggregates for the report, and writes nothing."""
    header("workload", "a job", "its dry run", "ratio")
    for workload in (MAIN["files"], MAIN["tall"]):
        with tempfile.TemporaryDirectory(dir=bench.data) as scratch:
            command = [bench.modelrank, "run", write_job(Path(scratch, "job.toml"), bench.folder(workload), [])]
            whole, dry = bench.costs(command, [*command, "--dry-run"])
        row(workload.title, whole, dry, times(whole, dry))


def write_job(config: Path, folder: Path, by: list[str]) -> Path:
    config.write_text(
        f"[input]\nresiduals = '{folder}/residuals'\nmodels = '{folder}/models.csv'\n"
        f"[selection]\nby = {by}\n[output]\ndir = '{config.stem}'\n"
    )
    return config


def history(bench: Bench) -> None:
    header("job of 10,000 candidates", "empty folder", "after 365 runs", "ratio")
    for workload in (Workload("1,000 segments", 10, 100, 1_000, True),):
        folder, by = bench.folder(workload), ["region"] * (workload.n_segments > 1)
        with tempfile.TemporaryDirectory(dir=bench.data) as scratch:
            selection = modelrank.rank(folder / "residuals", folder / "models.csv", by=by)
            for day in range(365):
                selection.publish(Path(scratch, "full"), run_id=f"day{day}")
            jobs = []
            for name in ("empty", "full"):
                config = write_job(Path(scratch, f"{name}.toml"), folder, by)
                jobs.append(
                    ["sh", "-c", 'rm -rf "$0" && exec "$@"', Path(scratch, "empty"), bench.modelrank, "run", config]
                )
            empty, full = bench.costs(*jobs)
        row(workload.title, empty, full, times(full, empty))


def profile(bench: Bench) -> None:
    for workload in MAIN.values():
        command = [bench.python, HERE / "stages.py", *bench.rank(workload)[1:]]
        runs = [json.loads(subprocess.run(command, capture_output=True, check=True).stderr) for _ in range(3)]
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
    f.__name__: f
    for f in (
        against_unchecked,
        against_checked,
        scaling,
        refusals,
        other_inputs,
        other_tables,
        audit,
        history,
        start_up,
        profile,
    )
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=f"some of {', '.join(SECTIONS)}")
    parser.add_argument("--env", type=Path, required=True, help="a virtual environment with modelrank alone")
    parser.add_argument("--data", type=Path, required=True, help="where the inputs are kept, about 15 GB")
    parser.add_argument("--repeats", type=int, default=5)
    arguments = parser.parse_args()
    bench = Bench(arguments.env.absolute(), arguments.data.absolute(), arguments.repeats)
    for section in arguments.sections or SECTIONS:
        SECTIONS[section](bench)
