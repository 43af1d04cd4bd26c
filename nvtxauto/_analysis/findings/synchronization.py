"""The CPU waits until the GPU has finished, and so has nothing queued when it goes on."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from nvtxauto._analysis.findings import Finding, Located, make
from nvtxauto._analysis.losses import LOOP_CALLS, SYNC, Loss, Process, is_users
from nvtxauto._analysis.notes import counted
from nvtxauto._base.text import duration, size

KIND = "synchronization"

_SHARE = 0.01
_NOTABLE_WORK_NS = 1_000_000
_TINY_BYTES = 64 << 10
_READING = (
    "Keep values on the GPU. .item(), .cpu(), .tolist(), print(tensor), `if tensor:` and indexing "
    "by a mask each wait for it. Add up losses in a tensor, and read that every few hundred steps."
)
_WRITING = (
    "Make small constants once, outside the loop, or on the GPU with torch.full(..., device=...). "
    "torch.tensor(value, device=...) and .to(device) each wait for the GPU."
)
_COPYING = (
    "Copy asynchronously: pass non_blocking=True, or use cudaMemcpyAsync, and synchronise only "
    "where the data is read. Either needs pinned memory on the host."
)
_PLAIN = (
    "Take torch.cuda.synchronize() out of the loop. To time steps, record CUDA events and read "
    "them later. To order streams, use wait_event() or wait_stream()."
)


def find(process: Process, claimed: Sequence[Loss]) -> Iterator[Finding]:
    for place in process.places(
        process.losses(SYNC), lambda loss: process.matters(loss.ruling_ns, _SHARE, loss.is_warm_up)
    ):
        loss = place.loss
        copies, reads = loss.copies_in + loss.copies_out, loss.copies_out > loss.copies_in
        why, advice = "", _PLAIN
        if copies * 2 >= loss.times > 0:
            each = loss.size / copies
            why = f", for copies of {size(each)} {'from' if reads else 'to'} it"
            advice = _COPYING if each > _TINY_BYTES else _READING if reads else _WRITING
        evidence = (
            f"The CPU stopped {counted(loss.times, 'time')} until the GPU was done{why}. That took "
            f"{duration(loss.call_ns)} and emptied the GPU's queue, so that it ran no kernel for "
            f"{duration(loss.lost_ns)}."
        )
        if loss.meanwhile_ns >= _NOTABLE_WORK_NS:
            frames = process.paths.lineage(loss.meanwhile_row)
            if any(map(is_users, frames)):
                work = Located(frames, 0)._where
                evidence += (
                    f" Meanwhile the CPU was in {work}, for up to {duration(loss.meanwhile_ns)}."
                )
                advice += " Or do that work before the wait, while the GPU still computes."
        title = "Synchronising in a loop" if loss.times >= LOOP_CALLS else "Synchronising"
        yield make(process, place, KIND, loss.lost_ns, title, evidence, advice, loss.is_warm_up)
