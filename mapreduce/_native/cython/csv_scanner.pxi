# Splits a block of CSV text into cells, and converts columns of them to Python objects or Arrow buffers.
#
# The scanner handles only *plain* rows: those that have the expected number of cells and regular quoting, and that are
# neither comments nor made of blank cells. Empty lines are skipped. At any other row it gives up on the block, which
# the caller then passes to the csv module.
#
# It copies the block, pads the copy with line feeds so that no loop can run off its end, and records where each cell
# starts and ends. A cell becomes an object only when its column is asked for. The conversions also handle only the
# common spellings, and leave a column with any other to Python.

# The offsets of a cell's text in the block, without its quotes.
cdef struct Cell:
    uint32_t start, end


cdef inline uint8_t* find_cell_end(uint8_t* at, uint64_t delimiters) noexcept:
    """Return the address of the next delimiter or line end. The text must end in one, and have slack after it.

    `delimiters` is the delimiter in each of eight bytes. The search tests eight bytes at a time for one that is the
    delimiter or is below 14, as CR and LF are, and then checks that byte.
    """
    cdef uint64_t word, candidates, ones = 0x0101010101010101ULL
    while True:
        word = load64(at)
        candidates = ((word ^ delimiters) - ones) & ~(word ^ delimiters) | (word - 14 * ones) & ~word
        candidates &= 0x80 * ones
        if not candidates:
            at += 8
            continue
        at += trailing_zeros(candidates) >> 3
        if at[0] == <uint8_t>delimiters or at[0] == c"\n" or at[0] == c"\r":
            return at
        at += 1


cdef inline bint has_visible_text(const uint8_t* at, const uint8_t* end) noexcept:
    """Return True only if the text has a character that `str.strip` would leave.

    The lead bytes that may start Unicode white space do not count, so False may be wrong.
    """
    while at < end:
        if 0x20 < at[0] < 0x7F or (at[0] > 0xC2 and not 0xE1 <= at[0] <= 0xE3) or (at[0] == 0xE3 and at[1] != 0x80):
            return True
        at += 1
    return False


# The arrays of a finished block are kept for the next one. Fresh pages would cost as much as the scan.
cdef Bytes spare_text, spare_cells
cdef size_t MAX_SPARE_BYTES = 2 << 20


cdef inline void swap_and_clear(Bytes* a, Bytes* b) noexcept:
    a[0], b[0] = b[0], a[0]
    a.size = b.size = 0


