# Merges and finishes one aggregate's partials of one key, straight from their bytes.
#
# Each `finish_` function gets a span for each partial, and consumes one value from the front of each. It returns the
# result, or DECLINED for anything that it does not know, such as a Fraction or a pickle. The key then goes to the
# Python code, which also raises any error. All the spans end within a `Bytes`, so there is slack after them.

cdef object DECLINED = object()


cdef inline Py_ssize_t take_list_header(Span* span) except -2:
    """Consume the start of a list, and return its length. None counts as an empty list. Return -1 for anything else."""
    if skip_tag(span, LIST):
        return take_count(span)
    return 0 if skip_tag(span, NONE) else -1


cdef inline int take_machine_number(Span* span, Item* item) except -1:
    """Consume a float or an int into an item. Return False, with nothing consumed, if another value is next."""
    if skip_tag(span, FLOAT):
        item.form = REAL_ITEM
        memcpy(&item.real, take(span, 8), 8)
        return True
    item.form = INTEGER_ITEM
    return take_int(span, &item.integer)


cdef inline Py_ssize_t take_sum_header(Span* span, int64_t* count) except -2:
    """Consume the start of a sum's partial, and add to `count`. Return the number of its addends, or -1 to decline."""
    cdef int64_t more
    cdef Py_ssize_t size = take_list_header(span)
    if size <= 0:
        return size
    if not take_int(span, &more) or add_overflows(count[0], more, count):
        return -1
    return size - 1


cdef object finish_count(Span* partials, size_t count):
    cdef int64_t more, total = 0
    cdef size_t i
    for i in range(count):
        if not skip_tag(partials + i, NONE):
            if not take_int(partials + i, &more) or add_overflows(total, more, &total):
                return DECLINED
    return total


cdef object finish_sum(Span* partials, size_t count, bint is_mean, Codec codec):
    cdef SumState total
    cdef Item item
    cdef Py_ssize_t addends
    cdef size_t i
    memset(&total, 0, sizeof(total))
    for i in range(count):
        addends = take_sum_header(partials + i, &total.count)
        if addends < 0:
            return DECLINED
        for _ in range(addends):
            if not take_machine_number(partials + i, &item):
                if partials[i].start[0] != DECIMAL and partials[i].start[0] != TIMEDELTA:
                    return DECLINED
                addend = codec.take_value(partials + i, 0)
                if not (read_decimal(addend, &item) or read_duration(addend, &item)):
                    register_scalar_once(type(addend))
                    return DECLINED
            if not try_add_item(&total, &item):
                return DECLINED
    return result_of_sum(&total, is_mean)


cdef inline object result_of_sum(SumState* total, bint is_mean):
    if not total.count:
        return None
    if not total.seen & SAW_FLOAT:
        exact = scaled_sum_of(total)
        return exact / <object>total.count if is_mean else exact
    if total.seen & (SAW_DECIMAL | SAW_DURATION):
        return DECLINED
    if total.seen & SAW_NON_FINITE:
        return non_finite_sum(total)
    if total.seen & SAW_INT:
        if not -(1LL << 53) < total.scaled < 1LL << 53 or not try_add_real(total, <int64_t>total.scaled):
            return DECLINED
    if is_mean:
        return (total.high + total.low) / total.count
    return total.high + total.low


cdef int take_expansion(Span* span, Expansion* total, int64_t* count) except -1:
    """Consume a sum's partial, and add it to `total` and `count`. Return False unless it has only floats and ints."""
    cdef Item item
    cdef Py_ssize_t addends = take_sum_header(span, count)
    for _ in range(addends):
        if not take_machine_number(span, &item):
            return False
        if item.form == INTEGER_ITEM:  # in two halves, each of which a double can hold
            if not add_to_expansion(total, <double>(item.integer >> 32) * 2.0**32):
                return False
            item.real = <uint32_t>item.integer
        if not add_to_expansion(total, item.real):
            return False
    return addends >= 0


cdef object finish_variance(Span* partials, size_t count, bint is_deviation):
    cdef Expansion values, squares
    cdef int64_t value_count = 0, square_count = 0
    cdef double result
    cdef size_t i
    values.count = squares.count = 0
    for i in range(count):
        if not skip_tag(partials + i, NONE) and not (
            skip_tag(partials + i, TUPLE)
            and skip_tag(partials + i, 2)
            and take_expansion(partials + i, &values, &value_count)
            and take_expansion(partials + i, &squares, &square_count)
        ):
            return DECLINED
    if value_count < 2:
        return None
    if not try_variance(value_count, &values, &squares, is_deviation, &result):
        return DECLINED
    return result


