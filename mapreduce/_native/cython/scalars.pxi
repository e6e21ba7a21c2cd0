# Decimals, times, UUIDs and NumPy's scalars. No module is imported until one of its values is met.

cdef extern from "scalars.h":
    ctypedef long long wide
    const uint64_t WORD_BASE
    bint wide_add_overflows(wide, wide, wide*)
    bint wide_multiply_overflows(wide, wide, wide*)
    ctypedef struct DecimalObject:
        Py_hash_t hash
        uint8_t flags
        int64_t exponent, digits, used, room
        uint64_t* words
        uint64_t own_words[4]
    int load_times() except -1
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

cdef enum:
    NEGATIVE = 1
    NOT_FINITE = 14
    EPOCH_ORDINAL = 719163
    LAST_ORDINAL = 3652059

cdef int64_t DAY = 86400000000  # in microseconds
cdef uint64_t TENS[20]
TENS[:] = [10**int(power) for power in range(20)]

cdef dict scalar_tags = {}
cdef void* last_scalar_type = NULL
cdef int last_scalar_tag = 0
cdef void* decimal_type = NULL  # once its layout has passed the test
cdef object fresh_decimal = None, uuid_type = None, uuid_unknown = None


cdef inline int scalar_tag(value) except -1:
    if <void*>Py_TYPE(value) == last_scalar_type:
        return last_scalar_tag
    return look_up_tag(type(value))


cdef int look_up_tag(cls) except -1:
    global last_scalar_type, last_scalar_tag
    # Another metaclass could run code as it is hashed.
    cdef PyObject* found = PyDict_GetItem(scalar_tags, cls) if type(cls) is type else NULL
    if found == NULL:
        return 0
    last_scalar_type, last_scalar_tag = <void*>cls, <object>found
    return last_scalar_tag


cdef int learn(cls) except -1:
    """Returns its tag, or 0. It runs Python code."""
    global decimal_type, fresh_decimal, uuid_type, uuid_unknown
    cdef int tag = scalars.tag_of(cls)
    cdef DecimalObject* inside
    if tag == DECIMAL:
        probe = cls("-12345678901234567890.123").copy_abs().copy_negate()
        inside = <DecimalObject*><void*>probe
        if not (
            cls.__basicsize__ == sizeof(DecimalObject)
            and inside.words == inside.own_words
            and (inside.hash, inside.flags & 15, inside.exponent, inside.digits, inside.used) == (-1, NEGATIVE, -3, 23, 2)
            and (inside.words[0], inside.words[1]) == (5678901234567890123, 1234)
        ):
            return 0
        decimal_type, fresh_decimal = <void*>cls, cls(0).copy_abs
    elif DATE <= tag <= TIMEDELTA:
        load_times()
    elif tag == UUID:
        uuid_type, uuid_unknown = cls, cls(int=0).is_safe
    if tag:
        scalar_tags[cls] = tag
    return tag


cdef set tried = set()


cdef int learn_once(cls) except -1:
    if cls.__module__ not in ("decimal", "datetime", "uuid", "numpy") or cls in tried:
        return 0
    tried.add(cls)
    return learn(cls)


cdef inline DecimalObject* small_decimal(value) noexcept:
    """NULL unless it is a finite Decimal of up to 38 digits."""
    cdef DecimalObject* inside = <DecimalObject*><void*>value
    if <void*>Py_TYPE(value) != decimal_type or inside.flags & NOT_FINITE or inside.used > 2:
        return NULL
    return inside if -9999 < inside.exponent < 9900 else NULL


cdef inline int digits_in(uint64_t word) noexcept:
    cdef int count = (64 - leading_zeros(word | 1)) * 1233 >> 12
    return count + ((word | 1) >= TENS[count])


cdef object new_decimal(bint negative, int exponent, uint64_t low, uint64_t high):
    if decimal_type == NULL:
        from decimal import Decimal
        if not learn(Decimal):
            return Decimal(f"{'-' if negative else ''}{int(high) * int(WORD_BASE) + int(low)}e{exponent}")
    made = fresh_decimal()
    cdef DecimalObject* inside = <DecimalObject*><void*>made
    inside.flags |= negative
    inside.exponent, inside.used, inside.digits = exponent, 2 if high else 1, 19 + digits_in(high) if high else digits_in(low)
    inside.words[0], inside.words[1] = low, high
    return made


