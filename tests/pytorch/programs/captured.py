"""Windows and regions for --torch, each in a situation of its own. It is killed in the last."""

import contextlib
import os
import signal
import sys
import threading
import time

from nvtxauto import region

with region("early"):
    import torch

MATRIX = torch.ones(2, 2, requires_grad=True)
ON_CPU = [torch.profiler.ProfilerActivity.CPU]


def multiply():
    return torch.mm(MATRIX, MATRIX)


def step():
    multiply()


def on_thread(function):
    thread = threading.Thread(target=function)
    thread.start()
    thread.join()


def report(name, profiler):
    print(
        "result",
        name,
        sorted({event.name for event in profiler.events()} & {"aten::mm", "aten::cos"}),
    )


def profile_itself():
    with torch.profiler.profile(activities=ON_CPU) as profiler:
        torch.cos(MATRIX)
    report("during", profiler)


class Rounded(torch.autograd.Function):
    @staticmethod
    def forward(context, tensor):
        return tensor.round()

    @staticmethod
    def backward(context, gradient):
        with region("backward"):
            multiply()
        return gradient


def interrupt_the_stop():
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    with contextlib.suppress(KeyboardInterrupt):
        with region("interrupted"):
            for _ in range(75):
                negate()
            multiply()
            signal.setitimer(signal.ITIMER_REAL, 0.02)
        time.sleep(60)


def negate():
    for _ in range(200):
        torch.neg(MATRIX)


def flood():
    """Go on for as long as the profiler does. The stop falls into a call of `negate`."""
    front = vars(torch.autograd.profiler)
    while front["_enable_profiler"] is not torch.autograd._enable_profiler:
        negate()


def main():
    modules = set(sys.modules)
    for _ in range(5):
        step()
    with region("empty"):
        pass
    print("result imported", set(sys.modules) - modules)

    with region("flood"):
        flood()
        multiply()
    Rounded.apply(MATRIX).sum().backward()

    crossing = region("crossing")
    crossing.__enter__()
    multiply()
    on_thread(lambda: crossing.__exit__(None, None, None))

    with region("during"):
        multiply()
        profile_itself()
        multiply()
    with region("beside"):
        multiply()
        on_thread(profile_itself)
    schedule = torch.profiler.schedule(wait=0, warmup=1, active=1, repeat=1)
    with torch.profiler.profile(activities=ON_CPU, schedule=schedule) as profiler:
        with region("warming"):
            torch.cos(MATRIX)
        profiler.step()
        with region("before"):
            multiply()
    report("before", profiler)

    interrupt_the_stop()

    with region("spread"):
        for _ in range(200):
            multiply()
            time.sleep(0.005)
    sys.stdout.flush()
    with region("killed"):
        multiply()
        if sys.argv[1:]:
            os.kill(os.getpid(), signal.SIGKILL)


main()
