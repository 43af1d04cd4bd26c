"""Linux: the accounts in /proc."""

from __future__ import annotations

import sys

assert sys.platform == "linux"

from os import lchown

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
    split,
    succeeds,
)

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

_SPACES = ("pid", "net")
_LISTENING = b"00010000"  # the flags of such a socket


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
        succeeds(bound(lchown), path, user, -1)


def is_stopped(process: int) -> bool:
    return _status_of(process, b"State")[:1] in ([b"T"], [b"t"])


def process_of(thread: int) -> int:
    """Thread ids and process ids are of one kind. Return 0 if there is none such."""
    return next(map(int, _status_of(thread, b"Tgid")), 0)


def program_of(process: int) -> str:
    return link_target(f"/proc/{process}/exe") or ""


def addresses_near(process: int) -> dict[str, str]:
    """Return the addresses that a process could connect to, each with its listener."""
    rows = (row.split() for row in _account_of(process, "net/unix").splitlines())
    return {
        row[7][1:].decode(errors="replace"): f"socket:[{int(row[6])}]"
        for row in rows
        if row[7:] and row[7].startswith(b"@") and row[3] == _LISTENING
    }


def files_of(process: int) -> set[str | None]:
    """Return what its descriptors stand for, as far as we may know."""
    folder = f"/proc/{process}/fd"
    return {link_target(f"{folder}/{name}") for name in attempt(names_in, folder) or []}


def has_loaded_us(process: int) -> bool:
    return b"/nvtxauto/_native/_hook." in _account_of(process, "maps")


def shares_namespaces(process: int) -> bool:
    """Tell whether a process has the ids and the addresses of this one, unlike in a container."""
    pairs = ((identity(f"/proc/{process}/ns/{k}"), identity(f"/proc/self/ns/{k}")) for k in _SPACES)
    return all(theirs in (None, own) for theirs, own in pairs)


def is_python(process: int) -> bool:
    """Tell by the name of its program, or of a library that it has loaded."""
    if split(program_of(process))[1].startswith("python"):
        return True
    return b"/libpython3" in _account_of(process, "maps")
