# Decodes the values that `value_encoder.pxi` writes. Every read is checked against the end of its span.
#
# The values of a record lie one after another. Among them, REPEAT, a count and a small value stand for that many copies
# of the value: 9F 03 01 is 1, 1, 1. A `ValueStream` expands these as it is read.

cdef enum:
    NAME_CACHE_SLOTS = 256

# A read position in the values of one record.
cdef struct ValueStream:
    Span span
    int64_t repeats  # how many copies of `repeated` come before the rest of `span`
    Span repeated


cdef inline int64_t read_int(const uint8_t* digits, int size) noexcept:
    """Return the signed little-endian integer of `size` bytes."""
    cdef uint64_t bits = 0
    cdef int i
    for i in range(size):
        bits |= <uint64_t>digits[i] << (8 * i)
    return <int64_t>(bits << (64 - 8 * size)) >> (64 - 8 * size)


cdef inline int take_int(Span* span, int64_t* number) except -1:
    """If the next value is an int, consume it into `number` and return True. Otherwise consume nothing."""
    cdef uint8_t tag = take(span, 1)[0]
    if tag < INT:
        number[0] = tag
    elif tag < NONE:
        number[0] = read_int(take(span, tag - INT + 1), tag - INT + 1)
    else:
        span.start -= 1
        return False
    return True


cdef int skip_value(Span* span, int depth) except -1:
    """Move past one value without decoding it. A REPEAT with its count and value counts as one."""
    cdef uint8_t tag = take(span, 1)[0]
    cdef int64_t count
    cdef Span skipped
    if tag < INT or NONE <= tag <= TRUE:
        return 0
    if tag < NONE:
        take(span, tag - INT + 1)
        return 0
    if tag == FLOAT:
        take(span, 8)
        return 0
    if ASCII <= tag <= PICKLE or DECIMAL <= tag <= UUID or tag == NUMPY:
        return take_sized(span, &skipped)
    if depth > MAX_VALUE_DEPTH or not (TUPLE <= tag <= INSTANCE or tag == REPEAT):
        malformed()
    if tag == NAMED_TUPLE or tag == INSTANCE:
        take_sized(span, &skipped)
    count = take_varint(span)
    if tag == REPEAT:
        count = 1
    for _ in range(count):
        skip_value(span, depth + 1)
        if tag == DICT or tag == INSTANCE:
            skip_value(span, depth + 1)
    return 0


cdef inline ValueStream stream_of(Span values) noexcept:
    cdef ValueStream stream
    stream.span = values
    stream.repeats = 0
    stream.repeated = values
    return stream


cdef inline int start_repeat(ValueStream* stream) except -1:
    """Consume the REPEAT that is next in the stream, and set `repeats` and `repeated` from it."""
    stream.span.start += 1
    stream.repeats = take_varint(&stream.span)
    stream.repeated.start = stream.span.start
    if stream.repeats == 0 or take(&stream.span, 1)[0] > TRUE:
        malformed()
    stream.span.start -= 1
    skip_value(&stream.span, 0)
    stream.repeated.end = stream.span.start
    return 0


cdef inline bint has_more(ValueStream* stream) noexcept:
    return stream.repeats or stream.span.start < stream.span.end


cdef inline Py_ssize_t take_count(Span* span) except -1:
    """Consume the length of a container. Raise if the rest of the span cannot hold that many items."""
    cdef size_t count = take_varint(span)
    if count > length(span[0]):  # before anything is allocated for it
        malformed()
    return count


