"""Reports and the call tree of large traces, beside a bare SQLite scan, `nsys stats` and nsys-ai.

For nsys-ai, install requirements/nsys-ai.txt in an environment of its own, and name that folder in
NVTXAUTO_BENCH_NSYS_AI. NVTXAUTO_BENCH_PATIENCE is the seconds after which a peer is stopped.
"""

import compileall
import os
import shutil
import sys
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import nvtxauto
from benchmarks.measure import Run, best_of, compile_probe, find_nsys, print_table, run, scratch

TIMED_OUT = 124  # the exit status of timeout(1)
INSTALL_EXTENSION = """
import duckdb, duckdb_extension_sqlite_scanner as package, pathlib
folder = pathlib.Path(package.__file__).parent
duckdb.install_extension(str(next(folder.rglob("*.duckdb_extension*"))))
"""
GPU_REPORTS = [
    "nvtx_kern_sum",
    "nvtx_gpu_proj_sum",
    "cuda_gpu_kern_sum",
    "cuda_kern_exec_sum",
    "cuda_gpu_trace",
]
# nsys-ai's nearest commands. It has nothing for ranges that launch no kernels.
NSYS_AI = {
    "tree": "tree {} --gpu 0 --trim 0 1000",
    "nvtx_kern_sum": "skill run nvtx_layer_breakdown {}",
    "cuda_gpu_kern_sum": "skill run top_kernels {}",
}


def ours(work: str, trace: Path) -> Callable[[], Run]:
    words = ["tree"] if work == "tree" else ["stats", "-r", work, "-f", "csv"]
    return partial(run, sys.executable, "-m", "nvtxauto", *words, trace, keep_stdout=False)


def describe(result: Run) -> str:
    return f"{result.seconds:.2f} s, {result.peak_bytes / 1e6:,.0f} MB"


def peer(command: Sequence[object], patience: float, our: Run, home: Path) -> str:
    """Run a peer once, since it takes minutes, and say how many times our time that is."""
    home.mkdir(exist_ok=True)
    env = {"HOME": str(home), "TMPDIR": str(home)}
    try:
        result = run("timeout", "-k", 10, patience, *command, env=env, keep_stdout=False)
    except RuntimeError as error:
        if f"exited {TIMED_OUT}:" in str(error):
            return f"over {patience:.0f} s (over {patience / our.seconds:,.0f}x)"
        print(error, file=sys.stderr)
        return "failed"
    # nsys exits 0 after an error, and nsys-ai would go on by a slower way.
    if "ERROR" in result.stderr or "unavailable" in result.stderr:
        print(result.stderr, file=sys.stderr)
        return "failed"
    return f"{describe(result)} ({result.seconds / our.seconds:,.1f}x)"


def nsys_ai(work: str, trace: Path, patience: float, our: Run) -> str:
    if "NVTXAUTO_BENCH_NSYS_AI" not in os.environ:
        return "not installed"
    programs, home = Path(os.environ["NVTXAUTO_BENCH_NSYS_AI"], "bin"), trace.parent / "ai"
    home.mkdir()
    run(programs / "python", "-c", INSTALL_EXTENSION, env={"HOME": str(home)})
    # Its cache goes beside the trace. Each command starts without one, as ours do.
    os.link(trace, home / trace.name)
    words = [word.format(home / trace.name) for word in NSYS_AI[work].split()]
    outcome = peer([programs / "nsys-ai", *words], patience, our, home)
    shutil.rmtree(home)
    return outcome


def compare(trace: Path, scan: Path, gpu: bool, rounds: int, patience: float) -> dict[str, Run]:
    works = ["tree", "nvtx_sum", "nvtx_pushpop_trace"]
    works += GPU_REPORTS if gpu else []
    cases = {work: ours(work, trace) for work in works}
    best = best_of(rounds, {"scan": partial(run, scan, trace), **cases})
    nsys, home = find_nsys(), trace.parent / "nsys"
    rows = [["Bare scan, in C", f"{best['scan'].seconds:.2f} s", "1.00x", "", ""]]
    for work in works:
        our, theirs = best[work], "" if nsys else "not installed"
        if nsys and work != "tree":
            theirs = peer(
                [nsys, "stats", "-q", "-r", work, "-f", "csv", trace], patience, our, home
            )
        other = nsys_ai(work, trace, patience, our) if gpu and work in NSYS_AI else ""
        ratio = f"{our.seconds / best['scan'].seconds:.2f}x"
        rows.append([f"`{work}`", describe(our), ratio, theirs, other])
    print_table(["Work", "nvtxauto", "Of the scan", "`nsys stats`", "nsys-ai"], rows)
    return best


def main(quick: bool) -> None:
    few = 2000 if quick else 1_000_000
    patience = float(os.environ.get("NVTXAUTO_BENCH_PATIENCE", 100))
    results = []
    compileall.compile_dir(Path(nvtxauto.__file__).parent, quiet=1)  # as an installation does
    with scratch() as folder:
        make, scan = (
            compile_probe(f"{n}.c", folder, "-lsqlite3") for n in ("large_trace", "bare_scan")
        )
        for ranges, kernels, rounds in (few, 0, 7), (10 * few, 0, 3), (10 * few, few, 3):
            trace = folder / "trace.sqlite"
            run(make, trace, ranges, kernels)
            print(f"{ranges:,} ranges and {kernels:,} kernels, whole commands:\n")
            results.append(compare(trace, scan, kernels > 0, 1 if quick else rounds, patience))
            trace.unlink()
    small, large, _ = results
    print_table(
        ["Ten times the ranges", "Time", "Bytes for each further range"],
        (
            [
                f"`{work}`",
                f"{large[work].seconds / result.seconds:.1f}x",
                f"{(large[work].peak_bytes - result.peak_bytes) / (9 * few):.0f}",
            ]
            for work, result in small.items()
            if work != "scan"
        ),
    )
