# The state that each aggregate keeps for one key, and the arithmetic on those states.
#
# A count is one int64. A sum is a `SumState`, and every other aggregate has a `BestState`. Both structs start with a
# pointer to the Python object that they may own, so that it can be released without knowing which struct it is.
#
# Sums are exact, so they do not depend on how the input was split. Floats are added into two doubles, of which `low`
# collects what rounding takes from `high`: after 1e16 and 1.0, `high` is 1e16 and `low` is 1.0. Ints and Decimals are
# added in 128 bits. Whatever these cannot hold exactly goes to a total in Python.

cdef enum:
    # The flags in `SumState.seen`, which record the types that were added.
    SAW_INT = 1
    SAW_FLOAT = 2
    SAW_DECIMAL = 4
    PYTHON_TOTAL_BYTES = 1200  # about what a Python total takes

cdef enum:
    HOLDS_NOTHING, HOLDS_INT, HOLDS_FLOAT, HOLDS_OBJECT

# The state of a sum. Its value is the exact total of `high`, `low`, `scaled` and `python_total`.
cdef struct SumState:
    PyObject* python_total  # NULL until a value does not fit in the other fields
    int64_t count
    double high, low  # floats, whose exact sum is that of these two
    int128 scaled  # the sum of ints and Decimals, times 10**places
    int places, seen

# The state of min, max, first, last or top: the value that it has chosen so far, or top's heap.
cdef struct BestState:
    PyObject* held
    int64_t integer
    double real
    uint32_t holds  # one of the HOLDS_ constants, which says which field has the value
    uint32_t size  # the estimated bytes of `held`

# Describes one aggregate: what it computes, where its state is, and which field of a value it reads.
cdef struct AggregateSpec:
    int kind
    size_t offset  # of its state among a key's
    Py_ssize_t index  # of its field in a tuple, or -1
    bint has_field


cdef inline double rounding_error(double a, double b, double total) noexcept:
    """Return exactly what was lost when `a + b` was rounded to `total`. This is Knuth's TwoSum."""
    cdef double b_rounded = total - a
    return (a - (total - b_rounded)) + (b - b_rounded)


cdef inline bint try_fold_float(int kind, uint8_t* state, double real) noexcept:
    """Fold a float into a count, sum, min or max, and return True.

    Return False, with the state unchanged, if the sum would be inexact or huge, or a min or max holds no float yet.
    """
    cdef SumState* total = <SumState*>state
    cdef BestState* best = <BestState*>state
    cdef double high, low, lost
    if kind == COUNT:
        (<int64_t*>state)[0] += 1
        return True
    if kind == SUM:
        high = total.high + real
        lost = rounding_error(total.high, real, high)
        low = total.low + lost
        if rounding_error(total.low, lost, low) != 0 or not fabs(high) < 1e300:
            return False
        total.high = high
        total.low = low
        total.count += 1
        total.seen |= SAW_FLOAT
        return True
    if best.holds != HOLDS_FLOAT:
        return False
    # NaN counts as the largest float. Only NaN differs from itself, and every ordering with it is false.
    if kind == MIN:
        if not real >= best.real and real == real:
            best.real = real
    elif not real <= best.real and best.real == best.real:
        best.real = real
    return True


cdef inline bint add_digits(SumState* total, int128 digits, int places) noexcept:
    """Add `digits / 10**places` to a sum, and return True. Return False, with the sum unchanged, if it does not fit."""
    cdef int128 scaled = total.scaled
    if places != total.places:
        if not 0 <= places < 20:
            return False
        if places > total.places:
            if multiply128_overflows(scaled, POWERS_OF_TEN[places - total.places], &scaled):
                return False
        elif multiply128_overflows(digits, POWERS_OF_TEN[total.places - places], &digits):
            return False
    if add128_overflows(scaled, digits, &scaled) or not -decimal_limit() < scaled < decimal_limit():
        return False
    total.scaled = scaled
    total.places = max(places, total.places)
    return True


cdef inline object replace_reference(PyObject** slot, value):
    """Store a new reference to `value` in `slot`, and release the reference that was there."""
    cdef PyObject* previous = slot[0]
    Py_INCREF(value)
    slot[0] = <PyObject*>value
    Py_XDECREF(previous)


cdef inline object best_of(BestState* best):
    """Return the state's value as a Python object, or None if it has none."""
    if best.holds == HOLDS_OBJECT:
        return <object>best.held
    if best.holds == HOLDS_INT:
        return best.integer
    if best.holds == HOLDS_FLOAT:
        return best.real
    return None
