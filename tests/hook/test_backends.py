"""The backends give the same traces, also where one hands over to the other in mid-run."""

import re
import sys
import textwrap
from collections import Counter
from pathlib import Path

import pytest
from hook.reading import EVALUATOR, MONITORING, Read, record, run_program

from support import WINDOWS, cli, python, write

# Python 3.10 itself needs C stack for each call, and survives a fraction of these depths.
INLINES_CALLS = sys.version_info >= (3, 11)
DEEP, DEEP_ON_A_THREAD = (200_000, 30_000) if INLINES_CALLS else (10_000, 300)
PAST_HANDOVER = 5000
if WINDOWS and not INLINES_CALLS:  # Its main stack has 2 MB.
    DEEP, PAST_HANDOVER = 2500, 1500
DIVE = """
    import os, sys, threading
    from nvtxauto._run import advice
    advice._HIGH_NS = 10**18  # Whether that note is printed depends on the machine's speed.
    sys.setrecursionlimit(10**6)
    def leaf(): pass
    def dive(depth, then=leaf):
        return dive(depth - 1, then) if depth > 1 else then()
    def after(): pass
    def on_small_stack(function, *arguments):
        threading.stack_size(256 * 1024)
        thread = threading.Thread(target=function, args=arguments)
        thread.start()
        return thread
"""
DESCENTS = pytest.mark.parametrize(
    ("descent", "depth"),
    [
        (f"dive({DEEP})", DEEP),
        (f"on_small_stack(dive, {DEEP_ON_A_THREAD}).join()", DEEP_ON_A_THREAD),
    ],
    ids=["main", "thread"],
)


def diving(source):
    return textwrap.dedent(DIVE) + textwrap.dedent(source)


def counts(trace, *names):
    calls = Counter(r.name for r in trace.ranges if not r.resumed)
    return [calls[name] for name in names]


@DESCENTS
@pytest.mark.parametrize("c_functions", [False, True])
def test_a_deep_recursion_has_exact_counts(tmp_path, descent, depth, c_functions):
    source = diving(f"def main():\n    {descent}, after(), print(sys.getprofile() is None)")
    trace = record(tmp_path, source, include="__main__", annotate_cfuncs=c_functions)
    assert counts(trace, "dive", "leaf", "after") == [depth, 1, 1]
    assert trace.named("leaf")[0].depth - trace.named("dive")[0].depth == depth
    assert (trace.named("after")[0].path, trace.result.stderr) == ("main/after", "")
    if EVALUATOR and not c_functions:
        assert trace.result.stdout == "True\n"


@DESCENTS
def test_a_deep_recursion_that_is_excluded(tmp_path, descent, depth):
    source = diving(f"def main():\n    {descent}, after()")
    trace = record(tmp_path, source, exclude="__main__:dive")
    assert counts(trace, "dive", "leaf", "after") == [0, 1, 1]
    assert trace.named("after")[0].path == "main/after"


@DESCENTS
def test_a_deep_recursion_under_a_budget(tmp_path, descent, depth):
    source = diving(f"def main():\n    for _ in range(3):\n        {descent}, after()")
    trace = record(tmp_path, source, include="__main__", budget="1%")
    muted = {fact["name"]: int(fact["calls"]) for fact in trace.facts("muted")}
    assert counts(trace, "dive", "leaf") == [muted.get("dive", 3 * depth), 3]
    assert [r.path for r in trace.named("after")] == ["main/after"] * 3


@DESCENTS
@pytest.mark.parametrize("window", ["after:1", "leaf:1", "dive:200-210"])
def test_a_deep_recursion_around_a_window(tmp_path, descent, depth, window):
    write(tmp_path / "program.py", diving(f"{descent}, after()"))
    cli("-q", "--no-linenos", "--window", window, "-o", "out", "program.py", cwd=tmp_path)
    [path] = (tmp_path / "out").glob("*.sqlite")
    expected = {"after:1": [0, 0, 1], "leaf:1": [0, 1, 0], "dive:200-210": [depth - 199, 1, 0]}
    assert counts(Read(path), "dive", "leaf", "after") == expected[window]


