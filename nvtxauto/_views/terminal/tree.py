"""The call tree as people read it, and its footer: start/end ranges, GPU use and the legend."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import accumulate
from typing import Any, NamedTuple, TextIO

from nvtxauto._analysis import paths as p
from nvtxauto._analysis.frames import HEADINGS, Frame, split_name
from nvtxauto._analysis.gpu_use import is_partly_profiled
from nvtxauto._analysis.losses import is_users
from nvtxauto._analysis.notes import counted, note_on_unprofiled
from nvtxauto._analysis.tree import SORTS, Node, Tree
from nvtxauto._base.text import command_line, duration, printable, size
from nvtxauto._views import overhead
from nvtxauto._views.columns import (
    ALWAYS,
    CPU_COLUMNS,
    CUDA_COLUMNS,
    LONGEST,
    OVERHEAD,
    WAIT_COLUMNS,
    Column,
)
from nvtxauto._views.outline import (
    Entry,
    Outline,
    count_threads,
    without_numbers,
)
from nvtxauto._views.terminal import styled
from nvtxauto._views.terminal.labels import (
    count,
    first_few,
    name_spans,
    process_title,
)
from nvtxauto._views.terminal.styled import Line, Span

_ROOM_FOR_NAMES = 48
_ROOM_FOR_A_NAME = 28
_COARSER = (1.5, 2, 3, 5, 7, 10, 15)
_START_END_LINES = 10
_PROCESS_LINES = 8
_STALL_SHARE = 100  # a longest call is shown from this part of the run on
_LEAST_NS_FOR_LINES = 100_000_000


def print_tree(node: Node, file: TextIO | None = None, **options: Any) -> None:
    """Print the tree from `node` down, fitted to `file` or stdout. `tree_lines` has the options."""
    file = file or sys.stdout
    screen = styled.screen_of(file)
    lines = tree_lines(node, screen.width, **options)
    styled.write(file, screen.paint(lines) + "\n")


def tree_lines(
    node: Node,
    width: int,
    depth: int | None = None,
    min_percent: float = 1.0,
    unfold: bool = False,
    max_lines: int | None = None,
) -> list[Line]:
    """Return the tree and its footer. More is folded until the tree fits in `max_lines`."""
    tree = node._tree.corrected()
    for percent in (min_percent, *(step for step in _COARSER if step > min_percent)):
        outline = Outline(tree, node._row, depth, percent, unfold)
        rows = list(_rows(outline.tops))
        if max_lines is None or len(rows) + len(outline.tops) <= max_lines:
            break
    lines: list[Line] = []
    left_out: list[str] = []
    if len(tree.paths) > 1:
        lines, left_out = _table(tree, rows, width)
    elif len(tree.start_end) == 1:
        lines = styled.wrap("The trace has no ranges.", width)
    if max_lines is not None and len(lines) > max_lines:
        # A header, and an empty line before each top but the first, take lines too.
        ends = accumulate(1 if guides else 2 for _, guides in rows)
        rows = [row for row, end in zip(rows, ends, strict=True) if end < max_lines]
        lines[max_lines - 1 :] = [[(f"… {len(lines) - max_lines + 1:,} more lines", "dim")]]

    blocks = [_dim(_threads(outline), width)]
    if node._row == 0:
        blocks += [_start_end(tree, outline, width), _gpu(tree, width), _ranks(tree, width)]
    legend = _legend(tree, outline, [entry for entry, _ in rows], left_out)
    hints = [*_hint_at_calls(tree, rows, left_out), *_hint_at_lines(tree, outline, rows)]
    blocks.append([line for text in hints for line in styled.wrap(text, width)])
    blocks.append(_dim([overhead.of_tree(tree, node._row), *legend], width))
    for block in filter(None, blocks):
        lines += [[], *block] if lines else block
    return [styled.clip(line, width) for line in lines]


def _rows(tops: Sequence[Entry]) -> Iterator[tuple[Entry, str]]:
    """Yield each entry with its guides, one character for each level."""
    pending = [(top, "") for top in reversed(tops)]
    while pending:
        entry, guides = pending.pop()
        yield entry, guides
        above = guides[:-1] + {"": "", "├": "│", "└": " "}[guides[-1:]]
        for index, child in enumerate(reversed(entry.children)):
            pending.append((child, above + ("├" if index else "└")))


class _Column(NamedTuple):
    title: str
    cell: Callable[[Entry], Span]
    need: int


def _table(
    tree: Tree, rows: Sequence[tuple[Entry, str]], width: int
) -> tuple[list[Line], list[str]]:
    """Return the lines, and the titles of the columns that did not fit."""
    columns = _columns(tree)
    grid = [[column.cell(entry) for column in columns] for entry, _ in rows]
    cells = styled.align(grid, [column.title for column in columns])
    kept = [i for i in range(len(columns)) if i == 0 or any(row[i][0] for row in grid)]
    widths = [(len(guides), styled.width_of(_label(tree, entry, width))) for entry, guides in rows]
    wanted = min(_ROOM_FOR_NAMES, max((2 * level + wide for level, wide in widths), default=0))
    left_out = []
    while (room := width - styled.width_of(cells[0][i] for i in kept)) < wanted:
        least = min(kept, key=lambda i: columns[i].need)
        if columns[least].need == ALWAYS or (room >= _ROOM_FOR_A_NAME and columns[least].need > 5):
            break
        kept.remove(least)
        left_out.append(columns[least].title)

    roomy = all(3 * level + min(wide, _ROOM_FOR_A_NAME + 10) <= room for level, wide in widths)
    step, levels = (3, room) if roomy else (2, max((room - _ROOM_FOR_A_NAME) // 2, 4))
    title = "Function, then its callers" if tree.shape.bottom_up else "Call path"
    lines = [[*(cells[0][i] for i in kept), (title, "bold")]]
    for (entry, guides), row in zip(rows, cells[1:], strict=True):
        if not guides and len(lines) > 1:
            lines.append([])
        indent = _indent(guides, step, levels)
        label = _label(tree, entry, room - len(indent))
        lines.append([*(row[i] for i in kept), (indent, "dim"), *label])
    return lines, left_out


def _indent(guides: str, step: int, levels: int) -> str:
    """Draw the guides. Past `levels`, the tree moves back left and says by how many levels."""
    skipped = ""
    if len(guides) > levels:
        stride = levels - 2
        gone = -((levels - len(guides)) // stride) * stride
        skipped, guides = f"…{gone} ", guides[gone:]
    fill = {"├": "─", "└": "─"}
    return skipped + "".join(c + fill.get(c, " ") * (step - 2) + " " for c in guides)


def _columns(tree: Tree) -> list[_Column]:
    """Return the columns that all views have, with the share of the run and the ranks' spread."""
    crowded = bool(tree.cuda or tree.ranks)
    columns = []
    for column in CPU_COLUMNS + CUDA_COLUMNS * tree.cuda:
        need = 3 if crowded and column.value == p.SELF else column.need
        sorted_by = p.AWAITED if tree.shape.sort == "awaited" else SORTS[tree.shape.sort]
        need = ALWAYS if column.value == sorted_by else need
        if tree.ranks and column.value == p.TOTAL:
            for field, need in ("min", 8), ("median", ALWAYS), ("max", ALWAYS), ("slowest", 7):
                cell = partial(_spread, tree, tree.main_value, field, tree.run_ns)
                columns.append(_Column(field.title(), cell, need))
        else:
            columns.append(_Column(column.title, partial(_cell, tree, column), need))
        if column.value == p.TOTAL:
            columns.append(_Column("%", partial(_percent, tree), 4 if crowded else 7))
            if overhead.has_column(tree):
                cell = partial(_cell, tree, OVERHEAD)
                columns.append(_Column(OVERHEAD.title, cell, OVERHEAD.need))
        elif column.value == p.RESUMPTIONS:
            columns.append(_Column(LONGEST.title, partial(_longest, tree), LONGEST.need))
        elif column.value == p.WAIT:
            columns.append(_Column("For", _wait_cause, 4))
        elif tree.ranks and column.value == p.GPU_SELF:
            cell = partial(_spread, tree, p.GPU, "max", column.whole(tree))
            columns.append(_Column("GPU max", cell, 4))
    return columns


