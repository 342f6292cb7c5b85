# Build, read and sort 64-bit keys. A key holds a rank in its high half and a row number in its low
# half, so that sorting the keys orders the rows by rank. The sorts are in sorting.h.

from libc.math cimport isfinite
from libc.stdint cimport uint32_t, uint64_t
from libc.string cimport memcpy


cdef extern from "treelearn/_data/ranks/sorting.h" nogil:
    uint64_t* sort_keys "tl_sort_keys"(
        uint64_t* keys, uint64_t* spare, Py_ssize_t n, uint32_t lowest, uint32_t highest
    )
    void sort_by_value "tl_sort_by_value"(
        const double* values, uint64_t* keys, uint64_t* spare, Py_ssize_t n
    )
    uint64_t ordered_bits "tl_ordered_bits"(double value)
    int bit_length "tl_bit_length"(uint64_t word)


cdef inline uint64_t make_key(uint32_t rank, uint32_t row) noexcept nogil:
    return <uint64_t>rank << 32 | row


cdef inline uint32_t rank_of(uint64_t key) noexcept nogil:
    return key >> 32


cdef inline uint32_t row_of(uint64_t key) noexcept nogil:
    return <uint32_t>key


cdef inline double midpoint(double below, double above) noexcept nogil:
    """Return a threshold t with below <= t < above. Halving first avoids an overflow."""
    cdef double middle = below / 2 + above / 2
    if isfinite(middle) and below <= middle < above:
        return middle
    return below


cdef inline uint64_t score_key(double score, uint32_t item) noexcept nogil:
    """Return a key that sorts by the score rounded to float32, and then by `item`.

    The score must lie within the range of float32.
    """
    cdef float rounded = <float>score + <float>0
    cdef uint32_t bits = 0
    memcpy(&bits, &rounded, 4)
    return make_key(bits ^ (<uint32_t>(0 - (bits >> 31)) | <uint32_t>1 << 31), item)


cdef inline float score_of(uint64_t key) noexcept nogil:
    """Return the rounded score that `score_key` put in a key."""
    cdef uint32_t bits = rank_of(key) ^ (<uint32_t>((key >> 63) - 1) | <uint32_t>1 << 31)
    cdef float score = 0
    memcpy(&score, &bits, 4)
    return score
