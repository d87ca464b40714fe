"""Families and losses, against R's stored answers, scikit-learn, SciPy and 60-digit arithmetic."""

import mpmath
import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from scipy import stats
from sklearn import metrics

import modelrank
from modelrank.stats.families import read_loss
from processes import cli
from support import FIXTURES, assert_same, blamed, candidates, changed, fit, query, ranking, rows, violations

CASES = FIXTURES / "glm"
FITTED = pl.col("fitted")


def table_of(name):
    """The case's rows, with what its models table declares."""
    rows, models = (
        pl.read_csv(CASES / name / f"{part}.csv", infer_schema_length=None) for part in ("residuals", "models")
    )
    return rows.join(models, on="model_id", maintain_order="left").rename({"exposure": "(exposure)"}, strict=False)


@pytest.mark.parametrize(
    ("name", "criterion", "winner"),
    [
        ("insurance", "aic", "main"),
        ("birthwt", "aic", "habits"),
        ("menarche", "aic", "square"),
        ("epil", "cp", "treated"),
        ("overdispersed", "cp", "main"),
        ("quine", "aic", "negbin"),
        ("trees", "aic", "inverse"),
        ("mixed", "aic", "slopes"),
        ("smooth", "adj_r2", "smooth"),
    ],
)
def test_figures_and_nested_tests_match_r(name, criterion, winner):
    found = rows(modelrank.rank(table_of(name)))
    assert (found[winner]["ranked_by"], found[winner]["selected"]) == (criterion, True)
    for answer in pl.read_csv(CASES / name / "expected.csv").to_dicts():
        row = found[answer.pop("model_id")]
        if "refit_loo_deviance" in answer:
            assert row["loo_deviance"] == approx(answer.pop("refit_loo_deviance"), rel=0.02)
        assert {figure: row[figure] for figure in answer} == {
            name: value and approx(value, rel=1e-8) for name, value in answer.items()
        }
    for small, large, p in pl.read_csv(CASES / name / "nested.csv").rows() if "terms" in table_of(name).columns else ():
        # R's anova takes its dispersion from the weights of the last iteration but one, which shows in a far tail.
        assert rows(modelrank.rank(table_of(name), pin=large))[small]["nested_pvalue"] == approx(
            p, rel=1e-5, abs=1e-300
        )


def exact_deviance(loss, y, mu):
    y, mu, parameter = mpmath.mpf(y), mpmath.mpf(mu), mpmath.mpf(loss.parameter or 0)

    def y_log(a, b):
        return a * mpmath.log(a / b) if a else 0

    if loss.name == "binomial":
        return 2 * (y_log(y, mu) + y_log(1 - y, 1 - mu))
    if loss.name == "negative_binomial":
        return 2 * (y_log(y, mu) - y_log(y + parameter, mu + parameter))
    if loss.name == "lognormal":
        return mpmath.log(y / mu) ** 2
    power = {"poisson": 1, "gamma": 2, "inverse_gaussian": 3}.get(loss.name, parameter)
    if power in (1, 2):
        return 2 * (y_log(y, mu) - y + mu) if power == 1 else 2 * (y / mu - 1 - mpmath.log(y / mu))
    return 2 * (
        y ** (2 - power) / (1 - power) / (2 - power)
        - y * mu ** (1 - power) / (1 - power)
        + mu ** (2 - power) / (2 - power)
    )


DEVIANCES = [
    "poisson",
    "gamma",
    "inverse_gaussian",
    "lognormal",
    "binomial",
    "negative_binomial(0.01)",
    "negative_binomial(1e6)",
]
DEVIANCES += [f"tweedie({power})" for power in (1, 1.000001, 1.3, 1.5, 1.999999, 2, 2.5, 4)]


