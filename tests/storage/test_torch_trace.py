"""Traces of PyTorch's profiler: real ones against plain sums, and made ones for each format."""

import csv
import gzip
import io
import json
import random
import re
import sqlite3
from collections import Counter
from decimal import Decimal
from importlib.util import find_spec

import pytest

import nvtxauto
from nvtxauto._base.errors import TraceError
from nvtxauto._storage.torch_names import functions_named, gpu_work_named
from nvtxauto._storage.torch_trace import convert, is_json
from support import SHARED, cli, python, run, write

REAL = ["h100-bert", "mi300-resnet-ddp", "rank0-of-128", "rank1-of-128"]
GPU_KINDS = {"kernel": "KERNEL", "gpu_memcpy": "MEMCPY", "gpu_memset": "MEMSET"}


@pytest.fixture(scope="module")
def real(shared_trace):
    return lambda name: SHARED / f"traces/torch-profiler/{name}.json.gz"


def event(category, name, start, duration, tid=10, pid=10, **arguments):
    """An event in Kineto's layout. As there, nothing in it is escaped."""
    fields = ", ".join(f'"{key.replace("_", " ")}": {value}' for key, value in arguments.items())
    return (
        f'\n  {{\n    "ph": "X", "cat": "{category}", "name": "{name}", "pid": {pid}, '
        f'"tid": {tid},\n    "ts": {start}, "dur": {duration},\n'
        f'    "args": {{\n      {fields}\n    }}\n  }}'
    )


def text_of(*events, head="", tail=""):
    listed = ",".join(events)
    return f'\n{{\n  "schemaVersion": 1,{head}\n  "traceEvents": [{listed}\n  ]{tail}\n}}'


def launch(start, duration, number, name="cudaLaunchKernel", **arguments):
    return event("cuda_runtime", name, start, duration, correlation=number, **arguments)


def work(start, duration, number, name="gemm", category="kernel", **arguments):
    place = {"device": 0, "stream": 7, "correlation": number}
    return event(category, name, start, duration, 7, 0, **place, **arguments)


