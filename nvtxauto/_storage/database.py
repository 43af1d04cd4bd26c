"""Opens traces with Python's sqlite3, for the few things that are not done for each row."""

from __future__ import annotations

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from urllib.parse import quote

from nvtxauto._base import system
from nvtxauto._base.errors import refuse


def address(path: str, *, writable: bool = False) -> str:
    """Return the URI that opens a trace without locks, which some cluster file systems refuse.

    Only a file that is still private may be written so. One that is read gets no files beside it,
    unless rows are still in its write-ahead log.
    """
    path = system.real_path(path)
    mode = "nolock=1" if writable else "mode=ro" if system.kind_of(f"{path}-wal") else "immutable=1"
    path = system.openable(path)
    host = "//" if path.startswith("/") else ""  # A drive would be taken for its name.
    return f"file:{host}{quote(system.encode(path))}?{mode}"


@contextmanager
def in_one_file(path: str) -> Iterator[str]:
    """Yield the path of a database, or of a copy that has the rows of its write-ahead log too."""
    if not system.kind_of(f"{path}-wal"):
        yield path
        return
    folder = system.temporary_folder()
    whole = f"{folder}/whole.sqlite"
    try:
        with (
            closing(sqlite3.connect(address(path), uri=True)) as database,
            closing(sqlite3.connect(system.openable(whole))) as copy,
        ):
            database.backup(copy)
            copy.execute("PRAGMA journal_mode = DELETE")
        yield whole
    except sqlite3.Error as error:
        remedy = (
            "Close the program that writes it, "
            f"or set {system.TEMPORARY_VARIABLE} to a folder that has room"
        )
        refuse(path, f"it cannot be copied with its -wal file: {error}", remedy)
    finally:
        system.remove_tree(folder)


def first_value(path: str, query: str) -> object:
    """None if there is no row, or no such table or database."""
    try:
        with closing(sqlite3.connect(address(path), uri=True)) as database:
            database.text_factory = lambda text: text.decode(errors="surrogateescape")
            row = database.execute(query).fetchone()
    except (sqlite3.Error, UnicodeDecodeError):  # Its message may quote a damaged schema.
        return None
    return row[0] if row else None
