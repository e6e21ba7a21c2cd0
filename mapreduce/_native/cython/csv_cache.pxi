# Makes the objects of texts, Decimals and dates, and reuses those that repeat.

cdef struct CachedValue:
    uint64_t key[2]
    PyObject* value


@cython.final
cdef class CellCache:
    """Reuses the objects of short texts, Decimals and dates while one split is read.

    Such values repeat down a column, and finding one again costs less than making it. Dates have the table's second
    half, where consecutive days never collide.
    """

    cdef CachedValue* slots
    cdef size_t size  # of each half, a power of two
    cdef Py_ssize_t hits

    def __cinit__(self, size_t text_length):
        self.size = 16
        while self.size < min(<size_t>4096, text_length // 8):
            self.size *= 2
        self.slots = <CachedValue*>calloc(2 * self.size, sizeof(CachedValue))
        if self.slots == NULL:
            raise MemoryError

    def __dealloc__(self):
        cdef size_t index
        if self.slots != NULL:
            for index in range(2 * self.size):
                Py_XDECREF(self.slots[index].value)
            free(self.slots)

    cdef inline CachedValue* slot_for(self, const uint64_t* key) noexcept:
        return self.slots + ((key[0] + 31 * key[1] ^ key[0] >> 29) * 0x9E3779B97F4A7C15ULL >> 52 & self.size - 1)

    cdef inline bint holds(self, CachedValue* slot, const uint64_t* key) noexcept:
        """Return whether the slot has this key's value. No key is all zeros, as an unused slot's is."""
        cdef bint is_hit = slot.key[0] == key[0] and slot.key[1] == key[1]
        self.hits += is_hit
        return is_hit

    cdef inline void store(self, CachedValue* slot, const uint64_t* key, value) noexcept:
        Py_INCREF(value)
        Py_XDECREF(slot.value)
        slot.value = <PyObject*>value
        memcpy(slot.key, key, 16)

    cdef inline object text(self, Span text):
        cdef uint64_t key[2]
        if length(text) > 15:
            return to_str(text)
        load_head(text.start, length(text), key)
        key[1] |= <uint64_t>(length(text) + 1) << 56
        cdef CachedValue* slot = self.slot_for(key)
        if not self.holds(slot, key):
            self.store(slot, key, to_str(text))
        return <object>slot.value

    cdef inline object decimal(self, const ParsedNumber* number):
        cdef uint64_t key[2]
        key[0] = number.digits
        key[1] = <uint32_t>number.places | <uint64_t>(0xFE + number.negative) << 56
        cdef CachedValue* slot = self.slot_for(key)
        if not self.holds(slot, key):
            self.store(slot, key, decimal_of_cell(number, number.digits))
        return <object>slot.value

    cdef inline object date(self, const ParsedTime* time):
        cdef uint64_t key[2]
        key[0] = 372 * time.year + 31 * time.month + time.day
        key[1] = 0
        cdef CachedValue* slot = self.slots + self.size + (key[0] & self.size - 1)
        if not self.holds(slot, key):
            self.store(slot, key, PyDate_FromDate(time.year, time.month, time.day))
        return <object>slot.value


cdef inline object decimal_of_cell(const ParsedNumber* number, int128 digits):
    if digits < <int128>WORD_BASE:
        return new_decimal(number.negative, -number.places, <uint64_t>digits, 0)
    return decimal_of(-digits if number.negative else digits, -number.places)
