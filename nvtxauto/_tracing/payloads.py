"""Packs arrays into NVTX's binary payloads, each with a schema that describes it to the tool.

The C code calls `pack`, and leaves the payload out if that raises.
"""

from __future__ import annotations

import sys

from nvtxauto._tracing import schemas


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
    return schemas.of_array(dtype), array.size.to_bytes(8, sys.byteorder) + array.tobytes()