def _heat(amount: float, whole: float) -> str:
    share = amount / whole if whole else 0
    return "red" if share >= 0.5 else "yellow" if share >= 0.2 else "" if share >= 0.02 else "dim"


def _cell(tree: Tree, column: Column, entry: Entry) -> Span:
    amount = entry.values[column.value]
    of_many_functions = entry.frame.kind in ("import", "small")
    if not amount or (of_many_functions and column.value in (p.CALLS, p.RESUMPTIONS)):
        return "", ""
    if column.value == p.AWAITED and entry.frame.kind in HEADINGS:
        return "", ""
    mean = amount / tree.rank_count
    if column.unit == "ns":
        return duration(mean), _heat(amount, column.whole(tree))
    if column.value == p.CALLS and entry.frame.partial:
        return count(mean) + "+", "yellow"
    return size(mean) if column.unit == "bytes" else count(mean), ""


def _stall(tree: Tree, entry: Entry) -> int:
    """Return the excess of the entry's longest call, if it is worth a reader's attention."""
    frame = entry.frame
    if frame.kind != "range" or frame.category == "stdlib" or frame.imports or entry.recursion:
        return 0
    if tree.ranks:  # A slow rank's calls are all long, and it has columns of its own.
        return 0
    ns = p.stall(entry.values)
    return ns if ns * _STALL_SHARE >= tree.run_ns else 0


