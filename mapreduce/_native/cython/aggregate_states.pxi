# The types that the compiled aggregates share: items, states, and the description of a job's aggregates.
#
# A count's state is one int64. Every other state starts with a pointer to a Python object that it may own, so that this
# can be released without knowing which struct it is. All zeros is an empty state.

cdef enum:
    # The forms of an item, which say which of its fields are set.
    NO_ITEM  # the aggregate skips this value
    INTEGER_ITEM
    REAL_ITEM
    DECIMAL_ITEM  # `digits / 10**places`
    DURATION_ITEM  # a timedelta of `integer` microseconds
    OBJECT_ITEM  # `held`, which something else keeps alive
    ENCODED_ITEM  # `size` bytes, at offset `at` of the staged bytes

# What one aggregate needs of one value.
cdef struct Item:
    int form, places
    int64_t integer
    double real
    int128 digits
    PyObject* held
    uint32_t at, size

# The state of a sum or mean. Its value is the exact total of `high`, `low`, `scaled` and `python_total`.
cdef struct SumState:
    PyObject* python_total  # NULL until a value does not fit in the other fields
    int64_t count
    double high, low  # floats, whose exact sum is that of these two
    int128 scaled  # the sum of ints and Decimals times 10**places, or that of timedeltas in microseconds
    int places, seen

cdef enum:
    SQUARE_TERMS = 4

# The state of var or std. The squares of floats have twice as many bits as they do, and so take more doubles.
cdef struct VarianceState:
    SumState values, squares
    double square_terms[SQUARE_TERMS]

# The state of min or max: the value that it has chosen so far.
cdef struct BestState:
    PyObject* held
    int64_t integer
    double real
    uint32_t form  # NO_ITEM, INTEGER_ITEM, REAL_ITEM or OBJECT_ITEM
    uint32_t size  # the estimated bytes of `held`

# The state of a user's aggregate.
cdef struct CustomState:
    PyObject* held
    size_t measured  # the size of `held` when it was last encoded
    size_t added  # the size of the values that have been added since

# The state of an aggregate that keeps encoded items: `count` of them, in `size` bytes at offset `at` of an arena.
cdef struct Region:
    PyObject* sealed  # NULL, or a list of the encoded partials that hold a long list's earlier items
    size_t at
    uint32_t size, capacity, count
    uint32_t cutoff  # for top: 0, or 1 plus the offset of an item that a new one must beat

# Describes one aggregate.
cdef struct AggregateSpec:
    int kind
    bint has_field
    bint is_mean, is_deviation
    size_t offset  # of its state among a key's
    size_t k  # for top
    double q  # for a quantile


cdef size_t state_size(int kind) noexcept:
    if kind == COUNT:
        return 8
    if kind == SUM:
        return sizeof(SumState)
    if kind == VARIANCE:
        return sizeof(VarianceState)
    if kind == CUSTOM:
        return sizeof(CustomState)
    if kind >= FIRST:
        return sizeof(Region)
    return sizeof(BestState)


cdef class AggregateSet:
    """The base of the classes that work on all of a job's aggregates, which `index` numbers in their methods."""

    cdef Codec codec
    cdef tuple parts  # each aggregate's Python object
    cdef AggregateSpec* specs
    cdef int count
    cdef size_t stride  # the bytes of one key's states

    def __cinit__(self, Codec codec not None, tuple parts not None, *others):
        cdef AggregateSpec* spec
        self.codec = codec
        self.parts = parts
        self.specs = <AggregateSpec*>calloc(len(parts), sizeof(AggregateSpec))
        if self.specs == NULL:
            raise MemoryError
        for part in parts:
            spec = self.specs + self.count
            spec.kind = part.kind
            spec.has_field = part.field is not None
            spec.is_mean = spec.kind == SUM and part.name == "mean"
            spec.is_deviation = spec.kind == VARIANCE and part.name == "std"
            spec.offset = self.stride
            if spec.kind == TOP:
                spec.k = min(part.k, 1 << 32)
            elif spec.kind == QUANTILE:
                spec.q = part.q
            self.stride += state_size(spec.kind)
            self.count += 1

    def __dealloc__(self):
        free(self.specs)


cdef inline object replace_reference(PyObject** slot, value):
    """Store a new reference to `value` in `slot`, and release the reference that was there."""
    cdef PyObject* previous = slot[0]
    Py_INCREF(value)
    slot[0] = <PyObject*>value
    Py_XDECREF(previous)


cdef object object_of(Item* item):
    """Return an item as a Python object. It must be neither empty nor encoded."""
    if item.form == REAL_ITEM:
        return item.real
    if item.form == INTEGER_ITEM:
        return item.integer
    if item.form == DECIMAL_ITEM:
        return decimal_of(item.digits, -item.places)
    if item.form == DURATION_ITEM:
        return timedelta_of(item.integer)
    return <object>item.held


cdef inline object timedelta_of(int64_t microseconds):
    return PyDelta_FromDSU(microseconds // DAY, microseconds % DAY // 1000000, microseconds % 1000000)


cdef inline object best_of(BestState* best):
    """Return the value of a min or max as a Python object, or None if it has none."""
    if best.form == OBJECT_ITEM:
        return <object>best.held
    if best.form == INTEGER_ITEM:
        return best.integer
    if best.form == REAL_ITEM:
        return best.real
    return None


cdef inline bint are_comparable(Span a, Span b) noexcept:
    """Return whether two ranks are both of numbers, or both of one other type."""
    return a.start[0] == b.start[0] or max(a.start[0], b.start[0]) <= KEY_NAN


cdef enum:
    KEEP_HELD, TAKE_NEW, CANNOT_COMPARE


cdef int choose_best(int kind, held, new, Bytes* scratch, Codec codec) except -1:
    """Compare the value that a min or max holds with a later one, and return one of the three constants above."""
    cdef size_t middle
    cdef Span held_rank, new_rank
    cdef int order
    if type(held) is type(new) and (
        type(new) is str
        or type(new) is int
        or scalar_tag(new) == DATE
        or (small_decimal(new) != NULL and small_decimal(held) != NULL)
    ):
        is_better = new < held if kind == MIN else new > held
        return TAKE_NEW if is_better else KEEP_HELD
    scratch.size = 0
    put_key(scratch, held, codec.table, 0)
    middle = scratch.size
    put_key(scratch, new, codec.table, 0)
    held_rank = span_of(scratch.data, middle)
    new_rank = span_of(scratch.data + middle, scratch.size - middle)
    if not are_comparable(held_rank, new_rank):
        return CANNOT_COMPARE
    order = compare(held_rank, new_rank) if kind == MIN else compare(new_rank, held_rank)
    return TAKE_NEW if order > 0 else KEEP_HELD


cdef inline void fold_best_real(int kind, double* best, double real) noexcept:
    """Fold a float into the float of a min or max. NaN counts as the largest."""
    # Only NaN differs from itself, and every ordering with it is false.
    if kind == MIN:
        if not real >= best[0] and real == real:
            best[0] = real
    elif not real <= best[0] and best[0] == best[0]:
        best[0] = real
