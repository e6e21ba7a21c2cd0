# A short key as four words, by which a folder finds its states again.

cdef enum:
    SHORTCUT_BITS = 13

# From a key as Python holds it to its states, with nothing to encode and no branch that depends on the key.
cdef struct Shortcut:
    uint64_t words[4]
    uint32_t offset, spills

cdef struct Waiting:
    uint64_t words[4]
    double real
    PyObject* key
    Shortcut* known


cdef inline bint load_codes(key, uint64_t* words) noexcept:
    """An int, or a tuple of up to four short texts and ints: a word each, whose low byte is no text's length."""
    cdef Py_ssize_t at, size
    cdef int64_t number
    cdef PyObject* item
    cdef uint64_t head[2]
    words[0] = words[1] = words[2] = words[3] = 0
    if type(key) is int and read_int64(key, &number):
        words[0], words[1] = 0x60, number
        return True
    if type(key) is not tuple or not 0 < PyTuple_GET_SIZE(key) <= 4:
        return False
    for at in range(PyTuple_GET_SIZE(key)):
        item = PyTuple_GET_ITEM(key, at)
        if type(<object>item) is str and PyUnicode_IS_COMPACT_ASCII(<object>item) and PyUnicode_GET_LENGTH(<object>item) < 8:
            size = PyUnicode_GET_LENGTH(<object>item)
            load_short_text(<object>item, size, 0x40 + size, head)
            words[at] = head[0]
        elif type(<object>item) is int and read_int64(<object>item, &number) and 0 <= number < 1LL << 56:
            words[at] = <uint64_t>number << 8 | 0x50
        else:
            return False
    return True


cdef inline bint differ(uint64_t* a, uint64_t* b) noexcept:
    return (a[0] ^ b[0] | a[1] ^ b[1] | a[2] ^ b[2] | a[3] ^ b[3]) != 0
