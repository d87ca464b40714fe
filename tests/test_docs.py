"""The examples of the README and the docs, run as written.

Blocks marked sh, python or sql are run. A csv or toml block is saved as the file that the next command
reads, and an output block must be what the command before it printed.
"""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import polars as pl
import pytest
import statsmodels.formula.api as smf
from pytest import approx
from sklearn.metrics import r2_score

import modelrank
from modelrank.model import limits
from modelrank.model.flags import FLAGS
from modelrank.model.tables import Published
from support import FIXTURES, ROOT, candidates, query, rows

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
SAVED_AS = {"csv": "residuals.csv", "toml": "job.toml"}
FORECASTS = candidates(n=60)


@pytest.fixture
def checkout(tmp_path, monkeypatch):
    """The examples, and a table in the layout of each tool that a recipe names."""
    for name in ("data", "pipelines"):
        shutil.copytree(ROOT / name, tmp_path / name)
    shutil.copy(FIXTURES / "broom" / "augment.csv", tmp_path)
    names = {".pred": "fitted", ".row": "row_id", "hp": "y", ".config": "model_id"}
    FORECASTS.select(wflow_id=pl.lit("basic_lm"), id=pl.lit("Fold1"), **names).write_csv(tmp_path / "predictions.csv")
    wide = FORECASTS.pivot("model_id", index=["row_id", "y"], values="fitted")
    row = pl.col("row_id")
    keys = {"unique_id": row // 6, "ds": (row % 3).cast(pl.Date), "cutoff": (row % 2).cast(pl.Date)}
    wide.select("y", **keys, Naive="m0", AutoETS="m2").write_parquet(tmp_path / "cross_validation.parquet")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("COLUMNS", "80")


def run_page(page):
    """The variables after each Python block, and what each shell block printed."""
    results, variables = [], {}
    for kind, code in re.findall(r"^```(\w+)\n(.*?)^```", page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE):
        if kind in SAVED_AS:
            Path(SAVED_AS[kind]).write_text(code)
        elif kind == "sh":
            done = subprocess.run(["sh", "-ec", code], capture_output=True, text=True)
            assert done.returncode == (3 if "exit code 3" in code else 0), done.stderr
            results.append(done.stdout or done.stderr)
        elif kind == "output":
            assert [line.rstrip() for line in results[-1].strip().splitlines()] == code.strip().splitlines()
        elif kind == "python":
            exec(code, variables)
            results.append(dict(variables))
        elif kind == "sql":
            results.append(query("out/randhie", code))
    return results


@pytest.mark.parametrize("name", ["README.md", "docs/comparison.md", "docs/operating.md", "docs/views.md"])
def test_examples_run(checkout, name):
    assert run_page(ROOT / name)


def test_recipes_give_their_tools_own_figures(checkout):
    statsmodels, sklearn, broom, tidymodels, nixtla, hive = run_page(ROOT / "docs" / "recipes.md")
    assert statsmodels["selection"].table["adj_r2"][0] == approx(statsmodels["fits"]["wt + qsec"].rsquared_adj)
    forest = sklearn["table"].query("model_id == 'forest'")
    assert rows(sklearn["selection"])["forest"]["holdout_r2"] == approx(r2_score(forest.y, forest.fitted))
    cars = pd.read_csv("data/mtcars/mtcars.csv")
    assert (
        f"wt_qsec wins on adjusted R² ({smf.wls('hp ~ wt + qsec', cars, weights=cars.disp).fit().rsquared_adj:.4f})"
        in broom
    )
    scores = {model: r2_score(part["y"], part["fitted"]) for (model,), part in FORECASTS.group_by("model_id")}
    assert f"basic_lm/m3 wins on hold-out R² ({scores['m3']:.4f})" in tidymodels
    assert nixtla["selection"].table["model_id", "holdout_r2"].row(0) == ("AutoETS", approx(scores["m2"]))
    plain = modelrank.rank("data/randhie/residuals", by="plan")
    assert hive["selection"].table["segment", "model_id"].equals(plain.table["segment", "model_id"])


@pytest.mark.parametrize("example", ["mtcars", "randhie", "airquality"])
def test_the_fit_scripts_make_the_committed_tables(checkout, example):
    subprocess.run([sys.executable, f"data/{example}/fit.py"], check=True)
    for path in Path("data", example).rglob("*.parquet"):
        assert pl.read_parquet(path)["fitted"].to_list() == approx(pl.read_parquet(ROOT / path)["fitted"].to_list())


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\(([^)#]+)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_every_column_flag_view_and_limit_is_documented():
    text = "".join(page.read_text(encoding="utf-8") for page in PAGES)
    names = [*Published.types(), *FLAGS, *(path.stem for path in (ROOT / "sql").glob("*.sql"))]
    counts = [limits.FILES, limits.CANDIDATES, limits.CANDIDATE_ROWS, limits.STRETCHES]
    expected = [*(f"`{name}`" for name in names), *(f"| {limit.most:,} |" for limit in counts)]
    assert [each for each in expected if each not in text] == []
