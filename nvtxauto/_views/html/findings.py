"""The head of a section: where each GPU's time went, and the top findings."""

from __future__ import annotations

from nvtxauto._analysis.explain import Explanation
from nvtxauto._base.text import duration, printable
from nvtxauto._views.html.styles import shown
from nvtxauto._views.terminal import explain as words

_DEVICES = 4
_DEEPEST = 200


def describe(explanation: Explanation, origin: int) -> dict[str, object]:
    """Return what assets/findings.js reads. Times count from `origin`, as the timeline's do."""
    devices = [
        {
            "name": words.device_name(explanation, device),
            "span": duration(device.span_ns),
            "parts": [(label, getattr(device, name)) for label, name in words.PARTS.items()],
        }
        for device in words.most_idle(explanation.devices, _DEVICES)
    ]
    findings = [
        {
            "title": finding.title,
            "gain": words.gain(explanation, finding),
            "place": words.place(finding),
            "evidence": printable(finding.evidence),
            "advice": printable(finding.advice),
            "path": [shown(frame.name) for frame in finding._frames[:_DEEPEST]],
            "span": (finding.start_ns - origin, finding.end_ns - finding.start_ns),
            "process": finding._process,
        }
        for finding in explanation.findings[: words.TOP]
    ]
    remarks = list(words.remarks(explanation)) if devices else []
    warnings = list(map(printable, explanation._warnings))
    return {"devices": devices, "warnings": warnings, "findings": findings, "remarks": remarks}
