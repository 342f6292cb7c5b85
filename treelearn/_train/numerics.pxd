# These are the Cython names of the functions in `numerics.h`, which documents them.

from libc.stdint cimport uint64_t


cdef extern from "treelearn/_train/numerics.h" nogil:
    uint64_t bits_of "tl_bits_of"(double value)
    double from_bits "tl_from_bits"(uint64_t bits)
    double keep_if "tl_keep_if"(double value, bint condition)
    void add_pair "tl_add_pair"(double* sums, const double* pair)
    double unit_scale "tl_unit_scale"(double value)
    double portable_log "tl_log"(double x)
    void find_largest "tl_find_largest"(const double* values, Py_ssize_t n, double* largest)


cdef inline double round_off(double value) noexcept nogil:
    """Round to about 12 digits, so that sums of the same terms in any order compare equal."""
    return from_bits((bits_of(value) + 0x1000) & ~<uint64_t>0x1FFF)
