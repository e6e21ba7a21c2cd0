# Renders values as JSON, and rows as JSON Lines.
#
# Only *plain* values are handled here: those whose text is certain to be what the Python code would write. Every other
# value goes to a Python function that the caller supplies, so the output does not depend on which path wrote it.

cdef inline bint is_plain_scalar(value) noexcept:
    """Return whether this is a date, a naive datetime, or a small Decimal with 0 to 29 places.

    Its type must be registered.
    """
    cdef int tag = scalar_tag(value)
    if tag == DATETIME:
        return PyDateTime_DATE_GET_TZINFO(value) == <PyObject*>None
    return tag == DATE or (tag == DECIMAL and small_decimal(value) != NULL and -30 < small_decimal(value).exponent <= 0)


cdef int register_plain_scalars() except -1:
    """Register the types that `is_plain_scalar` accepts."""
    import datetime, decimal
    for cls in (datetime.date, datetime.datetime, decimal.Decimal):
        register_scalar_once(cls)
    return 0


cdef bint is_plain_json(value, int depth) noexcept:
    """Return True only if msgspec would write the value as the json module does, or else refuse it."""
    cdef Py_ssize_t position = 0
    cdef PyObject* key
    cdef PyObject* item
    cdef double magnitude
    if type(value) is str or type(value) is int or value is None or type(value) is bool:
        return True
    if type(value) is float:
        magnitude = fabs(PyFloat_AS_DOUBLE(value))
        return magnitude == 0 or 1e-4 <= magnitude < 1e16
    if depth > MAX_VALUE_DEPTH:
        return False
    if type(value) is dict:
        while PyDict_Next(value, &position, &key, &item):
            if type(<object>key) is not str or not is_plain_json(<object>item, depth + 1):
                return False
        return True
    if type(value) is not list and type(value) is not tuple:
        return is_plain_scalar(value)
    for position in range(PySequence_Fast_GET_SIZE(value)):
        if not is_plain_json(<object>PySequence_Fast_GET_ITEM(value, position), depth + 1):
            return False
    return True


cdef int put_spaced_json(Bytes* out, Span compact) except -1:
    """Append msgspec's compact JSON with a space after each comma and colon, as the json module writes it."""
    cdef const uint8_t* at = compact.start
    cdef const uint8_t* end
    cdef Py_ssize_t backslashes
    while at < compact.end:
        end = at + 1
        while at[0] == c'"':  # a string is copied whole, up to the first quote that is not escaped
            end = <uint8_t*>memchr(end, c'"', compact.end - end) + 1
            backslashes = 0
            while end[-2 - backslashes] == c"\\":
                backslashes += 1
            if not backslashes & 1:
                break
        put(out, at, end - at)
        if at[0] == c"," or at[0] == c":":
            put_byte(out, c" ")
        at = end
    return 0


cdef size_t written_by_python = 0  # the cost of the slow path so far: its bytes, plus 200 for each value


@cython.final
cdef class JsonEncoder:
    """Encodes values as JSON. Plain ones go through msgspec, and the others through `otherwise(value)`."""

    cdef object encode, otherwise
    cdef bytearray compact

    def __init__(self, otherwise):
        self.otherwise = otherwise
        self.compact = bytearray()

    def text_of(self, value):
        """Return the value's JSON as bytes."""
        cdef Bytes out = Bytes(NULL, 0, 0, 0)
        try:
            self.put(&out, value)
            return to_bytes(out.data, out.size)
        finally:
            release(&out)

    cdef int put(self, Bytes* out, value) except -1:
        global written_by_python
        cdef bytes text
        if self.encode is not None and is_plain_json(value, 0):
            try:
                self.encode(value, self.compact)
            except ValueError:  # such as half a surrogate pair
                pass
            else:
                return put_spaced_json(out, span_of(<uint8_t*><char*>self.compact, len(self.compact)))
        text = self.otherwise(value)
        written_by_python += 200 + len(text)
        # A small output is written in less time than it takes to import msgspec.
        if self.encode is None and written_by_python > TEXT_BUFFER:
            import msgspec.json
            register_plain_scalars()
            self.encode = msgspec.json.Encoder().encode_into
        return put(out, PyBytes_AS_STRING(text), len(text))


@cython.final
cdef class JsonWriter(Target):
    """Writes each pair as a line of JSON.

    `row_of(key, value)` makes the row, and `refusal(key, error)` makes the exception for a row that cannot be written.
    With `takes_dicts`, a dict is its own row if its key is None or `drops_keys` is set.
    """

    cdef JsonEncoder encoder
    cdef object file, row_of, refusal
    cdef bint takes_dicts, drops_keys
    cdef Bytes out

    def __init__(
        self, Codec codec not None, file, JsonEncoder encoder not None, row_of, refusal,
        bint takes_dicts, bint drops_keys,
    ):
        self.codec = codec
        self.file = file
        self.encoder = encoder
        self.row_of = row_of
        self.refusal = refusal
        self.takes_dicts = takes_dicts
        self.drops_keys = drops_keys

    def __dealloc__(self):
        release(&self.out)

    cdef int put(self, key, value) except -1:
        key = self.codec.checked_key(key)
        try:
            is_row = self.takes_dicts and type(value) is dict and (self.drops_keys or key is None)
            row = value if is_row else self.row_of(key, value)
            self.encoder.put(&self.out, row)
        except Exception as error:
            raise self.refusal(key, error) from None
        put_byte(&self.out, c"\n")
        if self.out.size >= TEXT_BUFFER:
            return self.guarded_drain(last=False)
        return 0

    cdef int drain(self) except -1:
        return flush_to(&self.out, self.file)
