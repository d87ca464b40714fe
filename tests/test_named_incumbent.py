"""`incumbent` names the model in production, and the verdict says where the policy had none to keep."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import modelrank
from processes import cli
from support import query, write_job

RNG = np.random.default_rng(0)
Y = 5 * RNG.normal(size=300)
ERRORS = RNG.normal(size=(3, 300))
ERRORS /= ERRORS.std(axis=1, keepdims=True)


def night(**scales):
    return pl.concat(
        pl.DataFrame({"model_id": name, "row_id": range(300), "y": Y, "fitted": Y - scale * errors})
        for (name, scale), errors in zip(scales.items(), ERRORS, strict=False)
    )


CLOSE = night(champion=1.03, challenger=1)
BEATEN = night(champion=2, challenger=1)


def ranked(frame, **options):
    return modelrank.rank(frame, out_of_sample=True, **options)


def verdict(frame, **options):
    return " ".join(str(ranked(frame, **options)).split())


@pytest.mark.parametrize(
    ("frame", "options", "expected"),
    [
        (CLOSE, {}, ("champion", "incumbent")),
        (BEATEN, {}, ("challenger", "best")),
        (CLOSE, {"choose": "best"}, ("challenger", "best")),
        (CLOSE, {"pin": "challenger"}, ("challenger", "pinned")),
    ],
)
def test_it_stays_until_it_is_clearly_beaten(frame, options, expected):
    selection = ranked(frame, incumbent="champion", **options)
    assert selection.winners["model_id", "reason"].row(0) == expected
    assert "Warning" not in str(selection)


def test_it_is_found_in_another_spelling():
    assert ranked(night(**{"1": 1.03, "2": 1}), incumbent="1.0").winners["model_id"].item() == "1"


@pytest.mark.parametrize("name", ["Champion", "champion ", ""])
@pytest.mark.parametrize("choose", [None, "best"])
def test_it_must_be_a_candidate(name, choose):
    with pytest.raises(modelrank.ConfigError, match=f"incumbent is '{name}', which is no candidate.*champion"):
        ranked(CLOSE, incumbent=name, choose=choose)


def held(model):
    return pl.DataFrame({"segment": [""], "model_id": [model]})


@pytest.mark.parametrize(
    ("options", "words"), [({}, "set choose to incumbent"), ({"incumbent": "champion"}, "Give one of them")]
)
def test_incumbents_that_nothing_would_read_are_an_error(options, words):
    with pytest.raises(modelrank.ConfigError, match=words):
        ranked(CLOSE, incumbents=held("champion"), **options)


@pytest.mark.parametrize(
    ("frame", "options", "words"),
    [
        (CLOSE, {"choose": "incumbent"}, "there was no incumbent"),
        (CLOSE, {"choose": "incumbent", "incumbents": held("Champion")}, "there was no incumbent"),
        (CLOSE, {"incumbent": "champion", "require": "rank = 1"}, "the incumbent is excluded, ineligible"),
        (
            CLOSE.with_columns(fitted=pl.when(model_id="challenger").then("fitted")),
            {"incumbent": "champion", "on_violation": "exclude"},
            "the incumbent is excluded, ineligible",
        ),
    ],
)
def test_the_verdict_says_when_there_was_none_to_keep(frame, options, words):
    assert f"Warning: {words}" in verdict(frame, **options)


def test_the_verdict_counts_such_segments():
    short = night(champion=3, challenger=1).filter(pl.col("row_id") < 5)
    parts = [CLOSE, BEATEN, short, night(challenger=1), night(challenger=1)]
    frame = pl.concat(part.with_columns(area=area) for area, part in enumerate(parts))
    said = verdict(frame, by="area", incumbent="champion")
    assert "in 2 segments there was no incumbent" in said
    assert "in 1 segment the incumbent could not be tested" in said


def test_an_incumbent_that_is_no_candidate_is_logged(caplog):
    ranked(CLOSE, choose="incumbent", incumbents=held("Champion"))
    assert "In 1 segment the incumbent is no candidate: 'Champion'" in caplog.text


def test_on_the_command_line(tmp_path):
    CLOSE.write_parquet(tmp_path / "r.parquet")
    assert cli("rank", tmp_path, "--out-of-sample", "--incumbent", "champion").stdout.startswith("champion is selected")
    assert cli("rank", tmp_path, "--out-of-sample", "--incumbent", "chamion").returncode == 2


def job(folder, day, frame, incumbent="champion"):
    config = write_job(folder, frame, f'out_of_sample = true\nincumbent = "{incumbent}"')
    return modelrank.run(config, run_id=f"day-{day}", as_of=f"2026-01-{day:02}")


def test_a_job_goes_by_the_name_and_not_by_its_history(tmp_path):
    for day, frame in enumerate([CLOSE, BEATEN, CLOSE], start=1):
        job(tmp_path, day, frame)
    job(tmp_path, 4, CLOSE, incumbent="challenger")
    assert query(tmp_path / "out", "select run_id, model_id, cause from changes") == [
        ("day-2", "challenger", "better"),
        ("day-3", "champion", "within_noise"),
        ("day-4", "challenger", "settings_changed"),
    ]


def test_a_retry_after_a_backfill_is_the_same_run(tmp_path):
    first = job(tmp_path, 2, CLOSE)
    job(tmp_path, 1, BEATEN)
    assert_frame_equal(job(tmp_path, 2, CLOSE).table, first.table)
    assert query(tmp_path / "out", "select run_id from runs order by as_of") == [("day-1",), ("day-2",)]


def test_a_job_with_a_misspelt_name_publishes_nothing(tmp_path):
    with pytest.raises(modelrank.ConfigError, match="no candidate"):
        job(tmp_path, 1, CLOSE, incumbent="Champion")
    assert not (tmp_path / "out" / "runs").exists()


def test_the_diagnostics_set_the_choice_against_it(tmp_path):
    job(tmp_path, 1, night(champion=3, challenger=1, second=1.1))
    assert query(tmp_path / "out", "select distinct model_id, rival_id from double_lift") == [
        ("challenger", "champion")
    ]
