# Holds back what a record emits and counts, until it is known that the record has succeeded.
#
# A pair must be held as it was at `emit`. A *plain* value is made of the scalars that the codec has tags for, in
# tuples, lists and dicts. It is held by copying only its lists and dicts, since nothing else in it can change. Any
# other pair is encoded, and decoded when it is released. The arrays of `emit_many` are copied whole.

cdef enum:
    BYTES_PER_EFFECT = 120
    BYTES_PER_ITEM = 48
    LARGEST_PLAIN = 0x100000  # a larger value is encoded, which also checks the limit on its size

# The kinds of effect, each with what its `name`, `key` and `value` are.
cdef enum:
    HELD_PAIR = 0  # None, the key, the value
    HELD_SIDE_PAIR = 1  # the output, the key, the value
    HELD_COUNT = 2  # the counter, None, the amount
    HELD_COLUMNS = 3  # the number of rows, the keys, the values
    IS_ENCODED = 4  # added to the kind of a pair whose `value` is the encoded `(key, value)`

cdef struct Effect:
    int kind
    PyObject* name
    PyObject* key
    PyObject* value

cdef object NOT_PLAIN = object()


cdef inline bint is_small_scalar(value, size_t* size) noexcept:
    """Return whether a value is one of the commonest scalars, and not too large. If so, add its bytes to `size`."""
    cdef int64_t number
    if type(value) is str:
        size[0] += PyUnicode_GET_LENGTH(value) * PyUnicode_KIND(value)
        return size[0] < LARGEST_PLAIN
    if type(value) is int:
        return read_int64(value, &number)
    return type(value) is float or value is None or type(value) is bool


cdef inline bint is_simple_key(key, size_t* size) noexcept:
    """Return whether a key is a small scalar or a tuple of them, all of which are valid. Add its bytes to `size`."""
    cdef Py_ssize_t index
    if type(key) is not tuple:
        return is_small_scalar(key, size)
    size[0] += PyTuple_GET_SIZE(key) * BYTES_PER_ITEM
    for index in range(PyTuple_GET_SIZE(key)):
        if not is_small_scalar(<object>PyTuple_GET_ITEM(key, index), size):
            return False
    return True


