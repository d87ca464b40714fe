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
from modelrank.cli.query import answer as sql_answer
from modelrank.store.views import view_names
from processes import cli
from support import MODELRANK, candidates, fit, installed_cli, query, without

CLEAN = candidates()
BROKEN = without(CLEAN, "m1", 3)
ODD_NAMES = {"m0": "=1+1", "m1": "[red]x\x1b[2J", "m2": "@a"}
ODDLY_NAMED = CLEAN.with_columns(pl.col("model_id").replace(ODD_NAMES))


def rank(tmp_path, frame, *options):
    frame.write_parquet(tmp_path / "r.parquet")
    return cli("rank", tmp_path / "r.parquet", *options, env=os.environ | {"COLUMNS": "80"})


@pytest.fixture(scope="module")
def with_a_perfect_fit():
    """Its F is infinite, and so is its name."""
    perfect = CLEAN.filter(model_id="m1").with_columns(model_id=pl.lit("Infinity"), fitted="y")
    return pl.concat([CLEAN, perfect])


@pytest.fixture(scope="module")
def as_json(with_a_perfect_fit, tmp_path_factory):
    return rank(tmp_path_factory.mktemp("json"), with_a_perfect_fit, "--format", "json")


def test_json_is_the_whole_unrounded_table(with_a_perfect_fit, as_json):
    assert json.loads(as_json.stdout, parse_constant=pytest.fail) == modelrank.rank(with_a_perfect_fit).table.to_dicts()


def test_json_holds_infinity(as_json):
    assert json.loads(as_json.stdout, parse_constant=pytest.fail)[0]["f_stat"] == math.inf


def test_a_clean_ranking_logs_nothing(as_json):
    assert as_json.stderr == ""


def test_csv_is_the_whole_unrounded_table(with_a_perfect_fit, tmp_path):
    expected = modelrank.rank(with_a_perfect_fit).table.with_columns(pl.col("terms", "flags").list.join(";"))
    printed = rank(tmp_path, with_a_perfect_fit, "--format", "csv").stdout
    assert pl.read_csv(printed.encode(), schema_overrides=expected.schema).equals(expected)


def test_columns_map_switch_off_and_combine(tmp_path):
    frame = CLEAN.rename({"y": "cost"}).with_columns(weight=70.0, year=2026)
    mappings = ("y=cost", "sample_weight=", "model_id=model_id", "model_id=year")
    answer = rank(tmp_path, frame, "--format=json", *(f"--column={mapping}" for mapping in mappings))
    assert {row["model_id"] for row in json.loads(answer.stdout)} == {f"m{p}/2026" for p in range(4)}


@pytest.fixture(scope="module")
def of_summaries(tmp_path_factory):
    path = tmp_path_factory.mktemp("summaries") / "s.csv"
    path.write_text("model_id,n,n_predictors,rss,tss\nA,40,2,720,1200\nB,40,4,650,1200\n")
    return cli("rank", "--summaries", path).stdout


def test_summaries_get_a_verdict(of_summaries):
    assert "B wins on adjusted R² (0.3964), 0.0289 ahead of A." in of_summaries


def test_summaries_are_called_unverified(of_summaries):
    assert "rows_unverified: it is ranked from a summary" in of_summaries


@pytest.fixture(scope="module", params=[(), ("--by", "area")], ids=str)
def of_thousands(request, tmp_path_factory):
    """The lines for 4,000 candidates."""
    frame = CLEAN.join(pl.DataFrame({"copy": range(1000)}), how="cross").with_columns(
        model_id=pl.format("{}_with_a_rather_long_descriptive_name_{}", "model_id", "copy"),
        area=pl.col("copy") % 100,
    )
    return rank(tmp_path_factory.mktemp("thousands"), frame, *request.param).stdout.splitlines()


def test_thousands_of_candidates_stay_short(of_thousands):
    assert len(of_thousands) < 45


def test_thousands_of_candidates_stay_narrow(of_thousands):
    assert max(map(len, of_thousands)) <= 80


