# Encodes the states of a `StateTable` as the partials that `_shuffle/aggregates` defines.
#
# For example, a sum of 2 and 3 becomes [2, 5]: a count, and then what is to be added up. With several aggregates, a
# key's partial is a tuple of theirs. Each record of a run holds exactly one partial. A key has one such record, after
# one more for each sealed piece of a long list, in which the other aggregates' partials are None.

cdef inline int put_real(Bytes* out, double real) except -1:
    cdef uint8_t* to = reserve(out, 9)
    to[0] = FLOAT
    memcpy(to + 1, &real, 8)
    out.size += 9
    return 0


cdef inline int put_list_partial(Bytes* out, Bytes* arena, Region* region) except -1:
    put_counted(out, LIST, region.count)
    return put(out, arena.data + region.at, region.size)


cdef int put_sum_partial(Bytes* out, SumState* total, const double* square_terms, Codec codec) except -1:
    """Append the partial of a sum. `square_terms` is NULL, or has the floats of a sum of squares."""
    cdef double reals[SQUARE_TERMS]
    cdef int i, real_count = 0
    cdef bint has_scaled = total.seen & (SAW_INT | SAW_DECIMAL | SAW_DURATION) != 0
    if square_terms != NULL:
        for i in range(SQUARE_TERMS):
            reals[real_count] = square_terms[i]
            real_count += square_terms[i] != 0
    elif total.seen & SAW_FLOAT:
        reals[0] = non_finite_sum(total) if total.seen & SAW_NON_FINITE else total.high
        reals[1] = total.low
        real_count = 1 + (total.low != 0)
    others = () if total.python_total == NULL else (<object>total.python_total).addends()
    put_counted(out, LIST, 1 + real_count + has_scaled + len(others))
    put_int(out, total.count)
    for i in range(real_count):
        put_real(out, reals[i])
    if has_scaled:
        codec.put_value(out, scaled_sum_of(total))
    if total.python_total != NULL:
        for addend in others:
            codec.put_value(out, addend)
    return 0


@cython.final
cdef class PartialWriter:
    """Writes the partials of a table's keys for a spill."""

    cdef StateTable table
    cdef Bytes out

    def __init__(self, StateTable table not None):
        self.table = table

    def __dealloc__(self):
        release(&self.out)

    cdef inline void prefetch_partials(self, uint32_t far, uint32_t near) noexcept:
        """Prefetch the states of entry `far`, and the regions of entry `near`. Either may be a placement record."""
        cdef int index
        cdef Region* region
        if max(far, near) * self.table.stride >= self.table.states.size:
            return
        self.table.prefetch_states(far * self.table.stride)
        for index in range(self.table.count):
            if self.table.specs[index].kind >= FIRST:
                region = <Region*>(self.table.states.data + near * self.table.stride + self.table.specs[index].offset)
                prefetch(self.table.arena.data + region.at)
                prefetch(self.table.arena.data + region.at + region.size // 2)
                prefetch(self.table.arena.data + region.at + region.size)

    cdef int write(self, BlockBuilder blocks, uint32_t partition, Span key, Span form, uint32_t number) except -1:
        """Add the records of entry `number` to a run."""
        cdef uint8_t* states = self.table.states.data + number * self.table.stride
        cdef Region* region
        cdef int index
        if self.table.holds_objects:
            for index in range(self.table.count):
                region = <Region*>(states + self.table.specs[index].offset)
                if self.table.specs[index].kind > TOP and region.sealed != NULL:
                    for partial in <list>region.sealed:
                        blocks.add(partition, key, form, self.with_others_empty(index, partial))
        self.begin()
        for index in range(self.table.count):
            self.put_partial(index, states + self.table.specs[index].offset)
        return blocks.add(partition, key, form, span_of(self.out.data, self.out.size))

    cdef inline int begin(self) except -1:
        self.out.size = 0
        if self.table.count > 1:
            put_counted(&self.out, TUPLE, self.table.count)
        return 0

    cdef Span with_others_empty(self, int index, bytes partial) except *:
        """Return a key's partial in which only one aggregate has anything. The bytes are valid until the next one."""
        cdef int other
        self.begin()
        for other in range(self.table.count):
            if other == index:
                put(&self.out, PyBytes_AS_STRING(partial), len(partial))
            else:
                put_byte(&self.out, NONE)
        return span_of(self.out.data, self.out.size)

    cdef inline int put_partial(self, int index, uint8_t* state) except -1:
        cdef AggregateSpec* spec = self.table.specs + index
        cdef Bytes* out = &self.out
        cdef VarianceState* variance = <VarianceState*>state
        cdef Region* region = <Region*>state
        if spec.kind == COUNT:
            return put_int(out, (<int64_t*>state)[0])
        if spec.kind == SUM:
            return put_sum_partial(out, <SumState*>state, NULL, self.table.codec)
        if spec.kind == VARIANCE:
            put_counted(out, TUPLE, 2)
            put_sum_partial(out, &variance.values, NULL, self.table.codec)
            return put_sum_partial(out, &variance.squares, variance.square_terms, self.table.codec)
        if spec.kind <= MAX:
            return self.table.codec.put_value(out, best_of(<BestState*>state))
        if spec.kind == CUSTOM:
            return self.put_custom_partial(index, <CustomState*>state)
        if spec.kind <= LAST:
            return put(out, self.table.arena.data + region.at, region.size)
        if spec.kind == TOP and region.count > spec.k:
            cut_to_top(&self.table.arena, region, spec.k, &self.table.scratch)
        return put_list_partial(out, &self.table.arena, region)

    cdef int put_custom_partial(self, int index, CustomState* custom) except -1:
        cdef size_t content = begin_bytes(&self.out)
        try:
            self.table.codec.put_value(&self.out, <object>custom.held)
        except Exception as error:
            raise CallbackError(repr(self.table.parts[index]), self.table.key_at(custom)) from error
        return end_bytes(&self.out, content)
