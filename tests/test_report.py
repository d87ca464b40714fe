"""The report, as a file and in a real browser."""

import os
import re
import shutil
import subprocess
import xml.etree.ElementTree as xml
from base64 import b64decode

import polars as pl
import pytest

import modelrank
from processes import cli
from support import candidates, without, write_job

HOSTILE = "<script>document.title='ran'</script>$x_$"
CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
QUIET = (
    "--headless --disable-gpu --disable-quic --no-first-run "
    "--disable-background-networking --disable-component-update --disable-sync"
)


@pytest.fixture(scope="module")
def output(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    frame = candidates(n=100).with_columns(pl.col("model_id").replace({"m2": HOSTILE}), area=pl.lit("<b>north</b>"))
    selection = 'by = ["area"]\non_violation = "exclude"'
    modelrank.run(write_job(folder, frame.filter(model_id="m1"), selection), run_id="before")
    modelrank.run(write_job(folder, without(frame, "m3", 1), selection), run_id="after")
    (folder / "residuals.parquet").unlink()
    return folder / "out"


def report(output, *options):
    with open(cli("report", output, *options, check=True).stdout.strip(), encoding="utf-8") as page:  # noqa: PTH123
        return page.read()


def test_the_page_holds_everything_that_it_shows(output):
    page = report(output)
    assert {link[:5] for link in re.findall(r'(?:src|href)="([^"]*)"', page)} == {"data:"}
    pictures = [xml.fromstring(b64decode(data)) for data in re.findall(r"base64,([^\"]*)", page)]
    fit, gaps, residuals = ("".join(picture.itertext()) for picture in pictures)
    assert ("peak" in fit, "<script>d" in gaps, "residual" in residuals) == (True, True, True)
    assert all(part in page for part in ('id="changes"', "missing_rows", "wins on adjusted R²"))


def test_an_earlier_run_shows_its_own_past(output, tmp_path):
    page = report(output, "--run-id", "before", "--to", tmp_path / "r.html")
    assert ("m1 wins" in page, 'id="changes"' in page) == (True, False)
    assert cli("report", output, "--run-id", "never").returncode == 2


def test_another_file_is_not_overwritten(output, tmp_path):
    (tmp_path / "mine.html").write_text("mine")
    assert cli("report", output, "--to", tmp_path / "mine.html").returncode == 5
    assert (tmp_path / "mine.html").read_text() == "mine"


def test_bins_count_the_winners_rows_and_only_a_job_makes_them(output):
    bins = pl.read_parquet(output / "runs" / "after" / "residual_bins.parquet")
    winner = candidates(n=100).filter(model_id="m2").select("fitted", residual=pl.col("y") - pl.col("fitted"))
    inside = [pl.col(v).is_between(pl.col(f"{v}_low") - 1e-9, pl.col(f"{v}_high") + 1e-9) for v in winner.columns]
    counted = bins.join(winner, how="cross").filter(inside).group_by(bins.columns).len()
    assert (bins["n_rows"].sum(), counted["len"].sum(), (counted["len"] == counted["n_rows"]).all()) == (100, 100, True)
    assert modelrank.rank(candidates()).residual_bins.is_empty()


@pytest.mark.skipif(CHROMIUM is None and not os.environ.get("CI"), reason="no Chromium")
def test_in_a_browser_a_hostile_name_stays_text(output, tmp_path):
    # The probe runs in a copy without the page's own ban on scripts, so that escaping alone is on trial.
    probe = """<script>onload = () => document.body.dataset.found = [document.title, document.scripts.length,
        [...document.images].filter(image => image.naturalWidth).length, document.querySelectorAll("b").length,
        document.querySelector("section .selected .name").innerText.length].join("|")</script>"""
    (tmp_path / "page.html").write_text(re.sub(r"<meta http-equiv[^>]*>", "", report(output)) + probe, encoding="utf-8")
    options = [*QUIET.split(), f"--user-data-dir={tmp_path}/profile", *(["--no-sandbox"] if os.geteuid() == 0 else [])]
    browser = subprocess.run(
        [CHROMIUM, *options, "--dump-dom", (tmp_path / "page.html").as_uri()],
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert f'data-found="Model selection: after|1|3|0|{len(HOSTILE)}"' in browser.stdout


@pytest.mark.parametrize(
    ("n_segments", "left_out"), [(500, "charts are drawn for 24 of 500"), (1, "19,950 lower candidates")]
)
def test_a_large_run_stays_small_and_says_what_is_left_out(tmp_path, n_segments, left_out):
    frame = candidates(n=10).join(pl.DataFrame({"copy": range(5000)}), how="cross")
    frame = frame.with_columns(model_id=pl.format("{}_{}", "model_id", "copy"), area=pl.col("copy") % n_segments)
    modelrank.run(write_job(tmp_path, frame, 'by = ["area"]'))
    page = report(tmp_path / "out")
    assert (left_out in page, page.count("<section"), len(page) < 8_000_000) == (True, n_segments, True)
    assert report(tmp_path / "out", "--segment", f"area={n_segments - 1}").count("<img") == 3


def test_a_run_from_summaries_says_which_charts_it_cannot_draw(tmp_path):
    modelrank.rank_summaries(pl.DataFrame({"model_id": "a", "n": 9, "n_predictors": 1, "r2": 1.0})).publish(tmp_path)
    assert "Needs leverage or test rows." in report(tmp_path)
