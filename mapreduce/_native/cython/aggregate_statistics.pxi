# The arithmetic that finishes a variance or a quantile of floats. Each function gives the answer of
# `_shuffle/aggregates/formulas.py`, or returns False to leave the key to it.

cdef enum:
    EXPANSION_TERMS = 24

# An exact sum of floats, as terms whose bits do not overlap, smallest first. See Shewchuk, "Adaptive precision
# floating-point arithmetic" (1997).
cdef struct Expansion:
    int count
    double terms[EXPANSION_TERMS]


cdef bint add_to_expansion(Expansion* total, double real) noexcept:
    """Add a float exactly. Return False if it is huge or NaN, or if there is no room."""
    cdef int i, kept = 0
    if not fabs(real) < 1e290 or total.count == EXPANSION_TERMS:
        return False
    for i in range(total.count):
        total.terms[kept] = add_with_error(&real, total.terms[i])
        kept += total.terms[kept] != 0
    total.terms[kept] = real
    total.count = kept + (real != 0)
    return True


cdef inline bint add_product(Expansion* total, double a, double b) noexcept:
    """Add `a * b` exactly. The product must not be tiny, unless one factor is an integer."""
    cdef double product = rounded_product(a, b)
    return add_to_expansion(total, product) and add_to_expansion(total, fma(a, b, -product))


cdef bint try_variance(
    int64_t count, Expansion* values, Expansion* squares, bint is_deviation, double* result
) noexcept:
    """Find the variance or deviation of at least two numbers, rounded once, from their sum and that of their squares.

    The numerator, `count * squares - values**2`, is exact. What follows is done in two doubles, to about 100 bits. That
    decides the rounding, unless the answer is all but halfway between two floats.
    """
    cdef Expansion numerator
    cdef int i, j
    cdef double high = 0, low = 0, rounded, margin
    cdef double denominator = <double>count * (count - 1)
    numerator.count = 0
    if denominator > 2.0**52:
        return False
    for i in range(squares.count):
        if not add_product(&numerator, count, squares.terms[i]):
            return False
    for i in range(values.count):
        if not has_exact_square(values.terms[i]):
            return False
        for j in range(values.count):
            if not add_product(&numerator, -values.terms[i], values.terms[j]):
                return False
    if not numerator.count:
        result[0] = 0
        return True
    for i in range(numerator.count):
        low += add_with_error(&high, numerator.terms[i])
    if not high > 1e-200:
        return False
    rounded = high / denominator
    low = (fma(-rounded, denominator, high) + low) / denominator
    high = rounded
    if is_deviation:  # one step of Newton's method
        rounded = sqrt(high)
        low = (fma(-rounded, rounded, high) + low) / (2 * rounded)
        high = rounded
    margin = high * 2.0**-85
    result[0] = high + (low - margin)
    return result[0] == high + (low + margin)


cdef inline size_t move_lower_to_front(double* values, size_t count, double pivot, bint or_equal) noexcept:
    """Move the values below a pivot to the front, and return their number. No branch depends on the values."""
    cdef size_t i, lower = 0
    cdef double value
    for i in range(count):
        value = values[i]
        values[i] = values[lower]
        values[lower] = value
        lower += value <= pivot if or_equal else value < pivot
    return lower


cdef void select_in_place(double* values, size_t count, size_t index) noexcept:
    """Put at `index` the value that a sort would, with none larger before it and none smaller after.

    No value may be NaN. This is quickselect with random pivots, so that no order of the values is slow.
    """
    cdef size_t lower
    cdef double pivot
    cdef uint64_t random = table_seed
    while count > 1:
        random = random * 6364136223846793005ULL + 1442695040888963407ULL
        pivot = values[(random >> 32) * count >> 32]
        lower = move_lower_to_front(values, count, pivot, False)
        if index < lower:
            count = lower
            continue
        if not lower:  # Without this, values that are all equal would make no progress.
            lower = move_lower_to_front(values, count, pivot, True)
            if index < lower:
                return
        values += lower
        count -= lower
        index -= lower


cdef bint try_quantile(double* values, size_t count, double q, double* result) noexcept:
    """Find a quantile of at least one value, none of which is NaN. The values are reordered."""
    cdef double position = rounded_product(q, count - 1)
    cdef size_t i, index = <size_t>position
    cdef double high = INFINITY, weight = position - index
    select_in_place(values, count, index)
    cdef double low = values[index]
    result[0] = low + 0.0
    if weight == 0:
        return True
    for i in range(index + 1, count):
        high = min(high, values[i])
    if weight < 0.5:
        result[0] = low + rounded_product(high - low, weight) + 0.0
    else:
        result[0] = high - rounded_product(high - low, 1 - weight) + 0.0
    return isfinite(high - low)
