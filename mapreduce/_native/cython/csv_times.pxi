# Parses the text of a CSV cell as a date, a datetime or a time: in ISO 8601, or by a format of `strptime`.
#
# As for numbers, a result of False only means that Python code must convert the cell.

cdef struct ParsedTime:
    int year, month, day, hour, minute, second
    int nanosecond  # of the second
    bint is_aware
    int offset  # seconds east of UTC

cdef tuple MONTH_NAMES = tuple(
    b"january february march april may june july august september october november december".split()
)


cdef inline bint read_field(Span* text, int fewest, int most, int* field) noexcept:
    """Consume up to `most` digits as a number, and return whether there were at least `fewest`."""
    cdef int count = 0, total = 0
    while count < most and text.start + count < text.end and is_digit(text.start[count]):
        total = 10 * total + text.start[count] - c"0"
        count += 1
    text.start += count
    field[0] = total
    return count >= fewest


cdef inline bint read_fraction(Span* text, int most, ParsedTime* time) noexcept:
    """Consume up to `most` digits after a second's point, and return whether there were any."""
    cdef const uint8_t* start = text.start
    if not read_field(text, 1, most, &time.nanosecond):
        return False
    time.nanosecond *= POWERS_OF_TEN[9 - (text.start - start)]
    return True


cdef inline bint read_utc_offset(Span* text, bint needs_minutes, ParsedTime* time) noexcept:
    """Consume the rest of the text, and return whether it is like Z, +01:30, +0130 or, if minutes may lack, +01."""
    cdef int hours, minutes = 0
    cdef bint is_west = skip_byte(text, c"-")
    time.is_aware = True
    if not is_west and not skip_byte(text, c"+"):
        return skip_byte(text, c"Z") and text.start == text.end
    if not read_field(text, 2, 2, &hours):
        return False
    if needs_minutes or text.start < text.end:
        skip_byte(text, c":")
        if not read_field(text, 2, 2, &minutes):
            return False
    time.offset = 60 * (60 * hours + minutes) * (-1 if is_west else 1)
    return hours < 24 and minutes < 60 and text.start == text.end


cdef inline void clear_time(ParsedTime* time) noexcept:
    """Set the fields as `strptime` does where a format lacks them."""
    memset(time, 0, sizeof(ParsedTime))
    time.year = 1900
    time.month = time.day = 1


cdef inline bint is_valid_time(const ParsedTime* time) noexcept:
    if not (time.year and 0 < time.month < 13 and time.day and time.hour < 24 and time.minute < 60 and time.second < 60):
        return False
    if time.month != 2:
        return time.day <= 30 + ((time.month ^ time.month >> 3) & 1)
    return time.day <= 28 + (time.year % 4 == 0 and (time.year % 100 != 0 or time.year % 400 == 0))


cdef inline bint read_iso_date(Span* text, ParsedTime* time) noexcept:
    """Consume YYYY-MM-DD, and return whether the text starts with that pattern."""
    if length(text[0]) < 10:
        return False
    # This turns each digit into its value and each dash into zero. Adding `limits` sets the top bit of any other byte.
    cdef uint64_t head = load64(text.start) ^ 0x2D30302D30303030ULL, limits = 0x7F76767F76767676ULL
    if (head + limits | head) & 0x8080808080808080ULL or not (is_digit(text.start[8]) and is_digit(text.start[9])):
        return False
    head = 10 * head + (head >> 8)  # each byte now has the value of two digits
    time.year = 100 * (head & 0xFF) + (head >> 16 & 0xFF)
    time.month = head >> 40 & 0xFF
    time.day = 10 * (text.start[8] - c"0") + text.start[9] - c"0"
    text.start += 10
    return True


