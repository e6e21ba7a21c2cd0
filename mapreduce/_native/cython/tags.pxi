# The numbers of ../tags.py, as C constants.

cdef enum:
    KEY_END = 0x00
    KEY_PLACEMENT = 0x00
    KEY_NONE = 0x01
    KEY_ZERO = 0x0C
    KEY_STR = 0x20
    KEY_BYTES = 0x21
    KEY_TUPLE = 0x22
    KEY_DATE = 0x24
    KEY_NAIVE_DATETIME = 0x25
    KEY_AWARE_DATETIME = 0x26
    KEY_UUID = 0x27
    KEY_TIME = 0x2A
    KEY_TIMEDELTA = 0x2B
    KEY_FRACTION = 0xFF

    INT = 0x80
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
    DECIMAL = 0x99
    DATE = 0x9A
    DATETIME = 0x9B
    TIME = 0x9C
    TIMEDELTA = 0x9D
    UUID = 0x9E
    REPEAT = 0x9F
    NUMPY = 0xA0

    LARGE_VALUE = 0x10000
    MAX_VALUE_DEPTH = 24

    COUNT = 0
    SUM = 1
    MIN = 2
    MAX = 3
    FIRST = 4
    LAST = 5
    TOP = 6

    OBJECTS = 0
    CONSTANT = 1
    TUPLES = 2
    DICTS = 3
    CODES = 4
    SIGNED = 5
    UNSIGNED = 6
    REALS = 7
    BITS = 8
    BOOLS = 9
    TEXTS = 10
    BINARIES = 11
    DAYS = 12
    MOMENTS = 13
    DECIMALS = 14

cdef size_t MAX_RECORD_BYTES = limits.MAX_RECORD_BYTES
cdef int MAX_KEY_DEPTH = limits.MAX_KEY_DEPTH
