"""Processes and threads that really get the id of an earlier one, in a pid namespace."""

import sys

import pytest
from made_traces import Made

import nvtxauto
from support import cli, find_nsys, run, write

NAMESPACE = ["unshare", "--user", "--map-root-user", "--pid", "--fork", "--mount-proc"]
PROGRAM = """
import multiprocessing, os, subprocess, sys, threading, time
import nvtxauto

def first(): time.sleep(0.02)
def second(): pass
def third(): pass

def next_id_is(number):
    while os.path.exists(f"/proc/{number}"):
        time.sleep(0.001)
    with open("/proc/sys/kernel/ns_last_pid", "w") as file:
        file.write(str(number - 1))

def in_turn(kind, number, *targets):
    for target in targets:
        while True:  # The kernel frees an id a moment after its thread has gone.
            next_id_is(number)
            def work():
                if threading.get_native_id() == number:
                    target()
            worker = kind(target=work, name=f"does {target.__name__}")
            worker.start()
            given = worker.native_id if kind is threading.Thread else worker.pid
            worker.join()
            if given == number:
                break

if sys.argv[1:] == ["again"]:
    second()
elif sys.argv[1:]:
    third()
    os.execv(sys.executable, [sys.executable, __file__, "again"])
else:
    in_turn(threading.Thread, 5000, first, second, third)
    in_turn(multiprocessing.get_context("fork").Process, 6000, second, first)
    next_id_is(6000)
    subprocess.run([sys.executable, __file__, "child"])
"""
THREADS = [("does first", ["first"]), ("does second", ["second"]), ("does third", ["third"])]
PROCESSES = [("does second", ["second"]), ("does first", ["first"]), ("s.py", ["second", "third"])]


def record(folder, *flags, env=None):
    probe = "echo 9 > /proc/sys/kernel/ns_last_pid"
    if run(*NAMESPACE, "sh", "-c", probe, cwd=folder, status=None).returncode:
        pytest.skip("this machine gives no pid namespace")
    command = [
        sys.executable,
        "-m",
        "nvtxauto",
        "-qo",
        "t.sqlite",
        *flags,
        write(folder / "s.py", PROGRAM),
    ]
    run(*NAMESPACE, *command, cwd=folder, env=env)
    return folder / "t.sqlite"


def work_of(headings):
    found = [
        (
            each.name,
            [name for name in ("first", "second", "third") if each.find(f"__main__:{name}")],
        )
        for each in headings
    ]
    return sorted(found)


def assert_apart(trace, processes):
    root = nvtxauto.load(trace).tree()
    threads = [thread for process in root.children for thread in process.children]
    assert work_of(thread for thread in threads if thread.tid == 5000) == THREADS
    assert work_of(each for each in root.children if each.pid == 6000) == sorted(processes)


@pytest.mark.linux
def test_the_recorder_keeps_them_apart_and_an_exec_together(tmp_path):
    trace = record(tmp_path)
    assert_apart(trace, PROCESSES)
    shown = cli("tree", trace, "--thread", "5000", "--min-percent=0", cwd=tmp_path).stdout
    assert all(f"{name} (tid 5000)" in shown for name, _ in THREADS)
    listed = cli("stats", "-r", "nvtx_pushpop_trace", "-f", "csv", trace, cwd=tmp_path).stdout
    command = find_nsys("2026.1"), "stats", "-q", "-r", "nvtx_pushpop_trace", "-f", "csv", trace
    for table in listed, run(*command, cwd=tmp_path).stdout:
        assert table.count("(first),6000,6000,") == 1


def test_so_do_the_facts_in_an_export_of_nsys(nsys, tmp_path):
    trace = record(tmp_path, "--nsys", env={"NVTXAUTO_NSYS": str(nsys)})
    assert_apart(trace, [*PROCESSES[:2], ("s.py", ["second"])])  # nsys drops what precedes an exec


def test_a_note_tells_of_the_processes_that_nsys_drops(nsys, tmp_path):
    flags = "--nsys", "--nsys-arg=--trace-fork-before-exec=true"
    trace = record(tmp_path, *flags, env={"NVTXAUTO_NSYS": str(nsys)})
    assert_apart(trace, [("s.py", ["second"])])
    assert "reused-id" in [note.subject for note in nvtxauto.load(trace).notes]


def test_launches_and_gpu_work_go_with_the_holder_of_their_time(tmp_path):
    made = Made()
    for time, name in (1000, "early"), (5000, "late"):
        made.fact(f"1\tpid\tsince={time}\tborn={time}", time)
        made.fact(f"1\tprocess\trole={name}", time + 1)
        made.event("step", time + 10, time + 100)
        made.call("cudaLaunchKernel", time + 20, time + 30, correlation=1)
        made.kernel("k", time + 40, time + 40 + time // 100, correlation=1)
    root = nvtxauto.load(made.save(tmp_path / "t.sqlite")).tree()
    found = [(each.name, each.pid, each.find("step")[0].gpu_ns) for each in root.children]
    assert sorted(found) == [("early", 1, 10), ("late", 1, 50)]
