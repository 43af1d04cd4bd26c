"""--lines: each line of the chosen functions has a range, with its callees beneath it."""

import re
import sys

import pytest
from hook.reading import EVALUATOR, MONITORING, Read, lines_of, read_under_nsys, record, run_program

import nvtxauto
from support import WINDOWS, cli, write

# A line that ends in a comment of one word is called by that word here.
PROGRAM = """
    import nvtxauto
    def leaf(): pass
    def fail(): raise ValueError
    def loop():
        for _ in range(2):  # for
            leaf()  # body
        return 0  # return
    def catch():
        try: fail()  # try
        except ValueError: leaf()  # except
    def throw():
        fail()  # fails
    def rescue():
        try: throw()
        except ValueError: leaf()
    def recurse(depth):
        if depth: recurse(depth - 1)  # if
        leaf()  # after
    def generate():
        yield leaf()  # first
        yield from inner()  # second
    def inner():
        yield
        leaf()
    class Pause:
        def __await__(self): yield
    async def wait():
        await Pause()  # await
        leaf()  # woken
    def drive():
        try:
            task = wait(); task.send(None); task.send(None)
        except StopIteration: pass
    def consume():
        list(generate())
    @nvtxauto.annotate("decorated")
    def wrapped(): pass
    def manual():
        with nvtxauto.annotate("block"):  # with
            leaf()  # inside
        nvtxauto.push_range("pushed")  # push
        wrapped()  # between
        nvtxauto.pop_range()  # pop
    def main():
        loop(), catch(), rescue(), recurse(1), consume(), drive(), manual()
"""
CHOSEN = ["loop", "catch", "throw", "recurse", "generate", "wait", "manual"]
OUTLINE = (
    "main(loop(for body(leaf) for body(leaf) for return) "
    "catch(try(fail) except(leaf)) rescue(throw(fails(fail)) leaf) "
    "recurse(if(recurse(if after(leaf))) after(leaf)) "
    "consume(generate(first(leaf)) ~generate(~first second(inner)) "
    "~generate(~second(~inner(leaf)))) "
    "drive(wait(await(__await__)) ~wait(~await(~__await__) woken(leaf))) "
    "manual(with block(~with inside(leaf) with) ~with "
    "push pushed(~push between(decorated(wrapped)) pop) ~pop))"
)


def outline(trace, thread=None):
    words = {f["name"]: f["text"].rpartition("# ")[2] for f in lines_of(trace)}
    text = re.sub(r"[\w.]+:\d+", lambda name: words[name[0]], trace.outline(thread))
    return text.replace("Pause.", "")


def words_of_lines(trace):
    """The lines that began, in order."""
    words = {f["name"]: f["text"].rpartition("# ")[2] for f in lines_of(trace)}
    return [words[each.name] for each in trace.ranges if each.name in words and not each.resumed]


@pytest.mark.parametrize(
    "options",
    [{}, {"own_code": True}, {"budget": "1%"}, {"min_duration": "1ns"}, {"max_depth": 20}],
    ids=lambda options: "".join(options) or "plain",
)
def test_every_kind_of_function(tmp_path, options):
    assert outline(record(tmp_path, PROGRAM, lines=CHOSEN, **options)) == OUTLINE


@pytest.mark.parametrize("delivery", ["auto", "live"])
def test_under_nsys(tmp_path, nsys, delivery):
    source = f"""{PROGRAM}
    with nvtxauto.Profile(False, False, lines={CHOSEN}, delivery={delivery!r}):
        for _ in range(80): main()
    """
    script = write(tmp_path / "p.py", source)
    trace = read_under_nsys(nsys, sys.executable, script, cwd=tmp_path)
    assert outline(trace) == " ".join([OUTLINE] * 80)


