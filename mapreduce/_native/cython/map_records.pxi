# Builds the records that a map receives: rows made from columns, and lines of text.

cdef extern from "dict_values.h":
    int replace_dict_value(object, Py_ssize_t, Py_ssize_t, PyObject*, object) except -1


def cells_of(array):
    """Return the cells of a NumPy or Arrow array as a list of Python objects."""
    return list_of_cells(Column(columns.layout_of(array)))


def types_of(list cells not None):
    cdef set types = set()
    last_type = None
    for cell in cells:
        if type(cell) is not last_type:
            last_type = type(cell)
            types.add(last_type)
    return types


cdef list list_of_cells(Column column):
    if column.kind == OBJECTS:
        return column.detail
    make_dictionary_once(column)
    return column.items(0, column.count)


cdef int make_dictionary_once(Column column) except -1:
    """Turn the strings that a column's codes refer to into Python objects, which its cells then share."""
    if column.kind == CODES and column.part(0).kind in (TEXTS, BINARIES):
        strings = list_of_cells(column.part(0))
        column.parts = (Column(columns.ColumnLayout(OBJECTS, len(strings), strings)),)
    return 0


def rows_of(names, cells_by_column, Py_ssize_t count):
    """Return a sequence of `count` dicts, given the column names and a list or an Arrow array for each name."""
    return Rows(names, cells_by_column, count)


@cython.final
cdef class Rows:
    """A sequence of dicts that makes each one when it is asked for.

    A map is done with most rows before it gets the next, so their memory is used again while it is in the CPU's cache.
    A cell that might have no Python value is made at the start, so that the error is the reader's.
    """

    cdef tuple names
    cdef tuple sources  # for each name, a list or a Column
    cdef dict template
    cdef Py_ssize_t count

    def __cinit__(self, names, cells_by_column, Py_ssize_t count):
        cdef Column column
        # The string constants in a map's code are interned too, so its look-ups succeed by identity.
        self.names = tuple([intern(name) if type(name) is str else name for name in names])
        self.template = dict.fromkeys(self.names)
        self.count = count
        sources = []
        for cells in cells_by_column:
            if len(cells) != count:
                raise ValueError("each name needs a column of that length")
            if type(cells) is not list:
                column = Column(columns.layout_of(cells))
                make_dictionary_once(column)
                cells = list_of_cells(column) if column.kind == OBJECTS or column.may_fail() else column
            sources.append(cells)
        self.sources = tuple(sources)
        if len(self.sources) != len(self.names):
            raise ValueError("each name needs a column of that length")

    def __len__(self):
        return self.count

    def __getitem__(self, index):
        cdef Py_ssize_t row
        rows = range(self.count)[index]
        if type(rows) is int:
            return self.new_row(rows)
        return [self.new_row(row) for row in rows]

    def __iter__(self):
        return RowIterator(self)

    cdef inline object cell(self, Py_ssize_t index, Py_ssize_t row):
        cdef PyObject* source = PyTuple_GET_ITEM(self.sources, index)
        if type(<object>source) is not list:
            return (<Column>source).item(row)
        if row >= PyList_GET_SIZE(<object>source):
            raise IndexError("a column's list has become shorter")
        return <object>PyList_GET_ITEM(<object>source, row)

    cdef dict new_row(self, Py_ssize_t row):
        cdef Py_ssize_t index, width = PyTuple_GET_SIZE(self.names)
        cdef dict record = self.template.copy() if width > 5 else {}  # an empty dict has to grow after five keys
        for index in range(width):
            PyDict_SetItem(record, <object>PyTuple_GET_ITEM(self.names, index), self.cell(index, row))
        return record

    cdef inline bint refill(self, record, Py_ssize_t row) except -1:
        """Put a row's cells into an earlier row's dict and return True, unless its keys have been changed since."""
        cdef Py_ssize_t index, width = PyTuple_GET_SIZE(self.names)
        for index in range(width):
            if not replace_dict_value(record, width, index, PyTuple_GET_ITEM(self.names, index), self.cell(index, row)):
                return False
        return width == len(<dict>record)


@cython.final
cdef class RowIterator:
    """Iterates over `Rows`. As `zip` does with its tuples, it fills a dict again once nothing else refers to it."""

    cdef Rows rows
    cdef Py_ssize_t next_row
    cdef object last, before_last  # a loop's variable still holds the last row while it asks for the next

    def __cinit__(self, Rows rows not None):
        self.rows = rows

    def __iter__(self):
        return self

    def __length_hint__(self):
        return self.rows.count - self.next_row

    def __next__(self):
        cdef Py_ssize_t row = self.next_row
        if row >= self.rows.count:
            raise StopIteration
        self.next_row += 1
        record = self.before_last
        self.before_last = self.last
        if record is None or reference_count(record) > 1 or not self.rows.refill(record, row):
            record = self.rows.new_row(row)
        self.last = record
        return record


cdef inline Span take_line(Span* rest) noexcept:
    """Consume one line, and return it without its line feed."""
    cdef Span line
    line.start = rest.start
    line.end = <uint8_t*>memchr(rest.start, c"\n", length(rest[0]))
    if line.end == NULL:
        line.end = rest.end
        rest.start = rest.end
    else:
        rest.start = line.end + 1
    return line


def lines_of(str text not None):
    """Split text at line feeds. A final line feed does not start another line."""
    cdef Span rest = span_of(<uint8_t*>PyUnicode_DATA(text), PyUnicode_GET_LENGTH(text)), line
    cdef list lines = []
    if PyUnicode_KIND(text) != 1:
        lines = text.split("\n")
        if lines[len(lines) - 1]:
            return lines
        return lines[: len(lines) - 1]
    while length(rest):
        line = take_line(&rest)
        if length(line) < 2 or not is_ascii(line):
            lines.append(PyUnicode_FromKindAndData(1, line.start, length(line)))
            continue
        string = PyUnicode_New(length(line), 127)
        copy_exactly(<uint8_t*>PyUnicode_DATA(string), line.start, length(line))
        lines.append(string)
    return lines


def lines_of_bytes(bytes data not None):
    """Split bytes at line feeds. A final line feed does not start another line."""
    cdef Span rest = span_of(<uint8_t*>PyBytes_AS_STRING(data), len(data))
    cdef Span line
    cdef list lines = []
    while length(rest):
        line = take_line(&rest)
        lines.append(to_bytes(line.start, length(line)))
    return lines


def count_line_feeds(bytes data not None):
    cdef const uint8_t* at = <uint8_t*>PyBytes_AS_STRING(data)
    cdef const uint8_t* end = at + len(data)
    cdef Py_ssize_t total = 0
    cdef size_t i
    cdef uint8_t subtotal
    while end - at >= 192:  # a subtotal that fits in a byte lets the compiler count many bytes at once
        subtotal = 0
        for i in range(192):
            subtotal += at[i] == c"\n"
        total += subtotal
        at += 192
    for i in range(<size_t>(end - at)):
        total += at[i] == c"\n"
    return total