@cython.final
cdef class CsvCells:
    """Holds the cells of one block of CSV. They are usable only if `is_plain` is true."""

    cdef Bytes text, cells
    cdef Py_ssize_t width
    cdef int quote
    cdef readonly bint is_plain
    cdef readonly Py_ssize_t rows, lines
    cdef readonly list first_lines  # the line on which each row starts, from 0; None if that is the row's number
    cdef readonly str rest  # the text of an unfinished last row, which continues in the next block

    def __cinit__(self, str text not None, uint8_t delimiter, int quote, int comment, Py_ssize_t width, bint may_span):
        """Scan the text, whose rows should have `width` cells.

        `quote` and `comment` are byte values, or -1 for none. `may_span` allows line ends inside quoted cells.
        """
        cdef Span utf8
        owner = utf8_of(text, &utf8)
        self.width = width
        self.quote = quote
        self.rest = ""
        if length(utf8) >= 1 << 30 or width < 1:
            return
        swap_and_clear(&self.text, &spare_text)
        swap_and_clear(&self.cells, &spare_cells)
        put(&self.text, utf8.start, length(utf8))
        memset(reserve(&self.text, 16), c"\n", 16)
        cdef Py_ssize_t scanned = self.scan(delimiter, quote, comment, may_span)
        self.is_plain = scanned >= 0
        if 0 <= scanned < <Py_ssize_t>length(utf8):
            self.rest = to_str(span_of(utf8.start + scanned, length(utf8) - scanned))

    def __dealloc__(self):
        if spare_text.capacity < self.text.capacity <= MAX_SPARE_BYTES and self.cells.capacity <= MAX_SPARE_BYTES:
            swap_and_clear(&self.text, &spare_text)
            swap_and_clear(&self.cells, &spare_cells)
        release(&self.text)
        release(&self.cells)

    cdef Py_ssize_t scan(self, uint8_t delimiter, int quote, int comment, bint may_span) except -2:
        """Record the cells, and return the offset at which the complete rows end, or -1 if a row is not plain.

        A doubled quote is made single in place.
        """
        cdef uint8_t* base = self.text.data
        cdef uint8_t* end = base + self.text.size
        cdef uint8_t* at = base
        cdef uint8_t* row_start
        cdef uint8_t* to
        cdef uint64_t delimiters = delimiter * 0x0101010101010101ULL
        cdef Cell* cells
        cdef Py_ssize_t column, inner_lines, width = self.width
        while at < end:
            if at[0] == c"\n" or (at[0] == c"\r" and at[1] == c"\n"):
                at += 1 + (at[0] == c"\r")
                self.lines += 1
                continue
            if at[0] == comment:
                return -1
            row_start = at
            inner_lines = 0
            cells = <Cell*>reserve(&self.cells, width * sizeof(Cell))
            for column in range(width):
                if at[0] == quote:
                    at += 1
                    to = at
                    cells[column].start = at - base
                    while at < end and (at[0] != quote or (at[1] == quote and at + 1 < end)):
                        if at[0] < 14:
                            inner_lines += at[0] == c"\n" or (at[0] == c"\r" and at[1] != c"\n")
                        to[0] = at[0]
                        at += 1 + (at[0] == quote)
                        to += 1
                    if at >= end:  # the quote is still open, so the row continues in the next block
                        return row_start - base
                    cells[column].end = to - base
                    at += 1
                else:
                    cells[column].start = at - base
                    at = find_cell_end(at, delimiters)
                    cells[column].end = at - base
                if column < width - 1:
                    if at[0] != delimiter:
                        return -1
                    at += 1
            at += at[0] == c"\r" and at[1] == c"\n"
            if at[0] != c"\n" or (inner_lines and not may_span):
                return -1
            at += 1
            column = 0  # a row whose cells may all be blank is not plain
            while not has_visible_text(base + cells[column].start, base + cells[column].end):
                column += 1
                if column == width:
                    return -1
            if self.lines != self.rows:
                self.record_first_line()
            self.cells.size += width * sizeof(Cell)
            self.rows += 1
            self.lines += 1 + inner_lines
        return self.text.size

    cdef int record_first_line(self) except -1:
        """Record the line on which the current row starts, now that lines and rows are out of step."""
        if self.first_lines is None:
            self.first_lines = list(range(self.rows))
        self.first_lines.append(self.lines)
        return 0

    cdef inline Span cell(self, Py_ssize_t row, Py_ssize_t column) noexcept:
        cdef Cell cell = (<Cell*>self.cells.data)[row * self.width + column]
        return span_of(self.text.data + cell.start, cell.end - cell.start)

    cdef inline bint is_quoted(self, Span cell) noexcept:
        return cell.start > self.text.data and (cell.start - 1)[0] == self.quote

    cdef int check_column(self, Py_ssize_t column) except -1:
        if not 0 <= column < self.width:
            raise IndexError(column)
        return 0

    def texts(self, Py_ssize_t column):
        """Return a column's cells as a list of str."""
        cdef Py_ssize_t row
        cdef TextCache cache = TextCache()
        self.check_column(column)
        return [cache.text(self.cell(row, column)) for row in range(self.rows)]

    def values(self, Py_ssize_t column, int kind):
        """Return a column as Python objects of one kind: TEXTS, SIGNED, REALS, DECIMALS or DAYS.

        Return None if any cell is neither empty nor in the kind's most common spelling. An empty cell becomes None,
        except that a quoted one is an empty string in TEXTS.
        """
        cdef Py_ssize_t row
        cdef list values = []
        cdef Span text
        cdef ParsedNumber number
        cdef int64_t integer
        cdef double real
        self.check_column(column)
        if kind == TEXTS:
            values = self.texts(column)
            for row in range(self.rows):
                text = self.cell(row, column)
                if not length(text) and not self.is_quoted(text):
                    values[row] = None
            return values
        for row in range(self.rows):
            text = self.cell(row, column)
            if not length(text):
                values.append(None)
            elif kind == REALS and read_real(text, &real):
                values.append(real)
            elif kind == SIGNED and read_integer(text, &integer):
                values.append(integer)
            elif kind == DECIMALS and read_number(text, &number):
                values.append(new_decimal(number.negative, -max(0, number.places), number.digits, 0))
            elif kind == DAYS and read_days(text, &integer):
                values.append(date_of(integer))
            else:
                return None
        return values

    def buffers(self, Py_ssize_t column, int kind, bint empty_is_null):
        """Return a column as the buffers of an Arrow array of one kind: TEXTS, SIGNED, REALS or DAYS.

        Return None if a cell cannot be converted, as `values` does.
        """
        cdef Py_ssize_t row, nulls = 0
        cdef Span text
        cdef int64_t integer
        cdef double real
        cdef uint32_t size = 0
        cdef size_t width = 4 if kind == TEXTS or kind == DAYS else 8
        self.check_column(column)
        cdef bytes validity = PyBytes_FromStringAndSize(NULL, self.rows // 8 + 8)
        cdef bytes data = PyBytes_FromStringAndSize(NULL, (self.rows + 1) * width)
        cdef uint8_t* bits = <uint8_t*>PyBytes_AS_STRING(validity)
        cdef uint8_t* to = <uint8_t*>PyBytes_AS_STRING(data)
        memset(bits, 255, len(validity))
        memset(to, 0, len(data))
        for row in range(self.rows):
            text = self.cell(row, column)
            if empty_is_null and not length(text) and not (kind == TEXTS and self.is_quoted(text)):
                bits[row >> 3] ^= 1 << (row & 7)
                nulls += 1
                if kind != TEXTS:
                    continue
            if kind == TEXTS:
                size += length(text)
                store32(to + 4 * row + 4, size)
            elif kind == REALS and read_real(text, &real):
                memcpy(to + 8 * row, &real, 8)
            elif kind == SIGNED and read_integer(text, &integer):
                store64(to + 8 * row, integer)
            elif kind == DAYS and read_days(text, &integer):
                store32(to + 4 * row, integer)
            else:
                return None
        buffers = [validity if nulls else None, data]
        if kind == TEXTS:
            buffers.append(self.concatenate(column, size))
        return buffers

    cdef bytes concatenate(self, Py_ssize_t column, size_t size):
        """Return a column's cells end to end, followed by 32 zeros. `size` is their total length."""
        cdef bytes result = PyBytes_FromStringAndSize(NULL, size + 32)
        cdef uint8_t* to = <uint8_t*>PyBytes_AS_STRING(result)
        cdef Py_ssize_t row
        cdef Span text
        for row in range(self.rows):
            text = self.cell(row, column)
            if length(text) <= 32:  # a copy of fixed size is faster, and both arrays have slack for it
                memcpy(to, text.start, 32)
            else:
                memcpy(to, text.start, length(text))
            to += length(text)
        memset(to, 0, 32)
        return result
