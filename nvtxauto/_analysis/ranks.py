"""Merges the traces of many ranks. Each file is reduced on its own, wherever an executor runs."""

from __future__ import annotations

import contextlib
import os
import threading
from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import BrokenExecutor, Executor, Future
from typing import Any, NamedTuple

from nvtxauto._analysis import Progress, StrPath, folders
from nvtxauto._analysis import paths as p
from nvtxauto._analysis.frames import Frame
from nvtxauto._analysis.gpu_use import GpuUse
from nvtxauto._analysis.spread import Ranks
from nvtxauto._analysis.trace import load
from nvtxauto._analysis.tree import (
    Node,
    Shape,
    Tree,
    check_focus,
    inverted,
    make_shape,
    narrowed,
    whole_tree,
    with_gpu_use,
)
from nvtxauto._base import system
from nvtxauto._base.errors import Error, OptionError, TraceError
from nvtxauto._base.notes import Note

PATH_LIMIT = 5000


class Reduced(NamedTuple):
    """What a worker sends back for one file: trees of bounded size, and the trace's notes."""

    trees: dict[str, Tree]  # by the rank within the file; "" where the file is one rank
    notes: list[Note]


def merge(
    traces: Iterable[StrPath] | StrPath,
    *,
    executor: Executor | None = None,
    focus: str | Iterable[str] = (),
    bottom_up: bool = False,
    sort: str | None = None,
    merge_names: bool = False,
    kernels: bool = False,
    by_task: bool = False,
    fold_imports: bool = False,
    link_threads: bool = True,
    raw: bool = False,
    progress: Progress | None = None,
    **selection: Any,
) -> Node:
    """Merge the traces of many ranks, or a folder of them, by call path, and return the root.

    The values of a node are sums over the ranks, and `Node.spread` compares them. A trace that
    cannot be read is left out, and named in `Node.skipped`. The files are read in local processes
    unless there is an `executor`. Other keywords are those of `Trace.tree` and of `load`.
    """
    switches = merge_names, kernels, by_task, fold_imports, link_threads, raw
    shape = make_shape(focus, bottom_up, sort, *switches)
    if isinstance(traces, (str, os.PathLike)):
        traces = [traces]
    files = folders.expanded(system.plain_path(os.fsdecode(trace)) for trace in traces)
    if not files:
        raise OptionError("there are no traces to merge. Pass the path of each rank's trace.")
    if unknown := set(selection) - set(load.__kwdefaults__ or ()):
        raise TypeError(f"merge() got an unexpected keyword argument {min(unknown)!r}")

    with contextlib.nullcontext(executor) if executor else _local_processes(len(files)) as pool:
        futures = deque(
            pool.submit(reduce_trace, os.path.abspath(file), shape, selection) for file in files
        )
        try:
            return Node(_add_up(files, futures, shape, progress), 0)
        finally:
            for future in futures:
                future.cancel()


def _local_processes(files: int) -> Executor:
    # Imported late: they bring in `random`, which the program that calls `diff` may shadow.
    import multiprocessing
    from concurrent.futures import ProcessPoolExecutor

    # Fork is quicker and does not run the main script again, but is not safe beside threads.
    forks = threading.active_count() == 1 and "fork" in multiprocessing.get_all_start_methods()
    context = multiprocessing.get_context("fork" if forks else "spawn")
    workers = min(files, system.cores(), system.MOST_WORKERS)
    return ProcessPoolExecutor(workers, context, system.die_at_interrupt)


def reduce_trace(path: str, shape: Shape, selection: Mapping[str, Any]) -> Reduced | str:
    """Return the small trees of the ranks in a trace, or why it cannot be read."""
    try:
        trace = load(path, **selection)
    except TraceError as error:
        return str(error)
    whole = whole_tree(trace, shape, idle_once=True)
    if len(whole.paths) == len(whole.start_end) == 1:
        return f"{path} has no ranges and no GPU work"
    trees = {}
    for rank, processes in _ranks_in(whole.paths).items():
        trees[rank] = _reduce_rank(whole, processes)
        # These two are not kept by process, so the first rank carries them all.
        whole = whole._replace(start_end=p.Sum().finish(), doubtful_ns=0)
    return Reduced(trees, trace.notes)


