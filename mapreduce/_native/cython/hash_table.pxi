# The hash table in which a buffer groups values by their encoded keys.
#
# `index` is an open-addressing table with linear probing, which is kept at most half full. A slot is zero, or holds a
# key's hash in its high half and the entry's number plus one in its low half. Entries are dense and in order of
# arrival, so the common keys lie together and stay in the processor's cache.
#
# An entry holds a key of up to 16 bytes itself. It also holds the key's values for as long as they are one small value
# repeated, or fold into an integer. After that they go to `log`, in order of arrival, and are brought together only at
# the spill. For example:
#
#   emit("a", 1)     the entry is REPEATED: the value 1, once
#   emit("a", 1)     it is still REPEATED: the value 1, twice
#   emit("a", "x")   it becomes MANY: the repeat and then "x" are appended to the log

cdef enum:
    # The states of an entry, which say where its values are.
    REPEATED  # in the entry: one value of up to four bytes, and a count
    FOLDED  # in the entry: the sum, minimum or maximum of integers
    SINGLE  # one value, in the log
    MANY  # several values, scattered through the log

cdef enum:
    NO_FOLD, FOLD_SUM, FOLD_MIN, FOLD_MAX

cdef enum:
    HEAD = 16  # the bytes of a key that an entry holds itself
    SIZE_MASK = 0x1FFFFFFF
    HAS_FORM = 0x20000000
    STATE_SHIFT = 30
    LOG_HEADER = 8  # the entry's number and the value's size
    STAGE_PAIRS = 32  # how many pairs wait in a buffer's stage before they are inserted together

# One distinct key, and its values or their location.
cdef struct Entry:
    uint64_t head[2]
    uint32_t packed  # the key's size, HAS_FORM and the state
    uint32_t key_at  # in `keys`, for a key that is long or has a form
    # REPEATED: the encoded value and a count. FOLDED: both are one int64.
    # SINGLE: an offset in the log and a size. MANY: no offset until the spill, and the total size.
    uint32_t first
    uint32_t second

# An encoded pair that is waiting to be inserted.
cdef struct StagedPair:
    uint64_t head[2]
    uint8_t small[16]  # the encoded value, if `is_small`: a number, a bool or None
    uint32_t hash, key_size, form_size, value_size
    uint32_t key_at, value_at  # in the stage's bytes; the form follows the key
    bint is_small

# The table. `keys` holds the keys that are long or have a form, each followed by any form with its size.
cdef struct HashTable:
    Bytes index, entries, keys, log
    uint32_t count  # of entries
    uint32_t shift, mask  # `hash >> shift` is a key's first slot, and `mask` is the number of slots minus one
    size_t ungrouped  # bytes of the MANY entries' values, which the spill will copy
    int fold  # NO_FOLD, or how integer values are folded


cdef inline uint32_t state_of(Entry* entry) noexcept:
    return entry.packed >> STATE_SHIFT


cdef inline void set_state(Entry* entry, uint32_t state) noexcept:
    entry.packed = entry.packed & (SIZE_MASK | HAS_FORM) | state << STATE_SHIFT


cdef inline Entry* entry_at(HashTable* table, size_t number) noexcept:
    return <Entry*>table.entries.data + number


cdef inline Span key_of(HashTable* table, Entry* entry) noexcept:
    cdef size_t size = entry.packed & SIZE_MASK
    if size <= HEAD:
        return span_of(<uint8_t*>entry.head, size)
    return span_of(table.keys.data + entry.key_at, size)


cdef inline Span form_of(HashTable* table, Entry* entry) noexcept:
    """Return the form of an entry's key, which is empty if it has none."""
    if not entry.packed & HAS_FORM:
        return span_of(NULL, 0)
    cdef uint8_t* at = table.keys.data + entry.key_at + (entry.packed & SIZE_MASK)
    return span_of(at + 4, load32(at))


cdef inline size_t memory_used(HashTable* table) noexcept:
    """Return the bytes that the table needs, including those for its spill.

    A key takes an entry, and 32 bytes for the index or else the sort. An index that is about to grow counts more,
    because it exists twice while it grows.
    """
    cdef size_t per_key = 80 if table.count + STAGE_PAIRS > table.mask // 2 else 64
    return table.count * per_key + table.keys.size + table.log.size + table.ungrouped


cdef void release_table(HashTable* table) noexcept:
    release(&table.index)
    release(&table.entries)
    release(&table.keys)
    release(&table.log)
    table.count = table.ungrouped = table.mask = 0


