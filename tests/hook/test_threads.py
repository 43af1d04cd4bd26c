"""Threads, tasks and forks."""

import sys
import textwrap

import pytest
from hook.reading import C_THREAD, FREE_THREADED, record, run_program

from support import WINDOWS, python


def by_thread(trace, name):
    return sorted(trace.thread_names.get(r.thread, "") for r in trace.named(name))


def test_earlier_later_and_raw_threads_are_traced_and_named(tmp_path):
    source = """
        import _thread, queue, threading
        asks, answers = queue.SimpleQueue(), queue.SimpleQueue()
        def work(): pass
        def waiter():
            answers.put(1)
            asks.get()
            work()
        def raw():
            work()
            answers.put(1)
        early = threading.Thread(target=waiter, name="early é")
        early.start()
        answers.get()
        def main():
            work()
            asks.put(1)
            early.join()
            late = threading.Thread(target=work, name="late")
            late.start()
            late.join()
            _thread.start_new_thread(raw, ())
            answers.get()
            threading.current_thread().name = "renamed"
    """
    names = by_thread(record(tmp_path, source), "work")
    assert len(names) == 4
    assert WINDOWS or all(names)  # On Linux, a raw thread has the name of its maker.
    assert {"early é", "late", "renamed"} < set(names)


@pytest.mark.only_if(sys.version_info >= (3, 11))
def test_a_thread_made_by_c(tmp_path):
    source = """
        def work(): pass
        def routine():
            work()
        def main():
            on_c_thread(routine)
    """
    trace = record(tmp_path, C_THREAD + textwrap.dedent(source))
    (work,) = trace.named("work")
    assert work.path == "routine/work"
    assert work.thread != trace.named("main")[0].thread
    assert WINDOWS or trace.thread_names[work.thread]


def test_threads_that_run_at_once_lose_nothing(tmp_path):
    source = """
        import sys, threading
        sys.setswitchinterval(1e-5)
        def fib(n): return n if n < 2 else fib(n - 1) + fib(n - 2)
        def main():
            threads = [threading.Thread(target=fib, args=(17,)) for _ in range(6)]
            [thread.start() for thread in threads]
            [thread.join() for thread in threads]
    """
    trace = record(tmp_path, source, include="__main__:fib")
    assert len(trace.ranges) == 6 * 5167
    assert max(r.depth for r in trace.ranges) == 16


@pytest.mark.only_if(FREE_THREADED)
def test_the_gil_stays_off(tmp_path):
    source = "import sys\ndef main(): print(sys._is_gil_enabled())"
    assert record(tmp_path, source).result.stdout == "False\n"


def task_of(trace, r):
    return max((f["at"], f["name"]) for f in trace.facts("task") if f["at"] <= r.start)[1]


def test_tasks_are_stated(tmp_path):
    source = """
        import asyncio
        async def job():
            await asyncio.sleep(0)
        async def both():
            await asyncio.gather(*(asyncio.create_task(job(), name=name) for name in "ab"))
        async def by_hand(): pass
        def main():
            asyncio.run(both())
            try:
                by_hand().send(None)
            except StopIteration:
                pass
    """
    trace = record(tmp_path, source)
    assert [(task_of(trace, r), r.resumed) for r in trace.named("job")] == [
        ("a", False),
        ("b", False),
        ("a", True),
        ("b", True),
    ]
    assert task_of(trace, trace.named("by_hand")[0]) == ""


def test_tasks_of_one_name_differ_in_their_id(tmp_path):
    source = """
        import asyncio
        async def job():
            await asyncio.sleep(0)
        async def both():
            await asyncio.gather(*(asyncio.create_task(job(), name="Task-x") for _ in "ab"))
        def main():
            asyncio.run(both())
    """
    facts = record(tmp_path, source).facts("task")
    first, second, *later = [fact["id"] for fact in facts if fact["name"] == "Task-x"]
    assert first != second and later == [first, second]
    assert first.isdecimal() and len(first) <= 15
    assert {"id" in fact for fact in facts if fact["name"] == "Task-1"} == {False}


def test_tasks_are_found_in_a_loop_that_follows_another_or_changes_threads(tmp_path):
    source = """
        import asyncio, threading
        async def job(): pass
        def run(loop, name):
            loop.run_until_complete(loop.create_task(job(), name=name))
        def main():
            first, second = asyncio.new_event_loop(), asyncio.new_event_loop()
            run(first, "a"), run(second, "b")
            thread = threading.Thread(target=run, args=(second, "c"))
            thread.start(), thread.join()
            second.close()
            del second, thread
            run(first, "d")
            first.close()
    """
    trace = record(tmp_path, source)
    assert sorted(task_of(trace, r) for r in trace.named("job")) == list("abcd")