cdef object finish_best(Span* partials, size_t count, int kind, Bytes* scratch, Codec codec):
    cdef size_t i
    cdef int choice
    cdef double real
    best = None
    for i in range(count):
        candidate = codec.take_value(partials + i, 0)
        if candidate is None:
            continue
        if best is None:
            best = candidate
        elif type(best) is float and type(candidate) is float:
            real = PyFloat_AS_DOUBLE(best)
            fold_best_real(kind, &real, PyFloat_AS_DOUBLE(candidate))
            best = real
        else:
            choice = choose_best(kind, best, candidate, scratch, codec)
            if choice == CANNOT_COMPARE:
                return DECLINED
            if choice == TAKE_NEW:
                best = candidate
    return best


cdef object finish_first_or_last(Span* partials, size_t count, int kind, Codec codec):
    cdef Span content, chosen = span_of(NULL, 0)
    cdef size_t i
    for i in range(count):
        if take_bytes(partials + i, &content):
            if kind == LAST or chosen.start == NULL:
                chosen = content
        elif not skip_tag(partials + i, NONE):
            return DECLINED
    return codec.take_value(&chosen, 0)


cdef object finish_top(Span* partials, size_t count, size_t k, Bytes* scratch, size_t memory, Codec codec):
    cdef RankedItem* items
    cdef Py_ssize_t size
    cdef Span rest, content
    cdef size_t i, total = 0
    scratch.size = 0
    for i in range(count):
        size = take_list_header(partials + i)
        if size < 0 or room_to_sort(total + size) > memory:
            return DECLINED
        reserve(scratch, room_to_sort(total + size) - scratch.size)
        items = <RankedItem*>scratch.data
        for _ in range(size):
            if not take_ranked_item(partials + i, items + total):
                return DECLINED
            if not are_comparable(rank_in(items[0].item.start), rank_in(items[total].item.start)):
                return DECLINED
            total += 1
        scratch.size = total * sizeof(RankedItem)
    items = <RankedItem*>scratch.data
    cdef list values = []
    for i in range(sort_top(items, items + total, total, k)):
        rest.start = rank_in(items[i].item.start).end
        rest.end = items[i].item.end
        take_bytes(&rest, &content)
        values.append(codec.take_value(&content, 0))
    return values


cdef object finish_collect(Span* partials, size_t count, Codec codec):
    cdef list values = []
    cdef Py_ssize_t size
    cdef Span content
    cdef size_t i
    for i in range(count):
        size = take_list_header(partials + i)
        if size < 0:
            return DECLINED
        for _ in range(size):
            if not take_bytes(partials + i, &content):
                return DECLINED
            values.append(codec.take_value(&content, 0))
    return values


cdef object finish_quantile(Span* partials, size_t count, double q, Bytes* scratch, size_t memory):
    cdef double* values
    cdef Py_ssize_t row, size
    cdef Item item
    cdef double result
    cdef bint has_nan = False
    cdef size_t i
    scratch.size = 0
    for i in range(count):
        size = take_list_header(partials + i)
        if size < 0 or scratch.size + 8 * size > memory:
            return DECLINED
        values = <double*>reserve(scratch, 8 * size)
        for row in range(size):
            if not take_machine_number(partials + i, &item):
                return DECLINED
            values[row] = item.real if item.form == REAL_ITEM else <double>item.integer
            has_nan |= values[row] != values[row]
        scratch.size += 8 * size
    if not scratch.size:
        return None
    if has_nan:
        return NAN
    if not try_quantile(<double*>scratch.data, scratch.size // 8, q, &result):
        return DECLINED
    return result


cdef object finish_distinct(Span* partials, size_t count, const uint8_t* base, HashTable* seen, size_t memory):
    """Count the distinct items in the empty table `seen`. The spans lie within 4 GB after `base`."""
    cdef StagedPair pairs[STAGE_PAIRS]
    cdef Py_ssize_t size
    cdef Span content
    cdef uint64_t* slot
    cdef int row, batch
    cdef size_t i
    for i in range(count):
        size = take_list_header(partials + i)
        if size < 0:
            return DECLINED
        while size:
            batch = min(size, <Py_ssize_t>STAGE_PAIRS)
            size -= batch
            for row in range(batch):
                if not take_bytes(partials + i, &content):
                    return DECLINED
                pairs[row].key_at = content.start - base
                hash_staged_key(seen, pairs + row, content)
            for row in range(batch):
                slot = find_slot(seen, pairs + row, base)
                if not slot[0]:
                    add_key(seen, pairs + row, base, slot)
            if memory_used(seen) > memory:
                return DECLINED
    return seen.count
