"""The call tree of a trace: its nodes, and how it is built in the shape that was asked for."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from nvtxauto._analysis import Progress
from nvtxauto._analysis import paths as p
from nvtxauto._analysis.frames import HEADINGS, Frame, frames_of, matching, near_matches
from nvtxauto._analysis.gpu_use import GpuUse, gpu_use
from nvtxauto._analysis.notes import notes_on_links
from nvtxauto._analysis.paths import Paths
from nvtxauto._analysis.spread import Ranks, Spread, Straggler
from nvtxauto._analysis.trace import Trace
from nvtxauto._base.errors import OptionError
from nvtxauto._base.notes import Note
from nvtxauto._base.text import quoted
from nvtxauto._native import _calltree

if TYPE_CHECKING:
    from typing_extensions import Self

SORTS = {
    "total": p.TOTAL,
    "self": p.SELF,
    "calls": p.CALLS,
    "gpu": p.GPU,
    "wait": p.WAIT,
    "idle": p.IDLE,
    "awaited": p.AWAITED_WITHIN,
    "name": None,
    "start": None,
}


class Shape(NamedTuple):
    """The keywords of `Trace.tree`."""

    focus: tuple[str, ...] = ()
    bottom_up: bool = False
    sort: str = "total"
    merge_names: bool = False
    kernels: bool = False
    by_task: bool = False
    fold_imports: bool = False
    link_threads: bool = True
    raw: bool = False


TOP_DOWN = Shape()


class Tree(NamedTuple):
    """All that the nodes of one tree share. Over several ranks, every value is a sum."""

    paths: Paths
    start_end: Paths
    shape: Shape
    run_ns: int  # the longest thread, before any focus
    run_overhead_ns: int  # by how much that is shorter without the cost of tracing
    cuda: bool
    doubtful_ns: int  # GPU time that may be for another thread, and stays on the launching one
    gpu_use: Sequence[GpuUse] = ()
    ranks: Ranks | None = None
    is_corrected: bool = False  # the overhead has been taken off the times

    @property
    def notes(self) -> list[Note]:
        return notes_on_links(self.doubtful_ns)

    @property
    def rank_count(self) -> int:
        return len(self.ranks.names) if self.ranks else 1

    @property
    def main_value(self) -> int:
        """The time that percentages and the comparison of ranks are about."""
        return p.SELF if self.shape.bottom_up and self.shape.sort == "self" else p.TOTAL

    @property
    def has_overhead(self) -> bool:
        return bool(self.paths.value(0, p.OVERHEAD)) or any(
            p.column(self.start_end.rows, p.OVERHEAD)
        )

    def corrected(self) -> Tree:
        """Return the tree as people see it: with times less what tracing cost.

        They stay as measured with `raw`, and with CUDA data, since a GPU runs on the real clock.
        """
        if self.is_corrected or self.shape.raw or self.cuda or not self.has_overhead:
            return self
        paths, run_ns = self.paths.less_overhead, self.run_ns - self.run_overhead_ns
        return self._replace(
            paths=paths,
            start_end=self.start_end.less_overhead,
            run_ns=run_ns,
            ranks=self.ranks and self.ranks.corrected(paths, run_ns, self.shape.bottom_up),
            is_corrected=True,
        )

    def of_start_end(self) -> Tree:
        """Return the start/end ranges as a tree of one level."""
        return self._replace(paths=self.start_end, ranks=None)

    def sort_key(self, frame: Frame, values: Sequence[int], row: int) -> tuple[object, ...]:
        value = SORTS[self.shape.sort]
        if value is not None:
            elapsed = p.elapsed(values)
            first = elapsed if value == p.TOTAL else values[value]
            return -first, -elapsed, -values[p.GPU], frame.name
        return (frame.title, frame.name) if self.shape.sort == "name" else (row,)

    def children(self, row: int) -> list[int]:
        """Return the rows beneath `row` in order: by rank, main thread first, then as sorted."""
        paths = self.paths

        def key(child: int) -> tuple[object, ...]:
            frame = paths.frame(child)
            if frame.kind == "process":
                return 0, len(frame.rank), frame.rank, child
            if frame.kind == "thread":
                return 0, not frame.is_main, -paths.value(child, p.TOTAL), child
            return 1, *self.sort_key(frame, paths.values(child), child)

        rows = paths.children(row)
        return sorted(rows, key=key) if len(rows) > 1 else rows


def _of_frame(field: str, doc: str | None = None) -> Any:
    return property(lambda node: getattr(node._frame, field), doc=doc)


def _of_row(value: int, doc: str | None = None) -> Any:
    return property(lambda node: node._tree.paths.value(node._row, value), doc=doc)


class Node:
    """One call path: all calls of a function that came through the same callers.

    Beneath the root come the processes, then their threads, then the outermost ranges. Times are
    nanoseconds, as measured. Values include all that is beneath the node, except for the self times
    and the counts of calls, resumptions and cut ranges.
    """

    __slots__ = ("_children", "_row", "_tree")

    kind: str = _of_frame(
        "kind", "root, process, thread, range, task, kernel, helper or unattributed."
    )
    name: str = _of_frame("name", "Of the range, process, thread, task or kernel.")
    domain: str = _of_frame("domain")
    category: str = _of_frame("category")
    automatic: bool = _of_frame("automatic", "Whether the hook made the range.")
    own: bool = _of_frame("own", "Whether the function is the user's, and not a library's.")
    module: str = _of_frame("module")
    qualname: str = _of_frame("qualname", "Empty unless the range is automatic.")
    file: str = _of_frame("file")
    line: int = _of_frame("line", "The function's first line, or 0.")
    pid: int | None = _of_frame("pid", "For a process or thread.")
    tid: int | None = _of_frame("tid", "For a thread.")
    source: str | None = _of_frame("source", "For a range of --lines, the text of its line.")
    calls: int = _of_row(p.CALLS)
    resumptions: int = _of_row(p.RESUMPTIONS, "Of a generator or coroutine. They are not calls.")
    cut: int = _of_row(p.CUT, "How many of the ranges were open when recording began or ended.")
    total_ns: int = _of_row(p.TOTAL)
    self_ns: int = _of_row(p.SELF)
    longest_ns: int = _of_row(p.LONGEST, "One call; of a coroutine, from its start to its result.")
    overhead_ns: int = _of_row(p.OVERHEAD, "The estimated cost of tracing within total_ns.")
    overhead_self_ns: int = _of_row(p.OVERHEAD_SELF, "The same within self_ns.")
    gpu_ns: int = _of_row(p.GPU, "The run time of the kernels, copies and memsets launched here.")
    gpu_self_ns: int = _of_row(p.GPU_SELF)
    launches: int = _of_row(p.LAUNCHES, "Kernels, and graphs that were traced as a whole.")
    copied_bytes: int = _of_row(p.BYTES)
    communication_ns: int = _of_row(p.COMMUNICATION, "The part of gpu_ns that is collectives.")
    wait_ns: int = _of_row(p.WAIT, "Time that CUDA calls were blocked on the GPU: the next three.")
    sync_wait_ns: int = _of_row(p.SYNC_WAIT, "In synchronisations and synchronous copies.")
    copy_wait_ns: int = _of_row(p.COPY_WAIT, "In copies from or to pageable memory.")
    queue_wait_ns: int = _of_row(p.QUEUE_WAIT, "In launches, while the GPU's queue was full.")

    def __init__(self, tree: Tree, row: int) -> None:
        self._tree = tree
        self._row = row
        self._children: tuple[Any, ...] | None = None

    @property
    def _frame(self) -> Frame:
        return self._tree.paths.frame(self._row)

    @property
    def partial(self) -> bool:
        """Whether calls are missing, because of --budget or --min-duration."""
        return bool(self._frame.partial)

    @property
    def idle_ns(self) -> int:
        """The part of total_ns in which a GPU of this process had no work; of several, the mean.

        Threads see the same idle GPU, so a process and the root have their largest child's.
        """
        if self.kind in ("root", "process") and not self._tree.ranks:
            return max((child.idle_ns for child in self.children), default=0)
        return self._tree.paths.value(self._row, p.IDLE)

    @property
    def awaited_ns(self) -> int:
        """The time in which a coroutine was suspended in `await`. It is no part of total_ns."""
        return 0 if self.kind in HEADINGS else self._tree.paths.value(self._row, p.AWAITED)

    @property
    def children(self) -> tuple[Self, ...]:
        """The callees, or in a bottom-up tree the callers."""
        if self._children is None:
            self._children = tuple(
                type(self)(self._tree, row) for row in self._tree.children(self._row)
            )
        return self._children

    @property
    def parent(self) -> Self | None:
        return type(self)(self._tree, self._tree.paths.parents[self._row]) if self._row else None

    @property
    def path(self) -> tuple[str, ...]:
        """The names from the outermost range down to this node."""
        return tuple(frame.name for frame in self._tree.paths.lineage(self._row))

    @property
    def start_end(self) -> tuple[Self, ...]:
        """The trace's start/end ranges, by name. They do not nest, so they are in no total."""
        return type(self)(self._tree.of_start_end(), 0).children

    @property
    def straggler(self) -> Straggler | None:
        """In a tree from `merge`, the rank that holds up the others, if one does."""
        return self._tree.ranks.straggler if self._tree.ranks else None

    @property
    def skipped(self) -> dict[str, str]:
        """In a tree from `merge`, each trace that could not be read, with the reason."""
        return dict(self._tree.ranks.skipped) if self._tree.ranks else {}

    def spread(self, value: str = "total_ns") -> Spread:
        """In a tree from `merge`, compare `total_ns`, `self_ns` or `gpu_ns` across the ranks."""
        values = {"total_ns": p.TOTAL, "self_ns": p.SELF, "gpu_ns": p.GPU}
        if not self._tree.ranks:
            raise OptionError("this tree has no ranks to compare. Make one with nvtxauto.merge().")
        if value not in values:
            raise OptionError(f"there is no spread of {value!r}. Use one of {', '.join(values)}.")
        return self._tree.ranks.spread([self._row], values[value])

    def walk(self) -> Iterator[Self]:
        """Yield this node and all beneath it, each before its children."""
        pending = [self._row]
        while pending:
            row = pending.pop()
            yield type(self)(self._tree, row)
            pending += reversed(self._tree.children(row))

    def find(self, pattern: str) -> list[Self]:
        """Return the nodes from here down that match a glob, as `focus` does."""
        found = matching([pattern], self._tree.paths.frames)
        return [node for node in self.walk() if node._frame in found]

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Node)
            and self._tree.paths is other._tree.paths
            and self._row == other._row
        )

    def __hash__(self) -> int:
        return hash((id(self._tree.paths), self._row))

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (self._tree, self._row)

    def __repr__(self) -> str:
        return (
            f"<Node {self.kind} {self.name[:200]!r}: calls={self.calls}, "
            f"total_ns={self.total_ns}, self_ns={self.self_ns}>"
        )


