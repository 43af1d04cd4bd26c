"""The operating system. Only this module and `processes` know which it is, and src/support/os/.

Much of this runs inside the traced program, which may have patched `os` or the built-ins, or
shadowed a standard module. So it imports built-in modules only, and binds their functions now,
inside closures, where tools that search every module's globals do not find them either.
"""

from __future__ import annotations

import builtins
import errno
import os
import posix
import sys

from nvtxauto._base.errors import TraceError
from nvtxauto._native import _system

TYPE_CHECKING = False
if TYPE_CHECKING:
    import signal
    from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
    from types import FrameType
    from typing import Any, NoReturn, ParamSpec, TypeVar

    _Arguments = ParamSpec("_Arguments")
    _Result = TypeVar("_Result")
else:
    import _signal as signal

# A function takes its built-ins from its module's `__builtins__`. Modules that open or close a
# capture set theirs to this copy, so that a mock of `len` or `isinstance` never hears from them.
UNPATCHED: Any = dict(vars(builtins))
__builtins__ = UNPATCHED

HOST = os.uname().nodename
MACHINE = posix.uname().machine
PACKAGE = __file__.rsplit("/", 2)[0]
EXISTS, MISSING = errno.EEXIST, errno.ENOENT
NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
# `os` is frozen, and has no file in some embedded interpreters.
LIBRARY = (getattr(sys.modules["os"], "__file__", None) or "").rpartition("/")[0]
_PYTHON = sys.executable or ""
_ENCODING = sys.getfilesystemencoding()
_VARIABLES = posix.environ  # what os.environ wraps
_KIND_BITS, _FOLDER, _FILE = 0o170000, 0o040000, 0o100000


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


def attempt(function: Callable[..., _Result], *arguments: object) -> _Result | None:
    """Make a call whose failure needs no explanation, and gives None."""
    try:
        return function(*arguments)
    except Failure:
        return None


def succeeds(function: Callable[..., object], *arguments: object) -> bool:
    return attempt(lambda: [function(*arguments)]) is not None


pid, now_ns, nap = bound(posix.getpid), _system.now_ns, _system.nap
current_folder, names_in, link = bound(posix.getcwd), bound(posix.listdir), bound(posix.link)
remove, remove_folder, rename = bound(posix.unlink), bound(posix.rmdir), bound(posix.rename)
read, write, close = bound(posix.read), bound(posix.write), bound(posix.close)
_open, _chmod, _mkdir = bound(posix.open), bound(posix.chmod), bound(posix.mkdir)
_stat, _lstat, _readlink = bound(posix.stat), bound(posix.lstat), bound(posix.readlink)
_access, _urandom, _putenv = bound(posix.access), bound(posix.urandom), bound(posix.putenv)
reap, _handler_of, _spawn = bound(posix.waitpid), bound(signal.getsignal), bound(_system.spawn)
_NEW_FILE = posix.O_WRONLY | posix.O_CREAT | posix.O_EXCL
_FOLDER_ITSELF = posix.O_RDONLY | posix.O_DIRECTORY | posix.O_NOFOLLOW
_APPEND = posix.O_WRONLY | posix.O_APPEND
_at_fork, pipe, _unsetenv = posix.register_at_fork, bound(posix.pipe), bound(posix.unsetenv)
exit_now, is_alive, status_of = posix._exit, _system.is_alive, _system.status_of
begin_relay, relay_signals, end_relay = _system.begin_relay, _system.relay, _system.end_relay
release_inheritance, send_inheritance = _system.release_inheritance, _system.send_inheritance
pass_on, news_from_parent = _system.pass_on, _system.news_from_parent
compile_program, _fspath = _system.compile_program, bound(posix.fspath)
own_user = bound(posix.geteuid)
listen, accept, connect = bound(_system.listen), bound(_system.accept), bound(_system.connect)
send, receive = bound(_system.send), bound(_system.receive)
start_listener, stop_listener, ring = _system.start_listener, _system.stop_listener, _system.ring
listener_before_fork, listener_after_fork = (
    _system.listener_before_fork,
    _system.listener_after_fork,
)
watch_connection = _system.watch_connection


