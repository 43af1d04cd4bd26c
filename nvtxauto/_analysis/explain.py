"""Explains a run: where each GPU's time went, and the findings of all kinds, ranked."""

from __future__ import annotations

import struct
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, field, replace
from itertools import pairwise
from typing import Any, NamedTuple

from nvtxauto._analysis import Progress
from nvtxauto._analysis import losses as ls
from nvtxauto._analysis import paths as p
from nvtxauto._analysis.findings import (
    NOTABLE,
    Finding,
    Located,
    communication,
    cpu_work,
    kinds,
    slow_call,
)
from nvtxauto._analysis.frames import HEADINGS, Frame, frames_of
from nvtxauto._analysis.gpu_use import notes_on_profiling
from nvtxauto._analysis.losses import Loss, Place, Process, Split, Timing
from nvtxauto._analysis.notes import notes_on_links
from nvtxauto._analysis.trace import Trace
from nvtxauto._analysis.tree import Tree
from nvtxauto._analysis.workers import workers_among
from nvtxauto._base.notes import Note, distinct
from nvtxauto._base.text import duration
from nvtxauto._native import _calltree

# Loaded now, because a program's `on_region` gets findings when it may have no imports left.
_KINDS = kinds()
_CLAIMS = {
    kind: cause
    for cause, kind in enumerate((k for k in _KINDS if hasattr(k, "claims")), ls.FIRST_CLAIM)
}
_HOT_SPOTS = 3
# Tracing may be what starves a GPU from these shares of its idle time and of the steady state on.
_STARVING_IDLE, _STARVING_STEADY = 0.2, 0.02


@dataclass(frozen=True)
class Device:
    """One GPU, as one process used it. The four times after the span add up to it."""

    pid: int
    device: int
    span_ns: int
    """From its first work to its last."""
    compute_ns: int
    exposed_communication_ns: int
    copy_ns: int
    idle_ns: int
    communication_ns: int
    """All the time in which a collective ran, hidden or not."""
    process: str


@dataclass(frozen=True)
class Remark(Located):
    """Time that is large, and no fault: `start-up`, `shut-down`, `covered-wait` or `self-time`."""

    _shown_ns: int = field(repr=False)  # `ns`, less `overhead_ns` if that is taken off
    kind: str
    ns: int
    process: str
    overhead_ns: int
    """The estimated cost of tracing within `ns`."""


class Explanation:
    """What holds a run back. `devices`, `findings`, `remarks` and `notes` are lists.

    Their values are as measured. Where `corrected` is true, the choice and order of findings and
    remarks, and all text, go by times less `overhead_ns`: what tracing cost in all threads.
    """

    def __init__(self, parts: Sequence[Part]) -> None:
        self.devices = [device for part in parts for device in part.devices]
        peers = [peer for part in parts for peer in part.peers]
        communication.name_late_rank(peers)
        self.findings = _ranked(peers)
        starved = [each for part in parts for each in part.starved]
        self._warnings = [max(starved)[1]] if starved else []
        self.notes = self._warnings + notes_on_links(sum(part.doubtful_ns for part in parts))
        self.notes += distinct(note for part in parts for note in part.notes)
        self._is_filtered = any(part.is_filtered for part in parts)
        self._has_torch_option = any(part.has_torch_option for part in parts)
        # Ranks have much the same remarks, so each kind is told of the process with the most.
        blamed = {finding.path for finding in self.findings}
        remarks = [
            remark
            for remark in sorted(
                (r for part in parts for r in part.remarks), key=lambda r: -r._shown_ns
            )
            if remark.kind != "covered-wait" or remark.path not in blamed
        ]
        largest = {remark.kind: remark.process for remark in reversed(remarks)}
        self.remarks = [remark for remark in remarks if remark.process == largest[remark.kind]]
        self._processes = len(peers)
        self.overhead_ns = sum(part.overhead_ns for part in parts)
        self._taken_off_ns = sum(part.overhead_ns for part in parts if part.is_corrected)
        self._measured_ns = self._taken_off_ns + sum(part.threads_ns for part in parts)
        self.corrected = self._taken_off_ns > 0

    def to_dict(self) -> dict[str, Any]:
        """Return what `nvtxauto explain -f json` prints."""
        return {
            "devices": list(map(asdict, self.devices)),
            "findings": [
                _fields(each, ("kind", "path", "cost_ns", "advice")) for each in self.findings
            ],
            "remarks": [_fields(each, ("kind", "path")) for each in self.remarks],
            "notes": [
                dict(zip(("kind", "subject", "text"), n.fields(), strict=True)) for n in self.notes
            ],
            "overhead_ns": self.overhead_ns,
            "corrected": self.corrected,
        }

    def __repr__(self) -> str:
        return f"<Explanation: {', '.join(each.kind for each in self.findings) or 'no findings'}>"


def _fields(located: Located, first: Sequence[str]) -> dict[str, Any]:
    names = [*first, "file", "line", *(name for name in vars(located) if name[0] != "_")]
    values = {name: getattr(located, name) for name in names}
    return {name: list(v) if isinstance(v, tuple) else v for name, v in values.items()}


