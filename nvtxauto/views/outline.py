"""Decides which paths of a call tree a person sees, and folds the rest."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence

from nvtxauto._analysis import paths as p
from nvtxauto._analysis.frames import HEADINGS, Frame
from nvtxauto._analysis.tree import Tree

DEPTH_LIMIT = 200
_CALLER_DEPTH = 4
_ALIKE_THREADS = 4  # more than this many are shown as one
_IMPORT = Frame("import", "import")
_SMALL = Frame("small", "")


class Entry:
    """One line: the sum of some rows that have the same frame, and what is folded into it."""

    def __init__(self, frame: Frame, rows: list[int], values: list[int]) -> None:
        self.frame = frame
        self.rows = rows
        self.values = values
        self.children: list[Entry] = []
        self.below: list[int] | None = None  # the rows that the children are made from
        self.hidden = 0  # children that are too small or too deep, and have no line
        self.recursion = 0  # levels of direct recursion
        self.via: list[Frame] = []  # library frames between the parent and this
        self.modules: list[str] = []  # of an import


class Outline:
    """The sections to show, one for each thread, and which kinds of folding were used."""

    def __init__(
        self, tree: Tree, row: int, depth: int | None, min_percent: float, unfold: bool
    ) -> None:
        self._tree = tree
        self._paths = tree.paths
        self._unfold = unfold
        self._top_down = not tree.shape.bottom_up
        self.min_percent = min_percent
        self.folded: set[str] = set()
        if depth is None:
            depth = DEPTH_LIMIT if self._top_down or unfold else _CALLER_DEPTH
        self.depth = min(depth, DEPTH_LIMIT)

        sections = self._sections(row)
        self.import_ns, scale_ns = self._measure(sections)
        self._least_ns = scale_ns * min_percent / 100
        self._least_gpu_ns = self._paths.value(row, p.GPU) * min_percent / 100
        self.sections = [s for s in sections if len(sections) == 1 or self._matters(s.values, [])]
        self.small_threads = sum(len(s.rows) for s in sections if s not in self.sections)
        for section in self.sections:
            self._grow(section)

    def _entry(self, frame: Frame, rows: list[int]) -> Entry:
        values = self._paths.values(rows[0])
        for row in rows[1:]:
            values = [a + b for a, b in zip(values, self._paths.values(row), strict=True)]
        return Entry(frame, rows, values)

    def _sections(self, top: int) -> list[Entry]:
        paths = self._paths
        rows = [top]
        for kind in ("process", "thread"):
            rows = [
                child
                for row in rows
                for child in (self._tree.children(row) if self._holds(row, kind) else [row])
            ]
        alike: dict[object, list[int]] = {}
        for row in rows:
            process, frame = paths.frame(paths.parents[row]), paths.frame(row)
            key = (process.rank, without_numbers(process.name), without_numbers(frame.name))
            # Unnamed processes may be ranks, and unnamed threads may do anything.
            named = frame.kind == "thread" and frame.name and process.name
            alike.setdefault(key if named else row, []).append(row)
        sections = []
        for group in alike.values():
            if len(group) > _ALIKE_THREADS and not self._unfold:
                self.folded.add("threads")
                sections.append(self._entry(paths.frame(group[0]), group))
            else:
                sections += [self._entry(paths.frame(row), [row]) for row in group]
        position = {row: index for index, row in enumerate(rows)}
        return sorted(sections, key=lambda section: position[section.rows[0]])

    def _holds(self, row: int, kind: str) -> bool:
        frame = self._paths.frame(row)
        if frame.kind != ("root" if kind == "process" else "process"):
            return False
        return kind == "thread" or not self._tree.ranks

    def _measure(self, sections: Sequence[Entry]) -> tuple[int, float]:
        """Return the import time of the longest section, and the time that "small" refers to.

        Imports are left out of the latter: they must not make the program's own work look small.
        """
        measured = [(0, 0)]
        longest = max((section.values[p.TOTAL] for section in sections), default=0)
        for section in sections:
            total = section.values[p.TOTAL]
            large = total * 100 >= longest and self._top_down and not self._unfold
            imports = self._import_time(section.rows, total // 1000) if large else 0
            measured.append((total - imports, imports))
        rest, imports = max(measured)
        if self._tree.ranks:  # the threads of each rank are added up
            rest = min(rest, self._tree.run_ns - imports)
        return imports, max(rest, longest / 200)

    def _import_time(self, rows: Iterable[int], least: int) -> int:
        paths, time = self._paths, 0
        pending = [child for row in rows for child in paths.children(row)]
        if self._tree.shape.focus:
            pending = [child for row in pending for child in paths.children(row)]
        while pending:
            row = pending.pop()
            if paths.value(row, p.TOTAL) <= least:
                continue
            if paths.frame(row).imports:
                own = [body for body in self._module_bodies([row]) if paths.frame(body).own]
                time += paths.value(row, p.TOTAL) - sum(paths.value(r, p.TOTAL) for r in own)
                pending += own
            else:
                pending += paths.children(row)
        return max(time, 0)

    def _module_bodies(self, rows: Iterable[int]) -> list[int]:
        bodies, pending = [], list(rows)
        while pending:
            row = pending.pop()
            if self._paths.frame(row).module_body:
                bodies.append(row)
            else:
                pending += self._paths.children(row)
        return bodies

    def _matters(self, values: Sequence[int], rows: Sequence[int]) -> bool:
        times = values[p.TOTAL], values[p.WAIT], values[p.IDLE]
        gpu = values[p.GPU]
        if self._tree.shape.sort == "self" and not self._top_down and rows:
            times, gpu = (values[p.SELF], 0, 0), values[p.GPU_SELF]
            if self._tree.shape.focus:
                times, gpu = (values[p.TOTAL], 0, 0), values[p.GPU]
        if max(times) >= self._least_ns or gpu >= self._least_gpu_ns > 0:
            return True
        # What is large in one rank of many is just what the reader looks for.
        ranks = self._tree.ranks
        if ranks and rows and max(times) * len(ranks.names) >= self._least_ns:
            most = ranks.spread(rows, p.TOTAL if self._top_down else p.SELF).max
            return most * len(ranks.names) >= self._least_ns
        return False

    def _grow(self, section: Entry) -> None:
        pending = [(section, 0)]
        while pending:
            entry, depth = pending.pop()
            shown, small = self._split(entry)
            if depth >= self.depth:
                entry.hidden = len(shown) + len(small)
                self.folded.update(["depth"] if entry.hidden else [])
                continue
            if not self._unfold:
                shown = self._skip_plumbing(entry, shown, small)
            shown.sort(key=lambda e: self._tree.sort_key(e.frame, e.values, min(e.rows)))
            entry.children = shown + self._fold_small(entry, shown, small)
            pending += [(child, depth + 1) for child in shown]

    def _split(self, entry: Entry) -> tuple[list[Entry], list[Entry]]:
        """Return the entry's children: those that matter, and the small ones."""
        shown: list[Entry] = []
        small: list[Entry] = []
        for child in self._children(entry):
            always = child.frame.kind == "unattributed" and child.values[p.GPU] > 0
            (shown if always or self._matters(child.values, child.rows) else small).append(child)
        return shown, small

    def _children(self, entry: Entry) -> list[Entry]:
        paths = self._paths
        if entry.below is None:
            entry.below = self._rows_below(entry)
        in_focus = self._tree.shape.focus and entry.frame.kind in HEADINGS
        folds_imports = not self._unfold and not in_focus and entry.frame is not _IMPORT
        folds_imports = folds_imports and (self._top_down or self._tree.shape.fold_imports)
        groups: dict[int, list[int]] = {}
        for row in entry.below:
            is_import = folds_imports and paths.frame(row).imports
            groups.setdefault(-1 if is_import else paths.frame_numbers[row], []).append(row)
        return [
            self._entry(_IMPORT if number < 0 else paths.frames[number], rows)
            for number, rows in groups.items()
        ]

    def _rows_below(self, entry: Entry) -> list[int]:
        paths = self._paths
        if entry.frame is _IMPORT and self._top_down:
            bodies = self._module_bodies(entry.rows)
            bodies.sort(key=lambda row: -paths.value(row, p.TOTAL))
            names = (paths.frame(row).module.partition(".")[0] for row in bodies)
            entry.modules = list(dict.fromkeys(filter(None, names)))
            return [row for row in bodies if paths.frame(row).own]
        rows = [child for row in entry.rows for child in paths.children(row)]
        if self._unfold or not self._top_down or not entry.frame.automatic:
            return rows
        below: list[int] = []
        number = paths.frame_numbers[entry.rows[0]]
        while inner := [row for row in rows if paths.frame_numbers[row] == number]:
            entry.recursion += 1
            for row in inner:
                for value in range(p.TOTAL):
                    entry.values[value] += paths.value(row, value)
            below += [row for row in rows if paths.frame_numbers[row] != number]
            rows = [child for row in inner for child in paths.children(row)]
        return below + rows

    def _skip_plumbing(self, parent: Entry, shown: list[Entry], small: list[Entry]) -> list[Entry]:
        """Put the children of library frames that only pass calls on in the place of those."""
        kept: dict[Frame, Entry] = {}
        pending = [(entry, parent.frame) for entry in shown]
        while pending:
            entry, caller = pending.pop()
            inner, inner_small = self._split(entry) if entry.frame.library else ([], [])
            if inner and self._is_plumbing(entry, caller, inner):
                small += inner_small
                entry.via.append(entry.frame)
                for child in inner:
                    child.via = entry.via if len(inner) == 1 else entry.via.copy()
                    pending.append((child, entry.frame if caller.library else caller))
            elif twin := kept.get(entry.frame):
                kept[entry.frame] = self._entry(entry.frame, twin.rows + entry.rows)
                kept[entry.frame].via = min(twin.via, entry.via, key=len)
            else:
                kept[entry.frame] = entry
        return list(kept.values())

    def _is_plumbing(self, entry: Entry, caller: Frame, inner: Sequence[Entry]) -> bool:
        if caller.kind in HEADINGS and (self._tree.shape.focus or not self._top_down):
            return False
        if not self._top_down:
            return len(inner) == 1 and (caller.library or _is_wrapper(entry.frame))
        for value, least in ((p.TOTAL, self._least_ns), (p.GPU, self._least_gpu_ns)):
            rest = entry.values[value] - sum(child.values[value] for child in inner)
            if rest > max(least, entry.values[value] / 10):
                return False
        if _is_wrapper(entry.frame):
            calls = sum(child.values[p.CALLS] for child in inner)
            return len(inner) == 1 or calls <= entry.values[p.CALLS]
        # The middle of a chain: its way in and its end say enough.
        return caller.library and len(inner) == 1 and _is_link(entry.frame, inner[0].frame)

    def _fold_small(self, parent: Entry, shown: list[Entry], small: list[Entry]) -> list[Entry]:
        if not small:
            return []
        self.folded.add("small")
        values = [sum(column) for column in zip(*(entry.values for entry in small), strict=True)]
        rows = [row for entry in small for row in entry.rows]
        if not self._top_down:
            values[p.TOTAL :] = [0] * (p.VALUES - p.TOTAL)  # these overlap
        if shown and self._matters(values, rows):
            rest = Entry(_SMALL, rows, values)
            rest.hidden = len(small)
            return [rest]
        parent.hidden = len(small)
        return []


def without_numbers(name: str) -> str:
    return re.sub(r"\d+", "*", name)


def _is_wrapper(frame: Frame) -> bool:
    """Whether the name says that the function is no part of its library's interface."""
    name = frame.qualname.rpartition(".")[2]
    private = name.startswith("_") and not name.endswith("__")
    return private or "<locals>" in frame.qualname or name in _WRAPPER_NAMES


_WRAPPER_NAMES = ("__call__", "wrapper", "wrapped", "inner", "decorate_context", "exec", "run")


def _is_link(frame: Frame, callee: Frame) -> bool:
    return callee.own or (frame.category == callee.category == "stdlib")
