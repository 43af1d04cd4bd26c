"""Forked workers that launch GPU work, with and without nsys's --trace-fork-before-exec."""

import signal
import sys
from collections import Counter

import pytest
from run.traces import nested
from scenarios import compile_c
from tracing.reading import counts, ranges

import nvtxauto
from support import cli, find_nsys, under_nsys, write

FLAG = "--trace-fork-before-exec=true"
PROGRAM = """
import ctypes, multiprocessing, os, signal, sys
import nvtxauto
launch = ctypes.PyDLL(os.environ["LAUNCH"]).launch

def op(): launch()

@nvtxauto.annotate("decorated", domain="mine", category="kind")
def step():
    for _ in range(100):
        op()

def work(inherited, is_killed):
    own = [nvtxauto.start_range("own") for _ in range(3)]
    if inherited:
        nvtxauto.end_range(inherited)
    for _ in range(3):
        step()
    for each in own:
        nvtxauto.end_range(each)
    if is_killed:
        os.kill(os.getpid(), signal.SIGTERM)
        signal.pause()

def main(*workers):
    inherited = nvtxauto.start_range("inherited")
    for method, is_killed in workers:
        arguments = method == "fork" and inherited, is_killed
        worker = multiprocessing.get_context(method).Process(target=work, args=arguments)
        worker.start()
        worker.join()
        print("status", worker.exitcode, file=sys.stderr)

if __name__ == "__main__":
    exec(sys.argv[1])
"""


@pytest.fixture(scope="module")
def env(tmp_path_factory):
    library = tmp_path_factory.mktemp("launch") / "launch.so"
    compile_c(library, "-shared", "-fPIC", "tests/nsys/launch.c")
    return {"LAUNCH": str(library), "NVTXAUTO_NSYS": str(find_nsys("2026.1"))}


@pytest.fixture
def script(tmp_path):
    return write(tmp_path / "s.py", PROGRAM)


def launches_in_their_callers(trace):
    """Count them in each process."""
    path = ["s.py:7(step)", "s.py:5(op)", "launch"]
    return sorted(Counter(pid for pid, names in nested(trace) if names[-3:] == path).values())


def test_with_the_flag_every_worker_has_its_launches_however_it_ends(env, script, tmp_path):
    code = "step(); main(('fork', False), ('fork', True), ('forkserver', False))"
    flags = "--nsys", "--nsys-arg=--trace-fork true", "-qo", "t"
    said = cli(*flags, script, code, cwd=tmp_path, env=env).stderr
    assert said.splitlines() == ["status 0", f"status {-signal.SIGTERM}", "status 0"]
    trace = tmp_path / "t.sqlite"
    assert launches_in_their_callers(trace) == [100, 300, 300, 300]
    listed = cli("stats", "-r", "nvtx_pushpop_trace", "-f", "csv", trace, cwd=tmp_path).stdout
    assert listed.count(",mine:decorated,") == 10
    every = ranges(trace)
    last_launch = {each.pid: each.end for each in every if each.name == "launch"}
    assert [each.end > last_launch[each.pid] for each in every if each.name == "own"] == [True] * 9


def test_with_the_flag_a_workers_window_has_its_launches(env, script, tmp_path):
    flags = "--nsys", f"--nsys-arg={FLAG}", "--window", "step:2-3", "-qo", "out"
    said = cli(*flags, script, "main(('fork', False))", cwd=tmp_path, env=env).stderr
    assert "status 0" in said and FLAG not in said
    assert launches_in_their_callers(tmp_path / "out/step_2-3.sqlite") == [200]


def test_the_flag_of_the_users_own_nsys_serves_a_profile_too(env, script, tmp_path):
    command = sys.executable, script, "with nvtxauto.Profile(): main(('fork', False))"
    nsys = find_nsys("2024.3")
    trace, _ = under_nsys(nsys, *command, nsys_arguments=[FLAG], cwd=tmp_path, env=env)
    assert launches_in_their_callers(trace) == [300]


@pytest.mark.parametrize("method", ["fork", "forkserver"])
def test_without_the_flag_a_note_names_it(env, script, tmp_path, method):
    said = cli("--nsys", "-qo", "t", script, f"main(({method!r}, False))", cwd=tmp_path, env=env)
    assert said.stderr.count(f"--nsys-arg={FLAG}") == 1
    assert counts(tmp_path / "t.sqlite", "op", "launch") == {"op": 300}
    assert "forked-gpu-work" in [note.kind for note in nvtxauto.load(tmp_path / "t.sqlite").notes]


def test_no_note_for_children_that_use_no_gpu(env, tmp_path):
    write(tmp_path / "torch/utils/data/_utils/worker.py", "def _worker_loop(): pass")
    write(tmp_path / "torch/__init__.py", "")
    write(tmp_path / "torch/cuda.py", "_initialized = True")
    program = """
        import multiprocessing, subprocess
        from torch.utils.data._utils.worker import _worker_loop
        def run(method, target):
            worker = multiprocessing.get_context(method).Process(target=target)
            worker.start()
            worker.join()
        if __name__ == "__main__":
            run("fork", _worker_loop)
            run("forkserver", _worker_loop)
            subprocess.run("true", preexec_fn=int)
            import torch.cuda
            run("fork", int)
    """
    script = write(tmp_path / "s.py", program)
    assert cli("--nsys", "-qo", "t", script, cwd=tmp_path, env=env).stderr == ""