def encode(text: str) -> bytes:
    return text.encode(_ENCODING, "surrogateescape")


def decode(text: Any) -> str:
    """Take whatever the system takes for a string: also bytes, or a path."""
    plain = _fspath(text)
    return plain.decode(_ENCODING, "surrogateescape") if type(plain) is bytes else f"{plain}"


def variable(name: str) -> str | None:
    value = _VARIABLES.get(encode(name))
    return None if value is None else decode(value)


def set_variable(name: str, value: str | None) -> None:
    if value is None:
        _unsetenv(name)
        _VARIABLES.pop(encode(name), None)
    else:
        _putenv(name, value)
        _VARIABLES[encode(name)] = encode(value)


def variables() -> dict[str, str]:
    names = map(decode, list(_VARIABLES))
    return {name: variable(name) or "" for name in names}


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


def has_gpu() -> bool:
    """Tell without initialising a driver: these are the devices of NVIDIA, AMD and WSL."""
    return any(map(is_taken, ("/dev/nvidiactl", "/dev/kfd", "/dev/dxg")))


def driver_advertises_tool() -> bool:
    """Tell whether one of the files exists by which a tool asks NVTX to load the CUDA driver."""
    runtime = variable("XDG_RUNTIME_DIR")
    own = "/run/nvidia/nvtx/user.0" if own_user() == 0 else runtime and f"{runtime}/nvidia/nvtx"
    return any(place and kind_of(f"{place}/nvtx-cuda.yaml") for place in ("/run/nvidia/nvtx", own))


def is_from_signal_handler(error: BaseException) -> bool:
    """Tell whether one of the program's signal handlers raised `error` in the middle of a call."""
    handlers = [_handler_of(number) for number in range(1, signal.NSIG)]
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


# Files


def identity(file: str | int) -> tuple[int, int] | None:
    """Return what tells the file of a path or descriptor from all others, if there is one."""
    status = attempt(_stat, file)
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


def is_writable(folder: str) -> bool:
    return _access(folder, 3, effective_ids=True)  # write and search


def is_locked(path: str) -> bool:
    return _system.is_locked(encode(path))


def split(path: str) -> tuple[str, str]:
    """Return the folder and the name of a path."""
    folder, slash, name = path.rpartition("/")
    return folder or slash, name


def real_path(path: str) -> str:
    """Return an absolute path without links. Its end need not exist."""
    done = "" if path.startswith("/") else current_folder().rstrip("/")
    names, links = path.split("/"), 0
    while names:
        name = names.pop(0)
        if name == "..":
            done = done.rpartition("/")[0]
        elif links < 40 and (target := attempt(_readlink, f"{done}/{name}")):
            links += 1
            done, names = "" if target.startswith("/") else done, target.split("/") + names
        elif name not in ("", "."):
            done += f"/{name}"
    return done or "/"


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


def make_folders(path: str) -> None:
    """Make a folder and its parents, unless another process or an earlier call has."""
    if (parent := split(path.rstrip("/"))[0]) and not kind_of(parent):
        make_folders(parent)
    try:
        make_folder(path)
    except Failure:
        if kind_of(path) != "folder":
            raise


def temporary_folder() -> str:
    """Make a private folder, and return its path."""
    chosen = map(variable, ("TMPDIR", "TEMP", "TMP"))
    for parent in filter(None, [*chosen, "/tmp", "/var/tmp", "."]):
        if succeeds(make_folder, folder := f"{parent}/nvtxauto-{random_word()}", 0o700):
            return real_path(folder)
    raise TraceError("cannot make a temporary folder: set TMPDIR to a writable directory")


def pieces_of(path: str, size: int = 1 << 18) -> Iterator[bytes]:
    file = _open(path, 0)
    try:
        while data := read(file, size):
            yield data
    finally:
        close(file)


