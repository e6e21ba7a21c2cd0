/* The CSV scanner's search through 64 bytes at once, in the vector types that GCC and Clang have for every processor. */
#include <stdint.h>
#include <string.h>

typedef uint8_t ByteVector __attribute__((vector_size(16)));
typedef uint64_t WordVector __attribute__((vector_size(16)));

/* Return a bit for each of 64 bytes, which is set if the byte is one of these three, or is below 14 as CR and LF are. */
static inline uint64_t find_special_bytes(const uint8_t *at, uint8_t first, uint8_t second, uint8_t third) {
    const ByteVector weights = {1, 2, 4, 8, 16, 32, 64, 128, 1, 2, 4, 8, 16, 32, 64, 128};
    const uint64_t ones = 0x0101010101010101ULL; /* multiplying by it adds a word's bytes up in the top one */
    uint64_t bits = 0;
    for (int offset = 0; offset < 64; offset += 16) {
        ByteVector bytes;
        memcpy(&bytes, at + offset, 16);
        ByteVector matches = (ByteVector)((bytes == first) | (bytes == second) | (bytes == third) | (bytes < 14));
        WordVector halves = (WordVector)(matches & weights);
        bits |= (halves[0] * ones >> 56 | halves[1] * ones >> 56 << 8) << offset;
    }
    return bits;
}
