"""Linux."""

from __future__ import annotations

import sys

assert sys.platform == "linux"

import os
import posix
import select

from nvtxauto._base.system import read, release_inheritance
from nvtxauto._native import _system

TYPE_CHECKING = False
if TYPE_CHECKING:
    import signal
    from collections.abc import Iterable
    from typing import NoReturn
else:
    import _signal as signal  # `signal` would import `enum`.

HOW_TO_START = "its path, after chmod +x"  # a file that is no command
WHY_NO_START = "Check its #! line"
_PASSED_LISTENER = 3

status_of, relay_signals, end_relay = _system.status_of, _system.relay, _system.end_relay
receive_some = read


def readable(descriptors: Iterable[int], seconds: float | None = None) -> list[int]:
    """Wait until some of the descriptors have data, or have been closed at the other end."""
    waiter = select.poll()
    for descriptor in descriptors:
        waiter.register(descriptor, select.POLLIN)
    return [ready for ready, _ in waiter.poll(seconds and seconds * 1000)]


def begin_detached(address: str) -> int:
    """For a process that `spawn_detached` has started. Returns its listener."""
    release_inheritance(_PASSED_LISTENER)
    return _PASSED_LISTENER


def become_daemon(status: int) -> bool:
    """Fork. Returns True in the child, which has left the terminal and stderr.

    The parent is to exit with `status`.
    """
    if posix.fork():
        return False
    posix.setsid()
    for number in signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT:
        signal.signal(number, signal.SIG_DFL)
    posix.dup2(0, 2)  # /dev/null, since `release_inheritance`
    return True


def find_command(name: str) -> str | None:
    import shutil

    return shutil.which(name)


def become(command: list[str]) -> NoReturn:
    """Replace this process with a command. Raises OSError."""
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    os.execvp(command[0], command)
