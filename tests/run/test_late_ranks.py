"""Ranks that a process learns after it has started. tests/pytorch has the real launchers."""

import sys
from textwrap import indent

import pytest
from run.traces import callers, calls, facts

import nvtxauto
from support import WINDOWS, cli, on_linux, write

# Each rank ends in its own abrupt way, and has a child that is told nothing.
JOB = """
import multiprocessing, os, sys, nvtxauto
def work(): pass
def load(): pass
def before(): pass
def worker(rank):
    os.environ["RANK"] = str(rank)
    with nvtxauto.region("step"):
        work()
    child = context.Process(target=load)
    child.start(), child.join()
    os.kill(os.getpid(), 9) if rank else os._exit(0)
context = multiprocessing.get_context(sys.argv[1])
if __name__ == "__main__":
    before()
    for rank in range(2):
        process = context.Process(target=worker, args=(rank,))
        process.start(), process.join()
"""
LIKE_LIGHTNING = """
import os, subprocess, sys, nvtxauto
def work(): pass
def before(): pass
before()
if "LOCAL_RANK" not in os.environ:
    os.environ.update(NODE_RANK=os.environ.get("NODE_RANK", "0"), LOCAL_RANK="0", WORLD_SIZE="4")
    subprocess.run([sys.executable, __file__], env=os.environ | {"LOCAL_RANK": "1"})
work()
"""
SLURM = {"SLURM_PROCID": "0", "SLURM_NTASKS": "1"}


@pytest.fixture
def folder(tmp_path):
    write(tmp_path / "job.py", JOB)
    write(tmp_path / "like.py", LIKE_LIGHTNING)
    return tmp_path


def ranks_of(trace, function):
    return sorted(process.get("rank") or "none" for process in callers(trace, function))


@pytest.mark.parametrize("how", [on_linux("fork"), "spawn"])
def test_a_worker_sets_its_rank_and_dies(folder, how):
    cli("-qo", "t.sqlite", "job.py", how, cwd=folder, env=SLURM)
    assert ranks_of(folder / "t.sqlite", "work") == ["0", "1"]
    assert ranks_of(folder / "t.sqlite", "load") == ["0", "1"]


@pytest.mark.parametrize(
    ("how", "rank", "env"),
    [on_linux("fork", "1", {}), ("spawn", "1", SLURM), on_linux("forkserver", "0", SLURM)],
)
def test_only_the_wanted_rank_is_kept(folder, how, rank, env):
    result = cli("-qo", "t.sqlite", "--ranks", rank, "job.py", how, cwd=folder, env=env)
    trace = folder / "t.sqlite"
    assert (ranks_of(trace, "work"), ranks_of(trace, "load")) == ([rank], [rank])
    assert calls(trace)["before"] == (env != SLURM or rank == "0")
    assert len({pid for pid, _ in facts(trace, "process")}) == 2 + calls(trace)["before"]
    assert result.stderr == ""


@pytest.mark.parametrize("capture", ["--capture=manual", "--window=work:1"])
def test_and_has_the_only_folder(folder, capture):
    how = "spawn" if WINDOWS else "fork"
    result = cli("-qo", "out", "--ranks=1", capture, "job.py", how, cwd=folder, env=SLURM)
    [trace] = folder.glob("out/**/*.sqlite")
    assert (trace.parent.name, ranks_of(trace, "work")) == ("rank1", ["1"])
    assert "rank" not in result.stderr


def test_the_program_is_left_out_once_it_is_another_rank(folder):
    cli("-qo", "t.sqlite", "--ranks=1", "like.py", cwd=folder)
    assert ranks_of(folder / "t.sqlite", "before") == ranks_of(folder / "t.sqlite", "work") == ["1"]


def test_also_from_the_export_of_nsys(folder, nsys):
    cli("--nsys", "-qo", "t", "--ranks=1", "like.py", cwd=folder, env={"NVTXAUTO_NSYS": str(nsys)})
    assert ranks_of(folder / "t.sqlite", "before") == ["1"]


