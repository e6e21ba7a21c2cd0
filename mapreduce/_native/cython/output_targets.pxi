# Where the pairs of a reduce, or of a job without one, go.

cdef enum:
    TEXT_BUFFER = 0x30000


@cython.final
cdef class CallTarget(Target):
    cdef object write

    def __init__(self, Codec codec not None, write):
        self.codec, self.write = codec, write

    cdef int put(self, key, value) except -1:
        self.write(self.codec.checked_key(key), value)
        return 0


@cython.final
cdef class ResultWriter(Target):
    cdef BlockBuilder blocks
    cdef Merger merger
    cdef Bytes pair

    def __init__(self, Codec codec not None, run, Merger merger=None):
        self.codec, self.blocks, self.merger = codec, BlockBuilder(run), merger

    def __dealloc__(self):
        release(&self.pair)

    cdef int put(self, key, value) except -1:
        self.pair.size = 0
        put_counted(&self.pair, TUPLE, 2)
        self.codec.put_value(&self.pair, self.codec.checked_key(key))
        self.codec.put_value(&self.pair, value)
        return self.guarded_drain(False)

    cdef int drain(self) except -1:
        cdef uint64_t position = swap_bytes(self.count << 16)
        cdef Span under = span_of(<uint8_t*>&position, 6)
        if self.merger is not None:
            under = span_of(self.merger.group_key.data, self.merger.group_key.size)
        return self.blocks.add(0, under, span_of(NULL, 0), span_of(self.pair.data, self.pair.size))

    cdef int close(self) except -1:
        return self.blocks.finish()


cdef inline int put_decimal(Bytes* out, int64_t number) except -1:
    cdef uint8_t digits[20]
    cdef int at = 20
    cdef uint64_t rest = -<uint64_t>number if number < 0 else number
    if number < 0:
        put_byte(out, c"-")
    while rest or at == 20:
        at -= 1
        digits[at] = c"0" + rest % 10
        rest //= 10
    return put(out, digits + at, 20 - at)


cdef inline bint may_need_escapes(Span text) noexcept:
    cdef uint8_t found = 0
    cdef size_t i
    for i in range(length(text)):
        found |= (text.start[i] < 14) | (text.start[i] == c"\\")
    return found


cdef int write_out(Bytes* out, file) except -1:
    if out.size:
        file.write(to_bytes(out.data, out.size))
        out.size = 0
    return 0


@cython.final
cdef class TextWriter(Target):
    cdef object file, render
    cdef bint with_keys
    cdef Bytes out

    def __init__(self, Codec codec not None, file, bint with_keys, render):
        self.codec, self.file, self.with_keys, self.render = codec, file, with_keys, render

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
        return self.guarded_drain(False) if self.out.size >= TEXT_BUFFER else 0

    cdef inline int put_cell(self, cell, key, uint8_t end) except -1:
        cdef int64_t number
        cdef Span text
        if type(cell) is int and read_int64(cell, &number):
            put_decimal(&self.out, number)
            return put_byte(&self.out, end)
        if type(cell) is str:
            owner = utf8_of(cell, &text)
            # 0xED starts the lone surrogates, which stand for undecodable bytes.
            if not (owner is not cell and memchr(text.start, 0xED, length(text))) and not (
                self.with_keys and may_need_escapes(text)
            ):
                put(&self.out, text.start, length(text))
                return put_byte(&self.out, end)
        cdef bytes rendered = self.render(cell, key)
        put(&self.out, PyBytes_AS_STRING(rendered), len(rendered))
        return put_byte(&self.out, end)

    cdef int drain(self) except -1:
        return write_out(&self.out, self.file)
