"""A Flyte task with a section in its report, and a trace attached, for each profiled region.

    pip install flyte
    python examples/flyte_task.py

That runs it locally, with nvtxauto's recorder. On a cluster whose image has nsys, the same task
starts under Nsight Systems, and the sections gain the GPU's work.
"""

import asyncio
import random
from pathlib import Path

import flyte

from nvtxauto import nsys, nsys_profile, nvtx  # in place of flyteplugins.nsight

env = flyte.TaskEnvironment(name="profiled")


async def fetch_batch(rng: random.Random) -> list[float]:
    await asyncio.sleep(0.001)
    return [rng.gauss(3, 1) for _ in range(200)]


def loss(mean: float, batch: list[float]) -> float:
    return sum((value - mean) ** 2 for value in batch) / len(batch)


def update(mean: float, batch: list[float]) -> float:
    return mean + 0.3 * (sum(batch) / len(batch) - mean)


@nsys_profile(capture="manual", trace=["cuda", "nvtx", "osrt"])
@env.task
async def fit(steps: int) -> float:
    rng = random.Random(0)
    mean = update(0.0, await fetch_batch(rng))  # the warm-up is in no trace
    async with nsys.range("training"):
        for _ in range(steps):
            batch = await fetch_batch(rng)
            with nvtx.range("step"):
                mean = update(mean, batch)
    async with nsys.range("evaluation", attach=False):
        return loss(mean, await fetch_batch(rng))


if __name__ == "__main__":
    flyte.init()
    run = flyte.with_runcontext(mode="local").run(fit, steps=20)
    print(f"loss: {run.outputs()[0]:.2f}")
    for report in Path(run.url).glob("*/report.html"):
        print(f"task report: {report}")
