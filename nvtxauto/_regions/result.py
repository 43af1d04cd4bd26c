"""What `on_region` is given."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from nvtxauto._analysis.table import Table
    from nvtxauto._analysis.tree import Node


@dataclass(frozen=True)
class RegionResult:
    """A region that has ended. Only nvtxauto makes these, and it may add fields."""

    __module__ = "nvtxauto"

    name: str
    files: tuple[Path, ...]
    """The SQLite trace, then the .nsys-rep if nsys made one. Empty with `attach=False`."""
    report: str = field(repr=False)
    """Its section of the run's report, as plain text."""
    html: str = field(repr=False)
    """The same as an HTML fragment that needs no other file, to put into another page."""
    tree: Node = field(repr=False)
    tables: dict[str, Table] = field(repr=False)
    """The reports that had data, by name."""
    notes: tuple[str, ...] = ()

    def _repr_html_(self) -> str:
        return self.html
