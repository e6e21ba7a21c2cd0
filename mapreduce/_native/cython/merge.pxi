# Merge sorted segments with a loser tree. Ties go to the earlier segment, which keeps input order.

cdef enum:
    BATCH_BYTES = 0x10000

cdef struct Cursor:
    uint64_t high, low  # the key's first 16 bytes, as numbers
    Span key, form, values, rest
    bint ended


cdef inline Span span_of_view(view) except *:
    if type(view) is not memoryview:
        raise TypeError("a block must be a memoryview")
    return span_of(<const uint8_t*>PyMemoryView_GET_BUFFER(view).buf, PyMemoryView_GET_BUFFER(view).len)


cdef inline bint wins(Cursor* cursors, uint32_t a, uint32_t b) noexcept:
    cdef Cursor* left = cursors + a
    cdef Cursor* right = cursors + b
    cdef int order
    if left.high != right.high:
        return left.high < right.high
    if left.low != right.low:
        return left.low < right.low
    if left.ended or right.ended:
        return not left.ended
    if length(left.key) <= HEAD and length(right.key) <= HEAD:
        order = <int>length(left.key) - <int>length(right.key)
    else:
        order = compare(left.key, right.key)
    return order < 0 if order else a < b


@cython.final
cdef class Merger:
    cdef Codec codec
    cdef list segments, blocks
    cdef bytes low, high
    cdef Cursor* cursors
    cdef uint32_t* losers  # losers[0] is the winner
    cdef uint32_t count
    cdef bint winner_used, in_group, reading
    cdef Bytes group_key, group_form
    cdef uint64_t group_high, group_low
    cdef Stream stream
    cdef object large_value
    cdef public object broken
    cdef readonly object key
    cdef readonly list heavy
    cdef readonly int64_t keys_read, values_read, bytes_read

    def __init__(self, segments, Codec codec not None, bytes low=None, bytes high=None):
        cdef uint32_t i
        self.codec, self.low, self.high, self.heavy = codec, low, high, []
        self.segments = list(segments)
        self.count = len(self.segments)
        self.blocks = [None] * self.count
        self.cursors = <Cursor*>calloc(self.count + 1, sizeof(Cursor))
        self.losers = <uint32_t*>calloc(self.count + 1, 4)
        if self.cursors == NULL or self.losers == NULL:
            raise MemoryError
        self.cursors[self.count].ended = True  # the winner when there are no segments
        for i in range(self.count):
            self.advance(i)
            while low is not None and not self.cursors[i].ended:
                if compare(self.cursors[i].key, span_of_bytes(low)) >= 0:
                    break
                self.advance(i)
        if self.count:
            self.losers[0] = self.play(1)

    def __dealloc__(self):
        free(self.cursors)
        free(self.losers)
        release(&self.group_key)
        release(&self.group_form)

    @property
    def encoded_key(self):
        return to_bytes(self.group_key.data, self.group_key.size)

    cdef uint32_t play(self, uint32_t node) noexcept:
        if node >= self.count:
            return node - self.count
        cdef uint32_t left = self.play(2 * node), right = self.play(2 * node + 1)
        cdef bint left_wins = wins(self.cursors, left, right)
        self.losers[node] = right if left_wins else left
        return left if left_wins else right

    cdef int advance(self, uint32_t number) except -1:
        cdef Cursor* cursor = self.cursors + number
        cdef uint64_t head[2]
        while cursor.rest.start == cursor.rest.end:
            PyErr_CheckSignals()
            block = self.segments[number].next_block()
            if block is None:
                return self.retire(number)
            cursor.rest = span_of_view(block)
            self.blocks[number] = block
        take_sized(&cursor.rest, &cursor.key)
        take_sized(&cursor.rest, &cursor.form)
        take_sized(&cursor.rest, &cursor.values)
        if self.high is not None and compare(cursor.key, span_of_bytes(self.high)) >= 0:
            return self.retire(number)
        if cursor.rest.end - cursor.key.start >= HEAD:
            load_head(cursor.key.start, length(cursor.key), head)
        else:
            head[0] = head[1] = 0
            memcpy(head, cursor.key.start, length(cursor.key))
        cursor.high, cursor.low = swap_bytes(head[0]), swap_bytes(head[1])
        prefetch(cursor.rest.start + 128)
        return 0

    cdef int retire(self, uint32_t number) except -1:
        self.cursors[number].ended = True
        self.cursors[number].high = self.cursors[number].low = ~0ULL
        self.blocks[number] = None
        return 0

    cdef inline Cursor* winner(self) except NULL:
        """The next record that has not been used."""
        cdef uint32_t node, other, best = self.losers[0]
        cdef bint swap
        if self.winner_used:
            if self.broken is not None:
                raise self.broken
            self.stream.span.start = self.stream.span.end
            self.stream.repeats = 0
            self.advance(best)
            self.winner_used = False
            node = (best + self.count) // 2
            while node:
                other = self.losers[node]
                swap = wins(self.cursors, other, best)
                self.losers[node] = best if swap else other
                best = other if swap else best
                node //= 2
            self.losers[0] = best
        return self.cursors + best

    cdef inline bint continues_group(self, Cursor* cursor) noexcept:
        return (
            cursor.high == self.group_high
            and cursor.low == self.group_low
            and not cursor.ended
            and length(cursor.key) == self.group_key.size
            and (self.group_key.size <= HEAD or not memcmp(cursor.key.start, self.group_key.data, self.group_key.size))
        )

    cdef int next_group(self) except -1:
        """Move to the next key, past any values of this one that were not read."""
        cdef Cursor* cursor = self.winner()
        while self.in_group and self.continues_group(cursor):
            self.winner_used = True
            cursor = self.winner()
        self.in_group = not cursor.ended
        if self.in_group:
            self.group_high, self.group_low = cursor.high, cursor.low
            self.group_key.size = self.group_form.size = 0
            put(&self.group_key, cursor.key.start, length(cursor.key))
            if length(cursor.form):
                put(&self.group_form, cursor.form.start, length(cursor.form))
        return self.in_group

    cdef inline int open_record(self, Cursor* cursor) except -1:
        self.winner_used = True
        if length(cursor.values):
            self.stream.span = cursor.values
            self.large_value = None
        else:
            self.large_value = None  # first, so that two are never held
            self.large_value = self.segments[self.losers[0]].large_value()
            self.stream.span = span_of_view(self.large_value)
            if not length(self.stream.span):
                malformed()
        self.bytes_read += length(self.stream.span)
        return 0

    cdef inline int has_value(self) except -1:
        """Whether the current key has another value, which `stream` then holds."""
        cdef Cursor* cursor
        if has_more(&self.stream):
            return True
        cursor = self.winner()
        if not self.continues_group(cursor):
            return False
        self.open_record(cursor)
        return True

    cdef inline object group_object(self, size_t skip):
        return self.codec.key_from(
            span_of(self.group_key.data + skip, self.group_key.size - skip),
            span_of(self.group_form.data, self.group_form.size),
        )

    def next_batch(self):
        cdef list batch = []
        cdef int64_t start = self.bytes_read
        cdef Cursor* cursor
        while self.bytes_read - start + 8 * len(batch) <= BATCH_BYTES or not batch:
            if not has_more(&self.stream):
                cursor = self.winner()
                if cursor.ended:
                    break
                self.open_record(cursor)
            batch.append(self.codec.next_value(&self.stream))
        self.values_read += len(batch)
        return batch

    def copy_to(self, run):
        cdef BlockBuilder blocks = BlockBuilder(run)
        cdef Cursor* cursor = self.winner()
        while not cursor.ended:
            self.open_record(cursor)
            blocks.add(0, cursor.key, cursor.form, self.stream.span)
            cursor = self.winner()
        blocks.finish()
