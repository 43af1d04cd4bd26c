"""`--nsys`, `doctor` and .nsys-rep files, against a stand-in for nsys.exe."""

import json
import os
import shutil
import subprocess
import sys
import winreg
from contextlib import nullcontext, suppress
from pathlib import Path

import pytest
from tracing.reading import counts, listing

import nvtxauto
from nvtxauto._base import system, tool
from nvtxauto._base.options import Options
from nvtxauto._native import _cuda, _system
from nvtxauto._nsys import arguments, command, find
from support import ROOT, cli, prebuilt, run, write

WORK = "def work(): pass\nfor _ in range(5000): work()\n"


class StandIn:
    """It is installed where NVIDIA's installer puts nsys."""

    def __init__(self, folder):
        self.folder = folder
        target = folder / "NVIDIA Corporation/Nsight Systems 2026.1.3/target-windows-x64"
        target.mkdir(parents=True)
        self.nsys = Path(shutil.copy(prebuilt("nsys.exe"), target))
        shutil.copy(prebuilt("ToolsInjection64.dll"), target)
        script = Path(__file__).parent / "stand_in_nsys/nsys.py"
        self.env = {
            "NVTXAUTO_NSYS": str(folder / "NVIDIA Corporation"),
            "STAND_IN_NSYS": subprocess.list2cmdline([sys.executable, "-IS", script]),
            "STAND_IN_FOLDER": str(folder),
            "STAND_IN_IMPORTS": str(Path(system.PACKAGE).parent),
            "STAND_IN_RECORDER": shutil.copy(tool.RECORDER, str(target / "recorder.dll")),
        }

    def serve_this_process(self, monkeypatch):
        for name, value in self.env.items():
            monkeypatch.setenv(name, value)

    def calls(self):
        return [json.loads(line) for line in (self.folder / "calls").read_text().splitlines()]


@pytest.fixture
def stand_in(tmp_path_factory):
    return StandIn(tmp_path_factory.mktemp("Program Files"))


# One whole run, from a conda environment that is not activated

PROGRAM = f"""{WORK}
import json, os, subprocess, sys
import only_here
subprocess.run([sys.executable, "-c", "def in_child(): pass\\nin_child()"], check=True)
seen = sys.argv[1:], sys.stdin.read(), os.environ["GIVEN"], sys.prefix, only_here.ANSWER
print(json.dumps(seen), flush=True)
print("to stderr", file=sys.stderr, flush=True)
def leave(): os._exit(7)
leave()
"""
ARGUMENTS = ["", "a b", 'say "hi"', "ends with\\", "%PATH%", "--trace=x", "Zoë 日本"]
# The flag 0 searches as a library does for those that it loads by name: along PATH.
ONLY_HERE = "import ctypes\nANSWER = ctypes.CDLL('answer.dll', winmode=0).answer()"


@pytest.fixture(scope="module")
def conda(tmp_path_factory):
    """An environment with a package and a DLL of its own. The rest it borrows from this one."""
    prefix, own = tmp_path_factory.mktemp("conda") / "Zoë's env", Path(sys.base_prefix)
    write(prefix / "conda-meta/history", "")
    write(prefix / "Lib/site-packages/only_here.py", ONLY_HERE)
    for pattern in (
        "python.exe",
        "python3*.dll",
        "vcruntime*",
        "ucrtbase.dll",
        "zlib.dll",
        "Lib/os.py",
    ):
        for path in own.glob(pattern):
            shutil.copy(path, prefix / path.relative_to(own))
    (prefix / "Library/bin").mkdir(parents=True)
    needed = [*own.glob("Library/bin/ffi*.dll"), *own.glob("Library/bin/sqlite3.dll")]
    for path in prebuilt("answer.dll"), *needed:
        shutil.copy(path, prefix / "Library/bin")
    borrowed = os.pathsep.join(map(str, [ROOT, *filter(None, sys.path)]))
    return prefix, {"PYTHONPATH": borrowed, "CONDA_PREFIX": ""}


@pytest.fixture(scope="module")
def whole(conda, tmp_path_factory):
    stand_in = StandIn(tmp_path_factory.mktemp("Program Files"))
    folder = tmp_path_factory.mktemp("whole") / "100%h sûre"
    write(folder / "main.py", PROGRAM)
    flags = ["--nsys", r"--nsys-arg=-e GIVEN=C:\yes", "-o", "v1.2"]
    words = [conda[0] / "python.exe", "-m", "nvtxauto", *flags, "main.py", *ARGUMENTS]
    return (
        folder,
        stand_in,
        run(*words, cwd=folder, env=conda[1] | stand_in.env, input="in", status=7),
    )


def test_the_program_has_its_own_environment_arguments_and_streams(whole, conda):
    result = whole[2]
    assert json.loads(result.stdout) == [ARGUMENTS, "in", r"C:\yes", str(conda[0]), 42]
    assert "to stderr" in result.stderr.splitlines()