def _ranks_in(paths: p.Paths) -> dict[str, set[Frame]]:
    """Group the processes by rank. Without ranks, each process that used a GPU is one."""
    processes = [paths.frame(row) for row in paths.children(0)]
    ranks: dict[str, set[Frame]] = {}
    for process in sorted(processes, key=lambda frame: (len(frame.rank), frame.rank)):
        if process.rank:
            ranks.setdefault(f"rank {process.rank}", set()).add(process)
    for process in () if ranks else [frame for frame in processes if frame.gpus]:
        name = f"pid {process.pid}"
        ranks[f"{name} #{process.number}" if name in ranks else name] = {process}
    return ranks if len(ranks) > 1 else {"": set(processes)}


def _reduce_rank(whole: Tree, processes: set[Frame]) -> Tree:
    paths = whole.paths.reshaped(
        lambda f: p.OMIT if f.kind == "process" and f not in processes else p.keep_all(f)
    )
    run_ns, run_overhead_ns = paths.longest_thread_ns(), paths.longest_thread_overhead_ns()
    tree = whole._replace(paths=paths, run_ns=run_ns, run_overhead_ns=run_overhead_ns)
    tree = with_gpu_use(narrowed(tree))
    paths = tree.paths.reshaped(p.drop_headings)
    if tree.shape.bottom_up:
        paths = inverted(tree._replace(paths=paths)).paths
    elif len(paths) > PATH_LIMIT:
        paths = paths.reshaped(least=paths.least_of_largest(PATH_LIMIT))
    return tree._replace(paths=paths.compacted(), start_end=tree.start_end.compacted())


def _add_up(
    files: Sequence[str],
    futures: deque[Future[Reduced | str]],
    shape: Shape,
    progress: Progress | None,
) -> Tree:
    """Add up the files' trees as they arrive. Of each, keep only what `Ranks` compares."""
    short_names = len(set(map(os.path.basename, files))) == len(files)
    all_paths, all_start_end, ranks = p.Sum(), p.Sum(), Ranks()
    root, run_ns, run_overhead_ns, cuda, doubtful_ns = [0] * p.VALUES, 0, 0, False, 0
    gpu_use: list[GpuUse] = []
    for done, file in enumerate(files, 1):
        reduced = _result(file, futures.popleft())
        if isinstance(reduced, str):
            ranks.skipped[file] = reduced
        else:
            name = os.path.basename(file) if short_names else file
            ranks.notes[name] = reduced.notes
            for rank, tree in reduced.trees.items():
                title = rank if rank and len(files) == 1 else f"{name} {rank}".rstrip()
                ranks.add(title, all_paths.add(tree.paths), tree.paths.values(0))
                all_start_end.add(tree.start_end, share=False)
                root = p.add_up([root, tree.paths.values(0)])
                run_ns += tree.run_ns
                run_overhead_ns += tree.run_overhead_ns
                cuda |= tree.cuda
                doubtful_ns += tree.doubtful_ns
                gpu_use += tree.gpu_use
        if progress:
            progress("Merging ranks", done, len(files))

    if not ranks.names:
        first = ranks.skipped[files[0]]
        many = f"none of the {len(files)} traces could be read. The first: "
        raise TraceError(many + first if files[1:] else first)
    paths, start_end = all_paths.finish().with_root(root), all_start_end.finish()
    check_focus(shape.focus, [*paths.frames, *start_end.frames])
    ranks.find_straggler(paths, run_ns, shape.bottom_up)
    return Tree(paths, start_end, shape, run_ns, run_overhead_ns, cuda, doubtful_ns, gpu_use, ranks)


def _result(file: str, future: Future[Reduced | str]) -> Reduced | str:
    try:
        return future.result()
    except BrokenExecutor as error:
        raise Error(
            f"a worker died while {file} or a later trace was read, perhaps for lack of "
            "memory. Use fewer workers, or select less. In a script, call merge() under "
            '`if __name__ == "__main__":`.'
        ) from error
    except Error:
        raise
    except Exception as error:
        return f"the worker for {file} failed: {type(error).__name__}: {error}"
