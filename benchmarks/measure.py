"""What the benchmarks share: running, timing, building probes and printing tables."""

import contextlib
import os
import platform
import random
import shutil
import subprocess
import sys
import sysconfig
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from glob import glob
from pathlib import Path
from typing import NamedTuple, TypeVar

ROOT = Path(__file__).resolve().parent.parent
TOOLS = Path(os.environ.get("NVTXAUTO_TEST_TOOLS", Path.home() / ".cache/nvtxauto-ci"))
NSYS_PROFILE = ["profile", "-t", "nvtx", "--sample=none", "--cpuctxsw=none", "-f", "true"]

Key = TypeVar("Key")
Result = TypeVar("Result", "Run", float)


class Run(NamedTuple):
    """One finished command. Runs order by wall time."""

    seconds: float
    peak_bytes: int  # of the largest process in the command's tree
    cpu_seconds: float
    stdout: str
    stderr: str


def run(
    *command: object,
    cwd: str | Path | None = None,
    env: Mapping[str, str] | None = None,
    keep_stdout: bool = True,
) -> Run:
    """Run a command to its end, with `env` added. Raise if it fails.

    A child's peak memory starts from its parent's size, so this process must stay small: leave
    large data to the commands, and pass `keep_stdout=False` when they print much.
    """
    words = [str(word) for word in command]
    with tempfile.TemporaryFile() as stdout, tempfile.TemporaryFile() as stderr:
        start = time.perf_counter()
        process = subprocess.Popen(
            words,
            cwd=cwd,
            env={**os.environ, **(env or {})},
            stdin=subprocess.DEVNULL,
            stdout=stdout if keep_stdout else subprocess.DEVNULL,
            stderr=stderr,
        )
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        process.returncode = os.waitstatus_to_exitcode(status)
        stdout.seek(0)
        stderr.seek(0)
        printed, errors = (file.read().decode(errors="replace") for file in (stdout, stderr))
    if process.returncode != 0:
        raise RuntimeError(f"{' '.join(words)} exited {process.returncode}:\n{errors[-4000:]}")
    return Run(seconds, usage.ru_maxrss * 1024, usage.ru_utime + usage.ru_stime, printed, errors)


def best_of(rounds: int, cases: Mapping[Key, Callable[[], Result]]) -> dict[Key, Result]:
    """Return each case's smallest result. A case returns a `Run`, or a time that it took itself.

    The cases take turns, so that a slow spell of the machine falls on all of them alike. Their
    order varies, since one may leave work behind, as for nsys's threads, that slows the next.
    """
    shuffled = partial(random.Random(0).sample, list(cases), len(cases))
    results = [{name: cases[name]() for name in shuffled()} for _ in range(rounds)]
    return {name: min(result[name] for result in results) for name in cases}


def timed(work: Callable[[], object]) -> float:
    """Return the seconds that a call takes, in this process."""
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


@contextlib.contextmanager
def scratch() -> Iterator[Path]:
    """A folder that is removed afterwards."""
    with tempfile.TemporaryDirectory(prefix="nvtxauto-benchmark-") as folder:
        yield Path(folder)


def compile_probe(source: str | Path, folder: Path, *flags: str, extension: bool = False) -> Path:
    """Compile a C file, relative to benchmarks/, into a program or an extension in `folder`.

    It finds the headers of Python, NVTX and src/. `flags` come last, such as `-lsqlite3`.
    """
    source = ROOT / "benchmarks" / source
    output = folder / (source.stem + (sysconfig.get_config_var("EXT_SUFFIX") if extension else ""))
    command = [*os.environ.get("CC", "cc").split(), "-std=c11", "-O2", "-D_GNU_SOURCE", "-pthread"]
    headers = [ROOT / "src", sysconfig.get_path("include"), *_nvtx_header_folders()]
    command += [f"-I{path}" for path in headers]
    command += ["-shared", "-fPIC"] if extension else []
    run(*command, source, "-o", output, *flags, "-ldl")
    return output


def _nvtx_header_folders() -> list[str]:
    if "NVTX_INCLUDE_DIR" in os.environ:
        return [os.environ["NVTX_INCLUDE_DIR"]]
    return [found for root in sys.path for found in glob(f"{root}/nvidia/*/include")]


def find_nsys(version: str = "2026.1") -> str | None:
    """Return the nsys that `make tools` installs for `version`, else the one on PATH, else None."""
    for path in TOOLS.glob(f"nsys-{version}/nsight-compute-*/host/target-linux-*/nsys"):
        return str(path)
    return shutil.which("nsys")


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a Markdown table. Columns after the first are aligned right."""
    cells = [[str(cell).replace("|", "\\|") for cell in row] for row in (header, *rows)]
    widths = [max(3, *map(len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * widths[0], *("-" * (width - 1) + ":" for width in widths[1:])])
    for first, *others in cells:
        right = (cell.rjust(width) for cell, width in zip(others, widths[1:], strict=True))
        print("| " + " | ".join([first.ljust(widths[0]), *right]) + " |")
    print(flush=True)


def describe_machine() -> str:
    """Return the line that says where the figures come from."""
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    models = [line.partition(":")[2].strip() for line in lines if line.startswith("model name")]
    processor = models[0] if models else platform.machine()
    cores = len(os.sched_getaffinity(0))
    return f"{processor}, {cores} cores, Linux, CPython {platform.python_version()}"
