"""Loads a trace, with its filters checked and put in the form that the reader takes."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from nvtxauto._analysis import Progress, StrPath, overlap, source
from nvtxauto._analysis.facts import Facts
from nvtxauto._analysis.notes import notes_of
from nvtxauto._base import system
from nvtxauto._base.errors import OptionError, refuse
from nvtxauto._base.notes import distinct
from nvtxauto._base.options import Options, full_pattern
from nvtxauto._base.text import printable
from nvtxauto._base.units import LIMIT, nanoseconds
from nvtxauto._native import _trace

Patterns = str | int | Iterable[str | int] | None
_TIME_LIMIT = LIMIT - 1

# The parts of a trace that can be read, as in read.h. Only reports need the last two.
RANGES, CALLS, KERNELS, MEMORY, GRAPHS, SETUPS, LAUNCHED_IN = (1 << bit for bit in range(7))
COUNTERS = 1 << 7  # Only the views that plot them ask for these.
_WORK = KERNELS | MEMORY | GRAPHS
_EVENTS = RANGES | CALLS | _WORK
_READABLE = _EVENTS | SETUPS | LAUNCHED_IN | COUNTERS
# What the parts are read for. The two differ only as `overlap` says.
TABLES, _TREES = 1 << 8, 1 << 9
FOR_TREES, FOR_ANYTHING = _EVENTS | _TREES, _READABLE & ~COUNTERS | TABLES | _TREES


class _Filters(NamedTuple):
    name: tuple[bytes, ...] = ()
    exclude_name: tuple[bytes, ...] = ()
    domain: tuple[bytes, ...] = ()
    exclude_domain: tuple[bytes, ...] = ()
    category: tuple[bytes, ...] = ()
    exclude_category: tuple[bytes, ...] = ()
    process: tuple[bytes, ...] = ()
    thread: tuple[bytes, ...] = ()


class _Time(NamedTuple):
    start: int
    end: int
    calls: list[tuple[int, int]]
    overlapping: overlap.Overlap | None = None


_ALL_TIME = _Time(-_TIME_LIMIT, _TIME_LIMIT, [])


def _process_name(name: str, fields: Mapping[str, str]) -> str:
    role, rank = fields.get("role") or name, fields.get("rank")
    if not rank or f"rank {rank}" in role:
        return role
    return f"rank {rank}" if role in ("", "main") else f"{role}, rank {rank}"


class Trace:
    """A trace in memory. It never changes, and any thread may use it. `load` makes one."""

    def __init__(
        self,
        path: str,
        capsule: object,
        repairs: dict[str, int],
        overlap_outcome: tuple[int, ...],
        filtered: bool,
        filters_ranges: bool,
        narrowed_in_time: bool,
        payloads: bool,
    ) -> None:
        """Private: use `load`."""
        self.path = path
        self._capsule = capsule
        self._filtered, self._filters_ranges = filtered, filters_ranges
        self._narrowed_in_time = narrowed_in_time
        self._payloads = payloads
        self._overlap = overlap.Outcome(*overlap_outcome)
        self._unclipped: Trace | None = None
        self._facts = facts = Facts(capsule)
        # A process is its pid and name. A thread is the index of its process, its tid and name.
        processes, self._threads, self._counts = _trace.contents(capsule)
        self._processes = [
            (pid, _process_name(name, facts.processes.get(index, {})))
            for index, (pid, name) in enumerate(processes)
        ]
        #: What the trace lacks, what was repaired in reading it, and advice on its run.
        self.notes = distinct(notes_of(facts, repairs | self._counts))

    @property
    def _for_tables(self) -> Trace:
        return self._unclipped or self


def load(
    path: StrPath | bytes | os.PathLike[bytes],
    *,
    per_domain: bool = False,
    payloads: bool = False,
    start: str | float | None = None,
    end: str | float | None = None,
    call: str | Iterable[str] | None = None,
    name: Patterns = None,
    domain: Patterns = None,
    category: Patterns = None,
    process: Patterns = None,
    thread: Patterns = None,
    exclude_name: Patterns = None,
    exclude_domain: Patterns = None,
    exclude_category: Patterns = None,
    filter_time: str | None = None,
    filter_nvtx: str | None = None,
    progress: Progress | None = None,
    _parts: int = FOR_ANYTHING,
) -> Trace:
    """Read a trace of nvtxauto, nsys or torch.profiler, or a folder of ranks. Nothing is changed.

    `per_domain` nests each domain apart, and `payloads` adds the numeric payloads to `ranges()`.
    `start` and `end` are nanoseconds, or text with a unit; ranges are clipped to them. `call`
    keeps the time of some calls of a function or range: "step:13", "step:10-12" or "step:2-", or
    several such. `filter_time` and `filter_nvtx` are the flags of `nsys stats`, as in "1s/2s" and
    "step@domain/3": tables keep, whole, what overlaps that time, and all else is clipped to it.
    The other filters take a shell pattern or several.
    `progress(stage, done, total)` is called now and then.
    """
    given = system.plain_path(os.fsdecode(path))
    first = -_TIME_LIMIT if start is None else _nanoseconds("start", start)
    last = _TIME_LIMIT if end is None else _nanoseconds("end", end)
    if last < first:
        raise OptionError(f"end ({end}) is before start ({start}): swap them")
    calls = _calls(call)
    overlapping = overlap.parse(filter_time, filter_nvtx)
    filters = _Filters(
        name_patterns("name", name),
        name_patterns("exclude_name", exclude_name),
        _patterns("domain", domain),
        _patterns("exclude_domain", exclude_domain),
        _patterns("category", category),
        _patterns("exclude_category", exclude_category),
        _patterns("process", process),
        _patterns("thread", thread),
    )
    with source.database_of(given, progress, bool(_parts & COUNTERS)) as database:
        if source.is_ours(database):  # Its notes, which are among the ranges, may be on GPU work.
            _parts |= RANGES
        read = partial(_read, given, database, progress)
        spans = _spans_of_calls(read, calls, filters.process) if calls else []
        time = _checked(_Time(first, last, spans, overlapping))
        read_selected = partial(read, filters, per_domain=per_domain, payloads=payloads)
        if overlapping is None:
            return read_selected(time, _parts)
        trace = whole = read_selected(time, _parts & ~COUNTERS if _parts & TABLES else 0)
        if _parts & _TREES:
            clipped = _clipped(time, overlapping, whole._overlap)
            trace = read_selected(clipped, FOR_TREES | _parts & COUNTERS)
            trace._unclipped = whole if _parts & TABLES else None
        trace.notes += overlap.notes_on_overlap(trace._for_tables._overlap, bool(_parts & RANGES))
        return trace


def _checked(time: _Time) -> _Time:
    first, last, spans, _ = time
    if spans and not any(begun <= last and ended >= first for begun, ended in spans):
        raise OptionError(
            f"the selected calls run from {min(spans)[0]}ns to {max(e for _, e in spans)}ns, "
            "and none of them between start and end: widen those, or leave them out"
        )
    return time


def _clipped(time: _Time, overlapping: overlap.Overlap, found: overlap.Outcome) -> _Time:
    """Select the time that the filter found as `start` and `end` do, or for a range as `call`."""
    first, last = max(time.start, found.start), min(time.end, found.end)
    if last < first:
        raise OptionError("the time of the filter is not between start and end: leave those out")
    if overlapping.range is None:
        return _checked(_Time(first, last, time.calls))
    threads = overlapping._replace(threads_only=True)
    return _checked(_Time(first, last, time.calls or [(first, last)], threads))


def _read(
    given: str,
    database: str,
    progress: Progress | None,
    filters: _Filters,
    time: _Time,
    parts: int = _EVENTS,
    per_domain: bool = False,
    payloads: bool = False,
) -> Trace:
    in_time = time != _ALL_TIME
    start, end, calls, overlapping = time
    seeks_range = overlapping and overlapping.range is not None
    if seeks_range or filters.process or filters.thread:  # NVTX events also name these two.
        parts |= RANGES
    if parts & _WORK and (in_time or filters.thread):  # It is selected by its launch.
        parts |= CALLS
    switches = _READABLE & ~parts, per_domain, payloads
    try:
        read = _trace.read(
            os.fsencode(database), *switches, start, end, calls, filters, overlapping, progress
        )
    except ValueError as error:
        match error.args:
            case str(cause), "range" if overlapping:
                raise OptionError(
                    f"cannot filter {printable(given)} by {overlapping.range!r}: "
                    f"{printable(cause)}. `stats -r nvtx_sum` lists the ranges as DOMAIN:NAME, "
                    "and --call FUNC:N takes a function's name"
                ) from None
            case str(cause), str(kind) if kind in source.REMEDIES:
                refuse(given, cause, source.REMEDIES[kind])
        raise  # from `progress`
    except MemoryError:
        refuse(given, "memory ran out", "Free some, or record a shorter run")
    return Trace(given, *read, in_time or any(filters), any(filters[:-2]), in_time, payloads)


def _spans_of_calls(
    read: Callable[[_Filters, _Time], Trace],
    calls: Sequence[tuple[str, int, int]],
    process: tuple[bytes, ...],
) -> list[tuple[int, int]]:
    """Find the calls with no filter that could change their numbers.

    Each process counts its own. Those of the selected processes serve, if they have any: the same
    step of another rank begins and ends at other times.
    """
    from nvtxauto._analysis.calls import spans_of

    whole = read(_Filters(process=process), _ALL_TIME)
    try:
        return [span for each in calls for span in spans_of(whole, *each)]
    except OptionError as error:
        if not process:
            raise OptionError(f"{printable(whole.path)}: {error}") from None
    del whole
    return _spans_of_calls(read, calls, ())


def _calls(value: object) -> list[tuple[str, int, int]]:
    """Return the pattern, first and last number of each. They are written as windows are."""
    calls: list[tuple[str, int, int]] = []
    for text in _items(value):
        is_open = isinstance(text, str) and text.rstrip().endswith("-")
        is_step = isinstance(text, str) and text.partition("ProfilerStep#")[2].isdecimal()
        window = f"{text}{LIMIT - 1}" if is_open else f"{text}:1" if is_step else text
        try:
            calls += Options(window=[window]).window
        except OptionError:
            raise OptionError(
                f"call cannot be {text!r}: give FUNC:N, FUNC:FIRST-LAST or FUNC:FIRST- with calls "
                "counted from 1, such as train_step:13"
            ) from None
    return calls


def _nanoseconds(option: str, value: object) -> int:
    amount = value
    if isinstance(value, str):
        amount = nanoseconds(value)
    elif hasattr(value, "__index__"):
        amount = value.__index__()
    if isinstance(amount, (int, float)) and abs(amount) < _TIME_LIMIT:
        return round(amount)
    raise OptionError(
        f"{option} cannot be {value!r}: give a time with its unit, such as 1.5s, 200ms or 4000ns"
    )


def name_patterns(option: str, value: object) -> tuple[bytes, ...]:
    """As `_patterns`. One that begins in the current or the home folder is added as a full path."""
    given = _patterns(option, value)
    full = (os.fsencode(full_pattern(os.fsdecode(pattern))) for pattern in given)
    return (*given, *(new for new, old in zip(full, given, strict=True) if new != old))


def _items(value: object) -> list[object]:
    """Return one value, several or none as a list."""
    if not isinstance(value, (str, bytes, int)) and hasattr(value, "__iter__"):
        return list(value)
    return [] if value is None else [value]


def _patterns(option: str, value: object) -> tuple[bytes, ...]:
    """Return one pattern, or several, encoded."""
    items = _items(value)
    if not all(isinstance(item, str) or hasattr(item, "__index__") for item in items):
        raise OptionError(f"{option} cannot be {value!r}: give a pattern, or a list of patterns")
    # The reader has replaced NUL in names in the same way.
    return tuple(str(item).replace("\0", "\ufffd").encode(errors="replace") for item in items)
