# The target of a map's pairs when reduce is made of aggregates. It keeps no values, only a small state for each key and
# aggregate (see `aggregate_states.pxi`).
#
# The hash table gives each key a number, and that key's states lie side by side at `number * stride` in `states`.
# Numbers of machine size are folded here. Anything else goes to the Python code of `_shuffle/aggregates.py`, whose
# objects the states hold. At a spill, each key's states become one value, a *partial*, which that code later merges and
# finishes. For example, a sum of 2 and 3 spills the partial [2, 5]: a count, and then what is to be added up.
#
# There are three ways in. `put` takes any pair, and `put_rows` takes columns. `try_fast_put` takes a float under a
# short key, and finds its states through the cache of `key_cache.pxi`.

@cython.final
cdef class AggregatingBuffer(Target):
    """Folds a map's pairs into the states of aggregates, and spills their partials as sorted runs.

    In its methods, `index` is the number of an aggregate, and `states` points at the states of one key.
    """

    cdef HashTable table
    cdef Bytes states, staged_bytes
    cdef AggregateSpec* specs
    cdef CachedKey* key_cache
    cdef PendingFloat stage[STAGE_PAIRS]
    cdef int staged_count
    cdef uint32_t generation  # 1 plus the number of spills; a slot of the key cache from another generation is stale
    cdef int aggregate_count
    cdef size_t stride  # the bytes of one key's states
    cdef size_t capacity
    cdef size_t held_bytes  # an estimate for the Python objects that the states own
    cdef bint expired  # a spill is due
    cdef bint takes_numbers  # every aggregate is a count, sum, min or max of the whole value
    cdef object aggregates
    cdef tuple parts, fields  # each aggregate's Python object, and the field that it reads
    cdef list items  # what each aggregate needs of the current value
    cdef Spiller spiller

    def __cinit__(self, Codec codec not None, capacity, uint32_t partitions, new_run, partitioner, aggregates):
        self.codec = codec
        self.aggregates = aggregates
        self.parts = tuple(aggregates.parts)
        self.spiller = Spiller(codec, partitions, new_run, partitioner, None)
        self.fields = tuple([part.field for part in self.parts])
        self.items = [None] * len(self.parts)
        self.specs = <AggregateSpec*>calloc(len(self.parts), sizeof(AggregateSpec))
        self.key_cache = <CachedKey*>calloc(1 << KEY_CACHE_BITS, sizeof(CachedKey))
        self.generation = 1
        if self.specs == NULL or self.key_cache == NULL:
            raise MemoryError
        self.aggregate_count = len(self.parts)
        self.takes_numbers = True
        for index, part in enumerate(self.parts):
            if type(part.field) is int and 0 <= part.field < 1 << 30:
                tuple_index = part.field
            else:
                tuple_index = -1
            self.specs[index] = AggregateSpec(part.kind, self.stride, tuple_index, part.field is not None)
            if part.kind == COUNT:
                self.stride += 8
            elif part.kind == SUM:
                self.stride += sizeof(SumState)
            else:
                self.stride += sizeof(BestState)
            self.takes_numbers &= part.kind <= MAX and part.field is None
        self.capacity = min(capacity, limits.MAX_BUFFER_BYTES)
        if partitioner is not None:  # the spill adds a placement record for each key
            self.capacity //= 2
        self.states.expected = self.table.entries.expected = self.table.keys.expected = self.capacity
        if self.capacity >= HUGE_PAGES_FROM:
            self.capacity -= HUGE_PAGE_ALLOWANCE
        resize_index(&self.table, 8)

    def __dealloc__(self):
        cdef int index
        for index in range(self.staged_count):
            Py_XDECREF(self.stage[index].key)
        self.clear()
        release(&self.staged_bytes)
        free(self.specs)
        free(self.key_cache)

    def expire(self):
        """Spill at the next pair. Any thread may call this."""
        self.expired = True

    cdef void clear(self) noexcept:
        """Release all keys and states, and invalidate the key cache."""
        cdef size_t number
        cdef int index
        for index in range(self.aggregate_count):
            if self.specs[index].kind != COUNT:
                for number in range(self.states.size // self.stride):
                    Py_XDECREF((<PyObject**>(self.states.data + number * self.stride + self.specs[index].offset))[0])
        release(&self.states)
        release_table(&self.table)
        self.held_bytes = 0
        self.expired = False
        self.generation += 1

    cdef inline uint8_t* states_of(self, StagedPair* pair) except NULL:
        """Return the states of a staged key, which are created if the key is new."""
        cdef uint64_t* slot = find_slot(&self.table, pair, self.staged_bytes.data)
        if slot[0]:
            return self.states.data + (<uint32_t>slot[0] - 1) * self.stride
        return self.new_states(pair, slot)

    cdef uint8_t* new_states(self, StagedPair* pair, uint64_t* slot) except NULL:
        cdef uint8_t* states = reserve(&self.states, self.stride)
        add_key(&self.table, pair, self.staged_bytes.data, slot)
        memset(states, 0, self.stride)
        self.states.size += self.stride
        self.add_memory(0)
        return states

    cdef inline void add_memory(self, int64_t more) noexcept:
        """Account for `more` bytes of Python objects, and mark a spill as due if the buffer is full."""
        self.held_bytes += more
        self.expired |= memory_used(&self.table) + self.states.size + self.held_bytes >= self.capacity

    cdef inline int try_fast_put(self, key, value) except -1:
        """Stage a float under a short key, and return whether the pair was one.

        The pair waits while its cache slot is prefetched. None of the user's code can run here.
        """
        cdef PendingFloat* pair = self.stage + self.staged_count
        if type(value) is not float or not self.takes_numbers or self.busy or self.expired:
            return False
        if type(key) is str:
            if not load_text_words(key, pair.words):
                return False
        elif not load_key_words(key, pair.words):
            return False
        Py_INCREF(key)
        pair.key = <PyObject*>key
        pair.real = PyFloat_AS_DOUBLE(value)
        pair.cached = self.cache_slot_for(pair.words)
        prefetch(pair.cached)
        self.staged_count += 1
        if self.staged_count == STAGE_PAIRS:
            self.fold_stage()
        return True

    cdef int fold_stage(self) except -1:
        """Fold the staged floats into their states, and empty the stage."""
        cdef int index, count = self.staged_count
        cdef PendingFloat* pair
        for index in range(count):
            prefetch(self.states.data + self.stage[index].cached.offset)
            prefetch(self.states.data + self.stage[index].cached.offset + self.stride - 1)
        self.staged_count = 0
        was_busy = self.busy
        self.busy = True
        try:
            for index in range(count):
                pair = self.stage + index
                if pair.cached.generation != self.generation or words_differ(pair.cached.words, pair.words):
                    self.cache_key(pair)
                self.fold_real_in_all(self.states.data + pair.cached.offset, pair.real)
        except BaseException as error:
            self.broken = error
            raise
        finally:
            self.busy = was_busy
            for index in range(count):
                Py_XDECREF(self.stage[index].key)
        return 0

    cdef int cache_key(self, PendingFloat* pending) except -1:
        """Look a staged key up in the table, and fill its slot of the key cache."""
        cdef StagedPair pair
        pair.key_at = self.staged_bytes.size = 0
        stage_key(&self.table, &pair, &self.staged_bytes, <object>pending.key, self.codec)
        cdef uint8_t* states = self.states_of(&pair)
        pending.cached.offset = states - self.states.data
        pending.cached.generation = self.generation
        memcpy(pending.cached.words, pending.words, sizeof(pending.words))
        return 0

    cdef inline CachedKey* cache_slot_for(self, uint64_t* words) noexcept:
        cdef uint64_t mixed = words[0] + words[3] * 0x9E3779B97F4A7C15ULL
        mixed += (words[2] ^ words[1] * 3) * 0xD6E8FEB86659FD93ULL
        return self.key_cache + ((mixed ^ mixed >> 32) * 0xA3B195354A39B70DULL >> (64 - KEY_CACHE_BITS))

    cdef int put(self, key, value) except -1:
        cdef StagedPair pair
        if self.broken is not None:
            raise self.broken
        if self.staged_count:
            self.fold_stage()
        pair.key_at = self.staged_bytes.size = 0
        stage_key(&self.table, &pair, &self.staged_bytes, key, self.codec)
        return self.fold_value(&pair, value)

    cdef inline int fold_value(self, StagedPair* pair, value) except -1:
        """Fold a value into all the states of a staged key, and spill if that is due."""
        cdef int index
        cdef uint8_t* states
        if type(value) is float and self.takes_numbers:
            self.fold_real_in_all(self.states_of(pair), PyFloat_AS_DOUBLE(value))
        else:
            self.extract_items(value, self.items)  # for all aggregates first, so that a refused value changes nothing
            states = self.states_of(pair)
            for index in range(self.aggregate_count):
                self.fold(index, states, <object>PyList_GET_ITEM(self.items, index))
        if self.expired:
            return self.guarded_drain(last=False)
        return 0

    cdef int put_rows(self, Column keys, Column values, Py_ssize_t count) except -1:
        cdef tuple inputs = self.numeric_columns(values)
        cdef bint are_reals = self.takes_numbers and values.kind == REALS and values.validity.buf == NULL
        cdef Py_ssize_t row
        cdef StagedPair pair
        cdef uint8_t* states
        cdef int index
        self.fold_stage()
        for row in range(count):
            pair.key_at = self.staged_bytes.size = 0
            stage_cell(&self.table, &pair, &self.staged_bytes, keys, row, self.codec)
            if inputs is None:
                self.fold_value(&pair, values.item(row))
                continue
            states = self.states_of(&pair)
            if are_reals:
                self.fold_real_in_all(states, values.real(row))
            else:
                for index in range(self.aggregate_count):
                    self.fold_cell(index, states, <Column>PyTuple_GET_ITEM(inputs, index), row)
            if self.expired:
                self.guarded_drain(last=False)
        return 0

    cdef tuple numeric_columns(self, Column values):
        """Return the column that each aggregate reads, if no cell of them can be refused. Otherwise return None."""
        cdef Column column
        inputs = []
        for part in self.parts:
            column = values
            if part.field is not None:
                if values.kind == TUPLES:
                    names = range(len(values.parts))
                elif values.kind == DICTS:
                    names = values.detail
                else:
                    names = ()
                if part.field not in names:
                    return None
                column = values.part(names.index(part.field))
            is_counted = part.kind == COUNT and (part.field is None or column.kind >= SIGNED)
            if not is_counted and not (part.kind <= MAX and column.kind in (SIGNED, REALS, DECIMALS)):
                return None
            inputs.append(column)
        return tuple(inputs)

    cdef inline int fold_cell(self, int index, uint8_t* states, Column column, Py_ssize_t row) except -1:
        """Fold one cell of a column from `numeric_columns` into one aggregate's state."""
        cdef AggregateSpec* spec = self.specs + index
        cdef SumState* total = <SumState*>(states + spec.offset)
        if spec.kind == COUNT:
            (<int64_t*>total)[0] += not spec.has_field or column.is_present(row)
        elif not column.is_present(row):
            pass
        elif column.kind == REALS:
            self.fold_real(index, states, column.real(row))
        elif column.kind == SIGNED:
            self.fold_int(index, states, column.integer(row))
        elif spec.kind == SUM and add_digits(total, column.digits(row), -<int>column.detail):
            total.count += 1
            total.seen |= SAW_DECIMAL
        else:
            self.fold(index, states, column.item(row))
        return 0

    cdef int check(self, value) except -1:
        if self.takes_numbers and (type(value) is float or type(value) is int):
            return 0
        return self.extract_items(value, [None] * self.aggregate_count)

    cdef bint takes_columns(self, keys, values) except -1:
        if not Target.takes_columns(self, keys, values):
            return False
        return self.numeric_columns(Column(columns.layout_of(values))) is not None

    cdef int extract_items(self, value, list items) except -1:
        """Fill `items` with what each aggregate needs of a value. Raise if one of them refuses it.

        Common fields and types are handled here, and the others by the aggregate's own Python code.
        """
        cdef int index
        cdef AggregateSpec* spec
        cdef PyObject* field
        for index in range(self.aggregate_count):
            spec = self.specs + index
            field = <PyObject*>value
            if spec.has_field:
                field = NULL
                if type(value) is dict:
                    field = PyDict_GetItem(value, <object>PyTuple_GET_ITEM(self.fields, index))
                elif type(value) is tuple and 0 <= spec.index < PyTuple_GET_SIZE(value):
                    field = PyTuple_GET_ITEM(value, spec.index)
            if field == NULL or spec.kind == TOP:
                item = self.parts[index].take(value, self.codec)
            elif spec.kind >= FIRST:
                item = self.codec.encode(<object>field)
            else:
                item = <object>field
                if not (
                    (spec.kind == COUNT and not spec.has_field)
                    or type(item) is float
                    or type(item) is int
                    or small_decimal(item) != NULL
                    or item is None
                    or (spec.kind != SUM and (type(item) is str or scalar_tag(item) == DATE))
                ):
                    item = self.parts[index].take(value, self.codec)
                    if not scalar_tag(item):
                        register_scalar_once(type(item))
            items[index] = item
        return 0

    cdef int fold(self, int index, uint8_t* states, item) except -1:
        """Fold an item from `extract_items` into one aggregate's state."""
        cdef AggregateSpec* spec = self.specs + index
        cdef SumState* total = <SumState*>(states + spec.offset)
        cdef BestState* best = <BestState*>total
        cdef int64_t number
        cdef DecimalObject* internals
        cdef int128 digits
        if spec.kind == COUNT:
            (<int64_t*>total)[0] += not spec.has_field or item is not None
        elif spec.kind == FIRST or spec.kind == LAST:
            if spec.kind == LAST or best.held == NULL:
                self.hold_object(best, item, len(<bytes>item))
        elif item is None:
            pass
        elif spec.kind == TOP:
            if best.held == NULL:
                self.hold_object(best, self.parts[index].new_heap(), 200)
            try:
                self.add_memory((<object>best.held).add(item))
            except TypeError as error:
                self.fail_comparison(index, states, error)
        elif type(item) is float:
            self.fold_real(index, states, PyFloat_AS_DOUBLE(item))
        elif type(item) is int and read_int64(item, &number):
            self.fold_int(index, states, number)
        elif spec.kind != SUM:
            self.update_best(index, states, item)
        else:
            total.count += 1
            internals = small_decimal(item)
            if internals != NULL:
                digits = internals.words[0]
                if internals.used > 1:
                    digits += <int128>internals.words[1] * <int128>WORD_BASE
                if internals.flags & NEGATIVE:
                    digits = -digits
                if add_digits(total, digits, -internals.exponent):
                    total.seen |= SAW_DECIMAL
                    return 0
            self.add_to_python_total(total, item)
        return 0

    cdef inline int fold_real(self, int index, uint8_t* states, double real) except -1:
        if try_fold_float(self.specs[index].kind, states + self.specs[index].offset, real):
            return 0
        return self.fold_rare_real(index, states, real)

    cdef inline int fold_real_in_all(self, uint8_t* states, double real) except -1:
        """Fold a float into every state of a key. It requires `takes_numbers`."""
        cdef int index
        cdef AggregateSpec* specs = self.specs
        for index in range(self.aggregate_count):
            if not try_fold_float(specs[index].kind, states + specs[index].offset, real):
                self.fold_rare_real(index, states, real)
        return 0

    cdef int fold_rare_real(self, int index, uint8_t* states, double real) except -1:
        """Fold a float that `try_fold_float` declined."""
        cdef SumState* total = <SumState*>(states + self.specs[index].offset)
        if self.specs[index].kind != SUM:
            return self.update_best(index, states, real)
        total.count += 1
        total.seen |= SAW_FLOAT
        cdef double high = total.high + real
        cdef double lost = rounding_error(total.high, real, high)
        cdef double low = total.low + lost
        if fabs(high) < 1e300:  # only the lowest bits go to Python, which leaves room here for the next values
            real = rounding_error(total.low, lost, low)
            total.high = high
            total.low = low
        return self.add_to_python_total(total, real)

    cdef inline int fold_int(self, int index, uint8_t* states, int64_t number) except -1:
        """Fold an integer into a sum, min or max."""
        cdef AggregateSpec* spec = self.specs + index
        cdef SumState* total = <SumState*>(states + spec.offset)
        cdef BestState* best = <BestState*>total
        if spec.kind == SUM:
            total.count += 1
            total.seen |= SAW_INT
            if add_digits(total, number, 0):
                return 0
            return self.add_to_python_total(total, number)
        if best.holds != HOLDS_INT:
            return self.update_best(index, states, number)
        if spec.kind == MIN:
            best.integer = min(best.integer, number)
        else:
            best.integer = max(best.integer, number)
        return 0

    cdef int add_to_python_total(self, SumState* total, item) except -1:
        """Add a number that a sum's C fields cannot hold to its exact total in Python."""
        if total.python_total == NULL:
            replace_reference(&total.python_total, self.aggregates.new_exact_sum())
            self.add_memory(PYTHON_TOTAL_BYTES)
        self.add_memory((<object>total.python_total).add(item))
        return 0

    cdef int hold_object(self, BestState* best, item, size_t size) except -1:
        """Store a Python object of about `size` bytes in a state, and account for its memory."""
        replace_reference(&best.held, item)
        size += 48
        self.add_memory(<int64_t>size - best.size)
        best.holds = HOLDS_OBJECT
        best.size = size
        return 0

    cdef int update_best(self, int index, uint8_t* states, item) except -1:
        """Replace the value of a min or max with `item` if that is better, comparing them as Python objects."""
        cdef BestState* best = <BestState*>(states + self.specs[index].offset)
        cdef bint is_min = self.specs[index].kind == MIN
        held = best_of(best)
        if held is None:
            pass
        elif type(held) is type(item) and (
            type(item) is str
            or scalar_tag(item) == DATE
            or (small_decimal(item) != NULL and small_decimal(held) != NULL)
        ):
            is_better = item < held if is_min else item > held
            if not is_better:
                return 0
        else:
            try:
                if self.parts[index].merge((held, item), self.codec) is held:
                    return 0
            except TypeError as error:
                self.fail_comparison(index, states, error)
        if type(item) is float:
            best.holds = HOLDS_FLOAT
            best.real = item
        elif type(item) is int and read_int64(item, &best.integer):
            best.holds = HOLDS_INT
        elif scalar_tag(item) == DATE or small_decimal(item) != NULL:
            self.hold_object(best, item, 64)
        else:
            self.hold_object(best, item, 8 * len(self.codec.encode_key(item)))
        return 0

    cdef int fail_comparison(self, int index, uint8_t* states, error) except -1:
        """Fail the task because a key's values do not compare.

        That is no single record's fault, so it cannot be skipped.
        """
        cdef Entry* entry = entry_at(&self.table, (states - self.states.data) // self.stride)
        key = self.codec.key_from(key_of(&self.table, entry), form_of(&self.table, entry))
        self.broken = CallbackError(repr(self.parts[index]), key)
        raise self.broken from error

    cdef object partial(self, int index, uint8_t* states):
        """Return one aggregate's state as the partial that `aggregates.py` merges."""
        cdef AggregateSpec* spec = self.specs + index
        cdef SumState* total = <SumState*>(states + spec.offset)
        cdef list terms
        if spec.kind == COUNT:
            return (<int64_t*>total)[0]
        if spec.kind == TOP:
            if total.python_total == NULL:
                return []
            return (<object>total.python_total).in_order()
        if spec.kind != SUM:
            return best_of(<BestState*>total)
        terms = [total.count]
        if total.seen & SAW_FLOAT:
            terms.append(total.high)
            if total.low:
                terms.append(total.low)
        if total.seen & SAW_DECIMAL:
            terms.append(decimal_of(total.scaled, -total.places))
        elif total.seen & SAW_INT:
            if total.scaled == <int64_t>total.scaled:
                terms.append(<int64_t>total.scaled)
            else:
                terms.append(int(decimal_of(total.scaled, 0)))
        if total.python_total == NULL:
            return terms
        return terms + (<object>total.python_total).addends()

    cdef inline void prefetch_partials(self, uint32_t far, uint32_t near) noexcept:
        """Prefetch for a spill: the states of entry `far`, and the object that entry `near` holds.

        This is done only if the first aggregate is first, last or top, which hold objects.
        """
        cdef int index
        if self.specs[0].kind >= FIRST and max(far, near) < self.states.size // self.stride:
            prefetch(self.states.data + far * self.stride)
            for index in range(4):
                prefetch((<uint8_t**>(self.states.data + near * self.stride))[0] + 64 * index)

    cdef Span encoded_partials(self, uint32_t number) except *:
        """Return an entry's partials as one encoded value, which is a tuple if there are several.

        The bytes are valid until the next call.
        """
        cdef int index
        self.staged_bytes.size = 0
        if self.aggregate_count > 1:
            put_counted(&self.staged_bytes, TUPLE, self.aggregate_count)
        for index in range(self.aggregate_count):
            self.codec.put_value(&self.staged_bytes, self.partial(index, self.states.data + number * self.stride))
        return span_of(self.staged_bytes.data, self.staged_bytes.size)

    cdef int drain(self) except -1:
        """Spill all the states as a run, and start again with an empty table."""
        try:
            self.fold_stage()
            if self.table.count:
                self.spiller.write(&self.table, self)
        finally:
            self.clear()
            release(&self.staged_bytes)
            resize_index(&self.table, 8)
        return 0
