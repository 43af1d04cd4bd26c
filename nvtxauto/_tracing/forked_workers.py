"""Under an nsys that records nothing in forked children, tells whether one may use a GPU.

A worker mostly ends without a word, so this goes by what is known at the fork.
"""

from __future__ import annotations

import sys

from nvtxauto._base import system
from nvtxauto._base.notes import Note, say
from nvtxauto._native import _hook
from nvtxauto._tracing import roles

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from nvtxauto._base.channel import Channel

__builtins__ = system.UNPATCHED

_NOTE = Note(
    "forked-gpu-work",
    "",
    "nsys records nothing in a forked process, so any GPU work of this program's forked workers is "
    "missing. If they use one, have them spawned, or add --nsys-arg=--trace-fork-before-exec=true "
    "(in an nsys command of your own, without --nsys-arg=)",
)
_FORK_TO_EXEC = ("subprocess", "os", "pty")  # modules whose children run another program at once
_frame = sys._getframe


class ForkedWorkers:
    def __init__(self, uses_gpu: Callable[[], bool]) -> None:
        self._uses_gpu = uses_gpu
        self._count = 0  # of children that may use a GPU. Each inherits it, with itself counted.
        system.at_fork(before=self._before_fork)

    def notes(self) -> list[tuple[str, str, str]]:
        """Return the note, if this process or a child that it has forked may use a GPU unseen."""
        is_due = self._count > 0 or (system.is_forked() and _hook.uses_cuda())
        return [_NOTE.fields()] if is_due else []

    def report_from_fork_server(self, channel: Channel | None) -> None:
        """For a child of multiprocessing's server, which learns its job only after the fork."""

        def report(_: object) -> None:
            if roles.at_exit(roles.SPAWNED) == roles.LOADER:
                return
            if channel:
                channel.tell("note", *_NOTE.fields())
            elif is_first:
                say(_NOTE)

        is_first, self._count = self._count == 1, 0
        register = system.module_global("multiprocessing.util", "register_after_fork")
        if callable(register):
            register(self, report)

    def _before_fork(self) -> None:
        """CUDA cannot be used in a child that was forked after its parent began to use it."""
        caller = _frame().f_back
        if caller and caller.f_globals.get("__name__") in _FORK_TO_EXEC:
            return
        if roles.of_fork() != roles.LOADER and not self._uses_gpu():
            self._count += 1
