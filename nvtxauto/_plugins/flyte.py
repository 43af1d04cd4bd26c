"""The lesser names of `flyteplugins.nsight`, so that its programs need only another import."""

from __future__ import annotations

import contextvars
from typing import Any

from nvtxauto._analysis.reports import REGION_REPORTS
from nvtxauto._base import system, tool
from nvtxauto._base.errors import Error
from nvtxauto._nsys.find import find_nsys
from nvtxauto._tracing.captures import off_loop
from nvtxauto._tracing.flyte_report import attach

DEFAULT_REPORTS = REGION_REPORTS


def nsys_available() -> bool:
    """Tell whether `--nsys` would find an nsys."""
    try:
        return find_nsys() is not None
    except Error:
        return False


def under_nsys() -> bool:
    """Tell whether this process's NVTX ranges go to nsys."""
    return tool.is_nsys(tool.outside_tool())


def session_name() -> str:
    """Return the id of this process's nsys session, which `--session` takes, or ""."""
    return system.variable("NSYS_PROFILING_SESSION_ID") or ""


async def capture_report_file(report_path: str) -> Any:
    """Upload a file as an output of the running Flyte task, and return its `flyte.io.File`."""
    context = contextvars.copy_context()
    return await off_loop(lambda: context.run(attach, report_path))