@pytest.mark.parametrize("name", DEVIANCES)
@given(st.floats(1e-8, 1e8), st.floats(0.1, 0.9))
def test_deviances_keep_their_digits_near_the_fit_and_at_zero(name, size, share):
    loss, mu = read_loss(name), share if name == "binomial" else size
    y = [mu * (1 + sign * gap) for gap in (1e-15, 1e-9, 1e-4, 0.03, 0.033, 0.1) for sign in (1, -1)] + [mu * 1e-12, 0.0]
    frame = pl.DataFrame({"y": [*y, 1.0 if name == "binomial" else mu * 1e9], "fitted": mu}).with_columns(
        error=pl.col("y") - FITTED
    )
    frame = frame.filter(loss.kind.allows_y(loss.row()))
    with mpmath.workdps(80):
        expected = [float(exact_deviance(loss, value, mu)) for value in frame["y"]]
    assert frame.select(loss.kind.of_row(loss.row())).to_series().to_list() == approx(expected, rel=2e-12, abs=0)


RNG = np.random.default_rng(0)
MEAN = RNG.uniform(0.5, 4, 120)
FORECASTS = pl.concat(
    pl.DataFrame(
        {
            "model_id": name,
            "row_id": range(120),
            "y": y,
            "fitted": MEAN * RNG.lognormal(0, noise, 120),
            "sample_weight": weight,
        }
    )
    for y, weight in [(RNG.gamma(2, MEAN / 2), RNG.uniform(0.5, 2, 120))]
    for name, noise in (("sharp", 0.05), ("vague", 0.8))
)


@pytest.mark.parametrize(
    ("loss", "metric", "options"),
    [
        ("squared", metrics.mean_squared_error, {}),
        ("Absolute", metrics.mean_absolute_error, {}),
        ("quantile(0.9)", metrics.mean_pinball_loss, {"alpha": 0.9}),
        ("quasipoisson", metrics.mean_tweedie_deviance, {"power": 1}),
        ("Tweedie(p=1.5)", metrics.mean_tweedie_deviance, {"power": 1.5}),
        ("Gamma", metrics.mean_tweedie_deviance, {"power": 2}),
        ("inverse.gaussian", metrics.mean_tweedie_deviance, {"power": 3}),
    ],
)
def test_holdout_losses_match_scikit_learn_in_long_and_wide_tables(loss, metric, options):
    selection = modelrank.rank(FORECASTS, out_of_sample=True, loss=loss)
    for (name,), part in FORECASTS.group_by("model_id"):
        row, scored = (
            rows(selection)[name],
            {"y_true": part["y"], "y_pred": part["fitted"], "sample_weight": part["sample_weight"], **options},
        )
        assert row["holdout_deviance"] == approx(metric(**scored) * part["sample_weight"].sum())
        assert row["actual_to_expected"] == approx(
            part["y"].dot(part["sample_weight"]) / part["fitted"].dot(part["sample_weight"])
        )
        if loss != "squared":
            assert row["holdout_d2"] == (approx(metrics.d2_tweedie_score(**scored)) if "power" in options else None)
    wide = FORECASTS.pivot("model_id", index=["row_id", "y", "sample_weight"], values="fitted")
    assert_same(
        modelrank.rank(wide, columns={"candidates": ["sharp", "vague"]}, out_of_sample=True, loss=loss), selection
    )


@pytest.mark.parametrize("size", [1, 1e4, 1e9])
def test_likelihoods_of_counts_keep_their_digits_at_any_size(size):
    y = np.random.default_rng(1).poisson(MEAN * size)
    frame = pl.DataFrame({"model_id": "m", "row_id": range(120), "y": y, "fitted": MEAN * size, "n_predictors": 1})
    with mpmath.workdps(50):
        pairs = [(mpmath.mpf(int(count)), mpmath.mpf(mean)) for count, mean in zip(y, MEAN * size, strict=True)]
        poisson = sum(c * mpmath.log(m) - m - mpmath.loggamma(c + 1) for c, m in pairs)
        negative = sum(
            mpmath.log(mpmath.binomial(c + 1.5, c)) + c * mpmath.log(m / (m + 2.5)) + 2.5 * mpmath.log(2.5 / (m + 2.5))
            for c, m in pairs
        )
    for family, expected in (("poisson", poisson), ("Negative Binomial(2.5)", negative)):
        assert modelrank.rank(frame, family=family).table["log_lik"][0] == approx(float(expected), rel=1e-11)


