"""Counters: what `Domain.get_counter` makes. Their samples are sent by `Sampler`, in C."""

from __future__ import annotations

import warnings
from array import array

from nvtxauto._tracing import schemas
from nvtxauto._tracing.annotations import Domain, NvtxWarning, Sampler, get_domain

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_TOOL_PROVIDED = 1  # of TimestampType

_counters: dict[tuple[object, ...], Counter] = {}


class Counter(Sampler):
    """A value that changes over time. `Domain.get_counter` makes one, with or without a tool."""

    __slots__ = ("description", "domain", "dtype", "name", "scope", "semantics", "time_domain")

    domain: Domain
    name: str | bytes
    dtype: Any
    description: str | bytes | None
    scope: object
    semantics: object
    time_domain: int

    def __new__(cls, *args: object, **kwargs: object) -> Counter:
        raise TypeError("make a counter with nvtxauto.get_domain(...).get_counter(name, dtype)")

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name!r} of {self.domain!r}>"

    def __reduce__(self) -> tuple[object, ...]:
        details = self.description, self.scope, self.semantics, self.time_domain
        return get_counter, (self.domain, self.name, self.dtype, *details)

    def _pack_batch(self, values: Any, timestamps: Any) -> tuple[bytes, bytes]:
        (data, count), (times, stamps) = _pack(values, self.dtype), _pack(timestamps, int)
        if count != stamps:
            raise ValueError(f"a batch has {count} values and {stamps} timestamps")
        return data, times


class Int64Counter(Counter):
    """A counter of signed 64-bit integers."""

    __slots__ = ()


class Float64Counter(Counter):
    """A counter of floats."""

    __slots__ = ()


class ExtCounter(Counter):
    """A counter of any other NumPy dtype. A structured one makes a group of counters."""

    __slots__ = ()

    def _pack_sample(self, value: object) -> bytes:
        data, count = _convert(value, self.dtype)
        if count != 1:
            raise ValueError(f"sample() takes one {self.dtype}, a group as a tuple, not {count}")
        return data


class DummyCounter:
    """A counter that records nothing. Only `DummyDomain` gives one, since a tool may yet come."""

    domain: object = None
    name = dtype = description = scope = semantics = time_domain = None

    def _ignore(self, *args: object, **kwargs: object) -> None:
        pass

    sample = sample_no_value = batch_submit = _ignore


dummy_counter = DummyCounter()


def get_counter(
    domain: Domain,
    name: Any,
    dtype: Any,
    description: Any,
    scope: Any,
    semantics: Any,
    time_domain: Any,
) -> Counter:
    dtype = check_dtype(dtype)
    if semantics is not None and not hasattr(semantics, "_limit_type"):
        _warn(f"the counter {name!r} has no semantics: give a CounterSemantics")
        semantics = None
    clock = _TOOL_PROVIDED if time_domain is None else getattr(time_domain, "value", time_domain)
    if not isinstance(clock, int):
        _warn(f"the counter {name!r} has the tool's clock: give a TimestampType as time_domain")
        clock = _TOOL_PROVIDED
    try:
        kind, schema = _describe(dtype)
    except (TypeError, AttributeError) as error:
        _warn(f"the counter {name!r} records nothing: {error}")
        kind, schema = ExtCounter, 0
    place = 0 if scope is None else getattr(scope, "value", None)
    definition = (
        domain.handle,
        schemas.encode(name),
        None if description is None else schemas.encode(description),
        schema,
        place if isinstance(place, int) else schemas.encode(scope),
        schemas.of_semantics(semantics),
        clock,
    )
    counter = _counters.get(definition)
    if counter is None:
        fresh = Sampler.__new__(kind, *definition)
        fresh.domain, fresh.name, fresh.dtype = get_domain(domain.handle), name, dtype
        fresh.description, fresh.scope, fresh.semantics = description, scope, semantics
        fresh.time_domain = clock
        counter = _counters.setdefault(definition, fresh)
        counter._introduce()
    return counter


def check_dtype(dtype: Any) -> Any:
    """Return `int` or `float`, which need no NumPy, or else a NumPy dtype that is flat."""
    if dtype is int or dtype is float:
        return dtype
    try:
        dtype = schemas.numpy().dtype(dtype)
    except ImportError:
        raise RuntimeError("only counters of int or float work without NumPy: install it") from None
    except TypeError as error:
        raise TypeError(f"a counter's dtype is int, float or a NumPy dtype: {error}") from None
    if dtype.subdtype and dtype.base.names:
        raise TypeError("a counter cannot be a fixed-size array of a structured dtype: flatten it")
    for name, part, _ in schemas.fields(dtype):
        if part.subdtype:
            raise TypeError(f"array fields are not supported in a counter: split up {name!r}")
        if part.names:
            raise TypeError(f"Nested counter groups are not supported: flatten {name!r}")
    return int if dtype == "int64" else float if dtype == "float64" else dtype


def _describe(dtype: Any) -> tuple[type[Counter], object]:
    if dtype is int:
        return Int64Counter, schemas.INT64
    if dtype is float:
        return Float64Counter, schemas.FLOAT64
    return ExtCounter, schemas.of_group(dtype) if dtype.names else schemas.of_item(dtype)


def _warn(text: str) -> None:
    warnings.warn(text, NvtxWarning, 3)


def _pack(values: Any, dtype: Any) -> tuple[bytes, int]:
    """Return the bytes of any iterable's items, and how many they are."""
    if hasattr(values, "__array__"):
        return _convert(values, schemas.numpy().dtype(dtype))
    if dtype is not int and dtype is not float:
        return _convert(list(values), dtype)
    numbers = array("q" if dtype is int else "d", map(dtype, values))
    return numbers.tobytes(), len(numbers)


def _convert(values: object, dtype: Any) -> tuple[bytes, int]:
    data = schemas.numpy().asarray(values, dtype.base.newbyteorder("=")).tobytes()
    count, rest = divmod(len(data), dtype.itemsize)
    if rest:
        raise ValueError(f"each value must have the shape {dtype.shape}")
    return data, count
