"""The reports equal those of the real nsys, cell for cell."""

import csv
import io
import json
import lzma
import random
import re
import shutil
import sqlite3
import sys
import tempfile
from contextlib import closing, suppress
from pathlib import Path

import pytest
from made_traces import PUSH_POP, START_END, Made, random_trace, tied_trace

import nvtxauto
from nvtxauto._analysis.reports import REPORTS, has_data
from nvtxauto._views.terminal import table as table_view
from support import SHARED, cli, run, under_nsys, write

TRACES = """cuda-graph-nodes cuda-nonvtx-2021 julia-onekernel-2023 mpi-saxpy-2022
tensorrt-nvtxonly-2022 torch-2gpu-nccl-2026 torch-graphs-2024 torch-train-autograd
torch-transformer-2024""".split()
WITH_OPTIONS = [
    "nvtx_kern_sum:base",
    "nvtx_kern_sum:mangled",
    "cuda_gpu_kern_sum:base:mangled",
    "cuda_gpu_kern_sum:mangled",
    "cuda_gpu_trace:base",
    "cuda_gpu_sum:mangled",
    "cuda_api_gpu_sum:base",
    "cuda_gpu_kern_gb_sum:base",
    "cuda_kern_exec_sum:base",
    "cuda_kern_exec_trace:mangled",
]
NVTX_NAMED = [f"{name}:nvtx-name" for name, each in REPORTS.items() if "nvtx-name" in each.options]
# The others have no expected output beside the real traces, and are compared with nsys itself.
STORED, UNSTORED = list(REPORTS)[:10], list(REPORTS)[10:]


def written_files(nsys, trace, reports, *flags):
    """Run both programs with the same flags. Return each one's files, by name."""
    results = []
    for folder in "ours", "theirs":
        shutil.rmtree(trace.parent / folder, ignore_errors=True)
        (trace.parent / folder).mkdir()
        arguments = ["stats", "-q", "-r", ",".join(reports), *flags, "-o", f"{folder}/x", trace]
        if folder == "ours":
            cli(*arguments, cwd=trace.parent)
        else:
            assert not run(nsys, *arguments, cwd=trace.parent, env={"LC_ALL": "C"}).stderr
        files = (trace.parent / folder).iterdir()
        results.append({file.name: file.read_text().splitlines() for file in files})
    assert len(results[0]) == len(reports)
    return results


def render(table, format):
    with tempfile.TemporaryFile("w+", encoding="utf-8", errors="replace", newline="") as file:
        table_view.write(table, file.fileno(), table_view.Format(format))
        file.seek(0)
        return file.read()


@pytest.mark.parametrize("name", TRACES)
def test_real_traces(shared_trace, name):
    trace = nvtxauto.load(shared_trace(name))
    assert trace.notes == []
    compared = 0
    for report in STORED:
        expected = SHARED / f"traces/expected/{name}.{report}.csv.xz"
        if expected.exists():
            lines = lzma.decompress(expected.read_bytes()).decode(errors="replace").splitlines()
            assert render(trace.report(report), "csv").splitlines() == lines, report
            compared += 1
        elif "_mem_" not in report:
            assert not has_data(trace, report)
    assert compared >= 2


@pytest.mark.parametrize("name", [name for name in TRACES if "nvtxonly" not in name])
def test_real_traces_beside_nsys(nsys, shared_trace, tmp_path, name):
    """nsys wants what old exports lack. It gets a copy that has it, and we get the original."""
    trace, amended = nvtxauto.load(shared_trace(name)), tmp_path / "amended.sqlite"
    shutil.copy(trace.path, amended)
    with closing(sqlite3.connect(amended)) as database, database:
        database.execute("ATTACH ? AS new", [str(shared_trace("cuda-graph-nodes"))])
        database.execute("CREATE TABLE IF NOT EXISTS main.TARGET_INFO_GPU (id, name)")
        for table in "ENUM_CUDA_MEMCPY_OPER", "ENUM_CUDA_MEM_KIND":
            database.execute(
                f"CREATE TABLE IF NOT EXISTS main.{table} AS SELECT * FROM new.{table}"
            )
        for kind in "KERNEL", "MEMCPY", "MEMSET":
            for column in "greenContextId", "mangledName":
                with suppress(sqlite3.OperationalError):
                    database.execute(f"ALTER TABLE main.CUPTI_ACTIVITY_KIND_{kind} ADD {column}")
    reports = UNSTORED + (["cuda_kern_exec_sum:nvtx-name"] if has_data(trace, "nvtx_sum") else [])
    reports = [report for report in reports if has_data(trace, report)]
    assert len(reports) >= 7
    run(nsys, "stats", "-r", ",".join(reports), "-o", "x", amended, cwd=tmp_path)
    for report in reports:
        expected = (tmp_path / f"x_{report.replace(':', '_')}.csv").read_text()
        assert render(trace.report(report), "csv").splitlines() == expected.splitlines(), report


