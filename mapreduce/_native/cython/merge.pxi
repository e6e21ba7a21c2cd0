# Merges sorted segments of runs into one stream of records, and groups those by key.
#
# Each segment has a cursor on its current record. The cursors are the leaves of a *loser tree*, a tournament in which
# each inner node remembers the loser of its match, and node 0 holds the overall winner: the smallest key. When that
# record has been used, its cursor advances and replays only the matches on its way to the root. With 8 segments, that
# is 3 comparisons for each record.
#
# A tie goes to the earlier segment, which keeps each key's values in input order.

cdef enum:
    BATCH_BYTES = 0x10000

# The current record of one segment. `rest` is the part of its block that follows that record.
cdef struct Cursor:
    uint64_t high, low  # the key's first 16 bytes, as numbers
    Span key, form, values, rest
    bint ended


cdef inline Span span_of_view(view) except *:
    if type(view) is not memoryview:
        raise TypeError("a block must be a memoryview")
    return span_of(<const uint8_t*>PyMemoryView_GET_BUFFER(view).buf, PyMemoryView_GET_BUFFER(view).len)


cdef inline bint wins(Cursor* cursors, uint32_t a, uint32_t b) noexcept:
    """Return whether the record of cursor `a` comes before that of cursor `b`. A cursor that has ended loses."""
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
    if order:
        return order < 0
    return a < b


@cython.final
cdef class Merger:
    """Reads the records of several segments in key order, from the encoded key `low` up to but excluding `high`.

    `next_group` moves to the next key, and `has_value` to that key's next value. `next_batch` and `copy_to` read all
    records without grouping them.
    """

    cdef readonly Codec codec
    cdef list segments, blocks  # `blocks` keeps alive the memory that each cursor points into
    cdef bytes low, high
    cdef Cursor* cursors
    cdef uint32_t* losers  # losers[0] is the winner
    cdef uint32_t count
    cdef bint winner_used  # the winner's cursor must advance before the next record is read
    cdef bint in_group  # there is a current key, which the `group_` fields describe
    cdef bint reading  # a thread is reading a value
    cdef Bytes group_key, group_form
    cdef uint64_t group_high, group_low
    cdef ValueStream stream  # the unread values of the open record
    cdef object large_value
    cdef public object broken  # an error in reading, kept so that user code cannot catch it and go on
    cdef readonly object key  # the key that is being reduced
    cdef readonly list heavy  # a heap of the keys with the most values: (count, bytes, encoded key, key)
    cdef readonly int64_t keys_read, values_read, bytes_read

    def __init__(self, segments, Codec codec not None, bytes low=None, bytes high=None):
        cdef uint32_t i
        self.codec = codec
        self.low = low
        self.high = high
        self.heavy = []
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
            self.losers[0] = self.build_tree(1)

    def __dealloc__(self):
        free(self.cursors)
        free(self.losers)
        release(&self.group_key)
        release(&self.group_form)

    @property
    def encoded_key(self):
        return to_bytes(self.group_key.data, self.group_key.size)

    cdef uint32_t build_tree(self, uint32_t node) noexcept:
        """Play all the matches below a node, record their losers, and return the winner."""
        if node >= self.count:
            return node - self.count
        cdef uint32_t left = self.build_tree(2 * node), right = self.build_tree(2 * node + 1)
        cdef bint left_wins = wins(self.cursors, left, right)
        self.losers[node] = right if left_wins else left
        return left if left_wins else right

    cdef int advance(self, uint32_t number) except -1:
        """Move a cursor to its segment's next record, and read another block if need be."""
        cdef Cursor* cursor = self.cursors + number
        cdef uint64_t head[2]
        while cursor.rest.start == cursor.rest.end:
            PyErr_CheckSignals()
            block = self.segments[number].next_block()
            if block is None:
                return self.end_cursor(number)
            cursor.rest = span_of_view(block)
            self.blocks[number] = block
        take_sized(&cursor.rest, &cursor.key)
        take_sized(&cursor.rest, &cursor.form)
        take_sized(&cursor.rest, &cursor.values)
        if self.high is not None and compare(cursor.key, span_of_bytes(self.high)) >= 0:
            return self.end_cursor(number)
        if cursor.rest.end - cursor.key.start >= HEAD:
            load_head(cursor.key.start, length(cursor.key), head)
        else:
            head[0] = head[1] = 0
            memcpy(head, cursor.key.start, length(cursor.key))
        cursor.high = swap_bytes(head[0])
        cursor.low = swap_bytes(head[1])
        prefetch(cursor.rest.start + 128)
        return 0

    cdef int end_cursor(self, uint32_t number) except -1:
        """Mark a cursor as ended, and release its block."""
        self.cursors[number].ended = True
        self.cursors[number].high = self.cursors[number].low = ~0ULL
        self.blocks[number] = None
        return 0

    cdef inline Cursor* winner(self) except NULL:
        """Return the cursor of the next unused record. It has ended if no records are left."""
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
                self.losers[node] = best if swap else other  # a form that can compile without a branch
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
        """Move to the next key, past any unread values of this one. Return whether there is such a key."""
        cdef Cursor* cursor = self.winner()
        while self.in_group and self.continues_group(cursor):
            self.winner_used = True
            cursor = self.winner()
        self.in_group = not cursor.ended
        if self.in_group:
            self.group_high = cursor.high
            self.group_low = cursor.low
            self.group_key.size = self.group_form.size = 0
            put(&self.group_key, cursor.key.start, length(cursor.key))
            if length(cursor.form):
                put(&self.group_form, cursor.form.start, length(cursor.form))
        return self.in_group

    cdef inline int open_record(self, Cursor* cursor) except -1:
        """Point `stream` at the values of the winning record, and mark that record as used."""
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
        """Return whether the current key has another value, which `stream` then holds."""
        cdef Cursor* cursor
        if has_more(&self.stream):
            return True
        cursor = self.winner()
        if not self.continues_group(cursor):
            return False
        self.open_record(cursor)
        return True

    cdef inline object decode_group_key(self, size_t skipped_bytes):
        """Return the current key as a Python object. `skipped_bytes` is 1 for a placement record, and else 0."""
        return self.codec.key_from(
            span_of(self.group_key.data + skipped_bytes, self.group_key.size - skipped_bytes),
            span_of(self.group_form.data, self.group_form.size),
        )

    def next_batch(self):
        """Return about 64 KB of the next values, whatever their keys are. The list is empty at the end."""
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
        """Write all remaining records to a `RunWriter`, as one partition, and finish it."""
        cdef BlockBuilder blocks = BlockBuilder(run)
        cdef Cursor* cursor = self.winner()
        while not cursor.ended:
            self.open_record(cursor)
            blocks.add(0, cursor.key, cursor.form, self.stream.span)
            cursor = self.winner()
        blocks.finish()