cdef inline wide wide_limit() noexcept:
    return <wide>WORD_BASE * WORD_BASE


cdef inline object decimal_of(wide digits, int exponent):
    if not -wide_limit() < digits < wide_limit():
        raise OverflowError("a decimal has more than 38 digits")
    cdef wide size = -digits if digits < 0 else digits
    if size < <wide>WORD_BASE:
        return new_decimal(digits < 0, exponent, <uint64_t>size, 0)
    return new_decimal(digits < 0, exponent, <uint64_t>(size % <wide>WORD_BASE), <uint64_t>(size // <wide>WORD_BASE))


cdef inline int ordinal_of(int year, int month, int day) noexcept:
    """Years begin in March here, which puts the leap day last."""
    year -= month < 3
    month += 9 if month < 3 else -3
    return 365 * year + year // 4 - year // 100 + year // 400 + (153 * month + 2) // 5 + day - 306


cdef inline int split_ordinal(int64_t ordinal, int* parts) except -1:
    if not 1 <= ordinal <= LAST_ORDINAL:
        raise OverflowError("date value out of range")
    cdef int quarters = 4 * (ordinal + 305) + 3
    cdef int of_century = quarters % 146097 | 3
    cdef int of_year = of_century % 1461 // 4
    cdef int month = (5 * of_year + 2) // 153
    parts[0] = 100 * (quarters // 146097) + of_century // 1461 + (month > 9)
    parts[1], parts[2] = month + (-9 if month > 9 else 3), of_year - (153 * month + 2) // 5 + 1
    return load_times()


cdef inline object date_of(int64_t days):
    """Since 1970, as in Arrow."""
    cdef int parts[3]
    split_ordinal(days + EPOCH_ORDINAL, parts)
    return PyDate_FromDate(parts[0], parts[1], parts[2])


cdef object datetime_of(int64_t microseconds, zone):
    cdef int parts[3]
    cdef int64_t days = microseconds // DAY - (microseconds % DAY < 0)
    split_ordinal(days + EPOCH_ORDINAL, parts)
    cdef int64_t rest = microseconds - days * DAY
    cdef int seconds = rest // 1000000
    return new_datetime(parts[0], parts[1], parts[2], seconds // 3600, seconds // 60 % 60, seconds % 60, rest % 1000000, zone, 0)


cdef inline int ordinal_in(const uint8_t* date) noexcept:
    return ordinal_of(date[0] << 8 | date[1], date[2], date[3])


cdef inline int fraction_in(const uint8_t* clock) noexcept:
    return clock[3] << 16 | clock[4] << 8 | clock[5]


cdef inline int64_t microseconds_in(const uint8_t* clock) noexcept:
    return (clock[0] * 3600 + clock[1] * 60 + clock[2]) * <int64_t>1000000 + fraction_in(clock)


cdef inline object numpy_item(value, int tag):
    cdef uint8_t code = tag >> 8
    if code == c"d" or code == c"f" or code == c"e":
        return PyFloat_AsDouble(value)
    if code == c"?":
        return True if value else False
    return value.item() if code == c"U" else PyNumber_Index(value)


cdef object last_zone = None, last_reference = None, last_zone_read = None
cdef bytes last_reference_read = b""


cdef int put_scalar(Bytes* out, value, int tag) except -1:
    """Returns whether it was written."""
    global last_zone, last_reference
    cdef uint8_t to[24]
    cdef size_t size = 0
    cdef Span more = span_of(to, 0)
    cdef DecimalObject* inside
    cdef int64_t number
    cdef double real
    zone = None
    if tag == DECIMAL:
        inside = small_decimal(value)
        if inside == NULL:
            return False
        to[0], size = inside.flags & NEGATIVE, 5 + 8 * inside.used
        store32(to + 1, inside.exponent)
        store64(to + 5, inside.words[0])
        store64(to + 13, inside.words[inside.used - 1])
    elif tag == DATE:
        memcpy(to, date_bytes(value), 4)
        size = 4
    elif tag == DATETIME:
        memcpy(to, datetime_bytes(value), 10)
        to[10], size, zone = PyDateTime_DATE_GET_FOLD(value), 11, <object>PyDateTime_DATE_GET_TZINFO(value)
    elif tag == TIME:
        memcpy(to, time_bytes(value), 6)
        to[6], size, zone = PyDateTime_TIME_GET_FOLD(value), 7, <object>PyDateTime_TIME_GET_TZINFO(value)
    elif tag == TIMEDELTA:
        store32(to, PyDateTime_DELTA_GET_DAYS(value))
        store32(to + 4, PyDateTime_DELTA_GET_SECONDS(value))
        store32(to + 8, PyDateTime_DELTA_GET_MICROSECONDS(value))
        size = 12
    elif tag == UUID:
        if value.is_safe is not uuid_unknown:
            return False
        owner = value.int.to_bytes(16, "big")
        more = span_of_bytes(owner)
    else:
        to[0], size = tag >> 8, 9
        item = str.__str__(value) if to[0] == c"U" else numpy_item(value, tag)
        if type(item) is str:
            owner, size = utf8_of(item, &more), 1
        elif type(item) is float:
            real = PyFloat_AS_DOUBLE(item)
            memcpy(to + 1, &real, 8)
        elif read_int64(int(item), &number):
            store64(to + 1, number)
        else:
            return False
    if zone is not None:
        if zone is not last_zone:
            last_reference, last_zone = scalars.zone_reference(zone), zone
        owner = last_reference
        if owner is None:
            return False
        more = span_of_bytes(owner)
    put_counted(out, <uint8_t>tag, size + length(more))
    put(out, to, size)
    put(out, more.start, length(more))
    return True


cdef inline object take_zone(Span reference):
    global last_zone_read, last_reference_read
    if not length(reference):
        return None
    if compare(reference, span_of_bytes(last_reference_read)):
        text = to_bytes(reference.start, length(reference))
        last_zone_read, last_reference_read = scalars.zone_of(text), text
    return last_zone_read


cdef object take_scalar(Span data, uint8_t tag):
    cdef const uint8_t* at
    cdef uint64_t high
    cdef double real
    if tag == DECIMAL:
        at = take(&data, 13)
        high = load64(take(&data, 8)) if length(data) else 0
        if at[0] > 1 or max(high, load64(at + 5)) >= WORD_BASE:
            malformed()
        return new_decimal(at[0], <int>load32(at + 1), load64(at + 5), high)
    if tag == UUID:
        if uuid_type is None:
            learn(__import__("uuid").UUID)
        made = new_object(uuid_type)
        PyObject_GenericSetAttr(made, "int", int.from_bytes(to_bytes(take(&data, 16), 16), "big"))
        PyObject_GenericSetAttr(made, "is_safe", uuid_unknown)
        return made
    if tag == NUMPY:
        tag = take(&data, 1)[0]
        if tag == c"U":
            return scalars.numpy_type(tag)(to_str(data))
        at = take(&data, 8)
        memcpy(&real, at, 8)
        if tag == c"d" or tag == c"f" or tag == c"e":
            return scalars.numpy_type(tag)(real)
        return scalars.numpy_type(tag)(<int64_t>load64(at))
    load_times()
    if tag == DATE:
        at = take(&data, 4)
        return PyDate_FromDate(at[0] << 8 | at[1], at[2], at[3])
    if tag == TIME:
        at = take(&data, 7)
        return new_time(at[0], at[1], at[2], fraction_in(at), take_zone(data), at[6])
    if tag == DATETIME:
        at = take(&data, 11)
        return new_datetime(at[0] << 8 | at[1], at[2], at[3], at[4], at[5], at[6], fraction_in(at + 4), take_zone(data), at[10])
    at = take(&data, 12)
    if load32(at + 4) >= 86400 or load32(at + 8) >= 1000000:
        malformed()
    return PyDelta_FromDSU(<int>load32(at), load32(at + 4), load32(at + 8))


cdef object new_object = getattr(object, "__new__")
