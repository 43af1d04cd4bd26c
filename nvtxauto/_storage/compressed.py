"""Unpacks a trace that was compressed with gzip, xz or bzip2."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from importlib import import_module

from nvtxauto._base import system, text
from nvtxauto._base.errors import refuse

# The module of the standard library that reads a file which begins so.
_MODULES = {b"\x1f\x8b": "gzip", b"\xfd7zXZ\0": "lzma", b"BZh": "bz2"}
SUFFIXES = (".gz", ".xz", ".bz2")
# Real traces grow some tens of times. A file that grows far more would only fill the disk.
_MOST_GROWTH, _ALWAYS_ALLOWED, _MOST_BYTES = 200, 500 * 10**6, 64 * 10**9
_PIECE = 1 << 20
_BY_HAND = "Unpack it yourself, and name the result"


def is_compressed(header: bytes) -> bool:
    return header.startswith(tuple(_MODULES))


def pieces_of(path: str, progress: Callable[[str, int, int], object] | None) -> Iterator[bytes]:
    """Yield the content of a compressed file, or raise TraceError."""
    with open(system.openable(path), "rb") as file:
        size, header = os.fstat(file.fileno()).st_size, file.peek()
        module = next(name for magic, name in _MODULES.items() if header.startswith(magic))
        limit = min(max(_MOST_GROWTH * size, _ALWAYS_ALLOWED), _MOST_BYTES)
        try:
            content = import_module(module).open(file)
        except ImportError:
            refuse(path, f"it is compressed, and this Python lacks the module {module}", _BY_HAND)
        with content:
            while piece := _read(path, content.read):
                if content.tell() > limit:
                    cause = f"it unpacks to more than {text.size(limit)}, the limit for its size"
                    refuse(path, cause, _BY_HAND)
                yield piece
                if progress:
                    progress("Unpacking", file.tell(), size)


def _read(path: str, read: Callable[[int], bytes]) -> bytes:
    try:
        return read(_PIECE)
    except EOFError:
        refuse(path, "it is cut off before the end of its compressed data", "Copy it again")
    except Exception as error:  # Each module has errors of its own.
        refuse(
            path, f"it cannot be unpacked ({str(error) or type(error).__name__})", "Copy it again"
        )