def test_a_rate_with_its_exposure_as_weight_is_the_count():
    counts = table_of("insurance")
    rates = counts.with_columns(pl.col("y", "fitted") / pl.col("(exposure)")).rename({"(exposure)": "sample_weight"})
    figures = ["deviance", "null_deviance", "log_lik", "loo_deviance", "dispersion", "actual_to_expected"]
    assert modelrank.rank(rates).table[figures].to_numpy() == approx(modelrank.rank(counts).table[figures].to_numpy())


def test_exposure_is_never_guessed_and_is_shared():
    frame = table_of("insurance").rename({"(exposure)": "Exposure"})
    with pytest.raises(modelrank.ConfigError, match="map sample_weight"):
        modelrank.rank(frame)
    mapped = {"columns": {"exposure": "exposure"}}
    assert blamed(changed(frame, "age", 3, Exposure=1), **mapped) == {("age", "exposure_differs")}
    assert blamed(changed(frame, "age", 3, Exposure=0), **mapped) == {("age", "invalid_value")}


def test_segments_of_different_families_keep_their_own_figures():
    parts = {name: table_of(name).with_columns(case=pl.lit(name)) for name in ("quine", "trees", "birthwt")}
    together = modelrank.rank(
        pl.concat(parts.values(), how="diagonal_relaxed").sample(fraction=1, shuffle=True, seed=0),
        by="case",
        rank_by="aic",
    ).table
    for name, part in parts.items():
        alone = modelrank.rank(part).table
        for figure in ("aic", "nested_pvalue"):
            assert together.filter(case=name)[figure].to_list() == approx(alone[figure].to_list())


def test_two_negative_binomial_fits_get_a_likelihood_ratio_test():
    frame = table_of("quine").with_columns(
        terms=pl.when(model_id="negbin_none").then(pl.lit("1")).otherwise(pl.lit("Eth + Age"))
    )
    found = rows(modelrank.rank(frame))
    gain = 2 * (found["negbin"]["log_lik"] - found["negbin_none"]["log_lik"])
    assert (found["negbin_none"]["nested_pvalue"], found["poisson"]["nested_pvalue"]) == (
        approx(stats.chi2.sf(gain, 4)),
        None,
    )
    assert [name for name, row in found.items() if "overdispersed" in row["flags"]] == ["poisson_all", "poisson"]


def test_without_a_likelihood_the_criterion_is_cp_or_the_run_asks_for_test_rows():
    fractional = table_of("epil").with_columns(pl.col("y", "fitted") / 3, family=pl.lit("poisson"))
    assert modelrank.rank(fractional).table["ranked_by", "log_lik"].row(0) == ("cp", None)
    assert "no_likelihood" in violations(fractional, rank_by="bic")["message"][0]
    mixed = table_of("epil").with_columns(family=pl.when(model_id="base").then(pl.lit("gaussian")).otherwise("family"))
    with pytest.raises(modelrank.ContractError, match=r"(?s)tweedie has no likelihood.*test rows"):
        modelrank.rank(mixed)


def test_counts_are_not_compared_with_densities_in_any_view(tmp_path):
    frame = table_of("birthwt").with_columns(
        family=pl.when(model_id="all").then(pl.lit("gaussian")).otherwise("family")
    )
    assert blamed(frame) == {("all", "families_differ")}
    assert ranking(modelrank.rank(frame, on_violation="exclude"))[0] == "habits"
    modelrank.rank(frame, rank_by="loo_deviance").publish(tmp_path)
    assert query(tmp_path, "select count(akaike_weight) from selection") == [(0,)]
    assert query(tmp_path, "from criteria_winners where criterion like '%ic%'") == []


@pytest.mark.parametrize("name", ["birthwt", "epil", "insurance", "menarche", "quine", "trees", "mixed", "smooth"])
def test_no_other_fit_is_ranked_in_sample_as_least_squares(name):
    frame = table_of(name).drop("family", "log_lik", "n_parameters", strict=False)
    frame = frame if name == "smooth" or "n_predictors" in frame.columns else frame.with_columns(n_predictors=1)
    winner = ranking(modelrank.rank(table_of(name)))[0]
    assert (winner, "unknown_family") in blamed(frame)
    assert winner in ranking(modelrank.rank(frame, out_of_sample=True))


