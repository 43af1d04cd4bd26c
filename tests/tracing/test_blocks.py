"""`with region(...)` in a run made by --capture manual, and outside one."""

import asyncio
import inspect
import json
import sys

import pytest
from run.running import STOPPING
from tracing.reading import counts, listing, ranges

import nvtxauto
from support import cli, python, write

PROGRAM = """
    import json, os, sys, threading, time
    import nvtxauto

    def outside(): pass
    def work(): pass
    def fail(): raise ValueError
    def late(): pass

    def other_thread():
        with nvtxauto.region("second"):
            joined.set()
            first_left.wait()
            late()

    def tick():
        while not done:
            ticks.append(time.sleep(0.005))
            if len(ticks) > before + 3:
                resume(os.getppid())

    outside()
    with nvtxauto.region("hot"):
        for _ in range(3000):
            work()
        with nvtxauto.nsys.range("inner"):
            work()
    seen = {"written": os.path.exists("out/hot.sqlite")}
    outside()

    os.chdir("/")
    try:
        with nvtxauto.nsys.profile("hot"):
            fail()
    except ValueError:
        seen["raised"] = True

    ticks, done, before = [], False, 10**9
    threading.Thread(target=tick).start()
    with nvtxauto.region("../<b>%p\\x1b[2J", reports=("nvtx_sum", "cuda_api_sum", "nonsense"),
                         attach=False):
        work()
        stop(os.getppid())  # so that the region cannot end at once
        before = len(ticks)
    seen["ticks"], done = len(ticks) - before, True

    joined, first_left = threading.Event(), threading.Event()
    thread = threading.Thread(target=other_thread)
    with nvtxauto.region("first"):
        thread.start()
        joined.wait()
    first_left.set()
    thread.join()

    heavy = ("sqlite3", "rich", "nvtxauto._native._convert", "nvtxauto._analysis")
    print(json.dumps(seen | {"loaded": [name for name in heavy if name in sys.modules]}))
    sys.exit(3)
"""


@pytest.fixture(scope="module")
def manual(backend, tmp_path_factory):
    folder = tmp_path_factory.mktemp("manual")
    write(folder / "main.py", f"    {STOPPING}{PROGRAM}")
    flags = [*backend.flags, "--capture", "manual", "-o", "out"]
    result = cli(*flags, "main.py", cwd=folder, env=backend.env, status=3)
    return folder / "out", json.loads(result.stdout), result.stderr


def test_each_region_has_its_own_files(manual, backend):
    out, seen, _ = manual
    assert listing(out) == sorted([*backend.files("hot", "hot.2", "first"), "report.html"])
    assert seen["written"]


def test_a_trace_holds_its_block_and_nothing_else(manual):
    assert counts(manual[0] / "hot.sqlite") == {"hot": 1, "inner": 1, "work": 3001}
    outer, *inside = ranges(manual[0] / "hot.sqlite")
    assert (outer.name, outer.nests) == ("hot", True)
    assert all(outer.start <= each.start <= each.end <= outer.end for each in inside)


def test_an_exception_passes_through_and_leaves_the_trace(manual):
    assert manual[1]["raised"]
    assert counts(manual[0] / "hot.2.sqlite") == {"hot": 1, "fail": 1}


def test_overlapping_regions_share_the_first_ones_trace_until_the_last_ends(manual):
    found = {each.name: each for each in ranges(manual[0] / "first.sqlite")}
    assert found["first"].end <= found["late"].start <= found["second"].end
    assert found["second"].tid == found["late"].tid != found["first"].tid
    assert manual[2].count("other threads or tasks") == manual[2].count("tasks: 'second'") == 1


def test_other_threads_run_while_a_region_ends(manual):
    assert manual[1]["ticks"] > 1


def test_the_program_loads_no_report_code(manual):
    assert manual[1]["loaded"] == []


def test_the_terminal_has_a_section_for_each_region(manual):
    hot, again, detached, first = _sections(manual[2])
    assert hot.startswith("hot ") and "nvtx_pushpop_sum" not in hot and "Call path" in hot
    assert again.startswith("hot (#2) ") and "Call path" in again
    assert first.startswith("first ")
    assert "cuda_" not in hot
    assert "(nvtx_sum)" in detached and "(nvtx_pushpop_sum)" not in detached
    assert "cuda_api_sum is left out" in detached and "nonsense" in detached
    assert "\x1b" not in manual[2]


def _sections(text):
    return ("\n" + text).split("\n── ")[1:]


def test_the_page_links_the_attached_files(manual, backend):
    page = (manual[0] / "report.html").read_text("utf-8")
    assert all(name in page for name in backend.files("hot", "hot.2", "first"))
    assert "%p" in page and "<b>%p" not in page


