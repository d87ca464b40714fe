"""A selection as Python prints it and a notebook shows it, and the best-subsets table."""

import math
import shutil
from xml.etree import ElementTree

import polars as pl
import pytest
from markdown_it import MarkdownIt
from pytest import approx

import modelrank
from modelrank.cli.terminal import print_ranking
from processes import cli
from support import FIXTURES, query

CEMENT = FIXTURES / "r" / "cement"
MARKUP = "<b>[red]a&b"


@pytest.fixture(scope="module")
def aic_table(tmp_path_factory):
    path = tmp_path_factory.mktemp("printing") / "aic.csv"
    path.write_text(f"model,K,AIC\n{MARKUP},3,100\nplain,2,102\n")
    return path


@pytest.fixture(scope="module")
def selection(aic_table):
    return modelrank.rank_summaries(aic_table)


@pytest.fixture(scope="module")
def page(selection):
    return ElementTree.fromstring(selection._repr_html_())


def test_print_gives_what_the_command_prints(aic_table, selection):
    assert str(selection).split() == cli("rank", aic_table, "--summaries").stdout.split()


def test_a_notebook_shows_the_verdict_with_names_as_text(page):
    assert page.find("p").text == f"{MARKUP} wins on AIC (100.00), 2.0000 ahead of plain."


def rendered(markdown):
    html = MarkdownIt().enable(["table", "strikethrough"]).render(markdown)
    return ElementTree.fromstring(f"<div>{html}</div>")


@pytest.mark.parametrize("name", [MARKUP, "1. a|b", "# *c*_d_ ~~e~~", "- `f`\\", "[g](h) a_b", "&amp;", "1) $x$"])
def test_markdown_has_what_a_notebook_shows(name, capsys):
    ranked = modelrank.rank_summaries(pl.DataFrame({"model": [name, "plain"], "K": [3, 2], "AIC": [100, 102]}))
    print_ranking(ranked, "markdown")
    pages = (rendered(capsys.readouterr().out), ElementTree.fromstring(ranked._repr_html_()))
    found, due = ([(each.tag, (each.text or "").strip()) for each in page.iter()] for page in pages)
    assert found == due


def test_a_query_gives_every_row_as_markdown(selection, tmp_path):
    selection.publish(tmp_path)
    answer = cli("sql", tmp_path, "select i, 'a|b' as name from range(150) as numbers(i)", "--format", "markdown")
    assert [cell.text for cell in rendered(answer.stdout).iter("td")][-2:] == ["149", "a|b"]


def test_a_ranking_by_aic_shows_akaike_weights(page):
    titles, *lines = ([cell.text for cell in row] for row in page.iter("tr"))
    best = 1 / (1 + math.exp(-1))
    assert [float(line[titles.index("weight")]) for line in lines] == approx([best, 1 - best], abs=5e-4)


def test_a_ranking_by_bic_shows_no_akaike_weights(aic_table):
    assert "weight" not in str(modelrank.rank_summaries(pl.read_csv(aic_table).with_columns(n=50), rank_by="bic"))


def test_the_complexity_path_has_rs_cp_and_s(tmp_path):
    modelrank.rank(CEMENT / "residuals.csv", CEMENT / "models.csv").publish(tmp_path)
    best = (
        pl.read_csv(CEMENT / "expected.csv")
        .sort(-pl.col("df_resid"), "rss")
        .unique("df_resid", keep="first", maintain_order=True)
    )
    assert query(tmp_path, "select cp, sigma from complexity_path") == [
        approx(row) for row in best["cp", "sigma"].rows()
    ]


@pytest.mark.parametrize("stored", ["format_1", "format_2"])
def test_the_complexity_path_of_an_old_run_has_cp_and_s(stored, tmp_path):
    output = shutil.copytree(FIXTURES / stored, tmp_path / "out")
    agrees = """
        select distinct path.cp = fit.cp and path.sigma = fit.sigma
        from complexity_path as path join selection as fit using (segment, model_id)
    """
    assert query(output, agrees) == [(True,)]
