"""The loop waits for its next batch."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from nvtxauto._analysis import paths as p
from nvtxauto._analysis.findings import NOTABLE, Finding, make, words_of
from nvtxauto._analysis.frames import Frame
from nvtxauto._analysis.losses import FEED, LOOP_CALLS, Loss, Place, Process, Timing
from nvtxauto._analysis.notes import counted
from nvtxauto._analysis.workers import Work, work_awaited
from nvtxauto._base.text import duration

KIND = "input-wait"

_ITERATION = ("__next__", "__iter__", "next", "get_next")
_LOADER_MODULES = re.compile(r"data_?loader|\.data\.|^datasets\.|dali|^webdataset")
_LOADER_CLASSES = re.compile(r"Loader|Dataset|Prefetcher")
_VERBS = {"load", "loading", "loader", "next", "get", "fetch", "read", "wait", "waiting", "prepare"}
_NOUNS = {"data", "dataset", "batch", "batches", "sample", "samples", "input", "inputs"}
_WORDS = {"dataloader", "dataloading", "loader", "collate", "augment", "preprocess", "tokenize"}
_SLOW_FIRST = 3  # a first call this many times the median is start-up

_ADVICE = (
    "Make a batch cheaper: read only what it needs, decode once and cache that, or augment on the "
    "GPU. Or load ahead of the loop, in other processes: with a DataLoader, raise num_workers."
)
_FIRST_ADVICE = (
    "This is the loader's start-up. Keep its set-up and imports light, or cache what it reads. If "
    "a DataLoader pays it in every epoch, set persistent_workers=True."
)


def claims(frame: Frame) -> bool:
    owner, _, name = frame.qualname.rpartition(".")
    if name in _ITERATION:
        return bool(_LOADER_CLASSES.search(owner) or _LOADER_MODULES.search(frame.module))
    if frame.library or frame.kind != "range":
        return False
    words = words_of(frame)
    return bool(words & _WORDS or (words & _VERBS and words & _NOUNS) or words == {"data"})


def find(process: Process, claimed: Sequence[Loss]) -> Iterator[Finding]:
    # Without a GPU to say who is kept waiting, a thread that loads ahead is no loss.
    claimed = [each for each in claimed if process.has_gpu or process.is_on_main_thread(each.row)]
    for place in process.places(claimed, lambda loss: process.matters(loss.lost_ns, NOTABLE / 5)):
        yield from _in_loader(process, place._replace(row=_innermost(process, place.row)))
    for place in process.places(
        (loss for loss in process.losses(FEED) if loss.recurs),
        lambda loss: process.stands_out(loss, loss.steady_ns, NOTABLE),
    ):
        loss = place.loss
        evidence = (
            f"The GPU was idle here {counted(loss.steady_times, 'time')}, at most for "
            f"{duration(loss.worst_ns)}, and each time the next thing it got was a copy from the "
            "CPU. No name says so, but that is how preparing a batch looks."
        )
        title = "Probably waiting for input"
        yield make(process, place, KIND, loss.steady_ns, title, evidence, _ADVICE)


def _innermost(process: Process, row: int) -> int:
    """A range of the user's often only wraps the loader's own, which says which loader it is."""
    paths = process.paths
    while not paths.frame(row).library:
        most = paths.value(row, p.TOTAL) * 0.8
        inner = [child for child in paths.children(row) if paths.value(child, p.TOTAL) > most]
        if not (inner and claims(paths.frame(inner[0]))):
            break
        row = inner[0]
    return row


def _in_loader(process: Process, place: Place) -> Iterator[Finding]:
    loss, timing = place.loss, process.timings.get(place.row)
    work = work_awaited(process, place.row)
    # A short window holds a wait or two. That workers were busy meanwhile shows that they recur.
    if loss.times < LOOP_CALLS and (loss.is_warm_up if process.has_gpu else not work):
        if process.has_gpu and process.matters(loss.lost_ns, NOTABLE, warm_up=True):
            evidence = f"The GPU had no work for {duration(loss.lost_ns)} while this ran."
            title = "Loading input before the first step"
            found = make(process, place, KIND, loss.lost_ns, title, evidence, _FIRST_ADVICE, True)
            yield _with_workers(found, work)
        return
    first_ns, typical = 0, ""
    if timing and claims(process.paths.frame(place.row)):
        first_ns = min(_start_up_ns(timing), loss.early_ns if process.has_gpu else loss.lost_ns)
        typical = f", which take {duration(timing.median_ns)} in the median"
        if process.matters(first_ns, NOTABLE, warm_up=True):
            evidence = (
                f"The first call took {duration(timing.first_ns)}, and the median of all "
                f"{timing.calls:,} is {duration(timing.median_ns)}."
            )
            span = timing.first_start, timing.first_end
            title = "Waiting for the first batch"
            yield make(process, place, KIND, first_ns, title, evidence, _FIRST_ADVICE, True, span)
    cost_ns = min(loss.steady_ns, loss.lost_ns - first_ns)
    if process.matters(cost_ns, NOTABLE) or (not first_ns and process.has_long_gap(loss, cost_ns)):
        who = "The GPU had no work" if process.has_gpu else "The main thread was held"
        evidence = f"{who} for {duration(cost_ns)} in {counted(loss.times, 'call')}{typical}."
        found = make(process, place, KIND, cost_ns, "Waiting for input", evidence, _ADVICE)
        yield _with_workers(found, work)


def _with_workers(finding: Finding, work: Work | None) -> Finding:
    if work is None:
        return finding
    slowest = work.frames[-1]
    names = " > ".join(frame.title[:100] for frame in work.frames[-3:])
    location = slowest.location or (slowest.file and f"{slowest.file}:{slowest.line}")
    names += f" ({location[-200:]})" if location else ""
    evidence = (
        f" Meanwhile {counted(work.workers, 'worker')} worked for {duration(work.busy_ns)}, "
        f"{work.ns / work.busy_ns:.0%} of that in {names}."
    )
    advice = (
        f"Make {slowest.title[:100]} cheaper: do its work once and cache that, or do it on the "
        "GPU. Or start more workers (num_workers), if there are cores to spare."
    )
    path = tuple(frame.name for frame in work.frames)
    return replace(finding, evidence=finding.evidence + evidence, advice=advice, worker_path=path)


def _start_up_ns(timing: Timing) -> int:
    is_slow = timing.calls >= LOOP_CALLS and timing.first_ns > _SLOW_FIRST * timing.median_ns
    return timing.first_ns - timing.median_ns if is_slow else 0
