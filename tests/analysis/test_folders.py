"""A folder of rank files means all of them."""

import collections
import csv
import json
import os
import shutil

import pytest
from made_traces import Made, random_trace

import nvtxauto
from nvtxauto._analysis.folders import stem_of, traces_in
from support import SHARED, cli, run


def step(path, length, utc_ns=None):
    made = Made().event("step", 0, length).call("launch", 1, 2, 7).kernel("k", 3, 3 + length, 7)
    if utc_ns:
        made.add("TARGET_INFO_SESSION_START_TIME", utcEpochNs=utc_ns)
    path.parent.mkdir(exist_ok=True)
    return made.save(path)


def columns(table, *names):
    return [tuple(row[table.columns.index(name)] for name in names) for row in table]


def totals(path, report, *names):
    """By the row's name, which is the last of `names`."""
    added = collections.Counter()
    for *values, name in columns(nvtxauto.load(path).report(report), *names):
        added.update({(name, at): value for at, value in enumerate(values)})
    return added


def test_which_files_count(tmp_path):
    taken = "a.json.gz rank2.sqlite rank9.nsys-rep rank10.SQLITE.xz z.sqlite.spool".split()
    older = "a.json rank2.nsys-rep rank9.sqlite z.sqlite".split()
    passed_over = "._a.json a.speedscope.json log.txt report.html logs.tar.gz".split()
    for name in (*taken[:-1], *older, *passed_over):
        (tmp_path / name).touch()
    for name in older:
        os.utime(tmp_path / name, (1, 1))
    (tmp_path / taken[-1]).mkdir()
    (tmp_path / "folder.json").mkdir()
    assert traces_in(str(tmp_path)) == [(tmp_path / name).as_posix() for name in taken]


