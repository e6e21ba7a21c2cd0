# Where a map's pairs go. They wait in a short stage before they enter the table, which gives the
# processor time to fetch each one's index slot and entry while the user's code runs.

cdef enum:
    STAGE_BYTES = 0x8000
    HUGE_PAGE_ALLOWANCE = 0xC00000  # each array can hold a page of 2 MB that is barely used


@cython.final
cdef class Buffer(Target):
    cdef Table table
    cdef Staged stage[STAGE_PAIRS]
    cdef Bytes staged_bytes
    cdef int staged, stage_limit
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
        self.expired, self.stage_limit = True, 0

    cdef int reset(self) except -1:
        release_table(&self.table)
        self.expired = False
        self.stage_limit = min(<size_t>STAGE_PAIRS, 1 + self.capacity // 256)
        return resize_index(&self.table, 8)

    cdef inline bint put_quickly(self, key, value) noexcept:
        """The commonest pairs, a short word or an int with a number, with nothing that can fail."""
        cdef Staged* pair = self.stage + self.staged
        cdef int64_t number
        cdef double real
        if self.staged + 1 >= self.stage_limit or self.busy:
            return False
        if type(value) is int and read_int64(value, &number):
            pair.value_size = write_int(pair.small, number)
        elif type(value) is float:
            real, pair.small[0], pair.value_size = PyFloat_AS_DOUBLE(value), FLOAT, 9
            memcpy(pair.small + 1, &real, 8)
        else:
            return False
        if not stage_short_key(&self.table, pair, key):
            return False
        pair.is_small = True
        self.staged += 1
        return True

    cdef int put(self, key, value) except -1:
        if self.broken is not None:
            raise self.broken
        cdef Staged* pair = self.stage + self.staged
        cdef size_t start = self.staged_bytes.size
        try:
            stage_key(&self.table, pair, &self.staged_bytes, key, self.codec)
            self.stage_value(pair, value)
        except BaseException:
            self.staged_bytes.size = start
            raise
        return self.advance()

    cdef int put_rows(self, Column keys, Column values, Py_ssize_t count) except -1:
        cdef Py_ssize_t row
        cdef Staged* pair
        for row in range(count):
            pair = self.stage + self.staged
            stage_cell(&self.table, pair, &self.staged_bytes, keys, row, self.codec)
            if values.kind == SIGNED and values.is_present(row):
                pair.is_small, pair.value_size = True, write_int(pair.small, values.integer(row))
            elif values.kind <= CONSTANT:
                self.stage_value(pair, values.item(row))
            else:
                pair.is_small, pair.value_at = False, self.staged_bytes.size
                values.put_value(&self.staged_bytes, row, self.codec)
                pair.value_size = self.staged_bytes.size - pair.value_at
            self.advance()
        return 0

    cdef inline int advance(self) except -1:
        self.staged += 1
        if self.staged >= self.stage_limit or self.staged_bytes.size > min(<size_t>STAGE_BYTES, self.capacity):
            self.guarded_drain(False)
        return 0

    cdef inline int stage_value(self, Staged* pair, value) except -1:
        cdef int64_t number
        pair.is_small = True
        if type(value) is int and read_int64(value, &number):
            pair.value_size = write_int(pair.small, number)
        elif value is None or type(value) is bool:
            pair.value_size, pair.small[0] = 1, NONE if value is None else TRUE if value is True else FALSE
        else:
            pair.is_small, pair.value_at = False, self.staged_bytes.size
            self.codec.put_value(&self.staged_bytes, value)
            pair.value_size = self.staged_bytes.size - pair.value_at
        return 0

    cdef int drain(self) except -1:
        cdef Table* table = &self.table
        cdef int i, count = self.staged
        cdef uint64_t* slot
        self.staged = 0
        for i in range(count):
            slot = home_slot(table, self.stage[i].hash)
            prefetch(entry_at(table, <uint32_t>slot[0]) - 1)
        for i in range(count):
            insert(table, self.stage + i, self.staged_bytes.data)
        self.staged_bytes.size = 0
        if self.staged_bytes.capacity >= MAPPED_FROM:
            release(&self.staged_bytes)
        return self.spill() if self.expired or memory_used(table) >= self.capacity else 0

    cdef int close(self) except -1:
        self.drain()
        return self.spill()

    cdef int spill(self) except -1:
        try:
            if self.table.count:
                self.spiller.write(&self.table, None)
        finally:
            self.reset()
        return 0
