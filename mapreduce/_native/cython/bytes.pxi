# The two types that all other files build on: `Bytes`, a growing array to write to, and `Span`, a range to read from.
#
# Small arrays come from malloc. Large ones are mapped pages, which go back to the system as soon as they are released.
# Sizes and counts are written as varints: seven bits in each byte, lowest first, with the top bit set if more follow.
# For example, 300 is AC 02.

cdef enum:
    SLACK = 32  # spare bytes past the end of every array, so that short writes and reads can move whole words
    MAPPED_FROM = 0x40000  # 256 KB: an array of this capacity or more is mapped
    MAX_SPARE_BYTES = 0x400000
    HUGE_PAGES_FROM = 0x2000000  # 32 MB: an array that is expected to reach this size asks for huge pages

# A growing array of bytes. All zeros is a valid empty array, and its owner must call `release`.
cdef struct Bytes:
    uint8_t* data
    size_t capacity
    size_t expected  # a large array takes this much address space at once, and never has to move
    # Keep this apart from `data` and `capacity`. On Arm, neighbours are loaded as a pair, which stalls if one of them
    # has just been stored.
    size_t size

# A range of bytes that something else owns. Reading moves `start` forward.
cdef struct Span:
    const uint8_t* start
    const uint8_t* end


cdef void release(Bytes* array) noexcept:
    """Free the array's memory, and leave it empty and ready for reuse."""
    if array.capacity >= MAPPED_FROM:
        unmap_pages(array.data, array.capacity)
    else:
        free(array.data)
    array.data = NULL
    array.size = array.capacity = 0


# Code that needs an array again and again keeps a spare one, since fresh pages can cost as much as the work done in them.
# It takes the spare with `swap_and_clear`, and ends each use with `keep_or_release`.

cdef inline void swap_and_clear(Bytes* a, Bytes* b) noexcept:
    a[0], b[0] = b[0], a[0]
    a.size = b.size = 0


cdef inline void keep_or_release(Bytes* array, Bytes* spare) noexcept:
    if spare.capacity < array.capacity <= MAX_SPARE_BYTES:
        swap_and_clear(array, spare)
    release(array)


cdef int grow(Bytes* array, size_t needed) except -1:
    """Move the array to an allocation of at least `needed` bytes."""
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
    array.data = data
    array.size = size
    array.capacity = capacity
    return 0


cdef inline uint8_t* reserve(Bytes* array, size_t more) except NULL:
    """Make room for `more` bytes, and return where they go. The caller adds them to `size`."""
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
    """Write a varint, and return the address after it."""
    while number > 0x7F:
        to[0] = <uint8_t>number | 0x80
        to += 1
        number >>= 7
    to[0] = <uint8_t>number
    return to + 1


cdef inline int put_counted(Bytes* array, uint8_t tag, uint64_t count) except -1:
    """Append a tag, and then a count as a varint."""
    cdef uint8_t* to = reserve(array, 11)
    to[0] = tag
    array.size = write_varint(to + 1, count) - array.data
    return 0


cdef inline bytes to_bytes(const uint8_t* data, size_t size):
    return PyBytes_FromStringAndSize(<const char*>data, size)


cdef inline Span span_of(const uint8_t* start, size_t size) noexcept:
    cdef Span span
    span.start = start
    span.end = start + size
    return span


cdef inline Span span_of_bytes(bytes data) noexcept:
    return span_of(<const uint8_t*>PyBytes_AS_STRING(data), PyBytes_GET_SIZE(data))


cdef inline size_t length(Span span) noexcept:
    return span.end - span.start


class Malformed(ValueError):
    """Raised for bytes that passed their checksum, but that no encoder could have written."""


cdef int malformed() except -1:
    raise Malformed("malformed shuffle data")


cdef inline const uint8_t* take(Span* span, size_t size) except NULL:
    """Consume `size` bytes, and return their address. Raise `Malformed` if the span is too short."""
    if size > length(span[0]) or span.start == NULL:
        malformed()
    span.start += size
    return span.start - size


