"""What a review reads in the report: the verdict, the doubts, the changes and the pricing charts."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest
from browsing import cells, column, figure, legible_labels, opened, traces
from pytest import approx
from sklearn.metrics import mean_poisson_deviance, roc_auc_score

import modelrank
from modelrank.report.page import write_report
from support import FIXTURES, candidates, fit, write_job

HOSTILE = "<img src=x onerror=document.title='ran'>"


def page_of(folder):
    return Path(write_report(str(folder), None, None, []))


def published(selection, folder):
    selection.publish(folder)
    return page_of(folder)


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


def test_the_final_test_gives_the_margin_over_the_choice(pricing, policies):
    extra = mean_deviance(policies, "tariff", "test") / mean_deviance(policies, "glm", "test") - 1
    assert column(pricing, ".final", "against the choice") == ["-", f"{extra:+.1%}"]


def test_each_caption_of_rows_names_them(pricing):
    captions = pricing.locator("#detail figcaption").all_text_contents()
    assert ["validation rows" in caption for caption in captions] == [True] * 4


TOWNS = [f"{number:02} a town with a long name" for number in range(30)]


@pytest.fixture(scope="module")
def challenged(browser, policies, tmp_path_factory):
    """The rival is the baseline, and the challenger has rank 2."""
    town = pl.lit(pl.Series(TOWNS)).gather(pl.col("row_id") % 30)
    frame = policies.with_columns(boosted=pl.col("glm") * 0.93, town=town, value=pl.col("row_id") * 1111.5)
    columns = {"exposure": "years", "candidates": ["glm", "boosted", "tariff"]}
    slices = ["town", "value", "driver"]
    selection = modelrank.rank(frame, columns=columns, family="poisson", slices=slices, baseline="tariff", pin="glm")
    with opened(browser, published(selection, tmp_path_factory.mktemp("challenged"))) as page:
        yield page, selection.slices


def test_the_challenger_has_a_double_lift_of_its_own(challenged):
    curves = traces(challenged[0], "Double lift against boosted")
    assert curves["boosted"] == approx([0.93 * rate for rate in curves["glm"]], rel=1e-4)


@pytest.mark.parametrize("model", ["glm", "boosted", "tariff"])
def test_a_slice_has_a_line_for_each_leader(challenged, model):
    page, slices = challenged
    due = slices.filter(model_id=model, slice="value")["expected"].to_list()
    assert traces(page, "Actual against expected by value")[model] == approx(due, rel=1e-4)


def test_the_diamonds_are_the_misses_of_the_view(challenged):
    page, slices = challenged
    shapes = (
        figure(page, "Actual against expected by driver").locator(".plot").evaluate("p => p.data.at(-1).marker.symbol")
    )
    due = slices.filter(model_id="glm", slice="driver")["is_miss"].to_list()
    assert [shape == "diamond" for shape in shapes] == due != [False] * 3


@pytest.mark.parametrize("medium", ["desktop", "phone", "print"])
def test_every_level_has_a_legible_label(challenged, medium):
    page, slices = challenged
    if medium != "desktop":
        page.set_viewport_size({"width": 375 if medium == "phone" else 688, "height": 700})
        page.wait_for_function("lastWidth === innerWidth")
    if medium == "print":
        page.evaluate("preparePrint(true)")
    for name, levels in slices.filter(model_id="glm").group_by("slice").agg("level").rows():
        assert legible_labels(page, f"Actual against expected by {name}") == levels


def test_a_choice_that_fails_on_the_final_rows_needs_attention(policies, tmp_path):
    frame = policies.with_columns(glm=pl.col("glm") * pl.when(split="test").then(3).otherwise(1))
    columns = {"exposure": "years", "candidates": ["glm", "tariff"]}
    page = published(modelrank.rank(frame, columns=columns, family="poisson", baseline="tariff"), tmp_path)
    attention = page.read_text(encoding="utf-8").partition('id="attention"')[2].partition("</section>")[0]
    doubts = ["biased in total", "worse than the mean", "worse than the baseline"]
    assert [doubt for doubt in doubts if f"{doubt} on the final rows" in attention] == doubts


def test_a_small_p_within_noise_is_explained(tmp_path):
    """On each night, the other model is ahead by a hair on every row."""
    y = np.random.default_rng(0).normal(size=400)
    for day, (a, b) in enumerate([(1, 1.001), (1.001, 1)], start=1):
        frame = pl.DataFrame({"row_id": range(400), "y": y, "a": y + a * np.cos(9 * y), "b": y + b * np.cos(9 * y)})
        modelrank.rank(frame, columns={"candidates": "*"}, out_of_sample=True).publish(
            tmp_path, as_of=f"2026-01-0{day}"
        )
    assert "<td>too slight to count, for this number of rows" in page_of(tmp_path).read_text(encoding="utf-8")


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
    """In the second night, a second predictor matters in four regions, and most in the last by name."""
    folder = tmp_path_factory.mktemp("history")
    x, noise = np.split(np.random.default_rng(0).normal(size=(200, 3)), [2], axis=1)
    nights = [{"a": 0, "b/c": 0, "m": 0, "z": 0}, {"a": 0.7, "b/c": 1.5, "m": 1, "z": 4}]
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
    assert named == [f"region={region}, line=motor" for region in ("z", "b/c", "m", "a")]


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


def test_the_first_screen_says_that_the_choice_is_not_the_best_predictor(pinned):
    assert "The choice is not the best predictor (m1 has " in pinned.inner_text("#attention")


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