@pytest.mark.parametrize(
    "export",
    [
        FITTED.round(1),
        FITTED.round(3),
        FITTED.round_sig_figs(4),
        FITTED.cast(pl.Float32),
        FITTED.cast(pl.Float32).cast(pl.Float64),
    ],
)
@pytest.mark.parametrize("shift", [0, 300])
def test_a_rounded_export_of_least_squares_needs_no_declaration(export, shift):
    frame = pl.concat(candidates(n, n, weighted=True).with_columns(size=n) for n in (8, 50, 3000))
    assert (
        modelrank.rank(frame.with_columns(pl.col("y", "fitted") + shift).with_columns(export), by="size").winners.height
        == 3
    )


@pytest.mark.parametrize("name", ["birthwt", "menarche", "epil", "insurance", "trees"])
@pytest.mark.parametrize("declares", [True, False])
def test_every_candidate_on_a_link_scale_is_blamed(name, declares):
    link = (FITTED / (1 - FITTED)).log() if name in ("birthwt", "menarche") else FITTED.log()
    frame = table_of(name).with_columns(fitted=link).drop([] if declares else ["family"])
    found = violations(frame, out_of_sample=not declares)
    assert set(found["model_id", "rule"].rows()) == {(model, "wrong_scale") for model in frame["model_id"]}
    assert all(part in found["message"][0] for part in ("type.predict = 'response'", "fit.predict()"))


def test_what_broom_exports_by_default_is_refused_whichever_advice_is_followed():
    path, columns = FIXTURES / "broom" / "logistic.csv", {"y": "low", "row_id": "id"}
    assert "declare the family" in violations(path, columns=columns)["message"][0]
    for options in ({}, {"family": "binomial"}, {"family": "gaussian"}, {"out_of_sample": True}):
        found = violations(path, columns=columns | {"residual": None}, on_violation="exclude", **options)
        assert set(found["rule"]) == {"wrong_scale"}


@pytest.mark.parametrize(
    ("values", "options", "rule"),
    [
        ({"fitted": -0.5}, {"loss": "tweedie(1.5)"}, "invalid_value"),
        ({"fitted": 0.0}, {"loss": "poisson"}, "invalid_value"),
        ({"fitted": -0.5}, {"family": "gamma"}, "wrong_scale"),
    ],
)
def test_a_prediction_without_a_loss(values, options, rule):
    found = violations(changed(FORECASTS, "vague", 5, **values), out_of_sample=True, **options)
    assert found["model_id", "rule", "examples"].rows() == [("vague", rule, ["5"])]


def test_a_response_outside_its_range_and_a_zero_that_is_predicted():
    assert {rule for _, rule in blamed(FORECASTS, out_of_sample=True, loss="binomial")} == {"invalid_value"}
    zeros = FORECASTS.with_columns(y=0.0, fitted=pl.when(model_id="sharp").then(0.0).otherwise(FITTED))
    assert modelrank.rank(zeros, out_of_sample=True, loss="poisson").table["model_id", "holdout_deviance"].row(0) == (
        "sharp",
        0,
    )


@pytest.mark.parametrize(
    ("text", "hint"),
    [("poison", "choose from"), ("tweedie", "power"), ("negative_binomial(0)", "θ"), ("poisson(2)", "no parameter")],
)
def test_a_family_that_cannot_be_read(text, hint):
    with pytest.raises(modelrank.ConfigError, match=hint):
        modelrank.rank(FORECASTS, family=text)
    assert hint in violations(FORECASTS.with_columns(family=pl.lit(text)), out_of_sample=True)["message"][0].lower()


def test_a_smooth_fit_has_effective_degrees_of_freedom():
    row = rows(modelrank.rank(table_of("smooth")))["smooth"]
    assert (row["n_predictors"], row["df_resid"], row["n_parameters"]) == (None, None, approx(row["edf"] + 1))


