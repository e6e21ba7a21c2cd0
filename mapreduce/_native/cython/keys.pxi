# Encodes keys as bytes that are equal when the keys are equal, and that sort as the keys do. Grouping, sorting and
# merging can then compare bytes, and never call Python.
#
# A key starts with a tag. An integer's tag also gives its sign and length, and its big-endian digits follow. A float is
# its floor, encoded as an integer, and then KEY_FRACTION and its bits if it is not whole. A tuple is its items and then
# KEY_END. Text inside a tuple ends with KEY_END too, so a zero byte in it is escaped as 00 FF.
#
#   1, 1.0 and True   0D 01
#   300               0E 01 2C
#   "ab"              20 61 62
#   ("ab", 1)         22 20 61 62 00 0D 01 00
#
# These bytes do not always give the original key back: 1.0 would return as 1. Such a key also has a *form*, which is a
# copy of its first occurrence, encoded as a value.

cdef enum:
    # The flags that `put_key` returns.
    NEEDS_FORM = 1  # `take_key` would not give the key back, so a copy must be stored as a value
    HAS_NUMPY = 2  # the key may contain NumPy scalars, which that copy must not

cdef uint64_t SIGN_BIT = 1ULL << 63


cdef inline int key_of_int(int64_t number, uint64_t* head) noexcept:
    """Encode an integer key into the two words of `head`, padded with zeros, and return its size in bytes."""
    cdef uint64_t magnitude = (~number | 1) if number < 0 else number
    cdef int size = 0
    cdef uint64_t digits = 0
    if magnitude:
        size = 8 - leading_zeros(magnitude) // 8
        digits = swap_bytes(<uint64_t>number << (64 - 8 * size))
    cdef uint8_t tag = KEY_ZERO - size if number < 0 else KEY_ZERO + size
    head[0] = digits << 8 | tag
    head[1] = digits >> 56
    return 1 + size


cdef inline int put_key_int(Bytes* out, int64_t number) except -1:
    cdef uint64_t head[2]
    cdef int size = key_of_int(number, head)
    memcpy(reserve(out, 16), head, 16)
    out.size += size
    return 0


cdef inline int put_key_text(Bytes* out, uint8_t tag, Span text, bint nested) except -1:
    """Append a str or bytes key. `nested` means that it is inside a tuple, and so needs an end and escapes."""
    cdef size_t size = length(text)
    cdef uint64_t word
    cdef uint8_t* to
    if size > 7:
        return put_long_key_text(out, tag, text, nested)
    word = short_word(text)
    if nested and has_zero(word | ~0ULL << 8 * size):
        return put_long_key_text(out, tag, text, nested)
    to = reserve(out, 9)
    to[0] = tag
    store64(to + 1, word)  # the word's zero padding supplies the KEY_END of a nested text
    out.size += 1 + size + nested
    return 0


cdef int put_long_key_text(Bytes* out, uint8_t tag, Span text, bint nested) except -1:
    """Append a text that is longer than seven bytes, or that has zeros to escape."""
    cdef const uint8_t* zero
    if length(text) > MAX_RECORD_BYTES:
        raise key_types.too_large("key")
    put_byte(out, tag)
    if not nested:
        return put(out, text.start, length(text))
    while True:
        zero = <const uint8_t*>memchr(text.start, 0, length(text))
        if zero == NULL:
            break
        put(out, text.start, zero + 1 - text.start)
        put_byte(out, 0xFF)
        text.start = zero + 1
    put(out, text.start, length(text))
    return put_byte(out, KEY_END)


