"""Work out a CSV file's delimiter and column names from its first lines."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from itertools import chain, islice, tee
from typing import NamedTuple

from ..errors import InputError
from ._place import Place

_DELIMITERS = ",;\t|"
_SAMPLE_LINES = 100
_EXCEL_HINT = re.compile(r'"?sep=(.)"?\s*', re.DOTALL)
TITLE_ADVICE = "If there is a title above the header, set `skip_rows` to the number of lines before the header"


class Layout(NamedTuple):
    delimiter: str
    names: tuple[str, ...] | None
    preamble: int  # lines before the first row of data
    spaced: bool = False  # a space follows each delimiter, and is no part of the value


def is_empty(row: list[str]) -> bool:
    """Spreadsheets save an empty row as delimiters alone. A lone `""` is a value that was meant."""
    return row != [""] and not any(map(str.strip, row))


def without_padding(row: list[str], least: int = 0) -> list[str]:
    """Less the empty cells that a spreadsheet adds on the right."""
    width = len(row)
    while width > least and not row[width - 1].strip():
        width -= 1
    return row[:width]


def find_layout(lines: Iterator[str], path: str | None, delimiter: str | None, header: bool, skip: int) -> Layout:
    preamble = sum(1 for _ in islice(lines, skip))
    for line in lines:
        if hint := _EXCEL_HINT.fullmatch(line):
            delimiter = delimiter or hint[1]
        elif line.strip((delimiter or ",;\t") + " \r\n"):
            break
        preamble += 1
    else:
        return Layout(delimiter or ",", None, preamble)
    place = Place(path, preamble + 1)
    sample, lines = tee(chain([line], lines))
    tidy = delimiter is None
    delimiter = delimiter or _find_delimiter(list(islice(sample, _SAMPLE_LINES)), place, header)
    if not header:
        return Layout(delimiter, None, preamble)
    spaced = tidy and 0 < line.count(delimiter) == line.count(delimiter + " ")
    rows = csv.reader(lines, delimiter=delimiter, skipinitialspace=spaced)
    names = without_padding(next((row for row in rows if not is_empty(row)), []))
    names = [name.strip() for name in names] if tidy else names
    preamble += rows.line_num
    _check_names(names, [without_padding(row) for row in islice(rows, 5) if not is_empty(row)], place)
    return Layout(delimiter, tuple(names), preamble, spaced)


def _check_names(names: list[str], below: list[list[str]], place: Place) -> None:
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


def _find_delimiter(sample: list[str], place: Place, header: bool) -> str:
    """The one that cuts the first row into several columns, and the most other rows into as many."""
    readers = {d: csv.reader(sample, delimiter=d, skipinitialspace=True) for d in _DELIMITERS}
    widths = {d: [len(row) for row in rows if not is_empty(row)] for d, rows in readers.items()}
    fits = {d: found.count(found[0]) / len(found) for d, found in widths.items() if found and found[0] > 1}
    if len(fits) > 1 and fits.get("|", 1) <= max(fits[d] for d in fits if d != "|"):
        fits.pop("|", None)  # more often a part of a value
    best = [d for d in fits if fits[d] == max(fits.values())]
    if len(best) > 1:
        best = [d for d in best if not _leaves_stray_quotes(sample, d)] or best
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


def _leaves_stray_quotes(sample: list[str], delimiter: str) -> bool:
    return any('"' in cell for cell in next(csv.reader(sample, delimiter=delimiter)))
