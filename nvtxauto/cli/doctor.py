"""`nvtxauto doctor`: checks this installation by using it, and gives a remedy for each problem."""

from __future__ import annotations

import argparse
import os
import platform
import re
import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from nvtxauto._base import VERSION, system, tool
from nvtxauto._base.errors import Error
from nvtxauto._base.system import nvidia
from nvtxauto._base.text import printable
from nvtxauto._native import _cuda, _hook
from nvtxauto._nsys import command, find
from nvtxauto._results import load
from nvtxauto._tracing.tracer import why_no_batches

_CALLS = 5000  # enough for a function to move to batches
_PROBE = f"""\
import sys
def probe(): pass
for _ in range({_CALLS}): probe()
print(ascii(sys.prefix))
"""
_PATIENCE_SECONDS = 120
_REINSTALL = "Reinstall nvtxauto with this Python's pip, and --force-reinstall."


class Finding(NamedTuple):
    verdict: str  # ok; note, for what works without; or FAIL
    subject: str
    detail: str
    remedy: str = ""


def main(arguments: list[str]) -> int:
    argparse.ArgumentParser(
        "nvtxauto doctor",
        description="Check this installation, nsys and the CUDA driver, with a real round trip "
        "through the recorder and through nsys. Exits 1 if a check fails.",
    ).parse_args(arguments)
    failed = False
    for finding in _findings():
        print(f"{finding.verdict:<5} {finding.subject:<12} {printable(finding.detail)}", flush=True)
        if finding.remedy:
            print(f"{'':<18} {printable(finding.remedy)}", flush=True)
        failed |= finding.verdict == "FAIL"
    return int(failed)


def _findings() -> Iterator[Finding]:
    yield Finding("ok", "nvtxauto", f"{VERSION} in {system.PACKAGE}")
    build = "free-threaded " if sysconfig.get_config_var("Py_GIL_DISABLED") else ""
    machine = sysconfig.get_platform().rpartition("-")[2]  # `platform` asks WMI, which can stall.
    python = f"{build}{platform.python_version()} on {machine}, {sys.executable}"
    yield Finding("ok", "python", python)
    yield _environment()
    yield _hook_in_use()
    yield _clock()
    yield from _variables()
    yield _checked("recorder", [], f"Check that the temporary folder is writable. {_REINSTALL}")
    yield from _nsys()
    yield _driver()


def _environment() -> Finding:
    if sys.prefix != sys.base_prefix:
        kind, variable = "virtualenv", "VIRTUAL_ENV"
    elif os.path.isdir(os.path.join(sys.prefix, "conda-meta")):
        kind, variable = "conda environment", "CONDA_PREFIX"
    else:
        return Finding("ok", "environment", f"none; Python's own packages in {sys.prefix}")
    if os.path.realpath(os.environ.get(variable, "/")) == os.path.realpath(sys.prefix):
        return Finding("ok", "environment", f"{kind} {sys.prefix}, activated")
    return Finding(
        "note",
        "environment",
        f"{kind} {sys.prefix}, not activated",
        "`nsys profile python ...` may start another Python. `nvtxauto --nsys` starts this one.",
    )


def _hook_in_use() -> Finding:
    backend, choice = _hook.backend_name(), os.environ.get("NVTXAUTO_BACKEND")
    if choice and choice != "setprofile":
        remedy = f"NVTXAUTO_BACKEND={choice!r} has no effect: its only value is setprofile."
        return Finding("note", "hook", backend, remedy)
    if backend == "setprofile":
        if choice:
            cause = "NVTXAUTO_BACKEND asks for it"
        elif (3, 11) <= sys.version_info < (3, 11, 4):
            cause = "The frame evaluator needs Python 3.11.4 or later"
        else:
            cause = "The frame evaluator is not usable here"
        return Finding("note", "hook", backend, f"{cause}. It costs several times as much.")
    for_c = ", and setprofile for C functions" if backend == "frame evaluator" else ""
    return Finding("ok", "hook", backend + for_c)


def _clock() -> Finding:
    if _hook.clock_name() == "counter":
        return Finding("ok", "clock", "the CPU's counter")
    if os.environ.get("NVTXAUTO_CLOCK"):
        remedy = "Unset NVTXAUTO_CLOCK to use the CPU's counter."
    else:
        remedy = "The system does not trust the CPU's counter here. Times are right all the same."
    return Finding("note", "clock", "the system's monotonic one, which costs more per call", remedy)


