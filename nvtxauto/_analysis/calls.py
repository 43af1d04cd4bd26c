"""Each call of a function or range, and why the slow ones were slow (src/trace/calls/calls.h)."""

from __future__ import annotations

from array import array
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from nvtxauto._analysis import Progress
from nvtxauto._analysis.facts import number
from nvtxauto._analysis.frames import Frame, frames_of, matching, near_matches
from nvtxauto._analysis.table import Table
from nvtxauto._analysis.trace import Trace, name_patterns
from nvtxauto._base.errors import OptionError
from nvtxauto._base.notes import Note
from nvtxauto._base.text import quoted
from nvtxauto._native import _calls

_LIBRARY_FUNCTION, _OWN_FUNCTION = 2, 4  # of the fits that `_calls.match` returns
_RANGE = 3  # NA_FRAME_RANGE
_HIGHEST_NUMBER = 2**31


class Call(NamedTuple):
    frame: Frame
    # If it is slow: down to where most of its excess arose, or the code that blocked it.
    path: list[Frame]
    process: int
    number: int
    start_ns: int
    duration_ns: int
    is_slow: bool
    is_warm_up: bool
    is_cut: bool
    reason: str  # running, awaiting or blocked; empty unless it is slow and was looked into
    path_ns: int
    awaited_ns: int
    blocked_ns: int
    gpu_ns: int
    idle_ns: int
    paused_ns: int  # the part of the duration in which --torch held up the process
    is_unprofiled: bool  # PyTorch's profiler was off, so `gpu_ns` and `idle_ns` say little

    @property
    def end_ns(self) -> int:
        return self.start_ns + self.duration_ns

    @property
    def own_ns(self) -> int:
        """The duration by which it is judged."""
        return self.duration_ns - self.paused_ns


class Group(NamedTuple):
    """The calls that are compared with each other."""

    first: Call
    last: Call
    longest: list[Call]
    # For equal runs of the calls, in order: the longest one's duration, and whether it is slow.
    course: list[tuple[int, bool]]
    spans_processes: bool
    calls: int
    slow_calls: int
    excess_ns: int  # of the slow ones
    total_ns: int
    median_ns: int
    high_ns: int  # the 95th percentile
    longest_ns: int
    median_awaited_ns: int
    median_gpu_ns: int
    median_idle_ns: int

    @property
    def slow(self) -> list[Call]:
        return [call for call in self.longest if call.is_slow]


