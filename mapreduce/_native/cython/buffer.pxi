# The target of a map's pairs: it groups them in a hash table, and spills the table as a sorted run when it is full.
#
# A table is usually larger than the processor's cache, so inserting each pair at once would wait for memory. Instead,
# up to 32 encoded pairs wait in a *stage*. Their index slots are prefetched while the user's code runs, and then they
# are inserted together.

cdef enum:
    STAGE_BYTES = 0x8000  # the stage is also drained once its keys and values take more than this
    HUGE_PAGE_ALLOWANCE = 0xC00000  # each array can hold a page of 2 MB that is barely used


@cython.final
cdef class Buffer(Target):
    """Collects a map's pairs by key, and spills them as sorted runs.

    `capacity` is its memory budget in bytes, and `new_run` returns the `RunWriter` for each spill. `fold` is `sum`,
    `min` or `max` where that may be applied to a key's leading integers.
    """

    cdef HashTable table
    cdef StagedPair stage[STAGE_PAIRS]
    cdef Bytes staged_bytes
    cdef int staged_count, stage_limit
    cdef bint expired
    cdef size_t capacity
    cdef Spiller spiller

    def __init__(
        self, Codec codec not None, capacity, uint32_t partitions, new_run,
        partitioner=None, combine=None, fold=None,
    ):
        self.codec = codec
        self.spiller = Spiller(codec, partitions, new_run, partitioner, combine)
        self.table.fold = {sum: FOLD_SUM, min: FOLD_MIN, max: FOLD_MAX}.get(fold, NO_FOLD)
        self.capacity = min(capacity, limits.MAX_BUFFER_BYTES)
        self.table.entries.expected = self.table.keys.expected = self.table.log.expected = self.capacity
        if self.capacity >= HUGE_PAGES_FROM:
            self.capacity -= HUGE_PAGE_ALLOWANCE
        if partitioner is not None:  # the spill adds a placement record for each key
            self.capacity //= 2
        self.reset()

    def __dealloc__(self):
        release_table(&self.table)
        release(&self.staged_bytes)

    def expire(self):
        """Spill at the next pair. Any thread may call this."""
        self.expired = True
        self.stage_limit = 0

    cdef int reset(self) except -1:
        """Start again with an empty table."""
        release_table(&self.table)
        self.expired = False
        self.stage_limit = min(<size_t>STAGE_PAIRS, 1 + self.capacity // 256)
        return resize_index(&self.table, 8)

    cdef inline bint try_fast_put(self, key, value) noexcept:
        """Stage the most common kind of pair, a number under a short str or an int, and return whether it did.

        Nothing here can fail or run Python code. The pair that fills the stage is left to `put`.
        """
        cdef StagedPair* pair = self.stage + self.staged_count
        cdef int64_t number
        cdef double real
        if self.staged_count + 1 >= self.stage_limit or self.busy:
            return False
        if type(value) is int and read_int64(value, &number):
            pair.value_size = write_int(pair.small, number)
        elif type(value) is float:
            real = PyFloat_AS_DOUBLE(value)
            pair.small[0] = FLOAT
            pair.value_size = 9
            memcpy(pair.small + 1, &real, 8)
        else:
            return False
        if not stage_short_key(&self.table, pair, key):
            return False
        pair.is_small = True
        self.staged_count += 1
        return True

    cdef int put(self, key, value) except -1:
        if self.broken is not None:
            raise self.broken
        cdef StagedPair* pair = self.stage + self.staged_count
        cdef size_t start = self.staged_bytes.size
        try:
            stage_key(&self.table, pair, &self.staged_bytes, key, self.codec)
            self.stage_value(pair, value)
        except BaseException:
            self.staged_bytes.size = start
            raise
        return self.commit_pair()

    cdef int put_rows(self, Column keys, Column values, Py_ssize_t count) except -1:
        cdef Py_ssize_t row
        cdef StagedPair* pair
        for row in range(count):
            pair = self.stage + self.staged_count
            stage_cell(&self.table, pair, &self.staged_bytes, keys, row, self.codec)
            if values.kind == SIGNED and values.is_present(row):
                pair.is_small = True
                pair.value_size = write_int(pair.small, values.integer(row))
            elif values.kind <= CONSTANT:
                self.stage_value(pair, values.item(row))
            else:
                pair.is_small = False
                pair.value_at = self.staged_bytes.size
                values.put_value(&self.staged_bytes, row, self.codec)
                pair.value_size = self.staged_bytes.size - pair.value_at
            self.commit_pair()
        return 0

    cdef inline int commit_pair(self) except -1:
        """Count the pair that was just written to the stage, and drain the stage if it is full."""
        self.staged_count += 1
        if self.staged_count >= self.stage_limit or self.staged_bytes.size > min(<size_t>STAGE_BYTES, self.capacity):
            self.guarded_drain(last=False)
        return 0

    cdef inline int stage_value(self, StagedPair* pair, value) except -1:
        """Encode a value into the pair if it is an int, a bool or None, and otherwise into the staged bytes."""
        cdef int64_t number
        pair.is_small = True
        if type(value) is int and read_int64(value, &number):
            pair.value_size = write_int(pair.small, number)
        elif value is None:
            pair.value_size = 1
            pair.small[0] = NONE
        elif type(value) is bool:
            pair.value_size = 1
            pair.small[0] = TRUE if value is True else FALSE
        else:
            pair.is_small = False
            pair.value_at = self.staged_bytes.size
            self.codec.put_value(&self.staged_bytes, value)
            pair.value_size = self.staged_bytes.size - pair.value_at
        return 0

    cdef int drain(self) except -1:
        """Insert the staged pairs into the table, and spill it if it is full or has expired."""
        cdef HashTable* table = &self.table
        cdef int i, count = self.staged_count
        cdef uint64_t* slot
        self.staged_count = 0
        for i in range(count):
            slot = home_slot(table, self.stage[i].hash)
            prefetch(entry_at(table, <uint32_t>slot[0]) - 1)
        for i in range(count):
            insert(table, self.stage + i, self.staged_bytes.data)
        self.staged_bytes.size = 0
        if self.staged_bytes.capacity >= MAPPED_FROM:
            release(&self.staged_bytes)
        if self.expired or memory_used(table) >= self.capacity:
            return self.spill()
        return 0

    cdef int close(self) except -1:
        self.drain()
        return self.spill()

    cdef int spill(self) except -1:
        """Write the table as a run, unless it is empty, and reset it."""
        try:
            if self.table.count:
                self.spiller.write(&self.table, None)
        finally:
            self.reset()
        return 0
