"""What a range is called, and what the trace says about its function."""

import json
import sys
import sysconfig
import textwrap

import pytest
from hook.reading import EVALUATOR, MEMORY, QUALIFIED, record, run_program

from support import WINDOWS, write


def test_names_categories_and_facts(tmp_path):
    write(tmp_path / "shop/__init__.py", "def open_up():\n    pass\n")
    write(
        tmp_path / "shop/till/count.py",
        "# Counts.\n\nclass Till:\n    def add(self):\n        yield 1\n",
    )
    source = """
        import json, shop, shop.till.count
        def main():
            shop.open_up()
            list(shop.till.count.Till().add())
            json.loads("1")
    """
    trace = record(tmp_path, source, linenos=True)
    method = f"shop/till/count.py:4({'Till.add' if QUALIFIED else 'add'})"
    loads = f"json/__init__.py:{json.loads.__code__.co_firstlineno}(loads)"
    categories = {r.name: r.category for r in trace.ranges if r.depth <= 1}
    assert categories == {
        "program.py:7(main)": "__main__",
        "shop/__init__.py:1(open_up)": "shop",
        method: "shop",
        loads: "stdlib",
    }
    assert {r.domain for r in trace.ranges} == {"python"}
    assert len({(r.category, r.color & 0xFFFFFF) for r in trace.ranges}) == 3
    assert [r.resumed for r in trace.named(method)] == [False, True]

    facts = {fact["name"]: fact for fact in trace.facts("function")}
    assert facts[method]["module"] == "shop.till.count"
    assert facts[method]["file"] == (tmp_path / "shop/till/count.py").as_posix()
    assert (facts[method]["line"], facts[method]["flags"]) == ("4", "own,generator")
    assert facts[loads]["flags"] == ""


def test_installed_packages_are_not_own_code(tmp_path):
    write(tmp_path / "site-packages/lib.py", "def f():\n    pass\n")
    source = "import sys; sys.path.append('site-packages')\nfrom lib import f as main"
    (fact,) = record(tmp_path, source).facts("function")[:1]
    assert (fact["module"], fact["flags"]) == ("lib", "")


def test_c_functions(tmp_path):
    source = """
        import collections, time
        class Stack(list):
            pass
        def key(item):
            return abs(item)
        def main():
            time.sleep(0)
            Stack().append(1)
            bound = [].append
            bound(1)
            dict.fromkeys("a")
            collections.deque().clear()
            sorted([1], key=key)
            try:
                divmod(1, 0)
            except ZeroDivisionError:
                len("")
    """
    assert record(tmp_path, source, annotate_cfuncs=True).outline() == (
        "main(time.sleep list.append list.append dict.fromkeys collections.deque.clear "
        "builtins.sorted(key(builtins.abs)) builtins.divmod builtins.len)"
    )


def test_c_calls_that_the_interpreter_reports_unevenly(tmp_path):
    source = """
        import functools, threading, types
        class Guard:
            def __enter__(self): pass
            def __exit__(self, *error): pass
        method, lock = types.MethodType(len, "ab"), threading.Lock()
        def last(): pass
        def main():
            method(), method(*()), len(*["a"]), functools.partial(len, "a")()
            with Guard(), lock:
                pass
            last()
    """
    assert record(tmp_path, source, annotate_cfuncs=True).paths()["main/last"] == 1


def test_odd_names_stay_whole(tmp_path):
    source = r"""
        def make(name, file):
            code = (lambda: None).__code__.replace(co_name=name, co_filename=file)
            if hasattr(code, "co_qualname"):
                code = code.replace(co_qualname=name)
            return type(make)(code, {"__name__": 3})
        odd = [make("a\tb\n%09", "x"), make("\udc80", "/\udc80/y"), make("é" * 10**6, "z" * 10**6)]
        def main():
            for function in odd:
                function()
    """
    trace = record(tmp_path, source)
    names = [r.name for r in trace.ranges[1:]]
    assert names == ["a\tb\n%09", "\\udc80", "é" * 255]
    assert set(names) < {fact["name"] for fact in trace.facts("function")}