def make_shape(
    focus: str | Iterable[str], bottom_up: bool = False, sort: str | None = None, *switches: bool
) -> Shape:
    """Check the user's values of the fields of `Shape`, which come in its order."""
    sort = sort or ("self" if bottom_up else "total")
    if sort not in SORTS:
        raise OptionError(f"cannot sort by {sort!r}. Choose one of {', '.join(SORTS)}.")
    return Shape((focus,) if isinstance(focus, str) else tuple(focus), bottom_up, sort, *switches)


def build_tree(trace: Trace, shape: Shape = TOP_DOWN, progress: Progress | None = None) -> Node:
    """Return the root of the call tree."""
    whole = whole_tree(trace, shape, progress)
    check_focus(shape.focus, whole.paths.frames)
    tree = with_gpu_use(narrowed(whole))
    return Node(inverted(tree) if shape.bottom_up else tree, 0)


def whole_tree(
    trace: Trace,
    shape: Shape,
    progress: Progress | None = None,
    *,
    idle_once: bool = False,
    keeps_lone_names: bool = False,
) -> Tree:
    """Return the top-down tree of every process and thread, without focus.

    `idle_once` gives idle time to one thread of each process, for a tree that adds threads up.
    """
    switches = shape.kernels, shape.merge_names, shape.link_threads, idle_once, shape.by_task
    rows, start_end_rows, described, cuda, doubtful_ns = _calltree.build(
        trace._capsule, *switches, trace._facts.roles, progress
    )
    frames = list(frames_of(trace, described, keeps_lone_names))
    paths, start_end = Paths(rows, frames), Paths(start_end_rows, frames)
    run = paths.longest_thread_ns(), paths.longest_thread_overhead_ns()
    return Tree(paths, start_end, shape, *run, cuda, doubtful_ns)


