"""A call tree as a table of rows (src/trace/calltree/paths.h), and the ways to reshape it.

A tree can have a million paths, so Python objects are made only for the rows that are asked for.
"""

from __future__ import annotations

from array import array
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import cached_property
from typing import NamedTuple

from nvtxauto._analysis.frames import HEADINGS, Frame
from nvtxauto._native import _calltree

# The values of a row.
CALLS, RESUMPTIONS, CUT, SELF, GPU_SELF, OVERHEAD_SELF, LONGEST = range(7)
TOTAL, OVERHEAD, IDLE, UNPROFILED, AWAITED = range(7, 12)
GPU, LAUNCHES, BYTES, WAIT, SYNC_WAIT, COPY_WAIT, QUEUE_WAIT, COMMUNICATION = range(12, 20)
AWAITED_WITHIN, VALUES = 20, 21
OWN_VALUES, TOTALS = range(TOTAL), range(TOTAL, VALUES)  # without and with what is beneath the row
# The rules of reshape.h.
HEADING, SPLICE, OMIT, KEEP, FOLLOW, LEAF = range(6)

CALLER_LEVELS = 128
_LINK_WORDS = 2
_WORDS = _LINK_WORDS + VALUES
_NEVER = 2**63 - 1
_LEAST_STALL_NS, _LONG_STALL_NS = 1_000_000, 100_000_000

Rule = Callable[[Frame], int]


class Least(NamedTuple):
    """A row is small when it has less than both."""

    total_ns: int = 0
    gpu_ns: int = 0


_NONE_SMALL = Least()


def keep_all(frame: Frame) -> int:
    return HEADING if frame.kind in HEADINGS else KEEP


def drop_headings(frame: Frame) -> int:
    return SPLICE if frame.kind in HEADINGS else KEEP


def add_up(rows: Iterable[Sequence[int]]) -> list[int]:
    """Return the sum of each value, and of LONGEST the largest."""
    columns = enumerate(zip(*rows, strict=True))
    return [max(each) if value == LONGEST else sum(each) for value, each in columns]


def elapsed(values: Sequence[int]) -> int:
    """Return the time by which paths are ranked: running, or suspended in `await`."""
    return values[TOTAL] + values[AWAITED_WITHIN]


