"""`--window FUNC:FIRST-LAST`."""

import sys

import pytest
from tracing.reading import counts, listing

from support import WINDOWS, cli, write

PROGRAM = """
    import nvtxauto
    def work(): pass
    def between(): pass
    def step(number):
        with nvtxauto.region("block"):
            for _ in range(number):
                work()
        if number == 4:
            raise ValueError
    for number in range(1, 9):
        try:
            step(number)
        except ValueError:
            pass
        between()
"""


def test_windows_capture_exactly_their_calls(tmp_path, backend):
    write(tmp_path / "main.py", PROGRAM)
    windows = [f"--window={window}" for window in ("step:3-4", "step:8-20", "stpe:1", "work:99")]
    result = cli(*backend.flags, *windows, "-o", "out", "main.py", cwd=tmp_path, env=backend.env)
    out = tmp_path / "out"
    assert listing(out) == sorted([*backend.files("step_3-4", "step_8-20"), "report.html"])
    expected = {"step:3-4": 1, "step": 2, "block": 2, "work": 3 + 4, "between": 1}
    assert counts(out / "step_3-4.sqlite") == expected
    assert counts(out / "step_8-20.sqlite", "step", "work") == {"step": 1, "work": 8}
    assert "── step:3-4 " in result.stderr
    assert "matched nothing. Did you mean 'step'?" in result.stderr
    assert "ended early" in result.stderr and "never opened" in result.stderr


def test_with_capture_manual_blocks_collect_too(tmp_path):
    write(tmp_path / "main.py", PROGRAM)
    cli("--window", "step:2-7", "--capture", "manual", "-o", "out", "main.py", cwd=tmp_path)
    works = {path.name: counts(path)["work"] for path in (tmp_path / "out").glob("*.sqlite")}
    assert works == {"block.sqlite": 1, "step_2-7.sqlite": 27, "block.2.sqlite": 8}


NO_PYTHON = ["cmd", "/c", "exit"] if WINDOWS else ["true"]
RANKS = """
    import os, subprocess, sys, time
    def meet():
        open(f"arrived-{os.environ['RANK']}", "w").close()
        while not (os.path.exists("arrived-0") and os.path.exists("arrived-1")):
            time.sleep(0.01)
    def step(number):
        if number == 2:
            meet()
    if "RANK" in os.environ:
        for number in range(1, 5):
            step(number)
    else:
        command = [sys.executable, __file__]
        ranks = [subprocess.Popen(command, env=os.environ | {"RANK": r}) for r in "01"]
        sys.exit(max(rank.wait() for rank in ranks))
"""


def test_all_ranks_are_in_one_report(tmp_path, backend):
    write(tmp_path / "main.py", RANKS)
    flags = [*backend.flags, "--window", "step:2-3", "-o", "out"]
    result = cli("exec", *flags, "--", sys.executable, "main.py", cwd=tmp_path, env=backend.env)
    out = tmp_path / "out"
    steps = {p.relative_to(out).as_posix(): counts(p)["step"] for p in out.rglob("*.sqlite")}
    if backend.flags:
        assert steps == {"step_2-3.sqlite": 4}
    else:
        assert steps == {"rank0/step_2-3.sqlite": 2, "rank1/step_2-3.sqlite": 2}
        assert "── step:2-3 (rank1) " in result.stderr
    assert [path.parent for path in out.rglob("*.html")] == [out]
    assert "matched nothing" not in result.stderr


def test_the_folder_of_a_crashed_run_leads_to_its_spool(tmp_path):
    code = "import os, time\ndef step(): os.kill(os.getppid(), 9), time.sleep(600)\nstep()"
    cli("--window", "step:1", "-o", "out", "-c", code, cwd=tmp_path, status=9 if WINDOWS else -9)
    said = cli("recover", "out", cwd=tmp_path, status=2).stderr
    assert said.endswith("such as out/step_1.sqlite.spool\n")
    tree = cli("tree", "out", cwd=tmp_path)
    assert "1 trace: step_1.sqlite.spool" in tree.stderr and "step" in tree.stdout


def test_a_window_that_opens_inside_another_says_where_it_is(tmp_path):
    write(tmp_path / "main.py", PROGRAM)
    result = cli("-q", "--window=step:1-2", "--window=step:2-3", "-oout", "main.py", cwd=tmp_path)
    assert counts(tmp_path / "out/step_1-2.sqlite", "step") == {"step": 3}
    assert "'step:2-3' opened inside 'step:1-2'" in result.stderr


@pytest.mark.linux
def test_a_forked_child_has_a_folder_of_its_own(tmp_path):
    code = "import os\ndef step(): pass\nif os.fork(): print(os.wait()[0])\nstep()"
    child = int(cli("-q", "--window=step:1", "-oout", "-c", code, cwd=tmp_path).stdout)
    traces = [name for name in listing(tmp_path / "out") if name.endswith(".sqlite")]
    assert traces == [f"pid{child}/step_1.sqlite", "step_1.sqlite"]


@pytest.mark.linux
def test_a_window_that_opened_in_a_worker_alone_has_matched(tmp_path):
    code = "import os\ndef step(): pass\nif os.fork(): os.wait()\nelse: step(); os._exit(0)"
    said = cli("-q", "--window=step:1", "--window=absent:1", "-c", code, cwd=tmp_path).stderr
    assert said.count("matched nothing") == 1 and "absent" in said


def test_a_window_that_no_process_watched_for_asks_for_no_source_edit(tmp_path):
    said = cli("exec", "--window=step:1", "--", *NO_PYTHON, cwd=tmp_path).stderr
    assert "starts a Python that has nvtxauto" in said
