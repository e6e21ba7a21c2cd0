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

cdef enum:
    NEEDS_PICKLE = 1  # returned instead of 0 when the whole value must be pickled
    MAX_SEEN = 32  # a value with more objects to track is pickled
    LONG_TEXT = 64  # repeating a shorter string costs less than tracking it

# The objects met so far in one value that have other references, and so may occur in it again.
cdef struct SeenObjects:
    int count
    size_t start  # where the whole value starts in the output
    void* seen[MAX_SEEN]


cdef inline bint seen_before(SeenObjects* seen_objects, value) noexcept:
    """Return whether the object was already met in this value, or cannot be tracked. Otherwise remember it."""
    cdef int i
    if reference_count(value) < 2:  # items are passed borrowed, so this is their container's reference
        return False
    for i in range(seen_objects.count):
        if seen_objects.seen[i] == <void*>value:
            return True
    if seen_objects.count == MAX_SEEN:
        return True
    seen_objects.seen[seen_objects.count] = <void*>value
    seen_objects.count += 1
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


cdef class Encoder:
    """Encodes values. `put_value` is the entry point; the other methods return 0 or NEEDS_PICKLE."""

    cdef object table  # the job's ClassTable
    cdef dict layouts  # for each class met: its tag and reference, or None if it has no layout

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
        cdef Py_ssize_t known_classes = len(self.layouts)
        if self.put_part(out, value, &seen_objects, 0) == NEEDS_PICKLE:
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
        cdef int64_t number
        cdef double real
        cdef Span text
        if type(value) is str:
            if depth and PyUnicode_GET_LENGTH(value) > LONG_TEXT and seen_before(seen_objects, value):
                return NEEDS_PICKLE
            owner = utf8_of(value, &text)
            return put_tagged(out, ASCII if owner is value else UTF8, text)
        if type(value) is int:
            if read_int64(value, &number):
                return put_int(out, number)
            return NEEDS_PICKLE
        if type(value) is float:
            real = PyFloat_AS_DOUBLE(value)
            put_byte(out, FLOAT)
            return put(out, &real, 8)
        if value is None:
            return put_byte(out, NONE)
        if type(value) is bool:
            return put_byte(out, TRUE if value is True else FALSE)
        if type(value) is bytes:
            if depth and PyBytes_GET_SIZE(value) > LONG_TEXT and seen_before(seen_objects, value):
                return NEEDS_PICKLE
            return put_tagged(out, BYTES, span_of_bytes(<bytes>value))
        cdef int tag = 0
        if type(value) is not tuple and type(value) is not list and type(value) is not dict:
            tag = scalar_tag(value)
        if not tag and (depth >= MAX_VALUE_DEPTH or seen_before(seen_objects, value)):
            return NEEDS_PICKLE
        Py_INCREF(value)  # from here on Python code can run, and take it out of its container
        try:
            if tag:
                if put_scalar(out, value, tag):
                    return 0
                return NEEDS_PICKLE
            return self.put_container(out, value, seen_objects, depth)
        finally:
            Py_DECREF(value)

    @cython.final
    cdef inline int put_container(self, Bytes* out, value, SeenObjects* seen_objects, int depth) except -1:
        if type(value) is tuple:
            put_byte(out, TUPLE)
        elif type(value) is list:
            put_byte(out, LIST)
        elif type(value) is dict:
            put_byte(out, DICT)
            return self.put_entries(out, <dict>value, seen_objects, depth + 1)
        else:
            return self.put_object(out, value, seen_objects, depth)
        return self.put_items(out, value, seen_objects, depth + 1)

    @cython.final
    cdef int put_object(self, Bytes* out, value, SeenObjects* seen_objects, int depth) except -1:
        """Append a named tuple or a plain dataclass instance, as a reference to its class and then its contents."""
        cls = type(value)
        layout = self.layouts.get(cls, False)
        if layout is False:
            # The look-up runs Python code, which could change the containers that are being walked.
            if register_scalar_type(cls):
                self.layouts[cls] = None
            else:
                self.layouts[cls] = self.table.layout(cls)
            return NEEDS_PICKLE
        if layout is None:
            return NEEDS_PICKLE
        cdef uint8_t tag = (<tuple>layout)[0]
        put_tagged(out, tag, span_of_bytes((<tuple>layout)[1]))
        if tag == NAMED_TUPLE:
            return self.put_items(out, value, seen_objects, depth + 1)
        return self.put_entries(out, PyObject_GenericGetDict(value, NULL), seen_objects, depth + 1)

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
        return self.put_part(out, <object>item, seen_objects, depth)
