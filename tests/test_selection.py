"""Policies, incumbents, and the views across runs and segments."""

import json
import logging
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
Y, ERRORS = 5 * RNG.normal(size=300), RNG.normal(size=(3, 300))
ERRORS /= np.linalg.norm(ERRORS, axis=1, keepdims=True) / 17


def night(area="a", **scales):
    """Candidates a, b and c with unrelated errors of these sizes. a is the largest model."""
    return pl.concat(
        pl.DataFrame(
            {
                "model_id": name,
                "row_id": range(300),
                "y": Y,
                "fitted": Y + scale * ERRORS[place],
                "n_predictors": 3 - place,
                "area": area,
            }
        )
        for name, scale in scales.items()
        for place in ["abc".index(name)]
    )


A_LEADS, B_LEADS, C_IS_BETTER = night(a=1, b=1.01, c=2), night(a=1.01, b=1, c=2), night(a=1.01, b=1, c=0.5)
HOLDS_A = pl.DataFrame({"segment": [""], "model_id": ["a"]})


def chosen(frame, **options):
    return modelrank.rank(frame, out_of_sample=True, **options).winners["model_id", "reason"].row(0)


@pytest.mark.parametrize(
    ("frame", "options", "expected"),
    [
        (A_LEADS, {}, ("a", "best")),
        (A_LEADS, {"choose": "Simplest"}, ("b", "simplest")),
        (A_LEADS, {"require": ["n_predictors < 3", "area = 'a'"], "by": "area"}, ("b", "best")),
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


def test_an_ineligible_candidate_keeps_its_rank_and_the_winner_has_a_negative_margin(tmp_path):
    selection = modelrank.rank(A_LEADS, out_of_sample=True, require="p_behind > 0.1")
    assert selection.table["rank", "selected", "reason", "flags"].row(0) == (1, False, None, ["ineligible"])
    selection.publish(tmp_path)
    assert query(tmp_path, "select model_id, runner_up, margin from winners") == [
        ("b", "a", -rows(selection)["b"]["delta"])
    ]


def test_the_default_passes_over_a_rank_1_that_test_rows_rule_out(tmp_path):
    train = candidates(300, n_models=3).filter(pl.col("model_id") > "m0").with_columns(split=pl.lit("train"))
    test = train.with_columns(split=pl.lit("test"), fitted=pl.when(model_id="m2").then(9).otherwise("fitted"))
    assert modelrank.rank([train, test]).winners["model_id", "rank", "reason"].row(0) == ("m1", 2, "best_contender")
    assert modelrank.rank([train, test], rank_by="adj_r2").winners["model_id"].to_list() == ["m2"]
    pl.concat([train, test]).write_parquet(tmp_path / "r.parquet")
    assert "m2 ranks higher, but unseen rows rule it out or cannot test it." in " ".join(
        cli("rank", tmp_path).stdout.split()
    )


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


def test_incumbents_come_from_a_folder_a_selection_or_a_file(tmp_path):
    before = modelrank.rank(A_LEADS, out_of_sample=True)
    before.publish(tmp_path / "out")
    before.table["segment", "model_id", "selected"].write_csv(tmp_path / "choices.csv")
    for source in (
        tmp_path / "out",
        tmp_path / "out" / "selection.parquet",
        before.winners,
        before.table,
        tmp_path / "choices.csv",
    ):
        assert chosen(B_LEADS, choose="incumbent", incumbents=source) == ("a", "incumbent")
    with pytest.raises(modelrank.InputError, match="several models"):
        chosen(B_LEADS, choose="incumbent", incumbents=before.table.drop("selected"))


def job(folder, day, frame, settings='choose = "incumbent"', **options):
    config = write_job(folder, frame, f'out_of_sample = true\nby = "area"\non_violation = "exclude"\n{settings}')
    return modelrank.run(config, run_id=f"d{day}", as_of=f"2026-01-0{day}", **options).winners["model_id"].to_list()


def manifest(folder, run_id):
    return json.loads((folder / "runs" / run_id / "run.json").read_text())


def test_retries_and_backfills_see_the_right_incumbents(tmp_path):
    assert [job(tmp_path, *each) for each in ((1, A_LEADS), (4, B_LEADS), (5, C_IS_BETTER))] == [["a"], ["a"], ["c"]]
    assert job(tmp_path, 2, night(b=1, c=2)) == ["b"]
    before = manifest(tmp_path / "out", "d4")
    assert job(tmp_path, 4, B_LEADS) == ["a"]
    assert (manifest(tmp_path / "out", "d4"), before["incumbents"], before["replaced_at"]) == (
        before,
        {"area=a": "a"},
        None,
    )
    assert query(tmp_path / "out", "select run_id, cause from changes") == [
        ("d2", "candidate_gone"),
        ("d4", "within_noise"),
        ("d5", "better"),
    ]
    assert job(tmp_path, 4, B_LEADS, replace=True) == ["b"]
    assert query(tmp_path / "out", "select run_id from runs where replaced_at >= published_at") == [("d4",)]


def test_a_job_that_is_overtaken_chooses_again(tmp_path):
    job(tmp_path, 1, A_LEADS)
    rivals = [2]

    def another_job_lands(step, done, total):
        if step == "Checking rows" and rivals:
            modelrank.rank(night(b=1), by="area", out_of_sample=True).publish(
                tmp_path / "out", as_of=f"2026-01-0{rivals.pop()}"
            )

    assert job(tmp_path, 3, A_LEADS, progress=another_job_lands) == ["b"]
    assert manifest(tmp_path / "out", "d3")["incumbents"] == {"area=a": "b"}


def test_each_change_has_its_cause_and_lost_segments_are_logged(tmp_path, caplog):
    areas = ("same", "noise", "real", "lost", "gone", "broken", "few", "pinned")
    job(tmp_path, 1, pl.concat(night(area, a=1, b=1.01) for area in areas), "")
    second = [
        night("same", a=1, b=1.01),
        night("noise", a=1.01, b=1),
        night("real", a=1, b=0.5),
        night("lost", b=1),
        night("broken", a=1, b=1).with_columns(y=1.0),
        night("few", a=9, b=1).filter(pl.col("row_id") < 5),
        night("pinned", a=1, b=1.01),
        night("fresh", a=1),
    ]
    with caplog.at_level(logging.INFO, "modelrank"):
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
    assert all(
        line in caplog.text
        for line in ("gone since the run before: 'area=gone'", "unlike the run before: 'area=broken'")
    )
    job(tmp_path, 3, second[0], 'choose = "simplest"')
    assert query(tmp_path / "out", "select cause from changes where is_latest and model_id = 'b'") == [
        ("settings_changed",)
    ]


def test_the_overall_standing(tmp_path):
    frame = pl.concat([night("huge", a=100, b=110, c=200), *(night(f"s{n}", a=2, b=1) for n in range(4))])
    frame = pl.concat([frame, night("zero", a=0, b=1)])
    selection = modelrank.rank(frame, by="area", out_of_sample=True)
    assert selection.overall["model_id", "n_segments", "n_selected", "mean_rank", "loss_ratio"].rows() == [
        approx(("b", 6, 4, 8 / 6, 1.21**0.2)),
        approx(("a", 6, 2, 10 / 6, 4**0.8)),
        ("c", 1, 0, 3, None),
    ]
    modelrank.run(config := write_job(tmp_path, frame, 'by = "area"\nout_of_sample = true'))
    assert query(tmp_path / "out", "from overall") == selection.overall.rows()
    assert cli("run", config).stdout.splitlines()[-3].split()[:4] == ["b", "4", "of", "6"]
    by_aic = modelrank.rank(pl.concat(candidates(seed=seed).with_columns(area=seed) for seed in (1, 2)), by="area")
    assert by_aic.overall.filter(model_id="m1")["aic"][0] == approx(by_aic.table.filter(model_id="m1")["aic"].sum())


def test_term_importance(tmp_path):
    case = FIXTURES / "r" / "cement"
    modelrank.rank(case / "residuals.csv", case / "models.csv").publish(tmp_path)
    answers = pl.read_csv(case / "expected.csv").with_columns(odds=(-pl.col("aic") / 2).exp())
    shares = {
        term: answers.filter(pl.col("model_id").str.contains(term))["odds"].sum() / answers["odds"].sum()
        for term in ("x1", "x2", "x3", "x4")
    }
    assert dict(query(tmp_path, "select term, importance from term_importance where n_models = 8")) == approx(shares)


def test_the_audit_trail_tells_contents_apart(tmp_path):
    def fingerprint(source):
        run_id = modelrank.rank(source, out_of_sample=True).publish(tmp_path / "out")
        assert 0 < manifest(tmp_path / "out", run_id)["seconds"] < 180
        return manifest(tmp_path / "out", run_id)["inputs"][0]["fingerprint"]

    A_LEADS.write_parquet(tmp_path / "r.parquet")
    assert (
        fingerprint(tmp_path / "r.parquet")
        == f"xxh128:{xxhash.xxh3_128_hexdigest((tmp_path / 'r.parquet').read_bytes())}"
    )
    same = (
        A_LEADS,
        pl.concat([A_LEADS[:7], A_LEADS[7:]], rechunk=False),
        A_LEADS.lazy(),
        pd.DataFrame(A_LEADS.to_dict(as_series=False)),
    )
    assert len(set(map(fingerprint, same))) == 1
    others = (A_LEADS, changed(A_LEADS, "c", 9, fitted=0.0), A_LEADS.with_columns(pl.col("model_id").replace("c", "d")))
    assert len(set(map(fingerprint, others))) == 3


def test_runs_of_both_formats_share_a_folder(tmp_path):
    folder = shutil.copytree(FIXTURES / "format_1", tmp_path / "out")
    assert (
        query(folder, "select loss, reason, deviance = rss, edf - n_predictors from winners")
        == [("squared", "best", True, 1)] * 2
    )
    frame = candidates().with_columns(area=pl.lit("north"))
    assert modelrank.rank(frame, by="area", choose="incumbent", incumbents=folder).winners["reason"].to_list() == [
        "incumbent"
    ]
    modelrank.rank(frame, by="area", pin="m0").publish(folder, run_id="third")
    assert query(folder, "select run_id, segment, cause from changes") == [
        ("second", "area=north", "candidate_gone"),
        ("third", "area=north", "settings_changed"),
        ("third", "area=south", "segment_gone"),
    ]
    assert query(folder, "select run_id, count(deviance) from selection_history group by 1 order by 1") == [
        ("first", 8),
        ("second", 7),
        ("third", 4),
    ]
    assert blamed(frame, pin="m9") == {(None, "nothing_to_select")}


def test_a_candidate_is_not_compared_with_itself_alone():
    frame = candidates().with_columns(leverage=pl.when(model_id="m0").then("leverage"))
    table = modelrank.rank(frame).table
    assert (table["contender"].count(), table["flags"].list.contains("not_compared").all()) == (0, True)
    assert blamed(frame, choose="simplest") == {(None, "nothing_to_select")}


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


def test_terms_have_no_importance_where_a_likely_candidate_names_none(tmp_path):
    for unnamed, expected in (("m0", 3), ("m2", 0)):
        terms = pl.col("model_id").replace({"m0": "1", "m1": "a", "m2": "a+b", "m3": "a+b+c", unnamed: None})
        modelrank.rank(candidates().with_columns(terms=terms)).publish(tmp_path)
        assert query(tmp_path, "select count(importance) from term_importance") == [(expected,)]


@pytest.mark.parametrize("label", ["level=1/open=true", "OPEN=True/level=1.0"])
def test_an_incumbent_is_found_in_any_order_and_spelling_of_its_segment(label):
    frame, held = B_LEADS.with_columns(level=1, open=True), HOLDS_A.with_columns(segment=pl.lit(label))
    assert chosen(frame, by=["open", "level"], choose="incumbent", incumbents=held) == ("a", "incumbent")


def test_incumbents_for_other_segments_are_reported(caplog):
    assert chosen(B_LEADS, by="area", choose="incumbent", incumbents=HOLDS_A) == ("b", "best")
    assert "The incumbents of '' fit no segment" in caplog.text


def test_a_pin_reads_dates_as_the_segments_write_them():
    days = ["01/02/2026", "02/01/2026", "01/13/2026"]
    frame, options = pl.concat(night(day, a=1, b=2) for day in days), {"by": "area", "out_of_sample": True}
    winners = modelrank.rank(frame, pin={"area=2026-01-02": "b"}, **options).winners
    assert winners.filter(reason="pinned")["area"].to_list() == ["01/02/2026"]
    with pytest.raises(modelrank.ConfigError, match="no segment"):
        modelrank.rank(frame.filter(pl.col("area") != days[2]), pin={"area=2026-01-02": "b"}, **options)
