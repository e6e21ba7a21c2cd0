"""Work out a CSV file's delimiter and column names from its first lines.

Where the top of a file could be read in two ways, this raises an error that names the option which settles it.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import chain, islice, tee
from typing import NamedTuple

from ...errors import InputError
from .._location import RecordLocation
from .._spelling import Spelling
from .ambiguous_points import columns_with_decimal_points
from .dialect import QUOTE_ADVICE, Dialect, private_csv
from .split_numbers import split_number_advice

_DELIMITERS = ",;\t|"
_SAMPLE_LINES = 100  # read to find the delimiter
_ROWS_BELOW_HEADER = 5  # compared with the header
_ROWS_PAST_TITLE = 30  # even a long title ends within so many rows
_MOST_LINES = 10_000  # read for the header and those rows
_MOST_CHARACTERS = 4 << 20  # the same
_EXCEL_HINT = re.compile(r'"?sep=(.)"?\s*', re.DOTALL)
_JSON = re.compile(r'\{\s*"[^"]*"\s*:.*\}\s*')
_NAME = re.compile(r"\s*[^\W\d]")
_NUMBER = re.compile(r"\s*[-+]?\d[\d.,]*\s*")
# Cells that start with a letter, but are more likely a missing value or an id than a column's name.
_NOT_A_NAME = re.compile(r"n/?a|nan|nil|null|none|inf|infinity|unknown|missing|[^\W\d]+\d+", re.IGNORECASE)
_COMMENT = re.compile(r"#(#|[^,;\t|]* )")  # a header, such as #id,name, has no space in its first name
TITLE_ADVICE = "If there is a title above the header, set `skip_rows` to the number of lines before the header"


class CsvLayout(NamedTuple):
    """Holds what the top of one CSV file says about the rest."""

    dialect: Dialect  # with the delimiter worked out
    names: tuple[str, ...] | None  # None if rows are read as lists, or the file is empty
    preamble: int  # the number of lines before the first row of data
    width: int = 0  # the number of cells in the header, with any empty ones on its right
    has_header: bool = True
    # Whether the rows near the top go on to another width, so that a ragged row may be the fault of the layout.
    is_doubtful: bool = False
    decimal_point_columns: tuple[int, ...] = ()  # the positions at which the first rows have a number such as 0.5


def is_empty(row: list[str]) -> bool:
    """Return whether a row holds nothing. Spreadsheets save one as delimiters alone, but a lone `""` is a value."""
    return row != [""] and not any(map(str.strip, row))


def without_padding(row: list[str], least: int = 0) -> list[str]:
    """Return a row without the empty cells that a spreadsheet adds on the right, but keep `least` cells."""
    width = len(row)
    while width > least and not row[width - 1].strip():
        width -= 1
    return row[:width]


def find_layout(
    lines: Iterator[str],
    path: str | None,
    dialect: Dialect,
    *,
    header: bool,
    skip_rows: int,
    names: tuple[str, ...] | None,
    spelling: Spelling,
) -> CsvLayout:
    """Return the layout of the file that has these lines. `names` are the user's, for a file with no header."""
    preamble = sum(1 for _ in islice(lines, skip_rows))
    delimiter = dialect.delimiter
    for line in lines:  # find the first line that has content
        if hint := _EXCEL_HINT.fullmatch(line):
            delimiter = delimiter or hint[1]
        elif line.strip((delimiter or ",;\t") + " \r\n") and not (dialect.comment and line.startswith(dialect.comment)):
            break
        preamble += 1
    else:
        return CsvLayout(dialect._replace(delimiter=delimiter or ","), None, preamble)

    location = RecordLocation(path, preamble + 1)
    is_guessing = not delimiter  # if so, the header is tidied too, and checked more closely
    if is_guessing and _JSON.fullmatch(line):
        raise InputError(f"{location}: this looks like JSON. Use read.jsonl; if it is CSV after all, set `delimiter`")
    if header and dialect.comment is None and _COMMENT.match(line):
        raise InputError(
            f"{location}: this looks like a comment, not a header. If it is one, set `comment` to '#', or `skip_rows` "
            "to the number of lines before the header; if it is the header, set `comment` to ''"
        )
    sample, lines = tee(chain([line], _within_limits(lines)))
    if is_guessing:
        top = list(islice(sample, _SAMPLE_LINES))
        if len(names or ()) <= 1 and _is_one_column_of_numbers(top, spelling, header=header):
            delimiter = ";"
        else:
            delimiter = _find_delimiter(top, dialect, location, header=header)
    spaced = header and is_guessing and 0 < line.count(delimiter) == line.count(delimiter + " ")
    dialect = dialect._replace(delimiter=delimiter, spaced=spaced)
    if not header:
        if names is not None and _holds_names(line, dialect, names):  # the file has a header after all
            preamble += 1
        rows = list(islice(dialect.reader(lines), _ROWS_PAST_TITLE))
        return CsvLayout(
            dialect,
            names,
            preamble,
            width=len(names or ()),
            has_header=False,
            is_doubtful=names is not None and _end_in_another_width(rows, len(names)),
            decimal_point_columns=columns_with_decimal_points(rows, len(names or ()), delimiter),
        )

    reader = dialect.reader(lines, strict=True)
    try:
        cells: list[str] = next((row for row in reader if not is_empty(row)), [])
    except private_csv().Error:
        raise InputError(f"{location}: the header's quotes do not enclose whole fields. {QUOTE_ADVICE}") from None
    header_names = without_padding(cells)
    if is_guessing:
        header_names = [name.strip() for name in header_names]
    rows = list(islice(dialect.reader(lines), _ROWS_PAST_TITLE))
    below = [without_padding(row) for row in rows[:_ROWS_BELOW_HEADER] if not is_empty(row)]
    _check_names(header_names, below, location, delimiter)
    if is_guessing and not skip_rows and not all(map(str.isidentifier, header_names)) and _starts_with_header(below):
        raise InputError(
            f"{location}: the row below this one looks like the header, with words above numbers. {TITLE_ADVICE}; "
            "otherwise set `delimiter`"
        )
    return CsvLayout(
        dialect,
        tuple(header_names),
        preamble + reader.line_num,
        width=len(cells),
        is_doubtful=_end_in_another_width(rows, len(header_names)),
        decimal_point_columns=columns_with_decimal_points(rows, len(header_names), delimiter),
    )


