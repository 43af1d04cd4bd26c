"""What excluded code and a disabled profile cost, in instructions: no clock shows so little."""

import re
import shutil
import sys

from benchmarks.measure import ROOT, print_table, run, scratch

PROGRAM = """
import sys, nvtxauto
from benchmarks.workloads import WORKLOADS
work, mode, repeats = WORKLOADS[sys.argv[1]](), sys.argv[2], int(sys.argv[3])
excluded = {"exclude": "*"} if mode.startswith("excluded") else {}
profile = nvtxauto.Profile(annotate_cfuncs=mode.endswith("C"), quiet=True, **excluded)
if mode != "untraced":
    profile.enable()
work()
if mode == "disabled":
    profile.disable()
for _ in range(repeats):
    work()
"""
MODES = ["excluded", "excluded, C", "disabled", "recorded"]


def counted(*arguments: object) -> int:
    """Return the instructions of a run of Python, and of the children that it forks."""
    with scratch() as folder:
        valgrind = ["valgrind", "--tool=cachegrind", "--cache-sim=no"]
        command = [*valgrind, f"--cachegrind-out-file={folder}/%p", sys.executable, *arguments]
        report = run(*command, cwd=ROOT, env={"PYTHONHASHSEED": "0"}).stderr
    return sum(int(count.replace(",", "")) for count in re.findall(r"I +refs: +([\d,]+)", report))


def instructions(workload: str, mode: str) -> int:
    """Return the instructions of one repeat, once all is warm."""
    run(sys.executable, "-c", PROGRAM, workload, mode, 0, cwd=ROOT)  # This writes the bytecode.
    few, many = (counted("-c", PROGRAM, workload, mode, repeats) for repeats in (1, 3))
    return (many - few) // 2


def main(quick: bool) -> None:
    if not shutil.which("valgrind"):
        print("Left out, since valgrind is not installed.")
        return
    workloads, modes = (["fib"], MODES[:1]) if quick else (["fib", "unparse"], MODES)
    untraced = {workload: instructions(workload, "untraced") for workload in workloads}
    print_table(
        ["Instructions, against untraced", *workloads],
        [
            [mode, *(f"{instructions(w, mode) / untraced[w]:.3f}x" for w in workloads)]
            for mode in modes
        ],
    )