def test_that_package_does_need_the_activation(conda, tmp_path):
    words = conda[0] / "python.exe", "-c", "import only_here"
    assert "answer.dll" in run(*words, cwd=tmp_path, env=conda[1], status=1).stderr


def test_it_leaves_the_report_and_its_export_and_prints_the_tree(whole):
    folder, _, result = whole
    assert listing(folder) == ["main.py", "v1.2.nsys-rep", "v1.2.sqlite"]
    found = counts(folder / "v1.2.sqlite", "work", "in_child", "leave")
    assert found == {"work": 5000, "in_child": 1, "leave": 1}
    assert "Call path" in result.stderr and "wrote v1.2.sqlite" in result.stderr
    assert "nsys:" not in result.stderr and "nsys lacks" not in result.stderr


def test_what_nsys_is_told(whole):
    folder, stand_in, _ = whole
    _, profile, _ = stand_in.calls()
    assert profile[:9] == [
        *["profile", "--trace=cuda,nvtx", "--sample=none", "--cpuctxsw=none", "--wait=primary"],
        *[r"--env-var=GIVEN=C:\yes", "--kill=false"],
        f"--output={folder.as_posix().replace('%', '%%')}/v1.2.nsys-rep",
        "--force-overwrite=true",
    ]


def test_a_venv_of_a_conda_python_and_a_child_that_is_killed(conda, stand_in, tmp_path):
    venv = tmp_path / "venv"
    write(venv / "pyvenv.cfg", f"home = {conda[0]}\ninclude-system-site-packages = true\n")
    (venv / "Scripts").mkdir()
    launchers = Path(sys.base_prefix, "Lib/venv/scripts/nt")
    launcher = next(filter(Path.exists, [launchers / "venvlauncher.exe", launchers / "python.exe"]))
    shutil.copy(launcher, venv / "Scripts/python.exe")
    program = f"""{WORK}
import os, only_here, shutil, subprocess, sys
print(ascii([sys.prefix, shutil.which("python").lower(), only_here.ANSWER]))
subprocess.run([sys.executable, "-c", "import os; os.kill(os.getpid(), 9)"])
"""
    words = [
        venv / "Scripts/python.exe",
        "-m",
        "nvtxauto",
        "--nsys",
        "-q",
        "-o",
        "t",
        "-c",
        program,
    ]
    result = run(*words, cwd=tmp_path, env=conda[1] | stand_in.env)
    assert result.stdout == ascii([str(venv), str(words[0]).lower(), 42]) + "\n"
    assert counts(tmp_path / "t.sqlite", "work") == {"work": 5000}
    assert "nsys lacks the last ranges of a process" in result.stderr


# Other ways to run


def test_ctrl_c_reaches_the_program_and_keeps_the_report(stand_in, tmp_path):
    program = f"{WORK}import os, signal, time\nos.kill(0, signal.CTRL_C_EVENT)\ntime.sleep(60)"
    # It gets a console of its own, or the tests would be interrupted too.
    options = {"cwd": tmp_path, "env": stand_in.env, "creationflags": subprocess.CREATE_NO_WINDOW}
    result = cli("--nsys", "-o", "t", "-c", program, status=0xC000013A, **options)
    assert "KeyboardInterrupt" in result.stderr and "wrote t.sqlite" in result.stderr
    assert counts(tmp_path / "t.sqlite", "work") == {"work": 5000}


def test_regions_steer_the_session_by_its_name(stand_in, tmp_path):
    program = f"import nvtxauto\n{WORK}with nvtxauto.region('é'): work(), work()\nwork()"
    env = stand_in.env | {"STAND_IN_RETURNS": "at once, from launch"}
    cli("--nsys", "--capture=manual", "-q", "-o", "out", "-c", program, cwd=tmp_path, env=env)
    assert counts(tmp_path / "out/é.sqlite", "work") == {"work": 2}
    verbs = [call[0] for call in stand_in.calls()]
    assert verbs == ["launch", "sessions", "start", "stop", "export"]


def test_the_report_of_the_users_own_nsys_is_exported_once(stand_in, tmp_path, monkeypatch):
    write(tmp_path / "train.py", WORK)
    words = [stand_in.nsys, "profile", "-o", "é b#", sys.executable, "-m", "nvtxauto", "train.py"]
    stand_in.serve_this_process(monkeypatch)
    run(*words, cwd=tmp_path, env={"PYTHONPATH": str(ROOT)})
    for _ in range(2):
        tree = nvtxauto.load(tmp_path / "é b#.nsys-rep").tree()
        assert [node.calls for node in tree.find("*(work)")] == [5000]
    assert listing(tmp_path) == ["train.py", "é b#.nsys-rep", "é b#.sqlite"]
    assert [call[0] for call in stand_in.calls()] == ["profile", "export"]