cdef class Decoder(Encoder):
    """Decodes values. It extends `Encoder` only so that `Codec` can inherit from both."""

    cdef dict classes  # by their encoded references
    cdef list names  # the cache of `take_name`
    cdef bytes last_reference
    cdef object last_class

    def __init__(self, table):
        Encoder.__init__(self, table)
        self.classes = {}
        self.names = [""] * NAME_CACHE_SLOTS
        self.last_reference = None

    @cython.final
    cdef inline object next_value(self, ValueStream* stream):
        """Decode the next value of a stream, which must have one."""
        cdef Span repeated
        if not stream.repeats:
            if stream.span.start[0] != REPEAT:
                return self.take_value(&stream.span, 0)
            start_repeat(stream)
        stream.repeats -= 1
        repeated = stream.repeated
        return self.take_value(&repeated, 0)

    @cython.final
    cdef object take_value(self, Span* span, int depth):
        cdef int64_t number
        cdef double real
        cdef Span data
        cdef uint8_t tag
        if take_int(span, &number):
            return number
        tag = take(span, 1)[0]
        if tag == ASCII or tag == UTF8:
            take_sized(span, &data)
            return to_str(data)
        if tag == FLOAT:
            memcpy(&real, take(span, 8), 8)
            return real
        if tag == NONE:
            return None
        if tag <= TRUE:
            return tag == TRUE
        if tag == BYTES or tag == PICKLE:
            take_sized(span, &data)
            raw = to_bytes(data.start, length(data))
            if tag == BYTES:
                return raw
            return self.table.loads(raw)
        if DECIMAL <= tag <= UUID or tag == NUMPY:
            take_sized(span, &data)
            return take_scalar(data, tag)
        if depth > MAX_VALUE_DEPTH:
            malformed()
        return self.take_container(span, tag, depth + 1)

    @cython.final
    cdef object take_container(self, Span* span, uint8_t tag, int depth):
        """Decode the tuple, list, dict, named tuple or instance that follows `tag`."""
        cdef dict entries
        if tag == TUPLE:
            return self.take_tuple(span, depth)
        if tag == LIST:
            return [self.take_value(span, depth) for _ in range(take_count(span))]
        if tag == DICT:
            entries = {}
            for _ in range(take_count(span)):
                name = self.take_name(span, depth)
                entries[name] = self.take_value(span, depth)
            return entries
        if tag != NAMED_TUPLE and tag != INSTANCE:
            malformed()
        cls = self.take_class(span)
        if tag == NAMED_TUPLE:
            return new_tuple(cls, self.take_tuple(span, depth))
        instance = new_object(cls)
        entries = PyObject_GenericGetDict(instance, NULL)
        for _ in range(take_count(span)):
            name = self.take_name(span, depth)
            entries[name] = self.take_value(span, depth)
        return instance

    @cython.final
    cdef tuple take_tuple(self, Span* span, int depth):
        cdef Py_ssize_t i, count = take_count(span)
        cdef tuple items = PyTuple_New(count)
        for i in range(count):
            item = self.take_value(span, depth)
            Py_INCREF(item)
            PyTuple_SET_ITEM(items, i, item)
        return items

    @cython.final
    cdef object take_name(self, Span* span, int depth):
        """Decode a dict's key.

        Short ASCII keys are cached, because the same few recur and a cached str already has its hash.
        """
        cdef Span text
        cdef size_t size, slot
        if length(span[0]) < 3 or span.start[0] != ASCII or not 0 < span.start[1] <= 32:
            return self.take_value(span, depth)
        span.start += 1
        take_sized(span, &text)
        size = length(text)
        slot = (size * 61 + text.start[0] * 31 + text.start[size // 2] * 7 + text.start[size - 1]) % NAME_CACHE_SLOTS
        name = self.names[slot]
        if <size_t>PyUnicode_GET_LENGTH(name) != size or memcmp(PyUnicode_DATA(name), text.start, size):
            name = self.names[slot] = intern(to_str(text))
        return name

    @cython.final
    cdef object take_class(self, Span* span):
        """Consume a reference to a class, and return the class."""
        cdef Span text
        take_sized(span, &text)
        if self.last_reference is None or compare(text, span_of_bytes(self.last_reference)):
            reference = to_bytes(text.start, length(text))
            if reference not in self.classes:
                self.classes[reference] = self.table.resolve(reference)
            self.last_reference = reference
            self.last_class = self.classes[reference]
        return self.last_class


cdef object new_tuple = getattr(tuple, "__new__")
