# Keys as bytes that are equal when the keys are equal, and sort as the keys do.

cdef enum:
    NEEDS_FORM = 1  # a copy as a value, since `take_key` would not give it back
    HAS_NUMPY = 2

cdef uint64_t SIGN_BIT = 1ULL << 63


cdef inline int key_of_int(int64_t number, uint64_t* head) noexcept:
    """Returns the size. The key comes as two words, with zeros after it."""
    cdef uint64_t magnitude = (~number | 1) if number < 0 else number
    cdef int size = 8 - leading_zeros(magnitude) // 8 if magnitude else 0
    cdef uint64_t digits = swap_bytes(<uint64_t>number << (64 - 8 * size)) if size else 0
    head[0], head[1] = digits << 8 | <uint8_t>(KEY_ZERO - size if number < 0 else KEY_ZERO + size), digits >> 56
    return 1 + size


cdef inline int put_key_int(Bytes* out, int64_t number) except -1:
    cdef uint64_t head[2]
    cdef int size = key_of_int(number, head)
    memcpy(reserve(out, 16), head, 16)
    out.size += size
    return 0


cdef inline int put_key_text(Bytes* out, uint8_t tag, Span text, bint nested) except -1:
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
    store64(to + 1, word)  # whose zeros end it
    out.size += 1 + size + nested
    return 0


cdef int put_long_key_text(Bytes* out, uint8_t tag, Span text, bint nested) except -1:
    cdef const uint8_t* zero
    if length(text) > MAX_RECORD_BYTES:
        raise key_types.too_large("key")
    put_byte(out, tag)
    while nested:
        zero = <const uint8_t*>memchr(text.start, 0, length(text))
        if zero == NULL:
            break
        put(out, text.start, zero + 1 - text.start)
        put_byte(out, 0xFF)
        text.start = zero + 1
    put(out, text.start, length(text))
    return put_byte(out, KEY_END) if nested else 0


cdef int put_key(Bytes* out, key, table, int depth) except -1:
    """Returns NEEDS_FORM and HAS_NUMPY, as they apply."""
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
        return True
    if type(key) is float and fabs(PyFloat_AS_DOUBLE(key)) < 9e18:
        return put_key_real(out, PyFloat_AS_DOUBLE(key))
    cdef int tag = scalar_tag(key)
    if tag >> 8 == c"l" and Py_TYPE(key).tp_basicsize == sizeof(PyObject) + 8:  # NumPy's C interface puts it there
        return put_key_int(out, load64(<PyObject*>key + 1)) | HAS_NUMPY
    if <uint8_t>tag == NUMPY:
        return put_key(out, numpy_item(key, tag), table, depth) | HAS_NUMPY
    if tag and depth < MAX_KEY_DEPTH and put_scalar_key(out, key, tag):
        return NEEDS_FORM
    return put_rare_key(out, key, table, depth)


cdef inline int put_key_real(Bytes* out, double real) except -1:
    put_key_int(out, <int64_t>floor(real))
    if real == floor(real):
        return NEEDS_FORM
    put_byte(out, KEY_FRACTION)
    store64(reserve(out, 8), swap_bytes(~load64(&real) if real < 0 else load64(&real) ^ SIGN_BIT))
    out.size += 8
    return 0


cdef int put_scalar_key(Bytes* out, key, int tag) except -1:
    """The common cases of `key_types.take_apart`. Returns whether this was one."""
    cdef int64_t number
    cdef PyObject* zone
    if tag == DECIMAL:
        return put_key_decimal(out, small_decimal(key))
    if tag == UUID:
        owner = key.int.to_bytes(16, "big")
        put_byte(out, KEY_UUID)
        put_key_text(out, KEY_BYTES, span_of_bytes(owner), True)
    elif tag == DATE:
        put_byte(out, KEY_DATE)
        put_key_int(out, ordinal_in(date_bytes(key)))
    elif tag == DATETIME:
        zone = PyDateTime_DATE_GET_TZINFO(key)
        if zone != <PyObject*>None and zone != PyDateTime_TimeZone_UTC:
            return False
        put_byte(out, KEY_NAIVE_DATETIME if zone == <PyObject*>None else KEY_AWARE_DATETIME)
        put_key_int(out, (ordinal_in(datetime_bytes(key)) - 1) * DAY + microseconds_in(datetime_bytes(key) + 4))
    elif tag == TIME and PyDateTime_TIME_GET_TZINFO(key) == <PyObject*>None:
        put_byte(out, KEY_TIME)
        put_byte(out, KEY_ZERO)
        put_key_int(out, 1000 * microseconds_in(time_bytes(key)))
    elif tag == TIMEDELTA and -100000 < PyDateTime_DELTA_GET_DAYS(key) < 100000:
        number = PyDateTime_DELTA_GET_DAYS(key) * DAY + PyDateTime_DELTA_GET_SECONDS(key) * <int64_t>1000000
        put_byte(out, KEY_TIMEDELTA)
        put_key_int(out, 1000 * (number + PyDateTime_DELTA_GET_MICROSECONDS(key)))
    else:
        return False
    put_byte(out, KEY_END)
    return True


