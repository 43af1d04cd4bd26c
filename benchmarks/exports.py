"""Time, memory and size of each export of a real program's trace, beside only loading it."""

import shutil
import sys
from functools import partial
from importlib.util import find_spec
from pathlib import Path

from benchmarks.measure import best_of, print_table, run, scratch

PROGRAM = """
import argparse, ast, inspect, sys
tree = ast.parse(inspect.getsource(argparse))
for _ in range(int(sys.argv[1])):
    ast.unparse(tree)
"""
LOAD = "import nvtxauto, sys; print(nvtxauto.load(sys.argv[1])._counts['ranges'])"
# Seconds from navigation to the tree's first rows, and from a key press to the drawn timeline.
OPEN = """
import sys, time
from playwright.sync_api import sync_playwright

PAINTED = "new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))"
with sync_playwright() as driver:
    browser = driver.chromium.launch(executable_path=sys.argv[1])
    page = browser.new_page(viewport={"width": 1600, "height": 900}, offline=True)
    start = time.perf_counter()
    page.goto(sys.argv[2])
    page.wait_for_selector(".rows .row")
    opened = time.perf_counter()
    page.keyboard.press("3")
    page.evaluate(PAINTED)
    print(opened - start, time.perf_counter() - opened)
"""
FILES = {
    "html": "out.html",
    "perfetto": "out.pftrace",
    "speedscope": "out.speedscope.json",
    "pstats": "out.prof",
}


def record(trace: Path, repeats: int) -> int:
    """Return the number of ranges."""
    options = ["-q", "--force", "-o", trace]
    run(sys.executable, "-m", "nvtxauto", *options, "-c", PROGRAM, repeats)
    return int(run(sys.executable, "-c", LOAD, trace).stdout)


def measure(trace: Path, rounds: int) -> None:
    export = [sys.executable, "-m", "nvtxauto", "export", trace, "-o"]
    cases = {name: partial(run, *export, trace.with_name(file)) for name, file in FILES.items()}
    best = best_of(rounds, {"load only": partial(run, sys.executable, "-c", LOAD, trace), **cases})
    load = best["load only"]
    print_table(
        ["Export", "Time", "Against load", "Peak memory", "Against load", "File"],
        [
            [
                name,
                f"{result.seconds:.2f} s",
                f"{result.seconds / load.seconds:.2f}x",
                f"{result.peak_bytes / 1e6:,.0f} MB",
                f"{result.peak_bytes / load.peak_bytes:.2f}x",
                f"{trace.with_name(FILES[name]).stat().st_size / 1e6:,.1f} MB"
                if name in FILES
                else "",
            ]
            for name, result in best.items()
        ],
    )


def measure_opening(report: Path, rounds: int) -> None:
    chromium = shutil.which("chromium")
    if not chromium or not find_spec("playwright"):
        print("Opening the report was not measured: that needs Chromium and Playwright.\n")
        return
    runs = [run(sys.executable, "-c", OPEN, chromium, report.as_uri()) for _ in range(rounds)]
    opening, timeline = map(min, zip(*(map(float, r.stdout.split()) for r in runs), strict=True))
    print(f"Chromium opens the report in {opening:.2f} s, and its timeline in {timeline:.2f} s.\n")


def main(quick: bool) -> None:
    rounds = 1 if quick else 3
    with scratch() as folder:
        trace = folder / "run.sqlite"
        fixed = record(trace, 0)
        each = record(trace, 1) - fixed
        for wanted in (100_000,) if quick else (1_000_000, 10_000_000):
            ranges = record(trace, max(1, -((fixed - wanted) // each)))
            print(f"{ranges:,} ranges of `ast.unparse`:\n")
            measure(trace, rounds)
            measure_opening(folder / FILES["html"], rounds)
