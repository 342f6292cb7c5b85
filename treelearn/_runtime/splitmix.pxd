# Random numbers for kernels, from SplitMix64 (Steele, Lea and Flood, 2014). Its whole state is one
# 64-bit word, which the caller owns. Its output function, `scramble`, also serves as a hash.

from libc.stdint cimport uint64_t


cdef inline uint64_t scramble(uint64_t bits) noexcept nogil:
    bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9ULL
    bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EBULL
    return bits ^ (bits >> 31)


cdef inline uint64_t draw_bits(uint64_t* state) noexcept nogil:
    """Advance the state and return 64 random bits."""
    state[0] += 0x9E3779B97F4A7C15ULL
    return scramble(state[0])


cdef inline Py_ssize_t draw_below(uint64_t* state, Py_ssize_t bound) noexcept nogil:
    """Return a random integer in [0, bound), for a bound below 2**32."""
    return ((draw_bits(state) >> 32) * <uint64_t>bound) >> 32


cdef inline double draw_uniform(uint64_t* state) noexcept nogil:
    """Return a random number in [0, 1)."""
    return (draw_bits(state) >> 11) / 9007199254740992.0
