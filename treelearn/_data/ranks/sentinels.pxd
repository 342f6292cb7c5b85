# Find the values of a numeric column that may be sentinels, such as -999 for "not asked".
#
# A sentinel says nothing about the values next to it, so it needs a bin of its own however rare it
# is. It is recognised by being far heavier than its neighbours, or by lying far from them. A wrong
# guess costs at most two bins.

from libc.math cimport INFINITY, fabs, isinf

cdef enum:
    # A column has at most this many sentinels, and at most one for every `BINS_PER_SENTINEL` bins.
    MAX_SENTINELS = 12
    BINS_PER_SENTINEL = 4
    # A sentinel is this many times as heavy as most of the `N_NEIGHBOURS` values on each side.
    MIN_WEIGHT_RATIO = 6
    N_NEIGHBOURS = 8
    # Or, on each side, its `N_STEPS` nearest values reach this many times as far as the next ones.
    MIN_DISTANCE_RATIO = 30
    N_STEPS = 4
    # With this many bins, two can be spared for the ends of a column without further evidence.
    MIN_BINS_FOR_ENDS = 31


cdef inline double find_weight_ratio(
    const double* weights, Py_ssize_t n_values, Py_ssize_t rank
) noexcept nogil:
    """Return a value's weight over the mean of its far lighter neighbours, or 0 if they are few."""
    cdef Py_ssize_t other, n_light = 0
    cdef Py_ssize_t first = max(rank - N_NEIGHBOURS, 0)
    cdef Py_ssize_t stop = min(rank + N_NEIGHBOURS + 1, n_values)
    cdef double limit = weights[rank] / <double>MIN_WEIGHT_RATIO, light_weight = 0
    for other in range(first, stop):
        n_light += weights[other] <= limit
    if 2 * n_light < stop - first:
        return 0
    for other in range(first, stop):
        light_weight += weights[other] * (weights[other] <= limit)
    return weights[rank] * n_light / light_weight


cdef inline double find_distance_ratio(
    const double* values, Py_ssize_t n_values, Py_ssize_t rank, Py_ssize_t step
) noexcept nogil:
    """Return the length of one step from a value over that of the next step, or 0 if that is low.

    The ratio is infinite if the steps go past an end of the column.
    """
    if not 0 <= rank + 2 * step < n_values:
        return INFINITY
    cdef double near = fabs(values[rank + step] - values[rank])
    cdef double far = fabs(values[rank + 2 * step] - values[rank + step])
    return near / far if near > <double>MIN_DISTANCE_RATIO * far else 0


cdef inline void mark_sentinels(
    const double* values, double* weights, Py_ssize_t n_values, Py_ssize_t max_bins, double heavy
) noexcept nogil:
    """Give the likeliest sentinels among some sorted distinct values an infinite weight.

    A value of weight `heavy` or more gets a bin anyway, and is passed over. The lowest and the
    highest of the remaining values count as sentinels if they are repeated, since a -1 below many
    whole numbers stands out in no other way.
    """
    cdef Py_ssize_t n_slots = min(<Py_ssize_t>MAX_SENTINELS, max_bins // BINS_PER_SENTINEL)
    cdef Py_ssize_t rank, slot, weakest = 0, step = min(<Py_ssize_t>N_STEPS, (n_values - 1) // 4)
    cdef Py_ssize_t ranks[MAX_SENTINELS]
    cdef double ratios[MAX_SENTINELS]
    cdef double ratio, lightest = INFINITY
    if n_slots == 0:
        return
    for slot in range(n_slots):
        ratios[slot] = 0
    for rank in range(n_values):
        lightest = min(lightest, weights[rank])
    for rank in range(n_values):
        ratio = find_distance_ratio(values, n_values, rank, step)
        if ratio:
            ratio = min(ratio, find_distance_ratio(values, n_values, rank, -step))
        if weights[rank] >= <double>MIN_WEIGHT_RATIO * lightest:
            ratio = max(ratio, find_weight_ratio(weights, n_values, rank))
        if ratio > ratios[weakest] and weights[rank] < heavy:
            ranks[weakest], ratios[weakest] = rank, ratio
            for slot in range(n_slots):
                weakest = slot if ratios[slot] < ratios[weakest] else weakest
    for slot in range(n_slots):
        if ratios[slot]:
            weights[ranks[slot]] = INFINITY
    if max_bins >= MIN_BINS_FOR_ENDS:
        mark_repeated_end(weights, 0, 1)
        mark_repeated_end(weights, n_values - 1, -1)


cdef inline void mark_repeated_end(
    double* weights, Py_ssize_t rank, Py_ssize_t step
) noexcept nogil:
    """Mark the first value from one end that is not yet marked, if it has two rows' weight."""
    while isinf(weights[rank]):
        rank += step
    if weights[rank] >= 2:
        weights[rank] = INFINITY
