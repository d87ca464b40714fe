"""Tables as people type them and tools save them. Each ranks as it is, or by the one command that its error prints."""

import io
import pickle
import shlex

import numpy as np
import pandas as pd
import polars as pl
import pytest
from pytest import approx

import modelrank
from processes import cli
from support import FIXTURES, ranking, rows, write_job

SAVED = FIXTURES / "summaries"
BY_R = pl.read_csv(SAVED / "answers.csv")
TEXTBOOK = "model,n,p,RSS,TSS\nA,40,2,720,1200\nB,40,4,650,1200\nC,40,6,620,1200\n"
# Of the same three fits, laid out as in papers. By AICc, small is ahead of large.
WITH_LL = """\
Model,K,logLik,AIC,ΔAIC,weight
large,6,−50.0,112.0,0,0.5
small,3,–53.2,112.4,0.4,0.4
null,2,−60.0,124.0,12,0
"""
UNSIGNED = """\
Table 3. Nest survival

Models,LL,K,AIC,w
large,50.0,6,112.0,0.55
small,53.2,3,112.4,0.45
null,60.0,2,124.0,< 0.01
"""
NEGATED = "Model,-logLik,k,AIC\nlarge,50.0,6,112.0\nsmall,53.2,3,112.4\nnull,60.0,2,124.0\n"
AICC = """\
Model,df,logLik,AICc,delta,weight
small,3,−53.2,113.3,0,0.8
large,6,−50.0,115.7,2.4,0.2
null,2,−60.0,124.4,11.1,0
"""
AICC_ALONE = "Modnames,K,AICc\nsmall,3,113.3\nlarge,6,115.7\nnull,2,124.4\n"
AICC_WITH_N = "Model,n,K,AICc\nsmall,30,3,113.3\nlarge,30,6,115.7\nnull,30,2,124.4\n"
BY_AIC = ["large", "small", "null"]
BY_AICC = ["small", "large", "null"]


@pytest.fixture
def saved(tmp_path):
    def save(text):
        path = tmp_path / "Bob's $fits.csv"
        path.write_text(text, encoding="utf-8")
        return path

    return save


def as_advised(function, table, **arguments):
    """Runs the call that the error prints."""
    with pytest.raises(modelrank.InputError) as refusal:
        function(table, **arguments)
    call = str(refusal.value).splitlines()[-1].strip()
    return eval(call.replace("...", "table", 1), {"modelrank": modelrank, "table": table})


def by_the_printed_command(*arguments):
    refusal = cli("rank", *arguments, "--format", "csv")
    program, *words = shlex.split(refusal.stderr.splitlines()[-1])
    assert program == "modelrank", refusal.stderr
    return pl.read_csv(io.StringIO(cli(*words, check=True).stdout))


@pytest.mark.parametrize("name", ["glance_lm", "glance_glm", "aic", "anova_lmer"])
def test_what_r_saves_gives_rs_aic(name):
    found = modelrank.rank_summaries(SAVED / f"{name}.csv").table
    expected = BY_R.filter(pl.col("model_id").is_in(found["model_id"].implode())).sort("aic")
    assert found["model_id", "aic"].rows() == [approx(row) for row in expected["model_id", "aic"].rows()]


@pytest.mark.parametrize("name", ["glance_lm", "glance_glm"])
def test_glances_df_is_not_taken_for_the_count_of_parameters(name):
    found = modelrank.rank_summaries(SAVED / f"{name}.csv", rank_by="bic").table.join(BY_R, on="model_id")
    assert found["bic"].to_list() == approx(found["bic_right"].to_list())


def test_glances_columns_can_be_mapped():
    columns = {"n": "nobs", "r2": "r.squared", "n_predictors": "df"}
    found = modelrank.rank_summaries(SAVED / "glance_lm.csv", columns=columns, rank_by="adj_r2").table
    assert found["adj_r2"].to_list() == approx(found["adj.r.squared"].to_list())


