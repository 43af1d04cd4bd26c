"""Windows."""

from __future__ import annotations

import os
import sys

assert sys.platform == "win32"

import _winapi
import msvcrt
import nt

from nvtxauto._base.errors import Error
from nvtxauto._base.system.common import (
    BUSY,
    UNPATCHED,
    Failure,
    _replace,
    attempt,
    bound,
    close,
    encode,
    exit_now,
    identity,
    kind_of,
    link_target,
    names_in,
    nap,
    openable,
    pid,
    plain_word,
    read,
    remove,
    remove_folder,
    succeeds,
    watch_calls,
    write,
)
from nvtxauto._native import _system

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Mapping, Sequence
    from typing import Any

__builtins__ = UNPATCHED

HOST = _system.host_name()
TEMPORARY_FOLDERS: tuple[str, ...] = ()
PATH_SEPARATOR = ";"
SHELL_ESCAPE = ""  # A backslash is part of a path.
MOST_WORKERS = 61  # in a pool of processes
CAN_FORK = False
OR_SIZE_LIMIT = ""  # why else a write may fail
NSYS_MAY_BATCH = False  # Nobody has seen it keep a batch.
CUDA_DRIVER, NSYS_LIBRARY = "nvcuda.dll", "ToolsInjection64.dll"
# What `os.environ` wraps, unless the program has replaced that. The names are in capitals.
_VARIABLES: dict[str, str] = getattr(os.environ, "_data", os.environ)  # type: ignore[arg-type]
TEMPORARY_VARIABLE = "TMPDIR" if _VARIABLES.get("TMPDIR") else "TEMP"
_NOT_IN_NAMES = {*'<>:"|?*/\\', *map(chr, range(32))}
_DEVICES = {"CON", "PRN", "AUX", "NUL", *(p + n for p in ("COM", "LPT") for n in "0123456789¹²³")}
_IS_OPEN = "another program, such as Excel or Nsight Systems, has it open"
# A venv's python.exe only starts the real one, and tells it of the venv in this variable.
_PYTHON, _VENV = sys.executable, "__PYVENV_LAUNCHER__"
_REAL_PYTHON: str = getattr(sys, "_base_executable", _PYTHON)
_BRANCH, WAITER = "NVTXAUTO_BRANCH", "NVTXAUTO_WAITER"  # hold handles, for `_handed`
_OWN_SCRIPTS = ("/nvtxauto/__main__.py", "/nvtxauto.exe/__main__.py", "/nvtxauto-script.py")
_EXIT_MS = 5000  # for a process that has finished its work
_to_waiter: list[int] = []

_putenv, _unsetenv = bound(nt.putenv), bound(nt.unsetenv)
_remove_in_use = bound(_system.remove_in_use)
_full_path: Callable[[str], str] = bound(vars(nt)["_getfullpathname"])
_final_path: Callable[[str], str] = bound(vars(nt)["_getfinalpathname"])
is_alive, begin_relay = _system.is_alive, _system.begin_relay
_wait, _close_handle = bound(_winapi.WaitForSingleObject), bound(_winapi.CloseHandle)
_spawn = bound(_system.spawn)
disconnect = _system.disconnect


def variable(name: str) -> str | None:
    return _VARIABLES.get(name.upper())


def set_variable(name: str, value: str | None) -> None:
    if value is None:
        _unsetenv(name)
        _VARIABLES.pop(name.upper(), None)
    else:
        _putenv(name, value)
        _VARIABLES[name.upper()] = value


def variables() -> dict[str, str]:
    return dict(_VARIABLES)


def has_gpu() -> bool:
    """Tell without initialising a driver."""
    return kind_of(f"{variable('SYSTEMROOT')}/System32/{CUDA_DRIVER}") == "file"


def driver_advertises_tool() -> bool:
    return False


def own_user() -> int:
    """A run has one user here, and never root."""
    return -1


# Files


def plain_path(path: str) -> str:
    """Return a path with `/` between its names."""
    path = path.replace("\\", "/")
    return f"//{path[8:]}" if path.startswith("//?/UNC/") else path.removeprefix("//?/")


def current_folder() -> str:
    return plain_path(_full_path("."))


