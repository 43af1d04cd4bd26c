"""The names of `nvtx._lib.counters`."""

from nvtxauto._tracing.counters import (
    Counter,
    DummyCounter,
    ExtCounter,
    Float64Counter,
    Int64Counter,
    dummy_counter,
)
from nvtxauto._tracing.enums import CounterInterpolation, CounterNoValueReason, CounterValueType
from nvtxauto._tracing.semantics import CounterSemantics

__all__ = [
    "Counter",
    "CounterInterpolation",
    "CounterNoValueReason",
    "CounterSemantics",
    "CounterValueType",
    "DummyCounter",
    "ExtCounter",
    "Float64Counter",
    "Int64Counter",
    "dummy_counter",
]
