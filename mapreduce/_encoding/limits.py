"""The sizes past which a record, key or value is refused."""

MAX_RECORD_BYTES = 500 << 20  # The limit on one record, key or value. The buffer keeps key sizes in 29 bits.
MAX_BUFFER_BYTES = 512 << 20  # The buffer's offsets have 32 bits, and a larger hash table is no faster.
MAX_KEY_DEPTH = 100
MAX_KEY_DIGITS = 10_000  # The limit on a Decimal's digits before its point.
