# Reads the cells of NumPy and Arrow arrays in place: to make rows of them, and so that `emit_many` can encode most of
# them without making Python objects. `_encoding/columns.py` describes each array as a layout, and checks its UTF-8.

from cpython.list cimport PyList_New, PyList_SET_ITEM

cdef enum:
    NANOSECONDS = 1000000000  # in a second


cdef int acquire_buffer(Py_buffer* view, source, size_t needed) except -1:
    """Fill `view` with the buffer of `source`. Raise if it has fewer than `needed` bytes."""
    PyObject_GetBuffer(source, view, PyBUF_SIMPLE)
    if <size_t>view.len < needed:
        raise ValueError("a column's buffer is shorter than its length needs")
    return 0


@cython.final
@cython.no_gc_clear  # or the garbage collector would drop its buffers without releasing them
cdef class Column:
    """Gives access by row to one column. Its `kind` is one of the column kinds in `tags.py`.

    `data` holds cells of `width` bytes or, for strings, their offsets in `text`. `validity` is Arrow's bitmap of the
    cells that are not null. The typed accessors, such as `integer`, check neither the kind nor the row.
    """

    cdef int kind, width
    cdef Py_ssize_t count, start
    cdef Py_buffer data, validity, text
    cdef object detail  # by kind: the objects, the constant, the names, a decimal's exponent, a zone, or a list's class
    cdef int64_t units_per_second  # of a time
    cdef bint is_utc  # whether a timestamp is naive or in UTC, so that its zone does not change its digits
    cdef bytes zone_reference  # that zone as a value's encoding has it, or None if there is no such form
    cdef int64_t first_item  # the offset that the first row of a list's child column has
    cdef tuple parts  # the child columns
    cdef tuple encoded_names  # of a dict's or a struct's fields, once a row has been encoded
    cdef bint is_flat  # it is a tuple, a dict or a struct whose rows can be encoded cell by cell
    cdef CellCache shared  # the objects of recent cells, in a column of dates or of text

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
            elif text is not None or self.kind == LISTS:  # one more offset marks the end of the last cell
                acquire_buffer(&self.data, data, (end + 1) * self.width)
            else:
                acquire_buffer(&self.data, data, end * self.width)
        if self.kind in (MOMENTS, CLOCKS, DURATIONS):
            self.units_per_second, self.detail = self.detail
            self.is_utc = self.detail is None or str(self.detail) == "UTC"
            self.zone_reference = b"" if self.detail is None else scalars.zone_reference(self.detail)
        elif self.kind == LISTS:
            self.detail, self.first_item = self.detail
        elif self.kind in (TEXTS, DAYS):
            self.shared = CellCache(self.count)
        self.is_flat = self.kind in (TUPLES, DICTS, STRUCTS) and self.has_scalar_parts()
        self.check_references()

    cdef int check_references(self) except -1:
        """Raise unless all offsets and codes lie within what they refer to, which the accessors then rely on."""
        cdef Py_ssize_t row
        cdef int64_t limit
        cdef bint is_wrong = False
        if self.kind == CODES:
            limit = self.part(0).count
            for row in range(self.count):
                if <uint64_t>self.integer(row) >= <uint64_t>limit:
                    is_wrong |= self.is_present(row)
        elif self.kind == STRUCTS:
            is_wrong = any([(<Column>part).count < self.count for part in self.parts])
        elif self.kind in (TEXTS, BINARIES, LISTS):
            limit = self.part(0).count if self.kind == LISTS else self.text.len
            is_wrong = self.first_item < 0 or self.offset(0) < self.first_item
            for row in range(self.count):
                is_wrong |= self.offset(row) > self.offset(row + 1)
            is_wrong = is_wrong or self.offset(self.count) - self.first_item > limit
        if is_wrong:
            raise ValueError("a column has an offset or an index that is out of bounds")
        return 0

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

    cdef inline bint bit(self, Py_ssize_t row) noexcept:
        row += self.start
        return (<uint8_t*>self.data.buf)[row >> 3] >> (row & 7) & 1

    cdef inline int128 digits(self, Py_ssize_t row) noexcept:
        """Return the unscaled 128-bit integer of a decimal cell."""
        cdef int128 number
        memcpy(&number, self.address(row), 16)
        return number

    cdef inline Span span(self, Py_ssize_t row) noexcept:
        """Return the bytes of a string or binary cell."""
        cdef int64_t start = self.integer(row)
        return span_of(<uint8_t*>self.text.buf + start, self.integer(row + 1) - start)

    cdef inline int64_t offset(self, Py_ssize_t row) noexcept:
        """Return where a string or a list starts."""
        if self.data.buf == NULL:
            return (self.start + row) * self.width
        return self.integer(row)

    cdef inline Column part(self, Py_ssize_t index):
        return <Column>PyTuple_GET_ITEM(self.parts, index)

    cdef bint may_fail(self) except -1:
        """Return whether a cell might have no Python value, as a date after the year 9999 has none."""
        cdef Py_ssize_t row
        cdef bint is_outside = False
        if self.kind == DAYS:
            for row in range(self.count):
                is_outside |= not 1 <= self.integer(row) + EPOCH_ORDINAL <= LAST_ORDINAL
            return is_outside
        if self.kind in (MOMENTS, DURATIONS, DECIMALS):
            return True
        return any([(<Column>part).may_fail() for part in self.parts])

    cdef inline object item(self, Py_ssize_t row):
        """Return a cell of any kind as a Python object."""
        if not self.is_present(row):
            return None
        if self.kind == SIGNED:
            return self.integer(row)
        if self.kind == REALS:
            return self.real(row)
        if self.kind == OBJECTS:
            return self.object_at(row)
        if self.kind == CODES and (<Column>PyTuple_GET_ITEM(self.parts, 0)).kind == OBJECTS:
            return (<Column>PyTuple_GET_ITEM(self.parts, 0)).object_at(self.integer(row))
        return self.other_item(row)

    @cython.boundscheck(True)
    cdef inline object object_at(self, Py_ssize_t row):
        """Return a cell of a column of Python objects. The user's list may have become shorter."""
        return self.detail[row]

    cdef object other_item(self, Py_ssize_t row):
        """Do the work of `item` for the kinds that it does not inline. The cell is not null."""
        if self.kind == TEXTS:
            return self.shared_text(self.span(row))
        if self.kind == CODES:
            return self.part(0).item(self.integer(row))
        if self.kind == DAYS:
            return self.shared_date(self.integer(row))
        if self.kind == DECIMALS:
            return decimal_of(self.digits(row), self.detail)
        if self.kind in (MOMENTS, CLOCKS, DURATIONS):
            return self.time_item(self.integer(row))
        if self.kind == UNSIGNED:
            return <uint64_t>self.integer(row) & ~0ULL >> (64 - 8 * self.width)
        if self.kind == BITS:
            return self.bit(row)
        if self.kind == BOOLS:
            return self.address(row)[0] != 0
        if self.kind == BINARIES:
            return to_bytes(self.span(row).start, length(self.span(row)))
        if self.kind == UUIDS:
            return take_scalar(span_of(self.address(row), 16), UUID)
        if self.kind == LISTS:
            items = self.part(0).items(self.offset(row) - self.first_item, self.offset(row + 1) - self.first_item)
            return items if self.detail is list else self.detail(items)
        if self.kind == TUPLES:
            return tuple([(<Column>part).item(row) for part in self.parts])
        if self.kind == DICTS or self.kind == STRUCTS:
            return self.dict_item(row)
        return self.detail

    cdef list items(self, Py_ssize_t start, Py_ssize_t end):
        """Return the cells of a range of rows."""
        cdef list cells = PyList_New(end - start)
        cdef Py_ssize_t row
        for row in range(start, end):
            cell = self.item(row)
            Py_INCREF(cell)
            PyList_SET_ITEM(cells, row - start, cell)
        return cells

    cdef dict dict_item(self, Py_ssize_t row):
        cdef dict cells = {}
        cdef Py_ssize_t index
        for index in range(PyTuple_GET_SIZE(self.parts)):
            PyDict_SetItem(cells, <object>PyTuple_GET_ITEM(self.detail, index), self.part(index).item(row))
        return cells

    cdef inline object shared_text(self, Span text):
        if <uint8_t*>self.text.buf + self.text.len - text.start < 16:  # the cache reads so many bytes
            return to_str(text)
        return self.shared.text(text)

    cdef inline object shared_date(self, int64_t days):
        cdef uint64_t key[2]
        key[0], key[1] = days, 1
        cdef CachedValue* slot = self.shared.slot_for(key)
        if not self.shared.holds(slot, key):
            self.shared.store(slot, key, date_of(days))
        return <object>slot.value

    cdef inline int64_t split_time(self, int64_t units, int64_t* days) noexcept:
        """Divide a count of the column's units into whole days, and the nanoseconds that remain. Return the latter."""
        cdef int64_t units_per_day = 86400 * self.units_per_second
        cdef int64_t rest = units % units_per_day
        days[0] = units // units_per_day - (rest < 0)
        if rest < 0:
            rest += units_per_day
        return rest * (NANOSECONDS // self.units_per_second)

    cdef object time_item(self, int64_t units):
        """Return a datetime, a time or a timedelta."""
        cdef int64_t days
        cdef int64_t nanoseconds = self.split_time(units, &days)
        cdef int seconds = nanoseconds // NANOSECONDS, microsecond = nanoseconds // 1000 % 1000000
        if not -1000000000 < days < 1000000000 and self.kind != CLOCKS:
            raise OverflowError("date value out of range")
        import_datetime_api()
        if self.kind == CLOCKS:
            plain = new_time(seconds // 3600, seconds // 60 % 60, seconds % 60, microsecond, None, 0)
        elif self.kind == DURATIONS:
            plain = PyDelta_FromDSU(days, seconds, microsecond)
        elif not 1 <= days + EPOCH_ORDINAL <= LAST_ORDINAL:
            raise OverflowError("date value out of range")
        else:
            plain = datetime_of(days * DAY + nanoseconds // 1000, self.detail)
            if not self.is_utc:
                plain = self.detail.fromutc(plain)
        if nanoseconds % 1000:
            return with_nanoseconds(plain, nanoseconds % 1000)
        return plain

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
        if self.kind == BITS:
            return put_byte(out, TRUE if self.bit(row) else FALSE)
        if self.kind == CODES and (<Column>PyTuple_GET_ITEM(self.parts, 0)).kind >= SIGNED:
            return (<Column>PyTuple_GET_ITEM(self.parts, 0)).put_value(out, self.integer(row), codec, is_nested)
        if self.kind == DAYS:
            return put_date_value(out, self.integer(row))
        if self.kind == DECIMALS and put_decimal_value(out, self.digits(row), self.detail):
            return 0
        if self.kind == MOMENTS and self.put_moment(out, self.integer(row)):
            return 0
        if self.is_flat and not is_nested:
            return self.put_flat_row(out, row, codec)
        return codec.put_value(out, self.item(row))

    cdef int put_flat_row(self, Bytes* out, Py_ssize_t row, Codec codec) except -1:
        """Append a tuple or a dict of scalars. A column is only ever used with one codec."""
        cdef Py_ssize_t index, width = PyTuple_GET_SIZE(self.parts)
        cdef PyObject* name
        if self.kind != TUPLES and self.encoded_names is None:
            self.encoded_names = tuple([codec.encode(field) for field in self.detail])
        put_counted(out, TUPLE if self.kind == TUPLES else DICT, width)
        for index in range(width):
            if self.kind != TUPLES:
                name = PyTuple_GET_ITEM(self.encoded_names, index)
                put(out, PyBytes_AS_STRING(<bytes>name), len(<bytes>name))
            (<Column>PyTuple_GET_ITEM(self.parts, index)).put_value(out, row, codec, is_nested=True)
        return 0

    cdef int put_moment(self, Bytes* out, int64_t units) except -1:
        """Append a timestamp as `put_scalar` would its datetime, and return True. Return False if it needs that."""
        cdef int64_t days
        cdef int64_t nanoseconds = self.split_time(units, &days)
        cdef int seconds = nanoseconds // NANOSECONDS, microsecond = nanoseconds // 1000 % 1000000
        cdef uint8_t packed[11]
        if nanoseconds % 1000 or not self.is_utc or self.zone_reference is None or not -1000000000 < days < 1000000000:
            return False
        pack_date(packed, days)
        packed[4], packed[5], packed[6] = seconds // 3600, seconds // 60 % 60, seconds % 60
        packed[7], packed[8], packed[9] = microsecond >> 16, microsecond >> 8 & 255, microsecond & 255
        packed[10] = 0  # the fold
        put_counted(out, DATETIME, 11 + len(self.zone_reference))
        put(out, packed, 11)
        put(out, PyBytes_AS_STRING(self.zone_reference), len(self.zone_reference))
        return True

    cdef inline bint has_scalar_parts(self) noexcept:
        """Return whether all child columns hold scalars, so that a row can be encoded cell by cell.

        Objects may be nested to the limit, or shared, so a row that has any is encoded whole.
        """
        cdef Py_ssize_t index
        cdef Column part
        for index in range(PyTuple_GET_SIZE(self.parts)):
            part = self.part(index)
            if part.kind == CODES:
                part = part.part(0)
            if part.kind < SIGNED:
                return False
        return True


cdef object join_nanoseconds = None  # `nanos.join`, whose module imports datetime


cdef object with_nanoseconds(plain, int nanoseconds):
    global join_nanoseconds
    if join_nanoseconds is None:
        from mapreduce._types.nanos import join
        join_nanoseconds = join
    return join_nanoseconds(plain, nanoseconds)


cdef inline int pack_date(uint8_t* to, int64_t days) except -1:
    """Write the date that is this many days after 1970-01-01 in four bytes, as `read_ordinal` reads it."""
    cdef int parts[3]
    split_ordinal(days + EPOCH_ORDINAL, parts)
    to[0], to[1], to[2], to[3] = parts[0] >> 8, parts[0] & 255, parts[1], parts[2]
    return 0


cdef inline int put_date_value(Bytes* out, int64_t days) except -1:
    """Append a date as `put_scalar` would."""
    cdef uint8_t packed[4]
    pack_date(packed, days)
    return put_tagged(out, DATE, span_of(packed, 4))


cdef inline int put_decimal_value(Bytes* out, int128 digits, int exponent) except -1:
    """Append a Decimal of up to 19 digits as `put_scalar` would, and return True. Return False for any other."""
    cdef uint8_t packed[13]
    if not -<int128>WORD_BASE < digits < <int128>WORD_BASE:
        return False
    packed[0] = digits < 0
    store32(packed + 1, exponent)
    store64(packed + 5, <uint64_t>(-digits if digits < 0 else digits))
    put_tagged(out, DECIMAL, span_of(packed, 13))
    return True
