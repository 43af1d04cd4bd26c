"""Python programs under the recorder: crashes, `recover`, a soak, and forks under nsys."""

import os
import signal
import subprocess
import sys

import pytest
from recorded import PUSH_POP, Recorded, convert

from nvtxauto._storage import spool as _spool
from nvtxauto._storage.forks import add_trace
from support import cli, python, run, under_nsys, write

RUN = ["--no-linenos", "-q", "-o", "run.sqlite", "program.py"]
ENDINGS = """
import ctypes, os, signal, sys, time
def work(): pass
def main():
    for _ in range(10_000):
        work()
    {ending}
main()
"""


def own_paths(trace):
    return {path: n for path, n in trace.paths().items() if "main" in path.rstrip("!").split("/")}


@pytest.mark.parametrize(
    "ending",
    # On Windows, the first is TerminateProcess.
    ["os.kill(os.getpid(), 9)", "ctypes.c_char.from_address(8).value", "os.abort()"],
)
def test_recover_after_a_crash(tmp_path, ending):
    """A `Profile` has no supervisor, so its spool is all that a crash leaves."""
    write(tmp_path / "program.py", ENDINGS.format(ending=ending))
    code = "import nvtxauto; nvtxauto.Profile(False, False, output='run.sqlite').enable(); "
    code += "exec(open('program.py').read())"
    assert python("-c", code, cwd=tmp_path, status=None).returncode != 0
    result = cli("recover", "run.sqlite.spool/", cwd=tmp_path)
    assert "wrote run.sqlite" in result.stderr and result.stdout == ""
    trace = Recorded(tmp_path / "run.sqlite")
    assert own_paths(trace) == {"<module>/main!": 1, "<module>/main/work": 10_000}
    assert trace.cuts() == ["crash"]


def test_recover_leaves_a_hung_program_undisturbed(tmp_path):
    write(
        tmp_path / "program.py",
        ENDINGS.format(ending="os.write(1, b'%d\\n' % os.getpid()); os.read(0, 1); work()"),
    )
    command = [sys.executable, "-m", "nvtxauto", *RUN]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, cwd=tmp_path, **pipes) as process:
        pid = int(process.stdout.readline())
        result = cli("recover", "run.sqlite", "-o", "now.sqlite", cwd=tmp_path)
    assert f"process {pid} still runs" in result.stderr and "delete" not in result.stderr
    now, whole = Recorded(tmp_path / "now.sqlite"), Recorded(tmp_path / "run.sqlite")
    assert own_paths(now) == {"<module>/main!": 1, "<module>/main/work": 10_000}
    assert own_paths(whole) == {"<module>/main": 1, "<module>/main/work": 10_001}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["missing"], "missing does not exist"),
        (["precious"], "precious is not a directory"),
        (["."], "holds no recording"),
        (["run.spool", "-o", "precious"], "precious exists: pass --force"),
        (["run.spool", "-o", "run.spool", "--force"], "not a regular file"),
        (["run.spool", "-o", "no/folder/trace"], "No such file or directory"),
    ],
)
def test_recover_refuses_clearly(scenario, spool, arguments, message):
    scenario("closes_cleanly", 1)
    (spool.parent / "precious").write_text("mine")
    result = cli("recover", *arguments, cwd=spool.parent, status=2)
    assert message in result.stderr and result.stderr.count("\n") == 1
    assert (spool.parent / "precious").read_text() == "mine" and convert(spool)[1].ranges == 1


@pytest.mark.linux
def test_killed_python_processes_keep_every_confirmed_call(tmp_path):
    """One run forks 200 workers, and kills each at a seeded moment."""
    write(
        tmp_path / "program.py",
        """
        import mmap, os, random, signal, time
        def leaf(): pass
        def step(): leaf(); leaf()
        confirmed = memoryview(mmap.mmap(-1, 8)).cast("Q")
        moments = random.Random(1)
        for _ in range(200):
            confirmed[0], goal = 0, moments.randrange(1, 1500)
            if (pid := os.fork()) == 0:
                while confirmed[0] < 3000:
                    step()
                    confirmed[0] += 1
                signal.pause()
            while confirmed[0] < goal:
                time.sleep(0.00002)
            os.kill(pid, signal.SIGKILL)
            os.waitpid(pid, 0)
            print(pid, confirmed[0])
        """,
    )
    lines = cli(*RUN, cwd=tmp_path).stdout.splitlines()
    confirmed = dict(map(int, line.split()) for line in lines)
    trace = Recorded(tmp_path / "run.sqlite")
    assert len(confirmed) == 200 and trace.cuts().count("crash") == 200
    counts = trace.query(
        "SELECT globalTid >> 24 & 0xFFFFFF, total(value = 'step'), total(value = 'leaf') "
        "FROM NVTX_EVENTS JOIN StringIds ON id = textId GROUP BY 1"
    )
    recorded = {pid: (steps, leaves) for pid, steps, leaves in counts}
    for pid, least in confirmed.items():
        steps, leaves = recorded[pid]
        assert least <= steps <= least + 1 and 2 * least <= leaves <= 2 * steps
    paths = {path.rstrip("!").removeprefix("<module>/") for path in trace.paths()}
    assert {path for path in paths if "step" in path or "leaf" in path} == {"step", "step/leaf"}


