"""Times the report of a large run: writing it, serving it, and each step that a reader takes in a browser.

    python scripts/bench_report.py [CANDIDATES [EXAMPLES]]

The candidates are copies of one evaluation against a scripted server. It needs `chromium` on the PATH.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import chdir
from dataclasses import replace
from pathlib import Path

from bench_throughput import BYTES_PER_MB, METAHARNESS, TFIDF_HARNESS, make_run, time_command
from playwright.sync_api import Page, sync_playwright

from metaharness.runs import events
from metaharness.runs.harness_files import HarnessFiles
from metaharness.runs.records import Proposal
from metaharness.runs.run import Run

RUN = "large"


def make_large_run(candidates: int, examples: int) -> None:
    make_run(RUN, TFIDF_HARNESS, examples=examples)
    run = Run(Path(RUN))
    seed = run.candidates[1]
    for number in range(2, candidates + 1):
        traces = run.experience.folder(replace(seed, id=number)) / "traces"
        shutil.copytree(run.experience.folder(seed) / "traces", traces, copy_function=os.link)
        shutil.copy(run.experience.folder(seed) / "scores.jsonl", traces.parent)
        files = HarnessFiles(f"# Copy {number}.\n{TFIDF_HARNESS}")
        proposal = Proposal(seed.name, files, origin="file", hypothesis="A copy.", parents=[number // 2])
        run.add_candidates(number - 1, [proposal], events.ProposerTurn(proposer="command"))
        run.record(events.Evaluated(number, seed.search_result, usd=0))


def time_reading(page: Page, address: str, candidate_id: int) -> str:
    """Return the time from each of a reader's actions until its result is on screen."""
    times = []

    def step(name: str, action: Callable[[], object], result: str) -> None:
        began_at = time.perf_counter()
        action()
        page.wait_for_function("selector => document.querySelector(selector)", arg=result)
        page.evaluate("new Promise(requestAnimationFrame)")
        times.append(f"{name} {time.perf_counter() - began_at:.2f} s")

    def click(selector: str) -> Callable[[], object]:
        return lambda: page.evaluate("selector => document.querySelector(selector).click()", selector)

    step("open", lambda: page.goto(address), "a.point")
    step("sort", click("th[data-key=id] button"), "th[data-key=id][aria-sort]")
    step("a candidate", click(f"td a[href='#candidate/{candidate_id}']"), "#find")
    step("search", lambda: page.fill("#find", "0007"), "#at-examples tbody tr:first-child a[href*='0007']")
    step("a trace", click("#at-examples tbody a"), ".steps .step")
    return ", ".join(times)


def main() -> None:
    candidates = int(sys.argv[1]) if len(sys.argv) > 1 else 200
    examples = int(sys.argv[2]) if len(sys.argv) > 2 else 1000
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        make_large_run(candidates, examples)
        seconds = time_command(*METAHARNESS, "report", RUN).total_seconds
        file = Path(RUN, "report.html").absolute()
        size_mb = file.stat().st_size / BYTES_PER_MB
        print(f"{candidates} candidates of {examples:,} examples: written in {seconds:.0f} s, {size_mb:.0f} MB")

        watching = [*METAHARNESS, "report", RUN, "--watch"]
        with sync_playwright() as driver, subprocess.Popen(watching, stdout=subprocess.PIPE, text=True) as server:
            try:
                served_at = server.stdout.readline().strip()
                browser = driver.chromium.launch(executable_path=shutil.which("chromium"))
                for name, address in {"saved": file.as_uri(), "--watch": served_at}.items():
                    print(f"{name}: {time_reading(browser.new_page(), address, candidate_id=2)}")
            finally:
                server.terminate()


if __name__ == "__main__":
    main()
