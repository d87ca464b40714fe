"""The examples of the README and the docs, run as written.

Blocks marked sh, python or sql are run. A csv or toml block is saved as the file that the next command
reads, and an output or rows block must be what the command or query before it gave.
"""

import inspect
import io
import os
import re
import runpy
import shlex
import shutil
import subprocess
import sys
from contextlib import redirect_stdout
from pathlib import Path

import polars as pl
import pytest
import statsmodels.formula.api as smf
from plain_pooling import scores_and_weights
from polars.testing import assert_frame_equal
from pytest import approx
from scipy.stats import gmean
from sklearn.metrics import mean_pinball_loss, mean_tweedie_deviance, root_mean_squared_error
from utilsforecast.losses import mse

import modelrank
from modelrank.core import limits
from modelrank.core.tables import SelectionTable
from modelrank.stats.flags import FLAGS
from processes import cli
from support import FIXTURES, ROOT, query, rows

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]
SAVED_AS = {"csv": "residuals.csv", "toml": "job.toml"}
PLAIN_COMMAND = re.compile(r"""modelrank (?:[\w./=,: -]|\\\n|'[^']*'|"[^"$`\\]*")*(?: #.*)?\n""")
RECIPES = FIXTURES / "recipes"


@pytest.fixture
def checkout(tmp_path, monkeypatch):
    enter_checkout(tmp_path, monkeypatch)


