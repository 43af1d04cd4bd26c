"""Decorates a Flyte task so that it stays one, and has its container started under nsys.

A task is changed through its fields alone, since `override` and pickling keep nothing else.
"""

from __future__ import annotations

import copy
import shlex
from collections.abc import Callable
from typing import Any

from nvtxauto._base import processes
from nvtxauto._base.errors import OptionError

WHY_NO_NSYS = "NVTXAUTO_WHY_NO_NSYS"  # set in a container whose task could not start under nsys


def decorated(task: Any, decorator: Callable[[Any], object]) -> Any:
    """Return a copy of `task` with its function decorated. It takes the task's place."""
    if not hasattr(task, "func") or type(task).__module__.startswith("flyte.sandbox"):
        raise OptionError(
            f"{task.name} is a {type(task).__name__}, which runs no Python function in this "
            "interpreter: decorate a task that @env.task has made"
        )
    twin = copy.copy(task)
    twin.func, twin.parent_env = decorator(task.func), task.parent_env
    # `flyte deploy` sends the tasks that the environment has, not those that the module has.
    environment = task.parent_env and task.parent_env()
    if environment and environment.tasks.get(task.name) is task:
        environment.tasks[task.name] = twin
    return twin


def prepare_for_cluster(task: Any, nsys_arguments: list[str], quiet: bool) -> None:
    """Give the task a report, and have Flyte's runtime restart it under `nvtxauto exec --nsys`."""
    task.report = True
    if task.reusable:
        return  # The container is the environment's, and serves other tasks too.
    words = ["nvtxauto", "exec", "--no-config", "--nsys", "--capture=manual", *["-q"] * quiet]
    words += [f"--nsys-arg={argument}" for argument in nsys_arguments]
    variables = {"_F_EXEC_WRAPPER": shlex.join(processes.optional_launcher(words, WHY_NO_NSYS))}
    if task.task_type == "clustered-task":
        variables["_F_EXEC_WRAPPER_CLUSTERED"] = "1"  # Flyte then wraps rank 0, and no other.
    task.env_vars = {**(task.env_vars or {}), **variables}
