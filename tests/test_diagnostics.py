"""The Gini index, lift, double lift and slices: against exact fractions, scikit-learn and model-diagnostics."""

import tempfile
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction
from itertools import groupby
from math import sqrt

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from model_diagnostics.calibration import compute_bias, compute_marginal
from polars.testing import assert_frame_equal
from pytest import approx
from sklearn.metrics import mean_poisson_deviance, roc_auc_score
from test_properties import SMALL, seeds, writers

import modelrank
from modelrank.core.settings import Settings
from modelrank.core.workers import Workers
from modelrank.steps.rank import Sources, rank_residuals
from support import rows

AS_COUNTS = {"out_of_sample": True, "loss": "poisson", "columns": {"exposure": "years"}}


def long_table(shared, **fitted):
    frame = pl.DataFrame(shared).with_row_index("row_id")
    return pl.concat(frame.with_columns(model_id=pl.lit(name), fitted=values) for name, values in fitted.items())


def diagnosed(frame, **options):
    return modelrank.rank(frame, **{"out_of_sample": True, "diagnose": True, **options})


def portfolio(seed, n):
    """With many ties, and some rows without weight. Floats hold every value exactly."""
    rng = np.random.default_rng(seed)
    years = rng.integers(1, 9, n) / 8
    weights = np.append([1, 2], rng.integers(0, 4, n - 2)) / 2
    claims = np.append([0, 3], rng.poisson(1, n - 2)).astype(float)
    shared = {"y": claims, "years": years, "sample_weight": weights, "zone": rng.choice(["x", "y", "z"], n)}
    return long_table(shared, fine=years * rng.integers(1, 40, n) / 16, coarse=years * rng.integers(1, 4, n) / 2)


def portfolios(seed):
    sizes = {"a": 9, "b": 31, "c": 31}
    return pl.concat(portfolio(seed + ord(area), n).with_columns(area=pl.lit(area)) for area, n in sizes.items())


def in_pieces(source, executor=None):
    asked = Settings(by="area", pin="fine", slices="zone", **AS_COUNTS)
    return rank_residuals(Sources(source), asked, Workers(executor, tuning=SMALL), diagnoses=True)[0]


def exact_rows(frame, area):
    own = frame.filter(pl.col("sample_weight") > 0, area=area).pivot("model_id", values="fitted")
    found = []
    for row in own.to_dicts():
        rates = {name: Fraction(row[name]) / Fraction(row["years"]) for name in ("y", "fine", "coarse")}
        found.append({**rates, "weight": Fraction(row["sample_weight"] * row["years"]), "zone": row["zone"]})
    return found


def ties(exact, key):
    return [list(tie) for _, tie in groupby(sorted(exact, key=key), key)]


def weight_of(exact):
    return sum(row["weight"] for row in exact)


def mean_of(exact, name):
    return sum(row["weight"] * row[name] for row in exact) / weight_of(exact)


def lorenz_gini(exact, name):
    """1 less twice the area under the curve, by trapezoids."""
    height = 0
    area = 0
    for tie in ties(exact, lambda row: row[name]):
        width = weight_of(tie) / weight_of(exact)
        rise = width * mean_of(tie, "y") / mean_of(exact, "y")
        area += width * (height + rise / 2)
        height += rise
    return 1 - 2 * area


def exact_bands(exact, key):
    bands = {}
    before = 0
    for tie in ties(exact, key):
        middle = (before + weight_of(tie) / 2) / weight_of(exact)
        bands.setdefault(1 + int(10 * middle), []).extend(tie)
        before += weight_of(tie)
    return bands


def exact_figures(part, name):
    bias = mean_of(part, "y") - mean_of(part, name)
    squares = sum((row["weight"] * (row["y"] - row[name] - bias)) ** 2 for row in part)
    std_error = sqrt(squares * len(part) / (len(part) - 1)) / weight_of(part) if len(part) > 1 else 0
    of_poisson = sqrt(mean_of(part, name) / weight_of(part))
    return [weight_of(part), mean_of(part, "y"), mean_of(part, name), max(std_error, of_poisson)]


