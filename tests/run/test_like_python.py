"""A program sees, prints and returns under the launcher what it does under `python`."""

import os
import py_compile
import signal
import subprocess
import sys
import zipfile

import pytest
from run.traces import calls, nested, wait_for

from support import INTERRUPTED, WINDOWS, cli, on_linux, python, run, write

PROBE = """
import sys
names = dict(globals())
spec, loader = names["__spec__"], names["__loader__"]
print(sys.argv, sys.orig_argv[1:], sys.path, sorted(names), sys.flags, sys.warnoptions)
print([names.get(n) for n in ("__name__", "__file__", "__package__", "__cached__", "__doc__")])
print(spec and (spec.name, spec.origin), type(loader), type(names["__builtins__"]))
print(sys.modules["__main__"].__dict__ is globals(), sys._getframe().f_code.co_filename)
def annotated(x: int): pass
print(annotated.__annotations__)
"""


def assert_same(folder, *words, flags=(), **options):
    plain = python(*flags, *words, cwd=folder, status=None, **options)
    ours = ["-m", "nvtxauto", "run", "-q", "-o", folder / "t.sqlite"]
    traced = python(*flags, *ours, *words, cwd=folder, status=None, **options)
    assert traced.stderr == plain.stderr
    assert traced.stdout == plain.stdout
    assert traced.returncode == plain.returncode
    return traced


@pytest.fixture
def programs(tmp_path):
    for name in ("s.py", "sub/s.py", "a b/é.py", "app/__main__.py", "pkg/__main__.py", "-odd.py"):
        write(tmp_path / name, PROBE)
    write(tmp_path / "pkg/__init__.py", "import sys; print(sys.argv)")
    if not WINDOWS:
        (tmp_path / "link.py").symlink_to("sub/s.py")
    py_compile.compile(tmp_path / "s.py", tmp_path / "built.pyc")
    with zipfile.ZipFile(tmp_path / "app.zip", "w") as archive:
        archive.writestr("__main__.py", PROBE)
    return tmp_path


@pytest.mark.parametrize(
    "words",
    [
        ["s.py", "--lr", "3", "-q", "--help", "--", "", 'a "b" é\\', '\\\\"', "%PATH%\t^&"],
        ["./sub/../sub/s.py"],
        ["a b/é.py"],
        on_linux(["link.py"]),
        ["built.pyc"],
        ["app"],
        ["app/"],
        ["app.zip", "-o"],
        ["--", "-odd.py", "x"],
        ["-m", "s", "-q"],
        ["-mpkg", "x"],
        ["-c", PROBE, "-m", "x"],
    ],
    ids=lambda words: words[0],
)
def test_the_program_sees_the_same(programs, words):
    assert "__main__" in assert_same(programs, *words).stdout
    assert calls(programs / "t.sqlite")["<module>"] >= 1


def test_the_current_directory_as_a_program(programs):
    assert_same(programs / "app", ".")


def test_a_program_on_standard_input(tmp_path):
    assert "'-', 'x'" in assert_same(tmp_path, "-", "x", input=PROBE).stdout


@pytest.mark.parametrize("flags", [["-I"], ["-uOO", "-W", "error", "-Xdev"]], ids=str)
@pytest.mark.parametrize("words", [["sub/s.py"], ["app"]], ids=str)
def test_interpreter_flags_hold(programs, flags, words):
    assert assert_same(programs, *words, flags=flags).returncode == 0


@pytest.mark.parametrize(
    "source",
    [
        "\ufeffprint(ascii('é'))\n".encode(),
        "x = '''é\r\n'''\r\nprint(ascii(x))\r\n".encode(),
        "# coding: latin-1\nprint(ascii('é'))".encode("latin-1"),
    ],
    ids=["bom", "crlf", "latin-1"],
)
def test_source_as_editors_save_it(tmp_path, source):
    (tmp_path / "s.py").write_bytes(source)
    assert "\\xe9" in assert_same(tmp_path, "s.py").stdout


