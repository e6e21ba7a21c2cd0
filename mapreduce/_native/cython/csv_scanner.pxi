# Splits a block of CSV text into rows and cells, as the csv module would.
#
# The scanner copies the block, pads the copy with line feeds so that no loop can run off its end, and records where
# each cell starts and ends. Quotes and escapes are removed in place. `csv_columns.pxi` makes values of the cells.
#
# It drops comments and rows that are plainly empty. It lists a row as *doubtful* if Python's rules must decide on it,
# such as one with too few cells. At a misquoted row it gives up on the block, which then goes to the csv module.

from libc.string cimport memmove

cdef extern from "csv_scanner.h":
    uint64_t find_special_bytes(const uint8_t*, uint8_t, uint8_t, uint8_t)

cdef enum:
    SCAN_STEP = 64  # the number of bytes that `find_special_bytes` reads

# The offsets of a cell's text in the copy of the block, without its quotes.
cdef struct Cell:
    uint32_t start, end

cdef struct CsvRow:
    uint32_t first_cell, width
    uint32_t start, end  # the offsets of its text in the block, with its line end
    uint32_t line  # counted from 0

# A character of up to four bytes, which is at an address if `load32(address) & mask == word`.
cdef struct Character:
    uint32_t word, mask, size

cdef enum ScanResult:
    COMPLETE
    UNFINISHED  # the row goes on in the next block
    MISQUOTED


cdef Character character_of(str text) except *:
    cdef Character character
    cdef bytes utf8 = text.encode("utf-8", "surrogatepass")
    if len(text) != 1:
        raise ValueError(f"expected one character, not {text!r}")
    character.size = len(utf8)
    character.word = int.from_bytes(utf8, "little")
    character.mask = (1ULL << 8 * character.size) - 1
    return character


cdef inline bint is_character_at(const uint8_t* at, Character character) noexcept:
    return load32(at) & character.mask == character.word


cdef inline bint is_line_end(uint8_t byte) noexcept:
    return byte == c"\n" or byte == c"\r"


cdef inline uint8_t* after_line_end(uint8_t* at) noexcept:
    return at + 1 + (at[0] == c"\r" and at[1] == c"\n")


cdef inline uint8_t* find_stop(uint8_t* at, uint8_t first, uint8_t second) noexcept:
    """Return the address of the next line end, or of either byte. The text must end in a line end, and have slack.

    The search tests eight bytes at a time for one that is either byte or is below 14, as CR and LF are, and then
    checks that byte.
    """
    cdef uint64_t word, candidates, ones = 0x0101010101010101ULL
    cdef uint64_t firsts = first * ones, seconds = second * ones
    while True:
        word = load64(at)
        candidates = ((word ^ firsts) - ones) & ~(word ^ firsts) | ((word ^ seconds) - ones) & ~(word ^ seconds)
        candidates = (candidates | (word - 14 * ones) & ~word) & 0x80 * ones
        if not candidates:
            at += 8
            continue
        at += trailing_zeros(candidates) >> 3
        if at[0] == first or at[0] == second or is_line_end(at[0]):
            return at
        at += 1


cdef inline bint has_visible_text(Span text) noexcept:
    """Return True only if the text has a character that `str.strip` would leave.

    The lead bytes that may start Unicode white space do not count, so False may be wrong.
    """
    cdef const uint8_t* at = text.start
    while at < text.end:
        if 0x20 < at[0] < 0x7F or (at[0] > 0xC2 and not 0xE1 <= at[0] <= 0xE3) or (at[0] == 0xE3 and at[1] != 0x80):
            return True
        at += 1
    return False


cdef inline Span without_spaces(Span text) noexcept:
    """Return the text without the spaces at its ends."""
    while text.start < text.end and text.start[0] == c" ":
        text.start += 1
    while text.start < text.end and (text.end - 1)[0] == c" ":
        text.end -= 1
    return text


cdef bint may_follow_comma_in_number(Span text, bint is_group) noexcept:
    """Return False only if the text is not digits with a fraction or none; with `is_group`, three digits."""
    cdef const uint8_t* at = text.start
    if not is_ascii(text):  # Python knows other digits
        return True
    while at < text.end:
        if not is_digit(at[0]) and at[0] != c".":
            return False
        at += 1
    if is_group:
        return length(text) == 3 or (length(text) > 3 and text.start[3] == c".")
    return length(text) > 0


# The arrays of a finished block are kept for the next one.
cdef Bytes spare_text, spare_cells, spare_rows