def legal_name(name: str) -> str:
    """Return a name that a file can have, if a suffix follows."""
    name = "".join("-" if c in _NOT_IN_NAMES else c for c in name)
    return f"_{name}" if name.partition(".")[0].rstrip().upper() in _DEVICES else name


def obstacle_to_writing(path: str) -> str | None:
    """Return the cause and the remedy, if it is known beforehand that a path cannot be written."""
    full = plain_path(_full_path(path or "."))
    if full.startswith("//./"):
        return "Windows keeps that name for a device. Choose another"
    if not _NOT_IN_NAMES.isdisjoint(full[2:].replace("/", "")):
        return 'Windows allows none of <>:"|?* and no control character in a name. Choose another'
    return f"{_IS_OPEN}. Close it there" if kind_of(path) == "file" and _stays_open(path) else None


def _stays_open(path: str) -> bool:
    """Virus scanners and indexers hold a new file for a moment, so this waits for a second."""
    for _ in range(20):
        if not _system.is_open(encode(path)):
            return False
        nap(50_000_000)
    return True


def rename(source: str, target: str) -> None:
    """Windows neither moves nor replaces a file that is open, and says only that it is denied."""
    if not succeeds(_replace, source, target):
        if _stays_open(source) or _stays_open(target):
            raise Failure(BUSY, _IS_OPEN, target)
        _replace(source, target)


def narrow_path(path: str) -> bytes:
    try:
        return path.encode("mbcs")
    except UnicodeEncodeError:
        raise Error("the output's path has letters beyond the code page: choose another") from None


def is_writable(folder: str) -> bool:
    return kind_of(folder) == "folder" and _system.may_add_files(encode(folder))


def split(path: str) -> tuple[str, str]:
    """Return the folder and the name of a path. A drive or a share is its own folder."""
    path = plain_path(path)
    drive = path[:2] if path[1:2] == ":" else ""
    if path.startswith("//"):
        drive = "/".join(path.split("/")[:4])
    folder, slash, name = path[len(drive) :].rpartition("/")
    return drive + (folder or slash), name


def real_path(path: str) -> str:
    """Return an absolute path without links. Its end need not exist."""
    folder, rest = plain_path(_full_path(path or ".")), ""
    while not (final := attempt(_final_path, openable(folder))):
        parent, name = split(folder)
        if parent == folder:
            break
        folder, rest = parent, f"/{name}{rest}" if name else rest
    found = plain_path(final or folder)
    return found.rstrip("/") + rest if rest else found


def remove_in_use(path: str) -> None:
    """Delete a file of a spool, which the recorder may have open and mapped."""
    _remove_in_use(encode(path))


def remove_tree(path: str) -> None:
    """Delete a folder of ours, as far as that can be done. No link or junction is followed."""
    if not (succeeds(remove, path) or link_target(path)):
        for name in attempt(names_in, path) or []:
            remove_tree(f"{path}/{name}")
        succeeds(remove_folder, path)


# Processes


def shell_word(word: str) -> str:
    """Return a word as it is typed in both cmd and PowerShell.

    No quotes keep `$NAME` and a backtick in both, and then it is written for PowerShell.
    """
    if word and all(c.isascii() and (c.isalnum() or c in "+=:./-_") for c in word):
        return word
    if "`" in word or any(part[:1] not in "/. " for part in word.split("$")[1:]):
        return "'" + word.replace("'", "''") + "'"
    return _quoted(word, '""')


def held_since_ns(process: int) -> int:
    """Return the UTC time from which a live process has had its id, or 0."""
    origin = _system.origin_of(process)
    return origin[1] if origin else 0


def is_forked() -> bool:
    return False


def at_fork(**handlers: Callable[[], object]) -> None:
    """Nothing forks here."""


def handle_spare_signal(handler: Callable[..., object]) -> int:
    """There is none, and no signal that ends a process to pass on with it."""
    return 0


def replace_exit(function: Any) -> None:
    os._exit = nt._exit = function  # type: ignore[attr-defined]