cdef int put_key(Bytes* out, key, table, int depth) except -1:
    """Append any key, and return those of the flags NEEDS_FORM and HAS_NUMPY that apply.

    `table` is the job's `ClassTable`, and `depth` counts the containers around this key.
    """
    cdef int64_t number
    cdef Span text
    if depth > MAX_KEY_DEPTH:
        raise key_types.too_deep()
    if type(key) is str:
        owner = utf8_of(key, &text)
        return put_key_text(out, KEY_STR, text, depth > 0)
    if type(key) is int and read_int64(key, &number):
        return put_key_int(out, number)
    if type(key) is tuple:
        return put_key_items(out, KEY_TUPLE, <tuple>key, table, depth)
    if type(key) is bytes:
        return put_key_text(out, KEY_BYTES, span_of_bytes(<bytes>key), depth > 0)
    if key is None:
        return put_byte(out, KEY_NONE)
    if type(key) is bool:
        put_key_int(out, key is True)
        return NEEDS_FORM
    if type(key) is float and fabs(PyFloat_AS_DOUBLE(key)) < 9e18:
        return put_key_real(out, PyFloat_AS_DOUBLE(key))
    if isinstance(key, tuple) and key_types.is_plain_named_tuple(type(key)):
        return put_key_items(out, KEY_TUPLE, <tuple>key, table, depth) | NEEDS_FORM
    cdef int tag = scalar_tag(key)
    # NumPy's C interface puts the number of an int64 right after the object's header.
    if tag >> 8 == c"l" and Py_TYPE(key).tp_basicsize == sizeof(PyObject) + 8:
        return put_key_int(out, load64(<PyObject*>key + 1)) | HAS_NUMPY
    if <uint8_t>tag == NUMPY:
        return put_key(out, numpy_item(key, tag), table, depth) | HAS_NUMPY
    if tag and depth < MAX_KEY_DEPTH and put_scalar_key(out, key, tag):
        return 0 if is_whole_in_key(key, tag) else NEEDS_FORM
    return put_rare_key(out, key, table, depth)


cdef inline int is_whole_in_key(key, int tag) except -1:
    """Return whether `take_key` gives a scalar back from what `put_scalar_key` wrote."""
    if tag == DATETIME:
        return PyDateTime_DATE_GET_TZINFO(key) == <PyObject*>None and not PyDateTime_DATE_GET_FOLD(key)
    if tag == UUID:
        return key.is_safe is uuid_unknown
    return tag == DATE


cdef inline int put_key_real(Bytes* out, double real) except -1:
    """Append a float whose floor fits in 64 bits. Return NEEDS_FORM if it is whole, as it then reads as an int."""
    put_key_int(out, <int64_t>floor(real))
    if real == floor(real):
        return NEEDS_FORM
    put_byte(out, KEY_FRACTION)
    cdef uint64_t bits = load64(&real)
    if real < 0:  # flip the bits so that they sort as the numbers do
        bits = ~bits
    else:
        bits ^= SIGN_BIT
    store64(reserve(out, 8), swap_bytes(bits))
    out.size += 8
    return 0


cdef int put_scalar_key(Bytes* out, key, int tag) except -1:
    """Append a common Decimal, UUID, date or time as `key_types.decompose_key` would have it, and return True.

    Return False, with nothing written, for a case that is left to that function.
    """
    cdef int64_t number
    cdef PyObject* zone
    cdef uint8_t digits[16]
    if tag == DECIMAL:
        return put_key_decimal(out, small_decimal(key))
    if tag == UUID:
        write_uuid(digits, key)
        put_byte(out, KEY_UUID)
        put_key_text(out, KEY_BYTES, span_of(digits, 16), True)
    elif tag == DATE:
        put_byte(out, KEY_DATE)
        put_key_int(out, read_ordinal(date_bytes(key)))
    elif tag == DATETIME:
        zone = PyDateTime_DATE_GET_TZINFO(key)
        number = (read_ordinal(datetime_bytes(key)) - 1) * DAY + read_time_of_day(datetime_bytes(key) + 4)
        if zone != <PyObject*>None and zone != PyDateTime_TimeZone_UTC:
            offset = key.utcoffset()
            if offset is None:
                return False
            number -= microseconds_in(offset)
        put_byte(out, KEY_NAIVE_DATETIME if zone == <PyObject*>None else KEY_AWARE_DATETIME)
        put_key_int(out, number)
    elif tag == TIME and PyDateTime_TIME_GET_TZINFO(key) == <PyObject*>None:
        put_byte(out, KEY_TIME)
        put_byte(out, KEY_ZERO)
        put_key_int(out, 1000 * read_time_of_day(time_bytes(key)))
    elif tag == TIMEDELTA and -100000 < PyDateTime_DELTA_GET_DAYS(key) < 100000:
        put_byte(out, KEY_TIMEDELTA)
        put_key_int(out, 1000 * microseconds_in(key))
    else:
        return False
    put_byte(out, KEY_END)
    return True


