# Steps through a batch's records, and does what must be done between one record and the next.
#
# To undo a record's prints, the size of the file that holds them must be known from before the record. Python's prints
# set a flag, but those of C code and child processes show only in the file, and a system call for each record would
# cost half as much as a quick map. So the call is left out while the file is empty and records are too quick to have
# changed that: the first write to a file takes about a microsecond. The clock is only a hint. If the file has grown by
# the time of a bad record, and `is_estimate` says that a call was left out, the task is redone with every call made.

cdef extern from "<time.h>":
    struct timespec:
        long tv_sec, tv_nsec
    int CLOCK_MONOTONIC_RAW  # on macOS, the other clocks count whole microseconds
    int clock_gettime(int, timespec*)

cdef extern from "<unistd.h>":
    int SEEK_END
    int64_t lseek(int, int64_t, int)

cdef enum:
    TOO_QUICK_TO_PRINT = 500  # nanoseconds


cdef inline int64_t nanoseconds() noexcept:
    cdef timespec now
    clock_gettime(CLOCK_MONOTONIC_RAW, &now)
    return now.tv_sec * 1000000000LL + now.tv_nsec


cdef bint update_in_place(dict copy, dict original) except -1:
    """Bring a copy of a dict up to date, which is quicker than a new one. Return False if their keys differ."""
    cdef Py_ssize_t position = 0, copy_position = 0
    cdef PyObject* key
    cdef PyObject* value
    cdef PyObject* copied_key
    cdef PyObject* copied_value
    while PyDict_Next(original, &position, &key, &value):
        if not PyDict_Next(copy, &copy_position, &copied_key, &copied_value) or key != copied_key:
            return False
        if value != copied_value:
            PyDict_SetItem(copy, <object>key, <object>value)
    return len(copy) == len(original)


@cython.final
@cython.no_gc_clear  # or the garbage collector would drop its buffers without releasing them
cdef class RecordGuard:
    """Notes what is needed to undo a record before it is mapped, and releases its `effects` afterwards."""

    cdef readonly bint is_mapping
    cdef readonly int64_t printed_before
    cdef readonly bint is_estimate
    cdef readonly Py_ssize_t callbacks_before
    cdef readonly dict attributes_before
    cdef PendingEffects effects
    cdef object marker  # held without an export, which Python could not undo if it collects both at once
    cdef Py_buffer has_unflushed
    cdef object prints
    cdef int descriptor
    cdef dict attributes
    cdef list callbacks
    cdef bint may_estimate
    cdef int64_t last_begun  # when the last record began

    def __cinit__(
        self, PendingEffects effects not None, marker, prints, dict attributes not None, list callbacks not None,
        bint may_estimate,
    ):
        self.effects = effects
        if length(span_of_view(marker)) < 8:
            raise ValueError("the marker needs eight bytes")
        self.marker = marker
        acquire_buffer(&self.has_unflushed, prints.has_unflushed, 1)
        self.prints = prints
        self.descriptor = prints.descriptor
        self.attributes = attributes
        self.callbacks = callbacks
        self.may_estimate = may_estimate

    def __dealloc__(self):
        PyBuffer_Release(&self.has_unflushed)

    cdef inline int begin(self, int64_t number) except -1:
        cdef int64_t now
        self.is_estimate = False
        if (<uint8_t*>self.has_unflushed.buf)[0]:
            self.printed_before = self.prints.size()
        elif self.printed_before or not self.may_estimate:
            self.measure_prints()
        else:
            now = nanoseconds()
            self.is_estimate = now - self.last_begun < TOO_QUICK_TO_PRINT
            if not self.is_estimate:
                self.measure_prints()
                if now - self.last_begun < 2 * TOO_QUICK_TO_PRINT:  # the call must not make the next record look slow
                    now = nanoseconds()
            self.last_begun = now
        self.callbacks_before = PyList_GET_SIZE(self.callbacks)
        if self.attributes:
            if self.attributes_before is None or not update_in_place(self.attributes_before, self.attributes):
                self.attributes_before = self.attributes.copy()
        elif self.attributes_before is not None:
            self.attributes_before = None
        self.is_mapping = True
        store64(PyMemoryView_GET_BUFFER(self.marker).buf, number + 1)
        return 0

    cdef inline int measure_prints(self) except -1:
        self.printed_before = lseek(self.descriptor, 0, SEEK_END)
        if self.printed_before < 0:
            self.printed_before = self.prints.size()  # which raises the error
        return 0

    cpdef int end(self) except -1:
        """End the current record, if there is one, and release whatever effects it still has."""
        if self.is_mapping:
            store64(PyMemoryView_GET_BUFFER(self.marker).buf, 0)
            self.is_mapping = False
            self.effects.release()
        return 0


@cython.final
cdef class RecordCursor:
    """Iterates over a batch's records. With a `guard`, asking for a record ends the last one and begins the new one."""

    cdef readonly Py_ssize_t index
    cdef tuple positions
    cdef object records  # an iterator, since a batch may make its rows one at a time
    cdef int64_t first_number
    cdef RecordGuard guard

    def __cinit__(self, records, int64_t first_number, RecordGuard guard):
        self.records = iter(records)
        self.first_number = first_number
        self.guard = guard
        self.index = -1

    def __iter__(self):
        return self

    def __next__(self):
        if self.guard is not None:
            self.guard.end()
        record = next(self.records)
        self.index += 1
        if self.guard is not None:
            self.guard.begin(self.first_number + self.index)
        return record


def offsets_after_line_feeds(bytes data not None, int64_t start):
    """Return the offset of the byte after each line feed, for data that begins at the offset `start`."""
    cdef Span whole = span_of_bytes(data), rest = whole, line
    cdef list offsets = []
    while length(rest):
        line = take_line(&rest)
        if line.end != whole.end:
            offsets.append(start + (rest.start - whole.start))
    return offsets
