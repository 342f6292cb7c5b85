# Where a node of any kind sends a value.

from libc.math cimport isnan

from treelearn._model.nodes cimport CATEGORIES, SOFT, THRESHOLD, ForestView

# In place of a child: the value lies within a soft threshold.
cdef enum:
    BLEND = -3


cdef inline int choose_child(
    const ForestView* forest, Py_ssize_t node, double value
) noexcept nogil:
    """The position of the child that a value goes to, or ALL_CHILDREN, STAY or BLEND."""
    if isnan(value):
        return forest.missing_child[node]
    if forest.kind[node] == THRESHOLD:
        return value > forest.threshold[node]
    cdef Py_ssize_t at = forest.key_start[node], stop = forest.key_start[node + 1]
    cdef Py_ssize_t half, count = stop - at
    if forest.kind[node] == SOFT:
        return 0 if value <= forest.key[at] else 1 if value >= forest.key[at + 1] else BLEND
    if count == 0:
        return forest.default_child[node]
    while count > 1:
        half = count // 2
        at += half * (forest.key[at + half - 1] < value)
        count -= half
    if forest.key[at] < value or (forest.kind[node] == CATEGORIES and forest.key[at] != value):
        return forest.default_child[node]
    return forest.key_child[at]


cdef inline double find_high_fraction(
    const ForestView* forest, Py_ssize_t node, double value
) noexcept nogil:
    """How much of a value within a soft threshold goes high. Halving first cannot overflow."""
    cdef double centre = forest.threshold[node]
    cdef bint is_high = value > centre
    cdef double width = forest.key[forest.key_start[node] + is_high] / 2 - centre / 2
    cdef double reach = (value / 2 - centre / 2) / width if width else 0
    return (1 + reach if is_high else 1 - reach) / 2
