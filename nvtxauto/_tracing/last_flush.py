"""Under nsys, saves the buffered ranges of a process that ends without C's `exit`."""

from __future__ import annotations

import sys

from nvtxauto._base import system
from nvtxauto._native import _hook

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from nvtxauto._base.channel import Channel

__builtins__ = system.UNPATCHED

_installed: LastFlush | None = None


class LastFlush:
    """Covers `os._exit`, and SIGTERM, SIGHUP and SIGQUIT where they have their default action."""

    def __init__(self, channel: Channel | None, before_exit: Callable[[], object]) -> None:
        global _installed
        _installed, self._channel, self._pid = self, channel, system.pid()
        # Our handler waits on a spare signal, so that Python still reports theirs as the default:
        # frameworks chain to a handler that they find there, and ours would cut their shutdown
        # short.
        spare = system.handle_spare_signal(_hook.flush_and_die)
        system.replace_exit(_hook.flush_at_sudden_exit(before_exit, spare))

    def announce(self) -> None:
        """Tell the supervisor, so that it knows of a loss if this process ends without a word."""
        if self._channel and self._pid == system.pid():
            self._channel.tell("sends-to-nsys")

    def at_exit(self) -> None:
        """After an uncaught KeyboardInterrupt, Python shuts down, then kills itself with SIGINT."""
        last = sys.__dict__.get("last_value")
        if self._pid == system.pid() and issubclass(type(last), KeyboardInterrupt):
            _hook.flush_after_python()


def follow_fork(before_exit: Callable[[], object]) -> None:
    """Cover a forked child that nsys records. `before_exit` is for one whose parent was not."""
    if _installed:
        _installed._pid = system.pid()
        _hook.flush_in_fork()
    else:
        LastFlush(None, before_exit)
