# Cells of NumPy and Arrow arrays, read in place. `columns.py` describes the arrays, and has checked their offsets.

cdef int hold(Py_buffer* view, given, size_t needed) except -1:
    PyObject_GetBuffer(given, view, PyBUF_SIMPLE)
    if <size_t>view.len < needed:
        raise ValueError("a column's buffer is shorter than its length needs")
    return 0


@cython.final
cdef class Column:
    cdef int kind, width
    cdef Py_ssize_t count, start
    cdef Py_buffer data, validity, text
    cdef object detail  # the objects, the constant, the names, a decimal's exponent, or a time's unit and zone
    cdef int64_t scale
    cdef tuple parts

    def __cinit__(self, layout):
        self.kind, self.count, self.detail, parts, data, self.width, self.start, validity, text = layout
        self.parts = tuple([Column(part) for part in parts])
        cdef size_t end = self.start + self.count
        if validity is not None:
            hold(&self.validity, validity, (end + 7) // 8)
        if text is not None:
            hold(&self.text, text, 0)
        if data is not None:
            hold(&self.data, data, (end + 7) // 8 if self.kind == BITS else (end + (text is not None)) * self.width)
        if self.kind == MOMENTS:
            self.scale, self.detail = self.detail

    def __dealloc__(self):
        PyBuffer_Release(&self.data)
        PyBuffer_Release(&self.validity)
        PyBuffer_Release(&self.text)

    cdef inline bint is_present(self, Py_ssize_t row) noexcept:
        row += self.start
        return self.validity.buf == NULL or (<uint8_t*>self.validity.buf)[row >> 3] >> (row & 7) & 1

    cdef inline const uint8_t* at(self, Py_ssize_t row) noexcept:
        return <uint8_t*>self.data.buf + (self.start + row) * self.width

    cdef inline int64_t integer(self, Py_ssize_t row) noexcept:
        if self.width == 8:
            return load64(self.at(row))
        return <int>load32(self.at(row)) if self.width == 4 else read_int(self.at(row), self.width)

    cdef inline double real(self, Py_ssize_t row) noexcept:
        cdef double double_width
        cdef float single_width
        if self.width == 8:
            memcpy(&double_width, self.at(row), 8)
            return double_width
        memcpy(&single_width, self.at(row), 4)
        return single_width

    cdef inline wide digits(self, Py_ssize_t row) noexcept:
        cdef wide found
        memcpy(&found, self.at(row), 16)
        return found

    cdef inline Span span(self, Py_ssize_t row) noexcept:
        cdef int64_t start = self.integer(row)
        return span_of(<uint8_t*>self.text.buf + start, self.integer(row + 1) - start)

    cdef inline Column part(self, Py_ssize_t at):
        return <Column>PyTuple_GET_ITEM(self.parts, at)

    cdef object item(self, Py_ssize_t row):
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
            return self.at(row)[0] != 0
        if self.kind == BINARIES:
            return to_bytes(self.span(row).start, length(self.span(row)))
        if self.kind == CODES:
            return self.part(0).item(self.integer(row))
        if self.kind == TUPLES:
            return tuple([(<Column>part).item(row) for part in self.parts])
        if self.kind == DICTS:
            return {name: (<Column>part).item(row) for name, part in zip(self.detail, self.parts)}
        return self.detail if self.kind == CONSTANT else PySequence_GetItem(self.detail, row)

    cdef inline int put_key(self, Bytes* out, Py_ssize_t row, Codec codec, int depth) except -1:
        if self.kind == TEXTS and self.is_present(row):
            return put_key_text(out, KEY_STR, self.span(row), depth > 0)
        return self.put_other_key(out, row, codec, depth)

    cdef int put_other_key(self, Bytes* out, Py_ssize_t row, Codec codec, int depth) except -1:
        cdef int flags = 0
        cdef Py_ssize_t at
        if not self.is_present(row):
            return put_byte(out, KEY_NONE)
        if self.kind == TUPLES and depth < MAX_KEY_DEPTH:
            put_byte(out, KEY_TUPLE)
            for at in range(PyTuple_GET_SIZE(self.parts)):
                flags |= (<Column>PyTuple_GET_ITEM(self.parts, at)).put_key(out, row, codec, depth + 1)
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

    cdef int put_value(self, Bytes* out, Py_ssize_t row, Codec codec, bint is_inside=False) except -1:
        cdef double real
        cdef Py_ssize_t at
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
        if not is_inside and (self.kind == TUPLES or self.kind == DICTS) and self.is_flat():
            put_counted(out, TUPLE if self.kind == TUPLES else DICT, len(self.parts))
            for at in range(len(self.parts)):
                if self.kind == DICTS:
                    codec.put_value(out, self.detail[at])
                self.part(at).put_value(out, row, codec, True)
            return 0
        return codec.put_value(out, self.item(row))

    cdef inline bint is_flat(self) noexcept:
        """Objects may be nested to the limit, or shared, so a row that has any is encoded whole."""
        cdef Py_ssize_t at
        for at in range(PyTuple_GET_SIZE(self.parts)):
            if (<Column>PyTuple_GET_ITEM(self.parts, at)).kind < SIGNED:
                return False
        return True