def test_profiles_begin_and_end_in_a_deep_recursion(tmp_path):
    source = f"""
        def inner():
            with profile("inner.sqlite", include="__main__"):
                leaf()
            after()
        def main():
            dive({PAST_HANDOVER}, inner), after()
    """
    trace = record(tmp_path, diving(source), include="__main__")
    assert Read(tmp_path / "inner.sqlite").outline() == "leaf"
    assert counts(trace, "dive", "leaf", "after") == [PAST_HANDOVER, 1, 2]
    assert (trace.named("after")[-1].path, trace.result.stderr) == ("main/after", "")


def test_a_profile_begins_while_an_earlier_one_left_a_thread_deep(tmp_path):
    source = f"""
        is_deep, may_end = threading.Event(), threading.Event()
        with profile("earlier.sqlite"):
            wait = lambda: (is_deep.set(), may_end.wait())
            thread = on_small_stack(dive, {DEEP_ON_A_THREAD}, wait)
            is_deep.wait()
        with profile(include="__main__"):
            leaf(), may_end.set(), thread.join(), after()
    """
    trace = run_program(tmp_path, diving(source))
    assert (trace.outline(), trace.result.stderr) == ("leaf after", "")


@pytest.mark.parametrize("tracer", ["None", "lambda *_: None"])
def test_handovers_cost_other_threads_no_call(tmp_path, tracer):
    """A thread can lose the GIL between the start of a call and its report."""
    source = f"""
        import time
        has_begun, has_ended = threading.Event(), []
        def descend():
            has_begun.wait()
            for _ in range(100):
                dive(250, lambda: time.sleep(0.0001))
                time.sleep(0.0001)
            has_ended.append(True)
        def main():
            sys.setswitchinterval(1e-5)
            thread, calls = on_small_stack(descend), 0
            sys.settrace({tracer})
            has_begun.set()
            while not (has_ended and calls):
                after(), after(), after()
                calls += 3
            sys.settrace(None)
            thread.join()
            print(calls)
    """
    trace = record(tmp_path, diving(source), include="__main__")
    assert counts(trace, "dive", "after") == [100 * 250, int(trace.result.stdout)]
    assert {r.path for r in trace.named("after")} == {"main/after"}


@pytest.mark.linux
@pytest.mark.parametrize("deep_thread", ["own", "other"])
def test_a_fork_in_a_deep_recursion(tmp_path, deep_thread):
    source = f"""
        is_deep, may_end = threading.Event(), threading.Event()
        if {deep_thread == "own"}:
            child = dive({PAST_HANDOVER}, os.fork)
        else:
            on_small_stack(dive, {DEEP_ON_A_THREAD}, lambda: (is_deep.set(), may_end.wait()))
            is_deep.wait()
            child = os.fork()
        may_end.set()
        dive({PAST_HANDOVER}), after()
        if child:
            assert os.waitpid(child, 0)[1] == 0
    """
    write(tmp_path / "program.py", diving(source))
    flags = "-q", "--no-linenos", "--include", "__main__", "-o", "trace.sqlite"
    cli(*flags, "program.py", cwd=tmp_path)
    trace = Read(tmp_path / "trace.sqlite")
    first = PAST_HANDOVER if deep_thread == "own" else DEEP_ON_A_THREAD
    assert counts(trace, "dive", "leaf", "after") == [first + 2 * PAST_HANDOVER, 2, 2]
    assert max(r.depth for r in trace.named("after")) <= 1


