"""Compares two runs by call path."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from functools import cached_property
from operator import sub
from typing import NamedTuple

from nvtxauto._analysis import StrPath
from nvtxauto._analysis import paths as p
from nvtxauto._analysis.frames import Frame, without_step
from nvtxauto._analysis.trace import Trace, load
from nvtxauto._analysis.tree import Shape, check_focus, make_shape, narrowed, whole_tree
from nvtxauto._base.errors import OptionError, TraceError


class _Measured(NamedTuple):
    calls: int
    total_ns: int
    self_ns: int
    gpu_ns: int
    gpu_self_ns: int


class Values(_Measured):
    """What one run measured on one call path, and what tracing cost within those times.

    The overhead is no item of the tuple, because programs may unpack its five values.
    """

    overhead_ns = 0
    overhead_self_ns = 0


class Compared(NamedTuple):
    """One run's values on one call path, with the times that the comparison goes by."""

    calls: int = 0
    total_ns: int = 0
    self_ns: int = 0
    gpu_ns: int = 0
    gpu_self_ns: int = 0
    overhead_ns: int = 0
    overhead_self_ns: int = 0

    def measured(self, is_corrected: bool) -> Values:
        calls, total_ns, self_ns, *gpu = self[:5]
        if is_corrected:
            total_ns, self_ns = total_ns + self.overhead_ns, self_ns + self.overhead_self_ns
        values = Values(calls, total_ns, self_ns, *gpu)
        values.overhead_ns, values.overhead_self_ns = self[5:]
        return values


_COLUMNS = (p.CALLS, p.TOTAL, p.SELF, p.GPU, p.GPU_SELF, p.OVERHEAD, p.OVERHEAD_SELF)


class Change:
    """One call path in both runs. `before` is None if it is new, `after` if it vanished."""

    __slots__ = ("_after", "_before", "_is_corrected", "_paths", "_row")

    def __init__(
        self,
        paths: p.Paths,
        row: int,
        before: Compared | None,
        after: Compared | None,
        is_corrected: bool,
    ) -> None:
        self._paths = paths
        self._row = row
        self._before = before
        self._after = after
        self._is_corrected = is_corrected

    @property
    def before(self) -> Values | None:
        return self._before.measured(self._is_corrected) if self._before else None

    @property
    def after(self) -> Values | None:
        return self._after.measured(self._is_corrected) if self._after else None

    @property
    def name(self) -> str:
        return self._paths.frame(self._row).name

    @property
    def path(self) -> tuple[str, ...]:
        """The names from the outermost range down, with the line numbers of the later run."""
        return tuple(frame.name for frame in self._paths.lineage(self._row))

    @property
    def status(self) -> str:
        """`changed`, `new` or `vanished`."""
        return "new" if self._before is None else "vanished" if self._after is None else "changed"

    @property
    def delta(self) -> Values:
        """After minus before."""
        return self._delta.measured(self._is_corrected)

    @property
    def _delta(self) -> Compared:
        return Compared._make(map(sub, self._after or Compared(), self._before or Compared()))

    @property
    def _effect(self) -> tuple[int, int]:
        """The change in CPU and GPU time that no other listed path accounts for."""
        delta = self._delta
        if self._before and self._after:
            return delta.self_ns, delta.gpu_self_ns
        return delta.total_ns, delta.gpu_ns

    def __repr__(self) -> str:
        return f"<Change {self.status} {self.name[:200]!r}: {self.delta}>"


