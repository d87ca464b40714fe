"""The report, driven in Chromium."""

import json
import shlex
import shutil
from pathlib import Path

import polars as pl
import pytest
from browsing import cells, opened, printed_pages
from pytest import approx

import modelrank
from processes import cli
from support import FIXTURES, candidates, without, write_job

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
def first_screen(browser, whole):
    with opened(browser, whole, bypass_csp=False) as page:
        yield page


@pytest.mark.parametrize(
    ("selector", "words"),
    [
        ("h1", "my cars"),
        ("#subject", "7,740 training"),
        ("#subject", "645 in 129 segments"),
        ("#subject", "adjusted R²"),
        ("#subject", "best"),
        ("#attention", "128 segments changed"),
        ("#attention", "gone since the run before: line=line 1 (last choice m1)"),
        ("#attention", "1 segment with a candidate that was excluded"),
    ],
)
def test_the_first_screen_says_what_was_ranked_and_what_needs_attention(first_screen, selector, words):
    assert words in first_screen.inner_text(selector)


def test_the_overall_standing_starts_on_the_first_screen(first_screen):
    assert first_screen.locator("#overall tbody tr").first.bounding_box()["y"] < 800


def test_many_segments_make_no_long_page(first_screen):
    assert first_screen.evaluate("document.body.scrollHeight") < 3500


def test_nothing_is_drawn_until_a_segment_is_asked_for(first_screen):
    assert first_screen.locator("svg").count() == 0
    first_screen.locator("#segments a:text-is('line=home/contents')").click()
    first_screen.wait_for_selector(".plot svg")
    assert first_screen.locator(".plot.js-plotly-plot").count() == 8


def test_every_change_is_listed(first_screen):
    assert len(cells(first_screen, "#changes", 1)) == 130


def test_a_change_has_its_cause(first_screen):
    assert set(cells(first_screen, "#changes", 4)) >= {"predicts clearly better", "segment gone"}


def test_a_change_has_its_margin(first_screen):
    assert float(cells(first_screen, "#changes", 5)[0]) > 0


@pytest.fixture(scope="module")
def used_page(browser, whole):
    with opened(browser, whole) as page:
        yield page


@pytest.fixture
def fresh_page(used_page):
    """Each test sorts a table of its own."""
    used_page.evaluate("showConcern('')")
    return used_page


def test_segments_sort_in_natural_order(fresh_page):
    fresh_page.click("#segments th:nth-child(1)")
    lines = ("<b>north</b>", "home/contents", "line 0", "line 2", "line 3")
    assert cells(fresh_page, "#segments", 1)[:5] == [f"line={line}" for line in lines]


def test_segments_filter_by_text(fresh_page):
    fresh_page.fill("#search", "HOME/")
    assert cells(fresh_page, "#segments", 1) == ["line=home/contents"]


def test_segments_filter_by_concern(fresh_page):
    fresh_page.click("[data-show=violations]")
    assert cells(fresh_page, "#segments", 1) == ["line=line 0"]


def test_a_second_click_reverses_the_order(fresh_page):
    for _ in range(2):
        fresh_page.click("#overall th:has-text('mean rank')")
    assert cells(fresh_page, "#overall", 1)[0] == "1"


def test_sorting_starts_the_list_at_its_top(fresh_page):
    fresh_page.evaluate("document.querySelector('#changes .scroll').scrollTop = 900")
    fresh_page.click("#changes th:nth-child(1)")
    assert fresh_page.evaluate("document.querySelector('#changes .scroll').scrollTop") == 0


def test_an_attention_link_clears_the_filter(fresh_page):
    fresh_page.fill("#search", "home")
    fresh_page.click("[data-show=violations]")
    assert cells(fresh_page, "#segments", 1) == ["line=line 0"]


def test_a_link_to_a_vanished_segment_says_so(fresh_page):
    fresh_page.click("#attention a:text-is('line=line 1')")
    assert fresh_page.inner_text("#detail p") == "This segment is gone since the run before. Its last choice was “m1”."


def test_a_link_to_an_unknown_segment_says_so(fresh_page):
    fresh_page.evaluate("location.hash = 'segment=<b>nowhere'")
    fresh_page.wait_for_selector("#detail h2:text-is('<b>nowhere')")
    assert fresh_page.inner_text("#detail p") == "This run has no such segment."


@pytest.fixture(scope="module")
def north(browser, whole):
    with opened(browser, whole, "#segment=line%3D%3Cb%3Enorth%3C%252Fb%3E") as page:
        yield page


