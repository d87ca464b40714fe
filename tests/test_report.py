"""The report, driven in Chromium."""

import json
import os
import shlex
import shutil
import subprocess
from pathlib import Path

import polars as pl
import pytest
from playwright.sync_api import sync_playwright
from pytest import approx

import modelrank
from processes import cli
from support import FIXTURES, candidates, without, write_job

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
QUIET = "--disable-gpu --disable-quic --disable-background-networking --disable-component-update --disable-sync"
HOSTILE = "</script><img src=x onerror=document.title='ran'><b>%{x}$x_$"
LONG = "a_very_long_name_for_a_model_with_depth_{}_and_a_very_long_tail_that_all_share"
NAMES = {"m0": "1", "m2": HOSTILE, "m3": LONG.format(3), "m4": LONG.format(4)}
LINES = ["home/contents", "<b>north</b>", *(f"line {n}" for n in range(128))]


@pytest.fixture(scope="module")
def output(tmp_path_factory):
    """Two runs. In the second every choice changes, one segment is gone and one has a violation."""
    folder = tmp_path_factory.mktemp("report")
    frame = candidates(n=60, n_models=5).join(pl.DataFrame({"line": LINES}), how="cross")
    frame = frame.with_columns(terms=pl.col("model_id").replace({"m0": "1", "m1": "a", "m2": "a+<i>b</i>"}))
    broken = without(frame.filter(line="line 0"), "m1", 1)
    nights = {
        "before": frame.filter(model_id="m1"),
        "after": pl.concat([frame.filter(~pl.col("line").is_in(["line 0", "line 1"])), broken]),
    }
    for run_id, rows in nights.items():
        config = write_job(
            folder,
            rows.with_columns(pl.col("model_id").replace(NAMES)),
            'by = "line"\non_violation = "exclude"',
            output="my cars",
        )
        modelrank.run(config, run_id=run_id)
    (folder / "residuals.parquet").unlink()
    return folder / "my cars"


def report(output, *options):
    return Path(cli("report", output, *options, check=True).stdout.strip())


@pytest.fixture(scope="module")
def whole(output):
    return report(output)


