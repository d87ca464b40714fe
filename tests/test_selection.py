"""Policies, incumbents, and the views across runs and segments."""

import json
import shutil

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xxhash
from pytest import approx

import modelrank
from processes import cli
from support import FIXTURES, blamed, candidates, changed, query, rows, violations, without, write_job

RNG = np.random.default_rng(0)
Y = 5 * RNG.normal(size=300)
ERRORS = RNG.normal(size=(3, 300))
ERRORS /= np.linalg.norm(ERRORS, axis=1, keepdims=True) / 17


def night(area="a", **scales):
    """Candidates a, b and c with unrelated errors of these sizes. a is the largest model."""
    return pl.concat(
        pl.DataFrame(
            {
                "model_id": name,
                "row_id": range(300),
                "y": Y,
                "fitted": Y + scale * ERRORS["abc".index(name)],
                "n_predictors": 3 - "abc".index(name),
                "area": area,
            }
        )
        for name, scale in scales.items()
    )


A_LEADS = night(a=1, b=1.01, c=2)
B_LEADS = night(a=1.01, b=1, c=2)
C_IS_BETTER = night(a=1.01, b=1, c=0.5)
HOLDS_A = pl.DataFrame({"segment": [""], "model_id": ["a"]})


def chosen(frame, **options):
    return modelrank.rank(frame, out_of_sample=True, **options).winners["model_id", "reason"].row(0)


@pytest.mark.parametrize(
    ("frame", "options", "expected"),
    [
        (A_LEADS, {}, ("a", "best")),
        (A_LEADS, {"choose": "Simplest"}, ("b", "simplest")),
        (A_LEADS, {"require": ["n_predictors < 3", "area = 'a'"], "by": "area"}, ("b", "best")),
        (A_LEADS, {"require": "p_behind > 0.1"}, ("b", "best")),
        (A_LEADS, {"require": "n_predictors / 2 < 1"}, ("c", "best")),
        (A_LEADS, {"pin": "c", "require": "false", "choose": "simplest"}, ("c", "pinned")),
        (B_LEADS, {"choose": "incumbent"}, ("b", "best")),
        (B_LEADS, {"choose": "incumbent", "incumbents": HOLDS_A}, ("a", "incumbent")),
        (B_LEADS, {"choose": "incumbent", "incumbents": HOLDS_A, "require": "edf < 4"}, ("b", "best")),
        (night(b=1, c=2), {"choose": "incumbent", "incumbents": HOLDS_A}, ("b", "best")),
        (C_IS_BETTER, {"choose": "incumbent", "incumbents": HOLDS_A}, ("c", "best")),
        (C_IS_BETTER, {"choose": "incumbent", "incumbents": HOLDS_A, "require": "edf > 2"}, ("a", "incumbent")),
    ],
)
def test_policies(frame, options, expected):
    assert chosen(frame, **options) == expected


@pytest.fixture(scope="module")
def top_is_ineligible():
    return modelrank.rank(A_LEADS, out_of_sample=True, require="model_id <> 'a'")


def test_an_ineligible_candidate_keeps_its_rank(top_is_ineligible):
    assert top_is_ineligible.table["rank", "selected", "reason", "flags"].row(0) == (1, False, None, ["ineligible"])


def test_a_winner_behind_an_ineligible_candidate_has_a_negative_margin(top_is_ineligible, tmp_path):
    top_is_ineligible.publish(tmp_path)
    margin = -rows(top_is_ineligible)["b"]["delta"]
    assert query(tmp_path, "select model_id, runner_up, margin from winners") == [("b", "a", margin)]


@pytest.fixture(scope="module")
def top_fails_its_test():
    train = candidates(300, n_models=3).filter(pl.col("model_id") > "m0")
    return trained_and_tested(train, train.with_columns(fitted=pl.when(model_id="m2").then(9).otherwise("fitted")))


def test_the_default_passes_over_a_rank_1_that_test_rows_rule_out(top_fails_its_test):
    winners = modelrank.rank(top_fails_its_test).winners
    assert winners["model_id", "rank", "reason"].row(0) == ("m1", 2, "best_contender")


def test_a_criterion_that_is_named_decides(top_fails_its_test):
    assert modelrank.rank(top_fails_its_test, rank_by="adj_r2").winners["model_id"].item() == "m2"


def test_the_default_passes_over_a_rank_1_without_test_rows(top_fails_its_test):
    winners = modelrank.rank(top_fails_its_test.remove(model_id="m2", split="test")).winners
    assert winners["model_id", "reason"].row(0) == ("m1", "best_contender")


