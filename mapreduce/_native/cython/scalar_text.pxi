# Writes numbers, dates and times as text, exactly as Python does.

cdef extern from "Python.h":
    char* PyOS_double_to_string(double, char, int, int, int*) except NULL
    const int Py_DTSF_ADD_DOT_0
    void PyMem_Free(void*)

cdef extern from "string.h":
    size_t strlen(const char*)


cdef inline void write_two_digits(uint8_t* to, uint32_t number) noexcept:
    to[0] = c"0" + number // 10
    to[1] = c"0" + number % 10


cdef inline int put_digits(Bytes* out, uint64_t number, int count) except -1:
    """Append the last `count` digits of a number, with leading zeros."""
    cdef uint8_t* to = reserve(out, count)
    out.size += count
    while count >= 2:
        count -= 2
        write_two_digits(to + count, number % 100)
        number //= 100
    if count:
        to[0] = c"0" + number % 10
    return 0


cdef inline int put_int_text(Bytes* out, int64_t number) except -1:
    """Append an integer as decimal text."""
    cdef uint64_t magnitude = -<uint64_t>number if number < 0 else number
    if number < 0:
        put_byte(out, c"-")
    return put_digits(out, magnitude, count_digits(magnitude))


cdef inline int put_fixed_point(Bytes* out, bint negative, uint64_t digits, int places) except -1:
    """Append `digits / 10**places`, with exactly that many places."""
    cdef uint64_t whole = digits // POWERS_OF_TEN[places]
    if negative:
        put_byte(out, c"-")
    put_digits(out, whole, count_digits(whole))
    if not places:
        return 0
    put_byte(out, c".")
    return put_digits(out, digits, places)


cdef inline bint put_short_float(Bytes* out, double real, int places) except -1:
    """Append a float as `repr` does if that takes up to 15 digits and this many places. Return whether it does."""
    cdef double scale = POWERS_OF_TEN[places]
    cdef double scaled = floor(fabs(real) * scale + 0.5)
    if not (fabs(real) >= 1e-4 and scaled < 1e15 and scaled / scale == fabs(real)):
        return False
    put_fixed_point(out, real < 0, <uint64_t>scaled, places)
    while out.data[out.size - 1] == c"0" and out.data[out.size - 2] != c".":
        out.size -= 1
    return True


cdef inline int put_float_text(Bytes* out, double real) except -1:
    """Append a float just as `repr` writes it."""
    if put_short_float(out, real, 2) or put_short_float(out, real, 8):
        return 0
    cdef char* text = PyOS_double_to_string(real, c"r", 0, Py_DTSF_ADD_DOT_0, NULL)
    try:
        return put(out, text, strlen(text))
    finally:
        PyMem_Free(text)


cdef inline bint put_decimal_text(Bytes* out, DecimalObject* internals) except -1:
    """Append a Decimal of up to 19 digits and 19 places without an exponent. Return False for any other."""
    if internals == NULL or internals.used != 1 or not -19 <= internals.exponent <= 0:
        return False
    put_fixed_point(out, internals.flags & NEGATIVE, internals.words[0], -internals.exponent)
    return True


cdef inline int put_date_text(Bytes* out, int year, int month, int day) except -1:
    cdef uint8_t* to = reserve(out, 10)
    write_two_digits(to, year // 100)
    write_two_digits(to + 2, year % 100)
    write_two_digits(to + 5, month)
    write_two_digits(to + 8, day)
    to[4] = to[7] = c"-"
    out.size += 10
    return 0


cdef int put_datetime_text(Bytes* out, const uint8_t* packed, bint is_utc) except -1:
    """Append a datetime that is packed as CPython packs it, as `isoformat` writes it."""
    cdef int index, microsecond = read_microsecond(packed + 4)
    put_date_text(out, packed[0] << 8 | packed[1], packed[2], packed[3])
    for index in range(4, 7):
        put_byte(out, c"T" if index == 4 else c":")
        put_digits(out, packed[index], 2)
    if microsecond:
        put_byte(out, c".")
        put_digits(out, microsecond, 6)
    if is_utc:
        put(out, b"+00:00", 6)
    return 0
