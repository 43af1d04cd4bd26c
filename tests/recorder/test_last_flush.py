"""Sudden exits under nsys: the ranges are kept, and the status is that of the untraced program."""

import importlib.util
import json
import signal
import sys

import pytest
from recorded import PUSH_POP, Recorded
from scenarios import compile_c

from support import find_nsys, python, under_nsys, write

ENDINGS = """
import ctypes, faulthandler, json, os, pickle, resource, signal, subprocess, sys, threading, time

def work(): pass

def with_arrow():
    import pyarrow.csv
    reading, writing = os.pipe()
    file = os.fdopen(reading, "rb")
    threading.Thread(target=lambda: pyarrow.csv.read_csv(file), daemon=True).start()
    time.sleep(0.5)

def with_torch():
    import torch
    def multiply():
        while True:
            torch.ones(200, 200) @ torch.ones(200, 200)
    threading.Thread(target=multiply, daemon=True).start()

def with_nothing(): pass
def by_exit(): pickle.loads(pickle.dumps(os._exit))(status=3)
def by_exit_of_a_thread(): threading.Thread(target=os._exit, args=[4]).start()
def by_sigterm(): os.kill(os.getpid(), signal.SIGTERM)
def by_sighup(): os.kill(os.getpid(), signal.SIGHUP)
def by_sigquit(): os.kill(os.getpid(), signal.SIGQUIT)
def by_interrupt(): raise KeyboardInterrupt

def by_sigterm_in_native_code():
    faulthandler.enable()
    mutex, lock = ctypes.create_string_buffer(64), ctypes.CDLL(None).pthread_mutex_lock
    threading.Timer(0.3, os.kill, [os.getpid(), signal.SIGTERM]).start()
    lock(mutex), lock(mutex)

resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
if sys.argv[1] == "child":
    globals()[sys.argv[2]]()
    for _ in range(500):
        work()
    globals()[sys.argv[3]]()
    time.sleep(100)
else:
    results = {}
    for ending in sys.argv[2:]:
        child = subprocess.Popen([sys.executable, __file__, "child", sys.argv[1], ending])
        results[ending] = child.pid, child.wait(90)
    with open("results.json", "w") as file:
        json.dump(results, file)
"""
STATUSES = {
    "by_exit": 3,
    "by_exit_of_a_thread": 4,
    "by_sigterm": -signal.SIGTERM,
    "by_sighup": -signal.SIGHUP,
    "by_sigquit": -signal.SIGQUIT,
    "by_interrupt": -signal.SIGINT,
    "by_sigterm_in_native_code": -signal.SIGTERM,
}
NSYS_VERSIONS = ["2026.1", "2025.4", "2024.3"]


def assert_kept(version, folder, threads, endings, *options):
    command = [sys.executable, "-m", "nvtxauto", "--include", "__main__", *options]
    script = write(folder / "endings.py", ENDINGS)
    export, _ = under_nsys(find_nsys(version), *command, script, threads, *endings, cwd=folder)
    rows = Recorded(export).events(PUSH_POP)
    pids = [row["globalTid"] >> 24 & 0xFFFFFF for row in rows if row["name"].endswith("(work)")]
    results = json.loads((folder / "results.json").read_text())
    assert {ending: (pids.count(pid), status) for ending, (pid, status) in results.items()} == {
        ending: (500, STATUSES[ending]) for ending in endings
    }


@pytest.mark.parametrize("version", NSYS_VERSIONS)
def test_every_ending_keeps_its_ranges_and_its_status(version, tmp_path):
    endings = [ending for ending in STATUSES if "native" not in ending]
    assert_kept(version, tmp_path, "with_nothing", endings)


@pytest.mark.parametrize("version", NSYS_VERSIONS)
def test_a_main_thread_that_is_stuck_loses_no_live_range(version, tmp_path):
    endings = ["by_sigterm_in_native_code"]
    assert_kept(version, tmp_path, "with_nothing", endings, "--delivery", "live")


@pytest.mark.parametrize("version", NSYS_VERSIONS)
@pytest.mark.parametrize(
    ("package", "threads"), [("pyarrow", "with_arrow"), ("torch", "with_torch")]
)
def test_native_threads_do_not_hold_up_the_end(version, package, threads, tmp_path):
    if not importlib.util.find_spec(package):
        pytest.skip(f"{package} is not installed")
    assert_kept(version, tmp_path, threads, ["by_exit", "by_sigterm"])


PROGRAM = """
import ctypes, os, signal, sys, threading, time
from nvtxauto._tracing import last_flush
ctypes.CDLL("./libToolsInjection64.so"), ctypes.CDLL("./other.so")
def before_exit():
    os.write(1, b"before\\n")
    {before}
{first}
flush = last_flush.LastFlush(None, before_exit)
{ending}
"""
TERMINATE = "os.kill(os.getpid(), signal.SIGTERM); time.sleep(100)"


@pytest.fixture(scope="module")
def end(tmp_path_factory):
    """A function that ends a program, in which a library stands in for nsys. Returns its words."""
    folder = tmp_path_factory.mktemp("libraries")
    for file, name in ("libToolsInjection64.so", "nsys"), ("other.so", "other"):
        source = "tests/recorder/native/exit_handler.c"
        compile_c(folder / file, "-shared", "-fPIC", f'-DNAME="{name}"', source)

    def run_program(ending, status, handler="", before="pass", first=""):
        code = PROGRAM.format(ending=ending, before=before, first=first)
        env = {"EXIT_HANDLER": handler}
        return python("-c", code, cwd=folder, env=env, status=status, timeout=60).stdout.split()

    return run_program


@pytest.mark.parametrize("handler", ["returns", "hangs", "crashes", "crashes another thread"])
@pytest.mark.parametrize(("ending", "status"), [("os._exit(3)", 3), (TERMINATE, -signal.SIGTERM)])
def test_only_nsys_flushes_and_it_cannot_change_the_status(end, ending, status, handler):
    assert end(ending, status, handler) == ["before", "nsys"]


@pytest.mark.parametrize("before", ["1 / 0", "os._exit(9)", "time.sleep(100)", TERMINATE])
def test_a_failure_of_ours_cannot_change_the_status(end, before):
    assert end("os._exit(3)", 3, before=before) == ["before", "nsys"]


def test_the_main_thread_cannot_overtake_the_exit_of_another(end):
    thread = "threading.Thread(target=os._exit, args=[3], daemon=True).start(); exiting.wait()"
    words = end(
        thread, 3, before="exiting.set(); time.sleep(1)", first="exiting = threading.Event()"
    )
    assert words[-1] == "nsys"


def test_a_forked_child_ends_at_once(end):
    children = f"""
for ending in "os._exit(3)", {TERMINATE!r}:
    if not os.fork():
        exec(ending)
    print(os.waitstatus_to_exitcode(os.wait()[1]), flush=True)"""
    assert end(children, 0) == ["3", "-15", "other", "nsys"]


def test_a_signal_that_was_ignored_stays_so(end):
    first = "signal.signal(signal.SIGHUP, signal.SIG_IGN)"
    assert end("os.kill(os.getpid(), signal.SIGHUP)", 0, first=first) == ["other", "nsys"]


def test_an_interrupt_that_was_caught_leaves_the_status_alone(end):
    ending = "sys.last_value = KeyboardInterrupt(); flush.at_exit(); sys.exit(7)"
    assert end(ending, 7) == ["nsys", "other"]
