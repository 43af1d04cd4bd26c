"""What a program says about a counter or a field: `CounterSemantics` and `numpy_dtype`.

These raise for what the `nvtx` package refuses too, with or without a tool.
"""

from __future__ import annotations

import warnings
from dataclasses import dataclass
from typing import Any

from nvtxauto._tracing import schemas
from nvtxauto._tracing.annotations import NvtxWarning
from nvtxauto._tracing.enums import (
    CounterInterpolation,
    CounterValueType,
    EntryKind,
    PayloadEntryType,
)

_NO_LIMIT, _SIGNED, _UNSIGNED, _FLOAT = range(4)  # from nvToolsExtSemanticsCounters.h


@dataclass(frozen=True)
class CounterSemantics:
    """How to read a counter's samples.

    `min` and `max` are both integers or both floats. A sample counts in units of
    `unit_scale_numerator / unit_scale_denominator` of `unit`, which is kept as bytes.
    """

    unit: str | bytes | None = None
    value_type: CounterValueType = CounterValueType.ABSOLUTE
    interpolation: CounterInterpolation = CounterInterpolation.POINT
    min: float | None = None
    max: float | None = None
    unit_scale_numerator: int = 1
    unit_scale_denominator: int = 1

    def __post_init__(self) -> None:
        _check("unit", self.unit, str, bytes, type(None))
        _check("value_type", self.value_type, CounterValueType)
        _check("interpolation", self.interpolation, CounterInterpolation)
        for name in "unit_scale_numerator", "unit_scale_denominator":
            _check(name, scale := getattr(self, name), int)
            if not 0 < scale < 2**64:
                raise ValueError(f"{name} is {scale}: give a number from 1 to 2**64 - 1")
        _check("min", self.min, int, float, type(None))
        _check("max", self.max, int, float, type(None))
        limits = [limit for limit in (self.min, self.max) if limit is not None]
        # Past `frozen`. `_limit_type` has the name under which the `nvtx` package reads it.
        object.__setattr__(self, "_limit_type", _type_of(limits) if limits else _NO_LIMIT)
        if self.unit is not None:
            object.__setattr__(self, "unit", schemas.encode(self.unit))


def _type_of(limits: list[float]) -> int:
    least, most = limits[0], limits[-1]
    if isinstance(least, float) != isinstance(most, float):
        raise ValueError(f"min is {least} and max is {most}: give two integers or two floats")
    if least > most:
        raise ValueError(f"min is {least}, which is more than max, {most}")
    if isinstance(least, float):
        return _FLOAT
    if least < -(2**63) or most >= (2**63 if least < 0 else 2**64):
        raise ValueError(f"the limits {limits} fit neither int64 nor uint64: give floats")
    return _SIGNED if least < 0 else _UNSIGNED


def _check(name: str, value: object, *types: type) -> None:
    if not isinstance(value, types):
        wanted = " or ".join(each.__name__.replace("NoneType", "None") for each in types)
        raise TypeError(f"{name} takes {wanted}, not {type(value).__name__}")


@dataclass(frozen=True)
class _Details:
    counter_semantics: CounterSemantics | None
    entry_kind: EntryKind | None
    entry_type: PayloadEntryType | None


def numpy_dtype(
    *args: Any,
    counter_semantics: CounterSemantics | None = None,
    entry_kind: EntryKind | None = None,
    entry_type: PayloadEntryType | None = None,
    **kwargs: Any,
) -> Any:
    """Return `numpy.dtype(*args, **kwargs)`, with details for a field of a counter or a payload."""
    try:
        numpy = schemas.numpy()
    except ImportError:
        raise RuntimeError("numpy_dtype() needs NumPy: pip install numpy") from None
    _check("entry_kind", entry_kind, EntryKind, type(None))
    _check("entry_type", entry_type, PayloadEntryType, type(None))
    dtype = numpy.dtype(*args, **kwargs)
    is_time = entry_kind not in (None, EntryKind.MESSAGE)
    if is_time and (dtype.kind not in "iu" or dtype.itemsize != 8):
        raise TypeError(f"{entry_kind} needs a 64-bit integer, not {dtype}")
    is_short = entry_type in (PayloadEntryType.CATEGORY, PayloadEntryType.COLOR_ARGB)
    if entry_type and dtype != (storage := numpy.dtype("uint32" if is_short else "uint64")):
        raise TypeError(f"{entry_type} needs {storage}, not {dtype}")
    if counter_semantics is None and entry_kind is None and entry_type is None:
        return dtype
    metadata = dict(dtype.metadata or {})
    if schemas.METADATA_KEY in metadata:
        warnings.warn("this dtype has NVTX details already, and keeps them", NvtxWarning, 2)
        return dtype
    metadata[schemas.METADATA_KEY] = _Details(counter_semantics, entry_kind, entry_type)
    return numpy.dtype(dtype, metadata=metadata)
