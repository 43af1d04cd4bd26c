"""Kernels end sooner than the CPU can launch the next."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from nvtxauto._analysis import paths as p
from nvtxauto._analysis.findings import NOTABLE, Finding, make
from nvtxauto._analysis.losses import LAUNCH, Loss, Process
from nvtxauto._base.text import duration

KIND = "launch-bound"

_LEAST_LAUNCHES = 20
_ADVICE = (
    "Launch fewer, larger kernels: a larger batch, whole-tensor operations in place of Python "
    'loops, fused=True for the optimizer, or torch.compile(mode="reduce-overhead"), which fuses '
    "them and replays them as a CUDA graph."
)


def find(process: Process, claimed: Sequence[Loss]) -> Iterator[Finding]:
    place = process.main_place(process.losses(LAUNCH), lambda loss: loss.steady_ns)
    # Even kernels that are queued have a microsecond or two between them.
    if not place or not process.matters(place.loss.steady_ns, 2 * NOTABLE):
        return
    loss, paths, row = place.loss, process.paths, place.row
    while paths.frame(row).kind != "process" and (
        place.elsewhere or paths.value(row, p.LAUNCHES) < _LEAST_LAUNCHES
    ):
        row = paths.parents[row]
    if (launches := paths.value(row, p.LAUNCHES)) < _LEAST_LAUNCHES:
        return
    evidence = (
        f"{launches:,} kernels ran for {duration(paths.value(row, p.GPU) / launches)} on average, "
        f"and the GPU waited {duration(loss.steady_ns)} in the short gaps between them."
    )
    # Where the trace says what tracing cost, `make` gives the figure.
    if process.paths.frame(place.row).automatic and not loss.overhead_ps:
        has_stacks = any(note.subject == "stack-cost" for note in process.trace.notes)
        check = "without with_stack=True" if has_stacks else "with --own-code"
        evidence += f" Tracing every call widens such gaps: check {check}."
    title = "Kernels too small to hide their launch"
    yield make(process, place, KIND, loss.steady_ns, title, evidence, _ADVICE)