def _end_in_another_width(rows: list[list[str]], width: int) -> bool:
    """Return whether neither of the last two rows has so many cells. A single such row may just be broken."""
    last_rows = islice((row for row in reversed(rows) if not is_empty(row)), 2)
    return all(len(without_padding(row, width)) != width for row in last_rows)


def _within_limits(lines: Iterator[str]) -> Iterator[str]:
    """Yield the first lines, but never so many that a huge cell or an unclosed quote would fill memory."""
    size = 0
    for line in islice(lines, _MOST_LINES):
        size += len(line)
        if size > _MOST_CHARACTERS:
            return
        yield line


def _holds_names(line: str, dialect: Dialect, names: tuple[str, ...]) -> bool:
    """Return whether the line's cells are exactly these names."""
    return without_padding([cell.strip() for cell in next(dialect.reader([line]))]) == list(names)


def _check_names(names: list[str], below: list[list[str]], location: RecordLocation, delimiter: str) -> None:
    """Raise if a column that has values in the rows below lacks a name, or if a name is repeated."""
    # The first column may go without a name, as an index does. Others do so under a title of merged cells.
    for index in range(1, min(map(len, below), default=0)):
        if index >= len(names) or (not names[index] and below[0][index].strip()):
            is_too_long = delimiter == "," and index >= len(names)
            advice = split_number_advice(below[0], len(names)) if is_too_long else None
            raise InputError(
                f"{location}: column {index + 1} has values below this line, but no name in it. "
                f"{advice or TITLE_ADVICE}; otherwise set `delimiter`, or `header=False` to get lists"
            )
    for name, count in Counter(names).items():
        if count > 1:
            raise InputError(
                f"{location}: the column name {name!r} appears {count} times. {TITLE_ADVICE}; "
                "otherwise set `header=False`, with `skip_rows=1`, to get lists"
            )


def _starts_with_header(rows: list[list[str]]) -> bool:
    """Return whether the first row is all words, with a column of numbers below one of them.

    The line above these rows is then probably a title that happens to have as many cells as the header.
    """
    if len(rows) < 3 or not all(_NAME.match(cell) and not _NOT_A_NAME.fullmatch(cell.strip()) for cell in rows[0]):
        return False
    if len(rows[0]) < min(map(len, rows[1:])):  # too short for a header, so it is a broken row
        return False
    return any(all(map(_NUMBER.fullmatch, column[1:])) for column in zip(*rows, strict=False))


