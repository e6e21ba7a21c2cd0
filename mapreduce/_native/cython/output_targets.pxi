# The targets for a job's output, which is what reduce emits, or what map emits in a job with no reduce. They pass each
# pair to a function, store it for a `Result`, or write it as a line of text. JSON is in `json_lines.pxi`.

cdef enum:
    TEXT_BUFFER = 0x30000  # text is written to its file once this many bytes are pending


@cython.final
cdef class CallTarget(Target):
    """Checks each key, and calls `write(key, value)`."""

    cdef object write

    def __init__(self, Codec codec not None, write):
        self.codec = codec
        self.write = write

    cdef int put(self, key, value) except -1:
        self.write(self.codec.checked_key(key), value)
        return 0


@cython.final
cdef class ResultWriter(Target):
    """Writes each pair as one value of a run file, from which a `Result` reads it.

    The record's key is the merger's current key or, with no merger, the pair's position as six big-endian bytes.
    """

    cdef BlockBuilder blocks
    cdef Merger merger
    cdef Bytes pair

    def __init__(self, Codec codec not None, run, Merger merger=None):
        self.codec = codec
        self.blocks = BlockBuilder(run)
        self.merger = merger

    def __dealloc__(self):
        release(&self.pair)

    cdef int put(self, key, value) except -1:
        self.pair.size = 0
        put_counted(&self.pair, TUPLE, 2)
        self.codec.put_value(&self.pair, self.codec.checked_key(key))
        self.codec.put_value(&self.pair, value)
        return self.guarded_drain(last=False)

    cdef int put_rows(self, Column keys, Column values, Py_ssize_t count) except -1:
        cdef Py_ssize_t row
        if keys.kind != CONSTANT or keys.detail is not None:
            return Target.put_rows(self, keys, values, count)
        for row in range(count):
            self.pair.size = 0
            put_counted(&self.pair, TUPLE, 2)
            put_byte(&self.pair, NONE)
            values.put_value(&self.pair, row, self.codec)
            self.guarded_drain(last=False)
            self.count += 1
        return 0

    cdef int drain(self) except -1:
        cdef uint64_t position = swap_bytes(self.count << 16)
        cdef Span sort_key = span_of(<uint8_t*>&position, 6)
        if self.merger is not None:
            sort_key = span_of(self.merger.group_key.data, self.merger.group_key.size)
        return self.blocks.add(0, sort_key, span_of(NULL, 0), span_of(self.pair.data, self.pair.size))

    cdef int close(self) except -1:
        return self.blocks.finish()


cdef int flush_to(Bytes* out, file) except -1:
    """Write the pending bytes to a file, and empty the array."""
    if out.size:
        file.write(to_bytes(out.data, out.size))
        out.size = 0
    return 0


@cython.final
cdef class TextWriter(Target):
    """Writes `key<TAB>value` lines, or the values alone.

    `put_pair_cell` writes the common cells. `render(cell, key)` returns the bytes for any other cell.
    """

    cdef object file, render
    cdef bint with_keys
    cdef Bytes out

    def __init__(self, Codec codec not None, file, bint with_keys, render):
        self.codec = codec
        self.file = file
        self.with_keys = with_keys
        self.render = render

    def __dealloc__(self):
        release(&self.out)

    cdef int put(self, key, value) except -1:
        cdef size_t start = self.out.size
        key = self.codec.checked_key(key)
        try:
            if self.with_keys:
                self.put_cell(key, key, c"\t")
            self.put_cell(value, key, c"\n")
        except BaseException:
            self.out.size = start
            raise
        if self.out.size >= TEXT_BUFFER:
            return self.guarded_drain(last=False)
        return 0

    cdef inline int put_cell(self, cell, key, uint8_t end) except -1:
        """Append a key or a value as text, and then the byte `end`."""
        cdef bytes rendered
        if not put_pair_cell(&self.out, cell, self.with_keys):
            rendered = self.render(cell, key)
            put(&self.out, PyBytes_AS_STRING(rendered), len(rendered))
        return put_byte(&self.out, end)

    cdef int drain(self) except -1:
        return flush_to(&self.out, self.file)
