"""Linux."""

from __future__ import annotations

import sys

assert sys.platform == "linux"

import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    import signal
else:
    import _signal as signal  # `signal` would import `enum`.


def prepare_streams() -> None:
    """The locale has chosen their encoding."""


def is_terminal(descriptor: int) -> bool:
    return os.isatty(descriptor)


def takes_escapes(terminal: int) -> bool:
    return True


def garbles_utf8(descriptor: int) -> bool:
    return False


def is_broken_pipe(error: OSError) -> bool:
    return isinstance(error, BrokenPipeError)


def files_named(word: str) -> list[str]:
    """Return the paths that a word of the command line stands for. The shell has seen to that."""
    return [word]


def interrupt_at_termination() -> None:
    """Have SIGTERM act as Ctrl-C, and that as usual even in a background job."""
    for number in signal.SIGINT, signal.SIGTERM:
        signal.signal(number, signal.default_int_handler)
