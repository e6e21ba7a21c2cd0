"""The table format for Excel. A number or date that Excel could not hold exactly is written as text."""

import datetime
import decimal
import math
import numbers
import pickle
import tempfile
from collections.abc import Sequence
from typing import Any, BinaryIO

from ..._native import loops
from ..._os.overflow import local_scratch
from ..._types.column_types import Columns
from ..._types.plain import simplify
from .._sink import Row
from .._text_cells import render_table_cell
from .format import PartFile, TableFormat
from .lines import Lines

_MAX_TEXT_LENGTH = 32_767  # in UTF-16 code units
_EXACT_DIGITS = 15
_FIRST_DAY = datetime.date(1900, 3, 1)  # before it, Excel's calendar has a day that never was
_NUMBER_FORMATS = {datetime.date: "yyyy-mm-dd", datetime.datetime: "yyyy-mm-dd hh:mm:ss", datetime.time: "hh:mm:ss"}
_COLUMN_WIDTH = 19  # enough for a date and time, which a narrower column shows as ####

ExcelValue = bool | float | str | datetime.date | datetime.time


def _to_excel_value(value: Any) -> ExcelValue | None:
    """Return a value as a type that Excel has, or else as its text. Raise if that text is too long for a cell."""
    value = simplify(value)
    if value is None or type(value) is bool:
        return value
    if isinstance(value, float):
        if math.isfinite(value):
            return float(value)
    elif isinstance(value, numbers.Integral | decimal.Decimal) and _fits_excel_number(value):
        return float(value)
    elif isinstance(value, datetime.date | datetime.time) and _fits_excel_time(value):
        if type(value) in _NUMBER_FORMATS:
            return value
        return value.to_pydatetime()  # type: ignore[union-attr, no-any-return]  # a pandas Timestamp
    text = (render_table_cell(value, "strict") or b"").decode()
    if len(text.encode("utf-16-le")) > 2 * _MAX_TEXT_LENGTH:
        raise ValueError(
            f"a text of {len(text):,} characters is longer than the {_MAX_TEXT_LENGTH:,} that a cell holds"
        )
    return text


def _fits_excel_number(number: Any) -> bool:
    """Return whether an integer or Decimal keeps its exact value in the 15 digits that Excel shows."""
    if isinstance(number, decimal.Decimal) and not number.is_finite():
        return False
    if abs(number) >= 10**_EXACT_DIGITS:
        return False
    return bool(decimal.Decimal(f"{float(number):.{_EXACT_DIGITS}g}") == number)


def _fits_excel_time(value: datetime.date | datetime.time) -> bool:
    """Return whether a date or time has no zone, is in whole milliseconds, and is not too early for Excel."""
    if type(value) not in _NUMBER_FORMATS and not hasattr(value, "to_pydatetime"):
        return False
    if isinstance(value, datetime.date) and value.toordinal() < _FIRST_DAY.toordinal():
        return False
    if getattr(value, "microsecond", 0) % 1000 or getattr(value, "nanosecond", 0):
        return False
    return getattr(value, "tzinfo", None) is None


class _FullPrecisionFloat(float):
    """Formats itself with all of its digits. XlsxWriter asks for sixteen, and a float may need seventeen."""

    def __format__(self, spec: str) -> str:
        return float.__repr__(self).removesuffix(".0")


class XlsxFormat(TableFormat):
    """Writes a table as a workbook with one sheet."""

    most_rows = 1_048_575  # below the header
    has_fragments = False

    def __init__(self, sheet: str | None) -> None:
        self._sheet = sheet

    def stage_cell(self, cell: Any) -> ExcelValue | None:
        return _to_excel_value(cell)

    def pack(self, columns: dict[str, list[Any]], count: int) -> tuple[Lines, Columns]:
        """Return a batch in which each line is a pickled row, without its empty cells."""
        rows = loops.rows_of(list(columns), list(columns.values()), count)
        filled_rows = ({name: cell for name, cell in row.items() if cell is not None} for row in rows)
        return Lines.of(list(map(pickle.dumps, filled_rows))), {}

    def load(self, data: bytes) -> Lines:
        return Lines.from_bytes(data)

    def begin(self, columns: Columns, *, has_part_size: bool) -> None:
        self._names = list(columns)

    def convert(self, batch: Lines) -> tuple[list[Row], int]:
        return list(map(pickle.loads, batch.split())), self.group_bytes

    def concatenate(self, groups: Sequence[list[Row]]) -> list[Row]:
        return [row for group in groups for row in group]

    def open(self, file: BinaryIO, folder: str, *, is_continuation: bool = False) -> PartFile:
        return _WorkbookPart(file, self._names, self._sheet)


class _WorkbookPart(PartFile):
    """Writes rows below a frozen header. XlsxWriter keeps them in temporary files until the workbook is closed."""

    def __init__(self, file: BinaryIO, names: list[str], sheet: str | None) -> None:
        from xlsxwriter import Workbook

        from .xlsx_text import ExactTextWorksheet

        self._directory = tempfile.TemporaryDirectory(dir=local_scratch())
        self._book = Workbook(file, {"constant_memory": True, "tmpdir": self._directory.name, "use_zip64": True})
        self._sheet = self._book.add_worksheet(sheet, worksheet_class=ExactTextWorksheet)
        self._styles = {kind: self._book.add_format({"num_format": text}) for kind, text in _NUMBER_FORMATS.items()}
        self._column_numbers = {name: number for number, name in enumerate(names)}
        self._next_row = 0
        self._sheet.set_column(0, len(names) - 1, _COLUMN_WIDTH)
        self._sheet.freeze_panes(1, 0)
        header = {name: name for name in names}
        self.add([header])

    def add(self, rows: list[Row]) -> None:
        for row in rows:
            for name, value in row.items():
                self._write_cell(self._next_row, self._column_numbers[name], value)
            self._next_row += 1

    def _write_cell(self, row: int, column: int, value: ExcelValue) -> None:
        if type(value) is float:
            self._sheet.write_number(row, column, _FullPrecisionFloat(value))
        elif type(value) is bool:
            self._sheet.write_boolean(row, column, value)
        elif type(value) is str:
            self._sheet.write_string(row, column, value)
        else:
            self._sheet.write_datetime(row, column, value, self._styles[type(value)])

    def close(self) -> None:
        with self._directory:
            self._book.close()
