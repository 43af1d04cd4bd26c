"""Windows. The names are those of `linux`, which describes them.

nsys gets a hidden console. The parent leaves that for the supervisor's, and copies its streams.
"""

from __future__ import annotations

import sys

assert sys.platform == "win32"

import _winapi
import msvcrt
import os
import winreg

from nvtxauto._base import system
from nvtxauto._base.channel import pack, unpack
from nvtxauto._base.system import supervising
from nvtxauto._native import _system

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

PROGRAM = "nsys.exe"
LAYOUTS = tuple(
    f"{install}target-windows-x64/{PROGRAM}"
    for install in (
        "",
        "host/",
        "Nsight Systems*/",
        "nsight-systems*/*/",
        "Nsight Compute*/host/",
        "Library/nsight-compute/*/host/",
    )
)
LIBRARY_PLACES = ("",)
NO_KILL = "false"
LONGEST_WAIT: float | None = 0.2
NSYS_REMEDY = "try a terminal that runs as administrator"
DRIVER_REMEDY = "Install it from nvidia.com/drivers."

_INSTALLED = r"SOFTWARE\NVIDIA Corporation\Installed Products\Nsight\Systems"
# What `conda activate` puts at the front of PATH.
_CONDA_FOLDERS = (".", "Library/mingw-w64/bin", "Library/usr/bin", "Library/bin", "Scripts", "bin")
_STREAMS = (_winapi.STD_INPUT_HANDLE, _winapi.STD_OUTPUT_HANDLE, _winapi.STD_ERROR_HANDLE)
_CONTROL_C_EXIT = 0xC000013A
_PATIENCE_SECONDS = 15


def install_folders() -> list[str]:
    from glob import escape

    programs = system.variable("ProgramFiles") or "C:/Program Files"
    folders = f"{programs}/NVIDIA Corporation", _chosen_at_installation()
    return [escape(folder) for folder in folders if folder]


def _chosen_at_installation() -> str:
    try:
        with winreg.OpenKey(winreg.HKEY_LOCAL_MACHINE, _INSTALLED) as key:
            return winreg.QueryValue(key, str(winreg.QueryValueEx(key, "CurrentVersion")[0]))
    except OSError:
        return ""


def variables_for_nsys(private_folder: str | None) -> dict[str, str]:
    """Return the PATH of this conda environment, or of the one that this venv was made from."""
    conda, active = sys.base_prefix, system.variable("CONDA_PREFIX")
    is_active = active and system.identity(active) == system.identity(conda)
    if is_active or system.kind_of(f"{conda}/conda-meta") != "folder":
        return {}
    folders = [f"{sys.prefix}/Scripts"] if sys.prefix != conda else []  # for the venv's `python`
    folders += [f"{conda}/{folder}" for folder in _CONDA_FOLDERS]
    paths = [*map(os.path.normpath, folders), system.variable("PATH")]
    return {"PATH": system.PATH_SEPARATOR.join(filter(None, paths))}


def apart(*passed: int) -> dict[str, Any]:
    return {"creationflags": _winapi.CREATE_NO_WINDOW}


def status_at_signal(number: int) -> int:
    return _CONTROL_C_EXIT


class Link:
    """A listener, and then its one connection. The program's words bypass nsys's quoting."""

    passed = ()

    def __init__(self, program: list[str]) -> None:
        address = f"nsys-parent-{system.random_word()}"
        self.descriptor, self._is_taken = system.listen(address), False
        self.parent = system.python_command("_base.system.nvidia", "be_parent", address)
        own = _winapi.GetCurrentProcess()
        self._streams = [_copy(own, _winapi.GetStdHandle(stream)) for stream in _STREAMS]
        self._order = pack(program, os.getcwd(), system.pid(), _system.has_console(), self._streams)

    def watch(self, nsys: int) -> list[int]:
        return [_winapi.OpenProcess(_winapi.SYNCHRONIZE, False, nsys)]

    def news(self) -> int | None:
        try:
            if not self._is_taken:
                self._hand_over()
            return int(*unpack(system.receive(self.descriptor)))
        except system.Failure:
            return None
        finally:
            self._release_streams()

    def _hand_over(self) -> None:
        connection, _, is_trusted = system.accept(self.descriptor)
        system.disconnect(self.descriptor)
        self.descriptor, self._is_taken = connection, True
        if not is_trusted:
            raise system.Failure
        system.send(connection, self._order)

    def outlives(self, status: int) -> bool:
        """`nsys launch` may leave the program to its agent, and return at once."""
        return status == 0 and bool(supervising.readable([self.descriptor], _PATIENCE_SECONDS))

    def is_untouched(self) -> bool:
        return not self._is_taken

    def close(self) -> None:
        system.disconnect(self.descriptor)
        self._release_streams()

    def _release_streams(self) -> None:
        while self._streams:
            if stream := self._streams.pop():
                _winapi.CloseHandle(stream)


def _copy(process: int, handle: int | None) -> int:
    """Return a handle of our own to what a process has open, or 0 if it has not."""
    own, same = _winapi.GetCurrentProcess(), _winapi.DUPLICATE_SAME_ACCESS
    try:
        return _winapi.DuplicateHandle(process, handle or 0, own, 0, False, same)
    except OSError:
        return 0


def be_parent(address: str) -> None:
    """The program dies with this process, which ends when the link is closed."""
    try:
        link, _ = system.connect(address)
        command, folder, *inheritance = unpack(system.receive(link))
        _take_inheritance(*inheritance)
        os.chdir(folder)
        child = system.start_child(command)
        system.release_inheritance()
        system.send(link, pack(child))
        news = system.begin_relay()
        while (status := supervising.status_of(child)) is None:
            if link in supervising.readable([link, news]):
                return
            supervising.relay_signals(child, False)
        system.send(link, pack(status))
        supervising.readable([link])  # The supervisor may have a capture to stop in this session.
    except system.Failure:  # The supervisor is gone.
        system.exit_now(2)


def _take_inheritance(supervisor: int, has_console: bool, streams: list[int]) -> None:
    if has_console:
        _system.join_console(supervisor)
    process = _winapi.OpenProcess(_winapi.PROCESS_DUP_HANDLE, False, supervisor)
    for number, stream in enumerate(streams):
        copy = _copy(process, stream)
        file = msvcrt.open_osfhandle(copy, 0) if copy else os.open(os.devnull, os.O_RDWR)
        if file != number:
            os.dup2(file, number)
            os.close(file)
        _system.set_stream(_STREAMS[number], msvcrt.get_osfhandle(number))
