"""The sizes past which a record, key or value is refused."""

MAX_RECORD_BYTES = 500 << 20  # a record, key or value; the buffer keeps key sizes in 29 bits
MAX_BUFFER_BYTES = 512 << 20  # its offsets have 32 bits, and a larger table is no faster
MAX_KEY_DEPTH = 100
MAX_KEY_DIGITS = 10_000  # of a Decimal, before its point
