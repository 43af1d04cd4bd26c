"""What stands between a command and its Python: a venv, a console script, a batch file."""

import json
import os
import sys
import venv
from subprocess import PIPE, Popen

import pytest
from pip._vendor.distlib.scripts import ScriptMaker
from run.test_untraced_children import CHAINING
from run.traces import callers, calls, ranges

from nvtxauto._base.system import supervising
from support import cli, run, write

FAMILY = """
import os, subprocess, sys
def work(x=0): pass
def main():
    work()
    if sys.argv[1:] != ["leaf"]:
        print(os.getpid(), sys.prefix, "__PYVENV_LAUNCHER__" in os.environ, sep="|")
        path = "chain;" + os.environ["PYTHONPATH"]
        subprocess.run([sys.executable, __file__, "leaf"], env=os.environ | {"PYTHONPATH": path})
    if not sys.argv[1:]:
        from concurrent.futures import ProcessPoolExecutor
        with ProcessPoolExecutor(1) as pool:
            list(pool.map(work, range(5)))
if __name__ == "__main__":
    main()
"""


@pytest.fixture(scope="module")
def scripts(tmp_path_factory):
    """The folder of a venv's programs, with console scripts as pip makes them."""
    folder = tmp_path_factory.mktemp("Zoë's venv") / "a b"
    venv.create(folder, system_site_packages=True)
    write(folder / "Lib/site-packages/family.py", FAMILY)
    maker = ScriptMaker(None, str(folder / "Scripts"))
    maker.executable, maker.variants = f'"{folder / "Scripts/python.exe"}"', {""}
    maker.make_multiple(["nvtxauto = nvtxauto.cli:main", "family = family:main"])
    return folder / "Scripts"


def test_the_console_script_of_a_venv(tmp_path, scripts):
    write(tmp_path / "sub/s.py", FAMILY)
    write(tmp_path / "chain/sitecustomize.py", CHAINING)
    write(tmp_path / "nvtxauto.py", "raise SystemExit('shadowed')")
    result = run(scripts / "nvtxauto.exe", "-qo", "%p.sqlite", "sub/s.py", cwd=tmp_path)
    pid, prefix, has_variable = result.stdout.strip().split("|")
    assert (os.path.basename(prefix), has_variable, result.stderr) == ("a b", "False", "")
    trace = tmp_path / f"{pid}.sqlite"
    assert calls(trace)["work"] == 7
    roles = sorted(process["role"] for process in callers(trace, "work"))
    assert roles == ["SpawnProcess-1", "main", "s.py"]


def test_exec_knows_its_python_behind_launchers(tmp_path, scripts):
    env = {"PATH": f"{scripts};{os.environ['PATH']}"}
    result = cli("exec", "-qo", "t", "--no-children", "family", "one", cwd=tmp_path, env=env)
    assert {row[0] for row in ranges(tmp_path / "t")} == {int(result.stdout.split("|")[0])}
    assert calls(tmp_path / "t")["work"] == 1


def test_a_batch_file_is_found_and_gets_its_arguments_as_text(tmp_path):
    words = ["plain", "", "a b", "é", "x&echo", "a|b>c", "^(", "!OS!", "end \\"]
    write(tmp_path / "show.py", "import json, sys; print(json.dumps(sys.argv[1:]))")
    write(tmp_path / "my bin/job.cmd", f'@"{sys.executable}" show.py %*\n@exit 7')
    write(tmp_path / "my bin/job", "for another shell")
    env = {"PATH": f"{tmp_path / 'my bin'};{os.environ['PATH']}"}
    result = cli("exec", "-qo", "t", "--", "job", *words, cwd=tmp_path, env=env, status=7)
    assert json.loads(result.stdout) == words
    assert [process["role"] for process in callers(tmp_path / "t", "<module>")] == ["show.py"]


def test_no_variable_is_expanded_in_them():
    """Wine's cmd.exe expands a batch file's arguments once more, so only the line can be tested."""
    line = supervising.windows._batch_line(["C:/a b/job.bat", "%OS%", 'say "&"'])
    assert line == r'"C:\a b\job.bat" "%%cd:~,%OS%%cd:~,%" "say ""&"""'


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["./bad.py"], "start it with `nvtxauto run`"),
        (["bad.exe"], "cannot start 'bad.exe': "),
        (["bad.bat", "two\nlines"], "an argument with a line break"),
    ],
    ids=["script", "damaged", "line break"],
)
def test_a_command_that_cannot_start_leaves_nothing(tmp_path, words, said):
    file = write(tmp_path / words[0], "no program")
    result = cli("exec", "--", *words, cwd=tmp_path, status=2, env={"PATHEXT": ".EXE;.BAT;.PY"})
    assert said in result.stderr and result.stderr.count("\n") == 1
    assert "chmod" not in result.stderr and "#!" not in result.stderr and "%1" not in result.stderr
    assert os.listdir(tmp_path) == [file.name]


def test_a_decorated_function_in_a_venv(tmp_path, scripts):
    code = "import nvtxauto\ndef work(): pass\nnvtxauto.nsys_profile(output='ö t')(work)()"
    assert "── work " in run(scripts / "python.exe", "-c", code, cwd=tmp_path).stderr
    assert calls(tmp_path / "ö t/work.sqlite")["work"] == 2  # the region, and the call


def test_a_subprocess_in_a_region_and_attach_behind_launchers(tmp_path, scripts):
    source = """
        import family, nvtxauto, subprocess, sys
        with nvtxauto.region("r"):
            subprocess.run([sys.executable, "-c", "from family import *; work(), work()"])
        print(flush=True)
        input()
    """
    command = (
        scripts / "nvtxauto.exe",
        "-qoout",
        "--capture=manual",
        write(tmp_path / "s.py", source),
    )
    with Popen(command, cwd=tmp_path, stdin=PIPE, stdout=PIPE) as program:
        program.stdout.readline()
        assert "s.py" in cli("attach", program.pid, "--duration=1ms", cwd=tmp_path).stdout
        program.communicate(b"\n")
    assert calls(tmp_path / "out/r.sqlite")["work"] == 2
