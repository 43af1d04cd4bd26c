"""Calls that were running when a capture began, for a tracer that `shows_running`.

The reader makes their ranges from facts, so unlike its neighbours this file uses it.
"""

import sys
import textwrap

import pytest
from hook.reading import C_THREAD, EVALUATOR, MONITORING

import nvtxauto
from support import cli, python, under_nsys, write

PRELUDE = f"""{C_THREAD}
import os, queue, sys, threading, time
from nvtxauto._base.options import Options
from nvtxauto._tracing import tracer as tracers

ready, go, never = queue.SimpleQueue(), queue.SimpleQueue(), queue.SimpleQueue()

def make(spool="t.spool", shows_running=True, **given):
    options = Options(**dict(linenos=False, annotate_cfuncs=False) | given)
    outside = tracers.prepare(options)
    os.makedirs(spool, exist_ok=True)
    spool = None if outside else os.path.abspath(spool)
    return tracers.Tracer(options, spool, shows_running=shows_running)

def park(target, name, *arguments):
    thread = threading.Thread(target=target, name=name, args=arguments, daemon=True)
    thread.start()
    line = ready.get()
    while sys._current_frames()[thread.ident].f_lineno != line:
        time.sleep(0.001)
    return thread

def stuck(on=never):
    ready.put(sys._getframe().f_lineno + 1)
    on.get()

def leaf(): pass
"""
THREADS = """
    def hung(): stuck()
    def waiting():
        stuck(go)
        leaf()
    def work():
        waiting()
        leaf()
        done.put(1)
        never.get()
    def main():
        park(hung, "hung")
        park(work, "worker")
        on_c_thread(tracer.start)
        leaf()
        go.put(1)
        done.get()
        on_c_thread(tracer.close)
        assert not tracer.seen.notes, tracer.seen.notes
    done, tracer = queue.SimpleQueue(), make(**OPTIONS)
    main()
"""
THREAD = "_bootstrap!(_bootstrap_inner!(run!({})))"


def script(folder, source, **options):
    source = f"{PRELUDE}\nOPTIONS = {options!r}\n{textwrap.dedent(source)}"
    return write(folder / "program.py", source)


def record(folder, source, *, env=None, status=0, **options):
    python(script(folder, source, **options), cwd=folder, env=env, status=status, timeout=90)
    return nvtxauto.load(folder / "t.spool", exclude_category="gc")


def outlines(trace):
    """Each thread's tree by its name, as in `main!(f*2 ~g)`. A `!` is a cut, a `~` a resumption."""

    def outline(node):
        name = "~" * bool(node.resumptions) + node.name.rpartition(".")[2]
        name += f"*{node.calls}" * (node.calls > 1) + "!" * node.cut
        return f"{name}({inside(node)})" if node.children else name

    def inside(node):
        return " ".join(sorted(map(outline, node.children)))

    threads = [thread for process in trace.tree().children for thread in process.children]
    assert len({thread.name for thread in threads}) == len(threads)
    return {thread.name: inside(thread) for thread in threads}


def rows_of(trace):
    table = trace.ranges()
    return [dict(zip(table.columns, row, strict=True)) for row in table]


def check_threads(trace):
    found = outlines(trace)
    assert found.pop("MainThread").startswith("<module>!(main!(leaf on_c_thread*2!!")
    assert found == {
        "hung": THREAD.format("hung!(stuck!)"),
        "worker": THREAD.format("work!(leaf waiting!(leaf stuck!))"),
    }
    rows = sorted(rows_of(trace), key=lambda row: row["start_ns"])
    stuck, hung, waiting, work = (
        [row for row in rows if row["name"] == name]
        for name in ("stuck", "hung", "waiting", "work")
    )
    main_leaf, *_ = (row for row in rows if row["name"] == "leaf")
    assert max(row["start_ns"] for row in stuck) - rows[0]["start_ns"] < 10
    returned, unfinished = sorted(row["end_ns"] for row in stuck)
    assert main_leaf["end_ns"] < returned < waiting[0]["end_ns"] < unfinished
    assert unfinished == hung[0]["end_ns"] == work[0]["end_ns"]


@pytest.mark.parametrize("backend", [""] if MONITORING else ["", "setprofile"])
def test_blocked_and_busy_threads_show_their_callers(tmp_path, backend):
    check_threads(record(tmp_path, THREADS, env={"NVTXAUTO_BACKEND": backend}))


def test_under_nsys(tmp_path, nsys):
    export, _ = under_nsys(nsys, sys.executable, script(tmp_path, THREADS), cwd=tmp_path)
    check_threads(nvtxauto.load(export, exclude_category="gc"))


