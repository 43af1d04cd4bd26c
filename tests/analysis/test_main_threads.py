"""Which thread is the main one. On Windows its id is not that of its process."""

import pytest

import nvtxauto
from nvtxauto.cli import stats, tree


def main_threads(path):
    """Those beyond the process that every sketch begins with."""
    return [tid for _, tid, _, is_main in nvtxauto.load(path)._threads if is_main][1:]


def two_threads(sketch, pid, first, second):
    drawn = sketch().on(pid, first).range("early", 100, 5000)
    return drawn.on(pid, second).range("late", 200, 4000)


@pytest.mark.parametrize(
    ("pid", "first", "second", "expected"),
    [
        (400, 408, 404, [408]),  # Windows
        (400, 408, 400, [400]),  # Linux
        (400, 408, 405, []),  # Linux, where the main thread has no range
        (401, 408, 404, []),
    ],
)
def test_without_a_fact(sketch, pid, first, second, expected):
    assert main_threads(two_threads(sketch, pid, first, second).save()) == expected


def test_a_cuda_call_can_come_first(sketch):
    drawn = two_threads(sketch, 400, 408, 404).call("cudaMalloc", 10, 20)
    assert main_threads(drawn.save()) == [404]


@pytest.mark.parametrize(("fields", "expected"), [({"main": 404}, [404]), ({}, [])])
def test_the_fact_decides(sketch, fields, expected):
    drawn = two_threads(sketch, 400, 408, 404).fact("pid", since=1, born=1, **fields)
    assert main_threads(drawn.save()) == expected


def test_nothing_is_guessed_beside_a_process_of_linux(sketch):
    drawn = two_threads(sketch, 400, 408, 404).on(10, 10).fact("pid", since=1, born=1)
    assert main_threads(drawn.save()) == []


def test_each_holder_of_a_pid_has_its_own(sketch):
    drawn = sketch().on(400, 404).fact("pid", since=10, born=9, main=404).range("a", 10, 20)
    drawn.on(400, 408).range("b", 12, 18).fact("pid", 30, since=12, born=11, main=408)
    drawn.range("c", 40, 50).on(400, 404).range("d", 35, 45)
    assert main_threads(drawn.save()) == [404, 408]


def test_reports_treat_it_as_on_linux(sketch, capfd):
    path = str(two_threads(sketch, 400, 408, 404).fact("pid", since=1, born=1, main=404).save())

    assert tree.main([path]) == 0
    shown = capfd.readouterr().out
    assert shown.index("· main thread") < shown.index("late") < shown.index("· thread (tid 408)")
    for chosen, other, is_kept in ("late", "early", True), ("early", "late", False):
        assert stats.main(["-r", "nvtx_sum", "--filter-nvtx", chosen, path]) == 0
        assert (f":{other}" in capfd.readouterr().out) == is_kept