@pytest.fixture
def ticks(north):
    return north.locator("figure:has-text('Gaps to') .ytick").all_text_contents()


@pytest.mark.parametrize(
    "words", ["line=<b>north</b>", f"“{HOSTILE}”", "The runner-up, “", "fit peaks at size", "clearly worse"]
)
def test_a_linked_segment_shows_its_detail(north, words):
    assert words in north.inner_text("#detail")


def test_every_candidate_has_a_tick_of_its_own(ticks):
    assert len(set(ticks)) == 5


@pytest.mark.parametrize("part", ["depth_3", "depth_4"])
def test_a_shortened_name_keeps_what_sets_it_apart(ticks, part):
    assert len([tick for tick in ticks if part in tick]) == 1


def test_a_name_stays_text_under_the_pointer(north, ticks):
    hover = "row => Plotly.Fx.hover(document.querySelectorAll('.plot')[1], [{curveNumber: 0, pointNumber: row}])"
    north.evaluate(hover, next(row for row, tick in enumerate(ticks) if "script" in tick))
    assert north.locator(".hovertext").text_content().startswith(HOSTILE)


def test_a_term_stays_text_in_its_chart(north):
    assert "<i>b</i>" in north.locator(".ytick").all_text_contents()


def test_a_name_runs_no_script(north):
    assert north.title() == "my cars: model selection, after"


def test_a_name_makes_no_element(north):
    assert north.locator("img, #detail b").count() == 0


@pytest.fixture(scope="module")
def page_to_print(browser, output):
    with opened(browser, report(output, "--segment", "line 0", "--segment", "line 127")) as page:
        page.fill("#search", "home")
        yield page


@pytest.fixture(scope="module")
def printed(page_to_print):
    return "".join(printed_pages(page_to_print))


@pytest.mark.parametrize("words", ["missing_rows", "Signature", "Termimportance", "excluded"])
def test_the_print_has_every_part(printed, words):
    assert words in printed


def test_the_print_has_the_inputs_fingerprint(output, printed):
    assert json.loads((output / "runs" / "after" / "run.json").read_text())["inputs"][0]["fingerprint"] in printed


def test_the_print_has_the_segments_that_a_filter_hides(printed):
    assert printed.count("line=line127") == 4  # for attention, as a segment, as a change, and with its ranking


@pytest.fixture(scope="module")
def many_pages(browser, tmp_path_factory):
    """Of 90 segments, which all need attention, since they come from summaries."""
    folder = tmp_path_factory.mktemp("long")
    models = pl.DataFrame({"model_id": ["small", "large"], "n": 40, "n_predictors": [1, 2], "r2": [0.4, 0.5]})
    modelrank.rank_summaries(models.join(pl.DataFrame({"area": range(90)}), how="cross"), by="area").publish(folder)
    with opened(browser, report(folder), "#segment=area%3D0") as page:
        return printed_pages(page)


def test_a_printed_table_repeats_its_header_on_its_next_page(many_pages):
    assert many_pages[1].count("area=") > 10
    assert "segmentchoicereason" in many_pages[1]


def test_the_print_has_the_charts_of_segments_that_need_attention(many_pages):
    """Those of the open segment, and of ten more."""
    assert "".join(many_pages).count("Thedottedline") == 11


def test_the_print_says_whose_charts_are_left_out(many_pages):
    assert "Leftout:thechartsof79ofthesesegments" in "".join(many_pages)


def test_the_print_has_the_candidates_of_every_segment(many_pages):
    assert "".join(many_pages).count("small210.3842") == 91


def test_the_printed_tables_fit_the_paper(page_to_print, printed):
    page_to_print.emulate_media(media="print")
    page_to_print.set_viewport_size({"width": 688, "height": 1000})  # A4 less its margins
    assert page_to_print.evaluate("[...document.querySelectorAll('table')].every(table => table.offsetWidth <= 688)")


@pytest.fixture(scope="module")
def dark_phone(browser, whole):
    phone = {"width": 375, "height": 700}
    with opened(browser, whole, "#segment=line%3Dline%202", viewport=phone, color_scheme="dark") as page:
        yield page


def test_the_page_fits_a_phone(dark_phone):
    assert dark_phone.evaluate("document.documentElement.scrollWidth") == 375


def test_on_a_phone_a_table_says_that_it_scrolls(dark_phone):
    hint = dark_phone.evaluate("getComputedStyle(document.querySelector('#detail .scroll'), '::before').content")
    assert "Scroll sideways" in hint