def test_no_code_of_the_program_runs_for_a_name(tmp_path):
    source = """
        import os
        def trap(*arguments):
            os._exit(9)
        class Meta(type):
            __repr__ = __getattr__ = trap
        class Touchy(list, metaclass=Meta):
            __repr__ = __str__ = __getattr__ = __hash__ = __eq__ = trap
            def method(self):
                self.append(self)
        def main():
            Touchy().method()
    """
    method = "Touchy.method" if QUALIFIED else "method"
    assert record(tmp_path, source, annotate_cfuncs=True).outline() == (
        f"main({method}(list.append))"
    )


@pytest.mark.only_if(not sysconfig.get_config_var("Py_GIL_DISABLED"))  # code has its own heap there
@pytest.mark.unsanitized
def test_code_at_the_address_of_a_freed_c_function_gets_its_own_name(tmp_path):
    """pybind11 frees a function's definition with the function, and nobody is told."""
    source = """
        import ctypes, sys
        api, pointer = ctypes.pythonapi, ctypes.c_void_p
        api.PyObject_Malloc.restype, api.PyCFunction_NewEx.restype = pointer, ctypes.py_object
        name, METH_O = ctypes.create_string_buffer(b"transient"), 8
        def template(): pass
        def main():
            code = template.__code__
            for size in range(sys.getsizeof(code) - 48, sys.getsizeof(code) + 16, 8):
                address = pointer(api.PyObject_Malloc(size))
                body = ctypes.cast(api.PyNumber_Add, pointer)
                fields = ctypes.addressof(name), body, METH_O, None
                ctypes.memmove(address, (pointer * 4)(*fields), 32)
                one = ctypes.py_object(1)
                api.PyCFunction_NewEx(address, one, None)(1)
                api.PyObject_Free(address)
                template.__code__ = code.replace()
                if id(template.__code__) == address.value:
                    print("reused")
                    return template()
    """
    trace = record(tmp_path, source, annotate_cfuncs=True)
    assert (trace.result.stdout, trace.counts()["template"]) == ("reused\n", 1)


def test_threads_meet_a_c_function_at_the_address_of_another(tmp_path):
    """As with pybind11, one definition's memory serves functions in turn. Their names end alike."""
    source = """
        import ctypes, threading
        api, pointer, METH_O = ctypes.pythonapi, ctypes.c_void_p, 8
        api.PyCFunction_NewEx.restype = ctypes.py_object
        names = [ctypes.create_string_buffer(name) for name in (b"made_made_add", b"made_add")]
        definition = (pointer * 4)(None, ctypes.cast(api.PyNumber_Add, pointer), METH_O, None)
        def remake():
            global function
            names.reverse()
            definition[0] = ctypes.addressof(names[0])
            function = api.PyCFunction_NewEx(definition, ctypes.py_object(1), None)
        meeting = threading.Barrier(4, remake)
        def work():
            for _ in range(200):
                meeting.wait()
                function(1)
        def main():
            threads = [threading.Thread(target=work) for _ in range(4)]
            [thread.start() for thread in threads]
            [thread.join() for thread in threads]
    """
    counts = record(tmp_path, source, annotate_cfuncs=True).counts()
    assert (counts["made_add"], counts["made_made_add"]) == (400, 400)


def test_reused_addresses_get_their_own_names(tmp_path):
    source = """
        def main():
            for number in range(3000):
                space = {}
                exec(f"def f{number}(): pass", space)
                space.pop(f"f{number}")()
    """
    names = [r.name for r in record(tmp_path, source).ranges if r.name.startswith("f")]
    assert names == [f"f{number}" for number in range(3000)]


