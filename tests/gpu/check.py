"""`make gpu-check`: runs program.py on a real GPU, and checks what nvtxauto says of each run.

It needs PyTorch and nvtxauto, and no network. Traces and logs stay in the folder that it names.
Each check returns None, or what is wrong.

With the recorder: training and CUDA graphs give the same results as untraced, and `--cuda-sync`
waits. With nsys, also: each planted fault ranks first, and a healthy run has no finding; backward
has the autograd thread's work; live and batched ranges hold their launches; graph replays have
their GPU time. With `--torch`, also: a window has its operators and GPU work, and the program can
still choose its GPUs after `import torch`.
"""

import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import nvtxauto
from nvtxauto._nsys.find import find_nsys

PROGRAM = Path(__file__).with_name("program.py")
# The kind that must rank first, and the function that it must lead to.
PLANTED = {
    "input-wait": "get_batch",
    "pageable-copy": "to_device",
    "synchronization": "log_loss",
    "launch-bound": "forward",
    "allocation": "tidy_up",
    "compilation": "forward",
    "garbage-collection": "tidy_up",
    "cpu-work": "save",
}
TORCH, WINDOW = ("--torch",), "--window=train_step:10-12"
PROBE = "import torch; assert torch.cuda.is_available(), 'PyTorch sees no GPU'"


class Runs:
    """Runs the program once for each set of arguments."""

    def __init__(self, folder, device="cuda"):
        self._folder, self._device, self._done = folder, device, {}

    def output(self, fault, *launcher):
        if (key := (fault, *launcher)) not in self._done:
            command = [sys.executable, *launcher, PROGRAM, fault, self._device]
            log = self._folder / f"{len(self._done)}-{fault}.log"
            with log.open("w") as errors:
                result = subprocess.run(
                    command, stdout=subprocess.PIPE, stderr=errors, text=True, timeout=900
                )
            if result.returncode:
                raise RuntimeError(f"the program ended with status {result.returncode}: see {log}")
            self._done[key] = result.stdout.strip()
        return self._done[key]

    def traced(self, fault, *flags):
        """Return what the program printed, and its trace."""
        path = self._folder / "".join((fault, *flags))
        has_regions = "--capture=manual" in flags or WINDOW in flags
        target = path if has_regions else f"{path}.sqlite"
        printed = self.output(fault, "-m", "nvtxauto", *flags, "-o", str(target))
        return printed, nvtxauto.load(min(path.glob("*.sqlite")) if has_regions else target)


def first_finding_is(explained, kind, function):
    steady = [each for each in explained.findings if not each.warm_up]
    if not steady or steady[0].kind != kind:
        return f"the first finding of the steady state is not {kind}:\n{explained}"
    # Small kernels are launched all through a step.
    wanted = (function, "train_step") if kind == "launch-bound" else (function,)
    if not any(f"({name})" in step for step in steady[0].path for name in wanted):
        return f"the finding does not lead to {function}:\n{explained}"
    return None


def finds(kind, flags, runs):
    return first_finding_is(runs.traced(kind, *flags)[1].explain(), kind, PLANTED[kind])


def finds_nothing(flags, runs):
    explained = runs.traced("none", *flags)[1].explain()
    if not explained.devices or any(not each.warm_up for each in explained.findings):
        return f"a healthy run was not called healthy:\n{explained}"
    return None


def same_result(fault, flags, runs):
    plain, traced = runs.output(fault), runs.traced(fault, *flags)[0]
    return None if plain == traced else f"it printed {traced!r}, and untraced {plain!r}"


def gpu_ns(root, function):
    return sum(node.gpu_ns for node in root.find(f"__main__:{function}"))


def backward_has_its_work(flags, runs):
    trace = runs.traced("none", *flags)[1]
    linked, plain = trace.tree(), trace.tree(link_threads=False)
    forward, backward = gpu_ns(linked, "forward"), gpu_ns(linked, "backward_pass")
    if not (0 < forward < backward < 3 * forward and gpu_ns(plain, "backward_pass") < forward / 2):
        return f"backward does not have one to three times forward's GPU time:\n{linked}"
    return None if linked.gpu_ns == plain.gpu_ns else "linking changed the total"


def launches_lie_in_their_ranges(flags, runs):
    [node] = runs.traced("batched", *flags)[1].tree().find("tiny_op")
    return (
        None if node.launches == node.calls else f"{node.launches} launches in {node.calls} calls"
    )


def cuda_sync_waits(flags, runs):
    printed, trace = runs.traced("queued", "--capture=manual", "--cuda-sync", *flags)
    if printed != "True" or any(note.kind == "cuda" for note in trace.notes):
        return f"the GPU was still at work after the region. Notes: {trace.notes}"
    if flags and (launches := trace.tree().find("multiply")[0].launches) < 200:
        return f"the trace has {launches} of at least 200 kernels"
    return None


