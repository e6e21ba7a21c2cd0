# The distinct keys of a buffer, and their values.
#
# `index` is an open-addressing table of (hash, entry number). Entries are dense and in order of
# arrival, so the common keys lie together and stay in cache. An entry holds a short key whole. It
# also holds the values for as long as they are one small value repeated, or fold into an integer.
# After that they go to `log`, in order of arrival, and are brought together only at the spill.

cdef enum:
    REPEATED, FOLDED, SINGLE, MANY

cdef enum:
    NO_FOLD, FOLD_SUM, FOLD_MIN, FOLD_MAX

cdef enum:
    HEAD = 16
    SIZE_MASK = 0x1FFFFFFF
    HAS_FORM = 0x20000000
    STATE_SHIFT = 30
    LOG_HEADER = 8  # the entry's number and the value's size
    STAGE_PAIRS = 32

cdef struct Entry:
    uint64_t head[2]
    uint32_t facts  # the key's size, HAS_FORM and the state
    uint32_t key_at  # in `keys`, for a key that is long or has a form
    # REPEATED: the encoded value and a count. FOLDED: both are one int64.
    # SINGLE: an offset in the log and a size. MANY: no offset until the spill, and the total size.
    uint32_t first
    uint32_t second

# An encoded pair on its way into the table.
cdef struct Staged:
    uint64_t head[2]
    uint8_t small[16]  # the value, if it is a number, a bool or None
    uint32_t hash, key_size, form_size, value_size
    uint32_t key_at, value_at  # in the stage's bytes; the form follows the key
    bint is_small

cdef struct Table:
    Bytes index, entries, keys, log
    uint32_t count, shift, mask
    size_t ungrouped  # bytes of the MANY entries' values, which the spill will copy
    int fold


cdef inline uint32_t state_of(Entry* entry) noexcept:
    return entry.facts >> STATE_SHIFT


cdef inline void set_state(Entry* entry, uint32_t state) noexcept:
    entry.facts = entry.facts & (SIZE_MASK | HAS_FORM) | state << STATE_SHIFT


cdef inline Entry* entry_at(Table* table, size_t number) noexcept:
    return <Entry*>table.entries.data + number


cdef inline Span key_of(Table* table, Entry* entry) noexcept:
    cdef size_t size = entry.facts & SIZE_MASK
    return span_of(<uint8_t*>entry.head if size <= HEAD else table.keys.data + entry.key_at, size)


cdef inline Span form_of(Table* table, Entry* entry) noexcept:
    if not entry.facts & HAS_FORM:
        return span_of(NULL, 0)
    cdef uint8_t* at = table.keys.data + entry.key_at + (entry.facts & SIZE_MASK)
    return span_of(at + 4, load32(at))


cdef inline size_t memory_used(Table* table) noexcept:
    """A key takes an entry, and 32 bytes for the index or else the sort. An index that is growing is there twice."""
    cdef size_t per_key = 80 if table.count + STAGE_PAIRS > table.mask // 2 else 64
    return table.count * per_key + table.keys.size + table.log.size + table.ungrouped


cdef void release_table(Table* table) noexcept:
    release(&table.index)
    release(&table.entries)
    release(&table.keys)
    release(&table.log)
    table.count = table.ungrouped = table.mask = 0


cdef int resize_index(Table* table, int bits) except -1:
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
    table.index, table.shift, table.mask = larger, 32 - bits, mask
    return 0


cdef inline uint64_t* home_slot(Table* table, uint32_t hash) noexcept:
    return <uint64_t*>table.index.data + (hash >> table.shift)


cdef inline uint64_t* find_slot(Table* table, Staged* pair, const uint8_t* staged) noexcept:
    """The slot of the pair's key, or the empty one where it belongs."""
    cdef uint64_t* slots = <uint64_t*>table.index.data
    cdef uint32_t at = pair.hash >> table.shift
    cdef Entry* entry
    while slots[at]:
        if slots[at] >> 32 == pair.hash:
            entry = entry_at(table, <uint32_t>slots[at] - 1)
            if (
                entry.head[0] == pair.head[0]
                and entry.head[1] == pair.head[1]
                and entry.facts & SIZE_MASK == pair.key_size
                and (
                    pair.key_size <= HEAD
                    or not memcmp(table.keys.data + entry.key_at, staged + pair.key_at, pair.key_size)
                )
            ):
                break
        at = (at + 1) & table.mask
    return slots + at


cdef inline Entry* new_entry(Table* table, const uint64_t* head, uint32_t key_size) except NULL:
    cdef Entry* entry = <Entry*>reserve(&table.entries, sizeof(Entry))
    table.entries.size += sizeof(Entry)
    table.count += 1
    entry.head[0], entry.head[1] = head[0], head[1]
    entry.facts, entry.key_at = key_size, table.keys.size
    return entry


