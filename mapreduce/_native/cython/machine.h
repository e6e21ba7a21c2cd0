/* C helpers that Cython cannot express: compiler built-ins, unaligned loads, CPython's object layouts and mmap. */
#include <Python.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>

#if __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__ || !defined(__SIZEOF_INT128__)
#error "the compiled loops need a little-endian 64-bit machine"
#endif
#ifndef MAP_NORESERVE
#define MAP_NORESERVE 0
#endif

/* Without the empty asm, GCC drops calls to a function that does nothing but prefetch. */
#define prefetch(address) do { __builtin_prefetch(address); __asm__ volatile(""); } while (0)
#define swap_bytes(word) __builtin_bswap64(word)
#define leading_zeros(word) __builtin_clzll(word)
#define trailing_zeros(word) __builtin_ctzll(word)
#define add_overflows(a, b, sum) __builtin_add_overflow(a, b, sum)
#define multiply_overflows(a, b, product) __builtin_mul_overflow(a, b, product)

static inline uint64_t load64(const void *from) { uint64_t word; memcpy(&word, from, 8); return word; }
static inline uint32_t load32(const void *from) { uint32_t word; memcpy(&word, from, 4); return word; }
static inline void store64(void *to, uint64_t word) { memcpy(to, &word, 8); }
static inline void store32(void *to, uint32_t word) { memcpy(to, &word, 4); }

/* Copy like memcpy, but without a call for up to 16 bytes, which covers most keys and values. */
static inline void copy_exactly(uint8_t *to, const uint8_t *from, size_t size) {
    if (size > 16) {
        memcpy(to, from, size);
    } else if (size >= 8) {
        store64(to, load64(from));
        store64(to + size - 8, load64(from + size - 8));
    } else if (size >= 4) {
        store32(to, load32(from));
        store32(to + size - 4, load32(from + size - 4));
    } else if (size) {
        to[0] = from[0];
        to[size / 2] = from[size / 2];
        to[size - 1] = from[size - 1];
    }
}

/* Scramble two words into one for hashing: multiply them, and xor the halves of the 128-bit product. */
static inline uint64_t mix(uint64_t a, uint64_t b) {
    __uint128_t product = (__uint128_t)a * b;
    return (uint64_t)(product >> 64) ^ (uint64_t)product;
}

/* Load the first 16 bytes at `from` into `head`, with zeros past `size`. All 16 must be readable. */
static inline void load_head(const uint8_t *from, size_t size, uint64_t *head) {
    __uint128_t bytes;
    memcpy(&bytes, from, 16);
    if (size < 16) bytes &= ((__uint128_t)1 << (8 * size)) - 1;
    memcpy(head, &bytes, 16);
}

/* Load a tag and an ASCII str of up to 15 characters into `head`, without a branch on the length.
   The 16-byte load ends where the text ends, so the extra bytes that it reads are the str object's own header. */
static inline void load_short_text(PyObject *text, size_t size, uint8_t tag, uint64_t *head) {
    __uint128_t bytes;
    memcpy(&bytes, (const uint8_t *)((PyASCIIObject *)text + 1) + size - 16, 16);
    bytes >>= 8 * (15 - size);
    head[0] = ((uint64_t)bytes & ~(uint64_t)0xFF) | tag;
    head[1] = (uint64_t)(bytes >> 64);
}

/* Load a compact str of up to 31 one-byte characters into four words, without a branch on the length.
   The text ends at the last byte, and the first byte is its length. Return 0 for any other str. */
static inline int load_text_words(PyObject *text, uint64_t *words) {
    static const uint64_t window[8] = {0, 0, 0, 0, ~0ULL, ~0ULL, ~0ULL, ~0ULL};
    size_t size = PyUnicode_GET_LENGTH(text);
    if (!PyUnicode_IS_COMPACT(text) || PyUnicode_KIND(text) != 1 || size > 31) return 0;
    size_t header = sizeof(PyCompactUnicodeObject) - ((PyASCIIObject *)text)->state.ascii
                    * (sizeof(PyCompactUnicodeObject) - sizeof(PyASCIIObject));
    for (int at = 0; at < 4; at++)
        words[at] = load64((uint8_t *)text + header + size - 32 + 8 * at) & load64((uint8_t *)window + size + 8 * at);
    words[0] |= size;
    return 1;
}

/* Return whether an int (not a subclass) fits in 64 bits, and if so store it in `value`. */
static inline int read_int64(PyObject *number, int64_t *value) {
    int overflow;
#if PY_VERSION_HEX >= 0x030C0000
    if (PyUnstable_Long_IsCompact((PyLongObject *)number)) {
        *value = PyUnstable_Long_CompactValue((PyLongObject *)number);
        return 1;
    }
#else
    if (Py_SIZE(number) == 1) {
        *value = ((PyLongObject *)number)->ob_digit[0];
        return 1;
    }
#endif
    *value = PyLong_AsLongLongAndOverflow(number, &overflow);
    return !overflow;
}

/* Map anonymous pages, or return NULL. They count as memory only once they are touched, and unlike
   malloc's they all go back to the system when they are freed. */
static inline uint8_t *map_pages(size_t size, int huge) {
    void *pages = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANON | MAP_NORESERVE, -1, 0);
    if (pages == MAP_FAILED) return NULL;
#ifdef MADV_HUGEPAGE
    madvise(pages, size, huge ? MADV_HUGEPAGE : MADV_NOHUGEPAGE);
#endif
    return pages;
}
#define unmap_pages(pages, size) munmap(pages, size)
