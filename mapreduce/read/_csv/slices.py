"""Slice a CSV file that can only be read from its top, so that no slice ends inside a row."""

from .._slices import Slicer, SlicerInput, Text
from .._splits import InputSplit
from .._text import UTF8_BOM_AS_LATIN1
from .boundaries import BETWEEN_ROWS, RowScanner
from .layout import CsvLayout


class CsvSlicer(Slicer):
    """Ends slices at row boundaries. The first slice also has all the lines above the first row."""

    def __init__(self, input_file: InputSplit, blocks: SlicerInput, layout: CsvLayout) -> None:
        super().__init__(input_file, blocks, only_line_feeds=False, layout=layout)
        self._scanner = RowScanner(layout.dialect)
        self._state = BETWEEN_ROWS
        self._preamble_left = layout.preamble

    def _record_end(self, text: Text, wanted: int) -> int | None:
        start = 0
        while self._preamble_left:
            match = self._line_end.search(text, start)
            if match is None:
                return None
            start = match.end()
            self._preamble_left -= 1
        while True:
            wanted = max(wanted, self._scanner.first_possible_end(text, start, self._state))
            match = self._line_end.search(text, max(start, wanted - 1))
            end = match.end() if match else len(text)
            if start < end:
                lines = text[start:end]
                if not self._is_decoded:
                    lines = lines.decode("latin-1")
                    if self.offset == start == 0:
                        lines = lines.removeprefix(UTF8_BOM_AS_LATIN1)
                self._state = self._scanner.state_after(lines, self._state)
            if match is None:
                return None
            if self._state == BETWEEN_ROWS:
                return end
            start = end
