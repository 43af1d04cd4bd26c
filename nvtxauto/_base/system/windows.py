"""Windows."""

from __future__ import annotations

import os
import sys

assert sys.platform == "win32"

import nt

from nvtxauto._base.system.common import (
    UNPATCHED,
    attempt,
    bound,
    kind_of,
    names_in,
    remove,
    remove_folder,
    succeeds,
)
from nvtxauto._native import _system

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

__builtins__ = UNPATCHED

HOST = _system.host_name()
MACHINE = "AMD64"
TEMPORARY_FOLDERS: tuple[str, ...] = ()
PATH_SEPARATOR = ";"
CUDA_DRIVER, NSYS_LIBRARY = "nvcuda.dll", "ToolsInjection64.dll"
_VARIABLES: dict[str, str] = vars(os.environ)["_data"]  # its names are in capitals

_putenv, _unsetenv = bound(nt.putenv), bound(nt.unsetenv)
_full_path, _final_path = bound(nt._getfullpathname), bound(nt._getfinalpathname)
is_alive = _system.is_alive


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


def is_writable(folder: str) -> bool:
    return kind_of(folder) == "folder"


def split(path: str) -> tuple[str, str]:
    """Return the folder and the name of a path."""
    path = plain_path(path)
    drive = path[:2] if path[1:2] == ":" else ""
    folder, slash, name = path[len(drive) :].rpartition("/")
    return drive + (folder or slash), name


def real_path(path: str) -> str:
    """Return an absolute path without links. Its end need not exist."""
    folder, rest = plain_path(_full_path(path or ".")), ""
    while not (final := attempt(_final_path, folder)):
        parent, name = split(folder)
        if parent == folder:
            break
        folder, rest = parent, f"/{name}{rest}" if name else rest
    found = plain_path(final or folder)
    return found.rstrip("/") + rest if rest else found


def remove_tree(path: str) -> None:
    """Delete a folder of ours, as far as that can be done. A link in it is not followed."""
    if not succeeds(remove, path):
        for name in attempt(names_in, path) or []:
            remove_tree(f"{path}/{name}")
        succeeds(remove_folder, path)


# Processes


def is_forked() -> bool:
    return False


def at_fork(**handlers: Callable[[], object]) -> None:
    """Nothing forks here."""


def cores() -> int:
    return os.cpu_count() or 1
