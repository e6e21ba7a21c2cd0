"""A sheet of Excel's as a table's format. What a cell's number or date would change is written as text."""

import datetime
import decimal
import math
import numbers
import tempfile
from typing import Any, BinaryIO

from ..._os.overflow import local_scratch
from ..._types.column_types import Columns
from ..._types.plain import simplest
from .._cells import table_cell
from .format import Format, PartFile
from .rows import Row, each_cell

_LONGEST_TEXT, _DIGITS = 32_767, 15
_FIRST_DAY = datetime.date(1900, 3, 1)  # before it, Excel's calendar has a day that never was
_STYLES = {datetime.date: "yyyy-mm-dd", datetime.datetime: "yyyy-mm-dd hh:mm:ss", datetime.time: "hh:mm:ss"}
_COLUMN_WIDTH = 19  # which shows a date and time, where a narrower column shows ####


def _cell(value: Any) -> Any:
    value = simplest(value)
    if value is None or type(value) is bool:
        return value
    if isinstance(value, float):
        if math.isfinite(value):
            return float(value)
    elif isinstance(value, numbers.Integral | decimal.Decimal) and _is_exact(value):
        return float(value)
    elif isinstance(value, datetime.date | datetime.time) and _is_plain_time(value):
        return value if type(value) in _STYLES else value.to_pydatetime()  # type: ignore[union-attr]
    text = (table_cell(value, "strict") or b"").decode()
    if len(text.encode("utf-16-le")) > 2 * _LONGEST_TEXT:
        raise ValueError(f"a text of {len(text):,} characters is longer than the {_LONGEST_TEXT:,} that a cell holds")
    return text


def _is_exact(number: Any) -> bool:
    if isinstance(number, decimal.Decimal) and not number.is_finite():
        return False
    return bool(abs(number) < 10**_DIGITS) and bool(decimal.Decimal(f"{float(number):.{_DIGITS}g}") == number)


def _is_plain_time(value: Any) -> bool:
    if type(value) not in _STYLES and not hasattr(value, "to_pydatetime"):
        return False
    if isinstance(value, datetime.date) and value.toordinal() < _FIRST_DAY.toordinal():
        return False
    is_fine = getattr(value, "microsecond", 0) % 1000 or getattr(value, "nanosecond", 0)
    return not is_fine and getattr(value, "tzinfo", None) is None


class _AllDigits(float):
    def __format__(self, spec: str) -> str:
        """XlsxWriter asks for sixteen, and a float may need seventeen."""
        return float.__repr__(self).removesuffix(".0")


class Xlsx(Format):
    most_rows = 1_048_575  # below the header

    def draft(self, row: Row) -> Row:
        return each_cell(_cell, row)

    def begin(self, columns: Columns, is_capped: bool) -> None:
        self._names = list(columns)

    def open(self, file: BinaryIO, folder: str) -> PartFile:
        return _Sheet(file, self._names)


class _Sheet(PartFile):
    def __init__(self, file: BinaryIO, names: list[str]) -> None:
        from xlsxwriter import Workbook

        from .xlsx_text import ExactTextWorksheet

        self._directory = tempfile.TemporaryDirectory(dir=local_scratch())
        self._book = Workbook(file, {"constant_memory": True, "tmpdir": self._directory.name, "use_zip64": True})
        self._sheet = self._book.add_worksheet(worksheet_class=ExactTextWorksheet)
        self._styles = {kind: self._book.add_format({"num_format": style}) for kind, style in _STYLES.items()}
        self._columns, self._row = {name: at for at, name in enumerate(names)}, 0
        self._sheet.set_column(0, len(names) - 1, _COLUMN_WIDTH)
        self._sheet.freeze_panes(1, 0)
        self.add([{name: name for name in names}])

    def add(self, rows: list[Row]) -> None:
        for row in rows:
            for name, value in row.items():
                if value is not None:
                    self._write(self._row, self._columns[name], value)
            self._row += 1

    def _write(self, row: int, column: int, value: Any) -> None:
        if type(value) is float:
            self._sheet.write_number(row, column, _AllDigits(value))
        elif type(value) is bool:
            self._sheet.write_boolean(row, column, value)
        elif type(value) is not str:
            self._sheet.write_datetime(row, column, value, self._styles[type(value)])
        else:
            self._sheet.write_string(row, column, value)

    def close(self) -> None:
        with self._directory:
            self._book.close()
