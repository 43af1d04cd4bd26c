"""The life of a Profile."""

import os

import pytest
from hook.reading import run_program

from support import python, write


def run(folder, source, **env):
    (folder / "tmp").mkdir()
    script = write(folder / "program.py", source)
    return python(script, cwd=folder, env={"TMPDIR": str(folder / "tmp"), **env})


def test_periods_add_up_and_only_the_trace_remains(tmp_path):
    source = """
        import os
        def work(): pass
        recording = profile()
        for _ in range(2):
            recording.enable()
            work()
            recording.disable()
            work()
        print(os.path.exists("trace.sqlite"))
        for _ in range(2):
            with recording:
                work()
            print(os.path.exists("trace.sqlite"), os.path.exists("trace.sqlite.spool"))
        os.chdir("/")
        recording.enable()
        work()
    """
    trace = run_program(tmp_path, source)
    assert trace.result.stdout == "False\nTrue False\nTrue False\n"
    assert trace.counts()["work"] == 5
    assert sorted(os.listdir(tmp_path)) == ["program.py", "trace.sqlite"]


def test_print_tree_and_trace_with_a_temporary_spool(tmp_path):
    source = """
        import sys, time, nvtxauto
        def work():
            time.sleep(0.01)
        with nvtxauto.Profile() as profile:
            work()
            loaded = {"sqlite3", "rich", "nvtxauto._native._trace"} & sys.modules.keys()
        profile.print_tree()
        profile.enable()
        work()
        assert not loaded
        print(len(profile.trace().ranges()))
        work()
        profile.disable()
        print(len(profile.trace().ranges()))
    """
    result = run(tmp_path, source)
    *tree, during, after = result.stdout.splitlines()
    assert "work" in "".join(tree)
    assert "time.sleep" in "".join(tree)
    assert 4 <= int(during) <= int(after) - 2
    assert os.listdir(tmp_path / "tmp") == []


def test_decorated_functions_keep_their_kind(tmp_path):
    source = """
        import asyncio, inspect, json
        recording = profile(include=["__main__", "json:dumps"])
        def work(): pass
        @recording
        def plain(depth):
            "Doc."
            return plain(depth - 1) if depth else work()
        @recording
        def steps():
            yield work()
            return 7
        @recording
        async def waits():
            await asyncio.sleep(0)
            return work()
        assert (plain.__name__, plain.__doc__) == ("plain", "Doc.")
        assert inspect.isgeneratorfunction(steps) and inspect.iscoroutinefunction(waits)
        plain(1), work(), list(steps()), work(), asyncio.run(waits()), work()
        recording(json.dumps)(1)
    """
    assert run_program(tmp_path, source).outline() == (
        "plain(plain(work)) steps(work) ~steps waits ~waits(work) dumps"
    )


def test_an_exception_passes_and_the_trace_is_written(tmp_path):
    source = "def fail(): raise KeyError(1)\nwith profile():\n    fail()"
    trace = run_program(tmp_path, source, status=1)
    assert trace.outline() == "fail"
    assert "nvtxauto" not in trace.result.stderr


@pytest.mark.parametrize(
    ("arguments", "env", "cause"),
    [("record=False", {}, "record=False"), ("", {"NVTX_DISABLE": "1"}, "NVTX_DISABLE")],
)
def test_doing_nothing(tmp_path, arguments, env, cause):
    source = f"""
        import gc, sys, nvtxauto
        with nvtxauto.Profile(output="trace.sqlite", {arguments}) as profile:
            assert sys.getprofile() is None and not gc.callbacks
        try:
            profile.trace()
        except nvtxauto.TraceError as error:
            print(error)
    """
    assert cause in run(tmp_path, source, **env).stdout
    assert sorted(os.listdir(tmp_path)) == ["program.py", "tmp"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("output='kept.sqlite'", "exists"),
        ("output='missing/trace.sqlite'", "create"),
        ("exclued='torch'", "did you mean 'exclude'"),
        ("window='step:1-2'", "nvtxauto run --window='step:1-2' SCRIPT"),
    ],
)
def test_bad_options_are_refused_before_anything_runs(tmp_path, arguments, message):
    (tmp_path / "kept.sqlite").write_text("mine")
    source = f"""
        import nvtxauto
        try:
            nvtxauto.Profile({arguments})
        except nvtxauto.Error as error:
            print(error)
    """
    result = run(tmp_path, source)
    assert message in result.stdout
    assert result.stderr == ""
    assert (tmp_path / "kept.sqlite").read_text() == "mine"


def test_a_wrong_call_raises_and_prints_nothing_more(tmp_path):
    source = """
        import contextlib, nvtxauto
        with contextlib.suppress(TypeError):
            nvtxauto.Profile(True, True, True)
    """
    assert run(tmp_path, source).stderr == ""


def test_a_stale_tool_path_does_not_lose_the_run(tmp_path):
    source = "def work(): pass\nwith profile():\n    work()"
    env = {"NVTX_INJECTION64_PATH": "/no/such/tool.so"}
    assert run_program(tmp_path, source, env=env).outline() == "work"
