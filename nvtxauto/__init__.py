"""An NVTX range for every Python call, and call trees from the trace.

The names in `__all__` are the public interface, with those of Flyte's plugin. Each is imported at
its first use, so that a traced program loads no report code.

PYTEST_DONT_REWRITE: pytest would warn when a package with a plugin is imported before it starts.
"""

from __future__ import annotations

from nvtxauto._base import VERSION as _VERSION

__version__ = _VERSION

TYPE_CHECKING = False
if TYPE_CHECKING:
    from nvtxauto._base.errors import Error, OptionError, TraceError
    from nvtxauto._plugins.flyte import DEFAULT_REPORTS as DEFAULT_REPORTS
    from nvtxauto._plugins.flyte import capture_report_file as capture_report_file
    from nvtxauto._plugins.flyte import nsys_available as nsys_available
    from nvtxauto._plugins.flyte import session_name as session_name
    from nvtxauto._plugins.flyte import under_nsys as under_nsys
    from nvtxauto._results import Node, Table, Trace, load
    from nvtxauto._results.comparing import diff, merge
    from nvtxauto._results.region import RegionResult
    from nvtxauto._tracing.counters import Counter as Counter
    from nvtxauto._tracing.counters import ExtCounter, Float64Counter, Int64Counter
    from nvtxauto._tracing.enums import (
        BatchOrdering,
        CounterInterpolation,
        CounterNoValueReason,
        CounterValueType,
        EntryKind,
        EventKind,
        PayloadEntryType,
        PredefinedScope,
        TimestampType,
    )
    from nvtxauto._tracing.nsys_profile import nsys_profile
    from nvtxauto._tracing.profile import Profile
    from nvtxauto._tracing.regions import region
    from nvtxauto._tracing.semantics import CounterSemantics, numpy_dtype
    from nvtxauto.nvtx import (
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
    from nvtxauto.nvtx import range as range

# `range` and `Counter` are public too. They are not listed, so that a star import leaves the
# built-in and the class of `collections` alone.
__all__ = [
    "BatchOrdering",
    "CounterInterpolation",
    "CounterNoValueReason",
    "CounterSemantics",
    "CounterValueType",
    "Domain",
    "EntryKind",
    "Error",
    "EventKind",
    "ExtCounter",
    "Float64Counter",
    "Int64Counter",
    "Node",
    "OptionError",
    "PayloadEntryType",
    "PredefinedScope",
    "Profile",
    "RegionResult",
    "Table",
    "TimestampType",
    "Trace",
    "TraceError",
    "annotate",
    "diff",
    "enabled",
    "end_range",
    "get_domain",
    "load",
    "mark",
    "merge",
    "nsys_profile",
    "numpy_dtype",
    "pop_range",
    "push_range",
    "region",
    "start_range",
]

_HOMES = {
    "_results": "Node Table Trace load",
    "_results.comparing": "diff merge",
    "_results.region": "RegionResult",
    "_base.errors": "Error OptionError TraceError",
    "_plugins.flyte": "DEFAULT_REPORTS capture_report_file nsys_available session_name under_nsys",
    "_plugins.notebook": "load_ipython_extension",
    "_tracing.counters": "Counter ExtCounter Float64Counter Int64Counter",
    "_tracing.enums": "BatchOrdering CounterInterpolation CounterNoValueReason CounterValueType "
    "EntryKind EventKind PayloadEntryType PredefinedScope TimestampType",
    "_tracing.semantics": "CounterSemantics numpy_dtype",
    "_tracing.profile": "Profile",
    "_tracing.nsys_profile": "nsys_profile",
    "_tracing.regions": "region",
    "nvtx": "Domain annotate enabled end_range get_domain mark pop_range push_range range "
    "start_range",
}
_SUBMODULES = ("_lib", "colors", "nsys", "nvtx")

if not TYPE_CHECKING:
    # The first use may come after a program has patched the built-ins or cleared `sys.modules`.
    __builtins__ = dict(__builtins__)

    def _module(name: str) -> object:
        found = globals().get(name.partition(".")[0])
        for part in name.split(".")[1:]:
            found = getattr(found, part, None)
        return found or __import__(f"nvtxauto.{name}", fromlist=["__name__"])

    def __getattr__(name: str) -> object:
        if name in _SUBMODULES:
            return _module(name)
        for module, names in _HOMES.items():
            if name in names.split():
                globals()[name] = value = getattr(_module(module), name)
                return value
        raise AttributeError(f"module 'nvtxauto' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return [*__all__, "__version__", "Counter", "colors", "nsys", "nvtx", "range"]
