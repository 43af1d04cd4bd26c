"""Manual annotations, with the interface of NVIDIA's `nvtx` package. They are written in C."""

from nvtxauto._tracing.annotations import (
    Domain,
    annotate,
    enabled,
    end_range,
    get_domain,
    mark,
    pop_range,
    push_range,
    start_range,
)

TYPE_CHECKING = False
if TYPE_CHECKING:
    from nvtxauto._lib import DummyDomain as DummyDomain
    from nvtxauto._lib import dummy_domain as dummy_domain
    from nvtxauto._tracing.semantics import numpy_dtype

# `range` is public too. It is not listed, so that a star import leaves the built-in alone.
__all__ = [
    "Domain",
    "annotate",
    "enabled",
    "end_range",
    "get_domain",
    "mark",
    "numpy_dtype",
    "pop_range",
    "push_range",
    "start_range",
]

range = annotate

# These load at their first use, since they need `enum` or `dataclasses`.
_HOMES = {
    "nvtxauto._lib": "DummyDomain EntryKind NvtxWarning PayloadEntryType dummy_domain",
    "nvtxauto._tracing.semantics": "CounterSemantics numpy_dtype",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        for module, names in _HOMES.items():
            if name in names.split():
                return getattr(__import__(module, fromlist=[name]), name)
        raise AttributeError(f"module 'nvtxauto.nvtx' has no attribute {name!r}")
