# A key on its way into a table: encoded and hashed, with its slot being fetched.

# Only tables use it, so that no input can be made to collide there.
cdef uint64_t table_seed = int.from_bytes(os.urandom(8), "little")


cdef inline void hash_short_key(Table* table, Staged* pair, uint32_t size) noexcept:
    pair.key_size, pair.form_size = size, 0
    pair.hash = finish_hash(hash_head(pair.head, table_seed), size)
    prefetch(home_slot(table, pair.hash))


cdef inline bint stage_short_key(Table* table, Staged* pair, key) noexcept:
    """A short word or an int, which needs no room but its head."""
    cdef int64_t number
    if type(key) is str and PyUnicode_IS_COMPACT_ASCII(key) and PyUnicode_GET_LENGTH(key) < HEAD:
        load_short_text(key, PyUnicode_GET_LENGTH(key), KEY_STR, pair.head)
        hash_short_key(table, pair, PyUnicode_GET_LENGTH(key) + 1)
    elif type(key) is int and read_int64(key, &number):
        hash_short_key(table, pair, key_of_int(number, pair.head))
    else:
        return False
    return True


cdef inline bint lacks_form(Table* table, Staged* pair, Bytes* out, int flags) noexcept:
    """Hashes the key that `out` ends with. Only its first form is kept, and no spill comes before the insert."""
    pair.key_size, pair.form_size = out.size - pair.key_at, 0
    load_head(out.data + pair.key_at, pair.key_size, pair.head)
    pair.hash = finish_hash(hash_bytes(out.data + pair.key_at, pair.key_size, table_seed), pair.key_size)
    prefetch(home_slot(table, pair.hash))
    return flags & NEEDS_FORM and not find_slot(table, pair, out.data)[0]


cdef int stage_form(Staged* pair, Bytes* out, key, int flags, Codec codec) except -1:
    codec.put_value(out, key_types.without_numpy(key) if flags & HAS_NUMPY else key)
    pair.form_size = out.size - pair.key_at - pair.key_size
    return 0


cdef inline int stage_key(Table* table, Staged* pair, Bytes* out, key, Codec codec) except -1:
    if stage_short_key(table, pair, key):
        return 0
    pair.key_at = out.size
    cdef int flags = put_key(out, key, codec.table, 0)
    return stage_form(pair, out, key, flags, codec) if lacks_form(table, pair, out, flags) else 0


cdef inline int stage_cell(Table* table, Staged* pair, Bytes* out, Column keys, Py_ssize_t row, Codec codec) except -1:
    if keys.kind == SIGNED and keys.is_present(row):
        hash_short_key(table, pair, key_of_int(keys.integer(row), pair.head))
        return 0
    if keys.kind == OBJECTS:
        return stage_key(table, pair, out, keys.item(row), codec)
    pair.key_at = out.size
    cdef int flags = keys.put_key(out, row, codec, 0)
    return stage_form(pair, out, keys.item(row), flags, codec) if lacks_form(table, pair, out, flags) else 0