def exact_tables(exact):
    tables = {"gini": [], "lift": [], "double_lift": [], "slices": []}
    for name in ("coarse", "fine"):
        tables["gini"].append([lorenz_gini(exact, name) / lorenz_gini(exact, "y")])
        for band, part in exact_bands(exact, lambda row, name=name: row[name]).items():
            tables["lift"].append([band, *exact_figures(part, name)])
        tables["slices"] += [exact_figures(part, name) for part in ties(exact, lambda row: row["zone"])]
    for band, part in exact_bands(exact, lambda row: row["fine"] / row["coarse"]).items():
        tables["double_lift"].append(
            [band, weight_of(part), *(mean_of(part, name) for name in ("y", "fine", "coarse"))]
        )
    return tables


@settings(max_examples=8)
@given(seeds, writers())
def test_the_diagnostics_are_those_of_exact_fractions(seed, write):
    frame = portfolios(seed)
    with tempfile.TemporaryDirectory() as folder:
        write(frame.with_columns(pl.col("row_id").cast(pl.Int64)), folder)
        result = in_pieces(folder)
    means = ["weight", "actual", "expected"]
    found = {
        "gini": result.table.sort("model_id").select("segment", "gini"),
        "lift": result.lift.select("segment", "band", *means, "std_error"),
        "double_lift": result.double_lift.select("segment", "band", *means, "rival_expected"),
        "slices": result.slices.select("segment", *means, "std_error"),
    }
    for area in "abc":
        for name, due in exact_tables(exact_rows(frame, area)).items():
            own = found[name].filter(segment=f"area={area}").drop("segment").to_numpy()
            np.testing.assert_allclose(own, np.array(due, dtype=float), rtol=1e-12, atol=1e-14, err_msg=name)


@pytest.fixture(scope="module")
def inexact():
    """The same with digits that rounding can lose, and its result from many small tasks."""
    frame = portfolios(0).with_columns(pl.col("sample_weight", "years", "fitted") * 0.37)
    return frame, in_pieces(frame)


def test_no_bit_depends_on_the_workers(inexact):
    frame, in_many_tasks = inexact
    with ThreadPoolExecutor(3) as executor:
        in_one = diagnosed(frame, by="area", pin="fine", slices="zone", executor=executor, **AS_COUNTS)
    assert in_one.table["gini"].equals(in_many_tasks.table["gini"])
    for name, table in in_one.diagnostics.items():
        assert_frame_equal(table, in_many_tasks.diagnostics[name], check_exact=True)


def test_gini_does_not_depend_on_the_order_of_the_rows(inexact):
    frame, in_order = inexact
    shuffled = in_pieces(frame.sample(fraction=1, shuffle=True, seed=1))
    assert shuffled.table["gini"].to_list() == approx(in_order.table["gini"].to_list(), abs=1e-14)


@pytest.mark.parametrize("is_weighted", [False, True])
def test_gini_is_twice_the_auc_less_one(is_weighted):
    rng = np.random.default_rng(0)
    chance = rng.uniform(0.06, 0.94, 3000)
    shared = {"y": rng.binomial(1, chance), **({"sample_weight": rng.gamma(2, size=3000)} if is_weighted else {})}
    fitted = {"sharp": chance, "tied": chance.round(1)}
    found = rows(diagnosed(long_table(shared, **fitted), loss="binomial"))
    for name, values in fitted.items():
        auc = roc_auc_score(shared["y"], values, sample_weight=shared.get("sample_weight"))
        assert found[name]["gini"] == approx(2 * auc - 1, abs=1e-12)


@pytest.fixture(scope="module")
def claims():
    rng = np.random.default_rng(1)
    rate = rng.gamma(3, 0.3, 2000)
    years = rng.uniform(0.1, 1, 2000)
    return pl.DataFrame(
        {"y": rng.poisson(rate * years), "years": years, "mean": rate * years, "zone": rng.choice(list("abcd"), 2000)}
    )


@pytest.fixture(scope="module")
def by_zone(claims):
    return diagnosed(long_table(claims, only=claims["mean"]), slices="zone", **AS_COUNTS).slices


def test_slices_have_the_means_of_model_diagnostics(claims, by_zone):
    rates = [(claims[name] / claims["years"]).to_numpy() for name in ("y", "mean")]
    due = compute_marginal(*rates, X=claims, feature_name="zone", weights=claims["years"].to_numpy()).sort("zone")
    due = due["weights", "y_obs_mean", "y_pred_mean", "count"]
    np.testing.assert_allclose(by_zone["weight", "actual", "expected", "n_rows"].to_numpy(), due.to_numpy())


