"""Programs that run while a test attaches to them."""

import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress

import nvtxauto

MANUAL = ["-m", "nvtxauto", "--capture", "manual", "-o", "regions"]
HAS_REMOTE_EXEC = hasattr(sys, "remote_exec")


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
        text=True,
        start_new_session=True,
        **options,
    )
    with process:
        try:
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


@contextmanager
def attached(pid, *flags, cwd, **options):
    """Yield an `attach` that has begun to record."""
    with started("-m", "nvtxauto", "attach", pid, *flags, cwd=cwd, **options) as process:
        assert "Ctrl-C ends it" in (line := process.stderr.readline()), line
        yield process


def end(attach, number=signal.SIGINT):
    """Return what it has printed, and what it has said since it began."""
    if number:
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
    assert process.communicate(timeout=60) == ("", "") and process.returncode == 0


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
