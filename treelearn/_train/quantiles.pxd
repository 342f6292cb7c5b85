cdef struct WeightedValue:
    double value
    double weight


cdef double find_quantile(WeightedValue* items, Py_ssize_t n, double quantile) noexcept nogil
