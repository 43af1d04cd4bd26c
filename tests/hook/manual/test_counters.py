"""Counters follow the tool and its filters, and never fail because one listens."""

import copy
import importlib
import pickle
import sqlite3
from collections import defaultdict
from contextlib import closing

import pytest

import nvtxauto as nvtx
from nvtxauto._lib import NvtxWarning
from support import python

np = pytest.importorskip("numpy")

SAMPLES = """
    SELECT name.value, coalesce(intVal, uintVal, floatVal, doubleVal)
    FROM GENERIC_EVENTS JOIN GENERIC_EVENT_DATA USING (genericEventId)
    JOIN GENERIC_EVENT_TYPE_FIELDS USING (typeId, fieldIdx)
    JOIN StringIds AS name ON name.id = fieldNameId ORDER BY timestamp, genericEventId
"""


def samples(path):
    """Return the values of each counter or field, in order of time."""
    found = defaultdict(list)
    with closing(sqlite3.connect(path)) as database:
        for name, value in database.execute(SAMPLES):
            found[name].append(value)
    return dict(found)


def test_counters_outlive_their_tools_on_many_threads(trace):
    program = """
        import sys, threading, nvtxauto as nvtx

        sys.setswitchinterval(1e-5)
        domain = nvtx.get_domain("lib")
        count, group = domain.get_counter("count", int), domain.get_counter("g", [("a", "f4")])

        def work():
            for number in range(200):
                count.sample(number)
                group.sample((number,))
                domain.get_counter(f"c{number % 5}", float).sample(number)

        def start():
            threads = [threading.Thread(target=work) for _ in range(4)]
            for thread in threads:
                thread.start()
            return threads

        threads = start()
        for _ in range(3):
            with nvtx.Profile(exclude="*"):
                pass
        for thread in threads:
            thread.join()
        profile = nvtx.Profile(output="trace.sqlite", exclude="*")
        with profile:
            for thread in start():
                thread.join()
            count.sample(-1)
        count.sample(-9)
        between = domain.get_timestamp()
        with profile:
            inside = domain.get_timestamp()
            count.sample(-3)
            count.batch_submit([-9, -2], [between, inside])
        assert between < inside < domain.get_timestamp()
    """
    found = samples(trace("self", program).path)
    counts = found.pop("count")
    assert counts[-3:] == [-1, -2, -3]
    assert sorted(counts[:-3]) == sorted(found.pop("a")) == sorted([*range(200)] * 4)
    assert {name: len(values) for name, values in found.items()} == {f"c{n}": 160 for n in range(5)}


@pytest.mark.parametrize("tool", ["nsys+hook", "recorder"])
def test_unfit_samples_filters_forks_and_long_batches(trace, tool):
    program = """
        import os, sys, warnings, nvtxauto as nvtx

        domain = nvtx.get_domain("lib")
        count, loss = domain.get_counter("count", int), domain.get_counter("loss", float)
        group = domain.get_counter("group", [("a", ">i4"), ("b", "?")])
        nvtx.get_domain("chatty").get_counter("hidden", int).sample(1)

        class Tensor:
            def __float__(self):
                raise RuntimeError("it has 2 elements")

        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            for value in 2**63, "1", None, float("nan"), 1:
                count.sample(value)
            loss.sample(Tensor())
            loss.sample_no_value(0)
            loss.batch_submit([1, 2], [domain.get_timestamp()])
            loss.sample(0.5)
        assert [each.filename for each in caught] == [__file__] * 2
        print(*(each.message for each in caught), sep="\\n")
        warnings.simplefilter("error")
        sys.stderr = sys.stdout
        for value in [(1, 2), (3, 4)], (1,), (258, True):
            group.sample(value)

        times = [domain.get_timestamp() for _ in range(5000)]
        domain.get_counter("long", int).batch_submit(iter(range(5000)), times)
        sys.stdout.flush()
        warnings.simplefilter("ignore")
        if not hasattr(os, "fork") or os.fork() == 0:
            count.sample(2)
            sys.exit()
        os.wait()
    """
    flags, forks = ["--exclude-domain", "chatty"], ["--trace-fork-before-exec=true"]
    events = trace(tool, program, flags=flags, nsys_arguments=forks)
    expected = {"count": [1, 2], "loss": [0.5], "a": [258], "b": [1]}
    assert samples(events.path) == {**expected, "long": list(range(5000))}
    said = [line for line in events.stdout.splitlines() if "leaves out samples" in line]
    assert [line.split("'")[1] for line in said] == ["count", "loss", "group"]
    assert said[1].endswith("it has 2 elements")


def test_the_recorder_keeps_each_number_of_an_array(trace):
    program = """
        import nvtxauto as nvtx

        domain = nvtx.get_domain("lib")
        pair = domain.get_counter("pair", ("f4", 2))
        pair.sample([1, 2])
        pair.batch_submit([[3, 4]], [domain.get_timestamp()])
    """
    assert samples(trace("recorder", program).path) == {"float32[0]": [1, 3], "float32[1]": [2, 4]}


