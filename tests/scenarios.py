"""Builds and runs recorder/native/scenarios.c. `run` beside it picks a compiler, or an emulator."""

import importlib.util
import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from support import ROOT, WINDOWS, prebuilt, run

COMPILER = os.environ.get("NVTXAUTO_TEST_CC")
EMULATOR = os.environ.get("NVTXAUTO_TEST_EMULATOR", "")
KILLED = 1 if WINDOWS else -9  # the status after `Popen.kill`


def header_folders():
    packaged = [found for root in sys.path for found in Path(root).glob("nvidia/cu*/include")]
    return [Path(os.environ.get("NVTX_INCLUDE_DIR", "src")), *packaged]


def compile_c(output, *arguments):
    flags = ["-std=c11", "-D_GNU_SOURCE", "-O1", "-g", "-Wall", "-Werror", "-pthread", "-Isrc"]
    flags += [f"-isystem{folder}" for folder in header_folders()]
    run(*shlex.split(COMPILER or "cc"), *flags, *arguments, "-ldl", "-o", output, cwd=ROOT)
    return output


@pytest.fixture(scope="session")
def scenarios_environment(tmp_path_factory):
    library = importlib.util.find_spec("nvtxauto._native._recorder").origin
    if WINDOWS:
        return {"SCENARIOS": str(prebuilt("scenarios.exe")), "NVTX_INJECTION64_PATH": library}
    folder = tmp_path_factory.mktemp("native")
    program = compile_c(
        folder / "scenarios",
        "tests/recorder/native/scenarios.c",
        "src/support/os/clock.c",
        "src/support/os/linux/clock.c",
    )
    if COMPILER:
        folders = "recorder", "support", "support/os", "support/os/linux"
        sources = [path for folder in folders for path in ROOT.glob(f"src/{folder}/*.c")]
        library = compile_c(folder / "recorder.so", "-shared", "-fPIC", *sources)
    return {
        "SCENARIOS": str(program),
        "NVTX_INJECTION64_PATH": str(library),
        "TSAN_OPTIONS": "halt_on_error=1:atexit_sleep_ms=0",
    }


@pytest.fixture
def spool(tmp_path):
    (tmp_path / "run.spool").mkdir()
    return tmp_path / "run.spool"


@pytest.fixture
def scenario(scenarios_environment, spool):
    """A function that runs a scenario to its end, recording into `spool`."""

    def run_scenario(name, amount=0, env=None, prefix=(), **options):
        command = [
            *prefix,
            *EMULATOR.split(),
            scenarios_environment["SCENARIOS"],
            name,
            spool,
            amount,
        ]
        return run(*command, cwd=spool.parent, env=scenarios_environment | (env or {}), **options)

    return run_scenario


@pytest.fixture
def start_until_killed(scenarios_environment):
    """A function that starts that scenario in a folder, and returns once it records."""
    processes = []

    def start(folder, rounds, env=None):
        (folder / "run.spool").mkdir(parents=True, exist_ok=True)
        (folder / "confirmed").write_bytes(bytes(32))
        command = [*EMULATOR.split(), scenarios_environment["SCENARIOS"]]
        process = subprocess.Popen(
            [*command, "until_killed", folder / "run.spool", str(rounds)],
            env=os.environ | scenarios_environment | (env or {}),
            stdout=subprocess.PIPE,
        )
        processes.append(process)
        with process.stdout:
            assert process.stdout.readline() == b"\n"
        return process

    yield start
    for process in processes:
        process.kill()
        process.wait()


@pytest.fixture
def no_shared_mappings(tmp_path):
    """The environment of a program whose spool is on a file system without shared mappings."""
    source = "tests/recorder/native/no_shared_mappings.c"
    shim = compile_c(tmp_path / "shim.so", "-shared", "-fPIC", source)
    return {"LD_PRELOAD": f"{os.environ.get('LD_PRELOAD', '')} {shim}"}
