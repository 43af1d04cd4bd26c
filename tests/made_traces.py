"""Writes traces in nsys's export schema: by hand, or at random from a seed."""

import contextlib
import itertools
import random
import sqlite3

PUSH_POP, START_END, MARK, DOMAIN, CATEGORY, THREAD_NAME = 59, 60, 34, 75, 33, 39
_GPU = "start, end, deviceId, contextId, greenContextId, streamId, correlationId, globalPid"
SHAPE = "gridX gridY gridZ blockX blockY blockZ registersPerThread".split()
SHAPE += ["staticSharedMemory", "dynamicSharedMemory"]
TABLES = {
    "NVTX_EVENTS": "start, end, eventType, rangeId, category, color, text, globalTid, "
    "endGlobalTid, textId, domainId, uint64Value, int64Value, doubleValue",
    "StringIds": "id, value",
    "TARGET_INFO_SESSION_START_TIME": "utcEpochNs",
    "META_DATA_EXPORT": "name, value",
    "ANALYSIS_DETAILS": "globalVid, duration, startTime, stopTime",
    "ENUM_CUDA_MEMCPY_OPER": "id, name, label",
    "ENUM_CUDA_MEM_KIND": "id, name, label",
    "TARGET_INFO_GPU": "vmId, id, name",
    "TARGET_INFO_CUDA_DEVICE": "gpuId, cudaId, pid",
    "ThreadNames": "nameId, priority, globalTid",
    "CUPTI_ACTIVITY_KIND_RUNTIME": "start, end, eventClass, globalTid, correlationId, nameId, "
    "returnValue",
    "CUPTI_ACTIVITY_KIND_KERNEL": ", ".join(
        [_GPU, "demangledName, shortName, mangledName", *SHAPE]
    ),
    "CUPTI_ACTIVITY_KIND_MEMCPY": f"{_GPU}, bytes, copyKind, srcKind, dstKind",
    "CUPTI_ACTIVITY_KIND_MEMSET": f"{_GPU}, value, bytes, memKind",
    "CUPTI_ACTIVITY_KIND_GRAPH_TRACE": f"{_GPU}, graphId",
    "GENERIC_EVENT_SOURCES": "sourceId, nameId",
    "GENERIC_EVENT_TYPES": "typeId, sourceId, nameId",
    "GENERIC_EVENT_TYPE_FIELDS": "typeId, fieldIdx, fieldNameId, size, type",
    "GENERIC_EVENTS": "genericEventId, timestamp, typeId, globalTid",
    "GENERIC_EVENT_DATA": "genericEventId, fieldIdx, intVal, uintVal, floatVal, doubleVal",
}
_TYPES = {"text": "TEXT", "value": "TEXT", "name": "TEXT", "label": "TEXT", "doubleValue": "REAL"}
_TYPES |= {"floatVal": "REAL", "doubleVal": "REAL"}


def global_id(pid=1, tid=0):
    return 1 << 48 | pid << 24 | tid


