import sys

import pytest

from nvtxauto import Error
from nvtxauto._nsys import find
from support import write


@pytest.fixture
def program(tmp_path, monkeypatch):
    """Hides every real nsys, and gives a function that makes a pretended one."""
    for name in "NVTXAUTO_NSYS", "CUDA_HOME", "CUDA_PATH", "CONDA_PREFIX":
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    monkeypatch.setattr(sys, "prefix", str(tmp_path / "env [1]"))
    monkeypatch.setattr(sys, "base_prefix", str(tmp_path / "env [1]"))
    monkeypatch.setattr(find.nvidia, "install_folders", lambda: [str(tmp_path / "opt")])

    def make(path):
        write(tmp_path / path, "#!/bin/sh\n").chmod(0o755)
        return str(tmp_path / path)

    return make


def test_each_place_wins_over_those_after_it(program, tmp_path, monkeypatch):
    assert find.find_nsys() is None
    monkeypatch.setenv("CONDA_PREFIX", str(tmp_path / "conda"))
    monkeypatch.setenv("CUDA_HOME", str(tmp_path / "cuda"))
    for path in (
        "conda/bin/nsys",
        "env [1]/nsight-compute-2026.1.0/host/target-linux-x64/nsys",
        "opt/nsight-systems/2025.9.1/bin/nsys",
        "opt/nsight-systems/2025.10.1/bin/nsys",
        "cuda/bin/nsys",
        "bin/nsys",
    ):
        assert program(path) == find.find_nsys()
    chosen = program("mine/bin/nsys")
    for spelling in chosen, f" {tmp_path}/mine/bin/ ", f"{tmp_path}/mine":
        monkeypatch.setenv("NVTXAUTO_NSYS", spelling)
        assert find.find_nsys() == chosen


def test_a_wrong_choice_is_not_passed_over(program, monkeypatch):
    program("bin/nsys")
    monkeypatch.setenv("NVTXAUTO_NSYS", "/nowhere/nsys")
    with pytest.raises(Error, match="NVTXAUTO_NSYS is '/nowhere/nsys'"):
        find.find_nsys()


def test_the_library_is_found_behind_the_toolkits_script(program):
    library = program("cuda/nsight-systems-2026.1.0/target-linux-x64/libToolsInjection64.so")
    assert find.nvtx_library(program("cuda/bin/nsys")) == library
