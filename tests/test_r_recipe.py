"""recipes/residual_table.R, by what real R wrote with it. fixtures/recipes/make.R has the fits."""

import shutil
import subprocess

import polars as pl
import pytest
from polars.testing import assert_frame_equal
from pytest import approx

import modelrank
from support import FIXTURES, ROOT, ranking, rows

RECIPES = FIXTURES / "recipes"
AIC = pl.read_csv(RECIPES / "aic.csv")
CASES = AIC["case"].unique(maintain_order=True).to_list()
REFUSALS = dict(pl.read_csv(RECIPES / "refusals.csv").rows())
PACKAGES = "for (name in c('MASS', 'mgcv', 'lme4', 'glmmTMB', 'statmod')) find.package(name)"


def table_of(case, folder=RECIPES):
    return pl.read_csv(folder / f"{case}.csv.gz", null_values="NA", infer_schema_length=None)


@pytest.fixture(scope="module", params=CASES)
def ranked(request):
    """modelrank's selection, and R's own AIC of the same fits."""
    selection = modelrank.rank(RECIPES / f"{request.param}.csv.gz", rank_by="aic")
    return selection, AIC.filter(case=request.param)


def test_the_aic_is_that_of_r(ranked):
    selection, by_r = ranked
    assert dict(selection.table["model_id", "aic"].rows()) == approx(dict(by_r["model_id", "aic"].rows()), rel=1e-7)


def test_the_order_is_that_of_r(ranked):
    selection, by_r = ranked
    assert ranking(selection) == by_r.sort("aic")["model_id"].to_list()


def test_a_tweedie_fit_of_statmod_names_its_power():
    by_r = dict(table_of("statmod")["model_id", "by_r"].rows())
    assert dict(modelrank.rank(RECIPES / "statmod.csv.gz").table["model_id", "deviance"].rows()) == approx(by_r)


def test_an_offset_that_all_fits_share_is_the_exposure():
    assert "(exposure)" in table_of("counts").columns


def test_only_fits_with_the_same_offset_are_nested():
    """The other offset has the same values, in reverse order."""
    found = rows(modelrank.rank(RECIPES / "offsets.csv.gz"))
    by_r = pl.read_csv(RECIPES / "offsets_anova.csv").item()
    assert (found["alike"]["nested_pvalue"], found["small"]["nested_pvalue"]) == (approx(by_r), None)


def test_a_fit_of_a_logarithm_gives_the_median_of_y():
    table = table_of("logged").sort("row_id")
    plain = table.filter(model_id="plain")["y"]
    for name in ("log", "log10", "log2"):
        logged = table.filter(model_id=name, family="lognormal")
        assert logged["y"].equals(plain)
        assert logged["fitted"].log().mean() == approx(plain.log().mean())


def test_fits_of_a_logarithm_alone_stay_least_squares():
    assert set(table_of("logged_alone")["family"]) == {"gaussian"}


def test_another_transformation_or_other_rows_are_still_refused():
    selection = modelrank.rank(RECIPES / "unlike_logs.csv.gz", on_violation="exclude")
    assert dict(selection.violations["model_id", "rule"].rows()) == {
        "log1p": "response_differs",
        "gaps": "missing_rows",
    }


def test_rows_keep_their_names_when_others_are_excluded():
    kept = table_of("excluded").filter(model_id="tmb")["row_id"]
    assert set(range(1, 49)) - set(kept) == {2, 9}


@pytest.mark.parametrize("case", ["excluded", "zero_weights", "grouped"])
def test_fitted_values_stay_with_their_rows(case):
    """Shifted by a row, they would be no better than the mean."""
    found = modelrank.rank(RECIPES / f"{case}.csv.gz").table.filter(pl.col("model_id").is_in(["lmer", "glmer"]))
    assert found["d2"].item() > 0.25


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("lmer_reml", "REML = FALSE"),
        ("tmb_reml", "REML = FALSE"),
        ("glm_cut_short", "did not converge"),
        ("nb_cut_short", "did not converge"),
        ("gam_cut_short", "did not converge"),
        ("lmer_cut_short", "did not converge"),
        ("glmer_cut_short", "did not converge"),
        ("tmb_cut_short", "did not converge"),
        ("quadrature", "nAGQ = 1"),
        ("glmer_gamma", "Use glmmTMB"),
        ("tmb_weighted", "repeated rows"),
        ("tmb_rates", "not whole numbers"),
        ("lmer_zero_weights", "weight 0"),
        ("cbind_weighted", "cbind response and weights"),
        ("rlm", "is a rlm"),
    ],
)
def test_a_fit_that_cannot_be_compared_is_refused(name, cause):
    assert cause in REFUSALS[name].partition(f"'{name}' ")[2]


@pytest.fixture(scope="module")
def written_now(tmp_path_factory):
    if not shutil.which("Rscript") or subprocess.run(["Rscript", "-e", PACKAGES], capture_output=True).returncode:
        pytest.skip("needs R with MASS, mgcv, lme4, glmmTMB and statmod")
    folder = tmp_path_factory.mktemp("r")
    subprocess.run(["Rscript", RECIPES / "make.R", folder], cwd=ROOT, check=True)
    return folder


def comparable(table):
    """Without the last digits of an estimated θ or power."""
    return table.with_columns(pl.col("family").str.replace(r"\(.*", ""))


@pytest.mark.parametrize("case", [*CASES, "unlike_logs", "statmod"])
def test_r_still_writes_the_tables(written_now, case):
    assert_frame_equal(comparable(table_of(case, written_now)), comparable(table_of(case)), rel_tol=1e-3, abs_tol=1e-4)


def test_r_still_refuses_the_same_fits(written_now):
    assert dict(pl.read_csv(written_now / "refusals.csv").rows()) == REFUSALS