class Made:
    """The rows of a trace. A table without rows is left out, as nsys leaves it out."""

    def __init__(self):
        self.rows = {table: [] for table in TABLES}
        self._strings = {}

    def string(self, text):
        return self._strings.setdefault(text, len(self._strings))

    def add(self, table, **row):
        self.rows[table if table in TABLES else f"CUPTI_ACTIVITY_KIND_{table}"].append(row)
        return self

    def event(self, name, start, end=None, kind=PUSH_POP, pid=1, tid=1, domain=0, **more):
        row = {"start": start, "end": end, "eventType": kind, "text": name, "domainId": domain}
        return self.add("NVTX_EVENTS", globalTid=global_id(pid, tid), **row, **more)

    def fact(self, text, time=0, pid=1):
        self.event("nvtxauto", 0, kind=DOMAIN, domain=99, pid=pid)
        return self.event(text, time, kind=MARK, domain=99, pid=pid)

    def call(self, name, start, end, correlation, pid=1, tid=1, **more):
        row = {"start": start, "end": end, "correlationId": correlation, "eventClass": 0}
        row |= {"returnValue": 0, **more}
        return self.add("RUNTIME", globalTid=global_id(pid, tid), nameId=self.string(name), **row)

    def work(self, table, start, end, correlation, pid=1, **more):
        row = {"start": start, "end": end, "correlationId": correlation, "deviceId": 0}
        row |= {"contextId": 1, "streamId": 7, **more}
        return self.add(table, globalPid=global_id(pid), **row)

    def kernel(self, name, start, end, correlation, pid=1, mangled=None, **more):
        return self.work(
            *("KERNEL", start, end, correlation, pid),
            demangledName=self.string(name),
            shortName=self.string(name.partition("<")[0]),
            mangledName=mangled and self.string(mangled),
            **dict.fromkeys(SHAPE, 1) | more,
        )

    def counter(self, name, samples, pid=1, fields=None, source="GenericCounters"):
        """Add a counter or a group of `fields`. Each sample is a time and a value for each."""
        origin = {"sourceId": self.string(source), "nameId": self.string(source)}
        if origin not in self.rows["GENERIC_EVENT_SOURCES"]:
            self.add("GENERIC_EVENT_SOURCES", **origin)
        kind = {"typeId": global_id(0, len(self.rows["GENERIC_EVENT_TYPES"]))}
        self.add("GENERIC_EVENT_TYPES", **kind, **origin | {"nameId": self.string(name)})
        for index, field in enumerate(fields or [name]):
            row = {"fieldIdx": index, "fieldNameId": self.string(field)}
            self.add("GENERIC_EVENT_TYPE_FIELDS", **kind, **row)
        for time, *values in samples:
            event = {"genericEventId": len(self.rows["GENERIC_EVENTS"]) + 1}
            self.add("GENERIC_EVENTS", **event, **kind, timestamp=time, globalTid=global_id(pid, 1))
            for index, value in enumerate(values):
                column = "intVal" if isinstance(value, int) else "doubleVal"
                self.add("GENERIC_EVENT_DATA", **event, fieldIdx=index, **{column: value})
        return self

    def save(self, path):
        self.rows["StringIds"] = [{"id": id, "value": text} for text, id in self._strings.items()]
        with contextlib.closing(sqlite3.connect(path)) as database, database:
            database.execute("PRAGMA synchronous = OFF")
            for table, rows in self.rows.items():
                if rows or table == "StringIds":
                    columns = TABLES[table].split(", ")
                    typed = ", ".join(f"{name} {_TYPES.get(name, 'INTEGER')}" for name in columns)
                    database.execute(f"CREATE TABLE {table} ({typed})")
                    values = ([row.get(name) for name in columns] for row in rows)
                    marks = ",".join("?" * len(columns))
                    database.executemany(f"INSERT INTO {table} VALUES ({marks})", values)
        return path


def random_trace(seed, size=120, equal_starts=True, like_real=False):
    """Several processes and threads with all kinds of ranges and of GPU work, in shuffled rows.

    Times are drawn from a wide span, so the ties that nsys breaks by no rule do not occur.
    `like_real` gives each process a main thread, and no range both a text and a registered one.
    """
    draw = random.Random(seed)
    made = Made()
    for pid in draw.sample(range(10, 5000), 3):
        for domain in 1, 2:  # The third is never named.
            made.event(
                draw.choice(["lib", "app", "io"]) + str(domain), -9, None, DOMAIN, pid, 1, domain
            )
        correlations = itertools.count(1)
        for tid in [pid] * like_real + draw.sample(range(1, 9000), draw.randint(1, 3)):
            spans = _add_ranges(made, draw, pid, tid, size, equal_starts)
            _add_calls(made, draw, pid, tid, spans, correlations)
        made.kernel("orphan<int>", 5, draw.randint(6, 9000), 10**6, pid)
        made.event("last", 10**9 + 77, None, MARK, pid)
    for row in made.rows["NVTX_EVENTS"] if like_real else ():
        row["text"] = None if "textId" in row else row["text"]
    return _complete(made, draw)


def tied_trace(seed, size=400, names=12):
    """Short times and few names, so that many rows have the same start, or the same total."""
    draw, made = random.Random(seed), Made()
    for id in range(size):
        pid, tid, start = draw.choice([9, 10]), draw.choice([9, 10]), draw.randrange(40) * 100
        end, name = start + draw.randint(1, 2), f"cuda{draw.randrange(5 * names)}"
        made.call(name + draw.choice(["", "_v7000"]), start, end, id, pid, tid)
        for _ in range(draw.choice([0, 0, 0, 1, 2])):  # The same call again.
            made.call(draw.choice([name, "again"]), start, start + draw.randint(1, 2), id, pid, tid)
        for _ in range(draw.choice([0, 1, 1, 3])):
            begin = start + draw.randrange(4)
            where = (begin, begin + draw.randrange(3), draw.choice([id] * 9 + [None]), pid)
            made.kernel(draw.choice("[BZak") + str(draw.randrange(names)), *where)
    made.add("RUNTIME", start=100, end=101, nameId=made.string("threadless"))
    for id in range(4):
        made.work("MEMCPY", 100, 101, None, bytes=500 * id, copyKind=id % 3)
        made.work("MEMSET", 100, 100 + id % 2, None, bytes=62500)
    return _complete(made, draw)


