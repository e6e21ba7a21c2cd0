# The `emit` functions, and `Target`, the base class of everything that they can send pairs to.
# The functions get their docstrings from the fallback: see `docstrings.pxi`.
#
# A task installs its target with `set_target`, and pairs from that thread go straight to it. On another thread, `emit`
# works only within a record of a concurrent map, whose target is found through a context variable.
#
# Under `skip_bad_records` and in a concurrent map, a record's pairs wait in `PendingEffects`, and reach the task's target
# only once the record has succeeded. That target never has to undo anything. An error that it raises then fails the
# task, as a sink's must. A target that refuses values *as the record's fault* says so in advance, in two methods:
#
# - `check(value)` raises what `put` would raise for the value. The default refuses nothing.
# - `takes_columns(keys, values)` returns True if `put_columns` would refuse no row, so that the columns may wait whole.
#   After False, the rows wait as pairs, and each is checked. A target that overrides `check` must override this too.
#
# Neither may change the target, and any thread may call them.

cdef class Target:
    """Receives emitted pairs. A subclass implements `put`, and may override the other methods that are not final."""

    cdef public object broken  # an error that lost pairs, kept so that the task fails even if user code catches it
    cdef public bint keeps_widths  # its pairs go straight to a Parquet output
    cdef readonly bint busy  # Python code is running inside `put`, which must not start again
    cdef readonly uint64_t count  # of pairs; the buffers' fast paths do not update it
    cdef Codec codec

    cdef int put(self, key, value) except -1:
        """Take one pair."""
        raise NotImplementedError

    cdef int put_columns(self, keys, values, Py_ssize_t count) except -1:
        """Take one pair for each row of a chunk from `columns.row_chunks`."""
        return self.put_rows(Column(columns.layout_of(keys)), Column(columns.layout_of(values)), count)

    cdef int put_rows(self, Column keys, Column values, Py_ssize_t count) except -1:
        """Take one pair for each row of two columns."""
        cdef Py_ssize_t row
        for row in range(count):
            self.put(keys.item(row), values.item(row))
            self.count += 1
        return 0

    cdef int check(self, value) except -1:
        """Raise if `put` would refuse the value, and a record that emits it may be skipped."""
        return 0

    cdef bint takes_columns(self, keys, values) except -1:
        """Return True if `put_columns` would refuse no row of the chunk."""
        cdef Column key_column = Column(columns.layout_of(keys))
        return has_only_scalars(key_column, True) and has_only_scalars(Column(columns.layout_of(values)), False)

    cdef int drain(self) except -1:
        """Write out what is pending."""
        return 0

    cdef int close(self) except -1:
        """Write out what is pending, for the last time."""
        return self.drain()

    @cython.final
    cdef int guarded_drain(self, bint last) except -1:
        """Call `drain`, or `close` if this is the last time. Keep any error in `broken`."""
        if self.broken is not None:
            raise self.broken
        try:
            if last:
                return self.close()
            return self.drain()
        except BaseException as error:
            self.broken = error
            raise

    @cython.final
    cdef inline int accept(self, key, value) except -1:
        """Call `put` and count the pair. Raise if `put` is already running."""
        if self.busy:
            raise misuse.nested_emit()
        self.busy = True
        try:
            self.put(key, value)
            self.count += 1
            return 0
        finally:
            self.busy = False

    @cython.final
    cdef int accept_columns(self, keys, values, Py_ssize_t count) except -1:
        """Call `put_columns`. Raise if the target is busy or broken."""
        if self.busy:
            raise misuse.nested_emit()
        if self.broken is not None:
            raise self.broken
        self.busy = True
        try:
            return self.put_columns(keys, values, count)
        finally:
            self.busy = False

    def add(self, key, value):
        self.accept(key, value)

    def finish(self):
        self.busy = True
        self.guarded_drain(last=True)


