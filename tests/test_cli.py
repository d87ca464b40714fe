"""The command line, as a real process."""

import csv
import io
import json
import math
import os
import pty
import subprocess

import polars as pl
import pytest

import modelrank
from processes import cli
from support import MODELRANK, candidates, fit, installed_cli, without

CLEAN = candidates()


def rank(tmp_path, frame, *options):
    frame.write_parquet(tmp_path / "r.parquet")
    return cli("rank", tmp_path / "r.parquet", *options, env=os.environ | {"COLUMNS": "80"})


def test_json_and_csv_are_the_whole_unrounded_table(tmp_path):
    frame = pl.concat([CLEAN, CLEAN.filter(model_id="m1").with_columns(model_id=pl.lit("Infinity"), fitted="y")])
    table = modelrank.rank(frame).table
    as_json = rank(tmp_path, frame, "--format", "json")
    assert json.loads(as_json.stdout, parse_constant=pytest.fail) == table.to_dicts()
    assert (as_json.stderr, table["f_stat"][0]) == ("", math.inf)
    as_csv = pl.read_csv(rank(tmp_path, frame, "--format", "csv").stdout.encode())
    assert as_csv.columns == table.columns
    assert as_csv["rss", "aic", "f_pvalue"].equals(table["rss", "aic", "f_pvalue"])


def test_columns_map_switch_off_and_combine(tmp_path):
    frame = CLEAN.rename({"y": "cost"}).with_columns(weight=70.0, year=2026)
    mappings = ("y=cost", "sample_weight=", "model_id=model_id", "model_id=year")
    answer = rank(tmp_path, frame, "--format=json", *(f"--column={mapping}" for mapping in mappings))
    assert {row["model_id"] for row in json.loads(answer.stdout)} == {f"m{p}/2026" for p in range(4)}


def test_summaries(tmp_path):
    (tmp_path / "s.csv").write_text("model_id,n,n_predictors,rss,tss\nA,40,2,720,1200\nB,40,4,650,1200\n")
    shown = cli("rank", "--summaries", tmp_path / "s.csv").stdout
    assert "B wins on adjusted R² (0.3964), 0.0289 ahead of A." in shown
    assert "rows_unverified: it is ranked from a summary" in shown


@pytest.mark.parametrize("options", [(), ("--by", "area")])
def test_thousands_of_candidates_stay_short_and_narrow(tmp_path, options):
    copies = pl.DataFrame({"copy": range(1000)})
    frame = CLEAN.join(copies, how="cross").with_columns(
        model_id=pl.format("{}_with_a_rather_long_descriptive_name_{}", "model_id", "copy"), area=pl.col("copy") % 100
    )
    lines = rank(tmp_path, frame, *options).stdout.splitlines()
    assert len(lines) < 45
    assert max(map(len, lines)) <= 80
    assert any(line.startswith("tied: another has the same score") for line in lines)
    assert any(line.startswith(("3,988 more candidates", "88 more segments")) for line in lines)


def test_a_doubtful_winner_gets_warnings(tmp_path):
    wild = CLEAN.with_columns(split=pl.lit("test"), fitted=pl.when(model_id="m2").then("fitted").otherwise(9.0))
    frame = pl.concat([CLEAN.with_columns(split=pl.lit("train")), wild]).filter(pl.col("model_id") != "m2")
    sound = CLEAN.filter(model_id="m1").with_columns(model_id=pl.lit("sound"))
    frame = pl.concat([frame, *(sound.with_columns(split=pl.lit(split)) for split in ("train", "test"))])
    shown = " ".join(rank(tmp_path, frame, "--rank-by", "adj_r2").stdout.split())
    assert "sound has the lowest hold-out error; every other candidate is clearly worse." in shown
    assert "Warning: m3 is selected, but ruled out" in shown
    assert "Warning: m3 is selected, but overfit" in shown


def test_names_stay_text_in_terminals_and_spreadsheets(tmp_path):
    names = {"m0": "=1+1", "m1": "[red]x\x1b[2J", "m2": "@a"}
    frame = CLEAN.with_columns(pl.col("model_id").replace(names))
    assert "[red]x\\x1b[2J" in rank(tmp_path, frame).stdout
    assert "[red]x\\x1b[2J" in rank(tmp_path, without(frame, names["m1"], 1)).stderr
    ids = {row["model_id"] for row in csv.DictReader(io.StringIO(rank(tmp_path, frame, "--format", "csv").stdout))}
    assert {"'=1+1", "'@a"} < ids


