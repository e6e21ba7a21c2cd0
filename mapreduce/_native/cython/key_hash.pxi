# Hashes encoded keys, to choose their slots in a hash table and their partitions.
#
# A key is taken 16 bytes at a time, padded with zeros, and each step multiplies those two words into the state. The
# key's size is mixed in last. The fallback's `partition_of` must give the same partitions.

cdef inline uint64_t hash_words(uint64_t state, uint64_t low, uint64_t high, uint64_t seed) noexcept:
    """Mix 16 bytes of a key into the hash state.

    The seed enters both factors. Otherwise a crafted key could make one of them zero, and so erase all that came before
    it.
    """
    return mix(low ^ 0xFFC1B7FEC0D5A9F7ULL ^ seed, high ^ state)


cdef inline uint64_t hash_head(const uint64_t* head, uint64_t seed) noexcept:
    """Return the hash state of a key of up to 16 bytes, which is given as two words padded with zeros."""
    return hash_words(0x9E3779B97F4A7C15ULL ^ swap_bytes(seed), head[0], head[1], seed)


cdef inline uint64_t hash_bytes(const uint8_t* key, size_t size, uint64_t seed) noexcept:
    """Return the hash state of a key of any size.

    It equals `hash_head` for a key of up to 16 bytes. It reads into the slack after the key.
    """
    cdef uint64_t words[2]
    cdef size_t done = 16
    load_head(key, size, words)
    cdef uint64_t state = hash_head(words, seed)
    while done < size:
        load_head(key + done, size - done, words)
        state = hash_words(state, words[0], words[1], seed)
        done += 16
    return state


cdef inline uint32_t finish_hash(uint64_t state, size_t size) noexcept:
    """Return the 32-bit hash for a key's hash state and size."""
    return mix(state ^ 0xD6E8FEB86659FD93ULL, size ^ 0xA3B195354A39B70DULL) >> 32


cdef inline uint32_t partition_for(const uint8_t* key, size_t size, uint64_t partitions) noexcept:
    """Return the partition of an encoded key. The seed is fixed, so that all workers agree."""
    return finish_hash(hash_bytes(key, size, 0), size) * partitions >> 32


def partition_of(bytes key not None, uint32_t partitions):
    """Return the partition that an encoded key goes to by default."""
    padded = key + bytes(16)
    return partition_for(<const uint8_t*>PyBytes_AS_STRING(padded), len(key), partitions)
