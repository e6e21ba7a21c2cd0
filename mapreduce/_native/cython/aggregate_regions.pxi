# Keeps the encoded items of first, last, top and the aggregates that list values, with no Python object for each.
#
# The items of one key and aggregate lie side by side in a *region* of an arena that all keys share. A full region moves
# to a larger place at the arena's end, and its old place stays unused until the next spill. Items are encoded as they
# appear in a partial, so a spill only has to copy them.
#
# An item of top is the tuple `(rank, encoded value)`. Its region takes more than `k` of them. When it is full, they are
# sorted and cut to `k`, and the last of those becomes the *cutoff*, which any later item must beat.

cdef enum:
    PARTIAL_BYTES = 0x8000  # a list is cut into partials of about this size
    INSERTION_SORT_ITEMS = 8

# Stands for one item of top while they are sorted.
cdef struct RankedItem:
    uint64_t prefix  # the first eight bytes of its rank, as a number
    Span item


cdef inline Span items_of(Bytes* arena, Region* region) noexcept:
    return span_of(arena.data + region.at, region.size)


cdef int enlarge_region(Bytes* arena, Region* region, size_t capacity) except -1:
    """Give a region a larger capacity: in place if it ends the arena, and otherwise by moving it there."""
    if capacity > 0xFFFFFFFFU:
        raise key_types.too_large("value")
    if region.at + region.capacity == arena.size:
        reserve(arena, capacity - region.capacity)
    else:
        reserve(arena, capacity)
        copy_exactly(arena.data + arena.size, arena.data + region.at, region.size)
        region.at = arena.size
    arena.size = region.at + capacity
    region.capacity = capacity
    return 0


cdef inline int append_item(Bytes* arena, Region* region, Span item) except -1:
    """Append an item, which must not be in the arena. A region that lacks room gets twice what it needs."""
    cdef size_t size = region.size + length(item)
    if size > region.capacity:
        enlarge_region(arena, region, 2 * size)
    copy_exactly(arena.data + region.at + region.size, item.start, length(item))
    region.size = size
    region.count += 1
    return 0


cdef inline int replace_item(Bytes* arena, Region* region, Span item) except -1:
    """Make an item the only one of a region. The first gets no spare room, since most keys never get a second."""
    if not region.capacity:
        enlarge_region(arena, region, length(item))
    region.size = region.count = 0
    return append_item(arena, region, item)


cdef inline size_t begin_bytes(Bytes* out) except 0:
    """Start a BYTES value whose size is not known yet. Return where its content starts, for `end_bytes`."""
    put_counted(out, BYTES, 0)
    return out.size


cdef inline int end_bytes(Bytes* out, size_t start) except -1:
    """Complete a BYTES value, whose content is all that follows `start`."""
    cdef size_t more, size = out.size - start
    cdef uint8_t header[10]
    if size < 0x80:
        out.data[start - 1] = size
        return 0
    more = write_varint(header, size) - header - 1
    reserve(out, more)
    memmove(out.data + start + more, out.data + start, size)
    memcpy(out.data + start - 1, header, more + 1)
    out.size += more
    return 0


cdef inline bint skip_tag(Span* span, uint8_t tag) noexcept:
    """Consume the next byte if it is `tag`, and return whether it was."""
    if span.start == span.end or span.start[0] != tag:
        return False
    span.start += 1
    return True


cdef inline int take_bytes(Span* span, Span* content) except -1:
    """Consume a BYTES value, and point `content` at its bytes. Return False if another value is next."""
    if not skip_tag(span, BYTES):
        return False
    take_sized(span, content)
    return True


cdef inline Span rank_in(const uint8_t* item) noexcept:
    """Return the rank of a well-formed item of top, which follows TUPLE, 2, BYTES and a size."""
    cdef const uint8_t* at = item + 3
    cdef size_t size = at[0] & 0x7F
    cdef int shift = 7
    while at[0] > 0x7F:
        at += 1
        size |= <size_t>(at[0] & 0x7F) << shift
        shift += 7
    return span_of(at + 1, size)


