# Decodes a Result's stored pairs straight into columns, so that `to_arrow` makes no Python object for most cells.
#
# The first pair of a chunk is the pattern. Its key and its value are each one cell, or a tuple or dict of cells, and
# what lies between the cells, such as a dict's keys, must be the same bytes in every other pair:
#
#   (None, {"n": 5})    94 02 | 88 | 96 01 90 01 6E | 05
#                       fixed   cell   fixed          cell
#
# A chunk with any pair that differs is decoded as usual.

cdef enum:
    PAIR_CHUNK_BYTES = 0x100000
    PAIR_CHUNK_ROWS = 8192


@cython.final
cdef class DecodedColumn:
    """Takes one cell from each pair. The first that is not None decides between Arrow's layout and a list."""

    cdef bytes prefix  # the fixed bytes before the cell
    cdef Py_ssize_t count
    cdef int kind  # one of the bits of `plain_cells.pxi`, or 0 so far
    cdef bytes validity, data
    cdef Bytes text
    cdef list objects

    def __dealloc__(self):
        release(&self.text)

    cdef inline bint take_cell(self, Span* span, Py_ssize_t row, Codec codec) except -1:
        """Consume the prefix and the cell of a row. Return False if either is not like those before it."""
        if not take_if_next(span, self.prefix) or not length(span[0]):
            return False
        if span.start[0] == NONE:
            span.start += 1
            if self.kind == STR_CELL:
                store32(PyBytes_AS_STRING(self.data) + 4 * (row + 1), self.text.size)
            return True
        if not self.kind:
            self.choose_kind(span.start[0])
        if self.kind == OTHER_CELL:
            self.objects[row] = codec.take_value(span, 0)
            return True
        (<uint8_t*>PyBytes_AS_STRING(self.validity))[row >> 3] |= 1 << (row & 7)
        return self.take_typed_cell(span, row)

    cdef int choose_kind(self, uint8_t tag) except -1:
        if tag < NONE:
            self.kind = INT_CELL
        else:
            self.kind = {FLOAT: FLOAT_CELL, ASCII: STR_CELL, UTF8: STR_CELL, DATE: DATE_CELL}.get(tag, OTHER_CELL)
        if self.kind == OTHER_CELL:
            self.objects = [None] * self.count
        else:
            self.validity = zeroed_bytes((self.count + 7) // 8)
            self.data = zeroed_bytes((8 if self.kind & (INT_CELL | FLOAT_CELL) else 4) * (self.count + 1))
        return 0

    cdef inline bint take_typed_cell(self, Span* span, Py_ssize_t row) except -1:
        cdef char* to = PyBytes_AS_STRING(self.data)
        cdef int64_t number
        cdef Span payload
        if self.kind == INT_CELL:
            if not take_int(span, &number):
                return False
            store64(to + 8 * row, number)
            return True
        cdef uint8_t tag = take(span, 1)[0]
        if self.kind == FLOAT_CELL and tag == FLOAT:
            memcpy(to + 8 * row, take(span, 8), 8)
        elif self.kind == STR_CELL and (tag == ASCII or tag == UTF8):
            take_sized(span, &payload)
            put(&self.text, payload.start, length(payload))
            store32(to + 4 * (row + 1), self.text.size)
            return not self.text.size >> 31
        elif self.kind == DATE_CELL and tag == DATE:
            take_sized(span, &payload)
            store32(to + 4 * row, read_ordinal(take(&payload, 4)) - EPOCH_ORDINAL)
        else:
            return False
        return True

    cdef object finish(self, make_array):
        """Return the column as `emit_many` takes it. `make_array` takes a count and a result of `pack_cells`."""
        if not self.kind:
            return columns.Constant(None)
        if self.kind == OTHER_CELL:
            return self.objects
        buffers = [self.validity, self.data]
        if self.kind == STR_CELL:
            buffers.append(to_bytes(self.text.data, self.text.size))
        return make_array(self.count, (CELL_KINDS[trailing_zeros(self.kind)], 0, buffers))


@cython.final
cdef class PairPattern:
    """Finds the cells of a chunk's first pair, and makes a `DecodedColumn` for each."""

    cdef Span rest
    cdef const uint8_t* fixed_start
    cdef Py_ssize_t count
    cdef Codec codec
    cdef list leaves

    cdef object take_half(self):
        """Consume a key or a value, and return its column, or a tuple or dict of its columns."""
        cdef uint8_t tag = take(&self.rest, 1)[0]
        cdef dict fields = {}
        if tag == TUPLE:
            return tuple([self.take_leaf() for _ in range(take_count(&self.rest))])
        if tag != DICT:
            self.rest.start -= 1
            return self.take_leaf()
        for _ in range(take_count(&self.rest)):
            name = self.codec.take_value(&self.rest, 0)
            fields[name] = self.take_leaf()
        return fields

    cdef DecodedColumn take_leaf(self):
        cdef DecodedColumn column = DecodedColumn()
        column.prefix = to_bytes(self.fixed_start, self.rest.start - self.fixed_start)
        column.count = self.count
        skip_value(&self.rest, 0)
        self.fixed_start = self.rest.start
        self.leaves.append(column)
        return column


def columns_of_pairs(bytes encoded not None, Py_ssize_t count, Codec codec not None, make_array):
    """Return `count` encoded pairs as the two arguments of `emit_many`, or None unless they have one pattern."""
    cdef Span rest = span_of_bytes(encoded)
    cdef PairPattern pattern = PairPattern()
    cdef Py_ssize_t row, index
    pattern.rest = rest
    pattern.fixed_start = rest.start
    pattern.count = count
    pattern.codec = codec
    pattern.leaves = []
    if not take_if_next(&pattern.rest, bytes([TUPLE, 2])):
        return None
    halves = pattern.take_half(), pattern.take_half()
    if pattern.fixed_start != pattern.rest.start:  # the pair ends with an empty container
        return None
    for row in range(count):
        for index in range(len(pattern.leaves)):
            if not (<DecodedColumn>PyList_GET_ITEM(pattern.leaves, index)).take_cell(&rest, row, codec):
                return None
    return finished_columns(halves, make_array)


cdef object finished_columns(given, make_array):
    if type(given) is tuple:
        return tuple([finished_columns(part, make_array) for part in given])
    if type(given) is dict:
        return {name: finished_columns(part, make_array) for name, part in given.items()}
    return (<DecodedColumn?>given).finish(make_array)


cdef int add_stored_pairs(RowCollector collector, Merger merger) except -1:
    """Add all of a merger's values, each of which is a pair, to a collector."""
    cdef Bytes chunk = Bytes(NULL, 0, 0, 0)
    cdef Py_ssize_t count
    cdef Span rest
    try:
        while True:
            count = chunk.size = 0
            while count < PAIR_CHUNK_ROWS and chunk.size < PAIR_CHUNK_BYTES and not merger.winner().ended:
                merger.open_record(merger.winner())
                put(&chunk, merger.stream.span.start, length(merger.stream.span))
                count += 1
            if not count:
                return 0
            encoded = to_bytes(chunk.data, chunk.size)
            halves = columns_of_pairs(encoded, count, merger.codec, collector.stager.make_array)
            if halves is not None and collector.stager.write_decoded_columns(halves[0], halves[1], count):
                collector.count += count
                continue
            rest = span_of_bytes(encoded)
            while length(rest):
                key, value = merger.codec.take_value(&rest, 0)
                collector.accept(key, value)
    finally:
        release(&chunk)
