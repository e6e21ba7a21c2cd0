# Exact arithmetic on the states of sums and variances, so that results do not depend on how the input was split.
#
# Floats are added into two doubles, of which `low` collects what rounding takes from `high`: after 1e16 and 1.0, `high`
# is 1e16 and `low` is 1.0. Ints, Decimals and timedeltas are added in 128 bits. A function here that returns False has
# changed nothing, and its caller hands the number to the Python code. None of them updates a state's `count`.

cdef enum:
    # The flags in `SumState.seen`, which record what was added.
    SAW_INT = 1
    SAW_FLOAT = 2
    SAW_DECIMAL = 4
    SAW_DURATION = 8
    SAW_INFINITY = 16
    SAW_MINUS_INFINITY = 32  # NaN sets both, as the two infinities add up to it
    SAW_NON_FINITE = 48
    DURATION_PLACES = -1  # in `places`, where no number matches it


cdef inline double rounding_error(double a, double b, double total) noexcept:
    """Return exactly what was lost when `a + b` was rounded to `total`. This is Knuth's TwoSum."""
    cdef double b_rounded = total - a
    return (a - (total - b_rounded)) + (b - b_rounded)


cdef inline double add_with_error(double* total, double real) noexcept:
    """Add a float to a total, and return what rounding lost."""
    cdef double before = total[0]
    total[0] = before + real
    return rounding_error(before, real, total[0])


cdef inline double rounded_product(double a, double b) noexcept:
    """Return `a * b`, rounded. The C compiler could otherwise fuse it with a later addition, and skip the rounding."""
    cdef volatile double product = a * b
    return product


cdef inline bint has_exact_square(double real) noexcept:
    """Return whether two doubles can hold the float's square, which holds unless it is tiny, huge or NaN."""
    return 1e-140 < fabs(real) < 1e140 or real == 0


cdef inline bint try_add_real(SumState* total, double real) noexcept:
    """Add a finite float, unless the sum would be inexact or huge."""
    cdef double high = total.high, low = total.low
    if add_with_error(&low, add_with_error(&high, real)) != 0 or not fabs(high) < 1e300:
        return False
    total.high = high
    total.low = low
    total.seen |= SAW_FLOAT
    return True


cdef bint try_add_non_finite(SumState* total, double real) noexcept:
    """Add an infinity or NaN, and decline any other float."""
    if isfinite(real):
        return False
    total.seen |= SAW_FLOAT
    if not real < 0:
        total.seen |= SAW_INFINITY
    if not real > 0:
        total.seen |= SAW_MINUS_INFINITY
    return True


cdef inline double non_finite_sum(SumState* total) noexcept:
    """Return the sum of the infinities and NaN that were added, of which there must be some."""
    if total.seen & SAW_NON_FINITE == SAW_NON_FINITE:
        return NAN
    return INFINITY if total.seen & SAW_INFINITY else -INFINITY


cdef inline bint try_add_digits(SumState* total, int128 digits, int places, int seen) noexcept:
    """Add `digits / 10**places`, unless it does not fit. `seen` is SAW_INT or SAW_DECIMAL."""
    cdef int128 scaled = total.scaled
    if places != total.places or places < 0:
        if not 0 <= places < 20 or total.places == DURATION_PLACES:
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
    total.seen |= seen
    return True


cdef bint try_add_duration(SumState* total, int64_t microseconds) noexcept:
    """Add a timedelta, unless the sum has ints or Decimals, or would not fit in 64 bits."""
    if total.seen & (SAW_INT | SAW_DECIMAL) or add_overflows(<int64_t>total.scaled, microseconds, &microseconds):
        return False
    total.scaled = microseconds
    total.places = DURATION_PLACES
    total.seen |= SAW_DURATION
    return True


cdef inline bint try_add_item(SumState* total, Item* item) noexcept:
    """Add an item of any form, if the sum's own fields can hold it."""
    if item.form == REAL_ITEM:
        return try_add_real(total, item.real) or try_add_non_finite(total, item.real)
    if item.form == INTEGER_ITEM:
        return try_add_digits(total, item.integer, 0, SAW_INT)
    if item.form == DECIMAL_ITEM:
        return try_add_digits(total, item.digits, item.places, SAW_DECIMAL)
    return item.form == DURATION_ITEM and try_add_duration(total, item.integer)


cdef inline bint try_add_square(VarianceState* state, Item* item, double* left_over) noexcept:
    """Add the square of an item, if the state's own fields can hold all but its lowest bits.

    Those bits are stored in the two doubles of `left_over`, which are nearly always zero.
    """
    cdef int128 digits
    cdef int level
    left_over[0] = left_over[1] = 0
    if item.form == INTEGER_ITEM:
        return try_add_digits(&state.squares, <int128>item.integer * item.integer, 0, SAW_INT)
    if item.form == DECIMAL_ITEM:
        if multiply128_overflows(item.digits, item.digits, &digits):
            return False
        return try_add_digits(&state.squares, digits, 2 * item.places, SAW_DECIMAL)
    if item.form != REAL_ITEM:
        return False
    if not has_exact_square(item.real):
        return not isfinite(item.real)  # The sum of the values records those.
    cdef double upper = rounded_product(item.real, item.real)
    cdef double lower = fma(item.real, item.real, -upper)
    upper = add_with_error(state.square_terms, upper)
    for level in range(1, SQUARE_TERMS):
        upper = add_with_error(state.square_terms + level, upper)
        lower = add_with_error(state.square_terms + level, lower)
    left_over[0] = upper
    left_over[1] = lower
    return True


cdef object scaled_sum_of(SumState* total):
    """Return the sum of the ints and Decimals, or of the timedeltas, as a Python object."""
    if total.seen & SAW_DURATION:
        return timedelta_of(<int64_t>total.scaled)
    if total.seen & SAW_DECIMAL:
        return decimal_of(total.scaled, -total.places)
    if total.scaled == <int64_t>total.scaled:
        return <int64_t>total.scaled
    return <object>(<int64_t>(total.scaled >> 64)) << 64 | <object>(<uint64_t>total.scaled)


cdef inline bint read_machine_number(value, Item* item) noexcept:
    """Make an item of a float or of an int of 64 bits, and return whether the value was one."""
    if type(value) is float:
        item.form = REAL_ITEM
        item.real = PyFloat_AS_DOUBLE(value)
        return True
    item.form = INTEGER_ITEM
    return type(value) is int and read_int64(value, &item.integer)


cdef inline bint read_decimal(value, Item* item) noexcept:
    """Make an item of a Decimal that `small_decimal` accepts, and return whether the value was one."""
    cdef DecimalObject* internals = small_decimal(value)
    if internals == NULL:
        return False
    item.form = DECIMAL_ITEM
    item.places = -internals.exponent
    item.digits = internals.words[0]
    if internals.used > 1:
        item.digits += <int128>internals.words[1] * <int128>WORD_BASE
    if internals.flags & NEGATIVE:
        item.digits = -item.digits
    return True


cdef int read_duration(value, Item* item) except -1:
    """Make an item of a timedelta of less than about 270 years, and return whether the value was one."""
    if scalar_tag(value) != TIMEDELTA or not -100000 < PyDateTime_DELTA_GET_DAYS(value) < 100000:
        return False
    item.form = DURATION_ITEM
    item.integer = microseconds_in(value)
    return True
