"""What escapes a window's callback reaches the program at once, and mocks are never called."""

import sys

import pytest
from hook.reading import MONITORING, record, run_program

from support import python, write

PRELUDE = """
    import sys, threading
    from nvtxauto._native import _hook
    log = []
    def note(index): log.append("called")
    def raising(exception):
        def callback(index):
            raise exception
        return callback
"""


def output_of(folder, source):
    result = python(write(folder / "program.py", PRELUDE + source), cwd=folder)
    assert result.stderr == ""
    return result.stdout.strip()


@pytest.mark.parametrize("run", ["main()", "threading.Thread(target=main).start()"])
@pytest.mark.parametrize(
    ("callbacks", "ending", "expected"),
    [
        ("raising(OSError(7)), note", "return", "['called', 7]"),
        ("note, raising(OSError(7))", "return", "['called', 'body', 7]"),
        ("note, raising(OSError(7))", "raise KeyError(1)", "['called', 'body', 7]"),
        ("note, raising(MemoryError(7))", "return", "['called', 'body', 7]"),
        ("raising(MemoryError()), raising(RecursionError(7))", "return", "['body', 'after']"),
    ],
)
def test_an_exception_is_raised_at_the_call(tmp_path, callbacks, ending, expected, run):
    source = f"""
    def step():
        log.append("body")
        {ending}
    def main():
        try:
            step()
            log.append("after")
        except Exception as error:
            log.extend(error.args)
        print(log)
    _hook.watch((("step", 1, 1),), {callbacks})
    {run}
    """
    assert output_of(tmp_path, source) == expected


@pytest.mark.parametrize("callbacks", ["raising(OSError()), note", "note, raising(OSError())"])
def test_a_recursion_stays_balanced_after_an_exception(tmp_path, callbacks):
    source = f"""
    def after(): pass
    def step(is_outer):
        if is_outer:
            try:
                step(False)
            except OSError:
                after()
    _hook.watch((("step", 2, 2),), {callbacks})
    with profile(include=["__main__:step", "__main__:after"]):
        step(True)
        after()
    """
    paths = run_program(tmp_path, PRELUDE + source).paths()
    assert paths.keys() == {"step", "step/step", "step/after", "after"}


def test_callbacks_may_pass_the_recursion_limit(tmp_path):
    source = """
    def step(): pass
    def descend(levels): return levels and descend(levels - 1)
    def callback(index):
        descend(100)
        log.append("called")
    def deepest(depth=0):
        try:
            return deepest(depth + 1)
        except RecursionError:
            step()
            return depth
    sys.setrecursionlimit(200)
    limit = deepest()
    _hook.watch((("step", 1, 1),), callback, callback)
    deepest()
    _hook.unwatch()
    print(log, deepest() == limit)
    """
    assert output_of(tmp_path, source) == "['called', 'called'] True"


@pytest.mark.only_if(sys.version_info[:2] in ((3, 12), (3, 13)))
def test_callbacks_may_pass_the_limit_on_recursion_through_c(tmp_path):
    source = """
    def step(): pass
    def descend(levels): return levels and any(map(descend, [levels - 1]))
    def callback(index):
        descend(20)
        log.append("called")
    def deepest(_):
        try:
            any(map(deepest, [0]))
        except RecursionError:
            step()
    sys.setrecursionlimit(100_000)
    _hook.watch((("step", 1, 1),), callback, callback)
    deepest(0)
    _hook.unwatch()
    print(log)
    """
    assert output_of(tmp_path, source) == "['called', 'called']"


@pytest.mark.only_if(MONITORING)
@pytest.mark.parametrize(
    "patch",
    [
        "import nvtxauto._native._hook; sys.monitoring = spy",
        "[setattr(sys.monitoring, n, spy) for n, f in vars(sys.monitoring).items() if callable(f)]",
    ],
    ids=["the module, after the import", "its functions, before"],
)
def test_mocks_of_sys_monitoring_are_not_called(tmp_path, patch):
    source = f"""
        import sys
        from unittest import mock
        spy = mock.MagicMock()
        {patch}
        def work(): pass
        with profile(include="__main__:work"):
            work()
        print(spy.mock_calls)
    """
    trace = run_program(tmp_path, source)
    assert (trace.outline(), trace.result.stdout) == ("work", "[]\n")


@pytest.mark.only_if(MONITORING)
def test_sys_monitoring_may_be_a_mock_while_the_hook_loads(tmp_path):
    source = """
        from unittest import mock
        def work(): pass
        with mock.patch("sys.monitoring") as spy, nvtxauto.annotate("x"), profile(None):
            pass
        with profile(include="__main__:work"):
            work()
        print(spy.mock_calls)
    """
    trace = run_program(tmp_path, source)
    assert (trace.outline(), trace.result.stdout) == ("work", "[]\n")
    assert "replaced sys.monitoring" in trace.result.stderr


@pytest.mark.parametrize(
    "patch",
    [
        "mock.patch.dict(sys.modules, dict.fromkeys(MODULES, spy))",
        "mock.patch.dict(sys.modules, dict.fromkeys(MODULES))",
        "mock.patch.multiple(_asyncio, _get_running_loop=spy, Task=spy)",
        "mock.patch.multiple(_asyncio, _get_running_loop=print)",
        "mock.patch.multiple(threading, _active=spy, _limbo=spy)",
        "running_loop(spy)",
    ],
)
def test_mocks_of_what_the_hook_looks_up_are_not_called(tmp_path, patch):
    source = f"""
        import _asyncio, _thread, contextlib, sys, threading
        from unittest import mock
        MODULES = "threading", "_asyncio", "greenlet", "greenlet._greenlet"
        spy, done = mock.MagicMock(), _thread.allocate_lock()
        @contextlib.contextmanager
        def running_loop(loop):
            _asyncio._set_running_loop(loop)
            yield
            _asyncio._set_running_loop(None)
        async def job(): pass
        def work():
            list(job().__await__())
            done.release()
        def main():
            with {patch}:
                done.acquire()
                _thread.start_new_thread(work, ())
                done.acquire()
                work()
            print(spy.mock_calls)
    """
    trace = record(tmp_path, source, include="__main__:job")
    assert (trace.counts(), trace.result.stdout) == ({"job": 2}, "[]\n")
