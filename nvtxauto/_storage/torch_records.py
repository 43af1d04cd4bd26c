"""Adds what `--torch` left in a spool to its trace, and notes what is missing.

Each period of each process leaves a record, `PID-WORD.torch`, and the profiler's JSON beside it.
A JSON file that cannot be added stays in the spool. A record is lines of tab-separated fields, and
unknown lines are skipped:

    began TICKS UTC 1|0   The profiler has started, on all threads or on one.
    ended TICKS UTC       It is about to stop.
    unsaved               No JSON follows: there were no events, or `lacks` says why.
    lacks REASON DETAIL   Becomes a note.

The two clocks are read at one moment, UTC in nanoseconds. The two pairs map the profiler's times
onto the trace's.
"""

from __future__ import annotations

import sqlite3
from collections.abc import Sequence
from contextlib import closing
from typing import TYPE_CHECKING

from nvtxauto._base import system
from nvtxauto._base.errors import TraceError
from nvtxauto._base.notes import Note
from nvtxauto._native import _torch  # noqa: F401 - `Profile` must not import it later
from nvtxauto._storage import torch_fitting, torch_trace
from nvtxauto._storage.merge import Merge
from nvtxauto._storage.spool import TORCH_JSON, TORCH_RECORD, Conversion

if TYPE_CHECKING:
    from nvtxauto._storage.spool import Clock, Progress, Segment

_WHAT = "operators and GPU work"
# By the reasons in a record, and those that follow from it. {} is the reason's detail.
_LACKS = {
    "unloaded": "--torch did nothing: the program had not imported torch. It must do so before a "
    "window or region opens, or during a whole run",
    "no-gpu-use": "--torch did nothing: on a machine with a GPU it begins when the program first "
    "asks for one. For the CPU alone, use --window or set CUDA_VISIBLE_DEVICES=",
    "own-profiler": f"the program ran PyTorch's profiler itself, so --torch lacks the {_WHAT} from "
    "then on",
    "limit": f"--torch lacks the {_WHAT} after {{}} operators. Raise --torch-limit, or "
    "choose a few steps with --window",
    "no-limit": "--torch-limit had no effect: operators cannot be counted in this build of PyTorch",
    "forked": "--torch lacks the operators of DataLoader workers, and of other forked processes",
    "one-thread": "--torch lacks the operators of other Python threads than the one that began it. "
    "Those need PyTorch 2.14 or later",
    "rounded": "this PyTorch gives --torch whole microseconds, so an operator may show beside a "
    "very short call that made it",
    "no-start": f"--torch lacks {_WHAT}: PyTorch's profiler cannot start while a CUDA graph is "
    "recorded, nor before 2.14 in a backward pass or while another thread has it",
    "no-stop": f"--torch lost its {_WHAT}: PyTorch's profiler cannot stop while a CUDA graph is "
    "recorded, nor before 2.14 in a backward pass or on another thread than it began on",
    "failed": f"--torch lacks {_WHAT}: PyTorch's profiler failed: {{}}",
    "unwritten": f"--torch lost its {_WHAT}: PyTorch's profiler did not write them. The disk was "
    "full, or the process ended meanwhile",
    "lost": f"--torch lost the {_WHAT} of a process that crashed, was killed or called os._exit: "
    "PyTorch's profiler keeps them in memory. Each --window is saved as it closes",
    "running": f"--torch lacks the {_WHAT} of a process that is still collecting them",
    "unfitted": "the trace was too large to fit --torch's ranges to the calls: record_function "
    "blocks may count twice, and a stop of the profiler may look like a slow call",
    "unmerged": f"--torch lacks {_WHAT}, which stay in the spool: {{}}",
}
# These describe a launcher or a helper process too, so they count only if none collected anything.
_IDLE = ("unloaded", "no-gpu-use")

