# Encodes and decodes the scalars of `scalars.pxi` as values: a tag, a size, and a payload whose layout
# `_encoding/scalars.py` describes. For example, date(2024, 2, 29) is 9A 04 07 E8 02 1D.

from cpython.object cimport PyTypeObject

# The time zones that were last encoded and last decoded, each with its reference. Most data has only one zone.
cdef object last_zone = None, last_reference = None
cdef object last_zone_read = None
cdef bytes last_reference_read = b""


cdef int put_scalar(Bytes* out, value, int tag) except -1:
    """Append a registered scalar as a value, and return True. Return False if it must be pickled instead.

    The payload is a part of fixed size, built in `to`, and then a suffix: a zone's reference or a text.
    """
    global last_zone, last_reference
    cdef uint8_t to[24]
    cdef size_t size = 0
    cdef Span suffix = span_of(to, 0)
    cdef DecimalObject* internals
    cdef int64_t number
    cdef double real
    zone = None
    if tag == DECIMAL:
        internals = small_decimal(value)
        if internals == NULL:
            return False
        to[0] = internals.flags & NEGATIVE
        size = 5 + 8 * internals.used
        store32(to + 1, internals.exponent)
        store64(to + 5, internals.words[0])
        store64(to + 13, internals.words[internals.used - 1])
    elif tag == DATE:
        memcpy(to, date_bytes(value), 4)
        size = 4
    elif tag == DATETIME:
        memcpy(to, datetime_bytes(value), 10)
        to[10] = PyDateTime_DATE_GET_FOLD(value)
        size = 11
        zone = <object>PyDateTime_DATE_GET_TZINFO(value)
    elif tag == TIME:
        memcpy(to, time_bytes(value), 6)
        to[6] = PyDateTime_TIME_GET_FOLD(value)
        size = 7
        zone = <object>PyDateTime_TIME_GET_TZINFO(value)
    elif tag == TIMEDELTA:
        store32(to, PyDateTime_DELTA_GET_DAYS(value))
        store32(to + 4, PyDateTime_DELTA_GET_SECONDS(value))
        store32(to + 8, PyDateTime_DELTA_GET_MICROSECONDS(value))
        size = 12
    elif tag == UUID:
        if value.is_safe is not uuid_unknown:
            return False
        write_uuid(to, value)
        size = 16
    else:
        to[0] = tag >> 8
        size = 9
        if to[0] == c"U":
            item = str.__str__(value)
        else:
            item = numpy_item(value, tag)
        if type(item) is str:
            owner = utf8_of(item, &suffix)
            size = 1
        elif type(item) is float:
            real = PyFloat_AS_DOUBLE(item)
            memcpy(to + 1, &real, 8)
        elif read_int64(int(item), &number):
            store64(to + 1, number)
        else:
            return False
    if zone is not None:
        if zone is not last_zone:
            last_reference = scalars.zone_reference(zone)
            last_zone = zone
        owner = last_reference
        if owner is None:
            return False
        suffix = span_of_bytes(owner)
    put_counted(out, <uint8_t>tag, size + length(suffix))
    memcpy(reserve(out, sizeof(to)), to, sizeof(to))  # a copy of constant size is quicker
    out.size += size
    if length(suffix):
        put(out, suffix.start, length(suffix))
    return True


cdef inline int write_uuid(uint8_t* to, identifier) except -1:
    """Write a UUID's 16 bytes."""
    number = identifier.int
    store64(to, swap_bytes(low_word(number >> 64)))
    store64(to + 8, swap_bytes(low_word(number)))
    return 0


cdef object take_uuid(Span* data):
    if uuid_type is None:
        register_scalar_type(__import__("uuid").UUID)
    identifier = new_object(uuid_type)
    PyObject_GenericSetAttr(identifier, "int", int_of_16_bytes(take(data, 16)))
    PyObject_GenericSetAttr(identifier, "is_safe", uuid_unknown)
    return identifier


cdef list numpy_types = [None] * 256  # by the character of the dtype


cdef object take_numpy_scalar(Span* data):
    cdef uint8_t code = take(data, 1)[0]
    cdef double real
    cdef float single
    if numpy_types[code] is None:
        numpy_types[code] = scalars.numpy_type(code)
    cls = numpy_types[code]
    if code == c"U":
        return cls(to_str(data[0]))
    cdef uint64_t bits = load64(take(data, 8))
    memcpy(&real, &bits, 8)
    if code != c"?" and code != c"e" and (<PyTypeObject*>cls).tp_basicsize == sizeof(PyObject) + 8:
        if code == c"f":
            single = <float>real
            bits = load32(&single)
        return new_numpy_scalar(cls, bits)
    if code == c"d" or code == c"f" or code == c"e":
        return cls(real)
    return cls(<int64_t>bits)


cdef inline object take_zone(Span reference):
    """Return the time zone that an encoded reference names, or None if the reference is empty."""
    global last_zone_read, last_reference_read
    if not length(reference):
        return None
    if compare(reference, span_of_bytes(last_reference_read)):
        text = to_bytes(reference.start, length(reference))
        last_zone_read = scalars.zone_of(text)
        last_reference_read = text
    return last_zone_read


cdef object take_scalar(Span data, uint8_t tag):
    """Decode the payload that `put_scalar` wrote."""
    cdef const uint8_t* at
    cdef uint64_t high
    if tag == DECIMAL:
        at = take(&data, 13)
        if length(data):
            high = load64(take(&data, 8))
        else:
            high = 0
        if at[0] > 1 or max(high, load64(at + 5)) >= WORD_BASE:
            malformed()
        return new_decimal(at[0], <int>load32(at + 1), load64(at + 5), high)
    if tag == UUID:
        return take_uuid(&data)
    if tag == NUMPY:
        return take_numpy_scalar(&data)
    import_datetime_api()
    if tag == DATE:
        at = take(&data, 4)
        return PyDate_FromDate(at[0] << 8 | at[1], at[2], at[3])
    if tag == TIME:
        at = take(&data, 7)
        return new_time(at[0], at[1], at[2], read_microsecond(at), take_zone(data), at[6])
    if tag == DATETIME:
        at = take(&data, 11)
        return new_datetime(
            at[0] << 8 | at[1], at[2], at[3], at[4], at[5], at[6], read_microsecond(at + 4), take_zone(data), at[10]
        )
    at = take(&data, 12)
    if load32(at + 4) >= 86400 or load32(at + 8) >= 1000000:
        malformed()
    return PyDelta_FromDSU(<int>load32(at), load32(at + 4), load32(at + 8))


cdef object new_object = getattr(object, "__new__")