cdef inline int64_t microseconds_in(delta) noexcept:
    cdef int64_t seconds = PyDateTime_DELTA_GET_DAYS(delta) * <int64_t>86400 + PyDateTime_DELTA_GET_SECONDS(delta)
    return seconds * 1000000 + PyDateTime_DELTA_GET_MICROSECONDS(delta)


cdef int put_key_decimal(Bytes* out, DecimalObject* internals) except -1:
    """Append a Decimal of up to 15 digits and return True, or return False for any other.

    It is written as the nearest float that is not above it. If the two differ, the Decimal's exponent and digits
    follow. With so few digits, the nearest float is not a whole number unless the Decimal is.
    """
    if internals == NULL or internals.digits > 15 or not -19 <= internals.exponent <= 0:
        return False
    cdef uint64_t word = internals.words[0]
    cdef uint8_t flip = 255 if internals.flags & NEGATIVE else 0
    cdef double digits = -<double>word if flip else <double>word
    cdef double scale = POWERS_OF_TEN[-internals.exponent]
    cdef double nearest = digits / scale
    cdef double excess = fma(nearest, scale, -digits)  # positive if the division rounded up
    if excess > 0:
        nearest = nextafter(nearest, -1e300)
    put_key_real(out, nearest)
    if excess == 0:
        return True
    put_byte(out, KEY_FRACTION)
    cdef uint8_t* to = reserve(out, 24)
    cdef int at, count = internals.digits
    while word % 10 == 0:
        word //= 10
        count -= 1
    store64(to, swap_bytes(<uint64_t>(internals.exponent + internals.digits - 1) ^ SIGN_BIT))
    for at in range(count):
        to[7 + count - at] = 1 + word % 10
        word //= 10
    to[8 + count] = 0
    for at in range(9 + count):
        to[at] ^= flip
    out.size += 9 + count
    return True


cdef int put_key_items(Bytes* out, uint8_t tag, tuple items, table, int depth) except -1:
    """Append a tag, each item as a nested key, and KEY_END. Return the flags of all the items together."""
    cdef size_t start = out.size
    cdef int flags = 0
    put_byte(out, tag)
    for item in items:
        if type(item) is str and PyUnicode_IS_COMPACT_ASCII(item) and depth < MAX_KEY_DEPTH:
            put_key_text(out, KEY_STR, span_of(<uint8_t*>PyUnicode_DATA(item), PyUnicode_GET_LENGTH(item)), True)
        else:
            flags |= put_key(out, item, table, depth + 1)
        if out.size - start > MAX_RECORD_BYTES:
            raise key_types.too_large("key")
    put_byte(out, KEY_END)
    return flags


cdef int put_rare_key(Bytes* out, key, table, int depth) except -1:
    """Append a key that has no fast path, with the help of `key_types`, and return its flags."""
    cdef bytes encoded
    if type(key) is int or type(key) is float:
        encoded = key_types.encode_number(key)
        put(out, PyBytes_AS_STRING(encoded), len(encoded))
        return NEEDS_FORM
    if not scalar_tag(key) and register_scalar_once(type(key)):
        return put_key(out, key, table, depth)
    tag, simpler = key_types.decompose_key(key, table, lambda item: key_bytes(item, table, depth + 1))
    if tag == key_types.PLAIN:
        put_key(out, simpler, table, depth)
    elif tag == key_types.ENCODED:
        encoded = simpler
        put(out, PyBytes_AS_STRING(encoded), len(encoded))
    else:
        put_key_items(out, tag, simpler, table, depth)
    return NEEDS_FORM | HAS_NUMPY  # it is not known whether the key has NumPy scalars, so assume that it does


cdef bytes key_bytes(key, table, int depth):
    """Return the encoding of a key as a bytes object."""
    cdef Bytes out = Bytes(NULL, 0, 0, 0)
    try:
        put_key(&out, key, table, depth)
        return to_bytes(out.data, out.size)
    finally:
        release(&out)


