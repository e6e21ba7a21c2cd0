# Prepares a key for insertion into a hash table: encodes it into a `StagedPair`, hashes it, and prefetches its slot.
#
# A short str or an int fits in the pair's `head`. Any other key is appended to the buffer's staged bytes, and its form
# follows it there if it needs one and the table does not have the key yet.

# The seed is random, so that no input can be crafted to collide in a table. Partitioning does not use it.
cdef uint64_t table_seed = int.from_bytes(os.urandom(8), "little")


cdef inline void hash_short_key(HashTable* table, StagedPair* pair, uint32_t size) noexcept:
    """Hash the key of `size` bytes that is in the pair's head, and prefetch its slot."""
    pair.key_size = size
    pair.form_size = 0
    pair.hash = finish_hash(hash_head(pair.head, table_seed), size)
    prefetch(home_slot(table, pair.hash))


cdef inline bint stage_short_key(HashTable* table, StagedPair* pair, key) noexcept:
    """Stage an ASCII str of up to 15 characters or an int of 64 bits, and return whether the key was one."""
    cdef int64_t number
    if type(key) is str and PyUnicode_IS_COMPACT_ASCII(key) and PyUnicode_GET_LENGTH(key) < HEAD:
        load_short_text(key, PyUnicode_GET_LENGTH(key), KEY_STR, pair.head)
        hash_short_key(table, pair, PyUnicode_GET_LENGTH(key) + 1)
    elif type(key) is int and read_int64(key, &number):
        hash_short_key(table, pair, key_of_int(number, pair.head))
    else:
        return False
    return True


cdef inline void hash_staged_key(HashTable* table, StagedPair* pair, Span key) noexcept:
    """Hash an encoded key that lies within a `Bytes`, and prefetch its slot."""
    pair.key_size = length(key)
    pair.form_size = 0
    load_head(key.start, pair.key_size, pair.head)
    pair.hash = finish_hash(hash_bytes(key.start, pair.key_size, table_seed), pair.key_size)
    prefetch(home_slot(table, pair.hash))


cdef inline bint hash_and_check_form(HashTable* table, StagedPair* pair, Bytes* out, int flags) noexcept:
    """Hash the key that `out` ends with, and return whether its form must be staged too.

    Only a key's first form is kept. A key that is in the table now will still be there when the pair is inserted,
    because no spill comes in between.
    """
    hash_staged_key(table, pair, span_of(out.data + pair.key_at, out.size - pair.key_at))
    return flags & NEEDS_FORM and not find_slot(table, pair, out.data)[0]


cdef int stage_form(StagedPair* pair, Bytes* out, key, int flags, Codec codec) except -1:
    """Append the key's form to `out`, right after the encoded key."""
    if flags & HAS_NUMPY:
        key = key_types.without_numpy(key)
    codec.put_value(out, key)
    pair.form_size = out.size - pair.key_at - pair.key_size
    return 0


cdef inline int stage_key(HashTable* table, StagedPair* pair, Bytes* out, key, Codec codec) except -1:
    """Stage any key that is a Python object."""
    if stage_short_key(table, pair, key):
        return 0
    pair.key_at = out.size
    cdef int flags = put_key(out, key, codec.table, 0)
    if hash_and_check_form(table, pair, out, flags):
        return stage_form(pair, out, key, flags, codec)
    return 0


cdef inline int stage_cell(
    HashTable* table, StagedPair* pair, Bytes* out, Column keys, Py_ssize_t row, Codec codec
) except -1:
    """Stage the key in one row of a column."""
    if keys.kind == SIGNED and keys.is_present(row):
        hash_short_key(table, pair, key_of_int(keys.integer(row), pair.head))
        return 0
    if keys.kind == OBJECTS:
        return stage_key(table, pair, out, keys.item(row), codec)
    pair.key_at = out.size
    cdef int flags = keys.put_key(out, row, codec, 0)
    if hash_and_check_form(table, pair, out, flags):
        return stage_form(pair, out, keys.item(row), flags, codec)
    return 0