def test_the_fact_and_the_time_of_a_slow_line(tmp_path):
    source = """
        import gc, time
        def collate():
            size = len("abc")
            time.sleep(0.05)
            gc.collect()
        collate()
    """
    script = write(tmp_path / "data.py", source)
    flags = "--lines=collate", "--lines=data.py:colate", "--lines=time.sleep", "--annotate-cfuncs"
    result = cli("-o", "t.sqlite", *flags, script, cwd=tmp_path)
    trace = Read(tmp_path / "t.sqlite", collections=True)
    [function] = [fact for fact in trace.facts("function") if fact["qualname"] == "collate"][:1]
    first, slow, last = (f"data.py:{int(function['line']) + step}" for step in (1, 2, 3))
    assert [fact["name"] for fact in lines_of(trace)] == [first, slow, last]
    assert lines_of(trace)[1] | {"at": 0} == {
        "at": 0,
        "name": slow,
        "module": "__main__",
        "qualname": "collate",
        "file": script.as_posix(),
        "line": slow.partition(":")[2],
        "flags": "own,line",
        "text": "time.sleep(0.05)",
    }
    beneath = f"({first}(builtins.len) {slow}(time.sleep) {last}(gc.collect(gc generation 2)))"
    assert beneath in trace.outline()
    assert trace.named(slow)[0].end - trace.named(slow)[0].start >= 50e6
    assert "--lines 'data.py:colate' matched nothing" in result.stderr
    assert "--lines 'time.sleep' matched nothing" in result.stderr
    assert "'collate' matched" not in result.stderr


def test_the_launcher_has_no_lines(tmp_path):
    cli("-o", "t.sqlite", "--lines=*", write(tmp_path / "p.py", "x = 1  # only"), cwd=tmp_path)
    [line] = Read(tmp_path / "t.sqlite").named("p.py:1")
    assert line.path == "p.py:1(<module>)/p.py:1"


@pytest.mark.only_if(EVALUATOR)
def test_lines_go_on_through_a_handover(tmp_path):
    depth = 2000 if WINDOWS else 4000  # Its stack is smaller.
    source = f"""
        import sys
        sys.setrecursionlimit(10_000)
        def deep(depth):
            if depth: deep(depth - 1)  # down
            return  # up
        def main(): deep({depth}), deep(0)
    """
    nested = f"{'deep(down(' * depth}deep(down up){') up)' * depth}"
    assert outline(record(tmp_path, source, lines="deep")) == f"main({nested} deep(down up))"


def test_filters_and_bounds(tmp_path):
    source = """
        def leaf(): pass
        def work():
            leaf()  # line
        cases = dict(
            collapsed=dict(collapse="work"), excluded=dict(exclude="work"),
            shallow=dict(max_depth=1), deeper=dict(max_depth=2), trace=dict(min_duration="1min"),
        )
        for name, options in cases.items():
            with profile(name + ".sqlite", lines="work", **options):
                work()
        with profile("later.sqlite"):
            work()
    """
    assert run_program(tmp_path, source).dropped("min-duration") == 3
    names = "collapsed", "excluded", "shallow", "deeper", "trace", "later"
    found = [outline(Read(tmp_path / f"{name}.sqlite")) for name in names]
    assert found == ["work(line)", "leaf", "work", "work(line)", "", "work(leaf)"]


def test_a_budget_mutes_callees_and_keeps_the_lines(tmp_path):
    source = """
        def leaf(): pass
        def work():
            leaf()
        def main():
            for _ in range(30_000): work()
    """
    trace = record(tmp_path, source, lines="work", budget="1%")
    assert [fact["name"] for fact in trace.facts("muted")] == ["leaf"]
    assert trace.paths()[f"main/work/{lines_of(trace)[0]['name']}"] == 30_000


