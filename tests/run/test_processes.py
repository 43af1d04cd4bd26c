"""Children, ranks and `exec`, through the recorder."""

import os
import signal
import subprocess
import sys
import venv

import pytest
from run.traces import callers, calls, ranges, wait_for

from support import KILLED, WINDOWS, cli, on_linux, python, write

FAMILY = """
import multiprocessing, os, subprocess, sys
def work(x=0): return x
if __name__ == "__main__":
    how = sys.argv[1]
    if how == "leaf":
        work()
    elif how == "subprocess":
        subprocess.run([sys.executable, __file__, "leaf"], check=True, cwd="/")
    elif how == "os.fork":
        if os.fork() == 0:
            sys.exit(work())
        os.wait()
    else:
        with multiprocessing.get_context(how).Pool(1) as pool:
            assert pool.map(work, [7]) == [7]
"""
ROLES = {
    "subprocess": "family.py",
    "os.fork": "fork",
    "fork": "ForkPoolWorker-1",
    "spawn": "worker",
    "forkserver": "worker",
}
WAYS = [on_linux(how) if "fork" in how else how for how in ROLES]
PYTHON = sys.executable


@pytest.fixture
def folder(tmp_path):
    write(tmp_path / "family.py", FAMILY)
    return tmp_path


def leaves_in_turn(folder, *ranks, status=0):
    """Return a command for the system's shell, which starts a Python with each rank, or none."""
    leaf = f'"{PYTHON}" family.py leaf'
    start = "set RANK={}& set SLURM_PROCID=9& " if WINDOWS else "RANK={} SLURM_PROCID=9 "
    lines = [leaf if rank is None else start.format(rank) + leaf for rank in ranks]
    script = write(
        folder / "job.bat", "\n".join([*["@echo off"] * WINDOWS, *lines, f"exit {status}"])
    )
    return [script] if WINDOWS else ["sh", script]


@pytest.mark.parametrize("how", WAYS)
def test_children_are_in_the_trace(folder, how):
    result = cli("-qo", "t.sqlite", "family.py", how, cwd=folder)
    assert calls(folder / "t.sqlite")["work"] == 1
    [child] = callers(folder / "t.sqlite", "work")
    assert child["role"].lower().endswith((ROLES[how].lower(), "poolworker-1"))
    assert child["worker"] == str(int("orker" in ROLES[how]))
    assert not (folder / "t.sqlite.spool").exists()
    assert result.stderr == ""

    rows = ranges(folder / "t.sqlite")
    [(_, _, start, end, _)] = [row for row in rows if row[4].endswith("(work)")]
    first = min((row for row in rows if row[4].endswith("(<module>)")), key=lambda row: row[2])
    assert first[2] < start <= end < first[3], "the processes share one clock"


@pytest.mark.parametrize("how", WAYS)
def test_no_children(folder, how):
    cli("-qo", "t.sqlite", "--no-children", "family.py", how, cwd=folder)
    assert len({row[0] for row in ranges(folder / "t.sqlite")}) == 1
    assert calls(folder / "t.sqlite")["work"] == 0


@pytest.mark.linux
@pytest.mark.parametrize("flag", ["--children", "--no-children"])
def test_exec_inherits_the_duty_to_convert(folder, flag):
    code = "import os, sys\ndef before(): pass\nbefore()\n"
    code += "os.execv(sys.executable, [sys.executable, 'family.py', 'leaf'])"
    result = cli("-o", "t.sqlite", flag, "-c", code, cwd=folder)
    counted = calls(folder / "t.sqlite")
    assert (counted["before"], counted["work"]) == (1, 1)
    assert "wrote t.sqlite" in result.stderr
    assert not (folder / "t.sqlite.spool").exists()


