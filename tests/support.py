"""Helpers that tests of every area share."""

import os
import re
import sqlite3
import subprocess
import sys
import textwrap
import warnings
from contextlib import closing
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent
SHARED = Path(os.environ.get("NVTXAUTO_TEST_SHARED", ROOT.parent / "shared"))
TOOLS = Path(os.environ.get("NVTXAUTO_TEST_TOOLS", Path.home() / ".cache/nvtxauto-ci"))
WINDOWS = sys.platform == "win32"
INTERRUPTED = 0xC000013A if WINDOWS else -2  # the status after an uncaught KeyboardInterrupt
KILLED = 9 if WINDOWS else -9  # that after `os.kill(pid, 9)`
NSYS_NO_SAMPLING = ["--sample=none", "--cpuctxsw=none"]


def find_nsys(version):
    """Return the nsys that `make tools` installs for `version`, or skip."""
    for path in TOOLS.glob(f"nsys-{version}/nsight-compute-*/host/target-linux-*/nsys"):
        return path
    pytest.skip(f"nsys {version} is not installed under {TOOLS}; `make tools` installs it")


def prebuilt(name):
    """Return a program or library that tests/windows/build has compiled, or skip."""
    if not (path := ROOT / "build/windows-tests" / name).exists():
        pytest.skip(f"{path} is not built; `make test-windows` builds it")
    return path


def write(path, source):
    """Write dedented `source` to `path`, and return the path."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(textwrap.dedent(source).lstrip("\n"), encoding="utf-8")
    return path


def run(*command, cwd, status=0, env=None, timeout=300, **options):
    """Run a command with `env` added, assert its exit status (None: any), return the result."""
    result = subprocess.run(
        [str(word) for word in command],
        cwd=cwd,
        env={**os.environ, **(env or {})},
        capture_output=True,
        encoding="utf-8",
        errors="replace",
        timeout=timeout,
        **options,
    )
    assert status in (None, result.returncode), (result.returncode, result.stdout, result.stderr)
    return result


def python(*arguments, **options):
    return run(sys.executable, *arguments, **options)


def on_linux(*values):
    """Return a case for `parametrize` that applies to Linux alone."""
    return pytest.param(*values, marks=pytest.mark.linux)


def cli(*arguments, **options):
    return python("-m", "nvtxauto", *arguments, **options)


def calls_shown(tree, function):
    """Return the Calls cell of a function in a printed tree. Noise can add a column after it."""
    end = re.search(r"^.* Calls(?= )", tree, re.MULTILINE)
    line = re.search(rf"^.*[ ─] {function}\b", tree[end.end() :], re.MULTILINE)[0]
    return int(line[: len(end[0])].split()[-1])


def under_nsys(nsys, *command, cwd, name="report", nsys_arguments=(), silent=False, **options):
    """Run a command under `nsys profile`. Return the SQLite export and the process's result.

    It warns and runs again if nsys heard nothing,
    unless it is `silent`: known to send nothing to nsys.
    """
    profile = [nsys, "profile", "-t", "nvtx", *NSYS_NO_SAMPLING, "--export=sqlite", "-o", name]
    export = Path(cwd) / f"{name}.sqlite"
    for attempt in range(3):
        again = ["--force-overwrite=true"] if attempt else []
        result = run(*profile, *again, *nsys_arguments, *command, cwd=cwd, **options)
        if silent or not (export.exists() and _lost_the_process(export)):
            break
        warnings.warn(f"nsys heard nothing of {command}, in attempt {attempt + 1}", stacklevel=2)
    return export, result


def _lost_the_process(export):
    """On a busy machine nsys now and then hears nothing, not even its own library's greeting."""
    signs = (
        "SELECT 1 FROM sqlite_master WHERE name = 'NVTX_EVENTS' UNION ALL "
        "SELECT 1 FROM DIAGNOSTIC_EVENT WHERE text LIKE '%injection%initialized%'"
    )
    with closing(sqlite3.connect(export)) as database:
        return database.execute(signs).fetchone() is None
