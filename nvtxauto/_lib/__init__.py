"""What programs import from `nvtx._lib`."""

from nvtxauto._lib import counters, time
from nvtxauto._lib.lib import (
    BatchOrdering,
    Domain,
    DummyDomain,
    EntryKind,
    EventAttributes,
    EventKind,
    NvtxWarning,
    PayloadEntryType,
    PredefinedScope,
    RegisteredString,
    dummy_domain,
    end_range,
    mark,
    pop_range,
    push_range,
    start_range,
)

__all__ = [
    "BatchOrdering",
    "Domain",
    "DummyDomain",
    "EntryKind",
    "EventAttributes",
    "EventKind",
    "NvtxWarning",
    "PayloadEntryType",
    "PredefinedScope",
    "RegisteredString",
    "counters",
    "dummy_domain",
    "end_range",
    "mark",
    "pop_range",
    "push_range",
    "start_range",
    "time",
]
