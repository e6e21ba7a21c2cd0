# `emit`, and the base of all that it can send pairs to.

cdef class Target:
    cdef public object broken
    cdef public bint keeps_widths  # its pairs go straight to a Parquet output
    cdef readonly bint busy  # Python code is running inside `put`, which must not start again
    cdef readonly uint64_t count
    cdef Codec codec

    cdef int put(self, key, value) except -1:
        raise NotImplementedError

    cdef int put_rows(self, Column keys, Column values, Py_ssize_t count) except -1:
        cdef Py_ssize_t row
        for row in range(count):
            self.put(keys.item(row), values.item(row))
            self.count += 1
        return 0

    cdef int drain(self) except -1:
        """Write out what is pending."""
        return 0

    cdef int close(self) except -1:
        return self.drain()

    @cython.final
    cdef int guarded_drain(self, bint last) except -1:
        if self.broken is not None:
            raise self.broken
        try:
            return self.close() if last else self.drain()
        except BaseException as error:
            self.broken = error
            raise

    @cython.final
    cdef inline int accept(self, key, value) except -1:
        if self.busy:
            raise misuse.nested_emit()
        self.busy = True
        try:
            self.put(key, value)
            self.count += 1
            return 0
        finally:
            self.busy = False

    def add(self, key, value):
        self.accept(key, value)

    def finish(self):
        self.busy = True
        self.guarded_drain(True)


cdef Target current = None
cdef void* current_thread = NULL


def set_target(Target target):
    global current, current_thread
    previous, current = current, target
    current_thread = NULL if target is None else PyThreadState_Get()
    return previous


cpdef Target target_here():
    if PyThreadState_Get() == current_thread:
        return current
    record = routing.RECORD.get()
    if record is not None:
        return <Target?>record.target
    if current is None:
        raise misuse.no_task()
    current.broken = misuse.other_thread()
    raise current.broken


cdef inline int send(key, value) except -1:
    if PyThreadState_Get() != current_thread:
        return target_here().accept(key, value)
    if type(current) is Buffer and (<Buffer>current).put_quickly(key, value):
        return 0
    if type(current) is AggregatingBuffer and (<AggregatingBuffer>current).put_quickly(key, value):
        return 0
    return current.accept(key, value)


def emit(key, value):
    """emit(key, value)\n--\n\nSend a pair on, from map or reduce. The value is copied at once."""
    send(key, value)


def emit_keys(keys, value):
    """emit_keys(keys, value)\n--\n\n`emit(key, value)` for each key, in one call."""
    if type(keys) is not list and (hasattr(keys, "__array__") or hasattr(keys, "__arrow_c_array__")):
        return send_columns(keys, columns.Constant(value))
    for key in keys:
        send(key, value)


def emit_many(keys, values):
    """emit_many(keys, values)\n--\n\n`emit` for each row of two columns. A tuple of columns makes tuples."""
    send_columns(keys, values)


cdef send_columns(keys, values):
    cdef Target target = target_here()
    if target.busy:
        raise misuse.nested_emit()
    for some_keys, some_values, count in columns.stretches(keys, values, target.keeps_widths):
        if target.broken is not None:
            raise target.broken
        target.busy = True
        try:
            target.put_rows(Column(columns.layout_of(some_keys)), Column(columns.layout_of(some_values)), count)
        finally:
            target.busy = False


cdef inline int send_pair(pair) except -1:
    if isinstance(pair, tuple) and PyTuple_GET_SIZE(pair) == 2:
        return send(<object>PyTuple_GET_ITEM(pair, 0), <object>PyTuple_GET_ITEM(pair, 1))
    if isinstance(pair, list) and PyList_GET_SIZE(pair) == 2:
        return send(pair[0], pair[1])
    raise misuse.not_a_pair(pair)


cpdef emit_pairs(pairs):
    cdef PyObject* given
    cdef int more
    if not PyGen_CheckExact(pairs):
        for pair in pairs:
            send_pair(pair)
        return
    while True:  # a `for` would drop what the generator returns
        more = PyIter_Send(pairs, None, &given)
        pair = <object>given
        Py_DECREF(pair)
        if not more:
            break
        send_pair(pair)
    if pair is not None:
        misuse.check_returned(pair)
