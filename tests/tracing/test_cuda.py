"""--cuda-profiler and --cuda-sync, against a stand-in and the Toolkit's stub. No GPU is used."""

import ctypes
import ctypes.util
import os
import re
from pathlib import Path

import pytest
from tracing.reading import counts

from nvtxauto._base.system import CUDA_DRIVER
from support import ROOT, TOOLS, WINDOWS, cli, prebuilt, run, write

FLAGS = ["--cuda-profiler", "--cuda-sync", "-q", "-o", "out"]
LOAD = f"ctypes.CDLL({CUDA_DRIVER!r}, winmode=0)"  # which looks along PATH on Windows
PROGRAM = f"""
    import asyncio, ctypes, nvtxauto
    driver = {LOAD}
    driver.cuInit(0)
    def step(): print("step", flush=True)
    async def main():
        async with nvtxauto.region("async"):
            step()
    step()
    with nvtxauto.region("sync"):
        step()
    asyncio.run(main())
    print("leftovers", driver.leftovers())
"""
CAPTURED = ["cuda start 102", "step", "cuda sync 102", "cuda sync 100", "cuda stop 102"]
SIMPLE = "import nvtxauto\ndef f(): pass\nfor _ in 'ab':\n with nvtxauto.region('r'): f()"


@pytest.fixture(scope="module")
def stand_in(tmp_path_factory):
    if WINDOWS:
        return {"PATH": f"{prebuilt(CUDA_DRIVER).parent};{os.environ['PATH']}"}
    folder = tmp_path_factory.mktemp("driver")
    source = Path(__file__).with_name("stand_in_driver.c")
    run(
        "cc",
        "-shared",
        "-fPIC",
        "-Wl,-soname,libcuda.so.1",
        "-o",
        "libcuda.so.1",
        source,
        cwd=folder,
    )
    return {"LD_LIBRARY_PATH": str(folder)}


@pytest.fixture(scope="module")
def stub():
    for path in (TOOLS / "cuda-stub").glob("targets/*/lib/stubs/libcuda.so"):
        return path
    pytest.skip(f"the CUDA Toolkit's stub driver is not under {TOOLS}; `make tools` installs it")


def test_regions_start_wait_for_every_gpu_in_use_and_stop(tmp_path, stand_in, backend):
    write(tmp_path / "main.py", PROGRAM)
    # nsys itself needs more of a driver than the stand-in has, so only the program loads it.
    driver = prebuilt(CUDA_DRIVER) if WINDOWS else Path(stand_in["LD_LIBRARY_PATH"], CUDA_DRIVER)
    load = f"import ctypes; ctypes.CDLL({str(driver)!r}); import main"
    flags = [*backend.flags, *FLAGS, "--capture", "manual"]
    flags += ["--nsys-arg=--trace=nvtx"] if backend.flags else []
    result = cli(*flags, "-c", load, cwd=tmp_path, env=backend.env)
    assert result.stdout.splitlines() == ["step", *CAPTURED, *CAPTURED, "leftovers 0"]
    assert counts(tmp_path / "out/async.sqlite", "step") == {"step": 1}


def test_windows_do_too(tmp_path, stand_in):
    write(tmp_path / "main.py", PROGRAM)
    result = cli(*FLAGS, "--window", "step:2", "main.py", cwd=tmp_path, env=stand_in)
    assert result.stdout.splitlines() == ["step", *CAPTURED, "step", "leftovers 0"]


def test_so_do_regions_in_a_run_that_captures_everything(tmp_path, stand_in):
    write(tmp_path / "main.py", PROGRAM)
    result = cli(*FLAGS, "main.py", cwd=tmp_path, env=stand_in)
    assert result.stdout.splitlines() == ["step", *CAPTURED, *CAPTURED, "leftovers 0"]
    assert counts(tmp_path / "out", "step", "sync") == {"step": 3, "sync": 1}