@pytest.fixture
def save(tmp_path):
    def save(content, name="trace.json"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return save


@pytest.fixture
def query(tmp_path):
    """A function that converts a file, and returns one that runs SQL on the result."""
    databases = []

    def convert_and_open(path):
        output = tmp_path / f"{len(databases)}.sqlite"
        convert(str(path), str(output))
        databases.append(database := sqlite3.connect(output))
        assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        return lambda statement: database.execute(statement).fetchall()

    yield convert_and_open
    for database in databases:
        database.close()


def totals(path):
    """Return the total and GPU time of each call path."""
    nodes = nvtxauto.load(path).tree().walk()
    return {" > ".join(n.path): (n.total_ns, n.gpu_ns) for n in nodes if n.kind == "range"}


def subjects(path):
    return {note.subject for note in nvtxauto.load(path).notes}


@pytest.mark.parametrize("name", REAL)
def test_totals_are_plain_sums_over_the_json(real, name, save, query):
    text = gzip.decompress(real(name).read_bytes())
    content = json.loads(text, parse_float=Decimal)
    events = [each for each in content["traceEvents"] if each["ph"] == "X"]

    def sums(*categories):
        found = Counter()
        for each in events:
            if each["cat"] in categories:
                found[each["name"]] += int(Decimal(each["dur"]) * 1000)
        return found

    path = save(text)
    root, select = nvtxauto.load(path).tree(), query(path)
    manual, automatic = Counter(), []
    for node in root.walk():
        if node.automatic:
            automatic.append(node)
        elif node.kind == "range":
            manual[node.name] += node.total_ns
    assert manual == sums("cpu_op", "user_annotation")
    assert sum(node.total_ns for node in automatic) == sums("python_function").total()
    assert sum(n.calls for n in automatic) == sum(e["cat"] == "python_function" for e in events)
    assert not any("0x" in node.name for node in automatic)
    assert root.gpu_ns == sums(*GPU_KINDS).total()
    sizes = [each["args"].get("bytes") for each in events if each["cat"] == "gpu_memcpy"]
    assert root.copied_bytes == sum(filter(None, sizes))
    assert ("no-sizes" in subjects(path)) == (None in sizes)
    by_name = "SELECT value, sum(end - start) FROM CUPTI_ACTIVITY_KIND_{} JOIN StringIds ON id = {}"
    by_name += " GROUP BY value"
    assert dict(select(by_name.format("KERNEL", "demangledName"))) == sums("kernel")
    assert dict(select(by_name.format("RUNTIME", "nameId"))) == sums("cuda_runtime", "cuda_driver")

    first = min(
        (each for each in events if "grid" in each["args"] and each["cat"] == "kernel"),
        key=lambda each: each["ts"],
    )
    stated = first["args"]
    assert select(
        "SELECT start + utcEpochNs, deviceId, streamId, gridX, gridY, gridZ, blockX, "
        "registersPerThread FROM CUPTI_ACTIVITY_KIND_KERNEL, TARGET_INFO_SESSION_START_TIME "
        "WHERE gridX NOT NULL ORDER BY start LIMIT 1"
    ) == [
        (
            content.get("baseTimeNanoseconds", 0) + int(first["ts"] * 1000),
            *(stated["device"], stated["stream"], *stated["grid"], stated["block"][0]),
            stated.get("registers per thread"),
        )
    ]


# What HolisticTraceAnalysis 0.5.0 gives in `get_temporal_breakdown`: idle, compute and other time,
# in microseconds. To give it the whole trace, pass `include_last_profiler_step=True`, set
# HTA_DISABLE_NS_ROUNDING=1, and rename the steps, since it drops work without a launch call where
# there are two or more. It takes only NCCL's kernels for collectives, and a process's GPUs for one.
@pytest.mark.parametrize(
    ("name", "split"),
    [
        ("h100-bert", (3598.388, 307.197, 2.240)),
        ("mi300-resnet-ddp", (2565.651, 25739.303, 58262.754)),
        ("rank0-of-128", (675191, 210320, 337336)),
        ("rank1-of-128", (651136, 271973, 308077)),
    ],
)
def test_gpu_time_splits_as_in_holistic_trace_analysis(real, name, split):
    [device] = nvtxauto.load(real(name)).explain().devices
    ours = device.idle_ns, device.compute_ns, device.exposed_communication_ns + device.copy_ns
    assert ours == pytest.approx([1000 * time for time in split], abs=2)


def test_backward_and_findings_lead_to_the_users_function(real):
    trace = nvtxauto.load(real("mi300-resnet-ddp"))
    root = trace.tree()
    steps = root.find("train_step")
    assert all(step.own for step in steps) and len(steps) == 3
    helpers = [node for step in steps for node in step.walk() if node.kind == "helper"]
    assert sum(node.gpu_ns for node in helpers) == pytest.approx(61.7e6, abs=0.1e6)
    assert {node.file for node in root.walk() if node.own} == {"train_ddp.py"}
    [process] = root.children
    assert "rank 0" in process.name
    assert "pt_autograd_0" in [thread.name for thread in process.children]
    finding = trace.explain().findings[0]
    assert (finding.kind, finding.file, finding.line) == (
        "exposed-communication",
        "train_ddp.py",
        82,
    )


def test_layers_are_numbered_and_merge(real):
    trace = nvtxauto.load(real("h100-bert"))
    [layer] = trace.tree().find("BertLayer_2")
    assert (layer.category, layer.launches) == ("layer", 12)
    merged = trace.tree(merge_names=True).walk()
    assert [node.calls for node in merged if node.name == "BertLayer_*"] == [4]
    [finding] = trace.explain().findings
    assert finding.kind == "launch-bound" and "without with_stack" in finding.evidence
    assert "_call_impl" not in str(trace.explain())


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("h100-bert", ["NVIDIA H100 80GB HBM3 (0)", "Device,Pinned"]),
        ("mi300-resnet-ddp", ["AMD Instinct MI300X (2)", "[CUDA memset]"]),
    ],
)
def test_nsys_reads_the_export(real, nsys, tmp_path, name, expected):
    cli("export", real(name), "--to", "sqlite", "-o", "kept.sqlite", cwd=tmp_path)
    reports = "nvtx_sum nvtx_gpu_proj_sum cuda_api_sum cuda_gpu_mem_size_sum cuda_gpu_trace".split()
    run(
        nsys, "stats", "-r", ",".join(reports), "-f", "csv", "-o", "by", "kept.sqlite", cwd=tmp_path
    )
    for report in reports:
        ours = cli("stats", "kept.sqlite", "-r", report, "-f", "csv", cwd=tmp_path).stdout
        theirs = (tmp_path / f"by_{report}.csv").read_text()
        assert sorted(csv.reader(io.StringIO(ours))) == sorted(csv.reader(io.StringIO(theirs)))
    assert all(text in theirs for text in expected)


