"""Decides which paths of a call tree a person sees, and folds the rest."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Sequence

from nvtxauto._analysis import paths as p
from nvtxauto._analysis.frames import HEADINGS, Frame, without_step
from nvtxauto._analysis.tree import Tree

DEPTH_LIMIT = 200
_CALLER_DEPTH = 4
_ALIKE_THREADS = 4  # more than this many are shown as one
# How many times larger a call within libraries must be than the user's own calls, to be shown.
_LIBRARY_FACTOR, _STDLIB_FACTOR = 3, 10
_WRAPPER_NAMES = ("__call__", "wrapper", "wrapped", "inner", "decorate_context", "exec")
# What PyTorch's `emit_nvtx` numbers each operator with.
_IDS = re.compile(r", (op_id|seq|stashed seq) = -?\d+|, input_op_ids = \[[^]]*\]")
# The functions of the standard library in which a thread blocks.
_BLOCKING = re.compile(
    r"(^|\.)_?(wait\w*|join|acquire|sleep|select|poll|accept|recv\w*)$|Queue\.get$"
)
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

    def clear(self, values: range) -> None:
        for value in values:
            self.values[value] = 0


def entry_of(paths: p.Paths, rows: list[int], frame: Frame | None = None) -> Entry:
    """Return the sum of `rows`. Its frame is by default the first one's."""
    values = p.add_up(map(paths.values, rows)) if rows[1:] else paths.values(rows[0])
    return Entry(frame or paths.frame(rows[0]), rows, values)


def rest_of(entries: Sequence[Entry]) -> Entry:
    """Return one entry in the place of several that are too small for a line each."""
    rows = [row for entry in entries for row in entry.rows]
    rest = Entry(_SMALL, rows, p.add_up(entry.values for entry in entries))
    rest.hidden = sum(entry.hidden if entry.frame is _SMALL else 1 for entry in entries)
    return rest