@pytest.mark.parametrize(
    ("frame", "options", "cause"),
    [
        (A_LEADS, {"require": "holdout_r2 > 1"}, "require"),
        (A_LEADS, {"require": "aic < 1e9"}, "require"),
        (A_LEADS, {"pin": "z"}, "pinned"),
        (without(A_LEADS, "c", 3), {"pin": "c", "on_violation": "exclude"}, "pinned"),
        (A_LEADS, {"choose": "simplest", "require": "edf < 3"}, "clearly worse"),
        *(
            (A_LEADS.filter(pl.col("row_id") < 7), {"choose": policy}, "comparison")
            for policy in ("simplest", "incumbent")
        ),
    ],
)
def test_nothing_to_select(frame, options, cause):
    assert cause in violations(frame, out_of_sample=True, **options).filter(rule="nothing_to_select")["message"][0]


@pytest.mark.parametrize(
    "options",
    [
        {"pin": {"area=z": "a"}},
        {"choose": "worst"},
        *(
            {"require": sql}
            for sql in ("nn > 1", "n_holdout", "n >", "(select true from 'x.csv')", "true; drop table x")
        ),
    ],
    ids=str,
)
def test_a_wrong_policy_is_a_config_error(options):
    with pytest.raises(modelrank.ConfigError):
        chosen(A_LEADS, by="area", **options)


def test_pins_by_segment_on_the_command_line(tmp_path):
    pl.concat([night("x/y", a=1, c=2), night("z", a=1, c=2)]).write_parquet(tmp_path / "r.parquet")
    answer = cli("rank", tmp_path, "--out-of-sample", "--by", "area", "--pin", "area=x/y=c", "--format", "json")
    assert [(row["model_id"], row["reason"]) for row in json.loads(answer.stdout) if row["selected"]] == [
        ("c", "pinned"),
        ("a", "best"),
    ]


@pytest.fixture(scope="module")
def earlier_choices(tmp_path_factory):
    folder = tmp_path_factory.mktemp("earlier")
    before = modelrank.rank(A_LEADS, out_of_sample=True)
    before.publish(folder / "out")
    before.table["segment", "model_id", "selected"].write_csv(folder / "choices.csv")
    return {
        "folder": folder / "out",
        "parquet": folder / "out" / "selection.parquet",
        "winners": before.winners,
        "table": before.table,
        "csv": folder / "choices.csv",
    }


@pytest.mark.parametrize("source", ["folder", "parquet", "winners", "table", "csv"])
def test_incumbents_come_from_a_folder_a_selection_or_a_file(earlier_choices, source):
    assert chosen(B_LEADS, choose="incumbent", incumbents=earlier_choices[source]) == ("a", "incumbent")


def test_a_segment_has_one_incumbent(earlier_choices):
    with pytest.raises(modelrank.InputError, match="several models"):
        chosen(B_LEADS, choose="incumbent", incumbents=earlier_choices["table"].drop("selected"))


def test_a_models_name_is_no_source_of_incumbents():
    with pytest.raises(modelrank.InputError, match="use pin"):
        chosen(B_LEADS, choose="incumbent", incumbents="a")


def test_an_incumbent_is_found_in_another_spelling_of_its_id():
    frame = B_LEADS.with_columns(pl.col("model_id").replace({"a": "1.0", "b": "2.0", "c": "3.0"}))
    assert chosen(frame, choose="incumbent", incumbents=HOLDS_A.with_columns(model_id=1)) == ("1.0", "incumbent")


def test_a_short_new_series_gets_the_best_beside_an_incumbent():
    frame = pl.concat([B_LEADS, night("new", a=1, b=0.1).filter(pl.col("row_id") < 3)])
    held = HOLDS_A.with_columns(segment=pl.lit("area=a"))
    winners = modelrank.rank(frame, by="area", out_of_sample=True, choose="incumbent", incumbents=held).winners
    assert winners["model_id", "reason"].rows() == [("a", "incumbent"), ("b", "best")]


def job(folder, day, frame, settings='choose = "incumbent"', **options):
    config = write_job(folder, frame, f'out_of_sample = true\nby = "area"\non_violation = "exclude"\n{settings}')
    return modelrank.run(config, run_id=f"d{day}", as_of=f"2026-01-0{day}", **options).winners["model_id"].to_list()


def manifest(folder, run_id):
    return json.loads((folder / "runs" / run_id / "run.json").read_text())