@pytest.mark.linux
def test_a_trace_of_the_installed_pytorch(tmp_path):
    if not find_spec("torch"):
        pytest.skip("PyTorch is not installed")
    program = """
        import torch

        def train_step(model):
            with torch.profiler.record_function('a "b"'):
                model(torch.ones(4)).sum().backward()

        model, steps = torch.nn.Linear(4, 4), torch.profiler.schedule(wait=0, warmup=1, active=3)
        save = lambda profiler: profiler.export_chrome_trace("t.json")
        with torch.profiler.profile(with_stack=True, schedule=steps, on_trace_ready=save) as it:
            for _ in range(4):
                train_step(model)
                it.step()
    """
    python(write(tmp_path / "train.py", program), cwd=tmp_path)
    root = nvtxauto.load(tmp_path / "t.json").tree(merge_names=True)
    [step] = root.find("train_step")
    assert (step.calls, step.own, step.module, step.parent.name) == (
        3,
        1,
        "__main__",
        "ProfilerStep",
    )
    [product] = step.find("aten::addmm")
    assert product.calls == 3 and "Linear_*" in product.path


def steps(first, durations):
    events, start = [], 100
    for number, duration in enumerate(durations, first):
        events.append(event("user_annotation", f"ProfilerStep#{number}", start, duration))
        events.append(event("cpu_op", "aten::mm", start + 1, duration - 2))
        start += duration
    return text_of(*events)


def test_steps_are_calls_of_one_range(save, tmp_path):
    path = save(steps(551, [9000, 9000, 90000, 9000, 9000, 9000]))
    assert (
        "call 3 (ProfilerStep#553): 81.0 ms more"
        in cli("calls", path, "ProfilerStep", cwd=tmp_path).stdout
    )
    for call in "ProfilerStep:3", "ProfilerStep#553":
        tree = nvtxauto.load(path, call=call).tree()
        assert re.findall("ProfilerStep#?\\d*", str(tree)) == ["ProfilerStep#553"]
    assert str(nvtxauto.load(path).tree()).count("aten::mm") == 1
    assert cli("tree", path, "--unfold", cwd=tmp_path).stdout.count("─ aten::mm") == 6
    [change] = nvtxauto.diff(path, save(steps(1, [9000] * 6), "later.json")).changes
    assert (change.path, change.delta.self_ns) == (("ProfilerStep", "aten::mm"), -81_000_000)


def test_times_are_exact(save, query):
    base = 1790857026000000001
    path = save(
        text_of(
            event("cpu_op", "a", "7753459288946.249", "1e3"),
            event("cpu_op", "b", "7.753459288946251E12", "0.0015"),
            tail=f',\n  "baseTimeNanoseconds": {base}',
        )
    )
    select = query(path)
    assert select("SELECT utcEpochNs FROM TARGET_INFO_SESSION_START_TIME") == [
        (base + 7753459288946249,)
    ]
    thread = 1 << 48 | 10 << 24 | 10
    assert select("SELECT start, end, globalTid FROM NVTX_EVENTS WHERE eventType = 59") == [
        (0, 1_000_000, thread),
        (2, 4, thread),
    ]


