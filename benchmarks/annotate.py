"""Manual annotations beside NVIDIA's nvtx: with no tool, under nsys, and in the recorder."""

import json
import sys
from pathlib import Path

from benchmarks.measure import NSYS_PROFILE, find_nsys, print_table, run, scratch

STATEMENTS = (
    'with nvtx.annotate("x"): pass',
    'with annotate("x"): pass',
    'with nvtx.annotate("x", color="red", domain="lib", category="io"): pass',
    "decorated()",
    'nvtx.push_range("x"); nvtx.pop_range()',
    "domain.push_range(attributes); domain.pop_range()",
    'nvtx.end_range(nvtx.start_range("x"))',
    'nvtx.mark("x", payload=1)',
    'nvtx.mark("x", payload=[1, 2, 3])',
    "counter.sample(0.5)",
)

# Both packages take turns in one process. The loop's own time is taken off.
PROGRAM = """
import importlib, json, sys, timeit

output, calls, rounds, statements = json.loads(sys.argv[1])
timers = {}
for package in "nvtx", "nvtxauto":
    nvtx = importlib.import_module(package)
    domain = nvtx.get_domain("lib")
    names = dict(nvtx=nvtx, domain=domain, attributes=domain.get_event_attributes("x"))
    names["annotate"], names["counter"] = nvtx.annotate, domain.get_counter("x", float)
    names["decorated"] = nvtx.annotate("x")(lambda: None)
    for statement in "pass", *statements:
        timers[statement, package] = timeit.Timer(statement, globals=names)
best = dict.fromkeys(timers, float("inf"))
for _ in range(rounds):
    for key in sorted(timers):
        best[key] = min(best[key], timers[key].timeit(calls) / calls * 1e9)
times = [[best[s, p] - best["pass", p] for p in ("nvtx", "nvtxauto")] for s in statements]
with open(output, "w") as file:
    json.dump(times, file)
"""


def report(title: str, launcher: list[str], folder: Path, calls: int, rounds: int) -> None:
    output = folder / "times.json"
    settings = json.dumps([str(output), calls, rounds, STATEMENTS])
    run(*launcher, "-c", PROGRAM, settings, cwd=folder)
    times = json.loads(output.read_text())
    print_table(
        (title, "nvtx, ns", "nvtxauto, ns", "Ratio"),
        (
            (f"`{statement}`", f"{theirs:.0f}", f"{ours:.0f}", f"{ours / max(theirs, 1):.3f}")
            for statement, (theirs, ours) in zip(STATEMENTS, times, strict=True)
        ),
    )


def main(quick: bool) -> None:
    calls, rounds = (100, 2) if quick else (2000, 25)
    python = [sys.executable]
    with scratch() as folder:
        report("No tool", python, folder, calls * 10, rounds)
        nsys = find_nsys()
        if nsys:
            report("Under nsys", [nsys, *NSYS_PROFILE, *python], folder, calls, rounds)
        else:
            print("nsys is not installed, so nothing is measured under it.\n")
        recorder = [*python, "-m", "nvtxauto", "-q", "--exclude", "*", "-o", "trace.sqlite"]
        report("In the recorder", recorder, folder, calls, rounds)
