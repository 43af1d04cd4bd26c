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

# Those that give a rank, each with the one for the job's size. The most specific come first:
# torchrun under srun sets RANK and inherits SLURM_PROCID.
_RANK_VARIABLES = {
    "RANK": "WORLD_SIZE",
    "OMPI_COMM_WORLD_RANK": "OMPI_COMM_WORLD_SIZE",
    "PMIX_RANK": "OMPI_COMM_WORLD_SIZE",
    "PMI_RANK": "PMI_SIZE",
    "MV2_COMM_WORLD_RANK": "MV2_COMM_WORLD_SIZE",
    "SLURM_PROCID": "SLURM_NTASKS",
}
_LIGHTNING_VARIABLES = ("NODE_RANK", "LOCAL_RANK")
_SIZE_VARIABLES = ("LOCAL_WORLD_SIZE", *_RANK_VARIABLES.values())
# Tells children a rank that the other variables do not. It holds while those stay as they are.
_INHERITED = "NVTXAUTO_RANK"
_LAUNCHERS = ("torch.multiprocessing.spawn", "torch.distributed.elastic.multiprocessing.api")


class Rank:
    """This process's rank, as far as it is known. The methods say whether that has changed."""

    def __init__(self) -> None:
        names = (*_RANK_VARIABLES, *_LIGHTNING_VARIABLES, *_SIZE_VARIABLES)
        self._numbers = {name: _number(system.variable(name)) for name in names}
        self._has_group = False
        self.number, self.job_size = self._from_variables()
        *inherited, condition = (system.variable(_INHERITED) or "").split(":")
        if len(inherited) == 2 and condition == self._condition():
            self.number, self.job_size = _number(inherited[0]), _number(inherited[1]) or 0

    def spans_hosts(self) -> bool:
        return 0 < (self._numbers["LOCAL_WORLD_SIZE"] or 0) < self.job_size

    def follow_fork(self) -> None:
        self._has_group = False  # The child keeps the rank, unless it gives itself another.

    def take_variable(self, name: str, value: str) -> bool:
        if name not in self._numbers:
            return False
        self._numbers[name] = _number(value)
        is_news = name in _RANK_VARIABLES or self._is_like_lightning()
        is_news |= name in _SIZE_VARIABLES and self.number == self._from_variables()[0]
        if is_news and not self._has_group:
            return self._become(*self._from_variables())
        return self._become(self.number, self.job_size)

    def take_group(self, number: int) -> bool:
        """`init_process_group` has made the default group. One of a single process says nothing."""
        world = system.module_global("torch.distributed.distributed_c10d", "_world")
        size = vars(world)["_default_pg"].size() if number >= 0 else 0
        self._has_group |= size > 1
        return size > 1 and self._become(number, size)

    def take_child(self) -> bool:
        """A process that starts ranks is none itself, although Slurm has given it a number."""
        if self.number is None or self._has_group or self._numbers["LOCAL_RANK"] is not None:
            return False
        frame = sys._getframe().f_back
        while frame and frame.f_globals.get("__name__") not in _LAUNCHERS:
            frame = frame.f_back
        # A launcher's workers run their function in `_wrap`.
        return frame is not None and frame.f_code.co_name != "_wrap" and self._become(None, 0)

    def _become(self, number: int | None, job_size: int) -> bool:
        is_plain = number == self._from_variables()[0]
        inherited = None if is_plain else f"{number}:{job_size}:{self._condition()}"
        if inherited != system.variable(_INHERITED):
            system.set_variable(_INHERITED, inherited)
        before, self.number, self.job_size = (self.number, self.job_size), number, job_size
        return before != (number, job_size)

    def _condition(self) -> str:
        return ",".join(f"{self._numbers[n]}" for n in (*_RANK_VARIABLES, *_LIGHTNING_VARIABLES))

    def _is_like_lightning(self) -> bool:
        return None not in [self._numbers[name] for name in _LIGHTNING_VARIABLES]

    def _from_variables(self) -> tuple[int | None, int]:
        numbers = self._numbers
        given = [(numbers[name], numbers[size] or 0) for name, size in _RANK_VARIABLES.items()]
        first = next((pair for pair in given if pair[0] is not None), (None, 0))
        if numbers["RANK"] is not None or not self._is_like_lightning():
            return first
        node, local = (numbers[name] or 0 for name in _LIGHTNING_VARIABLES)
        size, per_node = numbers["WORLD_SIZE"] or 0, numbers["LOCAL_WORLD_SIZE"] or 0
        if node == 0 or per_node:
            return node * per_node + local, size
        # Lightning does not say how many ranks a node has. A scheduler may have started them all.
        return first if first[1] == size else (None, size)


def _number(text: str | None) -> int | None:
    return int(text) if text and text.isdecimal() and len(text) < 19 else None


def of_interpreter() -> str:
    """Return the role of a new interpreter, from its command line."""
    kind, *arguments = sys.argv or [""]
    if kind not in ("-c", "-m"):
        return system.split(system.plain_path(kind).rstrip("/"))[1] or "python"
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
    if type(target) is type(of_fork) and target.__module__ == "torch.utils.data._utils.worker":
        return LOADER
    name = fields.get("_name")
    return name if isinstance(name, str) and name != "MainProcess" else SPAWNED
