"""Packs arrays into NVTX's binary payloads, each with a schema that describes it to the tool.

The C code calls `pack`, and leaves the payload out if that raises.
"""

from __future__ import annotations

import sys

from nvtxauto._tracing import schemas

_of_numbers: dict[object, schemas.Schema] = {}  # the schemas of the commonest arrays, by dtype


def pack(value: object) -> tuple[schemas.Schema, bytes] | None:
    """Return the payload's schema and bytes, or None for an empty one."""
    array = schemas.numpy().asarray(value)
    dtype = array.dtype
    if not array.nbytes:
        return None
    if not dtype.isnative:
        array = array.astype(dtype.newbyteorder("="))
    if not array.ndim:
        return schemas.of_item(dtype), array.tobytes()
    schema = None if dtype.metadata else _of_numbers.get(dtype)
    if schema is None:
        schema = schemas.of_array(dtype)
        if dtype.kind in "biuf" and not dtype.metadata:  # dtypes are equal whatever that holds
            _of_numbers[dtype] = schema
    return schema, array.size.to_bytes(8, sys.byteorder) + array.tobytes()
