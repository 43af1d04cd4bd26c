"""The rows of a report, for Python, Arrow and pandas."""

from __future__ import annotations

import operator
from collections.abc import Iterator
from typing import Any, overload

from nvtxauto._base.errors import require
from nvtxauto._native import _trace

Row = tuple[Any, ...]
_ROWS_AT_ONCE = 1024


class Table:
    """A report. Rows are tuples in the order of `columns`, with None for an empty cell.

    Polars, DuckDB and PyArrow take a table as it is, through the Arrow PyCapsule interface.
    """

    def __init__(
        self, name: str, title: str, capsule: object, fields: list[tuple[str, str, int]], count: int
    ) -> None:
        """Private: tables come from `Trace.report` and `Trace.ranges`."""
        self.name = name
        self.title = title
        self.columns: tuple[str, ...] = tuple(field[0] for field in fields)
        self._capsule = capsule
        self._fields = fields
        self._count = count

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[Row]:
        return self._rows(0, self._count)

    def _rows(self, first: int, stop: int) -> Iterator[Row]:
        while first < stop:
            rows = _trace.rows(self._capsule, first, min(stop - first, _ROWS_AT_ONCE))
            first += len(rows)
            yield from rows

    @overload
    def __getitem__(self, index: int) -> Row: ...
    @overload
    def __getitem__(self, index: slice) -> list[Row]: ...
    def __getitem__(self, index: int | slice) -> Row | list[Row]:
        if isinstance(index, slice):
            chosen = range(self._count)[index]
            if chosen.step == 1:
                return list(self._rows(chosen.start, chosen.stop))
            return [self[row] for row in chosen]
        if not -self._count <= operator.index(index) < self._count:
            raise IndexError(f"row {index} of a table with {self._count}")
        return _trace.rows(self._capsule, index % self._count, 1)[0]

    def __arrow_c_schema__(self) -> object:
        return _trace.arrow(self._capsule, False)

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return _trace.arrow(self._capsule, True)

    def to_arrow(self) -> Any:
        """Return a `pyarrow.Table`."""
        arrow = require("pyarrow", "to_arrow()", "pyarrow")
        return arrow.RecordBatchReader.from_stream(self).read_all()

    def to_pandas(self) -> Any:
        """Return a `pandas.DataFrame`. Integer columns with empty cells are `Int64`."""
        pandas = require("pandas", "to_pandas()", "pandas pyarrow")
        require("pyarrow", "to_pandas()", "pyarrow")
        table = self.to_arrow()
        frame = table.to_pandas()
        for (name, kind, _), column in zip(self._fields, table.columns, strict=True):
            if kind == "integer" and column.null_count:
                frame[name] = pandas.Int64Dtype().__from_arrow__(column)
        return frame

    def __repr__(self) -> str:
        return f"<nvtxauto.Table {self.name}: {self._count:,} rows, {len(self.columns)} columns>"
