"""Turns the JSON of PyTorch's profiler into a trace. docs/gpu.md says what becomes what."""

from __future__ import annotations

import re
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from typing import TYPE_CHECKING

from nvtxauto._base import system
from nvtxauto._base.errors import refuse
from nvtxauto._base.notes import Note
from nvtxauto._storage.database import address
from nvtxauto._storage.spool import fact, note_fact
from nvtxauto._storage.torch_names import (
    COPY_KINDS,
    MEMORY_KINDS,
    Function,
    functions_named,
    gpu_work_named,
)

if TYPE_CHECKING:
    from nvtxauto._native._torch import _Summary

_JSON_START = re.compile(rb'(?:\xef\xbb\xbf)?(?:\s*\{\s*(?:["}]|$)|\s*\[\s*(?:[]["{\d-]|$)|\s{90})')
_EXPORT = "export_chrome_trace"
# By the kind of refusal.
_REMEDIES = {
    "cut-off": "Copy it again, or let the profiler finish writing it",
    "damage": f"Copy it again, or write it again with {_EXPORT}",
    "limit": f"Give a file that {_EXPORT} wrote, of fewer steps if need be",
    "format": f"Give a file that torch.profiler wrote, with {_EXPORT} or tensorboard_trace_handler",
}
_MACHINE, _ID_MASK = 1 << 48, 0xFFFFFF
_THREAD_NAME = re.compile(r"thread -?\d+ \((.*)\)\s*", re.DOTALL)
_GPU_TABLES = """
PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF;
CREATE TABLE ENUM_CUDA_MEMCPY_OPER (id INTEGER NOT NULL PRIMARY KEY, name TEXT, label TEXT);
CREATE TABLE ENUM_CUDA_MEM_KIND (id INTEGER NOT NULL PRIMARY KEY, name TEXT, label TEXT);
CREATE TABLE TARGET_INFO_GPU (
    vmId INTEGER NOT NULL, id INTEGER NOT NULL, name TEXT, totalMemory INTEGER, smCount INTEGER
);
"""


def is_json(header: bytes) -> bool:
    """Whether a file that begins with these 100 bytes holds a JSON object or list."""
    return _JSON_START.match(header) is not None


def convert(
    path: str,
    output: str,
    progress: Callable[[str, int, int], object] | None = None,
    shown: str | None = None,
) -> None:
    """Write the JSON file at `path` as a trace at `output`, a new name. Errors call it `shown`."""
    from nvtxauto._native import _torch

    shown = shown or path
    try:
        profile, summary = system.bound(_torch.read)(system.encode(path), progress)
    except system.Failure as error:
        refuse(shown, str(error.strerror), "Check the path and its permissions")
    if isinstance(summary, str):
        refuse(shown, summary, _REMEDIES[str(profile)])

    functions = functions_named(summary["functions"])
    categories = {name: None for name, *_ in functions[1:]}
    numbers = {name: number for number, name in enumerate(categories, 1)}
    processes, threads = _identify(summary["threads"])
    is_whole = False
    try:
        system.make_file(output)
        system.bound(_torch.write)(
            profile,
            system.encode(output),
            progress,
            processes,
            threads,
            tuple((name,) for name in categories),
            tuple((f.name, numbers.get(f.category, 0), f.starts_thread) for f in functions),
            tuple(map(gpu_work_named, summary["gpu_names"])),
            tuple((text,) for text in _facts(summary, functions[1:], len(processes))),
        )
        if summary["gpu_names"][1:]:
            _describe_gpus(output, summary["devices"])
        is_whole = True
    except (system.Failure, sqlite3.OperationalError) as error:
        cause = f"its conversion could not be written to {system.split(output)[0]}"
        reason = getattr(error, "strerror", error)
        remedy = f"Make room there, or set {system.TEMPORARY_VARIABLE} to another folder"
        refuse(shown, f"{cause}: {reason}", remedy)
    finally:
        if not is_whole:
            system.succeeds(system.remove, output)


