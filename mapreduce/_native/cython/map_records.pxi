# Builds the records that a map receives: lists of a column's cells, dicts made from those lists, and lines of text.

def cells_of(array):
    """Return the cells of a NumPy or Arrow array as a list of Python objects."""
    cdef Column column = Column(columns.layout_of(array))
    cdef Py_ssize_t row
    cdef TextCache cache
    cdef list texts
    if column.kind == OBJECTS:
        return column.detail
    if column.kind == CODES and column.part(0).kind == TEXTS and column.part(0).count <= column.count:
        texts = [column.part(0).item(row) for row in range(column.part(0).count)]
        return [texts[column.integer(row)] if column.is_present(row) else None for row in range(column.count)]
    if column.kind == REALS and column.validity.buf == NULL:
        return [column.real(row) for row in range(column.count)]
    if column.kind != TEXTS:
        return [column.item(row) for row in range(column.count)]
    cache = TextCache()
    return [cache.text(column.span(row)) if column.is_present(row) else None for row in range(column.count)]


cdef enum:
    TEXT_CACHE_SLOTS = 512


@cython.final
cdef class TextCache:
    """Reuses the str objects for texts of up to seven bytes while one list is being filled.

    Short texts repeat down a column, and finding one again costs less than making it.
    """

    cdef PyObject* texts[TEXT_CACHE_SLOTS]  # borrowed from the list that is being filled
    cdef uint64_t words[TEXT_CACHE_SLOTS]  # each text's bytes, with its length plus one in the top byte

    cdef inline object text(self, Span text):
        if length(text) > 7:
            return to_str(text)
        cdef uint64_t word = short_word(text) | <uint64_t>(length(text) + 1) << 56
        cdef size_t slot = word * 0x9E3779B97F4A7C15ULL >> 55
        if self.words[slot] == word:
            return <object>self.texts[slot]
        string = to_str(text)
        self.words[slot] = word
        self.texts[slot] = <PyObject*>string
        return string


def dicts_of(names, list lists not None, Py_ssize_t count):
    """Return `count` rows as dicts, given the column names and a list of cells for each name."""
    # The string constants in a map's code are interned too, so its look-ups succeed by identity.
    cdef tuple keys = tuple([intern(name) if type(name) is str else name for name in names])
    cdef dict template = dict.fromkeys(keys), record
    cdef Py_ssize_t row, index
    cdef list rows = []
    if len(lists) != len(keys) or any([type(cells) is not list or len(cells) != count for cells in lists]):
        raise ValueError("each name needs a list of that length")
    for row in range(count):
        record = template.copy() if len(keys) > 5 else {}  # an empty dict has to grow after five keys
        for index in range(len(keys)):
            PyDict_SetItem(
                record,
                <object>PyTuple_GET_ITEM(keys, index),
                <object>PyList_GET_ITEM(<object>PyList_GET_ITEM(lists, index), row),
            )
        rows.append(record)
    return rows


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
