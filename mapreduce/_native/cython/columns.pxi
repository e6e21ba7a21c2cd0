# Reads the cells of NumPy and Arrow arrays in place, so that `emit_many` can encode most of them without making Python
# objects. `_encoding/columns.py` describes each array as a layout, and has already checked its offsets.

cdef int acquire_buffer(Py_buffer* view, source, size_t needed) except -1:
    """Fill `view` with the buffer of `source`. Raise if it has fewer than `needed` bytes."""
    PyObject_GetBuffer(source, view, PyBUF_SIMPLE)
    if <size_t>view.len < needed:
        raise ValueError("a column's buffer is shorter than its length needs")
    return 0


@cython.final
cdef class Column:
    """Gives access by row to one column. Its `kind` is one of the column kinds in `tags.py`.

    `data` holds cells of `width` bytes or, for strings, their offsets in `text`. `validity` is Arrow's bitmap of the
    cells that are not null. The typed accessors, such as `integer`, check neither the kind nor the row.
    """

    cdef int kind, width
    cdef Py_ssize_t count, start
    cdef Py_buffer data, validity, text
    cdef object detail  # by kind: the objects, the constant, the names, a decimal's exponent, or a time zone
    cdef int64_t scale  # the microseconds in a timestamp's unit
    cdef tuple parts  # the child columns

    def __cinit__(self, layout):
        self.kind, self.count, self.detail, parts, data, self.width, self.start, validity, text = layout
        self.parts = tuple([Column(part) for part in parts])
        cdef size_t end = self.start + self.count
        if validity is not None:
            acquire_buffer(&self.validity, validity, (end + 7) // 8)
        if text is not None:
            acquire_buffer(&self.text, text, 0)
        if data is not None:
            if self.kind == BITS:
                acquire_buffer(&self.data, data, (end + 7) // 8)
            elif text is not None:  # one more offset marks the end of the last string
                acquire_buffer(&self.data, data, (end + 1) * self.width)
            else:
                acquire_buffer(&self.data, data, end * self.width)
        if self.kind == MOMENTS:
            self.scale, self.detail = self.detail

    def __dealloc__(self):
        PyBuffer_Release(&self.data)
        PyBuffer_Release(&self.validity)
        PyBuffer_Release(&self.text)

    cdef inline bint is_present(self, Py_ssize_t row) noexcept:
        row += self.start
        return self.validity.buf == NULL or (<uint8_t*>self.validity.buf)[row >> 3] >> (row & 7) & 1

    cdef inline const uint8_t* address(self, Py_ssize_t row) noexcept:
        return <uint8_t*>self.data.buf + (self.start + row) * self.width

    cdef inline int64_t integer(self, Py_ssize_t row) noexcept:
        if self.width == 8:
            return load64(self.address(row))
        if self.width == 4:
            return <int>load32(self.address(row))
        return read_int(self.address(row), self.width)

    cdef inline double real(self, Py_ssize_t row) noexcept:
        cdef double double_width
        cdef float single_width
        if self.width == 8:
            memcpy(&double_width, self.address(row), 8)
            return double_width
        memcpy(&single_width, self.address(row), 4)
        return single_width

    cdef inline int128 digits(self, Py_ssize_t row) noexcept:
        """Return the unscaled 128-bit integer of a decimal cell."""
        cdef int128 number
        memcpy(&number, self.address(row), 16)
        return number

    cdef inline Span span(self, Py_ssize_t row) noexcept:
        """Return the bytes of a string or binary cell."""
        cdef int64_t start = self.integer(row)
        return span_of(<uint8_t*>self.text.buf + start, self.integer(row + 1) - start)

    cdef inline Column part(self, Py_ssize_t index):
        return <Column>PyTuple_GET_ITEM(self.parts, index)

    cdef object item(self, Py_ssize_t row):
        """Return a cell of any kind as a Python object."""
        cdef int64_t number
        if not self.is_present(row):
            return None
        if self.kind == TEXTS:
            return to_str(self.span(row))
        if self.kind == SIGNED:
            return self.integer(row)
        if self.kind == REALS:
            return self.real(row)
        if self.kind == DECIMALS:
            return decimal_of(self.digits(row), self.detail)
        if self.kind == DAYS:
            return date_of(self.integer(row))
        if self.kind == MOMENTS:
            if multiply_overflows(self.integer(row), self.scale, &number):
                raise OverflowError("date value out of range")
            return datetime_of(number, self.detail)
        if self.kind == UNSIGNED:
            return <uint64_t>self.integer(row) & ~0ULL >> (64 - 8 * self.width)
        if self.kind == BITS:
            row += self.start
            return <bint>((<uint8_t*>self.data.buf)[row >> 3] >> (row & 7) & 1)
        if self.kind == BOOLS:
            return self.address(row)[0] != 0
        if self.kind == BINARIES:
            return to_bytes(self.span(row).start, length(self.span(row)))
        if self.kind == CODES:
            return self.part(0).item(self.integer(row))
        if self.kind == TUPLES:
            return tuple([(<Column>part).item(row) for part in self.parts])
        if self.kind == DICTS:
            return {name: (<Column>part).item(row) for name, part in zip(self.detail, self.parts)}
        if self.kind == CONSTANT:
            return self.detail
        return PySequence_GetItem(self.detail, row)

    cdef inline int put_key(self, Bytes* out, Py_ssize_t row, Codec codec, int depth) except -1:
        """Append a cell as a key, and return the same flags as the function `put_key`."""
        if self.kind == TEXTS and self.is_present(row):
            return put_key_text(out, KEY_STR, self.span(row), depth > 0)
        return self.put_other_key(out, row, codec, depth)

    cdef int put_other_key(self, Bytes* out, Py_ssize_t row, Codec codec, int depth) except -1:
        """Do the work of `put_key` for all cells but text, which is kept apart so that it can be inlined."""
        cdef int flags = 0
        cdef Py_ssize_t index
        if not self.is_present(row):
            return put_byte(out, KEY_NONE)
        if self.kind == TUPLES and depth < MAX_KEY_DEPTH:
            put_byte(out, KEY_TUPLE)
            for index in range(PyTuple_GET_SIZE(self.parts)):
                flags |= (<Column>PyTuple_GET_ITEM(self.parts, index)).put_key(out, row, codec, depth + 1)
            put_byte(out, KEY_END)
            return flags
        if self.kind == SIGNED:
            return put_key_int(out, self.integer(row))
        if self.kind == CODES:
            return self.part(0).put_key(out, self.integer(row), codec, depth)
        if self.kind == BINARIES:
            return put_key_text(out, KEY_BYTES, self.span(row), depth > 0)
        if self.kind == REALS and fabs(self.real(row)) < 9e18:
            return put_key_real(out, self.real(row))
        return put_key(out, self.item(row), codec.table, depth)

    cdef int put_value(self, Bytes* out, Py_ssize_t row, Codec codec, bint is_nested=False) except -1:
        """Append a cell as a value."""
        cdef double real
        cdef Py_ssize_t index
        if not self.is_present(row):
            return put_byte(out, NONE)
        if self.kind == SIGNED:
            return put_int(out, self.integer(row))
        if self.kind == REALS:
            real = self.real(row)
            put_byte(out, FLOAT)
            return put(out, &real, 8)
        if self.kind == TEXTS or self.kind == BINARIES:
            return put_tagged(out, UTF8 if self.kind == TEXTS else BYTES, self.span(row))
        if not is_nested and (self.kind == TUPLES or self.kind == DICTS) and self.is_flat():
            put_counted(out, TUPLE if self.kind == TUPLES else DICT, len(self.parts))
            for index in range(len(self.parts)):
                if self.kind == DICTS:
                    codec.put_value(out, self.detail[index])
                self.part(index).put_value(out, row, codec, is_nested=True)
            return 0
        return codec.put_value(out, self.item(row))

    cdef inline bint is_flat(self) noexcept:
        """Return whether all child columns hold scalars, so that a row can be encoded cell by cell.

        Objects may be nested to the limit, or shared, so a row that has any is encoded whole.
        """
        cdef Py_ssize_t index
        for index in range(PyTuple_GET_SIZE(self.parts)):
            if (<Column>PyTuple_GET_ITEM(self.parts, index)).kind < SIGNED:
                return False
        return True
