"""The same programs give the same events with NVIDIA's nvtx and with nvtxauto."""

import enum
import importlib
import inspect
import json
import sqlite3
import sys
from contextlib import closing

import pytest

import nvtxauto
from support import WINDOWS, find_nsys, python, run, under_nsys, write

theirs = pytest.importorskip("nvtx")

PROGRAM = """
    import contextlib, enum, importlib, pickle, sys, threading

    nvtx = importlib.import_module(sys.argv[1])
    lib = importlib.import_module(sys.argv[1] + "._lib")

    @nvtx.annotate(color="green", domain="lib", category="io", payload=7)
    def load(fail):
        nvtx.mark("in load")
        if fail:
            raise KeyError

    class Model:
        @nvtx.annotate("forward")
        def forward(self, depth):
            return depth and self.forward(depth - 1)

    class Library(nvtx.annotate):
        def __init__(self, message):
            super().__init__(message, domain="lib", color="rapids")

    class Phase(str, enum.Enum):
        TRAIN = "train"

    @contextlib.contextmanager
    def helper(name):
        with nvtx.annotate(name):
            yield

    with nvtx.annotate("outer", 0xFF123456, None, 5, 2.5) as entered:
        assert isinstance(entered, nvtx.annotate)
        load(False)
        with contextlib.suppress(KeyError):
            load(True)
        Model().forward(2)
        with nvtx.annotate(), nvtx.annotate(b"bytes"), nvtx.annotate("caf\\u00e9 \\u4e16"):
            with Library("subclass"), helper("helper"), nvtx.annotate(Phase.TRAIN):
                pass
        with contextlib.ExitStack() as stack:
            stack.enter_context(nvtx.annotate("stacked"))
            with pickle.loads(pickle.dumps(nvtx.annotate("pickled", "red", "lib", "net", -1))):
                pass
    for color in "blue green yellow purple rapids cyan red white darkgreen orange".split():
        nvtx.mark(color, color)

    nvtx.push_range("a", domain="one")
    nvtx.push_range("b", "red", "two", "io", 2**63 - 1)
    nvtx.pop_range("one")
    nvtx.mark("between")
    nvtx.pop_range(domain="two")
    nvtx.pop_range()

    first, second = nvtx.start_range("first"), nvtx.start_range("second", domain="lib", category=1)
    assert type(first) is tuple and type(first[0]) is int and second[1].name == "lib"
    thread = threading.Thread(target=nvtx.end_range, args=[first])
    thread.start()
    thread.join()
    nvtx.end_range(second)
    nvtx.end_range(None)

    domain = nvtx.get_domain("lib")
    assert domain is nvtx.get_domain("lib") and domain.name == "lib" and domain.handle.enabled()
    assert [domain.get_category_id(name) for name in ("io", "net", "disk")] == [1, 2, 3]
    assert domain.categories == {"io": 1, "net": 2, "disk": 3}
    registered = domain.get_registered_string("registered")
    assert registered is domain.get_registered_string("registered")
    assert (registered.string, registered.domain) == ("registered", domain.handle)
    attributes = domain.get_event_attributes("reused", "cyan", "disk", 1)
    assert (attributes.message.string, attributes.color) == ("reused", "cyan")
    assert (attributes.category, attributes.payload) == (3, 1)
    domain.push_range(attributes)
    domain.mark(attributes, message="changed", payload=None)
    domain.mark(attributes)
    attributes.message, attributes.color, attributes.category = registered, None, None
    domain.mark(attributes)
    domain.set_event_attributes(attributes, category="net", payload=0.5)
    domain.end_range(domain.start_range(attributes))
    domain.push_range(message="keywords", color="white")
    domain.pop_range()
    domain.pop_range()
    nvtx.Domain("direct").mark()

    low = lib.EventAttributes(domain, lib.RegisteredString(domain.handle, "low"), "red", 2, 9)
    lib.push_range(low, domain.handle)
    lib.mark(low, domain.handle)
    lib.end_range(*lib.start_range(low, domain.handle))
    lib.pop_range(domain.handle)

    counted = nvtx.annotate("counted")
    for step in 1, 2:
        counted.attributes.payload = step
        with counted:
            pass
"""

