# Parses the text of a CSV cell as a number or a date.
#
# The common spellings, such as -12.50 or 2024-02-29, are parsed here, and `read_real` passes others to `float`. A
# result of False does not make the cell invalid: it means that Python code must convert its column.

cdef double FLOAT_POWERS_OF_TEN[23]
FLOAT_POWERS_OF_TEN[:] = [float(10**int(power)) for power in range(23)]

# A decimal number as it was written: -12.50 is negative, with the digits 1250 and 2 places.
cdef struct ParsedNumber:
    bint negative
    uint64_t digits
    int places  # or -1 for no point


cdef inline bint read_number(Span text, ParsedNumber* number) noexcept:
    """Parse an optional minus and up to 18 characters, which are digits and at most one point.

    Return whether the text is such a number.
    """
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
    number.digits = digits
    if point == NULL:
        number.places = -1
    else:
        number.places = text.end - point - 1
    return point == NULL or length(text) - number.negative > 1


cdef inline int read_real(Span text, double* real) except -1:
    """Parse a float, and return whether the text is one. Underscores are not accepted."""
    cdef ParsedNumber number
    # Digits below 2**53 are exact as a double, so that one division rounds correctly.
    if read_number(text, &number) and number.digits < 1ULL << 53:
        real[0] = number.digits / FLOAT_POWERS_OF_TEN[max(0, number.places)]
        if number.negative:
            real[0] = -real[0]
        return True
    if memchr(text.start, c"_", length(text)):
        return False
    try:
        real[0] = float(to_str(text))
    except ValueError:
        return False
    return True


cdef inline bint read_integer(Span text, int64_t* integer) noexcept:
    """Parse an integer of up to 18 digits, and return whether the text is one."""
    cdef ParsedNumber number
    if not read_number(text, &number) or number.places >= 0:
        return False
    if number.negative:
        integer[0] = -<int64_t>number.digits
    else:
        integer[0] = number.digits
    return True


cdef inline bint read_days(Span text, int64_t* days) noexcept:
    """Parse YYYY-MM-DD as days since 1970, and return whether the text is a valid date."""
    cdef int index, year, month, day, digits = 0
    cdef const uint8_t* date = text.start
    if length(text) != 10 or date[4] != c"-" or date[7] != c"-":
        return False
    for index in range(10):
        if index != 4 and index != 7:
            if <uint8_t>(date[index] - c"0") > 9:
                return False
            digits = 10 * digits + date[index] - c"0"
    year = digits // 10000
    month = digits // 100 % 100
    day = digits % 100
    if not (year and 0 < month < 13 and day):
        return False
    days[0] = ordinal_of(year, month, day) - EPOCH_ORDINAL
    return day < 29 or days[0] + EPOCH_ORDINAL < ordinal_of(year + (month == 12), month % 12 + 1, 1)