cdef inline bint skip_tag(Span* span, uint8_t tag) noexcept:
    """Consume the next byte if it is `tag`, and return whether it was."""
    if span.start == span.end or span.start[0] != tag:
        return False
    span.start += 1
    return True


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


cdef inline int take_sized(Span* span, Span* result) except -1:
    """Consume a varint size and that many bytes, and point `result` at those bytes."""
    cdef size_t size = take_varint(span)
    result[0] = span_of(take(span, size), size)
    return 0


cdef inline int compare(Span a, Span b) noexcept:
    """Return a negative number, zero or a positive number as `a` sorts before, with or after `b`."""
    cdef size_t shared = min(length(a), length(b))
    cdef int order = memcmp(a.start, b.start, shared) if shared else 0
    if order:
        return order
    return (length(a) > length(b)) - (length(a) < length(b))


cdef inline uint64_t short_word(Span text) noexcept:
    """Return up to seven bytes as one word, padded with zeros. Nothing outside the span is read."""
    cdef size_t size = length(text)
    if size >= 4:
        return load32(text.start) | <uint64_t>load32(text.end - 4) << 8 * (size - 4)
    if size == 0:
        return 0
    return text.start[0] | text.start[size // 2] << 8 * (size // 2) | text.start[size - 1] << 8 * (size - 1)


cdef inline bint has_zero(uint64_t word) noexcept:
    """Return whether any of the word's eight bytes is zero."""
    return (word - 0x0101010101010101ULL) & ~word & 0x8080808080808080ULL != 0


cdef inline bint is_ascii(Span text) noexcept:
    cdef uint64_t seen = 0
    cdef const uint8_t* at = text.start
    while text.end - at > 8:
        seen |= load64(at)
        at += 8
    if length(text) >= 8:
        seen |= load64(text.end - 8)
    else:
        seen |= short_word(text)
    return not seen & 0x8080808080808080ULL


cdef inline object to_str(Span text):
    """Decode UTF-8, in which lone surrogates are allowed."""
    if length(text) < 2 or not is_ascii(text):  # Python keeps the shortest strings ready-made
        return PyUnicode_DecodeUTF8(<const char*>text.start, length(text), "surrogatepass")
    string = PyUnicode_New(length(text), 127)
    copy_exactly(<uint8_t*>PyUnicode_DATA(string), text.start, length(text))
    return string


cdef bytes utf8_of_latin1(Span text):
    """Encode Latin-1 as UTF-8. Most of it is usually ASCII, which is copied eight bytes at a time."""
    cdef size_t index, size = length(text)
    for index in range(length(text)):
        size += text.start[index] >> 7
    cdef bytes encoded = PyBytes_FromStringAndSize(NULL, size)
    cdef uint8_t* to = <uint8_t*>PyBytes_AS_STRING(encoded)
    cdef uint8_t byte
    while text.start < text.end:
        if length(text) >= 8 and not load64(text.start) & 0x8080808080808080ULL:
            store64(to, load64(text.start))
            to += 8
            text.start += 8
            continue
        byte = text.start[0]
        text.start += 1
        if byte > 0x7F:
            to[0] = 0xC0 | byte >> 6
            to += 1
            byte &= 0xBF
        to[0] = byte
        to += 1
    return encoded


cdef inline object utf8_of(text, Span* result):
    """Point `result` at a str's UTF-8, and return the object that owns those bytes."""
    if PyUnicode_IS_COMPACT_ASCII(text):
        result[0] = span_of(<const uint8_t*>PyUnicode_DATA(text), PyUnicode_GET_LENGTH(text))
        return text
    if PyUnicode_KIND(text) == 1:
        encoded = utf8_of_latin1(span_of(<const uint8_t*>PyUnicode_DATA(text), PyUnicode_GET_LENGTH(text)))
    else:
        encoded = PyUnicode_AsEncodedString(text, "utf-8", "surrogatepass")
    result[0] = span_of_bytes(<bytes>encoded)
    return encoded
