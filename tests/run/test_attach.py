"""`nvtxauto attach`, on programs that were started for it and, from 3.14 on, on any."""

import json
import os
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest
from run.running import (
    HAS_REMOTE_EXEC,
    MANUAL,
    START_METHODS,
    ask,
    attached,
    cut_paths,
    end,
    ends_quietly,
    started,
    until,
)
from run.traces import callers, calls, ranges

import nvtxauto
from support import NSYS_NO_SAMPLING, WINDOWS, cli, python, write

WAYS = pytest.mark.parametrize(
    "launcher",
    [
        pytest.param(MANUAL, id="manual"),
        pytest.param([], id="remote", marks=pytest.mark.only_if(HAS_REMOTE_EXEC)),
    ],
)
REMOTE = pytest.mark.only_if(HAS_REMOTE_EXEC)
ANY_THREAD = sys.version_info >= (3, 12)
ROOT_ONLY = pytest.mark.only_if(not WINDOWS and os.geteuid() == 0)

# It evaluates each line of its input, and meanwhile polls, so that Python can be entered.
SERVER = """
    import gc, json, multiprocessing, os, select, sys, threading, time
    def leaf(): pass
    def step(): leaf(); leaf()
    def steps(count): return len([step() for _ in range(count)])
    def deeper(lock): lock.acquire()
    def stuck(lock): deeper(lock)
    def tick(): time.sleep(0.005)
    def work():
        os.mkdir(f"{os.getpid()}.works")
        while True: tick()
    def hang(lock=threading.Lock()):
        lock.acquire()
        threading.Thread(target=stuck, args=(lock,), name="helper", daemon=True).start()
        print("hanging", flush=True)
        return sleep_in_read()
    def sleep_in_read(): return sys.stdin.readline().strip()
    def start(method="spawn" if os.name == "nt" else "fork"):
        worker = multiprocessing.get_context(method).Process(target=work, daemon=True)
        worker.start()
        while not os.path.exists(f"{worker.pid}.works"): time.sleep(0.01)
        return worker.pid
    def is_traced(): return bool(gc.callbacks)
    def serve():
        while True:
            if os.name == "nt":
                import _winapi, msvcrt
                time.sleep(0.01)
                try: is_ready = _winapi.PeekNamedPipe(msvcrt.get_osfhandle(0))[0]
                except BrokenPipeError: return
            else:
                is_ready = select.select([0], [], [], 0.01)[0]
            if is_ready:
                if not (line := sys.stdin.readline()): return
                print(eval(line), flush=True)
    if __name__ == "__main__":
        serve()
"""


@contextmanager
def serving(folder, launcher, **options):
    """Yield the process that was started, with `program`, the id of the one that serves."""
    with started(*launcher, write(folder / "server.py", SERVER), cwd=folder, **options) as process:
        process.program = int(ask(process, "os.getpid()"))
        yield process


def held_by(pid):
    """Return its descriptors and threads, which Windows does not list."""
    return [sorted(Path(f"/proc/{pid}/{name}").glob("*")) for name in ("fd", "task")]


@WAYS
def test_it_records_and_repeats(tmp_path, launcher):
    with serving(tmp_path, launcher) as server:
        state = "os.environ, sys.path, threading.enumerate(), is_traced(), sys.getswitchinterval()"
        held = held_by(server.program)
        before = ask(server, state)
        cases = (3, server.pid, signal.SIGINT), (5, server.program, signal.SIGTERM)
        for count, pid, number in cases:
            ask(server, "steps(100)")
            with attached(pid, "-o", f"{count}.sqlite", cwd=tmp_path) as attach:
                ask(server, f"steps({count})")
                tree, said = end(attach, number)
            found = calls(tmp_path / f"{count}.sqlite")
            assert (found["step"], found["leaf"]) == (count, 2 * count)
            assert "serve" in tree and "[cut]" in tree
            assert said.splitlines() == [said.splitlines()[0]] and f"wrote {count}.sqlite" in said
            assert ask(server, state) == before
            until(lambda: held == held_by(server.program))
        ends_quietly(server)
    assert not list(tmp_path.glob("*.spool"))


