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
    delimiter = delimiter or _find_delimiter(list(islice(sample, _SAMPLE_LINES)), place, header)
    if not header:
        return Layout(delimiter, None, preamble)
    rows = csv.reader(lines, delimiter=delimiter)
    names = without_padding(next((row for row in rows if not is_empty(row)), []))
    preamble += rows.line_num
    below = [without_padding(row) for row in islice(rows, 5) if not is_empty(row)]
    if below and all(len(row) > len(names) for row in below):
        raise InputError(
            f"{place}: the header has {len(names)} named columns, but the rows below it have {len(below[0])}. "
            f"{TITLE_ADVICE}; otherwise set `delimiter`, or `header=False` to get lists"
        )
    for name, count in Counter(names).items():
        if count > 1:
            raise InputError(
                f"{place}: the column name {name!r} appears {count} times. {TITLE_ADVICE}; "
                "otherwise set `header=False`, with `skip_rows=1`, to get lists"
            )
    return Layout(delimiter, tuple(names), preamble)


def _find_delimiter(sample: list[str], place: Place, header: bool) -> str:
    """The one that cuts the first row into several columns, and the most other rows into as many."""
    widths = {d: [len(row) for row in csv.reader(sample, delimiter=d) if not is_empty(row)] for d in _DELIMITERS}
    fits = {d: found.count(found[0]) / len(found) for d, found in widths.items() if found and found[0] > 1}
    if len(fits) > 1 and fits.get("|", 1) <= max(fits[d] for d in fits if d != "|"):
        fits.pop("|", None)  # more often a part of a value
    best = [d for d in fits if fits[d] == max(fits.values())]
    if len(best) > 1:
        best = [d for d in best if not _leaves_stray_quotes(sample, d)] or best
    if len(best) > 1:
        choices = " or ".join(map(repr, best))
        raise InputError(f"{place}: the columns could be separated by {choices}; set `delimiter`")
    if best:
        return best[0]
    for delimiter, found in widths.items():
        width, count = Counter(found[1:] or [1]).most_common(1)[0]
        if width > 1 and count > 1 and count > len(found[1:]) / 2 and (header or delimiter != ","):
            raise InputError(
                f"{place}: this line has one column, but those below have {width}, separated by {delimiter!r}. "
                f"{TITLE_ADVICE}; for a file of one column, set `delimiter` to a character that it does not use"
            )
    return ","


def _leaves_stray_quotes(sample: list[str], delimiter: str) -> bool:
    return any('"' in cell for cell in next(csv.reader(sample, delimiter=delimiter)))
