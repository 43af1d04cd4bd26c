"""`@nsys_profile`, started by plain Python and by the user's `nsys launch`."""

import json
import re
import shlex
import sys

import pytest
from tracing.reading import counts, listing, ranges

import nvtxauto
from nvtxauto._base import flags
from nvtxauto._base.options import OPTIONS, Options
from support import WINDOWS, cli, python, run, write

PROGRAM = """
    import asyncio, json
    import nvtxauto

    seen = {"regions": []}
    def work(): pass
    def outside(): pass
    def late(): pass

    async def keep(region):
        await asyncio.sleep(0)
        seen["regions"].append({
            "name": region.name,
            "files": sorted(path.name for path in region.files if path.exists()),
            "report": region.report,
            "html": region.html[:7],
            "tables": list(region.tables),
            "calls": sum(n.calls for n in region.tree.walk() if n.name.endswith("(work)")),
        })

    async def beat(beats):
        while True:
            beats.append(await asyncio.sleep(0))  # once in every turn of the loop

    async def overlap(entered, go_on):
        async with nvtxauto.region("second"):
            entered.set()
            await go_on.wait()
            late()

    async def forever(entered):
        async with nvtxauto.region("cancelled", attach=False):
            work()
            entered.set()
            await asyncio.Event().wait()

    @nvtxauto.nsys_profile(capture="manual", output="out/", on_region=keep)
    async def train():
        beats = []
        heart = asyncio.create_task(beat(beats))
        outside()
        async with nvtxauto.region("loop", reports="nvtx_sum"):
            for _ in range(5):
                work()
                await asyncio.sleep(0)
            before = len(beats)
        seen["beats"], seen["delivered"] = len(beats) - before, len(seen["regions"])
        heart.cancel()

        entered, go_on = asyncio.Event(), asyncio.Event()
        async with nvtxauto.region("first"):
            task = asyncio.create_task(overlap(entered, go_on))
            await entered.wait()
        go_on.set()
        await task

        entered = asyncio.Event()
        task = asyncio.create_task(forever(entered))
        await entered.wait()
        task.cancel()
        await asyncio.wait([task])
        seen["cancelled"] = task.cancelled()
        return 7

    @nvtxauto.nsys_profile(output="out/", quiet=True)
    def whole():
        work()
        with nvtxauto.region("plain"):
            raise KeyError

    seen["returned"] = asyncio.run(train())
    try:
        whole()
    except KeyError:
        seen["raised"] = True
    outside()
    with open("seen.json", "w") as file:
        json.dump(seen, file)
"""


@pytest.fixture(scope="module")
def decorated(backend, tmp_path_factory):
    folder = tmp_path_factory.mktemp("decorated")
    result = run(*backend.launcher, sys.executable, write(folder / "main.py", PROGRAM), cwd=folder)
    return folder / "out", json.loads((folder / "seen.json").read_text()), result.stderr


def test_runs_share_a_directory_and_overwrite_nothing(decorated, backend):
    pages = ["report.html", "report.2.html"]
    assert listing(decorated[0]) == sorted([*backend.files("loop", "first", "whole"), *pages])
    assert decorated[1]["returned"] == 7


def test_an_async_region_is_one_span_around_its_calls(decorated):
    trace = decorated[0] / "loop.sqlite"
    assert counts(trace, "loop", "work", "outside") == {"loop": 1, "work": 5}
    assert len({each.tid for each in ranges(trace)}) == 1  # the thread that opened it is not there
    assert [each.nests for each in ranges(trace) if each.name == "loop"] == [False]


def test_the_event_loop_runs_while_a_region_ends(decorated):
    assert decorated[1]["beats"] > 0


def test_on_region_gets_the_name_files_and_report(decorated, backend):
    loop, first, cancelled = decorated[1]["regions"]
    assert decorated[1]["delivered"] == 1
    assert "(nvtx_sum)" in loop["report"] and "Call path" in loop.pop("report")
    assert loop == {
        "name": "loop",
        "files": backend.files("loop"),
        "html": "<iframe",
        "tables": ["nvtx_sum"],
        "calls": 5,
    }
    assert first["tables"] == ["nvtx_pushpop_sum"]
    assert (cancelled["name"], cancelled["files"], cancelled["calls"]) == ("cancelled", [], 1)
    assert decorated[1]["cancelled"]


def test_overlapping_tasks_share_a_trace(decorated):
    found = {each.name: each for each in ranges(decorated[0] / "first.sqlite")}
    assert found["second"].start < found["first"].end < found["late"].start < found["second"].end


