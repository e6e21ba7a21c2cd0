# Hand each key and its values to reduce.

cdef enum:
    HEAVY_KEYS = 10

cdef object NO_KEY = object()


@cython.final
@cython.no_gc
@cython.freelist(4)
cdef class ReduceValues:
    cdef Merger merger  # None once the key has been reduced
    cdef object source  # takes the merger's place when values are sorted

    def __iter__(self):
        return self

    def __next__(self):
        cdef Stream* stream
        if self.merger is None:
            raise misuse.stale_values()
        if self.source is not None:
            return next(self.source)
        stream = &self.merger.stream
        if stream.repeats and stream.repeated.start[0] < INT:
            stream.repeats -= 1
            self.merger.values_read += 1
            return <long>stream.repeated.start[0]
        value = read_value(self.merger)
        if value is NO_KEY:
            raise StopIteration
        return value

    def __call__(self, key=NO_KEY, partition=None):
        if self.merger is not None and key is not NO_KEY and key is not self.merger.key and key != self.merger.key:
            raise misuse.other_key(key)
        value = next(self, NO_KEY)
        if value is None:
            raise misuse.none_value()
        return None if value is NO_KEY else value

    @property
    def __array_struct__(self):
        raise misuse.values_as_array()

    def __repr__(self):
        return misuse.VALUES_REPR

    def __reduce__(self):
        raise misuse.values_escaped()


cdef inline object read_value(Merger merger):
    """The key's next value, or NO_KEY. A failure is kept, so that user code cannot catch it and go on."""
    if merger.reading:  # reading a block lets other threads run
        raise misuse.shared_values()
    merger.reading = True
    try:
        if not merger.has_value():
            return NO_KEY
        merger.values_read += 1
        return merger.codec.next_value(&merger.stream)
    except BaseException as error:
        merger.broken = error
        raise
    finally:
        merger.reading = False


cdef inline ReduceValues values_of(Merger merger, source):
    cdef ReduceValues values = ReduceValues.__new__(ReduceValues)
    values.merger, values.source = merger, source
    return values


cdef object add_up(Merger merger, ReduceValues values):
    """`sum(values)`, with the leading integers added as machine words."""
    cdef Stream* stream = &merger.stream
    cdef Span rest
    cdef int64_t number, times, total = 0, next_total
    while merger.has_value():
        if not stream.repeats and stream.span.start[0] == REPEAT:
            start_repeat(stream)
        rest, times = stream.repeated if stream.repeats else stream.span, max(1, stream.repeats)
        if (
            not take_int(&rest, &number)
            or multiply_overflows(number, times, &number)
            or add_overflows(total, number, &next_total)
        ):
            return builtin_sum(values, total)
        if not stream.repeats:
            stream.span = rest
        total, stream.repeats = next_total, 0
        merger.values_read += times
    return total


cdef int check_placements(Merger merger) except -1:
    first = read_value(merger)
    while (other := read_value(merger)) is not NO_KEY:
        if other != first:
            raise CallbackError("partitioner", merger.group_object(1)) from misuse.split_key(first, other)
    merger.values_read = merger.bytes_read = 0
    return 0


cdef int64_t note_heavy_key(Merger merger, int64_t count, int64_t size) except -1:
    """Returns the count that a key must exceed from now on."""
    heapq.heappush(merger.heavy, (count, size, merger.encoded_key, merger.key))
    if len(merger.heavy) > HEAVY_KEYS:
        heapq.heappop(merger.heavy)
    return merger.heavy[0][0] if len(merger.heavy) == HEAVY_KEYS else 0


def reduce_groups(Merger merger not None, reduce, partition=None, arrange=None, SideMaker maker=None, list ends=None):
    cdef bint builtin = is_builtin_fold(reduce)
    cdef int64_t count, size, heavy_from = 0
    cdef ReduceValues values, unsorted
    while merger.next_group():
        if merger.group_key.size and merger.group_key.data[0] == KEY_PLACEMENT:
            check_placements(merger)
            continue
        key = merger.key = merger.group_object(0)
        merger.keys_read += 1
        count, size = merger.values_read, merger.bytes_read
        values = unsorted = values_of(merger, None)
        try:
            if arrange is not None:
                values = values_of(merger, arrange(unsorted))
            if maker is not None:
                result = reduce(*sides_of(merger, maker, ends))
            elif builtin:
                result = add_up(merger, values) if reduce is builtin_sum and arrange is None else reduce(values)
            else:
                result = reduce(key, values) if partition is None else reduce(key, values, partition)
            if result is values:
                raise misuse.values_escaped()
            if PyIter_Check(result):
                emit_pairs(result)
            elif result is not None:
                send(key, result)
        except Exception as error:
            misuse.explain_values(error)
            raise
        finally:
            values.merger = unsorted.merger = None
        if merger.broken is not None:
            raise merger.broken
        if merger.reading:
            raise misuse.stale_values()
        if merger.values_read - count > heavy_from:
            heavy_from = note_heavy_key(merger, merger.values_read - count, merger.bytes_read - size)