def test_nsys_profile_under_the_users_own_nsys_launch(stand_in, tmp_path):
    step = "@nvtxauto.nsys_profile(output='out')\ndef step(): work()\nstep()"
    program = f"import nvtxauto\n{WORK}{step}"
    words = [stand_in.nsys, "launch", "-e", "NSYS_PROFILING_SESSION_ID=1000", sys.executable]
    run(*words, "-c", program, cwd=tmp_path, env=stand_in.env | {"PYTHONPATH": str(ROOT)})
    assert counts(tmp_path / "out/step.sqlite", "work") == {"work": 1}
    assert (tmp_path / "out/step.nsys-rep").exists()


def test_a_value_that_only_linux_has_stops_the_run(stand_in, tmp_path):
    flags = ["--nsys", "--nsys-arg=--trace=osrt"]
    result = cli(*flags, "-c", "print('ran')", cwd=tmp_path, env=stand_in.env, status=2)
    assert "did not start the program: Illegal --trace argument 'osrt,nvtx'" in result.stderr
    assert (result.stdout, listing(tmp_path)) == ("", [])


def test_a_switch_that_only_linux_has_is_refused(stand_in, monkeypatch):
    stand_in.serve_this_process(monkeypatch)
    options = Options(nsys_arg=["--trace-fork-before-exec=true"])
    with pytest.raises(nvtxauto.OptionError, match="not an option of `nsys profile`"):
        arguments.plan(str(stand_in.nsys), options, False)


def test_reports_are_read_from_what_nsys_prints(tmp_path):
    first, second = write(tmp_path / "a b.1.nsys-rep", ""), write(tmp_path / "a b.2.nsys-rep", "")
    printed = f"Generated:\r\n    {first}\r\nGenerated:\r\n\t{second.as_posix()}\r\n".encode()
    assert command.generated(command.text_of(printed)) == [first.as_posix(), second.as_posix()]


def test_doctor(stand_in, tmp_path):
    load = f"import ctypes, runpy; ctypes.CDLL({str(prebuilt('nvcuda.dll'))!r})"
    words = [sys.executable, "-c", f"{load}; runpy.run_module('nvtxauto', run_name='__main__')"]
    lines = run(*words, "doctor", cwd=tmp_path, env=stand_in.env).stdout.splitlines()
    found = {line[6:19].strip(): (line[:5].strip(), line[19:]) for line in lines}
    assert found["nsys"] == ("ok", f"2026.1.3, {stand_in.nsys.as_posix()}")
    assert found["batches"] == ("note", "not used: each range is sent on its own")
    assert found["recorder"] == found["--nsys"] == ("ok", "round trip: all 5,000 calls came back")
    assert found["CUDA driver"] == ("ok", "supports CUDA 12.4")
    assert listing(tmp_path) == []


def test_pytorch_gets_its_path_in_the_code_page():
    assert system.narrow_path("C:/Zoë/x") == "C:/Zoë/x".encode("mbcs")
    with pytest.raises(nvtxauto.Error, match="code page"):
        system.narrow_path("C:/\ud800/x")


# Finding it


def test_each_place_wins_over_those_after_it(tmp_path, monkeypatch):
    for name in "NVTXAUTO_NSYS", "CUDA_HOME", "CUDA_PATH", "NVTX_INJECTION64_PATH":
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    monkeypatch.setenv("PROGRAMFILES", str(tmp_path / "Programs [1]"))
    monkeypatch.setenv("CONDA_PREFIX", str(tmp_path / "conda"))
    monkeypatch.setattr(winreg, "OpenKey", lambda *_: nullcontext())
    monkeypatch.setattr(winreg, "QueryValueEx", lambda *_: ("2024.1", winreg.REG_SZ))
    monkeypatch.setattr(winreg, "QueryValue", lambda _, version: f"{tmp_path}\\{version}\\")
    monkeypatch.chdir(tmp_path)
    write(tmp_path / "nsys.exe", ""), write(tmp_path / "bin/nsys.bat", "")
    assert find.find_nsys() is None
    usual = "Programs [1]/NVIDIA Corporation"
    for folder in (
        "conda/Library/nsight-compute/2025.1.1/host/target-windows-x64",
        "2024.1/target-windows-x64",
        f"{usual}/Nsight Compute 2026.1.0/host/target-windows-x64",
        f"{usual}/Nsight Systems 2025.9.1/target-windows-x64",
        f"{usual}/Nsight Systems 2025.10.1/target-windows-x64",
        "bin",
    ):
        assert write(tmp_path / folder / "nsys.exe", "").as_posix() == find.find_nsys()
    chosen = write(tmp_path / "my own/target-windows-x64/nsys.exe", "")
    for spelling in chosen, f'"{chosen}"', f"{chosen.parent}\\", chosen.parent.parent:
        monkeypatch.setenv("NVTXAUTO_NSYS", str(spelling))
        assert find.find_nsys() == chosen.as_posix()


def test_a_driver_in_the_current_folder_is_not_loaded(tmp_path, monkeypatch):
    shutil.copy(prebuilt("nvcuda.dll"), tmp_path)
    monkeypatch.chdir(tmp_path)
    with suppress(RuntimeError):
        _cuda.version()
    loaded = _system.libraries_of(os.getpid())
    assert loaded and tmp_path not in {Path(library).parent for library in loaded}
