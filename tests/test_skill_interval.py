"""`skill_low` and `skill_high`, against the paired test written plainly and against a known truth."""

import numpy as np
import polars as pl
import pytest
from paired import paired_p
from pytest import approx
from scipy.signal import lfilter

import modelrank
from processes import cli
from support import fit, rows

OPTIONS = {"by": "trial", "out_of_sample": True, "rank_by": "holdout_rmse", "baseline": "old"}
ENDS = ["skill_low", "skill_high"]


def trials(**errors):
    """From each model's errors, by trial and row."""
    trial, row = np.indices(errors["old"].shape).reshape(2, -1)
    shared = pl.DataFrame({"trial": trial, "row_id": row, "y": 0.0})
    return pl.concat(shared.with_columns(model_id=pl.lit(name), fitted=own.ravel()) for name, own in errors.items())


def of_new(frame, **options):
    return modelrank.rank(frame, **OPTIONS | options).table.filter(model_id="new").sort("trial")


def test_each_end_is_where_the_paired_test_turns():
    old, noise = np.random.default_rng(0).uniform(0.5, 2, size=(2, 30, 16))
    new = 0.5 * old + 0.3 * noise
    ends = of_new(trials(old=old, new=new))[ENDS].to_numpy()
    for (low, high), of_old, own in zip(ends, old**2, new**2, strict=True):
        assert paired_p((1 - low - 1e-9) * of_old - own) > 0.05 > paired_p((1 - low + 1e-9) * of_old - own)
        assert paired_p(own - (1 - high + 1e-9) * of_old) > 0.05 > paired_p(own - (1 - high - 1e-9) * of_old)


@pytest.mark.parametrize("n", [8, 30, 600])
def test_the_gate_opens_just_where_the_paired_test_says_so(n):
    """A shared outlier leaves the size of the baseline's loss in doubt, and not the sign of the difference."""
    rng = np.random.default_rng(n)
    old, new = lfilter([1], [1, -0.5], rng.normal(size=(2, 200, n)))
    new *= 1 - 1.5 / n**0.5
    old[::2, 0] = new[::2, 0] = 100
    frame = trials(old=old, new=new)
    p = modelrank.rank(frame, **OPTIONS, pin="old").workings.filter(model_id="new").sort("segment")
    found = of_new(frame).sort("segment")
    assert 0.2 < (found["skill_low"] > 0).mean() < 0.9
    assert (found["skill_low"] > 0).to_list() == (p["p_ahead_of_selected"] < 0.05).to_list()
    assert found.select(pl.col("skill").is_between(*ENDS) & (pl.col("skill_high") <= 1)).to_series().all()


@pytest.mark.parametrize("skill", [-3, 0, 0.9])
def test_the_interval_holds_the_truth_nine_times_in_ten(skill):
    old, new = np.random.default_rng(1).normal(size=(2, 500, 200))
    found = of_new(trials(old=old, new=(1 - skill) ** 0.5 * new))
    assert ((found["skill_low"] < skill) & (found["skill_high"] > skill)).mean() == approx(0.9, abs=0.04)


def test_a_third_model_with_dependent_errors_moves_no_end():
    old, new, noise = np.random.default_rng(2).normal(size=(3, 10, 400))
    two = of_new(trials(old=old, new=new))
    three = of_new(trials(old=old, new=new, drifting=noise.cumsum(axis=1)))
    assert three[ENDS].rows() == two[ENDS].rows()


def test_a_third_model_with_a_row_of_leverage_one_moves_no_end():
    x, noise = np.random.default_rng(3).normal(size=(2, 60))
    two = [fit("old", x + noise, np.empty((60, 0))), fit("new", x + noise, x)]
    lone = fit("lone level", x + noise, np.column_stack([x, np.arange(60) == 7]))
    without, beside = (rows(modelrank.rank(fits, baseline="old")) for fits in (two, [*two, lone]))
    assert beside["new"]["skill_low"] == without["new"]["skill_low"] > 0
    assert beside["lone level"]["skill_low"] is None


def test_the_least_sure_id_column_decides():
    rng = np.random.default_rng(4)
    old, new = rng.normal(size=(2, 1, 200)) * np.tile(rng.lognormal(size=(2, 1, 10)), 20)
    frame = trials(old=old, new=new).with_columns(shop=pl.col("row_id") % 10)
    plain, clustered = (of_new(frame, columns=columns)[ENDS].row(0) for columns in ({}, {"cluster": "shop"}))
    assert clustered[0] < plain[0] < plain[1] < clustered[1]


def test_the_baseline_a_copy_and_a_perfect_model_have_no_doubt():
    old = np.random.default_rng(5).normal(size=(1, 40))
    found = modelrank.rank(trials(old=old, copy=old, perfect=0 * old), **OPTIONS).table.sort("model_id")
    assert found[ENDS].rows() == [(0, 0), (0, 0), (1, 1)]


def test_there_is_no_interval_without_a_test_or_the_baseline():
    old, new = np.random.default_rng(6).normal(size=(2, 3, 40))
    frame = trials(old=old, new=new).remove(pl.col("row_id") > 4, trial=0).remove(trial=1, model_id="old")
    assert of_new(frame).select(pl.col("skill", *ENDS).is_not_null()).rows() == [
        (True, False, False),
        (False, False, False),
        (True, True, True),
    ]


def test_a_requirement_can_read_the_interval():
    old, new = np.random.default_rng(7).normal(size=(2, 2, 400))
    frame = trials(old=old, new=new * [[0.5], [1]])
    found = modelrank.rank(frame, **OPTIONS, require="skill_low > 0 and skill_high < 1", on_violation="exclude")
    assert found.winners["trial", "model_id"].rows() == [(0, "new")]
    assert found.violations["segment", "rule"].rows() == [("trial=1", "nothing_to_select")]


@pytest.mark.parametrize(
    ("scale", "n", "challenger", "code"),
    [(0.5, 400, "new", 0), (1, 400, "new", 3), (0.5, 5, "new", 3), (0.5, 400, "New", 3)],
)
def test_the_gate_for_ci_opens_for_a_proven_challenger_alone(tmp_path, scale, n, challenger, code):
    old, new, third = np.random.default_rng(7).normal(size=(3, 1, n))
    trials(old=old, new=scale * new, third=0.1 * third).with_columns(y=0.1 * pl.col("row_id").sin()).write_parquet(
        tmp_path / "r.parquet"
    )
    gate = f"model_id = '{challenger}' and skill_low > 0"
    done = cli("rank", tmp_path, "--out-of-sample", "--baseline", "old", "--require", gate)
    assert (done.returncode, "nothing_to_select" in done.stderr) == (code, code == 3)
