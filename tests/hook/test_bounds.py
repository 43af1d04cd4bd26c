"""The bounds on overhead, short calls and size."""

import re

import pytest
from hook.reading import record


def test_min_duration_drops_and_counts_short_calls(tmp_path):
    source = """
        import time
        def quick(): pass
        def slow():
            quick()
            time.sleep(0.21)
            quick()
        def main():
            for _ in range(20_000):
                quick()
            slow()
    """
    trace = record(tmp_path, source, min_duration="200ms", exclude="gc")
    assert trace.outline() == "main(slow)"
    assert trace.dropped("min-duration") == 20_002


def test_max_size_leaves_a_whole_trace_and_a_count(tmp_path):
    source = """
        def leaf(): pass
        def main():
            for _ in range(400_000):
                leaf()
    """
    trace = record(tmp_path, source, max_size="1MB", exclude="gc")
    kept = trace.paths()["main/leaf"]
    assert 0 < kept < 400_000
    assert kept + trace.dropped("max-size") == 400_000
    assert "size limit" in trace.result.stderr


def test_the_budget_mutes_hot_leaves_and_keeps_the_outline(tmp_path):
    source = """
        def leaf(): pass
        def step():
            for _ in range(20_000):
                leaf()
        def rare(): pass
        def main():
            for _ in range(100):
                step()
            rare()
    """
    trace = record(tmp_path, source, budget="5%")
    (muted,) = trace.facts("muted")
    assert muted["name"] == "leaf"
    assert trace.paths() == {
        "main": 1,
        "main/step": 100,
        "main/step/leaf": int(muted["calls"]),
        "main/rare": 1,
    }
    assert int(muted["calls"]) < 500_000
    assert trace.named("leaf")[-1].end <= muted["at"]


def test_the_budget_mutes_nothing_while_it_holds(tmp_path):
    source = """
        import time
        def leaf(): pass
        def main():
            time.sleep(0.5)
            for _ in range(10_000):
                leaf()
    """
    trace = record(tmp_path, source, budget="20%")
    assert (trace.facts("muted"), trace.paths()["main/leaf"]) == ([], 10_000)


def test_a_muted_function_with_open_frames_stays_balanced(tmp_path):
    source = """
        import queue, threading
        asks, answers = queue.SimpleQueue(), queue.SimpleQueue()
        def hot(blocks):
            if blocks:
                answers.put(1)
                asks.get()
        def after(): pass
        def worker():
            hot(True)
            after()
        def main():
            thread = threading.Thread(target=worker)
            thread.start()
            answers.get()
            for _ in range(500_000):
                hot(False)
            asks.put(1)
            thread.join()
    """
    trace = record(tmp_path, source, budget="2%", include="__main__")
    assert [fact["name"] for fact in trace.facts("muted")] == ["hot"]
    assert trace.outline(trace.named("worker")[0].thread) == "worker(hot after)"


def test_muting_one_deep_recursion(tmp_path):
    source = """
        def fib(n): return n if n < 2 else fib(n - 1) + fib(n - 2)
        def walk(n):
            return inner() if n == 0 else walk(n - 1)
        def inner(): return fib(28)
        def last(): pass
        def main():
            walk(1), last()
    """
    trace = record(tmp_path, source, budget="2%")
    assert [fact["name"] for fact in trace.facts("muted")] == ["fib"]
    assert trace.paths()["main/last"] == trace.paths()["main/walk/walk/inner"] == 1
    outermost, inner = trace.named("fib")[0], trace.named("inner")[0]
    # Its open calls end early, so that the calls beneath them can take the cheapest way.
    assert outermost.end - outermost.start < 0.9 * (inner.end - inner.start)


def test_high_overhead_gets_a_line_with_remedies(tmp_path):
    (tmp_path / "busy.py").write_text("def leaf(): pass\n")
    source = """
        from busy import leaf
        from nvtxauto._run import advice
        advice._HIGH_SHARE = 0.001  # so that a busy machine changes nothing
        def main():
            for _ in range(3_000_000):
                leaf()
        with profile(None):
            main()
        def main(): pass
    """
    (line,) = record(tmp_path, source).result.stderr.splitlines()
    assert re.search(
        r"estimated overhead: [\d.]+ s for [23],\d{3},\d{3} calls, \d+% of the run", line
    )
    assert "--budget 5%" in line
    assert "--exclude-category 'busy'" in line


@pytest.mark.parametrize("options", [{"budget": "5"}, {"min_duration": 10}, {"max_depth": 0}])
def test_bad_bounds_are_refused(options):
    import nvtxauto

    with pytest.raises(nvtxauto.OptionError, match=r"cannot be .*: give "):
        nvtxauto.Profile(**options)
