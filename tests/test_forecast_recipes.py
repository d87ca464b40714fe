"""The examples of docs/forecasts.md, run as written on what the real tools wrote."""

import re
import shlex
import shutil

import polars as pl
import pytest
from forecasts import CANDIDATE, INTERVAL_SCORE, assert_agrees, quantiles
from pytest import approx

from processes import cli
from support import FIXTURES, ROOT

PAGE = (ROOT / "docs" / "forecasts.md").read_text(encoding="utf-8")


def blocks(kind):
    return re.findall(rf"^```{kind}\n(.*?)^```", PAGE, re.DOTALL | re.MULTILINE)


def printed(command, folder, *more):
    return cli(*shlex.split(command.replace("\\\n", ""))[1:], *more, cwd=folder, check=True).stdout


@pytest.fixture(scope="module")
def variables(tmp_path_factory):
    folder = tmp_path_factory.mktemp("forecasts")
    shutil.copytree(ROOT / "data" / "intervals", folder / "data" / "intervals")
    shutil.copytree(FIXTURES / "hub", folder / "hub")
    shutil.copytree(FIXTURES / "prophet", folder / "prophet", ignore=shutil.ignore_patterns("rmse.csv"))
    found = {}
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.chdir(folder)
        exec("".join(blocks("python")), found)
    return found


def test_the_first_example_shows_scaled_errors_and_horizons():
    text = printed(blocks("sh")[0], ROOT)
    assert re.search(r"wape +bias +mase", text)
    assert "Errors by horizon" in text


def test_the_wide_example_gives_the_interval_score(variables):
    assert_agrees(variables["intervals"].table, quantiles().group_by(CANDIDATE).agg(holdout_wis=INTERVAL_SCORE.mean()))


def test_the_hubverse_recipe_gives_the_score_as_bracher_and_others_define_it(variables):
    """That is by central intervals: their widths, and how far each misses."""
    rows = variables["forecasts"].join(variables["observed"], on=["location", "target_end_date"])
    due = {}
    for (location, model_id, _), forecast in rows.group_by("location", "model_id", "horizon"):
        at = {float(level): value for level, value in forecast["output_type_id", "value"].rows()}
        y = forecast["observation"][0]
        total = abs(y - at[0.5]) / 2
        for level in (0.025, 0.1, 0.2, 0.3, 0.4):
            low, high = at[level], at[round(1 - level, 3)]
            total += level * (high - low) + max(low - y, y - high, 0)
        due[location, model_id] = due.get((location, model_id), 0) + total / 5.5 / 2
    table = variables["hub"].table
    assert {row[:2]: row[2] for row in table["location", "model_id", "holdout_wis"].rows()} == approx(due)
    # Alaska's admissions before the forecasts were 3, 14, 10, 20 and 38, and then 66 and 58.
    assert table.filter(location="02", model_id="PSI-DICE")["holdout_mase"].item() == approx((41 + 31) / 2 / (43 / 4))


def test_the_prophet_recipe_gives_its_rmse_and_scores_its_bounds(variables):
    (found,) = variables["prophet"].table.to_dicts()
    assert found["holdout_rmse"] == approx(pl.read_csv(FIXTURES / "prophet" / "rmse.csv").item())
    rows = pl.read_csv(FIXTURES / "prophet" / "cross_validation.csv").drop_nulls()
    shares = [(rows["y"] <= rows[name]).mean() for name in ("yhat_lower", "yhat", "yhat_upper")]
    assert variables["prophet"].coverage["coverage"].to_list() == approx(shares)


def test_the_fable_recipe_gives_its_accuracy():
    folder = FIXTURES / "fable"
    assert blocks("r")[0] in (folder / "make.R").read_text()
    found = printed(blocks("sh")[1], folder, "--format", "csv", "--actuals", "series.csv", "--season", "12")
    due = pl.read_csv(folder / "accuracy.csv").rename({".model": "model_id"})
    due = due.rename({name: f"holdout_{name.lower()}" for name in ("RMSE", "MAE", "MASE", "RMSSE")})
    assert_agrees(pl.read_csv(found.encode()), due, ["key", "model_id"])
