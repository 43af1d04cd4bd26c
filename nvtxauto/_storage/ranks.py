"""Joins the traces of many ranks into one, each as a machine of its own, or takes ranks out."""

from __future__ import annotations

import sqlite3
from collections.abc import Collection, Mapping
from contextlib import closing

from nvtxauto._base import system
from nvtxauto._base.errors import TraceError
from nvtxauto._base.text import printable
from nvtxauto._storage import counters
from nvtxauto._storage import spool as spools
from nvtxauto._storage.database import first_value
from nvtxauto._storage.merge import Merge

_MOST_MACHINES = (1 << 15) - 1  # Their numbers are the top bits of a signed id.
_MOVED = {
    **{name: f"{name} + :time" for name in ("start", "end", "timestamp")},
    **{
        name: f"{name} + :machine"
        for name in ("globalTid", "endGlobalTid", "globalPid", "globalVid", "vmId")
    },
    "correlationId": "correlationId",  # They count within a process.
}
_SET_UP = """
DELETE FROM ANALYSIS_DETAILS; ALTER TABLE ANALYSIS_DETAILS ADD COLUMN timeShift INTEGER;
DELETE FROM TARGET_INFO_SESSION_START_TIME;
"""
_UTC = "SELECT utcEpochNs FROM TARGET_INFO_SESSION_START_TIME"
_SHIFT = "SELECT CAST(value AS INTEGER) FROM {} WHERE name = 'EXPORT_CONFIG_TIME_SHIFT'"
_DETAILS = """
INSERT OR IGNORE INTO main.ANALYSIS_DETAILS
SELECT globalVid + :machine, duration, startTime + :time, startTime + duration + :time, {} + :time
FROM other.ANALYSIS_DETAILS
"""
_ZERO = """
INSERT INTO TARGET_INFO_SESSION_START_TIME
SELECT ?1, strftime('%Y-%m-%dT%H:%M:%S', ?1 / 1000000000, 'unixepoch'),
    strftime('%Y-%m-%dT%H:%M:%S', ?1 / 1000000000, 'unixepoch', 'localtime')
WHERE ?1
"""


def join(
    traces: Mapping[str, str], output: str, progress: spools.Progress | None, with_counters: bool
) -> dict[str, TraceError]:
    """Write the SQLite files, given by their names for the user, as one trace at `output`.

    Time 0 is the earliest of theirs. Returns why each was left out that could not be added.
    """
    zeros = {name: _integer(trace, _UTC) for name, trace in traces.items()}
    zero = min(filter(None, zeros.values()), default=0)
    spools.convert([], output)
    left_out, machines = {}, 0
    with closing(Merge(output, with_counters)) as merge:
        merge.database.executescript(_SET_UP)
        merge.database.execute(_ZERO, (zero,))
        for done, (name, trace) in enumerate(traces.items()):
            if progress:
                progress("Joining ranks", done, len(traces))
            try:
                machines += _add(merge, trace, (zeros[name] or zero) - zero, machines)
            except (sqlite3.Error, UnicodeDecodeError, OverflowError) as error:
                text = f"cannot join {name} to the others: {error}. Read it by itself"
                left_out[name] = TraceError(printable(text))
    return left_out


def drop_ranges(trace: str, pids: Collection[int]) -> None:
    """Delete the ranges, facts and counters of some processes from an export of nsys."""
    theirs = f"globalTid >> 24 & 0xFFFFFF IN ({', '.join(map(str, pids))})"
    conditions = {"NVTX_EVENTS": theirs, **counters.conditions("main", theirs)}
    for table in ("NVTX_EVENTS", counters.DATA, counters.EVENTS) if pids else ():
        rows = f"FROM {table} WHERE {conditions[table]}"
        if first_value(trace, f"SELECT 1 {rows}"):
            with closing(sqlite3.connect(system.openable(trace))) as database, database:
                database.execute(f"DELETE {rows}")


def _add(merge: Merge, trace: str, later_ns: int, machines: int) -> int:
    """Add a trace whose time 0 is so much later. Return how many machine numbers it took."""
    settings = "META_DATA_EXPORT", "EXPORT_META_DATA"
    shift = sum(_integer(trace, _SHIFT.format(table)) for table in settings)
    count = max(_integer(trace, "SELECT max(globalPid >> 48) FROM PROCESSES"), 1)
    if machines + count > _MOST_MACHINES:
        raise sqlite3.DataError(f"a trace holds at most {_MOST_MACHINES:,} machines")
    values = {"time": later_ns - shift, "machine": machines << 48, "shift": shift}
    with merge.adding(trace):
        merge.copy(values, _MOVED, {"PROCESSES": "1"})
        if columns := merge.columns("ANALYSIS_DETAILS", "other"):
            own_shift = "timeShift" if "timeShift" in columns else ":shift"
            merge.database.execute(_DETAILS.format(own_shift), values)
    return count


def _integer(trace: str, query: str) -> int:
    value = first_value(trace, query)
    return value if isinstance(value, int) else 0
