"""What is the same on every system, and needs nothing of `linux` or `windows`."""

from __future__ import annotations

import builtins
import errno
import os
import sys

from nvtxauto._native import _system

TYPE_CHECKING = False
if TYPE_CHECKING:
    import os as core
    import signal
    from collections.abc import Callable, Iterable, Iterator
    from types import FrameType
    from typing import Any, ParamSpec, TypeVar

    _Arguments = ParamSpec("_Arguments")
    _Result = TypeVar("_Result")
else:
    import _signal as signal

    core = __import__(os.name)  # the built-in module behind `os`

# A function takes its built-ins from its module's `__builtins__`. Modules that open or close a
# capture set theirs to this copy, so that a mock of `len` or `isinstance` never hears from them.
UNPATCHED: Any = dict(vars(builtins))
__builtins__ = UNPATCHED

EXISTS, MISSING, BUSY, _INVALID = errno.EEXIST, errno.ENOENT, errno.EBUSY, errno.EINVAL
NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_ENCODING, _ERRORS = sys.getfilesystemencoding(), sys.getfilesystemencodeerrors()
_KIND_BITS, _FOLDER, _FILE = 0o170000, 0o040000, 0o100000
_BINARY = getattr(core, "O_BINARY", 0)


class Failure(OSError):
    """A call of ours failed.

    Code inside the program catches this and never OSError, because the program's signal handlers
    run at any line, and the TimeoutError that one raises is an OSError too.
    """