def test_statsmodels_figures_give_its_bic():
    found = as_advised(modelrank.rank, pd.read_csv(SAVED / "statsmodels.csv", index_col=0), rank_by="bic").table
    expected = pl.read_csv(SAVED / "statsmodels.csv").sort("bic")["", "bic"]
    assert found["model_id", "bic"].rows() == [approx(row) for row in expected.rows()]


def test_row_names_name_the_models():
    assert ranking(modelrank.rank_summaries(SAVED / "glance_unnamed.csv")) == ["2", "3", "1"]


def test_models_without_names_are_numbered_on_request():
    unnamed = pl.read_csv(SAVED / "glance_lm.csv").drop("model")
    assert ranking(as_advised(modelrank.rank_summaries, unnamed)) == ["2", "3", "1"]


def test_the_anova_of_lm_fits_is_told_what_it_lacks():
    with pytest.raises(modelrank.InputError, match="neither n nor tss"):
        modelrank.rank(SAVED / "anova_lm.csv")


@pytest.mark.parametrize("text", [WITH_LL, UNSIGNED, NEGATED])
def test_a_published_aic_table_ranks_as_it_is(saved, text):
    found = modelrank.rank_summaries(saved(text)).table
    expected = [("large", 112.0, -50.0), ("small", 112.4, -53.2), ("null", 124.0, -60.0)]
    assert found["model_id", "aic", "log_lik"].rows() == [approx(row) for row in expected]


@pytest.mark.parametrize(
    ("text", "expected"),
    [(TEXTBOOK, ["B", "C", "A"]), (WITH_LL, BY_AIC), (AICC, BY_AICC), (AICC_ALONE, BY_AICC), (AICC_WITH_N, BY_AICC)],
)
def test_the_printed_command_ranks_a_summary(saved, text, expected):
    assert by_the_printed_command(saved(text))["model_id"].to_list() == expected


def test_one_message_cures_all_of_another_books_headers(saved):
    typed = saved(TEXTBOOK.replace("model,n,p,RSS,TSS", "Model,N,k,SSE,SST"))
    assert by_the_printed_command(typed)["model_id"].to_list() == ["B", "C", "A"]


def test_a_bic_table_without_n_keeps_its_order():
    assert ranking(as_advised(modelrank.rank, SAVED / "bic.csv")) == ["wt_hp", "wt", "all"]


def test_an_aicc_beside_n_gives_back_the_likelihood(saved):
    found = modelrank.rank_summaries(saved(AICC_WITH_N), rank_by="aicc").table
    assert found["log_lik"].to_list() == approx([-53.2, -50.0, -60.0], abs=0.05)


def test_what_needs_n_is_null_without_it(saved):
    assert set(modelrank.rank_summaries(saved(WITH_LL)).table["n", "bic", "aicc", "hqic"].rows()) == {(None,) * 4}


@pytest.mark.parametrize("criterion", ["bic", "aicc"])
def test_a_criterion_that_needs_n_says_so(saved, criterion):
    with pytest.raises(modelrank.InputError, match="no n column"):
        modelrank.rank_summaries(saved(WITH_LL), rank_by=criterion)


def test_a_likelihood_that_contradicts_its_aic_is_refused(saved):
    assert ranking(as_advised(modelrank.rank_summaries, saved(WITH_LL.replace("53.2", "35.2")))) == BY_AIC


def test_a_df_that_nothing_confirms_is_asked_about():
    table = pl.DataFrame({"model": ["a", "b"], "df": [30, 29], "logLik": [-80.0, -79.9]})
    with pytest.raises(modelrank.InputError, match="Check that 'df' counts all estimated parameters"):
        modelrank.rank_summaries(table)