def enter_checkout(tmp_path, monkeypatch):
    """The examples, and what the recipes' R code wrote."""
    for name in ("data", "pipelines"):
        shutil.copytree(ROOT / name, tmp_path / name)
    shutil.copy(FIXTURES / "broom" / "augment.csv", tmp_path)
    shutil.copytree(RECIPES, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("COLUMNS", "80")


def run_shell(code):
    """Plain commands of ours need no shell, and start sooner without one."""
    commands = [match[0] for match in PLAIN_COMMAND.finditer(code)]
    if "".join(commands) != code:
        return subprocess.run(["sh", "-ec", code], capture_output=True, text=True)
    stdout = stderr = ""
    for command in commands:
        done = cli(*shlex.split(command.replace("\\\n", ""), comments=True)[1:])
        stdout += done.stdout
        stderr += done.stderr
        if done.returncode:
            break
    return subprocess.CompletedProcess(code, done.returncode, stdout, stderr)


def run_page(page):
    """The variables after each Python block, and what each shell block printed."""
    results = []
    variables = {}
    text = ""
    for kind, code in re.findall(r"^```(\w+)\n(.*?)^```", page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE):
        if kind in SAVED_AS:
            Path(SAVED_AS[kind]).write_text(code)
        elif kind == "sh":
            done = run_shell(code)
            assert done.returncode == (3 if "exit code 3" in code else 0), done.stderr
            text = done.stdout or done.stderr
            results.append(text)
        elif kind == "output":
            assert [line.rstrip() for line in text.strip().splitlines()] == code.strip().splitlines()
        elif kind == "rows":
            assert [", ".join(map(str, row)) for row in results[-1]] == code.splitlines()
        elif kind == "python":
            with redirect_stdout(io.StringIO()) as printed:
                exec(code, variables)
            results.append(dict(variables))
            text = printed.getvalue()
        elif kind == "sql":
            results.append(query("out/randhie", code))
    return results


@pytest.mark.parametrize(
    "name",
    [
        "../README",
        "api",
        "comparison",
        "diagnostics",
        "families",
        "handover",
        "operating",
        "report",
        "selection",
        "summaries",
        "using",
        "views",
    ],
)
def test_examples_run(checkout, name):
    assert run_page(ROOT / "docs" / f"{name}.md")


@pytest.mark.parametrize("name", ["regression", "forecast", "pricing"])
def test_tutorials_print_what_they_show(checkout, name):
    assert run_page(ROOT / "docs" / "tutorials" / f"{name}.md")


def test_lake_recipes_leave_the_deleted_winner_out(checkout):
    *_, variables = run_page(ROOT / "docs" / "platforms.md")
    assert [variables[name].winners["model_id"].item() for name in ("from_delta", "from_iceberg")] == [
        "negbin_disease"
    ] * 2


@pytest.fixture(scope="module")
def recipes(tmp_path_factory):
    """What each block of the page gave."""
    names = ("statsmodels", "test rows", "sklearn", "glum", "r", "broom", "tidymodels", "nixtla")
    with pytest.MonkeyPatch.context() as monkeypatch:
        enter_checkout(tmp_path_factory.mktemp("recipes"), monkeypatch)
        return dict(zip(names, run_page(ROOT / "docs" / "recipes.md"), strict=True))


def test_the_statsmodels_recipe_gives_its_likelihoods(recipes):
    found = rows(recipes["statsmodels"]["selection"])
    fits = recipes["statsmodels"]["fits"]
    expected = (fits["linear"].llf, fits["logged"].llf - fits["logged"].model.endog.sum())
    assert (found["linear"]["log_lik"], found["logged"]["log_lik"]) == approx(expected)


def test_the_recipe_for_test_rows_gives_their_weighted_error(recipes):
    variables = recipes["test rows"]
    new = variables["cars"][24:]
    expected = root_mean_squared_error(new.hp, variables["weighted"]["wt"].predict(new), sample_weight=new.disp)
    assert rows(variables["on_new_cars"])["wt"]["holdout_rmse"] == approx(expected)


def test_the_sklearn_recipe_gives_its_deviance(recipes):
    means = recipes["sklearn"]["means"].query("model_id == 'boosted'")
    found = rows(recipes["sklearn"]["by_deviance"])["boosted"]["holdout_deviance"]
    assert found == approx(len(means) * mean_tweedie_deviance(means.y, means.fitted, power=1.5))


def test_the_sklearn_recipe_gives_its_pinball_loss(recipes):
    highs = recipes["sklearn"]["highs"].query("model_id == 'boosted'")
    found = rows(recipes["sklearn"]["by_pinball"])["boosted"]["holdout_deviance"]
    assert found == approx(len(highs) * mean_pinball_loss(highs.y, highs.fitted, alpha=0.9))


def test_the_glum_recipe_gives_its_aic(recipes):
    glum = recipes["glum"]
    cars = glum["cars"]
    assert rows(glum["selection"])["wt+hp"]["aic"] == approx(glum["fit"].aic(cars[["wt", "hp"]], cars["cyl"]))


def test_the_r_recipe_gives_its_aic(recipes):
    by_r = pl.read_csv(RECIPES / "claims_aic.csv").sort("aic")
    assert_frame_equal(pl.read_csv(io.StringIO(recipes["r"]))["model_id", "aic"], by_r, rel_tol=1e-8)


def test_the_broom_recipe_gives_the_weighted_adjusted_r2(recipes):
    cars = recipes["statsmodels"]["cars"]
    weighted = smf.wls("hp ~ wt + qsec", cars, weights=cars.disp).fit()
    assert f"wt_qsec wins on adjusted R² ({weighted.rsquared_adj:.4f})" in recipes["broom"]


def test_the_tidymodels_recipe_gives_its_error(recipes):
    best, error = pl.read_csv(RECIPES / "predictions_rmse.csv").sort("rmse").row(0)
    r2 = 1 - error**2 / recipes["statsmodels"]["cars"].hp.var(ddof=0)
    assert recipes["tidymodels"].startswith(f"{best}/pre0_mod0_post0 wins on hold-out R² ({r2:.4f})")


def test_the_nixtla_recipe_gives_the_chosen_and_the_blended_forecast(recipes):
    backtest = recipes["nixtla"]["backtest"]
    forecasters = ["SeasonalNaive", "SeasWA", "SeasonalES"]
    is_early = backtest.cutoff < backtest.cutoff.median()
    halves = (mse(backtest[half].drop(columns="cutoff"), forecasters) for half in (is_early, ~is_early))
    scores, weights = scores_and_weights(*(half[forecasters].to_numpy() for half in halves))
    predicted = recipes["nixtla"]["forecaster"].forecast(df=recipes["nixtla"]["series"], h=7)
    forecasts = pl.from_pandas(predicted).sort("unique_id", "ds")[forecasters].to_numpy().reshape(20, 7, 3)
    chosen = forecasts[range(20), :, scores.argmin(axis=1)]
    blended = (forecasts * weights[:, None]).sum(axis=2)
    found = recipes["nixtla"]["next_week"].sort("unique_id", "ds")
    assert [found["chosen"].to_numpy(), found["blended"].to_numpy()] == [
        approx(chosen.ravel()),
        approx(blended.ravel()),
    ]


def test_the_economy_example_gives_the_skill_of_each_forecaster(checkout):
    backtest = pl.read_parquet("data/economy/residuals.parquet").pivot("model_id", values="fitted").drop("cutoff")
    errors = mse(backtest, ["Naive", "Holt"])
    overall = modelrank.run("pipelines/economy.toml").overall
    assert overall.filter(model_id="Holt")["skill"].item() == approx(1 - gmean(errors["Holt"] / errors["Naive"]))


@pytest.mark.parametrize("example", ["mtcars", "randhie", "visits", "economy", "airquality"])
def test_the_fit_scripts_make_the_committed_tables(checkout, example):
    runpy.run_path(f"data/{example}/fit.py", run_name="__main__")
    for path in Path("data", example).rglob("*.parquet"):
        committed = pl.read_parquet(ROOT / path)["fitted"].to_list()
        # Where an optimiser stops depends on its version, from the fifth digit on.
        assert pl.read_parquet(path)["fitted"].to_list() == approx(committed, rel=1e-4)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\(([^)#]+)#?([^)]*)", page.read_text(encoding="utf-8")):
        target = page.parent / path
        assert target.exists()
        if anchor:
            headings = re.findall("^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [heading.lower().replace(" ", "-") for heading in headings]


def test_every_column_flag_view_and_limit_is_documented():
    text = "".join(page.read_text(encoding="utf-8") for page in PAGES)
    names = [
        *SelectionTable.types(),
        *FLAGS,
        *inspect.signature(modelrank.rank).parameters,
        *(path.stem for path in (ROOT / "sql").glob("*.sql")),
    ]
    counts = [limits.FILES, limits.CANDIDATES, limits.CANDIDATE_ROWS, limits.STRETCHES, limits.ID_BYTES]
    expected = [*(f"`{name}`" for name in names), *(f"| {limit.most:,} |" for limit in counts)]
    assert [each for each in expected if each not in text] == []
