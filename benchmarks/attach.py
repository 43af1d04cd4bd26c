"""What waiting for `attach` costs a program, and how long attaching and leaving hold it up."""

import shutil
import statistics
import subprocess
import sys
import time
from pathlib import Path

from benchmarks.instructions import counted
from benchmarks.measure import ROOT, print_table, run, scratch

MANUAL = ["-m", "nvtxauto", "-q", "--force", "--capture=manual", "-o"]
WORK = """
import sys
from benchmarks.workloads import WORKLOADS
work = WORKLOADS[sys.argv[1]]()
for _ in range(int(sys.argv[2])):
    work()
"""
# For each line of input, it prints its longest pause since the last. Its threads wait, 50 deep.
WATCHFUL = """
import os, select, sys, threading, time
def deeper(levels): return deeper(levels - 1) if levels else threading.Event().wait()
for _ in range(int(sys.argv[1])):
    threading.Thread(target=deeper, args=(50,), daemon=True).start()
def step(): return sum(range(200))
while sys.stdin.readline():
    longest, last = 0, time.perf_counter()
    print(flush=True)
    while not select.select([0], [], [], 0)[0]:
        for _ in range(100):
            step()
            now = time.perf_counter()
            longest, last = max(longest, now - last), now
    sys.stdin.readline()
    print(longest, flush=True)
"""


def dormant(workload: str, folder: Path) -> float:
    """Return the ratio of the instructions of one warm repeat."""

    def repeat(*launcher: object) -> int:
        few, many = (counted(*launcher, "-c", WORK, workload, count) for count in (1, 3))
        return many - few

    run(sys.executable, *MANUAL, folder / "out", "-c", WORK, workload, 0, cwd=ROOT)  # for bytecode
    return repeat(*MANUAL, folder / "out") / repeat()


def pauses(launcher: list[object], threads: int, rounds: int, folder: Path) -> list[list[float]]:
    """Return the longest pause of each round, with an attachment and without, in turns."""
    words = [sys.executable, *map(str, launcher), "-c", WATCHFUL, str(threads)]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    attached, alone = [], []
    with subprocess.Popen(words, cwd=folder, text=True, bufsize=1, **pipes) as program:
        attach = ["-m", "nvtxauto", "attach", program.pid, "-q", "--force", "-o", "t.sqlite"]
        cases = (
            (attached, lambda: run(sys.executable, *attach, "--duration=50ms", cwd=folder)),
            (alone, lambda: time.sleep(0.15)),
        )
        for results, meanwhile in cases * rounds:
            program.stdin.write("\n")
            program.stdout.readline()
            meanwhile()
            program.stdin.write("\n")
            results.append(float(program.stdout.readline()))
    return [attached, alone]


def main(quick: bool) -> None:
    with scratch() as folder:
        if shutil.which("valgrind"):
            workloads = ["fib"] if quick else ["fib", "unparse"]
            ratios = [f"{dormant(workload, folder):.4f}x" for workload in workloads]
            header = ["Instructions, against `python`", *workloads]
            print_table(header, [["`--capture manual`, dormant", *ratios]])
        ways = {"`--capture manual`": [*MANUAL, "out"]}
        ways |= {"`sys.remote_exec`": []} if hasattr(sys, "remote_exec") else {}
        rows = []
        for way, launcher in ways.items():
            for threads in (0,) if quick else (0, 100):
                attached, alone = pauses(launcher, threads, 2 if quick else 50, folder)
                times = attached[0], statistics.median(attached), max(attached), max(alone)
                rows.append(
                    [
                        f"{way}, {threads} more threads" if threads else way,
                        *(f"{t * 1e3:.1f} ms" for t in times),
                    ]
                )
    print_table(["Longest pause", "First time", "Median", "Worst", "Worst, not attached"], rows)