def test_unchanged_repeats_no_value_that_has_changed_between_captures(trace):
    program = """
        import nvtxauto as nvtx

        domain = nvtx.get_domain("lib")
        kept, changed = domain.get_counter("kept", int), domain.get_counter("changed", int)
        with nvtx.Profile():
            kept.sample(1)
            changed.sample(1)
        changed.sample(2)
        with nvtx.Profile(output="trace.sqlite"):
            for counter in kept, changed:
                counter.sample_no_value(nvtx.CounterNoValueReason.UNCHANGED)
    """
    assert samples(trace("self", program).path) == {"kept": [1], "changed": [None]}


def test_what_a_signal_handler_raises_reaches_the_program(trace):
    program = """
        import signal, nvtxauto as nvtx

        def time_out(*arguments):
            raise TimeoutError

        class Slow:
            def __float__(self, *arguments, **options):
                signal.raise_signal(signal.SIGTERM)

            __index__ = __array__ = __float__

        signal.signal(signal.SIGTERM, time_out)
        domain = nvtx.get_domain("lib")
        real, single = domain.get_counter("real", float), domain.get_counter("single", "f4")
        for call in (
            lambda: real.sample(Slow()),
            lambda: real.batch_submit([Slow()], [0]),
            lambda: single.sample(Slow()),
            lambda: nvtx.mark("colored", color=Slow()),
        ):
            try:
                call()
            except TimeoutError:
                print("timed out")
    """
    assert trace("recorder", program).stdout.splitlines() == ["timed out"] * 4


def test_with_no_tool_a_sample_is_not_read_and_nothing_heavy_loads(tmp_path):
    program = """if True:
        import sys
        before = set(sys.modules)
        import nvtxauto as nvtx

        class Tensor:
            def __float__(self):
                raise SystemExit("waited for the GPU")

        domain = nvtx.get_domain()
        loss = domain.get_counter("loss", float)
        loss.sample(Tensor())
        loss.batch_submit([Tensor()], [domain.get_timestamp()])
        assert 0 < domain.get_timestamp() <= domain.get_timestamp()
        print(*set(sys.modules) - before)
    """
    loaded = python("-c", program, cwd=tmp_path).stdout.split()
    assert "nvtxauto._tracing.counters" in loaded
    assert {"dataclasses", "enum", "numpy", "typing"}.isdisjoint(loaded)


def test_a_counter_is_its_arguments():
    def counter(**limits):
        field = nvtx.numpy_dtype("f4", counter_semantics=nvtx.CounterSemantics(**limits))
        return nvtx.Domain("lib").get_counter("a", [("x", field)], scope=nvtx.PredefinedScope.ROOT)

    first = counter(min=0)
    assert first is counter(min=0) is copy.deepcopy(first) is pickle.loads(pickle.dumps(first))
    assert first is not counter(min=0.0) and first is not counter(min=1)
    assert repr(first) == "<ExtCounter 'a' of Domain('lib')>"


@pytest.mark.parametrize(
    ("dtype", "details", "text"),
    [
        (complex, {}, "records nothing: NVTX has no type for complex128"),
        ([("x", object)], {}, "records nothing"),
        (int, {"semantics": "bytes"}, "give a CounterSemantics"),
        (int, {"time_domain": "tsc"}, "give a TimestampType"),
    ],
)
def test_an_odd_detail_warns(dtype, details, text):
    with pytest.warns(NvtxWarning, match=text) as caught:
        nvtx.get_domain().get_counter("a", dtype, **details).sample(1)
    assert [each.filename for each in caught] == [__file__]


@pytest.mark.parametrize(
    ("call", "error", "text"),
    [
        ("domain.get_counter('a', 'size')", TypeError, "int, float or a NumPy dtype"),
        ("domain.get_counter('a', [('x', [('y', int)])])", TypeError, "flatten 'x'"),
        ("domain.get_counter('a', [('x', int, 2)])", TypeError, "split up 'x'"),
        ("domain.get_counter('a', ([('x', int)], 2))", TypeError, "flatten it"),
        ("domain.get_counter('a', int).sample()", TypeError, "missing its argument 'value'"),
        ("nvtx.Int64Counter()", TypeError, "get_counter"),
        ("nvtx.CounterSemantics(unit=8)", TypeError, "unit takes str or bytes or None, not int"),
        ("nvtx.CounterSemantics(min=0, max=1.0)", ValueError, "two integers or two floats"),
        ("nvtx.CounterSemantics(min=1.0, max=0.0)", ValueError, "more than max"),
        ("nvtx.CounterSemantics(min=-1, max=2**63)", ValueError, "neither int64 nor uint64"),
        ("nvtx.CounterSemantics(unit_scale_numerator=-1)", ValueError, "from 1 to"),
        ("nvtx.numpy_dtype('f8', entry_kind=nvtx.EntryKind.MARK)", TypeError, "64-bit integer"),
        ("nvtx.numpy_dtype('u8', entry_type=nvtx.PayloadEntryType.CATEGORY)", TypeError, "uint32"),
        ("nvtx.numpy_dtype('u8', entry_type=68)", TypeError, "PayloadEntryType or None"),
    ],
)
def test_what_nvtx_refuses_is_refused(call, error, text):
    with pytest.raises(error, match=text):
        eval(call, {"nvtx": nvtx, "domain": nvtx.get_domain()})


def test_the_writer_says_where_it_is():
    with pytest.raises(ImportError, match=r"Use `import nvtx\.writer`"):
        importlib.import_module("nvtxauto.writer")