@pytest.mark.parametrize("flags", [[], ["-OO"]], ids=str)
def test_code_is_compiled_as_python_would(tmp_path, flags):
    code = "# coding: latin-1\n'doc'\ndef f(x: int): pass\n"
    code += "print(ascii('é'), f.__annotations__, __doc__, __debug__)"
    printed = assert_same(tmp_path, "-c", code, flags=flags).stdout
    assert printed.startswith("'\\xe9' {'x': <class 'int'>}")


def test_a_script_is_not_cut_short_at_a_null_byte(tmp_path):
    (tmp_path / "s.py").write_bytes(b"print(1)\n\0print(2)\n")
    result = cli("s.py", cwd=tmp_path, status=1)
    assert (result.stdout, "cannot contain null bytes" in result.stderr) == ("", True)


ENDINGS = {
    "status": ("sys.exit(3)", 3),
    "message": ("sys.exit('bye')", 1),
    "exception": ("raise ValueError('x') from KeyError()", 1),
    "our error": ("import nvtxauto; raise nvtxauto.OptionError('x')", 1),
    "broken pipe": ("raise BrokenPipeError", 1),
    "interrupt": ("raise KeyboardInterrupt", INTERRUPTED),
    "interrupt in a console": (
        "import code; code.InteractiveInterpreter().runsource('raise KeyboardInterrupt')",
        0,
    ),
    "own hook": ("sys.excepthook = lambda k, e, t: print(t.tb_frame.f_code.co_name); 1 / 0", 1),
    "exiting hook": ("sys.excepthook = lambda *_: sys.exit(7); 1 / 0", 7),
    "closed streams": ("sys.stdout.close(); sys.stderr.close()", 0),
    "closed descriptors": ("import os; os.closerange(0, 1024)", 0),
}


@pytest.mark.parametrize(("ending", "status"), ENDINGS.values(), ids=ENDINGS)
def test_endings(tmp_path, ending, status):
    write(tmp_path / "s.py", f"import sys\ndef work():\n    {ending}\nwork()\n")
    assert assert_same(tmp_path, "s.py").returncode == status
    assert calls(tmp_path / "t.sqlite")["work"] == 1
    assert not (tmp_path / "t.sqlite.spool").exists()


@pytest.mark.parametrize("words", [["-m", "s"], ["-c", "1 / 0"], ["-m", "pkg.nothing"]], ids=str)
def test_tracebacks_of_modules_and_code(tmp_path, words):
    write(tmp_path / "pkg/__init__.py", "")
    write(tmp_path / "s.py", "1 / 0")
    assert assert_same(tmp_path, *words).returncode == 1


def test_a_syntax_error_writes_nothing(tmp_path):
    write(tmp_path / "s.py", "def f(:\n    pass\n")
    assert "SyntaxError" in assert_same(tmp_path, "s.py").stderr
    assert os.listdir(tmp_path) == ["s.py"]


def test_an_interrupt_is_still_a_signal_after_notes_were_worked_out(tmp_path):
    code = "raise KeyboardInterrupt"
    result = cli("--exclude", "jsno", "-c", code, cwd=tmp_path, status=INTERRUPTED)
    assert "jsno" in result.stderr