def _ranked(peers: Sequence[communication.Peer]) -> list[Finding]:
    """Ranks share most findings. Each is kept once, with the figures of the worst rank."""
    named = [(finding, peer.name) for peer in peers for finding in peer.findings]
    alike: dict[object, tuple[Finding, dict[str, None]]] = {}
    for finding, name in sorted(named, key=lambda pair: -pair[0]._saving_ns):
        key = finding.kind, finding.warm_up, finding.path
        alike.setdefault(key, (finding, {}))[1][name] = None
    return [replace(finding, processes=(*names,)) for finding, names in alike.values()]


class Part(NamedTuple):
    """All that is kept of one trace, so that many ranks need no more memory than one."""

    devices: list[Device]
    peers: list[communication.Peer]
    remarks: list[Remark]
    doubtful_ns: int
    notes: list[Note]
    is_filtered: bool
    has_torch_option: bool
    starved: list[tuple[float, Note]]  # by the share of the GPU's idle time that tracing cost
    threads_ns: int  # the sum of all threads, less the next if `is_corrected`
    overhead_ns: int
    is_corrected: bool


def explain(trace: Trace, progress: Progress | None = None, raw: bool = False) -> Explanation:
    return Explanation([examine(trace, progress=progress, raw=raw)])


def explain_beside(tree: Tree, trace: Trace, progress: Progress | None = None) -> Explanation:
    """The same for a report that has the trace's whole tree, and shows no remarks without a GPU.

    Without one, all findings lie beneath claims or have a long call. So the tree can tell that
    there are none, which saves a second pass over the ranges.
    """
    if tree.cuda:
        return explain(trace, progress)
    tree = tree.corrected()
    claiming = [kind for kind in _CLAIMS if kind is not cpu_work]

    def rule(frame: Frame) -> int:
        if frame.kind in HEADINGS:
            return p.HEADING
        return p.KEEP if any(kind.claims(frame) for kind in claiming) else p.FOLLOW

    paths, claimed = tree.paths, tree.paths.reshaped(rule)
    run_ns = {paths.frame(row): _longest_thread_ns(paths, row) for row in paths.children(0)}
    if any(slow_call.may_find(paths, row, run_ns[paths.frame(row)]) for row in paths.children(0)):
        return explain(trace, progress, tree.shape.raw)
    for row in claimed.children(0):
        if claimed.value(row, p.TOTAL) > NOTABLE * run_ns[claimed.frame(row)]:
            return explain(trace, progress, tree.shape.raw)
    return Explanation([])


def _longest_thread_ns(paths: p.Paths, process: int) -> int:
    return max(paths.value(row, p.TOTAL) for row in paths.children(process))


def examine(
    trace: Trace, label: str = "", progress: Progress | None = None, raw: bool = False
) -> Part:
    """`label` names the trace among others, for processes that have no rank."""
    processes, doubtful_ns = _processes(trace, raw, progress)
    notes = list(_notes_on_sharing(processes))
    notes += notes_on_profiling(each.frame for each in processes)
    threads_ns, overhead_ns = (
        sum(each.paths.value(each.row, value) for each in processes)
        for value in (p.TOTAL, p.OVERHEAD)
    )
    overhead = threads_ns, overhead_ns, any(each.is_corrected for each in processes)
    has_torch_option = trace._facts.has_torch_option
    part = Part([], [], [], doubtful_ns, notes, trace._filtered, has_torch_option, [], *overhead)
    for process in processes:
        frame = process.frame
        name = f"rank {frame.rank}" if frame.rank else f"pid {frame.pid}"
        if label and not frame.rank:
            name = f"{label} {name}" if processes[1:] else label
        claimed = {kind: process.losses(cause) for kind, cause in _CLAIMS.items()}
        findings = [each for kind in _KINDS for each in kind.find(process, claimed.get(kind, []))]
        findings = slow_call.behind_causes(findings)
        part.peers.append(communication.peer(name, process, claimed[communication], findings))
        part.devices.extend(_device(split, frame, name) for split in process.splits)
        part.starved.extend(_starved_by_tracing(process, name))
        for kind, ns, place in _remarks(process, claimed[cpu_work]):
            frames = process.paths.lineage(place.row)
            measured_ns, ours_ns = process.measured(place.loss, ns, warm_up=True)
            remark = Remark(frames, place.elsewhere, ns, kind, measured_ns, name, ours_ns)
            part.remarks.append(remark)
    return part