_MOVED = {
    "start": "start + :time + CAST(start * :drift AS INTEGER)",
    "end": "end + :time + CAST(end * :drift AS INTEGER)",
    "globalTid": ":process + (globalTid & 0xFFFFFF)",
    "globalPid": ":process",
    "vmId": ":process >> 48 << 48",
    # Operators are in the default domain, where the program may number categories of its own.
    "category": "category + 0x7F000000",
}
_IS_UNNAMED = f"{_MOVED['globalTid']} NOT IN (SELECT globalTid FROM main.ThreadNames)"
_KEPT = {
    # The trace has Python calls and thread names, and its own note says if it has no GPU work.
    "NVTX_EVENTS": """
        eventType != 39 AND (start <= :ended OR end IS NULL) AND NOT (eventType = 34 AND textId IN (
            SELECT id FROM other.StringIds WHERE value GLOB '1\tnote\t*\tsubject=no-[pg]*'
        ))
    """,
    "ThreadNames": _IS_UNNAMED,
    "PROCESSES": "0",
    # The wait for the GPU before the profiler stops is not the program's.
    "CUPTI_ACTIVITY_KIND_RUNTIME": "start <= :ended",
}
_PROCESSES = """
SELECT globalPid, (SELECT count(*) FROM ThreadNames WHERE globalTid >> 24 = globalPid >> 24)
FROM PROCESSES
"""
_LAST_ROW = "SELECT ifnull(max(rowid), 0) FROM main.NVTX_EVENTS"
# PyTorch ends the ranges that are open at its stop some time into that.
_END_AT = """
UPDATE main.NVTX_EVENTS SET start = min(start, :end), end = :end WHERE rowid > :row AND end > :end
"""
_OPERATORS = "SELECT count(*) FROM other.NVTX_EVENTS WHERE eventType = 59"
_IS_ROUNDED = """
SELECT max(utcEpochNs % 1000 + end % 1000) = 0
FROM other.TARGET_INFO_SESSION_START_TIME, (SELECT end FROM other.NVTX_EVENTS WHERE end LIMIT 100)
"""


class _Record:
    """That of one period of one process. Lines that are cut off or unknown are skipped."""

    def __init__(self, path: str) -> None:
        self.path, self.json = path, path.removesuffix(TORCH_RECORD) + TORCH_JSON
        pid = system.split(path)[1].partition("-")[0]
        self.pid = int(pid) if pid.isdecimal() else 0
        self.numbers: dict[str, list[int]] = {}  # by the first word of their line
        self.lacks: list[tuple[str, str]] = []
        # Once it is merged: its start, end and process in the trace, and how much it had.
        self.profiled: torch_fitting.Interval | None = None
        self.operators = 0
        text = (system.attempt(b"".join, system.pieces_of(path)) or b"").decode(errors="replace")
        for word, *fields in (line.split("\t") for line in text.split("\n")[:-1]):
            if word == "lacks" and fields[1:] and fields[0] in _LACKS:
                self.lacks.append((fields[0], fields[1]))
            elif all(field.isdecimal() and len(field) < 20 for field in fields):
                self.numbers[word] = [*map(int, fields), 0, 0, 0]

    def process_among(self, segments: Sequence[Segment]) -> int:
        """Return the global id of the process that had its pid when the profiler began."""
        own = sorted((s.opened, s.process) for s in segments if s.pid == self.pid and s.process)
        earlier = [each for each in own if each[0] <= self.numbers["began"][0]]
        return (earlier or own)[-1][1]

    def stated_lacks(self) -> list[tuple[str, str]]:
        """The program knew only the limit, which it reaches early: threads take ids in blocks."""
        return [
            (reason, detail)
            if reason != "limit"
            else (reason, f"{self.operators:,}" if self.profiled else f"about {detail}")
            for reason, detail in self.lacks
        ]