@WAYS
def test_filters_and_a_duration(tmp_path, launcher):
    with serving(tmp_path, launcher) as server:
        ask(server, "threading.Thread(target=work, daemon=True).start()")
        flags = "--duration=200ms", "--exclude", "work", "--include=__main__", "--budget", "50%"
        result = cli("attach", *flags, server.pid, "--exclude", "misspelt", cwd=tmp_path)
    assert set(calls(tmp_path / "nvtxauto-1.sqlite")) == {"tick"}
    assert set(cut_paths(tmp_path / "nvtxauto-1.sqlite")) - {"tick"} == {"<module> serve"}
    assert "--exclude 'misspelt' matched nothing" in result.stderr


def test_the_filters_of_the_run_hold_unless_replaced(tmp_path):
    with serving(tmp_path, [*MANUAL, "--exclude", "leaf"]) as server:
        for name, flags in ("kept", []), ("replaced", ["--exclude", "step"]):
            with attached(server.pid, "-o", name, *flags, cwd=tmp_path) as attach:
                ask(server, "steps(1)")
                end(attach)
    assert {"step", "leaf"} & set(calls(tmp_path / "kept")) == {"step"}
    assert {"step", "leaf"} & set(calls(tmp_path / "replaced")) == {"leaf"}


@WAYS
def test_a_window_ends_it(tmp_path, launcher):
    """Its calls count from the attachment."""
    with serving(tmp_path, launcher) as server:
        for output, trace in ("a.sqlite", "a.sqlite"), ("b", "b/step_3-5.sqlite"):
            ask(server, "steps(7)")
            with attached(server.pid, "--window=step:3-5", "-o", output, cwd=tmp_path) as attach:
                ask(server, "steps(9)")
                end(attach, None)
            found = calls(tmp_path / trace)
            assert (found["step"], found["leaf"]) == (3, 6)
            assert cut_paths(tmp_path / trace)[0].startswith("<module> serve <module> steps")
            numbers = [row[0] for row in nvtxauto.load(tmp_path / trace).calls("step")]
            assert numbers == [3, 4, 5]
        flags = "--window=stpe:1", "--duration=0.1", "-o", "c.sqlite"
        said = cli("attach", server.pid, *flags, cwd=tmp_path, status=2).stderr
        assert "matched nothing" in said and "no window opened" in said
        assert not list(tmp_path.glob("c.*"))
        ends_quietly(server)


def test_processes_that_reach_a_window_together_do_not_wait_for_each_other(tmp_path):
    with serving(tmp_path, MANUAL) as server:
        ask(server, "start(), start(), start()")
        for name in "abc":
            flags = "--window=tick:2-20", "-o", f"{name}.sqlite", "-q"
            assert cli("attach", server.pid, *flags, cwd=tmp_path).stderr == ""
            assert len(callers(tmp_path / f"{name}.sqlite", "tick")) == 3


def test_a_window_ends_with_a_process_that_dies_in_it(tmp_path):
    with serving(tmp_path, MANUAL) as server:
        worker = int(ask(server, "start()"))
        with attached(
            server.pid, "--window=tick:1-99999", "-o", "t.sqlite", cwd=tmp_path
        ) as attach:
            until(lambda: list(tmp_path.glob(f"t.sqlite.spool/{worker}-*")))
            os.kill(worker, 9)
            end(attach, None)
    assert "<module> serve" in cut_paths(tmp_path / "t.sqlite")


@WAYS
def test_every_process_records(tmp_path, launcher):
    with serving(tmp_path, launcher) as server:
        early = [int(ask(server, f"start({m!r})")) for m in START_METHODS]
        spool = tmp_path / "all.sqlite.spool"
        with attached(server.pid, "-o", "all.sqlite", cwd=tmp_path) as attach:
            # In a program that was started without us, only a fork brings a new process in.
            workers = [*early, int(ask(server, "start()"))] if launcher or not WINDOWS else early
            until(lambda: all(list(spool.glob(f"{pid}-*.events")) for pid in workers))
            ask(server, "time.sleep(0.1)")
            assert len(end(attach)[1].splitlines()) == 1
        cli("attach", early[0], "--no-children", "--duration=0.1", "-o", "one", cwd=tmp_path)
    rows = ranges(tmp_path / "all.sqlite")
    assert {row[0] for row in rows if "(tick)" in row[4]} == set(workers)
    assert {row[0] for row in ranges(tmp_path / "one")} == {early[0]}


