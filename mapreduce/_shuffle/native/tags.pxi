# The numbers of ../tags.py, as C constants.

cdef enum:
    KEY_END = 0x00
    KEY_PLACEMENT = 0x00
    KEY_NONE = 0x01
    KEY_ZERO = 0x0C
    KEY_STR = 0x20
    KEY_BYTES = 0x21
    KEY_TUPLE = 0x22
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
    REPEAT = 0x9F

    LARGE_VALUE = 0x10000
    MAX_VALUE_DEPTH = 24

cdef size_t MAX_RECORD_BYTES = limits.MAX_RECORD_BYTES
cdef int MAX_KEY_DEPTH = limits.MAX_KEY_DEPTH