@pytest.fixture(scope="module")
def backfilled(tmp_path_factory):
    """Days 1, 4 and 5, and then day 2, on which a was absent."""
    folder = tmp_path_factory.mktemp("backfilled")
    for day, frame in {1: A_LEADS, 4: B_LEADS, 5: C_IS_BETTER, 2: night(b=1, c=2)}.items():
        job(folder, day, frame)
    return folder


def test_a_backfill_takes_its_place_among_the_changes(backfilled):
    assert query(backfilled / "out", "select run_id, model_id, cause from changes") == [
        ("d2", "b", "candidate_gone"),
        ("d4", "a", "within_noise"),
        ("d5", "c", "better"),
    ]


def test_a_backfill_starts_from_the_choices_before_its_day(backfilled):
    assert manifest(backfilled / "out", "d2")["incumbents"] == {"area=a": "a"}


def test_a_retry_sees_the_incumbents_that_the_run_saw(backfilled):
    assert job(backfilled, 4, B_LEADS) == ["a"]


@pytest.fixture(scope="module")
def replaced(backfilled, tmp_path_factory):
    folder = shutil.copytree(backfilled, tmp_path_factory.mktemp("replaced") / "job", symlinks=True)
    job(folder, 4, B_LEADS, replace=True)
    return folder / "out"


def test_a_replacement_sees_the_backfill(replaced):
    assert manifest(replaced, "d4")["incumbents"] == {"area=a": "b"}


def test_only_the_replacement_is_marked_as_one(replaced):
    assert query(replaced, "select run_id from runs where replaced_at >= published_at") == [("d4",)]


@pytest.fixture(scope="module")
def after_absences(tmp_path_factory):
    """What the last night's run.json records. Area 2 is respelled, changes its choice, and misses a night."""
    folder = tmp_path_factory.mktemp("absences")
    nights = [
        [night("1", a=1, b=2), night("2", a=1, b=2), night("3", a=1, b=2), night("4", a=1, b=2)],
        [night("1", a=1, b=2), night("2.0", a=2, b=1)],
        [night("1", a=1, b=2)],
    ]
    for day, areas in enumerate(nights, start=1):
        modelrank.rank(pl.concat(areas), by="area", out_of_sample=True).publish(folder / "out", as_of=f"2026-01-0{day}")
    job(folder, 4, pl.concat(night(area, a=1, b=1) for area in "123"))
    return manifest(folder / "out", "d4")["incumbents"]


def test_an_incumbent_outlasts_nights_without_its_segment(after_absences):
    assert after_absences["area=3"] == "a"


def test_the_last_choice_counts_under_any_label(after_absences):
    assert after_absences["area=2"] == "b"


def test_a_run_records_no_incumbent_of_a_segment_that_is_gone(after_absences):
    assert list(after_absences) == ["area=1", "area=2", "area=3"]


def test_a_job_that_is_overtaken_chooses_again(tmp_path):
    job(tmp_path, 1, A_LEADS)
    rivals = [2]

    def another_job_lands(step, done, total):
        if step == "Checking rows" and rivals:
            modelrank.rank(night(b=1), by="area", out_of_sample=True).publish(
                tmp_path / "out", as_of=f"2026-01-0{rivals.pop()}"
            )

    winners = job(tmp_path, 3, A_LEADS, progress=another_job_lands)
    assert (manifest(tmp_path / "out", "d3")["incumbents"], winners) == ({"area=a": "b"}, ["b"])


def test_each_change_has_its_cause(tmp_path):
    areas = ("same", "noise", "real", "lost", "gone", "broken", "few", "pinned")
    job(tmp_path, 1, pl.concat(night(area, a=1, b=1.01) for area in areas), "")
    second = [
        night("same", a=1, b=1.01),
        night("noise", a=1.01, b=1),
        night("real", a=1, b=0.5),
        night("lost", b=1),
        night("broken", a=1, b=1).with_columns(fitted=None),
        night("few", a=9, b=1).filter(pl.col("row_id") < 5),
        night("pinned", a=1, b=1.01),
        night("fresh", a=1),
    ]
    job(tmp_path, 2, pl.concat(second), 'pin = {"area=pinned" = "b"}')
    assert query(
        tmp_path / "out", "select segment[6:], model_id, cause, p_value < 0.05 from changes where is_latest"
    ) == [
        ("broken", None, "candidate_gone", None),
        ("few", "b", "not_compared", None),
        ("fresh", "a", "new_segment", None),
        ("gone", None, "segment_gone", None),
        ("lost", "b", "candidate_gone", None),
        ("noise", "b", "within_noise", False),
        ("pinned", "b", "settings_changed", False),
        ("real", "b", "better", True),
    ]


