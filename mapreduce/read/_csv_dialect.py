"""How a CSV file's cells are marked off, and the csv module set up for that."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

QUOTE_ADVICE = (
    'If quotes in this file are plain characters, set `quote=None`; if it writes a quote inside a field as \\", '
    "set `escape` to a backslash"
)


class _Unchosen(str):
    __slots__ = ()


USUAL_QUOTE = _Unchosen('"')


class Dialect(NamedTuple):
    delimiter: str
    quote: str | None
    escape: str | None
    comment: str | None
    spaced: bool = False  # a space follows each delimiter, and is no part of the value

    def reader(self, lines: Iterable[str], strict: bool = False) -> Any:
        """A csv.reader. A comment gives an empty row, so that lines keep their numbers."""
        import csv

        options: dict[str, Any] = {
            "delimiter": self.delimiter,
            "quotechar": self.quote,
            "quoting": csv.QUOTE_NONE if self.quote is None else csv.QUOTE_MINIMAL,
            "escapechar": self.escape,
            "skipinitialspace": self.spaced,
            "strict": strict,
        }
        return _WithoutComments(lines, self.comment, options) if self.comment else csv.reader(lines, **options)

    def is_whole_row(self, line: str) -> bool:
        """Whether a lenient reader would take no further line for it."""
        reader = self.reader([line, ""])
        next(reader, None)
        return bool(reader.line_num == 1)


class _WithoutComments:
    """A line inside a quoted field is no comment, and only the reader knows where a row starts."""

    def __init__(self, lines: Iterable[str], mark: str, options: dict[str, Any]) -> None:
        import csv

        self._at_start = True
        self._reader = csv.reader(self._lines(lines, mark), **options)

    def _lines(self, lines: Iterable[str], mark: str) -> Iterator[str]:
        for line in lines:
            is_comment, self._at_start = self._at_start and line.startswith(mark), False
            yield "\n" if is_comment else line

    def __iter__(self) -> "_WithoutComments":
        return self

    def __next__(self) -> list[str]:
        self._at_start = True
        return next(self._reader)

    @property
    def line_num(self) -> int:
        return self._reader.line_num