@pytest.mark.parametrize(("name", "rows"), [("cuda-nonvtx-2021", 60), ("mpi-saxpy-2022", 15)])
def test_memory_reports_of_files_that_nsys_refuses(shared_trace, name, rows):
    trace = nvtxauto.load(shared_trace(name))
    times, sizes = trace.report("gpumemtimesum"), trace.report("gpumemsizesum")
    assert sum(row[2] for row in times) == sum(row[1] for row in sizes) == rows
    assert "[CUDA memcpy Host-to-Device]" in [row[-1] for row in times]


@pytest.mark.parametrize("seed", range(4))
def test_random_traces(nsys, tmp_path, seed):
    equal_starts = seed % 2 == 0  # Among those, nsys picks the range for nvtx-name by no rule.
    more = [] if equal_starts else [*NVTX_NAMED, "cuda_gpu_kern_sum:nvtx-name:base"]
    trace = random_trace(seed, equal_starts=equal_starts).save(tmp_path / "random.sqlite")
    unit = ["ns", "ns", "usec", "milli"][seed]
    ours, theirs = written_files(nsys, trace, [*REPORTS, *WITH_OPTIONS, *more], "--timeunit", unit)
    for name, lines in theirs.items():
        assert len(lines) > 1
        assert ours[name] == lines, name


@pytest.mark.parametrize("format", ["column", "table", "tsv", "json", "csv:nohdr:time=sec"])
def test_formats(nsys, tmp_path, format):
    trace = random_trace(9, size=12).save(tmp_path / "random.sqlite")
    reports = ["nvtx_sum", "cuda_gpu_mem_size_sum", "nvtx_gpu_proj_sum"]
    reports += UNSTORED if format in ("column", "json") else []
    ours, theirs = written_files(nsys, trace, reports, "-f", format)
    ours = {name: [line.replace(r"\u003c", "<") for line in ours[name]] for name in ours}
    assert ours == theirs


@pytest.mark.parametrize(
    "flag", ["time=200ms/0.6s", "time=/3e8", "nvtx=step/2", "nvtx=load@lib1", "nvtx=caf\u00e9/1"]
)
def test_filters(nsys, tmp_path, flag):
    trace = random_trace(2, equal_starts=False, like_real=True).save(tmp_path / "random.sqlite")
    ours, theirs = written_files(nsys, trace, [*REPORTS, *NVTX_NAMED], f"--filter-{flag}")
    assert ours == theirs
    assert sum(map(bool, theirs.values())) > 20


@pytest.mark.parametrize("times", ["101/202", "302/302"])
def test_events_at_the_bounds_of_a_filter(nsys, tmp_path, times):
    trace = tied_trace(1).save(tmp_path / "ties.sqlite")
    reports = ["cuda_gpu_trace", "cuda_api_trace", "cuda_kern_exec_trace"]
    ours, theirs = written_files(nsys, trace, reports, "--filter-time", times)
    assert ours == theirs


def test_a_filter_on_a_real_trace(nsys, shared_trace, tmp_path):
    trace = Path(shutil.copy(shared_trace("torch-train-autograd"), tmp_path))
    reports = ["nvtx_gpu_proj_trace", "nvtx_kern_sum", "cuda_gpu_trace:nvtx-name"]
    ours, theirs = written_files(nsys, trace, reports, "--filter-nvtx", "Batch 3")
    assert ours == theirs


def test_rows_with_equal_totals(nsys, tmp_path):
    draw, made = random.Random(1), Made()
    for id, label in enumerate(["Unknown", "Host-to-Device", "Device-to-Host"]):
        made.add("ENUM_CUDA_MEMCPY_OPER", id=id, label=label)
        made.work("MEMCPY", 0, 2, None, bytes=[5500, 2900, 3000][id], copyKind=id)
    for id in range(300):
        start = id * 100
        made.event(f"r{draw.randrange(90)}", start, start + 5, draw.choice([PUSH_POP, START_END]))
        made.call(f"c{draw.randrange(99)}_v7000", start + 1, start + draw.randint(2, 3), id)
        made.kernel(f"k{draw.randrange(99)}", start + 9, start + draw.randint(10, 12), id)
    ours, theirs = written_files(nsys, made.save(tmp_path / "ties.sqlite"), STORED)
    assert ours == theirs


