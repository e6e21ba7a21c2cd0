# Holds the states of a map task's aggregates for each key, and folds items into them.
#
# The hash table gives each key a number, and that key's states lie side by side at `number * stride` in `states`.

cdef enum:
    CACHED_BYTES = 0x8000  # states that take no more stay in the processor's cache, and need no prefetching
    PYTHON_TOTAL_BYTES = 1200  # about what an exact sum in Python takes
    OBJECT_BYTES = 48  # about what a Python object takes besides its content
    # The memory of a user's state is estimated from its encoded size, and from the values added since it was measured.
    CUSTOM_BASE_BYTES = 200  # about what an empty set or dict takes
    CUSTOM_EXPANSION = 10  # the bytes of Python objects for each encoded byte
    CUSTOM_UNMEASURED = 512  # it is measured again when those values take more than this, and more than it did


@cython.final
cdef class StateTable(AggregateSet):
    """Maps each key to its states. In its methods, `states` points at those of one key."""

    cdef HashTable keys
    cdef Bytes states, arena, scratch
    cdef size_t held_bytes  # an estimate for the Python objects that the states own
    cdef bint holds_objects
    cdef list add_methods  # of the users' aggregates, and None for the others

    def __init__(self, codec, parts, size_t capacity):
        self.states.expected = self.keys.entries.expected = self.keys.keys.expected = capacity
        self.arena.expected = 2 * capacity  # The last region's move may take it past the capacity.
        self.add_methods = [part.aggregate.add if part.kind == CUSTOM else None for part in parts]
        resize_index(&self.keys, 8)

    def __dealloc__(self):
        self.clear()

    cdef void clear(self) noexcept:
        """Release all keys and states. The index must be made again before the next key."""
        cdef size_t number
        cdef int index
        cdef uint8_t* state
        for index in range(self.count):
            if self.holds_objects and self.specs[index].kind != COUNT:
                for number in range(self.states.size // self.stride):
                    state = self.states.data + number * self.stride + self.specs[index].offset
                    Py_XDECREF((<PyObject**>state)[0])
                    if self.specs[index].kind == VARIANCE:
                        Py_XDECREF((<VarianceState*>state).squares.python_total)
        release(&self.states)
        release(&self.arena)
        release(&self.scratch)
        release_table(&self.keys)
        self.held_bytes = 0
        self.holds_objects = False

    cdef inline size_t memory(self) noexcept:
        return memory_used(&self.keys) + self.states.size + self.arena.size + self.scratch.capacity + self.held_bytes

    cdef inline uint8_t* find(self, StagedPair* pair, const uint8_t* staged_bytes) noexcept:
        """Return the states of a staged key, or NULL if the table does not have the key."""
        cdef uint32_t entry = find_slot(&self.keys, pair, staged_bytes)[0]
        return self.states.data + (entry - 1) * self.stride if entry else NULL

    cdef inline int64_t prefetch_key(self, StagedPair* pair) noexcept:
        """Prefetch the entry and states that have a staged key's hash, and return the states' offset, or -1."""
        cdef uint64_t* slots = <uint64_t*>self.keys.index.data
        cdef uint32_t at = pair.hash >> self.keys.shift
        while slots[at] and slots[at] >> 32 != pair.hash:
            at = (at + 1) & self.keys.mask
        if not slots[at]:
            return -1
        cdef size_t number = <uint32_t>slots[at] - 1
        prefetch(entry_at(&self.keys, number))
        self.prefetch_states(number * self.stride)
        return number * self.stride

    cdef inline void prefetch_regions(self, size_t offset) noexcept:
        """Prefetch the items in the regions of the states at `offset`."""
        cdef int index
        cdef Region* region
        for index in range(self.count):
            if self.specs[index].kind >= FIRST:
                region = <Region*>(self.states.data + offset + self.specs[index].offset)
                prefetch(self.arena.data + region.at)
                prefetch(self.arena.data + region.at + region.size // 2)
                prefetch(self.arena.data + region.at + region.size)

    cdef inline void prefetch_states(self, size_t offset) noexcept:
        cdef size_t done = 0
        while done < self.stride:
            prefetch(self.states.data + offset + done)
            done += 64
        prefetch(self.states.data + offset + self.stride - 1)

    cdef inline int find_offsets(
        self, StagedPair* pairs, int count, const uint8_t* staged_bytes, size_t* offsets
    ) except -1:
        """Store the offset of each staged key's states. The keys' slots have been prefetched already."""
        cdef int i
        cdef bint is_large = self.states.size > CACHED_BYTES
        if is_large:
            for i in range(count):
                prefetch(entry_at(&self.keys, <uint32_t>home_slot(&self.keys, pairs[i].hash)[0]) - 1)
        for i in range(count):
            offsets[i] = self.offset_of(pairs + i, staged_bytes)
            if is_large:
                self.prefetch_states(offsets[i])
        return 0

    cdef inline int64_t offset_of(self, StagedPair* pair, const uint8_t* staged_bytes) except -1:
        """Return the offset of a staged key's states, which are created if the key is new."""
        cdef uint64_t* slot = find_slot(&self.keys, pair, staged_bytes)
        if slot[0]:
            return (<uint32_t>slot[0] - 1) * self.stride
        memset(reserve(&self.states, self.stride), 0, self.stride)
        add_key(&self.keys, pair, staged_bytes, slot)
        self.states.size += self.stride
        return self.states.size - self.stride

    cdef int fold_items(self, int index, size_t* offsets, Item* items, int count, const uint8_t* encoded) except -1:
        """Fold one aggregate's items of several pairs, whose states are at `offsets`.

        The items are as far apart as there are aggregates. `encoded` has the bytes of those that are encoded.
        """
        cdef int i, kind = self.specs[index].kind, step = self.count
        cdef uint8_t* first = self.states.data + self.specs[index].offset
        cdef Region* region
        if kind == COUNT:
            for i in range(count):
                (<int64_t*>(first + offsets[i]))[0] += items[i * step].form != NO_ITEM
        elif kind == SUM:
            for i in range(count):
                self.fold_sum(index, <SumState*>(first + offsets[i]), items + i * step, encoded)
        elif kind == VARIANCE:
            for i in range(count):
                self.fold_variance(index, <VarianceState*>(first + offsets[i]), items + i * step)
        elif kind <= MAX:
            for i in range(count):
                self.fold_best(index, kind, <BestState*>(first + offsets[i]), items + i * step)
        elif kind == CUSTOM:
            for i in range(count):
                self.fold_custom(index, <CustomState*>(first + offsets[i]), items + i * step, encoded)
        else:
            for i in range(count):
                region = <Region*>(first + offsets[i])
                if kind <= TOP:
                    prefetch(self.arena.data + region.at)
                prefetch(self.arena.data + region.at + region.size)
            for i in range(count):
                self.fold_region(index, kind, <Region*>(first + offsets[i]), items + i * step, encoded)
        return 0

    cdef inline int fold_real_in_all(self, uint8_t* states, double real) except -1:
        """Fold a float into every state of a key. Each aggregate must be a count, sum, min or max."""
        cdef AggregateSpec* spec
        cdef uint8_t* state
        cdef int index
        for index in range(self.count):
            spec = self.specs + index
            state = states + spec.offset
            if spec.kind == COUNT:
                (<int64_t*>state)[0] += 1
            elif spec.kind == SUM and try_add_real(<SumState*>state, real):
                (<SumState*>state).count += 1
            elif spec.kind != SUM and (<BestState*>state).form == REAL_ITEM:
                fold_best_real(spec.kind, &(<BestState*>state).real, real)
            else:
                self.fold_rare_real(index, states - self.states.data, real)
        return 0

    cdef int fold_rare_real(self, int index, size_t offset, double real) except -1:
        cdef Item item
        item.form = REAL_ITEM
        item.real = real
        return self.fold_items(index, &offset, &item, 1, NULL)

    cdef inline int fold_sum(self, int index, SumState* total, Item* item, const uint8_t* encoded) except -1:
        if item.form == NO_ITEM:
            return 0
        total.count += 1
        if try_add_item(total, item):
            return 0
        if item.form == ARRAY_ITEM:
            return self.fold_array(index, total, span_of(encoded + item.at, item.size))
        return self.fold_rare_addend(index, total, item)

    cdef int fold_array(self, int index, SumState* total, Span item) except -1:
        cdef Span elements = item
        if try_add_array(total, item, &self.arena):
            return 0
        elements.start += header_size(item.start)
        return self.add_in_python(index, total, array_of(item.start, elements, self.parts[index]))

    cdef int fold_rare_addend(self, int index, SumState* total, Item* item) except -1:
        """Add an item that `try_add_item` declined."""
        if item.form != REAL_ITEM or not fabs(total.high + item.real) < 1e300:
            return self.add_in_python(index, total, object_of(item))
        # Only the lowest bits go to Python, which leaves room here for the next values.
        total.seen |= SAW_FLOAT
        return self.add_in_python(index, total, add_with_error(&total.low, add_with_error(&total.high, item.real)))

    cdef int add_in_python(self, int index, SumState* total, addend) except -1:
        if total.python_total == NULL:
            self.hold(&total.python_total, self.parts[index].new_exact_sum(), PYTHON_TOTAL_BYTES)
        self.held_bytes += <int64_t>(<object>total.python_total).add(addend)
        return 0

    cdef inline int fold_variance(self, int index, VarianceState* state, Item* item) except -1:
        cdef double left_over[2]
        if item.form == NO_ITEM:
            return 0
        self.fold_sum(index, &state.values, item, NULL)
        state.squares.count += 1
        if not try_add_square(state, item, left_over):
            self.add_in_python(index, &state.squares, self.parts[index].square(object_of(item)))
        elif left_over[0] != 0 or left_over[1] != 0:
            self.add_in_python(index, &state.squares, left_over[0])
            self.add_in_python(index, &state.squares, left_over[1])
        return 0

    cdef inline int fold_best(self, int index, int kind, BestState* best, Item* item) except -1:
        if item.form == REAL_ITEM and best.form == REAL_ITEM:
            fold_best_real(kind, &best.real, item.real)
        elif item.form == INTEGER_ITEM and best.form == INTEGER_ITEM:
            best.integer = min(best.integer, item.integer) if kind == MIN else max(best.integer, item.integer)
        elif item.form != NO_ITEM:
            return self.fold_other_best(index, best, item)
        return 0

    cdef int fold_other_best(self, int index, BestState* best, Item* item) except -1:
        """Fold the first item of a min or max, or one that must be compared as a Python object."""
        cdef int choice
        cdef size_t size = OBJECT_BYTES + 64
        if best.form != NO_ITEM:
            choice = choose_best(self.specs[index].kind, best_of(best), object_of(item), &self.scratch, self.codec)
            if choice == CANNOT_COMPARE:
                return self.fail_to_merge(index, best, [best_of(best), object_of(item)])
            if choice == KEEP_HELD:
                return 0
        best.form = item.form
        best.real = item.real
        best.integer = item.integer
        if item.form == OBJECT_ITEM:
            held = <object>item.held
            if type(held) is str:
                size += PyUnicode_GET_LENGTH(held) * PyUnicode_KIND(held)
            elif not scalar_tag(held):
                size += 8 * len(key_bytes(held, self.codec.table, 0))
            self.hold(&best.held, held, <int64_t>size - best.size)
            best.size = size
        return 0

    cdef inline int fold_region(
        self, int index, int kind, Region* region, Item* item, const uint8_t* encoded
    ) except -1:
        cdef uint8_t number[16]
        cdef Span data, earlier
        if item.form == ENCODED_ITEM:
            data = span_of(encoded + item.at, item.size)
        elif item.form == REAL_ITEM:
            number[0] = FLOAT
            memcpy(number + 1, &item.real, 8)
            data = span_of(number, 9)
        elif item.form == INTEGER_ITEM:
            data = span_of(number, write_int(number, item.integer))
        else:
            return 0
        if kind > TOP:
            if region.size >= PARTIAL_BYTES:
                self.seal(region)
            append_item(&self.arena, region, data)
        elif kind == TOP:
            if not offer_to_top(&self.arena, region, data, self.specs[index].k, &self.scratch):
                earlier = items_of(&self.arena, region)
                partials = [[self.codec.take_value(&earlier, 0)], [self.codec.take_value(&data, 0)]]
                return self.fail_to_merge(index, region, partials)
        elif kind == LAST or not region.count:
            replace_item(&self.arena, region, data)
        return 0

    cdef int seal(self, Region* region) except -1:
        """Move the items of a long list out of its region, into a partial of their own."""
        self.scratch.size = 0
        put_list_partial(&self.scratch, &self.arena, region)
        if region.sealed == NULL:
            self.hold(&region.sealed, [], OBJECT_BYTES)
        (<list>region.sealed).append(to_bytes(self.scratch.data, self.scratch.size))
        self.held_bytes += OBJECT_BYTES + self.scratch.size
        region.size = region.count = 0
        return 0

    cdef int fold_custom(self, int index, CustomState* custom, Item* item, const uint8_t* encoded) except -1:
        """Call the `add` of a user's aggregate with a copy of the value."""
        cdef Span data = span_of(encoded + item.at, item.size), content, rest
        cdef size_t size_before = custom.measured + custom.added
        take_bytes(&data, &content)
        rest = content
        part = self.parts[index]
        try:
            state = part.aggregate.start() if custom.held == NULL else <object>custom.held
            new_state = self.add_methods[index](state, self.codec.take_value(&rest, 0))
            if new_state is None:
                part.returned("add", state, None)
            custom.added += item.size
            if not custom.measured or custom.added > max(custom.measured, <size_t>CUSTOM_UNMEASURED):
                self.scratch.size = 0
                self.codec.put_value(&self.scratch, new_state)
                custom.measured = self.scratch.size
                custom.added = 0
        except (Exception, SystemExit) as error:
            failure = error
        else:
            if custom.held == NULL:
                self.held_bytes += CUSTOM_BASE_BYTES
            return self.hold(&custom.held, new_state, CUSTOM_EXPANSION * (custom.measured + custom.added - size_before))
        part.start(to_bytes(content.start, length(content)), self.codec)  # This raises if the record is at fault.
        raise CallbackError(repr(part), self.key_at(custom)) from failure

    cdef inline int hold(self, PyObject** slot, value, int64_t more_bytes) except -1:
        """Store a Python object in a state, and account for the memory that this adds."""
        self.holds_objects = True
        replace_reference(slot, value)
        self.held_bytes += more_bytes
        return 0

    cdef int fail_to_merge(self, int index, void* state, list partials) except -1:
        """Raise the error of the Python code for two partials that do not compare, and name the state's key."""
        try:
            self.parts[index].merge(partials, self.codec)
        except TypeError as error:
            raise CallbackError(repr(self.parts[index]), self.key_at(state)) from error
        raise AssertionError("the compiled loops and the Python code disagree on which values compare")

    cdef object key_at(self, void* state):
        """Return the key that a state belongs to."""
        cdef Entry* entry = entry_at(&self.keys, (<uint8_t*>state - self.states.data) // self.stride)
        return self.codec.key_from(key_of(&self.keys, entry), form_of(&self.keys, entry))
