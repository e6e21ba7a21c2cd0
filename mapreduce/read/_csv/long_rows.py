"""Find the end of a CSV row that spans many blocks, without holding it in memory.

A quote that is never closed makes the rest of the file look like one row. So a long row's text waits on disk, and is
loaded only once its end has been seen.
"""

from collections.abc import Iterator
from itertools import chain

from ..._encoding.limits import MAX_RECORD_BYTES
from ..._os.overflow import OverflowFile
from .._location import RecordLocation
from .._text import Block, count_lines, iter_lines, too_long
from .boundaries import BETWEEN_ROWS, QUOTED, RowScanner
from .dialect import Dialect, cannot_skip, private_csv, why_misquoted


class WatchedLines:
    """Supplies the lines of a text to a csv reader, and notes whether the reader asked for more than there are.

    That tells a row that is unfinished from one that is misquoted, for which the reader raises the same error.
    """

    def __init__(self, text: str) -> None:
        self.is_exhausted = False
        self.lines = chain(iter_lines(text), self._note_end())

    def _note_end(self) -> Iterator[str]:
        self.is_exhausted = True
        yield from ()


def read_long_row(first: Block, blocks: Iterator[Block], dialect: Dialect, location: RecordLocation) -> Block | None:
    """Join `first`, which starts with the row, to further blocks up to the one in which the row ends.

    Return None if the blocks run out before that.
    """
    scanner = RowScanner(dialect)
    state = BETWEEN_ROWS
    size = 0
    lines = 0
    fault = ""
    with OverflowFile() as earlier:
        for block in chain([first], blocks):
            size += len(block.text)
            fault = fault or block.fault
            if size > MAX_RECORD_BYTES:
                raise too_long("a row, perhaps with a quote left open,", location.exact())
            may_end = scanner.first_possible_end(block.text, 0, state) < len(block.text)
            if may_end and _row_ends_in(block.text, scanner.openings[state], dialect, location, earlier_lines=lines):
                texts = [data.decode("utf-8", "surrogatepass") for data in earlier]
                return block._replace(text="".join([*texts, block.text]), fault=fault)
            earlier.add(block.text.encode("utf-8", "surrogatepass"))
            lines += count_lines(block.text)
            # The row goes on, so the block's last line end is either escaped or inside quotes.
            state = scanner.state_after(block.text, state) if block.text[-2:-1] == dialect.escape else QUOTED
    return None


def _row_ends_in(text: str, opening: str, dialect: Dialect, location: RecordLocation, *, earlier_lines: int) -> bool:
    """Return whether the row ends in this text, and raise if it is misquoted there.

    `opening` puts the csv module in the state in which the row's earlier lines would have left it.
    """
    watched = WatchedLines(opening + text)
    reader = dialect._replace(comment=None).reader(watched.lines, strict=True)
    try:
        next(reader)
    except private_csv().Error:
        if watched.is_exhausted:
            return False
        further_lines = earlier_lines + reader.line_num - 1 - count_lines(opening)
        raise cannot_skip(location, why_misquoted(further_lines)) from None
    return True
