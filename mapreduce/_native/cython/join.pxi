# Gives the reduce of a join one sequence of values for each input: `reduce(key, orders, customers)`.
#
# No map task reads two inputs, and the merger's segments are ordered by input. Since ties go to the earlier segment, a
# key's values arrive input by input, and need no tag to say where they came from.
#
# The values stay encoded, so each pass over them gets fresh copies. They are collected in chunks, which go to disk once
# they exceed a memory limit.

cdef enum:
    CHUNK_BYTES = 0x8000


@cython.final
cdef class Side:
    """Holds one input's values for one key, and behaves like a read-only list of them."""

    cdef Codec codec
    cdef object earlier  # the chunks before `last`, if there are any
    cdef bytes last
    cdef Py_ssize_t count
    cdef readonly size_t size

    def __len__(self):
        return self.count

    def __iter__(self):
        if self.earlier is None:
            return self.reader(None)
        return self.reader(self.earlier.near(0)[0])

    def _near(self, index):
        """Return an iterator from the start of the chunk that has value `index`, and the number of values before it."""
        if self.earlier is None:
            return self.reader(None), 0
        chunks, before = self.earlier.near(index)
        return self.reader(chunks), before

    cdef inline SideReader reader(self, earlier):
        cdef SideReader reader = SideReader.__new__(SideReader)
        reader.codec = self.codec
        reader.earlier = earlier
        reader.last = self.last
        return reader

    def __eq__(self, other):
        return join_inputs.equals(self, other)

    def __add__(self, other):
        return join_inputs.joined(self, other)

    def __radd__(self, other):
        return join_inputs.joined(other, self)

    def __getitem__(self, index):
        return join_inputs.item_of(self, index)

    def __repr__(self):
        return join_inputs.describe(self)

    def __reduce__(self):
        return list, (self.tolist(),)

    def tolist(self):
        return list(self)


@cython.final
@cython.no_gc
@cython.freelist(8)
cdef class SideReader:
    """Iterates over one join input's values, and decodes them a chunk at a time."""

    cdef Codec codec
    cdef object earlier
    cdef bytes last, chunk
    cdef ValueStream stream
    cdef bint reading

    def __iter__(self):
        return self

    def __next__(self):
        if self.reading:  # reading a chunk lets other threads run
            raise RuntimeError("an iterator over an input's values is being used by two threads at once")
        self.reading = True
        try:
            while not has_more(&self.stream):
                if self.earlier is None:
                    chunk = None
                else:
                    chunk = next(self.earlier, None)
                if chunk is None:
                    chunk = self.last
                    self.last = None
                if chunk is None:
                    break
                self.chunk = chunk
                self.stream = stream_of(span_of_bytes(self.chunk))
            else:
                return self.codec.next_value(&self.stream)
        finally:
            self.reading = False
        raise StopIteration


@cython.final
cdef class JoinInputBuilder:
    """Builds the sequences of a join's values, one at a time. Each keeps about `memory` bytes off the disk."""

    cdef Codec codec
    cdef size_t memory
    cdef Bytes pending
    cdef Side side

    def __init__(self, Codec codec not None, size_t memory):
        self.codec = codec
        self.memory = memory

    def __dealloc__(self):
        release(&self.pending)

    cdef inline int begin(self) except -1:
        """Start a new, empty sequence."""
        self.side = Side.__new__(Side)
        self.side.codec = self.codec
        self.pending.size = 0
        return 0

    cdef int add(self, Span values) except -1:
        """Append encoded values to the current sequence, and count them."""
        cdef ValueStream stream = stream_of(values)
        while length(stream.span):
            if stream.span.start[0] == REPEAT:
                start_repeat(&stream)
                self.side.count += stream.repeats
            else:
                skip_value(&stream.span, 0)
                self.side.count += 1
        self.side.size += length(values)
        put(&self.pending, values.start, length(values))
        if self.pending.size >= min(<size_t>CHUNK_BYTES, self.memory):
            if self.side.earlier is None:
                self.side.earlier = join_inputs.SpilledValues(self.memory)
            self.side.earlier.add(to_bytes(self.pending.data, self.pending.size), self.side.count)
            self.pending.size = 0
            if self.pending.capacity > 8 * CHUNK_BYTES:
                release(&self.pending)
        return 0

    cdef inline Side end(self):
        """Finish the current sequence, and return it."""
        cdef Side side = self.side
        side.last = to_bytes(self.pending.data, self.pending.size)
        self.side = None
        return side

    def of(self, values):
        """Return a sequence that holds these Python values."""
        self.begin()
        for value in values:
            encoded = self.codec.encode(value)
            self.add(span_of_bytes(encoded))
        return self.end()


cdef tuple join_arguments(Merger merger, JoinInputBuilder maker, list ends):
    """Return the arguments for a join's reduce: the current key, and then its values from each input.

    `ends` has, for each input, the number of the segment after its last one.
    """
    cdef list arguments = [merger.key]
    cdef uint32_t end
    for end in ends:
        maker.begin()
        while merger.has_value() and merger.losers[0] < end:
            maker.add(merger.stream.span)
            merger.stream.span.start = merger.stream.span.end
        merger.values_read += maker.side.count
        arguments.append(maker.end())
    return tuple(arguments)
