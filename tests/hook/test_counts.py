"""Every call arrives: through the recorder, and through each real nsys, live or in batches."""

import json
import os
import sys
from collections import Counter
from pathlib import Path

import pytest
from hook.reading import Read, read_under_nsys

from support import find_nsys, python

WORKLOAD = Path(__file__).with_name("workload.py")


@pytest.fixture(scope="module")
def expected(tmp_path_factory):
    counts = json.loads(python(WORKLOAD, "cprofile", cwd=tmp_path_factory.mktemp("c")).stdout)
    assert sum(counts.values()) > 10_000
    return {place.replace(os.sep, "/"): count for place, count in counts.items()}


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    folder = tmp_path_factory.mktemp("recorded")
    python(WORKLOAD, "auto", cwd=folder)
    return Read(folder / "trace.sqlite")


def counts_by_place(trace):
    places = {f["name"]: f"{f['file']}:{f['line']}" for f in trace.facts("function")}
    return Counter(places[r.name] for r in trace.ranges)


def shape(trace):
    return [(r.name, r.depth, r.domain, r.category, r.color & 0xFFFFFFFF) for r in trace.ranges]


def test_the_recorder_counts_as_cprofile_does(recorded, expected):
    assert counts_by_place(recorded) == expected


@pytest.mark.parametrize(
    ("version", "delivery"),
    [("2026.1", "auto"), ("2026.1", "live"), ("2025.4", "auto"), ("2024.3", "auto")],
)
@pytest.mark.linux
def test_nsys_gets_the_same_ranges(tmp_path, recorded, expected, version, delivery):
    trace = read_under_nsys(find_nsys(version), sys.executable, WORKLOAD, delivery, cwd=tmp_path)
    assert counts_by_place(trace) == expected
    assert shape(trace) == shape(recorded)
    assert not (tmp_path / "trace.sqlite").exists()