def spawn_detached(command: Sequence[str], environment: Mapping[str, str], listener: int) -> int:
    """Start a `python_command` that has stderr and `listener`, and no Ctrl-C, for `reap`."""
    block = "".join(f"{name}={value}\0" for name, value in sorted(environment.items()))
    return _spawn(_REAL_PYTHON, command_line_of(command), block or "\0", listener)


def reap(detached: int, is_daemon: bool) -> None:
    """Until it has ended, its current folder cannot be deleted."""
    try:
        _wait(detached, 0 if is_daemon else _EXIT_MS)
    finally:
        _close_handle(detached)


def launchers(stand_in: int) -> list[int]:
    """Return the ancestors that only wait for this Python, the nearest first.

    Those are a venv's python.exe, a console script, py.exe, and `stand_in`, which called `become`.
    Without a venv and a `stand_in`, none is looked for.
    """
    is_venv, script = _PYTHON != _REAL_PYTHON, split("".join(sys.argv[:1]))[1].lower()
    names = ["py.exe", script.removesuffix("-script.py").removesuffix(".exe") + ".exe"]
    found = [pid()]
    while (is_venv or stand_in) and found[-1] != stand_in:
        parent = (_system.origin_of(found[-1]) or [0])[0]
        program = (_system.libraries_of(parent) or [""])[0]
        is_launcher = split(program)[1].lower() in names
        is_launcher |= is_venv and identity(program) == identity(_PYTHON)
        if not program or parent in found or not (is_launcher or parent == stand_in):
            break
        found.append(parent)
    return found[1:]


def script_places(script: str) -> tuple[str, str]:
    """Return what Python makes of a script's name: its `__file__`, and the head of `sys.path`."""
    path = _full_path(script or ".")
    return path, os.path.dirname(path)


def watch_variables(on_set: Callable[[str, str], object]) -> None:
    """Call back with each variable that the program sets, before `variable` knows its value."""
    watch_calls(
        nt.putenv, after=lambda _, name, value: on_set(plain_word(name).upper(), plain_word(value))
    )


def watch_commands(
    names: Sequence[str],
    before: Callable[[], object],
    started: Callable[[int, list[str], list[str], dict[str, str], str], object],
) -> Callable[[dict[str, Any]], None]:
    """As on Linux, but a command has one word, its whole line, and mostly no path."""

    def report(child: int, path: Any, line: Any, given: Any = None, folder: Any = None) -> None:
        given = given if type(given) is dict else _VARIABLES
        keys = {plain_word(key).upper(): key for key in given}
        environment = {name: plain_word(given[keys[name]]) for name in names if name in keys}
        folder = real_path("." if folder is None else plain_word(folder))
        started(child, [plain_word(path)] if path else [], [plain_word(line)], environment, folder)

    def report_words(path: Any, words: Any, *rest: Any) -> None:
        report(0, path, " ".join(map(plain_word, words)), *rest)  # as the C library joins them

    for function in nt.execv, nt.execve:
        watch_calls(function, report_words)
    for spawn in nt.spawnv, nt.spawnve:
        watch_calls(spawn, lambda mode, *rest: report_words(*rest))
    watch_calls(nt.system, lambda script: report(0, None, f"cmd /c {plain_word(script)}"))
    watch_calls(
        _winapi.CreateProcess,
        lambda *_: before(),
        lambda child, *given: report(child[2], *given[:2], *given[6:8]),
    )
    return lambda module: None


def command_line_of(words: Sequence[str]) -> str:
    """Return the text that the C library splits into these words."""
    return " ".join(
        word if word and {*word}.isdisjoint(' \t"') else _quoted(word, '\\"') for word in words
    )


def _quoted(word: str, quote: str) -> str:
    """Put a word in quotes, with `quote` for its own. Backslashes count only before a quote."""
    parts = word.split('"')
    doubled = [part + part[len(part.rstrip("\\")) :] for part in parts]
    return f'"{quote.join(doubled)}"'


# The rest is for processes of our own, where nothing is patched.


def cores() -> int:
    return os.cpu_count() or 1


