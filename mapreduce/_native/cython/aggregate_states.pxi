# What an aggregate keeps for one key. Each state but a count starts with the Python object that it may hold.

cdef enum:
    SAW_INT = 1
    SAW_FLOAT = 2
    SAW_DECIMAL = 4
    REST_BYTES = 1200  # about what a Python total takes

cdef enum:
    HOLDS_NOTHING, HOLDS_INT, HOLDS_FLOAT, HOLDS_OBJECT

cdef struct Total:
    PyObject* rest
    int64_t count
    double high, low  # floats, whose exact sum is that of these two
    wide whole  # ints and Decimals, in units of the last of `places`
    int places, seen

cdef struct Best:
    PyObject* held
    int64_t integer
    double real
    uint32_t holds, size

cdef struct Step:
    int kind
    size_t offset  # of its state among a key's
    Py_ssize_t index  # of its field in a tuple, or -1
    bint has_field


cdef inline double rounding_of(double a, double b, double total) noexcept:
    """What `a + b` lost, exactly."""
    cdef double taken = total - a
    return (a - (total - taken)) + (b - taken)


cdef inline bint takes_real(int kind, uint8_t* state, double real) noexcept:
    """Returns whether this was the common case."""
    cdef Total* total = <Total*>state
    cdef Best* best = <Best*>state
    cdef double high, low, lost
    if kind == COUNT:
        (<int64_t*>state)[0] += 1
        return True
    if kind == SUM:
        high = total.high + real
        lost = rounding_of(total.high, real, high)
        low = total.low + lost
        if rounding_of(total.low, lost, low) != 0 or not fabs(high) < 1e300:
            return False
        total.high, total.low, total.count, total.seen = high, low, total.count + 1, total.seen | SAW_FLOAT
        return True
    if best.holds != HOLDS_FLOAT:
        return False
    # NaN is the largest.
    if (not real >= best.real and real == real) if kind == MIN else (not real <= best.real and best.real == best.real):
        best.real = real
    return True


cdef inline bint add_digits(Total* total, wide digits, int places) noexcept:
    """Returns whether it fitted."""
    cdef wide whole = total.whole
    if places != total.places:
        if not 0 <= places < 20:
            return False
        if places > total.places and wide_multiply_overflows(whole, TENS[places - total.places], &whole):
            return False
        if places < total.places and wide_multiply_overflows(digits, TENS[total.places - places], &digits):
            return False
    if wide_add_overflows(whole, digits, &whole) or not -wide_limit() < whole < wide_limit():
        return False
    total.whole, total.places = whole, max(places, total.places)
    return True


cdef inline object replaced(PyObject** place, given):
    cdef PyObject* before = place[0]
    Py_INCREF(given)
    place[0] = <PyObject*>given
    Py_XDECREF(before)


cdef inline object best_of(Best* best):
    if best.holds == HOLDS_OBJECT:
        return <object>best.held
    if best.holds == HOLDS_INT:
        return best.integer
    return best.real if best.holds == HOLDS_FLOAT else None
