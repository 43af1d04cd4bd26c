"""A wait for input leads to the worker's function that was slow."""

import pytest

import nvtxauto

WAITING = """
100 torch/utils/data/dataloader.py:7(_BaseDataLoaderIter.__next__)
  99 queue.py:1(Queue.get)
10 app.py:1(step)
"""
LOADING_ITSELF = WAITING.replace("queue.py:1(Queue.get)", "app.py:9(read_sample)")
WORKING = """
110 torch/utils/data/_utils/worker.py:1(_worker_loop)
  {idle} multiprocessing/queues.py:1(Queue.get)
  {busy} app.py:2(preprocess)
    {most} app.py:3({slow})
      {most} numpy/fft.py:1(fft)
"""


def working(slow, busy=100):
    return WORKING.format(idle=110 - busy, busy=busy, most=busy * 0.8, slow=slow).lstrip() * 4


def findings(trace):
    return nvtxauto.load(trace.save()).explain().findings


@pytest.mark.parametrize("is_worker", "01", ids=["torchrun", "spawn"])
def test_each_rank_is_judged_by_its_own_workers(sketch, is_worker):
    trace = sketch()
    for rank, (pid, slow, name) in enumerate([(10, "decode", "step"), (20, "resize", "other")]):
        trace.on(pid, rank=rank, worker=is_worker).range(name, 0, 440 * 10**6)
        trace.draw(WAITING.lstrip() * 4)
        trace.on(pid + 1, rank=rank, worker=1).draw(working(slow))
    found = sorted(findings(trace), key=lambda finding: finding.pid)
    assert [(each.kind, each.pid, each.worker_path) for each in found] == [
        ("input-wait", 10, ("app.py:2(preprocess)", "app.py:3(decode)")),
        ("input-wait", 20, ("app.py:2(preprocess)", "app.py:3(resize)")),
    ]
    assert "1 worker worked for 400 ms, 80% of that in preprocess > decode" in found[0].evidence


@pytest.mark.parametrize(("main", "busy"), [(WAITING, 20), (LOADING_ITSELF, 100)])
def test_workers_are_not_blamed_if_they_are_idle_or_not_waited_for(sketch, main, busy):
    trace = sketch().draw(main.lstrip() * 4)
    [finding] = findings(trace.on(11, worker=1).draw(working("decode", busy)))
    assert (finding.kind, finding.worker_path) == ("input-wait", ())
