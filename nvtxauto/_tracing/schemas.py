"""Describes NumPy dtypes as NVTX's schemas, in plain tuples that the C code registers with a tool.

A dtype that NVTX cannot describe raises TypeError. The byte order is taken to be the machine's.
"""

from __future__ import annotations

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, TypeAlias

    # flags, unit, the scale's numerator and denominator, the limits' type, and the bits of each
    Semantics: TypeAlias = tuple[int, bytes | None, int, int, int, int, int]
    # flags, type, name, array length or the index of the entry that has it, offset, semantics
    Entry: TypeAlias = tuple[int, "int | Schema", bytes | None, int, int, Semantics | None]
    # flags, size or 0 if that varies, entries
    Schema: TypeAlias = tuple[int, int, tuple[Entry, ...]]

# Where `numpy_dtype` leaves its details. The `nvtx` package's dtypes have the same, and work too.
METADATA_KEY = "nvidia_nvtx_payload_metadata"

# From nvToolsExtPayload.h.
INT64, FLOAT64 = 17, 44
_BYTE, _UINT64, _UTF32 = 32, 18, 78
_FIXED_SIZE, _LENGTH_INDEX, _TIMESTAMP, _COUNTER = 1 << 4, 3 << 4, 2 << 10, 4 << 12
_COUNTER_GROUP = 1 << 3
_NUMBERS = {
    ("b", 1): (12, b"bool"),
    ("i", 1): (11, b"int8"),
    ("u", 1): (12, b"uint8"),
    ("i", 2): (13, b"int16"),
    ("u", 2): (14, b"uint16"),
    ("i", 4): (15, b"int32"),
    ("u", 4): (16, b"uint32"),
    ("i", 8): (INT64, b"int64"),
    ("u", 8): (_UINT64, b"uint64"),
    ("f", 2): (42, b"float16"),
    ("f", 4): (43, b"float32"),
    ("f", 8): (FLOAT64, b"float64"),
}


def numpy() -> Any:
    return sys.modules.get("numpy") or __import__("numpy")


def encode(text: object) -> bytes:
    """Return a name as a tool gets it. A member of a str enum gives its value."""
    if isinstance(text, bytes):
        return bytes(text)
    return (text if isinstance(text, str) else str(text)).encode(errors="backslashreplace")


def of_array(dtype: Any) -> Schema:
    """Describe a 64-bit count, followed by that many items."""
    count = (0, _UINT64, b"size", 0, 0, None)
    return 0, 0, (count, (_LENGTH_INDEX, of_item(dtype), b"data", 0, 0, None))


def of_item(dtype: Any) -> Schema:
    entries: list[Entry] = []
    if dtype.subdtype:
        item = of_item(dtype.base)
        entries.append((_FIXED_SIZE, item, None, dtype.itemsize // dtype.base.itemsize, 0, None))
    elif dtype.names:
        for name, part, offset in fields(dtype):
            role, _, semantics = _details(part)
            entries.append((role, of_item(part), encode(name), 0, offset, semantics))
    else:
        entries.append(_scalar(dtype))
    return 0, dtype.itemsize, tuple(entries)


def of_group(dtype: Any) -> Schema:
    """Describe a structure whose fields are counters, apart from its timestamp."""
    entries = []
    for name, part, offset in fields(dtype):
        flags, kind, _, length, _, semantics = _scalar(part)
        flags |= 0 if flags & _TIMESTAMP else _COUNTER
        entries.append((flags, kind, encode(name), length, offset, semantics))
    return _COUNTER_GROUP, dtype.itemsize, tuple(entries)


def fields(dtype: Any) -> list[tuple[str, Any, int]]:
    return [(name, *dtype.fields[name][:2]) for name in dtype.names or ()]


def of_semantics(semantics: Any) -> Semantics | None:
    """Describe a CounterSemantics of either package."""
    if semantics is None:
        return None
    flags = semantics.value_type.value | semantics.interpolation.value
    flags |= (semantics.min is not None) << 2 | (semantics.max is not None) << 3
    scale = semantics.unit_scale_numerator, semantics.unit_scale_denominator
    limits = _bits(semantics.min), _bits(semantics.max)
    return flags, semantics.unit, *scale, semantics._limit_type, *limits


def _bits(limit: float | None) -> int:
    if not isinstance(limit, float):
        return limit or 0
    word = memoryview(bytearray(8))
    word.cast("d")[0] = limit
    return word.cast("Q")[0]


def _details(dtype: Any) -> tuple[int, int, Semantics | None]:
    """Return the role, the type and the semantics that `numpy_dtype` gave, each false if absent."""
    details = dtype.metadata and dtype.metadata.get(METADATA_KEY)
    if not details:
        return 0, 0, None
    role, kind = (getattr(each, "value", 0) for each in (details.entry_kind, details.entry_type))
    return role, kind, of_semantics(details.counter_semantics)


def _scalar(dtype: Any) -> Entry:
    role, special, semantics = _details(dtype)
    size = dtype.itemsize
    if dtype.kind == "U" and size:
        return role, _UTF32, b"str%d" % (size * 8), size // 4, 0, semantics
    if dtype.kind == "S" and size:
        return role | _FIXED_SIZE, _BYTE, b"bytes%d" % (size * 8), size, 0, semantics
    number = _NUMBERS.get((dtype.kind, size))
    if number is None:
        raise TypeError(f"NVTX has no type for {dtype}")
    return role, special or number[0], number[1], 0, 0, semantics