def check_focus(patterns: Iterable[str], frames: Sequence[Frame]) -> None:
    for pattern in patterns:
        if matching([pattern], frames):
            continue
        remedy = near_matches(pattern, (f.title for f in frames if f.kind not in HEADINGS))
        raise OptionError(f"the focus {quoted(pattern)} matches no range. {remedy}")


def _focus_rule(tree: Tree) -> p.Rule:
    if not tree.shape.focus:
        return p.keep_all
    found = matching(tree.shape.focus, [*tree.paths.frames, *tree.start_end.frames])
    return lambda f: p.HEADING if f.kind in HEADINGS else p.KEEP if f in found else p.FOLLOW


def narrowed(tree: Tree) -> Tree:
    """Apply `fold_imports`, and the focus of a top-down tree."""
    paths, start_end, shape = tree.paths, tree.start_end, tree.shape
    if shape.fold_imports:
        paths = paths.reshaped(lambda frame: p.LEAF if frame.imports else p.keep_all(frame))
    if shape.focus:
        rule = _focus_rule(tree)
        start_end = start_end.reshaped(rule)
        paths = paths if shape.bottom_up else paths.reshaped(rule)
    return tree._replace(paths=paths, start_end=start_end)


def with_gpu_use(tree: Tree) -> Tree:
    """Add the figures for the lines under a tree. It has been narrowed, and is still top-down."""
    shape, paths = tree.shape, tree.paths
    if tree.cuda and shape.focus and shape.bottom_up:
        paths = paths.reshaped(_focus_rule(tree))
    return tree._replace(gpu_use=list(gpu_use(paths, bool(shape.focus)))) if tree.cuda else tree


def inverted(tree: Tree) -> Tree:
    rule = _focus_rule(tree)
    scope = tree.paths.reshaped(rule) if tree.shape.focus else tree.paths
    return tree._replace(paths=tree.paths.inverted(rule, scope.least(1e-4)))
