"""The numbers that identify the types of encoded keys and values, and the kinds of aggregates and columns.

Key and value tags are written to disk, so changing one changes the format of run files. `setup.py` turns every
upper-case integer here into a C constant for the Cython code. So this module must import nothing from the package,
and the compiled module must be rebuilt after a change.
"""

# The tags of keys. Reducers see keys in the order of their encoded bytes, so these also order the types of key.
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
KEY_FRACTION = 0xFF  # follows a float's floor; it is above every tag, so that (1, "z") sorts before (1.5,)

# The tags of values. A byte below INT is not a tag, but an integer from 0 to 127.
INT = 0x80  # plus the integer's length in bytes, minus one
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
DECIMAL = 0x99  # DECIMAL to UUID, and NUMPY, are followed by a length and a layout that `scalars.py` describes
DATE = 0x9A
DATETIME = 0x9B
TIME = 0x9C
TIMEDELTA = 0x9D
UUID = 0x9E
REPEAT = 0x9F  # followed by a count, and then by a small value that was emitted that many times in a row
NUMPY = 0xA0
CONVERTED = 0xA1  # followed by a reference to a class, and a simpler value that `conversions.py` describes

LARGE_VALUE = 64 << 10  # a longer value gets a block of its own, read only when asked for
MAX_VALUE_DEPTH = 24  # deeper values are pickled

# The kinds of aggregate. Code compares these with < and >, so their order matters: those up to MAX can fold any float
# in place, and those from FIRST on keep encoded items.
COUNT = 0
SUM = 1
MIN = 2
MAX = 3
VARIANCE = 4
CUSTOM = 5
FIRST = 6
LAST = 7
TOP = 8
COLLECT = 9
QUANTILE = 10
DISTINCT = 11

# The kinds of column. Their order matters too: those from SIGNED on hold scalars in a buffer.
OBJECTS = 0  # a list of Python objects
CONSTANT = 1  # one value for every row
TUPLES = 2  # a child column for each item
DICTS = 3  # a child column for each name
CODES = 4  # Arrow's dictionary encoding: indexes into a child column
STRUCTS = 5  # as DICTS, but a whole row may be null
LISTS = 6  # ranges of the rows of a child column
SIGNED = 7  # signed integers
UNSIGNED = 8  # unsigned integers
REALS = 9  # floats of 32 or 64 bits
BITS = 10  # Arrow's booleans, one bit each
BOOLS = 11  # NumPy's booleans, one byte each
TEXTS = 12  # UTF-8 strings
BINARIES = 13  # byte strings
DAYS = 14  # dates, as days since 1970
MOMENTS = 15  # timestamps, as a count of units since 1970
DECIMALS = 16  # 128-bit integers with a shared exponent
CLOCKS = 17  # times of day, as a count of units since midnight
DURATIONS = 18  # timedeltas, as a count of units
UUIDS = 19  # sixteen bytes each