@pytest.mark.parametrize(("size", "names"), [(400, 12), (3000, 1), (30, 30)])
def test_cuda_rows_that_tie(nsys, tmp_path, size, names):
    trace = tied_trace(size, size, names).save(tmp_path / "ties.sqlite")
    ours, theirs = written_files(nsys, trace, [name for name in REPORTS if "nvtx" not in name])
    assert ours == theirs


def test_open_ranges_in_exports_whose_times_were_shifted(nsys, tmp_path):
    code = "import nvtxauto as n\nn.push_range('open'), n.start_range('too')\nwith n.range('in'): 0"
    plain = nvtxauto.load(under_nsys(nsys, sys.executable, "-c", code, cwd=tmp_path)[0]).ranges()
    assert [row[2:4] for row in plain] == [(0, "open"), (1, "in"), (0, "too")]
    assert all(0 < row[4] <= row[5] < 10**11 for row in plain)
    for flag in "--ts-normalize=true", "--ts-shift=4000000000000":
        run(
            nsys,
            "export",
            "-t",
            "sqlite",
            "-f",
            "true",
            "-o",
            "s",
            flag,
            "report.nsys-rep",
            cwd=tmp_path,
        )
        shifted = nvtxauto.load(tmp_path / "s").ranges()
        assert len({ours[4] - row[4] for ours, row in zip(shifted, plain, strict=True)}) == 1
        assert [row[6:] for row in shifted] == [row[6:] for row in plain]


def test_a_trace_of_our_recorder(nsys, tmp_path):
    write(tmp_path / "job.py", "import json\nfor n in range(20): json.loads(json.dumps([n]))")
    cli(
        "-q",
        "-o",
        "own.sqlite",
        "--include",
        "json",
        "--include",
        "__main__",
        "job.py",
        cwd=tmp_path,
    )
    reports = ["nvtx_pushpop_trace", "nvtx_sum", "nvtx_pushpop_sum"]
    ours, theirs = written_files(nsys, tmp_path / "own.sqlite", reports)
    assert ours == theirs
    assert any(re.match(r"[\d.]+,\d+,20,.*\(loads\)$", row) for row in ours["x_nvtx_sum.csv"])


def test_the_rows_from_the_forum(tmp_path):
    posted = SHARED / "traces/forum-nested-ranges.csv"
    if not posted.exists():
        pytest.skip(f"{posted} is not there")
    header, *expected = csv.reader(io.StringIO(posted.read_text()))
    made = Made()
    for start, end, _, _, _, name, pid, tid, *_ in expected:
        made.event(name, int(start), int(end), pid=int(pid), tid=int(tid))
    for row in expected:  # Today's names have a colon after their domain, even an empty one.
        row[13] = row[13].replace(row[5], f":{row[5]}")
        row[5] = f":{row[5]}"
    printed = cli("stats", made.save(tmp_path / "t"), "-r", "nvtxpptrace", "-fcsv", cwd=tmp_path)
    assert list(csv.reader(io.StringIO(printed.stdout))) == [header, *expected]


def test_old_names(tmp_path):
    trace = nvtxauto.load(random_trace(1, size=9).save(tmp_path / "t"))
    old = "nvtxpptrace nvtxsum nvtxppsum nvtxsesum nvtxkernsum nvtxgpuproj gpukernsum cudaapisum"
    old += " gpumemtimesum gpumemsizesum gputrace cudaapitrace gpusum apigpusum gpukerngbsum"
    old += " kernexecsum kernexectrace nvtx_gpu_proj_trace"
    for old_name, name in zip(old.split(), REPORTS, strict=True):
        table = trace.report(old_name)
        assert table.name == name
        rows = [tuple(row.values()) for row in json.loads(render(table, "json"))]
        assert rows == [tuple("" if cell is None else cell for cell in row) for row in table]


def test_ids_that_are_zero(nsys, tmp_path):
    made = random_trace(1, size=12).call("launch", 5, 9, 0).kernel("k", 10, 20, 0, streamId=0)
    ours, theirs = written_files(nsys, made.save(tmp_path / "zero.sqlite"), UNSTORED)
    assert ours == theirs
