"""Windows."""

from __future__ import annotations

import sys

assert sys.platform == "win32"

import errno
import os

from nvtxauto._base.system import Failure, plain_path, variable
from nvtxauto._native import _system

TYPE_CHECKING = False
if TYPE_CHECKING:
    import signal
else:
    import _signal as signal  # `signal` would import `enum`.

_ESCAPES = 1 | 4  # a console's flags for processed output and for terminal sequences
_UTF8 = 65001


def prepare_streams() -> None:
    """For a process of our own: a console takes colours, and all else gets the bytes of Linux."""
    encoding = None if variable("PYTHONIOENCODING") else "utf-8"
    for descriptor, stream in (1, sys.stdout), (2, sys.stderr):
        is_console = _system.console_mode(descriptor, _ESCAPES) is not None
        if not is_console and (reconfigure := getattr(stream, "reconfigure", None)):
            reconfigure(encoding=encoding, errors=stream.errors, newline="\n")


def is_terminal(descriptor: int) -> bool:
    """Unlike `isatty`, this does not take NUL for one."""
    return _system.console_mode(descriptor) is not None


def takes_escapes(terminal: int) -> bool:
    return (_system.console_mode(terminal) or 0) & _ESCAPES == _ESCAPES


def garbles_utf8(descriptor: int) -> bool:
    """`more` and PowerShell, with its `>` too, read a pipe in the code page of the console."""
    is_chosen = variable("PYTHONIOENCODING")
    return not is_chosen and _system.code_page_of_pipe(descriptor) not in (0, _UTF8)


def is_broken_pipe(error: OSError) -> bool:
    """The C library says that an argument is invalid where a pipe's reader has left."""
    is_invalid = error.errno == errno.EINVAL and not (error.filename or error.winerror)
    return (is_invalid and type(error) is not Failure) or isinstance(error, BrokenPipeError)


def files_named(word: str) -> list[str]:
    """Return the paths that a word of the command line stands for. No shell here expands it."""
    path = plain_path(os.path.expanduser(word))
    if "*" not in path and "?" not in path:
        return [path]
    from glob import glob

    return sorted(map(plain_path, glob(path.replace("[", "[[]")))) or [path]


def interrupt_at_termination() -> None:
    """Have Ctrl-Break act as Ctrl-C: it is all that can be sent to one program of a console."""
    for number in signal.SIGINT, signal.SIGBREAK:
        signal.signal(number, signal.default_int_handler)
