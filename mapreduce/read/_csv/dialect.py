"""Describe how a CSV file's cells are separated and quoted, and set up the csv module to read them."""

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


def cannot_skip(location: RecordLocation, reason: str) -> InputError:
    """Return the error for a bad row whose end is unknown, which `skip_bad_records` does not cover."""
    return InputError(f"{location.exact()}: {reason}. The row cannot be skipped, since it is not clear where it ends")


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


class _DefaultQuote(str):
    """Marks the default of `quote`, which equals the `'"'` that a user may pass, but is trusted less."""

    __slots__ = ()


DEFAULT_QUOTE = _DefaultQuote('"')


class Dialect(NamedTuple):
    """Holds the characters that have a special meaning in a CSV file."""

    delimiter: str  # empty until it has been worked out
    quote: str | None
    escape: str | None
    comment: str | None
    spaced: bool = False  # a space follows each delimiter, and is no part of the value

    def check(self) -> None:
        """Raise ValueError unless the user's options make a usable dialect."""
        options = {"delimiter": self.delimiter or None, "quote": self.quote, "escape": self.escape}
        for name, character in options.items():
            if character is None:
                continue
            if not isinstance(character, str) or len(character) != 1 or character in "\r\n":
                raise ValueError(f"{name} must be one character, and not a line end; got {character!r}")
            if list(options.values()).count(character) > 1:
                raise ValueError(f"delimiter, quote and escape must differ, but two are {character!r}")
        if self.comment is not None and (not isinstance(self.comment, str) or set(self.comment) & set("\r\n")):
            raise ValueError(f"comment must be the text that starts one, such as '#'; got {self.comment!r}")

    @property
    def is_ascii(self) -> bool:
        """Whether all of its characters are ASCII, so that they can be found in undecoded bytes."""
        return all(text.isascii() for text in (self.delimiter, self.quote, self.escape, self.comment) if text)

    def reader(self, lines: Iterable[str], *, strict: bool = False) -> "_csv.Reader | _CommentSkippingReader":
        """Return a csv reader of these lines. A comment gives an empty row, so that lines keep their numbers."""
        csv = private_csv()
        options: dict[str, object] = {
            "delimiter": self.delimiter,
            "quotechar": self.quote,
            "quoting": csv.QUOTE_NONE if self.quote is None else csv.QUOTE_MINIMAL,
            "escapechar": self.escape,
            "skipinitialspace": self.spaced,
            "strict": strict,
        }
        if self.comment:
            return _CommentSkippingReader(lines, self.comment, options)
        reader: _csv.Reader = csv.reader(lines, **options)
        return reader

    def is_whole_row(self, line: str) -> bool:
        """Return whether a lenient reader would end the row with this line."""
        reader = self.reader([line, ""])
        next(reader, None)
        return reader.line_num == 1


class _CommentSkippingReader:
    """Wraps a csv reader, and hands it an empty line in location of each comment.

    The lines cannot be filtered beforehand: a line inside a quoted field is no comment, and only the reader knows where
    a row starts.
    """

    def __init__(self, lines: Iterable[str], comment: str, options: dict[str, object]) -> None:
        self._at_row_start = True
        self._reader: _csv.Reader = private_csv().reader(self._blank_comments(lines, comment), **options)

    def _blank_comments(self, lines: Iterable[str], comment: str) -> Iterator[str]:
        for line in lines:
            is_comment = self._at_row_start and line.startswith(comment)
            self._at_row_start = False
            yield "\n" if is_comment else line

    def __iter__(self) -> "_CommentSkippingReader":
        return self

    def __next__(self) -> list[str]:
        self._at_row_start = True
        return next(self._reader)

    @property
    def line_num(self) -> int:
        return self._reader.line_num
