# Decodes chunks of pairs straight into columns, so that `to_arrow` and `Dataset` make no Python object for most cells.
#
# The first pair of a chunk is the pattern. Its key and its value are each one cell, or a tuple or dict of cells, and
# what lies between the cells, such as a dict's keys, must be the same bytes in every other pair:
#
#   (None, {"n": 5})    94 02 | 88 | 96 01 90 01 6E | 05
#                       fixed   cell   fixed          cell
#
# A chunk in which any pair differs is decoded as usual. Unless a cell is a container, the loops over rows run without
# the GIL, so that the caller can read the next chunks meanwhile.

cdef enum:
    PAIR_CHUNK_BYTES = 0x100000
    PAIR_CHUNK_ROWS = 0x2000

# One cell of each pair of a chunk.
cdef struct CellSlot:
    Span prefix  # the fixed bytes before the cell
    int kind  # one of the bits of `plain_cells.pxi`, or 0 while all cells are None
    bint has_nulls
    uint8_t* validity
    uint8_t* numbers  # Arrow's buffer of ints, floats or dates
    Span* spans  # each row's text or, for any other kind, its whole encoded cell
    size_t text_size


cdef inline bint take_flat_cell(Span* pair, Span* payload) noexcept nogil:
    """Consume a value that is no container, and find its payload. Return False if the next bytes are not one."""
    cdef uint8_t tag = pair.start[0]
    cdef const uint8_t* at = pair.start + 1
    cdef size_t size = 0
    cdef int shift = 0
    if INT <= tag < NONE:
        size = tag - INT + 1
    elif tag == FLOAT:
        size = 8
    elif ASCII <= tag <= PICKLE or DECIMAL <= tag <= UUID or tag == NUMPY:
        while shift == 0 or (at - 1)[0] & 0x80:
            if at == pair.end or shift > 28:
                return False
            size |= <size_t>(at[0] & 0x7F) << shift
            at += 1
            shift += 7
    elif tag > TRUE:
        return False
    if size > <size_t>(pair.end - at):
        return False
    payload.start = at
    payload.end = pair.start = at + size
    return True


cdef bint take_any_cell(Span* pair, Span* payload) noexcept with gil:
    """Consume any value, and return whether it is well formed."""
    try:
        skip_value(pair, 0)
    except Malformed:
        return False
    payload.start = payload.end = pair.start
    return True


cdef inline int kind_of_tag(uint8_t tag) noexcept nogil:
    if tag < NONE:
        return INT_CELL
    if tag == FLOAT:
        return FLOAT_CELL
    if tag == ASCII or tag == UTF8:
        return STR_CELL
    return DATE_CELL if tag == DATE else OTHER_CELL


cdef inline bint fill_cell(CellSlot* slot, Span* pair, Py_ssize_t row, bint holds_gil) noexcept nogil:
    """Consume a slot's prefix and cell from a pair. Return False if either is not like those of the pairs before."""
    cdef size_t index, size = slot.prefix.end - slot.prefix.start
    cdef uint8_t differences = 0
    cdef Span payload
    cdef int64_t number
    if <size_t>(pair.end - pair.start) <= size:
        return False
    for index in range(size):  # quicker than a call of memcmp, for a few bytes
        differences |= pair.start[index] ^ slot.prefix.start[index]
    if differences:
        return False
    pair.start += size
    cdef const uint8_t* cell = pair.start
    if not take_flat_cell(pair, &payload):
        if not holds_gil or kind_of_tag(cell[0]) != OTHER_CELL or not take_any_cell(pair, &payload):
            return False
    if cell[0] == NONE:
        slot.has_nulls = True
        return True
    slot.kind = slot.kind or kind_of_tag(cell[0])
    slot.validity[row >> 3] |= 1 << (row & 7)
    if slot.kind == OTHER_CELL:
        slot.spans[row].start = cell
        slot.spans[row].end = payload.end
    elif slot.kind != kind_of_tag(cell[0]):
        return False
    elif slot.kind == STR_CELL:
        slot.spans[row] = payload
        slot.text_size += payload.end - payload.start
    elif slot.kind == FLOAT_CELL:
        memcpy(slot.numbers + 8 * row, payload.start, 8)
    elif slot.kind == INT_CELL:
        number = cell[0] if cell[0] < INT else read_int(payload.start, payload.end - payload.start)
        memcpy(slot.numbers + 8 * row, &number, 8)
    elif payload.end - payload.start == 4:
        (<int*>slot.numbers)[row] = read_ordinal(payload.start) - EPOCH_ORDINAL
    else:
        return False
    return True


