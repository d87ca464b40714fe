"""The size of a report, the processor time to write it, and how fast it responds in Chromium.

python benchmarks/report.py [SEGMENTS] ranks 10 forecasters on 40 rows in each segment; by default in 30,000.
"""

import shutil
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl
from playwright.sync_api import sync_playwright

import modelrank
from modelrank.report.page import write_report

N_ROWS = 40
QUIET = "--disable-gpu --disable-quic --disable-background-networking --disable-component-update --disable-sync"


def publish(n_segments: int, folder: str) -> None:
    rng = np.random.default_rng(0)
    y = 100 + 10 * rng.normal(size=n_segments * N_ROWS)
    series, row_id = np.divmod(np.arange(len(y)), N_ROWS)
    forecasts = {f"model_{number}": y + (3 + number / 3) * rng.normal(size=len(y)) for number in range(10)}
    frame = pl.DataFrame({"series": series, "row_id": row_id, "y": y, **forecasts})
    settings = {"columns": {"candidates": "*"}, "out_of_sample": True, "rank_by": "holdout_rmse", "diagnose": True}
    modelrank.rank(frame, by="series", **settings).publish(folder)


def time_in_chromium(report: Path) -> None:
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET.split()).new_page()

        def open_a_segment() -> None:
            page.locator("#segments a:text-is('series=1')").click()
            page.wait_for_selector(".main-svg")

        steps = {
            "open": lambda: page.goto(report.as_uri()),
            "sort": lambda: page.click("#segments th:nth-child(1)"),
            "filter": lambda: page.fill("#search", "series=1"),
            "a segment with its charts": open_a_segment,
        }
        for name, step in steps.items():
            started = time.perf_counter()
            step()
            page.evaluate("new Promise(requestAnimationFrame)")
            print(f"{name}: {time.perf_counter() - started:.2f} s")
            page.wait_for_timeout(2000)  # a reader's pause


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        publish(int(sys.argv[1]) if len(sys.argv) > 1 else 30_000, scratch)
        started = time.process_time()
        report = Path(write_report(scratch, None, None, []))
        print(f"written in {time.process_time() - started:.1f} s of processor, {report.stat().st_size / 1e6:.1f} MB")
        time_in_chromium(report)