@pytest.mark.parametrize(
    ("options", "hung", "worker"),
    [
        ({"include": ["stuck", "leaf"]}, "stuck!", "leaf*2 stuck!"),
        ({"exclude": ["threading", "waiting"]}, "hung!(stuck!)", "work!(leaf*2 stuck!)"),
        ({"collapse": ["hung", "work"]}, THREAD.format("hung!"), THREAD.format("work!")),
        ({"own_code": True}, "hung!(stuck!)", "work!(leaf waiting!(leaf stuck!))"),
        ({"max_depth": 4}, THREAD.format("hung!"), THREAD.format("work!")),
        ({"own_code": True, "min_duration": "10s"}, "hung!(stuck!)", "work!(waiting!(stuck!))"),
        (
            {"own_code": True, "annotate_cfuncs": True, "exclude": ["*.get", "*.put"]},
            "hung!(stuck!)",
            "work!(leaf waiting!(leaf stuck!))",
        ),
    ],
)
def test_filters_apply(tmp_path, options, hung, worker):
    found = outlines(record(tmp_path, THREADS, **options))
    assert (found["hung"], found["worker"]) == (hung, worker)
    assert set(found) <= {"MainThread", "hung", "worker"}


def test_the_calls_of_a_thread_end_with_it(tmp_path):
    source = """
        tracer, thread = make(), park(stuck, "worker", go)
        tracer.start()
        go.put(1)
        thread.join()
        leaf()
        tracer.close()
    """
    rows = {row["name"].rpartition(".")[2]: row for row in rows_of(record(tmp_path, source))}
    assert rows["_bootstrap"]["cut"]
    assert rows["_bootstrap"]["end_ns"] < rows["leaf"]["start_ns"]


def test_lines(tmp_path):
    trace = record(tmp_path, THREADS, own_code=True, lines=["stuck", "waiting"])
    lines = (tmp_path / "program.py").read_text().splitlines()
    on_get, in_stuck = lines.index("    on.get()") + 1, lines.index("    stuck(go)") + 1
    found = {name: text.replace("py:", "") for name, text in outlines(trace).items()}
    assert found["hung"] == f"hung!(stuck!({on_get}!))"
    next_line = f"{in_stuck + 1}{'!' * EVALUATOR}"  # a frame evaluator does not see it begin
    assert found["worker"] == (
        f"work!(leaf waiting!({in_stuck}!(stuck!({on_get}!)) {next_line}(leaf)))"
    )


def test_a_killed_program_shows_where_it_hung_but_not_the_launcher(tmp_path):
    source = """
        def hung(): stuck()
        def main():
            park(hung, "hung")
            on_c_thread(make().start)
            os.kill(os.getpid(), 9)
        main()
    """
    cli("--capture", "manual", script(tmp_path, source), cwd=tmp_path, status=None)
    found = outlines(nvtxauto.load(tmp_path / "t.spool", exclude_category="gc"))
    assert found == {
        "MainThread": "<module>!(main!(on_c_thread!))",
        "hung": THREAD.format("hung!(stuck!)"),
    }
    tree = cli("tree", "t.spool", cwd=tmp_path).stdout
    assert any(" stuck " in line and "[cut]" in line for line in tree.splitlines()), tree


def test_the_tree_folds_no_place_where_the_program_may_hang(tmp_path):
    library = "import __main__\ndef connect(): __main__.stuck(__main__.go)\nconnect()\n"
    write(tmp_path / "site-packages/library.py", library)
    source = """
        sys.path.append(os.path.abspath("site-packages"))
        def control():
            line = ready.get()
            while (
                sys._current_frames()[threading.main_thread().ident].f_lineno != line
                or not jobs.not_empty._waiters
            ):
                time.sleep(0.001)
            on_c_thread(tracer.start)
            time.sleep(0.05)
            on_c_thread(tracer.close)
            go.put(1)
        tracer = make(exclude=["stuck"])
        jobs = queue.Queue()
        threading.Thread(target=jobs.get, name="waiter", daemon=True).start()
        threading.Thread(target=control).start()
        import library
    """
    tree = str(record(tmp_path, source).tree())
    assert "· waiter" in tree, tree
    assert "connect" in tree, tree


def test_a_running_call_is_listed_but_never_slow(tmp_path):
    source = """
        def step(hangs=False):
            if hangs:
                stuck()
        park(step, "hung", True)
        tracer = make()
        tracer.start()
        for _ in range(9):
            step()
        time.sleep(0.05)
        tracer.close()
    """
    table = record(tmp_path, source).calls("step")
    first = dict(zip(table.columns, table[0], strict=True))
    assert (len(table), first["Cut"], first["Slow"]) == (10, 1, 0)