def test_summaries_take_likelihoods():
    table = pl.read_csv(CASES / "mixed" / "expected.csv").with_columns(n=180)
    found = modelrank.rank_summaries(table.rename({"log_lik": "logLik"})).table
    assert found["model_id", "aic", "bic"].rows() == [
        approx(row) for row in table.sort("aic")["model_id", "aic", "bic"].rows()
    ]
    with pytest.raises(modelrank.ContractError, match="n_parameters"):
        modelrank.rank_summaries(table.drop("n_parameters").with_columns(n_predictors=1))


@pytest.mark.parametrize("role", ["log_lik", "n_parameters", "n_predictors"])
@pytest.mark.parametrize("value", [np.inf, -np.inf])
@pytest.mark.parametrize("stored_in", ["residuals", "models", "models.csv"])
def test_an_infinite_fact_is_refused_and_not_taken_for_undeclared(tmp_path, role, value, stored_in):
    frame = table_of("mixed").with_columns(n_predictors=1)
    frame = frame.with_columns(pl.when(model_id="slopes").then(value).otherwise(role).alias(role))
    tables = [frame]
    if stored_in != "residuals":
        models = frame.select("model_id", "log_lik", "n_parameters", "n_predictors").unique()
        models.write_csv(tmp_path / "models.csv")
        tables = [
            frame.select("model_id", "row_id", "y", "fitted"),
            tmp_path / stored_in if "." in stored_in else models,
        ]
    with pytest.raises(modelrank.ContractError, match=f"slopes: {role} is '{value}'"):
        modelrank.rank(*tables)


def test_one_likelihood_cannot_serve_several_segments():
    frame = pl.read_csv(CASES / "mixed" / "residuals.csv").join(pl.DataFrame({"area": ["a", "b"]}), how="cross")
    with pytest.raises(modelrank.InputError, match="one log_lik for several segments"):
        modelrank.rank(frame, CASES / "mixed" / "models.csv", by="area")


def test_views_and_the_terminal_speak_in_the_runs_loss(tmp_path):
    modelrank.rank(table_of("insurance")).publish(tmp_path / "out")
    main = pl.read_csv(CASES / "insurance" / "expected.csv").row(3, named=True)
    against_null = pl.read_csv(CASES / "insurance" / "nested.csv").filter(reduced="none", full="main")["pvalue"][0]
    assert query(tmp_path / "out", "select df, deviance, f_stat, p_value from anova where model_id = 'main'") == [
        (9, approx(main["null_deviance"] - main["deviance"]), None, approx(against_null, rel=1e-9, abs=0)),
        approx((54, main["deviance"], None, None)),
        approx((63, main["null_deviance"], None, None)),
    ]
    assert query(tmp_path / "out", "select model_id, criterion, adj_r2 from complexity_path where is_peak") == [
        ("main", "aic", None)
    ]
    assert query(tmp_path / "out", "from criteria_winners where criterion like '%r2'") == []
    table_of("insurance").write_parquet(tmp_path / "r.parquet")
    shown = cli("rank", tmp_path / "r.parquet").stdout
    assert ("main wins on AIC (388.74)" in shown, "leave-one-out Poisson deviance" in shown, "r2" in shown) == (
        True,
        True,
        False,
    )


def test_an_excluded_candidate_does_not_decide_the_loss():
    counts = table_of("quine").filter(pl.col("family") == "poisson")
    broken = counts.filter(model_id="poisson")[1:].with_columns(model_id=pl.lit("ols"), family=pl.lit("gaussian"))
    for options in ({"out_of_sample": True}, {}):
        found = modelrank.rank([counts, broken], on_violation="exclude", **options)
        assert (
            found.table.head(2).equals(modelrank.rank(counts, **options).table),
            found.violations["n_rows"].to_list(),
        ) == (True, [1])


def test_a_lognormal_fit_is_not_passed_over_for_being_a_median():
    rng = np.random.default_rng(0)
    x = rng.normal(size=5000)
    y = np.exp(0.3 * x + rng.normal(size=5000))
    logged = fit("logged", np.log(y), x).with_columns(y=y, fitted=FITTED.exp(), family=pl.lit("lognormal"))
    assert modelrank.rank([logged, fit("plain", y, x)]).winners["model_id", "contender"].rows() == [("logged", True)]


