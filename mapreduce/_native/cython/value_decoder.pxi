# Decodes the values that `value_encoder.pxi` writes. Every read is checked against the end of its span.
#
# The values of a record lie one after another. Among them, REPEAT, a count and a small value stand for that many copies
# of the value: 9F 03 01 is 1, 1, 1. A `ValueStream` expands these as it is read.

cdef enum:
    NAME_CACHE_SLOTS = 256
    SHAPE_SLOTS = 32
    MAX_SHAPE_BYTES = 0x8000  # a dict whose keys take more gets no shape
    SHAPE_MISSES = 32  # one in so many dicts that fit no shape replaces the one in its slot
    CLASS_SLOTS = 16

# A read position in the values of one record.
cdef struct ValueStream:
    Span span
    int64_t repeats  # how many copies of `repeated` come before the rest of `span`
    Span repeated


cdef inline int64_t read_int(const uint8_t* digits, int size) noexcept nogil:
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
    if depth > MAX_VALUE_DEPTH or not (TUPLE <= tag <= INSTANCE or tag == REPEAT or tag == CONVERTED):
        malformed()
    if tag == NAMED_TUPLE or tag == INSTANCE or tag == CONVERTED:
        take_sized(span, &skipped)
    if tag == CONVERTED:
        return skip_value(span, depth + 1)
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


cdef inline bint take_if_next(Span* span, bytes expected) noexcept:
    """Consume these bytes if they are next, and return whether they were."""
    cdef Span wanted = span_of_bytes(expected)
    cdef size_t size = length(wanted)
    if size > length(span[0]):
        return False
    if size < 8:
        if short_word(span_of(span.start, size)) != short_word(wanted):
            return False
    elif size <= 16:
        if load64(span.start) != load64(wanted.start) or load64(span.start + size - 8) != load64(wanted.end - 8):
            return False
    elif memcmp(span.start, wanted.start, size):
        return False
    span.start += size
    return True


@cython.final
cdef class DictShape:
    """Holds the text keys of a dict that was decoded before, in their order.

    Rows have the same keys again and again. The next one can be checked against their bytes, and start as a copy of
    `template`. Then no key is decoded or hashed, and the dict never has to grow.
    """

    cdef tuple names, encoded_names
    cdef dict template


@cython.final
cdef class ReferencedClass:
    """Holds a class that encoded values refer to."""

    cdef bytes reference
    cdef object cls
    cdef object restore  # None until a converted value needs it


cdef class Decoder(Encoder):
    """Decodes values. It extends `Encoder` only so that `Codec` can inherit from both."""

    cdef dict classes  # each `ReferencedClass`, by its reference
    cdef list recent_classes  # the cache of `take_class`
    cdef list names  # the cache of `take_name`
    cdef list shapes  # the cache of `take_entries`
    cdef size_t shape_misses

    def __init__(self, table):
        Encoder.__init__(self, table)
        self.classes = {}
        self.recent_classes = [None] * CLASS_SLOTS
        self.names = [""] * NAME_CACHE_SLOTS
        self.shapes = [None] * SHAPE_SLOTS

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
        """Decode the tuple, list, dict, named tuple, instance or converted value that follows `tag`."""
        if tag == DICT:
            return self.take_entries(span, None, depth)
        if tag == TUPLE:
            return self.take_tuple(span, depth)
        if tag == LIST:
            return [self.take_value(span, depth) for _ in range(take_count(span))]
        if tag != NAMED_TUPLE and tag != INSTANCE and tag != CONVERTED:
            malformed()
        cdef ReferencedClass referenced = self.take_class(span)
        if tag == NAMED_TUPLE:
            return new_tuple(referenced.cls, self.take_tuple(span, depth))
        if tag == INSTANCE:
            instance = new_object(referenced.cls)
            self.take_entries(span, PyObject_GenericGetDict(instance, NULL), depth)
            return instance
        if referenced.restore is None:
            referenced.restore = self.table.restorer(referenced.reference)
        return referenced.restore(self.take_value(span, depth))

    @cython.final
    cdef dict take_entries(self, Span* span, dict attributes, int depth):
        """Decode keys and values into an instance's `attributes` or, if that is None, into a new dict. Return it."""
        cdef Py_ssize_t count = take_count(span), done = 0
        cdef size_t slot = 0
        cdef PyObject* known_name
        cdef DictShape shape = None
        cdef dict entries = attributes
        if count and length(span[0]) > 2:  # the slot follows from the first key's size and first byte too
            slot = (count * 7 + span.start[1] * 5 + span.start[2]) % SHAPE_SLOTS
            shape = <DictShape>self.shapes[slot]
        if shape is not None and PyTuple_GET_SIZE(shape.names) == count:
            if attributes is None:
                entries = shape.template.copy()
            while done < count and take_if_next(span, <bytes>PyTuple_GET_ITEM(shape.encoded_names, done)):
                known_name = PyTuple_GET_ITEM(shape.names, done)
                value = self.take_value(span, depth)
                if attributes is not None or not replace_dict_value(entries, count, done, known_name, value):
                    PyDict_SetItem(entries, <object>known_name, value)
                done += 1
            if done == count:
                return entries
            if attributes is None:
                entries = {name: entries[name] for name in shape.names[:done]}
        elif attributes is None:
            entries = {}
        for _ in range(count - done):
            name = self.take_name(span, depth)
            entries[name] = self.take_value(span, depth)
        if count and (self.shape_misses < SHAPE_MISSES or self.shape_misses % SHAPE_MISSES == 0):
            self.learn_shape(slot, entries)
        self.shape_misses += count > 0
        return entries

    @cython.final
    cdef int learn_shape(self, size_t slot, dict entries) except -1:
        """Put the shape of a dict into a slot, unless it has a key that is not a str, or its keys are too long."""
        cdef Bytes out = Bytes(NULL, 0, 0, 0)
        cdef list encoded_names = []
        cdef size_t start
        try:
            for name in entries:
                start = out.size
                if type(name) is not str or start + PyUnicode_GET_LENGTH(name) > MAX_SHAPE_BYTES:
                    return 0
                self.put_value(&out, name)
                encoded_names.append(to_bytes(out.data + start, out.size - start))
        finally:
            release(&out)
        cdef DictShape shape = DictShape()
        shape.names = tuple(entries)
        shape.encoded_names = tuple(encoded_names)
        shape.template = dict.fromkeys(shape.names)
        self.shapes[slot] = shape
        return 0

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
    cdef ReferencedClass take_class(self, Span* span):
        """Consume a reference to a class, and look it up."""
        cdef Span text
        take_sized(span, &text)
        if not length(text):
            malformed()
        cdef size_t slot = (length(text) + text.start[length(text) - 1]) % CLASS_SLOTS
        cdef ReferencedClass referenced = <ReferencedClass>self.recent_classes[slot]
        if referenced is not None and not compare(text, span_of_bytes(referenced.reference)):
            return referenced
        reference = to_bytes(text.start, length(text))
        referenced = self.classes.get(reference)
        if referenced is None:
            referenced = ReferencedClass()
            referenced.reference = reference
            referenced.cls = self.table.resolve(reference)
            self.classes[reference] = referenced
        self.recent_classes[slot] = referenced
        return referenced


cdef object new_tuple = getattr(tuple, "__new__")
