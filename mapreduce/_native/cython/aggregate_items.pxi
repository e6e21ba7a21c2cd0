# Extracts from a value what each aggregate needs of it. Common fields and types are handled here. Any other value goes
# to the aggregate's `take` in Python, which also raises the error for a value that is refused.

cdef object MISSING = object()  # stands for a field that only the Python code can find, or refuse

# Where items keep what does not fit in them, and what is known of their key.
cdef struct ItemSpace:
    Bytes* encoded  # the bytes of encoded items
    PyObject* objects  # a list that keeps the objects of items alive
    uint8_t* states  # the key's states, by which top rejects a value before it is encoded; or NULL
    Bytes* arena  # of those states' regions


cdef inline int end_encoded_item(Item* item, ItemSpace* space, size_t start) except -1:
    """Make an item of the bytes that were appended from `start` on, and return True."""
    if space.encoded.size > 0xFFFFFFFFU:
        raise key_types.too_large("value")
    item.form = ENCODED_ITEM
    item.at = start
    item.size = space.encoded.size - start
    return True


cdef inline int hold_in_item(Item* item, ItemSpace* space, value) except -1:
    """Make an item of a Python object, and return True."""
    (<list>space.objects).append(value)
    item.form = OBJECT_ITEM
    item.held = <PyObject*>value
    return True


cdef inline bint holds_none(const uint8_t* rank) noexcept:
    """Return whether a rank, which is a BYTES value, is that of None. NumPy's NaT has that rank too."""
    return rank[1] == 1 and rank[2] == KEY_NONE


cdef inline bint is_rejected(AggregateSpec* spec, Item* item, ItemSpace* space, size_t start) noexcept:
    """Drop the item of top that has been begun at `start` if its rank is None or too low, and return whether it was."""
    cdef Span rank = rank_in(space.encoded.data + start)
    if holds_none(space.encoded.data + start + 2) or (
        space.states != NULL and cannot_win(space.arena, <Region*>(space.states + spec.offset), rank)
    ):
        space.encoded.size = start
        item.form = NO_ITEM
        return True
    return False