def test_on_a_phone_a_table_says_that_it_has_more_rows(dark_phone):
    assert dark_phone.inner_text("#segments .more-rows") == "Scroll the table for all its 129 rows ↓"
    assert dark_phone.locator("#inputs .more-rows").count() == 0


def test_on_a_phone_a_long_name_breaks_between_its_words(dark_phone):
    ends_of_lines = """cell => {
        const letters = [...cell.childNodes].flatMap(node => [...node.textContent].map((letter, place) => {
            const range = new Range();
            range.setStart(node, place);
            range.setEnd(node, place + 1);
            return [letter, range.getBoundingClientRect().bottom];
        }));
        return letters.filter(([, bottom], place) => letters[place + 1]?.[1] > bottom).map(([letter]) => letter);
    }"""
    assert set(dark_phone.locator("#detail td", has_text="depth_3").first.evaluate(ends_of_lines)) == {"_"}


def test_the_page_can_be_dark(dark_phone):
    assert dark_phone.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(20, 24, 29)"


def test_on_a_phone_the_name_stays_beside_its_scores(dark_phone):
    dark_phone.evaluate("document.querySelector('#detail .scroll').scrollLeft = 999")
    dark_phone.wait_for_function("document.querySelector('#detail .scroll').scrollLeft > 100", timeout=5000)
    assert dark_phone.locator("#detail td").first.bounding_box()["x"] == approx(16, abs=1)


@pytest.fixture(scope="module")
def on_one_segment(output):
    return report(output, "--segment", "line=home/contents")


@pytest.fixture(scope="module")
def one_segment(browser, on_one_segment):
    with opened(browser, on_one_segment) as page:
        yield page


@pytest.mark.parametrize("name", ["line=home%2Fcontents", "home/contents"])
def test_a_segment_has_other_names(output, on_one_segment, name):
    assert report(output, "--segment", name) == on_one_segment


def test_a_page_on_one_segment_spares_the_full_report(whole, on_one_segment):
    assert on_one_segment != whole


def test_a_page_on_one_segment_says_so(one_segment):
    assert "covers only 1 of its 129 segments" in one_segment.inner_text("header")


def test_a_page_on_one_segment_has_its_change_alone(one_segment):
    assert cells(one_segment, "#changes", 1) == ["line=home/contents"]


def test_a_page_on_one_segment_lacks_the_violations_of_others(one_segment):
    assert one_segment.locator("#violations").count() == 0


@pytest.mark.parametrize("option", ["--segment", "--run-id"])
def test_an_unknown_name_is_wrong_usage(output, option):
    assert cli("report", output, option, "nowhere").returncode == 2


def test_an_earlier_run_shows_its_own_past(output, tmp_path):
    page = report(output, "--run-id", "before", "--to", tmp_path / "r.html").read_text(encoding="utf-8")
    assert "no earlier run" in page


def test_an_earlier_run_spares_the_latest_report(output, whole):
    assert report(output, "--run-id", "before") != whole


def test_another_file_is_not_overwritten(output, tmp_path):
    (tmp_path / "mine.html").write_text("mine")
    answer = cli("report", output, "--to", tmp_path / "mine.html")
    assert (answer.returncode, (tmp_path / "mine.html").read_text()) == (5, "mine")


@pytest.fixture(scope="module")
def insurance():
    return pl.read_csv(FIXTURES / "glm" / "insurance" / "residuals.csv").rename({"exposure": "(exposure)"})


@pytest.fixture(scope="module")
def insurance_run(insurance, tmp_path_factory):
    """Its choice is the model `main`, of 64 rows."""
    folder = tmp_path_factory.mktemp("insurance")
    modelrank.run(write_job(folder, insurance, 'family = "poisson"'), run_id="r")
    return folder / "out" / "runs" / "r"


def test_bins_hold_every_row_of_the_choice(insurance_run):
    assert pl.read_parquet(insurance_run / "residual_bins.parquet")["n_rows"].sum() == 64


def test_each_bin_counts_the_rows_inside_it(insurance, insurance_run):
    bins = pl.read_parquet(insurance_run / "residual_bins.parquet")
    rows = insurance.filter(model_id="main").select("fitted", residual=pl.col("y") - pl.col("fitted"))
    inside = [pl.col(axis).is_between(pl.col(f"{axis}_low"), pl.col(f"{axis}_high")) for axis in rows.columns]
    counted = [rows.join(one, how="cross").filter(inside).height for one in bins.iter_slices(1)]
    assert counted == bins["n_rows"].to_list()