def _longest(tree: Tree, entry: Entry) -> Span:
    return duration(entry.values[p.LONGEST]) if _stall(tree, entry) else "", "yellow"


def _wait_cause(entry: Entry) -> Span:
    largest = max(WAIT_COLUMNS, key=lambda column: entry.values[column.value])
    return largest.title if entry.values[p.WAIT] else "", "dim"


def _percent(tree: Tree, entry: Entry) -> Span:
    amount = entry.values[p.TOTAL if entry.frame.kind in HEADINGS else tree.main_value]
    text = f"{100 * amount / tree.run_ns:.1f}" if amount and tree.run_ns else ""
    return text, _heat(amount, tree.run_ns)


def _spread(tree: Tree, value: int, field: str, whole: float, entry: Entry) -> Span:
    if not (tree.ranks and entry.values[value]):
        return "", ""
    found = tree.ranks.spread(entry.rows, value)
    # The maximum is coloured if it is above the median by a tenth, and by 1% of a rank's run.
    stands_out = found.max - found.median > max(found.median / 10, whole / tree.rank_count / 100)
    if field == "slowest":
        name = styled.shorten(printable(found.slowest), 20, keep_end=True)
        return name if found.max > found.min else "", "yellow" if stands_out else "dim"
    return duration(getattr(found, field)), "yellow" if field == "max" and stands_out else ""


def _label(tree: Tree, entry: Entry, room: int) -> Line:
    frame = entry.frame
    if frame.kind in HEADINGS:
        return [(_heading(tree, entry), "bold")]
    if frame.kind == "small":
        return [(f"… {entry.hidden:,} smaller", "dim")]
    if frame.kind == "import":
        return [(f"import {first_few(entry.modules)}".rstrip(), ""), ("  folded", "dim")]
    marks: Line = []
    if entry.values[p.CUT]:
        marks.append(("  [cut]", "yellow"))
    if entry.recursion:
        marks.append((f"  {entry.recursion + 1:,} deep", "dim"))
    if entry.hidden:
        marks.append((f"  +{entry.hidden:,}", "dim"))
    if entry.via:
        marks.append((f"  via {len(entry.via):,}", "dim"))
    return [*name_spans(frame, room - styled.width_of(marks)), *marks]


def _heading(tree: Tree, entry: Entry) -> str:
    paths, frame = tree.paths, entry.frame
    if tree.ranks:
        return counted(tree.rank_count, "rank")
    if frame.kind != "thread":
        return "All"
    processes = {paths.frame(paths.parents[row]) for row in entry.rows}
    process = paths.frame(paths.parents[entry.rows[0]])
    thread = printable(frame.name[:60])
    if len(entry.rows) > 1:
        same = all(paths.frame(row).name == frame.name for row in entry.rows)
        thread = f"{len(entry.rows):,} threads {thread if same else without_numbers(thread)}"
    elif not frame.is_main:
        thread = f"{thread or 'thread'} (tid {frame.tid})"
    if len(processes) > 1:
        name = without_numbers(printable(process.name[:60]))
        return f"{len(processes):,} processes {name} · {thread}"
    return f"{process_title(process)} · {thread or 'main thread'}"


# The footer


def _dim(texts: Iterable[str], width: int) -> list[Line]:
    return [line for text in texts if text for line in styled.wrap(text, width, "dim")]


