# The cells of a block of CSV, where all of its rows are plain ones. Anything else is left to the csv module.

cdef struct Cell:
    uint32_t start, end

cdef double REAL_TENS[23]
REAL_TENS[:] = [float(10**int(power)) for power in range(23)]

cdef struct Number:
    bint negative
    uint64_t digits
    int places  # or -1 for no point


cdef inline uint8_t* next_stop(uint8_t* at, uint64_t delimiters) noexcept:
    """The next delimiter or line end. The text ends in one, and has slack after it."""
    cdef uint64_t word, found, ones = 0x0101010101010101ULL
    while True:
        word = load64(at)
        found = ((word ^ delimiters) - ones) & ~(word ^ delimiters) | (word - 14 * ones) & ~word
        found &= 0x80 * ones
        if not found:
            at += 8
            continue
        at += trailing_zeros(found) >> 3
        if at[0] == <uint8_t>delimiters or at[0] == c"\n" or at[0] == c"\r":
            return at
        at += 1


cdef inline bint has_ink(const uint8_t* at, const uint8_t* end) noexcept:
    """True only if it has a character that `str.strip` would leave."""
    while at < end:
        if 0x20 < at[0] < 0x7F or (at[0] > 0xC2 and not 0xE1 <= at[0] <= 0xE3) or (at[0] == 0xE3 and at[1] != 0x80):
            return True
        at += 1
    return False


cdef inline bint read_number(Span text, Number* number) noexcept:
    """Up to 18 digits, with a minus and a point at most."""
    cdef const uint8_t* at = text.start
    cdef const uint8_t* point = NULL
    cdef uint64_t digits = 0
    number.negative = at[0] == c"-"
    at += number.negative
    if not 0 < text.end - at <= 18:
        return False
    while at < text.end:
        if <uint8_t>(at[0] - c"0") < 10:
            digits = 10 * digits + (at[0] - c"0")
        elif at[0] == c"." and point == NULL:
            point = at
        else:
            return False
        at += 1
    number.digits, number.places = digits, -1 if point == NULL else text.end - point - 1
    return point == NULL or length(text) - number.negative > 1


cdef inline int read_real(Span text, double* real) except -1:
    cdef Number number
    if read_number(text, &number) and number.digits < 1ULL << 53:  # so that one division rounds it rightly
        real[0] = number.digits / REAL_TENS[max(0, number.places)]
        real[0] = -real[0] if number.negative else real[0]
        return True
    if memchr(text.start, c"_", length(text)):
        return False
    try:
        real[0] = float(to_str(text))
    except ValueError:
        return False
    return True


cdef inline bint read_integer(Span text, int64_t* integer) noexcept:
    cdef Number number
    if not read_number(text, &number) or number.places >= 0:
        return False
    integer[0] = -<int64_t>number.digits if number.negative else number.digits
    return True


cdef inline bint read_days(Span text, int64_t* days) noexcept:
    cdef int at, year = 0, month, day
    cdef const uint8_t* date = text.start
    if length(text) != 10 or date[4] != c"-" or date[7] != c"-":
        return False
    for at in range(10):
        if at != 4 and at != 7:
            if <uint8_t>(date[at] - c"0") > 9:
                return False
            year = 10 * year + date[at] - c"0"
    year, month, day = year // 10000, year // 100 % 100, year % 100
    if not (year and 0 < month < 13 and day):
        return False
    days[0] = ordinal_of(year, month, day) - EPOCH_ORDINAL
    return day < 29 or days[0] + EPOCH_ORDINAL < ordinal_of(year + (month == 12), month % 12 + 1, 1)


# Fresh pages for each block would cost as much as scanning it.
cdef Bytes spare_text, spare_cells
cdef size_t MOST_SPARE = 2 << 20


cdef inline void swap(Bytes* a, Bytes* b) noexcept:
    a[0], b[0] = b[0], a[0]
    a.size = b.size = 0


