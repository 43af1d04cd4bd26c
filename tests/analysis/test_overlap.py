"""--filter-time and --filter-nvtx. test_like_nsys.py compares their reports with nsys's."""

import csv
import io

import pytest

import nvtxauto
from nvtxauto._analysis.overlap import parse
from support import cli


@pytest.fixture
def steps(sketch):
    """Three steps of 100 ns. Each one's kernel runs during the next."""
    trace = sketch().range("main", 0, 1000)
    for number, start in enumerate((100, 200, 300)):
        trace.function("app.py:1(step)", start, start + 100)
        trace.call("cudaLaunchKernel", start + 10, start + 20)
        trace.kernel(f"k{number}", start + 110, start + 150)
    trace.on(10, 11).range("helper", 210, 290).on(20).range("other", 0, 1000)
    return trace.save()


def column(table, name):
    return [row[table.columns.index(name)] for row in table]


def subjects(trace):
    return [note.subject for note in trace.notes if note.kind == "filter-overlap"]


@pytest.mark.parametrize(
    ("text", "start", "end"),
    [
        ("1s2ms3us4ns/1m", 1_002_003_004, 60 * 10**9),
        ("2ns5us2/1h", 5004, 3600 * 10**9),
        ("-1us998/1e3", -2, 1000),
        ("0.9ns0.9ns/1.001ms", 0, 1_000_999),
        ("/1700000000123456789", -(2**63), 1700000000123456789),
        ("5/1e30", 5, 2**63 - 1),
    ],
)
def test_times_are_read_as_nsys_reads_them(text, start, end):
    assert parse(text, None)[:2] == (start, end)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        *(({"filter_time": bad}, "give START/END") for bad in ("/", "5", "1x/2", "1+1/5", 5)),
        ({"filter_time": "1e999/"}, "give START/END"),
        ({"filter_time": "2/1"}, "ends before it starts"),
        ({"filter_time": "1/2", "start": 500}, "not between start and end"),
        ({"filter_nvtx": ["main"]}, r"give NAME\[@DOMAIN\]"),
        ({"filter_nvtx": "ma*"}, "no range has exactly that name"),
        ({"filter_nvtx": "ma\0\udc80"}, "no range has exactly that name"),
        ({"filter_nvtx": "app.py:1(step)"}, "so add @python"),
        ({"filter_nvtx": "app.py:1(step)@python/3"}, "the last range of that name is /2"),
    ],
)
def test_errors_name_the_remedy(steps, keywords, message):
    with pytest.raises(nvtxauto.OptionError, match=message):
        nvtxauto.load(steps, **keywords)


def test_tables_keep_events_whole_and_the_tree_is_clipped(steps):
    trace = nvtxauto.load(steps, filter_nvtx="app.py:1(step)@python/1", filter_time="0/1")
    # An event that ends just as the time begins overlaps it. One that starts at its end does not.
    assert column(trace.ranges(), "duration_ns") == [1000, 100, 100, 80]
    assert column(trace.gpu_work(), "name") == column(trace.report("gpukernsum"), "Name") == ["k0"]
    assert subjects(trace) == ["threads", "ranges", "domains", "gpu"]
    assert "--start=200ns --end=300ns" in trace.notes[-1]
    root = trace.tree(kernels=True)
    [main], [step] = root.find("main"), root.find("step")
    assert (main.total_ns, main.self_ns, step.calls) == (100, 0, 1)
    assert [node.name for node in step.children] == ["k1"]
    assert root.find("helper")
    assert not root.find("other")


def test_a_range_of_another_thread_than_the_main_one_keeps_only_that(steps):
    trace = nvtxauto.load(steps, filter_nvtx="helper")
    assert column(trace.ranges(), "name") == ["helper"]
    assert not trace.tree().find("main")
    assert "leaves out 2 other threads" in trace.notes[0]


def test_other_filters_apply_too_and_do_not_hide_the_range(steps):
    trace = nvtxauto.load(steps, filter_nvtx="app.py:1(step)@python/2", name="main")
    assert column(trace.ranges(), "name") == ["main"]
    assert trace.tree().find("main")[0].total_ns == 100


def test_a_report_whose_data_is_left_out_is_empty(steps):
    trace = nvtxauto.load(steps, filter_time="900/")
    assert len(trace.report("cuda_kern_exec_trace")) == 0
    with pytest.raises(nvtxauto.TraceError, match="no CUDA memory operations"):
        trace.report("cuda_gpu_mem_time_sum")


def test_every_reading_command_takes_them(steps, tmp_path):
    def output(*words):
        return cli(*words, "--filter-time", "200/400", cwd=tmp_path)

    def rows(*words):
        return list(csv.DictReader(io.StringIO(output(*words, "-f", "csv").stdout)))

    assert [row["Start (ns)"] for row in rows("calls", steps, "step")][1:3] == ["200", "300"]
    assert {row["Name"]: row["Total Time (ns)"] for row in rows("tree", steps)}["main"] == "200"
    assert "reports" not in output("explain", steps).stderr
    assert "ns before" in output("diff", steps, steps).stdout
    assert "in full" in output("export", steps, "-o", "x.html", "-r", "cuda_gpu_trace").stderr
    notes = output("stats", steps, "-r", "cuda_gpu_kern_sum").stderr
    assert "leave out 1 operation" in notes
    assert "in full" not in notes


def test_the_launching_range_of_gpu_work(steps):
    assert column(nvtxauto.load(steps).gpu_work(), "range") == ["app.py:1(step)"] * 3