@cython.final
cdef class DecodedColumn:
    """Owns the memory of one `CellSlot`."""

    cdef CellSlot slot
    cdef Py_ssize_t count
    cdef bytes validity, numbers, text

    def __dealloc__(self):
        free(self.slot.spans)

    cdef int allocate(self, Py_ssize_t count) except -1:
        self.count = count
        self.validity = zeroed_bytes((count + 7) // 8)
        self.numbers = zeroed_bytes(8 * (count + 1))
        self.slot.validity = <uint8_t*>PyBytes_AS_STRING(self.validity)
        self.slot.numbers = <uint8_t*>PyBytes_AS_STRING(self.numbers)
        self.slot.spans = <Span*>malloc(count * sizeof(Span))
        if self.slot.spans == NULL:
            raise MemoryError
        return 0

    cdef inline bint is_present(self, Py_ssize_t row) noexcept nogil:
        return self.slot.validity[row >> 3] >> (row & 7) & 1

    cdef void copy_text(self, char* text) noexcept nogil:
        """Copy the rows' texts one after another, and put their offsets in place of numbers."""
        cdef Py_ssize_t row
        cdef size_t size, offset = 0
        for row in range(self.count):
            if self.is_present(row):
                size = self.slot.spans[row].end - self.slot.spans[row].start
                memcpy(text + offset, self.slot.spans[row].start, size)
                offset += size
            (<int*>self.slot.numbers)[row + 1] = offset

    cdef object finish(self, Codec codec, make_array):
        cdef Py_ssize_t row
        cdef list objects
        cdef Span cell
        if not self.slot.kind:
            return columns.Constant(None)
        if self.slot.kind == OTHER_CELL:
            objects = [None] * self.count
            for row in range(self.count):
                if self.is_present(row):
                    cell = self.slot.spans[row]
                    objects[row] = codec.take_value(&cell, 0)
            return objects
        buffers = [self.validity if self.slot.has_nulls else None, self.numbers]
        if self.slot.kind == DATE_CELL or self.slot.kind == STR_CELL:  # these take four bytes for each row
            buffers[1] = self.numbers[: 4 * (self.count + 1)]
        if self.slot.kind == STR_CELL:
            buffers.append(self.text)
        return make_array(self.count, (CELL_KINDS[trailing_zeros(self.slot.kind)], 0, buffers))


@cython.final
cdef class PairColumns:
    """Decodes a chunk of `count` encoded pairs as columns. Another thread may make it, and then pass it on."""

    cdef readonly bytes encoded
    cdef readonly Py_ssize_t count
    cdef list leaves  # the `DecodedColumn`s, in order
    cdef tuple halves  # the key's and the value's: a column, or a tuple or dict of them; None without a pattern
    cdef Span rest  # of the chunk, while the pattern is taken from it
    cdef const uint8_t* fixed_start

    def __cinit__(self, bytes encoded not None, Py_ssize_t count):
        self.encoded = encoded
        self.count = count
        self.leaves = []
        self.rest = span_of_bytes(encoded)
        self.fixed_start = self.rest.start
        if len(encoded) >> 31 or not take_if_next(&self.rest, bytes([TUPLE, 2])):  # Arrow's offsets have 32 bits
            return
        halves = self.take_half(), self.take_half()
        ends_with_cell = self.fixed_start == self.rest.start  # and not with an empty container
        if ends_with_cell and 0 < len(self.leaves) * count <= len(encoded) and self.fill():
            self.halves = halves

    cdef object take_half(self):
        cdef uint8_t tag = take(&self.rest, 1)[0]
        cdef dict fields = {}
        cdef const uint8_t* start
        if tag == TUPLE:
            return tuple([self.take_leaf() for _ in range(take_count(&self.rest))])
        if tag != DICT:
            self.rest.start -= 1
            return self.take_leaf()
        for _ in range(take_count(&self.rest)):
            start = self.rest.start
            skip_value(&self.rest, 0)
            encoded_name = to_bytes(start, self.rest.start - start)
            fields[encoded_name] = self.take_leaf()
        return fields

    cdef DecodedColumn take_leaf(self):
        cdef DecodedColumn column = DecodedColumn()
        column.slot.prefix = span_of(self.fixed_start, self.rest.start - self.fixed_start)
        skip_value(&self.rest, 0)
        self.fixed_start = self.rest.start
        self.leaves.append(column)
        return column

    cdef bint fill(self) except -1:
        """Decode the cells into their columns. Return whether all pairs have the pattern."""
        cdef DecodedColumn column
        cdef char* text
        cdef Py_ssize_t index, width = len(self.leaves)
        cdef bytes slots = zeroed_bytes(width * sizeof(CellSlot*))
        cdef CellSlot** slot_at = <CellSlot**>PyBytes_AS_STRING(slots)
        cdef Span pairs = span_of_bytes(self.encoded)
        cdef bint has_pattern
        for index in range(width):
            column = self.leaves[index]
            column.allocate(self.count)
            slot_at[index] = &column.slot
        with nogil:
            has_pattern = fill_rows(slot_at, width, pairs, self.count, holds_gil=False)
        if not has_pattern and not fill_rows(slot_at, width, pairs, self.count, holds_gil=True):
            return False
        for column in self.leaves:
            if column.slot.kind == STR_CELL:
                column.text = PyBytes_FromStringAndSize(NULL, column.slot.text_size)
                text = PyBytes_AS_STRING(column.text)
                with nogil:
                    column.copy_text(text)
        return True

    def columns(self, Codec codec not None, make_array):
        """Return the pairs as the two arguments of `emit_many`, or None unless they have one pattern.

        `make_array` takes a count of rows and a result of `pack_cells`.
        """
        if self.halves is None:
            return None
        return finished_columns(self.halves, codec, make_array)


cdef object finished_columns(given, Codec codec, make_array):
    if type(given) is tuple:
        return tuple([finished_columns(part, codec, make_array) for part in given])
    if type(given) is dict:
        return {codec.decode(name): finished_columns(part, codec, make_array) for name, part in given.items()}
    return (<DecodedColumn?>given).finish(codec, make_array)


cdef bint fill_rows(CellSlot** slots, Py_ssize_t width, Span pairs, Py_ssize_t count, bint holds_gil) noexcept nogil:
    cdef Py_ssize_t row, index
    for index in range(width):
        slots[index].text_size = 0
    for row in range(count):
        for index in range(width):
            if not fill_cell(slots[index], &pairs, row, holds_gil):
                return False
    return pairs.start == pairs.end
