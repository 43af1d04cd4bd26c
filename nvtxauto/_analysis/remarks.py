"""Says what a trace lacks, and what the reader repaired."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from nvtxauto._analysis.facts import Facts
from nvtxauto.views.text import printable

_DROPPED = {
    "min-duration": "shorter than --min-duration",
    "max-size": "after the trace reached --max-size",
    "disk": "after the disk was full or could not be written",
    "memory": "after memory ran out",
    "held": "that other threads still held when the capture ended",
}
_CUTS = {
    "crash": "a process died without ending its trace: its open ranges stop at its last event",
    "running": "a process was still running: its open ranges stop where the trace was read",
}
_REPAIRS = {
    "repaired": "moved {} onto the capture's clock: nsys closed them, on another, when it ended",
    "open": "stopped {} at the last event: the file gives them no end",
    "backwards": "gave {} no duration: they end before they start",
}


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def remarks(facts: Facts, repairs: Mapping[str, int], from_spool: bool) -> Iterator[str]:
    """Yield a line for each. The conversion of a spool has told of its own losses already."""
    for kind, text in _REPAIRS.items():
        if repairs[kind]:
            yield text.format(counted(repairs[kind], "range"))
    for reason, text in _CUTS.items():
        if reason in facts.cuts and not (from_spool and reason == "running"):
            yield text
    for reason, count in facts.dropped.items():
        if count and not (from_spool and reason in ("max-size", "disk", "memory")):
            yield f"dropped {counted(count, 'range')} {_DROPPED.get(reason, printable(reason))}"
    if muted := list(dict.fromkeys(printable(entry.name[:100]) for entry in facts.muted)):
        names = ", ".join(muted[:3]) + (", ..." if muted[3:] else "")
        yield f"counts are partial for {counted(len(muted), 'function')} muted by --budget: {names}"