@cython.final
cdef class ItemReader(AggregateSet):
    """Makes the items of a value. A method whose name starts with `try_` returns False to leave it to `take`."""

    cdef tuple fields  # of each aggregate
    cdef tuple rankings  # each aggregate's `by`, which only top has
    cdef object record_type  # the last type whose fields were found to be attributes

    def __init__(self, codec, parts):
        self.fields = tuple([part.field for part in parts])
        self.rankings = tuple([part.by if part.kind == TOP else None for part in parts])

    cdef inline int read_value(self, value, Item* items, ItemSpace* space) except -1:
        """Fill in an item for each aggregate. Raise if one of them refuses the value."""
        cdef int index
        for index in range(self.count):
            self.read_item(index, value, items + index, space)
        return 0

    cdef inline int read_item(self, int index, value, Item* item, ItemSpace* space) except -1:
        cdef AggregateSpec* spec = self.specs + index
        field = value
        if spec.has_field:
            field = self.field_of(value, <object>PyTuple_GET_ITEM(self.fields, index))
        elif spec.kind == COUNT:
            item.form = INTEGER_ITEM
            return 0
        if spec.kind <= VARIANCE and read_machine_number(field, item):
            return 0
        if field is MISSING:
            pass
        elif spec.kind == TOP:
            if self.try_read_ranked(index, value, field, item, space):
                return 0
        elif self.try_read_field(spec.kind, field, item, space):
            return 0
        return self.read_in_python(index, value, field, item, space)

    cdef inline object field_of(self, value, field):
        """Return a field of a dict, tuple, list or object, or MISSING."""
        cdef PyObject* member
        cdef int64_t position
        if type(value) is dict:
            member = PyDict_GetItem(value, field)
            return MISSING if member == NULL else <object>member
        if type(value) is tuple and type(field) is int and read_int64(field, &position):
            if 0 <= position < PyTuple_GET_SIZE(value):
                return <object>PyTuple_GET_ITEM(value, position)
        return self.rare_field_of(value, field)

    cdef object rare_field_of(self, value, field):
        try:
            if type(field) is int:
                if isinstance(value, (tuple, list)):
                    return value[field]
            elif type(value) is self.record_type or not isinstance(value, Mapping):
                self.record_type = type(value)
                attribute = getattr(value, field)
                if not callable(attribute):
                    return attribute
        except (TypeError, LookupError, AttributeError):
            pass
        return MISSING

    cdef int try_read_field(self, int kind, field, Item* item, ItemSpace* space) except -1:
        """Make the item of any aggregate but top, given the field that it reads."""
        cdef size_t content, start = space.encoded.size
        cdef int tag
        if kind == FIRST or kind == LAST or kind == COLLECT or kind == CUSTOM:
            content = begin_bytes(space.encoded)
            self.codec.put_value(space.encoded, field)
            end_bytes(space.encoded, content)
            return end_encoded_item(item, space, start)
        if field is None:
            item.form = NO_ITEM
            return True
        if kind == DISTINCT:
            if self.try_put_rank(space.encoded, field) < 0 or holds_none(space.encoded.data + start):
                space.encoded.size = start
                return False
            return end_encoded_item(item, space, start)
        if read_machine_number(field, item):
            return True
        tag = 0 if type(field) is str else scalar_tag(field)
        if <uint8_t>tag == NUMPY:
            return self.try_read_field(kind, numpy_item(field, tag), item, space)
        if kind == COUNT:  # `read_machine_number` has left the form of an integer
            return tag != 0 or type(field) in (str, bytes, bool, tuple, list, dict)
        if kind == MIN or kind == MAX:
            return self.is_fit_to_compare(field, space.encoded) and hold_in_item(item, space, field)
        if type(field) is bool:
            item.integer = field is True
            return True
        if not (read_decimal(field, item) or (kind != VARIANCE and read_duration(field, item))):
            return False
        if kind == QUANTILE:
            self.codec.put_value(space.encoded, field)
            end_encoded_item(item, space, start)
        return True

    cdef int is_fit_to_compare(self, field, Bytes* scratch) except -1:
        """Return whether a min or max can keep an object as it is. `scratch` is left as it was."""
        cdef size_t start = scratch.size
        if type(field) is str or small_decimal(field) != NULL or scalar_tag(field) == DATE:
            return True
        cdef int flags = self.try_put_rank(scratch, field)
        scratch.size = start
        return flags >= 0 and not flags & HAS_NUMPY

    cdef inline int try_put_rank(self, Bytes* out, value) except -2:
        """Append a value's encoding as a key, as BYTES. Return the flags of `put_key`, or -1 if it is no valid key."""
        cdef size_t content = begin_bytes(out)
        cdef int flags
        try:
            flags = put_key(out, value, self.codec.table, 0)
        except (TypeError, ValueError):
            return -1
        end_bytes(out, content)
        return flags

    cdef int try_read_ranked(self, int index, value, field, Item* item, ItemSpace* space) except -1:
        """Make the item of top. The field is encoded only if its rank may win."""
        cdef size_t content, start = space.encoded.size
        by = <object>PyTuple_GET_ITEM(self.rankings, index)
        if by is None:
            rank = field
        elif type(by) is str or type(by) is int:
            rank = self.field_of(value, by)
        else:
            rank = by(value)
        put_counted(space.encoded, TUPLE, 2)
        if rank is MISSING or self.try_put_rank(space.encoded, rank) < 0:
            space.encoded.size = start
            return False
        if is_rejected(self.specs + index, item, space, start):
            return True
        content = begin_bytes(space.encoded)
        self.codec.put_value(space.encoded, field)
        end_bytes(space.encoded, content)
        return end_encoded_item(item, space, start)

    cdef int read_in_python(self, int index, value, field, Item* item, ItemSpace* space) except -1:
        """Make an item of what the aggregate's `take` returns for the value."""
        cdef int kind = self.specs[index].kind
        cdef size_t start = space.encoded.size
        taken = self.parts[index].take(value, self.codec)
        register_scalar_once(type(field))  # so that the next value of its type may take a fast path
        if taken is None:
            item.form = NO_ITEM
            return 0
        if kind <= VARIANCE:
            return read_machine_number(taken, item) or hold_in_item(item, space, taken)
        if kind == TOP:
            put_counted(space.encoded, TUPLE, 2)
            for data in taken:
                self.codec.put_value(space.encoded, data)
        else:
            self.codec.put_value(space.encoded, taken)
        return end_encoded_item(item, space, start)

    cdef int check(self, value) except -1:
        """Raise if an aggregate refuses the value, which a user's does if it cannot add it to a new state."""
        cdef Bytes encoded = Bytes(NULL, 0, 0, 0)
        cdef list objects = []
        cdef ItemSpace space = ItemSpace(&encoded, <PyObject*>objects, NULL, NULL)
        cdef Item item
        cdef int index
        try:
            for index in range(self.count):
                if self.specs[index].kind == CUSTOM:
                    part = self.parts[index]
                    part.start(part.take(value, self.codec), self.codec)
                else:
                    self.read_item(index, value, &item, &space)
        finally:
            release(&encoded)
        return 0
