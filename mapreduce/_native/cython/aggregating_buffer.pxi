# Where a map's pairs go when reduce is made of aggregates. A key has a small state for each, and no values.
#
# Numbers of machine size fold here. Anything else goes to the Python code of `aggregates.py`, whose objects the
# states hold. At a spill each key's states become one value, a partial, which that code merges and finishes.

@cython.final
cdef class AggregatingBuffer(Target):
    cdef Table table
    cdef Bytes states, staged_bytes
    cdef Step* steps
    cdef Shortcut* shortcuts
    cdef Waiting stage[STAGE_PAIRS]
    cdef int staged
    cdef uint32_t spills  # counted from 1
    cdef int step_count
    cdef size_t stride, capacity, held_bytes
    cdef bint expired, takes_numbers
    cdef object aggregates
    cdef tuple parts, fields
    cdef list items
    cdef Spiller spiller

    def __cinit__(self, Codec codec not None, capacity, uint32_t partitions, new_run, partitioner, aggregates):
        self.codec, self.aggregates, self.parts = codec, aggregates, tuple(aggregates.parts)
        self.spiller = Spiller(codec, partitions, new_run, partitioner, None)
        self.fields, self.items = tuple([part.field for part in self.parts]), [None] * len(self.parts)
        self.steps = <Step*>calloc(len(self.parts), sizeof(Step))
        self.shortcuts, self.spills = <Shortcut*>calloc(1 << SHORTCUT_BITS, sizeof(Shortcut)), 1
        if self.steps == NULL or self.shortcuts == NULL:
            raise MemoryError
        self.step_count, self.takes_numbers = len(self.parts), True
        for at, part in enumerate(self.parts):
            index = part.field if type(part.field) is int and 0 <= part.field < 1 << 30 else -1
            self.steps[at] = Step(part.kind, self.stride, index, part.field is not None)
            self.stride += 8 if part.kind == COUNT else sizeof(Total) if part.kind == SUM else sizeof(Best)
            self.takes_numbers &= part.kind <= MAX and part.field is None
        self.capacity = min(capacity, limits.MAX_BUFFER_BYTES) // (1 if partitioner is None else 2)
        self.states.expected = self.table.entries.expected = self.table.keys.expected = self.capacity
        if self.capacity >= HUGE_PAGES_FROM:
            self.capacity -= HUGE_PAGE_ALLOWANCE
        resize_index(&self.table, 8)

    def __dealloc__(self):
        cdef int at
        for at in range(self.staged):
            Py_XDECREF(self.stage[at].key)
        self.forget()
        release(&self.staged_bytes)
        free(self.steps)
        free(self.shortcuts)

    def expire(self):
        self.expired = True

    cdef void forget(self) noexcept:
        cdef size_t number
        cdef int at
        for at in range(self.step_count):
            if self.steps[at].kind != COUNT:
                for number in range(self.states.size // self.stride):
                    Py_XDECREF((<PyObject**>(self.states.data + number * self.stride + self.steps[at].offset))[0])
        release(&self.states)
        release_table(&self.table)
        self.held_bytes, self.expired, self.spills = 0, False, self.spills + 1

    cdef inline uint8_t* states_of(self, Staged* pair) except NULL:
        cdef uint64_t* slot = find_slot(&self.table, pair, self.staged_bytes.data)
        if slot[0]:
            return self.states.data + (<uint32_t>slot[0] - 1) * self.stride
        return self.new_states(pair, slot)

    cdef uint8_t* new_states(self, Staged* pair, uint64_t* slot) except NULL:
        cdef uint8_t* states = reserve(&self.states, self.stride)
        add_key(&self.table, pair, self.staged_bytes.data, slot)
        memset(states, 0, self.stride)
        self.states.size += self.stride
        self.grow(0)
        return states

    cdef inline void grow(self, int64_t more) noexcept:
        self.held_bytes += more
        self.expired |= memory_used(&self.table) + self.states.size + self.held_bytes >= self.capacity

    cdef inline int put_quickly(self, key, value) except -1:
        """A float under a short key waits in a short stage, while what it needs is fetched. No code of the user's can run."""
        cdef Waiting* pair = self.stage + self.staged
        if type(value) is not float or not self.takes_numbers or self.busy or self.expired:
            return False
        if not (load_word(key, pair.words) if type(key) is str else load_codes(key, pair.words)):
            return False
        Py_INCREF(key)
        pair.key, pair.real, pair.known = <PyObject*>key, PyFloat_AS_DOUBLE(value), self.shortcut_for(pair.words)
        prefetch(pair.known)
        self.staged += 1
        if self.staged == STAGE_PAIRS:
            self.fold_stage()
        return True

    cdef int fold_stage(self) except -1:
        cdef int at, count = self.staged
        cdef Waiting* pair
        for at in range(count):
            prefetch(self.states.data + self.stage[at].known.offset)
            prefetch(self.states.data + self.stage[at].known.offset + self.stride - 1)
        self.staged, was_busy, self.busy = 0, self.busy, True
        try:
            for at in range(count):
                pair = self.stage + at
                if pair.known.spills != self.spills or differ(pair.known.words, pair.words):
                    self.make_shortcut(pair)
                self.fold_real_in_all(self.states.data + pair.known.offset, pair.real)
        except BaseException as error:
            self.broken = error
            raise
        finally:
            self.busy = was_busy
            for at in range(count):
                Py_XDECREF(self.stage[at].key)
        return 0

    cdef int make_shortcut(self, Waiting* waiting) except -1:
        cdef Staged pair
        pair.key_at = self.staged_bytes.size = 0
        stage_key(&self.table, &pair, &self.staged_bytes, <object>waiting.key, self.codec)
        cdef uint8_t* states = self.states_of(&pair)
        waiting.known.offset, waiting.known.spills = states - self.states.data, self.spills
        memcpy(waiting.known.words, waiting.words, sizeof(waiting.words))
        return 0

    cdef inline Shortcut* shortcut_for(self, uint64_t* words) noexcept:
        cdef uint64_t mixed = words[0] + words[3] * 0x9E3779B97F4A7C15ULL + (words[2] ^ words[1] * 3) * 0xD6E8FEB86659FD93ULL
        return self.shortcuts + ((mixed ^ mixed >> 32) * 0xA3B195354A39B70DULL >> (64 - SHORTCUT_BITS))

    cdef int put(self, key, value) except -1:
        cdef Staged pair
        if self.broken is not None:
            raise self.broken
        if self.staged:
            self.fold_stage()
        pair.key_at = self.staged_bytes.size = 0
        stage_key(&self.table, &pair, &self.staged_bytes, key, self.codec)
        return self.fold_value(&pair, value)

    cdef inline int fold_value(self, Staged* pair, value) except -1:
        cdef int at
        cdef uint8_t* states
        if type(value) is float and self.takes_numbers:
            self.fold_real_in_all(self.states_of(pair), PyFloat_AS_DOUBLE(value))
        else:
            self.take(value, self.items)  # all of it first, so that a value which is refused changes nothing
            states = self.states_of(pair)
            for at in range(self.step_count):
                self.fold(at, states, <object>PyList_GET_ITEM(self.items, at))
        return self.guarded_drain(False) if self.expired else 0

    cdef int put_rows(self, Column keys, Column values, Py_ssize_t count) except -1:
        cdef tuple inputs = self.numeric_columns(values)
        cdef bint are_reals = self.takes_numbers and values.kind == REALS and values.validity.buf == NULL
        cdef Py_ssize_t row
        cdef Staged pair
        cdef uint8_t* states
        cdef int at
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
                for at in range(self.step_count):
                    self.fold_cell(at, states, <Column>PyTuple_GET_ITEM(inputs, at), row)
            if self.expired:
                self.guarded_drain(False)
        return 0

    cdef tuple numeric_columns(self, Column values):
        """Each aggregate's own, if no cell of them can be refused."""
        cdef Column column
        found = []
        for part in self.parts:
            column = values
            if part.field is not None:
                names = range(len(values.parts)) if values.kind == TUPLES else values.detail if values.kind == DICTS else ()
                if part.field not in names:
                    return None
                column = values.part(names.index(part.field))
            is_counted = part.kind == COUNT and (part.field is None or column.kind >= SIGNED)
            if not is_counted and not (part.kind <= MAX and column.kind in (SIGNED, REALS, DECIMALS)):
                return None
            found.append(column)
        return tuple(found)

    cdef inline int fold_cell(self, int at, uint8_t* states, Column column, Py_ssize_t row) except -1:
        cdef Step* step = self.steps + at
        cdef Total* total = <Total*>(states + step.offset)
        if step.kind == COUNT:
            (<int64_t*>total)[0] += not step.has_field or column.is_present(row)
        elif not column.is_present(row):
            pass
        elif column.kind == REALS:
            self.fold_real(at, states, column.real(row))
        elif column.kind == SIGNED:
            self.fold_int(at, states, column.integer(row))
        elif step.kind == SUM and add_digits(total, column.digits(row), -<int>column.detail):
            total.count, total.seen = total.count + 1, total.seen | SAW_DECIMAL
        else:
            self.fold(at, states, column.item(row))
        return 0

    def check(self, value):
        """Raises if `emit` would refuse the value. Any thread may call it."""
        self.take(value, [None] * self.step_count)

    cdef int take(self, value, list items) except -1:
        cdef int at
        cdef Step* step
        cdef PyObject* found
        for at in range(self.step_count):
            step, found = self.steps + at, <PyObject*>value
            if step.has_field:
                found = NULL
                if type(value) is dict:
                    found = PyDict_GetItem(value, <object>PyTuple_GET_ITEM(self.fields, at))
                elif type(value) is tuple and 0 <= step.index < PyTuple_GET_SIZE(value):
                    found = PyTuple_GET_ITEM(value, step.index)
            if found == NULL or step.kind == TOP:
                item = self.parts[at].take(value, self.codec)
            elif step.kind >= FIRST:
                item = self.codec.encode(<object>found)
            else:
                item = <object>found
                if not (
                    (step.kind == COUNT and not step.has_field)
                    or type(item) is float
                    or type(item) is int
                    or small_decimal(item) != NULL
                    or item is None
                    or (step.kind != SUM and (type(item) is str or scalar_tag(item) == DATE))
                ):
                    item = self.parts[at].take(value, self.codec)
                    if not scalar_tag(item):
                        learn_once(type(item))
            items[at] = item
        return 0

    cdef int fold(self, int at, uint8_t* states, item) except -1:
        cdef Step* step = self.steps + at
        cdef Total* total = <Total*>(states + step.offset)
        cdef Best* best = <Best*>total
        cdef int64_t number
        cdef DecimalObject* inside
        cdef wide digits
        if step.kind == COUNT:
            (<int64_t*>total)[0] += not step.has_field or item is not None
        elif step.kind == FIRST or step.kind == LAST:
            if step.kind == LAST or best.held == NULL:
                self.hold(best, item, len(<bytes>item))
        elif item is None:
            pass
        elif step.kind == TOP:
            if best.held == NULL:
                self.hold(best, self.parts[at].new_heap(), 200)
            try:
                self.grow((<object>best.held).add(item))
            except TypeError as error:
                self.refuse(at, states, error)
        elif type(item) is float:
            self.fold_real(at, states, PyFloat_AS_DOUBLE(item))
        elif type(item) is int and read_int64(item, &number):
            self.fold_int(at, states, number)
        elif step.kind != SUM:
            self.compete(at, states, item)
        else:
            total.count += 1
            inside = small_decimal(item)
            if inside != NULL:
                digits = inside.words[0]
                if inside.used > 1:
                    digits += <wide>inside.words[1] * <wide>WORD_BASE
                if add_digits(total, -digits if inside.flags & NEGATIVE else digits, -inside.exponent):
                    total.seen |= SAW_DECIMAL
                    return 0
            self.add_to_rest(total, item)
        return 0

    cdef inline int fold_real(self, int at, uint8_t* states, double real) except -1:
        return 0 if takes_real(self.steps[at].kind, states + self.steps[at].offset, real) else self.fold_rare_real(at, states, real)

    cdef inline int fold_real_in_all(self, uint8_t* states, double real) except -1:
        cdef int at
        cdef Step* steps = self.steps
        for at in range(self.step_count):
            if not takes_real(steps[at].kind, states + steps[at].offset, real):
                self.fold_rare_real(at, states, real)
        return 0

    cdef int fold_rare_real(self, int at, uint8_t* states, double real) except -1:
        cdef Total* total = <Total*>(states + self.steps[at].offset)
        if self.steps[at].kind != SUM:
            return self.compete(at, states, real)
        total.count, total.seen = total.count + 1, total.seen | SAW_FLOAT
        cdef double high = total.high + real
        cdef double lost = rounding_of(total.high, real, high)
        cdef double low = total.low + lost
        if fabs(high) < 1e300:  # only the finest bits go, which leaves room for the next values
            total.high, total.low, real = high, low, rounding_of(total.low, lost, low)
        return self.add_to_rest(total, real)

    cdef inline int fold_int(self, int at, uint8_t* states, int64_t number) except -1:
        cdef Step* step = self.steps + at
        cdef Total* total = <Total*>(states + step.offset)
        cdef Best* best = <Best*>total
        if step.kind == SUM:
            total.count, total.seen = total.count + 1, total.seen | SAW_INT
            return 0 if add_digits(total, number, 0) else self.add_to_rest(total, number)
        if best.holds != HOLDS_INT:
            return self.compete(at, states, number)
        best.integer = min(best.integer, number) if step.kind == MIN else max(best.integer, number)
        return 0

    cdef int add_to_rest(self, Total* total, item) except -1:
        if total.rest == NULL:
            replaced(&total.rest, self.aggregates.new_total())
            self.grow(REST_BYTES)
        self.grow((<object>total.rest).add(item))
        return 0

    cdef int hold(self, Best* best, item, size_t size) except -1:
        replaced(&best.held, item)
        size += 48
        self.grow(<int64_t>size - best.size)
        best.holds, best.size = HOLDS_OBJECT, size
        return 0

    cdef int compete(self, int at, uint8_t* states, item) except -1:
        cdef Best* best = <Best*>(states + self.steps[at].offset)
        cdef bint is_min = self.steps[at].kind == MIN
        held = best_of(best)
        if held is None:
            pass
        elif type(held) is type(item) and (
            type(item) is str or scalar_tag(item) == DATE or (small_decimal(item) != NULL and small_decimal(held) != NULL)
        ):
            if not (item < held if is_min else item > held):
                return 0
        else:
            try:
                if self.parts[at].merge((held, item), self.codec) is held:
                    return 0
            except TypeError as error:
                self.refuse(at, states, error)
        if type(item) is float:
            best.holds, best.real = HOLDS_FLOAT, item
        elif type(item) is int and read_int64(item, &best.integer):
            best.holds = HOLDS_INT
        else:
            self.hold(best, item, 64 if scalar_tag(item) == DATE or small_decimal(item) != NULL else 8 * len(self.codec.encode_key(item)))
        return 0

    cdef int refuse(self, int at, uint8_t* states, error) except -1:
        """Values that do not compare are no one record's fault, so they end the task."""
        cdef Entry* entry = entry_at(&self.table, (states - self.states.data) // self.stride)
        self.broken = CallbackError(repr(self.parts[at]), self.codec.key_from(key_of(&self.table, entry), form_of(&self.table, entry)))
        raise self.broken from error

    cdef object partial(self, int at, uint8_t* states):
        cdef Step* step = self.steps + at
        cdef Total* total = <Total*>(states + step.offset)
        cdef list found
        if step.kind == COUNT:
            return (<int64_t*>total)[0]
        if step.kind == TOP:
            return [] if total.rest == NULL else (<object>total.rest).in_order()
        if step.kind != SUM:
            return best_of(<Best*>total)
        found = [total.count]
        if total.seen & SAW_FLOAT:
            found += [total.high, total.low] if total.low else [total.high]
        if total.seen & SAW_DECIMAL:
            found.append(decimal_of(total.whole, -total.places))
        elif total.seen & SAW_INT:
            found.append(<int64_t>total.whole if total.whole == <int64_t>total.whole else int(decimal_of(total.whole, 0)))
        return found if total.rest == NULL else found + (<object>total.rest).addends()

    cdef inline void prefetch_partials(self, uint32_t far, uint32_t near) noexcept:
        cdef int at
        if self.steps[0].kind >= FIRST and max(far, near) < self.states.size // self.stride:
            prefetch(self.states.data + far * self.stride)
            for at in range(4):
                prefetch((<uint8_t**>(self.states.data + near * self.stride))[0] + 64 * at)

    cdef Span encoded_partials(self, uint32_t number) except *:
        cdef int at
        self.staged_bytes.size = 0
        if self.step_count > 1:
            put_counted(&self.staged_bytes, TUPLE, self.step_count)
        for at in range(self.step_count):
            self.codec.put_value(&self.staged_bytes, self.partial(at, self.states.data + number * self.stride))
        return span_of(self.staged_bytes.data, self.staged_bytes.size)

    cdef int drain(self) except -1:
        try:
            self.fold_stage()
            if self.table.count:
                self.spiller.write(&self.table, self)
        finally:
            self.forget()
            release(&self.staged_bytes)
            resize_index(&self.table, 8)
        return 0
