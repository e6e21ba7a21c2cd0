# Gathers encoded values into chunks of pairs, which `PairColumns` decodes without making an object for each row.
#
# There is no fallback. Without these, rows are taken from a merger one at a time.

cdef Bytes spare_pair_chunk


def next_pair_chunk(Merger merger not None, bint are_pairs):
    """Return the merger's next few values as encoded pairs, and their number, which is 0 at the end.

    If they `are_pairs` of a Result, each record has just one. Any other value becomes the pair `(None, value)`.
    """
    cdef Bytes chunk = Bytes(NULL, 0, 0, 0)
    cdef Py_ssize_t count = 0
    cdef Cursor* cursor
    cdef Span value
    swap_and_clear(&chunk, &spare_pair_chunk)
    try:
        while count < PAIR_CHUNK_ROWS and chunk.size < PAIR_CHUNK_BYTES:
            if not has_more(&merger.stream):
                cursor = merger.winner()
                if cursor.ended:
                    break
                merger.open_record(cursor)
            if are_pairs:
                value = merger.stream.span
                merger.stream.span.start = value.end
            else:
                value = take_encoded(&merger.stream)
                put_counted(&chunk, TUPLE, 2)
                put_byte(&chunk, NONE)
            put(&chunk, value.start, length(value))
            count += 1
        merger.values_read += count
        return to_bytes(chunk.data, chunk.size), count
    finally:
        keep_or_release(&chunk, &spare_pair_chunk)


def next_chunk_of_firsts(Merger merger not None):
    """Do as `next_pair_chunk` for a merger of the partials of `agg.first`, with one value for each key."""
    cdef Bytes chunk = Bytes(NULL, 0, 0, 0)
    cdef Py_ssize_t count = 0
    cdef Span partial, value = span_of(NULL, 0)
    swap_and_clear(&chunk, &spare_pair_chunk)
    try:
        while count < PAIR_CHUNK_ROWS and chunk.size < PAIR_CHUNK_BYTES and merger.next_group():
            if not merger.has_value():
                malformed()
            partial = take_encoded(&merger.stream)
            if not take_bytes(&partial, &value):
                malformed()
            put_counted(&chunk, TUPLE, 2)
            put_byte(&chunk, NONE)
            put(&chunk, value.start, length(value))
            merger.stream = stream_of(span_of(NULL, 0))  # the key's later partials are not needed
            count += 1
        merger.keys_read += count
        merger.values_read += count
        return to_bytes(chunk.data, chunk.size), count
    finally:
        keep_or_release(&chunk, &spare_pair_chunk)


cdef inline Span take_encoded(ValueStream* stream) except *:
    """Consume the next value of a stream that has one, and return its bytes."""
    cdef Span value
    if not stream.repeats and stream.span.start[0] == REPEAT:
        start_repeat(stream)
    if stream.repeats:
        stream.repeats -= 1
        return stream.repeated
    value.start = stream.span.start
    skip_value(&stream.span, 0)
    value.end = stream.span.start
    return value


def pairs_of_chunk(bytes encoded not None, Codec codec not None):
    """Return a chunk's pairs as Python objects."""
    cdef Span rest = span_of_bytes(encoded)
    cdef list pairs = []
    while length(rest):
        take(&rest, 2)  # The halves are decoded apart, since either may be nested to the limit.
        first = codec.take_value(&rest, 0)
        pairs.append((first, codec.take_value(&rest, 0)))
    return pairs


cdef object chunks_of_side(Side side):
    if side.earlier is None:
        return (side.last,)
    return chain(side.earlier.near(0)[0], (side.last,))


@cython.final
cdef class JoinPairer:
    """A join's reduce that gives chunks of `(left row, right row)` pairs to `take_chunk(encoded, count)`.

    `_dataset/joins.py` defines which pairs those are, in `JoinRules.pairs`. A filler is the encoded row that stands in
    for a missing one, or None if the join then gives no pair.
    """

    cdef object take_chunk
    cdef bytes left_filler, right_filler
    cdef bytes match_filler  # stands in for all of a key's right rows, if a left row is given only once
    cdef bint gives_matches, has_several_keys
    cdef Bytes chunk
    cdef Py_ssize_t count

    def __init__(self, take_chunk, *, left_filler, right_filler, match_filler, gives_matches, has_several_keys):
        self.take_chunk = take_chunk
        self.left_filler = left_filler
        self.right_filler = right_filler
        self.match_filler = match_filler
        self.gives_matches = gives_matches
        self.has_several_keys = has_several_keys

    def __dealloc__(self):
        release(&self.chunk)

    def reduce(self, key, Side lefts not None, Side rights not None):
        if not lefts.count or not rights.count or key is None or (self.has_several_keys and None in key):
            if lefts.count and self.right_filler is not None:
                self.add_each(lefts, span_of_bytes(self.right_filler), are_left=True)
            if rights.count and self.left_filler is not None:
                self.add_each(rights, span_of_bytes(self.left_filler), are_left=False)
        elif self.match_filler is not None:
            self.add_each(lefts, span_of_bytes(self.match_filler), are_left=True)
        elif self.gives_matches:
            self.add_product(lefts, rights)

    cdef int add_product(self, Side lefts, Side rights) except -1:
        cdef ValueStream stream
        cdef bytes rows
        if lefts.count == 1 and lefts.earlier is None:
            return self.add_each(rights, span_of_bytes(lefts.last), are_left=False)
        if rights.count == 1 and rights.earlier is None:
            return self.add_each(lefts, span_of_bytes(rights.last), are_left=True)
        for rows in chunks_of_side(lefts):
            stream = stream_of(span_of_bytes(rows))
            while has_more(&stream):
                self.add_each(rights, take_encoded(&stream), are_left=False)
        return 0

    cdef int add_each(self, Side side, Span other, bint are_left) except -1:
        """Pair each row of a side with one other row."""
        cdef ValueStream stream
        cdef bytes rows
        if side.count == 1 and side.earlier is None:
            return self.add_pair(span_of_bytes(side.last), other, are_left)
        for rows in chunks_of_side(side):
            stream = stream_of(span_of_bytes(rows))
            while has_more(&stream):
                self.add_pair(take_encoded(&stream), other, are_left)
        return 0

    cdef inline int add_pair(self, Span row, Span other, bint is_left) except -1:
        if not is_left:
            row, other = other, row
        put_counted(&self.chunk, TUPLE, 2)
        put(&self.chunk, row.start, length(row))
        put(&self.chunk, other.start, length(other))
        self.count += 1
        if self.count >= PAIR_CHUNK_ROWS or self.chunk.size >= 2 * PAIR_CHUNK_BYTES:
            self.flush()
        return 0

    def flush(self):
        """Pass on the pairs that are pending."""
        cdef Py_ssize_t count = self.count
        if count:
            encoded = to_bytes(self.chunk.data, self.chunk.size)
            self.count = self.chunk.size = 0
            self.take_chunk(encoded, count)
