"""Odd arguments have the same outcome with and without a tool."""

import json
import sys

import pytest

import nvtxauto
from nvtxauto.colors import color_to_hex
from support import python, write

ODD = r"""
    import json, warnings
    import nvtxauto as nvtx

    class Hostile:
        def __getattr__(self, name):
            raise SystemExit("asked for " + name)

        def __repr__(self):
            raise SystemExit("asked for its repr")

    loop = []
    loop.append(loop)
    cases = {
        "unknown color": dict(color="no such color"),
        "hostile color": dict(color=Hostile()),
        "css color": dict(color="RebeccaPurple"),
        "tuple color": dict(color=(1, 0, 0.5)),
        "wide color": dict(color=2**40 + 5),
        "text payload": dict(payload="text"),
        "hostile payload": dict(payload=Hostile()),
        "bool payload": dict(payload=True),
        "huge payload": dict(payload=-(2**70)),
        "endless payload": dict(payload=10**400),
        "ragged payload": dict(payload=[[1], [2, 3]]),
        "object payload": dict(payload=[None, {}]),
        "cyclic payload": dict(payload=loop),
        "negative category": dict(category=-1),
        "float category": dict(category=1.5),
        "surrogate \ud800": dict(domain="d\udc80", category="c\udfff"),
        b"invalid \xff": {},
        "nul\0tail": {},
        42: dict(domain=7),
        "x" * 5_000_000: {},
    }
    domain = nvtx.get_domain("methods")
    warned = {}
    for message, options in cases.items():
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            nvtx.mark(message, **options)
            with nvtx.annotate(message, **options):
                nvtx.end_range(nvtx.start_range(message, **options))
            options.pop("domain", None)
            domain.push_range(domain.get_event_attributes(message, **options))
            domain.pop_range()
        if caught:
            warned[message] = [f"{w.category.__name__} {w.filename == __file__}" for w in caught]
    print("\nwarned", json.dumps(warned), flush=True)
"""
WARNED = {
    name: ["NvtxWarning True"] * 4
    for name in (
        "unknown color,hostile color,text payload,hostile payload,negative category,float category"
    ).split(",")
}


def warnings_in(stdout):
    return json.loads(stdout.partition("\nwarned ")[2].partition("\n")[0])


def test_odd_values_without_a_tool(tmp_path):
    assert warnings_in(python(write(tmp_path / "odd.py", ODD), cwd=tmp_path).stdout) == WARNED


@pytest.mark.parametrize("tool", ["nsys", "recorder"])
def test_odd_values_with_a_tool(trace, tool):
    events = trace(tool, ODD)
    assert warnings_in(events.stdout) == WARNED
    assert len(events.manual()) == 20 * 4
    marks = {event.message: event for event in events if event.kind == "mark"}
    colors = [marks[f"{name} color"].color for name in ("unknown", "css", "tuple", "wide")]
    assert colors == [0x0000FF, 0xFF663399, 0xFFFF0080, 5]
    payloads = [marks[f"{name} payload"].payload for name in ("text", "bool", "huge", "ragged")]
    assert payloads == [None, 1, -(2.0**70), None]
    escaped = marks[r"surrogate \ud800"]
    assert (escaped.domain, escaped.category) == (r"d\udc80", r"c\udfff")
    assert marks["42"].domain == "7"
    assert {r"invalid \xff", "nul", "x" * 4096} <= set(marks)


def test_numpy_scalars_are_numbers(trace):
    pytest.importorskip("numpy")
    program = """
        import numpy as np, nvtxauto as nvtx
        nvtx.mark("a", np.uint32(9), category=np.int8(3), payload=np.int16(-4))
        nvtx.mark("b", payload=np.float32(0.5))
        nvtx.mark("c", payload=np.arange(3))
    """
    a, b, c = trace("recorder", program, flags=["--exclude", "*"])
    assert (a.color, a.category, a.payload, b.payload, c.payload) == (9, 3, -4, 0.5, None)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: nvtxauto.annotate(colour="red"), "unexpected keyword argument 'colour'"),
        (lambda: nvtxauto.mark("a", message="b"), "multiple values for argument 'message'"),
        (lambda: nvtxauto.push_range(*"abcdef"), "at most 5 positional"),
        (lambda: nvtxauto.end_range(), "missing its argument 'range_id'"),
        (lambda: nvtxauto.end_range(5), r"ends with Domain.end_range\(\)"),
        (lambda: nvtxauto.get_domain().push_range("x"), r'push_range\(message="step"\)'),
        (lambda: nvtxauto.get_domain().end_range("x"), "integer"),
        (lambda: nvtxauto.annotate.__enter__(5), "doesn't apply to"),
        (lambda: nvtxauto.annotate.__dict__["__exit__"].__get__(5), "doesn't apply to"),
    ],
)
def test_a_wrong_call_says_what_is_wrong(call, message):
    with pytest.raises(TypeError, match=message):
        call()


@pytest.mark.parametrize(
    ("color", "number"),
    [
        (None, 0x0000FF),
        ("green", 0x008000),
        ("rapids", 0x7400FF),
        ("Green", 0xFF008000),
        ("lightgoldenrodyellow", 0xFFFAFAD2),
        ("#76B900", 0xFF76B900),
        ("#76b90080", 0x8076B900),
        ("#abc", 0xFFAABBCC),
        ("#abc0", 0x00AABBCC),
        ([0, 1, 0, 0.2], 0x3300FF00),
        (0x12345678, 0x12345678),
    ],
)
def test_colors_need_no_matplotlib(color, number, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    assert color_to_hex(color) == number


@pytest.mark.parametrize("color", ["", "gren", "#12345", "#12_456", "76B900", (255, 0, 0), 1.5])
def test_color_to_hex_refuses_what_is_no_color(color):
    with pytest.raises(TypeError, match="give a CSS name") as refusal:
        color_to_hex(color)
    assert isinstance(refusal.value, ValueError)


@pytest.mark.linux
def test_nvtx_disable_turns_everything_off(trace):
    program = """
        import os, nvtx as theirs
        os.environ["NVTX_DISABLE"] = "0"
        import nvtxauto as nvtx
        assert not nvtx.enabled() and nvtx.annotate(color="no such color")(len) is len
        with nvtx.annotate("off") as entered:
            nvtx.push_range("off", payload=object())
            nvtx.pop_range()
            nvtx.get_domain("lib").mark(message="off")
        assert entered is None and nvtx.start_range("off") is None
        theirs.mark("on")
    """
    pytest.importorskip("nvtx")
    events = trace("nsys", program, env={"PYTHONWARNINGS": "error::UserWarning"})
    assert [event.message for event in events] == ["on"]
