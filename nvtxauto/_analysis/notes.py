"""A trace's notes: those that it holds, and those that follow from its facts and its repairs."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from nvtxauto._analysis.facts import Facts, number
from nvtxauto._base.notes import Note
from nvtxauto._base.text import duration, printable

_DROPPED = {
    "min-duration": "shorter than --min-duration",
    "max-size": "after the trace reached --max-size",
    "disk": "after the disk was full or could not be written",
    "memory": "after memory ran out",
    "held": "that other threads still held when the capture ended",
}
_NOT_KEPT = {
    "timestamp": "left out {} with a time outside the capture, or on a clock that the recorder "
    "does not know. Take times from nvtxTimestampGet, or get_timestamp in Python",
    "payload": "the recorder could not read all of {}: their schemas or counters are unknown, or "
    "have entries that it does not support, such as text in a counter",
    "extension": "left out {} made with a version of NVTX's extensions that the recorder does not "
    "know. Try --nsys",
}
_ABRUPT = "{} ended abruptly (os._exit, a signal or a crash): open ranges stop at that point"
_RUNNING = "{} had not finished: open ranges stop where the trace was read"
_REPAIRS = {
    "clock": "corrected the clock of {} that nsys closed when the capture ended",
    "open": "stopped {} without an end at the last event",
    "backwards": "gave no duration to {} whose end is before the start",
}


def counted(count: int, noun: str) -> str:
    plural = "es" if noun.endswith("s") else "s"
    return f"{count:,} {noun}{'' if count == 1 else plural}"


def left_out(file: str, reason: object) -> Note:
    """For one of several traces, which cannot be read."""
    return Note("left-out", file, f"left out: {reason}")


def _cut_processes(facts: Facts, reason: str) -> list[Mapping[str, str]]:
    """Return the fields of each process whose ranges were cut for this reason."""
    cuts = {index for index, fields in facts.of_kind("cut") if fields["reason"] == reason}
    return [facts.processes.get(index, {}) for index in cuts]


def _who(processes: Sequence[Mapping[str, str]]) -> str:
    if processes[1:]:
        return counted(len(processes), "process")
    role = processes[0].get("role")
    return f"the process {printable(role[:100])!r}" if role else "a process"


def notes_of(facts: Facts, counts: Mapping[str, int]) -> Iterator[Note]:
    """`counts` are the reader's: of the ranges that it kept, met and repaired."""
    for _, fields in facts.of_kind("note"):
        if fields["text"]:
            yield Note(fields["kind"], fields["subject"], fields["text"])
    for repair, text in _REPAIRS.items():
        if counts[repair]:
            yield Note("repaired", repair, text.format(counted(counts[repair], "range")))
    # Workers of a pool always leave abruptly.
    crashed_any = _cut_processes(facts, "crash")
    if crashed := [each for each in crashed_any if each.get("worker") != "1"]:
        yield Note("ended-abruptly", "", _ABRUPT.format(_who(crashed)))
    if running := _cut_processes(facts, "running"):
        yield Note("still-running", "", _RUNNING.format(_who(running)))
    dropped: Counter[str] = Counter()
    for _, fields in facts.of_kind("dropped"):
        dropped[fields["reason"]] += number(fields["count"])
    for reason, count in dropped.items():
        if count and reason in _NOT_KEPT:
            yield Note("dropped", reason, _NOT_KEPT[reason].format(counted(count, "NVTX event")))
        elif count:
            text = f"dropped {counted(count, 'range')} {_DROPPED.get(reason, printable(reason))}"
            yield Note("dropped", reason, text)
    if crashed_any and facts.lacks_short_calls and not dropped["min-duration"]:
        text = "counts are partial: calls shorter than --min-duration were dropped, uncounted"
        yield Note("dropped", "min-duration", text)
    if muted := list(dict.fromkeys(printable(name[:100]) for name in facts.muted)):
        names = ", ".join(muted[:3]) + (", ..." if muted[3:] else "")
        text = f"counts are partial for {counted(len(muted), 'function')} muted by --budget"
        yield Note("muted", "", f"{text}: {names}")
    if counts["unplaced"]:
        text = (
            f"dropped {counted(counts['unplaced'], 'counter sample')} without a time or a process"
        )
        yield Note("dropped", "unplaced", text)
    if counts["unfiltered"] and not counts["ranges"]:
        text = f"none of the {counts['unfiltered']:,} ranges passes the filters"
        yield Note("filtered-out", "", text)


def note_on_unprofiled(ns: int) -> Note:
    text = (
        f"PyTorch's profiler was off for {duration(ns)}, in which the GPU counts as neither busy "
        "nor idle"
    )
    return Note("unprofiled", "", text)


def notes_on_links(doubtful_ns: int) -> list[Note]:
    text = (
        f"{duration(doubtful_ns)} of GPU work stays on the thread that launched it: it may be "
        "for another thread, but no single one was clearly waiting for it"
    )
    return [Note("unlinked", "", text)] if doubtful_ns else []