def test_coroutines_and_generators_keep_their_task(tmp_path):
    source = """
        import asyncio
        def items(on):
            stuck(on)
            yield
            leaf()
            yield
        async def inner(on):
            for _ in items(on):
                await asyncio.sleep(0)
        async def outer(name, on):
            await asyncio.create_task(inner(on), name=name)
        def serve(name, on):
            asyncio.run(outer(name, on))
        tracer = make(include=["inner", "items", "stuck", "leaf"])
        park(serve, "hung", "first", never)
        thread = park(serve, "worker", "second", go)
        on_c_thread(tracer.start)
        go.put(1)
        thread.join()
        on_c_thread(tracer.close)
    """
    trace = record(tmp_path, source)
    assert outlines(trace) == {
        "hung": "inner!(items!(stuck!))",
        "worker": "~inner!(~items!(leaf stuck!))",
    }
    for thread in trace.tree(by_task=True).children[0].children:
        (task,) = thread.children
        assert task.name == {"hung": "first", "worker": "second"}[thread.name]
        assert task.children[0].calls == 1


@pytest.mark.parametrize("options", [{}, {"annotate_cfuncs": True}, {"lines": ["loop"]}])
def test_a_window_shows_its_calls_once(tmp_path, options):
    source = """
        def step(on=None):
            stuck() if on else leaf()
        def loop():
            for _ in range(5):
                step()
        park(step, "other", never)
        tracer = make(own_code=True, **OPTIONS)
        class Index:
            __call__ = lambda self, index: self.method()
            def __init__(self, method): self.method = method
        tracers.watch((("step", 2, 3),), Index(tracer.start), Index(tracer.close))
        loop()
    """
    trace = record(tmp_path, source, **options)
    found = outlines(trace)
    assert found["other"] == "~step!(stuck!)"
    assert found["MainThread"].startswith("<module>!(loop!(")
    assert "__call__" not in found["MainThread"]
    assert len(trace.calls("step")) == 2
    if not options:
        assert found["MainThread"] == "<module>!(loop!(step*2(leaf*2)))"


def test_a_resumed_tracer_counts_no_call_twice(tmp_path):
    source = """
        def main():
            tracer.start()
            inner.start()
            inner.close()
            leaf()
            tracer.close()
        park(stuck, "hung")
        tracer, inner = make(own_code=True), make("inner.spool", False, own_code=True)
        main()
    """
    assert outlines(record(tmp_path, source)) == {
        "MainThread": "~<module>!!(~main!!(leaf))",
        "hung": "~stuck!!",
    }


def test_a_running_call_goes_on_after_a_switch_of_greenlets(tmp_path):
    source = """
        import greenlet
        def other(): leaf()
        def main():
            tracer.start()
            greenlet.greenlet(other).switch()
            leaf()
            tracer.close()
        tracer = make(include=["main", "other", "leaf"])
        main()
    """
    assert outlines(record(tmp_path, source)) == {"MainThread": "other(leaf) ~main!!(leaf)"}


@pytest.mark.linux
def test_a_forked_child_shows_nothing_of_its_parent(tmp_path):
    source = """
        def main():
            tracer.start()
            if not os.fork():
                leaf()
                tracer.close()
                os._exit(0)
            os.wait()
            tracer.close()
        park(stuck, "hung")
        tracer = make(own_code=True)
        main()
    """
    processes = record(tmp_path, source).tree().children
    names = sorted(sorted(top.name for t in p.children for top in t.children) for p in processes)
    assert names == [["<module>", "stuck"], ["leaf"]]


def test_nothing_is_kept_alive_and_deep_stacks_keep_their_innermost_calls(tmp_path):
    source = """
        import weakref
        class Local: pass
        def holder():
            local = Local()
            watched.append(weakref.ref(local))
            stuck(go)
        def work():
            holder()
            ready.put(watched[0]())
        def dive(levels):
            dive(levels - 1) if levels else stuck()
        sys.setrecursionlimit(2000)
        watched, tracer = [], make()
        park(dive, "deep", 1100)
        park(work, "worker")
        on_c_thread(tracer.start)
        go.put(1)
        assert ready.get() is None
        on_c_thread(tracer.close)
    """
    names = [row["name"] for row in rows_of(record(tmp_path, source))]
    assert names.count("dive") == 999
    assert names.count("stuck") == 2