@pytest.fixture(scope="module")
def pinned_mean(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mean")
    modelrank.run(write_job(folder, candidates(n=200), 'pin = "m0"'), run_id="r")
    return folder / "out"


@pytest.fixture(scope="module")
def on_a_pinned_mean(browser, pinned_mean):
    with opened(browser, report(pinned_mean)) as page:
        return page.inner_text("#detail")


def test_one_fitted_value_makes_one_column_of_bins(pinned_mean):
    assert pl.read_parquet(pinned_mean / "runs" / "r" / "residual_bins.parquet")["fitted_low"].n_unique() == 1


def test_one_fitted_value_draws_no_funnel(on_a_pinned_mean):
    assert "one value for all rows" in on_a_pinned_mean


def test_a_pin_is_named(on_a_pinned_mean):
    assert "it is pinned" in on_a_pinned_mean


def test_a_glm_is_judged_by_deviance_and_not_by_squares(browser, tmp_path):
    case = FIXTURES / "glm" / "birthwt"
    modelrank.rank(case / "residuals.csv", case / "models.csv").publish(tmp_path)
    with opened(browser, report(tmp_path)) as page:
        text = page.inner_text("#detail")
    assert [words for words in ("R²", "D²", "binomial deviance") if words in text] == ["D²", "binomial deviance"]


@pytest.fixture(scope="module")
def too_large(browser, tmp_path_factory):
    folder = tmp_path_factory.mktemp("large") / "my out"
    summaries = pl.DataFrame({"model_id": range(2500), "n": 9, "n_predictors": 1, "r2": 1.0, "area": "it's a/b"})
    modelrank.rank_summaries(summaries, by="area").publish(folder)
    with opened(browser, report(folder)) as page:
        yield page


def test_a_run_too_large_for_one_page_says_what_is_left_out(too_large):
    assert "Left out: 500 lower candidates" in too_large.inner_text("#detail")


def test_a_chart_that_cannot_be_drawn_says_what_it_needs(too_large):
    assert "The gaps need leverage or test rows." in too_large.inner_text("#detail")


def test_a_run_too_large_for_one_page_names_a_command_that_shows_the_rest(browser, too_large):
    arguments = shlex.split(too_large.inner_text("#left-out code").removeprefix("modelrank "))
    path = Path(cli(*arguments, cwd="/", check=True).stdout.strip())
    with opened(browser, path) as page:
        assert len(cells(page, "#detail", 1)) == 2500


@pytest.fixture(scope="module")
def format_1(browser, tmp_path_factory):
    folder = shutil.copytree(FIXTURES / "format_1", tmp_path_factory.mktemp("format 1") / "out")
    with opened(browser, report(folder), "#segment=area%3Dnorth") as page:
        yield page


def test_a_run_of_format_1_gets_its_verdict(format_1):
    assert "“m2” wins on" in format_1.inner_text("#detail")


def test_a_run_of_format_1_gets_charts(format_1):
    assert format_1.locator(".js-plotly-plot").count() >= 2


def test_a_run_of_format_1_shows_its_change(format_1):
    assert cells(format_1, "#changes", 2) == ["m3"]


def test_a_run_of_format_1_has_no_fingerprint(format_1):
    assert "not recorded" in format_1.text_content("#inputs")


def test_a_run_of_format_2_gets_all_its_charts(browser, tmp_path):
    folder = shutil.copytree(FIXTURES / "format_2", tmp_path / "out")
    with opened(browser, report(folder), "#segment=skill%3D2%2Farea%3Dsouth") as page:
        assert page.locator(".js-plotly-plot").count() == 6


@pytest.fixture(scope="module")
def on_a_pinned_quantile(tmp_path_factory):
    folder = tmp_path_factory.mktemp("quantile")
    settings = 'out_of_sample = true\nloss = "quantile(0.9)"\npin = "m0"\nrequire = "rank = 1"'
    modelrank.run(write_job(folder, candidates(), settings))
    return report(folder / "out").read_text(encoding="utf-8")


def test_a_quantile_is_held_to_its_share_of_rows(on_a_pinned_quantile):
    assert '"expected":[0.9]' in on_a_pinned_quantile


def test_a_quantile_is_not_held_to_the_mean(on_a_pinned_quantile):
    assert '"actual / expected"' not in on_a_pinned_quantile


def test_a_pin_past_a_requirement_is_doubtful(on_a_pinned_quantile):
    assert "with a doubtful choice" in on_a_pinned_quantile