@pytest.mark.parametrize("link", [FITTED.log(), 1 / FITTED], ids=["log", "inverse"])
def test_one_link_scale_fit_of_a_noisy_response_beside_a_sound_one(link):
    rng = np.random.default_rng(0)
    mean = 3000 * np.exp(0.4 * rng.normal(size=2000))
    sound = pl.DataFrame({"model_id": "sound", "row_id": range(2000), "y": rng.gamma(0.5, 2 * mean), "fitted": mean})
    assert blamed(
        [sound, sound.with_columns(model_id=pl.lit("odd"), fitted=link)], family="gamma", out_of_sample=True
    ) == {("odd", "wrong_scale")}


def test_bold_probabilities_and_hard_labels_are_no_link_scale():
    rng = np.random.default_rng(0)
    chance = rng.uniform(0.3, 0.8, 2000)
    wide = pl.DataFrame(
        {
            "row_id": range(2000),
            "y": rng.random(2000) < chance,
            "hard": chance > 0.55,
            "calm": chance,
            "tree": rng.random(2000) < chance,
        }
    )
    options = {"columns": {"candidates": "*"}, "out_of_sample": True}
    assert (
        ranking(modelrank.rank(wide, **options))
        == ranking(modelrank.rank(wide, family="binomial", loss="squared", **options))
        == ["calm", "hard", "tree"]
    )


def test_a_declared_likelihood_is_not_set_against_a_computed_one_of_weighted_counts():
    frame = (
        table_of("quine")
        .filter(family="poisson")
        .with_columns(sample_weight=2, log_lik=pl.when(model_id="poisson").then(-2337.3))
        .with_columns(n_parameters=pl.when(model_id="poisson").then(pl.col("n_predictors") + 1))
    )
    assert blamed(frame) == {("poisson_all", "families_differ")}


def test_an_honest_quantile_is_no_link_scale_but_its_logarithm_is():
    rng = np.random.default_rng(0)
    scale = rng.uniform(0.5, 3, 2000)
    wide = pl.DataFrame({"row_id": range(2000), "y": rng.gamma(1, scale), "low": -np.log(0.75) * scale, "mean": scale})
    options = {"columns": {"candidates": "*"}, "out_of_sample": True}
    assert ranking(modelrank.rank(wide, loss="quantile(0.25)", **options)) == ["low", "mean"]
    logged = wide.drop("low").with_columns(logged=np.log(np.log(2) * scale))
    assert blamed(logged, loss="absolute", **options) == {("logged", "wrong_scale")}


def test_a_lognormal_fit_explains_what_least_squares_explains_of_the_logarithm(tmp_path):
    logs = candidates(weighted=True)
    found = modelrank.rank(logs.with_columns(pl.col("y", "fitted").exp()), family="lognormal")
    found.publish(tmp_path)
    p_values = dict(query(tmp_path, "select model_id, p_value from anova where source = 'regression'"))
    for model, row in rows(modelrank.rank(logs)).items():
        assert (rows(found)[model]["d2"], p_values[model]) == approx((row["r2"], row["f_pvalue"]))


@pytest.mark.parametrize("family", ["poisson", "binomial"])
def test_rare_events_on_uneven_rows_are_seldom_called_overdispersed(family):
    rng, shape = np.random.default_rng(0), (300, 500)
    trials = np.exp(rng.normal(2, 2, shape)) if family == "poisson" else rng.integers(1, 21, shape)
    rate = 0.1 if family == "poisson" else 0.01
    spread = np.where(np.arange(300)[:, None] < 280, 1, 9 * rng.beta(0.2, 1.6, shape))
    events = rng.poisson(rate * trials * spread) if family == "poisson" else rng.binomial(trials, rate * spread**1.8)
    area, row_id = np.indices(shape).reshape(2, -1)
    frame = pl.DataFrame({"area": area, "row_id": row_id, "sample_weight": trials.ravel()})
    frame = frame.with_columns(y=(events / trials).ravel())
    frame = frame.with_columns(fitted=np.repeat(events.sum(1) / trials.sum(1), 500), model_id=0, n_predictors=0)
    flags = modelrank.rank(frame, by="area", family=family).table.sort("area")["flags"].list.contains("overdispersed")
    assert (flags[:280].mean() < 0.03, flags[280:].mean() > 0.9) == (True, True)