@pytest.mark.linux
@pytest.mark.parametrize("children", [True, False])
def test_a_forked_child(tmp_path, children):
    source = """
        import os
        def work(): pass
        def main():
            work()
            if (child := os.fork()) == 0:
                work(), work()
                os._exit(0)
            os.waitpid(child, 0)
    """
    trace = record(tmp_path, source, children=children, include="__main__")
    assert trace.paths() == {"main": 1, "main/work": 1} | ({"work": 2} if children else {})


@pytest.mark.parametrize("options", ["", "budget='1%', annotate_cfuncs=True"])
def test_toggling_while_threads_call_fork_and_exit(tmp_path, options):
    source = f"""
        import os, sys, threading, warnings
        warnings.simplefilter("ignore")
        sys.setswitchinterval(1e-4)
        profiles = [profile({options}), profile(None, exclude="__main__:leaf")]
        done = threading.Event()
        def leaf(): return len("")
        def branch():
            leaf()
            yield leaf()
        def short():
            space = {{}}
            exec("def made(): pass", space)
            space["made"]()
            list(branch())
        def spawner():
            while not done.is_set():
                thread = threading.Thread(target=short)
                thread.start()
                short()
                thread.join()
        def forker():
            while hasattr(os, "fork") and not done.wait(0.02):
                if (child := os.fork()) == 0:
                    short()
                    os._exit(0)
                assert os.waitpid(child, 0)[1] == 0
        def toggler(recording):
            for _ in range(60):
                recording.enable()
                short()
                done.wait(0.001)
                recording.disable()
        others = [threading.Thread(target=target) for target in (spawner, spawner, forker)]
        togglers = [threading.Thread(target=toggler, args=(one,)) for one in profiles]
        [thread.start() for thread in others + togglers]
        [thread.join() for thread in togglers]
        done.set()
        [thread.join() for thread in others]
    """
    trace = run_program(tmp_path, source)
    assert "Traceback" not in trace.result.stderr
    assert trace.named("short")
    parents = {r.parent.name for r in trace.named("leaf") if r.parent}
    assert parents <= ({"branch"} if not options else trace.counts().keys() - {"leaf", "made"})


@pytest.mark.only_if(FREE_THREADED)
def test_a_profile_sees_what_other_threads_were_just_excluding(tmp_path):
    """They queue for one busy core, so the switch overtakes what they have begun."""
    source = """
        import hashlib, os, threading, time
        exec("".join(f"def leaf{n}(): pass\\n" for n in range(100)))
        leaves = [globals()[f"leaf{n}"] for n in range(100)]
        def call_all():
            for leaf in leaves:
                leaf()
        def keep_core_busy():
            hashlib.pbkdf2_hmac("sha256", b"", b"", 100_000)
        def repeat(work):
            os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
            os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
            while not done:
                work()
                time.sleep(0.0001)
        def check():
            call_all()
        done = False
        jobs = [keep_core_busy] + [call_all] * 4
        threads = [threading.Thread(target=repeat, args=[job]) for job in jobs]
        [thread.start() for thread in threads]
        whole, partial = profile(), profile(None, exclude="__main__:leaf*")
        for _ in range(20):
            with partial:
                call_all()
            with whole:
                time.sleep(0.02)
                check()
        done = True
        [thread.join() for thread in threads]
    """
    paths = run_program(tmp_path, source).paths()
    assert [n for n in range(100) if paths[f"check/call_all/leaf{n}"] != 20] == []


@pytest.mark.only_if(sys.version_info >= (3, 12))
def test_subinterpreters_are_refused(tmp_path):
    source = """
import sys, nvtxauto
try:
    import _interpreters as interpreters
except ImportError:
    import _xxsubinterpreters as interpreters
with nvtxauto.Profile():
    other = interpreters.create()
    interpreters.run_string(other, f'''
import sys
sys.path[:] = {sys.path!r}
try:
    import nvtxauto._native._hook
except ImportError as error:
    print(error, flush=True)
''')
    interpreters.destroy(other)
"""
    assert "does not run in subinterpreters" in python("-c", source, cwd=tmp_path).stdout
