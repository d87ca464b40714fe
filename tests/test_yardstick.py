"""Each segment's own loss, criterion and sizes, which no other segment and no excluded candidate changes."""

from concurrent.futures import ThreadPoolExecutor
from functools import cache

import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
from glm_cases import FORECASTS, table_of
from polars.testing import assert_frame_equal
from pytest import approx

import modelrank
from modelrank.core.settings import Settings
from modelrank.core.tuning import Tuning
from modelrank.core.workers import Workers
from modelrank.steps.rank import Sources, rank_residuals
from support import rows, violations

# The families of a segment's two candidates, and its default loss.
LOSSES = {
    ("gaussian", "gaussian"): "squared",
    ("poisson", "poisson"): "poisson",
    ("poisson", "negative_binomial(2)"): "poisson",
    ("quasipoisson", "quasipoisson"): "poisson",
    ("gamma", "lognormal"): "gamma",
    ("lognormal", "inverse_gaussian"): "gamma",
    ("lognormal", "lognormal"): "lognormal",
    ("tweedie(1.5)", "tweedie(1.5)"): "tweedie(1.5)",
}


def segments(seed):
    """One for each pair of families, with training and test rows. Those of amounts are weighted."""
    rng = np.random.default_rng(seed)
    tables = []
    for area, families in enumerate(LOSSES):
        mean = rng.uniform(2, 9, 80)
        is_of_counts = "poisson" in families[0]
        y = rng.poisson(mean).astype(float) if is_of_counts else rng.gamma(3, mean / 3)
        weight = 1.0 if is_of_counts else rng.uniform(0.5, 3, 80)
        split = np.repeat(["train", "test"], 40)
        shared = {"area": area, "row_id": range(80), "split": split, "y": y, "sample_weight": weight}
        for size, family in enumerate(families):
            own = {"model_id": f"m{size}", "family": family, "n_predictors": size}
            tables.append(pl.DataFrame({**shared, **own, "fitted": mean * rng.lognormal(0, 0.2, 80)}))
    return pl.concat(tables)


@cache
def together(seed, rank_by):
    return modelrank.rank(segments(seed), by="area", rank_by=rank_by).table


@pytest.mark.parametrize("rank_by", [None, "holdout_deviance"])
def test_each_segment_gets_the_loss_of_its_families(rank_by):
    assert together(0, rank_by).filter("selected").sort("area")["loss"].to_list() == list(LOSSES.values())


def test_each_segment_gets_the_criterion_of_its_families():
    found = together(0, None).filter("selected").sort("area")["ranked_by"].to_list()
    assert found == ["adj_r2", "aic", "aic", "cp", "aic", "aic", "aic", "cp"]


@pytest.mark.parametrize("rank_by", [None, "holdout_deviance"])
@pytest.mark.parametrize("seed", range(3))
def test_adding_segments_changes_nothing_in_the_others(seed, rank_by):
    is_kept = pl.col("area").is_in(np.random.default_rng(seed).choice(len(LOSSES), seed + 1, replace=False).tolist())
    fewer = modelrank.rank(segments(seed).filter(is_kept), by="area", rank_by=rank_by).table
    # Blend weights pool the evidence of all segments.
    expected = together(seed, rank_by).filter(is_kept)
    assert_frame_equal(fewer.drop("blend_weight"), expected.drop("blend_weight"), rel_tol=1e-12, abs_tol=1e-12)


@pytest.mark.parametrize("seed", range(2))
def test_workers_change_no_bit_of_lognormal_and_weighted_gamma_fits(seed):
    with ThreadPoolExecutor(3) as executor:
        workers = Workers(
            executor, tuning=Tuning(smallest_task=40, usual_task=120, rows_per_reference_row=2, fast_paths=False)
        )
        found, _ = rank_residuals(Sources(segments(seed)), Settings(by=("area",)), workers)
    assert_frame_equal(found.table, together(seed, None), check_exact=True)


def test_on_holdout_a_candidate_without_a_family_has_no_say():
    frame = FORECASTS.with_columns(family=pl.when(model_id="sharp").then(pl.lit("gamma")))
    assert modelrank.rank(frame, out_of_sample=True).winners["loss"].item() == "gamma"


def test_on_holdout_families_that_share_no_loss_ask_for_one():
    frame = FORECASTS.with_columns(family=pl.col("model_id").replace({"sharp": "gamma", "vague": "gaussian"}))
    assert "Name the loss" in violations(frame, out_of_sample=True)["message"].item()


@pytest.fixture
def fractional_counts():
    return table_of("epil").with_columns(pl.col("y", "fitted") / 3, family=pl.lit("poisson"))


def test_without_a_likelihood_the_criterion_is_cp(fractional_counts):
    assert modelrank.rank(fractional_counts).table["ranked_by", "log_lik"].row(0) == ("cp", None)


def test_without_a_likelihood_bic_ranks_nothing(fractional_counts):
    assert "no_likelihood" in violations(fractional_counts, rank_by="bic")["message"][0]