cdef bint has_only_scalars(Column column, bint is_key) except -1:
    """Return whether each cell of a column is a scalar that Python can hold, or a tuple or dict of such cells."""
    cdef Py_ssize_t row, lowest = -1, highest = -1
    if column.kind == OBJECTS or (column.kind == DICTS and is_key):
        return False
    if column.kind == DAYS or column.kind == MOMENTS:  # Arrow's range is wider than Python's
        for row in range(column.count):
            if column.is_present(row):
                if lowest < 0 or column.integer(row) < column.integer(lowest):
                    lowest = row
                if highest < 0 or column.integer(row) > column.integer(highest):
                    highest = row
        try:
            if lowest >= 0:
                column.item(lowest)
                column.item(highest)
        except (OverflowError, ValueError):
            return False
    return all([has_only_scalars(part, is_key) for part in column.parts])


cdef object RECORD = routing.RECORD
cdef Target current_target = None
cdef void* current_thread = NULL


def set_target(Target target):
    """Send this thread's `emit` calls to `target`, and return the previous target."""
    global current_target, current_thread
    previous = current_target
    current_target = target
    if target is None:
        current_thread = NULL
    else:
        current_thread = PyThreadState_Get()
    return previous


cdef inline object current_record():
    """Return the record of a concurrent map that this thread or coroutine is mapping, or None."""
    return get_value(RECORD)


cdef Target target_for_this_thread():
    """Return the target for this thread's pairs. Raise if the thread may not emit."""
    if PyThreadState_Get() == current_thread:
        return current_target
    record = current_record()
    if record is not None:
        return <Target?>record.target
    if current_target is None:
        raise misuse.no_task()
    current_target.broken = misuse.other_thread()
    raise current_target.broken


cdef inline int send(key, value) except -1:
    """Pass a pair to this thread's target."""
    if PyThreadState_Get() != current_thread:
        return target_for_this_thread().accept(key, value)
    if type(current_target) is PendingEffects and (<PendingEffects>current_target).try_fast_put(key, value):
        return 0
    return send_to(current_target, key, value)


cdef inline int send_to(Target target, key, value) except -1:
    """Pass a pair to a target, by the fast path of a buffer where there is one."""
    if type(target) is Buffer and (<Buffer>target).try_fast_put(key, value):
        return 0
    if type(target) is AggregatingBuffer and (<AggregatingBuffer>target).try_fast_put(key, value):
        return 0
    return target.accept(key, value)


cdef inline int check_emit_allowed(str name) except -1:
    if current_state is not None and current_state.refuses_emit:
        raise misuse.emit_in_a_step(name)
    return 0


def emit(key, value):
    check_emit_allowed("emit")
    send(key, value)


def emit_keys(keys, value):
    check_emit_allowed("emit_keys")
    forward_keys(keys, value)


def emit_many(keys, values):
    check_emit_allowed("emit_many")
    forward_many(keys, values)


def forward(key, value):
    send(key, value)


cpdef forward_keys(keys, value):
    if type(keys) is not list and (hasattr(keys, "__array__") or hasattr(keys, "__arrow_c_array__")):
        return forward_many(keys, columns.Constant(value))
    for key in keys:
        send(key, value)


cpdef forward_many(keys, values):
    """Pass the rows of two columns to this thread's target, a slice at a time."""
    cdef Target target = target_for_this_thread()
    if target.busy:
        raise misuse.nested_emit()
    for some_keys, some_values, count in columns.row_chunks(keys, values, target.keeps_widths):
        target.accept_columns(some_keys, some_values, count)


cdef inline int send_pair(pair) except -1:
    """Send a tuple or list of a key and a value. Raise for anything else."""
    if isinstance(pair, tuple) and PyTuple_GET_SIZE(pair) == 2:
        return send(<object>PyTuple_GET_ITEM(pair, 0), <object>PyTuple_GET_ITEM(pair, 1))
    if isinstance(pair, list) and PyList_GET_SIZE(pair) == 2:
        return send(pair[0], pair[1])
    raise misuse.not_a_pair(pair)


cpdef emit_pairs(pairs):
    """Emit each pair of an iterable. What a generator returns is checked, since it would be lost."""
    cdef PyObject* yielded
    cdef int has_yielded
    if not PyGen_CheckExact(pairs):
        for pair in pairs:
            send_pair(pair)
        return
    while True:  # a `for` would drop what the generator returns
        has_yielded = PyIter_Send(pairs, None, &yielded)
        pair = <object>yielded
        Py_DECREF(pair)
        if not has_yielded:
            break
        send_pair(pair)
    if pair is not None:
        misuse.check_returned(pair)