cdef object take_key(Span* span, int depth):
    """Decode a key that needs no form: a str, bytes, a number, None, a date, a datetime, a UUID or a tuple."""
    cdef uint8_t tag = take(span, 1)[0]
    cdef list items
    if tag == KEY_STR or tag == KEY_BYTES:
        if depth:
            return take_nested_text(span, tag)
        if tag == KEY_STR:
            return to_str(span[0])
        return to_bytes(span.start, length(span[0]))
    if KEY_ZERO - 8 <= tag <= KEY_ZERO + 8:
        return take_key_number(span, tag)
    if tag == KEY_NONE:
        return None
    if tag == KEY_DATE or tag == KEY_NAIVE_DATETIME or tag == KEY_UUID:
        return take_scalar_key(span, tag)
    if tag != KEY_TUPLE or depth > MAX_KEY_DEPTH:
        malformed()
    # Most tuples have one item or two, and are made without a list.
    if skip_tag(span, KEY_END):
        return ()
    first = take_key(span, depth + 1)
    if skip_tag(span, KEY_END):
        return (first,)
    second = take_key(span, depth + 1)
    if skip_tag(span, KEY_END):
        return first, second
    items = [first, second]
    while not skip_tag(span, KEY_END):
        items.append(take_key(span, depth + 1))
    return tuple(items)


cdef object take_nested_text(Span* span, uint8_t tag):
    """Decode a str or bytes inside a tuple, which ends at the first zero that is not followed by 0xFF."""
    cdef Span text = span[0]
    cdef bint escaped = False
    while True:
        text.end = <const uint8_t*>memchr(span.start, 0, length(span[0]))
        if text.end == NULL:
            malformed()
        span.start = text.end + 1
        if span.start == span.end or span.start[0] != 0xFF:
            break
        escaped = True
    if escaped:
        unescaped = to_bytes(text.start, length(text)).replace(b"\0\xff", b"\0")
        text = span_of_bytes(unescaped)
    if tag == KEY_STR:
        return to_str(text)
    return to_bytes(text.start, length(text))


cdef object take_scalar_key(Span* span, uint8_t tag):
    """Decode the date, naive datetime or UUID that follows `tag`, as `key_types.compose_key` does."""
    cdef uint8_t inner_tag = take(span, 1)[0]
    cdef Span digits
    if tag == KEY_UUID and inner_tag == KEY_BYTES:
        owner = take_nested_text(span, inner_tag)
        digits = span_of_bytes(owner)
        key = take_uuid(&digits)
    elif tag == KEY_DATE and KEY_ZERO < inner_tag <= KEY_ZERO + 3:
        key = date_of(take_key_int(span, inner_tag) - EPOCH_ORDINAL)
    elif tag == KEY_NAIVE_DATETIME and KEY_ZERO <= inner_tag <= KEY_ZERO + 8:
        key = datetime_of(<uint64_t>take_key_int(span, inner_tag) - (EPOCH_ORDINAL - 1) * DAY, None)
    else:
        malformed()
    if take(span, 1)[0] != KEY_END:
        malformed()
    return key


cdef inline int64_t take_key_int(Span* span, uint8_t tag) except? -1:
    """Consume the digits of the integer that follows `tag`."""
    cdef bint negative = tag < KEY_ZERO
    cdef int i, size = KEY_ZERO - tag if negative else tag - KEY_ZERO
    cdef const uint8_t* digits = take(span, size)
    cdef uint64_t bits = ~0ULL if negative else 0
    for i in range(size):
        bits = bits << 8 | digits[i]
    return <int64_t>bits


cdef object take_key_number(Span* span, uint8_t tag):
    """Decode the int or float that follows `tag`."""
    cdef int64_t whole = take_key_int(span, tag)
    cdef double real
    if span.start == span.end or span.start[0] != KEY_FRACTION:
        return whole
    cdef uint64_t bits = swap_bytes(load64(take(span, 9) + 1))
    store64(&real, ~bits if tag < KEY_ZERO else bits ^ SIGN_BIT)
    return real