@pytest.mark.parametrize(
    ("tonight", "line"),
    [
        (A_LEADS, "gone since the run before: 'area=z'"),
        (pl.concat([A_LEADS, night("z", a=1, b=1).with_columns(fitted=None)]), "unlike the run before: 'area=z'"),
    ],
)
def test_a_lost_segment_is_logged(tmp_path, caplog, tonight, line):
    for frame in (pl.concat([A_LEADS, night("z", a=1)]), tonight):
        modelrank.rank(frame, by="area", out_of_sample=True, on_violation="exclude").publish(tmp_path)
    assert line in caplog.text


def test_another_policy_is_a_change_of_settings(tmp_path):
    for policy in ("best", "simplest"):
        modelrank.rank(A_LEADS, out_of_sample=True, choose=policy).publish(tmp_path)
    assert query(tmp_path, "select model_id, cause from changes") == [("b", "settings_changed")]


def test_term_importance(tmp_path):
    case = FIXTURES / "r" / "cement"
    modelrank.rank(case / "residuals.csv", case / "models.csv").publish(tmp_path)
    answers = pl.read_csv(case / "expected.csv").with_columns(odds=(-pl.col("aic") / 2).exp())
    shares = {
        term: answers.filter(pl.col("model_id").str.contains(term))["odds"].sum() / answers["odds"].sum()
        for term in ("x1", "x2", "x3", "x4")
    }
    assert dict(query(tmp_path, "select term, importance from term_importance where n_models = 8")) == approx(shares)


def fingerprint(source):
    return modelrank.rank(source, out_of_sample=True).inputs[0].fingerprint


@pytest.fixture(scope="module")
def audited(tmp_path_factory):
    """The content of an input file, and the run.json of its run."""
    folder = tmp_path_factory.mktemp("audited")
    A_LEADS.write_parquet(folder / "r.parquet")
    run_id = modelrank.rank(folder / "r.parquet", out_of_sample=True).publish(folder / "out")
    return (folder / "r.parquet").read_bytes(), manifest(folder / "out", run_id)


def test_the_fingerprint_of_a_file_is_its_hash(audited):
    content, facts = audited
    assert facts["inputs"][0]["fingerprint"] == f"xxh128:{xxhash.xxh3_128_hexdigest(content)}"


def test_a_run_records_its_duration(audited):
    _, facts = audited
    assert facts["seconds"] > 0


def test_frames_of_one_content_have_one_fingerprint():
    in_two_chunks = pl.concat([A_LEADS[:7], A_LEADS[7:]], rechunk=False)
    same = (A_LEADS, in_two_chunks, A_LEADS.lazy(), pd.DataFrame(A_LEADS.to_dict(as_series=False)))
    assert len(set(map(fingerprint, same))) == 1


def test_another_value_or_name_gives_another_fingerprint():
    others = (A_LEADS, changed(A_LEADS, "c", 9, fitted=0.0), A_LEADS.with_columns(pl.col("model_id").replace("c", "d")))
    assert len(set(map(fingerprint, others))) == 3


NORTH = candidates().with_columns(area=pl.lit("north"))


def test_a_run_of_format_1_has_todays_columns(tmp_path):
    folder = shutil.copytree(FIXTURES / "format_1", tmp_path / "out")
    found = query(folder, "select loss, reason, deviance = rss, edf - n_predictors from winners")
    assert found == [("squared", "best", True, 1)] * 2


def test_a_run_of_format_1_gives_incumbents():
    winners = modelrank.rank(NORTH, by="area", choose="incumbent", incumbents=FIXTURES / "format_1").winners
    assert winners["reason"].to_list() == ["incumbent"]


@pytest.fixture(scope="module")
def two_formats(tmp_path_factory):
    folder = shutil.copytree(FIXTURES / "format_1", tmp_path_factory.mktemp("formats") / "out")
    modelrank.rank(NORTH, by="area", pin="m0").publish(folder, run_id="third")
    return folder


def test_changes_span_formats(two_formats):
    assert query(two_formats, "select run_id, segment, cause from changes") == [
        ("second", "area=north", "candidate_gone"),
        ("third", "area=north", "settings_changed"),
        ("third", "area=south", "segment_gone"),
    ]


def test_the_history_spans_formats(two_formats):
    found = query(two_formats, "select run_id, count(deviance) from selection_history group by 1 order by 1")
    assert found == [("first", 8), ("second", 7), ("third", 4)]


ONE_HAS_LEVERAGE = candidates().with_columns(leverage=pl.when(model_id="m0").then("leverage"))


