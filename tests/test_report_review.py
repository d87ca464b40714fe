"""What a review reads in the report: the verdict, the doubts, the changes and the pricing charts."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest
from browsing import cells, chromium, column, opened
from pytest import approx
from sklearn.metrics import mean_poisson_deviance, roc_auc_score

import modelrank
from modelrank.report.page import write_report
from support import FIXTURES, candidates, fit, write_job

HOSTILE = "<img src=x onerror=document.title='ran'>"


@pytest.fixture(scope="module")
def browser():
    with chromium() as started:
        yield started


def page_of(folder):
    return Path(write_report(str(folder), None, None, []))


def published(selection, folder):
    selection.publish(folder)
    return page_of(folder)


def traces(page, title):
    """Each curve of a chart, by its name."""
    plot = page.locator("figure", has=page.get_by_role("heading", name=title, exact=True)).locator(".plot")
    return plot.evaluate("plot => Object.fromEntries(plot.data.map(trace => [trace.name, trace.y]))")


@pytest.fixture(scope="module")
def policies():
    """Claims, at twice the rate for young drivers, which neither model knows."""
    rng = np.random.default_rng(0)
    n = 9_000
    risk = np.exp(0.5 * rng.normal(size=n))
    driver = rng.choice(["young", "middle", HOSTILE], n, p=[0.1, 0.5, 0.4])
    years = rng.uniform(0.5, 1, n)
    return pl.DataFrame(
        {
            "row_id": np.arange(n),
            "y": rng.poisson(0.2 * years * risk * np.where(driver == "young", 2, 1)).clip(0, 1),
            "years": years,
            "sample_weight": 2.0,
            "driver": driver,
            "split": rng.choice(["validation", "test"], n, p=[0.7, 0.3]),
            "glm": 0.19 * years * risk**0.85,
            "tariff": 0.21 * years,
        }
    )


@pytest.fixture(scope="module")
def pricing(browser, policies, tmp_path_factory):
    frame = policies.unpivot(
        ["glm", "tariff"], index=policies.columns[:-2], variable_name="model_id", value_name="fitted"
    )
    own = {"uri": [HOSTILE, "s3://m/tariff"], "margin": [[1.5, 2.0], []], "score": [2.5, None], "unset": [None, None]}
    models = pl.DataFrame({"model_id": ["glm", "tariff"], "family": "poisson", **own})
    selection = modelrank.rank(frame, models, columns={"exposure": "years"}, slices="driver", baseline="tariff")
    with opened(browser, published(selection, tmp_path_factory.mktemp("pricing"))) as page:
        yield page


def mean_deviance(policies, model, split):
    rows = policies.filter(split=split)
    return mean_poisson_deviance(rows["y"], rows[model], sample_weight=rows["sample_weight"])


def test_a_loss_is_a_mean_for_each_unit_of_weight(pricing, policies):
    expected = [f"{mean_deviance(policies, model, 'validation'):.4f}" for model in ("glm", "tariff")]
    assert column(pricing, "#detail", "mean hold-out Poisson deviance") == expected


def test_a_margin_on_a_loss_is_in_percent(pricing, policies):
    lead = 1 - mean_deviance(policies, "glm", "validation") / mean_deviance(policies, "tariff", "validation")
    assert f"{lead:.1%} lower than “tariff”" in pricing.inner_text("#detail")


def test_skill_is_shown(pricing, policies):
    skill = 1 - mean_deviance(policies, "glm", "validation") / mean_deviance(policies, "tariff", "validation")
    assert column(pricing, "#detail", "skill") == [f"{skill:.1%}", "0%"]


def test_the_final_test_stands_apart(pricing, policies):
    expected = [f"{mean_deviance(policies, model, 'test'):.4f}" for model in ("glm", "tariff")]
    assert column(pricing, ".final", "mean Poisson deviance") == expected


def test_each_candidate_shows_its_family(pricing):
    assert column(pricing, "#detail", "family") == ["poisson", "poisson"]


@pytest.mark.parametrize(
    ("title", "values"),
    [("uri", [HOSTILE, "s3://m/tariff"]), ("model_margin", ["[1.5, 2]", "[]"]), ("score", ["2.5", "-"])],
)
def test_own_columns_are_shown_as_text(pricing, title, values):
    assert column(pricing, ".own", title) == values


def test_no_text_of_the_user_makes_an_element(pricing):
    assert pricing.locator("img").count() == 0


@pytest.mark.parametrize("title", ["unset", "size", "bytes"])
def test_an_empty_column_is_left_out(pricing, title):
    assert title not in pricing.locator("th").all_text_contents()


def test_a_slice_is_drawn_with_its_actual_rates(pricing, policies):
    rates = policies.filter(split="validation").group_by("driver").agg(rate=pl.sum("y") / pl.sum("years"))["rate"]
    drawn = traces(pricing, "Actual against expected by driver")["actual"]
    assert sorted(drawn) == approx(sorted(rates), rel=1e-4)


def test_lift_is_drawn_in_ten_rising_bands(pricing):
    assert (np.diff(traces(pricing, "Lift")["expected"]) > 0).tolist() == [True] * 9


def test_double_lift_is_drawn_against_the_rival(pricing):
    assert traces(pricing, "Double lift against tariff")["tariff"] == approx([0.21] * 10)


def test_a_level_that_misses_is_named_in_words(pricing):
    assert "The choice predicts too low in “driver = young”" in pricing.inner_text("#detail")


def test_a_level_that_misses_needs_attention(pricing):
    assert "driver = young" in pricing.inner_text("#attention")


def test_counts_get_no_map_of_raw_residuals(pricing):
    assert "Residuals of the choice" not in pricing.inner_text("#detail")


def test_gini_is_in_the_table(browser, policies, tmp_path):
    frame = policies.select("row_id", "y", model_id=pl.lit("glm"), fitted=pl.col("glm").clip(0, 0.9))
    selection = modelrank.rank(frame, out_of_sample=True, loss="binomial", diagnose=True)
    with opened(browser, published(selection, tmp_path)) as page:
        assert column(page, "#detail", "Gini") == [f"{2 * roc_auc_score(frame['y'], frame['fitted']) - 1:.4f}"]


def test_many_calibrated_segments_raise_no_alarm(tmp_path):
    """Rare claims leave some bands without any, and so without spread. One segment is truly off."""
    rng = np.random.default_rng(0)
    area = np.arange(60_000) // 300
    mean = 0.1 * np.exp(0.5 * rng.normal(size=len(area)))
    y = rng.poisson(np.where(area == 7, 20 * mean, mean))
    frame = pl.DataFrame({"model_id": "true", "area": area, "y": y, "fitted": mean}).with_row_index("row_id")
    selection = modelrank.rank(frame, by="area", out_of_sample=True, loss="poisson", diagnose=True)
    assert "<b>1 segment</b> where the choice misses" in published(selection, tmp_path).read_text(encoding="utf-8")


@pytest.fixture(scope="module")
def history(browser, tmp_path_factory):
    """In the second night, a second predictor matters in three regions, and most in the last by name."""
    folder = tmp_path_factory.mktemp("history")
    x, noise = np.split(np.random.default_rng(0).normal(size=(200, 3)), [2], axis=1)
    nights = [{"a": 0, "b/c": 0, "z": 0}, {"a": 0.7, "b/c": 1.5, "z": 4}]
    for day, effects in enumerate(nights, start=1):
        fits = []
        for region, effect in effects.items():
            y = 10 + x[:, 0] + effect * x[:, 1] + noise[:, 0]
            both = pl.concat([fit("small", y, x[:, :1]), fit("large", y, x)])
            fits.append(both.with_columns(region=pl.lit(region), line=pl.lit("motor")))
        pl.concat(fits).write_csv(folder / "residuals.csv")
        selection = modelrank.rank(folder / "residuals.csv", by=["region", "line"], rank_by="bic")
        selection.publish(folder / "out", as_of=f"2026-01-0{day}")
    with opened(browser, page_of(folder / "out")) as page:
        yield page


def test_the_largest_real_changes_come_first(history):
    named = history.locator(".concern:has([data-show=changed]) a[href^='#segment=']").all_text_contents()
    assert named == [f"region={region}, line=motor" for region in ("z", "b/c", "a")]


@pytest.mark.parametrize(
    "name", ["region=b%2Fc/line=motor", "region=b/c/line=motor", "region=b/c, line=motor", "b/c/motor"]
)
def test_each_spelling_of_a_segment_finds_it(history, name):
    history.fill("#search", name)
    assert cells(history, "#segments", 1) == ["region=b/c, line=motor"]


def test_a_small_input_has_a_size(history):
    assert " kB" in history.inner_text("#subject")


@pytest.fixture(scope="module")
def pinned(browser, tmp_path_factory):
    """The pin is far behind."""
    selection = modelrank.rank(candidates(n=200), rank_by="aic", pin="m1")
    with opened(browser, published(selection, tmp_path_factory.mktemp("pinned"))) as page:
        yield page


def test_a_choice_behind_its_runner_up_is_the_one_that_is_tested(pinned):
    sentence = pinned.inner_text("#detail p:has-text('runner-up')")
    assert sentence.endswith("squared error than the runner-up, “m2” (p < 0.001). That is a clear difference.")


def test_squared_error_shows_actual_over_expected(pinned):
    assert column(pinned, "#detail", "actual / expected") == ["1.0000"] * 4


def test_one_line_marks_the_best_size(pinned):
    marks = pinned.locator("figure:has-text('Fit against size') .plot").evaluate("plot => plot.layout.shapes")
    assert [mark["x0"] for mark in marks] == [2]


@pytest.fixture(scope="module")
def drifted(browser, tmp_path_factory):
    """Least squares, ranked on test rows on which every candidate is far off."""
    train = candidates().with_columns(split=pl.lit("train"))
    test = train.with_columns(split=pl.lit("test"), fitted=pl.col("fitted") + 10, leverage=None)
    selection = modelrank.rank(pl.concat([train, test]), rank_by="holdout_rmse")
    with opened(browser, published(selection, tmp_path_factory.mktemp("drifted"))) as page:
        yield page


def test_a_choice_worse_than_the_mean_is_doubtful(drifted):
    assert "a doubtful choice that is worse than the mean" in drifted.inner_text("#attention")


def test_a_hold_out_run_peaks_on_its_own_criterion(drifted):
    assert "On hold-out RMSE, fit peaks" in drifted.inner_text("#detail")


def test_a_hold_out_run_draws_a_hold_out_curve(drifted):
    assert "hold-out R²" in traces(drifted, "Fit against size")


def test_a_choice_from_summaries_is_doubtful(tmp_path):
    summaries = pl.DataFrame({"model_id": ["a", "b"], "n": 40, "n_predictors": [1, 2], "r2": [0.4, 0.5]})
    page = published(modelrank.rank_summaries(summaries), tmp_path)
    assert "a doubtful choice that is unverified" in page.read_text(encoding="utf-8")


def test_counts_under_squared_error_have_no_curve_called_d2(browser, tmp_path):
    case = FIXTURES / "glm" / "birthwt"
    selection = modelrank.rank(case / "residuals.csv", case / "models.csv", loss="squared", rank_by="aic")
    with opened(browser, published(selection, tmp_path)) as page:
        assert set(traces(page, "Fit against size")) == {"R²", "leave-one-out R²"}


def test_each_segment_is_shown_on_its_own_criterion(browser, tmp_path):
    squares = candidates().with_columns(kind=pl.lit("a"), family=pl.lit("gaussian"))
    counts = squares.with_columns(
        kind=pl.lit("b"), family=pl.lit("poisson"), y=pl.col("y").round().abs(), fitted=pl.col("fitted").abs() + 0.1
    )
    modelrank.run(write_job(tmp_path, pl.concat([squares, counts]), 'by = "kind"'))
    with opened(browser, page_of(tmp_path / "out"), "#segment=kind%3Db") as page:
        assert {"AIC", "D²", "Poisson deviance on unseen rows"} < set(page.locator("#detail th").all_text_contents())


@pytest.fixture(scope="module")
def very_large(browser, tmp_path_factory):
    summaries = pl.DataFrame({"model_id": "m", "n": 9, "n_predictors": 1, "r2": 0.5, "area": range(1_200)})
    selection = modelrank.rank_summaries(summaries, by="area")
    with opened(browser, published(selection, tmp_path_factory.mktemp("large")), "#segment=area%3D999") as page:
        yield page


def test_a_segment_without_its_detail_names_the_command_for_it(very_large):
    assert very_large.inner_text("#detail code").endswith("--segment 'area=999'")


def test_the_filter_finds_a_segment_beyond_those_that_are_listed(very_large):
    very_large.fill("#search", "area=999")
    assert cells(very_large, "#segments", 1) == ["area=999"]