cdef inline int take_ranked_item(Span* span, RankedItem* ranked) except -1:
    """Consume an item of top, from a span that ends within a `Bytes`. Return False if it has another form."""
    cdef Span rank, value
    cdef uint64_t head[2]
    ranked.item.start = span.start
    if not (skip_tag(span, TUPLE) and skip_tag(span, 2) and take_bytes(span, &rank) and take_bytes(span, &value)):
        return False
    ranked.item.end = span.start
    load_head(rank.start, length(rank), head)
    ranked.prefix = swap_bytes(head[0])
    return length(rank) > 0


cdef inline bint outranks(RankedItem* a, RankedItem* b) noexcept:
    if a.prefix != b.prefix:
        return a.prefix > b.prefix
    return compare(rank_in(a.item.start), rank_in(b.item.start)) > 0


cdef size_t sort_top(RankedItem* items, RankedItem* spare, size_t count, size_t k) noexcept:
    """Move the `k` highest items to the front in order, with ties as they were, and return how many there are.

    This is a merge sort that cuts each half to `k`. `spare` has room for half of the items.
    """
    cdef size_t i, j, left_count, right_count, middle = count // 2
    cdef RankedItem moving
    if count <= INSERTION_SORT_ITEMS:
        for i in range(1, count):
            moving = items[i]
            j = i
            while j and outranks(&moving, items + j - 1):
                items[j] = items[j - 1]
                j -= 1
            items[j] = moving
        return min(count, k)
    left_count = sort_top(items, spare, middle, k)
    right_count = sort_top(items + middle, spare, count - middle, k)
    memcpy(spare, items, left_count * sizeof(RankedItem))
    count = min(left_count + right_count, k)
    i = j = 0
    while i + j < count:
        if i == left_count or (j < right_count and outranks(items + middle + j, spare + i)):
            items[i + j] = items[middle + j]
            j += 1
        else:
            items[i + j] = spare[i]
            i += 1
    return count


cdef inline size_t room_to_sort(size_t count) noexcept:
    """Return the bytes that `sort_top` needs for `count` items and its spare ones."""
    return (count + count // 2) * sizeof(RankedItem)


cdef int cut_to_top(Bytes* arena, Region* region, size_t k, Bytes* scratch) except -1:
    """Keep the `k` highest of a region's items, which number more than that, and set its cutoff."""
    cdef size_t i, size = 0, last_size = 0
    cdef Span rest = items_of(arena, region)
    scratch.size = 0
    cdef RankedItem* items = <RankedItem*>reserve(scratch, room_to_sort(region.count) + region.size)
    cdef uint8_t* kept = scratch.data + room_to_sort(region.count)
    for i in range(region.count):
        take_ranked_item(&rest, items + i)
    region.count = sort_top(items, items + region.count, region.count, k)
    for i in range(region.count):
        last_size = length(items[i].item)
        copy_exactly(kept + size, items[i].item.start, last_size)
        size += last_size
    memcpy(arena.data + region.at, kept, size)
    region.size = size
    region.cutoff = 1 + size - last_size
    return 0


cdef inline bint cannot_win(Bytes* arena, Region* region, Span rank) noexcept:
    """Return whether `k` earlier items of the same type have this rank or a higher one."""
    if not region.cutoff:
        return False
    cdef Span lowest = rank_in(arena.data + region.at + region.cutoff - 1)
    return are_comparable(rank, lowest) and compare(rank, lowest) <= 0


cdef inline int offer_to_top(Bytes* arena, Region* region, Span item, size_t k, Bytes* scratch) except -1:
    """Add an item to top's region if it may win. Return False if its rank does not compare with the others."""
    cdef Span rank = rank_in(item.start)
    if cannot_win(arena, region, rank):
        return True
    if region.count and not are_comparable(rank, rank_in(arena.data + region.at)):
        return False
    if region.size + length(item) > region.capacity and region.count > k:
        cut_to_top(arena, region, k, scratch)
        if 3 * <size_t>region.size > region.capacity:  # so that many items share the cost of each sort
            enlarge_region(arena, region, 4 * <size_t>region.size)
    append_item(arena, region, item)
    return True
