"""An explanation as people read it: on one screen, or only its top findings beneath a tree."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from nvtxauto._analysis.explain import Device, Explanation, Remark
from nvtxauto._analysis.findings import NOTABLE, Finding, Located
from nvtxauto._analysis.notes import counted
from nvtxauto._base.text import duration, printable
from nvtxauto._views import overhead
from nvtxauto._views.terminal import styled
from nvtxauto._views.terminal.labels import first_few
from nvtxauto._views.terminal.styled import Line

SHOWN, TOP = 5, 3  # findings: in `explain`, and wherever they come with something else
PARTS = {
    "Compute": "compute_ns",
    "Communication": "exposed_communication_ns",
    "Copies": "copy_ns",
    "Idle": "idle_ns",
}
_WIDEST = 100
_DEVICE_LINES = 8
_INDENT = "   "
_NO_GPU = (
    "This trace has no GPU work, so it cannot say when a GPU waited. For that, record with "
    "`nvtxauto --torch` or `--nsys` on a machine with a GPU."
)
_NONE_PROFILED = (
    "This trace has no GPU work, so it cannot say when a GPU waited: --torch saw none while "
    "PyTorch's profiler ran. If the program used a GPU, see the trace's notes, or choose some "
    "steps with --window."
)
_REMARKS = {
    "start-up": "Before the steady state, the GPU was idle for {}.",
    "shut-down": "After its last kernel, the GPU was idle for {}.",
    "covered-wait": "The CPU waited for a GPU that was computing, which loses no GPU time: {}.",
    "self-time": "The main thread's time went mostly to: {}.",
}


def explanation_lines(explanation: Explanation, width: int) -> list[Line]:
    width = min(width, _WIDEST)
    lack = _NONE_PROFILED if explanation._has_torch_option else _NO_GPU
    if explanation._is_filtered:
        lack = "No GPU work passes the filters."
        lack += " --torch has it only while PyTorch's profiler ran." * explanation._has_torch_option
    blocks = [_devices(explanation) if explanation.devices else styled.wrap(lack, width, "dim")]
    blocks.append(_warnings(explanation, width))
    blocks += _findings(explanation, width, SHOWN) or [[[("Nothing stands out.", "bold")]]]
    if (more := len(explanation.findings) - SHOWN) > 0:
        blocks.append([[(f"… {counted(more, 'smaller finding')}: see -f json", "dim")]])
    texts = list(remarks(explanation))
    if explanation.corrected:
        texts.append(overhead.taken_off(explanation._taken_off_ns, explanation._measured_ns))
    texts += [f"Note: {note}." for note in explanation.notes if note not in explanation._warnings]
    has_functions = all(any(each.automatic for each in f._frames) for f in explanation.findings[:1])
    if not (has_functions or explanation._has_torch_option):
        texts.append("For functions, files and lines, record with `nvtxauto --torch` or `--nsys`.")
    blocks.append([line for text in texts for line in styled.wrap(text, width, "dim")])
    return [styled.clip(line, width) for line in _joined(blocks)]


def top_finding_lines(explanation: Explanation, width: int) -> list[Line]:
    """Return nothing for a run without findings and without a GPU."""
    width = min(width, _WIDEST)
    blocks = _findings(explanation, width, TOP)
    if not blocks and explanation.devices:
        blocks = [[[("Nothing stands out in how the GPU is kept busy.", "bold")]]]
    return [styled.clip(line, width) for line in _joined([_warnings(explanation, width), *blocks])]


def _warnings(explanation: Explanation, width: int) -> list[Line]:
    texts = (f"Warning: {printable(note)}." for note in explanation._warnings)
    return [line for text in texts for line in styled.wrap(text, width, "yellow")]


def _joined(blocks: Sequence[list[Line]]) -> list[Line]:
    return [line for block in blocks if block for line in ([], *block)][1:]


def most_idle(devices: Sequence[Device], count: int) -> list[Device]:
    """Return `count` devices in their order: those that compute least, and the busiest."""
    by_use = sorted(range(len(devices)), key=lambda i: devices[i].compute_ns)
    return [devices[i] for i in sorted({*by_use[: count - 1], *by_use[-1:]})]


def device_name(explanation: Explanation, device: Device) -> str:
    whose = f"{printable(device.process[:60])}, " if explanation._processes > 1 else ""
    return f"{whose}GPU {device.device}"


def _devices(explanation: Explanation) -> list[Line]:
    devices = most_idle(explanation.devices, _DEVICE_LINES)
    parts = dict(PARTS)
    if not any(device.communication_ns for device in devices):
        del parts["Communication"]
    grid = []
    for device in devices:
        shares = [getattr(device, name) / (device.span_ns or 1) for name in parts.values()]
        heats = [
            "green",
            *("red" if s >= 0.5 else "yellow" if s >= 0.1 else "" for s in shares[1:]),
        ]
        cells = [(f"{share:.1%}", heat) for share, heat in zip(shares, heats, strict=True)]
        grid.append([(duration(device.span_ns), ""), *cells])
    lines = styled.align(grid, ["Time", *parts])
    lines[0].append(("From each GPU's first work to its last", "dim"))
    for line, device in zip(lines[1:], devices, strict=True):
        line.append((device_name(explanation, device), ""))
    if more := len(explanation.devices) - len(devices):
        lines.append([(f"… {counted(more, 'more GPU')}, between these: see -f json", "dim")])
    return lines


def place(located: Located) -> str:
    """Return the end of the call path, with the file and line of the user's innermost function."""
    location = located._own.location or (located.file and f"{located.file}:{located.line}")
    return printable(located._where + (f"  ({location[-200:]})" if location else ""))


