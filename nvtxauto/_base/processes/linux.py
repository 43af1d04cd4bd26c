"""Linux: the accounts in /proc."""

from __future__ import annotations

import sys

assert sys.platform == "linux"

import os

from nvtxauto._base.channel import ADDRESS_PREFIX
from nvtxauto._base.system import (
    attempt,
    bound,
    contents_of,
    decode,
    identity,
    is_taken,
    link_target,
    names_in,
    own_user,
    pieces_of,
    split,
    succeeds,
)

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator

LISTING_COMMAND = "`ps` or `pgrep -f`"
HOW_TO_DEBUG = "Attach as root, with CAP_SYS_PTRACE, or set kernel.yama.ptrace_scope to 0"
# For a script that runs where nvtxauto is not loaded. `probe` raises OSError unless a process is
# there: PermissionError if it is another user's.
PROBE_SOURCE = """\
from os import kill, register_at_fork
def probe(process): kill(process, 0)
"""
_SHELLS = ("sh", "bash", "dash")
_SPACES = ("pid", "net")
_LISTENING = b"00010000"  # the flags of such a socket


def name_of(program: str) -> str:
    """Return what a program is called, from its path."""
    return split(program)[1]


def words_started(programs: list[str], words: list[str], folder: str) -> list[str]:
    """Return the command that runs, from what `system.watch_commands` has reported."""
    paths = (os.path.join(folder, program) for program in programs)
    if not (program := next(filter(os.path.isfile, paths), None)):
        return []
    start = attempt(next, pieces_of(program, 256), b"") or b""
    interpreter = decode(start[2:].partition(b"\n")[0]).split() if start[:2] == b"#!" else []
    return [*interpreter, program, *words[1:]]


def first_in_shell(words: list[str]) -> list[str] | None:
    """Return the words of a shell's script, which begin with its first command, or None."""
    if not (name_of(words[0]) in _SHELLS and words[1:2] == ["-c"] and words[2:]):
        return None
    import shlex

    try:
        return shlex.split(words[2])
    except ValueError:
        return []


def reserve(process: int) -> None:
    """Keep a process's id from being used again. Here that is rare, and cannot be prevented."""


def command_of(process: int) -> list[bytes]:
    return _account_of(process, "cmdline").split(b"\0")


def _account_of(process: int, subject: str) -> bytes:
    return contents_of(f"/proc/{process}/{subject}") or b""


def _status_of(process: int, field: bytes) -> list[bytes]:
    """Return the words of a line in the kernel's account of a process, or none if it is gone."""
    text = _account_of(process, "status")
    return text.partition(b"\n%b:" % field)[2].partition(b"\n")[0].split()


def parent_of(process: int) -> int:
    """Return 0 if it has none, or is gone."""
    return next(map(int, _status_of(process, b"PPid")), 0)


def child_lister() -> Callable[[int], list[int]]:
    """Return a function that gives the children of a process, for one walk through a family."""
    if is_taken("/proc/thread-self/children"):
        return _children_of
    children: dict[int, list[int]] = {}  # The kernel was built without those lists.
    for each in map(int, filter(str.isdecimal, attempt(names_in, "/proc") or [])):
        children.setdefault(parent_of(each), []).append(each)
    return lambda process: children.pop(process, [])


def _children_of(process: int) -> list[int]:
    threads = attempt(names_in, f"/proc/{process}/task") or []
    lists = (_account_of(process, f"task/{thread}/children") for thread in threads)
    return [int(child) for children in lists for child in children.split()]


def variables_of(process: int) -> dict[str, str] | None:
    """Return the variables that a process was started with, if they can be read."""
    if (text := contents_of(f"/proc/{process}/environ")) is None:
        return None
    return dict(pair.split("=", 1) for pair in decode(text).split("\0") if "=" in pair)


def user_of(process: int) -> int | None:
    """Return the effective user id, or None if the process is gone."""
    return next(map(int, _status_of(process, b"Uid")[1:]), None)


def give(path: str, process: int) -> None:
    """Let root's file or folder be used by a process of another user."""
    if own_user() == 0 and (user := user_of(process)):
        succeeds(bound(os.lchown), path, user, -1)


def process_of(thread: int) -> int:
    """Thread ids and process ids are of one kind. Return 0 if there is none such."""
    return next(map(int, _status_of(thread, b"Tgid")), 0)


def program_of(process: int) -> str:
    return link_target(f"/proc/{process}/exe") or ""


def is_python(process: int) -> bool:
    """Tell by the name of its program, or of a library that it has loaded."""
    if split(program_of(process))[1].startswith("python"):
        return True
    return b"/libpython3" in _account_of(process, "maps")


# For `nvtxauto attach`


def behind_launchers(process: int) -> int:
    """A launcher becomes its program here."""
    return process


def why_out_of_reach(process: int) -> str | None:
    """Return the rest of a sentence about the process, with a remedy."""
    if own_user() not in (0, user := user_of(process)):
        return f"belongs to another user ({user}): attach as them, or as root"
    pairs = ((identity(f"/proc/{process}/ns/{k}"), identity(f"/proc/self/ns/{k}")) for k in _SPACES)
    if any(theirs not in (None, own) for theirs, own in pairs):
        return "runs in a container: run `nvtxauto attach` inside that"
    if _status_of(process, b"State")[:1] in ([b"T"], [b"t"]):
        return f"is stopped: continue it first, with `kill -CONT {process}`"
    return None


def supervisors_near(process: int, ancestors: list[int]) -> Iterator[tuple[str, bool]]:
    """Yield addresses that may be of the process's run, each with whether that is almost sure."""
    has_us = b"/nvtxauto/_native/_hook." in _account_of(process, "maps")
    listeners = _listeners_near(process)
    for holder in process, *ancestors:
        files = _files_of(holder) if listeners else set()
        for address in [name for name, listener in listeners.items() if listener in files]:
            del listeners[address]
            yield address, holder == process or has_us
    # The supervisor is no ancestor of a daemon, or of what nsys has started.
    for address in listeners if has_us else ():
        yield address, False


def _listeners_near(process: int) -> dict[str, str]:
    """Return those of our addresses that a process could connect to, each with its listener."""
    rows = (row.split() for row in _account_of(process, "net/unix").splitlines())
    return {
        row[7][1:].decode(errors="replace"): f"socket:[{int(row[6])}]"
        for row in rows
        if row[7:] and row[7].startswith(f"@{ADDRESS_PREFIX}".encode()) and row[3] == _LISTENING
    }


def _files_of(process: int) -> set[str | None]:
    """Return what its descriptors stand for, as far as we may know."""
    folder = f"/proc/{process}/fd"
    return {link_target(f"{folder}/{name}") for name in attempt(names_in, folder) or []}
