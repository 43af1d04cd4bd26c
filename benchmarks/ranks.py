"""What it costs to merge many ranks, beside reading their traces one by one."""

import os
import sys
from pathlib import Path

from benchmarks.measure import best_of, print_table, run, scratch

# More call paths than a rank may keep, so each rank costs as much as a rank can.
PROGRAM = """
import argparse, ast, inspect
ast.unparse(ast.parse(inspect.getsource(argparse)))
"""
LOAD_EACH = "import nvtxauto, sys\nfor path in sys.argv[1:]: nvtxauto.load(path)"
DESCRIBE = """
import nvtxauto, pickle, sys
from nvtxauto._analysis import ranks, tree
nodes = list(nvtxauto.load(sys.argv[1]).tree().walk())
reduced = ranks.reduce_trace(sys.argv[1], tree.Shape(), {})
print(
    f"Each rank has {sum(n.calls + n.resumptions for n in nodes):,} ranges on {len(nodes):,} paths,"
    f" and is reduced to {len(pickle.dumps(reduced)) / 1e3:,.0f} kB."
)
"""


def measure(folder: Path, count: int, rounds: int) -> list[object]:
    traces = [folder / f"rank{rank}.sqlite" for rank in range(count)]
    for trace in traces:
        if not trace.exists():
            os.link(folder / "run.sqlite", trace)
    best = best_of(
        rounds,
        {
            "tree": lambda: run(sys.executable, "-m", "nvtxauto", "tree", *traces),
            "load": lambda: run(sys.executable, "-c", LOAD_EACH, *traces),
        },
    )
    tree, load = best["tree"], best["load"]
    return [
        f"{count:,}",
        f"{tree.seconds:.2f} s",
        f"{1000 * tree.cpu_seconds / count:.0f} ms",
        f"{tree.peak_bytes / 1e6:.0f} MB",
        f"{tree.seconds / load.seconds:.2f}x",
    ]


def main(quick: bool) -> None:
    with scratch() as folder:
        trace = folder / "run.sqlite"
        run(sys.executable, "-m", "nvtxauto", "-q", "-o", trace, "-c", PROGRAM)
        print(run(sys.executable, "-c", DESCRIBE, trace).stdout)
        sizes = {8: 1} if quick else {8: 3, 64: 3, 1000: 1}
        print_table(
            ["Ranks", "`tree`", "CPU per rank", "Largest process", "Against loading each"],
            [measure(folder, count, rounds) for count, rounds in sizes.items()],
        )