@WAYS
@pytest.mark.parametrize("thread", [0, pytest.param(1, marks=pytest.mark.only_if(ANY_THREAD))])
def test_a_program_that_never_hands_over_the_gil(tmp_path, launcher, thread):
    """It lets go so often that nobody gets to ask for it, and so briefly that nobody wakes."""
    source = f"""
        import os, threading, time
        def step(): return sum(range(200))
        def spin():
            print(flush=True)
            while os.access(__file__, os.F_OK):
                for _ in range(100): step()
        if {thread}:
            threading.Thread(target=spin).start()
            while {not launcher}: time.sleep(0.3)
        else:
            spin()
    """
    with started(*launcher, write(tmp_path / "spin.py", source), cwd=tmp_path) as program:
        program.stdout.readline()
        for name in "abc":
            result = cli("attach", program.pid, "--duration=200ms", "-qo", name, cwd=tmp_path)
            assert "answer" not in result.stderr and calls(tmp_path / name)["step"]


def test_a_hung_program_shows_where_it_is(tmp_path):
    with serving(tmp_path, MANUAL) as server:
        assert ask(server, "hang()") == "hanging"
        tree = cli("attach", server.pid, "--duration=50ms", "-o", "t", cwd=tmp_path).stdout
        assert ask(server, "unharmed") == "unharmed"
    main, helper = sorted(cut_paths(tmp_path / "t"))
    assert main == "<module> serve <module> hang sleep_in_read" and helper.endswith("stuck deeper")
    for function in "sleep_in_read", "deeper":
        assert any(function in line and "[cut]" in line for line in tree.splitlines()), tree


@WAYS
def test_if_attach_is_killed_the_program_stops_recording(tmp_path, launcher):
    with serving(tmp_path, launcher) as server:
        with attached(server.pid, "-o", "t.sqlite", cwd=tmp_path) as attach:
            ask(server, "steps(4)")
            assert ask(server, "is_traced()") == "True"
            attach.kill()
        until(lambda: ask(server, "is_traced()") == "False")
        ask(server, "steps(4)")
        cli("recover", "t.sqlite.spool", cwd=tmp_path)
        assert calls(tmp_path / "t.sqlite")["step"] == 4
        cli("attach", server.pid, "--duration=10ms", cwd=tmp_path)
        ends_quietly(server)


@WAYS
@pytest.mark.parametrize("ending", ["sys.exit()", "os._exit(0)"])
def test_the_program_may_end_meanwhile(tmp_path, launcher, ending):
    with serving(tmp_path, launcher) as server:
        with attached(server.pid, "-o", "t.sqlite", cwd=tmp_path) as attach:
            ask(server, f"steps(4), {ending}")
            end(attach, None)
        ends_quietly(server)
    assert calls(tmp_path / "t.sqlite")["step"] == 4


def test_under_nsys_the_trace_is_its_export(tmp_path, nsys):
    flags = ["--nsys", *(f"--nsys-arg={word}" for word in NSYS_NO_SAMPLING)]
    with serving(tmp_path, [*MANUAL, *flags], env={"NVTXAUTO_NSYS": str(nsys)}) as server:
        workers = {int(ask(server, f"start({method!r})")) for method in ("fork", "spawn")}
        with attached(server.pid, cwd=tmp_path) as attach:
            attach.kill()
        until(lambda: cli("attach", server.pid, "--duration=1ms", cwd=tmp_path, status=None).stdout)
        with attached(server.program, "-o", "t", cwd=tmp_path) as attach:
            ask(server, "steps(2000), __import__('nvtxauto').region('r')(steps)(1)")
            ask(server, "time.sleep(0.1)")
            end(attach)
    assert (tmp_path / "t.nsys-rep").is_file()
    assert "<module> serve" in cut_paths(tmp_path / "t.sqlite")
    assert calls(tmp_path / "t.sqlite")["step"] == 2001
    assert {row[0] for row in ranges(tmp_path / "t.sqlite") if "(tick)" in row[4]} == workers


