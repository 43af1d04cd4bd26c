"""A Python child that a trace lacks gets a note, and no other process does."""

import os
import sys
import tempfile
from pathlib import Path

import pytest
from run.traces import calls

import nvtxauto
from support import WINDOWS, cli, on_linux, python, write

START = """
import multiprocessing, os, subprocess, sys, time, nvtxauto
from subprocess import run
PY, own = sys.executable, os.environ | {"PYTHONPATH": "src"}
bare = {name: os.environ[name] for name in os.environ if name == "SYSTEMROOT"}
WAIT = [PY, "-c", "import sys; print(flush=True); sys.stdin.read()"]
def waiting(*command, **options):
    child = subprocess.Popen(command, stdin=-1, stdout=-1, **options)
    child.stdout.readline()
    return child
"""


def causes(trace):
    return sorted(n.subject for n in nvtxauto.load(trace).notes if n.kind == "untraced-child")


def traced(folder, body, *flags):
    write(folder / "s.py", START + body)
    return cli("-qo", "out", *flags, "s.py", cwd=folder).stderr


@pytest.mark.parametrize(
    ("cause", "body"),
    [
        ("path", "run([PY, '-c', ''], env=own)"),
        on_linux("path", "run(['./script'], env=own, cwd='bin', preexec_fn=os.setsid)"),
        on_linux("path", "os.system(f'PYTHONPATH=src {PY} -c pass')"),
        on_linux("path", "os.execve(PY, [PY, '-c', ''], own)"),
        on_linux("flag", "os.waitpid(os.posix_spawn(PY, [PY, '-uI', '-c', ''], os.environ), 0)"),
        on_linux("flag", "run(['env', PY, '-W', 'error', '-S', '-c', ''])"),
        ("flag", """run(f'"{PY}" -E -c "pass"', shell=True)"""),
        ("environment", "run([PY, '-c', ''], env=bare)"),
        (
            "sitecustomize",
            "os.environ['PYTHONPATH'] = 'bin' + os.pathsep + os.environ['PYTHONPATH']\n"
            "if __name__ == '__main__':\n"
            " (child := multiprocessing.get_context('spawn').Process()).start(), child.join()",
        ),
    ],
)
def test_a_brief_child_is_named(tmp_path, cause, body):
    write(tmp_path / "bin/script", f"#!{sys.executable}\n").chmod(0o755)
    write(tmp_path / "bin/sitecustomize.py", "")
    said = traced(tmp_path, body)
    assert causes(tmp_path / "out") == [cause]
    assert said.count("\n") == 1 and ": python" in said


def test_so_is_one_that_another_program_starts(tmp_path):
    write(tmp_path / "start.sh", 'PYTHONPATH=src "$1" -c "import time; time.sleep(2)"\ntrue')
    write(tmp_path / "start.bat", '@set PYTHONPATH=src\n@%1 -c "import time; time.sleep(2)"')
    script = ["start.bat"] if WINDOWS else ["sh", "start.sh"]
    said = cli("exec", "-qo", "out", *script, sys.executable, cwd=tmp_path).stderr
    assert causes(tmp_path / "out") == ["path"] and said.count("\n") == 1


def test_there_are_no_false_alarms(tmp_path):
    write(tmp_path / "chain/sitecustomize.py", CHAINING)
    body = """if __name__ == "__main__":
        run("exit", shell=True, env=bare), run([PY, "-V"], env=bare), run([PY, "-c", "", "-I"])
        if os.name == "posix": run(f'PYTHONPATH="$PYTHONPATH:src" {PY} -c pass', shell=True)
        path = "chain" + os.pathsep + os.environ["PYTHONPATH"]
        run([PY, "-c", ""], env=os.environ | {"PYTHONPATH": path})
        try: run(["/nowhere/python"], env={})
        except OSError: pass
        inner = f"import subprocess; subprocess.run([{PY!r}, '-Ic', 'import time; time.sleep(1)'])"
        run([PY, "-m", "nvtxauto", "-qo", "inner", "-c", inner], stderr=subprocess.DEVNULL)
        how = "forkserver" if os.name == "posix" else "spawn"
        with multiprocessing.get_context(how).Pool(1) as pool: pool.map(abs, [1])
    """
    assert traced(tmp_path, body) == ""
    assert causes(tmp_path / "inner") == ["flag"]


CHAINING = """
import os, sys
sys.path.remove(os.path.dirname(__file__))
this = sys.modules.pop("sitecustomize")
try: import sitecustomize
except ImportError: sys.modules["sitecustomize"] = this
"""


@pytest.mark.parametrize("flag", ["--no-children", "--ranks=1"])
def test_nor_for_children_that_are_not_wanted(tmp_path, flag):
    body = "run([PY, '-Ic', '']), run([PY, '-c', ''], env=os.environ | {'RANK': '1'})"
    assert traced(tmp_path, body, flag) == ""


def test_a_capture_names_the_children_that_live_meanwhile(tmp_path):
    body = "children = waiting(*WAIT, env=own), waiting(*WAIT)\nwith nvtxauto.region('r'): pass"
    said = traced(tmp_path, body, "--capture=manual")
    assert causes(tmp_path / "out/r.sqlite") == ["path"] and said.count("\n") == 1


def test_so_does_nsys_profile(tmp_path):
    body = "child = waiting(*WAIT)\nnvtxauto.nsys_profile(output='out', quiet=True)(lambda: 0)()"
    python(write(tmp_path / "s.py", START + body), cwd=tmp_path)
    [trace] = tmp_path.glob("out/*.sqlite")
    assert causes(trace) == ["no-launcher"]


@pytest.mark.only_if(not WINDOWS and os.geteuid() == 0)
@pytest.mark.parametrize("is_reachable", [True, False])
def test_a_fork_after_setuid_is_recorded_or_named(is_reachable):
    body = "def work(): pass\nos.setuid(65534)\nos.wait() if os.fork() else os._exit(work() or 0)"
    with tempfile.TemporaryDirectory(dir="/tmp") as name:
        (folder := Path(name)).chmod(0o755 if is_reachable else 0o700)
        traced(folder, body)
        assert calls(folder / "out")["work"] == is_reachable
        assert causes(folder / "out") == ([] if is_reachable else ["user"])
