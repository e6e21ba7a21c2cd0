# Sorts the entries of a hash table by partition, and then by key.
#
# Entries are far apart in memory, so the sort moves small items instead. Each item holds an entry's number and a
# *prefix*: eight bytes of its key, starting at an offset called the *depth*. A counting sort first groups the items by
# partition. Each partition is then radix-sorted on the highest bits in which its prefixes differ, bucket by bucket, and
# small buckets are finished by insertion sort.
#
# When all prefixes in a bucket are equal, the next eight bytes are loaded. For example, the encodings of "customer-17"
# and "customer-42" tie on their first eight bytes, and are told apart at depth 8.

cdef enum:
    SMALL_SORT = 24  # up to this many items are sorted by insertion
    WIDE_RADIX_FROM = 4096  # from this many items on, a pass uses 11 bits

# Stands for one entry during the sort.
cdef struct SortItem:
    uint64_t prefix  # eight bytes of the key, from the depth being sorted on, as a number
    uint32_t entry
    uint32_t partition


cdef inline uint64_t prefix_at(HashTable* table, Entry* entry, size_t depth) noexcept:
    """Return the key's eight bytes from `depth` on as a big-endian number, with zeros past the key's end."""
    cdef size_t size = entry.packed & SIZE_MASK
    cdef uint64_t words[2]
    if depth <= 8:
        return swap_bytes(load64(<uint8_t*>entry.head + depth))
    if depth >= size:
        return 0
    if size <= HEAD:
        return swap_bytes(entry.head[1]) << 8 * (depth - 8)
    load_head(table.keys.data + entry.key_at + depth, size - depth, words)
    return swap_bytes(words[0])


cdef inline bint sorts_before(HashTable* table, SortItem* a, SortItem* b) noexcept:
    if a.prefix != b.prefix:
        return a.prefix < b.prefix
    return compare(key_of(table, entry_at(table, a.entry)), key_of(table, entry_at(table, b.entry))) < 0


cdef void insertion_sort(HashTable* table, SortItem* items, size_t count) noexcept:
    """Sort items by prefix, and compare their whole keys where prefixes tie."""
    cdef size_t i, j
    cdef SortItem moving
    for i in range(1, count):
        moving = items[i]
        j = i
        while j and sorts_before(table, &moving, items + j - 1):
            items[j] = items[j - 1]
            j -= 1
        items[j] = moving


cdef void sort_small(HashTable* table, SortItem* items, size_t count, size_t depth) noexcept:
    """Sort a few items by prefix, and then sort each group of ties.

    Only ties need their entries, which are far apart in memory.
    """
    cdef size_t i, j, start = 0
    cdef SortItem moving
    for i in range(1, count):
        moving = items[i]
        j = i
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
                reload_prefixes(table, items + start, i - start, depth + 8)
                insertion_sort(table, items + start, i - start)
            start = i


cdef size_t reload_prefixes(HashTable* table, SortItem* items, size_t count, size_t depth) noexcept:
    """Load the prefixes at `depth`. Move the keys that have ended to the front, sorted, and return their number."""
    cdef size_t i, ended = 0
    cdef Entry* entry
    for i in range(count):
        if i + 8 < count:
            prefetch(entry_at(table, items[i + 8].entry))
        entry = entry_at(table, items[i].entry)
        items[i].prefix = prefix_at(table, entry, depth)
        if entry.packed & SIZE_MASK <= depth:
            items[i], items[ended] = items[ended], items[i]
            ended += 1
    insertion_sort(table, items, ended)  # they differ only in trailing zeros, so there are few
    return ended


cdef void sort_keys(HashTable* table, SortItem* items, SortItem* spare, size_t count, size_t depth) noexcept:
    """Radix-sort items whose keys agree before `depth`, and whose prefixes are loaded.

    `spare` is scratch space for as many items.
    """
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
            size = reload_prefixes(table, items, count, depth)
            items += size
            count -= size
            continue
        if count >= WIDE_RADIX_FROM:
            bits = 11
        elif count >= 128:
            bits = 8
        else:
            bits = 6
        shift = max(0, 64 - leading_zeros(differing) - bits)
        mask = (1 << bits) - 1
        memset(ends, 0, 4 << bits)
        for i in range(count):
            ends[items[i].prefix >> shift & mask] += 1
        start = 0
        for bucket in range(mask + 1):
            size = ends[bucket]
            ends[bucket] = start  # it moves to the bucket's end as the bucket is filled
            start += size
        for i in range(count):
            bucket = items[i].prefix >> shift & mask
            spare[ends[bucket]] = items[i]
            ends[bucket] += 1
        memcpy(items, spare, count * sizeof(SortItem))
        # Looping on the largest bucket keeps the recursion logarithmic whatever the keys are.
        start = largest_start = largest_size = 0
        for bucket in range(mask + 1):
            size = ends[bucket] - start
            if size > largest_size:
                # Put this bucket aside, and sort the one that was the largest until now.
                start, largest_start = largest_start, start
                size, largest_size = largest_size, size
            if size > SMALL_SORT:
                sort_keys(table, items + start, spare, size, depth)
            elif size > 1:
                sort_small(table, items + start, size, depth)
            start = ends[bucket]
        items += largest_start
        count = largest_size
    sort_small(table, items, count, depth)


cdef size_t load_prefixes(HashTable* table, SortItem* items) noexcept:
    """Fill in each item's entry and first prefix, and return the depth of those prefixes.

    The depth skips up to eight leading bytes that all keys share, as identifiers often do.
    """
    cdef uint64_t differing = 0
    cdef size_t i, depth
    for i in range(table.count):
        differing |= entry_at(table, i).head[0] ^ entry_at(table, 0).head[0]
    if differing:
        depth = leading_zeros(swap_bytes(differing)) // 8
    else:
        depth = 8
    for i in range(table.count):
        items[i].entry = i
        items[i].prefix = prefix_at(table, entry_at(table, i), depth)
    return depth


cdef SortItem* sort_items(HashTable* table, SortItem* items, SortItem* spare, uint32_t partitions) except NULL:
    """Sort the table's items, whose partitions are set. Return whichever of the two arrays holds the result."""
    cdef size_t i, size, start = 0
    cdef size_t depth = load_prefixes(table, items)
    if partitions == 1:
        sort_keys(table, items, spare, table.count, depth)
        return items
    cdef uint32_t* ends = <uint32_t*>calloc(partitions, 4)
    if ends == NULL:
        raise MemoryError
    for i in range(table.count):
        ends[items[i].partition] += 1
    for i in range(partitions):
        size = ends[i]
        ends[i] = start  # it moves to the partition's end as the partition is filled
        start += size
    for i in range(table.count):
        spare[ends[items[i].partition]] = items[i]
        ends[items[i].partition] += 1
    start = 0
    for i in range(partitions):
        sort_keys(table, spare + start, items, ends[i] - start, depth)
        start = ends[i]
    free(ends)
    return spare
