# Makes the keys that sort by several values, or at random. `fallback/sort_keys.py` describes them.


cdef inline int end_sort_part(Bytes* out, size_t start, bint is_descending) except -1:
    """Turn the nested key that begins at `start` into one part of a sort key."""
    cdef size_t at
    if out.data[start] == KEY_NONE:
        out.data[start] = 0xFF
        return 0
    put_byte(out, KEY_END)
    if is_descending:
        for at in range(start, out.size):
            out.data[at] ^= 0xFF
    return 0


def sort_key(tuple values not None, tuple descending not None, Codec codec not None):
    cdef Bytes out = Bytes(NULL, 0, 0, 0)
    cdef Py_ssize_t index
    cdef size_t start
    try:
        for index in range(len(values)):
            start = out.size
            put_key(&out, values[index], codec.table, 1)
            end_sort_part(&out, start, descending[index])
        return to_bytes(out.data, out.size)
    finally:
        release(&out)


def sort_keys_of_columns(cells_by_column, tuple descending not None, Py_ssize_t count, Codec codec not None):
    cdef list parts = [Column(columns.layout_of(cells)) for cells in cells_by_column], keys = []
    cdef Bytes out = Bytes(NULL, 0, 0, 0)
    cdef Column part
    cdef Py_ssize_t row, index
    cdef size_t start
    for part in parts:
        if part.count != count:
            raise ValueError("each key needs a column of that length")
    try:
        for row in range(count):
            out.size = 0
            for index in range(len(parts)):
                start = out.size
                (<Column>PyList_GET_ITEM(parts, index)).put_key(&out, row, codec, 1)
                end_sort_part(&out, start, descending[index])
            keys.append(to_bytes(out.data, out.size))
        return keys
    finally:
        release(&out)


def random_key(uint64_t state, uint64_t index):
    cdef uint64_t word = state + index * 0x9E3779B97F4A7C15ULL
    word = (word ^ word >> 30) * 0xBF58476D1CE4E5B9ULL
    word = (word ^ word >> 27) * 0x94D049BB133111EBULL
    return <int64_t>((word ^ word >> 31) - (1ULL << 63))
