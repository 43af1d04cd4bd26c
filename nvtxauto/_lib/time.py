"""The names of `nvtx._lib.time`."""

from nvtxauto._tracing.enums import TimestampType

__all__ = ["TimestampType"]
