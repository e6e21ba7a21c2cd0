# Encodes values as a tag and a payload. Unlike keys, encoded values need not sort or compare equal.
#
#   5          05
#   300        81 2C 01
#   "ab"       90 02 61 62
#   (5, None)  94 02 05 88
#
# The encoder walks the value. If it meets anything that has no tag, that is nested too deeply, or that it has seen
# before, it drops what it has written and pickles the whole value. Pickle preserves sharing and cycles, and takes
# linear time for them.
#
# An object of another class is a tag, a reference to the class, and its items, attributes or converted value.
# `ClassTable.layout` decides which, once for each class.

cdef enum:
    NEEDS_PICKLE = 1  # returned instead of 0 when the whole value must be pickled
    FIRST_SEEN = 32  # so many objects are tracked in an array, and any others in a set
    LONG_TEXT = 64  # repeating a shorter string costs less than tracking it

# The objects met so far in one value that have other references, and so may occur in it again.
cdef struct SeenObjects:
    int count
    size_t start  # where the whole value starts in the output
    void* first[FIRST_SEEN]
    PyObject* others  # an owned set of addresses, or NULL


cdef inline bint may_recur(value) noexcept:
    """Return whether an object has a reference besides its container's. Items are passed borrowed for this."""
    return reference_count(value) > 1


