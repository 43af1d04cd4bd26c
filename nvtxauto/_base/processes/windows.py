"""Windows: what a process's handle tells, and the parameters in its memory."""

from __future__ import annotations

import os
import sys

assert sys.platform == "win32"

import _winapi

from nvtxauto._base.channel import VARIABLE, Settings
from nvtxauto._base.system import (
    WAITER,
    bound,
    encode,
    is_alive,
    own_user,
    plain_path,
    split,
    succeeds,
)
from nvtxauto._native import _system

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator

LISTING_COMMAND = "`tasklist`"
HOW_TO_DEBUG = "Attach from a terminal that runs as administrator"
# As on Linux. Here `os.kill(process, 0)` would send Ctrl-C.
PROBE_SOURCE = """\
from _winapi import SYNCHRONIZE, CloseHandle, OpenProcess
def probe(process): CloseHandle(OpenProcess(SYNCHRONIZE, False, process))
def register_at_fork(**handlers): pass
"""
_LAUNCHERS = ("python.exe", "pythonw.exe", "py.exe", "nvtxauto.exe")


def words_of_line(line: str) -> list[str]:
    """Split a command line as the C library does for a program that is given it."""
    words: list[str] = []
    word, is_quoted, slashes, last = None, False, 0, ""
    for letter in line:
        if letter == '"':
            # Backslashes are special only before a quote, and never in the program's name.
            is_escaped = slashes % 2 == 1
            word = (word or "")[: len(word or "") - (slashes + 1) // 2]
            word += '"' if is_escaped or last == "closing" else ""
            is_quoted ^= not is_escaped
            letter = "closing" if words and not (is_escaped or is_quoted) else letter
        elif is_quoted or letter not in " \t":
            word = (word or "") + letter
        elif word is not None:
            words.append(word)
            word = None
        slashes, last = slashes + 1 if letter == "\\" and words else 0, letter
    return words if word is None else [*words, word]


def name_of(program: str) -> str:
    """Return what a program is called, from its path."""
    return split(program)[1].lower().removesuffix(".exe")


def words_started(programs: list[str], words: list[str], folder: str) -> list[str]:
    """Return the command that runs, from what `system.watch_commands` has reported."""
    [line] = words
    words = words_of_line(line)
    words[:1] = programs or words[:1]
    if name_of("".join(words[:1])) != "cmd" or "".join(words[1:2]).lower() != "/c":
        return words
    # cmd.exe has rules of its own. It drops the outermost quotes, unless they are around a program.
    script = line.partition(words[1])[2].strip()
    if script.startswith('"') and not os.path.isfile(script.split('"')[1]):
        script = script[1:].removesuffix('"')
    return words_of_line(script)


def first_in_shell(words: list[str]) -> list[str] | None:
    """`words_started` has seen through cmd.exe, whose script cannot be told from words."""
    return None


def reserve(process: int) -> None:
    """Keep a process's id from being used again while this one lives. An open handle does that."""
    succeeds(bound(_winapi.OpenProcess), _winapi.SYNCHRONIZE, False, process)


def command_of(process: int) -> list[bytes]:
    """Return its words, and an empty one."""
    line, _ = _system.parameters_of(process) or (None, None)
    return [*map(encode, words_of_line(line or "")), b""]


def variables_of(process: int) -> dict[str, str] | None:
    """Return the variables of a process, with names in capitals, if they can be read."""
    _, block = _system.parameters_of(process) or (None, None)
    if block is None:
        return None
    pairs = (pair.partition("=") for pair in block.partition("\0\0")[0].split("\0"))
    return {name.upper(): value for name, _, value in pairs if name}


def parent_of(process: int) -> int:
    """Return 0 if it has none, or is gone.

    A process keeps the id of a parent that has ended, and a younger process may have that by now.
    """
    parent, born = _system.origin_of(process) or (0, 0)
    theirs = _system.origin_of(parent)
    return parent if theirs and theirs[1] <= born else 0


def child_lister() -> Callable[[int], list[int]]:
    """Return a function that gives the children of a process, for one walk through a family."""
    children: dict[int, list[int]] = {}
    for each, parent in _system.all_processes():
        children.setdefault(parent, []).append(each)
    return lambda process: [c for c in children.pop(process, []) if parent_of(c) == process]


def user_of(process: int) -> int | None:
    """All processes of a run are of one user here."""
    return own_user()


def give(path: str, process: int) -> None:
    """It can use all that we can."""


def process_of(thread: int) -> int:
    """Thread ids and process ids are of one kind. Return 0 if there is none such."""
    return _system.process_of_thread(thread) or (thread if is_alive(thread) else 0)


def _libraries_of(process: int) -> list[str]:
    """Return the paths of its program and of the DLLs that it has loaded."""
    return [*map(plain_path, _system.libraries_of(process) or [])]


def program_of(process: int) -> str:
    return next(iter(_libraries_of(process)), "")


def is_python(process: int) -> bool:
    """Tell by its libraries. The `python.exe` of a venv is none: it starts Python as its child."""
    return any(split(path)[1].lower().startswith("python3") for path in _libraries_of(process)[1:])


# For `nvtxauto attach`


def behind_launchers(process: int) -> int:
    """Return the Python that a venv's `python.exe` or the like waits for, or else the process."""
    is_launcher = split(program_of(process))[1].lower() in _LAUNCHERS and not is_python(process)
    if not is_launcher and WAITER not in (variables_of(process) or {}):
        return process
    return next(filter(is_python, map(behind_launchers, child_lister()(process))), process)


def why_out_of_reach(process: int) -> str | None:
    """Return the rest of a sentence about the process, with a remedy."""
    if _system.parameters_of(process):
        return None
    return "belongs to another user, or runs as administrator: attach in the same way"


def supervisors_near(process: int, ancestors: list[int]) -> Iterator[tuple[str, bool]]:
    """Yield addresses that may be of the process's run, each with whether that is almost sure.

    A member has the address in its variables, and a supervisor has a member beneath it.
    """
    family, children_of, found = [process], child_lister(), set()
    for each in family:
        family += children_of(each)
        address = Settings.address_in((variables_of(each) or {}).get(VARIABLE, ""))
        if address and address not in found:
            found.add(address)
            yield address, each == process
