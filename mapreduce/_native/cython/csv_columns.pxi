# Converts a column of scanned CSV cells to Python objects or to Arrow buffers, or only checks or summarises it.
#
# A cell that `csv_numbers.pxi` and `csv_times.pxi` cannot parse is a *miss*. Each method returns the indexes of the
# rows that it missed, and Python code converts or refuses just those cells.

from cpython.list cimport PyList_New, PyList_SET_ITEM

cdef enum CellKind:
    RAW_CELLS  # text that is never None
    TEXT_CELLS
    INT_CELLS
    FLOAT_CELLS
    DECIMAL_CELLS
    BOOL_CELLS
    DATE_CELLS
    DATETIME_CELLS
    TIME_CELLS

cdef tuple CELL_KIND_NAMES = ("raw", "str", "int", "float", "Decimal", "bool", "date", "datetime", "time")

cdef enum CellState:
    NULL_CELL
    PARSED_CELL
    MISSED_CELL

# The forms that `read/_csv/inference.py` tells apart, in the order of its `Form`.
cdef enum:
    BOOL_FORM = 1
    INT_FORM = 2
    LARGE_INT_FORM = 4
    FLOAT_FORM = 8
    NOT_FINITE_FORM = 16
    DATE_FORM = 32
    NAIVE_FORM = 64
    AWARE_FORM = 128
    NANOSECONDS_FORM = 256
    DISTANT_FORM = 512

cdef struct ParsedCell:
    ParsedNumber number
    ParsedTime time
    int128 digits  # of a Decimal, without its sign
    int64_t integer  # an int or a bool
    double real

cdef enum:
    CACHE_TRIAL_ROWS = 64  # a column uses the cache for the rest of a block if half of so many cells were found in it


cdef inline void set_new_item(list items, Py_ssize_t index, value) noexcept:
    """Fill an empty place in a list from `PyList_New`."""
    Py_INCREF(value)
    PyList_SET_ITEM(items, index, value)


cdef bytes zeroed_bytes(size_t size):
    cdef bytes data = PyBytes_FromStringAndSize(NULL, size)
    memset(PyBytes_AS_STRING(data), 0, size)
    return data