def test_source_as_users_save_it(tmp_path):
    body = "def f():\n\tx = 'é'\t# ü  \n"
    files = {
        "bom": b"\xef\xbb\xbf" + "def f(): x = 'é'".encode(),
        "crlf": body.replace("\n", "\r\n").encode(),
        "cr": body.replace("\n", "\r").encode(),
        "latin": f"#!/bin/python\n# -*- coding: latin-1 -*-\n\f\n{body}".encode("latin-1"),
        "japanese": "# coding=euc_jp\ndef f():\n  x = '日本'\n".encode("euc_jp"),
        "wide": f"def f():\n  x = '{'é' * 5000}'\n".encode(),
        "gone": body.encode(),
    }
    for name, content in files.items():
        (tmp_path / f"{name}.py").write_bytes(content)
    source = f"""
        import linecache, os, {", ".join(files)}
        os.remove("gone.py")
        cell = "def f():\\n    return '100%'\\n"
        linecache.cache["<cell>"] = len(cell), None, cell.splitlines(True), "<cell>"
        functions = [module.f for module in ({", ".join(files)})]
        for name in "<cell>", "<unknown>":
            exec(compile(cell, name, "exec"))
            functions.append(f)
        def main():
            for function in functions: function()
    """
    trace = record(tmp_path, source, lines="f")
    assert {fact["name"]: fact["text"] for fact in lines_of(trace)} == {
        "bom.py:1": "def f(): x = 'é'",
        "crlf.py:2": "x = 'é'\t# ü",
        "cr.py:2": "x = 'é'\t# ü",
        "latin.py:5": "x = 'é'\t# ü",
        "japanese.py:3": "x = '日本'",
        "wide.py:2": f"x = '{'é' * 123}…",
        "gone.py:2": "",
        "<cell>:2": "return '100%'",
        "<unknown>:2": "",
    }
    assert set(trace.counts()) - {fact["name"] for fact in lines_of(trace)} == {"main", "f"}


def test_a_profile_that_begins_and_ends_in_the_function(tmp_path):
    source = """
        def leaf(): pass
        def main():
            with profile(lines="main"):  # with
                leaf()  # first
                x = 1  # second
            leaf()
        main()
    """
    assert outline(run_program(tmp_path, source)) == "~main(~with first(leaf) second with)"


def test_windows_and_regions_in_the_function(tmp_path):
    source = """
        import nvtxauto
        def leaf(): pass
        def step():
            leaf()  # work
        def between():
            step()
            leaf()
        def train():
            for _ in range(4):  # for
                between()  # call
                x = 1  # rest
            with nvtxauto.region("end"):  # with
                leaf()  # inside
        train()
    """
    flags = "-q", "--no-linenos", "--lines=train", "--lines=step", "--window=step:2-3"
    cli(*flags, "--capture=manual", "-o", "out", write(tmp_path / "p.py", source), cwd=tmp_path)
    region, window = (outline(Read(path)) for path in sorted(tmp_path.glob("out/*.sqlite")))
    step = "step(work(leaf))"
    assert window == f"~train(~call(~between({step} leaf)) rest for call(between({step})))"
    assert region == "~train(~with end(~with inside(leaf) with) ~with)"


def test_threads_and_a_forked_child(tmp_path):
    source = """
        import os, sys, threading
        sys.setswitchinterval(1e-5)
        def leaf(): pass
        def work():
            for _ in range(2000):  # for
                leaf()  # body
        def main():
            threads = [threading.Thread(target=work) for _ in range(3)]
            [thread.start() for thread in threads], [thread.join() for thread in threads]
            if hasattr(os, "fork"):
                if os.fork() == 0:
                    work(), os._exit(0)
                os.wait()
    """
    trace = record(tmp_path, source, lines="work", include=["work", "leaf"])
    expected = f"work({'for body(leaf) ' * 2000}for)"
    threads = {each.thread for each in trace.ranges}
    assert [outline(trace, thread) == expected for thread in threads] == [True] * (4 - WINDOWS)


def test_greenlets(tmp_path):
    pytest.importorskip("greenlet")
    source = """
        import greenlet
        def leaf(): pass
        def other():
            leaf(), home.switch()
        def main():
            greenlet.greenlet(other).switch()  # switch
            x = 1  # back
            leaf()  # last
        home = greenlet.getcurrent()
    """
    trace = record(tmp_path, source, lines="main")
    assert outline(trace) == "main(switch) other(leaf) ~main(~switch back last(leaf))"


