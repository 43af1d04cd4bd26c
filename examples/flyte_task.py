"""A Flyte task whose report has a tab for each profiled region.

    pip install flyte
    python examples/flyte_task.py

That runs it locally, with nvtxauto's recorder. Where the task's process is started by
`nsys launch`, the same code captures with Nsight Systems, and the tabs gain the GPU's tables.
"""

import asyncio
import random
from pathlib import Path

import flyte
import flyte.report

import nvtxauto
from nvtxauto import nsys

environment = flyte.TaskEnvironment(name="profiled")


def add_tab(region: nvtxauto.RegionResult) -> None:
    flyte.report.get_tab(region.name).log(region.html)


async def fetch_batch(rng: random.Random) -> list[float]:
    await asyncio.sleep(0.001)
    return [rng.gauss(3, 1) for _ in range(200)]


def loss(mean: float, batch: list[float]) -> float:
    return sum((value - mean) ** 2 for value in batch) / len(batch)


def update(mean: float, batch: list[float]) -> float:
    return mean + 0.3 * (sum(batch) / len(batch) - mean)


@environment.task(report=True)
@nvtxauto.nsys_profile(capture="manual", output="traces/", on_region=add_tab)
async def fit(steps: int) -> float:
    rng = random.Random(0)
    mean = update(0.0, await fetch_batch(rng))  # the warm-up is in no trace
    async with nsys.range("training"):
        for _ in range(steps):
            mean = update(mean, await fetch_batch(rng))
    async with nsys.range("evaluation", attach=False):
        result = loss(mean, await fetch_batch(rng))
    await flyte.report.flush.aio()
    return result


if __name__ == "__main__":
    flyte.init()
    run = flyte.with_runcontext(mode="local").run(fit, steps=20)
    print(f"loss: {run.outputs()[0]:.2f}")
    for report in Path(run.url).glob("*/report.html"):
        print(f"task report: {report}")