def test_a_fit_that_declares_another_likelihood_is_not_judged_as_its_family():
    frame = table_of("quine").filter(pl.col("family") == "poisson").drop("leverage", "terms", strict=False)
    frame = frame.filter(model_id=frame["model_id"][0]).with_columns(terms=pl.lit("a + b"))
    plain = modelrank.rank(frame).table.row(0, named=True)
    found = [
        modelrank.rank(frame.with_columns(log_lik=value, n_parameters=plain["n_parameters"]))
        .table["flags"]
        .list.contains("overdispersed")
        .item()
        for value in (round(plain["log_lik"], 1), plain["log_lik"] + 300)
    ]
    assert found == [True, False]


def test_likelihoods_that_treat_weights_differently_give_no_verdict(tmp_path):
    frame = candidates(weighted=True).with_columns(pl.col("y").abs().round(), FITTED.abs(), sample_weight=2.0)
    frame = frame.with_columns(log_lik=pl.when(model_id="m2").then(-150.0))
    (found := modelrank.rank(frame, family="poisson", rank_by="loo_deviance")).publish(tmp_path)
    assert found.table["akaike_weight"].count() == 0
    assert query(tmp_path, "from criteria_winners where criterion in ('aic', 'bic')") == []


@pytest.mark.parametrize("weight", [1.0, 50.0])
def test_summaries_with_and_without_log_lik_mix_only_if_unweighted(weight):
    table = modelrank.rank(candidates().with_columns(sample_weight=weight)).table
    declared = pl.when(model_id="m0").then(pl.col("log_lik", "n_parameters")).name.keep()
    summaries = table.select("model_id", "n", "n_predictors", "rss", "tss", declared)
    if weight == 1:
        assert ranking(modelrank.rank_summaries(summaries)) == table.sort("aic")["model_id"].to_list()
    else:
        with pytest.raises(modelrank.ContractError, match="families_differ: m1, m2, m3"):
            modelrank.rank_summaries(summaries)
    assert ranking(modelrank.rank_summaries(summaries, columns={"log_lik": None})) == table["model_id"].to_list()


@pytest.mark.parametrize("n_rows", [9, 18], ids=["alone", "beside another segment"])
def test_an_excluded_candidate_does_not_make_a_constant_response_a_fault(n_rows):
    base = pl.DataFrame({"area": ["idle"] * 9 + ["busy"] * 9, "row_id": range(18), "y": [0] * 9 + [*range(9)]})
    base = base.head(n_rows)
    good = [base.with_columns(model_id=n, fitted=pl.col("y") + n, family=pl.lit("poisson")) for n in (2, 4)]
    good.append(base.head(9).with_columns(model_id=1, fitted=1, family=pl.lit("quasipoisson")))
    broken = base.with_columns(model_id=3, fitted=1).filter(pl.col("row_id") % 9 > 0)
    found = modelrank.rank([*good, broken], by="area", out_of_sample=True, on_violation="exclude")
    assert (found.winners["model_id"][-1], set(found.violations["model_id"])) == ("1", {"3"})


def test_a_segment_that_is_excluded_as_constant_does_not_decide_the_loss():
    counts = pl.DataFrame(
        {"area": "a", "model_id": "m", "row_id": range(9), "y": range(9), "fitted": 4, "family": "poisson"}
    )
    idle = counts.with_columns(area=pl.lit("b"), y=1, family=pl.lit("gaussian"))
    found = modelrank.rank([counts, idle], by="area", out_of_sample=True, on_violation="exclude")
    assert found.winners["area", "loss"].rows() == [("a", "poisson")]


def test_a_misspelt_column_of_a_summary_is_no_absent_one():
    with pytest.raises(modelrank.InputError, match="No table has the column 'nope'"):
        modelrank.rank_summaries(
            modelrank.rank(candidates()).table["model_id", "n", "n_predictors", "r2"], columns={"log_lik": "nope"}
        )
