"""Says which traces a folder stands for."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable

from nvtxauto._base import system
from nvtxauto._base.errors import refuse
from nvtxauto._base.text import printable
from nvtxauto._storage import compressed
from nvtxauto._storage import spool as spools

_FORMS = (".sqlite", ".sqlite3", ".db", ".nsys-rep", ".qdrep", ".qdstrm", ".json")
_ENDING = re.compile(
    "(?:{})(?:{}|\\.spool)?$".format(
        *("|".join(map(re.escape, each)) for each in (_FORMS, compressed.SUFFIXES))
    ),
    re.IGNORECASE,
)
_OUR_EXPORT = ".speedscope.json"


def stem_of(path: str) -> str:
    """Return what outputs are named after: `a` for `a.sqlite`, `a.json.gz` or the folder `a`."""
    path = path.rstrip("/")
    if os.path.basename(path) in (".", ".."):
        return system.plain_path(os.path.abspath(path))
    if is_folder_of_traces(path):
        return path
    if path.lower().endswith(compressed.SUFFIXES) and (ending := _ENDING.search(path)):
        return path[: ending.start()]
    return os.path.splitext(path)[0]


def is_folder_of_traces(path: str) -> bool:
    return system.kind_of(path) == "folder" and not spools.is_spool(path)


def expanded(
    paths: Iterable[str], on_folder: Callable[[str, list[str]], object] | None = None
) -> list[str]:
    """Return each trace once, with a folder's traces in its place."""
    files = []
    for path in paths:
        traces = traces_in(path) if is_folder_of_traces(path) else None
        if traces and on_folder:
            on_folder(path, traces)
        files += traces or [path]
    return list(dict.fromkeys(files))


def traces_in(folder: str) -> list[str]:
    """Return the traces directly in a folder, rank 2 before rank 10, or raise TraceError.

    A report and its export, or a file and its compressed copy, are one trace: the newer is taken.
    """
    forms: dict[str, list[tuple[int, str]]] = {}
    try:
        names = system.names_in(folder)
    except OSError as error:
        refuse(folder, str(error.strerror), "Check the path and its permissions")
    for name in names:
        path = system.plain_path(os.path.join(folder, name))
        is_hidden = name.startswith(".") or name.endswith(_OUR_EXPORT)
        if _ENDING.search(name) and not (is_hidden or is_folder_of_traces(path)):
            changed = os.stat(system.openable(path)).st_mtime_ns if system.kind_of(path) else 0
            forms.setdefault(_ENDING.sub("", name), []).append((changed, path))
    if not forms:
        remedy = f"Name a trace{printable(spools.example_inside(folder, *_FORMS, '.gz', '.spool'))}"
        refuse(folder, "it is a directory with no .sqlite, .nsys-rep or .json file in it", remedy)
    return [max(forms[stem])[1] for stem in sorted(forms, key=_by_numbers)]


def _by_numbers(name: str) -> list[str | int]:
    return [int(part) if at % 2 else part for at, part in enumerate(re.split("([0-9]+)", name))]
