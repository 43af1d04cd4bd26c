"""The operating system. Only this package and `processes` know which it is, and src/support/os/.

`linux` and `windows` define the same names, apart from those that only their own code needs.
Every traced program loads one of them. What it does not need is in the packages inside this one.
Paths are written with `/` on both: `plain_path` converts one that comes from outside.

Much of this runs inside the traced program, which may have patched `os` or the built-ins, or
shadowed a standard module. So it imports built-in modules only, and binds their functions now,
inside closures, where tools that search every module's globals do not find them either.
"""

from __future__ import annotations

import os
import sys

from nvtxauto._base.errors import TraceError
from nvtxauto._base.system.common import *

if sys.platform == "win32":
    from nvtxauto._base.system.windows import *
else:
    from nvtxauto._base.system.linux import *

__builtins__ = UNPATCHED

PACKAGE = plain_path(__file__).rsplit("/", 3)[0]
# `os` is frozen, and has no file in some embedded interpreters.
LIBRARY = plain_path(getattr(os, "__file__", None) or "").rpartition("/")[0]
_PYTHON = sys.executable or ""


def join(folder: str | os.PathLike[str], name: str) -> str:
    """The folder is text or a Path, and may be a root."""
    return f"{plain_path(str(folder)).rstrip('/')}/{name}"


def make_folders(path: str) -> None:
    """Make a folder and its parents, unless another process or an earlier call has."""
    parent, name = split(path.rstrip("/"))
    if parent and name and not kind_of(parent):
        make_folders(parent)
    try:
        make_folder(path)
    except Failure:
        if kind_of(path) != "folder":
            raise


def temporary_folder() -> str:
    """Make a private folder, and return its path."""
    chosen = map(variable, ("TMPDIR", "TEMP", "TMP"))
    for parent in filter(None, [*chosen, *TEMPORARY_FOLDERS, "."]):
        if succeeds(make_folder, folder := f"{parent}/nvtxauto-{random_word()}", 0o700):
            return real_path(folder)
    remedy = f"set {TEMPORARY_VARIABLE} to a writable directory"
    raise TraceError(f"cannot make a temporary folder: {remedy}")


def own_import_path() -> list[str]:
    """Return `sys.path` with the standard library first: the program's folders may shadow it."""
    paths, home = [plain_path(path) for path in sys.path if type(path) is str], split(PACKAGE)[0]
    start = paths.index(LIBRARY) if LIBRARY in paths else 0
    installed = paths[start:] if home in paths[start:] else [*paths[start : start + 1], home]
    return [*installed, *paths[start:], *paths[:start]]


def python_command(module: str, function: str, *arguments: str) -> list[str]:
    """Return a command that calls a function of ours in a fresh interpreter."""
    code = f"import sys; sys.path[:] = {own_import_path()!a}; import nvtxauto.{module} as m"
    flags = ["-SE" if sys.flags.ignore_environment else "-S", "-Wignore"]
    return [_PYTHON, *flags, "-c", f"{code}; m.{function}(*sys.argv[1:])", *arguments]
