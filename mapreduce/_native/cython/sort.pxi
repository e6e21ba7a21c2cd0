# Sort a table's entries by partition, then key: a radix sort on eight bytes of key at a time.

cdef enum:
    SMALL_SORT = 24
    WIDE_RADIX_FROM = 4096

cdef struct Item:
    uint64_t prefix  # eight bytes of the key, from the depth being sorted on, as a number
    uint32_t entry
    uint32_t partition


cdef inline uint64_t prefix_at(Table* table, Entry* entry, size_t depth) noexcept:
    cdef size_t size = entry.facts & SIZE_MASK
    cdef uint64_t words[2]
    if depth <= 8:
        return swap_bytes(load64(<uint8_t*>entry.head + depth))
    if depth >= size:
        return 0
    if size <= HEAD:
        return swap_bytes(entry.head[1]) << 8 * (depth - 8)
    load_head(table.keys.data + entry.key_at + depth, size - depth, words)
    return swap_bytes(words[0])


cdef inline bint sorts_before(Table* table, Item* a, Item* b) noexcept:
    if a.prefix != b.prefix:
        return a.prefix < b.prefix
    return compare(key_of(table, entry_at(table, a.entry)), key_of(table, entry_at(table, b.entry))) < 0


cdef void insertion_sort(Table* table, Item* items, size_t count) noexcept:
    cdef size_t i, j
    cdef Item moving
    for i in range(1, count):
        moving, j = items[i], i
        while j and sorts_before(table, &moving, items + j - 1):
            items[j] = items[j - 1]
            j -= 1
        items[j] = moving


cdef void sort_few(Table* table, Item* items, size_t count, size_t depth) noexcept:
    """By prefix first. Only ties need their entries, which are far apart in memory."""
    cdef size_t i, j, start = 0
    cdef Item moving
    for i in range(1, count):
        moving, j = items[i], i
        while j and moving.prefix < items[j - 1].prefix:
            items[j] = items[j - 1]
            j -= 1
        items[j] = moving
    for i in range(1, count):
        if items[i].prefix == items[i - 1].prefix:
            prefetch(entry_at(table, items[i - 1].entry))
            prefetch(entry_at(table, items[i].entry))
    for i in range(1, count + 1):
        if i == count or items[i].prefix != items[start].prefix:
            if i - start > 1:
                go_deeper(table, items + start, i - start, depth + 8)
                insertion_sort(table, items + start, i - start)
            start = i


cdef size_t go_deeper(Table* table, Item* items, size_t count, size_t depth) noexcept:
    """Load the prefixes at `depth`. Keys that have ended go first, sorted; returns how many."""
    cdef size_t i, ended = 0
    cdef Entry* entry
    for i in range(count):
        if i + 8 < count:
            prefetch(entry_at(table, items[i + 8].entry))
        entry = entry_at(table, items[i].entry)
        items[i].prefix = prefix_at(table, entry, depth)
        if entry.facts & SIZE_MASK <= depth:
            items[i], items[ended] = items[ended], items[i]
            ended += 1
    insertion_sort(table, items, ended)  # they differ only in trailing zeros, so there are few
    return ended


cdef void sort_keys(Table* table, Item* items, Item* spare, size_t count, size_t depth) noexcept:
    cdef uint32_t ends[2048]
    cdef uint64_t differing
    cdef size_t i, start, size, largest_start, largest_size
    cdef uint32_t bucket, mask
    cdef int bits, shift
    while count > SMALL_SORT:
        differing = 0
        for i in range(1, count):
            differing |= items[i].prefix ^ items[0].prefix
        if not differing:
            depth += 8
            size = go_deeper(table, items, count, depth)
            items, count = items + size, count - size
            continue
        bits = 11 if count >= WIDE_RADIX_FROM else 8 if count >= 128 else 6
        shift, mask = max(0, 64 - leading_zeros(differing) - bits), (1 << bits) - 1
        memset(ends, 0, 4 << bits)
        for i in range(count):
            ends[items[i].prefix >> shift & mask] += 1
        start = 0
        for bucket in range(mask + 1):
            ends[bucket], start = start, start + ends[bucket]
        for i in range(count):
            bucket = items[i].prefix >> shift & mask
            spare[ends[bucket]] = items[i]
            ends[bucket] += 1
        memcpy(items, spare, count * sizeof(Item))
        # Looping on the largest bucket keeps the recursion logarithmic whatever the keys are.
        start = largest_start = largest_size = 0
        for bucket in range(mask + 1):
            size = ends[bucket] - start
            if size > largest_size:
                start, size, largest_start, largest_size = largest_start, largest_size, start, size
            if size > SMALL_SORT:
                sort_keys(table, items + start, spare, size, depth)
            elif size > 1:
                sort_few(table, items + start, size, depth)
            start = ends[bucket]
        items, count = items + largest_start, largest_size
    sort_few(table, items, count, depth)


cdef size_t load_prefixes(Table* table, Item* items) noexcept:
    """From past the bytes that all keys share, as identifiers often do. Returns that depth."""
    cdef uint64_t differing = 0
    cdef size_t i, depth
    for i in range(table.count):
        differing |= entry_at(table, i).head[0] ^ entry_at(table, 0).head[0]
    depth = leading_zeros(swap_bytes(differing)) // 8 if differing else 8
    for i in range(table.count):
        items[i].entry, items[i].prefix = i, prefix_at(table, entry_at(table, i), depth)
    return depth


cdef Item* sort_items(Table* table, Item* items, Item* spare, uint32_t partitions) except NULL:
    """Returns whichever of the two arrays holds the result."""
    cdef size_t i, start = 0, depth = load_prefixes(table, items)
    if partitions == 1:
        sort_keys(table, items, spare, table.count, depth)
        return items
    cdef uint32_t* ends = <uint32_t*>calloc(partitions, 4)
    if ends == NULL:
        raise MemoryError
    for i in range(table.count):
        ends[items[i].partition] += 1
    for i in range(partitions):
        ends[i], start = start, start + ends[i]
    for i in range(table.count):
        spare[ends[items[i].partition]] = items[i]
        ends[items[i].partition] += 1
    start = 0
    for i in range(partitions):
        sort_keys(table, spare + start, items, ends[i] - start, depth)
        start = ends[i]
    free(ends)
    return spare
