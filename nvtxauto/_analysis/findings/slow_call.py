"""A few calls of a function take far longer than the rest."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from nvtxauto._analysis import paths as p
from nvtxauto._analysis.calls import Call, Choice, Group
from nvtxauto._analysis.findings import NOTABLE, Finding, Located
from nvtxauto._analysis.frames import HEADINGS, Frame
from nvtxauto._analysis.losses import Loss, Process, is_users
from nvtxauto._analysis.notes import counted
from nvtxauto._base.text import command_line, duration

KIND = "slow-call"

_LEAST_CALLS = 5
_LEAST_NS = 50_000_000  # without a GPU; the system itself stalls a program for less
_MOST_STUDIES = 4  # each is a pass over the ranges
_MOST_CALLS = 1000
_NAMED = 3


def suspects(paths: p.Paths, process: int, least_ns: float) -> list[int]:
    """Return the rows whose longest call stands out: the user's first, then callers first."""
    found, level = [], paths.children(process)
    while level:
        rows, level = level, []
        for row in rows:
            frame, values = paths.frame(row), paths.values(row)
            if (
                p.elapsed(values) < least_ns
                or frame.imports
                or frame.kind not in (*HEADINGS, "range")
            ):
                continue
            level += paths.children(row)
            is_named = frame.kind == "range" and frame.category not in ("stdlib", "gc")
            is_loop = values[p.CALLS] >= _LEAST_CALLS and frame.source is None
            if is_named and is_loop and p.stall(values):
                found.append(row)
    return sorted(found, key=lambda row: not is_users(paths.frame(row)))


def may_find(paths: p.Paths, process: int, run_ns: int) -> bool:
    """Whether a tree without a GPU leaves room for a finding."""
    return bool(suspects(paths, process, max(NOTABLE * run_ns, _LEAST_NS)))


def find(process: Process, claimed: Sequence[Loss]) -> Iterator[Finding]:
    least_ns = max(NOTABLE * process.steady_ns, 0 if process.has_gpu else _LEAST_NS)
    told: list[Call] = []
    # Of two functions that one stall delays, the one with the shorter calls is nearer to it.
    for row, group in sorted(_studies(process, least_ns), key=lambda each: each[1].median_ns):
        stalls = [call for call in group.slow if _is_steady(process, call)]
        by_cause: dict[object, list[Call]] = {}
        for call in stalls:
            if not any(_coincide(call, other) for other in told[:_MOST_CALLS]):
                by_cause.setdefault((call.reason, Located(call.path, 0)._own), []).append(call)
        costs = [(_cost(process, group, calls), calls) for calls in by_cause.values()]
        large = [(ns, calls) for ns, calls in costs if ns > least_ns]
        every = [call for calls in by_cause.values() for call in calls]
        for ns, calls in large or [(_cost(process, group, every), every)]:
            if ns > least_ns:
                told += calls
                yield _finding(process, row, group, calls, ns)


def behind_causes(findings: Sequence[Finding]) -> list[Finding]:
    """Slow calls may be another finding's time, seen call by call. That one has the better advice,
    and has charged each moment with care, so they come after it."""
    others = [finding for finding in findings if finding.kind != KIND]
    slow = []
    for finding in (finding for finding in findings if finding.kind == KIND):
        for other in others:
            is_same = other._own == finding._own and not other.warm_up
            if is_same and finding._saving_ns / 2 < other._saving_ns:
                ns = min(finding.cost_ns, other._saving_ns)
                share = min(finding._share, other._share)
                finding = replace(finding, cost_ns=ns, _saving_ns=ns, _share=share)
        slow.append(finding)
    return others + slow


def _studies(process: Process, least_ns: float) -> Iterator[tuple[int, Group]]:
    paths = process.paths
    rows: list[int] = []
    for row in suspects(paths, process.row, least_ns):
        if len(rows) == _MOST_STUDIES:
            break
        # A caller's slow calls hold those of its callees.
        if any(paths.is_within(row, other) or paths.is_within(other, row) for other in rows):
            continue
        rows.append(row)
        choice = Choice(process.trace, paths.frame(row).name, process.index)
        for group in choice.groups(1, _MOST_CALLS)[0]:
            # Calls that come by other paths do other work, and are no measure for these.
            if paths.value(row, p.CALLS) >= 0.8 * group.calls:
                yield row, _only_rare(group)