def test_a_mix_without_a_likelihood_asks_for_test_rows():
    mixed = table_of("epil").with_columns(family=pl.when(model_id="base").then(pl.lit("gaussian")).otherwise("family"))
    with pytest.raises(modelrank.ContractError, match=r"(?s)tweedie has no likelihood.*hold-out rows"):
        modelrank.rank(mixed)


@pytest.mark.parametrize("options", [{"out_of_sample": True}, {}])
def test_an_excluded_candidate_does_not_decide_the_loss(options):
    counts = table_of("quine").filter(pl.col("family") == "poisson")
    broken = counts.filter(model_id="poisson")[1:].with_columns(model_id=pl.lit("ols"), family=pl.lit("gaussian"))
    found = modelrank.rank([counts, broken], on_violation="exclude", **options)
    assert_frame_equal(found.table.head(2), modelrank.rank(counts, **options).table, check_exact=True)


@pytest.mark.parametrize("n_rows", [9, 18], ids=["alone", "beside another segment"])
def test_an_excluded_candidate_does_not_make_a_constant_response_a_fault(n_rows):
    base = pl.DataFrame({"area": ["idle"] * 9 + ["busy"] * 9, "row_id": range(18), "y": [0] * 9 + [*range(9)]})
    base = base.head(n_rows)
    good = [base.with_columns(model_id=n, fitted=pl.col("y") + n, family=pl.lit("poisson")) for n in (2, 4)]
    good.append(base.head(9).with_columns(model_id=1, fitted=1, family=pl.lit("quasipoisson")))
    broken = base.with_columns(model_id=3, fitted=1).filter(pl.col("row_id") % 9 > 0)
    found = modelrank.rank([*good, broken], by="area", out_of_sample=True, on_violation="exclude")
    assert (found.winners["model_id"][-1], set(found.violations["model_id"])) == ("1", {"3"})


def test_a_constant_segment_has_a_loss_of_its_own():
    counts = pl.DataFrame(
        {"area": "a", "model_id": "m", "row_id": range(9), "y": range(9), "fitted": 4, "family": "poisson"}
    )
    idle = counts.with_columns(area=pl.lit("b"), y=1, family=pl.lit("gaussian"))
    found = modelrank.rank([counts, idle], by="area", out_of_sample=True, on_violation="exclude")
    assert found.winners["area", "loss"].rows() == [("a", "poisson"), ("b", "squared")]


@pytest.fixture(scope="module")
def portfolio():
    """Two Poisson fits of all rows, and their table with four areas."""
    rng = np.random.default_rng(0)
    x = sm.add_constant(rng.normal(size=(400, 5)))
    y = rng.poisson(np.exp(x @ [1, 0.1, 0.1, 0.1, 0.1, 0.1]))
    fits = {f"m{k}": sm.GLM(y, x[:, :k], sm.families.Poisson()).fit(tol=1e-12) for k in (2, 6)}
    return fits, modelrank.residual_table(fits).with_columns(area=pl.col("row_id").cast(pl.Int64) % 4)


def test_one_fit_cut_into_areas_pays_for_its_parameters_once(portfolio):
    fits, table = portfolio
    found = modelrank.rank(table, by="area").overall
    assert dict(found["model_id", "aic"].rows()) == approx({name: fit.aic for name, fit in fits.items()})


def test_one_area_of_a_fit_pays_its_share(portfolio):
    fits, table = portfolio
    share = fits["m6"].get_hat_matrix_diag()[::4].sum()
    assert rows(modelrank.rank(table.filter(area=0), by="area"))["m6"]["edf"] == approx(share)


@pytest.fixture(scope="module")
def overfitted():
    """Least squares on 0, 1 and 70 predictors, of 80 training rows, with 200 test rows."""
    rng = np.random.default_rng(1)
    x = rng.normal(size=(280, 70))
    y = x[:, 0] + rng.normal(size=280)
    tables = []
    for name, size in {"null": 0, "small": 1, "overfit": 70}.items():
        design = np.column_stack([np.ones(280), x[:, :size]])
        result = sm.OLS(y[:80], design[:80]).fit()
        leverage = np.append(result.get_influence().hat_matrix_diag, np.zeros(200))
        columns = {"y": y, "fitted": result.predict(design), "leverage": leverage, "n_predictors": size}
        split = np.repeat(["train", "test"], [80, 200])
        tables.append(pl.DataFrame({"model_id": name, "row_id": range(280), "split": split, **columns}))
    return pl.concat(tables)


@pytest.mark.parametrize("lost", ["test rows", "leverage"])
def test_a_candidate_is_not_chosen_for_escaping_the_test(overfitted, lost):
    is_small = pl.col("model_id") != "overfit"
    if lost == "test rows":
        frame = overfitted.filter(is_small | (pl.col("split") == "train")).drop("leverage")
    else:
        frame = overfitted.filter(split="train").with_columns(pl.when(is_small).then("leverage"))
    assert modelrank.rank(frame).winners["model_id", "rank"].row(0) == ("small", 2)


def test_test_rows_decide_where_a_candidate_has_no_size(overfitted):
    frame = overfitted.drop("leverage").with_columns(pl.when(model_id="small").then("n_predictors"))
    assert modelrank.rank(frame).winners["ranked_by"].item() == "holdout_r2"
