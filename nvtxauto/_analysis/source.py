"""Finds the SQLite file behind what the user named, and says what is wrong with one that is not."""

from __future__ import annotations

import errno
import os
import re
import stat
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import chain

from nvtxauto._analysis import Progress
from nvtxauto._base import system
from nvtxauto._base.errors import UPGRADE, TraceError, refuse
from nvtxauto._base.text import command_line, printable

Scratch = Callable[[], str]  # makes a folder that lasts while the trace is read

_AGAIN = "Copy it again, or export it again with: nsys export --type sqlite REPORT.nsys-rep"
_EXPECTED = "Give a trace of nvtxauto or torch.profiler, an nsys SQLite export, or a .nsys-rep"
# By the kind of the reader's refusal.
REMEDIES = {
    "format": _EXPECTED,
    "damage": _AGAIN,
    "nesting": "Try --per-domain, or leave some out with --exclude-name or --exclude-domain",
    "nvprof": "No tool converts that to Nsight Systems' format, so record it again. "
    "`nsys nvprof COMMAND` takes nvprof's flags, and writes a .nsys-rep",
}
_SQLITE_MAGIC = b"SQLite format 3\0"
_HEADER_SIZE = 512
_APPLICATION_ID, _APPLICATION_ID_AT, _FORMAT_VERSION = b"NVTA", slice(68, 72), 1
_ARCHIVES = {b"\x28\xb5\x2f\xfd": "unzstd", b"PK\x03\x04": "unzip", b"7z\xbc\xaf": "7z x"}
_STREAM_MAGIC = b"U3w[END]"  # of a .qdstrm


@contextmanager
def database_of(path: str, progress: Progress | None, with_counters: bool = True) -> Iterator[str]:
    """Yield the path of the SQLite form of a trace, whichever form it has.

    Without `with_counters`, a folder's traces are joined without theirs, which is faster.
    """
    with ExitStack() as cleanup:

        def scratch() -> str:
            folder = system.temporary_folder()
            cleanup.callback(system.remove_tree, folder)
            return folder

        yield _database_of(path, scratch, progress, with_counters)


def _database_of(
    path: str, scratch: Scratch, progress: Progress | None, with_counters: bool
) -> str:
    if system.kind_of(path) != "folder":
        return _database_of_file(path, path, scratch, progress)
    from nvtxauto._storage import spool as spools

    if not spools.is_spool(path):
        return _database_of_ranks(path, scratch, progress, with_counters)
    database = f"{scratch()}/trace.sqlite"
    spools.convert([path], database, remove=False, progress=progress)
    return database


def _database_of_ranks(
    folder: str, scratch: Scratch, progress: Progress | None, with_counters: bool
) -> str:
    from nvtxauto._analysis.folders import traces_in
    from nvtxauto._analysis.notes import left_out
    from nvtxauto._storage import ranks
    from nvtxauto._storage import spool as spools

    files, databases, errors = traces_in(folder), {}, {}
    if len(files) == 1:
        return _database_of(files[0], scratch, progress, with_counters)
    for file in files:
        try:
            databases[file] = _database_of(file, scratch, progress, with_counters)
        except TraceError as error:
            errors[file] = error
    joined = f"{scratch()}/trace.sqlite"
    errors |= ranks.join(databases, joined, progress, with_counters)
    if len(errors) == len(files):
        raise TraceError(
            f"none of the {len(files)} traces could be read. The first: {errors[files[0]]}"
        )
    spools.add_notes(joined, [left_out(*failure) for failure in errors.items()])
    return joined


def _database_of_file(path: str, shown: str, scratch: Scratch, progress: Progress | None) -> str:
    """`shown` is the user's name for the file."""
    header, size = _read_header(path)
    if header.startswith(_SQLITE_MAGIC):
        _check_database(shown, header, size)
        return system.real_path(path)

    from nvtxauto._nsys import export
    from nvtxauto._storage import compressed

    if compressed.is_compressed(header):
        return _database_of_file(_unpack(path, scratch(), progress), shown, scratch, progress)
    if header.startswith(export.MAGIC):
        if progress:
            progress("Exporting with nsys", 0, 0)
        exported = export.export_report(path, shown)
        return _database_of_file(exported, shown, scratch, progress)
    _refuse_unless_trace(shown, header)
    from nvtxauto._storage import torch_trace

    database = f"{scratch()}/trace.sqlite"
    torch_trace.convert(path, database, progress, shown)
    return database