def test_ties_and_rounding_nest_as_they_ran(save):
    path = save(
        text_of(
            event("cpu_op", "same inner", 100, 10, External_id=2),
            event("cpu_op", "same outer", 100, 10, External_id=1),
            event("python_function", "<built-in function relu>", 100, 10),
            event("cpu_op", "first", 110, 4),
            event("cpu_op", "outer", 110, 20),
            event("cpu_op", "late", 120, 11),
            event("cpu_op", "later", 125, 7),
            launch(128, 4, 1),
            work(140, 5, 1),
            event("cpu_op", "next", 200, "10.001"),
            event("cpu_op", "beside", 210, 10),
        )
    )
    assert {name: total for name, (total, _) in totals(path).items()} == {
        "relu": 10_000,
        "relu > same outer": 10_000,
        "relu > same outer > same inner": 10_000,
        "outer": 20_000,
        "outer > first": 4_000,
        "outer > late": 11_000,
        "outer > late > later": 7_000,
        "next": 10_001,
        "beside": 10_000,
    }
    assert totals(path)["outer > late > later"] == (7_000, 5_000)


def test_unidentified_threads_stay_apart(save):
    names = ["threading.py(1032): _bootstrap", "pump.py(3): a"]
    names += [names[0], "pump.py(9): b"]
    events = [event("python_function", name, at, 10**6 - at, 0, 0) for at, name in enumerate(names)]
    root = nvtxauto.load(save(text_of(*events, event("cpu_op", "mm", 5, 1)))).tree()
    [process] = root.children
    assert sorted(len(node.path) for node in root.walk() if node.own) == [2, 2]
    assert (process.pid, len(process.children)) == (10, 3)
    assert "--lines" not in str(root)


def test_the_format_of_2021(save):
    events = [
        event("Operator", "aten::mm", 1614000000000000, 50, '"2906646272"'),
        event("Operator", "aten::add", 1614000000000001, 9, f'"{2906646272 + (1 << 24)}"'),
        event("Runtime", "cudaLaunchKernel", 1614000000000002, 5, '"-1388321024"', correlation=3),
        event("Kernel", "k", 1614000000000020, 7, '"stream 7"', 0, stream=7, correlation=3),
        event("Memcpy", "Memcpy HtoD (Pageable -> Device)", 1614000000000030, 2, bytes=8),
    ]
    path = save(f"[{','.join(events)}\n]")
    assert totals(path) == {"aten::mm": (50_000, 7_000), "aten::add": (9_000, 0)}
    assert nvtxauto.load(path).tree().copied_bytes == 8
    before_kineto = [
        {"name": "add", "ph": "X", "ts": 1.5, "dur": 2, "tid": 1, "pid": "CPU functions"}
    ]
    before_kineto.append({**before_kineto[0], "pid": "CUDA functions"})
    path = save(json.dumps(before_kineto))
    assert totals(path) == {"add": (2_000, 0)}
    assert "unknown" in subjects(path)


CLEAN = text_of(
    event("python_function", "torch/nn/functional.py(5): relu", "1.5", 90),
    event("cpu_op", "größe\\t%", 2, 50),
    launch(3, 4, 1),
    work(10, 20, 1, grid=[1, 2, 3]),
    head='\n  "distributedInfo": {"rank": 3},',
    tail=',\n  "traceName": "t.json",\n  "baseTimeNanoseconds": 5000',
)


def dumped(select):
    tables = "NVTX_EVENTS CUPTI_ACTIVITY_KIND_KERNEL TARGET_INFO_SESSION_START_TIME StringIds"
    return [select(f"SELECT * FROM {table}") for table in tables.split()]


