# Growing byte arrays to write to, and bounded spans to read from.

cdef enum:
    SLACK = 32  # past the end of every array, so that short writes and reads can move whole words
    MAPPED_FROM = 0x40000
    HUGE_PAGES_FROM = 0x2000000

cdef struct Bytes:
    uint8_t* data
    size_t size
    size_t capacity
    size_t expected  # a large array takes this much address space at once, and never has to move

cdef struct Span:
    const uint8_t* start
    const uint8_t* end


cdef void release(Bytes* array) noexcept:
    if array.capacity >= MAPPED_FROM:
        unmap_pages(array.data, array.capacity)
    else:
        free(array.data)
    array.data = NULL
    array.size = array.capacity = 0


cdef int grow(Bytes* array, size_t needed) except -1:
    cdef size_t size = array.size, capacity = max(needed, 2 * array.capacity, <size_t>256)
    cdef uint8_t* data
    if capacity >= MAPPED_FROM:
        capacity = max(capacity, array.expected)
        data = map_pages(capacity, array.expected >= HUGE_PAGES_FROM)
    else:
        data = <uint8_t*>malloc(capacity)
    if data == NULL:
        raise MemoryError("no memory is left for the shuffle; lower the `memory` option")
    if size:
        memcpy(data, array.data, size)
    release(array)
    array.data, array.size, array.capacity = data, size, capacity
    return 0


cdef inline uint8_t* reserve(Bytes* array, size_t more) except NULL:
    """Where `more` bytes can go. The caller adds them to `size`."""
    if array.size + more + SLACK > array.capacity:
        grow(array, array.size + more + SLACK)
    return array.data + array.size


cdef inline int put(Bytes* array, const void* data, size_t size) except -1:
    copy_exactly(reserve(array, size), <const uint8_t*>data, size)
    array.size += size
    return 0


cdef inline int put_byte(Bytes* array, uint8_t byte) except -1:
    reserve(array, 1)[0] = byte
    array.size += 1
    return 0


cdef inline uint8_t* write_varint(uint8_t* to, uint64_t number) noexcept:
    while number > 0x7F:
        to[0] = <uint8_t>number | 0x80
        to += 1
        number >>= 7
    to[0] = <uint8_t>number
    return to + 1


cdef inline int put_counted(Bytes* array, uint8_t tag, uint64_t count) except -1:
    cdef uint8_t* to = reserve(array, 11)
    to[0] = tag
    array.size = write_varint(to + 1, count) - array.data
    return 0


cdef inline bytes to_bytes(const uint8_t* data, size_t size):
    return PyBytes_FromStringAndSize(<const char*>data, size)


cdef inline Span span_of(const uint8_t* start, size_t size) noexcept:
    cdef Span span
    span.start, span.end = start, start + size
    return span


cdef inline Span span_of_bytes(bytes data) noexcept:
    return span_of(<const uint8_t*>PyBytes_AS_STRING(data), PyBytes_GET_SIZE(data))


cdef inline size_t length(Span span) noexcept:
    return span.end - span.start


class Malformed(ValueError):
    """Bytes that passed their checksum, and that no encoder could have written."""


cdef int malformed() except -1:
    raise Malformed("malformed shuffle data")


cdef inline const uint8_t* take(Span* span, size_t size) except NULL:
    if size > length(span[0]) or span.start == NULL:
        malformed()
    span.start += size
    return span.start - size


cdef inline int64_t take_varint(Span* span) except -1:
    cdef uint64_t number = 0
    cdef uint8_t byte
    cdef int shift = 0
    while span.start < span.end and shift < 63:
        byte = span.start[0]
        span.start += 1
        number |= <uint64_t>(byte & 0x7F) << shift
        if byte < 0x80:
            return number
        shift += 7
    return malformed()


cdef inline int take_sized(Span* span, Span* found) except -1:
    cdef size_t size = take_varint(span)
    found[0] = span_of(take(span, size), size)
    return 0


cdef inline int compare(Span a, Span b) noexcept:
    cdef size_t shared = min(length(a), length(b))
    cdef int order = memcmp(a.start, b.start, shared) if shared else 0
    return order if order else (length(a) > length(b)) - (length(a) < length(b))


cdef inline uint64_t short_word(Span text) noexcept:
    """Up to seven bytes, and zeros after them. Nothing outside them is read."""
    cdef size_t size = length(text)
    if size >= 4:
        return load32(text.start) | <uint64_t>load32(text.end - 4) << 8 * (size - 4)
    return text.start[0] | text.start[size // 2] << 8 * (size // 2) | text.start[size - 1] << 8 * (size - 1) if size else 0


cdef inline bint has_zero(uint64_t word) noexcept:
    return (word - 0x0101010101010101ULL) & ~word & 0x8080808080808080ULL != 0


cdef inline bint is_ascii(Span text) noexcept:
    cdef uint64_t seen = 0
    cdef const uint8_t* at = text.start
    while text.end - at > 8:
        seen |= load64(at)
        at += 8
    seen |= load64(text.end - 8) if length(text) >= 8 else short_word(text)
    return not seen & 0x8080808080808080ULL


cdef inline object to_str(Span text):
    if length(text) < 2 or not is_ascii(text):  # Python keeps the shortest strings ready-made
        return PyUnicode_DecodeUTF8(<const char*>text.start, length(text), "surrogatepass")
    made = PyUnicode_New(length(text), 127)
    copy_exactly(<uint8_t*>PyUnicode_DATA(made), text.start, length(text))
    return made


cdef inline object utf8_of(text, Span* found):
    """Points `found` at a str's UTF-8, and returns the object that owns those bytes."""
    if PyUnicode_IS_COMPACT_ASCII(text):
        found[0] = span_of(<const uint8_t*>PyUnicode_DATA(text), PyUnicode_GET_LENGTH(text))
        return text
    encoded = PyUnicode_AsEncodedString(text, "utf-8", "surrogatepass")
    found[0] = span_of_bytes(<bytes>encoded)
    return encoded
