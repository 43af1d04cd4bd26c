"""Writes an export so that a failure or Ctrl-C leaves the earlier file, or none."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import BinaryIO

from nvtxauto._base import system
from nvtxauto._base.errors import TraceError
from nvtxauto._base.system import terminal


@contextlib.contextmanager
def replacing(path: str) -> Iterator[BinaryIO]:
    """Yield a file that takes the place of `path` once the block has ended well.

    A pipe or a device, such as /dev/stdout, is written directly.
    """
    kind = system.kind_of(path)
    if kind == "folder" or path.endswith("/"):
        raise TraceError(f"cannot write {path}: it is a directory. Name a file.")
    special = kind == "other"
    if not special and (obstacle := system.obstacle_to_writing(path)):
        raise TraceError(f"cannot write {path}: {obstacle}.")
    target = system.real_path(path)
    draft = system.join(system.split(target)[0], f".nvtxauto-{system.random_word()[:12]}")
    try:
        with open(system.openable(path if special else draft), "wb") as file:
            yield file
        if not special:
            system.rename(draft, target)
    except OSError as error:
        if special and terminal.is_broken_pipe(error):
            raise
        remedy = "Choose a file in a folder that exists, is writable and has room"
        remedy = "Close it there" if error.errno == system.BUSY else remedy
        raise TraceError(f"cannot write {path}: {error.strerror}. {remedy}.") from None
    finally:
        system.succeeds(system.remove, draft)