@pytest.mark.parametrize(
    "change",
    [
        lambda text: "\ufeff" + " " * 200 + text.replace("\n", "\r\n") + "\r\n" * 100,
        lambda text: json.dumps(json.loads(text), separators=(",", ":"), sort_keys=True),
        lambda text: json.dumps(json.loads(text), indent="\t", ensure_ascii=False),
        lambda text: text.replace("\n  ]", ",\n  ]"),
        lambda text: text.replace("t.json", "C:\\Users\\t.json"),
        lambda text: text.replace('"distributedInfo"', '"user": "a "b"",\n  "distributedInfo"'),
        lambda text: text.replace("torch/nn/functional", "torch\\nn\\functional"),
        lambda text: text.replace('"grid"', f'"rate": inf, "long": "{"x" * 300_000}", "grid"'),
    ],
)
def test_other_ways_to_save_it_give_the_same(change, save, query):
    changed = change(CLEAN).encode()
    assert changed != CLEAN.encode() and is_json(changed[:100])
    assert dumped(query(save(changed))) == dumped(query(save(CLEAN)))


@pytest.mark.parametrize(
    ("file", "path", "category", "own"),
    [
        (r"C:\Users\Zoë\train.py", "train.py", "train", True),
        (r"\\host\share\train.py", "train.py", "train", True),
        (r"net\block.py", "net/block.py", "net", True),
        (r"D:\code\lib\block.py", "block.py", "block", True),
        (r"C:\conda\Lib\json\decoder.py", "json/decoder.py", "stdlib", False),
        (r"C:\conda\lib\threading.py", "threading.py", "stdlib", False),
        (r"Lib\threading.py", "threading.py", "stdlib", False),
        (r"C:\conda\Lib\site-packages\rare\utils.py", "rare/utils.py", "rare", False),
        (r"Lib\site-packages\rare\base.py", "rare/base.py", "rare", False),
    ],
)
def test_the_paths_of_windows(save, file, path, category, own):
    for spelled in file, json.dumps(file)[1:-1], file.replace("\\", "/"):
        text = text_of(event("python_function", f"{spelled}(5): f", 1, 9)).replace("\n", "\r\n")
        [node] = nvtxauto.load(save(text)).tree().find("f")
        frame = node._tree.paths.frame(node._row)
        assert (frame.name, frame.category, frame.own) == (f"{path}:5(f)", category, own)


def test_a_value_may_lie_across_any_read(save, query):
    expected = dumped(query(save(CLEAN)))
    for shift in range(0, len(CLEAN), 7):
        assert dumped(query(save(" " * (65536 - shift) + CLEAN))) == expected


def test_the_invalid_json_of_real_versions_is_mended(save):
    text = text_of(
        event("python_function", '{"device": "cpu"}(12): run', 0, 100),
        event("python_function", "torch\\cuda\\__init__.py(219): _lazy_init", 1, 90),
        event("cpu_op", "a\x01\nBYTE", 2, 80, Concrete_Inputs='["", ""x""]'),
        launch(3, 2, 1, Process_Group_Description=""),
        work(10, 5, 1, "Memset (Device)", "gpu_memset", bytes=4, memory_bandwidth="N/A"),
        event("cpu_op", "lost", "?", 1),
    )
    path = save(text.encode().replace(b"BYTE", b"\xff"))
    names = '{"device": "cpu"}:12(run) > torch/cuda/__init__.py:219(_lazy_init) > a\x01\n\ufffd'
    assert list(totals(path).items())[2:] == [(names, (80_000, 5_000))]
    notes = {note.subject: note.text for note in nvtxauto.load(path).notes}
    assert "of 6 of" in notes["mended"] and "out 1 of" in notes["unreadable"]


@pytest.mark.parametrize(
    ("text", "lacks"),
    [
        (text_of(), {"no-python"}),
        (text_of(event("python_function", "a.py(1): f", 1, 1)), {"stack-cost"}),
        (text_of(launch(1, 1, 1)), {"no-python", "no-gpu"}),
        (text_of(work(1, 1, 1)), {"no-python", "no-launches"}),
        (text_of(event("novel", "a", 1, 1), "null"), {"no-python", "unknown", "unreadable"}),
    ],
)
def test_what_a_trace_lacks_is_said(save, text, lacks):
    assert subjects(save(text)) == lacks


def test_work_goes_to_the_process_that_launched_it(save):
    launches = [launch(1, 1, pid, pid=pid, tid=pid) for pid in (10, 20)]
    path = save(text_of(*launches, work(5, 1, 10), work(6, 2, 20)))
    processes = nvtxauto.load(path).tree().children
    assert {each.pid: each.gpu_ns for each in processes} == {10: 1000, 20: 2000}
    assert "merged" in subjects(path)