def test_slices_have_the_deviance_of_scikit_learn(claims, by_zone):
    zones = claims.sort("zone").partition_by("zone")
    due = [zone.height * mean_poisson_deviance(zone["y"], zone["mean"]) for zone in zones]
    assert by_zone["deviance"].to_list() == approx(due)


def test_lift_has_the_bias_and_standard_error_of_model_diagnostics(claims):
    """Its standard error takes weights for precisions, so the two are the same only without them."""
    biased = claims["mean"] + 5
    lift = diagnosed(long_table(claims.select("y"), only=biased)).lift
    due = compute_bias(claims["y"], biased, feature=biased.alias("fitted"), n_bins=10, bin_method="quantile")
    found = lift.select(pl.col("expected") - pl.col("actual"), "std_error", "n_rows")
    np.testing.assert_allclose(found.to_numpy(), due["bias_mean", "bias_stderr", "bias_count"].to_numpy())


def test_coverage_is_the_quantile_bias_of_model_diagnostics(claims):
    high = claims["mean"] * 2
    found = diagnosed(long_table(claims, only=high), loss="quantile(0.9)", slices="zone").slices
    due = compute_bias(claims["y"], high, feature=claims["zone"], functional="quantile", level=0.9).sort("zone")
    assert (found["coverage"] - 0.9).to_list() == approx(due["bias_mean"].to_list())


@pytest.fixture(scope="module")
def lognormal():
    """The medians of a fit that is right."""
    rng = np.random.default_rng(2)
    median = rng.uniform(1, 5, 4000)
    frame = long_table({"y": median * rng.lognormal(0, 0.8, 4000), "all": 1}, only=median)
    return diagnosed(frame, family="lognormal", loss="lognormal", slices="all")


def test_a_lognormal_fit_is_expected_to_reach_its_mean(lognormal):
    assert lognormal.slices["expected"].item() == approx(3 * np.exp(0.8**2 / 2), rel=0.02)


def test_the_slices_of_a_lognormal_fit_add_up_to_its_deviance(lognormal):
    assert lognormal.slices["deviance"].sum() == approx(lognormal.table["holdout_deviance"].item())


def test_a_loss_that_judges_means_has_no_coverage(by_zone):
    assert by_zone["coverage"].count() == 0


@pytest.mark.parametrize("dtype", [pl.Float64, pl.Float32])
def test_one_rate_times_many_exposures_is_one_tie(claims, dtype):
    wide = claims.with_row_index("row_id").with_columns(flat=(pl.col("years") * 0.9).cast(dtype))
    result = diagnosed(wide, columns={"exposure": "years", "candidates": "flat"})
    assert (result.table["gini"].item(), result.lift.height) == (0, 1)


@pytest.fixture(scope="module")
def cases():
    """Each is a segment, in which `a` is the choice."""
    steps = np.arange(100.0)
    tables = {
        "negative": long_table({"y": steps - 50}, a=steps - 49.5, b=2 * steps - 99.5),
        "constant": long_table({"y": np.ones(100)}, a=steps, b=steps + 1),
        "large": long_table({"y": 1e13 + steps}, a=1e13 + steps, b=1e13 - steps),
        "zeros": long_table({"y": steps}, a=steps * (steps >= 10), b=steps * (steps >= 20)),
        "alone": long_table({"y": steps}, a=steps + 1),
    }
    frame = pl.concat(table.with_columns(case=pl.lit(case)) for case, table in tables.items())
    return diagnosed(frame, by="case", pin="a", rank_by="holdout_rmse", on_violation="exclude")


@pytest.mark.parametrize("case", ["negative", "constant"])
def test_there_is_no_gini_without_a_lorenz_curve(cases, case):
    assert cases.table.filter(case=case)["gini"].to_list() == [None, None]


def test_a_long_chain_of_near_values_is_no_tie(cases):
    assert cases.table.filter(case="large")["gini"].to_list() == approx([1, -1])


def test_negative_predictions_are_banded_by_their_difference(cases):
    found = cases.double_lift.filter(segment="case=negative")
    assert found["actual"].to_list() == approx([44.5 - 10 * band for band in range(10)])


def test_predictions_of_zero_have_a_ratio(cases):
    assert cases.double_lift.filter(segment="case=zeros")["band", "n_rows"].rows() == [(5, 90), (10, 10)]


def test_a_lone_candidate_has_no_double_lift(cases):
    assert cases.double_lift.filter(segment="case=alone").is_empty()
