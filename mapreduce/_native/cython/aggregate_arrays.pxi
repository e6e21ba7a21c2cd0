# Adds up NumPy arrays element by element, as `aggregate_sums.pxi` adds single floats.
#
# An array's item is a header and then its elements as doubles. The header is int64s: whether the elements are integers,
# the number of dimensions, and the length of each. A sum keeps in the arena a copy of its first array's header, then
# each element's `high`, and then each one's `low`. Any other array, and one that would not add exactly, goes to Python.

cdef inline double load_real(const uint8_t* at) noexcept:
    cdef double real
    memcpy(&real, at, 8)
    return real


cdef inline size_t header_size(const uint8_t* header) noexcept:
    return 16 + 8 * load64(header + 8)


cdef int put_array(Bytes* out, array) except -1:
    """Append the item of a contiguous array of floats or of signed integers. Return False for any other array."""
    cdef Py_buffer view
    try:
        PyObject_GetBuffer(array, &view, PyBUF_C_CONTIGUOUS | PyBUF_FORMAT)
    except (ValueError, BufferError):
        return False
    try:
        return view.ndim > 0 and view.format[0] in b"dfilq" and not view.format[1] and put_elements(out, &view)
    finally:
        PyBuffer_Release(&view)


cdef int put_elements(Bytes* out, Py_buffer* view) except -1:
    """Do the work of `put_array`. Return False, with nothing appended, if an integer is too large for a double."""
    cdef size_t i, count = view.len // view.itemsize, size = 16 + 8 * view.ndim
    cdef bint are_integers = view.format[0] not in b"df"
    cdef uint8_t* to = reserve(out, size + 8 * count)
    cdef const uint8_t* cell
    cdef float single_width
    cdef double real
    store64(to, are_integers)
    store64(to + 8, view.ndim)
    memcpy(to + 16, view.shape, 8 * view.ndim)
    for i in range(count):
        cell = <uint8_t*>view.buf + i * view.itemsize
        if are_integers:
            real = <int64_t>load64(cell) if view.itemsize == 8 else <int>load32(cell)
            if fabs(real) >= 2.0**53:
                return False
        elif view.itemsize == 8:
            real = load_real(cell)
        else:
            memcpy(&single_width, cell, 4)
            real = single_width
        memcpy(to + size + 8 * i, &real, 8)
    out.size += size + 8 * count
    return True


cdef int try_add_array(SumState* total, Span item, Bytes* arena) except -1:
    """Add an array's item to a sum. Return False, with the sum unchanged, unless it holds the result exactly."""
    cdef size_t i, size = header_size(item.start), data_size = length(item) - size
    cdef double high, low, limit = 2.0**62 if load64(item.start) else 1e300
    cdef bint is_exact = True
    if not total.seen:
        total.seen = SAW_ARRAY
        total.places = NO_PLACES
        total.scaled = arena.size | <int128>data_size << 64
        put(arena, item.start, size)
        memset(reserve(arena, 2 * data_size), 0, 2 * data_size)
        arena.size += 2 * data_size
    if not total.seen & SAW_ARRAY or compare(array_header(total, arena), span_of(item.start, size)):
        return False
    cdef uint8_t* highs = <uint8_t*>array_header(total, arena).end
    for i in range(0, data_size, 8):
        high = load_real(highs + i)
        low = load_real(highs + data_size + i)
        is_exact &= add_with_error(&low, add_with_error(&high, load_real(item.start + size + i))) == 0
        is_exact &= fabs(high) < limit
    if not is_exact:
        return False
    for i in range(0, data_size, 8):
        high = load_real(highs + i)
        low = load_real(highs + data_size + i) + add_with_error(&high, load_real(item.start + size + i))
        memcpy(highs + i, &high, 8)
        memcpy(highs + data_size + i, &low, 8)
    return True


cdef inline Span array_header(SumState* total, Bytes* arena) noexcept:
    """Return the header of a sum's arrays.

    The low half of `scaled` is its offset, and the high half is the size of one array's doubles.
    """
    cdef const uint8_t* header = arena.data + <uint64_t>total.scaled
    return span_of(header, header_size(header))


cdef list arrays_of_sum(SumState* total, Bytes* arena, part):
    """Return one or two NumPy arrays that add up to the arrays in a sum's state."""
    cdef Span header = array_header(total, arena)
    cdef size_t i, data_size = total.scaled >> 64
    cdef list arrays = [array_of(header.start, span_of(header.end, data_size), part)]
    for i in range(data_size, 2 * data_size, 8):
        if load64(header.end + i):
            return arrays + [array_of(header.start, span_of(header.end + data_size, data_size), part)]
    return arrays


cdef object array_of(const uint8_t* header, Span elements, part):
    """Return the NumPy array that has this header and these doubles. `part` is the aggregate."""
    shape = tuple([load64(header + 16 + 8 * axis) for axis in range(load64(header + 8))])
    return part.array_of(to_bytes(elements.start, length(elements)), shape, load64(header) != 0)