ARRAYS = """
    import importlib, sys
    import numpy as np

    nvtx = importlib.import_module(sys.argv[1])
    record = np.dtype([("id", "i4"), ("loss", "f8"), ("tag", "U4"), ("shape", "u2", (3,))])
    for payload in (
        [1, 2, 3], (0.5, 1.5), range(4), b"raw", np.arange(6, dtype="f4").reshape(2, 3).T,
        np.array(7, dtype="u1"), np.array(["ab", "c"]),
        np.array([(1, 0.25, "x", (1, 2, 3))], record),
    ):
        nvtx.mark("array", domain="lib", payload=payload)

    growing = [1]

    @nvtx.annotate(payload=growing)
    def step():
        growing.append(len(growing) + 1)

    step()
    step()
    domain = nvtx.get_domain()
    attributes = domain.get_event_attributes("kept", payload=growing)
    growing.clear()
    domain.mark(attributes)
"""

COUNTERS = """
    import importlib, sys, time
    import numpy as np

    nvtx = importlib.import_module(sys.argv[1])
    domain, Semantics = nvtx.get_domain("lib"), nvtx.CounterSemantics

    def now(count):
        return [domain.get_timestamp() for _ in range(count)]

    domain.get_counter("never sampled", int)
    loss = domain.get_counter("loss", float, description="a step", semantics=Semantics(min=0.5))
    queue = domain.get_counter(b"queue", "int64", scope="io/0", semantics=Semantics("items"))
    assert queue is domain.get_counter(b"queue", int, scope="io/0", semantics=Semantics(b"items"))
    assert (type(loss), type(queue)) == (nvtx.Float64Counter, nvtx.Int64Counter)
    assert (loss.name, loss.description, loss.time_domain) == ("loss", "a step", 1)
    assert loss.domain is domain and np.dtype(loss.dtype) == "f8"
    for step in range(3):
        with nvtx.annotate("step", payload=step):
            loss.sample(1 / (step + 1))
            queue.sample(value=step - 1)
    for value in True, np.int32(5), 2**63 - 1, 2.75:
        loss.sample(value)
        queue.sample(value)
    for reason in nvtx.CounterNoValueReason:
        domain.get_counter("gaps", int).sample_no_value(reason)
    loss.batch_submit([7, 8.5], now(2))
    queue.batch_submit(np.arange(6)[::2], timestamps=np.array(now(3)))
    queue.batch_submit([], [])

    delta, linear = nvtx.CounterValueType.DELTA, nvtx.CounterInterpolation.LINEAR
    sent = Semantics("B", delta, linear, -5, 5, 1, 1024)
    clock = nvtx.TimestampType.CPU_CLOCK_GETTIME_MONOTONIC
    counter = nvtx.get_domain().get_counter("sent", int, semantics=sent, time_domain=clock)
    counter.sample(3)
    counter.batch_submit([4], [time.monotonic_ns()])
    for dtype in "f4", "u8", "i2":
        counter = domain.get_counter(dtype, dtype)
        counter.sample(2)
        counter.batch_submit([3, 4], now(2))

    size = nvtx.numpy_dtype("u8", counter_semantics=Semantics("bytes", max=2**63))
    layout = np.dtype([("load", "f4"), ("used", size), ("free", size)], align=True)
    memory = domain.get_counter("memory", layout, scope="io/0")
    assert type(memory) is nvtx.ExtCounter and memory.dtype == layout
    memory.sample((0.5, 1, 2))
    memory.batch_submit([(0.25, 3, 4), (1, 5, 6)], now(2))
    stamp = nvtx.numpy_dtype("i8", entry_kind=nvtx.EntryKind.COUNTER_TIMESTAMP)
    domain.get_counter("timed", [("at", stamp), ("n", "i4")]).sample((*now(1), 9))

    color = nvtx.numpy_dtype("u4", entry_type=nvtx.PayloadEntryType.COLOR_ARGB)
    for dtype in "u8", size, [("color", color), ("size", size), ("plain", "u8")]:
        domain.mark(message="payload", payload=np.ones(2, dtype))
    domain.mark(message="empty", payload=[])
"""


