"""What a ranking says at a terminal, and how its figures are written."""

import numpy as np
import polars as pl
import pytest

import modelrank
from modelrank.cli.terminal import print_ranking
from modelrank.show.shown import as_shown, figure, percent
from modelrank.show.wording import on_the_choice, outcomes
from support import candidates

LONG = "boosted_trees_with_smooth_bonus_malus_and_vehicle_power_by_region"


@pytest.fixture
def printed(capsys, monkeypatch):
    def of(selection):
        monkeypatch.setenv("COLUMNS", "80")
        print_ranking(selection)
        return capsys.readouterr().out

    return of


def in_one_line(text):
    return " ".join(text.split())


def forecasts(errors, **more):
    """Each model is off by its two errors: one on 20 validation rows, and one on 10 final rows."""
    y = 100 * np.arange(30.0)
    shared = {"row_id": np.arange(30), "y": y, "split": np.repeat(["validation", "test"], [20, 10]), "sample_weight": 3}
    return pl.concat(
        pl.DataFrame({**shared, "model_id": name, "fitted": y - np.repeat(own, [20, 10]), **more})
        for name, own in errors.items()
    )


@pytest.fixture(scope="module")
def by_absolute_error():
    return modelrank.rank(forecasts({LONG: [3, 7], "naive": [4, 1]}), loss="absolute", rank_by="holdout_deviance")


@pytest.mark.parametrize(
    "words",
    [
        "wins on mean hold-out absolute error (3.0000), 25.0% lower than naive.",
        "has the lowest hold-out absolute error, but no other candidate is clearly worse.",
        "That is 600% higher than naive, the best of the others there.",
        "2 naive 4.0000 33.3%",
        f"Final test. On 10 rows that took no part in the choice, {LONG} has a mean absolute error of 7.0000.",
    ],
)
def test_losses_are_named_means_with_margins_in_percent(printed, by_absolute_error, words):
    assert words in in_one_line(printed(by_absolute_error))


def test_a_long_name_breaks_between_its_words(printed, by_absolute_error):
    table = printed(by_absolute_error).partition("─\n")[2].partition("naive")[0]
    parts = [word for word in table.split() if word.strip("_") and "_" in word]
    assert {word for part in parts for word in part.strip("_").split("_")} >= set(LONG.split("_")[:-1])


@pytest.fixture(scope="module")
def of_many_segments():
    """`lucky` wins three of four segments by a little, and loses the fourth by far."""
    errors = [{"lucky": [1.9, 5], "steady": [2, 5]}] * 3 + [{"lucky": [8, 5], "steady": [2, 6]}]
    frame = pl.concat(forecasts(own, area=area) for area, own in enumerate(errors))
    return modelrank.rank(frame, by="area", rank_by="holdout_rmse", baseline="steady")


def test_the_standing_leads_with_the_least_loss(printed, of_many_segments):
    standing = printed(of_many_segments).partition("Overall standing by squared error on unseen rows:")[2]
    assert standing.partition("─\n")[2].split()[:3] == ["steady", f"{(2 / 1.9) ** 1.5:.4f}", "0%"]


def test_final_tests_of_many_segments_stand_apart(printed, of_many_segments):
    assert "area=3 steady 10 36.00" in in_one_line(printed(of_many_segments).partition("Final test")[2])


def backtest(n_shops, **errors):
    shop, window, ahead = np.indices((n_shops, 4, 2)).reshape(3, -1)
    y = 100.0 + 2 * window + ahead
    rows = pl.DataFrame({"shop": shop, "cutoff": 2 * window, "ds": 2 * window + ahead + 1, "y": y})
    return rows.with_columns(**{name: y + np.resize(own, n_shops)[shop] for name, own in errors.items()})


BACKTEST = {"by": "shop", "columns": {"origin": "cutoff", "date": "ds", "candidates": "*"}}


def test_a_backtest_leads_with_who_does_best(printed):
    frame = backtest(5, good=[1, 1, 1, 1, 0.02], fair=-1.5, naive=2)
    text = in_one_line(printed(modelrank.rank(frame, baseline="naive", **BACKTEST)))
    ratio = 0.02 ** (2 / 5)
    assert text.startswith(f"good does best over the 5 segments: its squared error is {1 - ratio / 2.25:.1%} lower")
    assert "a WAPE of 0.78% against 1.4% and a bias of +0.78% against -1.4%" in text
    assert f"is {1 - ratio / 4:.1%} as a geometric mean, and 75.0% in the median segment" in text


def test_a_series_without_a_scale_is_shown_by_its_plain_error(printed):
    flat = pl.DataFrame({"shop": 0, "ds": [-2, -1, 0], "y": 5.0})
    selection = modelrank.rank(backtest(1, good=1, naive=2), actuals=flat, rank_by="holdout_mase", **BACKTEST)
    due = "good wins on hold-out MAE (1.0000), 50.0% lower than naive. There is no MASE, because"
    assert due in in_one_line(printed(selection))


def test_quantiles_say_how_often_they_held(printed):
    frame = backtest(4, **{"m-lo-80": [-1, -1, -1, 0.1], "m": 0.5, "m-hi-80": 1})
    text = in_one_line(printed(modelrank.rank(frame, quantiles=[0.1, 0.5, 0.9], **BACKTEST)))
    assert "10%, 50% and 90% quantiles had 25.0%, 100% and 100% of the actuals at or below them" in text


@pytest.mark.parametrize(
    ("family", "words"),
    [
        ("tweedie(1.5)", "wins on Tweedie deviance (1.5) with a charge for size (Cp), "),
        ("lognormal", "D² is the R² of log(y). R² itself is on the scale of y."),
    ],
)
def test_a_figure_that_could_mislead_is_explained(printed, family, words):
    assert words in in_one_line(printed(modelrank.rank(candidates().drop("leverage"), family=family)))


def test_segments_keep_their_own_criteria(printed):
    squares = candidates().with_columns(family=pl.lit("gaussian"))
    counts = squares.with_columns(
        family=pl.lit("poisson"), y=pl.col("y").round().abs(), fitted=pl.col("fitted").abs() + 0.1
    )
    frame = pl.concat(rows.with_columns(area=area) for area, rows in enumerate([squares, counts] * 2))
    assert printed(modelrank.rank(frame, by="area")).startswith("Winners on adjusted R² or AIC in 4 segments")


def test_a_loss_and_a_criterion_of_a_later_version_go_by_their_names(by_absolute_error):
    later = by_absolute_error.workings.with_columns(loss=pl.lit("huber(2)"), ranked_by=pl.lit("waic"), waic=1.5)
    assert "wins on waic (1.5000)" in on_the_choice(outcomes(as_shown(later)).row(0, named=True))


@pytest.mark.parametrize(
    ("value", "text"), [(0.00021, "0.0002100"), (0.00024, "0.0002400"), (-3e-17, "0.0000"), (1234.567, "1234.57")]
)
def test_a_figure_keeps_its_digits(value, text):
    assert figure(value) == text


def test_a_tiny_loss_is_no_noise():
    assert figure(2.5e-14, is_loss=True) == "2.500e-14"


@pytest.mark.parametrize(("share", "text"), [(0.00034, "0.034%"), (0.041, "4.1%"), (0.99999, "99.9%"), (12, "1,200%")])
def test_a_percentage_is_neither_all_nor_nothing_by_rounding(share, text):
    assert percent(share) == text