def contents_of(path: str) -> bytes | None:
    return attempt(b"".join, pieces_of(path))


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


def remove_tree(path: str, inside: int | None = None) -> None:
    """Delete a folder of ours, as far as that can be done.

    Root may have given it to another user, so no link that appears in it meanwhile is followed.
    """
    if succeeds(lambda: remove(path, dir_fd=inside)):  # a file, or a link
        return
    if (folder := attempt(lambda: _open(path, _FOLDER_ITSELF, dir_fd=inside))) is not None:
        try:
            for name in attempt(names_in, folder) or []:
                remove_tree(name, folder)
        finally:
            close(folder)
    succeeds(lambda: remove_folder(path, dir_fd=inside))


# Processes


def _began_as_fork() -> bool:
    """The kernel knows, also of a fork from before this import: its flag is PF_FORKNOEXEC."""
    fields = (contents_of("/proc/self/stat") or b"").rpartition(b")")[2].split()
    return bool(fields[6:] and int(fields[6]) & 0x40)


_unforked_pid = 0 if _began_as_fork() else pid()


def is_forked() -> bool:
    """Tell whether the program forked this process, with no exec since."""
    return pid() != _unforked_pid


def own_import_path() -> list[str]:
    """Return `sys.path` with the standard library first: the program's folders may shadow it."""
    paths, home = [path for path in sys.path if type(path) is str], split(PACKAGE)[0]
    start = paths.index(LIBRARY) if LIBRARY in paths else 0
    installed = paths[start:] if home in paths[start:] else [*paths[start : start + 1], home]
    return [*installed, *paths[start:], *paths[:start]]


def python_command(module: str, function: str, *arguments: str) -> list[str]:
    """Return a command that calls a function of ours in a fresh interpreter."""
    code = f"import sys; sys.path[:] = {own_import_path()!a}; import nvtxauto.{module} as m"
    flags = ["-SE" if sys.flags.ignore_environment else "-S", "-Wignore"]
    return [_PYTHON, *flags, "-c", f"{code}; m.{function}(*sys.argv[1:])", *arguments]


def spawn_detached(command: Sequence[str], environment: Mapping[str, str], listener: int) -> int:
    """Start a process that is no child of this one, with stderr, and `listener` as descriptor 3."""
    pairs = [f"{name}={value}" for name, value in environment.items()]
    return _spawn(tuple(map(encode, command)), tuple(map(encode, pairs)), listener)


def handle_spare_signal(handler: Callable[[int, FrameType | None], object]) -> int:
    signal.signal(signal.SIGRTMAX - 2, handler)
    return signal.SIGRTMAX - 2


def at_fork(**handlers: Callable[[], object]) -> None:
    """Like `os.register_at_fork`, but the program's signal handlers do not run inside these."""
    _at_fork(**{when: _system.shield_fork_handler(each) for when, each in handlers.items()})


def replace_exit(function: Any) -> None:
    os._exit = posix._exit = function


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


def _word(given: Any) -> str:
    """Like `decode`, but it runs no method of the program's. Its own kinds of path give "?"."""
    kind = type(given)
    if issubclass(kind, str):
        return "".join([given])
    if issubclass(kind, bytes):
        return decode(b"".join([given]))
    return decode(given) if kind.__module__.partition(".")[0] == "pathlib" else "?"


def watch_variables(on_set: Callable[[str, str], object]) -> None:
    """Call back with each variable that the program sets, before `variable` knows its value."""
    watch_calls(posix.putenv, after=lambda _, name, value: on_set(_word(name), _word(value)))


