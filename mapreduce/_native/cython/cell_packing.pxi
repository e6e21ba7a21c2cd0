# Lays out a list of captured scalars as the buffers of an Arrow array. `fallback/tables.py` describes the result.

cdef int64_t LARGEST_EXACT_FLOAT = 1LL << 53
cdef Bytes spare_batch_text


def pack_cells(list cells not None):
    cdef int kinds = 0
    cdef Py_ssize_t row
    for row in range(len(cells)):
        kinds |= cell_kind(<object>PyList_GET_ITEM(cells, row))
    cdef int kind = kinds & ~NONE_CELL, places = 0
    if kind == INT_CELL | FLOAT_CELL:
        kind = FLOAT_CELL
    if not kind or kind & (kind - 1) or kind >= UUID_CELL:
        return None

    if kind == BOOL_CELL:
        buffers = [pack_bits(cells, True, True)]
    elif kind == STR_CELL or kind == BYTES_CELL:
        buffers = pack_strings(cells)
    elif kind == DECIMAL_CELL:
        places = most_places(cells)
        buffers = pack_decimals(cells, places)
    else:
        buffers = pack_numbers(cells, kind)
    if buffers is None:
        return None
    validity = pack_bits(cells, None, False) if kinds & NONE_CELL else None
    return CELL_KINDS[trailing_zeros(kind)], places, [validity, *buffers]


cdef bytes pack_bits(list cells, marked, bint bit_if_marked):
    """Return a bitmap that has `bit_if_marked` for each cell that is the object `marked`, and the opposite elsewhere."""
    cdef bytes data = zeroed_bytes((len(cells) + 7) // 8)
    cdef uint8_t* bits = <uint8_t*>PyBytes_AS_STRING(data)
    cdef Py_ssize_t row
    for row in range(len(cells)):
        bits[row >> 3] |= ((PyList_GET_ITEM(cells, row) == <PyObject*>marked) == bit_if_marked) << (row & 7)
    return data


cdef list pack_strings(list cells):
    """Return the offsets and the bytes of strings, or None if they are too long for 32-bit offsets."""
    cdef bytes offsets = zeroed_bytes(4 * (len(cells) + 1))
    cdef Bytes out = Bytes(NULL, 0, 0, 0)
    cdef Span text
    cdef Py_ssize_t row
    swap_and_clear(&out, &spare_batch_text)
    try:
        for row in range(len(cells)):
            cell = cells[row]
            if type(cell) is str:
                owner = utf8_of(cell, &text)
                put(&out, text.start, length(text))
            elif cell is not None:
                put(&out, PyBytes_AS_STRING(cell), PyBytes_GET_SIZE(cell))
            if out.size >> 31:
                return None
            store32(PyBytes_AS_STRING(offsets) + 4 * (row + 1), out.size)
        return [offsets, to_bytes(out.data, out.size)]
    finally:
        keep_or_release(&out, &spare_batch_text)


cdef list pack_numbers(list cells, int kind):
    """Return the one buffer of ints, floats, dates or times, or None if a cell does not fit in it."""
    cdef bytes data = zeroed_bytes((4 if kind == DATE_CELL else 8) * len(cells))
    cdef char* to = PyBytes_AS_STRING(data)
    cdef PyObject* cell
    cdef int64_t number = 0
    cdef double real
    cdef Py_ssize_t row
    for row in range(len(cells)):
        cell = PyList_GET_ITEM(cells, row)
        if cell == <PyObject*>None:
            continue
        if kind == DATE_CELL:
            store32(to + 4 * row, read_ordinal(date_bytes(<object>cell)) - EPOCH_ORDINAL)
            continue
        if type(<object>cell) is float:
            real = PyFloat_AS_DOUBLE(<object>cell)
            memcpy(&number, &real, 8)
        elif type(<object>cell) is not int:
            if not read_microseconds(<object>cell, kind, &number):
                return None
        elif not read_int64(<object>cell, &number):
            return None
        elif kind == FLOAT_CELL:
            if not -LARGEST_EXACT_FLOAT <= number <= LARGEST_EXACT_FLOAT:
                return None
            real = number
            memcpy(&number, &real, 8)
        store64(to + 8 * row, number)
    return [data]


cdef inline bint read_microseconds(cell, int kind, int64_t* number) noexcept:
    """Read a datetime, time or timedelta as Arrow counts it. Return False if that takes more than 64 bits."""
    cdef const uint8_t* packed
    if kind == TIME_CELL:
        number[0] = read_time_of_day(time_bytes(cell))
    elif kind == TIMEDELTA_CELL:
        if not -100_000_000 < PyDateTime_DELTA_GET_DAYS(cell) < 100_000_000:
            return False
        number[0] = PyDateTime_DELTA_GET_DAYS(cell) * DAY + PyDateTime_DELTA_GET_MICROSECONDS(cell)
        number[0] += PyDateTime_DELTA_GET_SECONDS(cell) * <int64_t>1000000
    else:
        packed = datetime_bytes(cell)
        number[0] = (read_ordinal(packed) - EPOCH_ORDINAL) * DAY + read_time_of_day(packed + 4)
    return True


cdef int most_places(list cells) noexcept:
    """Return the most digits that any small Decimal has after its point."""
    cdef int places = 0
    cdef DecimalObject* internals
    for cell in cells:
        internals = small_decimal(cell)
        if internals != NULL:
            places = max(places, -internals.exponent)
    return places


cdef list pack_decimals(list cells, int places):
    """Return the one buffer of Decimals with this many places, or None if they need more than 38 digits."""
    cdef bytes data = zeroed_bytes(16 * len(cells))
    cdef DecimalObject* internals
    cdef int128 digits
    cdef int64_t zeros
    cdef Py_ssize_t row
    if places > 38:
        return None
    for row in range(len(cells)):
        cell = cells[row]
        if cell is None:
            continue
        internals = small_decimal(cell)
        if internals == NULL:
            return None
        zeros = places + internals.exponent
        if internals.digits + zeros > 38 or zeros > 19:
            return None
        digits = internals.words[0]
        if internals.used == 2:
            digits += <int128>internals.words[1] * <int128>WORD_BASE
        digits *= <int128>POWERS_OF_TEN[zeros]
        if internals.flags & NEGATIVE:
            digits = -digits
        memcpy(PyBytes_AS_STRING(data) + 16 * row, &digits, 16)
    return [data]
