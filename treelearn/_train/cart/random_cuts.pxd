# One random test for a column at a node, as extremely randomised trees make.

from libc.math cimport INFINITY, isfinite
from libc.stdint cimport uint32_t, uint64_t

from treelearn._data.ranks.sorting cimport make_key, midpoint, rank_of, row_of
from treelearn._train.cart.criterion cimport PAIR, NodeSummary
from treelearn._train.numerics cimport keep_if
from treelearn._train.rows cimport Keys, NodeRows
from treelearn._runtime.seeded cimport draw_below, draw_bits, draw_uniform, scramble


cdef struct RandomTest:
    bint is_categorical
    uint64_t salt  # a category goes by a bit of its hash
    uint32_t last_left, missing
    bint missing_goes_left
    double threshold


cdef inline bint sends_right(const RandomTest* test, uint32_t rank) noexcept nogil:
    if test.is_categorical:
        return scramble(test.salt + rank) & 1
    return (rank > test.last_left) & ~((rank == test.missing) & test.missing_goes_left)


cdef inline RandomTest draw_test(
    NodeRows rows, Py_ssize_t column, const Keys* keys, uint64_t seed
) noexcept nogil:
    """A test that leaves neither side of a column that is not constant empty."""
    cdef uint64_t state = scramble(seed + column)
    cdef RandomTest test = RandomTest(
        rows.n_categories[column] >= 0, 0, keys.lowest, rows.n_ranks[column], False, INFINITY
    )
    if test.is_categorical:
        test.salt = draw_bits(&state)
        while not parts_any(&test, keys):
            test.salt = draw_bits(&state)
        return test

    cdef uint32_t rank, top = keys.highest
    cdef Py_ssize_t at
    if top == test.missing:
        top = keys.omitted if 0 <= keys.omitted < test.missing else keys.lowest
        for at in range(keys.n):
            rank = rank_of(keys.items[at])
            top = max(top, rank * (rank != test.missing))
        if top == keys.lowest:
            return test
    test.missing_goes_left = draw_bits(&state) & 1

    cdef const double* lowest = rows.lowest + rows.value_start[column]
    cdef const double* highest = rows.highest + rows.value_start[column]
    cdef double share = draw_uniform(&state)
    test.threshold = (1 - share) * lowest[keys.lowest] + share * highest[top]
    cdef uint32_t half, count = top - keys.lowest
    if not isfinite(test.threshold):
        test.last_left += draw_below(&state, count)
        count = 1
    while count > 1:
        half = count // 2
        test.last_left += half * (lowest[test.last_left + half] <= test.threshold)
        count -= half
    if not highest[test.last_left] <= test.threshold < lowest[test.last_left + 1]:
        test.threshold = midpoint(highest[test.last_left], lowest[test.last_left + 1])
    return test


cdef inline bint parts_any(const RandomTest* test, const Keys* keys) noexcept nogil:
    cdef bint side = sends_right(test, keys.lowest)
    cdef Py_ssize_t at
    if keys.omitted >= 0 and sends_right(test, keys.omitted) != side:
        return True
    for at in range(keys.n):
        if sends_right(test, rank_of(keys.items[at])) != side:
            return True
    return False


cdef inline void sum_left_pair(
    const RandomTest* test, const Keys* keys, NodeSummary node, double* left
) noexcept nogil:
    """Sums the side that has a key for each of its rows."""
    cdef bint side = keys.omitted >= 0 and not sends_right(test, keys.omitted)
    cdef RandomTest own = test[0]
    cdef double counts, weight = 0, amount = 0
    cdef const double* pair
    cdef Py_ssize_t at
    for at in range(keys.n):
        pair = node.terms.amounts + PAIR * <Py_ssize_t>row_of(keys.items[at])
        counts = keep_if(1, sends_right(&own, rank_of(keys.items[at])) == side)
        weight, amount = weight + counts * pair[0], amount + counts * pair[1]
    left[0] = node.total[0] - weight if side else weight
    left[1] = node.total[1] - amount if side else amount


cdef inline void rank_by_side(const RandomTest* test, Keys* keys) noexcept nogil:
    """Turn the keys into those of a column with two ranks, left and right."""
    cdef Py_ssize_t at, n = 0
    cdef int side, omitted = sends_right(test, keys.omitted) if keys.omitted >= 0 else -1
    cdef uint64_t* items = keys.items
    for at in range(keys.n):
        side = sends_right(test, rank_of(items[at]))
        items[n] = make_key(side, row_of(items[at]))
        n += side != omitted
    keys[0] = Keys(items, n, 0, 1, omitted, False)