cdef int resize_index(HashTable* table, int bits) except -1:
    """Rebuild the index with 2**bits slots."""
    cdef Bytes larger = Bytes(NULL, 0, 0, 0)
    cdef size_t i, size = <size_t>8 << bits
    cdef uint64_t* old = <uint64_t*>table.index.data
    cdef uint32_t at, mask = (1 << bits) - 1
    if size >= 0x200000 and table.entries.expected >= HUGE_PAGES_FROM:
        larger.expected = max(size, <size_t>HUGE_PAGES_FROM)
    cdef uint64_t* slots = <uint64_t*>reserve(&larger, size)
    memset(slots, 0, size)
    for i in range(table.index.size // 8):
        if old[i]:
            at = old[i] >> (64 - bits)
            while slots[at]:
                at = (at + 1) & mask
            slots[at] = old[i]
    larger.size = size
    release(&table.index)
    table.index = larger
    table.shift = 32 - bits
    table.mask = mask
    return 0


cdef inline uint64_t* home_slot(HashTable* table, uint32_t hash) noexcept:
    """Return the first slot that is probed for a hash."""
    return <uint64_t*>table.index.data + (hash >> table.shift)


cdef inline uint64_t* find_slot(HashTable* table, StagedPair* pair, const uint8_t* staged_bytes) noexcept:
    """Return the slot of the pair's key, or the empty slot where it belongs."""
    cdef uint64_t* slots = <uint64_t*>table.index.data
    cdef uint32_t at = pair.hash >> table.shift
    cdef Entry* entry
    while slots[at]:
        if slots[at] >> 32 == pair.hash:
            entry = entry_at(table, <uint32_t>slots[at] - 1)
            if (
                entry.head[0] == pair.head[0]
                and entry.head[1] == pair.head[1]
                and entry.packed & SIZE_MASK == pair.key_size
                and (
                    pair.key_size <= HEAD
                    or not memcmp(table.keys.data + entry.key_at, staged_bytes + pair.key_at, pair.key_size)
                )
            ):
                break
        at = (at + 1) & table.mask
    return slots + at


cdef inline Entry* new_entry(HashTable* table, const uint64_t* head, uint32_t key_size) except NULL:
    """Append an entry for a key. The caller stores any long key, sets the values and updates the index."""
    cdef Entry* entry = <Entry*>reserve(&table.entries, sizeof(Entry))
    table.entries.size += sizeof(Entry)
    table.count += 1
    entry.head[0] = head[0]
    entry.head[1] = head[1]
    entry.packed = key_size
    entry.key_at = table.keys.size
    return entry


cdef inline int put_form(HashTable* table, Entry* entry, Span form) except -1:
    """Append an entry's form to `keys`, which must end with that entry's key."""
    cdef uint32_t size = length(form)
    entry.packed |= HAS_FORM
    put(&table.keys, &size, 4)
    return put(&table.keys, form.start, size)


cdef inline int log_value(HashTable* table, uint32_t number, const uint8_t* value, uint32_t size) except -1:
    """Append a value of entry `number` to the log. At least 16 bytes must be readable at `value`."""
    cdef uint8_t* to = reserve(&table.log, LOG_HEADER + size)
    store32(to, number)
    store32(to + 4, size)
    if size <= 16:
        memcpy(to + LOG_HEADER, value, 16)
    else:
        memcpy(to + LOG_HEADER, value, size)
    table.log.size += LOG_HEADER + size
    return 0


cdef inline const uint8_t* value_of(StagedPair* pair, const uint8_t* staged_bytes) noexcept:
    if pair.is_small:
        return <const uint8_t*>pair.small
    return staged_bytes + pair.value_at


cdef inline uint32_t token_of(StagedPair* pair) noexcept:
    """Return a small value of up to four bytes as one word, which is how a REPEATED entry stores it."""
    return load32(pair.small) & (0xFFFFFFFFU >> (32 - 8 * pair.value_size))


cdef inline bint int_of(StagedPair* pair, int64_t* number) noexcept:
    """Return whether the pair's value is a small-encoded integer, and if so store it in `number`."""
    if not pair.is_small or pair.small[0] >= NONE:
        return False
    if pair.value_size == 1:
        number[0] = pair.small[0]
    else:
        number[0] = read_int(pair.small + 1, pair.value_size - 1)
    return True


cdef inline Span write_inline_values(Entry* entry, uint8_t* to) noexcept:
    """Encode the values of a REPEATED or FOLDED entry. `to` has room for 16 bytes."""
    cdef uint8_t* at = to
    cdef uint8_t tag = <uint8_t>entry.first
    if state_of(entry) == FOLDED:
        return span_of(to, write_int(to, load64(&entry.first)))
    if entry.second > 1:
        to[0] = REPEAT
        at = write_varint(to + 1, entry.second)
    store32(at, entry.first)
    cdef int value_size = tag - INT + 2 if INT <= tag < NONE else 1
    return span_of(to, at - to + value_size)


cdef inline int insert(HashTable* table, StagedPair* pair, const uint8_t* staged_bytes) except -1:
    """Add a pair to the table. The most common case, another copy of a repeated value, is handled inline."""
    cdef uint64_t* slot = find_slot(table, pair, staged_bytes)
    cdef Entry* entry
    if not slot[0]:
        return insert_key(table, pair, staged_bytes, slot)
    entry = entry_at(table, <uint32_t>slot[0] - 1)
    if (
        state_of(entry) == REPEATED
        and pair.is_small
        and pair.value_size <= 4
        and entry.first == token_of(pair)
        and entry.second != 0xFFFFFFFFU
    ):
        entry.second += 1
        return 0
    return append_value(table, <uint32_t>slot[0] - 1, pair, staged_bytes)


cdef inline Entry* add_key(HashTable* table, StagedPair* pair, const uint8_t* staged_bytes, uint64_t* slot) except NULL:
    """Create the entry for a new key in its empty slot, and return it. The index may move as it grows."""
    cdef Entry* entry = new_entry(table, pair.head, pair.key_size)
    slot[0] = <uint64_t>pair.hash << 32 | table.count
    if pair.key_size > HEAD or pair.form_size:
        put(&table.keys, staged_bytes + pair.key_at, pair.key_size)
        if pair.form_size:
            put_form(table, entry, span_of(staged_bytes + pair.key_at + pair.key_size, pair.form_size))
    if table.count > table.mask // 2:
        resize_index(table, 33 - table.shift)
    return entry


cdef int insert_key(HashTable* table, StagedPair* pair, const uint8_t* staged_bytes, uint64_t* slot) except -1:
    """Add a pair whose key is new, and choose the entry's first state."""
    cdef Entry* entry = add_key(table, pair, staged_bytes, slot)
    cdef int64_t number
    if table.fold and int_of(pair, &number):
        set_state(entry, FOLDED)
        store64(&entry.first, number)
    elif pair.is_small and pair.value_size <= 4:
        entry.first = token_of(pair)
        entry.second = 1
    else:
        set_state(entry, SINGLE)
        entry.first = table.log.size + LOG_HEADER
        entry.second = pair.value_size
        log_value(table, table.count - 1, value_of(pair, staged_bytes), pair.value_size)
    return 0


cdef inline int append_value(
    HashTable* table, uint32_t number, StagedPair* pair, const uint8_t* staged_bytes
) except -1:
    """Add a value to an existing entry: fold it in if possible, and otherwise log it and make the entry MANY."""
    cdef Entry* entry = entry_at(table, number)
    cdef uint32_t state = state_of(entry)
    cdef uint8_t space[16]
    cdef Span earlier
    cdef int64_t value, total
    if state == FOLDED and int_of(pair, &value):
        total = load64(&entry.first)
        if table.fold == FOLD_MIN:
            store64(&entry.first, min(total, value))
            return 0
        if table.fold == FOLD_MAX:
            store64(&entry.first, max(total, value))
            return 0
        if not add_overflows(total, value, &total):
            store64(&entry.first, total)
            return 0
    if state != MANY:
        if state != SINGLE:
            earlier = write_inline_values(entry, space)
            log_value(table, number, earlier.start, min(length(earlier), sizeof(space)))
            entry.second = length(earlier)
        table.ungrouped += entry.second
        set_state(entry, MANY)
    entry.second += pair.value_size
    table.ungrouped += pair.value_size
    return log_value(table, number, value_of(pair, staged_bytes), pair.value_size)


cdef int group_values(HashTable* table, Bytes* grouped) except -1:
    """Copy the values of each MANY entry from the log into `grouped`, side by side and in order of arrival.

    Afterwards the entry's `first` is the offset at which its values end.
    """
    cdef uint8_t* to = reserve(grouped, table.ungrouped)
    cdef const uint8_t* at = table.log.data
    cdef const uint8_t* end = at + table.log.size
    cdef const uint8_t* batch[32]
    cdef uint32_t i, count, number, size, offset = 0
    cdef Entry* entry
    if not table.ungrouped:
        return 0
    for number in range(table.count):
        entry = entry_at(table, number)
        if state_of(entry) == MANY:
            entry.first = offset
            offset += entry.second
    while at < end:
        # Work in batches, so that memory loads overlap: prefetch the entries, then their destinations, then copy.
        count = 0
        while at < end and count < 32:
            batch[count] = at
            prefetch(entry_at(table, load32(at)))
            at += LOG_HEADER + load32(at + 4)
            count += 1
        for i in range(count):
            prefetch(to + entry_at(table, load32(batch[i])).first)
        for i in range(count):
            entry = entry_at(table, load32(batch[i]))
            size = load32(batch[i] + 4)
            if state_of(entry) == MANY:
                copy_exactly(to + entry.first, batch[i] + LOG_HEADER, size)
                entry.first += size
    return 0
