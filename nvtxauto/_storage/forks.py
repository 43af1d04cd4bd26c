"""Adds a trace of the recorder to an nsys export of the same run.

It has the forked children that nsys does not record. Their ranges are moved to nsys's clock by the
UTC time that both files state, and those that began outside the capture are left out.
"""

from __future__ import annotations

import sqlite3
from contextlib import closing

from nvtxauto._base.errors import TraceError
from nvtxauto._storage import counters
from nvtxauto._storage.merge import Merge
from nvtxauto._storage.spool import Conversion

# Both files state the UTC time of their zero. Threads get the export's machine bits.
_SHIFTS = """
SELECT
    (SELECT utcEpochNs FROM other.TARGET_INFO_SESSION_START_TIME)
        - (SELECT utcEpochNs FROM main.TARGET_INFO_SESSION_START_TIME) AS time,
    (SELECT duration FROM main.ANALYSIS_DETAILS) AS duration,
    (SELECT (globalVid >> 48 << 48) - (1 << 48) FROM main.ANALYSIS_DETAILS) AS machine
"""
_MOVED = {
    "start": "start + :time",
    "timestamp": "timestamp + :time",
    "end": "min(end + :time, :duration)",
    **{name: f"{name} + :machine" for name in ("globalTid", "endGlobalTid", "globalPid")},
}
# As in nsys, what began outside the capture is absent, but for names and descriptions.
_KEPT_EVENTS = """
start + :time BETWEEN 0 AND :duration OR eventType IN (33, 39, 75) OR eventType = 34 AND textId IN (
    SELECT id FROM other.StringIds
    WHERE value GLOB '1\tfunction\t*' OR value GLOB '1\tdomain\t*' OR value GLOB '1\tprocess\t*'
)
"""
_KEPT = {"NVTX_EVENTS": _KEPT_EVENTS, counters.EVENTS: "timestamp + :time BETWEEN 0 AND :duration"}
# A `cut` fact for each process with a range that outlasted the capture.
_CUTS = """
INSERT INTO main.NVTX_EVENTS (start, eventType, text, globalTid, domainId)
SELECT :duration, 34, '1\tcut\treason=running', globalTid + :machine, max(domainId) + :domain
FROM other.NVTX_EVENTS
WHERE eventType = 75 AND text = 'nvtxauto' AND globalTid >> 24 IN (
    SELECT globalTid >> 24 FROM other.NVTX_EVENTS
    WHERE start + :time BETWEEN 0 AND :duration AND end + :time > :duration
)
GROUP BY globalTid
"""


def add_trace(trace: str, export: str, conversion: Conversion) -> None:
    """Change `export` in one transaction, so that a failure or a kill leaves it as it was."""
    if not conversion.processes:
        return
    try:
        with closing(Merge(export)) as merge, merge.adding(trace):
            shifts = dict(merge.database.execute(_SHIFTS).fetchone())
            if None in shifts.values():
                raise sqlite3.DataError("it does not say when its capture began")
            merge.database.execute(_CUTS, merge.copy(shifts, _MOVED, _KEPT))
    except sqlite3.Error as error:
        raise TraceError(
            f"cannot add the forked processes to {export}: {error}. Their spool is kept, and "
            "`nvtxauto recover` makes a trace of it"
        ) from None