@cython.final
cdef class CsvCells:
    """Holds the rows and cells of one block of CSV. They are usable only if `is_scanned` is true."""

    cdef Bytes text, cells, row_table
    cdef Span original  # the block, with its quotes
    cdef object owner
    cdef Character delimiter
    cdef int quote, escape  # bytes; or -1 for none, whose low byte is never in UTF-8
    cdef bytes comment
    cdef bint is_spaced, doubts_quotes
    cdef Py_ssize_t width
    cdef readonly bint is_scanned
    cdef readonly Py_ssize_t rows, lines
    cdef readonly Py_ssize_t widest  # the most cells that a row has
    cdef readonly list doubtful  # the indexes of such rows
    cdef readonly str rest  # the text of an unfinished last row, which continues in the next block

    def __cinit__(self, str text not None, dialect, Py_ssize_t width, bint doubts_quotes):
        """Scan the text in a `Dialect` whose quote and escape are ASCII.

        Rows should have `width` cells, or any number if it is 0. With `doubts_quotes`, a row of several lines is
        doubtful if it has a delimiter in quotes.
        """
        self.owner = utf8_of(text, &self.original)
        self.delimiter = character_of(dialect.delimiter)
        self.quote = ord(dialect.quote) if dialect.quote else -1
        self.escape = ord(dialect.escape) if dialect.escape else -1
        self.comment = (dialect.comment or "").encode("utf-8", "surrogatepass")
        self.is_spaced = dialect.spaced and dialect.delimiter != " "
        self.doubts_quotes = doubts_quotes
        self.width = width
        self.doubtful = []
        self.rest = ""
        if length(self.original) >= 1 << 30 or max(self.quote, self.escape) > 127:
            return
        swap_and_clear(&self.text, &spare_text)
        swap_and_clear(&self.cells, &spare_cells)
        swap_and_clear(&self.row_table, &spare_rows)
        put(&self.text, self.original.start, length(self.original))
        memset(reserve(&self.text, SCAN_STEP), c"\n", SCAN_STEP)
        self.is_scanned = self.scan()

    def __dealloc__(self):
        keep_or_release(&self.text, &spare_text)
        keep_or_release(&self.cells, &spare_cells)
        keep_or_release(&self.row_table, &spare_rows)

    cdef int scan(self) except -1:
        """Record the rows and their cells. Return False if one is misquoted."""
        cdef uint8_t* base = self.text.data
        cdef uint8_t* end = base + self.text.size
        cdef uint8_t* at = base
        cdef Span comment = span_of_bytes(self.comment)
        cdef CsvRow* row
        cdef Py_ssize_t inner_lines
        cdef int result
        while at < end:
            if 0 < length(comment) <= <size_t>(end - at) and not compare(comment, span_of(at, length(comment))):
                at = find_stop(at, c"\n", c"\n")
            if is_line_end(at[0]):
                at = after_line_end(at)
                self.lines += 1
                continue
            row = <CsvRow*>reserve(&self.row_table, sizeof(CsvRow))
            row.start = at - base
            row.line = self.lines
            inner_lines = 0
            result = self.scan_row(&at, row, &inner_lines)
            if result == UNFINISHED:
                self.rest = to_str(span_of(self.original.start + row.start, self.text.size - row.start))
                break
            if result == MISQUOTED or not is_line_end(at[0]):
                return False
            if at == end and inner_lines and self.escape >= 0:  # the csv module may find such a last row unfinished
                return False
            self.lines += 1 + inner_lines
            self.add_row(row, at - base, inner_lines)
            at = min(end, after_line_end(at))
            row.end = at - base
        return True

    cdef inline int scan_row(self, uint8_t** position, CsvRow* row, Py_ssize_t* inner_lines) except -1:
        """Record one row's cells, move `position` to the byte after the last one, and return a `ScanResult`."""
        cdef Cell* cell
        cdef int result
        row.first_cell = self.cells.size // sizeof(Cell)
        while True:
            while self.is_spaced and position[0][0] == c" ":
                position[0] += 1
            if position[0][0] != self.quote and self.scan_plain_cells(position):
                break
            cell = <Cell*>reserve(&self.cells, sizeof(Cell))
            self.cells.size += sizeof(Cell)
            if position[0][0] == self.quote:
                result = self.scan_quoted_cell(position, cell, inner_lines)
            else:
                result = self.scan_unquoted_cell(position, cell, inner_lines)
            if result != COMPLETE:
                return result
            if not is_character_at(position[0], self.delimiter):
                break
            position[0] += self.delimiter.size
        row.width = self.cells.size // sizeof(Cell) - row.first_cell
        return COMPLETE

    cdef inline int scan_plain_cells(self, uint8_t** position) except -1:
        """Record the cells from `position` on that have no special character, and move it past them.

        Return whether the row ends with them. If not, `position` is at the start of the next cell.
        """
        cdef uint8_t* base = self.text.data
        cdef uint8_t* at = position[0]
        cdef uint8_t* chunk = at
        cdef uint8_t* stop
        cdef Character delimiter = self.delimiter
        cdef bint is_spaced = self.is_spaced
        cdef uint64_t stops
        cdef Cell* cell
        while True:
            cell = <Cell*>reserve(&self.cells, SCAN_STEP * sizeof(Cell))
            stops = find_special_bytes(chunk, <uint8_t>delimiter.word, <uint8_t>self.quote, <uint8_t>self.escape)
            while stops:
                stop = chunk + trailing_zeros(stops)
                stops &= stops - 1
                cell.start = at - base
                cell.end = stop - base
                if not is_character_at(stop, delimiter):
                    position[0] = stop if is_line_end(stop[0]) else at
                    self.cells.size = <uint8_t*>(cell + is_line_end(stop[0])) - self.cells.data
                    return is_line_end(stop[0])
                cell += 1
                at = stop + delimiter.size
                while is_spaced and at[0] == c" ":
                    at += 1
            self.cells.size = <uint8_t*>cell - self.cells.data
            chunk += SCAN_STEP

    cdef inline ScanResult scan_quoted_cell(self, uint8_t** position, Cell* cell, Py_ssize_t* inner_lines) noexcept:
        """Record the cell whose opening quote is at `position`, and move that past its closing quote."""
        cdef uint8_t* end = self.text.data + self.text.size
        cdef uint8_t* at = position[0] + 1
        cdef uint8_t* to = at
        cdef uint8_t* stop
        cdef uint8_t quote = self.quote, escape = self.quote if self.escape < 0 else self.escape
        cell.start = at - self.text.data
        while True:
            stop = find_stop(at, quote, escape)
            if to != at:
                memmove(to, at, stop - at)
            to += stop - at
            at = stop
            if at[0] == quote and at[1] != quote:
                break
            at += at[0] == quote or at[0] == escape
            if at >= end:
                return UNFINISHED
            inner_lines[0] += at[0] == c"\n" or (at[0] == c"\r" and at[1] != c"\n")
            to[0] = at[0]
            to += 1
            at += 1
        cell.end = to - self.text.data
        position[0] = at + 1
        return COMPLETE

    cdef inline ScanResult scan_unquoted_cell(self, uint8_t** position, Cell* cell, Py_ssize_t* inner_lines) noexcept:
        """Record the cell at `position`, which does not start with a quote, and move that to its end."""
        cdef uint8_t* end = self.text.data + self.text.size
        cdef uint8_t* at = position[0]
        cdef uint8_t* to = at
        cdef uint8_t* stop
        cdef uint8_t lead = <uint8_t>self.delimiter.word
        cell.start = at - self.text.data
        while True:
            stop = find_stop(at, lead, lead if self.escape < 0 else <uint8_t>self.escape)
            if to != at:
                memmove(to, at, stop - at)
            to += stop - at
            at = stop
            if at[0] == self.escape:
                at += 1
                if at >= end or at[0] == c"\r":
                    return MISQUOTED
                if at[0] == c"\n" and at + 1 == end:
                    return UNFINISHED
                inner_lines[0] += at[0] == c"\n"
            elif is_line_end(at[0]) or is_character_at(at, self.delimiter):
                break
            to[0] = at[0]
            to += 1
            at += 1
        cell.end = to - self.text.data
        position[0] = at
        return COMPLETE

    cdef inline int add_row(self, CsvRow* row, size_t end, Py_ssize_t inner_lines) except -1:
        """Add a scanned row, whose text ends at offset `end`, unless it is empty. List it if it is doubtful."""
        cdef Py_ssize_t column = 0
        cdef Cell* first = <Cell*>self.cells.data + row.first_cell
        cdef bint is_doubtful = False
        while column < row.width and not has_visible_text(self.cell_of(row, column)):
            column += 1
        if column < row.width:
            if row.width != self.width and self.width:
                is_doubtful = row.width < self.width or not self.is_blank_from(row, self.width)
        elif self.has_quotes(row):  # they show that the empty cells were meant
            is_doubtful = row.width != self.width and self.width != 0
            # Writers start a row that has no values with a pair of quotes, so that it is not taken for an empty line.
            if first.start == row.start + 1 and end - row.start == 2 + (row.width - 1) * self.delimiter.size:
                first.start = first.end = row.start
        elif self.is_blank_from(row, 0) and (row.width > 1 or first.end > first.start):
            return 0
        else:
            is_doubtful = True
        if is_doubtful or (inner_lines and self.doubts_quotes and self.has_quoted_delimiter(row)):
            self.doubtful.append(self.rows)
        self.widest = max(self.widest, <Py_ssize_t>row.width)
        self.row_table.size += sizeof(CsvRow)
        self.rows += 1
        return 0

    cdef inline bint is_blank_from(self, CsvRow* row, Py_ssize_t first_column) noexcept:
        cdef Py_ssize_t column
        for column in range(first_column, row.width):
            if length(without_spaces(self.cell_of(row, column))):
                return False
        return True

    cdef bint has_quotes(self, CsvRow* row) noexcept:
        cdef Py_ssize_t column
        for column in range(row.width):
            if self.is_quoted(self.cell_of(row, column)):
                return True
        return False

    cdef bint has_quoted_delimiter(self, CsvRow* row) noexcept:
        cdef Py_ssize_t column
        cdef Span text
        for column in range(row.width):
            text = self.cell_of(row, column)
            if memchr(text.start, <uint8_t>self.delimiter.word, length(text)):
                return True
        return False

    cdef inline CsvRow* row_at(self, Py_ssize_t index) noexcept:
        return <CsvRow*>self.row_table.data + index

    cdef inline Span cell_of(self, CsvRow* row, size_t column) noexcept:
        """Return a cell's text, after which 32 bytes can be read. A cell that the row lacks is empty."""
        if column >= row.width:
            return span_of(self.text.data, 0)
        cdef Cell cell = (<Cell*>self.cells.data)[row.first_cell + column]
        return span_of(self.text.data + cell.start, cell.end - cell.start)

    cdef inline Span cell(self, Py_ssize_t index, size_t column) noexcept:
        return self.cell_of(self.row_at(index), column)

    cdef inline bint is_quoted(self, Span cell) noexcept:
        return cell.start > self.text.data and (cell.start - 1)[0] == self.quote

    cdef Py_ssize_t checked_index(self, Py_ssize_t index) except -1:
        if not 0 <= index < self.rows:
            raise IndexError(index)
        return index

    def line_numbers(self, Py_ssize_t first):
        """Return the line on which each row starts, given the number of the block's first line."""
        cdef Py_ssize_t index
        if not self.rows or self.row_at(self.rows - 1).line == self.rows - 1:
            return range(first, first + self.rows)
        return [first + self.row_at(index).line for index in range(self.rows)]

    def widths(self):
        """Return the number of cells in each row."""
        cdef Py_ssize_t index
        return [self.row_at(index).width for index in range(self.rows)]

    def row_text(self, Py_ssize_t index):
        """Return a row's text as it is in the block, with its line end."""
        cdef CsvRow* row = self.row_at(self.checked_index(index))
        return to_str(span_of(self.original.start + row.start, row.end - row.start))

    def texts(self, size_t column, indexes):
        """Return a column's texts in the rows with these indexes."""
        return [to_str(self.cell(self.checked_index(index), column)) for index in indexes]

    def lists(self, list columns not None):
        """Return each row as a list of its own length. `columns` has the values of the first; the rest are texts."""
        cdef Py_ssize_t index, column, known = len(columns)
        cdef list record, records = []
        cdef CsvRow* row
        if any([type(values) is not list or len(values) != self.rows for values in columns]):
            raise ValueError("each column needs a value for every row")
        for index in range(self.rows):
            row = self.row_at(index)
            record = PyList_New(row.width)
            for column in range(min(known, <Py_ssize_t>row.width)):
                set_new_item(record, column, <object>PyList_GET_ITEM(<object>PyList_GET_ITEM(columns, column), index))
            for column in range(known, row.width):
                set_new_item(record, column, to_str(self.cell_of(row, column)))
            records.append(record)
        return records

    def drop(self, indexes):
        """Remove the rows with these indexes."""
        cdef Py_ssize_t index, kept = 0
        for index in [self.checked_index(index) for index in indexes]:
            self.row_at(index).width = 0
        self.widest = 0
        for index in range(self.rows):
            if self.row_at(index).width:
                self.widest = max(self.widest, <Py_ssize_t>self.row_at(index).width)
                self.row_at(kept)[0] = self.row_at(index)[0]
                kept += 1
        self.rows = kept

    def rows_that_may_split_a_number(self, size_t column, size_t header_width, bint is_int):
        """Return the indexes of the rows that are wider than the header, and where this cell may go on in the next."""
        cdef Py_ssize_t index
        cdef Span text
        cdef list indexes = []
        for index in range(self.rows):
            text = self.cell(index, column)
            if self.row_at(index).width > header_width and length(text) and not memchr(text.start, c".", length(text)):
                if may_follow_comma_in_number(self.cell(index, column + 1), is_int):
                    indexes.append(index)
        return indexes
