"""The size of a report of 1,000 segments of 50 candidates, and how fast it responds in Chromium."""

import shutil
import tempfile
import time
from pathlib import Path

from playwright.sync_api import sync_playwright

import modelrank
from modelrank.report.page import write_report
from speed import write_job
from workloads import Workload

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, sync_playwright() as playwright:
        Workload("", 50, 200, 1_000, in_one_file=True, has_leverage=True).write(Path(scratch))
        modelrank.run(write_job(Path(scratch, "out.toml"), Path(scratch), ["region"]))
        report = Path(write_report(f"{scratch}/out", None, None, []))
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        steps = {
            "open": lambda: page.goto(report.as_uri()),
            "sort": lambda: page.click("#segments th:nth-child(5)"),
            "filter": lambda: page.fill("#search", "r099"),
            "a segment with its charts": lambda: (
                page.locator("#segments a", has_text="r0999").click(),
                page.wait_for_selector(".main-svg"),
            ),
        }
        print(f"size: {report.stat().st_size / 1e6:.1f} MB")
        for name, step in steps.items():
            started = time.perf_counter()
            step()
            page.evaluate("new Promise(requestAnimationFrame)")
            print(f"{name}: {time.perf_counter() - started:.2f} s")
            page.wait_for_timeout(2000)  # a reader's pause
