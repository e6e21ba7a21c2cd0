# The target of a map's pairs when reduce is made of aggregates. It folds them into a `StateTable`, and spills that when
# it is full. `aggregates.pxi` has the overview.
#
# As in `buffer.pxi`, pairs wait in a stage while the memory that they need is prefetched. Of the two stages, at most
# one is in use at a time, so that pairs are folded in order. The general one has encoded keys, and an item for each
# aggregate. The other has floats under short keys, and finds their states through the cache of `key_cache.pxi`.

cdef enum:
    UNCACHED_BYTES = 0x80000  # With more states than this, most are not in the processor's cache.


@cython.final
cdef class AggregatingBuffer(Target):
    """Folds a map's pairs into the states of aggregates, and spills their partials as sorted runs."""

    cdef ItemReader reader
    cdef StateTable table
    cdef Spiller spiller
    cdef size_t capacity
    cdef bint expired  # a spill is due
    cdef bint has_top
    cdef bint takes_numbers  # every aggregate is a count, sum, min or max of the whole value

    cdef StagedPair pairs[STAGE_PAIRS]
    cdef Item* items  # of each staged pair in turn
    cdef Bytes staged_bytes
    cdef list staged_objects
    cdef ItemSpace space
    cdef int pair_count, pair_limit
    cdef int64_t last_offset  # of the states that were prefetched last, or -1

    cdef PendingFloat floats[STAGE_PAIRS]
    cdef int float_count
    cdef CachedKey* key_cache
    cdef uint32_t generation  # 1 plus the number of spills; a slot of the key cache from another generation is stale

    def __cinit__(self, Codec codec not None, capacity, uint32_t partitions, new_run, partitioner, aggregates):
        parts = tuple(aggregates.parts)
        kinds = [part.kind for part in parts]
        self.codec = codec
        self.capacity = min(capacity, limits.MAX_BUFFER_BYTES)
        if partitioner is not None:  # the spill adds a placement record for each key
            self.capacity //= 2
        self.reader = ItemReader(codec, parts)
        self.table = StateTable(codec, parts, self.capacity)
        self.spiller = Spiller(codec, partitions, new_run, partitioner, None)
        if self.capacity >= HUGE_PAGES_FROM:
            self.capacity -= HUGE_PAGE_ALLOWANCE
        self.has_top = TOP in kinds
        self.takes_numbers = max(kinds) <= MAX and all([part.field is None for part in parts])
        # A user's `add` runs within `emit`, so that its error names the right record.
        self.pair_limit = 1 if CUSTOM in kinds else min(<size_t>STAGE_PAIRS, 1 + self.capacity // 256)
        self.staged_objects = []
        self.space = ItemSpace(&self.staged_bytes, <PyObject*>self.staged_objects, NULL, &self.table.arena)
        self.items = <Item*>calloc(STAGE_PAIRS * len(parts), sizeof(Item))
        self.key_cache = <CachedKey*>calloc(1 << KEY_CACHE_BITS, sizeof(CachedKey))
        self.generation = 1
        if self.items == NULL or self.key_cache == NULL:
            raise MemoryError

    def __dealloc__(self):
        cdef int index
        for index in range(self.float_count):
            Py_XDECREF(self.floats[index].key)
        release(&self.staged_bytes)
        free(self.items)
        free(self.key_cache)

    def expire(self):
        """Spill at the next pair. Any thread may call this."""
        self.expired = True

    cdef int check(self, value) except -1:
        if self.takes_numbers and (type(value) is float or type(value) is int):
            return 0
        return self.reader.check(value)

    cdef bint takes_columns(self, keys, values) except -1:
        cdef CellReader cells
        if not Target.takes_columns(self, keys, values):
            return False
        for cells in self.cell_readers(Column(columns.layout_of(values))):
            if not cells.takes_all_scalars():
                return False
        return True

    # The general stage.

    cdef int put(self, key, value) except -1:
        if self.broken is not None:
            raise self.broken
        if self.float_count:
            self.fold_stage()
        cdef StagedPair* pair = self.pairs + self.pair_count
        cdef size_t start = self.staged_bytes.size
        try:
            stage_key(&self.table.keys, pair, &self.staged_bytes, key, self.codec)
            self.space.states = NULL
            if self.has_top and type(value) is not float and type(value) is not int:  # which encode faster than this
                self.space.states = self.table.find(pair, self.staged_bytes.data)
            self.reader.read_value(value, self.items + self.pair_count * self.reader.count, &self.space)
        except BaseException:
            self.staged_bytes.size = start
            raise
        if self.table.states.size > UNCACHED_BYTES:
            self.prefetch_for_earlier_pairs()
        self.pair_count += 1
        if self.is_stage_full():
            return self.guarded_drain(last=False)
        return 0

    cdef inline void prefetch_for_earlier_pairs(self) noexcept:
        """Prefetch the states of the last pair, and the regions of the one before, while the user's code runs."""
        if 0 <= self.last_offset < <int64_t>self.table.states.size:
            self.table.prefetch_regions(self.last_offset)
        if self.pair_count:
            self.last_offset = self.table.prefetch_key(self.pairs + self.pair_count - 1)

    cdef inline bint is_stage_full(self) noexcept:
        return (
            self.pair_count >= self.pair_limit
            or self.staged_bytes.size > min(<size_t>STAGE_BYTES, self.capacity)
            or self.expired
        )

    cdef list cell_readers(self, Column values):
        return [CellReader(self.reader, index, values) for index in range(self.reader.count)]

    cdef int put_rows(self, Column keys, Column values, Py_ssize_t count) except -1:
        cdef CellReader cells
        cdef Py_ssize_t first = 0
        cdef list readers = self.cell_readers(values)
        cdef list in_bulk = [cells for cells in readers if cells.reads_in_bulk]
        cdef list by_row = [cells for cells in readers if not cells.reads_in_bulk]
        cdef bint finds_states = any([cells.lists_large_items() for cells in readers])
        self.fold_stage()
        while first < count:
            try:
                self.stage_rows(keys, by_row, first, count, finds_states)
            finally:  # The rows before a refused one count, as they would with `emit`.
                for cells in in_bulk:
                    cells.read_rows(first, self.pair_count, self.items + cells.index)
            first += self.pair_count
            self.guarded_drain(last=False)
        return 0

    cdef int stage_rows(self, Column keys, list by_row, Py_ssize_t row, Py_ssize_t end, bint finds_states) except -1:
        """Fill the empty stage with the keys of rows from `row` on, and with their items for the readers `by_row`."""
        cdef CellReader cells
        cdef StagedPair* pair
        self.space.states = NULL
        while True:
            pair = self.pairs + self.pair_count
            stage_cell(&self.table.keys, pair, &self.staged_bytes, keys, row, self.codec)
            if finds_states:
                self.space.states = self.table.find(pair, self.staged_bytes.data)
            if PyList_GET_SIZE(by_row):
                for cells in by_row:
                    cells.read_row(row, self.items + self.pair_count * self.reader.count + cells.index, &self.space)
            self.pair_count += 1
            row += 1
            if row == end or self.is_stage_full():
                return 0

    cdef int fold_pairs(self) except -1:
        """Fold the general stage into the states, one aggregate at a time, and empty it."""
        cdef size_t offsets[STAGE_PAIRS]
        cdef int i, count = self.pair_count
        self.pair_count = 0
        self.table.find_offsets(self.pairs, count, self.staged_bytes.data, offsets)
        for i in range(self.table.count):
            self.table.fold_items(i, offsets, self.items + i, count, self.staged_bytes.data)
        self.staged_bytes.size = 0
        if self.staged_bytes.capacity >= MAPPED_FROM:
            release(&self.staged_bytes)
        if PyList_GET_SIZE(self.staged_objects):
            self.staged_objects.clear()
        return 0

    # The stage of floats.

    cdef inline int try_fast_put(self, key, value) except -1:
        """Stage a float under a short key, and return whether the pair was one. No user code can run here."""
        cdef PendingFloat* pair = self.floats + self.float_count
        if type(value) is not float or not self.takes_numbers or self.busy or self.expired:
            return False
        if self.table.keys.count > 2 << KEY_CACHE_BITS:  # Most keys would miss the cache.
            return False
        if type(key) is str:
            if not load_text_words(key, pair.words):
                return False
        elif not load_key_words(key, pair.words):
            return False
        if self.pair_count:
            self.fold_stage()
        Py_INCREF(key)
        pair.key = <PyObject*>key
        pair.real = PyFloat_AS_DOUBLE(value)
        pair.cached = self.key_cache + cache_slot_of(pair.words)
        prefetch(pair.cached)
        self.float_count += 1
        if self.float_count == STAGE_PAIRS:
            self.fold_stage()
        return True

    cdef int fold_floats(self) except -1:
        """Fold the stage of floats into the states, and empty it."""
        cdef StateTable table = self.table
        cdef int index, count = self.float_count
        cdef PendingFloat* pair
        for index in range(count):
            prefetch(table.states.data + self.floats[index].cached.offset)
            prefetch(table.states.data + self.floats[index].cached.offset + table.stride - 1)
        self.float_count = 0
        try:
            for index in range(count):
                pair = self.floats + index
                if pair.cached.generation != self.generation or words_differ(pair.cached.words, pair.words):
                    self.cache_key(pair)
                table.fold_real_in_all(table.states.data + pair.cached.offset, pair.real)
        finally:
            for index in range(count):
                Py_XDECREF(self.floats[index].key)
        return 0

    cdef int cache_key(self, PendingFloat* pending) except -1:
        """Look a staged key up in the table, and fill its slot of the key cache."""
        cdef StagedPair pair
        pair.key_at = 0
        stage_key(&self.table.keys, &pair, &self.staged_bytes, <object>pending.key, self.codec)
        pending.cached.offset = self.table.offset_of(&pair, self.staged_bytes.data)
        pending.cached.generation = self.generation
        memcpy(pending.cached.words, pending.words, sizeof(pending.words))
        self.staged_bytes.size = 0
        return 0

    # Both stages.

    cdef int fold_stage(self) except -1:
        """Fold the stage that is in use, and mark a spill as due if the table is full.

        A failure is no single record's fault, and loses pairs, so it is kept in `broken`.
        """
        cdef bint was_busy = self.busy
        self.busy = True
        try:
            if self.float_count:
                self.fold_floats()
            else:
                self.fold_pairs()
        except BaseException as error:
            self.broken = error
            raise
        finally:
            self.busy = was_busy
        self.expired |= self.table.memory() >= self.capacity
        return 0

    cdef int drain(self) except -1:
        self.fold_stage()
        if self.expired:
            return self.spill()
        return 0

    cdef int close(self) except -1:
        self.fold_stage()
        return self.spill()

    cdef int spill(self) except -1:
        """Write all the states as a run, unless there are none, and start again with an empty table."""
        try:
            if self.table.keys.count:
                self.spiller.write(&self.table.keys, PartialWriter(self.table))
        finally:
            self.table.clear()
            self.expired = False
            self.generation += 1
            resize_index(&self.table.keys, 8)
        return 0
