"""nsys's `--filter-time` and `--filter-nvtx`: how they are written, and what to say about them.

In tables they keep each event whole, as nsys does. That would give the time outside to the ranges
around, so trees, findings and timelines are made from a second reading that is clipped to the time.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from nvtxauto._analysis.notes import counted
from nvtxauto._base.errors import OptionError
from nvtxauto._base.notes import Note
from nvtxauto._base.units import LIMIT, TIMES

_FIRST, _LAST = -(2**63), 2**63 - 1
_UNITS = TIMES | {"m": TIMES["min"], **dict.fromkeys(("h", "hour"), 60 * TIMES["min"])}
# A number and its unit. Only the last one of a time can do without a unit.
_TERM = r"([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)([^-+.\d]+|$)"


class Overlap(NamedTuple):
    """As `na_overlap_filter` in read.h."""

    start: int = _FIRST
    end: int = _LAST
    range: str | None = None
    instance: int = 0
    threads_only: bool = False


class Outcome(NamedTuple):
    """As `na_overlap_outcome` in read.h. Without a filter, all is 0."""

    start: int
    end: int
    parts: int
    reaching: int
    ran_later: int
    launched_before: int
    threads: int
    unnamed: int


def parse(filter_time: object, filter_nvtx: object) -> Overlap | None:
    """As in nsys, a range overrides the times."""
    times = None if filter_time is None else _parse_times(filter_time)
    return times if filter_nvtx is None else _parse_range(filter_nvtx)


def _parse_range(value: object) -> Overlap:
    if not isinstance(value, str) or not value:
        raise OptionError(
            f"filter_nvtx cannot be {value!r}: give NAME[@DOMAIN][/INDEX], such as step@train/3"
        )
    # The reader has replaced these in names in the same way.
    text = re.sub("[\0\ud800-\udfff]", "\ufffd", value)
    if indexed := re.fullmatch(r"(?s)(.*)/\s*\+?(\d{1,18})\s*", text):
        return Overlap(range=indexed[1], instance=int(indexed[2]))
    return Overlap(range=text)


def _parse_times(value: object) -> Overlap:
    try:
        start, end = (value if isinstance(value, str) and value != "/" else "").split("/")
        first = _nanoseconds(start) if start else _FIRST
        last = _nanoseconds(end) if end else _LAST
    except (ValueError, KeyError, OverflowError):
        raise OptionError(
            f"filter_time cannot be {value!r}: give START/END, START/ or /END, such as 1.5s/2s. "
            "The units are ns (the default), us, ms, s, m and h"
        ) from None
    if last < first:
        raise OptionError(f"filter_time ({value}) ends before it starts: swap the two times")
    return Overlap(first, last)


def _nanoseconds(text: str) -> int:
    """Add up the terms, as in `1s200ms`. nsys cuts the fraction off each."""
    total = at = 0
    while at < len(text):
        term = re.compile(_TERM).match(text, at)
        if not term:
            raise ValueError(text)
        number = int(term[1]) if term[1].lstrip("+-").isdecimal() else float(term[1])
        total += int(number * _UNITS[term[2] or "ns"])
        at = term.end()
    return max(_FIRST, min(total, _LAST))


def notes_on_overlap(outcome: Outcome, lists_ranges: bool) -> Iterator[Note]:
    """Say what a reader would not expect, and which flags avoid it."""
    bounds = ("--start", outcome.start), ("--end", outcome.end)
    flags = " ".join(f"{flag}={time}ns" for flag, time in bounds if abs(time) < LIMIT)
    if outcome.threads:
        text = (
            "--filter-nvtx keeps only the thread of its range, or the process of a main thread, "
            f"and leaves out {counted(outcome.threads, 'other thread')}. --call keeps all"
        )
        yield Note("filter-overlap", "threads", text)
    if not flags:  # All time was kept.
        return
    if outcome.reaching and lists_ranges:
        text = (
            f"reports count {counted(outcome.reaching, 'range')} in full, and not just for the "
            f"time of the filter. {flags} clips instead"
        )
        yield Note("filter-overlap", "ranges", text)
    if outcome.unnamed and lists_ranges:
        text = (
            "as in nsys, reports do not name a domain whose creation the filter left out. "
            "--start, --end and --call keep the names"
        )
        yield Note("filter-overlap", "domains", text)
    effects = []
    if outcome.ran_later:
        effects.append(f"leave out {counted(outcome.ran_later, 'operation')} launched in that time")
    if outcome.launched_before:
        effects.append(f"keep {counted(outcome.launched_before, 'operation')} without the launch")
    if effects:
        text = (
            f"reports filter GPU work by when it ran, so they {' and '.join(effects)}. "
            f"{flags} goes by the launch instead"
        )
        yield Note("filter-overlap", "gpu", text)
