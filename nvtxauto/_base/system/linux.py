"""Linux."""

from __future__ import annotations

import os
import sys

assert sys.platform == "linux"

import posix

from nvtxauto._base.system.common import (
    UNPATCHED,
    _replace,
    attempt,
    bound,
    close,
    contents_of,
    decode,
    encode,
    is_from_signal_handler,
    is_taken,
    kind_of,
    link_target,
    names_in,
    pid,
    plain_word,
    remove,
    remove_folder,
    succeeds,
    watch_calls,
)
from nvtxauto._native import _system

TYPE_CHECKING = False
if TYPE_CHECKING:
    import signal
    from collections.abc import Callable, Mapping, Sequence
    from types import FrameType
    from typing import Any
else:
    import _signal as signal

__builtins__ = UNPATCHED

HOST = os.uname().nodename
TEMPORARY_FOLDERS = ("/tmp", "/var/tmp")
TEMPORARY_VARIABLE = "TMPDIR"
PATH_SEPARATOR = ":"
SHELL_ESCAPE = "\\"
MOST_WORKERS = sys.maxsize
CAN_FORK = True
OR_SIZE_LIMIT = ", or the process has a limit on the size of files (ulimit -f)"
NSYS_MAY_BATCH = posix.uname().machine == "x86_64"
CUDA_DRIVER, NSYS_LIBRARY = "libcuda.so.1", "libToolsInjection64.so"
_VARIABLES = posix.environ  # what os.environ wraps
_FOLDER_ITSELF = posix.O_RDONLY | posix.O_DIRECTORY | posix.O_NOFOLLOW

current_folder, _open, _access = bound(posix.getcwd), bound(posix.open), bound(posix.access)
_putenv, _unsetenv = bound(posix.putenv), bound(posix.unsetenv)
_waitpid, _spawn = bound(posix.waitpid), bound(_system.spawn)
_at_fork, _pipe = posix.register_at_fork, bound(posix.pipe)
is_alive, begin_relay = _system.is_alive, _system.begin_relay
release_inheritance, pass_on = _system.release_inheritance, _system.pass_on
own_user = bound(posix.geteuid)
disconnect = close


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


def has_gpu() -> bool:
    """Tell without initialising a driver: these are the devices of NVIDIA, AMD and WSL."""
    return any(map(is_taken, ("/dev/nvidiactl", "/dev/kfd", "/dev/dxg")))


def driver_advertises_tool() -> bool:
    """Tell whether one of the files exists by which a tool asks NVTX to load the CUDA driver."""
    runtime = variable("XDG_RUNTIME_DIR")
    own = "/run/nvidia/nvtx/user.0" if own_user() == 0 else runtime and f"{runtime}/nvidia/nvtx"
    return any(place and kind_of(f"{place}/nvtx-cuda.yaml") for place in ("/run/nvidia/nvtx", own))


# Files


def plain_path(path: str) -> str:
    return path


def legal_name(name: str) -> str:
    return name


def obstacle_to_writing(path: str) -> str | None:
    """Whatever could stand in the way here is named by the call that fails."""
    return None


rename = _replace


def narrow_path(path: str) -> bytes:
    """Return a path for another library's `fopen`. Where it cannot be given so, raise Error."""
    return encode(path)


def is_writable(folder: str) -> bool:
    return _access(folder, 3, effective_ids=True)  # write and search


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
        elif links < 40 and (target := link_target(f"{done}/{name}")):
            links += 1
            done, names = "" if target.startswith("/") else done, target.split("/") + names
        elif name not in ("", "."):
            done += f"/{name}"
    return done or "/"


remove_in_use = remove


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


def shell_word(word: str) -> str:
    """Return a word as it is typed. shlex is not used: the program may have no imports left."""
    if word and all(c.isascii() and (c.isalnum() or c in "@%+=:,./-_") for c in word):
        return word
    return "'" + word.replace("'", "'\"'\"'") + "'"