def test_violations_are_logged_and_can_be_saved(tmp_path):
    broken = without(CLEAN, "m1", 3)
    targets = ("v.csv", "v.csv", "r.parquet")
    assert [rank(tmp_path, broken, "--violations", tmp_path / name).returncode for name in targets] == [3, 3, 2]
    assert pl.read_csv(tmp_path / "v.csv")["model_id", "rule", "examples"].rows() == [("m1", "missing_rows", 3)]
    assert "Excluded m1 (missing_rows at 3)" in rank(tmp_path, broken, "--on-violation", "exclude").stderr


@pytest.mark.parametrize(
    ("arguments", "code"),
    [
        (["rank", "absent.parquet"], 4),
        (["rank", "x", "--column", "y"], 2),
        (["rank", "x", "--on-violation", "ignore"], 2),
        (["rank", "https://example.invalid/x.parquet"], 2),
        (["run", "absent.toml"], 2),
        (["sql", ".", "from winners"], 4),
        (["report", "."], 4),
    ],
    ids=str,
)
def test_exit_codes(tmp_path, arguments, code):
    answer = cli(*arguments, cwd=tmp_path)
    assert (answer.returncode, answer.stdout, answer.stderr.startswith("Error: ")) == (code, "", True)


def test_sql(tmp_path):
    modelrank.rank(CLEAN).publish(tmp_path, as_of="2026-01-01")
    odd_types = "select as_of, sum(n) as n, interval 1 day as wait, 1.5 as d, [1, 2] as l from selection group by as_of"
    assert json.loads(cli("sql", tmp_path, odd_types, "--format", "json").stdout) == [
        {"as_of": "2026-01-01T00:00:00+00:00", "n": 160, "wait": "1 day", "d": 1.5, "l": [1, 2]}
    ]
    assert '"[1, 2]"' in cli("sql", tmp_path, odd_types, "--format", "csv").stdout
    assert max(map(len, cli("sql", tmp_path, "from winners").stdout.splitlines())) <= 80
    mistake = cli("sql", tmp_path, "from winers")
    assert (mistake.returncode, "criteria_winners" in mistake.stderr) == (2, True)


def test_progress_shows_on_a_terminal(tmp_path):
    fit("m", CLEAN["y"].to_numpy(), CLEAN["fitted"].to_numpy()).write_parquet(tmp_path / "r.parquet")
    screen, terminal = pty.openpty()
    command = [MODELRANK, "rank", tmp_path, "--format", "json"]
    answer = subprocess.run(
        command, stdout=subprocess.PIPE, stderr=terminal, env=os.environ | {"TERM": "xterm"}, timeout=60
    )
    assert b"Reading tables" in os.read(screen, 65536)
    assert json.loads(answer.stdout)[0]["model_id"] == "m"
    os.close(screen), os.close(terminal)


def test_any_number_of_threads_gives_the_same_bytes(tmp_path, every_core):
    candidates(n=400_000, weighted=True, n_models=6).write_parquet(tmp_path / "r.parquet")
    answers = {
        installed_cli(
            "rank", tmp_path, "--format", "json", env=os.environ | {"POLARS_MAX_THREADS": threads}, check=True
        ).stdout
        for threads in ("1", "2", "7")
    }
    assert len(answers) == 1


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ("'infinity'::date", "infinity"),
        ("'-infinity'::timestamptz", "-infinity"),
        ("date '20000-01-01'", "20000-01-01"),
        ("map {'a': 1}", {"a": 1}),
        ("[{'at': 'infinity'::timestamp}]", [{"at": "infinity"}]),
        ("union_value(n := 2)", "2"),
        ("170141183460469231731687303715884105727", 2**127 - 1),
        ("340282366920938463463374607431768211455::uhugeint", 2**128 - 1),
        ("null", None),
    ],
)
def test_sql_prints_odd_values(tmp_path, value, expected):
    modelrank.rank(CLEAN).publish(tmp_path)
    assert json.loads(cli("sql", tmp_path, f"select {value} as v, 1 as v", "--format", "JSON").stdout) == [
        {"v": expected, "v_1": 1}
    ]


@pytest.mark.parametrize("output_format", ["table", "csv", "json"])
def test_sql_prints_every_type_of_duckdb(tmp_path, output_format):
    modelrank.rank(CLEAN).publish(tmp_path)
    answer = cli("sql", tmp_path, "from test_all_types()", "--format", output_format)
    assert (answer.returncode, answer.stderr, "-170141183460469231731687303715884105728" in answer.stdout) == (
        0,
        "",
        True,
    )


def test_a_deeply_nested_config(tmp_path):
    (tmp_path / "job.toml").write_text("a = " + "[" * 5000 + "]" * 5000)
    answer = cli("run", tmp_path / "job.toml")
    assert (answer.returncode, "Traceback" in answer.stderr) == (2, False)
