"""Children that outlive the region they were forked in, or the run."""

import time

import pytest
from run.traces import wait_for
from tracing.reading import counts

from support import cli, write

pytestmark = pytest.mark.linux

# The hook has a gc callback while it traces, and the recorder has two files open.
PROGRAM = """
    import gc, os, sys, time, nvtxauto
    def inside(): pass
    def after(): pass
    def in_its_own(): pass

    def show():
        links = [os.path.realpath(f"/proc/self/fd/{n}") for n in os.listdir("/proc/self/fd")]
        print(len(gc.callbacks), sum(".spool/" in link for link in links), flush=True)

    def calls():
        for _ in range(10_000):
            after()
        show()

    def slow_calls():
        end = time.monotonic() + 60
        while gc.callbacks and time.monotonic() < end:
            time.sleep(0.01)
            after()
        show()

    def deepest_calls():
        def deeper():
            try:
                deeper()
            except RecursionError:
                for _ in range(10_000):
                    after()
        deeper()
        calls()

    def closed_descriptors():
        os.closerange(3, 1024)
        calls()

    def grandchild():
        if os.fork() == 0:
            calls()
            os._exit(0)
        os.wait()

    def profile():
        with nvtxauto.Profile() as own:
            after()
        own.close()
        calls()

    def nothing():
        print("0 0", flush=True)

    began, ended = os.pipe(), os.pipe()
    with nvtxauto.region("forks"):
        if os.fork() == 0:
            for _ in range(int(sys.argv[2])):
                inside()
            show()
            os.write(began[1], b".")
            os.read(ended[0], 1)
            globals()[sys.argv[1]]()
            with nvtxauto.region("later"):
                in_its_own()
            os._exit(0)
        os.read(began[0], 1)
    os.write(ended[1], b".")
    os.wait()
"""


def outlive(folder, then, *flags, calls=1, env=None):
    write(folder / "main.py", PROGRAM)
    words = [*flags, "--capture", "manual", "-o", "out", "main.py", then, str(calls)]
    result = cli(*words, cwd=folder, env=env)
    assert result.stdout.splitlines()[:2] == ["1 2", "0 0"]
    for word in ("still runs", "Traceback", "Exception", "lacks"):
        assert word not in result.stderr
    assert not list(folder.rglob("*.spool"))
    [later] = folder.glob("out/pid*/later.sqlite")
    assert counts(later, "after", "in_its_own") == {"in_its_own": 1}
    return counts(folder / "out/forks.sqlite", "inside", "after")


def test_tracing_stops_after_the_region(tmp_path, backend):
    assert outlive(tmp_path, "calls", *backend.flags, env=backend.env) == {"inside": 1}


@pytest.mark.parametrize(
    "then", ["nothing", "deepest_calls", "closed_descriptors", "grandchild", "profile"]
)
def test_whatever_the_child_does_next(tmp_path, then):
    assert outlive(tmp_path, then) == {"inside": 1}


def test_also_after_the_size_limit(tmp_path):
    found = outlive(tmp_path, "slow_calls", "--max-size", "1MB", calls=100_000)
    assert 0 < found["inside"] < 100_000 and not found["after"]


def test_a_region_that_outlives_the_run_gets_its_whole_trace(tmp_path):
    source = """
        import os, time, nvtxauto
        def late(): pass
        began = os.pipe()
        if os.fork() == 0:
            os.closerange(1, 3)
            with nvtxauto.region("long"):
                os.write(began[1], b".")
                end = time.monotonic() + 60
                while not os.path.exists("go") and time.monotonic() < end:
                    time.sleep(0.01)
                for _ in range(10_000):
                    late()
            open("done", "w").close()
            os._exit(0)
        os.read(began[0], 1)
    """
    write(tmp_path / "main.py", source)
    cli("--capture", "manual", "-o", "out", "main.py", cwd=tmp_path)
    (tmp_path / "go").touch()
    end = time.monotonic() + 60
    while not (tmp_path / "done").exists() and time.monotonic() < end:
        time.sleep(0.05)
    [trace] = tmp_path.glob("out/pid*/long.sqlite")
    assert counts(trace, "late") == {"late": 10_000}


def test_so_does_a_daemon_that_has_closed_its_descriptors(tmp_path):
    source = """
        import os, time, nvtxauto
        def late(): pass
        if os.fork() == 0:
            os.closerange(0, 1024)
            os.mkdir("closed")
            end = time.monotonic() + 60
            while not os.path.exists("go") and time.monotonic() < end:
                time.sleep(0.01)
            with nvtxauto.region("long"):
                late()
            os.mkdir("done")
            os._exit(0)
        while not os.path.exists("closed"):
            time.sleep(0.01)
    """
    cli("--capture", "manual", "-o", "out", write(tmp_path / "main.py", source), cwd=tmp_path)
    (tmp_path / "go").touch()
    wait_for(tmp_path / "done")
    [trace] = tmp_path.glob("out/pid*/long.sqlite")
    assert counts(trace, "late") == {"late": 1}