cdef inline int put_form(Table* table, Entry* entry, Span form) except -1:
    cdef uint32_t size = length(form)
    entry.facts |= HAS_FORM
    put(&table.keys, &size, 4)
    return put(&table.keys, form.start, size)


cdef inline int log_value(Table* table, uint32_t number, const uint8_t* value, uint32_t size) except -1:
    cdef uint8_t* to = reserve(&table.log, LOG_HEADER + size)
    store32(to, number)
    store32(to + 4, size)
    if size <= 16:
        memcpy(to + LOG_HEADER, value, 16)
    else:
        memcpy(to + LOG_HEADER, value, size)
    table.log.size += LOG_HEADER + size
    return 0


cdef inline const uint8_t* value_of(Staged* pair, const uint8_t* staged) noexcept:
    return <const uint8_t*>pair.small if pair.is_small else staged + pair.value_at


cdef inline uint32_t token_of(Staged* pair) noexcept:
    """A small value of up to four bytes, as one word."""
    return load32(pair.small) & (0xFFFFFFFFU >> (32 - 8 * pair.value_size))


cdef inline bint int_of(Staged* pair, int64_t* number) noexcept:
    if not pair.is_small or pair.small[0] >= NONE:
        return False
    number[0] = pair.small[0] if pair.value_size == 1 else read_int(pair.small + 1, pair.value_size - 1)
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
    return span_of(to, at - to + (tag - INT + 2 if INT <= tag < NONE else 1))


cdef inline int insert(Table* table, Staged* pair, const uint8_t* staged) except -1:
    cdef uint64_t* slot = find_slot(table, pair, staged)
    cdef Entry* entry
    if not slot[0]:
        return insert_key(table, pair, staged, slot)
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
    return append_value(table, <uint32_t>slot[0] - 1, pair, staged)


cdef inline Entry* add_key(Table* table, Staged* pair, const uint8_t* staged, uint64_t* slot) except NULL:
    cdef Entry* entry = new_entry(table, pair.head, pair.key_size)
    slot[0] = <uint64_t>pair.hash << 32 | table.count
    if pair.key_size > HEAD or pair.form_size:
        put(&table.keys, staged + pair.key_at, pair.key_size)
        if pair.form_size:
            put_form(table, entry, span_of(staged + pair.key_at + pair.key_size, pair.form_size))
    if table.count > table.mask // 2:
        resize_index(table, 33 - table.shift)
    return entry


cdef int insert_key(Table* table, Staged* pair, const uint8_t* staged, uint64_t* slot) except -1:
    cdef Entry* entry = add_key(table, pair, staged, slot)
    cdef int64_t number
    if table.fold and int_of(pair, &number):
        set_state(entry, FOLDED)
        store64(&entry.first, number)
    elif pair.is_small and pair.value_size <= 4:
        entry.first, entry.second = token_of(pair), 1
    else:
        set_state(entry, SINGLE)
        entry.first, entry.second = table.log.size + LOG_HEADER, pair.value_size
        log_value(table, table.count - 1, value_of(pair, staged), pair.value_size)
    return 0


cdef inline int append_value(Table* table, uint32_t number, Staged* pair, const uint8_t* staged) except -1:
    cdef Entry* entry = entry_at(table, number)
    cdef uint32_t state = state_of(entry)
    cdef uint8_t space[16]
    cdef Span earlier
    cdef int64_t value, total
    if state == FOLDED and int_of(pair, &value):
        total = load64(&entry.first)
        if table.fold != FOLD_SUM:
            store64(&entry.first, min(total, value) if table.fold == FOLD_MIN else max(total, value))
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
    return log_value(table, number, value_of(pair, staged), pair.value_size)


cdef int group_values(Table* table, Bytes* grouped) except -1:
    """Copy each MANY entry's values side by side. Its `first` is left at their end."""
    cdef uint8_t* to = reserve(grouped, table.ungrouped)
    cdef const uint8_t* at = table.log.data
    cdef const uint8_t* end = at + table.log.size
    cdef const uint8_t* stretch[32]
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
        # A stretch of the log at a time: first fetch its entries, then the places that they point to.
        count = 0
        while at < end and count < 32:
            stretch[count] = at
            prefetch(entry_at(table, load32(at)))
            at += LOG_HEADER + load32(at + 4)
            count += 1
        for i in range(count):
            prefetch(to + entry_at(table, load32(stretch[i])).first)
        for i in range(count):
            entry, size = entry_at(table, load32(stretch[i])), load32(stretch[i] + 4)
            if state_of(entry) == MANY:
                copy_exactly(to + entry.first, stretch[i] + LOG_HEADER, size)
                entry.first += size
    return 0