@cython.final
cdef class CellParser:
    """Parses the cells of a column that has one type and one spelling."""

    cdef CellKind kind
    cdef NumberMarks marks
    cdef bytes format  # empty for ISO 8601
    cdef tuple null_markers
    cdef uint64_t null_lengths  # has the bit for the length of each marker, modulo 64
    cdef bint misses_three_places
    cdef dict zones  # by their offsets

    def __cinit__(self, str kind not None, spelling, bint misses_three_places=False):
        """`kind` is one of CELL_KIND_NAMES, and `spelling` is a `Spelling`.

        With `misses_three_places`, a number such as 1.250 is left to `read/_csv/ambiguous_points.py`.
        """
        self.misses_three_places = misses_three_places
        self.kind = <CellKind><int>CELL_KIND_NAMES.index(kind)
        self.marks.point = ord(spelling.decimal)
        for mark in spelling.group_marks[:MAX_GROUP_MARKS]:
            self.marks.groups[self.marks.group_count] = character_of(mark)
            self.marks.group_count += 1
        self.format = (spelling.format or "").encode("utf-8", "surrogatepass")
        self.null_markers = tuple([str.encode(marker, "utf-8", "surrogatepass") for marker in spelling.null])
        for marker in self.null_markers:
            self.null_lengths |= 1ULL << (<size_t>len(marker) & 63)
        self.zones = {}
        if self.kind >= DATE_CELLS:
            import_datetime_api()

    # One cell.

    cdef inline bint is_null_marker(self, Span text) noexcept:
        cdef Py_ssize_t index
        cdef Span marker
        if self.null_lengths >> (length(text) & 63) & 1:
            for index in range(PyTuple_GET_SIZE(self.null_markers)):
                marker = span_of_bytes(<bytes>PyTuple_GET_ITEM(self.null_markers, index))
                if length(marker) == length(text) and (not length(text) or marker.start[0] == text.start[0]):
                    if not compare(marker, text):
                        return True
        return False

    cdef inline bint is_null_text(self, CsvCells cells, Span text) noexcept:
        if self.kind == RAW_CELLS:
            return False
        if not length(text) and not cells.is_quoted(text):
            return True
        return self.null_lengths and self.is_null_marker(without_spaces(text))

    cdef inline int parse(self, Span text, ParsedCell* cell) except -1:
        """Parse a cell of any kind but text, and return its `CellState`."""
        cdef bint is_parsed
        text = without_spaces(text)
        if not length(text) or self.is_null_marker(text):
            return NULL_CELL
        if self.kind <= DECIMAL_CELLS:
            is_parsed = read_cell_number(text, &self.marks, &cell.number)
            if self.misses_three_places and is_parsed and cell.number.places == 3:
                return MISSED_CELL
            if self.kind == INT_CELLS:
                is_parsed = is_parsed and to_integer(&cell.number, &cell.integer)
            elif self.kind == DECIMAL_CELLS:
                is_parsed = is_parsed and to_wide_digits(&cell.number, &cell.digits)
            elif not (is_parsed and to_real(&cell.number, &cell.real)):
                is_parsed = (is_parsed or is_not_finite(text)) and self.parse_with_float(text, &cell.real)
        elif self.kind == BOOL_CELLS:
            is_parsed = read_bool(text, &cell.integer)
        else:
            is_parsed = self.parse_time(text, &cell.time)
        return PARSED_CELL if is_parsed else MISSED_CELL

    cdef int parse_with_float(self, Span text, double* real) except -1:
        """Pass a number to Python's `float`, and return whether that takes it."""
        try:
            real[0] = float(to_str(text).replace(chr(self.marks.point), "."))
        except ValueError:  # it has thousands separators
            return False
        return self.marks.point == c"." or not memchr(text.start, c".", length(text))

    cdef inline bint parse_time(self, Span text, ParsedTime* time) noexcept:
        cdef bint fits
        clear_time(time)
        if PyBytes_GET_SIZE(self.format):
            fits = read_by_format(text, span_of_bytes(self.format), time)
        elif self.kind == DATE_CELLS:
            fits = read_iso_date(&text, time) and not length(text)
        elif self.kind == DATETIME_CELLS:
            fits = read_iso_datetime(text, time)
        else:
            fits = read_iso_clock(text, time)
        return fits and is_valid_time(time) and not (self.kind == TIME_CELLS and time.is_aware)

    cdef object zone_of(self, const ParsedTime* time):
        if not time.is_aware:
            return None
        if not time.offset:
            return <object>PyDateTime_TimeZone_UTC
        zone = self.zones.get(time.offset)
        if zone is None:
            zone = self.zones[time.offset] = type(<object>PyDateTime_TimeZone_UTC)(PyDelta_FromDSU(0, time.offset, 0))
        return zone

    cdef inline object value_of(self, const ParsedCell* cell, CellCache cache, bint uses_cache):
        cdef const ParsedTime* time = &cell.time
        if self.kind == INT_CELLS:
            return cell.integer
        if self.kind == FLOAT_CELLS:
            return cell.real
        if self.kind == DECIMAL_CELLS:
            if uses_cache and not cell.number.is_long:
                return cache.decimal(&cell.number)
            return decimal_of_cell(&cell.number, cell.digits)
        if self.kind == BOOL_CELLS:
            return cell.integer != 0
        if self.kind == DATE_CELLS:
            return cache.date(time)
        cdef int microsecond = time.nanosecond // 1000
        if self.kind == TIME_CELLS:
            return new_time(time.hour, time.minute, time.second, microsecond, None, 0)
        return new_datetime(
            time.year, time.month, time.day, time.hour, time.minute, time.second, microsecond, self.zone_of(time), 0
        )

    # A column as Python objects.

    def values(self, CsvCells cells not None, size_t column, CellCache cache not None):
        """Return a column's values, in which a miss is None, and the misses."""
        cdef Py_ssize_t row
        cdef list values = PyList_New(cells.rows), misses = []
        cdef ParsedCell cell
        cdef Span text
        cdef int state
        cdef bint uses_cache = True
        cache.hits = 0
        for row in range(cells.rows):
            if row == CACHE_TRIAL_ROWS:
                uses_cache = 2 * cache.hits >= row
            text = cells.cell(row, column)
            if self.kind <= TEXT_CELLS:
                if self.is_null_text(cells, text):
                    set_new_item(values, row, None)
                elif uses_cache:
                    set_new_item(values, row, cache.text(text))
                else:
                    set_new_item(values, row, to_str(text))
                continue
            state = self.parse(text, &cell)
            if state == PARSED_CELL and not (self.kind >= DATETIME_CELLS and cell.time.nanosecond % 1000):
                set_new_item(values, row, self.value_of(&cell, cache, uses_cache))
                continue
            set_new_item(values, row, None)
            if state != NULL_CELL:
                misses.append(row)
        return values, misses

    def check(self, CsvCells cells not None, size_t column):
        """Return a column's misses."""
        cdef Py_ssize_t row
        cdef ParsedCell cell
        if self.kind <= TEXT_CELLS:
            return []
        return [row for row in range(cells.rows) if self.parse(cells.cell(row, column), &cell) == MISSED_CELL]

    # A column as Arrow buffers.

    def buffers(self, CsvCells cells not None, size_t column, int places, int precision):
        """Return the buffers of a column's Arrow array, which are usable only if there are no misses, and the misses.

        A Decimal has 128 bits, so many `places` and so many digits of `precision`. A time has 6 or 9 `places`.
        """
        cdef Py_ssize_t row, nulls = 0
        cdef list misses = []
        cdef ParsedCell cell
        cdef int state
        cdef size_t width = 8
        if self.kind <= TEXT_CELLS:
            return self.text_buffers(cells, column), misses
        if self.kind == DECIMAL_CELLS:
            width = 16
        elif self.kind == DATE_CELLS:
            width = 4
        elif self.kind == BOOL_CELLS:
            width = 1
        if not 0 <= precision <= 38:
            raise ValueError("a Decimal of 128 bits has up to 38 digits")
        cdef bytes validity = zeroed_bytes(cells.rows // 8 + 8), data = zeroed_bytes(cells.rows * width + 8)
        cdef uint8_t* bits = <uint8_t*>PyBytes_AS_STRING(validity)
        cdef uint8_t* to = <uint8_t*>PyBytes_AS_STRING(data)
        memset(bits, 255, len(validity))
        for row in range(cells.rows):
            state = self.parse(cells.cell(row, column), &cell)
            if state == NULL_CELL:
                bits[row >> 3] ^= 1 << (row & 7)
                nulls += 1
            elif state == MISSED_CELL or not self.write_item(&cell, to, row, places, precision):
                misses.append(row)
        return [validity if nulls else None, data], misses

    cdef inline bint write_item(self, ParsedCell* cell, uint8_t* data, size_t row, int places, int precision) noexcept:
        """Write a value into an Arrow buffer, and return whether it fits."""
        cdef int64_t count
        cdef int zeros
        if self.kind == INT_CELLS:
            store64(data + 8 * row, cell.integer)
        elif self.kind == FLOAT_CELLS:
            memcpy(data + 8 * row, &cell.real, 8)
        elif self.kind == BOOL_CELLS:
            data[row >> 3] |= cell.integer << (row & 7)
        elif self.kind == DATE_CELLS:
            store32(data + 4 * row, days_since_1970(&cell.time))
        elif self.kind == DECIMAL_CELLS:
            zeros = places - cell.number.places
            if not 0 <= zeros <= precision or cell.digits >= ten_to_the(precision - zeros):
                return False
            cell.digits *= -ten_to_the(zeros) if cell.number.negative else ten_to_the(zeros)
            memcpy(data + 16 * row, &cell.digits, 16)
        else:
            count = microseconds_of_day(&cell.time) if self.kind == TIME_CELLS else microseconds_since_1970(&cell.time)
            if places == 9:
                if multiply_overflows(count, 1000, &count) or add_overflows(count, cell.time.nanosecond % 1000, &count):
                    return False
            elif cell.time.nanosecond % 1000:
                return False
            store64(data + 8 * row, count)
        return True

    cdef list text_buffers(self, CsvCells cells, size_t column):
        cdef Py_ssize_t row, nulls = 0
        cdef Span text
        cdef uint32_t size = 0
        cdef bytes validity = zeroed_bytes(cells.rows // 8 + 8), offsets = zeroed_bytes(4 * cells.rows + 4)
        cdef uint8_t* bits = <uint8_t*>PyBytes_AS_STRING(validity)
        cdef uint8_t* starts = <uint8_t*>PyBytes_AS_STRING(offsets)
        memset(bits, 255, len(validity))
        for row in range(cells.rows):
            text = cells.cell(row, column)
            if self.is_null_text(cells, text) or column >= cells.row_at(row).width:
                bits[row >> 3] ^= 1 << (row & 7)
                nulls += 1
            else:
                size += length(text)
            store32(starts + 4 * row + 4, size)
        cdef bytes data = PyBytes_FromStringAndSize(NULL, size + 32)
        cdef uint8_t* to = <uint8_t*>PyBytes_AS_STRING(data)
        for row in range(cells.rows):
            size = load32(starts + 4 * row + 4) - load32(starts + 4 * row)
            if size <= 32:  # a copy of fixed size is faster, and both arrays have slack for it
                memcpy(to, cells.cell(row, column).start, 32)
            else:
                memcpy(to, cells.cell(row, column).start, size)
            to += size
        memset(to, 0, 32)
        return [validity if nulls else None, offsets, data]

    # Summaries of a column.

    def extremes(self, CsvCells cells not None, size_t column):
        """Return the indexes of a few rows whose values need the same Arrow type as the whole column, with the misses.

        They are the least and the greatest, the one with the most places, and a naive and an aware one.
        """
        cdef Py_ssize_t row, lowest = -1, highest = -1, finest = -1
        cdef Py_ssize_t by_awareness[2]
        cdef int64_t size, low = 0, high = 0
        cdef int state, places, most_places = 0
        cdef list misses = []
        cdef ParsedCell cell
        if self.kind <= TEXT_CELLS:
            return misses
        by_awareness[0] = by_awareness[1] = -1
        for row in range(cells.rows):
            state = self.parse(cells.cell(row, column), &cell)
            if state != PARSED_CELL:
                if state == MISSED_CELL:
                    misses.append(row)
                continue
            size = places = 0
            if self.kind == INT_CELLS:
                size = cell.integer
            elif self.kind == DECIMAL_CELLS:
                places = cell.number.places
                if cell.number.is_long:
                    size = count_significant_digits(cell.number.mantissa) - places
                elif cell.number.digits:
                    size = count_digits(cell.number.digits) - places
            elif self.kind >= DATETIME_CELLS:
                size = microseconds_since_1970(&cell.time)
                places = cell.time.nanosecond % 1000 != 0
                by_awareness[cell.time.is_aware] = row
            if size < low or lowest < 0:
                low, lowest = size, row
            if size > high or highest < 0:
                high, highest = size, row
            if places > most_places:
                most_places, finest = places, row
        return sorted({lowest, highest, finest, by_awareness[0], by_awareness[1], *misses} - {-1})

    def forms(self, CsvCells cells not None, size_t column):
        """Return the forms that a column's cells have, as bits, and the misses, which include every cell of text."""
        cdef Py_ssize_t row
        cdef list misses = []
        cdef Span text
        cdef int form, forms = 0
        for row in range(cells.rows):
            text = without_spaces(cells.cell(row, column))
            if length(text) and not self.is_null_marker(text):
                form = self.form_of(text)
                forms |= form
                if not form:
                    misses.append(row)
        return forms, misses

    cdef inline int form_of(self, Span text) noexcept:
        """Return the form of a text that is not empty, or 0 if Python code must decide."""
        cdef ParsedCell cell
        cdef int form
        if length(text) >= 10 and text.start[4] == c"-" and text.start[7] == c"-":
            clear_time(&cell.time)
            if not (read_iso_datetime(text, &cell.time) and is_valid_time(&cell.time)):
                return 0
            form = AWARE_FORM if cell.time.is_aware else NAIVE_FORM
            if length(text) == 10:
                form = DATE_FORM
            if cell.time.nanosecond % 1000:
                form |= NANOSECONDS_FORM
            return form if 1678 <= cell.time.year <= 2261 else form | DISTANT_FORM
        if not read_cell_number(text, &self.marks, &cell.number):
            if read_true_or_false(text, &cell.integer):
                return BOOL_FORM
            return NOT_FINITE_FORM if is_not_finite(text) else 0
        if cell.number.is_padded:
            return 0
        if not cell.number.is_integer and cell.number.places <= 0:  # it may be a code, such as 1E5
            if not memchr(text.start, self.marks.point, length(text)) and not memchr(text.start, c"+", length(text)):
                return 0
        if not cell.number.is_integer or (cell.number.negative and not cell.number.digits):
            return FLOAT_FORM if survives_as_float(&cell.number) else 0
        if not to_integer(&cell.number, &cell.integer):
            return 0
        return LARGE_INT_FORM if cell.number.digits >> 53 else INT_FORM
