# Rows as JSON and as CSV, for cells that need no Python code.

cdef inline bint is_plain_scalar(value) noexcept:
    """A date, a naive datetime or a Decimal, whose types have been learnt."""
    cdef int tag = scalar_tag(value)
    if tag == DATETIME:
        return PyDateTime_DATE_GET_TZINFO(value) == <PyObject*>None
    return tag == DATE or (tag == DECIMAL and small_decimal(value) != NULL and -30 < small_decimal(value).exponent <= 0)


cdef int learn_plain_scalars() except -1:
    import datetime, decimal
    for cls in (datetime.date, datetime.datetime, decimal.Decimal):
        learn_once(cls)
    return 0


def are_plain(dict row not None):
    cdef Py_ssize_t at = 0
    cdef PyObject* name
    cdef PyObject* found
    cdef Span text
    cdef int64_t number
    while PyDict_Next(row, &at, &name, &found):
        cell = <object>found
        if type(cell) is str:
            if PyUnicode_KIND(cell) != 1:
                owner = utf8_of(cell, &text)
                if has_surrogates(text):
                    return False
        elif not (
            type(cell) is float or cell is None or type(cell) is bool or (type(cell) is int and read_int64(cell, &number))
        ):
            if not scalar_tag(cell):
                learn_once(type(cell))
            if not is_plain_scalar(cell):
                return False
    return True


cdef inline bint has_surrogates(Span text) noexcept:
    while length(text):
        text.start = <uint8_t*>memchr(text.start, 0xED, length(text))
        if text.start == NULL:
            break
        if text.start[1] >= 0xA0:
            return True
        text.start += 1
    return False


cdef inline bint needs_quotes(Span text, uint8_t delimiter) noexcept:
    """Or may: Python decides for an empty text, or one with a control character or a space at an end."""
    cdef uint8_t found = not length(text) or text.start[0] == c" " or text.start[length(text) - 1] == c" "
    cdef size_t at
    for at in range(length(text)):
        found |= (text.start[at] == delimiter) | (text.start[at] == c'"') | (text.start[at] < 14)
    return found


cdef inline int put_real(Bytes* out, double real) except -1:
    """Returns whether it was one of up to 15 digits and 4 places, which `repr` writes in just this way."""
    cdef double scaled = floor(fabs(real) * 1e4 + 0.5)
    if not 0 < scaled < 1e15 or scaled / 1e4 != fabs(real):
        return False
    if real < 0:
        put_byte(out, c"-")
    put_decimal(out, <int64_t>scaled // 10000)
    put_decimal(out, 10000 + <int64_t>scaled % 10000)
    out.data[out.size - 5] = c"."
    while out.data[out.size - 1] == c"0" and out.data[out.size - 2] != c".":
        out.size -= 1
    return True


def csv_lines(list rows not None, tuple names not None, bytes delimiter not None, render):
    cdef Bytes out = Bytes(NULL, 0, 0, 0)
    cdef uint8_t mark = delimiter[0]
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
                if type(cell) is str and not needs_quotes(text, mark):
                    put(&out, text.start, length(text))
                elif type(cell) is int and read_int64(cell, &number):
                    put_decimal(&out, number)
                elif cell is not None and not (type(cell) is float and put_real(&out, PyFloat_AS_DOUBLE(cell))):
                    owner = cell if type(cell) is bytes else render(cell)
                    text = span_of_bytes(<bytes?>owner)
                    put(&out, text.start, length(text))
                put_byte(&out, mark)
            lines.append(to_bytes(out.data, out.size - 1 if out.size else 0))
        return lines
    finally:
        release(&out)


cdef bint is_plain_json(value, int depth) noexcept:
    """Whether msgspec would write it as the json module does, or else refuse it."""
    cdef Py_ssize_t at = 0
    cdef PyObject* key
    cdef PyObject* item
    cdef double size
    if type(value) is str or type(value) is int or value is None or type(value) is bool:
        return True
    if type(value) is float:
        size = fabs(PyFloat_AS_DOUBLE(value))
        return size == 0 or 1e-4 <= size < 1e16
    if depth > MAX_VALUE_DEPTH:
        return False
    if type(value) is dict:
        while PyDict_Next(value, &at, &key, &item):
            if type(<object>key) is not str or not is_plain_json(<object>item, depth + 1):
                return False
        return True
    if type(value) is not list and type(value) is not tuple:
        return is_plain_scalar(value)
    for at in range(PySequence_Fast_GET_SIZE(value)):
        if not is_plain_json(<object>PySequence_Fast_GET_ITEM(value, at), depth + 1):
            return False
    return True


cdef int put_spaced(Bytes* out, Span compact) except -1:
    """msgspec's JSON, with a space after each comma and colon, as the json module has."""
    cdef const uint8_t* at = compact.start
    cdef const uint8_t* end
    cdef Py_ssize_t slashes
    while at < compact.end:
        end = at + 1
        while at[0] == c'"':
            end, slashes = <uint8_t*>memchr(end, c'"', compact.end - end) + 1, 0
            while end[-2 - slashes] == c"\\":
                slashes += 1
            if not slashes & 1:
                break
        put(out, at, end - at)
        if at[0] == c"," or at[0] == c":":
            put_byte(out, c" ")
        at = end
    return 0


cdef size_t written_by_python = 0


@cython.final
cdef class JsonEncoder:
    cdef object encode, otherwise
    cdef bytearray compact

    def __init__(self, otherwise):
        self.otherwise, self.compact = otherwise, bytearray()

    def text_of(self, value):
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
                return put_spaced(out, span_of(<uint8_t*><char*>self.compact, len(self.compact)))
        text = self.otherwise(value)
        written_by_python += 200 + len(text)
        if self.encode is None and written_by_python > TEXT_BUFFER:  # less is written sooner than msgspec is imported
            import msgspec.json
            learn_plain_scalars()
            self.encode = msgspec.json.Encoder().encode_into
        return put(out, PyBytes_AS_STRING(text), len(text))


@cython.final
cdef class JsonWriter(Target):
    cdef JsonEncoder encoder
    cdef object file, row_of, refusal
    cdef bint takes_dicts, drops_keys
    cdef Bytes out

    def __init__(self, Codec codec not None, file, JsonEncoder encoder not None, row_of, refusal, bint takes_dicts, bint drops_keys):
        self.codec, self.file, self.encoder, self.row_of, self.refusal = codec, file, encoder, row_of, refusal
        self.takes_dicts, self.drops_keys = takes_dicts, drops_keys

    def __dealloc__(self):
        release(&self.out)

    cdef int put(self, key, value) except -1:
        key = self.codec.checked_key(key)
        try:
            is_row = self.takes_dicts and type(value) is dict and (self.drops_keys or key is None)
            self.encoder.put(&self.out, value if is_row else self.row_of(key, value))
        except Exception as error:
            raise self.refusal(key, error) from None
        put_byte(&self.out, c"\n")
        return self.guarded_drain(False) if self.out.size >= TEXT_BUFFER else 0

    cdef int drain(self) except -1:
        return write_out(&self.out, self.file)