def test_what_outputs_are_named_after(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    stems = {"job.1/": "job.1", "t.sqlite.spool/": "t.sqlite", "a.pt.json.gz": "a.pt", "a.b": "a"}
    for folder in list(stems)[:2]:
        os.mkdir(folder)
    assert {path: stem_of(path) for path in stems} == stems


def test_a_folder_without_traces_names_one_further_down(tmp_path):
    step(tmp_path / "rank0/t.sqlite", 10)
    for command in "tree", "stats":
        assert "such as ./rank0/t.sqlite" in cli(command, ".", cwd=tmp_path, status=2).stderr


@pytest.mark.parametrize("command", [("tree", "-f", "csv"), ("explain", "-f", "json")])
def test_it_is_as_if_each_were_named(tmp_path, command):
    files = [step(tmp_path / f"job/rank{rank}.sqlite", 100 + rank) for rank in range(3)]
    whole = cli(*command, "job/", cwd=tmp_path)
    assert whole.stdout == cli(*command, *files, cwd=tmp_path).stdout
    assert "job/ stands for 3 traces: rank0.sqlite, rank1.sqlite, rank2.sqlite" in whole.stderr
    assert nvtxauto.merge(tmp_path / "job").find("step")[0].spread().max == 102


def test_the_other_commands_take_all_ranks(tmp_path):
    for rank in range(2):
        step(tmp_path / f"job.1/rank{rank}.sqlite", 100 + rank)
    calls = json.loads(cli("calls", "job.1", "step", "-f", "json", cwd=tmp_path).stdout)
    assert [(call["Call"], call["Duration (ns)"]) for call in calls] == [(1, 100), (1, 101)]
    assert ",201,2," in cli("stats", "job.1", "-r", "nvtx_sum", "-f", "csv", cwd=tmp_path).stdout
    changes = cli("diff", "job.1/rank0.sqlite", "job.1", "-f", "json", cwd=tmp_path).stdout
    assert json.loads(changes)["changes"][0]["delta"]["total_ns"] == 101
    cli("export", "job.1", cwd=tmp_path)
    page = (tmp_path / "job.1.html").read_text("utf-8")
    assert all(f"rank{rank}.sqlite" in page for rank in range(2))


def test_ranks_with_the_same_ids_stay_apart_on_one_clock(tmp_path):
    epoch = 1_700_000_000 * 10**9
    step(tmp_path / "a.sqlite", 100, epoch + 50)
    step(tmp_path / "b.sqlite", 30, epoch)
    # As `nsys export --ts-shift` leaves it, with a range that was closed on the system's clock.
    made = Made().add("ANALYSIS_DETAILS", globalVid=1 << 48, duration=900, startTime=10**10)
    made.add("META_DATA_EXPORT", name="EXPORT_CONFIG_TIME_SHIFT", value="4000")
    made.add("TARGET_INFO_SESSION_START_TIME", utcEpochNs=epoch + 7)
    made.event("open", 10**10 + 10, 10**10 + 900).event("child", 4020, 4030)
    made.save(tmp_path / "c.sqlite")

    def check(path):
        trace = nvtxauto.load(path)
        assert columns(trace.ranges(), "name", "start_ns", "end_ns", "depth", "cut") == [
            ("step", 50, 150, 0, False),
            ("step", 0, 30, 0, False),
            ("open", 17, 907, 0, True),
            ("child", 27, 37, 1, False),
        ]
        launches = columns(trace.gpu_work(), "start_ns", "duration_ns", "launch_start_ns")
        assert launches == [(3, 30, 1), (53, 100, 51)]

    check(tmp_path)
    (again := tmp_path / "again").mkdir()
    cli("export", tmp_path, "-o", again / "joined.sqlite", cwd=tmp_path)
    Made().event("mark", 0, kind=34).save(again / "0.sqlite")
    check(again)


def test_what_cannot_be_read_is_left_out_and_said(tmp_path):
    step(tmp_path / "rank0.sqlite", 100)
    (tmp_path / "config.json").write_text('{"lr": 3}')
    os.truncate(step(tmp_path / "rank1.sqlite", 100), 5000)
    with open(step(tmp_path / "rank2.sqlite", 100), "r+b") as damaged:
        damaged.seek(8192)
        damaged.write(b"\xff" * 99)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    result = cli("stats", ".", "-r", "cuda_gpu_kern_sum", "-f", "csv", cwd=tmp_path)
    assert ",100,1," in result.stdout
    said = result.stderr.splitlines()[1:]
    causes = "config.json: it is JSON, but not", "rank1.sqlite: it is cut off", "join ./rank2"
    assert all(cause in line for cause, line in zip(causes, said, strict=True))
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before
    (tmp_path / "rank0.sqlite").unlink()
    assert "none of the 3 traces" in cli("stats", ".", cwd=tmp_path, status=2).stderr


def test_joined_totals_are_the_sums_of_random_ranks(tmp_path):
    files = [random_trace(seed, size=40).save(tmp_path / f"{seed}.sqlite") for seed in range(4)]
    for report, *names in (
        ("cuda_gpu_kern_sum", "Total Time (ns)", "Instances", "Name"),
        ("nvtx_kern_sum", "Total Time (ns)", "Kern Inst", "NVTX Range"),
        ("nvtx_pushpop_sum", "Instances", "Range"),
    ):
        each = [totals(file, report, *names) for file in files]
        assert +totals(tmp_path, report, *names) == sum(each, collections.Counter()) != {}


def test_real_traces_of_all_kinds_and_years_join(shared_trace, nsys, tmp_path):
    (job := tmp_path / "job").mkdir()
    files = [
        shutil.copy(SHARED / "traces" / name, job)
        for name in (
            "cuda-nonvtx-2021.sqlite.xz",
            "mpi-saxpy-2022.sqlite.xz",
            "torch-transformer-2024.sqlite.xz",
            "cuda-graph-nodes.sqlite.xz",
            "torch-profiler/rank0-of-128.json.gz",
            "torch-profiler/rank1-of-128.json.gz",
        )
    ]
    cli("export", "job", "--to", "sqlite", cwd=tmp_path)
    assert "left-out" not in [note.kind for note in nvtxauto.load(tmp_path / "job.sqlite").notes]
    report = "cuda_gpu_kern_sum", "Total Time (ns)", "Instances", "Name"
    expected = sum((totals(file, *report) for file in files), collections.Counter())
    assert totals(tmp_path / "job.sqlite", *report) == expected
    run(nsys, "stats", "-r", report[0], "-f", "csv", "-o", "by", "job.sqlite", cwd=tmp_path)
    with open(tmp_path / f"by_{report[0]}.csv") as theirs:
        times = {(row["Name"], 0): int(row[report[1]]) for row in csv.DictReader(theirs)}
    assert times == {key: value for key, value in expected.items() if key[1] == 0}