def test_a_run_that_captures_everything_has_plain_ranges(tmp_path, backend):
    code = "import nvtxauto\ndef f(): pass\nf()\nwith nvtxauto.region('r'): f()"
    cli(*backend.flags, "-o", "t.sqlite", "-c", code, cwd=tmp_path, env=backend.env)
    assert listing(tmp_path) == backend.files("t")
    assert counts(tmp_path / "t.sqlite", "f", "r") == {"f": 2, "r": 1}


@pytest.mark.linux
def test_a_crash_inside_a_region_with_a_forked_child(tmp_path, backend):
    write(
        tmp_path / "main.py",
        """
        import os, nvtxauto
        def work(): pass
        def in_child(): pass
        with nvtxauto.region("forks"):
            if os.fork() == 0:
                with nvtxauto.region("nested"):
                    in_child()
                os._exit(0)
            os.wait()
        with nvtxauto.region("dies"):
            work()
            os._exit(5)
        """,
    )
    flags = [*backend.flags, "--capture", "manual", "-o", "out"]
    command = ["--", sys.executable, "main.py"]
    cli("exec", *flags, *command, cwd=tmp_path, env=backend.env, status=5)
    out = tmp_path / "out"
    assert listing(out) == sorted([*backend.files("forks", "dies"), "report.html"])
    found = {each.name: each for each in ranges(out / "forks.sqlite")}
    assert found["in_child"].pid == found["nested"].pid != found["forks"].pid
    assert found["forks"].start < found["in_child"].start < found["forks"].end
    assert counts(out / "dies.sqlite", "work") == {"work": 1}


def test_many_regions_and_force(tmp_path):
    code = (
        "import nvtxauto\ndef {0}(): pass\nfor _ in range({1}):\n with nvtxauto.region('r'): {0}()"
    )
    flags = ["--capture", "manual", "-o", "out"]
    result = cli(*flags, "-c", code.format("old", 10), cwd=tmp_path)
    assert len(_sections(result.stderr)) == 8
    assert "2 more regions are in the HTML report" in result.stderr
    quiet = cli(*flags, "--force", "-q", "-c", code.format("new", 2), cwd=tmp_path)
    assert quiet.stderr == ""
    for name in "r.sqlite", "r.2.sqlite":
        assert counts(tmp_path / "out" / name) == {"r": 1, "new": 1}
    assert not (tmp_path / "out/report.2.html").exists()


def test_a_section_fits_a_narrow_terminal(tmp_path):
    code = "import nvtxauto\ndef work(): pass\nwith nvtxauto.region('r', 'nvtx_sum'): work()"
    result = cli("--capture", "manual", "-c", code, cwd=tmp_path, env={"COLUMNS": "80"})
    assert max(map(len, result.stderr.splitlines())) <= 80
    assert "Total Time" in result.stderr and "(work)" in result.stderr
    assert "StdDev" not in result.stderr


def test_a_run_without_regions_says_so(tmp_path):
    result = cli("--capture", "manual", "-c", "pass", cwd=tmp_path)
    assert "no region was captured" in result.stderr


def test_a_region_that_cannot_be_written_leaves_the_program_alone(tmp_path):
    code = """
        import nvtxauto, shutil
        shutil.rmtree("out")
        open("out", "w").close()
        with nvtxauto.region("r"):
            print("ran")
    """
    write(tmp_path / "main.py", code)
    result = cli("--capture", "manual", "-o", "out", "main.py", cwd=tmp_path)
    assert result.stdout == "ran\n"
    assert "region 'r' was not captured" in result.stderr and "Traceback" not in result.stderr


def test_outside_a_run_a_region_does_and_loads_nothing(tmp_path):
    code = """
        import sys, nvtxauto
        with nvtxauto.region("r", reports="nonsense"):
            print([name for name in ("nvtxauto._tracing.tracer", "json", "inspect")
                   if name in sys.modules])
    """
    result = python(write(tmp_path / "main.py", code), cwd=tmp_path)
    assert (result.stdout, result.stderr, listing(tmp_path)) == ("[]\n", "", ["main.py"])


def test_a_region_decorates_sync_and_async_functions():
    @nvtxauto.region("r")
    def double(x):
        return 2 * x

    @nvtxauto.region("r")
    async def triple(x):
        return 3 * x

    assert (double(1), asyncio.run(triple(1))) == (2, 3)
    assert inspect.iscoroutinefunction(triple) and str(inspect.signature(double)) == "(x)"


@pytest.mark.parametrize(
    "mistake, message",
    [
        (lambda: nvtxauto.region(print), "name must be a string"),
        (lambda: nvtxauto.region("r", reports=3), "reports must be names"),
        (lambda: nvtxauto.region("r")(lambda: (yield)), "is a generator"),
    ],
)
def test_mistakes_are_refused_also_outside_a_run(mistake, message):
    with pytest.raises(nvtxauto.OptionError, match=message):
        mistake()
