"""Whatever the control flow, only what was pushed is popped."""

import pytest
from hook.reading import Read, record, run_program


def test_exceptions_generators_and_finalizers(tmp_path):
    source = """
        import signal
        def fail(): raise ValueError
        def through(): fail()
        def inner():
            try:
                yield 1
            except KeyError:
                yield 2
        def outer():
            yield from inner()
        def handler(*_): pass
        def finalize(self): pass
        Doomed = type("Doomed", (), {"__del__": finalize})
        signal.signal(signal.SIGTERM, handler)
        def last(): pass
        def main():
            try:
                through()
            except ValueError:
                pass
            steps = outer()
            next(steps)
            steps.throw(KeyError())
            next(steps, None)
            signal.raise_signal(signal.SIGTERM)
            Doomed()
            last()
    """
    assert record(tmp_path, source).outline() == (
        "main(through(fail) outer(inner) ~inner ~outer(~inner) handler finalize last)"
    )


def test_closing_and_cancelling(tmp_path):
    source = """
        import asyncio
        def steps():
            try:
                yield
            finally:
                pass
        def plain():
            yield
        async def numbers():
            yield 1
        async def waits():
            await asyncio.sleep(60)
        async def cancels():
            task = asyncio.create_task(waits())
            await asyncio.sleep(0)
            task.cancel()
            await asyncio.wait([task])
            async for _ in numbers():
                break
        def last(): pass
        def main():
            for make in steps, plain:
                make().close()
                started = make()
                next(started)
                started.close()
                try:
                    make().throw(KeyError())
                except KeyError:
                    pass
            asyncio.run(cancels())
            last()
    """
    trace = record(tmp_path, source)
    assert trace.paths()["main/last"] == 1
    assert [r.resumed for r in trace.named("waits")] == [False, True]


def test_recursion_error(tmp_path):
    source = """
        import sys
        def dive(depth):
            try:
                return dive(depth + 1)
            except RecursionError:
                return depth
        def last(): pass
        def main():
            print(dive(1))
            last()
        sys.setrecursionlimit(500)
        main()
    """
    trace = record(tmp_path, source)
    untraced, traced = map(int, trace.result.stdout.split())
    assert traced == untraced == len(trace.named("dive"))
    assert trace.paths()["main/last"] == 1


RAISES_AT_ENTRY = {
    # No bytecode runs between the signal and the call.
    "signal": "list(map(methodcaller('__call__'), [_thread.interrupt_main, call]))",
    "tracer": "sys.settrace(hidden_interrupt), call()",
}


@pytest.mark.parametrize("c_functions", [False, True])
@pytest.mark.parametrize("cause", RAISES_AT_ENTRY)
def test_an_exception_at_an_entry_ends_no_outer_call_of_the_function(tmp_path, cause, c_functions):
    """From 3.12 on, the exit of such a call may be all that is reported."""
    source = f"""
        import _thread, signal, sys
        from functools import partial
        from operator import methodcaller
        def hidden_interrupt(*arguments): raise KeyboardInterrupt
        def hidden_try(call):
            try:
                {RAISES_AT_ENTRY[cause]}
            except KeyboardInterrupt:
                pass
        def leaf(): pass
        def wrapper(function): function()
        def catcher():
            hidden_try(partial(wrapper, id)), leaf()
        def descend(depth):
            descend(depth - 1) if depth else hidden_try(partial(descend, None))
            leaf()
        def steps(function):
            yield
            yield function()
        def resumer():
            next(inner := steps(id))
            hidden_try(inner.__next__), leaf()
        def main():
            wrapper(catcher), descend(1), list(steps(resumer))
        signal.signal(signal.SIGINT, signal.default_int_handler)
    """
    trace = record(tmp_path, source, exclude="hidden_*", annotate_cfuncs=c_functions)
    assert [leaf.parent.path for leaf in trace.named("leaf")] == [
        "main/wrapper/catcher",
        "main/descend/descend",
        "main/descend",
        "main/steps/resumer",
    ]


def test_enabled_deep_and_disabled_elsewhere(tmp_path):
    source = """
        recording = profile()
        def work(): pass
        def on():
            recording.enable()
            recording.enable()
            work()
        def deep():
            on()
            work()
        def off():
            work()
            recording.disable()
            recording.disable()
            work()
        def other():
            off()
            work()
        deep()
        other()
        work()
    """
    trace = run_program(tmp_path, source)
    assert trace.outline() == "work work other(off(work))"
    (cut,) = [fact for fact in trace.facts("cut") if fact["reason"] == "disable"]
    assert trace.named("off")[0].end >= cut["at"] > trace.named("work")[-1].end


