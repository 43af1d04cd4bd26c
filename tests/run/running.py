"""Programs that run while a test attaches to them."""

import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress

import nvtxauto
from nvtxauto._base import processes
from support import WINDOWS

MANUAL = ["-m", "nvtxauto", "--capture", "manual", "-o", "regions"]
HAS_REMOTE_EXEC = hasattr(sys, "remote_exec")
# The source of `stop(pid)` and `resume(pid)`, on one line, for a test's program.
if WINDOWS:
    STOPPING = (
        "import _winapi, ctypes; nt = ctypes.WinDLL('ntdll'); "
        "stop = lambda pid: nt.NtSuspendProcess(_winapi.OpenProcess(0x800, False, pid)); "
        "resume = lambda pid: nt.NtResumeProcess(_winapi.OpenProcess(0x800, False, pid))"
    )
else:
    STOPPING = (
        "import os, signal; stop = lambda pid: os.kill(pid, signal.SIGSTOP); "
        "resume = lambda pid: os.kill(pid, signal.SIGCONT)"
    )
# Windows sends a signal only through a console. So this raises one whose number comes as a byte.
_TAKES_SIGNALS = """
import _winapi, msvcrt, runpy, signal, threading, time
def relay(pipe=msvcrt.get_osfhandle(0)):
    try:
        while not _winapi.PeekNamedPipe(pipe)[0]: time.sleep(0.01)
    except BrokenPipeError:
        return
    signal.raise_signal(_winapi.ReadFile(pipe, 1)[0][0])
threading.Thread(target=relay, daemon=True).start()
runpy.run_module("nvtxauto", run_name="__main__")
"""
START_METHODS = ("spawn",) if WINDOWS else ("fork", "spawn", "forkserver")


@contextmanager
def started(*arguments, cwd, env=None, **options):
    """Start Python in a process group, which is killed afterwards."""
    process = subprocess.Popen(
        [sys.executable, *map(str, arguments)],
        cwd=cwd,
        env={**os.environ, **(env or {})},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        start_new_session=True,
        encoding="utf-8",
        **options,
    )
    with process:
        try:
            yield process
        finally:
            _kill_group(process)


def _kill_group(process):
    if not WINDOWS:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
    elif process.poll() is None:
        for pid in [process.pid, *processes.descendants_of(process.pid)]:
            with suppress(OSError):
                os.kill(pid, signal.SIGTERM)


@contextmanager
def attached(pid, *flags, cwd, **options):
    """Yield an `attach` that has begun to record."""
    launcher = ["-c", _TAKES_SIGNALS] if WINDOWS else ["-m", "nvtxauto"]
    with started(*launcher, "attach", pid, *flags, cwd=cwd, **options) as process:
        assert "Ctrl-C ends it" in (line := process.stderr.readline()), line
        yield process


def end(attach, number=signal.SIGINT):
    """Return what it has printed, and what it has said since it began."""
    if number and WINDOWS:
        attach.stdin.write(chr(signal.SIGBREAK if number == signal.SIGTERM else number))
    elif number:
        attach.send_signal(number)
    tree, said = attach.communicate(timeout=60)
    assert attach.returncode == 0, said
    return tree, said


def ask(process, line=""):
    """Send a line, and return the line that answers it."""
    print(line, file=process.stdin, flush=True)
    return process.stdout.readline().strip()


def ends_quietly(process):
    """Close its input, and assert that it ends with status 0 and no word."""
    output, said = process.communicate(timeout=60)
    assert not (output or said or process.returncode), (output, said, process.returncode)


def cut_paths(trace):
    """Return the longest paths of cut calls. Those that ran before the capture have no rows."""
    table, paths = nvtxauto.load(trace).ranges(), {}
    rows = [row for each in table if (row := dict(zip(table.columns, each, strict=True)))["cut"]]
    for row in sorted(rows, key=lambda row: (row["pid"], row["tid"], row["depth"])):
        name = row["name"].partition("(")[2][:-1].rpartition(".")[2]
        paths[row["id"]] = f"{paths.get(row['parent_id'], '')} {name}".strip()
    return [path for key, path in paths.items() if all(key != row["parent_id"] for row in rows)]


def until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)
