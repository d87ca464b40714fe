"""Which candidates and rows the diagnostics cover, and how they reach jobs, views and the terminal."""

import duckdb
import numpy as np
import polars as pl
import pytest
from pytest import approx

import modelrank
from processes import cli
from support import candidates, contents, query, write_job

SETTINGS = "out_of_sample = true\nslices = 'half'"


def forecasts(order="abcde"):
    """The candidates rank in this order."""
    y = np.arange(40.0)
    shared = pl.DataFrame({"row_id": range(40), "y": y, "half": ["early"] * 20 + ["late"] * 20})
    return pl.concat(
        shared.with_columns(model_id=pl.lit(name), fitted=y + miss) for miss, name in enumerate(order, start=1)
    )


def held(model_id):
    return pl.DataFrame({"segment": [""], "model_id": [model_id]})


def with_gini(selection):
    return "".join(selection.table.drop_nulls("gini")["model_id"])


def rivals(output):
    return query(output, "select distinct model_id, rival_id from double_lift")


@pytest.mark.parametrize(
    ("options", "leaders", "rival"),
    [
        ({}, "ab", "b"),
        ({"pin": "c"}, "ac", "a"),
        ({"baseline": "e"}, "abe", "e"),
        ({"baseline": "e", "incumbents": held("d")}, "abde", "d"),
        ({"baseline": "e", "incumbents": held("a")}, "abe", "e"),
        ({"baseline": "a", "incumbents": held("gone")}, "ab", "b"),
    ],
)
def test_the_leaders_and_the_rival(options, leaders, rival):
    result = modelrank.rank(forecasts(), out_of_sample=True, diagnose=True, **options)
    assert (with_gini(result), set(result.double_lift["rival_id"])) == (leaders, {rival})


def test_the_choice_is_set_against_each_other_leader():
    settings = {"out_of_sample": True, "diagnose": True, "baseline": "e", "incumbents": held("d")}
    others = modelrank.rank(forecasts(), **settings).diagnostic("challenger_lift")
    as_the_rival = modelrank.rank(forecasts(), out_of_sample=True, diagnose=True).double_lift
    assert set(others["rival_id"]) == {"b", "e"}
    assert others.filter(rival_id="b").equals(as_the_rival)


def test_an_incumbent_that_is_spelled_in_another_way_is_the_rival():
    result = modelrank.rank(forecasts("1234"), out_of_sample=True, diagnose=True, incumbents=held("4.0"))
    assert set(result.double_lift["rival_id"]) == {"4"}


def test_an_excluded_incumbent_is_no_leader():
    frame = forecasts().head(-1)
    result = modelrank.rank(frame, out_of_sample=True, diagnose=True, on_violation="exclude", incumbents=held("e"))
    assert with_gini(result) == "ab"


def test_rank_makes_no_diagnostics_unless_asked():
    result = modelrank.rank(forecasts(), out_of_sample=True)
    assert (with_gini(result), result.lift.height) == ("", 0)


def test_each_segment_uses_its_test_rows_if_it_has_any():
    training = candidates(n=40).with_columns(split=pl.lit("train"))
    test = candidates(n=10).with_columns(pl.col("row_id") + 40, split=pl.lit("test"))
    tested = pl.concat([training, test]).with_columns(area=pl.lit("tested"))
    frame = pl.concat([tested, training.with_columns(area=pl.lit("untested"))])
    lift = modelrank.rank(frame, by="area", rank_by="aic", pin="m2", diagnose=True).lift.filter(model_id="m2")
    assert dict(lift.group_by("segment").agg(pl.sum("n_rows")).rows()) == {"area=tested": 10, "area=untested": 40}


def test_require_cannot_read_gini():
    with pytest.raises(modelrank.ConfigError, match="Gini may play no part in the choice"):
        modelrank.rank(forecasts(), out_of_sample=True, diagnose=True, require="Gini > 0.3")


def run_night(folder, order, day, selection=SETTINGS, **options):
    config = write_job(folder, forecasts(order), selection)
    return modelrank.run(config, run_id=f"day {day}", as_of=f"2026-01-{day:02}", **options)


@pytest.fixture
def nights(tmp_path):
    """The choice was e, and is now a."""
    run_night(tmp_path, "edcba", 1)
    run_night(tmp_path, "abcde", 5)
    return tmp_path


def test_a_job_sets_its_choice_against_the_one_before(nights):
    assert rivals(nights / "out") == [("a", "e")]


def test_a_backfill_meets_the_choice_of_its_own_time(nights):
    assert set(run_night(nights, "cbade", 3).double_lift["rival_id"]) == {"e"}


def test_a_retry_is_recognised_after_a_backfill_has_changed_its_incumbent(nights):
    run_night(nights, "cbade", 3)
    before = contents(str(nights / "out" / "runs"))
    run_night(nights, "abcde", 5)
    assert contents(str(nights / "out" / "runs")) == before


def test_a_dry_run_of_a_published_run_passes_without_diagnostics(nights):
    assert with_gini(run_night(nights, "abcde", 5, dry_run=True)) == ""


def test_replacing_a_run_with_itself_changes_nothing(nights):
    before = contents(str(nights / "out" / "runs"))
    run_night(nights, "abcde", 5, replace=True)
    assert contents(str(nights / "out" / "runs")) == before


def test_replacing_a_run_stores_other_slices(nights):
    run_night(nights, "abcde", 5, SETTINGS.replace("half", "y"), replace=True)
    assert query(nights / "out", "select distinct slice from slices") == [("y",)]


def test_the_database_has_the_diagnostics(nights):
    with duckdb.connect(nights / "out" / "selection.duckdb", read_only=True) as connection:
        found = connection.sql("select level, actual, expected from slices where model_id = 'a'").fetchall()
    assert found == [("early", approx(9.5), approx(10.5)), ("late", approx(29.5), approx(30.5))]


def test_a_job_can_do_without(tmp_path):
    assert run_night(tmp_path, "abcde", 1, "out_of_sample = true\ndiagnose = false").lift.is_empty()


@pytest.mark.parametrize(("overtaking", "due"), [("bacde", [("a", "b")]), ("edcba", [])])
def test_an_overtaken_job_keeps_the_diagnostics_that_still_fit(tmp_path, overtaking, due):
    def overtake(*_):
        if not (tmp_path / "out").exists():
            modelrank.rank(forecasts(overtaking), out_of_sample=True).publish(tmp_path / "out", as_of="2026-01-01")

    result = run_night(tmp_path, "abcde", 2, progress=overtake)
    assert (with_gini(result), rivals(tmp_path / "out")) == ("ab", due)


def test_the_terminal_shows_the_slices(tmp_path):
    forecasts().write_csv(tmp_path / "rows.csv")
    printed = cli("rank", tmp_path / "rows.csv", "--out-of-sample", "--slices", "half", check=True).stdout
    assert printed.splitlines()[-1].split() == ["half", "late", "20", "29.5", "30.5", "0", "20"]


def test_summaries_cannot_be_diagnosed():
    assert "need the rows" in cli("rank", "any.csv", "--summaries", "--diagnose").stderr
