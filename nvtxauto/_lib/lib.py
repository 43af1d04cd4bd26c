"""The names of `nvtx._lib.lib`."""

from nvtxauto._tracing.annotations import (
    Domain,
    DomainHandle,
    EventAttributes,
    NvtxWarning,
    RegisteredString,
    get_domain,
)
from nvtxauto._tracing.counters import DummyCounter, check_dtype, dummy_counter
from nvtxauto._tracing.enums import (
    BatchOrdering,
    EntryKind,
    EventKind,
    PayloadEntryType,
    PredefinedScope,
)

__all__ = [
    "BatchOrdering",
    "Domain",
    "DomainHandle",
    "DummyDomain",
    "EntryKind",
    "EventAttributes",
    "EventKind",
    "NvtxWarning",
    "PayloadEntryType",
    "PredefinedScope",
    "RegisteredString",
    "dummy_domain",
    "end_range",
    "initialize",
    "mark",
    "pop_range",
    "push_range",
    "start_range",
]


class DummyDomain:
    """A domain that records nothing. `get_domain` never gives one, since a tool may yet come."""

    def _ignore(self, *args: object, **kwargs: object) -> None:
        pass

    get_registered_string = get_category_id = _ignore
    get_event_attributes = set_event_attributes = _ignore
    mark = push_range = pop_range = end_range = _ignore

    def start_range(self, *args: object, **kwargs: object) -> int:
        return 0

    def get_counter(self, name: object, dtype: object, **details: object) -> DummyCounter:
        check_dtype(dtype)
        return dummy_counter

    def get_timestamp(self) -> int:
        return 0


dummy_domain = dummy_counter.domain = DummyDomain()


def initialize() -> None:
    """Do nothing: NVTX is initialised once there is a tool."""


def mark(attributes: EventAttributes, domain: DomainHandle) -> None:
    get_domain(domain).mark(attributes)


def push_range(attributes: EventAttributes, domain: DomainHandle) -> None:
    get_domain(domain).push_range(attributes)


def pop_range(domain: DomainHandle) -> None:
    get_domain(domain).pop_range()


def start_range(attributes: EventAttributes, domain: DomainHandle) -> tuple[int, DomainHandle]:
    return get_domain(domain).start_range(attributes), domain


def end_range(range_id: int, domain: DomainHandle) -> None:
    get_domain(domain).end_range(range_id)