@cython.final
cdef class CsvCells:
    cdef Bytes text, cells
    cdef Py_ssize_t width
    cdef int quote
    cdef readonly bint is_plain
    cdef readonly Py_ssize_t rows, lines
    cdef readonly list first_lines  # of the rows, from 0; None while each row is one line
    cdef readonly str rest  # a row that goes on in the next block

    def __cinit__(self, str text not None, uint8_t delimiter, int quote, int comment, Py_ssize_t width, bint may_span):
        """`quote` and `comment` are bytes, or -1."""
        cdef Span given
        owner = utf8_of(text, &given)
        self.width, self.quote, self.rest = width, quote, ""
        if length(given) >= 1 << 30 or width < 1:
            return
        swap(&self.text, &spare_text)
        swap(&self.cells, &spare_cells)
        put(&self.text, given.start, length(given))
        memset(reserve(&self.text, 16), c"\n", 16)
        cdef Py_ssize_t used = self.scan(delimiter, quote, comment, may_span)
        self.is_plain = used >= 0
        if 0 <= used < <Py_ssize_t>length(given):
            self.rest = to_str(span_of(given.start + used, length(given) - used))

    def __dealloc__(self):
        if spare_text.capacity < self.text.capacity <= MOST_SPARE and self.cells.capacity <= MOST_SPARE:
            swap(&self.text, &spare_text)
            swap(&self.cells, &spare_cells)
        release(&self.text)
        release(&self.cells)

    cdef Py_ssize_t scan(self, uint8_t delimiter, int quote, int comment, bint may_span) except -2:
        """Returns where the whole rows end, or -1. A doubled quote is made single in place."""
        cdef uint8_t* base = self.text.data
        cdef uint8_t* end = base + self.text.size
        cdef uint8_t* at = base
        cdef uint8_t* row
        cdef uint8_t* to
        cdef uint64_t delimiters = delimiter * 0x0101010101010101ULL
        cdef Cell* cells
        cdef Py_ssize_t column, inner, width = self.width
        while at < end:
            if at[0] == c"\n" or (at[0] == c"\r" and at[1] == c"\n"):
                at += 1 + (at[0] == c"\r")
                self.lines += 1
                continue
            if at[0] == comment:
                return -1
            row, inner = at, 0
            cells = <Cell*>reserve(&self.cells, width * sizeof(Cell))
            for column in range(width):
                if at[0] == quote:
                    at += 1
                    to, cells[column].start = at, at - base
                    while at < end and (at[0] != quote or (at[1] == quote and at + 1 < end)):
                        if at[0] < 14:
                            inner += at[0] == c"\n" or (at[0] == c"\r" and at[1] != c"\n")
                        to[0] = at[0]
                        at += 1 + (at[0] == quote)
                        to += 1
                    if at >= end:
                        return row - base
                    cells[column].end = to - base
                    at += 1
                else:
                    cells[column].start = at - base
                    at = next_stop(at, delimiters)
                    cells[column].end = at - base
                if column < width - 1:
                    if at[0] != delimiter:
                        return -1
                    at += 1
            at += at[0] == c"\r" and at[1] == c"\n"
            if at[0] != c"\n" or (inner and not may_span):
                return -1
            at += 1
            column = 0
            while not has_ink(base + cells[column].start, base + cells[column].end):
                column += 1
                if column == width:
                    return -1
            if self.lines != self.rows:
                self.note_line()
            self.cells.size += width * sizeof(Cell)
            self.rows += 1
            self.lines += 1 + inner
        return self.text.size

    cdef int note_line(self) except -1:
        if self.first_lines is None:
            self.first_lines = list(range(self.rows))
        self.first_lines.append(self.lines)
        return 0

    cdef inline Span cell(self, Py_ssize_t row, Py_ssize_t column) noexcept:
        cdef Cell cell = (<Cell*>self.cells.data)[row * self.width + column]
        return span_of(self.text.data + cell.start, cell.end - cell.start)

    cdef inline bint is_quoted(self, Span cell) noexcept:
        return cell.start > self.text.data and (cell.start - 1)[0] == self.quote

    cdef int check(self, Py_ssize_t column) except -1:
        if not 0 <= column < self.width:
            raise IndexError(column)
        return 0

    def texts(self, Py_ssize_t column):
        cdef Py_ssize_t row
        cdef Recent recent = Recent()
        self.check(column)
        return [recent.text(self.cell(row, column)) for row in range(self.rows)]

    def values(self, Py_ssize_t column, int kind):
        """As TEXTS, SIGNED, REALS, DECIMALS or DAYS. None if a cell is neither empty nor in the commonest form.

        An empty cell is None, except that as TEXTS a quoted one is empty text.
        """
        cdef Py_ssize_t row
        cdef list found = []
        cdef Span text
        cdef Number number
        cdef int64_t integer
        cdef double real
        self.check(column)
        if kind == TEXTS:
            found = self.texts(column)
            for row in range(self.rows):
                text = self.cell(row, column)
                if not length(text) and not self.is_quoted(text):
                    found[row] = None
            return found
        for row in range(self.rows):
            text = self.cell(row, column)
            if not length(text):
                found.append(None)
            elif kind == REALS and read_real(text, &real):
                found.append(real)
            elif kind == SIGNED and read_integer(text, &integer):
                found.append(integer)
            elif kind == DECIMALS and read_number(text, &number):
                found.append(new_decimal(number.negative, -max(0, number.places), number.digits, 0))
            elif kind == DAYS and read_days(text, &integer):
                found.append(date_of(integer))
            else:
                return None
        return found

    def buffers(self, Py_ssize_t column, int kind, bint empty_is_null):
        """Arrow's, as TEXTS, SIGNED, REALS or DAYS; or None, as for `values`."""
        cdef Py_ssize_t row, nulls = 0
        cdef Span text
        cdef int64_t integer
        cdef double real
        cdef uint32_t size = 0
        cdef size_t width = 4 if kind == TEXTS or kind == DAYS else 8
        self.check(column)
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
        return [validity if nulls else None, data, *([self.joined(column, size)] if kind == TEXTS else ())]

    cdef bytes joined(self, Py_ssize_t column, size_t size):
        cdef bytes made = PyBytes_FromStringAndSize(NULL, size + 32)
        cdef uint8_t* to = <uint8_t*>PyBytes_AS_STRING(made)
        cdef Py_ssize_t row
        cdef Span text
        for row in range(self.rows):
            text = self.cell(row, column)
            if length(text) <= 32:  # both have the slack
                memcpy(to, text.start, 32)
            else:
                memcpy(to, text.start, length(text))
            to += length(text)
        memset(to, 0, 32)
        return made
