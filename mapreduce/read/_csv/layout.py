"""Work out a CSV file's delimiter and column names from its first lines."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import chain, islice, tee
from typing import NamedTuple

from ...errors import InputError
from .._location import RecordLocation
from .dialect import QUOTE_ADVICE, Dialect, private_csv

_DELIMITERS = ",;\t|"
_SAMPLE_LINES = 100  # for the delimiter
_MOST_LINES, _MOST_CHARACTERS = 10_000, 4 << 20  # for the header and the rows that it is compared with
_EXCEL_HINT = re.compile(r'"?sep=(.)"?\s*', re.DOTALL)
_JSON = re.compile(r'\{\s*"[^"]*"\s*:.*\}\s*')
_NAME, _NUMBER = re.compile(r"\s*[^\W\d]"), re.compile(r"\s*[-+]?\d[\d.,]*\s*")
_NO_VALUE = re.compile(r"n/?a|nan|nil|null|none|inf|infinity|unknown|missing|[^\W\d]+\d+", re.IGNORECASE)
_COMMENT = re.compile(r"#(#|[^,;\t|]* )")  # a header, such as #id,name, has no space in its first name
TITLE_ADVICE = "If there is a title above the header, set `skip_rows` to the number of lines before the header"


class CsvLayout(NamedTuple):
    dialect: Dialect
    names: tuple[str, ...] | None
    preamble: int  # lines before the first row of data
    width: int = 0  # of the header, with any empty cells on its right
    has_header: bool = True


def is_empty(row: list[str]) -> bool:
    """Spreadsheets save an empty row as delimiters alone. A lone `""` is a value that was meant."""
    return row != [""] and not any(map(str.strip, row))


def without_padding(row: list[str], least: int = 0) -> list[str]:
    """Less the empty cells that a spreadsheet adds on the right."""
    width = len(row)
    while width > least and not row[width - 1].strip():
        width -= 1
    return row[:width]


def find_layout(
    lines: Iterator[str], path: str | None, dialect: Dialect, header: bool, skip: int, given: tuple[str, ...] | None
) -> CsvLayout:
    """`given` are the names for a file with no header."""
    preamble, delimiter = sum(1 for _ in islice(lines, skip)), dialect.delimiter
    for line in lines:
        if hint := _EXCEL_HINT.fullmatch(line):
            delimiter = delimiter or hint[1]
        elif line.strip((delimiter or ",;\t") + " \r\n") and not (dialect.comment and line.startswith(dialect.comment)):
            break
        preamble += 1
    else:
        return CsvLayout(dialect._replace(delimiter=delimiter or ","), None, preamble)
    place = RecordLocation(path, preamble + 1)
    if _JSON.fullmatch(line) and not delimiter:
        raise InputError(f"{place}: this looks like JSON. Use read.jsonl; if it is CSV after all, set `delimiter`")
    if header and dialect.comment is None and _COMMENT.match(line):
        raise InputError(
            f"{place}: this looks like a comment, not a header. If it is one, set `comment` to '#', or `skip_rows` to "
            "the number of lines before the header; if it is the header, set `comment` to ''"
        )
    sample, lines = tee(chain([line], _within_limits(lines)))
    tidy = not delimiter
    delimiter = delimiter or _find_delimiter(list(islice(sample, _SAMPLE_LINES)), dialect, place, header)
    spaced = header and tidy and 0 < line.count(delimiter) == line.count(delimiter + " ")
    dialect = dialect._replace(delimiter=delimiter, spaced=spaced)
    if not header:
        is_header = given is not None and _holds_names(line, dialect, given)
        return CsvLayout(dialect, given, preamble + is_header, len(given or ()), has_header=False)
    rows = dialect.reader(lines, strict=True)
    try:
        names = without_padding(cells := next((row for row in rows if not is_empty(row)), list[str]()))
    except private_csv().Error:
        raise InputError(f"{place}: the header's quotes do not enclose whole fields. {QUOTE_ADVICE}") from None
    names = [name.strip() for name in names] if tidy else names
    below = [without_padding(row) for row in islice(dialect.reader(lines), 5) if not is_empty(row)]
    _check_names(names, below, place)
    if tidy and not skip and not all(map(str.isidentifier, names)) and _starts_with_names(below):
        raise InputError(
            f"{place}: the row below this one looks like the header, with words above numbers. {TITLE_ADVICE}; "
            "otherwise set `delimiter`"
        )
    return CsvLayout(dialect, tuple(names), preamble + rows.line_num, len(cells))


def _within_limits(lines: Iterator[str]) -> Iterator[str]:
    """Yield the first lines, but never so many that a huge cell or an unclosed quote would fill memory."""
    size = 0
    for line in islice(lines, _MOST_LINES):
        size += len(line)
        if size > _MOST_CHARACTERS:
            return
        yield line


def _holds_names(line: str, dialect: Dialect, names: tuple[str, ...]) -> bool:
    return without_padding([cell.strip() for cell in next(dialect.reader([line]))]) == list(names)


def _check_names(names: list[str], below: list[list[str]], place: RecordLocation) -> None:
    # The first column may go without a name, as an index does. Others do so under a title of merged cells.
    for index in range(1, min(map(len, below), default=0)):
        if index >= len(names) or (not names[index] and below[0][index].strip()):
            raise InputError(
                f"{place}: column {index + 1} has values below this line, but no name in it. "
                f"{TITLE_ADVICE}; otherwise set `delimiter`, or `header=False` to get lists"
            )
    for name, count in Counter(names).items():
        if count > 1:
            raise InputError(
                f"{place}: the column name {name!r} appears {count} times. {TITLE_ADVICE}; "
                "otherwise set `header=False`, with `skip_rows=1`, to get lists"
            )


def _starts_with_names(rows: list[list[str]]) -> bool:
    """This shows up a title that has as many cells as the header."""
    if len(rows) < 3 or not all(_NAME.match(cell) and not _NO_VALUE.fullmatch(cell.strip()) for cell in rows[0]):
        return False
    return any(all(map(_NUMBER.fullmatch, column[1:])) for column in zip(*rows, strict=False))


def _find_delimiter(sample: list[str], dialect: Dialect, place: RecordLocation, header: bool) -> str:
    """The one that cuts the first row into several columns, and the most other rows into as many."""
    text = "".join(sample)
    present = [d for d in _DELIMITERS if d in text and d not in dialect[1:3]]
    readers = ((d, dialect._replace(delimiter=d, spaced=True).reader(sample)) for d in present)
    widths = {d: [len(row) for row in rows if not is_empty(row)] for d, rows in readers}
    fits = {d: found.count(found[0]) / len(found) for d, found in widths.items() if found and found[0] > 1}
    if len(fits) > 1 and fits.get("|", 1) <= max(fits[d] for d in fits if d != "|"):
        fits.pop("|", None)  # more often a part of a value
    best = [d for d in fits if fits[d] == max(fits.values())]
    if len(best) > 1:
        best = [d for d in best if not _leaves_stray_quotes(sample, dialect._replace(delimiter=d))] or best
    if len(best) > 1:
        choices = " or ".join(map(repr, best))
        raise InputError(f"{place}: the columns could be separated by {choices}; set `delimiter`")
    for delimiter, found in widths.items():
        width, count = Counter(found[1:] or [1]).most_common(1)[0]
        regular_below = width > 1 and count > 1 and count / len(found[1:]) > max([0.5, *fits.values()])
        if regular_below and delimiter not in best and (header or delimiter != ","):
            raise InputError(
                f"{place}: the lines below have {width} columns, separated by {delimiter!r}, and this one does not. "
                f"{TITLE_ADVICE}; otherwise set `delimiter`"
            )
    return best[0] if best else ","


def _leaves_stray_quotes(sample: list[str], dialect: Dialect) -> bool:
    return dialect.quote is not None and any(dialect.quote in cell for cell in next(dialect.reader(sample)))