@pytest.mark.parametrize(
    ("kind", "call", "done"),
    [
        ("synchronization", "cudaStreamSynchronize", None),
        ("synchronization", "hipStreamSynchronize", None),
        ("allocation", "cudaMalloc", None),
        ("allocation", "hipMalloc", None),
        ("pageable-copy", "cudaMemcpyAsync", "Memcpy HtoD (Pageable -> Device)"),
        ("pageable-copy", "hipMemcpyAsync", "Memcpy DtoH (Device -> Host)"),
        ("synchronization", "hipMemcpyWithStream", "Memcpy HtoD (Host -> Device)"),
        ("exposed-communication", "cuLaunchKernelEx", "ncclDevKernel_AllReduce_Sum(int)"),
        ("exposed-communication", "hipExtLaunchKernel", "rccl_main_kernel(int)"),
    ],
)
def test_explain_knows_the_calls_of_cuda_and_hip(save, kind, call, done):
    events = []
    for step in range(20):
        at, number = 2000 * step, 2 * step
        events += [event("python_function", "train.py(7): step", at, 1990)]
        events += [launch(at + 1, 5, number), work(at + 10, 1000, number)]
        if not done:
            times = (at + 10, 1100) if kind == "synchronization" else (at + 1020, 960)
            events += [launch(*times, number + 1, call)]
        elif "Memcpy" in done:  # ROCm states the size with the call
            events += [launch(at + 1010, 975, number + 1, call, size='"8000000"')]
            events += [work(at + 1020, 960, number + 1, done, "gpu_memcpy")]
        else:
            events += [launch(at + 20, 5, number + 1, call), work(at + 1010, 980, number + 1, done)]
    finding = nvtxauto.load(save(text_of(*events))).explain().findings[0]
    assert (finding.kind, finding.file, finding.line) == (kind, "train.py", 7)
    if "Memcpy" in call:
        assert "8 MB" in finding.evidence or "160 MB" in finding.evidence
        assert "pin" in finding.advice


def test_overlaps_within_one_compilation_are_no_recompilation(save):
    path = save(
        text_of(
            event("python_function", "torch/_dynamo/convert_frame.py(9): __call__", 0, 10**6),
            event("user_annotation", "bytecode_tracing", 10, 500_000),
            event("python_function", "torch/_dynamo/symbolic_convert.py(3): run", 20, 900_000),
        )
    )
    assert [finding.title for finding in nvtxauto.load(path).explain().findings] == ["Compiling"]


@pytest.mark.parametrize(
    ("stated", "name", "category", "flags"),
    [
        ("models/net.py(3): forward", "models/net.py:3(forward)", "models", "own"),
        ("profile.py(40): <module>", "profile.py:40(<module>)", "__main__", "own"),
        ("/home/a/queue.py(2): f", "queue.py:2(f)", "queue", "own"),
        ("/tmp/ipykernel_7/12.py(1): f", "12.py:1(f)", "__main__", "own"),
        ("torch/_ops.py(9): __call__", "torch/_ops.py:9(__call__)", "torch", ""),
        ("/e/lib/python3.9/site-packages/rare/a.py(1): f", "rare/a.py:1(f)", "rare", ""),
        ("/usr/lib/python3.9/json/__init__.py(1): f", "json/__init__.py:1(f)", "stdlib", ""),
        ("<frozen os>(808): getenv", "<frozen os>:808(getenv)", "stdlib", ""),
        ("<string>(2): __init__", "<string>:2(__init__)", "<generated>", ""),
        ("A docstring.(0): f", "A docstring.:0(f)", "<generated>", ""),
        ("<built-in function sleep>", "time.sleep", "stdlib", "c"),
        ("<built-in method numel of Tensor", "Tensor.numel", "torch", "c"),
        ("<built-in method acquire of _thread.lock", "_thread.lock.acquire", "stdlib", "c"),
        ("<built-in method max of type", "max", "built-in", "c"),
    ],
)
def test_whose_a_function_is(stated, name, category, flags):
    [function] = functions_named([stated])
    assert (function.name, function.category, function.flags) == (name, category, flags)


