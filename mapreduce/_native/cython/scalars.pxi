# Fast access to Decimals, dates, times, UUIDs and NumPy's scalars.
#
# Importing those modules would slow start-up, so none is imported until one of its values is met. The first value of
# a type takes a slow path, which calls `register_scalar_type`. From then on `scalar_tag` knows the type, and values
# are read and built straight from their C fields.

cdef extern from "scalars.h":
    ctypedef long long int128
    const uint64_t WORD_BASE
    bint add128_overflows(int128, int128, int128*)
    bint multiply128_overflows(int128, int128, int128*)
    ctypedef struct DecimalObject:
        Py_hash_t hash
        uint8_t flags
        int64_t exponent, digits, used, room
        uint64_t* words
        uint64_t inline_words[4]
    int import_datetime_api() except -1
    const uint8_t* date_bytes(object)
    const uint8_t* datetime_bytes(object)
    const uint8_t* time_bytes(object)
    int PyDateTime_DATE_GET_FOLD(object)
    int PyDateTime_TIME_GET_FOLD(object)
    PyObject* PyDateTime_DATE_GET_TZINFO(object)
    PyObject* PyDateTime_TIME_GET_TZINFO(object)
    PyObject* PyDateTime_TimeZone_UTC
    int PyDateTime_DELTA_GET_DAYS(object)
    int PyDateTime_DELTA_GET_SECONDS(object)
    int PyDateTime_DELTA_GET_MICROSECONDS(object)
    object PyDate_FromDate(int, int, int)
    object PyDelta_FromDSU(int, int, int)
    object new_datetime(int, int, int, int, int, int, int, object, int)
    object new_time(int, int, int, int, object, int)
    object int_of_16_bytes(const uint8_t*)
    uint64_t low_word(object) except? 0
    object new_numpy_scalar(object, uint64_t)

cdef enum:
    NEGATIVE = 1  # in a Decimal's flags
    NOT_FINITE = 14  # the flags for infinity and the two kinds of NaN
    EPOCH_ORDINAL = 719163  # date(1970, 1, 1).toordinal()
    LAST_ORDINAL = 3652059  # date.max.toordinal()

cdef int64_t DAY = 86400000000  # in microseconds
cdef uint64_t POWERS_OF_TEN[20]
POWERS_OF_TEN[:] = [10**int(power) for power in range(20)]

cdef dict scalar_tags = {}  # the tag of each registered type
cdef void* last_scalar_type = NULL
cdef int last_scalar_tag = 0
cdef void* decimal_type = NULL  # set once Decimal's layout has passed the check
cdef object fresh_decimal = None  # returns a new Decimal zero, whose fields may be overwritten
cdef object uuid_type = None
cdef object uuid_unknown = None  # SafeUUID.unknown


cdef inline int scalar_tag(value) except -1:
    """Return the tag of the value's type, or 0 if that type is not registered. No Python code runs.

    For a NumPy scalar, the low byte is NUMPY and the next byte is the dtype's character.
    """
    if <void*>Py_TYPE(value) == last_scalar_type:
        return last_scalar_tag
    return look_up_tag(type(value))


cdef int look_up_tag(cls) except -1:
    """Return the tag of a registered type, or 0, and remember a hit for the next call of `scalar_tag`."""
    global last_scalar_type, last_scalar_tag
    if type(cls) is not type:  # another metaclass could run code as the class is hashed
        return 0
    cdef PyObject* entry = PyDict_GetItem(scalar_tags, cls)
    if entry == NULL:
        return 0
    last_scalar_type = <void*>cls
    last_scalar_tag = <object>entry
    return last_scalar_tag


cdef int register_scalar_type(cls) except -1:
    """Enable the fast paths for a type, and return its tag, or 0 if it has none. This runs Python code."""
    global decimal_type, fresh_decimal, uuid_type, uuid_unknown
    cdef int tag = scalars.tag_of(cls)
    cdef DecimalObject* internals
    if tag == DECIMAL:
        probe = cls("-12345678901234567890.123").copy_abs().copy_negate()
        internals = <DecimalObject*><void*>probe
        if not (
            cls.__basicsize__ == sizeof(DecimalObject)
            and internals.words == internals.inline_words
            and (internals.hash, internals.flags & 15) == (-1, NEGATIVE)
            and (internals.exponent, internals.digits, internals.used) == (-3, 23, 2)
            and (internals.words[0], internals.words[1]) == (5678901234567890123, 1234)
        ):
            return 0
        fresh_decimal = cls(0).copy_abs
        decimal_type = <void*>cls
    elif DATE <= tag <= TIMEDELTA:
        import_datetime_api()
    elif tag == UUID:
        uuid_unknown = cls(int=0).is_safe
        uuid_type = cls
    if tag:
        scalar_tags[cls] = tag
    return tag


cdef set tried_types = set()


cdef int register_scalar_once(cls) except -1:
    """Register a type that may be a supported scalar. Return its tag the first time, and otherwise 0."""
    if cls.__module__ not in ("decimal", "datetime", "uuid", "numpy") or cls in tried_types:
        return 0
    tried_types.add(cls)
    return register_scalar_type(cls)


cdef inline DecimalObject* small_decimal(value) noexcept:
    """Return the fields of a finite Decimal with up to 38 digits and a moderate exponent, or else NULL."""
    cdef DecimalObject* internals = <DecimalObject*><void*>value
    if <void*>Py_TYPE(value) != decimal_type or internals.flags & NOT_FINITE or internals.used > 2:
        return NULL
    if -9999 < internals.exponent < 9900:
        return internals
    return NULL


