"""Tells whether PyTorch is capturing a CUDA graph, which a wait for the GPU would spoil.

The driver answers only for a stream that it is given, so the streams must come from PyTorch.
"""

from __future__ import annotations

from nvtxauto._base import system
from nvtxauto._native import _cuda

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

__builtins__ = system.UNPATCHED

_find: Callable[[str, str], Any] = system.module_global


def is_being_captured() -> bool:
    """On this thread's stream, or by any thread on the one that `torch.cuda.graph` chooses."""
    if _find("torch.cuda", "_initialized") is not True:
        return False
    on_this_thread = _find("torch._C", "_cuda_isCurrentStreamCapturing")
    if on_this_thread and on_this_thread():
        return True
    stream = getattr(_find("torch.cuda", "graph"), "default_capture_stream", None)
    handle = getattr(stream, "cuda_stream", None)
    # A stream of ROCm's means nothing to NVIDIA's driver.
    return type(handle) is int and not _find("torch.version", "hip") and _cuda.is_capturing(handle)
