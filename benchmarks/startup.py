"""The time from starting a command to the first line of its script, beside `python -c pass`."""

import compileall
import importlib.util
import sys
import time
from functools import partial
from pathlib import Path

import nvtxauto
from benchmarks.measure import best_of, print_table, run, scratch

# The monotonic clock is the same in every process.
SCRIPT = "import time; print(time.monotonic())\n"
LAUNCHER = ["-m", "nvtxauto", "-q", "--force", "-o", "trace.sqlite"]


def first_line(folder: Path, *arguments: str) -> float:
    start = time.monotonic()
    printed = run(sys.executable, *arguments, cwd=folder).stdout
    return float(printed.splitlines()[0]) - start


def main(quick: bool) -> None:
    # As after an installation, even where Python is told to write no bytecode.
    compileall.compile_dir(Path(nvtxauto.__file__).parent, quiet=1)
    with scratch() as folder:
        configured = folder / "configured"
        configured.mkdir()
        (configured / "pyproject.toml").write_text("[tool.nvtxauto]\nmax-depth = 50\n")
        (folder / "script.py").write_text(SCRIPT)
        script = str(folder / "script.py")
        timer = partial(partial, first_line, folder)
        cases = {
            "`python -c pass`, to its exit": lambda: run(sys.executable, "-c", "pass").seconds,
            "`python script.py`": timer(script),
            "`python -m nvtxauto script.py`": timer(*LAUNCHER, script),
            "The same, with `[tool.nvtxauto]`": partial(first_line, configured, *LAUNCHER, script),
            "`python -m cProfile script.py`": timer("-m", "cProfile", "-o", "stats", script),
        }
        if importlib.util.find_spec("viztracer"):
            cases["`python -m viztracer script.py`"] = timer("-m", "viztracer", "--quiet", script)
        best = best_of(2 if quick else 30, cases)
    base = next(iter(best.values()))
    print_table(
        ["Command", "To the first line", "Ratio"],
        [(name, f"{took * 1e3:.1f} ms", f"{took / base:.2f}x") for name, took in best.items()],
    )