def _complete(made, draw):
    """Shuffle the rows, and add all that only describes threads, devices and work."""
    for rows in made.rows.values():
        draw.shuffle(rows)
    for id, label in enumerate(["Unknown", "Host-to-Device", "Device-to-Host"]):
        made.add("ENUM_CUDA_MEMCPY_OPER", id=id, name=f"KIND_{id}", label=label)
    for id, label in enumerate(["Pageable", "Pinned", "Device"]):
        made.add("ENUM_CUDA_MEM_KIND", id=id, name=f"KIND_{id}", label=label)
    made.add("TARGET_INFO_GPU", id=1, name="Second, GPU").add("TARGET_INFO_GPU", id=0, name="First")
    calls = made.rows["CUPTI_ACTIVITY_KIND_RUNTIME"]
    for thread in sorted({call["globalTid"] for call in calls if "globalTid" in call})[1:]:
        name = made.string(f"thread {thread % 7}")
        made.add("ThreadNames", nameId=name, priority=draw.choice([10, 20, None]), globalTid=thread)
    for call in calls:
        call["returnValue"] = draw.choice([0, 600, -1, 2**32 - 1, None])
    for table in "KERNEL", "MEMCPY", "MEMSET":
        for row in made.rows[f"CUPTI_ACTIVITY_KIND_{table}"]:
            choices = {
                "deviceId": [0, 0, 1, 10],
                "contextId": [1, 2, 0],
                "streamId": [row["streamId"], row["streamId"], 0],
                "greenContextId": [None, 0, 3],
                "gridX": [2, 9999, 10000, 0],
                "blockZ": [1, 32],
                "registersPerThread": [16, 255, 0],
                "staticSharedMemory": range(0, 200000, 500),
                "dynamicSharedMemory": [0, 49152],
                **dict.fromkeys(["srcKind", "dstKind", "memKind"], (0, 1, 2, 99, None)),
            }
            row.update({column: draw.choice(values) for column, values in choices.items()})
    return made


def _add_ranges(made, draw, pid, tid, size, equal_starts):
    def add(start, end, kind, **more):
        name = draw.choice(["step", "load", "a, b", "forward", "caf\u00e9", "x" * 120, ""])
        if draw.random() < 0.5:
            name, more["textId"] = draw.choice([None, "ignored"]), made.string(name)
        made.event(name, start, end, kind, pid, tid, draw.randrange(4), **more)

    def span():
        return sorted(draw.sample(range(-(10**6), 10**9), 2))

    spans, gaps = [], [span()]
    while gaps and len(spans) < size:
        low, high = gaps.pop(0)
        if high - low > 2000:
            start, end = sorted(draw.sample(range(low + 1, high), 2))
            # Some share a bound with their parent or their neighbour.
            sharing = [(start, high), (low if equal_starts else start, end)]
            start, end = draw.choice([(start, end), (start, end), *sharing])
            spans.append((start, end))
            add(start, end, draw.choice([PUSH_POP] * 9 + [70]))
            gaps += [(low, start), (start, end), (end, high)]
    for _ in range(4):
        add(*span(), PUSH_POP)  # These overlap others without nesting.
        add(*span(), draw.choice([START_END, START_END, 71]))
        add(*sorted(draw.sample(range(*max(spans[-9:], key=lambda s: s[1] - s[0])), 2)), START_END)
    add(*span(), START_END, endGlobalTid=global_id(pid, tid + 1))
    if draw.random() < 0.4:
        add(draw.randrange(-(10**7), -(10**6)), None, PUSH_POP)
        add(draw.randrange(-(10**8), -(10**7)), None, START_END)
    return spans


def _add_calls(made, draw, pid, tid, spans, correlations):
    for low, high in draw.choices(spans, k=len(spans)):
        start = draw.randint(low, high)
        end, correlation = start + draw.randint(1, 3000), next(correlations)
        kind = draw.choice(["kernel"] * 5 + ["copy", "copy", "set", "nodes", "graph", "sync"])
        name = f"cuda_{kind}" + draw.choice(["", "_v7000", "_v2", "_v10000"])
        made.call(name, start, end, correlation, pid, tid)
        if draw.random() < 0.1:
            made.call(f"cuda_{kind}", start - 1, end + 1, correlation, pid, tid)
        for _ in range(draw.randint(2, 5) if kind == "nodes" else 1):
            begin = end + draw.randint(1, 10**6)
            where = (begin, begin + draw.randint(1, 10**5), correlation, pid)
            size = draw.choice([draw.randint(1, 10**8), draw.randint(1, 99) * 500])
            if kind in ("kernel", "nodes"):
                name = draw.choice(["gemm<float>", "gemm<half, 2>", "relu<int>", "scan"])
                made.kernel(name, *where, mangled=draw.choice([None, f"_Z{len(name)}"]))
            elif kind == "copy":
                made.work("MEMCPY", *where, bytes=size, copyKind=draw.randint(1, 2))
            elif kind == "set":
                made.work("MEMSET", *where, bytes=size)
            elif kind == "graph":
                made.work("GRAPH_TRACE", *where, graphId=1)
