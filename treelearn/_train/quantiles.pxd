cdef struct Weighted:
    double value
    double weight


cdef double find_quantile(Weighted* items, Py_ssize_t n, double quantile) noexcept nogil
