"""A region or window holds the descendants that already run, with the recorder and under nsys."""

import pytest
from run.running import START_METHODS, STOPPING, cut_paths
from run.traces import calls, ranges

import nvtxauto
from support import NSYS_NO_SAMPLING, cli, python, write

# Workers evaluate what they are sent, so that the counts are exact.
WORKERS = """
import gc, multiprocessing, os, signal, subprocess, sys, threading, time, nvtxauto
def job(): pass
def jobs(count):
    for _ in range(count): job()
def is_traced(): return bool(gc.callbacks)
def in_region(name, count):
    with nvtxauto.region(name): jobs(count)
def obey(pipe):
    workers.clear()
    while True: pipe.send(eval(pipe.recv()))
def launch(target, pipe, method=START_METHODS[0]):
    process = multiprocessing.get_context(method).Process(target=target, args=(pipe,))
    return process.start() or process
def lead(pipe):
    launch(obey, pipe)
    with nvtxauto.region("cut"): time.sleep(600)
def start(method=START_METHODS[0]):
    ours, theirs = multiprocessing.Pipe()
    launch(obey, theirs, method)
    def worker(code):
        ours.send(code)
        return code.startswith("os._exit") or ours.recv()
    worker.pid = worker("os.getpid()")
    workers.append(worker)
    return worker
workers = []
def adopt(): return start().pid
def end(): [worker("end()") and worker("os._exit(0)") for worker in workers]; return True
"""


def job(folder, source, *flags, launcher=("--capture", "manual")):
    """Run a program that has workers. Return the numbers that it prints, and what was said."""
    write(folder / "workers.py", f"{STOPPING}\n{START_METHODS = }{WORKERS}")
    script = write(folder / "main.py", source)
    body = "".join(f"    {line}\n" for line in [*script.read_text().splitlines(), "end()"])
    script.write_text(f"from workers import *\nif __name__ == '__main__':\n{body}")
    words = ["-m", "nvtxauto", *launcher, "-q", "-o", "out", *flags] if launcher else []
    result = python(*words, "main.py", cwd=folder)
    return [int(word) for word in result.stdout.split()], result.stderr


def jobs_by_process(trace):
    found = {}
    for pid, *_, name in ranges(trace):
        found[pid] = found.get(pid, 0) + name.endswith("(job)")
    return found


@pytest.fixture(params=["recorder", pytest.param("nsys", marks=pytest.mark.linux)])
def tool(request, monkeypatch):
    if request.param == "recorder":
        return []
    monkeypatch.setenv("NVTXAUTO_NSYS", str(request.getfixturevalue("nsys")))
    return ["--nsys", *(f"--nsys-arg={word}" for word in NSYS_NO_SAMPLING)]


def test_descendants_record_between_opening_and_closing(tmp_path, tool):
    source = """
        running = [start(method) for method in (START_METHODS * 3)[:3]]
        print(os.getpid(), *(each.pid for each in running), running[1]("adopt()"))
        for name, count in ("first", 2000), ("second", 3):
            assert not any(each("jobs(50), is_traced()")[1] for each in workers)
            with nvtxauto.region(name):
                if name == "second":
                    print(start("spawn").pid)
                job()
                for each in workers:
                    each(f"jobs({count})")
                running[1](f"workers[0]('jobs({count})')")
                job()
        assert not any(each("is_traced()") for each in workers)
    """
    (main, *running, late), said = job(tmp_path, source, *tool)
    assert [line for line in said.splitlines() if "trace-fork-before-exec" not in line] == []
    first, second = (tmp_path / f"out/{name}.sqlite" for name in ("first", "second"))
    assert jobs_by_process(first) == {main: 2, **dict.fromkeys(running, 2000)}
    assert jobs_by_process(second) == {main: 2, **dict.fromkeys([*running, late], 3)}
    # On one clock, the workers' jobs lie between the opener's two.
    done = sorted((start, pid) for pid, _, start, _, name in ranges(second) if "(job)" in name)
    assert [pid == main for _, pid in done] == [True, *[False] * 15, True]
    # Those that ran before show their first wait and their last, and nothing of their parent.
    assert sum(path.startswith("_bootstrap run obey") for path in cut_paths(second)) == 2 * 4


def test_only_descendants_follow(tmp_path):
    source = """
        opener, sibling = start(), start()
        child = opener("adopt()")
        opener("globals().update(r=nvtxauto.region('own').__enter__())")
        job(), sibling("jobs(1)"), opener("jobs(2), workers[0]('jobs(3)')")
        opener("r.__exit__()")
        print(opener.pid, child)
    """
    (opener, child), _ = job(tmp_path, source)
    assert jobs_by_process(tmp_path / f"out/pid{opener}/own.sqlite") == {opener: 2, child: 3}


