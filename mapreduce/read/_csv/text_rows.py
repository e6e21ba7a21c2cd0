"""Hold some rows of a CSV block as text, whether the compiled scanner or the csv module has parsed them."""

import re
from abc import ABC, abstractmethod
from bisect import bisect_left, bisect_right
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cached_property
from itertools import accumulate, islice, pairwise
from operator import itemgetter
from typing import Any

from .._splits import Reject
from .._text import Block, iter_lines, legible
from .dialect import Dialect


class TextRows(ABC):
    """Holds some rows of a block, with the numbers of the lines that they start on."""

    def __init__(self, numbers: Sequence[int], block: Block) -> None:
        self.numbers = numbers
        self.origin = block.origin
        self.done = block.done

    @abstractmethod
    def texts(self, position: int, indexes: Iterable[int] | None = None) -> list[str]:
        """Return a column's texts, in all rows or in those with these indexes. A cell that a row lacks is empty."""

    @abstractmethod
    def widths(self) -> list[int]:
        """Return the number of cells in each row."""

    @abstractmethod
    def lists(self, columns: list[list[Any]]) -> list[list[Any]]:
        """Return each row as a list of its own length. `columns` has the values of the first; the rest are texts."""

    @abstractmethod
    def drop(self, indexes: Collection[int]) -> None:
        """Remove the rows with these indexes."""

    @abstractmethod
    def _raw_text_at(self, number: int) -> str:
        """Return the text of the row that starts on this line, with its line end."""

    def text_at(self, number: int) -> str:
        """Return the text of the row that starts on this line, as it is in the file but without its line end."""
        return legible(self._raw_text_at(number).rstrip("\r\n"))

    def text_of(self, index: int) -> str:
        """Return the text of the row with this index, as `text_at` does."""
        return self.text_at(self.numbers[index])

    def reject(self, number: int, reason: str, reject: Reject) -> None:
        """Pass the row that starts on this line to `reject`."""
        reject(self.origin._replace(line=number), reason, self.text_at(number))

    def reject_and_drop(self, reasons: Mapping[int, str], reject: Reject) -> None:
        """Reject and remove the rows whose indexes have a reason."""
        for index in sorted(reasons):
            self.reject(self.numbers[index], reasons[index], reject)
        self.drop(reasons)


class ScannedRows(TextRows):
    """Wraps the compiled `CsvCells` of a block whose first line has the number `block_line`."""

    def __init__(self, cells: Any, block: Block, block_line: int) -> None:
        super().__init__(cells.line_numbers(block_line), block)
        self.cells = cells
        self._block_line = block_line

    def texts(self, position: int, indexes: Iterable[int] | None = None) -> list[str]:
        texts: list[str] = self.cells.texts(position, range(len(self.numbers)) if indexes is None else indexes)
        return texts

    def widths(self) -> list[int]:
        return self.cells.widths()  # type: ignore[no-any-return]

    def lists(self, columns: list[list[Any]]) -> list[list[Any]]:
        return self.cells.lists(columns)  # type: ignore[no-any-return]

    def drop(self, indexes: Collection[int]) -> None:
        self.cells.drop(indexes)
        self.numbers = self.cells.line_numbers(self._block_line)

    def _raw_text_at(self, number: int) -> str:
        return self.cells.row_text(bisect_left(self.numbers, number))  # type: ignore[no-any-return]


class ParsedRows(TextRows):
    """Holds rows that the csv module has parsed."""

    def __init__(
        self,
        cells: list[list[str]],
        numbers: Sequence[int],
        block: Block,
        dialect: Dialect,
        *,
        block_line: int,
        end_line: int,
    ) -> None:
        """`block_line` is the number of the block's first line, and `end_line` that of the line after the rows."""
        super().__init__(numbers, block)
        self.cells = cells
        self._all_numbers = numbers  # also of the rows that are dropped later
        self._block_line = block_line
        self._end_line = end_line
        self._text = block.text
        self._dialect = dialect

    def texts(self, position: int, indexes: Iterable[int] | None = None) -> list[str]:
        rows = self.cells if indexes is None else [self.cells[index] for index in indexes]
        return _column_of(rows, position)

    def nullable_texts(self, position: int) -> list[str | None]:
        """Return a column's texts, in which an empty cell is None unless it is in quotes."""
        texts = self.texts(position)
        if "" not in texts or self._with_quotes_shown is None:
            return [text or None for text in texts]
        shown = _column_of(self._with_quotes_shown, position)
        return [text if is_present else None for text, is_present in zip(texts, shown, strict=True)]

    def widths(self) -> list[int]:
        return list(map(len, self.cells))

    def lists(self, columns: list[list[Any]]) -> list[list[Any]]:
        if not columns:
            return self.cells
        rows = zip(zip(*columns, strict=True), self.cells, strict=True)
        return [[*values[: len(row)], *row[len(values) :]] for values, row in rows]

    def drop(self, indexes: Collection[int]) -> None:
        self.cells = [row for index, row in enumerate(self.cells) if index not in indexes]
        self.numbers = [number for index, number in enumerate(self.numbers) if index not in indexes]
        vars(self).pop("_with_quotes_shown", None)

    @cached_property
    def _with_quotes_shown(self) -> list[list[str]] | None:
        """The rows, in which only the cells that are empty and unquoted are empty; or None if that is so already.

        The csv module gives "" for an empty cell, quoted or not. So the rows are parsed again with each pair of quotes
        doubled, which moves no cell's boundaries, but leaves a quote inside each empty cell that was quoted.
        """
        if not self._dialect.quote:
            return None
        pair = 2 * self._dialect.quote
        separators = self._dialect.delimiter + "\r\n"
        quotes = re.escape(pair)
        cell_ends = re.escape(separators)
        if not re.search(f"{quotes}(?<![^{cell_ends} ]{quotes})(?![^{cell_ends}])", self._text):
            return None
        texts = map(self._raw_text_at, self.numbers)
        # Writers start a row that has no values with a pair of quotes, so that it is not taken for an empty line.
        doubled = (text if text.rstrip(separators) == pair else text.replace(pair, 2 * pair) for text in texts)
        return list(self._dialect.reader(doubled))

    @cached_property
    def _offsets(self) -> list[int]:
        """Where each row starts in the block's text, and where the last one ends."""
        lines = iter_lines(self._text)
        boundaries = [self._block_line, *self._all_numbers, self._end_line]
        return list(accumulate(sum(map(len, islice(lines, end - start))) for start, end in pairwise(boundaries)))

    def _raw_text_at(self, number: int) -> str:
        next_row = bisect_right(self._all_numbers, number)
        return self._text[self._offsets[next_row - 1] : self._offsets[next_row]]


def _column_of(rows: list[list[str]], position: int) -> list[str]:
    try:
        return list(map(itemgetter(position), rows))
    except IndexError:
        return [row[position] if position < len(row) else "" for row in rows]
