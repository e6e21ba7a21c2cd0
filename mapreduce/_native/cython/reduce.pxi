# The reduce loop: it calls the user's reduce for each key of a merger, and emits what that returns.
#
# Values are decoded only as reduce asks for them, so a key may have more of them than fit in memory. For the same
# reason, a key's iterator is valid only until its reduce has finished.

cdef enum:
    HEAVY_KEYS = 10  # how many of the keys with the most values are recorded

cdef object NO_KEY = object()  # stands for a missing argument, and for the end of a key's values


@cython.final
@cython.no_gc
@cython.freelist(4)
cdef class ReduceValues:
    """Iterates once over the values of one key. Calling it returns the next value, or None at the end."""

    cdef Merger merger  # None once the key has been reduced
    cdef object source  # takes the merger's place when values are sorted

    def __iter__(self):
        return self

    def __next__(self):
        cdef ValueStream* stream
        if self.merger is None:
            raise misuse.stale_values()
        if self.source is not None:
            return next(self.source)
        stream = &self.merger.stream
        if stream.repeats and stream.repeated.start[0] < INT:  # a repeated small integer needs no decoding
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
    """Return the key's next value, or NO_KEY. A failure is kept, so that user code cannot catch it and go on."""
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
    values.merger = merger
    values.source = source
    return values


cdef object sum_values(Merger merger, ReduceValues values):
    """Return `sum(values)`. The leading integers are added as machine words, and a repeat is multiplied."""
    cdef ValueStream* stream = &merger.stream
    cdef Span rest
    cdef int64_t number, times, total = 0, next_total
    while merger.has_value():
        if not stream.repeats and stream.span.start[0] == REPEAT:
            start_repeat(stream)
        if stream.repeats:
            rest = stream.repeated
        else:
            rest = stream.span
        times = max(1, stream.repeats)
        if (
            not take_int(&rest, &number)
            or multiply_overflows(number, times, &number)
            or add_overflows(total, number, &next_total)
        ):
            return builtin_sum(values, total)
        if not stream.repeats:
            stream.span = rest
        total = next_total
        stream.repeats = 0
        merger.values_read += times
    return total


cdef int check_placements(Merger merger) except -1:
    """Raise if a key's placement records show that the partitioner sent it to two partitions.

    These records sort before all real keys, so the merger's counts can simply be reset to leave them out.
    """
    first = read_value(merger)
    while True:
        other = read_value(merger)
        if other is NO_KEY:
            break
        if other != first:
            raise CallbackError("partitioner", merger.decode_group_key(1)) from misuse.split_key(first, other)
    merger.values_read = merger.bytes_read = 0
    return 0


cdef int64_t record_heavy_key(Merger merger, int64_t count, int64_t size) except -1:
    """Add the current key to the heap of heavy keys. Return the count that a key must exceed from now on."""
    heapq.heappush(merger.heavy, (count, size, merger.encoded_key, merger.key))
    if len(merger.heavy) > HEAVY_KEYS:
        heapq.heappop(merger.heavy)
    if len(merger.heavy) == HEAVY_KEYS:
        return merger.heavy[0][0]
    return 0


# What the reduce loop needs to find the keys with the most values.
cdef struct KeyTally:
    int64_t values_before, bytes_before  # what the merger had read before the current key
    int64_t heavy_threshold


cdef inline int begin_key(Merger merger, KeyTally* tally) except -1:
    """Move to the next key that is to be reduced, and decode it. Return whether there is one."""
    while merger.next_group():
        if merger.group_key.size and merger.group_key.data[0] == KEY_PLACEMENT:
            check_placements(merger)
            continue
        merger.key = merger.decode_group_key(0)
        merger.keys_read += 1
        tally.values_before = merger.values_read
        tally.bytes_before = merger.bytes_read
        return True
    return False


cdef inline int end_key(Merger merger, KeyTally* tally) except -1:
    """Raise any error in reading the key's values, and record the key if it had many."""
    cdef int64_t count = merger.values_read - tally.values_before
    if merger.broken is not None:
        raise merger.broken
    if merger.reading:
        raise misuse.stale_values()
    if count > tally.heavy_threshold:
        tally.heavy_threshold = record_heavy_key(merger, count, merger.bytes_read - tally.bytes_before)
    return 0


def reduce_groups(Merger merger not None, reduce, partition=None, arrange=None, JoinInputBuilder maker=None, list ends=None):
    """Call `reduce` for each key of the merger, and emit what it returns or yields.

    `partition`, if given, is passed to reduce as a third argument. `arrange` turns a key's values into a sorted
    iterator. `maker` and `ends` are given for a join; see `join_arguments`.
    """
    cdef bint is_builtin = is_builtin_fold(reduce)
    cdef KeyTally tally = KeyTally(0, 0, 0)
    cdef ReduceValues values, unsorted
    while begin_key(merger, &tally):
        key = merger.key
        values = unsorted = values_of(merger, None)
        try:
            if arrange is not None:
                values = values_of(merger, arrange(unsorted))
            if maker is not None:
                result = reduce(*join_arguments(merger, maker, ends))
            elif reduce is builtin_sum and arrange is None:
                result = sum_values(merger, values)
            elif is_builtin:
                result = reduce(values)
            elif partition is None:
                result = reduce(key, values)
            else:
                result = reduce(key, values, partition)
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
        end_key(merger, &tally)