def _identify(
    stated: Sequence[tuple[int, int, str, str, bool]],
) -> tuple[tuple[tuple[str, int], ...], tuple[tuple[str, int], ...]]:
    """Return the name and global id of each process, the main one first, and of each thread."""
    # A thread that the profiler could not identify has 0 as its tid, and may as its pid.
    main = next((pid for pid, *_, has_events in stated if pid and has_events), 1)
    programs = {pid: program for pid, _, _, program, _ in stated if program}
    members: dict[int, list[int]] = {main & _ID_MASK: []}
    threads, taken = [], set()
    for pid, tid, name, _, has_events in stated:
        if not has_events:
            threads.append(("", 0))
            continue
        pid = (pid or main) & _ID_MASK
        named = _THREAD_NAME.fullmatch(name)
        name = "unidentified" if tid == 0 else named[1] if named else name
        # Old files have part of an address as a tid, of which only the low bits fit.
        while (pid, tid & _ID_MASK) in taken:
            tid += 1
        taken.add((pid, tid & _ID_MASK))
        threads.append((name, _MACHINE | pid << 24 | tid & _ID_MASK))
        members.setdefault(pid, []).append(threads[-1][1])
    processes = []
    for pid, ids in members.items():
        first = _MACHINE | pid << 24 | pid
        processes.append((programs.get(pid, ""), first if first in ids or not ids else ids[0]))
    return tuple(processes), tuple(threads)


def _facts(summary: _Summary, functions: Sequence[Function], processes: int) -> Iterator[str]:
    if summary["rank"] >= 0 and processes == 1:
        yield fact("process", rank=summary["rank"])
    if functions:
        yield fact("domain", name="python")
    for function in {function.name: function for function in functions}.values():
        fields = function._asdict()
        del fields["category"]
        yield fact("function", **fields)
    for subject, text in _lacks(summary, processes):
        yield note_fact(Note("pytorch-trace", subject, text))


def _lacks(summary: _Summary, processes: int) -> Iterator[tuple[str, str]]:
    if summary["functions"][1:]:
        text = "Python calls look slower than they are: the trace does not say what with_stack cost"
        yield "stack-cost", text
    else:
        yield "no-python", "the trace has no Python calls: profile with with_stack=True to get them"
    has_work = bool(summary["gpu_names"][1:])
    if not has_work and (summary["devices"] or summary["calls"]):
        text = (
            "the trace has no GPU work. If there was any, add ProfilerActivity.CUDA to the "
            "profiler's activities, and look for warnings about CUPTI in the program's output"
        )
        yield "no-gpu", text
    if has_work and not summary["calls"]:
        yield "no-launches", "the trace has no launch calls, so its GPU work belongs to no range"
    if count := summary["unsized"]:
        yield "no-sizes", f"the trace has no size for {count:,} of the copies, which count as 0 B"
    if count := summary["mended"]:
        yield "mended", f"mended the invalid JSON of {count:,} of the events"
    if count := summary["unreadable"]:
        yield "unreadable", f"left out {count:,} of the events, which are damaged or have no time"
    if count := summary["unknown"]:
        example = summary["unknown_category"][:100]
        yield "unknown", f"left out {count:,} of the events, of unknown kinds such as {example!r}"
    if processes > 1 and has_work:
        text = (
            f"the file holds {processes} processes, and does not say whose each kernel is: that is "
            "inferred from correlation ids, which may repeat. Prefer a file for each process"
        )
        yield "merged", text


def _describe_gpus(trace: str, devices: Sequence[tuple[int, str, int, int]]) -> None:
    """Add the small tables that `nsys stats` joins to the GPU's work."""
    copies = [
        (number, f"CUDA_MEMCPY_KIND_{name}", label)
        for number, (name, label) in enumerate(COPY_KINDS.items())
    ]
    memories = [
        (number, f"CUDA_MEMOPR_MEMORY_KIND_{label.upper().replace(' ', '_')}", label)
        for number, label in enumerate(MEMORY_KINDS)
    ]
    with closing(sqlite3.connect(address(trace, writable=True), uri=True)) as database, database:
        database.executescript(_GPU_TABLES)
        database.executemany("INSERT INTO ENUM_CUDA_MEMCPY_OPER VALUES (?, ?, ?)", copies)
        database.executemany("INSERT INTO ENUM_CUDA_MEM_KIND VALUES (?, ?, ?)", memories)
        database.executemany(
            f"INSERT INTO TARGET_INFO_GPU VALUES ({_MACHINE}, ?, ?, nullif(?, -1), nullif(?, -1))",
            devices,
        )