def _only_rare(group: Group) -> Group:
    """What over a third of the calls take is usual. Keep the calls that dwarf even that."""
    if 3 * group.slow_calls <= group.calls:
        return group
    usual_ns = group.slow[: group.calls // 3 + 1][-1].own_ns
    return group._replace(longest=[call for call in group.slow if call.own_ns > 3 * usual_ns])


def _is_steady(process: Process, call: Call) -> bool:
    if process.has_gpu and not process.warm_end <= call.start_ns < process.last_end:
        return False
    return not call.is_warm_up and not call.is_cut


def _coincide(call: Call, other: Call) -> bool:
    """Whether one stall delayed both, as when a thread or task waits for another."""
    both_ns = min(call.end_ns, other.end_ns) - max(call.start_ns, other.start_ns)
    return both_ns > 0.7 * max(call.duration_ns, other.duration_ns)


def _cost(process: Process, group: Group, calls: Sequence[Call]) -> int:
    """Calls that overlap lose their time once, and one that waited for a busy GPU loses none."""
    total, counted_until = 0, None
    for call in sorted(calls, key=lambda call: call.start_ns):
        start = call.start_ns + group.median_ns + call.paused_ns
        ns = call.end_ns - (start if counted_until is None else max(start, counted_until))
        total += max(min(ns, call.idle_ns - group.median_idle_ns) if process.has_gpu else ns, 0)
        counted_until = max(call.end_ns, counted_until or call.end_ns)
    return total


def _finding(process: Process, row: int, group: Group, calls: Sequence[Call], ns: int) -> Finding:
    worst = max(calls, key=lambda call: _cost(process, group, [call]))
    frame = process.paths.frame(row)
    numbers = ", ".join(str(n) for n in sorted(call.number for call in calls[:_NAMED]))
    excess = worst.own_ns - group.median_ns
    evidence = (
        f"{len(calls):,} of {counted(group.calls, 'call')} of {frame.title[:100]} took far longer "
        f"than the median of {duration(group.median_ns)} ({numbers}{', …' * (len(calls) > _NAMED)})"
        f". Call {worst.number} took {duration(excess)} more, {cause_of(worst, excess)}."
    )
    advice = (
        "Move the code that blocks to a thread, with asyncio.to_thread, or use its async form."
        if worst.reason == "blocked"
        else "Make that work rarer or cheaper, or move it to another thread."
        if worst.reason != "awaiting"
        else "Look at what is awaited there: it is late only now and then."
    )
    advice += f" `nvtxauto calls TRACE {command_line(frame.title[:200])}` lists each slow call."
    frames = worst.path if worst.reason == "blocked" else [*process.paths.lineage(row), *worst.path]
    share = min(ns / (process.steady_ns or 1), 1)
    return Finding(
        frames, 0, share, ns, KIND, ns, "Slow calls", evidence, advice, False,
        worst.start_ns, worst.end_ns, process.frame.pid or 0, _process=process.frame.number,
    )  # fmt: skip


def cause_of(call: Call, excess_ns: int) -> str:
    """Say where a slow call's excess arose, as the end of a sentence."""
    if not call.reason:
        return "among too many slow calls to look into"
    where = _spelled(call.path)
    if call.reason == "blocked":
        held = f"blocked the loop for {duration(call.path_ns)}"
        if call.path_ns * 4 < call.blocked_ns:
            return f"ready while the loop was busy with other tasks; at most, {where} {held}"
        return f"ready while {where} {held}"
    text = "awaiting, in" if call.reason == "awaiting" else "in"
    if not where:
        text += (
            " the call itself"
            if call.reason == "awaiting"
            else " itself or spread over its callees"
        )
    elif call.path_ns < 0.9 * excess_ns:
        text = f"{duration(call.path_ns)} of it {text} {where}"
    else:
        text += f" {where}"
    if call.blocked_ns * 5 > excess_ns:
        text += f"; other code also held up the loop, for up to {duration(call.blocked_ns)}"
    return f"as warm-up, {text}" if call.is_warm_up else text


def _spelled(path: Sequence[Frame]) -> str:
    """The steps that a reader needs, with the place of the user's innermost function."""
    if not path:
        return ""
    located = Located(path, 0)
    place = located._own.location
    return located._where + (f" ({place[-200:]})" if place else "")
