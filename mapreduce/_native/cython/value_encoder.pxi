# Values to bytes. Whatever has no form of its own here is pickled whole.

cdef enum:
    NEEDS_PICKLE = 1
    SHARED_LIMIT = 32
    SHARED_TEXT = 64  # repeating a shorter string costs less than tracking it

# Objects that the value may hold twice. Pickle keeps sharing and cycles, and stays linear in them.
cdef struct Shared:
    int count
    size_t start  # of the whole value
    void* seen[SHARED_LIMIT]


cdef inline bint seen_before(Shared* shared, value) noexcept:
    cdef int i
    if reference_count(value) < 2:  # items are passed borrowed, so this is their container's reference
        return False
    for i in range(shared.count):
        if shared.seen[i] == <void*>value:
            return True
    if shared.count == SHARED_LIMIT:
        return True
    shared.seen[shared.count] = <void*>value
    shared.count += 1
    return False


cdef inline int write_int(uint8_t* to, int64_t number) noexcept:
    """Returns the size. Writes 9 bytes."""
    if 0 <= number < INT:
        to[0] = number
        return 1
    cdef int size = (72 - leading_zeros((~number if number < 0 else number) | 1)) // 8
    to[0] = INT + size - 1
    store64(to + 1, number)
    return size + 1


cdef inline int put_int(Bytes* out, int64_t number) except -1:
    cdef int size = write_int(reserve(out, 9), number)
    out.size += size
    return 0


cdef inline int put_tagged(Bytes* out, uint8_t tag, Span data) except -1:
    if length(data) > MAX_RECORD_BYTES:
        raise key_types.too_large("value")
    put_counted(out, tag, length(data))
    return put(out, data.start, length(data))


cdef class Encoder:
    cdef object table
    cdef dict layouts

    def __init__(self, table):
        self.table = table
        self.layouts = {}

    @cython.final
    cdef int put_value(self, Bytes* out, value) except -1:
        cdef size_t start = out.size
        cdef Shared shared
        shared.count, shared.start = 0, start
        cdef Py_ssize_t known = len(self.layouts)
        if self.put_part(out, value, &shared, 0) == NEEDS_PICKLE:
            out.size = start
            if len(self.layouts) > known:  # it met a class for the first time
                return self.put_value(out, value)
            pickled = self.table.dumps(value)
            put_tagged(out, PICKLE, span_of_bytes(pickled))
        elif out.size - start > MAX_RECORD_BYTES + 16:  # the tag and length of a text that just fits
            raise key_types.too_large("value")
        return 0

    @cython.final
    cdef int put_part(self, Bytes* out, value, Shared* shared, int depth) except -1:
        cdef int64_t number
        cdef double real
        cdef Span text
        if type(value) is str:
            if depth and PyUnicode_GET_LENGTH(value) > SHARED_TEXT and seen_before(shared, value):
                return NEEDS_PICKLE
            owner = utf8_of(value, &text)
            return put_tagged(out, ASCII if owner is value else UTF8, text)
        if type(value) is int:
            return put_int(out, number) if read_int64(value, &number) else NEEDS_PICKLE
        if type(value) is float:
            real = PyFloat_AS_DOUBLE(value)
            put_byte(out, FLOAT)
            return put(out, &real, 8)
        if value is None:
            return put_byte(out, NONE)
        if type(value) is bool:
            return put_byte(out, TRUE if value is True else FALSE)
        if type(value) is bytes:
            if depth and PyBytes_GET_SIZE(value) > SHARED_TEXT and seen_before(shared, value):
                return NEEDS_PICKLE
            return put_tagged(out, BYTES, span_of_bytes(<bytes>value))
        cdef int tag = 0 if type(value) is tuple or type(value) is list or type(value) is dict else scalar_tag(value)
        if not tag and (depth >= MAX_VALUE_DEPTH or seen_before(shared, value)):
            return NEEDS_PICKLE
        Py_INCREF(value)  # from here on Python code can run, and take it out of its container
        try:
            if tag:
                return 0 if put_scalar(out, value, tag) else NEEDS_PICKLE
            return self.put_container(out, value, shared, depth)
        finally:
            Py_DECREF(value)

    @cython.final
    cdef inline int put_container(self, Bytes* out, value, Shared* shared, int depth) except -1:
        if type(value) is tuple:
            put_byte(out, TUPLE)
        elif type(value) is list:
            put_byte(out, LIST)
        elif type(value) is dict:
            put_byte(out, DICT)
            return self.put_entries(out, <dict>value, shared, depth + 1)
        else:
            return self.put_object(out, value, shared, depth)
        return self.put_items(out, value, shared, depth + 1)

    @cython.final
    cdef int put_object(self, Bytes* out, value, Shared* shared, int depth) except -1:
        cls = type(value)
        layout = self.layouts.get(cls, False)
        if layout is False:
            # The look-up runs Python code, which could change the containers that are being walked.
            self.layouts[cls] = None if learn(cls) else self.table.layout(cls)
            return NEEDS_PICKLE
        if layout is None:
            return NEEDS_PICKLE
        cdef uint8_t tag = (<tuple>layout)[0]
        put_tagged(out, tag, span_of_bytes((<tuple>layout)[1]))
        if tag == NAMED_TUPLE:
            return self.put_items(out, value, shared, depth + 1)
        return self.put_entries(out, PyObject_GenericGetDict(value, NULL), shared, depth + 1)

    @cython.final
    cdef int put_items(self, Bytes* out, items, Shared* shared, int depth) except -1:
        cdef bint is_list = type(items) is list
        cdef Py_ssize_t i, count = PyList_GET_SIZE(items) if is_list else PyTuple_GET_SIZE(items)
        cdef PyObject* item
        out.size = write_varint(reserve(out, 10), count) - out.data
        for i in range(count):
            if is_list and PyList_GET_SIZE(items) != count:
                return NEEDS_PICKLE
            item = PyList_GET_ITEM(items, i) if is_list else PyTuple_GET_ITEM(items, i)
            if self.put_item(out, item, shared, depth):
                return NEEDS_PICKLE
        return 0

    @cython.final
    cdef int put_entries(self, Bytes* out, dict entries, Shared* shared, int depth) except -1:
        cdef Py_ssize_t position = 0, before = 0, left = len(entries)
        cdef bint is_text
        cdef PyObject* key
        cdef PyObject* value
        out.size = write_varint(reserve(out, 10), left) - out.data
        while PyDict_Next(entries, &position, &key, &value):
            is_text = type(<object>key) is str
            if self.put_item(out, key, shared, depth):
                return NEEDS_PICKLE
            # Any other key may have run code that changed the dict, so its value is fetched anew.
            if not is_text and not PyDict_Next(entries, &before, &key, &value):
                return NEEDS_PICKLE
            if self.put_item(out, value, shared, depth):
                return NEEDS_PICKLE
            before = position
            left -= 1
        return NEEDS_PICKLE if left else 0

    @cython.final
    cdef inline int put_item(self, Bytes* out, PyObject* item, Shared* shared, int depth) except -1:
        if out.size - shared.start > MAX_RECORD_BYTES:
            raise key_types.too_large("value")
        return self.put_part(out, <object>item, shared, depth)