def _unpack(path: str, scratch: str, progress: Progress | None) -> str:
    from nvtxauto._nsys import export
    from nvtxauto._storage import compressed

    pieces = compressed.pieces_of(path, progress)
    first = next(pieces, b"")
    _refuse_unless_trace(path, first)
    # nsys goes by the suffix.
    target = f"{scratch}/unpacked{'.nsys-rep' * first.startswith(export.MAGIC)}"
    try:
        with open(target, "wb") as file:
            file.writelines(chain([first], pieces))
    except OSError as error:
        cause = f"it cannot be unpacked into {os.path.dirname(scratch)}: {error.strerror}"
        refuse(path, cause, f"Set {system.TEMPORARY_VARIABLE} to a folder that has room")
    return target


def is_ours(database: str) -> bool:
    """Whether nvtxauto wrote it, and not nsys."""
    return _read_header(database)[0][_APPLICATION_ID_AT] == _APPLICATION_ID


def looks_like_trace(path: str) -> bool:
    """Whether a file begins as a database, a report of nsys or PyTorch's JSON does."""
    from nvtxauto._nsys import export
    from nvtxauto._storage import compressed

    header, _ = _read_header(path)
    if compressed.is_compressed(header):
        with suppress(TraceError):
            header = next(compressed.pieces_of(path, None), b"")[:_HEADER_SIZE]
    is_pytorchs = re.search(rb'"(schemaVersion|deviceProperties|traceEvents)"', header)
    return header.startswith((_SQLITE_MAGIC, export.MAGIC, _STREAM_MAGIC)) or bool(is_pytorchs)


def _read_header(path: str) -> tuple[bytes, int]:
    try:
        status = os.stat(system.openable(path))
        if not stat.S_ISREG(status.st_mode):
            refuse(path, "it is not a regular file", "Save the trace to a file, and name that")
        with open(system.openable(path), "rb", buffering=0) as file:
            return file.read(_HEADER_SIZE), status.st_size
    except FileNotFoundError:
        spool = f"{path}.spool"
        remedy = "Check the path"
        if system.kind_of(spool) == "folder":
            remedy = f"Its run has not finished, or was killed: name {printable(spool)} instead"
        refuse(path, "there is no such file", remedy)
    except OSError as error:
        if error.errno == errno.EINVAL:  # as for a `*` that matched nothing, where no name has one
            refuse(path, "there is no such file", "Check the path")
        refuse(path, str(error.strerror), "Check the path and its permissions")
    except ValueError:
        refuse(path, "that is not a valid file name", "Check the path")


def _check_database(shown: str, header: bytes, size: int) -> None:
    def number(offset: int, length: int = 4) -> int:
        return int.from_bytes(header[offset : offset + length], "big")

    page_size = 65536 if number(16, 2) == 1 else number(16, 2)
    # The page count in the header holds only while these two counters agree.
    expected = max(512, page_size * (number(28) if number(24) == number(92) else 1))
    if size < expected:
        refuse(shown, f"it is cut off after {size:,} of {expected:,} bytes", _AGAIN)
    if header[_APPLICATION_ID_AT] == _APPLICATION_ID and number(60) > _FORMAT_VERSION:
        cause = f"a newer nvtxauto wrote it, in format {number(60)}"
        refuse(shown, cause, UPGRADE)


def _refuse_unless_trace(path: str, header: bytes) -> None:
    from nvtxauto._nsys import export
    from nvtxauto._storage import compressed, torch_trace

    if header.startswith((_SQLITE_MAGIC, export.MAGIC)) or torch_trace.is_json(header):
        return
    if not header:
        refuse(path, "it is empty", "The run or the export did not finish: make it again")
    if _SQLITE_MAGIC.startswith(header):
        refuse(path, f"it is cut off after {len(header)} bytes", _AGAIN)
    if header.startswith(b"version https://git-lfs"):
        refuse(path, "it is a Git LFS pointer", "Fetch the file with: git lfs pull")
    if header.startswith(_STREAM_MAGIC) or ".qdstrm" in os.path.basename(path):
        remedy = (
            "Make a .nsys-rep of it with the QdstrmImporter in the host folder of the same nsys: "
            + printable(command_line("QdstrmImporter", "-i", path))
        )
        refuse(path, "it is a .qdstrm, which nsys leaves when it lacks its importer", remedy)
    if header.startswith((b"\xff\xfe", b"\xfe\xff")):
        remedy = "Windows PowerShell's > writes that. Use the original, or write it again with -o"
        refuse(path, "it was saved as UTF-16 text", remedy)
    if header[257:262] == b"ustar":
        refuse(path, "it is a tar archive", "Unpack it with tar, and name the trace or the folder")
    if compressed.is_compressed(header):
        refuse(path, "it is compressed twice", "Unpack it once first")
    for magic, tool in _ARCHIVES.items():
        if header.startswith(magic):
            refuse(path, "only gzip, xz and bzip2 open as they are", f"Unpack it with {tool} first")
    refuse(path, "it is neither a SQLite database, JSON nor an Nsight Systems report", _EXPECTED)