@pytest.mark.linux
def test_ctrl_c(tmp_path):
    write(
        tmp_path / "s.py",
        """
        import time
        def work():
            open("ready", "w").close()
            time.sleep(100)
        work()
        """,
    )
    command = [sys.executable, "-m", "nvtxauto", "-o", "t.sqlite", "s.py"]
    with subprocess.Popen(
        command,
        cwd=tmp_path,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as program:
        wait_for(tmp_path / "ready")
        program.send_signal(signal.SIGINT)
        traceback, _, report = program.communicate()[1].partition("KeyboardInterrupt")
    assert program.returncode == -signal.SIGINT
    assert "s.py" in traceback and "nvtxauto" not in traceback.replace(str(tmp_path), "")
    assert "<module>" in report and calls(tmp_path / "t.sqlite")["work"] == 1


@pytest.mark.parametrize("words", [["s.py"], ["-m", "s"], ["."]], ids=str)
@pytest.mark.parametrize("cfuncs", ["--annotate-cfuncs", "--no-annotate-cfuncs"])
def test_the_module_is_the_only_root(tmp_path, words, cfuncs):
    for name in ("s.py", "__main__.py"):
        write(tmp_path / name, "def work(): pass\nwork()\n")
    env = {"SETUPTOOLS_USE_DISTUTILS": "stdlib"}  # Else its import hook runs first, and shows.
    cli("run", "-qo", "t.sqlite", "--no-linenos", cfuncs, *words, cwd=tmp_path, env=env)
    paths = {
        tuple(path) for _, path in nested(tmp_path / "t.sqlite") if "gc" not in path[-1].lower()
    }
    # Python's own shutdown calls this one, if something has imported threading.
    assert {path for path in paths if path[0] != "_shutdown"} == {
        ("<module>",),
        ("<module>", "work"),
    }


def test_a_module_of_the_standard_library_is_a_root_too(tmp_path):
    cli("-qo", "t.sqlite", "--no-linenos", "-m", "calendar", "2030", "1", cwd=tmp_path)
    assert ["<module>", "main"] in (path for _, path in nested(tmp_path / "t.sqlite"))


def test_work_after_the_last_line_and_in_another_directory(tmp_path):
    write(tmp_path / "sub/sibling.py", "def helper(): pass")
    write(
        tmp_path / "sub/s.py",
        """
        import atexit, os, pickle, threading
        import sibling
        class Own: pass
        assert type(pickle.loads(pickle.dumps(Own()))) is Own
        def last(): sibling.helper()
        def late(): pass
        def linger():
            threading.main_thread().join()
            late()
        atexit.register(last)
        threading.Thread(target=linger).start()
        os.chdir("/")
        os.environ.clear()
        """,
    )
    cli("-o", "t.sqlite", "sub/s.py", cwd=tmp_path)
    counted = calls(tmp_path / "t.sqlite")
    assert (counted["last"], counted["helper"], counted["late"]) == (1, 1, 1)


def test_the_report_survives_what_the_program_does_to_its_interpreter(tmp_path):
    for name in ("rich", "dataclasses", "shlex", "json"):
        write(tmp_path / f"sub/{name}.py", "raise SystemExit('shadowed')")
    write(
        tmp_path / "sub/s.py",
        """
        import io, signal, sys
        def work(): print("out")
        work()
        if hasattr(signal, "SIGCHLD"): signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        sys.stderr = io.StringIO()
        sys.executable = None
        """,
    )
    result = cli("sub/s.py", cwd=tmp_path)
    assert result.stdout == "out\n"
    assert "<module>" in result.stderr and "wrote nvtxauto-1.sqlite" in result.stderr


def test_start_up_loads_nothing_slow(tmp_path):
    code = "import sys; print(*sys.modules)"
    write(tmp_path / "pyproject.toml", '[project]\ndependencies = ["nvtxauto"]\n')
    write(tmp_path / "s.py", code)
    plain = set(python("-m", "s", cwd=tmp_path).stdout.split())
    added = set(cli("-q", "s.py", cwd=tmp_path).stdout.split()) - plain
    assert {name for name in added if not name.startswith("nvtxauto")} <= {
        "__future__",
        "atexit",
        "errno",
        "gc",
        "msvcrt",
        "_winapi",
    }
    assert not any(name.startswith(("nvtxauto._analysis", "nvtxauto._views")) for name in added)


@pytest.mark.linux  # Windows has it in tests/windows/test_venv.py.
def test_the_console_script_is_the_same_program(programs):
    script = os.path.join(os.path.dirname(sys.executable), "nvtxauto")
    for words in (["sub/s.py", "x"], ["-m", "s"]):
        traced = run(script, "-q", *words, cwd=programs)
        assert traced.stdout == python(*words, cwd=programs).stdout
