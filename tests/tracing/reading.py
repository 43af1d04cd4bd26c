"""Reads traces with plain SQL, so that these tests do not depend on our reports."""

import contextlib
import sqlite3
from collections import Counter
from typing import NamedTuple


class Range(NamedTuple):
    name: str  # a function's bare name, or a manual range's message
    start: int
    end: int
    pid: int
    tid: int
    nests: bool


def _select(trace, columns, order):
    assert trace.exists(), sorted(path.name for path in trace.parent.iterdir())
    with contextlib.closing(sqlite3.connect(trace)) as database:
        return database.execute(
            f"SELECT coalesce(value, text), {columns} FROM NVTX_EVENTS "
            f"LEFT JOIN StringIds ON id = textId WHERE eventType IN (59, 60) {order}"
        ).fetchall()


def ranges(trace):
    rows = _select(trace, "start, end, globalTid, eventType", "ORDER BY start")
    return [
        Range(_bare(name), start, end, thread >> 24 & 0xFFFFFF, thread & 0xFFFFFF, kind == 59)
        for name, start, end, thread, kind in rows
    ]


def _bare(name):
    return name[:-1].rpartition("(")[2].rpartition(".")[2] if name.endswith(")") else name


def counts(trace, *names):
    """Count all ranges, or those with the given names."""
    found = Counter()
    for name, count in _select(trace, "count(*)", "GROUP BY textId, text ORDER BY min(start)"):
        if not names or _bare(name) in names:
            found[_bare(name)] += count
    return found


def listing(folder):
    return sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*"))
