# Records for a map: the cells of a column, dicts of those, and lines.

def cells_of(array):
    cdef Column column = Column(columns.layout_of(array))
    cdef Py_ssize_t row
    cdef Recent recent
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
    recent = Recent()
    return [recent.text(column.span(row)) if column.is_present(row) else None for row in range(column.count)]


cdef enum:
    RECENT = 512


@cython.final
cdef class Recent:
    """Short texts repeat down a column, and finding one again costs less than making it."""

    cdef PyObject* texts[RECENT]  # borrowed from the list that is being filled
    cdef uint64_t words[RECENT]

    cdef inline object text(self, Span text):
        if length(text) > 7:
            return to_str(text)
        cdef uint64_t word = short_word(text) | <uint64_t>(length(text) + 1) << 56
        cdef size_t slot = word * 0x9E3779B97F4A7C15ULL >> 55
        if self.words[slot] == word:
            return <object>self.texts[slot]
        made = to_str(text)
        self.words[slot], self.texts[slot] = word, <PyObject*>made
        return made


def dicts_of(names, list lists not None, Py_ssize_t count):
    cdef tuple keys = tuple([intern(name) if type(name) is str else name for name in names])  # as map's constants are
    cdef dict template = dict.fromkeys(keys), made
    cdef Py_ssize_t row, at
    cdef list rows = []
    if len(lists) != len(keys) or any([type(cells) is not list or len(cells) != count for cells in lists]):
        raise ValueError("each name needs a list of that length")
    for row in range(count):
        made = template.copy() if len(keys) > 5 else {}  # which would have to grow
        for at in range(len(keys)):
            PyDict_SetItem(made, <object>PyTuple_GET_ITEM(keys, at), <object>PyList_GET_ITEM(<object>PyList_GET_ITEM(lists, at), row))
        rows.append(made)
    return rows


cdef inline Span take_line(Span* rest) noexcept:
    cdef Span line
    line.start, line.end = rest.start, <uint8_t*>memchr(rest.start, c"\n", length(rest[0]))
    rest.start = rest.end if line.end == NULL else line.end + 1
    line.end = rest.end if line.end == NULL else line.end
    return line


def lines_of(str text not None):
    cdef Span rest = span_of(<uint8_t*>PyUnicode_DATA(text), PyUnicode_GET_LENGTH(text)), line
    cdef list lines = []
    if PyUnicode_KIND(text) != 1:
        lines = text.split("\n")
        return lines if lines[len(lines) - 1] else lines[: len(lines) - 1]
    while length(rest):
        line = take_line(&rest)
        if length(line) < 2 or not is_ascii(line):
            lines.append(PyUnicode_FromKindAndData(1, line.start, length(line)))
            continue
        made = PyUnicode_New(length(line), 127)
        copy_exactly(<uint8_t*>PyUnicode_DATA(made), line.start, length(line))
        lines.append(made)
    return lines


def lines_of_bytes(bytes data not None):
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
    cdef uint8_t some
    while end - at >= 192:  # sums that fit a byte, which the compiler makes many at once
        some = 0
        for i in range(192):
            some += at[i] == c"\n"
        total, at = total + some, at + 192
    for i in range(<size_t>(end - at)):
        total += at[i] == c"\n"
    return total
