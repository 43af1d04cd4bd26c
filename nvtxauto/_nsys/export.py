"""Turns a .nsys-rep into SQLite."""

from __future__ import annotations

import atexit
import os

from nvtxauto._base import system
from nvtxauto._base.errors import Error, TraceError
from nvtxauto._base.notes import Note
from nvtxauto._base.text import command_line
from nvtxauto._nsys import command, find
from nvtxauto._storage.database import first_value

MAGIC = b"NVIDIA Tegra Profiler Report"


def is_report(path: str) -> bool:
    """Say whether a file is an Nsight Systems report, whatever its name."""
    try:
        with open(path, "rb") as file:
            return file.read(len(MAGIC)) == MAGIC
    except OSError:
        return False


def export_report(path: str, shown: str) -> str:
    """Return the path of a report's SQLite export, making it if need be.

    The export is kept beside the report. Where that name is taken by another file or cannot be
    written, it is a temporary file that lasts as long as the process. `shown` is the user's name
    for the report.
    """
    target = path.removesuffix(".nsys-rep") + ".sqlite"
    if _is_export_of(target, path):
        return target
    nsys = find.find_nsys()
    if nsys is None:
        raise TraceError(
            f"cannot read {shown}: only nsys can open an Nsight Systems report, and none was "
            f"found. Run `nsys export --type sqlite {command_line(shown)}` where nsys is installed "
            f"and open the .sqlite file. Or: {find.REMEDY}."
        )
    if os.path.lexists(target) or not system.is_writable(system.split(target)[0] or "."):
        folder = system.temporary_folder()
        atexit.register(_remove, folder, os.getpid())
        target = f"{folder}/{system.split(target)[1]}"
    export(nsys, path, target)
    return target


def export(nsys: str, report: str, target: str) -> None:
    """Export `report` to `target`, which appears whole or not at all."""
    folder = f"{os.path.dirname(os.path.abspath(target))}/.export-{system.random_word()}"
    partial = f"{folder}/partial"
    try:
        os.mkdir(folder)
        command.call(nsys, "export", "-t", "sqlite", "-o", partial, os.path.abspath(report))
        os.replace(partial, target)
    except OSError as error:
        raise TraceError(f"cannot write {target}: {error.strerror}") from None
    except Error as error:
        raise TraceError(
            f"cannot export {report}: {str(error).rstrip('.')}. The report may be cut off, or "
            f"newer than {nsys}: set NVTXAUTO_NSYS to the nsys that recorded it."
        ) from None
    finally:
        system.remove_tree(folder)


def export_capture(nsys: str, report: str, target: str) -> list[Note]:
    """Export a capture of ours, which should have NVTX events. Returns a note if it has none."""
    export(nsys, report, target)
    if first_value(target, "SELECT 1 FROM NVTX_EVENTS WHERE eventType IN (34, 59, 60)"):
        return []
    text = (
        "nsys collected no NVTX events. Check that the command starts a Python that has "
        "nvtxauto, and any domain filter given to nsys. If those are right, run it again: an "
        "nsys of another version that shares its TMPDIR deletes a session's events"
    )
    return [Note("no-ranges", "", text)]


def _is_export_of(export: str, report: str) -> bool:
    try:
        if os.path.getmtime(export) < os.path.getmtime(report):
            return False
    except OSError:
        return False
    query = "SELECT value FROM META_DATA_EXPORT WHERE name = 'EXPORT_PARAM_INPUT_FILE'"
    return first_value(export, query) == os.path.basename(report)


def _remove(folder: str, owner: int) -> None:
    if os.getpid() == owner:
        system.remove_tree(folder)
