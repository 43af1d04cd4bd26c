"""Beneath the supervisor a program has its endings, streams and console, with no fork to help."""

import _winapi
import ctypes
import os
import subprocess
import sys
from contextlib import contextmanager
from ctypes import c_void_p

import pytest
from run.running import until
from run.traces import calls, wait_for

from nvtxauto._base import processes, system
from support import INTERRUPTED, cli, prebuilt, python, write

NVTXAUTO = [sys.executable, "-m", "nvtxauto"]
STARTS = {
    "run": ["run", "-o", "t.sqlite"],
    "exec": ["exec", "-o", "t.sqlite", "--", sys.executable],
    "window": ["run", "--window", "main:1", "-o", "out"],
}
WAITS = "with open('pid.new', 'w') as f: f.write(str(os.getpid()))\nos.rename('pid.new', 'pid')\n"
CTRL_C, CTRL_BREAK, CLOSE = 0, 1, 2
PIPES = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)


def program(folder, body):
    """Write a script that calls `work` 100 times, and then runs `body`, all inside `main`."""
    lines = "".join(f"    {line}\n" for line in body.strip("\n").split("\n"))
    start = "import ctypes, os, signal, sys, time\ndef work(): pass\ndef main():\n"
    write(folder / "s.py", f"{start}    for _ in range(100): work()\n{lines}main()\n")


def works_in(folder):
    [trace] = folder.rglob("*.sqlite")
    return calls(trace)["work"]


@contextmanager
def started(start, folder):
    """Give the launcher, and the id of the program once that has run `WAITS`."""
    with subprocess.Popen([*NVTXAUTO, *STARTS[start], "s.py"], cwd=folder, **PIPES) as ours:
        try:
            wait_for(folder / "pid")
            processes.reserve(pid := int((folder / "pid").read_text()))
            yield ours, pid
        finally:
            ours.kill()


def signal_as_a_console(pid, kind):
    """Wine's consoles send only Ctrl-C, so this starts the thread that Windows's would."""
    kernel = ctypes.WinDLL("kernelbase")
    process = _winapi.OpenProcess(_winapi.PROCESS_ALL_ACCESS, False, pid)
    arguments = c_void_p(process), None, None, kernel.CtrlRoutine, c_void_p(kind), 0, None
    assert kernel.CreateRemoteThread(*arguments)


@pytest.mark.parametrize(
    ("start", "body", "status"),
    [
        ("run", "ctypes.windll.kernel32.TerminateProcess(ctypes.c_void_p(-1), -9)", 2**32 - 9),
        ("exec", "import faulthandler; faulthandler._read_null()", 0xC0000005),
        ("window", "os._exit(2**31 - 1)", 2**31 - 1),
    ],
)
def test_every_ending_gives_its_status_the_trace_and_the_tree(tmp_path, start, body, status):
    program(tmp_path, f"print(*os.environ, flush=True)\ntime.sleep(0.05)\n{body}")
    result = cli(*STARTS[start], "s.py", cwd=tmp_path, status=status)
    said, added = result.stderr, {*result.stdout.split()} - {*os.environ}
    expected = {"NVTXAUTO_RUN", "NVTX_INJECTION64_PATH"} - {*os.environ}
    assert {name for name in added if "NVTX" in name} == expected
    assert works_in(tmp_path) == 100
    assert "Call path" in said and "ended abruptly" in said
    assert not list(tmp_path.rglob("*.spool"))


def test_ctrl_c_in_a_console_reaches_the_program_once(tmp_path):
    body = """
seen = []
signal.signal(signal.SIGINT, lambda *_: seen.append(1))
os.kill(0, signal.CTRL_C_EVENT)
while not seen: time.sleep(0.01)
time.sleep(0.3)
print(len(seen))
signal.signal(signal.SIGINT, signal.default_int_handler)
os.kill(0, signal.CTRL_C_EVENT)
time.sleep(60)
"""
    program(tmp_path, body)
    own_console = {"creationflags": subprocess.CREATE_NO_WINDOW}
    result = cli(*STARTS["exec"], "s.py", cwd=tmp_path, status=INTERRUPTED, **own_console)
    assert result.stdout == "1\n" and works_in(tmp_path) == 100
    assert result.stderr.count("Traceback") == 1 and "wrote t.sqlite" in result.stderr


@pytest.mark.parametrize(("start", "kind"), [("window", CTRL_BREAK), ("run", CLOSE)])
def test_the_consoles_other_signals_end_the_program_alone(tmp_path, start, kind):
    program(tmp_path, f"{WAITS}time.sleep(60)")
    with started(start, tmp_path) as (ours, pid):
        for each in ours.pid, *processes.descendants_of(ours.pid):
            signal_as_a_console(each, kind)
        assert b"wrote" in ours.communicate(timeout=60)[1]
    assert works_in(tmp_path) == 100 and not system.is_alive(pid)