def test_the_names_of_gpu_work():
    kernel = "void at::native::(anonymous namespace)::fill<4, A<f(int)>::{lambda()#1}>(int, B<2>)"
    assert gpu_work_named(kernel)[0] == "fill"
    assert gpu_work_named("Memcpy DtoH (Device -> Pinned)")[1:] == (2, 2, 1)
    assert gpu_work_named("CopyHostToDevice")[1:] == (1, 7, 7)
    assert gpu_work_named("Memset (Device)")[3] == 2


def refusal(path):
    output = path.with_name("out.sqlite")
    with pytest.raises(TraceError, match=r"^cannot read shown\.json: .*\. [A-Z]") as raised:
        convert(str(path), str(output), shown="shown.json")
    assert not output.exists()
    return str(raised.value)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"name": "package", "version": [1]}', 'no list "traceEvents"'),
        ('{"traceEvents": {}}', 'no list "traceEvents"'),
        ('{"a": 1}\n{"a": 2}\n', 'no list "traceEvents"'),
        ("[1, 2]", "a list, but not of events"),
        ("[]", "not a trace of PyTorch's"),
        ('{"traceEvents": [{"ph": "X", "cat": "v8", "ts": 1, "dur": 1}]}', "PyTorch's kinds"),
        ('{"traceEvents": [{"ph": "X" "ts": 1}]}', "not valid JSON at byte 28"),
        (CLEAN + CLEAN, "more text follows"),
        (CLEAN[:300] + "\0" * 4096, "cut off"),
        ("[" * 100_000 + "]" * 100_000, "deeper than the limit of 100 levels"),
        (text_of(event("cpu_op", "a", 1, 1, x="[" * 99 + "]" * 99)), "limit of 100 levels"),
    ],
    ids=lambda value: value[:24].replace("\0", ""),
)
def test_other_files_are_refused_by_their_cause(save, text, cause):
    assert cause in refusal(save(text))


def test_a_value_has_a_limit(save):
    assert "limit of 16 MiB" in refusal(save(text_of(event("cpu_op", "a" * 17_000_000, 1, 1))))


@pytest.mark.linux  # Elsewhere the file would have no hole, and fill the disk.
def test_a_file_has_a_limit(save):
    with open(path := save(CLEAN), "r+b") as file:
        file.truncate((64 << 30) + 1)
    assert "limit of 64 GiB" in refusal(path)
    path.unlink()
    assert "No such file" in refusal(path)


def test_a_file_that_is_cut_anywhere_is_called_so(save):
    whole = CLEAN.encode()
    for length in range(2, len(whole)):
        assert f"cut off after {length:,} bytes" in refusal(save(whole[:length])), length


def test_damage_gives_a_trace_or_a_refusal(save):
    generator, outcomes = random.Random(0), Counter()
    pieces = [b"", b'"', b"\\", b"\0", b"\xff", b"{", b"}", b"]", b",", b"-", b"9" * 19, b"e99"]
    for _ in range(400):
        damaged = bytearray(CLEAN.encode())
        for _ in range(generator.randint(1, 4)):
            at = generator.randrange(len(damaged))
            damaged[at : at + generator.choice([0, 1, 9])] = generator.choice(pieces)
        try:
            str(nvtxauto.load(save(bytes(damaged))).tree())
            outcomes["read"] += 1
        except TraceError as error:
            assert "trace.json" in str(error)
            outcomes["refused"] += 1
    assert outcomes["read"] > 50 and outcomes["refused"] > 50


def test_progress_can_cancel_it(save, tmp_path):
    def interrupt(stage, done, total):
        raise KeyboardInterrupt(stage, total)

    with pytest.raises(KeyboardInterrupt, match=f"Reading JSON.*{len(CLEAN.encode())}"):
        convert(str(save(CLEAN)), str(tmp_path / "out.sqlite"), interrupt)
