"""The constants of the encoding. `native/tags.pxi` has the same numbers, and tests compare the two."""

# Keys. Encoded keys compare as bytes in the order that reducers see, so these ascend in that order.
KEY_END = 0x00  # ends a tuple or a nested string
KEY_PLACEMENT = 0x00  # as a first byte: a record of where a custom partitioner sent the key that follows
KEY_NONE = 0x01
KEY_MINUS_INFINITY = 0x02
KEY_HUGE_NEGATIVE = 0x03
KEY_ZERO = 0x0C  # plus the length of a positive integer, or minus that of a negative one
KEY_HUGE_POSITIVE = 0x15
KEY_INFINITY = 0x16
KEY_NAN = 0x17
KEY_STR = 0x20
KEY_BYTES = 0x21
KEY_TUPLE = 0x22
KEY_FROZENSET = 0x23
KEY_DATE = 0x24
KEY_NAIVE_DATETIME = 0x25
KEY_AWARE_DATETIME = 0x26
KEY_UUID = 0x27
KEY_ENUM = 0x28
KEY_DATACLASS = 0x29
KEY_TIME = 0x2A
KEY_TIMEDELTA = 0x2B
KEY_PATH = 0x2C
KEY_FRACTION = 0xFF  # after a float's floor; above every tag, so that (1, "z") sorts before (1.5,)

# Values. A byte below INT is an integer by itself.
INT = 0x80  # plus the length less one
NONE = 0x88
FALSE = 0x89
TRUE = 0x8A
FLOAT = 0x8B
ASCII = 0x90
UTF8 = 0x91
BYTES = 0x92
PICKLE = 0x93
TUPLE = 0x94
LIST = 0x95
DICT = 0x96
NAMED_TUPLE = 0x97
INSTANCE = 0x98
DECIMAL = 0x99  # these six and NUMPY have a length, and then a layout that `scalars.py` gives
DATE = 0x9A
DATETIME = 0x9B
TIME = 0x9C
TIMEDELTA = 0x9D
UUID = 0x9E
REPEAT = 0x9F  # a count, then the small value that came that many times in a row
NUMPY = 0xA0

LARGE_VALUE = 64 << 10  # a longer value gets a block of its own, read only when asked for
MAX_VALUE_DEPTH = 24  # deeper values are pickled

# What an aggregate does.
COUNT, SUM, MIN, MAX, FIRST, LAST, TOP = range(7)

# What a column holds.
OBJECTS, CONSTANT, TUPLES, DICTS, CODES, SIGNED, UNSIGNED, REALS, BITS, BOOLS = range(10)
TEXTS, BINARIES, DAYS, MOMENTS, DECIMALS = range(10, 15)