def gain(explanation: Explanation, finding: Finding) -> str:
    whole = "the steady state" if explanation.devices and not finding.warm_up else "the run"
    text = f"up to {duration(finding._saving_ns)}{' once' * finding.warm_up}"
    text += f", {finding._share:.0%} of {whole}"
    if explanation._processes > 1:
        everywhere = len(finding.processes) == explanation._processes
        text += "; in every process" if everywhere else f"; in {first_few(finding.processes)}"
    return text


def _findings(explanation: Explanation, width: int, most: int) -> list[list[Line]]:
    blocks = []
    room = width - len(_INDENT)
    for number, finding in enumerate(explanation.findings[:most], 1):
        title, saving = f"{number}. {finding.title}:", gain(explanation, finding)
        fits = styled.cells(f"{title} {saving}") <= width
        lines = [] if fits else styled.wrap(saving, room, "yellow")
        lines += styled.wrap(f"in {place(finding)}", room, "own")
        lines += styled.wrap(printable(finding.evidence), room)
        lines += styled.wrap(f"To do: {printable(finding.advice)}", room, "green")
        heading = [(title, "bold"), (f" {saving}" if fits else "", "yellow")]
        blocks.append([heading, *([(_INDENT, ""), *line] for line in lines)])
    return blocks


def remarks(explanation: Explanation) -> Iterator[str]:
    by_kind: dict[str, list[Remark]] = {kind: [] for kind in _REMARKS}
    for remark in explanation.remarks:
        by_kind[remark.kind].append(remark)
    for kind, group in by_kind.items():
        if group:
            whose = f"{printable(group[0].process)}: " if explanation._processes > 1 else ""
            yield whose + _REMARKS[kind].format("; ".join(map(_remark, group[:TOP])))


def _remark(remark: Remark) -> str:
    amount = duration(remark._shown_ns)
    if remark._shown_ns == remark.ns and remark.overhead_ns > NOTABLE * remark.ns:
        amount += f" ({duration(remark.overhead_ns)} of it tracing)"
    return f"{amount} in {place(remark)}"