def start_child(command: Sequence[str], name: str = "") -> int:
    """Start a child that dies when this process does, and return its id. Raises OSError.

    The first word is the path of a program, for which the child sees `name`, if there is one. It
    inherits all that this process did, and Ctrl-C is its business from now on.
    """
    program, *arguments = command
    line = command_line_of([name or program, *arguments])
    if program != _PYTHON or _PYTHON == _REAL_PYTHON:
        return _system.start_child(program, line)
    set_variable(_VENV, _PYTHON)
    try:
        return _system.start_child(_REAL_PYTHON, line)
    finally:
        set_variable(_VENV, None)


def wait_for(child: int) -> int:
    """Return its exit status."""
    process = _winapi.OpenProcess(_winapi.SYNCHRONIZE, False, child)
    _winapi.WaitForSingleObject(process, _winapi.INFINITE)
    _winapi.CloseHandle(process)
    return _system.status_of(child) or 0


def pass_on(status: int) -> int:
    """Return all 32 bits of a status in the form that `exit` takes."""
    return status - (status >> 31 << 32)


def branch_keeps_caller() -> bool:
    """A new process cannot have a script that has called our `main`, such as pdb or coverage."""
    frame: Any = sys._getframe()
    while frame:
        if frame.f_globals.get("__name__") != "runpy":
            outermost = frame.f_code.co_filename
        frame = frame.f_back
    return plain_path(f"/{outermost}").lower().endswith(_OWN_SCRIPTS)


def _own_arguments() -> list[str]:
    """Return what makes a Python run this command, and nothing of a script that has called it."""
    if branch_keeps_caller():
        return sys.orig_argv[1:]
    paths = [path for path in sys.path if type(path) is str]
    code = f"import sys; sys.path[:] = {paths!a}; import nvtxauto.cli as c; sys.exit(c.main())"
    return ["-c", code, *sys.argv[1:]]


def _repeat(name: str, *descriptors: int) -> int:
    """Start this process's own command again, and move the descriptors there. See `_handed`."""
    handles = [*map(msvcrt.get_osfhandle, descriptors)]
    for handle in handles:
        os.set_handle_inheritable(handle, True)
    set_variable(name, " ".join(map(str, handles)))
    child = start_child([_PYTHON, *_own_arguments()], sys.orig_argv[0])
    set_variable(name, None)
    for descriptor in descriptors:
        close(descriptor)
    return child


def _handed(name: str) -> list[int]:
    """In the child of `_repeat`, return those descriptors."""
    handles = [*map(int, (variable(name) or "").split())]
    set_variable(name, None)
    for handle in handles:
        os.set_handle_inheritable(handle, False)
    return [msvcrt.open_osfhandle(handle, os.O_NOINHERIT) for handle in handles]


def branch() -> tuple[int, int]:
    """As on Linux, but the child is a new process with the same command, which comes here too.

    If it ends before that, so does this process, with the same status.
    """
    if is_new_branch():
        reading, arrived = _handed(_BRANCH)
        write(arrived, b".")
        close(arrived)
        return 0, reading
    (reading, writing), (arrival, arrived) = os.pipe(), os.pipe()
    child = _repeat(_BRANCH, reading, arrived)
    if not read(arrival, 1):
        exit_now(pass_on(wait_for(child)))
    close(arrival)
    return child, writing


def is_new_branch() -> bool:
    """Tell whether this is a child of `branch` that has yet to get to that call."""
    return variable(_BRANCH) is not None


def prepare_daemon() -> None:
    """Go on in a new process with the same command, which comes here too.

    This one only waits. It is what whoever started it sees end at `become_daemon`.
    """
    if variable(WAITER):
        _to_waiter.extend(_handed(WAITER))
        return
    reading, writing = os.pipe()
    child = _repeat(WAITER, writing)
    set_variable(WAITER, "this")  # for `nvtxauto attach` to see
    release_inheritance()
    if status := read(reading, 16):
        _system.free_children()
    exit_now(pass_on(int(status) if status else wait_for(child)))


def release_inheritance() -> None:
    """Let go of stdin and stdout: the other end of a pipe must notice when the program does."""
    nothing = os.open(os.devnull, os.O_RDWR)
    for stream in {0, 1} - {nothing}:
        os.dup2(nothing, stream)
    if nothing > 2:
        close(nothing)
