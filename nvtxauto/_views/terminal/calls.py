"""The calls of a function as people read them: their distribution, and the slow ones."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from nvtxauto._analysis.calls import Call, Choice, Group
from nvtxauto._analysis.findings.slow_call import cause_of
from nvtxauto._analysis.frames import without_step
from nvtxauto._analysis.notes import counted
from nvtxauto._base.text import command_line, duration, printable
from nvtxauto._native import _calltree
from nvtxauto._views.terminal import styled
from nvtxauto._views.terminal.labels import name_spans
from nvtxauto._views.terminal.styled import Line

GROUPS, LISTED, PLOT_WIDTH = 5, 10, 60
_WIDEST = 120
_INDENT = "  "


def calls_lines(
    choice: Choice, groups: Sequence[Group], count: int, width: int, lists_all: bool
) -> list[Line]:
    """`count` is of all groups. With `lists_all`, calls that are not slow are listed too."""
    width = min(width, _WIDEST)
    lines: list[Line] = []
    for group in groups:
        lines += [_heading(group, width), *_distribution(choice, group, width), []]
        lines += [*_listing(choice, group, width, lists_all), []]
    texts = []
    if count > 1:
        alone = max(groups, key=lambda group: group.first.frame.own).first.frame.title[:200]
        texts.append(
            f"The numbers run through all {count:,} matches, as for --window. To number one alone, "
            f"name it in full, as in {printable(command_line(alone))}."
            + f" Only {GROUPS} are shown."
            * (count > GROUPS)
        )
    worst = next((call for group in groups for call in _telling(group)), None)
    if worst and not choice.trace._narrowed_in_time:  # --call counts in the whole trace.
        path, call = map(command_line, (choice.trace.path, f"{choice.pattern}:{worst.number}"))
        texts.append(f"To look into one: nvtxauto tree {printable(path)} --call {printable(call)}")
    lines += [line for text in texts for line in styled.wrap(text, width, "dim")]
    return [styled.clip(line, width) for line in (lines if texts else lines[:-1])]


def _telling(group: Group) -> list[Call]:
    return sorted(group.slow, key=lambda call: call.is_warm_up)


def _heading(group: Group, width: int) -> Line:
    frame = group.first.frame
    if frame.name != group.last.frame.name and not frame.automatic:
        frame = frame._replace(name=_calltree.common_name(frame.name))
    amount = f"  {counted(group.calls, 'call')}, {duration(group.total_ns)} in all"
    return [*name_spans(frame, width - len(amount)), (amount, "")]


def _distribution(choice: Choice, group: Group, width: int) -> Iterator[Line]:
    times = {
        "median": group.median_ns,
        "95th percentile": group.high_ns,
        "longest": group.longest_ns,
    }
    texts = [", ".join(f"{name} {duration(ns)}" for name, ns in times.items())]
    if group.longest and (paused_ns := group.longest[0].paused_ns):
        texts.append(f"--torch held up the longest for {duration(paused_ns)}, which is not judged")
    if group.median_awaited_ns:
        texts.append(
            f"from start to result; a typical call awaits {duration(group.median_awaited_ns)}"
        )
    if _has_gpu(group):
        texts.append(f"a typical call launches {duration(group.median_gpu_ns)} of GPU work")
    for text in texts:
        yield from _indented(text, width)
    if group.calls > 1:
        # Bars are to scale. One that would be flat is still drawn.
        top = len(styled.BARS) - 1
        bars = [
            (styled.BARS[round(top * ns / (group.longest_ns or 1))], "red" if is_slow else "")
            for ns, is_slow in group.course
        ]
        first, last = f"{_INDENT}call {group.first.number} ", f" {group.last.number}"
        yield [(first, "dim"), *bars, (last, "dim")]


def _has_gpu(group: Group) -> bool:
    return group.median_gpu_ns > 0 or any(call.gpu_ns for call in group.longest)


def _indented(text: str, width: int, style: str = "") -> list[Line]:
    return [[(_INDENT, ""), *line] for line in styled.wrap(text, width - len(_INDENT), style)]


def _listing(choice: Choice, group: Group, width: int, lists_all: bool) -> Iterator[Line]:
    if group.slow_calls:
        slow, more = counted(group.slow_calls, "slow call"), duration(group.excess_ns)
        yield [(f"{_INDENT}{slow}, {more} above the median:", "bold")]
    elif group.calls > 1:
        yield [(f"{_INDENT}No call is much slower than the median.", "bold")]
    for call in group.longest if lists_all else group.slow:
        whose = (
            f" of pid {choice.trace._processes[call.process][0]}" if group.spans_processes else ""
        )
        excess = call.own_ns - group.median_ns
        step = f" ({call.frame.name})" if without_step(call.frame) is not call.frame else ""
        text = f"call {call.number}{step}{whose}: "
        if call.is_slow:
            text += f"{duration(excess)} more, {cause_of(call, excess)}"
        else:
            text += duration(call.duration_ns)
        if call.paused_ns:
            text += f"; --torch held it up for {duration(call.paused_ns)}"
            text += " besides" * call.is_slow
        if call.is_unprofiled:
            text += "; PyTorch's profiler was off, so its GPU work is unknown"
        elif _has_gpu(group):
            text += f"; {duration(call.gpu_ns)} of GPU work"
            if call.is_slow:
                idle = call.idle_ns - group.median_idle_ns
                waited = f"the GPU idled {duration(idle)} more"
                text += f", and {waited if idle * 10 > excess else 'the GPU stayed busy'}"
        text += " [cut]" * call.is_cut
        first, *rest = styled.wrap(printable(text), width - 2 * len(_INDENT))
        yield [(_INDENT, ""), *first]
        yield from ([(2 * _INDENT, ""), *line] for line in rest)
    if (left := group.slow_calls - len(group.slow)) > 0:
        yield [(f"{_INDENT}… {left:,} more: see --slowest N, or -f csv", "dim")]
