"""What --layers and --lines add to a traced run."""

import json
import sys
from functools import partial
from importlib.util import find_spec

from benchmarks.measure import ROOT, best_of, print_table, run, timed

# A turn of the workload `loop` has two lines. No function of `fib` is chosen.
TURNS, FIB_CALLS = 200_000, 57_313


def seconds(workload: str, tracers: list[str], rounds: int) -> dict[str, float]:
    printed = run(
        sys.executable, "-m", "benchmarks.tracers", workload, rounds, 0.03, *tracers, cwd=ROOT
    ).stdout
    times: dict[str, float] = json.loads(printed.rpartition("\nresult ")[2])["seconds"]
    return times


def added(workload: str, tracer: str, count: int, rounds: int) -> str:
    times = seconds(workload, ["nvtxauto", tracer], rounds)
    return f"{(times[tracer] - times['nvtxauto']) / count * 1e9:.0f} ns"


def in_a_large_model(rounds: int) -> str:
    """The time of a call beside 20,000 other modules, against that beside one.

    The call has what makes a place hard to find: a module that has moved, and a new one.
    """
    from torch import nn

    import nvtxauto

    class Model(nn.Module):
        def __init__(self, size: int) -> None:
            super().__init__()
            for name in (*map(str, range(size)), "last"):
                self.add_module(name, nn.Identity())

        def forward(self) -> None:
            for _ in range(200):
                self.last(nn.Identity()(None))

    models = {size: Model(size) for size in (1, 20_000)}
    with nvtxauto.Profile(layers=True, annotate_cfuncs=False):
        for model in models.values():
            model()
            model._modules = dict(list(model._modules.items())[1:])
        best = best_of(rounds, {size: partial(timed, model) for size, model in models.items()})
    return f"{best[20_000] / best[1] - 1:+.1%}"


def main(quick: bool) -> None:
    rounds = 1 if quick else 30
    rows = [
        ["--lines, each line", added("loop", "lines", 2 * TURNS, rounds)],
        ["--lines, each call of another function", added("fib", "lines", FIB_CALLS, rounds)],
    ]
    if find_spec("transformers") and not quick:
        times = seconds("generate", ["nvtxauto", "layers"], 3 * rounds)
        rows.append(["--layers, distilgpt2", f"{times['layers'] / times['nvtxauto'] - 1:+.1%}"])
        rows.append(["--layers, among 20,000 modules against 2", in_a_large_model(rounds)])
    print_table(["Beyond plain tracing", "Added"], rows)