def bound(function: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
    """Return a C function in a form that raises Failure for its own errors."""

    def call(*arguments: _Arguments.args, **keywords: _Arguments.kwargs) -> _Result:
        try:
            return function(*arguments, **keywords)
        except OSError as error:
            if error.__traceback__ and error.__traceback__.tb_next:
                raise  # from Python code that ran meanwhile
            raise Failure(error.errno, error.strerror or str(error), error.filename) from None

    return call


def _on_paths(function: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
    """Like `bound`, for a function that takes paths. Text that is no path is a Failure too."""
    plain: Callable[..., _Result] = bound(function)

    def call(*arguments: _Arguments.args, **keywords: _Arguments.kwargs) -> _Result:
        try:
            return plain(*map(openable, arguments), **keywords)
        except ValueError as error:
            if is_from_signal_handler(error):
                raise
            raise Failure(_INVALID, "that is not a valid file name") from None

    return call


def attempt(function: Callable[..., _Result], *arguments: object) -> _Result | None:
    """Make a call whose failure needs no explanation, and gives None."""
    try:
        return function(*arguments)
    except Failure:
        return None


def succeeds(function: Callable[..., object], *arguments: object) -> bool:
    return attempt(lambda: [function(*arguments)]) is not None


pid, now_ns, nap, exit_now = bound(core.getpid), _system.now_ns, _system.nap, core._exit
openable = _system.openable
names_in, link = _on_paths(core.listdir), _on_paths(core.link)
remove, remove_folder = _on_paths(core.unlink), _on_paths(core.rmdir)
_replace = _on_paths(core.replace)
read, write, close = bound(core.read), bound(core.write), bound(core.close)
_open, _chmod, _mkdir = _on_paths(core.open), _on_paths(core.chmod), _on_paths(core.mkdir)
_stat, _lstat, _readlink = _on_paths(core.stat), _on_paths(core.lstat), _on_paths(core.readlink)
_urandom, _fspath, _handler_of = bound(core.urandom), bound(core.fspath), bound(signal.getsignal)
_signals = bound(signal.valid_signals)
_NEW_FILE = core.O_WRONLY | core.O_CREAT | core.O_EXCL
_APPEND = core.O_WRONLY | core.O_APPEND | _BINARY
_AS_IT_IS = getattr(core, "O_NOFOLLOW", 0) | getattr(core, "O_NONBLOCK", 0) | _BINARY
compile_program = _system.compile_program
listen, accept, connect = bound(_system.listen), bound(_system.accept), bound(_system.connect)
send, receive = bound(_system.send), bound(_system.receive)
connection_identity = _system.connection_identity
start_listener, stop_listener, ring = _system.start_listener, _system.stop_listener, _system.ring
listener_before_fork, listener_after_fork = (
    _system.listener_before_fork,
    _system.listener_after_fork,
)
watch_connection = _system.watch_connection
follow_fork, has_followed_fork = _system.follow_fork, _system.has_followed_fork


def encode(text: str) -> bytes:
    return text.encode(_ENCODING, _ERRORS)


def decode(text: Any) -> str:
    """Take whatever the system takes for a string: also bytes, or a path."""
    plain = _fspath(text)
    return plain.decode(_ENCODING, _ERRORS) if type(plain) is bytes else f"{plain}"


def random_word() -> str:
    """In some builds of Python, `os.urandom` opens a device, which the program may prevent."""
    return (_system.random_bytes() or _urandom(8)).hex()


def write_error(text: str) -> None:
    """Write to descriptor 2, whatever became of `sys.stderr`. It neither fails nor signals."""
    _system.write_error(text.encode(errors="backslashreplace"))


def module_globals(module: str) -> dict[str, Any]:
    """Look into a module that the program has loaded, without calling a mock in its place."""
    found = sys.modules.get(module)
    return vars(found) if type(found) is type(sys) else {}


def module_global(module: str, name: str) -> object:
    return module_globals(module).get(name)


def is_from_signal_handler(error: BaseException) -> bool:
    """Tell whether one of the program's signal handlers raised `error` in the middle of a call."""
    handlers = [_handler_of(number) for number in _signals()]
    codes = [getattr(handler, "__code__", None) for handler in handlers]
    caller: FrameType | None = None
    entry = error.__traceback__
    while entry:
        frame, entry = entry.tb_frame, entry.tb_next
        # A handler may have replaced itself by now. It is still known by its argument: the frame
        # that it interrupted.
        values = list(frame.f_locals.values())
        values += [item for value in values if type(value) is tuple for item in value[:3]]
        if frame.f_code in codes or (caller and any(value is caller for value in values)):
            return True
        caller = frame
    return False


def watch_calls(
    function: object,
    before: Callable[..., object] | None = None,
    after: Callable[..., object] | None = None,
) -> None:
    """Call back with the arguments of a built-in's calls. `after` gets the result first."""

    def call_back(callback: Callable[..., object], *arguments: object) -> None:
        try:
            callback(*arguments)
        except Exception as error:  # The arguments may be anything, and the call must go on.
            if is_from_signal_handler(error):
                raise

    _system.watch_calls(
        function,
        (lambda given, _: call_back(before, *given)) if before else None,
        (lambda given, result: call_back(after, result, *given)) if after else None,
    )


def plain_word(given: Any) -> str:
    """Like `decode`, but it runs no method of the program's. Its own kinds of path give "?"."""
    kind = type(given)
    if issubclass(kind, str):
        return "".join([given])
    if issubclass(kind, bytes):
        return decode(b"".join([given]))
    return decode(given) if kind.__module__.partition(".")[0] == "pathlib" else "?"


def die_at_interrupt() -> None:
    """For a worker: Ctrl-C ends it without a traceback."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


# Files


def identity(path: str) -> tuple[int, int] | None:
    """Return what tells a file from all others, if there is one."""
    status = attempt(_stat, path)
    return status and (status.st_dev, status.st_ino)


def kind_of(path: str) -> str | None:
    """Return "file", "folder" or "other", or None if there is nothing. Links are followed."""
    status = attempt(_stat, path)
    return status and {_FILE: "file", _FOLDER: "folder"}.get(status.st_mode & _KIND_BITS, "other")


def is_taken(path: str) -> bool:
    """Tell whether a name is in use, if only by a broken link."""
    return succeeds(_lstat, path)


def is_missing(path: str) -> bool:
    """Unlike `is_taken`, this does not take what we may not look at for absent."""
    try:
        _lstat(path)
    except Failure as error:
        return error.errno == MISSING
    return False


def link_target(path: str) -> str | None:
    return attempt(_readlink, path)


def is_locked(path: str) -> bool:
    return _system.is_locked(encode(path))


def _let_owner_in(path: str, bits: int) -> None:
    """The program's umask is meant for its own files, and may shut even their owner out."""
    if (mode := _stat(path).st_mode) & bits != bits:
        succeeds(_chmod, path, mode & 0o7777 | bits)


def make_file(path: str) -> None:
    close(_open(path, _NEW_FILE, 0o666))
    _let_owner_in(path, 0o600)


def make_folder(path: str, mode: int = 0o777) -> None:
    _mkdir(path, mode)
    _let_owner_in(path, 0o700)


def pieces_of(path: str, size: int = 1 << 18) -> Iterator[bytes]:
    file = _open(path, _BINARY)
    try:
        while data := read(file, size):
            yield data
    finally:
        close(file)


def contents_of(path: str) -> bytes | None:
    return attempt(b"".join, pieces_of(path))


def start_of_file(path: str) -> bytes | None:
    """For a file that another user may have made: it follows no link, and waits for no pipe."""
    if (file := attempt(_open, path, _AS_IT_IS)) is None:
        return None
    try:
        return attempt(read, file, 4096)
    finally:
        close(file)


def append(path: str, pieces: Iterable[bytes]) -> None:
    """Add to a file, which is made if need be."""
    if not is_taken(path):
        make_file(path)
    file = _open(path, _APPEND)
    try:
        for data in pieces:
            while data:
                data = data[write(file, data) :]
    finally:
        close(file)


def copy(source: str, target: str) -> None:
    make_file(target)
    append(target, pieces_of(source))
