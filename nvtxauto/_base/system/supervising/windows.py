"""Windows."""

from __future__ import annotations

import sys

assert sys.platform == "win32"

import os

from nvtxauto._base.system import bound, exit_now, split, succeeds, variable, write
from nvtxauto._base.system.windows import (
    _full_path,
    _quoted,
    _to_waiter,
    pass_on,
    release_inheritance,
    start_child,
    wait_for,
)
from nvtxauto._native import _system

TYPE_CHECKING = False
if TYPE_CHECKING:
    import signal
    from collections.abc import Iterable, Sequence
    from typing import NoReturn
else:
    import _signal as signal  # `signal` would import `enum`.

HOW_TO_START = "the program that opens it"  # a file that is no command
WHY_NO_START = "Check the file and its arguments"
_BATCH_FILES = (".bat", ".cmd")
_COMMANDS = (".com", ".exe", *_BATCH_FILES)
_PLAIN = "#$*+-./:?@\\_"  # to cmd.exe

status_of, relay_signals, end_relay = _system.status_of, _system.relay, _system.end_relay
receive_some = bound(_system.receive_some)


def readable(descriptors: Iterable[int], seconds: float | None = None) -> list[int]:
    """Wait until some connections have data or have been closed, or other handles are signalled."""
    return _system.readable(tuple(descriptors), -1 if seconds is None else seconds)


def begin_detached(address: str) -> int:
    """For a process that `spawn_detached` has started. Returns its listener."""
    signal.signal(signal.SIGBREAK, signal.SIG_IGN)
    listener = _system.inherited_listener(address)
    release_inheritance()
    return listener


def become_daemon(status: int) -> bool:
    """Leave the console and stderr, and have the process that waits, if any, exit with `status`."""
    os.dup2(0, 2)  # NUL, since `release_inheritance`
    _system.leave_console()
    for pipe in _to_waiter:
        succeeds(write, pipe, b"%d" % status)
    return True


def find_command(name: str) -> str | None:
    """Return the program or batch file that cmd.exe would start for a name."""
    ends = (variable("PATHEXT") or "").lower().split(";")
    ends = [end for end in ends if end in _COMMANDS] or [*_COMMANDS]
    folders = [] if variable("NoDefaultCurrentDirectoryInExePath") else ["."]
    folders += filter(None, (variable("PATH") or "").replace('"', "").split(";"))
    stems = [name] if split(name)[0] else [f"{folder}/{name}" for folder in folders]
    own = [""] * name.lower().endswith(_COMMANDS)
    paths = (stem + end for stem in stems for end in own + ends)
    return next((_full_path(path) for path in paths if os.path.isfile(path)), None)


def become(command: list[str]) -> NoReturn:
    """Nothing replaces a process here, so this one waits for the command. Raises OSError."""
    found = [find_command(command[0]) or command[0], *command[1:]]
    try:
        if found[0].lower().endswith(_BATCH_FILES):
            shell = f"{variable('SYSTEMROOT')}\\System32\\cmd.exe"
            child = _system.start_child(shell, f'cmd /d /e:on /v:off /c "{_batch_line(found)}"')
        else:
            child = start_child(found, command[0])
    except OSError as error:  # Windows's message has a blank for the name.
        raise OSError(error.errno, (error.strerror or "").replace("%1", "it")) from None
    release_inheritance()
    exit_now(pass_on(wait_for(child)))


def _batch_line(command: Sequence[str]) -> str:
    """Return what makes cmd.exe run a batch file, and take nothing in the words for an order."""
    if any("\n" in word or "\r" in word for word in command):
        raise OSError(0, "a batch file cannot be given an argument with a line break")
    words = (
        word if word and all(c.isalnum() or c in _PLAIN for c in word) else _quoted(word, '""')
        for word in [command[0].replace("/", "\\"), *command[1:]]
    )
    # Nothing escapes a % in quotes. With this, which expands to nothing, it begins no variable.
    return " ".join(words).replace("%", "%%cd:~,%")
