"""The number of each call, and each path's calls over time. assets/calls_plot.js draws those."""

from __future__ import annotations

from array import array
from collections.abc import Iterable, Sequence
from functools import cached_property

from nvtxauto._analysis import Progress
from nvtxauto._analysis import paths as p
from nvtxauto._analysis.calls import first_number
from nvtxauto._analysis.frames import Frame, matching
from nvtxauto._analysis.trace import Trace
from nvtxauto._native import _calltree, _timeline
from nvtxauto._views.outline import Entry

# The calls that one plot keeps. Light paths get the second when the room for a view runs short.
_WIDE, _NARROW = 240, 12
_FIELDS = 5  # of a call in a plot

Plot = list[int]


def size_of(plot: Plot) -> int:
    """Return how many calls a plot holds."""
    return len(plot) // _FIELDS


def count_ranges(entry: Entry) -> int:
    return entry.values[p.CALLS] + entry.values[p.RESUMPTIONS]


class Calls:
    def __init__(self, trace: Trace, progress: Progress | None) -> None:
        self._trace, self._progress, facts = trace, progress, trace._facts
        self._labels = _timeline.labels(trace._capsule)
        self._firsts = [self._is_numbered(name, automatic) for name, *_, automatic in self._labels]
        self._windows = {index: each["pattern"] for index, each in facts.of_kind("window")}
        self.numbering = _timeline.number_calls(trace._capsule, facts.roles, self._first_numbers)

    def _is_numbered(self, name: str, automatic: bool) -> bool:
        """Where calls may be missing, the others would get numbers that are not theirs."""
        facts = self._trace._facts
        is_partial = automatic and (facts.lacks_short_calls or name in facts.muted)
        return not (is_partial or self._trace._filtered)

    def _first_numbers(self, process: int) -> bytes:
        """Return the number of each label's first call. Only a window's function starts past 1."""
        firsts = array("I", self._firsts)
        if process in self._windows:
            for frame in matching([self._windows[process]], list(self._functions)):
                for label in self._functions[frame]:
                    firsts[label] *= first_number(self._trace, process, frame)
        return firsts.tobytes()

    @cached_property
    def _functions(self) -> dict[Frame, list[int]]:
        """The labels of each function."""
        labels: dict[Frame, list[int]] = {}
        for label, (name, domain, _, automatic) in enumerate(self._labels):
            if automatic and (known := self._trace._facts.functions.get(name)):
                frame = Frame("range", name, domain, "", True, module=known.module, file=known.file)
                labels.setdefault(frame, []).append(label)
        return labels

    def plots(
        self, paths: p.Paths, entries: Iterable[Entry], room: int, inverted: p.Paths | None = None
    ) -> dict[Entry, Plot]:
        """Return the plots of `entries`, which come heaviest first, with `room` calls in all.

        Entries are made of the rows of `paths`, or of its `inverted` form. There only the functions
        have plots, and their callers have none.
        """
        shown = inverted or paths
        entries = [e for e in entries if e.frame.kind == "range" and count_ranges(e)]
        threads = {paths.frame(row).number: row for row in paths.threads()}
        if inverted:
            headings = {row: threads[shown.frame(row).number] for row in shown.threads()}
            entries = [entry for entry in entries if shown.parents[entry.rows[0]] in headings]
        frame_keys, label_keys = self._keys(paths.frames)
        members: list[int] = []
        for plot, entry in enumerate(entries):
            for row in entry.rows:
                parent, key = shown.parents[row], frame_keys[shown.frame_numbers[row]]
                members += plot, headings[parent] if inverted else parent, key
        request = (
            paths.parents.tobytes(),
            paths.frame_numbers.tobytes(),
            _words(threads.get(number, 0) for number in range(len(self._trace._threads))),
            _words(frame_keys),
            _words(label_keys),
            _words(members),
            inverted is not None,
            _words(_share(room, list(map(count_ranges, entries)))),
        )
        plots = _timeline.plot_calls(self.numbering, request, self._progress)
        return {entry: plot for entry, plot in zip(entries, plots, strict=True) if size_of(plot)}

    def _keys(self, frames: Sequence[Frame]) -> tuple[list[int], list[int]]:
        """Return a key for each frame and for each label: the same where one stands for the other.

        Frames that are no ranges have 0, and labels that have no frame have a key that none has.
        """
        facts = self._trace._facts
        keys: dict[tuple[str, ...], int] = {}

        def identity(name: str, domain: str, category: str) -> tuple[str, ...]:
            return (name, domain, category) if name in facts.namesakes else (name, domain)

        def of_frame(frame: Frame) -> int:
            name = frame.name
            # A tree tells namesakes apart by putting folders in front.
            while frame.automatic and facts.namesakes and name not in facts.functions:
                if not (name := name.partition("/")[2]):
                    name = frame.name
                    break
            return keys.setdefault(identity(name, frame.domain, frame.category), len(keys) + 1)

        def of_label(name: str, domain: str, category: str) -> int:
            key = keys.get(identity(name, domain, category))
            return key or keys.get((_calltree.common_name(name), domain), len(keys) + 1)

        frame_keys = [of_frame(frame) if frame.kind == "range" else 0 for frame in frames]
        return frame_keys, [of_label(*label[:3]) for label in self._labels]


def _words(numbers: Iterable[int]) -> bytes:
    return array("I", numbers).tobytes()


def _share(room: int, counts: Sequence[int]) -> list[int]:
    """Give each path a place for its longest call, then a narrow plot, then a wide one."""
    rooms = [1] * len(counts)
    left = room - len(counts)
    for width, kept_back in ((_NARROW, left * 2 // 3), (_WIDE, 0)):
        for index, count in enumerate(counts):
            more = min(count, width) - rooms[index]
            if more <= left - kept_back:
                rooms[index] += more
                left -= more
    return rooms
