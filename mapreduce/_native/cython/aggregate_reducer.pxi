# The reduce loop of a job whose reduce is made of aggregates.
#
# A key's partials are copied out of the merger, and `aggregate_results.pxi` makes each aggregate's result from their
# bytes. The Python code gets only the aggregates that it declines, and the keys whose partials do not fit in memory.

@cython.final
cdef class KeyFinisher(AggregateSet):
    """Makes the result of a merger's current key."""

    cdef Merger merger
    cdef object reducer  # the `PartialReducer`
    cdef tuple names  # of the aggregates, or None if the job has one and no dict
    cdef size_t memory  # for the gathered partials, and as much again for the work on them
    cdef Bytes gathered, scratch
    cdef Bytes cursors  # a `Span` for the unread part of each gathered partial, and then a copy of those
    cdef size_t partial_count
    cdef HashTable seen

    def __init__(self, codec, parts, Merger merger not None, reducer):
        self.merger = merger
        self.reducer = reducer
        self.names = reducer.names
        self.memory = min(reducer.compiled_memory // 2, limits.MAX_BUFFER_BYTES)
        self.gathered.expected = self.scratch.expected = self.memory + SLACK
        self.seen.entries.expected = self.seen.keys.expected = self.memory + STAGE_BYTES

    def __dealloc__(self):
        release(&self.gathered)
        release(&self.scratch)
        release(&self.cursors)
        release_table(&self.seen)

    cdef object result(self):
        cdef int index
        cdef dict results
        if not self.gather() or not self.open_tuples():
            return self.reduce_in_python()
        if self.names is None:
            return self.result_of(0)
        results = {}
        for index in range(self.count):
            results[<object>PyTuple_GET_ITEM(self.names, index)] = self.result_of(index)
        return results

    cdef int gather(self) except -1:
        """Copy the key's partials, and point the cursors at them. Return False if the merger still has some."""
        cdef Merger merger = self.merger
        cdef size_t i, size
        cdef Span* cursors
        cdef const uint8_t* at
        cdef bint is_complete = True
        self.gathered.size = self.cursors.size = self.partial_count = 0
        while merger.has_value():
            size = length(merger.stream.span)
            if self.gathered.size + size + 2 * self.cursors.size > self.memory:
                is_complete = False
                break
            put(&self.gathered, merger.stream.span.start, size)
            put(&self.cursors, &merger.stream.span, sizeof(Span))  # for its length, since `gathered` may move
            merger.stream.span.start = merger.stream.span.end
            self.partial_count += 1
        merger.values_read += self.partial_count
        reserve(&self.cursors, self.cursors.size)
        cursors = <Span*>self.cursors.data
        at = self.gathered.data
        for i in range(self.partial_count):
            cursors[i] = span_of(at, length(cursors[i]))
            at = cursors[i].end
        return is_complete

    cdef int open_tuples(self) except -1:
        """Move each cursor to the first aggregate's partial. Return False, with none moved, if one is not a tuple."""
        cdef Span* cursors = <Span*>self.cursors.data
        cdef size_t i
        if self.count == 1:
            return True
        for i in range(self.partial_count):
            if cursors[i].start[0] != TUPLE:
                return False
        for i in range(self.partial_count):
            cursors[i].start += 1
            if take_varint(cursors + i) != self.count:
                malformed()
        return True

    cdef object result_of(self, int index):
        """Return one aggregate's result, and move the cursors past its partials."""
        cdef Span* cursors = <Span*>self.cursors.data
        cdef size_t i
        for i in range(self.partial_count):
            cursors[self.partial_count + i] = cursors[i]
        result = self.try_finish(self.specs + index, cursors, self.partial_count)
        if self.scratch.capacity >= MAPPED_FROM:
            release(&self.scratch)
        if result is not DECLINED:
            return result
        memcpy(cursors, cursors + self.partial_count, self.cursors.size)
        return self.reducer.reduce_part(index, self.merger.key, self.decoded_partials())

    cdef inline object try_finish(self, AggregateSpec* spec, Span* partials, size_t count):
        if spec.kind == COUNT:
            return finish_count(partials, count)
        if spec.kind == SUM:
            return finish_sum(partials, count, spec.is_mean, self.codec)
        if spec.kind <= MAX:
            return finish_best(partials, count, spec.kind, &self.scratch, self.codec)
        if spec.kind == VARIANCE:
            return finish_variance(partials, count, spec.is_deviation)
        if spec.kind == FIRST or spec.kind == LAST:
            return finish_first_or_last(partials, count, spec.kind, self.codec)
        if spec.kind == TOP:
            return finish_top(partials, count, spec.k, &self.scratch, self.memory, self.codec)
        if spec.kind == COLLECT:
            return finish_collect(partials, count, self.codec)
        if spec.kind == QUANTILE:
            return finish_quantile(partials, count, spec.q, &self.scratch, self.memory)
        if spec.kind == DISTINCT:
            return self.count_distinct(partials, count)
        return DECLINED

    cdef object count_distinct(self, Span* partials, size_t count):
        if not self.seen.mask:
            resize_index(&self.seen, 6)
        result = finish_distinct(partials, count, self.gathered.data, &self.seen, self.memory)
        if self.seen.mask > 0xFF or self.seen.keys.capacity >= MAPPED_FROM:
            release_table(&self.seen)
        else:  # A small table is cheaper to empty than to make again.
            memset(self.seen.index.data, 0, self.seen.index.size)
            self.seen.count = self.seen.entries.size = self.seen.keys.size = 0
        return result

    cdef object reduce_in_python(self):
        """Give the gathered partials, and then any that the merger still has, to the Python code."""
        cdef ReduceValues rest = values_of(self.merger, None)
        try:
            return self.reducer.reduce(self.merger.key, chain(self.decoded_partials(), rest))
        finally:
            rest.merger = None

    cdef object decoded_partials(self):
        """Return an iterator that decodes the next value at each cursor."""
        return map(self.decode_at, range(self.partial_count))

    def decode_at(self, size_t number):
        if number >= self.partial_count:
            raise IndexError(number)
        return self.codec.take_value(<Span*>self.cursors.data + number, 0)


def reduce_partials(Merger merger not None, reducer):
    """Emit the result of a job's aggregates for each key of the merger, whose values are partials."""
    cdef KeyFinisher finisher = KeyFinisher(merger.codec, tuple(reducer.parts), merger, reducer)
    cdef KeyTally tally = KeyTally(0, 0, 0)
    while begin_key(merger, &tally):
        send(merger.key, finisher.result())
        end_key(merger, &tally)
