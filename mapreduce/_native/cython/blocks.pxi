# Packs records into the blocks of a run file.
#
# A record is a key, its form and some of its values, each after its size as a varint. A key with many values takes
# several records. A value that is longer than LARGE_VALUE gets a block of its own, so that it is read only if reduce
# asks for it. A record with no values announces such a block.

cdef inline uint8_t* write_sized(uint8_t* to, Span data) noexcept:
    """Write a size as a varint and then the data, and return the address after them."""
    to = write_varint(to, length(data))
    copy_exactly(to, data.start, length(data))
    return to + length(data)


@cython.final
cdef class BlockBuilder:
    """Collects sorted records, and passes each full block to a `RunWriter`. A block has only one partition."""

    cdef object run
    cdef Bytes block
    cdef size_t limit, widest_key
    cdef uint32_t partition

    def __init__(self, run):
        self.run = run
        self.limit = run.block_size

    def __dealloc__(self):
        release(&self.block)

    cdef inline int add(self, uint32_t partition, Span key, Span form, Span values) except -1:
        """Add a key with one or more encoded values."""
        if partition != self.partition:
            self.write_block()
            self.partition = partition
        self.widest_key = max(self.widest_key, length(key) + length(form))
        if length(values) > LARGE_VALUE:
            return self.add_in_parts(key, form, values)
        return self.add_record(key, form, values)

    cdef inline int add_record(self, Span key, Span form, Span values) except -1:
        cdef uint8_t* to = reserve(&self.block, length(key) + length(form) + length(values) + 15)
        to = write_sized(to, key)
        to = write_sized(to, form)
        to = write_sized(to, values)
        self.block.size = to - self.block.data
        if self.block.size >= self.limit:
            return self.write_block()
        return 0

    cdef int add_in_parts(self, Span key, Span form, Span values) except -1:
        """Add values that are too long for one record, as several records and large-value blocks."""
        cdef Span part = span_of(values.start, 0)
        while values.start < values.end:
            skip_value(&values, 0)
            if values.start - part.start > LARGE_VALUE and length(part):
                self.add_record(key, form, part)
                part.start = part.end
            part.end = values.start
            if length(part) > LARGE_VALUE:
                self.add_record(key, form, span_of(NULL, 0))
                self.write_block()
                self.run.write_large_value(to_bytes(part.start, length(part)))
                part.start = part.end
        if length(part):
            return self.add_record(key, form, part)
        return 0

    cdef int write_block(self) except -1:
        """Write the pending records, if there are any. The run writer answers with the next block's size."""
        cdef Span block = span_of(self.block.data, self.block.size), first_key
        if self.block.size:
            take_sized(&block, &first_key)
            self.limit = self.run.write_block(
                self.partition,
                to_bytes(first_key.start, length(first_key)),
                to_bytes(self.block.data, self.block.size),
            )
            self.block.size = 0
        return 0

    cdef int finish(self) except -1:
        self.write_block()
        self.run.finish(self.widest_key)
        return 0
