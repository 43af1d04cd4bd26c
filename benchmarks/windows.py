"""What tracing adds to a call in a Python for Windows, under Wine, beside cProfile."""

from benchmarks.measure import ROOT, run
from benchmarks.overhead import Timing, print_timings

TRACERS = ["nvtxauto", "cProfile", "nvtxauto, C", "cProfile, C"]


def measure(version: str, workload: str, quick: bool) -> Timing:
    python = [ROOT / "tools/windows", "python", version]
    size = (1, 0) if quick else (30, 0.03)
    timed = ["-m", "benchmarks.tracers", workload, *size, "untraced", *TRACERS]
    return Timing(run(*python, *timed, cwd=ROOT).stdout)


def main(quick: bool) -> None:
    versions = [path.name.partition("-")[2] for path in sorted(ROOT.glob("build/windows-3.*"))]
    if not versions:
        print("Left out: there is no Python for Windows. `make windows` sets one up.\n")
    for version in versions:
        timings = {name: measure(version, name, quick) for name in ("fib", "unparse", "diff")}
        print_timings(f"CPython {version} under Wine", TRACERS, timings)
        for ours, theirs in TRACERS[:2], TRACERS[2:]:
            ratio = timings["fib"].added_ns(ours) / timings["fib"].added_ns(theirs)
            print(f"Added per call, {ours} / {theirs}: {ratio:.2f}\n")