def _began_as_fork() -> bool:
    """The kernel knows, also of a fork from before this import: its flag is PF_FORKNOEXEC."""
    fields = (contents_of("/proc/self/stat") or b"").rpartition(b")")[2].split()
    return bool(fields[6:] and int(fields[6]) & 0x40)


_unforked_pid = 0 if _began_as_fork() else pid()


def held_since_ns(process: int) -> int:
    """Linux goes through all other ids before it gives one out again."""
    return 0


def is_forked() -> bool:
    """Tell whether the program forked this process, with no exec since."""
    return pid() != _unforked_pid


def spawn_detached(command: Sequence[str], environment: Mapping[str, str], listener: int) -> int:
    """Start a process that is no child of this one, with stderr and `listener`, for `reap`."""
    pairs = [f"{name}={value}" for name, value in environment.items()]
    return _spawn(tuple(map(encode, command)), tuple(map(encode, pairs)), listener)


def reap(detached: int, is_daemon: bool) -> None:
    """The first process of a container inherits it as a child. A daemon is a fork of it."""
    succeeds(_waitpid, detached, 0)


def handle_spare_signal(handler: Callable[[int, FrameType | None], object]) -> int:
    """Return its number, or 0 off the main thread, where Python takes no handler."""
    try:
        signal.signal(signal.SIGRTMAX - 2, handler)
    except ValueError as error:
        if is_from_signal_handler(error):
            raise
        return 0
    return signal.SIGRTMAX - 2


def at_fork(**handlers: Callable[[], object]) -> None:
    """Like `os.register_at_fork`, but the program's signal handlers do not run inside these.

    Until those for the child have run, it has its parent's locks, connections and captures. So
    every way into our code that uses these begins with `follow_fork`.
    """
    if in_child := handlers.pop("after_in_child", None):
        _system.add_child_handler(in_child)
        handlers["after_in_child"] = _system.follow_fork
    _at_fork(**{when: _system.shield_fork_handler(each) for when, each in handlers.items()})


def replace_exit(function: Any) -> None:
    os._exit = posix._exit = function


def launchers(stand_in: int) -> list[int]:
    """No process only waits for this Python: what starts one here becomes it."""
    return []


def script_places(script: str) -> tuple[str, str]:
    """Return what Python makes of a script's name: its `__file__`, and the head of `sys.path`."""
    if script == "-":
        return script, ""
    path = script if os.path.isabs(script) else os.path.join(os.getcwd(), script)
    return path, os.path.dirname(os.path.realpath(path))


def watch_variables(on_set: Callable[[str, str], object]) -> None:
    """Call back with each variable that the program sets, before `variable` knows its value."""
    watch_calls(
        posix.putenv, after=lambda _, name, value: on_set(plain_word(name), plain_word(value))
    )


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
        environment = {name: plain_word(given[key]) for name, key in keys.items() if key in given}
        folder = real_path("." if folder is None else plain_word(folder))
        started(child, [*map(plain_word, paths)], [*map(plain_word, words)], environment, folder)

    def on_path(name: Any) -> list[str]:
        folders = [] if "/" in plain_word(name) else (variable("PATH") or "").split(":")
        return [f"{folder}/{plain_word(name)}" for folder in folders] or [name]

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


def branch() -> tuple[int, int]:
    """Get a child to this point of the code. It dies when this process does.

    Returns its id and the writing end of a pipe, and in a forked child 0 and the reading end.
    Signals wait here for `begin_relay`.
    """
    global _unforked_pid
    parent, (reading, writing) = posix.getpid(), _pipe()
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
    close(reading if child else writing)
    return child, writing if child else reading


def branch_keeps_caller() -> bool:
    """Tell whether a child of `branch` has all that has been done on the way to our `main`."""
    return True


def is_new_branch() -> bool:
    """Tell whether this is a child of `branch` that has yet to get to that call."""
    return False


def prepare_daemon() -> None:
    """A fork needs no preparation."""
