"""What is reported of one region: its call tree, tables and notes, as text and as HTML."""

from __future__ import annotations

import html
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from nvtxauto._analysis.explain import Explanation, explain_beside
from nvtxauto._analysis.reports import REGION_REPORTS, choose_reports
from nvtxauto._analysis.trace import COUNTERS, FOR_ANYTHING
from nvtxauto._base.notes import Note, distinct
from nvtxauto._base.text import printable
from nvtxauto._results import Node, Table, load
from nvtxauto._views.html import Section, prepare, render_report
from nvtxauto._views.terminal import styled
from nvtxauto._views.terminal.explain import top_finding_lines
from nvtxauto._views.terminal.table import table_lines
from nvtxauto._views.terminal.tree import tree_lines

_TREE_LINES = 25
_TABLE_ROWS = 10
# Of the default reports, the text has those that say what the tree does not.
_ADDING_TO_TREE = ("cuda_gpu_kern_sum", "cuda_api_sum")
_FRAME = '<iframe title="{}" style="width:100%;height:85vh;border:0" srcdoc="{}"></iframe>'


@dataclass(frozen=True)
class RegionResult:
    """A region that has ended. Only nvtxauto makes these, and it may add fields."""

    __module__ = "nvtxauto"

    name: str
    files: tuple[Path, ...]
    """The SQLite trace, then the .nsys-rep if nsys made one. Empty with `attach=False`."""
    report: str = field(repr=False)
    """Its part of the run's report, as plain text."""
    html: str = field(repr=False)
    """The same as an HTML fragment that needs no other file, to put into another page."""
    tree: Node = field(repr=False)
    tables: dict[str, Table] = field(repr=False)
    """The reports that had data, by name."""
    notes: tuple[Note, ...] = ()

    def _repr_html_(self) -> str:
        return self.html


class RegionReport:
    """Reads a region's trace, or raises TraceError. `reports` is None for the default ones."""

    def __init__(
        self, name: str, title: str, trace: str, reports: list[str] | None, files: list[str]
    ) -> None:
        self._name, self._title, self._files = name, title, files
        self._trace = load(trace, _parts=FOR_ANYTHING | COUNTERS)
        self._table_names, left_out = choose_reports(self._trace, reports, REGION_REPORTS)
        self._has_default_reports = reports is None
        self._reports = self._table_names if reports is None else reports
        self.notes = distinct([*self._trace.notes, *left_out])

    @cached_property
    def _tree(self) -> Node:
        return self._trace.tree()

    @cached_property
    def _explanation(self) -> Explanation:
        return explain_beside(self._tree._tree, self._trace)

    @cached_property
    def _tables(self) -> dict[str, Table]:
        return {name: self._trace.report(name) for name in self._table_names}

    def text(self, screen: styled.Screen) -> str:
        heading = f"── {styled.shorten(printable(self._title), screen.width - 8)} "
        heading += "─" * (min(screen.width, 100) - styled.cells(heading))
        lines = [[(heading, "bold")]]
        if findings := top_finding_lines(self._explanation, screen.width):
            lines += [*findings, []]
        lines += tree_lines(self._tree, screen.width, max_lines=_TREE_LINES)
        if self._has_default_reports:
            names = [name for name in self._table_names if name in _ADDING_TO_TREE]
            tables = [self._trace.report(name, timeunit="ms") for name in names]
        else:
            tables = list(self._tables.values())
        for table in tables:
            rows = _TABLE_ROWS // 2 if self._has_default_reports else _TABLE_ROWS
            lines += [[], *table_lines(table, screen.width, rows)]
        if self.notes:
            lines += [[], *([(f"Note: {printable(note)}", "")] for note in self.notes)]
        return screen.paint(lines)

    def for_page(self) -> Section:
        return prepare(
            self._trace,
            title=self._title,
            reports=self._reports,
            files=self._files,
            explanation=self._explanation,
        )

    def result(self) -> RegionResult:
        page = render_report([self.for_page()], title=self._title)
        return RegionResult(
            name=self._name,
            files=tuple(map(Path, self._files)),
            report=self.text(styled.Screen(styled.FILE_WIDTH, False, False)),
            html=_FRAME.format(html.escape(printable(self._title)), html.escape(page)),
            tree=self._tree,
            tables=self._tables,
            notes=tuple(self.notes),
        )
