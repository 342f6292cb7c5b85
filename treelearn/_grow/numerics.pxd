from libc.stdint cimport uint32_t, uint64_t
from libc.string cimport memcpy

from treelearn._data.sorting cimport make_key


cdef extern from "treelearn/_grow/numerics.h" nogil:
    uint64_t bits_of "tl_bits_of"(double value)
    double from_bits "tl_from_bits"(uint64_t bits)
    double unit_scale "tl_unit_scale"(double value)
    double portable_log "tl_log"(double x)
    void find_largest "tl_find_largest"(const double* values, Py_ssize_t n, double* largest)


cdef inline double round_off(double value) noexcept nogil:
    """Keep 12 digits, so that sums which differ only by their order compare equal."""
    return from_bits((bits_of(value) + 0x1000) & ~<uint64_t>0x1FFF)


cdef inline uint64_t score_key(double score, uint32_t item) noexcept nogil:
    """A key that sorts by the first 24 bits of a score within float32's range, then by item."""
    cdef float rounded = <float>score + <float>0
    cdef uint32_t bits = 0
    memcpy(&bits, &rounded, 4)
    return make_key(bits ^ (<uint32_t>(0 - (bits >> 31)) | <uint32_t>1 << 31), item)