def test_regions_go_on_beside_it(tmp_path):
    with serving(tmp_path, MANUAL) as server:
        ask(server, "__import__('nvtxauto').region('long').__enter__() and steps(1)")
        with attached(server.pid, "-o", "inside.sqlite", cwd=tmp_path) as attach:
            ask(server, "steps(2)")
            end(attach)
        server.communicate("steps(4)\n", timeout=60)
    assert calls(tmp_path / "inside.sqlite")["step"] == 2
    assert calls(tmp_path / "regions/long.sqlite")["step"] == 7

    with serving(tmp_path / "2", MANUAL) as server:
        with attached(server.pid, "-o", "around.sqlite", cwd=tmp_path) as attach:
            ask(server, "steps(1), __import__('nvtxauto').region('short')(steps)(2), steps(4)")
            said = cli("attach", server.pid, cwd=tmp_path, status=2).stderr
            assert f"process {attach.pid} is attached to this program already" in said
            end(attach)
    assert calls(tmp_path / "around.sqlite")["step"] == 7
    assert calls(tmp_path / "2/regions/short.sqlite")["step"] == 2


@pytest.mark.linux
def test_a_stopped_worker_is_named_and_not_waited_for(tmp_path):
    with serving(tmp_path, MANUAL) as server:
        worker = int(ask(server, "start()"))
        os.kill(worker, signal.SIGSTOP)
        said = cli("attach", server.pid, "--duration=10ms", "-o", "t", cwd=tmp_path).stderr
        assert f"process {worker} did not answer" in said
        assert "is stopped" in cli("attach", worker, cwd=tmp_path, status=2).stderr
        os.kill(worker, signal.SIGCONT)
        cli("attach", server.pid, "--duration=100ms", "-o", "again", cwd=tmp_path)
    assert len(callers(tmp_path / "again", "tick")) == 1


@REMOTE
def test_a_request_that_is_not_taken_up_never_fires(tmp_path):
    with serving(tmp_path, []) as server:
        assert ask(server, "hang()") == "hanging"
        said = cli("attach", server.pid, cwd=tmp_path, status=2).stderr
        assert "main thread" in said and "--capture manual" in said
        assert ask(server, "awake") == "awake"
        assert ask(server, "time.sleep(0.3), 'nvtxauto' in sys.modules") == "(None, False)"
        ends_quietly(server)
    assert [path.name for path in tmp_path.iterdir()] == ["server.py"]


@REMOTE
def test_the_program_need_not_have_nvtxauto(tmp_path):
    with serving(tmp_path, ["-I", "-S"]) as server:
        cli("attach", server.pid, "--duration=50ms", "-o", "t", cwd=tmp_path)
        ends_quietly(server)
    assert cut_paths(tmp_path / "t") == ["<module> serve"]


@REMOTE
@pytest.mark.parametrize(
    ("flags", "words"),
    [(["-X", "disable-remote-debug"], "remote debugging on"), ([], "it has nvtxauto 0.0.1")],
)
def test_what_cannot_be_entered_is_left_alone(tmp_path, flags, words):
    write(tmp_path / "nvtxauto.py", "__version__ = '0.0.1'")
    (tmp_path / "elsewhere").mkdir()
    with serving(tmp_path, flags) as server:
        assert words in cli("attach", server.pid, cwd=tmp_path / "elsewhere", status=2).stderr
        ends_quietly(server)


def refusal(*words, cwd):
    said = cli("attach", *words, cwd=cwd, status=2).stderr
    assert len(said.splitlines()) == 1 and not list(cwd.glob("nvtxauto-*.sqlite*")), said
    return said


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ([], "give the id of one process"),
        (["python"], "not 'python'"),
        (["1", "2"], "not '1 2'"),
        (["0"], "not '0'"),
        (["4194305"], "there is no process 4194305"),
        (["4194305", "--duration", "soon"], "give a time, such as"),
        (["4194305", "--duration=0"], "give a time, such as"),
        (["4194305", "--duraton=1"], "did you mean --duration"),
        (["4194305", "--torch"], "--torch acts when a program starts"),
    ],
)
def test_bad_arguments(tmp_path, words, expected):
    assert expected in refusal(*words, cwd=tmp_path)


def test_processes_that_are_refused(tmp_path):
    name = "cmd.exe" if WINDOWS else "cat"
    with subprocess.Popen([name], stdin=subprocess.PIPE, stdout=subprocess.DEVNULL) as other:
        assert f"is not Python, but {name}" in refusal(other.pid, cwd=tmp_path)
    with serving(tmp_path, ["-m", "nvtxauto", "-o", "whole"]) as server:
        assert f"nvtxauto tree {tmp_path.as_posix()}/whole.spool" in refusal(
            server.pid, cwd=tmp_path
        )
    with serving(tmp_path, [*MANUAL, "--window", "step:1000"]) as server:
        assert "windows of its own" in refusal(server.pid, "--window=step:1", cwd=tmp_path)
        assert "nsys cannot join" in refusal(server.pid, "--nsys", cwd=tmp_path)
        older = "import nvtxauto._base as b, nvtxauto.cli as c; b.VERSION = '0.0.1'; exit(c.main())"
        said = python("-c", older, "attach", server.program, cwd=tmp_path, status=2).stderr
        assert "another version of nvtxauto" in said


