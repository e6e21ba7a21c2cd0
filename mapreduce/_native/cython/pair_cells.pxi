# Writes the common keys and values of `write.tsv` and `write.lines` as text, just as `render_cell` does.

cdef inline bint may_need_escapes(Span text) noexcept:
    """Return whether the text has a backslash or a byte below 14, which includes tabs and line ends."""
    cdef uint8_t needs_escapes = 0
    cdef size_t i
    for i in range(length(text)):
        needs_escapes |= (text.start[i] < 14) | (text.start[i] == c"\\")
    return needs_escapes


cdef inline int put_pair_cell(Bytes* out, cell, bint is_tsv) except -1:
    """Append a cell and return True, or append nothing and return False if it is left to `render_cell`."""
    cdef int64_t number
    cdef Span text
    if type(cell) is int and read_int64(cell, &number):
        put_int_text(out, number)
        return True
    if type(cell) is str:
        owner = utf8_of(cell, &text)
        # 0xED starts the lone surrogates, which stand for undecodable bytes.
        if owner is not cell and memchr(text.start, 0xED, length(text)) != NULL:
            return False
    elif type(cell) is bytes:
        text = span_of_bytes(<bytes>cell)
    else:
        return put_scalar_cell(out, cell)
    if is_tsv and may_need_escapes(text):
        return False
    put(out, text.start, length(text))
    return True


cdef int put_scalar_cell(Bytes* out, cell) except -1:
    """Do the work of `put_pair_cell` for a cell that is neither an integer nor text."""
    cdef DecimalObject* internals
    cdef PyObject* zone
    cdef const uint8_t* packed
    cdef int tag
    if type(cell) is float:
        put_float_text(out, PyFloat_AS_DOUBLE(cell))
        return True
    if cell is None or type(cell) is bool:
        word = <bytes>JSON_WORDS[cell]
        put(out, PyBytes_AS_STRING(word), len(word))
        return True
    if type(cell) is tuple or type(cell) is list or type(cell) is dict:
        return False
    tag = scalar_tag(cell) or register_scalar_once(type(cell))
    if tag == DATE:
        packed = date_bytes(cell)
        put_date_text(out, packed[0] << 8 | packed[1], packed[2], packed[3])
        return True
    if tag == DATETIME:
        zone = PyDateTime_DATE_GET_TZINFO(cell)
        if zone == <PyObject*>None or zone == PyDateTime_TimeZone_UTC:
            put_datetime_text(out, datetime_bytes(cell), zone != <PyObject*>None)
            return True
    elif tag == DECIMAL:
        internals = small_decimal(cell)
        if internals != NULL and internals.exponent + internals.digits > -6:  # `str` gives a smaller one an exponent
            return put_decimal_text(out, internals)
    return False


cdef dict JSON_WORDS = {None: b"null", True: b"true", False: b"false"}