def _starved_by_tracing(process: Process, name: str) -> Iterator[tuple[float, Note]]:
    """Warn if the threads that the GPU waited for spent much of that time in the tracer."""
    causes = {*range(ls.FIRST_CLAIM), *_CLAIMS.values()} - {ls.COPY, ls.COLLECTIVE}
    losses = process.losses(*causes) if process.has_gpu else []
    idle_ns = sum(loss.steady_ns for loss in losses)
    ns = min(sum(loss.steady_overhead_ps for loss in losses) // 1000, idle_ns)
    if ns >= _STARVING_IDLE * idle_ns and process.matters(ns, _STARVING_STEADY):
        text = (
            f"tracing itself may be what starves the GPU: it cost about {duration(ns)} of the "
            f"{duration(idle_ns)} that the GPU waited for {name} in the steady state. Record again "
            "with --budget 5%, --own-code or --exclude"
        )
        yield ns / idle_ns, Note("starved-by-tracing", "", text)


def _records(data: bytes, fields: Sequence[str]) -> Iterable[tuple[int, ...]]:
    return struct.iter_unpack(f"={len(fields)}q", data)


def _processes(trace: Trace, raw: bool, progress: Progress | None) -> tuple[list[Process], int]:
    """Return the processes that used a GPU; without any, all but the workers of pools."""
    built: list[tuple[p.Paths, dict[Frame, int], bool, int]] = []

    def claim(tree: _calltree._Tree) -> bytes:
        rows, _, described, cuda, doubtful_ns = tree
        frames = list(frames_of(trace, described, keeps_lone_names=True))
        indexes = {f: d[1] for f, d in zip(frames, described, strict=True) if f.kind == "process"}
        built.append((p.Paths(rows, frames), indexes, cuda, doubtful_ns))
        return bytes(map(_claim_of, frames))

    losses, splits, timings, warm_ends = _calltree.find_losses(
        trace._capsule, raw, trace._facts.roles, claim, progress
    )
    [(paths, indexes, cuda, doubtful_ns)] = built
    is_corrected = not (raw or cuda)
    all_splits = list(map(Split._make, _records(splits, Split._fields)))
    by_row = {each[0]: Timing._make(each) for each in _records(timings, Timing._fields)}
    by_process: dict[int, list[Loss]] = {}
    for process, *fields in _records(losses, ("process", *Loss._fields)):
        by_process.setdefault(process, []).append(Loss._make(fields))

    processes, workers = [], workers_among(trace._facts.processes)
    for row in paths.children(0):
        frame = paths.frame(row)
        index = indexes[frame]
        if frame.gpus or not (all_splits or index in workers):
            own_splits = [split for split in all_splits if split.process == index]
            run_ns = frame.span_ns or _longest_thread_ns(paths, row)
            warm_end = memoryview(warm_ends).cast("q")[index]
            own = by_process.get(index, [])
            processes.append(
                Process(
                    trace,
                    index,
                    row,
                    paths,
                    own,
                    own_splits,
                    by_row,
                    warm_end,
                    run_ns,
                    is_corrected,
                )
            )
    processes.sort(key=lambda each: (len(each.frame.rank), each.frame.rank, each.frame.pid))
    return processes, doubtful_ns


def _claim_of(frame: Frame) -> int:
    for kind, cause in _CLAIMS.items() if frame.kind == "range" else ():
        if kind.claims(frame):
            return cause | ls.FINAL * getattr(kind, "FINAL", False)
    return 0


def _device(split: Split, process: Frame, name: str) -> Device:
    busy = split.compute_ns, split.exposed_communication_ns, split.copy_ns
    rest = split.span_ns - sum(busy), split.communication_ns, name
    return Device(process.pid or 0, split.number, split.span_ns, *busy, *rest)


def _notes_on_sharing(processes: Sequence[Process]) -> Iterator[Note]:
    users: dict[int, list[Split]] = {}
    for split in (split for each in processes for split in each.splits if split.in_use):
        users.setdefault(split.number, []).append(split)
    for number, splits in users.items():
        splits.sort(key=lambda split: split.start)
        if any(later.start < earlier.end for earlier, later in pairwise(splits)):
            text = (
                f"{len(splits)} processes share GPU {number}, so what is idle time for one may be "
                "another's work"
            )
            yield Note("shared-gpu", str(number), text)


def _remarks(process: Process, imports: Sequence[Loss]) -> Iterator[tuple[str, int, Place]]:
    if not process.has_gpu:
        on_main = [loss for loss in process.losses(ls.CPU) if process.is_on_main_thread(loss.row)]
        hot = process.places(on_main, lambda loss: process.matters(loss.lost_ns, 2 * NOTABLE))
        for place in sorted(hot, key=lambda each: -each.loss.lost_ns)[:_HOT_SPOTS]:
            yield "self-time", place.loss.lost_ns, place
        return
    idle = [
        *process.losses(ls.CPU, ls.FEED, ls.LAUNCH, ls.HELD, ls.ALLOCATION, ls.LOADING),
        *imports,
    ]
    waits = process.losses(ls.SYNC, ls.PAGEABLE, ls.QUEUE)
    for kind, losses in (
        ("start-up", [loss.unsteady_part(loss.early_ns) for loss in idle]),
        ("shut-down", [loss.unsteady_part(loss.late_ns) for loss in idle]),
        (
            "covered-wait",
            [loss._replace(lost_ns=loss.covered_ns, worst_ns=0, overhead_ps=0) for loss in waits],
        ),
    ):
        for place in process.places(
            (loss for loss in losses if loss.lost_ns),
            lambda loss: process.stands_out(loss, loss.lost_ns, NOTABLE, warm_up=True),
        ):
            yield kind, place.loss.lost_ns, place
