# Hand reduce each key's values input by input. They stay encoded, so each pass over them gets fresh copies.

cdef enum:
    CHUNK_BYTES = 0x8000


@cython.final
cdef class Side:
    cdef Codec codec
    cdef object earlier  # the chunks before `last`, if there are any
    cdef bytes last
    cdef Py_ssize_t count
    cdef readonly size_t size

    def __len__(self):
        return self.count

    def __iter__(self):
        return self.reader(None if self.earlier is None else self.earlier.near(0)[0])

    def _near(self, index):
        chunks, before = (None, 0) if self.earlier is None else self.earlier.near(index)
        return self.reader(chunks), before

    cdef inline SideReader reader(self, earlier):
        cdef SideReader reader = SideReader.__new__(SideReader)
        reader.codec, reader.earlier, reader.last = self.codec, earlier, self.last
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
    cdef Codec codec
    cdef object earlier
    cdef bytes last, chunk
    cdef Stream stream
    cdef bint reading

    def __iter__(self):
        return self

    def __next__(self):
        if self.reading:  # reading a chunk lets other threads run
            raise RuntimeError("an iterator over an input's values is being used by two threads at once")
        self.reading = True
        try:
            while not has_more(&self.stream):
                chunk = None if self.earlier is None else next(self.earlier, None)
                if chunk is None:
                    chunk, self.last = self.last, None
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
cdef class SideMaker:
    cdef Codec codec
    cdef size_t memory
    cdef Bytes pending
    cdef Side side

    def __init__(self, Codec codec not None, size_t memory):
        self.codec, self.memory = codec, memory

    def __dealloc__(self):
        release(&self.pending)

    cdef inline int begin(self) except -1:
        self.side = Side.__new__(Side)
        self.side.codec, self.pending.size = self.codec, 0
        return 0

    cdef int add(self, Span values) except -1:
        cdef Stream stream = stream_of(values)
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
        cdef Side side = self.side
        side.last, self.side = to_bytes(self.pending.data, self.pending.size), None
        return side

    def of(self, values):
        self.begin()
        for value in values:
            encoded = self.codec.encode(value)
            self.add(span_of_bytes(encoded))
        return self.end()


cdef tuple sides_of(Merger merger, SideMaker maker, list ends):
    """The key, and its values from the segments up to each end. Ties go by segment, so they come in that order."""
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