def test_nobody_waits_for_a_child_and_its_spool_is_kept(folder):
    write(
        folder / "child.py",
        """
        import atexit, sys
        def early(): pass
        def late(): pass
        early()
        open("ready", "w").close()
        sys.stdin.read()
        late()
        print("done")
        """,
    )
    code = "import os, subprocess, sys, time\nsubprocess.Popen([sys.executable, 'child.py'])\n"
    code += "while not os.path.exists('ready'): time.sleep(0.01)"
    command = [PYTHON, "-m", "nvtxauto", "-qo", "t.sqlite", "-c", code]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(command, cwd=folder, text=True, **pipes) as parent:
        assert parent.wait(120) == 0
        counted = calls(folder / "t.sqlite")
        assert (counted["early"], counted["late"]) == (1, 0)
        out, errors = parent.communicate("")
    assert out == "done\n" and "recover" in errors
    cli("recover", "t.sqlite.spool", "-o", "rest.sqlite", cwd=folder)
    assert calls(folder / "rest.sqlite")["late"] == 1


VIEW = (
    "import sys; m = sys.modules.get('sitecustomize'); "
    "print(sys.path, sys.argv, m and m.__file__, getattr(sys, 'ran', 0))"
)


@pytest.mark.parametrize(
    "own", [None, "import sys; sys.ran = getattr(sys, 'ran', 0) + 1", "raise ValueError('mine')"]
)
def test_a_child_keeps_its_path_and_its_own_sitecustomize(folder, own):
    if own:
        write(folder / "site/sitecustomize.py", own)
    env = {"PYTHONPATH": str(folder / "site")}
    code = f"import subprocess, sys; subprocess.run([sys.executable, '-c', {VIEW!r}, 'x'])"
    plain = python("-c", code, cwd=folder, env=env)
    traced = cli("-qo", "t.sqlite", "-c", code, cwd=folder, env=env)
    in_supervisor = plain.stderr[: len(plain.stderr) // 2] if WINDOWS else ""  # which is no fork
    assert (traced.stdout, traced.stderr) == (plain.stdout, in_supervisor + plain.stderr)
    assert len(callers(folder / "t.sqlite", "<module>")) == 2


def test_a_python_without_nvtxauto_runs_untouched(folder):
    venv.create(folder / "bare", symlinks=not WINDOWS)
    bare = folder / "bare" / ("Scripts/python.exe" if WINDOWS else "bin/python")
    command = [bare, "-c", f"{VIEW}; print(sorted(sys.modules))"]
    plain = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True)
    traced = cli("exec", "-q", "--", *command, cwd=folder)
    assert traced.stdout == plain.stdout
    assert traced.stderr.count("\n") == 1 and f"nvtxauto: {command[0]}." in traced.stderr


def test_a_launcher_inside_a_run_has_a_run_of_its_own(folder):
    inner = [PYTHON, "-m", "nvtxauto", "-qo", "inner.sqlite", "family.py", "subprocess"]
    cli("exec", "-qo", "outer.sqlite", "--", *inner, cwd=folder)
    assert calls(folder / "inner.sqlite")["work"] == 1
    assert calls(folder / "outer.sqlite")["work"] == 0


def test_a_pattern_that_only_a_child_matches_is_not_reported(folder):
    write(folder / "child.py", "import colorsys")
    code = "import subprocess, sys; subprocess.run([sys.executable, 'child.py'])"
    result = cli("-q", "--exclude", "colorsys", "--exclude", "nowhere", "-c", code, cwd=folder)
    assert "colorsys" not in result.stderr
    assert result.stderr.count("nowhere") == 1


def test_exec_picks_and_names_ranks(folder):
    command = leaves_in_turn(folder, None, 0, 1, 2, status=4)
    words = ["exec", "-o", "t.sqlite", "--ranks", "0,2", "--", *command]
    result = cli(*words, cwd=folder, status=4)
    described = callers(folder / "t.sqlite", "work")
    assert sorted((p["role"], p["rank"]) for p in described) == [
        ("family.py", "0"),
        ("family.py", "2"),
    ]
    assert "family.py, rank 2" in result.stderr and result.stdout == ""