def _variables() -> Iterator[Finding]:
    if tool.disabled():
        yield Finding("FAIL", "NVTX", "NVTX_DISABLE is set, so nothing is traced", "Unset it.")
    if library := tool.outside_tool():
        remedy = "Unset NVTX_INJECTION64_PATH for nvtxauto to write a trace itself."
        yield Finding("note", "NVTX", f"ranges go to {library}", remedy)


def _nsys() -> Iterator[Finding]:
    try:
        nsys = find.find_nsys()
    except Error as error:
        yield Finding("FAIL", "nsys", str(error), find.REMEDY + ".")
        return
    if nsys is None:
        yield Finding("note", "nsys", "not found, so GPU time needs --torch", find.REMEDY + ".")
        return
    yield Finding("ok", "nsys", f"{_version_of(nsys) or 'unknown version'}, {nsys}")
    if lacking := why_no_batches(find.nvtx_library(nsys)):
        remedy = f"They need {lacking}. --budget and filters also cut overhead."
        yield Finding("note", "batches", "not used: each range is sent on its own", remedy)
    else:
        yield Finding("ok", "batches", "used for hot, short calls")
    remedy = f"Run `nsys status --environment`, and {nvidia.NSYS_REMEDY}."
    yield _checked("--nsys", ["--nsys"], remedy)


def _scratch() -> tempfile.TemporaryDirectory[str]:
    """A virus scanner that has one of its files open is no reason for a check to fail."""
    return tempfile.TemporaryDirectory(prefix="nvtxauto-", ignore_cleanup_errors=True)


def _run(words: list[str], environment: dict[str, str], folder: str) -> tuple[int, str, str]:
    """Return a command's status, output and errors, or raise TimeoutExpired."""
    # Not pipes: a descendant that holds one open could make the wait outlast the timeout.
    out, err = Path(folder, "stdout"), Path(folder, "stderr")
    with out.open("wb") as stdout, err.open("wb") as stderr:
        status = subprocess.call(
            words,
            stdin=subprocess.DEVNULL,
            stdout=stdout,
            stderr=stderr,
            env=environment,
            timeout=_PATIENCE_SECONDS,
        )
    return status, command.text_of(out.read_bytes()), command.text_of(err.read_bytes())


def _version_of(nsys: str) -> str:
    """The folder is private, because nsys deletes the sessions that other versions keep there."""
    try:
        with _scratch() as folder:
            environment = tool.unprofiled_environment() | {"TMPDIR": folder}
            status, out, err = _run([nsys, "--version"], environment, folder)
    except (OSError, subprocess.TimeoutExpired):
        return ""
    found = re.search(r"\d+\.\d+\.\d+", f"{out}\n{err}")
    return found[0] if found and status == 0 else ""


def _driver() -> Finding:
    try:
        major, rest = divmod(_cuda.version(), 1000)
        return Finding("ok", "CUDA driver", f"supports CUDA {major}.{rest // 10}")
    except RuntimeError as error:
        remedy = "GPU times, --cuda-profiler and --cuda-sync need NVIDIA's driver."
        return Finding("note", "CUDA driver", str(error), f"{remedy} {nvidia.DRIVER_REMEDY}")


def _checked(subject: str, flags: list[str], remedy: str) -> Finding:
    try:
        return Finding("ok", subject, _round_trip(flags))
    except (Error, OSError, ImportError, subprocess.TimeoutExpired) as error:
        return Finding("FAIL", subject, f"the round trip failed: {error}", remedy)


def _round_trip(flags: list[str]) -> str:
    """Trace a program, and read its calls back."""
    environment = tool.unprofiled_environment()
    environment.pop("NVTX_DISABLE", None)
    with _scratch() as folder:
        trace = os.path.join(folder, "probe.sqlite")
        options = [*flags, "--no-config", "-q", "-o", trace.replace("%", "%%")]
        words = [sys.executable, "-m", "nvtxauto", *options, "-c", _PROBE]
        status, out, err = _run(words, environment, folder)
        said = " ".join(err.splitlines()[-3:])
        if status != 0 or not os.path.exists(trace):
            raise Error(said or f"exit status {status}, and no trace")
        if (prefix := out.strip()) != ascii(sys.prefix):
            raise Error(f"the program printed {prefix or 'nothing'}, not this environment's path")
        calls = sum(node.calls for node in load(trace).tree().find("probe"))
    if calls != _CALLS:
        raise Error(f"{calls:,} of {_CALLS:,} calls came back. {said}".strip())
    return f"round trip: all {_CALLS:,} calls came back"
