"""What --torch costs, against tracing alone and against torch.profiler with its Python stacks."""

import sys
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from benchmarks.measure import ROOT, best_of, print_table, run, scratch, timed

STEPS = 20
CASES = {
    "untraced": "No tracing",
    "tracing": "nvtxauto",
    "torch": "nvtxauto --torch",
    "profiler": "torch.profiler",
    "stacks": "torch.profiler, with_stack=True",
}


def small_training() -> Callable[[], None]:
    """Its tensors are so small that it waits for Python and the dispatcher, as on a fast GPU."""
    import torch

    torch.set_num_threads(1)
    layer = torch.nn.TransformerEncoderLayer(16, 2, 32, dropout=0, batch_first=True)
    model = torch.nn.TransformerEncoder(layer, 4, enable_nested_tensor=False)
    optimizer, batch = torch.optim.AdamW(model.parameters()), torch.randn(2, 8, 16)

    def train() -> None:
        for _ in range(STEPS):
            model(batch).square().mean().backward()
            optimizer.step()
            optimizer.zero_grad()

    return train


def measure(rounds: int, folder: Path) -> None:
    """The stop is all that the program waits for until the events are in a file."""
    import torch

    import nvtxauto

    train = small_training()
    stops: dict[str, list[float]] = {case: [] for case in CASES}

    def with_nvtxauto(case: str) -> float:
        profile = nvtxauto.Profile(annotate_cfuncs=False, torch=case == "torch", quiet=True)
        profile.enable()
        seconds = timed(train)
        stops[case].append(timed(profile.disable))
        profile.close()
        return seconds

    def with_profiler(case: str) -> float:
        profiler: Any = torch.profiler.profile(with_stack=case == "stacks")
        profiler.start()
        seconds = timed(train)
        export = partial(profiler.export_chrome_trace, str(folder / "profile.json"))
        stops[case].append(timed(profiler.stop) + timed(export))
        return seconds

    train()
    cases: dict[str, Callable[[], float]] = {"untraced": partial(timed, train)}
    cases |= {case: partial(with_nvtxauto, case) for case in ("tracing", "torch")}
    cases |= {case: partial(with_profiler, case) for case in ("profiler", "stacks")}
    best = best_of(rounds, cases)
    rows = [
        [
            title,
            f"{best[case] / STEPS * 1e3:.2f} ms",
            f"{best[case] / best['untraced']:.2f}x",
            f"{min(stops[case], default=0) / STEPS * 1e3:.1f} ms",
        ]
        for case, title in CASES.items()
    ]
    print_table(["A small transformer's training", "A step", "Slowdown", "Stop, per step"], rows)


def main(quick: bool) -> None:
    if quick or not find_spec("torch"):
        print("Not run: it needs PyTorch, and has no quick form.")
    else:  # in a process of its own, since this one must stay small
        print(run(sys.executable, "-m", "benchmarks.torch_option", 15, cwd=ROOT).stdout)


if __name__ == "__main__":
    with scratch() as temporary:
        measure(int(sys.argv[1]), temporary)
