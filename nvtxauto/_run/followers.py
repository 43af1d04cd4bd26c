"""Has processes record for captures that they did not open. `_tracing/following.py` obeys.

Orders are never queued. They are worked out anew from the calls that are open, and a process whose
state differs from them is rung for. So one that answers late still does the right thing.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import Any

from nvtxauto._base import processes, system
from nvtxauto._base.notes import Note
from nvtxauto._base.options import Options
from nvtxauto._base.text import listed
from nvtxauto._run.advice import Observed

PATIENCE = 0.5  # seconds, for a process to answer. One that did not is not waited for again.


@dataclass(eq=False)
class Call:
    """A capture's call on the processes that it `wants`."""

    name: str  # which no other call of the run has
    spool: str
    options: Options
    wants: Callable[[int], bool]
    by_nsys: bool = False
    is_recording: bool = True  # else they only watch for its windows
    seen: dict[int, Observed] = field(default_factory=dict)
    joined: dict[int, list[int]] = field(default_factory=dict)  # with the lineage of each
    late: set[int] = field(default_factory=set)
    failures: dict[int, str] = field(default_factory=dict)

    def notes(self) -> list[Note]:
        notes = []
        if self.late:
            text = (
                f"{named(self.late)} did not answer in time, so some calls or all are missing. A "
                "process cannot answer while it is stopped, or while C code holds its GIL: "
                "`py-spy dump` shows where. Else, capture for longer"
            )
            notes.append(Note("no-answer", "", text))
        for cause in dict.fromkeys(self.failures.values()):
            who = named([pid for pid, each in self.failures.items() if each == cause])
            notes.append(Note("not-traced", cause, f"{who}: {cause}"))
        return notes


@dataclass
class _Follower:
    ancestors: list[int]  # as they were when it began, the parent first
    thread: int = 0  # its listener
    holds: dict[str, bool] = field(default_factory=dict)  # by call, whether it records
    is_connected: bool = True
    is_silent: bool = False


class Followers:
    """Any thread may call anything. Those that wait must leave the server free to serve."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._all: dict[int, _Follower] = {}
        self._excused: set[int] = set()
        self._calls: list[Call] = []  # that are open, oldest first
        self._by_name: dict[str, Call] = {}  # also those that wait for the last answers
        self.handlers: dict[str, Callable[..., object]] = {
            "listens": self._listens,
            "orders": self._orders,
            "obeyed": self._obeyed,
            "stops-listening": self._forget,
        }

    def pids(self) -> list[int]:
        with self._changed:
            return list(self._all)

    def lineage_of(self, pid: int) -> list[int]:
        """Return the process and its ancestors, the nearest first."""
        follower = self._all.get(pid)
        return [pid, *(follower.ancestors if follower else ())]

    def excusing(self, handler: Callable[..., object]) -> Callable[..., object]:
        """A process that waits for a slow answer cannot ask for orders, so nobody waits for it."""

        def handle(pid: int, *arguments: object) -> object:
            with self._changed:
                self._excused.add(pid)
                self._changed.notify_all()
            try:
                return handler(pid, *arguments)
            finally:
                self._excused.discard(pid)

        return handle

    def summon(self, call: Call) -> None:
        with self._changed:
            self._calls.append(call)
            self._by_name[call.name] = call
            self.refresh()

    def dismiss(self, call: Call, waits: bool) -> None:
        with self._changed:
            if call not in self._calls:
                return
            self._calls.remove(call)
            self.refresh()
            if waits:
                self.settle(call)
            del self._by_name[call.name]

    def refresh(self) -> None:
        """Ring for every process that is not as it should be."""
        with self._changed:
            for pid, follower in list(self._all.items()):
                if follower.holds != self._wanted(pid):
                    # One that is connected lacks a listener only while it forks, and then says so.
                    if not system.ring(pid, follower.thread) and not follower.is_connected:
                        del self._all[pid]
            self._changed.notify_all()

    def awaited(self, call: Call) -> list[int]:
        """Return the processes that have yet to do what `call` asks."""
        with self._changed:
            is_open = call in self._calls
            return [
                pid
                for pid, follower in self._all.items()
                if follower.holds.get(call.name)
                != (call.is_recording if is_open and call.wants(pid) else None)
                and pid not in self._excused
            ]

    def settle(self, call: Call) -> None:
        """Wait for them, but not for long."""
        with self._changed:
            self._changed.wait_for(
                lambda: all(self._all[pid].is_silent for pid in self.awaited(call)), PATIENCE
            )
            for pid in self.awaited(call):
                if not system.is_alive(pid):
                    del self._all[pid]
                    continue
                self._all[pid].is_silent = True
                if call in self._calls:
                    call.late.add(pid)

    def hung_up(self, pid: int) -> None:
        """The process has ended or called exec, or is a daemon that has closed its descriptors."""
        with self._changed:
            if follower := self._all.get(pid):
                follower.is_connected = False
                if processes.process_of(follower.thread) != pid:
                    self._forget(pid)

    def _wanted(self, pid: int) -> dict[str, bool]:
        return {call.name: call.is_recording for call in self._calls if call.wants(pid)}

    def _listens(self, pid: int, thread: int, forebears: list[int], holds: dict[str, bool]) -> None:
        with self._changed:
            follower = self._all.get(pid)
            if follower is None or not follower.is_connected:
                eldest, *known = self.lineage_of(forebears[-1]) if forebears else [pid]
                ancestors = [*forebears, *(known or processes.ancestors_of(eldest))]
                follower = self._all[pid] = _Follower(ancestors)
            follower.thread = thread
            self._obeyed(pid, holds, {}, {})
            if holds != self._wanted(pid):
                system.ring(pid, thread)

    def _orders(self, pid: int) -> dict[str, tuple[object, ...]]:
        with self._changed:
            if follower := self._all.get(pid):
                follower.is_connected, follower.is_silent = True, False
            calls = [call for call in self._calls if call.wants(pid)]
            for call in calls:
                processes.give(call.spool, pid)
            return {c.name: (c.spool, c.options.values(), c.is_recording, c.by_nsys) for c in calls}

    def _obeyed(
        self,
        pid: int,
        holds: dict[str, bool],
        seen: dict[str, dict[str, Any]],
        failures: dict[str, str],
    ) -> None:
        with self._changed:
            if follower := self._all.get(pid):
                follower.holds = holds
            for name, call in self._by_name.items():
                if name in holds:
                    call.joined[pid] = self.lineage_of(pid)
                if name in seen:
                    call.seen[pid] = Observed(**seen[name])
                if name in failures:
                    call.failures[pid] = failures[name]
            self._changed.notify_all()

    def _forget(self, pid: int) -> None:
        with self._changed:
            self._all.pop(pid, None)
            self._changed.notify_all()


def named(pids: Collection[int]) -> str:
    return f"process{'es' if len(pids) > 1 else ''} {listed(pids)}"