def stall(values: Sequence[int]) -> int:
    """Return by how much the longest call exceeds the mean of the others, if that is much."""
    longest = values[LONGEST]
    # Each step of a generator is timed by itself.
    others = values[CALLS] - 1 + (0 if values[AWAITED] else values[RESUMPTIONS])
    if others < 2:
        return 0
    mean = max(values[TOTAL] + values[AWAITED] - longest, 0) // others
    excess = longest - mean
    return excess if excess >= max(min(2 * mean, _LONG_STALL_NS), mean // 4, _LEAST_STALL_NS) else 0


def column(rows: bytes, value: int) -> memoryview[int]:
    """Return one value of every row."""
    return memoryview(rows).cast("q")[_LINK_WORDS + value :: _WORDS]


class Paths:
    """The rows and the frames that they refer to. Row 0 is the root."""

    def __init__(self, rows: bytes, frames: Sequence[Frame]) -> None:
        self.rows = rows
        self.frames = frames
        self._words = memoryview(rows).cast("q")
        self.parents, self.frame_numbers, self._first_children, self._next_siblings = (
            memoryview(rows).cast("I")[link :: 2 * _WORDS] for link in range(4)
        )

    def __reduce__(self) -> tuple[object, ...]:
        return Paths, (self.rows, self.frames)

    def __len__(self) -> int:
        return len(self.parents)

    def frame(self, row: int) -> Frame:
        return self.frames[self.frame_numbers[row]]

    def value(self, row: int, value: int) -> int:
        return self._words[row * _WORDS + _LINK_WORDS + value]

    def sum(self, rows: Iterable[int], value: int) -> int:
        return sum(self.value(row, value) for row in rows)

    def values(self, row: int) -> list[int]:
        return self._words[row * _WORDS + _LINK_WORDS : (row + 1) * _WORDS].tolist()

    def children(self, row: int) -> list[int]:
        """Return the rows beneath `row`, in the order of their first calls."""
        found = []
        child = self._first_children[row]
        while child:
            found.append(child)
            child = self._next_siblings[child]
        return found[::-1]

    def beneath(self, rows: Iterable[int]) -> list[int]:
        """Return the children of all `rows`."""
        return [child for row in rows for child in self.children(row)]

    def lineage(self, row: int) -> list[Frame]:
        """Return the frames from the outermost range down to `row`."""
        frames = []
        while (frame := self.frame(row)).kind not in HEADINGS:
            frames.append(frame)
            row = self.parents[row]
        return frames[::-1]

    def is_within(self, row: int, outer: int) -> bool:
        while row > outer:
            row = self.parents[row]
        return row == outer

    def threads(self) -> list[int]:
        return [row for row in self.beneath(self.children(0)) if self.frame(row).kind == "thread"]

    def longest_thread_ns(self) -> int:
        return max((self.value(row, TOTAL) for row in self.threads()), default=0)

    def longest_thread_overhead_ns(self) -> int:
        """Return by how much the longest thread is shorter without the cost of tracing.

        That may make another thread the longest.
        """
        rest = (self.value(row, TOTAL) - self.value(row, OVERHEAD) for row in self.threads())
        return self.longest_thread_ns() - max(rest, default=0)

    @cached_property
    def less_overhead(self) -> Paths:
        """The same rows, with what tracing cost taken off their total and self times."""
        return Paths(_calltree.less_overhead(self.rows), self.frames)

    def least(self, share: float) -> Least:
        """Return the times that are `share` of the longest thread and of all GPU work."""
        total = self.longest_thread_ns() or self.value(0, TOTAL)
        return Least(int(total * share) or 1, int(self.value(0, GPU) * share) or 1)

    def least_of_largest(self, count: int) -> Least:
        """Return a total time and a GPU time, each of which only `count` of the many rows reach."""
        total, awaited, gpu = (
            sorted(column(self.rows, value))[-count - 1] for value in (TOTAL, AWAITED_WITHIN, GPU)
        )
        times = max(total, awaited), gpu
        return Least(*(min(time + 1, _NEVER) for time in times))

    def with_root(self, values: Iterable[int]) -> Paths:
        root = array("q", [min(value, _NEVER) for value in values]).tobytes()
        return Paths(self.rows[: 8 * _LINK_WORDS] + root + self.rows[8 * _WORDS :], self.frames)

    def reshaped(self, rule: Rule = keep_all, least: Least = _NONE_SMALL) -> Paths:
        total = Sum()
        total.add(self, rule, least, share=False)
        return total.finish()

    def inverted(self, rule: Rule, least: Least) -> Paths:
        numbers = array("I", range(len(self.frames))).tobytes()
        source = (self.rows, numbers, bytes(map(rule, self.frames)), *least)
        return Paths(_calltree.invert(source, CALLER_LEVELS), self.frames)

    def compacted(self) -> Paths:
        """Return the same tree without the frames that no row uses."""
        used = {self.frames[number] for number in set(self.frame_numbers)}
        kept = self.reshaped(lambda frame: keep_all(frame) if frame in used else OMIT)
        return kept.with_root(self.values(0))


def _identity(frame: Frame) -> Hashable:
    return frame.kind, frame.name, frame.domain, frame.number, frame.module_body


class Sum:
    """Adds up trees by call path. Frames are the same when `key` says so; the first one stays."""

    def __init__(self, key: Callable[[Frame], Hashable] = _identity) -> None:
        self._table = _calltree.new_table()
        self._key = key
        self._frames = [Frame("root", "")]
        self._numbers = {key(self._frames[0]): 0}

    def add(
        self,
        paths: Paths,
        rule: Rule = keep_all,
        least: Least = _NONE_SMALL,
        share: bool = True,
    ) -> bytes:
        """Add a tree. With `share`, return rows of the sum so far that hold only its values."""
        rules = bytes(map(rule, paths.frames))
        numbers = array("I", bytes(4 * len(rules)))
        for index, frame in enumerate(paths.frames):
            if rules[index] not in (SPLICE, OMIT):
                numbers[index] = self._number(frame)
        source = (paths.rows, numbers.tobytes(), rules, *least)
        return _calltree.graft(self._table, source, share)

    def _number(self, frame: Frame) -> int:
        number = self._numbers.setdefault(self._key(frame), len(self._frames))
        if number == len(self._frames):
            self._frames.append(frame)
        elif frame.partial:
            self._frames[number] = self._frames[number]._replace(partial=frame.partial)
        return number

    def finish(self) -> Paths:
        return Paths(_calltree.rows(self._table), self._frames)