@pytest.fixture(scope="module")
def browser():
    if CHROMIUM is None and not os.environ.get("CI"):
        pytest.skip("no Chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=QUIET.split())


@pytest.fixture
def visit(browser):
    """Opens a file without the page's own ban on other scripts, so that escaping alone is on trial."""
    troubles, pages = [], []

    def opened(path, fragment="", **options):
        pages.append(
            page := browser.new_page(**{"viewport": {"width": 1280, "height": 800}, "bypass_csp": True, **options})
        )
        page.on("pageerror", troubles.append)
        page.on("console", lambda message: message.type == "error" and troubles.append(message.text))
        page.on(
            "request", lambda request: request.url.startswith(("data:", path.as_uri())) or troubles.append(request.url)
        )
        page.goto(path.as_uri() + fragment)
        return page

    yield opened
    for page in pages:
        page.close()
    assert troubles == []


def cells(page, selector, column):
    return page.locator(f"{selector} tbody tr:not(.filtered) td:nth-child({column})").all_text_contents()


def test_the_first_screen_says_what_was_ranked_and_what_needs_attention(whole, visit):
    page = visit(whole, bypass_csp=False)
    assert page.inner_text("h1") == "my cars"
    assert all(
        part in page.inner_text("#subject") for part in ("7,740 training", "645 in 129 segments", "adjusted R²", "best")
    )
    assert all(
        part in page.inner_text("#attention")
        for part in ("129 segments changed", "gone since the run before: line=line 1", "1 segment with violations")
    )
    assert page.locator("#overall tbody tr").first.bounding_box()["y"] < 800
    assert (page.evaluate("document.body.scrollHeight") < 3500, page.locator("svg").count()) == (True, 0)
    assert (
        len(cells(page, "#changes", 1)),
        set(cells(page, "#changes", 4)) >= {"predicts clearly better", "segment gone"},
    ) == (130, True)
    assert float(cells(page, "#changes", 5)[0]) > 0
    page.get_by_role("link", name="line=home/contents").first.click()
    page.wait_for_selector(".plot svg")
    assert page.locator(".plot.js-plotly-plot").count() == 5


def test_segments_sort_and_filter(whole, visit):
    page = visit(whole)
    page.click("#segments th:nth-child(1)")
    assert cells(page, "#segments", 1)[:5] == [
        f"line={line}" for line in ("<b>north</b>", "home/contents", "line 0", "line 2", "line 3")
    ]
    page.fill("#search", "HOME/")
    assert cells(page, "#segments", 1) == ["line=home/contents"]
    page.fill("#search", "")
    page.click("[data-show=violations]")
    assert cells(page, "#segments", 1) == ["line=line 0"]
    for _ in range(2):
        page.click("#overall th:nth-child(4)")
    assert cells(page, "#overall", 1)[0] == "1"


def test_a_linked_segment_shows_its_detail_and_names_stay_text(whole, visit):
    page = visit(whole, "#segment=line%3D%3Cb%3Enorth%3C%252Fb%3E")
    text = page.inner_text("#detail")
    assert all(
        part in text
        for part in ("line=<b>north</b>", f"“{HOSTILE}”", "The runner-up, “", "fit peaks at size", "clearly worse")
    )
    ticks = page.locator(".plot").first.locator(".ytick").all_text_contents()
    assert (len(set(ticks)), sum("depth_3" in tick for tick in ticks), sum("depth_4" in tick for tick in ticks)) == (
        5,
        1,
        1,
    )
    page.evaluate(
        "row => Plotly.Fx.hover(document.querySelector('.plot'), [{curveNumber: 0, pointNumber: row}])",
        next(row for row, tick in enumerate(ticks) if "script" in tick),
    )
    assert page.locator(".hovertext").text_content().startswith(HOSTILE)
    assert (
        "<i>b</i>" in page.locator(".ytick").all_text_contents(),
        page.title(),
        page.locator("img, #detail b").count(),
    ) == (True, "my cars: model selection, after", 0)


def test_the_print_is_a_whole_record(output, whole, visit, tmp_path):
    page = visit(whole, "#segment=line%3Dline%200")
    page.fill("#search", "home")
    page.pdf(path=tmp_path / "r.pdf", format="A4")
    printed = "".join(subprocess.check_output(["pdftotext", "-raw", tmp_path / "r.pdf", "-"], text=True).split())
    fingerprint = json.loads((output / "runs" / "after" / "run.json").read_text())["inputs"][0]["fingerprint"]
    assert all(part in printed for part in (fingerprint, "missing_rows", "Signature", "Termimportance", "excluded"))
    assert (printed.count("line=line127"), printed.count("clearlyworse") > 250) == (3, True)
    page.emulate_media(media="print")
    page.set_viewport_size({"width": 688, "height": 1000})  # A4 less its margins
    assert page.evaluate("[...document.querySelectorAll('table')].every(table => table.offsetWidth <= 688)")


def test_on_a_dark_phone_the_name_stays_beside_its_scores(whole, visit):
    page = visit(whole, "#segment=line%3Dline%202", viewport={"width": 375, "height": 700}, color_scheme="dark")
    assert page.evaluate("[document.documentElement.scrollWidth, getComputedStyle(document.body).backgroundColor]") == [
        375,
        "rgb(20, 24, 29)",
    ]
    assert (
        page.evaluate("(box => (box.scrollLeft = 999, box.scrollLeft))(document.querySelector('#detail .scroll'))")
        > 100
    )
    assert page.locator("#detail td").first.bounding_box()["x"] == approx(16, abs=1)


def test_a_page_on_one_segment_speaks_of_that_one_and_spares_the_full_report(output, whole, visit):
    before = whole.read_bytes()
    (path,) = {
        report(output, "--segment", name) for name in ("line=home/contents", "line=home%2Fcontents", "home/contents")
    }
    page = visit(path)
    assert (whole.read_bytes() == before, cells(page, "#changes", 1), page.locator("#violations").count()) == (
        True,
        ["line=home/contents"],
        0,
    )
    assert "covers only 1 of its 129 segments" in page.inner_text("header")
    assert cli("report", output, "--segment", "nowhere").returncode == 2


def test_an_earlier_run_shows_its_own_past(output, tmp_path):
    page = report(output, "--run-id", "before", "--to", tmp_path / "r.html").read_text(encoding="utf-8")
    assert ("no earlier run" in page, 'id="changes"' in page) == (True, False)
    assert cli("report", output, "--run-id", "never").returncode == 2


def test_another_file_is_not_overwritten(output, tmp_path):
    (tmp_path / "mine.html").write_text("mine")
    assert cli("report", output, "--to", tmp_path / "mine.html").returncode == 5
    assert (tmp_path / "mine.html").read_text() == "mine"


def test_bins_and_bands_hold_the_rows_of_the_choice(tmp_path):
    rows = pl.read_csv(FIXTURES / "glm" / "insurance" / "residuals.csv").rename({"exposure": "(exposure)"})
    modelrank.run(write_job(tmp_path, rows, 'family = "poisson"'), run_id="r")
    bins, bands = (
        pl.read_parquet(tmp_path / "out" / "runs" / "r" / f"{name}.parquet") for name in ("residual_bins", "bands")
    )
    winner = rows.filter(model_id="main").with_columns(residual=pl.col("y") - pl.col("fitted"))
    inside = [pl.col(v).is_between(pl.col(f"{v}_low"), pl.col(f"{v}_high")) for v in ("fitted", "residual")]
    counted = bins.join(winner, how="cross").filter(inside).group_by(bins.columns).len()
    assert (bins["n_rows"].sum(), counted["len"].sum(), (counted["len"] == counted["n_rows"]).all()) == (64, 64, True)
    lowest = winner.sort(pl.col("fitted") / pl.col("(exposure)")).head(7).sum()
    assert bands["n_rows", "expected", "actual"].row(0) == approx(
        (7, *(lowest[v][0] / lowest["(exposure)"][0] for v in ("fitted", "y")))
    )


def test_one_fitted_value_draws_no_funnel(tmp_path, visit):
    modelrank.run(write_job(tmp_path, candidates(n=200), 'pin = "m0"'), run_id="r")
    assert pl.read_parquet(tmp_path / "out" / "runs" / "r" / "residual_bins.parquet")["fitted_low"].n_unique() == 1
    assert all(
        part in visit(report(tmp_path / "out")).inner_text("#detail")
        for part in ("one value for all rows", "it is pinned")
    )


def test_a_glm_gets_no_least_squares_verdict(tmp_path, visit):
    case = FIXTURES / "glm" / "birthwt"
    modelrank.rank(case / "residuals.csv", case / "models.csv").publish(tmp_path)
    text = visit(report(tmp_path)).inner_text("#detail")
    assert ("R²" in text, "D²" in text, "binomial deviance" in text) == (False, True, True)


def test_a_run_too_large_for_one_page_names_a_command_that_shows_the_rest(tmp_path, visit):
    summaries = pl.DataFrame({"model_id": range(2500), "n": 9, "n_predictors": 1, "r2": 1.0, "area": "it's a/b"})
    modelrank.rank_summaries(summaries, by="area").publish(tmp_path / "my out")
    page = visit(report(tmp_path / "my out"))
    assert all(
        part in page.inner_text("#detail")
        for part in ("Left out: 500 lower candidates", "Needs leverage or test rows.")
    )
    program, *arguments = shlex.split(page.inner_text("#left-out code"))
    assert (program, len(cells(visit(Path(cli(*arguments, cwd="/", check=True).stdout.strip())), "#detail", 1))) == (
        "modelrank",
        2500,
    )


def test_runs_of_format_1_get_a_report(tmp_path, visit):
    page = visit(report(shutil.copytree(FIXTURES / "format_1", tmp_path / "out")), "#segment=area%3Dnorth")
    assert ("“m2” wins on" in page.inner_text("#detail"), page.locator(".js-plotly-plot").count() >= 2) == (True, True)
    assert (
        cells(page, "#changes", 2),
        "not recorded" in page.inner_text("#inputs") or not cells(page, "#inputs", 1),
    ) == (["m3"], True)


def test_a_quantile_is_not_held_to_the_mean_and_a_pin_past_a_requirement_is_doubtful(tmp_path):
    settings = 'out_of_sample = true\nloss = "quantile(0.9)"\npin = "m0"\nrequire = "rank = 1"'
    modelrank.run(write_job(tmp_path, candidates(), settings))
    page = report(tmp_path / "out").read_text(encoding="utf-8")
    assert ('"bands":null' in page, '"actual_to_expected":' in page) == (True, False)
    assert "with a doubtful choice" in page