class Diff:
    """The differences between two runs. `before_ns` and `after_ns` are their longest threads.

    All values are as measured. Where `corrected` is true, the order of `changes`, the regressions
    and the text go by times less what tracing cost.
    """

    def __init__(self, before: Trace, after: Trace, shape: Shape) -> None:
        trees = [whole_tree(trace, shape) for trace in (before, after)]
        for trace, tree in zip((before, after), trees, strict=True):
            if len(tree.paths) == 1:
                raise TraceError(
                    f"cannot compare {trace.path}: it has no push/pop ranges and no GPU work. "
                    "Record it again, or loosen the filters."
                )
        check_focus(shape.focus, [frame for tree in trees for frame in tree.paths.frames])
        self.before_ns, self.after_ns = (tree.run_ns for tree in trees)
        self.before_overhead_ns, self.after_overhead_ns = (tree.run_overhead_ns for tree in trees)
        self._folds_imports, self._raw = shape.fold_imports, shape.raw
        self._cuda = any(tree.cuda for tree in trees)
        self._has_cost = [
            tree.has_overhead or any(trace._facts.of_kind("cost"))
            for trace, tree in zip((before, after), trees, strict=True)
        ]
        self.corrected = all(self._has_cost) and not (self._cuda or shape.raw)
        if self.corrected:
            trees = [tree.corrected() for tree in trees]
        self._run_ns = [tree.run_ns for tree in trees]
        # Over all threads, and before any focus.
        self._overheads_ns = [tree.paths.value(0, p.OVERHEAD) for tree in trees]
        both = p.Sum(_identity)
        later, earlier = (
            both.add(p.Paths(paths.rows, list(map(without_step, paths.frames))), p.drop_headings)
            for paths in (narrowed(tree).paths for tree in trees[::-1])
        )
        self._paths = both.finish()
        later += bytes(len(earlier) - len(later))  # zeros for the paths that vanished
        self._before, self._after = (
            list(zip(*(p.column(rows, value) for value in (*_COLUMNS, p.RESUMPTIONS)), strict=True))
            for rows in (earlier, later)
        )

    def _change(self, row: int) -> Change:
        before, after = (
            Compared._make(side[row][:-1]) if any(side[row]) else None
            for side in (self._before, self._after)
        )
        return Change(self._paths, row, before, after, self.corrected)

    @cached_property
    def changes(self) -> list[Change]:
        """The paths whose calls, self time or own GPU time differ, largest first.

        The paths beneath a new or vanished one are not listed: its times include theirs.
        """
        found = []
        for row in range(1, len(self._paths)):
            parent = self._paths.parents[row]
            if parent and not (any(self._before[parent]) and any(self._after[parent])):
                continue
            change = self._change(row)
            size = max(map(abs, change._effect)), abs(change._delta.calls)
            if any(size):
                found.append((size, change))
        found.sort(key=lambda pair: pair[0], reverse=True)
        return [change for _, change in found]

    def regressions(self, percent: float) -> list[Change]:
        """Return the paths whose total time grew by more than `percent`, largest first.

        A path must also have grown by more than 1% of the earlier run. A caller is left out if
        the paths listed beneath it explain its growth, and so is what lies beneath a new path.
        """
        if not 0 <= percent < float("inf"):
            raise OptionError(f"the limit must be 0 percent or more, not {percent}.")

        def exceeds(before: int, after: int) -> bool:
            return 100 * (after - before) > max(percent * before, self._run_ns[0])

        grown = []
        explained: dict[int, tuple[int, int]] = {}  # both totals of what is listed beneath a row
        for row in range(len(self._paths) - 1, 0, -1):
            before, after = self._before[row][1], self._after[row][1]
            parent = self._paths.parents[row]
            listed = explained.pop(row, (0, 0))
            if (
                exceeds(before, after)
                and exceeds(before - listed[0], after - listed[1])
                and (parent == 0 or any(self._before[parent]))
            ):
                grown.append(self._change(row))
                listed = before, after
            so_far = explained.get(parent, (0, 0))
            explained[parent] = so_far[0] + listed[0], so_far[1] + listed[1]
        return sorted(grown, key=lambda change: -change._delta.total_ns)

    def __repr__(self) -> str:
        return f"<Diff before_ns={self.before_ns}, after_ns={self.after_ns}>"


def _identity(frame: Frame) -> Hashable:
    """Functions stay the same when their lines move, or when the script is renamed."""
    if frame.automatic:
        return frame.module if frame.location or frame.line else "", frame.qualname
    return frame.kind, frame.domain, frame.name


def diff(
    before: Trace | StrPath,
    after: Trace | StrPath,
    *,
    focus: str | Iterable[str] = (),
    merge_names: bool = False,
    fold_imports: bool = True,
    raw: bool = False,
) -> Diff:
    """Compare two traces by call path, over all their processes and threads.

    Each import counts as one path, unless `fold_imports` is false or there is a `focus`.
    `raw` compares the measured times, with the cost of tracing left in.
    """
    shape = make_shape(focus)._replace(raw=raw)
    shape = shape._replace(merge_names=merge_names, fold_imports=fold_imports and not shape.focus)
    earlier, later = (t if isinstance(t, Trace) else load(t) for t in (before, after))
    return Diff(earlier, later, shape)