def test_a_flag_that_is_shown_is_explained(of_thousands):
    assert any(line.startswith("tied: another has the same score") for line in of_thousands)


def test_what_is_left_out_is_counted(of_thousands):
    assert any(line.startswith(("3,988 more candidates", "88 more segments")) for line in of_thousands)


@pytest.fixture(scope="module")
def of_a_doubtful_winner(tmp_path_factory):
    """Only the candidate `sound` predicts its test rows."""
    others = CLEAN.filter(pl.col("model_id") != "m2")
    sound = CLEAN.filter(model_id="m1").with_columns(model_id=pl.lit("sound"))
    train = pl.concat([others, sound]).with_columns(split=pl.lit("train"))
    test = pl.concat([others.with_columns(fitted=9.0), sound]).with_columns(split=pl.lit("test"))
    answer = rank(tmp_path_factory.mktemp("doubtful"), pl.concat([train, test]), "--rank-by", "adj_r2")
    return " ".join(answer.stdout.split())


@pytest.mark.parametrize(
    "words",
    [
        "sound has the lowest hold-out squared error; every other candidate is clearly worse.",
        "Warning: m3 is selected, but ruled out",
        "Warning: m3 is selected, but overfit",
    ],
)
def test_a_doubtful_winner_gets_warnings(of_a_doubtful_winner, words):
    assert words in of_a_doubtful_winner


def test_names_stay_text_in_a_ranking(tmp_path):
    assert "[red]x\\x1b[2J" in rank(tmp_path, ODDLY_NAMED).stdout


def test_names_stay_text_in_an_error(tmp_path):
    assert "[red]x\\x1b[2J" in rank(tmp_path, without(ODDLY_NAMED, ODD_NAMES["m1"], 1)).stderr


def test_names_stay_text_in_spreadsheets(tmp_path):
    rows = csv.DictReader(io.StringIO(rank(tmp_path, ODDLY_NAMED, "--format", "csv").stdout))
    assert {"'=1+1", "'@a"} < {row["model_id"] for row in rows}


def test_the_violations_of_a_refusal_are_saved(tmp_path):
    rank(tmp_path, BROKEN, "--violations", tmp_path / "v.csv")
    assert pl.read_csv(tmp_path / "v.csv")["model_id", "rule", "examples"].rows() == [("m1", "missing_rows", 3)]


def test_violations_overwrite_only_earlier_violations(tmp_path):
    targets = ("v.csv", "v.csv", "r.parquet")
    assert [rank(tmp_path, BROKEN, "--violations", tmp_path / name).returncode for name in targets] == [3, 3, 2]


def test_exclusions_are_logged(tmp_path):
    assert "Excluded m1 (missing_rows at 3)" in rank(tmp_path, BROKEN, "--on-violation", "exclude").stderr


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
def test_a_failure_is_an_error_with_its_exit_code(tmp_path, arguments, code):
    answer = cli(*arguments, cwd=tmp_path)
    assert (answer.returncode, answer.stdout, answer.stderr[:7]) == (code, "", "Error: ")


@pytest.fixture(scope="module")
def on_a_terminal(tmp_path_factory):
    """What a ranking shows on a terminal, and what it sends down a pipe."""
    folder = tmp_path_factory.mktemp("terminal")
    fit("m", CLEAN["y"].to_numpy(), CLEAN["fitted"].to_numpy()).write_parquet(folder / "r.parquet")
    screen, terminal = pty.openpty()
    command = [MODELRANK, "rank", folder, "--format", "json"]
    piped = subprocess.check_output(command, stderr=terminal, env=os.environ | {"TERM": "xterm"}, timeout=60)
    shown = os.read(screen, 65536)
    os.close(screen)
    os.close(terminal)
    return {"shown": shown, "piped": piped}


def test_progress_shows_on_a_terminal(on_a_terminal):
    assert b"Reading tables" in on_a_terminal["shown"]


def test_progress_stays_out_of_the_result(on_a_terminal):
    assert json.loads(on_a_terminal["piped"])[0]["model_id"] == "m"


