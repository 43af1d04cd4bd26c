"""Fits what `--torch` has merged to the rest of a trace: clips ranges, and states facts."""

from __future__ import annotations

import sqlite3
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from nvtxauto._base import system
from nvtxauto._base.units import LIMIT
from nvtxauto._native import _trace
from nvtxauto._storage.spool import TORCH_RANGE, fact

if TYPE_CHECKING:
    from nvtxauto._storage.spool import Progress

_FACT_DOMAINS = """
SELECT globalTid >> 24, globalTid, domainId FROM NVTX_EVENTS
WHERE eventType = 75 AND text = 'nvtxauto' AND rowid <= ?
"""
_CLIP = "UPDATE NVTX_EVENTS SET start = ?, end = ? WHERE rowid = ?"
_STATE = """
INSERT INTO NVTX_EVENTS (start, eventType, globalTid, domainId, text) VALUES (?, 34, ?, ?, ?)
"""

Interval = tuple[int, int, int]  # start, end, and a row or a global id


def fit(
    database: sqlite3.Connection,
    path: str,
    last_own_row: int,
    profiled: Sequence[Interval],
    progress: Progress | None,
) -> bool:
    """`database` is the trace at `path`, and `profiled` when each process's profiler collected.

    Returns False if it could only state that, since the trace is past the reader's limits.
    """
    domains = {key: rest for key, *rest in database.execute(_FACT_DOMAINS, (last_own_row,))}

    def state(kind: str, time: int, ns: int, owner: int, of_thread: bool = False) -> None:
        if owner >> 24 in domains:
            thread, domain = domains[owner >> 24]
            row = time, owner if of_thread else thread, domain, fact(kind, ns=ns)
            database.execute(_STATE, row)

    survey = _survey(path, last_own_row, progress)
    clipped, pauses, held = map(_intervals, survey or (b"", b"", b""))
    with database:
        database.execute("BEGIN")
        database.executemany(_CLIP, clipped)
        for kind, intervals in ("profiled", profiled), ("pause", pauses):
            for start, end, process in intervals:
                state(kind, start, end - start, process)
        # The thread that made the pause has stated its own.
        for start, end, thread in held:
            state("spent", start, end - start, thread, of_thread=True)
    return survey is not None


def _survey(path: str, last_own_row: int, progress: Progress | None) -> tuple[bytes, ...] | None:
    try:
        trace, *_ = _trace.read(
            system.encode(path), _trace.ALL_BUT_RANGES, False, False, 1 - LIMIT, LIMIT - 1, [],
            ((),) * 8, None, progress,
        )  # fmt: skip
        return _trace.fit_merged(trace, last_own_row, TORCH_RANGE)
    except (ValueError, MemoryError) as error:
        if system.is_from_signal_handler(error):
            raise
        return None


def _intervals(data: bytes) -> Iterator[Interval]:
    words = memoryview(data).cast("q")
    return zip(words[::3], words[1::3], words[2::3], strict=True)