@pytest.mark.unsanitized
def test_many_short_lived_functions_take_bounded_memory(tmp_path):
    count = 10_000 if WINDOWS else 50_000  # Each takes a write, which is slow under Wine.
    source = f"""
        import gc
        def churn(count):
            template = (lambda: None).__code__
            for number in range(count):
                type(churn)(template.replace(co_firstlineno=number + 1), {{}})()
                if number % 10_000 == 0:
                    gc.collect()  # without the GIL, only this frees code
        with profile():
            pass
        recording = profile(None, linenos=True)
        recording.enable()
        churn({count})
        before = private_memory()
        churn({6 * count})
        print(private_memory() - before)
    """
    assert int(run_program(tmp_path, MEMORY + textwrap.dedent(source)).result.stdout) < 4000


def test_garbage_collections_are_ranges(tmp_path):
    source = """
        import gc
        gc.disable()
        class Cycle:
            def __del__(self):
                finalize()
        def finalize(): pass
        def main():
            cycle = Cycle()
            cycle.self = cycle
            del cycle
            gc.collect()
    """
    trace = record(tmp_path, source, collections=True, exclude="__main__:*__del__")
    assert trace.outline() == "main(gc generation 2(finalize))"
    assert record(tmp_path, source, collections=True, exclude="gc").counts().keys() >= {"finalize"}
    assert (
        "gc generation 2" not in record(tmp_path, source, collections=True, exclude="gc").counts()
    )


def test_generated_methods_are_named_after_their_classes(tmp_path):
    source = """
        import collections, dataclasses
        @dataclasses.dataclass
        class Fast:
            x: int
        class Faster(Fast): pass
        def make():
            @dataclasses.dataclass(slots=True, frozen=True)
            class Slow:
                x: int
            return Slow
        Slow, Point = make(), collections.namedtuple("Point", "x")
        def main():
            Faster(1), Fast(1), Slow(1), Point(1)
            assert Fast(1) == Fast(1) and repr(Slow(1))
    """
    counts = record(tmp_path, source).counts()
    wanted = ("Fast.__init__", "Fast.__eq__", "make.<locals>.Slow.__init__", "Point.__new__")
    assert counts.get("make.<locals>.Slow.__repr__") == 1
    assert [counts.get(name) for name in wanted] == [4, 1, 2, 1], counts


# On 3.10, and under any frame evaluator, the caller keeps its arguments.
@pytest.mark.only_if(sys.version_info >= (3, 11) and not EVALUATOR)
def test_naming_a_generated_method_keeps_no_argument_alive(tmp_path):
    source = """
        import weakref
        class Thing: pass
        exec("def run(self, box): seen = weakref.ref(box); del box; return seen() is None")
        Thing.run = run
        def main():
            was_freed = Thing().run(Thing())
            assert was_freed
    """
    assert record(tmp_path, source).counts()["Thing.run"] == 1


def test_two_files_of_one_name_get_different_names(tmp_path):
    for folder in "ab":
        write(tmp_path / folder / "job.py", "def f():\n    pass\n")
    source = """
        import os, runpy
        a, b = (runpy.run_path(os.path.abspath(f"{x}/job.py"))["f"] for x in "ab")
        def main():
            a(), b(), b()
    """
    counts = record(tmp_path, source, linenos=True).counts()
    assert (counts["job.py:1(f)"], counts["b/job.py:1(f)"]) == (1, 2)


@pytest.mark.linux
def test_a_file_that_begins_with_two_slashes_is_not_on_a_share(tmp_path):
    source = """
        a, b = (compile("", f"//app/{x}/job.py", "exec") for x in "Aa")
        def main():
            exec(a, {"__name__": "job"}), exec(b, {"__name__": "job"})
    """
    facts = record(tmp_path, source, linenos=True, exclude="JOB.py").facts("function")
    assert {fact["name"]: fact["file"] for fact in facts if fact["module"] == "job"} == {
        "job.py:1(<module>)": "/app/A/job.py",
        "a/job.py:1(<module>)": "/app/a/job.py",
    }