@pytest.mark.parametrize("change", [{"n_parameters": [3, None]}, {"log_lik": [-5.0, 7.0], "family": "poisson"}])
def test_likelihoods_are_checked_without_n_too(change):
    table = {"model_id": ["a", "b"], "log_lik": [-120.5, -112.0], "n_parameters": [3, 5]}
    with pytest.raises(modelrank.ContractError, match="likelihood_differs: b"):
        modelrank.rank_summaries(pl.DataFrame(table | change))


def test_a_complete_summary_keeps_its_own_columns():
    own = {"model": ["x", "y"], "p": [0.01, 0.2], "K": [1, 9], "AICc": [1.0, 2.0]}
    table = pl.DataFrame({"model_id": ["b", "a"], "n": 50, "log_lik": [-3.0, -9.0], "n_parameters": 2, **own})
    assert modelrank.rank_summaries(table).table["model", "p", "K", "model_AICc"].rows() == pl.DataFrame(own).rows()


@pytest.fixture(scope="module")
def wide():
    """Predictions of a response, beside a predictor that is none."""
    rng = np.random.default_rng(0)
    actual = rng.normal(size=40)
    predictions = {"glm": actual + rng.normal(size=40), "g b'm": actual + rng.normal(size=40) / 9}
    return pl.DataFrame({"policy": np.arange(40), "income": 900 + actual, "actual": actual, **predictions})


@pytest.fixture(scope="module")
def long(wide):
    return wide.drop("income").unpivot(index=["policy", "actual"], variable_name="model", value_name="predicted")


def test_the_printed_command_ranks_a_wide_table(wide, saved):
    assert by_the_printed_command(saved(wide.write_csv()))["model_id"].to_list() == ["g b'm", "glm"]


def test_the_printed_call_ranks_a_wide_pandas_frame(wide):
    assert ranking(as_advised(modelrank.rank, wide.drop("policy").to_pandas())) == ["g b'm", "glm"]


def test_the_printed_call_ranks_a_long_table_with_other_headers(long):
    assert ranking(as_advised(modelrank.rank, long)) == ["g b'm", "glm"]


def test_the_printed_command_keeps_the_other_options(wide, saved):
    found = by_the_printed_command(saved(wide.write_csv()), "--pin", "glm", "--require", "n_holdout > 1")
    assert found.filter("selected")["model_id"].to_list() == ["glm"]


def test_the_printed_settings_run_a_job(wide, tmp_path):
    config = write_job(tmp_path, wide)
    advice = cli("run", config).stderr.partition("[selection]")[2]
    assert "g b'm wins" in cli("run", write_job(tmp_path, selection=advice), "--dry-run", check=True).stdout


@pytest.mark.parametrize("labels", [(), ("model",), ("model", "unique_id"), ("unique_id",)], ids=str)
def test_the_printed_command_ranks_prophets_cross_validation(saved, labels):
    one = pl.read_csv(FIXTURES / "prophet" / "cross_validation.csv")
    for label in labels:
        worse = one.with_columns(pl.col("^yhat.*$") * 1.5)
        one = pl.concat(part.with_columns(pl.lit(name).alias(label)) for name, part in {"a": one, "b": worse}.items())
    found = by_the_printed_command(saved(one.write_csv()))
    assert set(found["model_id"]) == ({"a", "b"} if "model" in labels else {"yhat"})
    assert found["holdout_rmse"].min() == approx(pl.read_csv(FIXTURES / "prophet" / "rmse.csv").item())


@pytest.mark.parametrize("others", [["net_ql0.9", "net-ql0.1", "net-median"], ["net-loc", "net-scale", "net-hi-80.0"]])
def test_a_pattern_passes_over_a_models_quantiles_and_parameters(wide, others):
    frame = wide.select(*(pl.col("actual").alias(name) for name in others), row_id="policy", y="actual", net="glm")
    assert ranking(modelrank.rank(frame, columns={"candidates": "*"}, out_of_sample=True)) == ["net"]
    assert ranking(modelrank.rank(frame, columns={"candidates": f"*{others[0][3:]}"}, out_of_sample=True)) == others[:1]