cdef int put_key_decimal(Bytes* out, DecimalObject* inside) except -1:
    """With so few digits, the nearest float is not a whole number unless the Decimal is."""
    if inside == NULL or inside.digits > 15 or not -19 <= inside.exponent <= 0:
        return False
    cdef uint64_t word = inside.words[0]
    cdef uint8_t flip = 255 if inside.flags & NEGATIVE else 0
    cdef double digits = -<double>word if flip else <double>word, scale = TENS[-inside.exponent]
    cdef double nearest = digits / scale, excess = fma(nearest, scale, -digits)
    put_key_real(out, nextafter(nearest, -1e300) if excess > 0 else nearest)
    if excess == 0:
        return True
    put_byte(out, KEY_FRACTION)
    cdef uint8_t* to = reserve(out, 24)
    cdef int at, count = inside.digits
    while word % 10 == 0:
        word, count = word // 10, count - 1
    store64(to, swap_bytes(<uint64_t>(inside.exponent + inside.digits - 1) ^ SIGN_BIT))
    for at in range(count):
        to[7 + count - at], word = 1 + word % 10, word // 10
    to[8 + count] = 0
    for at in range(9 + count):
        to[at] ^= flip
    out.size += 9 + count
    return True


cdef int put_key_items(Bytes* out, uint8_t tag, tuple items, table, int depth) except -1:
    cdef size_t start = out.size
    cdef int needs_form = False
    put_byte(out, tag)
    for item in items:
        if type(item) is str and PyUnicode_IS_COMPACT_ASCII(item) and depth < MAX_KEY_DEPTH:
            put_key_text(out, KEY_STR, span_of(<uint8_t*>PyUnicode_DATA(item), PyUnicode_GET_LENGTH(item)), True)
        else:
            needs_form |= put_key(out, item, table, depth + 1)
        if out.size - start > MAX_RECORD_BYTES:
            raise key_types.too_large("key")
    put_byte(out, KEY_END)
    return needs_form


cdef int put_rare_key(Bytes* out, key, table, int depth) except -1:
    cdef bytes encoded
    if type(key) is int or type(key) is float:
        encoded = key_types.encode_number(key)
        put(out, PyBytes_AS_STRING(encoded), len(encoded))
        return True
    if not scalar_tag(key) and learn_once(type(key)):
        return put_key(out, key, table, depth)
    tag, simpler = key_types.take_apart(key, table, lambda item: key_bytes(item, table, depth + 1))
    if tag == key_types.PLAIN:
        put_key(out, simpler, table, depth)
    elif tag == key_types.ENCODED:
        encoded = simpler
        put(out, PyBytes_AS_STRING(encoded), len(encoded))
    else:
        put_key_items(out, tag, simpler, table, depth)
    return NEEDS_FORM | HAS_NUMPY  # or it may have


cdef bytes key_bytes(key, table, int depth):
    cdef Bytes out = Bytes(NULL, 0, 0, 0)
    try:
        put_key(&out, key, table, depth)
        return to_bytes(out.data, out.size)
    finally:
        release(&out)


cdef object take_key(Span* span, int depth):
    cdef uint8_t tag = take(span, 1)[0]
    cdef list items
    if tag == KEY_STR or tag == KEY_BYTES:
        if depth:
            return take_nested_text(span, tag)
        return to_str(span[0]) if tag == KEY_STR else to_bytes(span.start, length(span[0]))
    if KEY_ZERO - 8 <= tag <= KEY_ZERO + 8:
        return take_key_number(span, tag)
    if tag == KEY_NONE:
        return None
    if tag != KEY_TUPLE or depth > MAX_KEY_DEPTH:
        malformed()
    items = []
    while span.start == span.end or span.start[0] != KEY_END:
        items.append(take_key(span, depth + 1))
    span.start += 1
    return tuple(items)


cdef object take_nested_text(Span* span, uint8_t tag):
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
    return to_str(text) if tag == KEY_STR else to_bytes(text.start, length(text))


cdef object take_key_number(Span* span, uint8_t tag):
    cdef bint negative = tag < KEY_ZERO
    cdef int i, size = KEY_ZERO - tag if negative else tag - KEY_ZERO
    cdef const uint8_t* digits = take(span, size)
    cdef uint64_t bits = ~0ULL if negative else 0
    cdef double real
    for i in range(size):
        bits = bits << 8 | digits[i]
    if span.start == span.end or span.start[0] != KEY_FRACTION:
        return <int64_t>bits
    bits = swap_bytes(load64(take(span, 9) + 1))
    store64(&real, ~bits if negative else bits ^ SIGN_BIT)
    return real


cdef inline uint64_t hash_words(uint64_t state, uint64_t low, uint64_t high, uint64_t seed) noexcept:
    """The seed enters both factors, or a key could make one of them zero, and so erase all before it."""
    return mix(low ^ 0xFFC1B7FEC0D5A9F7ULL ^ seed, high ^ state)


cdef inline uint64_t hash_head(const uint64_t* head, uint64_t seed) noexcept:
    return hash_words(0x9E3779B97F4A7C15ULL ^ swap_bytes(seed), head[0], head[1], seed)


cdef inline uint64_t hash_bytes(const uint8_t* key, size_t size, uint64_t seed) noexcept:
    """Equals `hash_head` for a key of up to 16 bytes. Reads into the slack after the key."""
    cdef uint64_t words[2]
    cdef size_t done = 16
    load_head(key, size, words)
    cdef uint64_t state = hash_head(words, seed)
    while done < size:
        load_head(key + done, size - done, words)
        state = hash_words(state, words[0], words[1], seed)
        done += 16
    return state


cdef inline uint32_t finish_hash(uint64_t state, size_t size) noexcept:
    return mix(state ^ 0xD6E8FEB86659FD93ULL, size ^ 0xA3B195354A39B70DULL) >> 32


cdef inline uint32_t partition_for(const uint8_t* key, size_t size, uint64_t partitions) noexcept:
    return finish_hash(hash_bytes(key, size, 0), size) * partitions >> 32


def partition_of(bytes key not None, uint32_t partitions):
    padded = key + bytes(16)
    return partition_for(<const uint8_t*>PyBytes_AS_STRING(padded), len(key), partitions)
