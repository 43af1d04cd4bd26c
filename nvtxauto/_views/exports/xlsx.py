"""Writes a table as an Excel workbook, in which every name is a text cell."""

from __future__ import annotations

import tempfile
from typing import Any, BinaryIO

from nvtxauto._analysis import Progress
from nvtxauto._analysis.table import Table
from nvtxauto._base.errors import OptionError, require

_MOST_ROWS, _LONGEST_TEXT = 2**20 - 1, 2**15 - 1  # Excel's limits
_ROWS_MEASURED, _WIDEST_COLUMN = 200, 60


def write_xlsx(table: Table, file: BinaryIO, header: bool, progress: Progress | None) -> None:
    writer = require("xlsxwriter", "the xlsx format", "XlsxWriter")
    if len(table) > _MOST_ROWS:
        raise OptionError(
            f"{table.name} has {len(table):,} rows, and a sheet holds {_MOST_ROWS:,}. "
            "Narrow it with --start and --end, or use -f csv"
        )
    # After a failure the writer still has a file open there, which not every system deletes.
    with tempfile.TemporaryDirectory(prefix="nvtxauto-", ignore_cleanup_errors=True) as folder:
        settings = {"constant_memory": True, "use_zip64": True, "tmpdir": folder}
        book = writer.Workbook(file, settings)
        _fill(book, table, header, progress)
        try:
            book.close()
        except writer.exceptions.FileCreateError as error:
            raise error.args[0] from None  # the OSError that it wraps


def _fill(book: Any, table: Table, header: bool, progress: Progress | None) -> None:
    sheet = book.add_worksheet(table.name)
    sample = [table.columns, *table[:_ROWS_MEASURED]]
    for at, (_, kind, decimals) in enumerate(table._fields):
        shape = "@" if kind == "text" else "0." + "0" * decimals if decimals else "0"
        width = min(max(len(str(row[at])) for row in sample) + 3, _WIDEST_COLUMN)
        sheet.set_column(at, at, width, book.add_format({"num_format": shape}))
    if header:
        sheet.write_row(0, 0, table.columns, book.add_format({"bold": True}))
        sheet.freeze_panes(1, 0)
        sheet.autofilter(0, 0, len(table), len(table.columns) - 1)
    for line, row in enumerate(table, header):
        for at, value in enumerate(row):
            if not isinstance(value, str):
                if value is not None:
                    sheet.write_number(line, at, value)
            elif value.startswith("<r>") and value.endswith("</r>"):
                # XlsxWriter takes such a string for markup of its own, and would not escape it.
                sheet.write_rich_string(line, at, value[0], value[1], value[2:_LONGEST_TEXT])
            else:
                sheet.write_string(line, at, value[:_LONGEST_TEXT])
        if progress and line % 1000 == 0:
            progress("Writing", line, len(table))
