"""Stands in for a PyTorch with a GPU, as the package `torch`, and prints the calls that act.

Its profiler writes the file that PROFILE names, moved to now. FAULT names a call that fails.
"""

import gzip
import json
import os
import sys
import time
from types import ModuleType, SimpleNamespace

from nvtxauto._base import system

system.has_gpu = lambda: True


def _module(name, source="", **names):
    sys.modules[name] = module = ModuleType(name)
    vars(module).update(names)
    exec(source, vars(module))
    return module


def _act(name, result=None):
    def call(*arguments):
        print(name, flush=True)
        if os.environ.get("FAULT") == name:
            raise RuntimeError(f"{name} went wrong\nat length")
        return result

    return call


def _enable(*arguments):
    global _began
    _act("enable")()
    _began = time.time_ns()


def _save(path):
    _act("save")()
    events = []
    if "PROFILE" in os.environ:
        with gzip.open(os.environ["PROFILE"]) as file:
            events = [
                e for e in json.load(file)["traceEvents"] if e.get("cat") != "python_function"
            ]
    first = min((event["ts"] for event in events if event["ph"] == "X"), default=0)
    for event in events:
        event["ts"] = round(event.get("ts", first) - first, 3)
    with open(path, "w") as file:
        json.dump({"baseTimeNanoseconds": _began, "traceEvents": events}, file)


_module("torch.version", __version__="2.14.0+cu130")
_module(
    "torch._C",
    _cuda_getDeviceCount=lambda: 4 if cuda._initialized else _act("driver")(),
    _cuda_hasPrimaryContext=lambda device: device == 2,
    _cuda_isCurrentStreamCapturing=lambda: cuda.is_recording,
    _current_graph_task_id=lambda: -1,
)
_module(
    "torch._C._profiler",
    _ExperimentalConfig=dict,
    ProfilerConfig=lambda *arguments: None,
    ProfilerState=SimpleNamespace(KINETO=None),
)
_module(
    "torch._C._autograd",
    _supported_activities=_act("driver"),
    _prepare_profiler=_act("prepare"),
    _enable_profiler=_enable,
    _disable_profiler=_act("disable", SimpleNamespace(save=_save)),
    _profiler_enabled=bool,
    _clear_callbacks=_act("clear"),
)
_module(
    "torch.autograd.profiler", profile=type("profile", (), {}), _prepare_profiler=_act("theirs")
)
cuda = _module(
    "torch.cuda",
    "def is_available(): return True\ndef _lazy_init(): globals().update(_initialized=True)",
    synchronize=lambda device: _act("synchronize" if device == 2 else "woke another")(),
    _initialized=False,
    is_recording=False,
)
cuda.is_available()