def test_a_median_without_its_model_is_a_candidate(wide):
    frame = wide.select(**{"net-median": "glm", "net-lo-80": "actual"}, row_id="policy", y="actual", naive=0.0)
    assert set(ranking(modelrank.rank(frame, columns={"candidates": "*"}, out_of_sample=True))) == {
        "net-median",
        "naive",
    }


def test_a_glance_at_a_fit_of_the_logarithm_is_refused():
    with pytest.raises(modelrank.ContractError) as refusal:
        modelrank.rank_summaries(SAVED / "glance_logged.csv")
    assert refusal.value.violations["model_id", "rule"].rows() == [("logged", "response_differs")]


@pytest.mark.parametrize("digits", [2, 15])
def test_a_glance_at_a_fit_through_the_origin_is_not(digits):
    table = pl.read_csv(SAVED / "glance_logged.csv").filter(pl.col("model") != "logged")
    assert ranking(modelrank.rank_summaries(table.with_columns(pl.col(pl.Float64).round(digits))))[-1] == "origin"


def test_the_printed_command_ranks_each_series_of_a_backtest(wide, saved):
    dates = {"ds": pl.date(2026, 1, 1) + pl.duration(days=pl.col("policy") % 20), "cutoff": pl.date(2025, 12, 31)}
    backtest = wide.select("glm", "g b'm", y="actual", unique_id=pl.col("policy") // 20, **dates)
    found = by_the_printed_command(saved(backtest.with_columns(**{"glm-lo-80": "y"}).write_csv()))
    assert found["unique_id", "model_id"].rows() == [(0, "g b'm"), (0, "glm"), (1, "g b'm"), (1, "glm")]


def test_the_printed_command_gives_tidymodels_errors():
    found = by_the_printed_command(FIXTURES / "recipes" / "predictions.csv")
    expected = pl.read_csv(FIXTURES / "recipes" / "predictions_rmse.csv")["rmse"].sort()
    assert found["holdout_rmse"].to_list() == approx(expected.to_list())


def test_model_and_p_beside_model_id_play_no_role_in_residuals(long):
    table = long.select(model_id="model", row_id="policy", y="actual", fitted="predicted", model=pl.lit("x"), p=3)
    found = rows(modelrank.rank(table, out_of_sample=True))
    assert {name: row["n_predictors"] for name, row in found.items()} == {"g b'm": None, "glm": None}


def test_p_in_a_models_table_stays_the_users_own(long):
    table = long.select("model", row_id="policy", y="actual", fitted="predicted")
    models = pl.DataFrame({"model": ["glm", "g b'm"], "p": [0.5, 0.25]})
    assert modelrank.rank(table, models, out_of_sample=True).table["p"].to_list() == [0.25, 0.5]


def test_a_pattern_takes_a_candidate_called_aic(wide):
    table = wide.select(row_id="policy", y="actual", aic="glm", bic="g b'm")
    assert ranking(modelrank.rank(table, columns={"candidates": "*"}, out_of_sample=True)) == ["bic", "aic"]


def test_advice_survives_pickling(wide):
    with pytest.raises(modelrank.InputError) as refusal:
        modelrank.rank(wide)
    assert str(pickle.loads(pickle.dumps(refusal.value))) == str(refusal.value)


def test_the_one_column_that_is_left_is_taken_for_the_response(long):
    assert ranking(as_advised(modelrank.rank, long.rename({"actual": "claims"}))) == ["g b'm", "glm"]


def test_a_wide_table_without_a_likely_response_is_told_about_candidates(wide):
    with pytest.raises(modelrank.InputError, match="map y to the response, and candidates"):
        modelrank.rank(wide.rename({"actual": "claims"}))


def test_a_first_header_that_speaks_of_models_is_offered_as_their_names(saved):
    table = saved(NEGATED.replace("Model", "Traits in the model"))
    assert ranking(as_advised(modelrank.rank_summaries, table)) == BY_AIC