def test_capture_all_makes_the_call_one_region(decorated):
    assert counts(decorated[0] / "whole.sqlite") == {"whole": 2, "work": 1, "plain": 1}
    assert decorated[1]["raised"]
    assert "── loop " in decorated[2] and "── whole " not in decorated[2]


def test_cancelling_a_task_as_its_region_opens_or_closes_leaves_none_open(tmp_path):
    code = """
        import asyncio, nvtxauto
        def report(region):  # one write, since two threads print
            print(f"{region.name} {region.notes}\\n", end="")
        async def visit(inside):
            async with nvtxauto.region("r"):
                inside.set()
        @nvtxauto.nsys_profile(capture="manual", output="out", quiet=True,
                               on_region=report)
        async def main():
            for reaches_the_block in False, True:
                inside = asyncio.Event()
                task = asyncio.create_task(visit(inside))
                await (inside.wait() if reaches_the_block else asyncio.sleep(0))
                task.cancel()
                await asyncio.wait([task])
                assert task.cancelled()
                await asyncio.sleep(0.3)
            with nvtxauto.region("last"):  # blocks the loop until the other has closed
                pass
        asyncio.run(main())
    """
    result = python(write(tmp_path / "main.py", code), cwd=tmp_path)
    assert sorted(result.stdout.splitlines()) == ["last ()", "r ()"]
    assert counts(tmp_path / "out/last.sqlite", "last", "r") == {"last": 1}


def test_two_runs_at_once_say_where_the_shared_trace_is(tmp_path):
    code = """
        import asyncio, nvtxauto
        def work(): pass
        @nvtxauto.nsys_profile(output="inner")
        async def second(): work()
        @nvtxauto.nsys_profile(output="outer", quiet=True)
        async def first(other):
            go.set()
            await other
        async def main():
            global go
            go = asyncio.Event()
            async def later():
                await go.wait()
                await second()
            await first(asyncio.create_task(later()))
        asyncio.run(main())
    """
    result = python(write(tmp_path / "main.py", code), cwd=tmp_path)
    assert "region 'second' overlapped, and is in the trace of 'first'" in result.stderr
    assert counts(tmp_path / "outer/first.sqlite", "work") == {"work": 1}
    assert not (tmp_path / "inner").exists()


def test_calls_that_run_at_once_start_no_supervisor_each(tmp_path):
    code = """
        import asyncio, nvtxauto
        from nvtxauto._base import channel
        @nvtxauto.nsys_profile(capture="manual", output="out", quiet=True)
        async def handle(number):
            await asyncio.sleep(0)
            if number == 0:
                print(len(channel._channels))
            if number == 9:
                with nvtxauto.region("ninth"): pass
        async def main():
            await asyncio.gather(*map(handle, range(10)))
        asyncio.run(main())
    """
    assert python(write(tmp_path / "main.py", code), cwd=tmp_path).stdout == "1\n"
    assert listing(tmp_path / "out") == ["ninth.sqlite", "report.html"]


def test_an_inner_call_may_outlive_the_outer_one(tmp_path):
    code = """
        import asyncio, nvtxauto
        @nvtxauto.nsys_profile(capture="manual", on_region=lambda region: print(region.name))
        async def inner(go):
            await go.wait()
            with nvtxauto.region("late"): pass
        @nvtxauto.nsys_profile(capture="manual", output="out", quiet=True)
        async def outer(go):
            task = asyncio.create_task(inner(go))
            await asyncio.sleep(0)
            return task
        async def main():
            task = await outer(go := asyncio.Event())
            go.set()
            await task
        asyncio.run(main())
    """
    assert python(write(tmp_path / "main.py", code), cwd=tmp_path).stdout == "late\n"
    assert listing(tmp_path / "out") == ["late.sqlite", "report.html"]


def test_a_killed_call_still_gets_its_trace_and_report(tmp_path):
    code = "import os, nvtxauto\ndef task(): os.kill(os.getpid(), 9)\n"
    result = python(
        "-c",
        code + "nvtxauto.nsys_profile(output='out')(task)()",
        cwd=tmp_path,
        status=9 if WINDOWS else -9,
    )
    assert listing(tmp_path / "out") == ["report.html", "task.sqlite"]
    assert "ended abruptly" in result.stderr


def test_a_failing_callback_is_shown_and_the_program_goes_on(tmp_path):
    code = "import nvtxauto\nprint(nvtxauto.nsys_profile(on_region=lambda r: 1/0)(lambda: 4)())"
    result = python("-c", code, cwd=tmp_path)
    assert result.stdout == "4\n"
    assert "on_region failed" in result.stderr and "ZeroDivisionError" in result.stderr
    assert (tmp_path / "nvtxauto-1/report.html").exists()