def test_any_number_of_threads_gives_the_same_bytes(tmp_path, every_core):
    candidates(n=400_000, weighted=True, n_models=6).write_parquet(tmp_path / "r.parquet")
    answers = set()
    for threads in ("1", "2", "7"):
        environment = os.environ | {"POLARS_MAX_THREADS": threads}
        answers.add(installed_cli("rank", tmp_path, "--format", "json", env=environment, check=True).stdout)
    assert len(answers) == 1


def test_a_deeply_nested_config_is_a_wrong_config(tmp_path):
    (tmp_path / "job.toml").write_text("a = " + "[" * 5000 + "]" * 5000)
    assert cli("run", tmp_path / "job.toml").returncode == 2


@pytest.fixture(scope="module")
def output(tmp_path_factory):
    folder = tmp_path_factory.mktemp("output")
    modelrank.rank(CLEAN).publish(folder, as_of="2026-01-01")
    return folder


# SQL, and the value that JSON must give for it.
VALUES = {
    "max(as_of)": "2026-01-01T00:00:00+00:00",
    "max(as_of)::date": "2026-01-01",
    "timestamp '2026-01-01 10:00:00.12'": "2026-01-01T10:00:00.120000",
    "sum(n)": 160,
    "interval 1 day": "1 day",
    "1.5": 1.5,
    "[1, 2]": [1, 2],
    "'infinity'::date": "infinity",
    "'-infinity'::timestamptz": "-infinity",
    "date '20000-01-01'": "20000-01-01",
    "time '24:00'": "24:00:00",
    "map {'a': 1}": {"a": 1},
    "[{'at': 'infinity'::timestamp}]": [{"at": "infinity"}],
    "union_value(n := 2)": "2",
    "170141183460469231731687303715884105727": 2**127 - 1,
    "340282366920938463463374607431768211455::uhugeint": str(2**128 - 1),
    "null": None,
}


@pytest.fixture(scope="module")
def values_as_json(output):
    columns = ", ".join(f'{sql} as "{sql}"' for sql in VALUES)
    (row,) = json.loads(cli("sql", output, f"select {columns} from selection", "--format", "JSON", check=True).stdout)
    return row


@pytest.mark.parametrize("sql", VALUES)
def test_sql_prints_values_as_json(values_as_json, sql):
    assert values_as_json[sql] == VALUES[sql]


@pytest.mark.parametrize("view", view_names())
def test_a_view_that_is_loaded_alone_is_as_among_all(output, view):
    assert sql_answer(output, f"from {view.upper()}").height == len(query(output, f"from {view}"))


@pytest.mark.parametrize(
    "sql", ["SHOW TABLES", "describe", "attach ':memory:' as c; copy from database memory to c; use c; show tables"]
)
def test_sql_on_the_whole_database_sees_every_view(output, sql):
    assert set(sql_answer(output, sql)["name"]) >= set(view_names())


def test_sql_keeps_columns_of_one_name_apart(output):
    assert json.loads(cli("sql", output, "select 1 as v, 2 as v", "--format", "json").stdout) == [{"v": 1, "v_1": 2}]


def test_sql_prints_a_list_of_numbers_in_one_csv_cell(output):
    assert cli("sql", output, "select [1, 2] as l", "--format", "csv").stdout == 'l\n"[1, 2]"\n'


def test_sql_fits_a_wide_view_to_the_terminal(output):
    assert max(map(len, cli("sql", output, "from winners").stdout.splitlines())) <= 80


@pytest.fixture(scope="module")
def of_an_unknown_view(output):
    return cli("sql", output, "from winers")


def test_an_unknown_view_is_wrong_usage(of_an_unknown_view):
    assert of_an_unknown_view.returncode == 2


def test_an_unknown_view_is_answered_with_the_known_ones(of_an_unknown_view):
    assert "criteria_winners" in of_an_unknown_view.stderr


@pytest.mark.parametrize("output_format", ["table", "csv", "json"])
def test_sql_prints_every_type_of_duckdb(output, output_format):
    answer = cli("sql", output, "from test_all_types()", "--format", output_format, check=True)
    assert str(-(2**127)) in answer.stdout