cdef inline int count_digits(uint64_t word) noexcept:
    """Return the number of decimal digits. 1233 / 4096 approximates log10(2), and the table corrects it."""
    cdef int count = (64 - leading_zeros(word | 1)) * 1233 >> 12
    return count + ((word | 1) >= POWERS_OF_TEN[count])


cdef object new_decimal(bint negative, int exponent, uint64_t low, uint64_t high):
    """Return the Decimal whose digits are `high * WORD_BASE + low`, with this sign and exponent."""
    if decimal_type == NULL:
        from decimal import Decimal
        if not register_scalar_type(Decimal):
            return Decimal(f"{'-' if negative else ''}{int(high) * int(WORD_BASE) + int(low)}e{exponent}")
    number = fresh_decimal()
    cdef DecimalObject* internals = <DecimalObject*><void*>number
    internals.flags |= negative
    internals.exponent = exponent
    if high:
        internals.used = 2
        internals.digits = 19 + count_digits(high)
    else:
        internals.used = 1
        internals.digits = count_digits(low)
    internals.words[0] = low
    internals.words[1] = high
    return number


cdef inline int128 decimal_limit() noexcept:
    """Return 10**38, the smallest number that does not fit in two words of a Decimal."""
    return <int128>WORD_BASE * WORD_BASE


cdef inline object decimal_of(int128 digits, int exponent):
    """Return `digits * 10**exponent` as a Decimal."""
    if not -decimal_limit() < digits < decimal_limit():
        raise OverflowError("a decimal has more than 38 digits")
    cdef int128 magnitude = -digits if digits < 0 else digits
    if magnitude < <int128>WORD_BASE:
        return new_decimal(digits < 0, exponent, <uint64_t>magnitude, 0)
    cdef uint64_t low = <uint64_t>(magnitude % <int128>WORD_BASE)
    cdef uint64_t high = <uint64_t>(magnitude // <int128>WORD_BASE)
    return new_decimal(digits < 0, exponent, low, high)


cdef inline int ordinal_of(int year, int month, int day) noexcept nogil:
    """Return `date(year, month, day).toordinal()`. Years begin in March here, which puts the leap day last."""
    if month < 3:
        year -= 1
        month += 9
    else:
        month -= 3
    return 365 * year + year // 4 - year // 100 + year // 400 + (153 * month + 2) // 5 + day - 306


cdef inline int split_ordinal(int64_t ordinal, int* parts) except -1:
    """Store a date's year, month and day in `parts`, and load the datetime API for the caller.

    This is the inverse of `ordinal_of`. There are 146,097 days in 400 years, 1,461 in four years, and 153 in five
    months counted from March.
    """
    if not 1 <= ordinal <= LAST_ORDINAL:
        raise OverflowError("date value out of range")
    cdef int quarters = 4 * (ordinal + 305) + 3
    cdef int of_century = quarters % 146097 | 3
    cdef int of_year = of_century % 1461 // 4
    cdef int month = (5 * of_year + 2) // 153
    parts[0] = 100 * (quarters // 146097) + of_century // 1461 + (month > 9)
    parts[1] = month - 9 if month > 9 else month + 3
    parts[2] = of_year - (153 * month + 2) // 5 + 1
    return import_datetime_api()


cdef inline object date_of(int64_t days):
    """Return the date that is this many days after 1970-01-01, which is how Arrow stores dates."""
    cdef int parts[3]
    split_ordinal(days + EPOCH_ORDINAL, parts)
    return PyDate_FromDate(parts[0], parts[1], parts[2])


cdef object datetime_of(int64_t microseconds, zone):
    """Return the datetime that is this many microseconds after the start of 1970, labelled with `zone`."""
    cdef int parts[3]
    cdef int64_t days = microseconds // DAY - (microseconds % DAY < 0)
    split_ordinal(days + EPOCH_ORDINAL, parts)
    cdef int64_t rest = microseconds - days * DAY
    cdef int seconds = rest // 1000000
    return new_datetime(
        parts[0], parts[1], parts[2], seconds // 3600, seconds // 60 % 60, seconds % 60, rest % 1000000, zone, 0
    )


cdef inline int read_ordinal(const uint8_t* date) noexcept nogil:
    """Return the ordinal of a date that is packed as CPython packs it: year (2 bytes), month, day."""
    return ordinal_of(date[0] << 8 | date[1], date[2], date[3])


cdef inline int read_microsecond(const uint8_t* clock) noexcept:
    """Return the microsecond field of a packed time: hour, minute, second, microsecond (3 bytes)."""
    return clock[3] << 16 | clock[4] << 8 | clock[5]


cdef inline int64_t read_time_of_day(const uint8_t* clock) noexcept:
    """Return a packed time as microseconds since midnight."""
    return (clock[0] * 3600 + clock[1] * 60 + clock[2]) * <int64_t>1000000 + read_microsecond(clock)


cdef inline object numpy_item(value, int tag):
    """Return the Python float, bool, str or int that a NumPy scalar holds."""
    cdef uint8_t code = tag >> 8
    if code == c"d" or code == c"f" or code == c"e":
        return PyFloat_AsDouble(value)
    if code == c"?":
        return True if value else False
    if code == c"U":
        return value.item()
    return PyNumber_Index(value)