@pytest.mark.only_if(not HAS_REMOTE_EXEC)
def test_an_older_python_must_have_been_started_for_it(tmp_path):
    with serving(tmp_path, []) as server:
        assert "nvtxauto --capture manual" in refusal(server.pid, cwd=tmp_path)
        ends_quietly(server)


# This Python may lie where only root can read, so all is imported before the user changes.
AS_NOBODY = """
import os, sys, nvtxauto.cli.attach, nvtxauto.cli.run, nvtxauto._tracing.captures
import nvtxauto._run.supervisor, nvtxauto._run.regions, nvtxauto._tracing.tracer as tracer
import multiprocessing, select, json
tracer.prepare(tracer.Options())
os.setuid(65534)
sys.exit(nvtxauto.cli.main())
"""


@ROOT_ONLY
def test_only_root_attaches_to_the_program_of_another_user(tmp_path, open_folder):
    with serving(open_folder, ["-c", AS_NOBODY, *MANUAL[2:]]) as server:
        with attached(server.pid, "-o", "t", cwd=tmp_path, env={"TMPDIR": open_folder}) as attach:
            ask(server, "steps(3)")
            end(attach)
    assert calls(tmp_path / "t")["step"] == 3
    with serving(tmp_path, MANUAL) as server:
        said = python("-c", AS_NOBODY, "attach", server.pid, cwd=open_folder, status=2).stderr
        assert "belongs to another user" in said


@ROOT_ONLY
def test_workers_that_have_given_up_root_record_too(open_folder):
    env = {"TMPDIR": open_folder}
    with serving(open_folder, MANUAL) as server:
        worker = int(ask(server, "os.setuid(65534) or os.fork() or work()"))
        until((open_folder / f"{worker}.works").exists)
        cli("attach", server.pid, "--duration=100ms", "-o", "t", cwd=open_folder, env=env)
    assert {row[0] for row in ranges(open_folder / "t")} == {worker}
    assert "<module> serve" in cut_paths(open_folder / "t")


# Each attachment is a process of its own, without the cost of starting Python.
MANY_TIMES = """
import os, sys, nvtxauto.cli.attach as attach, nvtxauto._native._convert
for number in range(int(sys.argv[2])):
    flags = [[], ["--own-code"], ["--window=check:2"], ["--annotate-cfuncs", "--budget=5%"]]
    words = [sys.argv[1], "-q", "--force", "-o", f"{number % 4}.sqlite", *flags[number % 4]]
    if (child := os.fork()) == 0:
        os._exit(attach.main([*words, "--duration", "1min" if number % 4 == 2 else "5ms"]))
    assert os.waitpid(child, 0)[1] == 0
"""


@WAYS
@pytest.mark.unsanitized
@pytest.mark.linux
def test_200_attachments_harm_nothing_and_leave_nothing(tmp_path, launcher):
    def measured(times):
        python("-c", MANY_TIMES, program.pid, times, cwd=tmp_path)
        found = []
        for _ in range(5):  # A fork's descriptors, or our thread, may be there for a moment.
            (tmp_path / "measure").touch()
            found.append(json.loads(program.stdout.readline()))
            until(lambda: not (tmp_path / "measure").exists())
        return list(map(min, zip(*found, strict=True)))

    script = Path(__file__).parent / "programs/self_checking.py"
    with started(*launcher, script, cwd=tmp_path) as program:
        assert program.stdout.readline() == "ready\n"
        memory, objects, *counts = measured(20)
        later_memory, later_objects, *later_counts = measured(180)
        (tmp_path / "stop").touch()
        ends_quietly(program)
    assert later_counts == counts
    assert later_objects - objects < 900 and later_memory - memory < 2e6  # 5, and 11 kB, each
    assert calls(tmp_path / "2.sqlite")["fibonacci"] >= 177