def test_disabled_by_another_thread_and_stale_exits(tmp_path):
    source = """
        import threading, queue
        recording = profile(include="__main__")
        asks, answers = queue.SimpleQueue(), queue.SimpleQueue()
        def work(): pass
        def block():
            answers.put(1)
            asks.get()
        def worker():
            block()  # entered in the first period, left in the second
            work()
            recording.disable()
            work()
        recording.enable()
        thread = threading.Thread(target=worker)
        thread.start()
        answers.get()
        recording.disable()
        recording.enable()
        asks.put(1)
        thread.join()
        work()
    """
    trace = run_program(tmp_path, source)
    assert trace.outline() == "worker(block) work"
    assert len(trace.ranges) == 3


def test_two_profiles(tmp_path):
    source = """
        def a(): pass
        def b(): pass
        def c(): pass
        outer, inner = profile(), profile("inner.sqlite")
        def main():
            a()
            with inner:
                b()
            c()
        outer.enable()
        main()
        inner.enable()
        outer.disable()
        a()
        inner.disable()
        c()
    """
    outer = run_program(tmp_path, source, env={"PYTHONDONTWRITEBYTECODE": "1"})
    own = [r for r in outer.ranges if r.category == "__main__"]
    assert [r.path for r in own][:5] == ["main", "main/a", "b", "main", "main/c"]
    assert [r.resumed for r in outer.named("main")] == [False, True]
    assert Read(tmp_path / "inner.sqlite").outline() == "b a"


def test_overlapping_profiles_each_get_their_own_periods(tmp_path):
    source = """
        def a(): pass
        def b(): pass
        def c(): pass
        def d(): pass
        def e(): pass
        first, second, third = profile(), profile("2.sqlite"), profile("3.sqlite")
        second.enable(), a(), second.disable()
        first.enable(), second.enable(), b()
        third.enable(), c(), third.disable(), d()
        first.close(), e()
    """
    first = run_program(tmp_path, source)
    assert (first.outline(), first.result.stderr) == ("b c d", "")
    assert Read(tmp_path / "2.sqlite").outline() == "a b c d e"
    assert Read(tmp_path / "3.sqlite").outline() == "c"


@pytest.mark.linux
@pytest.mark.parametrize("children", [True, False])
def test_a_child_that_is_forked_in_an_inner_profile_returns_to_the_outer(tmp_path, children):
    source = f"""
        import os
        def in_child(): pass
        with profile():
            with profile(None, children={children}):
                child = os.fork()
            if child == 0:
                in_child()
                os._exit(0)
            os.waitpid(child, 0)
    """
    trace = run_program(tmp_path, source)
    assert (trace.counts()["in_child"], trace.result.stderr) == (1, "")


def test_greenlets(tmp_path):
    pytest.importorskip("greenlet")
    source = """
        def leaf(): pass
        def ping(other):
            for _ in range(2):
                leaf()
                other.switch()
        def main():
            import greenlet
            child = greenlet.greenlet(ping)
            for _ in range(3):
                child.switch(greenlet.getcurrent())
                leaf()
    """
    assert record(tmp_path, source, include="__main__").outline() == (
        "main ping(leaf) ~main(leaf) ~ping(leaf) ~main(leaf) ~ping ~main(leaf)"
    )


@pytest.mark.linux
@pytest.mark.only_if(__import__("sys").version_info[:2] in ((3, 10), (3, 11), (3, 13)))
@pytest.mark.parametrize("c_functions", [False, True])
def test_gevent_never_grows_the_stack(tmp_path, c_functions):
    pytest.importorskip("gevent")
    source = """
        import gevent
        def job():
            for _ in range(20):
                gevent.sleep(0)
        def main():
            gevent.joinall([gevent.spawn(job) for _ in range(50)])
        main()
    """
    trace = record(tmp_path, source, annotate_cfuncs=c_functions)
    jobs = trace.named("job")
    assert sum(not r.resumed for r in jobs) == 50
    assert {r.depth for r in jobs} == {0}
    assert max(r.depth for r in trace.ranges) < 8
