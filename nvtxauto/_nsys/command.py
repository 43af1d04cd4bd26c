"""Runs nsys, and reads what it says."""

from __future__ import annotations

import os
import re
import subprocess
import sys
from collections.abc import Mapping
from contextlib import suppress
from typing import IO

from nvtxauto._base import system
from nvtxauto._base.errors import Error
from nvtxauto._base.system import nvidia
from nvtxauto._base.tool import unprofiled_environment

_ROUTINE = re.compile(
    r"\[|Collecting data|Generat(ing|ed)|Processing |Capture range |Press Ctrl|Waiting for term"
    r"|usage: |Try 'nsys |The target application terminated|No reports were"
    r"|\S.*\.(nsys-rep|sqlite)$"
)


def start(
    words: list[str], environment: Mapping[str, str], output: IO[bytes] | int, *passed: int
) -> subprocess.Popen[bytes]:
    """Start nsys where Ctrl-C does not reach it: it would drop events that it has not written."""
    try:
        return subprocess.Popen(
            words,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.STDOUT,
            env=environment,
            **nvidia.apart(*passed),
        )
    except OSError as error:
        raise Error(f"cannot run {words[0]}: {error.strerror}") from None


def finish(process: subprocess.Popen[bytes]) -> bytes:
    """Wait for its end, and return what it wrote to a pipe. Ctrl-C ends the wait."""
    while True:
        with suppress(subprocess.TimeoutExpired):
            return process.communicate(timeout=nvidia.LONGEST_WAIT)[0]


def text_of(output: bytes) -> str:
    """Names in it may be in any code page."""
    return output.decode(sys.getfilesystemencoding(), "surrogateescape").replace("\r\n", "\n")


def call(nsys: str, *arguments: str, folder: str | None = None) -> str:
    """Return the output of a short command, with `folder` as TMPDIR, or raise Error with it."""
    environment = unprofiled_environment() | ({"TMPDIR": folder} if folder else {})
    process = start([nsys, *arguments], environment, subprocess.PIPE)
    try:
        output = text_of(finish(process))
    except KeyboardInterrupt:
        if arguments[0] == "export":
            process.kill()
        finish(process)
        raise
    if process.returncode != 0:
        said = " ".join(remarks(output)) or f"exit status {process.returncode}"
        raise Error(f"`nsys {arguments[0]}` failed: {said}")
    return output


def remarks(output: str) -> list[str]:
    """Return the lines of nsys's output that are not progress or routine."""
    lines = (line.strip() for line in output.splitlines())
    return [line for line in lines if line and not _ROUTINE.match(line)]


def generated(output: str) -> list[str]:
    """Return the reports that nsys says it wrote."""
    paths = re.findall(r"^[ \t]+((?:\w:)?[/\\].*\.nsys-rep)$", output, re.MULTILINE)
    return [path for path in dict.fromkeys(map(system.plain_path, paths)) if os.path.exists(path)]


def reports_named(stem: str) -> dict[str, int]:
    """Return STEM.nsys-rep and the STEM.N.nsys-rep that exist, each with its time of writing."""
    folder, name = system.split(stem)
    pattern = re.compile(rf"{re.escape(name)}(\.\d+)?\.nsys-rep")
    names = filter(pattern.fullmatch, system.attempt(system.names_in, folder) or [])
    paths = [system.join(folder, name) for name in names]
    return {path: os.lstat(path).st_mtime_ns for path in paths}


def output_arguments(report: str) -> list[str]:
    """Return the arguments that make nsys write `report`, whatever its name contains."""
    return [f"--output={report.replace('%', '%%')}", "--force-overwrite=true"]
