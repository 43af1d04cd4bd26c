"""The supervisor's side of `nvtxauto attach`: one capture of all processes, for a visitor.

The visitor makes the spool, polls, and writes the trace. The capture ends when it says so, when its
windows have closed, when the program ends, or when the visitor is gone.
"""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

from nvtxauto._base import system
from nvtxauto._base.errors import Error
from nvtxauto._base.notes import Note
from nvtxauto._base.options import Options
from nvtxauto._run.advice import notes_on_windows
from nvtxauto._run.followers import Call, Followers

if TYPE_CHECKING:
    from nvtxauto._run.census import Census
    from nvtxauto._run.regions import Regions


class Progress(NamedTuple):
    joined: int  # how many processes have
    awaited: list[int]  # those that have yet to answer, and are still within their time
    late: list[int]
    failures: dict[int, str]
    has_living: bool  # among those that have joined
    is_over: bool


class _Attachment:
    def __init__(self, visitor: int, call: Call, report: str) -> None:
        self.visitor, self.call, self.report = visitor, call, report
        self.inside: set[tuple[int, int]] = set()  # processes, and the windows that they are in
        self.opened: set[int] = set()
        self.notes: list[Note] = []
        self.has_nsys = self.is_over = False


class Attachments:
    """A program that was started without us has neither `regions` nor a `census`."""

    def __init__(
        self, followers: Followers, regions: Regions | None = None, census: Census | None = None
    ) -> None:
        self._followers, self._regions, self._census = followers, regions, census
        self._current: _Attachment | None = None
        self._lock = threading.Lock()
        self.has_had_any = False
        self.handlers: dict[str, Callable[..., object]] = {
            "attach": self._attach,
            "progress": self._progress,
            "detach": self._detach,
            "window-opens": followers.excusing(self._window_opens),
            "window-closes": self._window_closes,
        }

    def end(self) -> None:
        """The program has ended. The visitor can still fetch its outcome."""
        with self._lock:
            if self._current:
                self._end(self._current, waits=False)

    def hung_up(self, pid: int) -> None:
        self._followers.hung_up(pid)
        if attachment := self._current:
            if attachment.visitor == pid:
                with self._lock:
                    self._end(attachment)
            for _, index in [each for each in list(attachment.inside) if each[0] == pid]:
                self._window_closes(pid, index)

    def _attach(self, visitor: int, values: dict[str, Any], only: int, paths: list[str]) -> None:
        """`only` is the one process that is wanted, or 0. `paths` are the spool and the report."""
        options, census = Options.of(values), self._census

        def wants(pid: int) -> bool:
            rank = census.rank_of(pid) if census and options.ranks else None
            return only in (0, pid) and (rank in options.ranks or not options.ranks)

        with self._lock:
            if self._current and not self._current.is_over:
                raise Error(
                    f"process {self._current.visitor} is attached to this program already. Wait "
                    "for it, or end it"
                )
            by_nsys = bool(self._regions and self._regions.nsys_tool)
            call = Call(system.random_word(), paths[0], options, wants, by_nsys, is_recording=False)
            attachment = _Attachment(visitor, call, paths[1])
            if not options.window:
                self._record(attachment)
            self._current, self.has_had_any = attachment, True
            self._followers.summon(call)
        self._followers.settle(call)

    def _record(self, attachment: _Attachment) -> None:
        if self._regions and attachment.call.by_nsys and not attachment.has_nsys:
            self._regions.lend_nsys(attachment.report)
            attachment.has_nsys = True
        attachment.call.is_recording = True

    def _progress(self, visitor: int) -> tuple[object, ...]:
        attachment = self._of(visitor)
        call, windows = attachment.call, len(attachment.call.options.window)
        awaited = [pid for pid in self._followers.awaited(call) if pid not in call.late]
        has_living = any(map(system.is_alive, list(call.joined)))
        have_all_closed = len(attachment.opened) == windows and not call.is_recording
        is_over = attachment.is_over or have_all_closed
        fields = awaited, list(call.late), dict(call.failures), has_living, is_over
        return tuple(Progress(len(call.joined), *fields))

    def _detach(self, visitor: int) -> object:
        """Return what the processes saw, the notes, and whether anything was recorded."""
        with self._lock:
            attachment = self._of(visitor)
            self._end(attachment)
        call = attachment.call
        seen = list(call.seen.values())
        notes = [*attachment.notes, *call.notes()]
        if seen and call.options.window:  # It is enough that one process gets through a window.
            furthest = max(seen, key=lambda each: (each.window_calls, len(each.functions)))
            notes += notes_on_windows(call.options, [furthest], attachment.opened)
        has_recorded = bool(attachment.opened or not call.options.window)
        return list(map(vars, seen)), [note.fields() for note in notes], has_recorded

    def _of(self, visitor: int) -> _Attachment:
        if self._current is None or self._current.visitor != visitor:
            raise Error("another process has attached meanwhile")
        return self._current

    def _end(self, attachment: _Attachment, waits: bool = True) -> None:
        if attachment.is_over:
            return
        attachment.is_over, call = True, attachment.call
        self._followers.dismiss(call, waits)
        if self._regions and attachment.has_nsys:
            attachment.notes += self._regions.take_back_nsys()
        if self._census and call.options.children:
            attachment.notes += self._census.missing_beneath(system.pid())

    def _window_opens(self, pid: int, index: int) -> None:
        with self._lock:
            attachment = self._current
            if attachment is None or attachment.is_over:
                raise Error("nobody is attached")
            try:
                self._record(attachment)
            except Error as error:
                attachment.notes.append(Note("not-traced", "", str(error)))
                self._end(attachment, waits=False)
                raise
            attachment.inside.add((pid, index))
            attachment.opened.add(index)
            self._followers.refresh()
        self._followers.settle(attachment.call)

    def _window_closes(self, pid: int, index: int) -> None:
        with self._lock:
            if attachment := self._current:
                attachment.inside.discard((pid, index))
                attachment.call.is_recording = bool(attachment.inside)
                self._followers.refresh()
