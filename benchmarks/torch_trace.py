"""A trace of PyTorch's profiler to its tree, beside HolisticTraceAnalysis loading it.

$HTA_PYTHON names a Python that has `HolisticTraceAnalysis==0.5.0` and `pandas<3`.
"""

import compileall
import os
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import nvtxauto
from benchmarks.measure import best_of, print_table, run, scratch

# It prints the seconds that loading took, without its imports.
HTA = """
import sys, time
from hta.trace_analysis import TraceAnalysis
start = time.perf_counter()
TraceAnalysis(trace_files={0: sys.argv[1]}, trace_dir="/")
print(time.perf_counter() - start)
"""
LAYERS = 200
BYTES_PER_LAYER = {True: 5000, False: 1950}  # with and without Python calls
KERNEL = (
    "void at::native::vectorized_elementwise_kernel<4, at::native::Functor{}<float>, "
    "at::detail::Array<char*, 3> >(int, at::native::Functor<float>, at::detail::Array<char*, 3>)"
)
SHAPES = '"Input type": ["float", "float"], "Input Dims": [[64, 512], [512, 512]]'
GEOMETRY = (
    '"queued": 0, "device": 0, "context": 1, "stream": 7, "registers per thread": 32, '
    '"shared memory": 0, "blocks per SM": 1.939394, "warps per SM": 7.757576, '
    '"grid": [256, 1, 1], "block": [128, 1, 1], "est. achieved occupancy %": 12'
)


def event(category: str, name: str, start: float, length: float, arguments: str) -> str:
    place = '"pid": 0, "tid": 7' if category == "kernel" else '"pid": 4242, "tid": 4242'
    return (
        f'  {{\n    "ph": "X", "cat": "{category}", "name": "{name}", {place},\n'
        f'    "ts": {1419247332000 + start:.3f}, "dur": {length:.3f},\n'
        f'    "args": {{\n      {arguments}\n    }}\n  }},\n'
    )


def step(number: int, calls: int, has_stacks: bool) -> Iterator[str]:
    """Each call of a layer has 3 operators and a kernel, and 12 Python calls: as in real traces."""
    first = number * (calls + 1)
    yield event("user_annotation", f"ProfilerStep#{number}", 50 * first, 50 * calls, '"Ev Idx": 0')
    for index in range(first, first + calls):
        layer, at = (index - first) % LAYERS, 50 * index + 1
        names = [f"nn.Module: Block_{layer}", "model.py(20): forward"]
        names += [f"torch/nn/functional.py({line}): function{line}" for line in range(9)]
        names += [f"<built-in method add of Tensor object at {0x7F0E7AB40000 + 64 * index:#x}>"]
        for depth, name in enumerate(names if has_stacks else ()):
            own = 12 * index + depth
            ids = f'"Python parent id": {own - 1}, "Python id": {own}, "Ev Idx": {own}'
            yield event("python_function", name, at + depth / 2, 46 - depth, ids)
        for depth in range(3):
            ids = f'"External id": {3 * index + depth}, {SHAPES}, "Ev Idx": {index}'
            yield event(
                "cpu_op", f"aten::op{layer % 20 + depth}", at + 7 + depth, 30 - 2 * depth, ids
            )
        ids = f'"External id": {3 * index + 2}, "correlation": {index + 1}'
        yield event("cuda_runtime", "cudaLaunchKernel", at + 12, 5.125, f'{ids}, "cbid": 211')
        yield event("kernel", KERNEL.format(layer % 20), at + 20, 31.5, f"{ids}, {GEOMETRY}")
        for phase in "sf":
            yield (
                f'  {{\n    "ph": "{phase}", "id": {index + 1}, "pid": 0, "tid": 7, '
                f'"ts": {1419247332000 + at:.3f},\n    "cat": "ac2g", "name": "ac2g"\n  }},\n'
            )


def make(path: Path, size: int, steps: int, has_stacks: bool) -> None:
    with path.open("w") as file:
        file.write('{\n  "schemaVersion": 1,\n  "distributedInfo": {"rank": 0},\n')
        file.write('  "traceEvents": [\n')
        for number in range(steps):
            file.writelines(step(number, size // BYTES_PER_LAYER[has_stacks] // steps, has_stacks))
        file.write('  {"name": "Record Window End", "ph": "i", "pid": "", "tid": "", ')
        file.write('"ts": 1419247332000.0}\n  ]\n}')


def compare(trace: Path, rounds: int) -> list[str]:
    def load_in_hta():
        result = run(os.environ["HTA_PYTHON"], "-c", HTA, trace)
        return result._replace(seconds=float(result.stdout.split()[-1]))

    cases = {"ours": partial(run, sys.executable, "-m", "nvtxauto", "tree", trace)}
    best = best_of(rounds, cases | ({"HTA": load_in_hta} if "HTA_PYTHON" in os.environ else {}))
    cells = [f"{each.seconds:.2f} s, {each.peak_bytes / 1e6:,.0f} MB" for each in best.values()]
    if "HTA" not in best:
        return [*cells, "set HTA_PYTHON", "", ""]
    ours, theirs = best.values()
    memory = f"1/{theirs.peak_bytes / ours.peak_bytes:.0f}"
    return [*cells, f"{theirs.seconds / ours.seconds:.1f}x", memory]


def main(quick: bool) -> None:
    size, rounds = (2_000_000, 1) if quick else (200_000_000, 3)
    compileall.compile_dir(Path(nvtxauto.__file__).parent, quiet=1)  # as an installation does
    rows = []
    with scratch() as folder:
        for steps, has_stacks in (10, True), (10, False), (200, True):
            name = f"{steps} steps, {'with' if has_stacks else 'without'} Python calls"
            make(trace := folder / "trace.json", size, steps, has_stacks)
            rows.append([f"{name}, {trace.stat().st_size / 1e6:.0f} MB", *compare(trace, rounds)])
    print_table(["Trace", "`tree`", "HTA's load", "Faster", "Memory"], rows)
