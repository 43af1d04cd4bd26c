"""`wrap`, which `Profile` and regions decorate with, and what it shares with `annotate`."""

import asyncio
import contextlib
import functools
import inspect
import os
import pickle
import sys
from unittest import mock

import pytest

from nvtxauto._tracing.decorators import kind_of, name_of, wrap
from support import python, write


def plain(log: list, /, *, last=1) -> int:
    """Documentation."""
    log.append("body")
    return last


async def coroutine(log):
    await asyncio.sleep(0)
    return plain(log)


def generator(log):
    yield plain(log)
    yield plain(log)


async def stream(log):
    yield await coroutine(log)
    yield await coroutine(log)


async def collect(source):
    return [item async for item in source]


@contextlib.contextmanager
def logged(log):
    log.append("enter")
    try:
        yield
    finally:
        log.append("exit")


@pytest.mark.parametrize(
    ("function", "finish", "bodies"),
    [
        (plain, lambda result: [result], 1),
        (coroutine, lambda result: [asyncio.run(result)], 1),
        (generator, list, 2),
        (stream, lambda result: asyncio.run(collect(result)), 2),
    ],
)
def test_one_block_spans_the_whole_call(function, finish, bodies):
    log = []
    wrapper = wrap(function, lambda: logged(log))
    assert finish(wrapper(log)) == [1] * bodies
    assert log == ["enter", *["body"] * bodies, "exit"]
    assert kind_of(wrapper) == kind_of(function)
    for name in (*functools.WRAPPER_ASSIGNMENTS, "__annotations__"):
        assert getattr(wrapper, name) == getattr(function, name)
    assert inspect.signature(wrapper) == inspect.signature(function)


def test_closing_a_generator_ends_its_block():
    log = []
    steps = wrap(generator, lambda: logged(log))(log)
    next(steps)
    steps.close()
    assert log == ["enter", "body", "exit"]


def test_a_coroutine_prefers_async_with():
    manager = mock.MagicMock()
    assert asyncio.run(wrap(coroutine, lambda: manager)([])) == 1
    assert [call[0] for call in manager.mock_calls] == ["__aenter__", "__aexit__"]


@pytest.mark.parametrize(
    ("function", "kind"),
    [
        (plain, "function"),
        (coroutine, "coroutine"),
        (generator, "generator"),
        (stream, "async generator"),
    ],
)
def test_methods_and_partials_have_their_functions_kind(function, kind):
    class Partial(functools.partial):
        pass

    method = function.__get__(object())
    for target in function, method, functools.partial(method), Partial(function):
        assert (kind_of(target), name_of(target)) == (kind, function.__name__)


def test_other_callables():
    targets = len, dict, mock.Mock(), mock.AsyncMock()
    assert list(map(kind_of, targets)) == ["function", "function", "function", "coroutine"]


@pytest.mark.only_if(sys.version_info >= (3, 12))
def test_a_marked_function_is_a_coroutine():
    marked = inspect.markcoroutinefunction(lambda log: coroutine(log))
    assert kind_of(marked) == kind_of(functools.partial(marked)) == "coroutine"


def test_decorating_imports_nothing_that_the_program_could_shadow(tmp_path):
    source = """
        import sys, nvtxauto
        annotate = nvtxauto.annotate
        loaded = set(sys.modules)
        from nvtxauto._tracing.decorators import wrap
        def plain(): pass
        def generator(): yield
        async def coroutine(): pass
        async def stream(): yield
        for function in plain, generator, coroutine, stream, "".join:
            annotate(color="red")(function), wrap(function, annotate)
        print([name for name in sys.modules.keys() - loaded if not name.startswith("nvtxauto")])
    """
    script = write(tmp_path / "program.py", source)
    result = python("-S", script, cwd=tmp_path, env={"PYTHONPATH": os.pathsep.join(sys.path)})
    assert result.stdout == "[]\n"


@pytest.mark.parametrize(
    "start",
    ["annotate = pickle.load(sys.stdin.buffer)", "import nvtxauto._lib; from_hook()"],
    ids=["unpickled", "_lib"],
)
def test_every_way_in_sets_up_the_helpers(tmp_path, start):
    from nvtxauto import annotate

    source = f"""
        import pickle, sys
        def from_hook():
            global annotate
            annotate = sys.modules["nvtxauto._native._hook"].annotate("x", "red")
        {start}
        print(annotate(len)("abc"), annotate.attributes.color)
    """
    (tmp_path / "pickled").write_bytes(pickle.dumps(annotate("x", "red")))
    with open(tmp_path / "pickled", "rb") as pickled:
        result = python(write(tmp_path / "program.py", source), cwd=tmp_path, stdin=pickled)
    assert (result.stdout, result.stderr) == ("3 red\n", "")
