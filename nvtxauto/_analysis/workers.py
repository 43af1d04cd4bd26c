"""What a process's workers were doing, for when it waits for them."""

from __future__ import annotations

import sys
from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

from nvtxauto._analysis import paths as p
from nvtxauto._analysis.frames import Frame
from nvtxauto._analysis.losses import Process, is_users

# A worker waits for work, and hands it back, in these. Only what they call in turn is its work.
_PLUMBING = ("multiprocessing", "threading", "queue", "concurrent", "torch.utils.data")
_COLLATING = "torch.utils.data._utils.collate"
_LOADER = "DataLoader worker"
_LEAST_SHARE = 0.005  # of a worker's time, for a path to be looked into


class Work(NamedTuple):
    workers: int
    busy_ns: int  # of all together
    frames: list[Frame]  # the path of the function that takes most of that
    ns: int  # in it, and in the libraries that it calls


def workers_among(described: Mapping[int, Mapping[str, str]]) -> set[int]:
    """Return the processes that work for another, from the `process` facts by their numbers.

    multiprocessing starts ranks too, whose own workers have their rank. The first is the rank.
    """
    started = {number for number, fields in described.items() if fields.get("worker") == "1"}
    leaders: dict[str, int] = {}
    for number in sorted(described, key=lambda number: (number in started, number)):
        if (rank := described[number].get("rank")) and described[number].get("role") != _LOADER:
            leaders.setdefault(rank, number)
    return started.difference(leaders.values())


def work_awaited(process: Process, row: int) -> Work | None:
    """Return None unless the call at `row` waits, and workers were busy for much of that time."""
    paths, total_ns = process.paths, process.paths.value(row, p.TOTAL)
    own_ns = _charged(paths, [row])[0].total()
    own_ns += 0 if paths.frame(row).library else paths.value(row, p.SELF)
    threads = _main_threads(process) if 2 * own_ns < total_ns else []
    times, lineages = _charged(paths, threads)
    if 2 * times.total() <= total_ns:
        return None
    [(name, ns)] = times.most_common(1)
    return Work(len(threads), times.total(), lineages[name], ns)


def _charged(paths: p.Paths, tops: list[int]) -> tuple[Counter[str], dict[str, list[Frame]]]:
    """Return by name the time and a path of each function that works beneath these rows."""
    times: Counter[str] = Counter()
    lineages: dict[str, list[Frame]] = {}
    for top in tops:
        least = paths.value(top, p.TOTAL) * _LEAST_SHARE
        waiting: list[tuple[int, list[Frame]]] = [(row, []) for row in paths.children(top)]
        while waiting:
            row, above = waiting.pop()
            if paths.frame(row).machinery:
                continue
            work = _extended(above, paths.frame(row))
            large = [each for each in paths.children(row) if paths.value(each, p.TOTAL) > least]
            waiting += [(each, work) for each in large]
            if work:
                times[work[-1].name] += paths.value(row, p.TOTAL) - paths.sum(large, p.TOTAL)
                lineages.setdefault(work[-1].name, work)
    return times, lineages


def _extended(work: list[Frame], frame: Frame) -> list[Frame]:
    """Return the functions to charge beneath `frame`: the user's, or else a library's outermost."""
    is_plumbing = frame.library and frame.module.startswith(_PLUMBING)
    if frame.module_body or (is_plumbing and frame.module != _COLLATING):
        return []
    is_standard = frame.module.partition(".")[0] in sys.stdlib_module_names
    return [*work, frame] if is_users(frame) or not (work or is_standard) else work


def _main_threads(process: Process) -> list[int]:
    """Those of its rank's DataLoader workers; if none is known as such, of all its workers."""
    paths, described = process.paths, process.trace._facts.processes
    workers = workers_among(described)
    frames = {row: paths.frame(row) for row in paths.children(0) if row != process.row}
    rows = [
        row
        for row, frame in frames.items()
        if frame.number in workers and frame.rank == process.frame.rank and not frame.gpus
    ]
    loaders = [row for row in rows if described[frames[row].number].get("role") == _LOADER]
    threads = paths.beneath(loaders or rows)
    return [row for row in threads if paths.frame(row).is_main]
