"""Tells what a process is for, and which rank it is."""

from __future__ import annotations

import sys

from nvtxauto._base import system

__builtins__ = system.UNPATCHED

MAIN = "main"
FORK = "fork"
FORK_SERVER = "fork server"
TRACKER = "resource tracker"
SPAWNED = "worker"
LOADER = "DataLoader worker"

# The most specific first: torchrun under srun sets RANK and inherits SLURM_PROCID.
_RANK_VARIABLES = (
    "RANK",
    "OMPI_COMM_WORLD_RANK",
    "PMIX_RANK",
    "PMI_RANK",
    "MV2_COMM_WORLD_RANK",
    "SLURM_PROCID",
)


def rank() -> int | None:
    for name in _RANK_VARIABLES:
        if (value := system.variable(name) or "").isdecimal():
            return int(value)
    return None


def of_interpreter() -> str:
    """Return the role of a new interpreter, from its command line."""
    kind, *arguments = sys.argv or [""]
    if kind not in ("-c", "-m"):
        return system.split(kind.rstrip("/"))[1] or "python"
    target = sys.orig_argv[-1 - len(arguments)]
    if "resource_tracker import main" in target:
        return TRACKER
    if "forkserver import main" in target:
        return FORK_SERVER
    if "--multiprocessing-fork" in arguments:
        return SPAWNED
    if kind == "-c":
        return "python -c"
    return target.partition("m")[2] if target.startswith("-") else target


def of_fork() -> str:
    """Return the role of a child that has just been forked, from the call that forked it."""
    frame = sys._getframe().f_back
    while frame and str(frame.f_globals.get("__name__")).startswith("nvtxauto."):
        frame = frame.f_back
    caller = frame and frame.f_globals.get("__name__")
    if frame and caller == "multiprocessing.popen_fork":
        return _of_worker(frame.f_locals.get("process_obj"))
    return SPAWNED if caller == "multiprocessing.forkserver" else FORK


def at_exit(role: str) -> str:
    """Return a better role, if there is one by now: a spawned worker learns its name late."""
    process = system.module_global("multiprocessing.process", "_current_process")
    return _of_worker(process) if role == SPAWNED else role


def _of_worker(process: object) -> str:
    fields = getattr(process, "__dict__", {})
    target = fields.get("_target")
    if type(target) is type(rank) and target.__module__ == "torch.utils.data._utils.worker":
        return LOADER
    name = fields.get("_name")
    return name if isinstance(name, str) and name != "MainProcess" else SPAWNED
