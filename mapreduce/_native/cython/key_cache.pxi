# The cache by which an `AggregatingBuffer` finds the states of a short key without encoding it.
#
# A short str, an int or a small tuple is loaded straight from its Python object into four words that identify it. Their
# hash picks one slot of the cache, with no probing, and so with no branch that depends on the key. A slot is valid only
# if it has the same words and was filled since the last spill.

cdef enum:
    KEY_CACHE_BITS = 13

# One slot of the cache: a key, the offset of its states, and the generation in which that offset is valid.
cdef struct CachedKey:
    uint64_t words[4]
    uint32_t offset, generation

# A pair with a float value that waits in the stage while its cache slot is prefetched. It owns its key.
cdef struct PendingFloat:
    uint64_t words[4]
    double real
    PyObject* key
    CachedKey* cached


cdef inline bint load_key_words(key, uint64_t* words) noexcept:
    """Load an int, or a tuple of up to four short strs and ints, into `words`. Return whether the key is one.

    Each item of a tuple takes one word. The low byte of a word marks its type, and is above 31, so it cannot be
    mistaken for the length that `load_text_words` puts there for a str.
    """
    cdef Py_ssize_t index, size
    cdef int64_t number
    cdef PyObject* item
    cdef uint64_t head[2]
    words[0] = words[1] = words[2] = words[3] = 0
    if type(key) is int and read_int64(key, &number):
        words[0] = 0x60
        words[1] = number
        return True
    if type(key) is not tuple or not 0 < PyTuple_GET_SIZE(key) <= 4:
        return False
    for index in range(PyTuple_GET_SIZE(key)):
        item = PyTuple_GET_ITEM(key, index)
        if (
            type(<object>item) is str
            and PyUnicode_IS_COMPACT_ASCII(<object>item)
            and PyUnicode_GET_LENGTH(<object>item) < 8
        ):
            size = PyUnicode_GET_LENGTH(<object>item)
            load_short_text(<object>item, size, 0x40 + size, head)
            words[index] = head[0]
        elif type(<object>item) is int and read_int64(<object>item, &number) and 0 <= number < 1LL << 56:
            words[index] = <uint64_t>number << 8 | 0x50
        else:
            return False
    return True


cdef inline size_t cache_slot_of(uint64_t* words) noexcept:
    cdef uint64_t mixed = words[0] + words[3] * 0x9E3779B97F4A7C15ULL
    mixed += (words[2] ^ words[1] * 3) * 0xD6E8FEB86659FD93ULL
    return (mixed ^ mixed >> 32) * 0xA3B195354A39B70DULL >> (64 - KEY_CACHE_BITS)


cdef inline bint words_differ(uint64_t* a, uint64_t* b) noexcept:
    return (a[0] ^ b[0] | a[1] ^ b[1] | a[2] ^ b[2] | a[3] ^ b[3]) != 0
