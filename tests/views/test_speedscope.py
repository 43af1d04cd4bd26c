"""The speedscope export, read by speedscope and checked against its published schema."""

import json

import pytest
from views.planted import SOURCE, model
from views.tangles import AWKWARD_NAMES, tangle

from support import TOOLS


@pytest.fixture(scope="module")
def speedscope():
    if not (TOOLS / "speedscope/index.html").exists():
        pytest.skip(f"speedscope is not in {TOOLS}; `make tools` installs it")
    return TOOLS / "speedscope"


def replay(document):
    """Return each item's name, start and end. Events must be in order of time, and balanced."""
    items = []
    for profile in document["profiles"]:
        times = [event["at"] for event in profile["events"]]
        times = [profile["startValue"], *times, profile["endValue"]]
        assert times == sorted(times)
        stack = []
        for event in profile["events"]:
            if event["type"] == "O":
                stack.append(event)
            else:
                opened = stack.pop()
                assert opened["frame"] == event["frame"]
                name = document["shared"]["frames"][event["frame"]]["name"]
                items.append((name, opened["at"], event["at"]))
        assert not stack
    return sorted(items)


@pytest.mark.parametrize("seed", range(4))
def test_awkward_trace_arrives_whole(sketch, export, seed):
    trace = sketch()
    items = tangle(trace, seed) + [(name, 1000, 1010) for name in AWKWARD_NAMES]
    for name in AWKWARD_NAMES:
        trace.range(name, 1000, 1010)
    document = json.loads(export(trace.save(), "out.speedscope.json").read_bytes())
    origin = min(start for _, start, _ in items)
    assert replay(document) == sorted((n, start - origin, end - origin) for n, start, end in items)


def test_overlapping_ranges_take_no_more_lanes_than_they_need(sketch, export):
    trace = sketch()
    for start in range(0, 1000, 10):
        trace.range("request", start, start + 30, start_end=True)
    document = json.loads(export(trace.save(), "out.speedscope.json").read_bytes())
    assert [profile["name"] for profile in document["profiles"]] == [
        "Thread 10 (start/end ranges)",
        "Thread 10 (start/end ranges), lane 2",
        "Thread 10 (start/end ranges), lane 3",
    ]


def test_layers_and_lines_are_frames_of_their_own(sketch, export):
    document = json.loads(export(model(sketch()).save(), "out.speedscope.json").read_bytes())
    assert [(*frame.values(),) for frame in document["shared"]["frames"] if "file" in frame] == [
        ("collate", "/src/app.py", 40),
        (f"app.py:42  {SOURCE}", "/src/app.py", 42),
        ("app.py:43  @timed", "/src/app.py", 43),
        ("encoder.layer.0.ffn (FFN)", "/src/lib.py", 5),
        ("encoder.layer.1.ffn (FFN)", "/src/lib.py", 5),
    ]


@pytest.mark.linux
def test_recorded_run_follows_the_schema_and_names_its_source(recorded, export, speedscope):
    jsonschema = pytest.importorskip("jsonschema")
    document = json.loads(export(recorded, "out.speedscope.json").read_bytes())
    schema = json.loads((speedscope / "file-format-schema.json").read_bytes())
    jsonschema.validate(document, schema)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate({**document, "profiles": [{"type": "evented"}]}, schema)
    source = str(recorded.parent / "program.py")
    assert {"name": "fib", "file": source, "line": 3} in document["shared"]["frames"]
    assert document["profiles"][document["activeProfileIndex"]]["name"].startswith("MainThread")
    assert sum(name == "fib" for name, _, _ in replay(document)) == 177 + 5


def test_speedscope_opens_a_real_gpu_trace(shared_trace, export, speedscope, open_site):
    path = export(shared_trace("mpi-saxpy-2022"), "out.speedscope.json")
    page = open_site(speedscope)
    page.set_input_files("input[type=file]", path)
    page.get_by_text("Sandwich").click()
    page.get_by_text("cudaMemcpy").first.wait_for()
    assert page.title() == "mpi-saxpy-2022.sqlite - speedscope"
    assert "MPI_Init" in page.inner_text("body")