NESTED = """
import nvtxauto
def work(): pass
@nvtxauto.nsys_profile(on_region=lambda region: print(region.name))
def task(): work()
task()
"""


def test_without_an_output_it_joins_the_command_lines_run(tmp_path):
    result = cli("--capture", "manual", "-o", "out", "-c", NESTED, cwd=tmp_path)
    assert result.stdout == "task\n"
    assert listing(tmp_path) == ["out", "out/report.html", "out/task.sqlite"]


def test_it_yields_to_a_run_that_captures_everything(tmp_path):
    result = cli("-o", "t.sqlite", "-c", NESTED, cwd=tmp_path)
    assert listing(tmp_path) == ["t.sqlite"]
    assert counts(tmp_path / "t.sqlite", "work") == {"work": 1}
    assert "pass --capture manual" in result.stderr


def test_nvtx_disable_turns_it_off(tmp_path):
    result = python("-c", NESTED, cwd=tmp_path, env={"NVTX_DISABLE": "1"})
    assert (result.stdout, result.stderr, listing(tmp_path)) == ("", "", [])


def test_an_unusable_output_is_refused_before_the_call(tmp_path):
    calls = []
    (tmp_path / "file").write_text("mine")
    with pytest.raises(nvtxauto.TraceError, match="it is a file"):
        nvtxauto.nsys_profile(output=tmp_path / "file")(calls.append)(1)
    assert (calls, (tmp_path / "file").read_text()) == ([], "mine")


@pytest.mark.parametrize(
    "keywords, message",
    [
        ({"capture": "some"}, "all or manual"),
        ({"exlude": "torch"}, "did you mean 'exclude'"),
        ({"nsys": True}, "does not take nsys"),
        ({"output": "t.sqlite"}, "give a directory"),
        ({"atach_report": False}, "did you mean 'attach_report'"),
        ({"trace": ["cuda", "$(x)"]}, "trace cannot be"),
        ({"sample": True}, "sample cannot be"),
        ({"on_region": "print"}, "must be a function"),
    ],
)
def test_bad_keywords(keywords, message):
    with pytest.raises(nvtxauto.OptionError, match=message):
        nvtxauto.nsys_profile(**keywords)


def test_flytes_keywords_work_on_a_plain_function(tmp_path):
    code = """
        import sys, nvtxauto
        def work(): pass
        assert nvtxauto.nsys_profile(enabled=False)(work) is work
        keywords = dict(capture="task", attach_report=False, trace=["cuda", "osrt"], sample="none")
        nvtxauto.nsys_profile(output="out", **keywords)(work)()
        print(nvtxauto.under_nsys(), repr(nvtxauto.session_name()), "flyte" in sys.modules)
    """
    result = python(write(tmp_path / "main.py", code), cwd=tmp_path)
    assert (result.stdout, listing(tmp_path / "out")) == ("False '' False\n", ["report.html"])
    assert "no effect on work" in result.stderr and "── work " in result.stderr
    assert "--nsys-arg=--trace=cuda,osrt --nsys-arg=--sample=none SCRIPT" in result.stderr


@pytest.mark.parametrize("function", ["Profile", "nsys_profile"])
def test_the_remedies_for_a_refused_keyword_take_it(function):
    values = {"window": ["<lambda>:1-2", "f:3"], "ranks": [0, 3], "nsys_arg": "-t cuda"}
    values |= {"capture": "manual", "children": False}
    with pytest.raises(nvtxauto.OptionError, match="try ") as unknown:
        getattr(nvtxauto, function)(zzz=1)
    for name in (name for name in OPTIONS if function not in OPTIONS[name].scope):
        given = {name: values.get(name, True)}
        with pytest.raises(nvtxauto.OptionError) as refusal:
            getattr(nvtxauto, function)(**given)
        for other in re.findall(r"give it to (\w+)", str(refusal.value)):
            getattr(nvtxauto, other)(**given)
        words = shlex.split(re.search("`nvtxauto run (.*)`", str(refusal.value))[1])
        needed = {"nsys": True} if name == "nsys_arg" else {}
        parsed, _ = flags.parse("run", ["--no-config", *words])
        assert parsed.values() == Options(**given, **needed).values()
        assert name not in re.findall(r"\w+", str(unknown.value))


def test_the_launcher_points_to_an_output_of_the_functions_own(tmp_path):
    code = "import nvtxauto\nnvtxauto.nsys_profile(output='mine')(lambda: None)()"
    said = cli("-q", "--capture", "manual", "-c", code, cwd=tmp_path).stderr
    assert f"its regions are in {tmp_path.as_posix()}/mine" in said and "no region" not in said