cdef inline bint read_iso_clock(Span text, ParsedTime* time) noexcept:
    """Parse HH:MM, with optional seconds, fraction and offset, and return whether the text has that pattern."""
    if not (read_field(&text, 2, 2, &time.hour) and skip_byte(&text, c":") and read_field(&text, 2, 2, &time.minute)):
        return False
    if skip_byte(&text, c":"):
        if not read_field(&text, 2, 2, &time.second):
            return False
        if skip_byte(&text, c".") and not read_fraction(&text, 9, time):
            return False
    return text.start == text.end or read_utc_offset(&text, False, time)


cdef inline bint read_iso_datetime(Span text, ParsedTime* time) noexcept:
    """Parse a date with an optional time of day, and return whether the text has that pattern."""
    if not read_iso_date(&text, time):
        return False
    if text.start == text.end:
        return True
    return (skip_byte(&text, c"T") or skip_byte(&text, c" ")) and read_iso_clock(text, time)


cdef bint read_month_name(Span* text, bint is_short, ParsedTime* time) noexcept:
    """Consume a month's English name, or its first three letters, and return whether the text starts with one."""
    cdef int month
    cdef size_t size, index
    cdef Span name
    for month in range(12):
        name = span_of_bytes(<bytes>PyTuple_GET_ITEM(MONTH_NAMES, month))
        size = 3 if is_short else length(name)
        index = 0
        while index < min(size, length(text[0])) and text.start[index] | 0x20 == name.start[index]:
            index += 1
        if index == size:
            text.start += size
            time.month = month + 1
            return True
    return False


cdef inline bint read_by_format(Span text, Span format, ParsedTime* time) noexcept:
    """Parse a text as `strptime` would in English, and return whether it fits. Only the common directives are known."""
    cdef uint8_t code
    cdef bint fits, has_twelve_hours = False, is_afternoon = False
    while format.start < format.end:
        code = format.start[0]
        format.start += 1
        if code != c"%" or format.start == format.end:
            if not skip_byte(&text, code):
                return False
            continue
        code = format.start[0]
        format.start += 1
        if code == c"d":
            fits = read_field(&text, 1, 2, &time.day)
        elif code == c"m":
            fits = read_field(&text, 1, 2, &time.month) and 0 < time.month < 13
        elif code == c"Y":
            fits = read_field(&text, 4, 4, &time.year)
        elif code == c"y":
            fits = read_field(&text, 2, 2, &time.year)
            time.year += 2000 if time.year < 69 else 1900
        elif code == c"H":
            fits = read_field(&text, 1, 2, &time.hour) and time.hour < 24
            has_twelve_hours = False
        elif code == c"I":
            fits = read_field(&text, 1, 2, &time.hour) and 0 < time.hour < 13
            has_twelve_hours = True
        elif code == c"M":
            fits = read_field(&text, 1, 2, &time.minute)
        elif code == c"S":
            fits = read_field(&text, 1, 2, &time.second)
        elif code == c"f":
            fits = read_fraction(&text, 6, time)
        elif code == c"b" or code == c"B":
            fits = read_month_name(&text, code == c"b", time)
        elif code == c"p" and length(text) >= 2:
            is_afternoon = is_word(span_of(text.start, 2), "pm", 2)
            fits = is_afternoon or is_word(span_of(text.start, 2), "am", 2)
            text.start += 2
        else:
            fits = code == c"z" and read_utc_offset(&text, True, time)
        if not fits:
            return False
    if has_twelve_hours:
        time.hour = time.hour % 12 + 12 * is_afternoon
    return text.start == text.end


cdef inline int days_since_1970(const ParsedTime* time) noexcept:
    return ordinal_of(time.year, time.month, time.day) - EPOCH_ORDINAL


cdef inline int64_t microseconds_of_day(const ParsedTime* time) noexcept:
    return (3600 * time.hour + 60 * time.minute + time.second) * <int64_t>1000000 + time.nanosecond // 1000


cdef inline int64_t microseconds_since_1970(const ParsedTime* time) noexcept:
    """Count in UTC if the time is aware."""
    return days_since_1970(time) * DAY + microseconds_of_day(time) - time.offset * <int64_t>1000000