def outline(events):
    """All that does not depend on the clock: the attributes, and the order of starts and ends."""
    moments = sorted(time for event in events for time in (event.start, event.end) if time)
    return [(*e[:6], moments.index(e.start), e.end and moments.index(e.end)) for e in events]


@pytest.fixture(scope="module")
def expected(trace):
    events = trace("recorder" if WINDOWS else "nsys", PROGRAM, "nvtx").manual()
    assert len(events) == 43
    return events


@pytest.mark.linux
def test_same_events_under_nsys(trace, expected):
    events = trace("nsys", PROGRAM, "nvtxauto")
    assert outline(events) == outline(expected)
    assert [event.registered for event in events] == [event.registered for event in expected]


@pytest.mark.parametrize("package", ["nvtxauto"] if WINDOWS else ["nvtx", "nvtxauto"])
def test_same_events_in_the_recorder(trace, expected, package):
    assert outline(trace("recorder", PROGRAM, package).manual()) == outline(expected)


def test_same_array_payloads_under_nsys(trace, nsys):
    pytest.importorskip("numpy")

    def payloads(package):
        folder = trace("nsys", ARRAYS, package).path.parent
        run(
            nsys,
            *"export -t sqlite --include-json=true -o json report.nsys-rep".split(),
            cwd=folder,
        )
        query = "SELECT jsonText FROM NVTX_EVENTS WHERE eventType IN (34, 59) ORDER BY start"
        with closing(sqlite3.connect(folder / "json")) as database:
            return [json.loads(text) for (text,) in database.execute(query)]

    ours, theirs = payloads("nvtxauto"), payloads("nvtx")
    # For `bytes`, nvtx sends memory that it has freed, which a free-threaded Python reuses.
    assert ours.pop(3) == {"bytes24": [hex(byte) for byte in b"raw"]}
    assert ours == theirs[:3] + theirs[4:]
    assert [payload["size"] for payload in ours[-3:]] == [1, 2, 3]


def counter_tables(path):
    """Return nsys's tables of counters and schemas, with names for ids and ranks for times."""
    with closing(sqlite3.connect(path)) as database:
        database.row_factory = sqlite3.Row

        def rows(query):
            return [dict(row) for row in database.execute(query)]

        wanted = "name GLOB 'GENERIC_EVENT*' OR name GLOB 'NVTX_[PS]*'"
        names = [row["name"] for row in rows(f"SELECT name FROM sqlite_master WHERE {wanted}")]
        tables = {name: rows(f"SELECT * FROM {name}") for name in names}
        strings = dict(map(tuple, database.execute("SELECT id, value FROM StringIds")))
        created = "SELECT domainId, text FROM NVTX_EVENTS WHERE eventType = 75"
        domains = dict(map(tuple, database.execute(created)))
    times = sorted(row["timestamp"] for row in tables["GENERIC_EVENTS"])
    meanings = {
        "nameId": strings.get,
        "fieldNameId": strings.get,
        "domainId": domains.get,
        "timestamp": times.index,
        "rawTimestamp": times.index,
        "globalTid": bool,
    }
    for row in (row for table in tables.values() for row in table):
        row.update({name: meanings[name](row[name]) for name in meanings.keys() & row.keys()})
    fields = {(row["typeId"], row["fieldIdx"]): row for row in tables["GENERIC_EVENT_TYPE_FIELDS"]}
    types = {row["genericEventId"]: row["typeId"] for row in tables["GENERIC_EVENTS"]}
    # `at` is a time. For a missing value, nsys exports the reason's byte and seven stray ones.
    masks = {"at": 0, "gaps": 0xFF}
    for row in tables["GENERIC_EVENT_DATA"]:
        name = fields[types[row["genericEventId"]], row["fieldIdx"]]["fieldNameId"]
        if name in masks:
            row["intVal"] &= masks[name]
    return tables