def _threads(outline: Outline) -> Iterator[str]:
    if tops := outline.background:
        names = dict.fromkeys(without_numbers(printable(top.frame.name[:40])) for top in tops)
        listed = ", ".join(list(filter(None, names))[:4])
        more = counted(count_threads(tops), "more thread")
        yield f"… {more}, waiting or in the standard library (--unfold): {listed}".rstrip(": ")
    if outline.small_threads:
        yield f"… {counted(outline.small_threads, 'more thread')} under {outline.min_percent:g}%"


def _start_end(tree: Tree, outline: Outline, width: int) -> list[Line]:
    paths = tree.start_end
    rows = tree.of_start_end().children(0)
    if not rows:
        return []
    listed = rows[: _START_END_LINES if outline.min_percent else None]
    gpu = paths.sum(listed, p.GPU) > 0
    titles = ("Total", "Mean", "Count", "GPU")[: 3 + gpu]
    grid = []
    for row in listed:
        values = paths.values(row)
        number = values[p.CALLS] + values[p.RESUMPTIONS]
        texts = [
            duration(values[p.TOTAL] / tree.rank_count),
            duration(values[p.TOTAL] / number),
            count(number / tree.rank_count),
            duration(values[p.GPU] / tree.rank_count) if values[p.GPU] else "",
        ]
        grid.append([(text, "") for text in texts[: len(titles)]])
    lines = styled.align(grid, titles)
    room = width - styled.width_of(lines[0])
    lines[0].append(("Start/end ranges", "bold"))
    for line, row in zip(lines[1:], listed, strict=True):
        mark = "  [cut]" if paths.value(row, p.CUT) else ""
        line += [*name_spans(paths.frame(row), room - len(mark)), (mark, "yellow")]
    if len(rows) > len(listed):
        lines.append([(" " * (width - room) + f"… {len(rows) - len(listed):,} more", "dim")])
    return lines


def _gpu(tree: Tree, width: int) -> list[Line]:
    lines: list[Line] = []
    for use in tree.gpu_use[:_PROCESS_LINES]:
        process, span, busy, values, unprofiled_ns = use
        when = "the profiled time" if is_partly_profiled(use) else "the time"
        when += " in focus" * bool(tree.shape.focus)
        whose = f" in {process_title(process)}" if tree.gpu_use[1:] else ""
        for name, ns in busy:
            text = f"{name} busy {ns / span:.1%} of {when} ({duration(ns)} of {duration(span)})"
            lines += styled.wrap(text + whose, width, "bold")
        texts = [f"{note_on_unprofiled(unprofiled_ns)}."] if is_partly_profiled(use) else []
        if values[p.COMMUNICATION]:
            texts.append(f"Collectives ran for {duration(values[p.COMMUNICATION])}.")
        waits = [(values[column.value], column.hint) for column in WAIT_COLUMNS]
        if parts := [f"{duration(ns)} {why}" for ns, why in sorted(waits, reverse=True) if ns]:
            texts.append(f"The CPU waited {', '.join(parts)}.")
        lines += styled.wrap(" ".join(texts), width) if texts else []
    if (more := len(tree.gpu_use) - _PROCESS_LINES) > 0:
        lines.append([(f"… and {more:,} more processes", "dim")])
    for note in tree.notes:
        lines += styled.wrap(f"{note}.", width, "yellow")
    return lines


def _ranks(tree: Tree, width: int) -> list[Line]:
    if not tree.ranks:
        return []
    lines = []
    if straggler := tree.ranks.straggler:
        where = " > ".join(split_name(name)[2][:80] for name in straggler.path[-3:])
        lines += styled.wrap(f"Straggler: {printable(straggler.rank)}", width, "yellow")
        lines += styled.wrap(
            f"Waits aside, it takes {duration(straggler.excess_ns)} more than a typical rank, "
            f"{duration(straggler.path_excess_ns)} of that in {printable(where)}.",
            width,
        )
    elif len(tree.ranks.names) > 1:
        lines += styled.wrap("No rank stands out as a straggler.", width)
    if skipped := list(tree.ranks.skipped):
        lines += styled.wrap(f"Left out, unreadable: {first_few(skipped)}", width, "red")
    return lines


def _pattern(frame: Frame) -> str:
    """Return what a user types to name a frame."""
    name = frame.name if frame.source is not None or frame.title == "<module>" else frame.title
    return printable(command_line(name[:200]))


