"""How a CSV file's cells are marked off, and the csv module set up for that."""

from collections.abc import Iterable, Iterator
from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple

from ..._encoding.limits import MAX_RECORD_BYTES
from ...errors import InputError
from .._location import RecordLocation

if TYPE_CHECKING:
    import _csv

QUOTE_ADVICE = (
    'If quotes in this file are plain characters, set `quote=None`; if it writes a quote inside a field as \\", '
    "set `escape` to a backslash"
)
STILL_OPEN = f"a quoted field is still open at the end of the file. {QUOTE_ADVICE}"


def why_misquoted(further_lines: int) -> str:
    """Return the reason for a row with text after a closing quote, which is so many lines below the row's first."""
    reason = f"a field that starts with a quote goes on after the closing one. {QUOTE_ADVICE}"
    if further_lines:
        reason += f". If its own closing quote is missing, add it: the next is {further_lines:,} lines further down"
    return reason


def cannot_skip(place: RecordLocation, reason: str) -> InputError:
    return InputError(f"{place.exact()}: {reason}. The row cannot be skipped, since it is not clear where it ends")


@cache
def private_csv() -> Any:
    """Return a second instance of `_csv`, the module behind `csv`, whose cells may be as long as a record.

    The limit on a cell is a setting of the instance, so the user's `csv.field_size_limit` is neither used nor changed.
    Its readers raise its own `Error`, which is not `csv.Error`.
    """
    from importlib.util import find_spec, module_from_spec

    spec = find_spec("_csv")
    assert spec is not None and spec.loader is not None
    module = module_from_spec(spec)
    spec.loader.exec_module(module)
    module.field_size_limit(2 * MAX_RECORD_BYTES)  # so that the check on a row's length always comes first
    return module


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
        csv = private_csv()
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
        self._at_start = True
        self._reader: _csv.Reader = private_csv().reader(self._lines(lines, mark), **options)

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
