"""How much each process of a call tree used its GPUs, and waited for them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from nvtxauto._analysis import paths as p
from nvtxauto._analysis.frames import Frame
from nvtxauto._analysis.notes import note_on_unprofiled
from nvtxauto._base.notes import Note


class GpuUse(NamedTuple):
    process: Frame
    span_ns: int
    busy: Sequence[tuple[str, int]]  # the name of a GPU, or of several, and its busy time
    values: Sequence[int]  # of the process's row
    unprofiled_ns: int  # what the span lacks, because PyTorch's profiler was off


def is_partly_profiled(use: GpuUse | Frame) -> bool:
    """Whether PyTorch's profiler was off for long enough to tell the reader."""
    return use.unprofiled_ns * 100 > use.span_ns


def notes_on_profiling(frames: Iterable[Frame]) -> list[Note]:
    """Tell of the process in which it was off for longest."""
    off = [frame.unprofiled_ns for frame in frames if is_partly_profiled(frame)]
    return [note_on_unprofiled(max(off))] if off else []


def gpu_use(paths: p.Paths, focused: bool) -> Iterator[GpuUse]:
    """With a focus, the span is the time that the process's longest thread spent in it."""
    for row in paths.children(0):
        process = paths.frame(row)
        numbers = ", ".join(str(number) for number, _ in process.gpus)
        several = len(process.gpus) > 1
        if not process.gpus:
            continue
        if focused:
            thread = max(paths.children(row), key=lambda child: paths.value(child, p.TOTAL))
            off_ns = paths.value(thread, p.UNPROFILED)
            span_ns = paths.value(thread, p.TOTAL) - off_ns
            name = f"GPUs {numbers}, on average," if several else "GPU"
            busy = [(name, span_ns - paths.value(thread, p.IDLE))]
        else:
            span_ns, off_ns = process.span_ns, process.unprofiled_ns
            busy = [(f"GPU {number}" if several else "GPU", ns) for number, ns in process.gpus]
        yield GpuUse(process, span_ns, busy if span_ns else [], paths.values(row), off_ns)
