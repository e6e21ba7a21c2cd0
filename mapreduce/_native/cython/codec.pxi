# The interface through which Python code uses the key and value encodings.

@cython.final
cdef class Codec(Decoder):
    """Encodes and decodes keys and values. Its `table` is the `ClassTable` of the job's own classes."""

    def encode_key(self, key):
        return key_bytes(key, self.table, 0)

    def encode(self, value):
        cdef Bytes out = Bytes(NULL, 0, 0, 0)
        try:
            self.put_value(&out, value)
            return to_bytes(out.data, out.size)
        finally:
            release(&out)

    def decode(self, bytes data not None):
        cdef Span span = span_of_bytes(data)
        return self.take_value(&span, 0)

    def decode_key(self, bytes key not None, bytes form not None):
        return self.key_from(span_of_bytes(key), span_of_bytes(form))

    cdef inline object key_from(self, Span key, Span form):
        """Return the original key: decode its form if it has one, and otherwise its key bytes."""
        if length(form):
            return self.take_value(&form, 0)
        return take_key(&key, 0)

    cpdef object checked_key(self, key):
        """Return the key with NumPy scalars replaced by Python's. Raise if it is not a valid key."""
        cdef Bytes out = Bytes(NULL, 0, 0, 0)
        if type(key) is str or type(key) is int or key is None:
            return key
        try:
            if put_key(&out, key, self.table, 0) & HAS_NUMPY:
                return key_types.without_numpy(key)
            return key
        finally:
            release(&out)