def replays_have_their_work(flags, runs):
    root = runs.traced("graphs", *flags)[1].tree()
    launches = sum(node.launches for node in root.find("__main__:replay"))
    return (
        None if launches >= 20 and gpu_ns(root, "replay") else f"replays lack their work:\n{root}"
    )


def window_has_its_work(runs):
    trace = runs.traced("none", *TORCH, WINDOW)[1]
    root = trace.tree()
    [step] = root.find("__main__:train_step")
    if step.calls != 3 or not step.find("aten::addmm") or step.gpu_ns < 0.99 * root.gpu_ns:
        return f"three steps do not hold the operators and the GPU work:\n{root}"
    return None if step.gpu_ns else f"the window has no GPU work. Notes: {trace.notes}"


def asks_for_gpu_data(runs):
    kinds = [{note.kind for note in runs.traced("none", *flags)[1].notes} for flags in ((), TORCH)]
    is_right = ["no-gpu-data" in each for each in kinds] == [True, False]
    return None if is_right else f"the notes without and with --torch are {kinds}"


WITH_RECORDER = {
    "training gives the same loss": partial(same_result, "none", ()),
    "CUDA graphs give the same result": partial(same_result, "graphs", ()),
    "--cuda-sync leaves their capture alone": partial(same_result, "graphs", ("--cuda-sync",)),
    "--cuda-sync waits for the GPU": partial(cuda_sync_waits, ()),
    "input-wait is found without GPU data": partial(finds, "input-wait", ()),
}
WITH_TORCH = {
    "training gives the same loss with --torch": partial(same_result, "none", TORCH),
    "--torch gives a window its GPU work": window_has_its_work,
    "only a run without GPU data names --torch": asks_for_gpu_data,
    "a healthy run has no finding with --torch": partial(finds_nothing, TORCH),
    "backward has its work with --torch": partial(backward_has_its_work, TORCH),
    **{f"{kind} ranks first with --torch": partial(finds, kind, TORCH) for kind in PLANTED},
    "calls hold their launches with --torch": partial(launches_lie_in_their_ranges, TORCH),
    "--torch keeps a region's kernels": partial(cuda_sync_waits, TORCH),
    "CUDA graphs give the same result with --torch": partial(same_result, "graphs", TORCH),
    "graph replays have their GPU time with --torch": partial(replays_have_their_work, TORCH),
    "--torch lets the program hide the GPUs": partial(same_result, "hidden", TORCH),
}
WITH_NSYS = {
    "training gives the same loss under nsys": partial(same_result, "none", ("--nsys",)),
    "a healthy run has no finding": partial(finds_nothing, ("--nsys",)),
    "backward has the autograd thread's work": partial(backward_has_its_work, ("--nsys",)),
    **{f"{kind} ranks first": partial(finds, kind, ("--nsys",)) for kind in PLANTED},
    "live ranges hold their launches": partial(
        launches_lie_in_their_ranges, ("--nsys", "--delivery=live")
    ),
    "batched ranges hold their launches": partial(launches_lie_in_their_ranges, ("--nsys",)),
    "--cuda-sync keeps a region's kernels": partial(cuda_sync_waits, ("--nsys",)),
    "CUDA graphs give the same result under nsys": partial(same_result, "graphs", ("--nsys",)),
    "graph replays have their GPU time": partial(replays_have_their_work, ("--nsys",)),
}


def run_all(checks, runs):
    """Print a line for each check, and return how many failed."""
    failed = 0
    for name, check in checks.items():
        try:
            problem = check(runs)
        except Exception as error:  # One failure must not cost the others' time on the GPU.
            problem = repr(error)
        print(f"FAILED  {name}: {problem}" if problem else f"passed  {name}", flush=True)
        failed += bool(problem)
    return failed


def main():
    probe = subprocess.run([sys.executable, "-c", PROBE], capture_output=True, text=True)
    if probe.returncode:
        cause = probe.stderr.strip().rpartition("\n")[2]
        return f"gpu-check needs an NVIDIA GPU, and a Python whose PyTorch can use it. {cause}"
    folder = Path(tempfile.mkdtemp(prefix="nvtxauto-gpu-check-"))
    has_nsys = bool(find_nsys())
    checks = WITH_RECORDER | WITH_TORCH | (WITH_NSYS if has_nsys else {})
    failed = run_all(checks, Runs(folder))
    if not has_nsys:
        print(f"not run: {len(WITH_NSYS)} checks, because there is no nsys")
    print(f"{len(checks) - failed} of {len(checks)} passed. Traces and logs are in {folder}")
    return int(failed > 0)


if __name__ == "__main__":
    sys.exit(main())
