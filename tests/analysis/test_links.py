"""Work that one thread launches for another stands under that other, unless there is doubt."""

import shutil
import sqlite3
from contextlib import closing

import pytest
from made_traces import random_trace

import nvtxauto
from support import cli

AUTOGRAD_THREAD = 750753


def gpu_by_path(root):
    return {node.path: node.gpu_self_ns for node in root.walk() if node.gpu_self_ns}


def launch(trace, *times):
    for time in times:
        trace.call("cudaLaunchKernel", time, time + 2).kernel("k", time + 3, time + 8)
    return trace


def step(trace, waits_in="backward"):
    return launch(trace.range("forward", 0, 100), 10, 30, 50).range(waits_in, 100, 200)


@pytest.mark.parametrize("name", ["backward", "Backward pass", "wait for the pool"])
def test_a_thread_without_name_or_ranges_works_for_a_blocked_caller(sketch, name):
    trace = launch(step(sketch(), name).on(10, 11), 120, 130).load()
    assert gpu_by_path(trace.tree()) == {("forward",): 15, (name, "(another thread)"): 10}
    assert gpu_by_path(trace.tree(link_threads=False)) == {("forward",): 15, ("(no range)",): 10}
    assert "--no-link-threads" in str(trace.tree()) and "stays on" not in str(trace.tree())


def test_one_range_around_forward_and_backward_is_enough(sketch):
    trace = launch(sketch().range("step", 0, 300), 10, 50, 250)
    launch(trace.on(10, 11), *range(70, 240, 20))
    assert gpu_by_path(trace.load().tree()) == {("step",): 15, ("step", "(another thread)"): 45}


def test_a_helper_that_runs_python_keeps_its_time_and_hands_over_work_and_waits(sketch):
    trace = step(sketch()).range("window", 90, 210, start_end=True).on(10, 11)
    launch(
        trace.function("app.py:1(recompute)", 110, 190).function("app.py:5(layer)", 115, 150), 120
    )
    loaded = launch(trace, 160).call("cudaStreamSynchronize", 170, 180).load()
    linked, plain = loaded.tree(), loaded.tree(link_threads=False)
    above = "backward", "(another thread)", "app.py:1(recompute)"
    assert gpu_by_path(linked) == {("forward",): 15, above: 5, (*above, "app.py:5(layer)"): 5}
    assert linked.find("backward")[0].wait_ns == linked.wait_ns == plain.wait_ns == 10
    assert [(node.gpu_ns, node.wait_ns) for node in linked.start_end] == [(10, 10)]

    def times(root):
        return {
            node.path: (node.calls, node.total_ns, node.self_ns)
            for node in root.walk()
            if node.calls
        }

    assert times(linked) == times(plain) and linked.total_ns == plain.total_ns
    work, names = loaded.gpu_work(), {row[0]: row[3] for row in loaded.ranges()}
    callers = [names.get(row[work.columns.index("caller_id")]) for row in work]
    assert callers == [row[work.columns.index("caller")] for row in work]
    assert callers == [None] * 3 + ["backward"] * 2


def test_threads_that_only_wait_are_no_callers_and_raise_no_doubt(sketch):
    trace = launch(step(sketch()).on(10, 11), 120, 130)
    trace.on(10, 12).function("threading.py:1(Event.wait)", 0, 200)
    assert ("backward", "(another thread)") in gpu_by_path(trace.load().tree())


def test_two_possible_callers_leave_the_work_and_say_so(sketch, tmp_path):
    trace = step(step(sketch()).on(10, 12))
    path = launch(trace.on(10, 11), 120, 130).save()
    root = nvtxauto.load(path).tree()
    assert gpu_by_path(root)["(no range)",] == 10
    said = "10 ns of GPU work stays on the thread that launched it"
    assert said in str(root) and said in cli("tree", path, "-f", "csv", cwd=tmp_path).stderr
    assert [note.kind for note in nvtxauto.load(path).explain().notes] == ["unlinked"]


