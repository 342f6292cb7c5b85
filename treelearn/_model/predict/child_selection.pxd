# Choose the child to which a node sends a value, whether that value is present or missing.
#
# This file defines prediction for every kind of node (see `NodeKind` in forest.py). It reads the
# arrays of a `ForestView`, in which a node's sorted keys run from `key_start[node]` to
# `key_start[node + 1]`. The packed nodes and the byte-wise predictor must agree with it.

from libc.math cimport isnan

from treelearn._model.nodes cimport CATEGORIES, SOFT, THRESHOLD, ForestView

# This stands in place of a child when a soft threshold divides the row between both children.
cdef enum:
    BLEND = -3


cdef inline int choose_child(
    const ForestView* forest, Py_ssize_t node, double value
) noexcept nogil:
    """Return a position among the node's children, or ALL_CHILDREN, STAY or BLEND."""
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
    # This binary search finds the first key that is at least the value, or else the last key.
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
    """Return the fraction of a row that a soft threshold sends to its high child, child 1.

    The numbers are halved before they are subtracted, so that the differences cannot overflow.
    """
    cdef double centre = forest.threshold[node]
    cdef bint is_high = value > centre
    cdef double width = forest.key[forest.key_start[node] + is_high] / 2 - centre / 2
    cdef double distance = (value / 2 - centre / 2) / width if width else 0
    return (1 + distance if is_high else 1 - distance) / 2