@pytest.mark.linux
def test_same_counters_under_nsys(trace):
    pytest.importorskip("numpy")
    ours, expected = (trace("nsys", COUNTERS, package) for package in ("nvtxauto", "nvtx"))
    tables = counter_tables(ours.path)
    assert tables == counter_tables(expected.path)
    assert (len(tables["GENERIC_EVENTS"]), len(tables["NVTX_PAYLOAD_SCHEMAS"])) == (37, 13)
    assert [event[:5] for event in ours] == [event[:5] for event in expected]
    assert [bool(event.payload) for event in ours] == [bool(event.payload) for event in expected]


def test_same_semantics_and_scopes(printing_tool, tmp_path):
    pytest.importorskip("numpy")
    program, env = write(tmp_path / "a.py", COUNTERS), {"NVTX_INJECTION64_PATH": str(printing_tool)}
    ours = python(program, "nvtxauto", cwd=tmp_path, env=env).stdout
    assert ours == python(program, "nvtx", cwd=tmp_path, env=env).stdout
    assert "clock 14 flags 0x42c unit B 1/1024 limits 1 min 0xfffffffffffffffb max 0x5\n" in ours


@pytest.mark.linux
def test_counters_do_no_harm_under_an_nsys_that_has_none(tmp_path):
    pytest.importorskip("numpy")
    program = write(tmp_path / "a.py", COUNTERS)
    nsys = find_nsys("2024.3")
    path, _ = under_nsys(nsys, sys.executable, "-Werror", program, "nvtxauto", cwd=tmp_path)
    with closing(sqlite3.connect(path)) as database:
        query = "SELECT int64Value FROM NVTX_EVENTS WHERE eventType = 59 ORDER BY start"
        assert database.execute(query).fetchall() == [(0,), (1,), (2,)]


def test_either_package_pops_what_the_other_pushed(trace):
    program = """
        import nvtx, nvtxauto
        nvtx.push_range("theirs")
        nvtxauto.pop_range()
        nvtxauto.push_range("ours")
        nvtx.pop_range()
        nvtx.mark("after")
    """
    first, second, after = trace("recorder", program).manual()
    assert first.end <= second.start <= second.end <= after.start


FUNCTIONS = "annotate enabled mark push_range pop_range start_range end_range get_domain"


@pytest.mark.parametrize("name", [*FUNCTIONS.split(), "numpy_dtype"])
def test_same_signatures(name):
    def parameters(package):
        signature = inspect.signature(getattr(package, name))
        return [(each.name, each.kind, each.default) for each in signature.parameters.values()]

    assert parameters(nvtxauto) == parameters(theirs)


@pytest.mark.parametrize(
    "module", ["", ".nvtx", "._lib", "._lib.lib", "._lib.counters", "._lib.time", "._lib.profiler"]
)
def test_same_names(module):
    expected, ours = (importlib.import_module(name + module) for name in ("nvtx", "nvtxauto"))
    is_package = hasattr(expected, "__path__")
    names = {
        name
        for name, value in vars(expected).items()
        if is_package or getattr(value, "__module__", None) == expected.__name__
    }
    internal = {"SchemaRegistrar", "StringHandle", "payload_setter", "profiler"}
    public = {name for name in names - internal if name[0] != "_"}
    assert public and [name for name in public if not hasattr(ours, name)] == []
    for name in public:
        if isinstance(kind := getattr(expected, name), enum.EnumMeta):
            assert [(each.name, each.value) for each in getattr(ours, name)] == [
                (each.name, each.value) for each in kind
            ]


def test_same_methods():
    def public(value):
        return {name for name in dir(value) if name[0] != "_"}

    from nvtxauto._lib.counters import dummy_counter
    from nvtxauto.nvtx import dummy_domain

    assert public(theirs._lib.dummy_domain) <= public(nvtxauto.Domain) & public(dummy_domain)
    counter = nvtxauto.get_domain().get_counter("a", int)
    assert public(theirs.Counter) <= public(counter) & public(dummy_counter)
    assert dummy_domain.get_counter("a", int) is dummy_counter
    assert dummy_counter.domain is dummy_domain


def test_a_star_import_shadows_no_standard_name():
    names = {}
    exec("from nvtxauto import *", names)
    assert {"annotate", "CounterSemantics"} <= set(names) and not {"range", "Counter"} & set(names)