def test_a_launcher_per_rank_in_a_shared_directory(folder):
    for rank in "012":
        words = ["-qo", "job%q{JOB}/rank%q{RANK}.sqlite", "--ranks", "0,2", "family.py", "leaf"]
        assert cli(*words, cwd=folder, env={"RANK": rank, "JOB": "5"}).stderr == ""
    assert sorted(os.listdir(folder / "job5")) == ["rank0.sqlite", "rank2.sqlite"]


@pytest.mark.linux
def test_a_child_on_another_host_is_left_out_and_named(folder):
    write(
        folder / "site/sitecustomize.py",
        """
        import os
        if "ELSEWHERE" in os.environ:
            name = os.uname_result(("Linux", "node7", "", "", ""))
            os.uname = lambda: name
        """,
    )
    words = ["exec", "-qo", "t.sqlite", "env", "ELSEWHERE=1", PYTHON, "family.py", "leaf"]
    assert "node7" in cli(*words, cwd=folder, env={"PYTHONPATH": str(folder / "site")}).stderr
    assert not calls(folder / "t.sqlite")


def test_each_rank_has_its_own_windows(folder):
    command = leaves_in_turn(folder, 0, 1, 2)
    cli("exec", "-qo", "out", "--window", "work:1", "--", *command, cwd=folder)
    for rank in range(3):
        [trace] = (folder / f"out/rank{rank}").glob("*.sqlite")
        assert calls(trace)["work"] == 1
    assert not (folder / "out/.spool").exists()


def test_a_window_that_no_process_meets_is_named_and_leaves_nothing(folder):
    result = cli("--window", "wrok:1", "family.py", "subprocess", cwd=folder)
    assert result.stderr.count("matched nothing") == 1
    assert os.listdir(folder) == ["family.py"]


def test_exec_converts_after_a_kill_and_dies_the_same_way(folder):
    code = "import os\ndef work(): os.kill(os.getpid(), 9)\nwork()"
    cli("exec", "-o", "t.sqlite", "--", PYTHON, "-c", code, cwd=folder, status=KILLED)
    assert calls(folder / "t.sqlite")["work"] == 1


@pytest.mark.linux
def test_exec_passes_on_stdin_and_signal_settings(folder):
    script = "cat; grep -E 'Sig(Blk|Ign)' /proc/self/status"
    plain = subprocess.run(["sh", "-c", script], input="in\n", capture_output=True, text=True)
    assert cli("exec", "--", "sh", "-c", script, cwd=folder, input="in\n").stdout == plain.stdout


@pytest.mark.linux
@pytest.mark.parametrize("send", ["kill", "killpg"])
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_reaches_the_command_once(folder, send, number):
    write(
        folder / "s.py",
        f"""
        import signal
        wanted = [{int(number)}]
        signal.pthread_sigmask(signal.SIG_BLOCK, wanted)
        open("ready", "w").close()
        def work(): return signal.sigtimedwait(wanted, 100), signal.sigtimedwait(wanted, 0.5)
        first, second = work()
        raise SystemExit(10 + bool(first) + bool(second))
        """,
    )
    command = [PYTHON, "-m", "nvtxauto", "exec", "-qo", "t.sqlite", "--", PYTHON, "s.py"]
    with subprocess.Popen(command, cwd=folder, start_new_session=True) as launcher:
        wait_for(folder / "ready")
        getattr(os, send)(launcher.pid, number)
    assert launcher.returncode == 11
    assert calls(folder / "t.sqlite")["work"] == 1


@pytest.mark.linux
def test_a_fork_is_known_as_one_whenever_nvtxauto_is_imported(folder):
    code = "import os\nif os.fork(): os.wait()\n"
    code += "from nvtxauto._base import system\nprint(system.is_forked(), flush=True)"
    assert python("-c", code, cwd=folder).stdout == "True\nFalse\n"
    assert cli("-q", "-c", code, cwd=folder).stdout == "True\nFalse\n"
