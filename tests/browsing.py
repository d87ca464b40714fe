"""Opens reports in Chromium."""

import os
import shutil
import subprocess
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace

import pytest
from playwright.sync_api import sync_playwright

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
QUIET = "--disable-gpu --disable-quic --disable-background-networking --disable-component-update --disable-sync"
_LEGIBLE_LABELS = """plot => {
    const frame = plot.querySelector("svg").getBoundingClientRect();
    const isVisible = tick => tick.checkVisibility({opacityProperty: true});
    const ticks = [...plot.querySelectorAll(".xtick text")].filter(isVisible);
    const boxes = ticks.map(tick => tick.getBoundingClientRect());
    const isInside = box => box.left >= frame.left && box.right <= frame.right && box.bottom <= frame.bottom + 1;
    // The box of a line of text is a fifth higher than its letters.
    const isClear = (box, next) => !next || box.right - 0.2 * Math.min(box.width, box.height) <= next.left;
    const isLegible = (_, at) => isInside(boxes[at]) && isClear(boxes[at], boxes[at + 1]);
    return ticks.filter(isLegible).map(tick => tick.textContent);
}"""


@contextmanager
def chromium():
    if CHROMIUM is None and not os.environ.get("CI"):
        pytest.skip("no Chromium")
    with sync_playwright() as playwright, TemporaryDirectory() as folder:
        # Tabs that share a process and an address compile Plotly once, which is most of the time of a page.
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=[*QUIET.split(), "--process-per-site"])
        yield SimpleNamespace(context=cache(browser.new_context), address=Path(folder, "report.html"))


@contextmanager
def opened(browser, path, fragment="", viewport=None, **options):
    """Opens a file without the page's own ban on other scripts, so that escaping alone is on trial.

    An error in the page, or a request for anything else, fails the test.
    """
    troubles = []
    path = shutil.copyfile(path, browser.address)

    def on_message(message):
        if message.type == "error":
            troubles.append(message.text)

    def on_request(request):
        if not request.url.startswith(("data:", path.as_uri())):
            troubles.append(request.url)

    page = browser.context(**{"bypass_csp": True, **options}).new_page()
    page.set_viewport_size(viewport or {"width": 1280, "height": 800})
    page.set_default_timeout(120_000)  # drawing is slow on a busy machine
    page.on("pageerror", troubles.append)
    page.on("console", on_message)
    page.on("request", on_request)
    page.goto(path.as_uri() + fragment)
    yield page
    page.close()
    assert troubles == []


def printed_pages(page):
    """The text of each sheet of A4, without white space."""
    text = subprocess.check_output(["pdftotext", "-raw", "-", "-"], input=page.pdf(format="A4")).decode()
    return ["".join(sheet.split()) for sheet in text.split("\f")]


def figure(page, title):
    return page.locator("figure", has=page.get_by_role("heading", name=title, exact=True))


def traces(page, title):
    """Each curve of a chart, by its name."""
    curves = "plot => Object.fromEntries(plot.data.map(trace => [trace.name, trace.y]))"
    return figure(page, title).locator(".plot").evaluate(curves)


def legible_labels(page, title):
    """Those of a chart's x axis that are visible, lie inside it, and keep clear of the next."""
    return figure(page, title).locator(".plot").evaluate(_LEGIBLE_LABELS)


def cells(page, selector, column):
    return page.locator(f"{selector} tbody tr:not(.filtered) td:nth-child({column})").all_text_contents()


def column(page, selector, title):
    """The cells below this title, in the first table there."""
    table = page.locator(f"{selector} table").first
    place = table.locator("th").all_text_contents().index(title)
    return table.locator(f"tbody tr:not(.filtered) td:nth-child({place + 1})").all_text_contents()