def test_another_trace_function_is_left_alone(tmp_path):
    source = """
        import sys
        heard = []
        def debugger(frame, event, argument):
            if frame.f_code is work.__code__:
                heard.append(event)
                return debugger
        def work():
            x = 1  # first
            return sys.gettrace()  # second
        with profile(lines="work"):
            assert work() is None
            sys.settrace(debugger)
            assert work() is debugger
            sys.settrace(None)
            work()
        assert heard == ["call", "line", "line", "return"], heard
    """
    trace = run_program(tmp_path, source)
    whole = "work(first second)"
    assert outline(trace) == f"{whole} {whole if MONITORING else 'work'} {whole}"
    assert ("--lines is incomplete" in trace.result.stderr) != MONITORING


@pytest.mark.only_if(MONITORING)
def test_only_the_chosen_code_has_line_events_and_only_meanwhile(tmp_path):
    source = """
        import sys
        def is_watched():
            code = sys._getframe(1).f_code
            return any(sys.monitoring.get_local_events(tool, code) for tool in range(6))
        def other(): return is_watched()
        def work(): return is_watched(), other()
        with profile(lines="work"):
            assert work() == (True, False)
        assert work() == (False, False)
    """
    assert len(lines_of(run_program(tmp_path, source))) == 1


def test_lines_are_charged_as_overhead(tmp_path):
    source = """
        def main():
            for _ in range(50_000):
                pass
    """
    trace = record(tmp_path, source, lines="main")
    main = nvtxauto.load(tmp_path / "trace.sqlite").tree(raw=True).find("main")[0]
    share = 50_000 * int(trace.facts("cost")[-1]["call_ps"]) / 2000  # the rest is the function's
    assert len(main.children) == 2
    for line in main.children:
        assert line.overhead_ns >= 0.99 * min(share, line.self_ns) > 0
    assert len(trace.facts("function")) == 3  # the rehearsed lines are not among them


def test_lines_go_on_after_a_throw_that_a_delegate_catches(tmp_path):
    source = """
        def inner():
            try: yield
            except ValueError: yield
        def middle(): yield from inner()
        def outer(): yield from middle()
        def main():
            generator = outer(); next(generator)  # start
            generator.throw(ValueError)  # throw
            x = 1  # after
            list(generator)  # end
    """
    for c_functions in False, True:
        trace = record(tmp_path, source, lines="main", annotate_cfuncs=c_functions)
        assert words_of_lines(trace) == ["start", "throw", "after", "end"]


def test_greenlets_that_wait_in_a_c_function(tmp_path):
    pytest.importorskip("greenlet")
    source = """
        import greenlet
        def leaf(): pass
        def other():
            leaf()
            home.switch()
        def main():
            greenlet.greenlet(other).switch()  # switch
            x = 1  # back
            x = 2  # last
        home = greenlet.getcurrent()
    """
    trace = record(tmp_path, source, lines="main", annotate_cfuncs=True)
    assert words_of_lines(trace) == ["switch", "back", "last"]


def test_no_code_is_kept_alive(tmp_path):
    source = """
        import gc, weakref
        def main():
            codes = []
            for _ in range(300):
                names = {}
                exec("def work(): pass", names)
                names["work"]()
                codes.append(weakref.ref(names.pop("work").__code__))
            gc.collect()
            assert not any(code() for code in codes)
    """
    assert record(tmp_path, source, lines="work").counts()["<string>:1"] == 300


def test_a_file_name_of_the_programs_own_class_is_not_asked(tmp_path):
    source = """
        import linecache
        ran = []
        class Name(str):
            def __hash__(self): return ran.append(self) or 0
        def work(): pass
        work.__code__ = work.__code__.replace(co_filename=Name("<cell>"))
        def main():
            ran.clear(), work()
            assert not ran
    """
    assert len(lines_of(record(tmp_path, source, lines="work"))) == 1
