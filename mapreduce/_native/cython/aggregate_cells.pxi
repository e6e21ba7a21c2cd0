# Extracts the items of aggregates from the columns that `emit_many` is given, with no Python object for most cells.

cdef Column column_of_field(Column values, field):
    """Return the column that has a field of each value, or None if the values must be made whole to find it."""
    if field is None:
        return values
    if values.kind == TUPLES and type(field) is int and 0 <= field < len(values.parts):
        return values.part(field)
    if values.kind == DICTS and field in values.detail:
        return values.part(values.detail.index(field))
    return None


@cython.final
cdef class CellReader:
    """Makes one aggregate's items from the rows of a column of values."""

    cdef ItemReader reader
    cdef int index
    cdef AggregateSpec* spec
    cdef Column values
    cdef Column cells  # the aggregate's field, or None
    cdef Column ranks  # what top ranks by, or None; for other aggregates, the same as `cells`
    cdef bint reads_in_bulk  # its items are numbers that `read_rows` copies, and otherwise `read_row` makes each

    def __init__(self, ItemReader reader not None, int index, Column values not None):
        self.reader = reader
        self.index = index
        self.spec = reader.specs + index
        self.values = values
        self.cells = self.ranks = column_of_field(values, reader.fields[index])
        by = reader.rankings[index]
        if by is not None:
            self.ranks = None if callable(by) else column_of_field(values, by)
        self.reads_in_bulk = self.cells is not None and self.has_plain_numbers()

    cdef bint has_plain_numbers(self) noexcept:
        cdef int kind = self.spec.kind
        if kind == COUNT:
            return not self.spec.has_field or self.cells.kind >= SIGNED
        if self.cells.kind == DECIMALS:
            return kind == SUM or kind == VARIANCE
        return self.cells.kind in (SIGNED, REALS) and (kind <= VARIANCE or kind == QUANTILE)

    def lists_large_items(self):
        """Return whether it is a top whose items take longer to encode than a look at their key's state does."""
        return self.spec.kind == TOP and (self.cells is None or self.cells.kind < SIGNED)

    cdef bint takes_all_scalars(self) noexcept:
        """Return whether no row is refused, provided that each cell is a scalar that Python can hold."""
        if self.reads_in_bulk:
            return True
        if self.cells is None or self.ranks is None:
            return False
        if self.spec.kind in (FIRST, LAST, COLLECT):
            return True
        cdef Column compared = self.ranks.part(0) if self.ranks.kind == CODES else self.ranks
        return self.spec.kind in (COUNT, MIN, MAX, TOP, DISTINCT) and compared.kind >= SIGNED

    cdef int read_rows(self, Py_ssize_t first, int count, Item* items) except -1:
        """Make the items of `count` rows. They are as far apart in `items` as there are aggregates."""
        cdef Column cells = self.cells
        cdef int i, places, step = self.reader.count
        if self.spec.kind == COUNT:
            for i in range(count):
                items[i * step].form = INTEGER_ITEM
            if not self.spec.has_field:
                return 0
        elif cells.kind == REALS:
            for i in range(count):
                items[i * step].form = REAL_ITEM
                items[i * step].real = cells.real(first + i)
        elif cells.kind == SIGNED:
            for i in range(count):
                items[i * step].form = INTEGER_ITEM
                items[i * step].integer = cells.integer(first + i)
        else:
            places = -<int>cells.detail
            for i in range(count):
                items[i * step].form = DECIMAL_ITEM
                items[i * step].digits = cells.digits(first + i)
                items[i * step].places = places
        if cells.validity.buf != NULL:
            for i in range(count):
                if not cells.is_present(first + i):
                    items[i * step].form = NO_ITEM
        return 0

    cdef int read_row(self, Py_ssize_t row, Item* item, ItemSpace* space) except -1:
        """Make the item of one row. Raise if the aggregate refuses it."""
        cdef int kind = self.spec.kind
        cdef size_t start = space.encoded.size
        if self.cells is None or self.ranks is None:
            pass
        elif kind == FIRST or kind == LAST or kind == COLLECT or kind == CUSTOM:
            self.put_cell(space.encoded, row)
            return end_encoded_item(item, space, start)
        elif kind == TOP:
            if self.ranks.kind >= SIGNED:
                put_counted(space.encoded, TUPLE, 2)
                self.put_rank(space.encoded, row)
                if is_rejected(self.spec, item, space, start):
                    return 0
                self.put_cell(space.encoded, row)
                return end_encoded_item(item, space, start)
        elif kind == DISTINCT and self.cells.kind >= SIGNED and self.cells.is_present(row):
            self.put_rank(space.encoded, row)
            return end_encoded_item(item, space, start)
        elif self.reader.try_read_field(kind, self.cells.item(row), item, space):
            return 0
        return self.reader.read_item(self.index, self.values.item(row), item, space)

    cdef inline int put_cell(self, Bytes* out, Py_ssize_t row) except -1:
        cdef size_t content = begin_bytes(out)
        self.cells.put_value(out, row, self.reader.codec)
        return end_bytes(out, content)

    cdef inline int put_rank(self, Bytes* out, Py_ssize_t row) except -1:
        cdef size_t content = begin_bytes(out)
        self.ranks.put_key(out, row, self.reader.codec, 0)
        return end_bytes(out, content)