def add_records(paths: Sequence[str], conversion: Conversion, progress: Progress | None) -> None:
    """Merge the profiles of these records into the conversion's partial trace."""
    records = [_Record(path) for path in paths]
    clocks = {each.pid: each.clock for each in conversion.segments if each.clock[2]}
    lacks: list[tuple[str, str]] = []
    begun = [each for each in records if "began" in each.numbers and each.pid in clocks]
    saved = [each for each in begun if "ended" in each.numbers and system.kind_of(each.json)]
    for record in set(begun).difference(saved):
        if "unsaved" not in record.numbers and "failed" not in dict(record.lacks):
            reason = "unwritten" if "ended" in record.numbers else "lost"
            lacks.append(("running" if record.pid in conversion.running else reason, ""))
    conversion.left_out = {path for record in saved for path in (record.path, record.json)}
    try:
        with closing(Merge(conversion.partial)) as merge:
            threads = dict(map(tuple, merge.database.execute(_PROCESSES)))
            last_own_row = merge.value(_LAST_ROW)
            for record in saved:
                process = record.process_among(conversion.segments)
                if threads.get(process, 0) > 1 and not record.numbers["began"][2]:
                    lacks.append(("one-thread", ""))
                lacks += _add(record, process, clocks[record.pid], merge, conversion, progress)
            if begun:
                profiled = [record.profiled for record in saved if record.profiled]
                if not torch_fitting.fit(
                    merge.database, conversion.partial, last_own_row, profiled, progress
                ):
                    lacks.append(("unfitted", ""))
    except sqlite3.Error as error:
        lacks.append(("unmerged", str(error)))
    lacks += [lack for record in records for lack in record.stated_lacks()]
    conversion.torch_notes = [
        Note("no-operators", reason, _LACKS[reason].format(detail))
        for reason, detail in sorted(set(lacks))
        if not (begun and reason in _IDLE)
    ]


def _add(
    record: _Record,
    process: int,
    clock: Clock,
    merge: Merge,
    conversion: Conversion,
    progress: Progress | None,
) -> list[tuple[str, str]]:
    """Merge one profile as that of the global id `process`, and return what is missing."""
    # The name ends as the partial trace's does, so one that a kill leaves is cleaned up as well.
    imported = "{}.torch.{}".format(*conversion.partial.rsplit(".", 1))
    try:
        torch_trace.convert(record.json, imported, progress)
        with merge.adding(imported):
            times, is_rounded = _times_of(record, clock, merge), merge.value(_IS_ROUNDED)
            if is_rounded:
                times["time"] += 500  # Rounding down would put operators before their callers.
            row = merge.value(_LAST_ROW)
            merge.copy({"process": process, **times}, _MOVED, _KEPT)
            began, ended = (_time_of(record.numbers[w][0], clock) for w in ("began", "ended"))
            merge.database.execute(_END_AT, {"row": row, "end": ended})
            work = merge.tables("CUPTI_ACTIVITY_KIND_[KM]*")
            # The stop waits for the GPU, and the profiler sees what that still had to do.
            for table in work:
                query = f"SELECT ifnull(max({_MOVED['end']}), 0) FROM other.{table}"
                ended = max(ended, merge.database.execute(query, times).fetchone()[0])
            record.operators = merge.value(_OPERATORS)
    except (TraceError, sqlite3.Error, OverflowError) as error:
        return [("unmerged", str(error))]
    finally:
        system.succeeds(system.remove, imported)
    record.profiled = began, ended, process
    conversion.has_gpu_work |= bool(work)
    conversion.left_out -= {record.path, record.json}
    return [("rounded", "")] if is_rounded else []


def _time_of(ticks: int, clock: Clock) -> int:
    zero_ticks, zero_ns, ns_per_tick = clock
    return round(zero_ns + (ticks - zero_ticks) * ns_per_tick)


def _times_of(record: _Record, clock: Clock, merge: Merge) -> dict[str, float]:
    """Return the shift and the drift from the profile's times to the trace's, and its end.

    Both count the same ticks. PyTorch draws a straight line from those to UTC between its start and
    its stop, and the record has the two clocks at both moments. So however UTC was slewed or set,
    that line leads back to the ticks.
    """
    ns_per_tick = clock[2]
    first_ticks, first_utc, *_ = record.numbers["began"]
    last_ticks, last_utc, *_ = record.numbers["ended"]
    zero_utc = merge.value("SELECT utcEpochNs FROM other.TARGET_INFO_SESSION_START_TIME")
    rate = (last_ticks - first_ticks) * ns_per_tick / max(1, last_utc - first_utc)
    time = _time_of(first_ticks, clock) + round((zero_utc - first_utc) * rate)
    return {"time": time, "drift": rate - 1, "ended": last_utc - zero_utc}