def test_no_children_means_none(tmp_path):
    source = """
        start(), start("spawn")
        with nvtxauto.region("alone"):
            job(), [each("jobs(3)") for each in workers]
    """
    assert job(tmp_path, source, "--no-children")[1] == ""
    assert list(jobs_by_process(tmp_path / "out/alone.sqlite").values()) == [1]


def test_ranks_keep_their_own_files_and_workers(tmp_path):
    """Rank 0 is the parent of rank 1, as in Lightning, and comes first."""
    source = """
        loader, other = start(), start("spawn")
        os.environ["RANK"] = "0"
        other("os.environ.update(RANK='1')")
        print(os.getpid(), loader.pid, other.pid, other("adopt()"))
        with nvtxauto.region("step"):
            job(), loader("jobs(2)"), other("jobs(50), workers[0]('jobs(50)')")
            other("nvtxauto.region('step')(lambda: (jobs(3), workers[0]('jobs(4)')))()")
            other("jobs(50)")
    """
    (main, loader, other, others_loader), said = job(tmp_path, source)
    assert said == ""
    assert jobs_by_process(tmp_path / "out/step.sqlite") == {main: 1, loader: 2}
    assert jobs_by_process(tmp_path / "out/rank1/step.sqlite") == {other: 3, others_loader: 4}


def test_a_workers_own_region_is_its_own(tmp_path):
    source = """
        print((worker := start()).pid)
        with nvtxauto.region("epoch"):
            worker("jobs(1), in_region('decode', 2)")
            while not worker("is_traced()"): pass
            worker("jobs(4)")
    """
    [worker], said = job(tmp_path, source)
    assert jobs_by_process(tmp_path / "out/epoch.sqlite")[worker] == 5
    assert jobs_by_process(tmp_path / f"out/pid{worker}/decode.sqlite") == {worker: 2}
    assert f"the time that process {worker} spent in its region 'decode'" in said


def test_nobody_waits_for_a_stuck_worker(tmp_path):
    source = """
        stuck, well = start(), start()
        print(stuck.pid, well.pid)
        stop(stuck.pid)
        for name in "first", "second":
            with nvtxauto.region(name):
                well("jobs(2)")
        resume(stuck.pid)
        while True:  # until it has caught up
            with nvtxauto.region("woken"):
                if stuck("is_traced()"): break
        with nvtxauto.region("last"):
            stuck("jobs(3)")
            stop(stuck.pid)
        resume(stuck.pid)
        while stuck("is_traced()"): pass
    """
    (stuck, well), _ = job(tmp_path, source)
    for name in "first", "second":
        trace = tmp_path / f"out/{name}.sqlite"
        assert jobs_by_process(trace)[well] == 2
        [note] = nvtxauto.load(trace).notes
        assert note.kind == "no-answer" and f"process {stuck} did not answer" in note
    assert jobs_by_process(tmp_path / "out/last.sqlite")[stuck] == 3
    assert not list(tmp_path.rglob("*.spool"))


def test_followers_stop_when_the_opener_is_killed(tmp_path):
    source = """
        ours, theirs = multiprocessing.Pipe()
        opener = launch(lead, theirs)
        while not (ours.send("is_traced()") or ours.recv()): pass
        opener.kill()
        while ours.send("is_traced()") or ours.recv(): time.sleep(0.01)
        ours.send("os._exit(0)")
    """
    job(tmp_path, source)
    [trace] = tmp_path.glob("out/*/cut.sqlite")
    assert calls(trace)["is_traced"] > 0


@pytest.mark.linux
def test_forked_workers_follow_a_decorated_function(tmp_path):
    source = """
        @nvtxauto.nsys_profile(capture="manual", output="out", quiet=True)
        def train():
            print((worker := start()).pid)
            worker("jobs(50)")
            with nvtxauto.region("step"):
                worker("jobs(3)")
            assert len(os.listdir("/proc/self/task")) == 1
        train()
    """
    [worker], _ = job(tmp_path, source, launcher=None)
    assert jobs_by_process(tmp_path / "out/step.sqlite")[worker] == 3


@pytest.mark.linux
def test_the_listener_is_unseen(tmp_path):
    """Python does not count it, and so does not warn at a fork."""
    source = """
        import os, signal, sys, threading, warnings
        warnings.simplefilter("always")
        signal.signal(signal.SIGURG, lambda *_: print("the program's own signal"))
        def fork_often(depth):
            for _ in range(5):
                assert len(sys._current_frames()) == threading.active_count() == 1
                if (child := os.fork()) == 0:
                    os._exit(depth and fork_often(depth - 1) or 0)
                assert os.waitpid(child, 0)[1] == 0
        fork_often(2)
        os.kill(os.getpid(), signal.SIGURG)
    """
    script = write(tmp_path / "main.py", source)
    result = cli("--capture", "manual", "-o", "out", script, cwd=tmp_path)
    assert result.stdout == "the program's own signal\n"
    [line] = result.stderr.splitlines()
    assert "no region was captured" in line
