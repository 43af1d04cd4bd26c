"""The names of `nvtx._lib.profiler`."""

from nvtxauto._tracing.profile import Profile

__all__ = ["Profile"]