class Outline:
    """The entries to show, from `tops` down, and which kinds of folding were used.

    A top is a thread, or several that are alike. For a part of a tree, it is that part's node.
    """

    def __init__(
        self, tree: Tree, row: int, depth: int | None, min_percent: float, unfold: bool
    ) -> None:
        self._tree = tree
        self._paths = tree.paths
        self._unfold = unfold
        self._top_down = not tree.shape.bottom_up
        self._focused = bool(tree.shape.focus)
        self.min_percent = min_percent
        self.library_factor, self.stdlib_factor = (
            max(min(factor, 100 / (min_percent or 1)), 1)
            for factor in (_LIBRARY_FACTOR, _STDLIB_FACTOR)
        )
        self.folded: set[str] = set()
        self.without_ids: set[Frame] = set()  # the frames that stand for several
        self._plain_frames: dict[int, Frame] = {}
        self._above_own_code: set[int] = set()
        if depth is None:
            depth = DEPTH_LIMIT if self._top_down or unfold else _CALLER_DEPTH
        self.depth = min(depth, DEPTH_LIMIT)

        tops = self._tops(row)
        self.import_ns, scale_ns = self._measure(tops)
        self._least_ns = scale_ns * min_percent / 100
        # Many tasks await at once, so their sum would make every detail of a library look large.
        awaited = p.column(self._paths.rows, p.AWAITED)
        most_ns = max(awaited) if self._paths.value(0, p.AWAITED_WITHIN) else 0
        self._concurrency = max(round(most_ns / max(scale_ns, 1)), 1)
        self._least_gpu_ns = self._paths.value(row, p.GPU) * min_percent / 100
        large = [top for top in tops if len(tops) == 1 or self._matters(top.values, [])]
        background = dict.fromkeys(filter(self._is_background, large))
        # A program may hang in any thread that stands still.
        stuck = [top for top in background if self._stands_still(top.rows)]
        for top in stuck if stuck and any(map(self._is_waiting_main_thread, large)) else ():
            del background[top]
        self.tops = [top for top in large if top not in background] or large
        if self._top_down and self.tops[1:]:
            self.tops.sort(key=lambda top: not self._is_users_work(top))
        self.background = list(background) if len(background) < len(large) else []
        self.hidden_threads = count_threads(tops) - count_threads(self.tops)
        self.small_threads = count_threads(tops) - count_threads(large)
        for top in self.tops:
            self._grow(top)
            if top.frame.kind == "thread" and top.rows[1:]:
                _share_idle(top)

    def _is_users_work(self, top: Entry) -> bool:
        is_main = top.frame.is_main
        works = self._leads_to_own_code(top.rows) and (is_main or not self._only_waits(top))
        return works or top.values[p.GPU] > 0

    def _only_waits(self, top: Entry) -> bool:
        paths, total = self._paths, top.values[p.TOTAL]
        waiting, pending = 0, paths.beneath(top.rows)
        while pending:
            row = pending.pop()
            frame, ns = paths.frame(row), paths.value(row, p.TOTAL)
            if frame.category == "stdlib" and _BLOCKING.search(frame.title):
                waiting += ns
            elif ns * 1000 > total:
                pending += paths.children(row)
        return waiting >= 0.98 * total

    def _stands_still(self, rows: Iterable[int]) -> bool:
        """Whether no call beneath `rows` both began and ended in the trace."""
        paths, pending = self._paths, self._paths.beneath(rows)
        while pending:
            row = pending.pop()
            if paths.value(row, p.CUT) < paths.value(row, p.CALLS) + paths.value(
                row, p.RESUMPTIONS
            ):
                return False
            pending += paths.children(row)
        return True

    def _hangs(self, row: int) -> bool:
        return self._paths.value(row, p.CUT) > 0 and self._stands_still([row])

    def _is_waiting_main_thread(self, top: Entry) -> bool:
        return top.frame.is_main and (self._stands_still(top.rows) or self._only_waits(top))

    def _is_background(self, top: Entry) -> bool:
        """Whether this is a helper of the standard library, or a library's that only waits."""
        frame = top.frame
        if self._unfold or not self.min_percent or self._focused:
            return False
        if frame.kind != "thread" or frame.is_main or top.values[p.GPU]:
            return False
        if self._leads_to_own_code(top.rows):
            return False
        least_ns = self._least_ns * self.library_factor
        in_library = self._find(top.rows, least_ns, lambda frame: frame.category != "stdlib")
        return not in_library or (self._top_down and self._only_waits(top))

    def _leads_to_own_code(self, rows: Sequence[int]) -> bool:
        if self._above_own_code.isdisjoint(rows):
            # The callers of what is found are remembered, or each would search the chain again.
            for row in self._find(rows, self._least_ns, lambda frame: not frame.library):
                while row and row not in self._above_own_code:
                    self._above_own_code.add(row)
                    row = self._paths.parents[row]
        return not self._above_own_code.isdisjoint(rows)

    def _find(
        self, rows: Iterable[int], least_ns: float, wanted: Callable[[Frame], bool]
    ) -> list[int]:
        """Return the rows of some wanted frame beneath `rows`, on a path of `least_ns` or more."""
        paths = self._paths
        pending = [list(rows)]
        while pending:
            groups: dict[int, list[int]] = {}
            for child in paths.beneath(pending.pop()):
                groups.setdefault(paths.frame_numbers[child], []).append(child)
            for number, group in groups.items():
                if paths.sum(group, p.TOTAL) + paths.sum(group, p.AWAITED_WITHIN) >= least_ns:
                    if wanted(paths.frames[number]):
                        return group
                    pending.append(group)
        return []

    def _tops(self, start: int) -> list[Entry]:
        paths = self._paths
        rows = [start]
        # A tree of many ranks has no headings but its root.
        for kind in () if self._tree.ranks else ("root", "process"):
            rows = [
                child
                for row in rows
                for child in (self._tree.children(row) if paths.frame(row).kind == kind else [row])
            ]
        alike: dict[object, list[int]] = {}
        for row in rows:
            process, frame = paths.frame(paths.parents[row]), paths.frame(row)
            names = without_numbers(process.name), without_numbers(frame.name)
            key = (process.rank, *names, frame.is_main)
            # Without names, nothing says that two threads do the same work.
            named = frame.kind == "thread" and frame.name and process.name
            alike.setdefault(key if named else row, []).append(row)
        tops = []
        for group in alike.values():
            if len(group) > _ALIKE_THREADS and not self._unfold:
                tops.append(entry_of(paths, group))
            else:
                tops += [entry_of(paths, [row]) for row in group]
        position = {row: index for index, row in enumerate(rows)}
        return sorted(tops, key=lambda top: position[top.rows[0]])

    def _measure(self, tops: Sequence[Entry]) -> tuple[int, float]:
        """Return the import time of the longest top, and the time that "small" refers to.

        Neither imports nor a launcher that waits may make the program's own work look small.
        """
        measured = [(False, 0, 0)]
        longest = max((top.values[p.TOTAL] for top in tops), default=0)
        for top in tops:
            total = top.values[p.TOTAL]
            large = total * 100 >= longest and self._top_down and not self._unfold
            imports = self._import_time(top.rows, total // 1000) if large else 0
            own = large and bool(self._find(top.rows, longest / 10, lambda frame: frame.own))
            measured.append((own, (total - imports) // len(top.rows), imports))
        _, rest, imports = max(measured)
        if self._tree.ranks:  # the threads of each rank are added up
            rest = min(rest, self._tree.run_ns - imports)
        return imports, max(rest, min(longest, self._tree.run_ns) / 200)

    def _import_time(self, rows: Iterable[int], least: int) -> int:
        paths, time = self._paths, 0
        pending = paths.beneath(rows)
        if self._focused:
            pending = paths.beneath(pending)
        while pending:
            row = pending.pop()
            if paths.value(row, p.TOTAL) <= least:
                continue
            if paths.frame(row).imports:
                own = [body for body in self._module_bodies([row]) if paths.frame(body).own]
                time += paths.value(row, p.TOTAL) - paths.sum(own, p.TOTAL)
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

    def _matters(self, values: Sequence[float], rows: Sequence[int]) -> bool:
        elapsed = values[p.TOTAL] + values[p.AWAITED_WITHIN]
        time, gpu = max(elapsed, values[p.WAIT], values[p.IDLE]), values[p.GPU]
        if self._tree.main_value == p.SELF and rows:
            if self._focused:
                time = elapsed
            else:
                time, gpu = values[p.SELF], values[p.GPU_SELF]
        if time >= self._least_ns or gpu >= self._least_gpu_ns > 0:
            return True
        possible = bool(rows) and time * self._tree.rank_count >= self._least_ns
        return possible and self._matters_to_one_rank(rows, 1)

    def _matters_to_one_rank(self, rows: Sequence[int], factor: float) -> bool:
        """Whether the rows are large in some rank, though the sum over all ranks may be small."""
        if not (ranks := self._tree.ranks):
            return False
        most = ranks.spread(rows, p.TOTAL if self._top_down else p.SELF).max
        return most * len(ranks.names) >= self._least_ns * factor

    def _grow(self, top: Entry) -> None:
        pending = [(top, 0)]
        while pending:
            entry, depth = pending.pop()
            shown, small = self._split(entry)
            if depth >= self.depth:
                entry.hidden = len(shown) + len(small)
                if entry.hidden:
                    self.folded.add("depth")
                continue
            if not self._unfold:
                shown = self._skip_wrappers(entry, depth, shown, small)
            if len(small) == 1 and self._matters(small[0].values, small[0].rows) and shown:
                shown.append(small.pop())  # it takes no more room than a line that hides it
            shown.sort(key=lambda e: self._tree.sort_key(e.frame, e.values, min(e.rows)))
            entry.children = shown + self._fold_small(entry, shown, small)
            pending += [(child, depth + 1) for child in shown]

    def _split(self, entry: Entry) -> tuple[list[Entry], list[Entry]]:
        """Return the entry's children: those that matter, and the small ones."""
        shown: list[Entry] = []
        small: list[Entry] = []
        for child in self._children(entry):
            always = child.frame.kind == "unattributed" and child.values[p.GPU] > 0
            matters = self._matters(child.values, child.rows) and not self._is_detail(entry, child)
            (shown if always or matters else small).append(child)
        return shown, small

    def _is_detail(self, caller: Entry, entry: Entry) -> bool:
        """Whether this is a minor call within libraries, that leads to none of the user's code."""
        if self._unfold or not self._top_down or not (caller.frame.library and entry.frame.library):
            return False
        # What a library's lifelong task awaits, such as a server's shutdown, delays nobody.
        is_lifelong = caller.values[p.AWAITED] and caller.values[p.CALLS] == 1
        values = entry.values.copy()
        values[p.AWAITED_WITHIN] //= self._concurrency
        if is_lifelong and not self._is_awaited_by_own_code(caller.rows[0]):
            values[p.AWAITED_WITHIN] = 0
        callers_ns = caller.values[p.TOTAL] + caller.values[p.AWAITED_WITHIN] // self._concurrency
        if _is_wrapper(caller.frame) and p.elapsed(values) >= 0.8 * callers_ns:
            return False  # the callee takes the wrapper's line, and has the more telling name
        stdlib = caller.frame.category == entry.frame.category == "stdlib"
        factor = self.stdlib_factor if stdlib else self.library_factor
        if self._matters([value / factor for value in values], []):
            return False
        if self._matters_to_one_rank(entry.rows, factor) or self._leads_to_own_code(entry.rows):
            return False
        self.folded.add("detail")
        return True

    def _is_awaited_by_own_code(self, row: int) -> bool:
        while self._paths.value(row, p.AWAITED) and self._paths.frame(row).library:
            row = self._paths.parents[row]
        return self._paths.frame(row).kind == "range" and bool(self._paths.value(row, p.AWAITED))

    def _children(self, entry: Entry) -> list[Entry]:
        paths = self._paths
        if entry.below is None:
            entry.below = self._rows_below(entry)
        in_focus = self._focused and entry.frame.kind in HEADINGS
        folds_imports = not self._unfold and not in_focus and entry.frame is not _IMPORT
        folds_imports = folds_imports and (self._top_down or self._tree.shape.fold_imports)
        groups: dict[Frame, list[int]] = {}
        for row in entry.below:
            frame = self._plain_frame(paths.frame_numbers[row])
            is_folded = folds_imports and frame.imports and not self._hangs(row)
            groups.setdefault(_IMPORT if is_folded else frame, []).append(row)
        steps = [frame for frame in groups if without_step(frame) is not frame]
        for step in steps if steps[1:] and not self._unfold else ():
            groups.setdefault(without_step(step), []).extend(groups.pop(step))
            self.folded.add("steps")
        return [entry_of(paths, rows, frame) for frame, rows in groups.items()]

    def _plain_frame(self, number: int) -> Frame:
        if (frame := self._plain_frames.get(number)) is None:
            frame = self._paths.frames[number]
            if frame.kind == "range" and not self._unfold and _IDS.search(frame.name):
                frame = frame._replace(name=_IDS.sub("", frame.name))
                self.without_ids.add(frame)
            self._plain_frames[number] = frame
        return frame

    def _rows_below(self, entry: Entry) -> list[int]:
        paths = self._paths
        if entry.frame is _IMPORT and self._top_down:
            entry.clear(p.OWN_VALUES)  # the calls and self times of importlib's functions
            bodies = self._module_bodies(entry.rows)
            bodies.sort(key=lambda row: -paths.value(row, p.TOTAL))
            by_package: dict[str, str] = {}
            for name in filter(None, (paths.frame(row).module for row in bodies)):
                by_package.setdefault(name.partition(".")[0], name)
            entry.modules = list(by_package.values())
            return [row for row in bodies if paths.frame(row).own]
        rows = paths.beneath(entry.rows)
        if self._unfold or not self._top_down or not entry.frame.automatic:
            return rows
        below: list[int] = []
        number = paths.frame_numbers[entry.rows[0]]
        while inner := [row for row in rows if paths.frame_numbers[row] == number]:
            entry.recursion += 1
            for value in range(p.LONGEST):  # an outer call is the longer one
                entry.values[value] += paths.sum(inner, value)
            below += [row for row in rows if paths.frame_numbers[row] != number]
            rows = paths.beneath(inner)
        return below + rows

    def _skip_wrappers(
        self, parent: Entry, depth: int, shown: list[Entry], small: list[Entry]
    ) -> list[Entry]:
        """Put the children of library frames that only pass calls on in the place of those."""
        if depth == 0 and parent.frame.kind in HEADINGS and (self._focused or not self._top_down):
            return shown
        kept: dict[Frame, Entry] = {}
        pending = [(entry, parent.frame) for entry in shown]
        while pending:
            entry, caller = pending.pop()
            inner, inner_small = self._split(entry) if entry.frame.library else ([], [])
            if self._top_down:
                skip = bool(inner) and self._passes_calls_on(entry, caller, inner)
            else:
                # Of a chain of callers, keep the nearest and the one that the user's code called.
                skip = len(inner) == 1 and (
                    _is_wrapper(entry.frame)
                    or (inner[0].frame.library and (depth > 1 or bool(entry.via)))
                )
            if skip:
                small += inner_small
                entry.via.append(entry.frame)
                for child in inner:
                    child.via = entry.via if len(inner) == 1 else entry.via.copy()
                    pending.append((child, entry.frame if caller.library else caller))
            elif twin := kept.get(entry.frame):
                kept[entry.frame] = entry_of(self._paths, twin.rows + entry.rows, entry.frame)
                kept[entry.frame].via = min(twin.via, entry.via, key=len)
            else:
                kept[entry.frame] = entry
        return list(kept.values())

    def _passes_calls_on(self, entry: Entry, caller: Frame, inner: Sequence[Entry]) -> bool:
        for value in p.TOTAL, p.AWAITED_WITHIN, p.GPU:
            least = self._least_gpu_ns if value == p.GPU else self._least_ns
            rest = entry.values[value] - sum(child.values[value] for child in inner)
            if rest > max(least, entry.values[value] / 10):
                return False
        if _is_wrapper(entry.frame) or (entry.frame.qualname.endswith(".run") and not caller.own):
            calls = sum(child.values[p.CALLS] for child in inner)
            return len(inner) == 1 or calls <= entry.values[p.CALLS]
        # Of a chain of library calls, only the first and the last are shown.
        return caller.library and len(inner) == 1 and _is_link(entry.frame, inner[0].frame)

    def _fold_small(self, parent: Entry, shown: list[Entry], small: list[Entry]) -> list[Entry]:
        if not small:
            return []
        self.folded.add("small")
        rest = rest_of(small)
        values = rest.values
        if self._top_down:
            rest.clear(p.OWN_VALUES)
        elif parent.frame.kind in HEADINGS:
            rest.clear(p.TOTALS)  # Functions' totals overlap, so they have no sum.
        factor = self.library_factor if parent.frame.library and not self._unfold else 1
        scaled = [value / factor for value in values]
        if shown and self._matters(scaled, rest.rows if factor == 1 else []):
            return [rest]
        # Callees that come to under a tenth of their caller get no `+N` mark.
        if not self._top_down or any(
            values[value] * 10 > parent.values[value]
            for value in (p.TOTAL, p.AWAITED_WITHIN, p.GPU)
        ):
            parent.hidden = len(small)
        return []


def _share_idle(threads: Entry) -> None:
    """Threads see the same idle GPU, so a line for several has their mean."""
    pending = [threads]
    while pending:
        entry = pending.pop()
        entry.values[p.IDLE] //= len(threads.rows)
        pending += entry.children


def count_threads(tops: Iterable[Entry]) -> int:
    return sum(len(top.rows) for top in tops)


def without_numbers(name: str) -> str:
    return re.sub(r"\d+", "*", name)


def _is_wrapper(frame: Frame) -> bool:
    """Whether the name says that the function is no part of its library's interface."""
    name = frame.qualname.rpartition(".")[2]
    private = name.startswith("_") and not name.endswith("__")
    return private or "<locals>" in frame.qualname or name in _WRAPPER_NAMES


def _is_link(frame: Frame, callee: Frame) -> bool:
    return callee.own or (frame.category == callee.category == "stdlib")
