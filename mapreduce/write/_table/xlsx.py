"""The table format for Excel. XlsxWriter makes the workbook, around the cells that `xlsx_cells.py` renders."""

import marshal
import tempfile
from collections.abc import Sequence
from typing import Any, BinaryIO

from ..._native import loops
from ..._os.overflow import local_scratch
from ..._types.column_types import Columns
from .._sink import Row
from .format import PartFile, TableFormat
from .lines import Lines
from .xlsx_cells import NUMBER_FORMATS, render_cell

_COLUMN_WIDTH = 19  # enough for a date and time, which a narrower column shows as ####


class XlsxFormat(TableFormat):
    """Writes a table as a workbook with one sheet."""

    most_rows = 1_048_575  # below the header
    has_fragments = False

    def __init__(self, sheet: str | None) -> None:
        self._sheet = sheet

    def stage_cell(self, cell: Any) -> str | None:
        return render_cell(cell)

    def pack(self, columns: dict[str, list[Any]], count: int) -> tuple[Lines, Columns]:
        """Return a batch in which each line is a marshalled row, without its empty cells."""
        rows = loops.rows_of(list(columns), list(columns.values()), count)
        filled_rows = ({name: cell for name, cell in row.items() if cell is not None} for row in rows)
        return Lines.of(list(map(marshal.dumps, filled_rows))), {}

    def load(self, data: bytes) -> Lines:
        return Lines.from_bytes(data)

    def begin(self, columns: Columns, *, has_part_size: bool) -> None:
        self._names = list(columns)

    def convert(self, batch: Lines) -> tuple[list[Row], int]:
        return list(map(marshal.loads, batch.split())), self.group_bytes

    def concatenate(self, groups: Sequence[list[Row]]) -> list[Row]:
        return [row for group in groups for row in group]

    def open(self, file: BinaryIO, folder: str, *, is_continuation: bool = False) -> PartFile:
        return _WorkbookPart(file, self._names, self._sheet)


class _WorkbookPart(PartFile):
    """Writes rows below a frozen header.

    In its mode for constant memory, XlsxWriter keeps a sheet's rows as XML in a temporary file, and copies that into
    the workbook at the end. The rows are written to that file directly.
    """

    def __init__(self, file: BinaryIO, names: list[str], sheet: str | None) -> None:
        from xlsxwriter import Workbook
        from xlsxwriter.utility import xl_col_to_name

        self._directory = tempfile.TemporaryDirectory(dir=local_scratch())
        self._book = Workbook(file, {"constant_memory": True, "tmpdir": self._directory.name, "use_zip64": True})
        for number_format in NUMBER_FORMATS.values():
            self._book.add_format({"num_format": number_format})._get_xf_index()  # which gives it the next number
        self._sheet = self._book.add_worksheet(sheet)
        self._sheet.set_column(0, len(names) - 1, _COLUMN_WIDTH)
        self._sheet.freeze_panes(1, 0)
        self._letters = {name: xl_col_to_name(number) for number, name in enumerate(names)}
        self._rows = 0
        self.add([{name: render_cell(name) for name in names}])

    def add(self, rows: list[Row]) -> None:
        for number, row in enumerate(rows, self._rows + 1):
            cells = [f'<c r="{letter}{number}"{row[name]}' for name, letter in self._letters.items() if name in row]
            self._sheet.row_data_fh.write(f'<row r="{number}">{"".join(cells)}</row>')
        self._rows += len(rows)

    def close(self) -> None:
        sheet = self._sheet
        sheet.dim_rowmin, sheet.dim_rowmax = 0, self._rows - 1
        sheet.dim_colmin, sheet.dim_colmax = 0, len(self._letters) - 1
        with self._directory:
            self._book.close()