GRAPHS = f"""
    import asyncio, ctypes, threading, types, nvtxauto
    from tracing.stand_in_torch import cuda, sys
    driver = {LOAD}
    driver.cuInit(0)
    cuda._lazy_init()
    cuda.graph = types.SimpleNamespace(default_capture_stream=types.SimpleNamespace(cuda_stream=9))
    def region(name):
        with nvtxauto.region(name): print(name, flush=True)
    async def on_a_loop():
        async with nvtxauto.region("async"): print("async", flush=True)
    for stream, name in (7, "blocking"), (9, "on another thread"), (0, "none"):
        driver.capture_on(stream)
        region(name)
    on_this_thread = lambda: threading.current_thread() is threading.main_thread()
    sys.modules["torch._C"]._cuda_isCurrentStreamCapturing = on_this_thread
    region("current")
    asyncio.run(on_a_loop())
    print("leftovers", driver.leftovers())
"""


def test_nobody_waits_while_a_graph_is_captured(tmp_path, stand_in):
    write(tmp_path / "main.py", GRAPHS)
    env = {**stand_in, "PYTHONPATH": f"{ROOT}{os.pathsep}{ROOT}/tests"}
    result = cli("--cuda-sync", "--capture=manual", "-q", "main.py", cwd=tmp_path, env=env)
    assert result.stdout.splitlines() == [
        *["blocking", "on another thread", "none", "cuda sync 102", "cuda sync 100"],
        *["current", "async", "leftovers 0"],
    ]
    assert result.stderr.count("--cuda-sync did nothing: a CUDA graph was being captured") == 1


def test_without_the_flags_the_driver_is_left_alone(tmp_path, stand_in):
    write(tmp_path / "main.py", PROGRAM)
    result = cli("--capture", "manual", "main.py", cwd=tmp_path, env=stand_in)
    assert "cuda" not in result.stdout


@pytest.mark.parametrize("flags", [[], ["--capture=manual"], ["--torch"]], ids=" ".join)
def test_a_run_that_used_cuda_says_once_how_to_get_gpu_data(flags, tmp_path, stand_in):
    write(tmp_path / "main.py", PROGRAM)
    lines = cli(*flags, "main.py", cwd=tmp_path, env=stand_in).stderr.splitlines()
    [line] = [line for line in lines if "used a GPU" in line]
    assert "--torch" in line and "--nsys" in line and line in lines[-2:]


def test_loading_the_driver_is_no_use_of_it(tmp_path, stand_in):
    program = f"import ctypes; {LOAD}"
    assert "GPU" not in cli("-c", program, cwd=tmp_path, env=stand_in).stderr


def test_cuda_is_never_initialised_by_us(tmp_path, stand_in):
    program = f"import ctypes; {LOAD}\n{SIMPLE}" if WINDOWS else SIMPLE  # We do not search PATH.
    result = cli(*FLAGS, "--capture", "manual", "-c", program, cwd=tmp_path, env=stand_in)
    assert result.stdout == ""
    assert result.stderr.count("use the GPU once before the region") == 1


@pytest.mark.linux
def test_the_stub_is_named_and_the_run_goes_on(tmp_path, stub):
    (tmp_path / "libcuda.so.1").symlink_to(stub)
    env = {"LD_LIBRARY_PATH": str(tmp_path)}
    result = cli(*FLAGS, "--capture", "manual", "-c", SIMPLE, cwd=tmp_path, env=env)
    assert result.stderr.count("the CUDA Toolkit's stub") == 2  # once for each flag
    assert counts(tmp_path / "out/r.2.sqlite", "f") == {"f": 1}


@pytest.mark.linux
def test_every_function_that_we_call_is_in_the_real_drivers_interface(stub):
    sources = ROOT / "src/cuda/module.c", ROOT / "src/hook/python/libraries.c"
    names = set(re.findall(r"\bcu[A-Z]\w+", "".join(map(Path.read_text, sources))))
    exported = stub.read_bytes()
    assert len(names) > 10
    assert [name for name in names if f"{name}\0".encode() not in exported] == []


@pytest.mark.only_if(ctypes.util.find_library("cuda") is None)
def test_without_a_driver_it_says_so_and_goes_on(tmp_path):
    result = cli(*FLAGS, "--capture", "manual", "-c", SIMPLE, cwd=tmp_path)
    assert "--cuda-profiler did nothing: there is no CUDA driver" in result.stderr
    assert counts(tmp_path / "out/r.sqlite", "f") == {"f": 1}