@cython.final
cdef class PendingEffects(Target):
    """Stands in for a task's `target` while a record is mapped, and holds its pairs, side pairs and counts in order."""

    cdef Target target
    cdef TaskState state
    cdef Bytes effects  # an array of `Effect`, which owns their objects
    cdef Bytes scratch
    cdef readonly size_t size
    cdef size_t capacity
    cdef object overflow  # an `OverflowFile`, once one is needed
    cdef public bint is_closed
    cdef bint is_releasing, is_overflowing

    def __cinit__(self, Codec codec not None, Target target not None, TaskState state not None, size_t capacity):
        self.codec = codec
        self.target = target
        self.state = state
        self.capacity = capacity
        self.keeps_widths = target.keeps_widths

    def __dealloc__(self):
        drop_effects(&self.effects)
        release(&self.effects)
        release(&self.scratch)

    # Holding.

    cdef inline int try_fast_put(self, key, value) except -1:
        """Hold a small scalar under a simple key, and return whether the pair was one."""
        cdef size_t size = 0
        if self.busy or self.is_closed or not is_small_scalar(value, &size) or not is_simple_key(key, &size):
            return False
        self.busy = True
        try:
            self.target.check(value)
        finally:
            self.busy = False
        self.hold(HELD_PAIR, None, key, value, size)
        return True

    cdef int put(self, key, value) except -1:
        return self.hold_pair(HELD_PAIR, None, key, value)

    cdef int hold_side_pair(self, output, key, value) except -1:
        self.busy = True
        try:
            return self.hold_pair(HELD_SIDE_PAIR, output, key, value)
        finally:
            self.busy = False

    cdef int hold_pair(self, int kind, output, key, value) except -1:
        cdef size_t size = 0
        cdef SeenObjects seen_objects
        seen_objects.count = 0
        held_key = key
        if not is_simple_key(key, &size):
            key = self.codec.checked_key(key)
            held_key = self.copy_plain(key, &size, &seen_objects, 0)
        if kind == HELD_PAIR:
            self.target.check(value)
        self.refuse_if_closed()
        if held_key is not NOT_PLAIN:
            held_value = self.copy_plain(value, &size, &seen_objects, 0)
            if held_value is not NOT_PLAIN:
                return self.hold(kind, output, held_key, held_value, size)
        data = self.codec.encode((key, value))
        return self.hold(kind | IS_ENCODED, output, None, data, len(data))

    cdef int put_columns(self, keys, values, Py_ssize_t count) except -1:
        sizes = []
        copies = effect_rules.copy_column((keys, values), sizes)
        if copies is None or not self.target.takes_columns(copies[0], copies[1]):
            return Target.put_columns(self, keys, values, count)
        self.refuse_if_closed()
        return self.hold(HELD_COLUMNS, count, copies[0], copies[1], sum(sizes))

    cdef inline int refuse_if_closed(self) except -1:
        if self.is_closed:
            self.target.broken = effect_rules.late_pair()  # since nobody may be watching this thread
            raise self.target.broken
        return 0

    cdef object copy_plain(self, value, size_t* size, SeenObjects* seen_objects, int depth):
        """Return a copy of a plain value, and add its bytes to `size`. Return NOT_PLAIN for any other value.

        A value that holds one list or dict twice is not plain, since its copy would hold two.
        """
        cdef int tag
        if is_small_scalar(value, size):
            return value
        if type(value) is dict or type(value) is list or type(value) is tuple:
            size[0] += (len(value) + 2) * BYTES_PER_ITEM
            if size[0] >= LARGEST_PLAIN or depth >= MAX_VALUE_DEPTH:
                return NOT_PLAIN
            if type(value) is tuple:
                return self.copy_tuple(<tuple>value, size, seen_objects, depth + 1)
            if seen_before(seen_objects, value):
                return NOT_PLAIN
            if type(value) is dict:
                return self.copy_entries((<dict>value).copy(), size, seen_objects, depth + 1)
            return self.copy_items(list(value), size, seen_objects, depth + 1)
        if type(value) is bytes:
            size[0] += PyBytes_GET_SIZE(value)
        else:
            tag = scalar_tag(value)
            self.scratch.size = 0
            if tag != DATE and not (tag and put_scalar(&self.scratch, value, tag)):
                return NOT_PLAIN
            size[0] += self.scratch.size
        return value if size[0] < LARGEST_PLAIN else NOT_PLAIN

    cdef object copy_tuple(self, tuple items, size_t* size, SeenObjects* seen_objects, int depth):
        cdef Py_ssize_t index
        cdef size_t with_items = size[0]
        for index in range(PyTuple_GET_SIZE(items)):
            if not is_small_scalar(<object>PyTuple_GET_ITEM(items, index), &with_items):
                copy = self.copy_items(list(items), size, seen_objects, depth)
                return copy if copy is NOT_PLAIN else tuple(copy)
        size[0] = with_items
        return items

    cdef object copy_items(self, list items, size_t* size, SeenObjects* seen_objects, int depth):
        """Replace the items of a new list by their copies, and return it."""
        cdef Py_ssize_t index
        for index in range(len(items)):
            if not is_small_scalar(<object>PyList_GET_ITEM(items, index), size):
                copy = self.copy_plain(items[index], size, seen_objects, depth)
                if copy is NOT_PLAIN:
                    return copy
                items[index] = copy
        return items

    cdef object copy_entries(self, dict entries, size_t* size, SeenObjects* seen_objects, int depth):
        """Replace the values of a new dict by their copies, and return it."""
        cdef Py_ssize_t position = 0
        cdef PyObject* key
        cdef PyObject* item
        while PyDict_Next(entries, &position, &key, &item):
            if not is_small_scalar(<object>key, size):
                return NOT_PLAIN
            if not is_small_scalar(<object>item, size):
                copy = self.copy_plain(<object>item, size, seen_objects, depth)
                if copy is NOT_PLAIN:
                    return copy
                if copy is not <object>item:
                    PyDict_SetItem(entries, <object>key, copy)
        return entries

    cdef inline int hold(self, int kind, name, key, value, size_t size) except -1:
        """Append an effect whose objects take `size` bytes."""
        if self.size > self.capacity and not (self.is_overflowing or self.is_releasing):
            self.move_to_overflow()
        cdef Effect* effect = <Effect*>reserve(&self.effects, sizeof(Effect))
        Py_INCREF(name)
        Py_INCREF(key)
        Py_INCREF(value)
        effect[0] = Effect(kind, <PyObject*>name, <PyObject*>key, <PyObject*>value)
        self.effects.size += sizeof(Effect)
        self.size += size + BYTES_PER_EFFECT
        return 0

    cdef int move_to_overflow(self) except -1:
        """Write the effects that are in memory to the file. Meanwhile, another thread may hold more counts."""
        cdef Bytes moved = self.effects
        cdef Effect* effect
        cdef size_t index
        self.effects = Bytes(NULL, 0, 0, 0)
        self.size = 0
        self.is_overflowing = True
        try:
            rows = []
            for index in range(moved.size // sizeof(Effect)):
                effect = <Effect*>moved.data + index
                rows.append((effect.kind, <object>effect.name, <object>effect.key, <object>effect.value))
            if self.overflow is None:
                self.overflow = OverflowFile()
            self.overflow.add(pickle.dumps(rows, 5))
        except BaseException as error:
            self.target.broken = error
            raise
        finally:
            self.is_overflowing = False
            drop_effects(&moved)
            release(&moved)
        return 0

    # Releasing.

    cpdef int release(self) except -1:
        """Pass everything on to the task, in order, and start afresh."""
        cdef Effect effect
        cdef size_t offset = 0
        self.busy = self.is_releasing = True
        try:
            if self.overflow is not None:
                self.pass_on_overflow()
            while offset < self.effects.size:
                effect = (<Effect*>(self.effects.data + offset))[0]
                offset += sizeof(Effect)
                if effect.kind == HELD_PAIR:
                    send_to(self.target, <object>effect.key, <object>effect.value)
                else:
                    self.pass_on(effect.kind, <object>effect.name, <object>effect.key, <object>effect.value)
        finally:
            self.forget()
            self.busy = self.is_releasing = False
        return 0

    cdef int pass_on_overflow(self) except -1:
        for data in self.overflow:
            for kind, name, key, value in pickle.loads(data):
                self.pass_on(kind, name, key, value)
        return 0

    cdef int pass_on(self, int kind, name, key, value) except -1:
        if kind == HELD_COUNT:
            return self.state.add_count(name, value)
        if kind == HELD_COLUMNS:
            return self.target.accept_columns(key, value, name)
        if kind & IS_ENCODED:
            key, value = self.codec.decode(value)
        if kind & HELD_SIDE_PAIR:
            return self.state.add_side_pair(name, key, value)
        return send_to(self.target, key, value)

    def discard(self):
        """Forget everything."""
        self.forget()

    cdef inline int forget(self) except -1:
        drop_effects(&self.effects)
        self.size = 0
        if self.overflow is not None:
            overflow, self.overflow = self.overflow, None
            overflow.clear()
        return 0


cdef inline void drop_effects(Bytes* effects) noexcept:
    """Empty an array of effects, and give up their objects."""
    cdef Effect effect
    while effects.size:
        effects.size -= sizeof(Effect)
        effect = (<Effect*>(effects.data + effects.size))[0]
        Py_XDECREF(effect.name)
        Py_XDECREF(effect.key)
        Py_XDECREF(effect.value)