@pytest.mark.parametrize("how", [on_linux("fork"), "spawn"])
def test_a_rank_joins_a_capture_that_is_open_already(folder, how):
    body = "    with nvtxauto.region('all'):\n" + indent(JOB.partition('"__main__":\n')[2], "    ")
    start = JOB.partition("    before()")[0].replace('region("step")', 'annotate("step")')
    write(folder / "job.py", start + body)
    cli("-qo", "out", "--ranks=1", "--capture=manual", "job.py", how, cwd=folder)
    trace = folder / "out/all.sqlite"
    assert (ranks_of(trace, "work"), ranks_of(trace, "load")) == (["1"], ["1"])


def test_a_capture_is_dropped_once_its_process_is_another_rank(folder):
    code = """if True:
        import os, nvtxauto
        @nvtxauto.nsys_profile(capture="manual")
        def main():
            with nvtxauto.region("first"): os.environ["RANK"] = "0"
            with nvtxauto.region("second"): os.environ["RANK"] = "1"
            with nvtxauto.region("third"): pass
        main()
    """
    cli("-qo", "out", "--ranks=1", "--capture=manual", "-c", code, cwd=folder)
    found = sorted(str(path.relative_to(folder / "out")) for path in folder.glob("out/**/*"))
    assert found == ["report.html", "third.sqlite"]


def test_the_program_keeps_the_directory_itself_and_other_ranks_get_folders(folder):
    cli("-qo", "out", "--window=work:1", "like.py", cwd=folder, env=SLURM | {"SLURM_PROCID": "7"})
    found = {t.parent.name: ranks_of(t, "work") for t in folder.glob("out/**/*.sqlite")}
    assert found == {"out": ["0"], "rank1": ["1"]}


@pytest.mark.parametrize(
    ("env", "ranks"), [({"LOCAL_WORLD_SIZE": "2"}, ["2", "3"]), (SLURM, ["none", "none"])]
)
def test_a_later_node_is_not_taken_for_the_first(folder, env, ranks):
    cli("-qo", "t.sqlite", "like.py", cwd=folder, env=env | {"NODE_RANK": "1"})
    assert ranks_of(folder / "t.sqlite", "work") == ranks


@pytest.mark.parametrize(
    ("env", "said"),
    [
        ({}, "rank 3, 4, which no process had. Those that appeared are 0, 1"),
        ({"NODE_RANK": "0"}, "rank 4, which no process had. The job's ranks are 0 to 3"),
    ],
)
def test_a_rank_that_never_appears_is_reported_unless_another_host_has_it(folder, env, said):
    result = cli("-qo", "t.sqlite", "--ranks=1,3,4", "like.py", cwd=folder, env=env)
    [note] = nvtxauto.load(folder / "t.sqlite").notes
    assert note.kind == "missing-rank" and note.endswith(said) and note in result.stderr


def test_also_when_nothing_is_traced(folder):
    result = cli("exec", "-q", "--ranks=2", sys.executable, "like.py", cwd=folder)
    assert "rank 2, which no process had" in result.stderr
    assert sorted(path.name for path in folder.iterdir()) == ["job.py", "like.py"]


def test_the_functions_that_are_watched_look_and_fail_as_ever(folder):
    code = """if True:
        import os, pickle, subprocess
        spawn = getattr(os, "posix_spawn", None) or subprocess._winapi.CreateProcess
        for function in os.putenv, os.execve, spawn, os.system:
            print(function, function.__text_signature__, function in os.supports_fd)
            assert pickle.loads(pickle.dumps(function)) is function
            for arguments in (), (1, 2), ("\\0", ["a"], {1: 2}):
                try: function(*arguments)
                except (TypeError, ValueError) as error: print(error, error.__traceback__.tb_next)
        for count in range(100):  # until the interpreter has specialised the call
            os.putenv("RANK", str(count))
    """
    plain = cli("-qc", code, cwd=folder, env={"NVTX_DISABLE": "1"})
    assert cli("-qo", "t.sqlite", "-c", code, cwd=folder).stdout == plain.stdout
    assert ranks_of(folder / "t.sqlite", "<module>") == ["99"]
