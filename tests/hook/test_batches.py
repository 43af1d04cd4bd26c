"""Batched delivery to the real nsys."""

import platform
import sys

import pytest
from hook.reading import FREE_THREADED, MONITORING, read_under_nsys

from nvtxauto._base import tool as _tool
from support import find_nsys, write

BATCHES = platform.machine() == "x86_64"


def run(nsys, folder, source):
    return read_under_nsys(nsys, sys.executable, write(folder / "p.py", source), cwd=folder)


@pytest.mark.linux
@pytest.mark.parametrize("version", ["2026.1", "2025.4", "2024.3"])
def test_only_a_safe_nsys_gets_batches(version):
    library = find_nsys(version).with_name("libToolsInjection64.so")
    assert _tool.takes_batches(str(library)) == (BATCHES and version == "2026.1")
    assert not _tool.takes_batches(_tool.RECORDER)


@pytest.mark.only_if(BATCHES)
def test_threads_domains_and_short_calls(tmp_path, nsys):
    source = """
        import threading, nvtxauto
        from nvtxauto._native import _hook
        def leaf(): pass
        def brief(): pass
        def branch(): leaf()
        def job(count):
            for _ in range(count):
                branch()
        with nvtxauto.Profile(False, False, include="__main__", domain="leaves=*:leaf"):
            threads = [threading.Thread(target=job, args=(n,), name=str(n)) for n in (5000, 7001)]
            [thread.start() for thread in threads]
            job(3000)
            [thread.join() for thread in threads]
        print("live", _hook.uncounted_calls()[1])
        with nvtxauto.Profile(False, False, min_duration="1s", exclude="gc"):
            for _ in range(5000):
                brief()
    """
    trace = run(nsys, tmp_path, source)
    leaves = trace.named("leaf")
    assert {(r.path, r.domain) for r in leaves} == {("job/branch/leaf", "leaves")}
    names = [trace.thread_names[r.thread] for r in leaves]
    assert [names.count(name) for name in ("MainThread", "5000", "7001")] == [3000, 5000, 7001]
    assert int(trace.result.stdout.split("live ")[1].split()[0]) < 3000
    assert len(trace.named("brief")) + trace.dropped("min-duration") == 5000
    assert trace.dropped("min-duration") > 4000
    assert trace.dropped("held") == 0


@pytest.mark.only_if(BATCHES)
def test_other_threads_send_at_their_next_event_or_are_counted(tmp_path, nsys):
    source = """
        import dis, queue, threading, nvtxauto
        ready, wake, never = queue.SimpleQueue(), queue.SimpleQueue(), queue.SimpleQueue()
        def leaf(): pass
        def job(gate):
            for _ in range(300):
                leaf()
            ready.put(1)
            gate.get()
        def idle(): pass
        with nvtxauto.Profile(False, False, include="__main__"):
            threads = [
                threading.Thread(target=job, args=(gate,), name=name, daemon=True)
                for name, gate in [("wakes", wake), ("blocked", never)]
            ]
            for thread in threads:
                thread.start()
                ready.get()
        wake.put(1)
        threads[0].join()
        idle()
        print([i.opname for i in dis.get_instructions(idle, **OPTIONS)])
    """.replace("OPTIONS", "{'adaptive': True}" if MONITORING else "{}")
    trace = run(nsys, tmp_path, source)
    names = [trace.thread_names[r.thread] for r in trace.named("leaf")]
    assert names.count("wakes") == 300
    assert names.count("blocked") + trace.dropped("held") == 300
    assert not trace.named("idle")
    assert ("INSTRUMENTED_RESUME" in trace.result.stdout) == FREE_THREADED