def test_ctrl_c_during_the_report_keeps_the_recording(tmp_path):
    slow = """
        import sys, time
        def wait(event, arguments):
            if event == "import" and arguments[0] == "nvtxauto._analysis.explain":
                open("reporting", "w").close()
                time.sleep(60)
        sys.addaudithook(wait)
    """
    write(tmp_path / "site/sitecustomize.py", slow)
    program(tmp_path, f"{WAITS}sys.exit(3)")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", str(tmp_path / "site"))
        with started("run", tmp_path) as (ours, _):
            wait_for(tmp_path / "reporting")
            signal_as_a_console(ours.pid, CTRL_C)
            said = ours.communicate(timeout=60)[1]
    assert ours.returncode == 3 and b"interrupted. The recording is kept" in said


@pytest.mark.parametrize("start", ["exec", "window"])
def test_the_program_ends_with_a_killed_launcher_and_its_child_does_not(tmp_path, start):
    body = "import subprocess\nsubprocess.Popen(['cmd', '/c', 'set /p word=& echo lives'])\n"
    program(tmp_path, f"{body}{WAITS}time.sleep(200)")
    with started(start, tmp_path) as (ours, pid):
        ours.kill()
        until(lambda: not system.is_alive(pid))
        assert ours.communicate(b"go\r\n", timeout=60)[0] == b"lives\r\n"


def test_closing_a_stream_is_noticed_while_the_program_runs(tmp_path):
    body = f"os.write(1, os.read(0, 2))\nos.close(0), os.close(1)\n{WAITS}time.sleep(200)"
    program(tmp_path, body)
    command = [*NVTXAUTO, *STARTS["window"], "s.py"]
    with subprocess.Popen(command, cwd=tmp_path, bufsize=0, **PIPES) as ours:
        try:
            ours.stdin.write(b"in")
            assert ours.stdout.read() == b"in" and ours.poll() is None
        finally:
            ours.kill()


def test_a_process_that_outlives_the_run_gets_its_regions(tmp_path):
    child = """
        import os, time, nvtxauto
        def late(): pass
        with nvtxauto.region("long"):
            os.mkdir("began")
            end = time.monotonic() + 60
            while not os.path.exists("go") and time.monotonic() < end: time.sleep(0.01)
            for _ in range(1000): late()
        os.mkdir("done")
    """
    write(tmp_path / "child.py", child)
    body = "from subprocess import DEVNULL, Popen\n"
    body += "Popen([sys.executable, 'child.py'], stdout=DEVNULL, stderr=DEVNULL)\n"
    program(tmp_path, body + "while not os.path.exists('began'): time.sleep(0.01)\nsys.exit(-2)")
    cli("--capture", "manual", "-o", "out", "s.py", cwd=tmp_path, status=2**32 - 2)
    (tmp_path / "go").touch()
    wait_for(tmp_path / "done")
    [trace] = tmp_path.glob("out/pid*/long.sqlite")
    assert calls(trace)["late"] == 1000


def test_no_id_is_used_again_within_a_run(tmp_path):
    """Windows hands an id out again once the last handle of its process is closed."""
    body = """
import _winapi, subprocess
code = "import os, nvtxauto._tracing.member as m; print(os.getpid())"
code += "; m._member.channel.ask('needs-spool')"  # The supervisor has met it then.
pid = int(subprocess.check_output([sys.executable, "-c", code]))
time.sleep(1.5)  # Wine keeps a process for a second.
print(_winapi.GetExitCodeProcess(_winapi.OpenProcess(0x1000, False, pid)))
"""
    program(tmp_path, body)
    assert cli("-q", "s.py", cwd=tmp_path).stdout == "0\n"


def test_under_another_tool_the_program_runs_in_place(tmp_path):
    program(tmp_path, "print('parent', os.getppid(), file=sys.stderr)")
    env = {"NVTX_INJECTION64_PATH": str(prebuilt("printing_tool.dll")), "PRINT_RANGES": "1"}
    result = cli("s.py", cwd=tmp_path, env=env)
    assert result.stderr == f"parent {os.getpid()}\n" and result.stdout.count("(work)") == 100
    assert os.listdir(tmp_path) == ["s.py"]


def test_so_does_one_with_threads_from_before_it(tmp_path):
    agent = "import sys, threading\nif 'nvtxauto' in sys.orig_argv:\n"
    agent += "    threading.Thread(target=threading.Event().wait, daemon=True).start()"
    write(tmp_path / "site/sitecustomize.py", agent)
    program(tmp_path, "print(os.getppid())")
    result = cli("s.py", cwd=tmp_path, env={"PYTHONPATH": str(tmp_path / "site")})
    assert int(result.stdout) == os.getpid() and "Call path" in result.stderr
    assert works_in(tmp_path) == 100


@pytest.mark.parametrize("start", ["window", "exec"])
def test_a_script_that_calls_the_command_is_not_run_again(tmp_path, start):
    program(tmp_path, "print(hasattr(sys, 'debugger'))\nsys.exit(3)")
    caller = f"""
        import sys, nvtxauto.cli
        print("once", flush=True)
        sys.debugger, sys.argv[1:] = None, {[*STARTS[start], "s.py"]!r}
        sys.exit(nvtxauto.cli.main())
    """
    result = python(write(tmp_path / "caller.py", caller), cwd=tmp_path, status=3)
    assert result.stdout.split() == ["once", str(start != "exec")] and works_in(tmp_path) == 100