class Choice:
    """What a pattern names in a trace. With `process`, an index, only that one's calls count."""

    def __init__(self, trace: Trace, pattern: str, process: int | None = None) -> None:
        if not isinstance(pattern, str):
            raise OptionError(f"the function cannot be {pattern!r}: give its name or a pattern")
        self.trace, self.pattern = trace, pattern
        self._chosen = _best(_fits(trace, pattern))
        self._numberings = array("I", [1, trace._narrowed_in_time] * len(trace._processes))
        self.is_numbered_as_run = not trace._narrowed_in_time
        for index, window in trace._facts.of_kind("window"):
            first = min(number(window["first"]) or 1, _HIGHEST_NUMBER)
            is_watched = _best(_fits(trace, window["pattern"], functions_only=True)) == self._chosen
            self._numberings[2 * index] = first if is_watched else 1
            self._numberings[2 * index + 1] = first > 1
            self.is_numbered_as_run &= is_watched
        for index in range(len(trace._processes)) if process is not None else ():
            self._numberings[2 * index] *= index == process

    def first_number(self, process: int) -> int:
        return self._numberings[2 * process]

    @property
    def _native(self) -> _calls._Choice:
        trace = self.trace
        return trace._capsule, trace._facts.roles, self._chosen, self._numberings.tobytes()

    def table(self, slowest: int = 0, progress: Progress | None = None) -> Table:
        table = Table("calls", "Calls", *_calls.table(self._native, slowest, progress))
        if not len(table):
            raise self.refusal()
        return table

    def groups(
        self, most: int, listed: int, runs: int = 0, progress: Progress | None = None
    ) -> tuple[list[Group], int]:
        """Return the largest groups, each with its `listed` longest calls, and how many exist."""
        groups, count = _calls.summarize(self._native, most, listed, runs, progress)
        return [
            Group(self._call(first), self._call(last), list(map(self._call, longest)), *rest)
            for first, last, longest, *rest in groups
        ], count

    def _call(self, fields: Sequence[Any]) -> Call:
        label, path, process, *rest = fields
        described: list[Any] = [(_RANGE, process, *each, None) for each in (label, *path)]
        frame, *frames = frames_of(self.trace, described, keeps_lone_names=True)
        return Call(frame, frames, process, *rest)

    def refusal(self) -> OptionError:
        """Return the error for a choice without calls."""
        if any(self._chosen):
            return OptionError(
                f"no call of {quoted(self.pattern)} begins in this trace. Record with --window "
                f"{self.pattern}:FIRST-LAST, or leave out the filters"
            )
        titles = (function.qualname for function in self.trace._facts.functions.values())
        remedy = near_matches(self.pattern, titles)
        return OptionError(f"{quoted(self.pattern)} matches no function or range. {remedy}")

    def notes(self) -> Iterator[Note]:
        """Say where the numbers are not what a reader would take them for."""
        facts = self.trace._facts
        muted = [Frame("range", name, automatic=True) for name in facts.muted]
        flag = "--budget" if matching([self.pattern], muted) else ""
        if flag := flag or "--min-duration" * facts.lacks_short_calls:
            text = f"{flag} may have left out calls, and then the numbers are not those of --window"
            yield Note("call-numbers", "", f"{text}. Record without it")
        elif not self.is_numbered_as_run:
            text = "the calls are numbered from the start of this trace, not of the run"
            if self.trace._narrowed_in_time:
                text += ", and those at the ends of the selected time are clipped to it"
            yield Note("call-numbers", "", text)


def _fits(trace: Trace, pattern: str, functions_only: bool = False) -> bytes:
    facts = trace._facts
    places = {name: (each.module, each.file) for name, each in facts.functions.items()}
    spelling = name_patterns("the function", pattern)[-1]
    fits = _calls.match(trace._capsule, spelling, places, facts.roles)
    return _keeping(fits, _LIBRARY_FUNCTION, _OWN_FUNCTION) if functions_only else fits


def _keeping(fits: bytes, *kept: int) -> bytes:
    return fits.translate(bytes(fit in kept for fit in range(256)))


def _best(fits: bytes) -> bytes:
    """Choose the labels that fit best. Like --window, a function's name means libraries' too."""
    best = next((fit for fit in range(_OWN_FUNCTION, 1, -1) if fit in fits), 1)
    return _keeping(fits, best, _LIBRARY_FUNCTION if best == _OWN_FUNCTION else best)


def list_calls(trace: Trace, pattern: str) -> Table:
    return Choice(trace, pattern).table()


def spans_of(trace: Trace, pattern: str, first: int, last: int | None) -> list[tuple[int, int]]:
    """Return when the calls with these numbers ran, in every process. The spans may overlap."""
    choice = Choice(trace, pattern)
    bounds = (min(bound, 2 * _HIGHEST_NUMBER) for bound in (first, last or 2 * _HIGHEST_NUMBER))
    spans, lowest, highest = _calls.spans(choice._native, *bounds)
    if not highest:
        raise choice.refusal()
    if not spans:
        has = f"calls {lowest} to {highest}" if lowest < highest else f"only call {lowest}"
        raise OptionError(
            f"there is no call {first} of {quoted(pattern)}: the trace has {has}. `nvtxauto calls` "
            "lists them"
        )
    return spans


def first_number(trace: Trace, process: int, frame: Frame) -> int:
    """Return the number of a function's first call in a process of the trace."""
    if not (frame.automatic and any(trace._facts.of_kind("window"))):
        return 1
    return Choice(trace, frame.name).first_number(process)