def test_greenlets_switch_in_deep_recursions(tmp_path):
    pytest.importorskip("greenlet")
    source = f"""
        import greenlet
        def main():
            home = greenlet.getcurrent()
            children = [greenlet.greenlet(dive) for _ in range(3)]
            for child in children:
                child.switch({PAST_HANDOVER}, home.switch), after()
            children[0].switch(), children[1].throw(), after()
            dive({PAST_HANDOVER}, children[2].switch), after()
            print(sys.getprofile() is None)
    """
    trace = record(tmp_path, diving(source), include="__main__")
    assert counts(trace, "dive") == [4 * PAST_HANDOVER]
    assert [r.path for r in trace.named("after")] == ["main/after"] * 5
    assert trace.result.stdout == "True\n" or not EVALUATOR


@pytest.mark.only_if(EVALUATOR)
@pytest.mark.parametrize(
    "descent",
    [
        f"cProfile.Profile().runcall(dive, {PAST_HANDOVER})",
        f"dive({PAST_HANDOVER}, lambda: cProfile.Profile().runcall(leaf))",
    ],
    ids=["before", "during"],
)
def test_a_profiler_that_spoils_a_handover_gets_a_message(tmp_path, descent):
    source = diving(f"import cProfile\ndef main():\n    {descent}, after()")
    trace = record(tmp_path, source, include="__main__")
    assert [r.path for r in trace.named("after")] == ["main/after"]
    assert "calls are missing" in trace.result.stderr


@pytest.mark.only_if(not MONITORING)
def test_a_signal_at_the_entry_that_opens_a_window_costs_no_later_call(tmp_path):
    source = """
        import _thread, signal
        from nvtxauto._native import _hook
        recording = profile(annotate_cfuncs=True, include="__main__:step")
        def on_open(index):
            recording.enable()
            [*map(_thread.interrupt_main, [signal.SIGINT])]  # unlike a call, runs no handler
        def step(): pass
        _hook.watch((("step", 1, 3),), on_open, id)
        for _ in range(3):
            try:
                step()
            except KeyboardInterrupt:
                pass
        recording.close()
        print(_hook.unwatch())
    """
    trace = run_program(tmp_path, source)
    assert (trace.outline(), trace.result.stdout) == ("step step step", "[3]\n")


@pytest.mark.only_if(not MONITORING)
def test_a_generator_counts_as_running_while_its_window_opens(tmp_path):
    source = """
        from nvtxauto._native import _hook
        def steps():
            yield 1
        def on_open(index):
            try:
                next(generator)
            except ValueError as error:
                print(error)
        _hook.watch((("steps", 1, 1),), on_open, id)
        generator = steps()
        print(list(generator))
    """
    result = python(write(tmp_path / "program.py", source), cwd=tmp_path)
    assert result.stdout == "generator already executing\n[1]\n"


def test_specialised_calls_are_counted(tmp_path):
    source = """
        class Thing:
            def __init__(self): pass
            def __getitem__(self, index): pass
            def method(self, value=1): pass
            @property
            def attribute(self): pass
        def loop():
            for _ in range(100):
                Thing()[0], thing.method(), thing.method(1), bound(1), thing.attribute
        def main():
            for _ in range(10):
                loop()
        thing = Thing()
        bound = thing.method
        main()
    """
    calls = Counter(r.name.rpartition(".")[2] for r in record(tmp_path, source).ranges)
    names = "__init__", "__getitem__", "method", "attribute"
    assert [calls[name] for name in names] == [1000, 1000, 3000, 1000]


def test_the_recursion_limit_is_met_at_the_same_depth(tmp_path):
    source = """
        class Nest:
            def __getitem__(self, _): return deeper(lambda: self[0])
            def __call__(self): return deeper(self)
        def deeper(call):
            global depth
            depth += 1
            return call()
        def steps():
            yield from deeper(steps)
        def mapped(_=None):
            return deeper(lambda: list(map(mapped, [0])))
        def main():
            global depth
            for call in [lambda: Nest()[0], Nest(), lambda: list(steps()), mapped] * 2:
                depth = 0
                try:
                    call()
                except RecursionError:
                    print(depth, end=" ")
            print()
        main()
    """
    untraced, traced = record(tmp_path, source).result.stdout.splitlines()
    assert traced == untraced