def test_a_candidate_is_not_compared_with_itself_alone():
    table = modelrank.rank(ONE_HAS_LEVERAGE).table
    assert table.select("contender", pl.col("flags").list.contains("not_compared")).rows() == [(None, True)] * 4


def test_one_testable_candidate_is_no_comparison_for_simplest():
    assert blamed(ONE_HAS_LEVERAGE, choose="simplest") == {(None, "nothing_to_select")}


def test_one_huge_series_does_not_save_a_model_that_loses_in_every_series():
    size = pl.when(pl.col("row_id") < 15).then(1000).otherwise(1)
    frame = night(a=1, c=3).with_columns(pl.col("y", "fitted") * size)
    assert modelrank.rank(frame, out_of_sample=True).table["contender"].to_list() == [True, False]


def trained_and_tested(training, test):
    return pl.concat([training.with_columns(split=pl.lit("train")), test.with_columns(split=pl.lit("test"))])


def test_a_change_to_a_clearly_worse_predictor_is_no_noise(tmp_path):
    fits_well = trained_and_tested(night(a=1, b=0.5), night(a=1, b=2))
    for frame in (fits_well.filter(model_id="a"), fits_well):
        modelrank.rank(frame, family="gaussian", rank_by="aic").publish(tmp_path)
    assert query(tmp_path, "select model_id, cause, p_value < 0.05 from changes") == [("b", "worse", True)]


def test_a_new_column_of_a_wide_table_is_no_change_of_settings(tmp_path):
    wide = C_IS_BETTER.pivot("model_id", index=["row_id", "y"], values="fitted")
    for names in (["a", "b"], ["a", "b", "c"]):
        modelrank.rank(wide, columns={"candidates": names}, out_of_sample=True).publish(tmp_path)
    assert query(tmp_path, "select model_id, cause from changes") == [("c", "better")]


def test_the_sentence_names_the_candidate_that_was_passed_over(tmp_path):
    trained_and_tested(night(a=0.5, b=0.8, c=1), night(a=0.99, b=2, c=1)).write_parquet(tmp_path / "r.parquet")
    said = cli("rank", tmp_path, "--family", "gaussian", "--require", "n_predictors < 3", check=True).stdout
    assert "b ranks higher, but unseen rows rule it out or cannot test it" in " ".join(said.split())


def test_the_simplest_may_declare_its_size_by_n_parameters():
    small = pl.when(model_id="b")
    frame = A_LEADS.with_columns(
        n_predictors=small.then(None).otherwise(20), log_lik=small.then(-1), n_parameters=small.then(3)
    )
    assert chosen(frame, choose="simplest") == ("b", "simplest")


@pytest.mark.parametrize(("unnamed", "n_terms"), [("m0", 3), ("m2", 0)])
def test_terms_have_no_importance_where_a_likely_candidate_names_none(tmp_path, unnamed, n_terms):
    terms = pl.col("model_id").replace({"m0": "1", "m1": "a", "m2": "a+b", "m3": "a+b+c", unnamed: None})
    modelrank.rank(candidates().with_columns(terms=terms)).publish(tmp_path)
    assert query(tmp_path, "select count(importance) from term_importance") == [(n_terms,)]


@pytest.mark.parametrize("label", ["level=1/open=true", "OPEN=True/level=1.0"])
def test_an_incumbent_is_found_in_any_order_and_spelling_of_its_segment(label):
    frame = B_LEADS.with_columns(level=1, open=True)
    held = HOLDS_A.with_columns(segment=pl.lit(label))
    assert chosen(frame, by=["open", "level"], choose="incumbent", incumbents=held) == ("a", "incumbent")


def test_incumbents_for_other_segments_are_reported(caplog):
    chosen(B_LEADS, by="area", choose="incumbent", incumbents=HOLDS_A)
    assert "The incumbents of '' fit no segment" in caplog.text


def pinned_on_2_january(*days):
    frame = pl.concat(night(day, a=1, b=2) for day in days)
    winners = modelrank.rank(frame, by="area", out_of_sample=True, pin={"area=2026-01-02": "b"}).winners
    return winners.filter(reason="pinned")["area"].to_list()


def test_a_pin_reads_dates_as_the_segments_write_them():
    assert pinned_on_2_january("01/02/2026", "02/01/2026", "01/13/2026") == ["01/02/2026"]


def test_a_pin_does_not_guess_the_order_of_day_and_month():
    with pytest.raises(modelrank.ConfigError, match="no segment"):
        pinned_on_2_january("01/02/2026", "02/01/2026")