def watch_commands(
    names: Sequence[str],
    before: Callable[[], object],
    started: Callable[[int, list[str], list[str], dict[str, str], str], object],
) -> Callable[[dict[str, Any]], None]:
    """Call back for each command that the program starts.

    `started` gets its id or 0, the paths to try for its program, its words, its variables of those
    `names` and its folder. Returns a function to call with the globals of `_posixsubprocess`.
    """

    def report(child: int, paths: Any, words: Any, given: Any = None, folder: Any = None) -> None:
        if type(given) is list:
            given = dict(pair.split(b"=", 1) for pair in given)
        given = given if type(given) is dict else _VARIABLES
        has_bytes = type(next(iter(given), "")) is bytes
        keys = {name: encode(name) if has_bytes else name for name in names}
        environment = {name: _word(given[key]) for name, key in keys.items() if key in given}
        folder = real_path("." if folder is None else _word(folder))
        started(child, [*map(_word, paths)], [*map(_word, words)], environment, folder)

    def on_path(name: Any) -> list[str]:
        folders = [] if "/" in _word(name) else (variable("PATH") or "").split(":")
        return [f"{folder}/{_word(name)}" for folder in folders] or [name]

    for function in posix.execv, posix.execve:
        watch_calls(function, lambda path, *rest: report(0, [path], *rest))
    watch_calls(posix.system, lambda script: report(0, ["/bin/sh"], ["sh", "-c", script]))
    watch_calls(posix.posix_spawn, after=lambda child, path, *rest: report(child, [path], *rest))
    watch_calls(
        posix.posix_spawnp, after=lambda child, name, *rest: report(child, on_path(name), *rest)
    )
    return lambda module: watch_calls(
        module.get("fork_exec"),
        lambda *_: before(),
        lambda child, *given: report(child, given[1], given[0], given[5], given[4]),
    )


# The rest is for processes of our own, where nothing is patched.


def cores() -> int:
    return len(posix.sched_getaffinity(0))


def die_at_interrupt() -> None:
    """For a worker: Ctrl-C ends it without a traceback."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


def fork_child() -> int:
    """Fork a child that dies when this process does. Signals wait here for `begin_relay`."""
    global _unforked_pid
    parent = posix.getpid()
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    on_child = signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # If ignored, there is no status.
    child = posix.fork()
    if child == 0:
        _unforked_pid = pid()  # The program only begins here.
        _system.die_with_parent(parent)
        for name in "LISTEN_PID", "WATCHDOG_PID":  # by which systemd addresses the program
            if variable(name) == str(parent):
                set_variable(name, str(pid()))
        if on_child is not None:
            signal.signal(signal.SIGCHLD, on_child)
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
    return child


def fork_daemon() -> bool:
    """Fork. Returns True in the child, which has left the terminal and stderr."""
    if posix.fork():
        return False
    posix.setsid()
    for number in signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT:
        signal.signal(number, signal.SIG_DFL)
    posix.dup2(0, 2)  # /dev/null, since `release_inheritance`
    return True


def become(command: list[str]) -> NoReturn:
    """Replace this process with a command. Raises OSError."""
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    os.execvp(command[0], command)


def be_parent(link: str, temporary_folder: str, *command: str) -> None:
    """What nsys starts for `--nsys`. It takes back what was changed in the environment for nsys."""
    # nsys appends to an unset path too, and an empty entry means the current directory.
    if (libraries := variable("LD_LIBRARY_PATH") or "").startswith(":"):
        set_variable("LD_LIBRARY_PATH", libraries[1:])
    set_variable("TMPDIR", temporary_folder or None)
    _system.be_parent(int(link), tuple(map(encode, command)))


def interrupt_at_termination() -> None:
    """Have SIGTERM act as Ctrl-C, and that as usual even in a background job."""
    for number in signal.SIGINT, signal.SIGTERM:
        signal.signal(number, signal.default_int_handler)


def readable(descriptors: Iterable[int], seconds: float | None = None) -> list[int]:
    """Wait until some of the descriptors have data, or have been closed at the other end."""
    import select

    waiter = select.poll()
    for descriptor in descriptors:
        waiter.register(descriptor, select.POLLIN)
    return [ready for ready, _ in waiter.poll(seconds and seconds * 1000)]