def test_a_thread_that_works_beside_the_main_one_keeps_its_work(sketch):
    trace = launch(step(sketch()).on(10, 11), 20, 40, 60, 120, 130)
    assert gpu_by_path(trace.load().tree()) == {("forward",): 15, ("(no range)",): 25}


def test_a_thread_with_a_stream_of_its_own_loads_ahead_for_nobody(sketch):
    trace = step(sketch(), "write metrics").on(10, 11)
    trace.call("cudaLaunchKernel", 120, 122).kernel("k", 123, 128, stream=9)
    assert gpu_by_path(trace.load().tree()) == {("forward",): 15, ("(no range)",): 5}


def test_a_thread_that_never_pauses_works_for_nobody(sketch):
    trace = sketch()
    for start in range(0, 5000, 1000):
        launch(trace.range("launch", start, start + 10), start + 2)
        trace.range("tokenize", start + 10, start + 1000)
    launch(trace.on(10, 11), *range(30, 5000, 70))
    assert set(gpu_by_path(trace.load().tree())) == {("launch",), ("(no range)",)}


def test_a_thread_that_trains_while_the_main_one_joins_it_is_itself_the_caller(sketch):
    trace = launch(sketch().range("set up", -50, -20), -40).range("join", -10, 300)
    launch(step(trace.on(10, 12)).on(10, 11), 120, 130)
    expected = {("set up",): 5, ("forward",): 15, ("backward", "(another thread)"): 10}
    assert gpu_by_path(trace.load().tree()) == expected


def test_a_caller_that_is_in_a_cuda_call_waits_for_the_gpu(sketch):
    trace = step(sketch()).call("cudaDeviceSynchronize", 105, 195)
    assert ("(no range)",) in gpu_by_path(launch(trace.on(10, 11), 120, 130).load().tree())


@pytest.mark.parametrize("seed", range(8))
def test_linking_and_explaining_count_nothing_twice(tmp_path, seed):
    trace = nvtxauto.load(random_trace(seed).save(tmp_path / "t.sqlite"))
    linked, plain = trace.tree(), trace.tree(link_threads=False)
    for value in "total_ns", "gpu_ns", "launches", "copied_bytes", "wait_ns":
        assert getattr(linked, value) == getattr(plain, value)
    assert sum(node.gpu_self_ns for node in linked.walk()) == linked.gpu_ns
    explained = trace.explain()
    assert all(device.idle_ns >= 0 for device in explained.devices)
    assert 0 < sum(each.cost_ns for each in explained.findings) <= 3 * 1.002e9


@pytest.mark.parametrize("keeps_ranges", [True, False])
def test_real_backward_costs_twice_the_forward(shared_trace, tmp_path, keeps_ranges):
    path = shutil.copy(shared_trace("torch-train-autograd"), tmp_path)
    with closing(sqlite3.connect(path)) as database, database:
        [(expected,)] = database.execute("""
            WITH work AS (
                SELECT correlationId, end - start AS ns FROM CUPTI_ACTIVITY_KIND_KERNEL UNION ALL
                SELECT correlationId, end - start FROM CUPTI_ACTIVITY_KIND_MEMSET),
            passes AS MATERIALIZED (SELECT start, end FROM NVTX_EVENTS WHERE text = 'Backward pass')
            SELECT sum(ns) FROM work JOIN CUPTI_ACTIVITY_KIND_RUNTIME c USING (correlationId)
            JOIN passes ON c.start BETWEEN passes.start AND passes.end""")
        if not keeps_ranges:
            database.execute(
                f"DELETE FROM NVTX_EVENTS WHERE globalTid & 0xFFFFFF = {AUTOGRAD_THREAD}"
            )
    trace = nvtxauto.load(path)
    root = trace.tree(merge_names=True)
    [backward] = root.find("Backward pass")
    assert backward.gpu_ns == expected and round(expected / 1e6, 1) == 256.9
    assert root.gpu_ns == trace.tree(link_threads=False).gpu_ns
    assert sum(node.gpu_self_ns for node in root.walk()) == root.gpu_ns
    text = cli("tree", path, "--no-link-threads", "--focus", "Backward pass", cwd=tmp_path).stdout
    assert "25.6 ms" in text and "another thread" not in text
