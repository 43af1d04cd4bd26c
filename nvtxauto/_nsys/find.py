"""Finds the nsys program."""

from __future__ import annotations

import os
import re
import shutil
import sys
from collections.abc import Iterable, Iterator
from glob import escape, glob

from nvtxauto._base import system
from nvtxauto._base.errors import Error
from nvtxauto._base.system import nvidia
from nvtxauto._base.text import quoted

REMEDY = (
    "Install Nsight Systems (it comes with the CUDA Toolkit, and with "
    "`conda install -c conda-forge nsight-compute`), or set NVTXAUTO_NSYS to its path"
)


def find_nsys() -> str | None:
    """Return the path of nsys, or None. Raises Error if NVTXAUTO_NSYS names no program."""
    chosen = os.environ.get("NVTXAUTO_NSYS", "").strip().strip('"')  # which cmd's `set` keeps
    if not chosen:
        return _first_program(_candidates())
    path = os.path.expanduser(chosen)
    paths = [path, f"{path}/{nvidia.PROGRAM}", *_inside(escape(path)), shutil.which(path)]
    if found := _first_program(paths):
        return found
    raise Error(
        f"NVTXAUTO_NSYS is {quoted(chosen)}, which is neither a program nor a folder that "
        "holds nsys. Correct it, or unset it to search the usual places."
    )


def nsys_beside(library: str) -> str | None:
    """Return the nsys that a library belongs to. Only that one can steer its session."""
    folder, name = os.path.split(library)
    return _first_program([f"{folder}/{nvidia.PROGRAM}"]) if "ToolsInjection" in name else None


def nvtx_library(nsys: str) -> str | None:
    """Return the library through which that nsys takes NVTX ranges, if it lies where expected."""
    folder = escape(os.path.dirname(os.path.realpath(nsys)))
    for place in nvidia.LIBRARY_PLACES:
        if found := glob(f"{folder}/{place}{system.NSYS_LIBRARY}"):
            return system.plain_path(os.path.normpath(max(found, key=_numbers)))
    return None


def _candidates() -> Iterator[str | None]:
    # On Windows, `which` would take a batch file too, and look in the current folder first.
    yield from (f"{folder}/{nvidia.PROGRAM}" for folder in os.get_exec_path() if folder)
    preloaded = re.split("[: ]", os.environ.get("LD_PRELOAD", ""))
    libraries = [os.environ.get("NVTX_INJECTION64_PATH", ""), *preloaded]
    yield from map(nsys_beside, libraries)
    toolkits = [os.environ.get("CUDA_HOME"), os.environ.get("CUDA_PATH")]
    if compiler := shutil.which("nvcc"):
        toolkits.append(os.path.dirname(os.path.dirname(os.path.realpath(compiler))))
    environments = [sys.prefix, sys.base_prefix, os.environ.get("CONDA_PREFIX")]
    for folder in (
        *map(escape, filter(None, toolkits)),
        *nvidia.install_folders(),
        *map(escape, filter(None, environments)),
    ):
        yield from _inside(folder)


def _inside(folder_pattern: str) -> Iterator[str]:
    """Yield the possible programs under a folder, the newest of each layout first."""
    for layout in nvidia.LAYOUTS:
        yield from sorted(glob(f"{folder_pattern}/{layout}"), key=_numbers, reverse=True)


def _numbers(path: str) -> list[int]:
    return [int(digits) for digits in re.findall(r"\d+", path)]


def _first_program(paths: Iterable[str | None]) -> str | None:
    for path in filter(None, paths):
        if os.path.isfile(path) and os.access(path, os.X_OK):
            return system.plain_path(os.path.abspath(path))
    return None
