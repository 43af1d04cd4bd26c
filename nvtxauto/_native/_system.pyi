"""What `_base/system/` needs in C. The headers in src/support/os/ describe each function."""

import sys
from collections.abc import Callable
from types import CodeType
from typing import Any, TypeVar

_Path = TypeVar("_Path")

def now_ns() -> int: ...
def random_bytes() -> bytes:
    """Return eight, or none if the kernel has none to give."""

def nap(nanoseconds: int, /) -> None: ...
def write_error(data: bytes, /) -> None: ...
def is_locked(path: bytes, /) -> bool: ...
def openable(path: _Path, /) -> _Path:
    """Return a path in a form that `open`, `os` and SQLite take however long it is.

    That is for them alone, and not to be shown or added to. All but text is returned as it is.
    """

def listen(name: str, /) -> int: ...
def accept(listener: int, /) -> tuple[int, int, bool]:
    """Return a connection, its process and whether to trust it, or raise OSError if none waits."""

def connect(name: str, user: int = 0, /) -> tuple[int, int]:
    """Return a connection and its identity."""

def connection_identity(connection: int, /) -> int:
    """Return what tells it from a later one of its number, or 0 if it is no connection.

    Given this, `send` and `receive` raise OSError rather than use another.
    """

def send(connection: int, message: bytes, identity: int = 0, /) -> None:
    """Send a whole message. No signal handler runs meanwhile."""

def receive(connection: int, patience_ns: int = 0, identity: int = 0, /) -> bytes:
    """Wait for a message. A signal handler's exception ends the wait, and loses nothing.

    So does the end of patience, if there is one. The result is empty then.
    """

def start_listener(on_ring: Callable[[], object], on_return: Callable[[], object], /) -> int:
    """Return the listener's id, or 0. The callbacks of the first call stay.

    `on_ring` runs on the listener. `on_return` runs after a fork of the main thread's, for which
    the listener has ended, and must start it again.
    """

def stop_listener() -> None: ...
def listener_before_fork() -> None: ...
def listener_after_fork() -> None: ...
def watch_connection(connection: int, identity: int, /) -> None: ...
def ring(process: int, thread: int, /) -> bool: ...
def compile_program(source: str | bytes, name: str, /) -> CodeType:
    """Like `compile`, whose first call builds the classes of `ast`: a twentieth of our start-up."""

def shield_fork_handler(handler: Callable[[], object], /) -> Callable[[], None]:
    """Signals wait for the handler, and what their handlers raise comes after `os.fork`."""

def add_child_handler(handler: Callable[[], object], /) -> None: ...
def follow_fork() -> None:
    """In a forked child, run those handlers unless they have run, or wait for the thread that does.

    They are shielded in the same way. Inside one of them, this does nothing.
    """

def has_followed_fork() -> bool:
    """Tell whether all those handlers have finished, or there has been no fork."""

def watch_calls(
    function: object,
    before: Callable[[tuple[Any, ...], Any], object] | None,
    after: Callable[[tuple[Any, ...], Any], object] | None,
    /,
) -> None:
    """Call back around each call of a built-in, with its positional arguments and its result.

    It does nothing for any other object, or one that is watched already.
    """

def begin_relay() -> int: ...
def relay(process: int, is_apart: bool, /) -> int: ...
def end_relay() -> None: ...
def status_of(child: int, /) -> int | None:
    """Return a child's exit status, minus the signal that killed it, or None while it lives."""

if sys.platform == "linux":
    def spawn(
        command: tuple[bytes, ...], environment: tuple[bytes, ...], listener: int, /
    ) -> int: ...
    def die_with_parent(parent: int, /) -> None: ...
    def pass_on(status: int, /) -> int:
        """Die of the signal in a negative status, so that a shell sees the same. Else return it."""

    def is_alive(process: int, /) -> bool: ...
    def release_inheritance(kept: int = -1, /) -> None: ...
    def send_inheritance() -> tuple[int, int]: ...
    def be_parent(link: int, command: tuple[bytes, ...], /) -> None: ...
    def news_from_parent(link: int, /) -> int | None:
        """Return the next number from `be_parent`, or None if it is gone."""

else:
    def host_name() -> str: ...
    def may_add_files(folder: bytes, /) -> bool: ...
    def is_open(path: bytes, /) -> bool: ...
    def console_mode(descriptor: int, added: int = 0, /) -> int | None:
        """Return a console's flags after trying to add some, or None for anything else."""

    def code_page_of_pipe(descriptor: int, /) -> int:
        """Return that of this process's console. Or 0, if it has none or this is no pipe."""

    def remove_in_use(path: bytes, /) -> None: ...
    def has_console() -> bool: ...
    def join_console(process: int, /) -> None:
        """Leave this process's console for another's, and heed its Ctrl-C."""

    def set_stream(which: int, handle: int, /) -> None:
        """The counterpart of `_winapi.GetStdHandle`."""

    def start_child(program: str, command_line: str, /) -> int: ...
    def free_children() -> None: ...
    def leave_console() -> None: ...
    def readable(handles: tuple[int, ...], seconds: float, /) -> list[int]:
        """A negative time has no end. A signal handler's exception ends the wait."""

    def receive_some(connection: int, most: int, /) -> bytes:
        """Wait for some bytes. There are none once the other end has closed."""

    def disconnect(connection_or_listener: int, /) -> None: ...
    def spawn(program: str, command_line: str, variables: str, listener: int, /) -> int:
        """Return a handle of the process. Each of its variables ends in a null."""

    def inherited_listener(name: str, /) -> int: ...
    def all_processes() -> list[tuple[int, int]]:
        """Return the id of each, and the id that its parent had."""

    def origin_of(process: int, /) -> tuple[int, int] | None:
        """Return the id that a live process's parent had, and the time of its own birth."""

    def parameters_of(process: int, /) -> tuple[str | None, str | None] | None:
        """Return its command line and its block of variables."""

    def libraries_of(process: int, /) -> list[str] | None: ...
    def process_of_thread(thread: int, /) -> int: ...
    def is_alive(process: int, /) -> bool: ...