def _is_one_column_of_numbers(sample: list[str], spelling: Spelling, *, header: bool) -> bool:
    """Return whether the user's numbers have commas, and these lines have no delimiter but the commas in those."""
    if "," not in (spelling.decimal, spelling.thousands):
        return False
    for index, line in enumerate(sample):
        if set(line).isdisjoint(_DELIMITERS):
            continue
        if header and index == 0:
            return False
        try:
            float(spelling.plain_number(line.strip().strip('"')))
        except ValueError:
            return False
    return True


def _find_delimiter(sample: list[str], dialect: Dialect, location: RecordLocation, *, header: bool) -> str:
    """Return the delimiter that divides the first row into several columns, and the most other rows into as many."""
    text = "".join(sample)
    row_widths = {}  # for each candidate, the number of cells in each row
    for delimiter in _DELIMITERS:
        if delimiter in text and delimiter not in (dialect.quote, dialect.escape):
            rows = dialect._replace(delimiter=delimiter, spaced=True).reader(sample)
            row_widths[delimiter] = [len(row) for row in rows if not is_empty(row)]

    def keeps_commas_in_numbers(delimiter: str) -> bool:
        return delimiter != "," and _has_commas_in_numbers(sample[1:], dialect._replace(delimiter=delimiter))

    # A candidate's score is the fraction of rows that are as wide as the first.
    scores = {
        delimiter: widths.count(widths[0]) / len(widths)
        for delimiter, widths in row_widths.items()
        if widths and widths[0] > 1
    }
    if "|" in scores and any(score >= scores["|"] for delimiter, score in scores.items() if delimiter != "|"):
        del scores["|"]  # it loses a tie, being more often part of a value
    best_score = max(scores.values(), default=0.0)
    best = [delimiter for delimiter, score in scores.items() if score == best_score]
    if best == [","]:  # decimal commas must not win just because a row is broken
        best += [delimiter for delimiter, score in scores.items() if score > 0.5 and keeps_commas_in_numbers(delimiter)]
    if len(best) > 1:
        clean = [choice for choice in best if not _leaves_stray_quotes(sample, dialect._replace(delimiter=choice))]
        best = clean or best
    if len(best) > 1:
        choices = " or ".join(map(repr, best))
        raise InputError(f"{location}: the columns could be separated by {choices}; set `delimiter`")

    # If another candidate suits the lines below much better, the first line is probably a title.
    for delimiter, widths in row_widths.items():
        below = widths[1:]
        width, count = Counter(below or [1]).most_common(1)[0]
        is_regular_below = width > 1 and count > 1 and count / len(below) > max(0.5, best_score)
        if not is_regular_below or delimiter in best or (delimiter == "," and not header):
            continue
        if best and _only_some_rows_are_broken(best[0], delimiter, row_widths, keeps_commas_in_numbers):
            continue
        second_row = next((line.strip().split(",") for line in sample[1:] if "," in line), [])
        advice = split_number_advice(second_row, columns=1) if delimiter == "," and not best else None
        raise InputError(
            f"{location}: the lines below have {width} columns, separated by {delimiter!r}, and this one does not. "
            f"{advice or TITLE_ADVICE}; otherwise set `delimiter`"
        )
    return best[0] if best else ","


def _has_commas_in_numbers(lines: list[str], dialect: Dialect) -> bool:
    """Return whether most of the cells that hold a comma are numbers, in the rows that have several cells."""
    cells = [cell for row in dialect.reader(lines) if len(row) > 1 for cell in row if "," in cell]
    return 2 * sum(1 for cell in cells if _NUMBER.fullmatch(cell)) > len(cells)


def _only_some_rows_are_broken(
    chosen: str, rival: str, row_widths: dict[str, list[int]], keeps_commas_in_numbers: Callable[[str], bool]
) -> bool:
    """Return whether the delimiter that suits the first line is right, although a rival suits more lines below it.

    Both may suit most rows, as `;` and `,` do in `x;1,5`. Commas inside numbers then settle it. Failing that, the first
    line is a title if the row that would be the rival's header does not suit the chosen delimiter.
    """
    width, *below = row_widths[chosen]
    if 2 * below.count(width) <= len(below):
        return False
    if rival == "," and keeps_commas_in_numbers(chosen):
        return True
    if chosen == "," and keeps_commas_in_numbers(rival):
        return False
    rival_below = row_widths[rival][1:]
    rival_header = rival_below.index(Counter(rival_below).most_common(1)[0][0])
    return rival_header < len(below) and below[rival_header] == width


def _leaves_stray_quotes(sample: list[str], dialect: Dialect) -> bool:
    """Return whether a cell of the first row still holds a quote when it is read in this dialect."""
    return dialect.quote is not None and any(dialect.quote in cell for cell in next(dialect.reader(sample)))
