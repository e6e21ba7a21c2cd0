# Renders columns as lines of CSV. `fallback/tables.py` defines the result.
#
# Only cells whose text is certain to be what `render` would give are written here, so the output does not depend on
# which path wrote it.

def csv_lines(cell_columns, Py_ssize_t count, bytes delimiter not None, render):
    cdef uint8_t separator = delimiter[0]
    cdef list readers = [column_of(cells) for cells in cell_columns]
    cdef bytes lengths = zeroed_bytes(4 * count)
    cdef Py_ssize_t row, index
    cdef size_t start
    if any([(<Column>reader).count != count for reader in readers]):
        raise ValueError("each column needs a cell for each row")
    cdef Bytes out = Bytes(NULL, 0, 0, 0)
    swap_and_clear(&out, &spare_batch_text)
    try:
        for row in range(count):
            start = out.size
            for index in range(len(readers)):
                if index:
                    put_byte(&out, separator)
                put_csv_column_cell(&out, <Column>PyList_GET_ITEM(readers, index), row, separator, render)
            put_byte(&out, c"\n")
            if (out.size - start) >> 32:
                raise key_types.too_large("value")
            store32(PyBytes_AS_STRING(lengths) + 4 * row, out.size - start)
        return to_bytes(out.data, out.size), lengths
    finally:
        keep_or_release(&out, &spare_batch_text)


cdef Column column_of(cells):
    """Return a reader of an array, or of a list, which it does not copy."""
    if type(cells) is list:
        return Column(columns.ColumnLayout(OBJECTS, len(cells), cells))
    return Column(columns.layout_of(cells))


cdef inline int put_csv_column_cell(Bytes* out, Column column, Py_ssize_t row, uint8_t separator, render) except -1:
    cdef int parts[3]
    if column.kind == OBJECTS:
        if type(column.detail) is list and row < PyList_GET_SIZE(column.detail):
            return put_csv_cell(out, <object>PyList_GET_ITEM(column.detail, row), separator, render)
        return put_csv_cell(out, column.item(row), separator, render)
    if not column.is_present(row):
        return 0
    if column.kind == TEXTS:
        return put_csv_text(out, column.span(row), separator)
    if column.kind == SIGNED:
        return put_int_text(out, column.integer(row))
    if column.kind == REALS:
        return put_float_text(out, column.real(row))
    if column.kind == DAYS:
        split_ordinal(column.integer(row) + EPOCH_ORDINAL, parts)
        return put_date_text(out, parts[0], parts[1], parts[2])
    return put_csv_cell(out, column.item(row), separator, render)


cdef inline int put_csv_cell(Bytes* out, cell, uint8_t separator, render) except -1:
    cdef int kind = cell_kind(cell)
    cdef int64_t number
    cdef Span text
    cdef const uint8_t* packed
    if kind == STR_CELL and not has_surrogates(cell):
        owner = utf8_of(cell, &text)
        return put_csv_text(out, text, separator)
    if kind == INT_CELL and read_int64(cell, &number):
        return put_int_text(out, number)
    if kind == FLOAT_CELL:
        return put_float_text(out, PyFloat_AS_DOUBLE(cell))
    if kind == NONE_CELL:
        return 0
    if kind == BOOL_CELL:
        return put(out, b"true", 4) if cell is True else put(out, b"false", 5)
    if kind == DATE_CELL:
        packed = date_bytes(cell)
        return put_date_text(out, packed[0] << 8 | packed[1], packed[2], packed[3])
    if kind == DATETIME_CELL or kind == UTC_CELL:
        return put_datetime_text(out, datetime_bytes(cell), kind == UTC_CELL)
    if kind == DECIMAL_CELL and put_decimal_text(out, small_decimal(cell)):
        return 0
    if kind == OTHER_CELL and not scalar_tag(cell):
        register_scalar_once(type(cell))
    owner = cell if kind == BYTES_CELL else render(cell)
    text = span_of_bytes(<bytes?>owner)
    return put(out, text.start, length(text))


cdef inline bint is_white_space(uint8_t byte) noexcept:
    return byte == c" " or c"\t" <= byte <= c"\r"


cdef inline int put_csv_text(Bytes* out, Span text, uint8_t separator) except -1:
    """Append text. Quote it if it is empty, has white space at either end, or has a separator, quote or line end."""
    cdef size_t index, size = length(text)
    cdef uint8_t byte
    cdef uint8_t needs_quotes = not size or is_white_space(text.start[0]) or is_white_space(text.start[size - 1])
    cdef uint8_t* to = reserve(out, size)
    for index in range(size):
        byte = text.start[index]
        to[index] = byte
        needs_quotes |= (byte == separator) | (byte == c'"') | (byte == c"\n") | (byte == c"\r")
    if not needs_quotes:
        out.size += size
        return 0
    cdef const uint8_t* quote
    put_byte(out, c'"')
    while length(text):
        quote = <const uint8_t*>memchr(text.start, c'"', length(text))
        if quote == NULL:
            break
        put(out, text.start, quote + 1 - text.start)
        put_byte(out, c'"')
        text.start = quote + 1
    put(out, text.start, length(text))
    return put_byte(out, c'"')
