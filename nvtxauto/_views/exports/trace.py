"""A whole trace in the formats of other viewers."""

from __future__ import annotations

import json
import marshal
import operator
import os
import shutil
from collections import defaultdict
from functools import cache
from typing import BinaryIO

from nvtxauto._analysis import Progress, source
from nvtxauto._analysis.frames import split_name
from nvtxauto._analysis.reports import list_ranges
from nvtxauto._analysis.trace import Trace
from nvtxauto._base import VERSION
from nvtxauto._base.errors import TraceError, require
from nvtxauto._base.text import printable
from nvtxauto._native import _timeline

_SPEEDSCOPE_SCHEMA = "https://www.speedscope.app/file-format-schema.json"

# The entries of a pstats file.
Key = tuple[str, int, str]  # file, line, function
Counts = tuple[float, ...]  # calls, primitive calls, self seconds, total seconds

_NO_FILE = "~"
_ROOT: Key = (_NO_FILE, 0, "<trace>")
_ZERO = (0, 0, 0.0, 0.0)
_MARSHAL_VERSION = 4  # every Python 3 that is still in use reads it


def write_sqlite(path: str, file: BinaryIO, progress: Progress | None) -> None:
    """Write the SQLite form of a trace, so that it need not be converted or unpacked again."""
    from nvtxauto._storage.database import in_one_file

    with source.database_of(path, progress) as database, in_one_file(database) as whole:
        with open(whole, "rb") as converted:
            shutil.copyfileobj(converted, file)


def write_perfetto(trace: Trace, file: BinaryIO, progress: Progress | None) -> None:
    file.flush()
    _timeline.write_perfetto(trace._capsule, file.fileno(), _process_names(trace), progress)


def _process_names(trace: Trace) -> tuple[str, ...]:
    return tuple(name for _, name in trace._processes)


def write_speedscope(trace: Trace, file: BinaryIO, progress: Progress | None) -> None:
    """Write an evented profile for each thread and GPU stream."""
    file.write(f'{{"$schema":"{_SPEEDSCOPE_SCHEMA}","profiles":'.encode())
    file.flush()
    names, fullest = _timeline.write_speedscope_profiles(
        trace._capsule, file.fileno(), _process_names(trace), progress
    )
    if not names:
        raise TraceError(
            f"{trace.path} has no ranges, CUDA calls or GPU work here, and speedscope cannot open "
            "an empty profile. Widen the filters, or record again."
        )
    rest = {
        "shared": {"frames": [_speedscope_frame(trace, name) for name in names]},
        "name": printable(os.path.basename(trace.path)),
        "activeProfileIndex": fullest,
        "exporter": f"nvtxauto {VERSION}",
    }
    file.write(f",\n{json.dumps(rest, separators=(',', ':'))[1:]}\n".encode())


def _speedscope_frame(trace: Trace, name: str) -> dict[str, str | int]:
    function = trace._facts.functions.get(name)
    if function and function.file:
        is_line = "line" in function.flags
        title = f"{name}  {function.text}".rstrip() if is_line else function.qualname
        return {"name": title, "file": function.file, "line": function.line}
    return {"name": name}


def write_parquet(trace: Trace, file: BinaryIO, progress: Progress | None) -> None:
    """Write the ranges with their nesting, a batch at a time."""
    arrow = require("pyarrow", "Parquet", "pyarrow")
    parquet = require("pyarrow.parquet", "Parquet", "pyarrow")
    ranges = list_ranges(trace)
    batches = arrow.RecordBatchReader.from_stream(ranges)
    written = 0
    with parquet.ParquetWriter(file, batches.schema, compression="zstd") as writer:
        for batch in batches:
            writer.write_batch(batch)
            written += batch.num_rows
            if progress:
                progress("Writing", written, len(ranges))


def write_pstats(trace: Trace, file: BinaryIO, progress: Progress | None) -> None:
    """Write the push/pop ranges as cProfile writes its calls."""
    key_of = cache(lambda tag: _pstats_key(trace, *tag))
    functions: dict[Key, Counts] = {}
    callers: dict[Key, dict[Key, Counts]] = defaultdict(dict)
    graph = _timeline.call_graph(trace._capsule, progress)
    for is_sum, caller, callee, calls, primitive, self_ns, total_ns in graph:
        table = functions if is_sum else callers[key_of(callee)]
        key = key_of(callee) if is_sum else key_of(caller) if caller else _ROOT
        counts = calls, primitive, self_ns / 1e9, total_ns / 1e9
        table[key] = tuple(map(operator.add, table.get(key, _ZERO), counts))
    if not functions:
        raise TraceError(
            f"{trace.path} has no push/pop ranges here, and pstats holds nothing else. "
            "For CUDA calls, GPU work and start/end ranges, export to html or perfetto."
        )

    # snakeviz draws one root. Several outermost functions need a common caller to show at all.
    outermost = [table for table in callers.values() if _ROOT in table]
    if len(outermost) > 1:
        functions[_ROOT] = (1, 1, 0.0, sum(table[_ROOT][3] for table in outermost))
    else:
        del outermost[0][_ROOT]

    # A function's entry has its two counts in the opposite order to a caller's.
    stats = {
        key: (primitive, calls, own, total, callers[key])
        for key, (calls, primitive, own, total) in functions.items()
    }
    file.write(marshal.dumps(stats, _MARSHAL_VERSION))


def _pstats_key(trace: Trace, domain: str, name: str, automatic: bool) -> Key:
    file, line, function = "", 0, f"{domain}:{name}" if domain else name
    if automatic:
        file, line, function = split_name(name)
        if known := trace._facts.functions.get(name):
            file, line, function = known.file, known.line, known.text or function
    return printable(file) or _NO_FILE, line if file else 0, printable(function)