cdef inline int seen_before(SeenObjects* seen_objects, value) except -1:
    """Return whether the object was already met in this value. Otherwise remember it."""
    cdef int i
    for i in range(seen_objects.count):
        if seen_objects.first[i] == <void*>value:
            return True
    if seen_objects.count == FIRST_SEEN:
        return seen_among_others(seen_objects, <size_t><void*>value // 16)
    seen_objects.first[seen_objects.count] = <void*>value
    seen_objects.count += 1
    return False


cdef int seen_among_others(SeenObjects* seen_objects, address) except -1:
    cdef set others
    if seen_objects.others == NULL:
        others = set()
        Py_INCREF(others)
        seen_objects.others = <PyObject*>others
    others = <set>seen_objects.others
    if address in others:
        return True
    others.add(address)
    return False


cdef inline int write_int(uint8_t* to, int64_t number) noexcept:
    """Write an integer value, and return its size. Up to 9 bytes are overwritten, whatever that size is."""
    if 0 <= number < INT:
        to[0] = number
        return 1
    cdef int64_t magnitude = ~number if number < 0 else number
    cdef int size = (72 - leading_zeros(magnitude | 1)) // 8  # with room for the sign bit
    to[0] = INT + size - 1
    store64(to + 1, number)
    return size + 1


cdef inline int put_int(Bytes* out, int64_t number) except -1:
    cdef int size = write_int(reserve(out, 9), number)
    out.size += size
    return 0


cdef inline int put_tagged(Bytes* out, uint8_t tag, Span data) except -1:
    """Append a tag, the size of the data, and the data."""
    if length(data) > MAX_RECORD_BYTES:
        raise key_types.too_large("value")
    put_counted(out, tag, length(data))
    return put(out, data.start, length(data))


cdef inline int put_simple(Bytes* out, value) except -1:
    """Append a short ASCII str, an int of 64 bits, a float, None or a bool. Return whether the value was one."""
    cdef uint8_t* to = reserve(out, 2 + LONG_TEXT)
    cdef int64_t number
    cdef double real
    cdef size_t size
    if type(value) is str:
        size = PyUnicode_GET_LENGTH(value)
        if size > LONG_TEXT or not PyUnicode_IS_COMPACT_ASCII(value):
            return False
        to[0] = ASCII
        to[1] = size
        copy_exactly(to + 2, <const uint8_t*>PyUnicode_DATA(value), size)
        out.size += 2 + size
    elif type(value) is int and read_int64(value, &number):
        size = write_int(to, number)
        out.size += size
    elif type(value) is float:
        real = PyFloat_AS_DOUBLE(value)
        to[0] = FLOAT
        memcpy(to + 1, &real, 8)
        out.size += 9
    elif value is None:
        to[0] = NONE
        out.size += 1
    elif type(value) is bool:
        to[0] = TRUE if value is True else FALSE
        out.size += 1
    else:
        return False
    return True


# The positions of the fields in the named tuples `Layout` and `Conversion`.
cdef enum:
    LAYOUT_TAG = 0
    LAYOUT_REFERENCE = 1
    LAYOUT_CONVERSION = 2
    CONVERSION_SIMPLIFY = 0
    CONVERSION_IS_SCALAR = 2


cdef inline object field_at(named_tuple, int position):
    return <object>PyTuple_GET_ITEM(named_tuple, position)


cdef class Encoder:
    """Encodes values. `put_value` is the entry point; the other methods return 0 or NEEDS_PICKLE."""

    cdef object table  # the job's ClassTable
    cdef dict layouts  # for each class met: its `class_table.Layout`, or None if it has none

    def __init__(self, table):
        self.table = table
        self.layouts = {}

    @cython.final
    cdef int put_value(self, Bytes* out, value) except -1:
        """Append a whole value, as a pickle if need be."""
        cdef size_t start = out.size
        cdef SeenObjects seen_objects
        seen_objects.count = 0
        seen_objects.start = start
        seen_objects.others = NULL
        cdef Py_ssize_t known_classes = len(self.layouts)
        cdef int status
        try:
            status = self.put_part(out, value, &seen_objects, 0)
        finally:
            Py_XDECREF(seen_objects.others)
        if status == NEEDS_PICKLE:
            out.size = start
            if len(self.layouts) > known_classes:  # the walk stopped at a new class, and may succeed now
                return self.put_value(out, value)
            pickled = self.table.dumps(value)
            put_tagged(out, PICKLE, span_of_bytes(pickled))
        elif out.size - start > MAX_RECORD_BYTES + 16:  # the tag and length of a text that just fits
            raise key_types.too_large("value")
        return 0

    @cython.final
    cdef int put_part(self, Bytes* out, value, SeenObjects* seen_objects, int depth) except -1:
        """Append a value, or an object that is `depth` containers deep inside one."""
        cdef Span text
        if put_simple(out, value):
            return 0
        cdef bint is_shared = may_recur(value)
        if type(value) is str:
            if depth and is_shared and PyUnicode_GET_LENGTH(value) > LONG_TEXT and seen_before(seen_objects, value):
                return NEEDS_PICKLE
            owner = utf8_of(value, &text)
            return put_tagged(out, ASCII if owner is value else UTF8, text)
        if type(value) is bytes:
            if depth and is_shared and PyBytes_GET_SIZE(value) > LONG_TEXT and seen_before(seen_objects, value):
                return NEEDS_PICKLE
            return put_tagged(out, BYTES, span_of_bytes(<bytes>value))
        if type(value) is tuple and not PyTuple_GET_SIZE(value):
            is_shared = False  # there is only one empty tuple, so it decodes as the same object anyway
        cdef int tag
        Py_INCREF(value)  # from here on Python code can run, and take it out of its container
        try:
            if type(value) is tuple or type(value) is list or type(value) is dict:
                if depth >= MAX_VALUE_DEPTH or (is_shared and seen_before(seen_objects, value)):
                    return NEEDS_PICKLE
                return self.put_container(out, value, seen_objects, depth + 1)
            tag = scalar_tag(value)
            if tag:
                return 0 if put_scalar(out, value, tag) else NEEDS_PICKLE
            return self.put_object(out, value, is_shared, seen_objects, depth + 1)
        finally:
            Py_DECREF(value)

    @cython.final
    cdef inline int put_container(self, Bytes* out, value, SeenObjects* seen_objects, int depth) except -1:
        if type(value) is dict:
            put_byte(out, DICT)
            return self.put_entries(out, <dict>value, seen_objects, depth)
        put_byte(out, TUPLE if type(value) is tuple else LIST)
        return self.put_items(out, value, seen_objects, depth)

    @cython.final
    cdef int put_object(self, Bytes* out, value, bint is_shared, SeenObjects* seen_objects, int depth) except -1:
        """Append a reference to an object's class, and then its items, its attributes or its converted value."""
        cls = type(value)
        layout = self.layouts.get(cls, False)
        if layout is False:
            # The look-up runs Python code, which could change the containers that are being walked.
            if register_scalar_type(cls):
                self.layouts[cls] = None
            else:
                self.layouts[cls] = self.table.layout(cls)
            return NEEDS_PICKLE
        if layout is None or depth > MAX_VALUE_DEPTH:
            return NEEDS_PICKLE
        cdef uint8_t tag = field_at(layout, LAYOUT_TAG)
        conversion = field_at(layout, LAYOUT_CONVERSION)
        if tag == CONVERTED and field_at(conversion, CONVERSION_IS_SCALAR) is True:
            is_shared = False
        if is_shared and seen_before(seen_objects, value):
            return NEEDS_PICKLE
        put_tagged(out, tag, span_of_bytes(field_at(layout, LAYOUT_REFERENCE)))
        if tag == NAMED_TUPLE:
            return self.put_items(out, value, seen_objects, depth)
        if tag == INSTANCE:
            attributes = PyObject_GenericGetDict(value, NULL)
            if type(attributes) is not dict or not attributes:  # an instance with no state may be a sentinel
                return NEEDS_PICKLE
            if reference_count(attributes) > 2 and seen_before(seen_objects, attributes):  # besides its own and ours
                return NEEDS_PICKLE
            return self.put_entries(out, <dict>attributes, seen_objects, depth)
        simpler = field_at(conversion, CONVERSION_SIMPLIFY)(value)
        if simpler is None:
            return NEEDS_PICKLE
        return self.put_part(out, simpler, seen_objects, depth)

    @cython.final
    cdef int put_items(self, Bytes* out, items, SeenObjects* seen_objects, int depth) except -1:
        """Append the length and the items of a list or tuple."""
        cdef bint is_list = type(items) is list
        cdef Py_ssize_t i, count = PyList_GET_SIZE(items) if is_list else PyTuple_GET_SIZE(items)
        cdef PyObject* item
        out.size = write_varint(reserve(out, 10), count) - out.data
        for i in range(count):
            if is_list and PyList_GET_SIZE(items) != count:
                return NEEDS_PICKLE
            if is_list:
                item = PyList_GET_ITEM(items, i)
            else:
                item = PyTuple_GET_ITEM(items, i)
            if self.put_item(out, item, seen_objects, depth):
                return NEEDS_PICKLE
        return 0

    @cython.final
    cdef int put_entries(self, Bytes* out, dict entries, SeenObjects* seen_objects, int depth) except -1:
        """Append the length of a dict, and then each key and its value."""
        cdef Py_ssize_t position = 0, before = 0, remaining = len(entries)
        cdef bint is_text
        cdef PyObject* key
        cdef PyObject* value
        out.size = write_varint(reserve(out, 10), remaining) - out.data
        while PyDict_Next(entries, &position, &key, &value):
            is_text = type(<object>key) is str
            if self.put_item(out, key, seen_objects, depth):
                return NEEDS_PICKLE
            # Any other key may have run code that changed the dict, so its value is fetched anew.
            if not is_text and not PyDict_Next(entries, &before, &key, &value):
                return NEEDS_PICKLE
            if self.put_item(out, value, seen_objects, depth):
                return NEEDS_PICKLE
            before = position
            remaining -= 1
        return NEEDS_PICKLE if remaining else 0

    @cython.final
    cdef inline int put_item(self, Bytes* out, PyObject* item, SeenObjects* seen_objects, int depth) except -1:
        """Append one member of a container. Raise if the whole value has grown too large."""
        if out.size - seen_objects.start > MAX_RECORD_BYTES:
            raise key_types.too_large("value")
        if put_simple(out, <object>item):  # without a call
            return 0
        return self.put_part(out, <object>item, seen_objects, depth)