@pytest.mark.unsanitized
@pytest.mark.linux
def test_memory_stays_flat_over_a_hundred_million_calls(tmp_path):
    write(
        tmp_path / "program.py",
        """
        import glob, os, shutil, signal
        def peak_kb():
            return int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
        def call(): pass
        def million():
            for _ in range(250_000):
                call(); call(); call(); call()
        million()
        before = peak_kb()
        for _ in range(99):
            million()
        grown = peak_kb() - before
        print(grown, sum(map(os.path.getsize, glob.glob("run.sqlite.spool/*"))), flush=True)
        shutil.rmtree("run.sqlite.spool")
        os.kill(os.getpid(), signal.SIGKILL)
        """,
    )
    grown_kb, spool_bytes = map(int, cli(*RUN, cwd=tmp_path, status=None).stdout.split())
    assert grown_kb < 512
    assert 1.6e9 <= spool_bytes < 1.61e9


def test_ranges_of_nvidias_package_nest_and_can_be_filtered(tmp_path):
    pytest.importorskip("nvtx")
    write(
        tmp_path / "program.py",
        """
        import nvtx
        def leaf(): pass
        def main():
            with nvtx.annotate("kept", domain="lib"), nvtx.annotate("hidden", domain="noise"):
                with nvtx.annotate("also hidden", domain="lib", category="io"):
                    leaf()
        main()
        """,
    )
    filters = ["--exclude-domain", "noise", "--exclude-category", "io", "--include", "__main__"]
    cli(*filters, *RUN, cwd=tmp_path)
    assert own_paths(Recorded(tmp_path / "run.sqlite")) == {
        "<module>/main": 1,
        "<module>/main/kept": 1,
        "<module>/main/kept/leaf": 1,
    }


@pytest.mark.parametrize("parent_has_ranges", [True, False])
def test_a_spool_merges_into_an_export_on_its_clock(
    nsys, scenario, scenarios_environment, spool, parent_has_ranges
):
    pytest.importorskip("nvtx")
    write(
        spool.parent / "program.py",
        f"""
        import nvtx, subprocess
        def record(name):
            subprocess.run([{scenarios_environment["SCENARIOS"]!r}, name, "run.spool"],
                           env={scenarios_environment!r}, check=True)
        if {parent_has_ranges}:
            nvtx.push_range("parent", domain="theirs")
        record("sleeps")
        if {parent_has_ranges}:
            nvtx.pop_range(domain="theirs")
        """,
    )
    scenario("closes_cleanly", 5)
    export, _ = under_nsys(
        nsys, sys.executable, "program.py", cwd=spool.parent, silent=not parent_has_ranges
    )
    assert _spool.convert([spool], export, place=add_trace).notes() == [] and not spool.exists()

    rows = {row["name"]: row for row in Recorded(export).events(PUSH_POP)}
    assert "inner" not in rows, "it ran before the capture"
    assert rows["outer"]["end"] - rows["outer"]["start"] > 49e6
    if parent_has_ranges:
        assert rows["parent"]["start"] < rows["outer"]["start"]
        assert rows["outer"]["end"] < rows["parent"]["end"]
    command = [nsys, "stats", "-q", "-f", "csv", "-r", "nvtx_sum", export]
    names = [line.split(",")[-1] for line in run(*command, cwd=spool.parent).stdout.split("\n")[1:]]
    assert [*filter(None, names)] == ["theirs:parent"] * parent_has_ranges + ["python:outer"]


def test_a_range_that_outlasts_the_capture_is_cut(nsys, scenarios_environment, spool):
    program = scenarios_environment["SCENARIOS"]
    (spool.parent / "confirmed").write_bytes(bytes(32))
    write(
        spool.parent / "program.py",
        f"""
        import subprocess, time
        child = subprocess.Popen([{program!r}, "until_killed", "run.spool", "1"],
                                 env={scenarios_environment!r}, start_new_session=True,
                                 stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        open("pid", "w").write(str(child.pid))
        while open("confirmed", "rb").read()[16::8] != b"\\1\\1":
            time.sleep(0.01)
        """,
    )
    try:
        export, _ = under_nsys(
            nsys,
            sys.executable,
            "program.py",
            cwd=spool.parent,
            nsys_arguments=["--wait=primary"],
            silent=True,
        )
        assert "still runs" in _spool.convert([spool], export, place=add_trace).notes()[0]
    finally:
        os.kill(int((spool.parent / "pid").read_text()), signal.SIGKILL)
    trace = Recorded(export)
    assert trace.paths()["hangs!"] == 2 and trace.cuts() == ["running"]
    end = "SELECT max(end) = (SELECT duration FROM ANALYSIS_DETAILS) FROM NVTX_EVENTS"
    assert trace.query(end) == [(1,)]
