# Renders output rows as CSV and as JSON Lines.
#
# Only *plain* cells are handled here: those whose text is certain to be what the Python code would write. Every other
# cell goes to a Python function that the caller supplies, so the output does not depend on which path wrote it.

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


def are_plain(dict row not None):
    """Return True only if no cell of the row can change later, or be refused by CSV or Parquet."""
    cdef Py_ssize_t position = 0
    cdef PyObject* name
    cdef PyObject* borrowed
    cdef Span text
    cdef int64_t number
    while PyDict_Next(row, &position, &name, &borrowed):
        cell = <object>borrowed
        if type(cell) is str:
            if PyUnicode_KIND(cell) != 1:
                owner = utf8_of(cell, &text)
                if has_surrogates(text):
                    return False
        elif not (
            type(cell) is float
            or cell is None
            or type(cell) is bool
            or (type(cell) is int and read_int64(cell, &number))
        ):
            if not scalar_tag(cell):
                register_scalar_once(type(cell))
            if not is_plain_scalar(cell):
                return False
    return True


cdef inline bint has_surrogates(Span text) noexcept:
    """Return whether UTF-8 text has an encoded surrogate, which is 0xED and then a byte from 0xA0 up."""
    while length(text):
        text.start = <uint8_t*>memchr(text.start, 0xED, length(text))
        if text.start == NULL:
            break
        if text.start[1] >= 0xA0:
            return True
        text.start += 1
    return False


cdef inline bint needs_quotes(Span text, uint8_t delimiter) noexcept:
    """Return whether a CSV cell may need quotes, in which case Python renders it.

    That is so if it is empty, has a space at either end, or has the delimiter, a quote or a byte below 14.
    """
    cdef uint8_t may_need = not length(text) or text.start[0] == c" " or text.start[length(text) - 1] == c" "
    cdef size_t index
    for index in range(length(text)):
        may_need |= (text.start[index] == delimiter) | (text.start[index] == c'"') | (text.start[index] < 14)
    return may_need


cdef inline int put_float_text(Bytes* out, double real) except -1:
    """Append a float of up to 15 digits and 4 places just as `repr` writes it, and return True.

    Return False, with nothing written, for zero and for any other float.
    """
    cdef double scaled = floor(fabs(real) * 1e4 + 0.5)
    if not 0 < scaled < 1e15 or scaled / 1e4 != fabs(real):
        return False
    if real < 0:
        put_byte(out, c"-")
    put_int_text(out, <int64_t>scaled // 10000)
    put_int_text(out, 10000 + <int64_t>scaled % 10000)  # the leading 1 keeps the zeros, and becomes the point
    out.data[out.size - 5] = c"."
    while out.data[out.size - 1] == c"0" and out.data[out.size - 2] != c".":
        out.size -= 1
    return True


def csv_lines(list rows not None, tuple names not None, bytes delimiter not None, render):
    """Return each row as a line of CSV, with the cells of `names` and without a line end.

    `render` returns the bytes for a cell that is not plain. A cell that is bytes has been rendered already.
    """
    cdef Bytes out = Bytes(NULL, 0, 0, 0)
    cdef uint8_t separator = delimiter[0]
    cdef list lines = []
    cdef dict row
    cdef Span text
    cdef int64_t number
    try:
        for row in rows:
            out.size = 0
            for name in names:
                cell = row.get(name)
                if type(cell) is str:
                    owner = utf8_of(cell, &text)
                if type(cell) is str and not needs_quotes(text, separator):
                    put(&out, text.start, length(text))
                elif type(cell) is int and read_int64(cell, &number):
                    put_int_text(&out, number)
                elif type(cell) is float and put_float_text(&out, PyFloat_AS_DOUBLE(cell)):
                    pass  # the call has written it
                elif cell is not None:
                    if type(cell) is bytes:
                        owner = cell
                    else:
                        owner = render(cell)
                    text = span_of_bytes(<bytes?>owner)
                    put(&out, text.start, length(text))
                put_byte(&out, separator)
            lines.append(to_bytes(out.data, out.size - 1 if out.size else 0))
        return lines
    finally:
        release(&out)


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
