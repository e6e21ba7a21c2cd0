# Recognises and copies the cells that a table's column takes as they are. `_types/plain_cells.py` describes them.

cdef enum:  # one bit for each kind of scalar, in the order of CELL_KINDS
    NONE_CELL = 1
    BOOL_CELL = 2
    INT_CELL = 4
    FLOAT_CELL = 8
    STR_CELL = 16
    BYTES_CELL = 32
    DATE_CELL = 64
    DATETIME_CELL = 128
    UTC_CELL = 256
    TIME_CELL = 512
    TIMEDELTA_CELL = 1024
    DECIMAL_CELL = 2048
    UUID_CELL = 4096
    OTHER_CELL = 8192

CELL_KINDS = (
    "null", "bool", "int", "float", "str", "bytes", "date", "datetime", "aware datetime", "time", "timedelta",
    "Decimal", "UUID",
)

cdef object NO_COPY = object()
cdef enum:
    CELL_BYTES = 8  # what a cell counts for in the size of a batch, besides its text


cdef inline int cell_kind(cell) except -1:
    """Return the bit for a cell's exact type. No Python code runs, so a type must have been registered."""
    if type(cell) is str:
        return STR_CELL
    if type(cell) is int:
        return INT_CELL
    if type(cell) is float:
        return FLOAT_CELL
    if cell is None:
        return NONE_CELL
    if type(cell) is bool:
        return BOOL_CELL
    if type(cell) is bytes:
        return BYTES_CELL
    if type(cell) is list or type(cell) is dict or type(cell) is tuple:
        return OTHER_CELL
    return registered_cell_kind(cell, scalar_tag(cell))


cdef inline int registered_cell_kind(cell, int tag) noexcept:
    if tag == DATE:
        return DATE_CELL
    if tag == DECIMAL:
        return DECIMAL_CELL
    if tag == DATETIME and PyDateTime_DATE_GET_TZINFO(cell) == <PyObject*>None:
        return DATETIME_CELL
    if tag == DATETIME and PyDateTime_DATE_GET_TZINFO(cell) == PyDateTime_TimeZone_UTC:
        return UTC_CELL
    if tag == TIME and PyDateTime_TIME_GET_TZINFO(cell) == <PyObject*>None:
        return TIME_CELL
    if tag == TIMEDELTA:
        return TIMEDELTA_CELL
    if tag == UUID:
        return UUID_CELL
    return OTHER_CELL


cdef inline bint has_surrogates(text) noexcept:
    """Return whether a str has half a surrogate pair, which UTF-8 cannot hold."""
    cdef Py_ssize_t index
    cdef uint8_t has_one = False
    cdef const void* data = PyUnicode_DATA(text)
    if PyUnicode_KIND(text) == 2:
        for index in range(PyUnicode_GET_LENGTH(text)):
            has_one |= (<const unsigned short*>data)[index] >> 11 == 0x1B
    elif PyUnicode_KIND(text) == 4:
        for index in range(PyUnicode_GET_LENGTH(text)):
            has_one |= (<const uint32_t*>data)[index] >> 11 == 0x1B
    return has_one


@cython.final
cdef class CellCopier:
    """Copies the cells that a `PlainCells` describes."""

    cdef int kinds
    cdef int64_t lowest, highest, places, whole_digits
    cdef CellCopier item
    cdef bint nests, converts_zones

    def __init__(self, plain):
        self.kinds = sum([1 << bit for bit, name in enumerate(CELL_KINDS) if name in plain.kinds])
        self.lowest = plain.ints.start
        self.highest = plain.ints.stop - 1
        self.places = plain.places
        self.whole_digits = plain.whole_digits
        self.nests = plain.nests
        self.converts_zones = plain.converts_zones
        if plain.item is not None:
            self.item = CellCopier(plain.item)

    def accepts(self, cell):
        """Return whether a cell is plain, and a scalar."""
        cdef size_t size = 0
        return self.copy(cell, &size, MAX_VALUE_DEPTH) is cell

    cdef inline bint takes_scalar(self, cell, size_t* size) except -1:
        """Return whether a cell is a plain scalar. Add the length of any text to `size`."""
        cdef int kind = cell_kind(cell)
        cdef int64_t number
        cdef DecimalObject* internals
        if not kind & self.kinds:
            return False
        if kind == STR_CELL:
            size[0] += PyUnicode_GET_LENGTH(cell)
            return not has_surrogates(cell)
        if kind == INT_CELL:
            return read_int64(cell, &number) and self.lowest <= number <= self.highest
        if kind == BYTES_CELL:
            size[0] += PyBytes_GET_SIZE(cell)
        elif kind == DECIMAL_CELL:
            internals = small_decimal(cell)
            return (
                internals != NULL
                and -self.places <= internals.exponent <= 0
                and internals.digits + internals.exponent <= self.whole_digits
            )
        return True

    cdef inline object copy(self, cell, size_t* size, int depth):
        """Return a copy of a plain cell, and add about its bytes to `size`. Return NO_COPY for any other cell."""
        size[0] += CELL_BYTES
        if self.takes_scalar(cell, size):
            return cell
        return self.copy_other(cell, size, depth)

    cdef object copy_other(self, cell, size_t* size, int depth):
        cdef bint is_map = type(cell) is MapEntries
        if type(cell) is not list and type(cell) is not dict and type(cell) is not tuple and not is_map:
            return self.copy_other_scalar(cell, size)
        if depth >= MAX_VALUE_DEPTH:
            return NO_COPY
        if type(cell) is list and self.item is not None:
            return self.item.copy_items(cell, size, depth + 1)
        if not self.nests:
            return NO_COPY
        if type(cell) is dict:
            return self.copy_entries(cell, size, depth + 1)
        items = self.copy_items(cell, size, depth + 1)
        if type(cell) is list or items is NO_COPY:
            return items
        return MapEntries(items) if is_map else tuple(items)

    cdef object copy_other_scalar(self, cell, size_t* size):
        """Take the first value of a type that is not registered yet, a wide NumPy scalar, or an aware datetime."""
        cdef int tag = scalar_tag(cell) or register_scalar_once(type(cell))
        if tag & 0xFF == NUMPY and tag >> 8 in (c"d", c"l", c"?"):
            cell = numpy_item(cell, tag)
        elif tag == DATETIME and self.converts_zones and cell.utcoffset() is not None:
            cell = cell.astimezone(<object>PyDateTime_TimeZone_UTC)
        if tag and self.takes_scalar(cell, size):
            return cell
        return NO_COPY

    cdef object copy_items(self, items, size_t* size, int depth):
        cdef list copies = []
        for item in items:
            copied = self.copy(item, size, depth)
            if copied is NO_COPY:
                return NO_COPY
            copies.append(copied)
        return copies

    cdef object copy_entries(self, dict entries, size_t* size, int depth):
        cdef dict copies = entries.copy()
        for name, item in entries.items():
            if not self.takes_scalar(name, size):
                return NO_COPY
            copied = self.copy(item, size, depth)
            if copied is NO_COPY:
                return NO_COPY
            if copied is not item:
                copies[name] = copied
        return copies
