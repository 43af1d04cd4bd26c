"""The names of manual annotations. They are written in C, and work once this has been imported."""

from nvtxauto._base import tool
from nvtxauto._native import _hook
from nvtxauto._native._hook import *  # noqa: F403

_hook.name_helpers(
    ("nvtxauto._tracing.decorators", "decorate"),
    ("nvtxauto._tracing.payloads", "pack"),
    ("nvtxauto._tracing.colors", "find"),
    ("nvtxauto._tracing.counters", "get_counter"),
    ("nvtxauto._base.system", "is_from_signal_handler"),
)
tool.ask_driver(_hook.attach_outside)
if tool.outside_tool():
    _hook.attach_outside()