def _hint_at_calls(
    tree: Tree, rows: Sequence[tuple[Entry, str]], left_out: Sequence[str]
) -> Iterator[str]:
    stalls = {entry: ns for entry, _ in rows if (ns := _stall(tree, entry))}
    if stalls and LONGEST.title not in left_out:
        stalls = {entry: ns for entry, ns in stalls.items() if is_users(entry.frame)} or stalls
        most = max(stalls.values())
        large = dict.fromkeys(entry for entry, ns in stalls.items() if ns * 2 > most)
        # The first of these is the outermost. One whose callee stalls too tells the most.
        frame = min(large, key=lambda entry: large.keys().isdisjoint(entry.children)).frame
        yield f"Longest: a call far above the mean. For why: nvtxauto calls TRACE {_pattern(frame)}"


def _hint_at_lines(
    tree: Tree, outline: Outline, rows: Sequence[tuple[Entry, str]]
) -> Iterator[str]:
    """Suggest --lines for a function of the user's whose self time is most of the run."""
    times: dict[tuple[Entry, Frame], float] = {}
    for entry, guides in rows:
        if not guides:
            top = entry
        frame = entry.frame
        is_function = frame.own and frame.file and not frame.layer and frame.source is None
        # Of such a thread, PyTorch's profiler may have only the calls that were open at its start.
        is_function = is_function and top.frame.name != "unidentified"
        if is_function and (len(guides) == 1 or not tree.shape.bottom_up):
            ns = entry.values[p.SELF] / (len(top.rows) if top.frame.kind == "thread" else 1)
            times[top, frame] = times.get((top, frame), 0) + ns
    if times:
        (_, frame), ns = max(times.items(), key=lambda item: item[1])
        if 2 * ns > tree.run_ns - outline.import_ns and ns > _LEAST_NS_FOR_LINES * tree.rank_count:
            name = printable(frame.title[:100])
            yield f"Most of the run is in {name} itself. For its lines: --lines {_pattern(frame)}"


def _legend(
    tree: Tree, outline: Outline, shown: Sequence[Entry], left_out: Sequence[str]
) -> Iterator[str]:
    noun = "callers" if tree.shape.bottom_up else "callees"
    if tree.ranks:
        time = "self" if tree.main_value == p.SELF else "total"
        yield f"Min, Median and Max compare the ranks' {time} times; other columns are means."
    hides = any(entry.hidden for entry in shown)
    if hides and "small" in outline.folded:
        least = outline.min_percent
        limits = f"{least:g}%" + (" of the time outside imports" if outline.import_ns else "")
        if "detail" in outline.folded:
            limits += f", {least * outline.library_factor:g}% within libraries"
            limits += f" or {least * outline.stdlib_factor:g}% within the standard library"
        marked = any(entry.hidden and entry.frame.kind != "small" for entry in shown)
        yield f"Not shown{' (+N)' * marked}: {noun} under {limits} (--min-percent)."
    if hides and "depth" in outline.folded:
        yield f"Not shown (+N): {noun} deeper than {outline.depth} (--depth)."
    foldings = {
        "imports": any(entry.frame.kind == "import" for entry in shown),
        "library frames that pass calls on (via N)": any(entry.via for entry in shown),
        "recursion (N deep)": any(entry.recursion for entry in shown),
        "threads that are alike": any(e.frame.kind == "thread" and e.rows[1:] for e in shown),
        "op_id and seq": any(entry.frame in outline.without_ids for entry in shown),
        "the numbers of ProfilerStep": "steps" in outline.folded,
    }
    if folded := [text for text, used in foldings.items() if used]:
        yield f"Folded (--unfold): {', '.join(folded)}."
    if any(entry.values[p.AWAITED] for entry in shown):
        yield "Awaited: suspended in await. It is no part of Total, and tasks overlap in it."
    if any(entry.values[p.CUT] for entry in shown):
        yield "[cut]: running when recording began or ended, so its time is partial."
    if any(entry.frame.kind == "helper" for entry in shown):
        yield "(another thread): what it launched while the caller waited (--no-link-threads)."
    lacks = {entry.frame.partial for entry in shown if entry.values[p.CALLS]}
    if "--budget" in lacks:
        yield "Calls with a + are partial: --budget muted the function; its time is in its caller."
    if "--min-duration" in lacks:
        yield "Calls with a + are partial: --min-duration dropped the short ones."
    if left_out:
        yield f"Too narrow for: {', '.join(left_out)}."