VARIED = """
    import asyncio, contextlib, dataclasses, json, threading
    @dataclasses.dataclass
    class Point:
        x: int
    exec("def method(self): return (lambda: self)()")
    Point.method = method
    def leaf(): pass
    def steps():
        try:
            yield leaf()
            yield leaf()
        except KeyError:
            yield leaf()
    def relay():
        yield from steps()
    async def ticks():
        yield await asyncio.sleep(0)
    async def job():
        async for _ in ticks():
            leaf()
    async def jobs():
        never_begun = asyncio.ensure_future(job())
        never_begun.cancel()
        await asyncio.gather(job(), job(), never_begun, return_exceptions=True)
    def generators():
        for make in steps, relay:
            for begun in range(3):
                for end in (lambda g: g.close()), (lambda g: g.throw(KeyError)), list, id:
                    generator = make()
                    for _ in range(begun):
                        next(generator)
                    with contextlib.suppress(KeyError):
                        end(generator)
    def step():
        generators(), repr(Point(1).method()), json.dumps({"a": [1]}, indent=1)
        asyncio.run(jobs())
"""


def outlines_by_backend(folder, run):
    """`run` gets a folder and an environment. Returns the outlines of all that it recorded."""
    found = []
    for backend in "", "setprofile":
        (own := folder / f"with-{backend}").mkdir()
        run(own, {"NVTXAUTO_BACKEND": backend, "PYTHONHASHSEED": "0"})
        found.append({path.name: Read(path).outline() for path in own.rglob("*.sqlite")})
    assert any(found[0].values())
    return found


@pytest.mark.only_if(not MONITORING)
def test_both_backends_agree_on_random_programs(tmp_path):
    script = Path(__file__).with_name("random_programs.py")
    one, other = outlines_by_backend(
        tmp_path, lambda folder, env: python(script, 3, 60, cwd=folder, env=env)
    )
    assert one == other


@pytest.mark.only_if(not MONITORING)
def test_both_backends_agree_under_filters_and_nested_profiles(tmp_path):
    source = """
        import gc
        gc.disable()
        def nested(name, **options):
            leaf()
            with profile(f"{name}.sqlite", **options):
                step()
            leaf()
        def main():
            nested("all"), nested("own", own_code=True), nested("depth", max_depth=3)
            nested("exclude", exclude=["asyncio", "__main__:relay"])
            nested("collapse", collapse="__main__:steps")
            nested("c", annotate_cfuncs=True, include=["__main__", "builtins"])
        step()
        with profile():
            main(), leaf()
        with profile("outer-c.sqlite", annotate_cfuncs=True, include=["__main__", "builtins"]):
            nested("inner"), leaf()
    """
    source = textwrap.dedent(VARIED) + textwrap.dedent(source)
    one, other = outlines_by_backend(tmp_path, lambda at, env: run_program(at, source, env=env))
    assert len(one) == 9 and one == other


@pytest.mark.only_if(not MONITORING)
@pytest.mark.parametrize("c_functions", ["--no-annotate-cfuncs", "--annotate-cfuncs"])
def test_both_backends_agree_on_windows(tmp_path, c_functions):
    def run(folder, env):
        write(folder / "program.py", VARIED + "    for _ in range(4): step()\n")
        windows = [f"--window={window}" for window in ("steps:2-3", "job:3", "step:3", "leaf:130")]
        flags = "-q", "--no-linenos", c_functions, "--include=__main__", "--include=builtins"
        cli(*flags, *windows, "-o", "out", "program.py", cwd=folder, env=env)

    one, other = outlines_by_backend(tmp_path, run)
    assert len(one) >= 3 and one == other


def test_doctor_names_the_backend(tmp_path):
    name = "sys.monitoring" if MONITORING else "frame evaluator" if EVALUATOR else "setprofile"
    said = cli("doctor", cwd=tmp_path, env={"NVTXAUTO_NSYS": "none"}, status=None).stdout
    assert re.search(rf"^\w+ +hook +{name}", said, re.MULTILINE)
