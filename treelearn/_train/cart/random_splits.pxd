# Draw one random split of a column at a node, as extremely randomised trees do.
#
# A numeric split has a threshold that is uniform between the node's lowest and highest values, and
# a random side for missing values. A categorical split sends each category by one bit of a salted
# hash, so it needs no list of categories.

from libc.math cimport INFINITY, isfinite
from libc.stdint cimport uint32_t, uint64_t

from treelearn._data.ranks.sorting cimport make_key, midpoint, rank_of, row_of
from treelearn._train.cart.criterion cimport PAIR, Criterion
from treelearn._train.numerics cimport keep_if
from treelearn._train.rows cimport Keys, NodeRows
from treelearn._runtime.splitmix cimport draw_below, draw_bits, draw_uniform, scramble

# A node of at most this many rows compares each value with the threshold. Those reads overlap,
# whereas each step of a binary search waits for the previous one to miss the cache.
cdef enum:
    MAX_COMPARED_ROWS = 64


cdef struct RandomSplit:
    bint is_categorical
    uint64_t salt  # The hash of a category plus this salt decides its side.
    uint32_t last_left, missing  # These are the last rank that goes left and the missing rank.
    bint missing_goes_left
    double threshold


cdef inline bint sends_right(const RandomSplit* split, uint32_t rank) noexcept nogil:
    if split.is_categorical:
        return scramble(split.salt + rank) & 1
    return (rank > split.last_left) & ~((rank == split.missing) & split.missing_goes_left)


cdef inline RandomSplit draw_split(
    NodeRows rows, Py_ssize_t column, const Keys* keys, uint64_t seed
) noexcept nogil:
    """Draw a split that leaves neither child empty. The column must vary in the node."""
    cdef uint64_t state = scramble(seed + column)
    cdef RandomSplit split = RandomSplit(
        rows.n_categories[column] >= 0, 0, keys.lowest, rows.n_ranks[column], False, INFINITY
    )
    if split.is_categorical:
        split.salt = draw_bits(&state)
        while not separates_rows(&split, keys):
            split.salt = draw_bits(&state)
        return split

    cdef uint32_t rank, max_rank = keys.highest
    cdef Py_ssize_t i
    # The threshold is drawn among the values that are present. If those are all equal, the split
    # can only separate them from the missing values.
    if max_rank == split.missing:
        max_rank = keys.omitted if 0 <= keys.omitted < split.missing else keys.lowest
        for i in range(keys.n):
            rank = rank_of(keys.items[i])
            max_rank = max(max_rank, rank * (rank != split.missing))
        if max_rank == keys.lowest:
            return split
    split.missing_goes_left = draw_bits(&state) & 1

    cdef const double* lowest = rows.lowest + rows.value_start[column]
    cdef const double* highest = rows.highest + rows.value_start[column]
    cdef double fraction = draw_uniform(&state)
    split.threshold = (1 - fraction) * lowest[keys.lowest] + fraction * highest[max_rank]
    if (
        keys.n <= MAX_COMPARED_ROWS and keys.omitted < 0 and lowest == highest
        and lowest[keys.lowest] <= split.threshold < lowest[max_rank] and isfinite(split.threshold)
    ):
        # Without bins, the last rank that goes left may as well be one that the node has.
        for i in range(keys.n):
            rank = min(rank_of(keys.items[i]), max_rank)
            split.last_left = max(split.last_left, rank * (lowest[rank] <= split.threshold))
        return split
    cdef uint32_t half, count = max_rank - keys.lowest
    # An infinite value leaves no uniform threshold, so a rank is drawn instead.
    if not isfinite(split.threshold):
        split.last_left += draw_below(&state, count)
        count = 1
    # This binary search finds the last rank that starts at or below the threshold.
    while count > 1:
        half = count // 2
        split.last_left += half * (lowest[split.last_left + half] <= split.threshold)
        count -= half
    # A threshold inside a bin, or an infinite one, moves to halfway between two ranks.
    if not highest[split.last_left] <= split.threshold < lowest[split.last_left + 1]:
        split.threshold = midpoint(highest[split.last_left], lowest[split.last_left + 1])
    return split


cdef inline bint separates_rows(const RandomSplit* split, const Keys* keys) noexcept nogil:
    """Return whether a split sends at least one of the node's rows to each child."""
    cdef bint side = sends_right(split, keys.lowest)
    cdef Py_ssize_t i
    if keys.omitted >= 0 and sends_right(split, keys.omitted) != side:
        return True
    for i in range(keys.n):
        if sends_right(split, rank_of(keys.items[i])) != side:
            return True
    return False


cdef inline void sum_left_pair(
    const RandomSplit* split, const Keys* keys, Criterion criterion, double* left
) noexcept nogil:
    """Write the left child's stats, which must be a pair, to `left`.

    Only the child whose rows all have keys is summed. If that is the right child, the left is found
    by subtraction.
    """
    cdef bint side = keys.omitted >= 0 and not sends_right(split, keys.omitted)
    cdef RandomSplit local = split[0]
    cdef double is_included, weight = 0, target_sum = 0
    cdef const double* pair
    cdef Py_ssize_t i
    for i in range(keys.n):
        pair = criterion.row_stats.amounts + PAIR * <Py_ssize_t>row_of(keys.items[i])
        is_included = keep_if(1, sends_right(&local, rank_of(keys.items[i])) == side)
        weight, target_sum = weight + is_included * pair[0], target_sum + is_included * pair[1]
    left[0] = criterion.total[0] - weight if side else weight
    left[1] = criterion.total[1] - target_sum if side else target_sum


cdef inline void rank_by_side(const RandomSplit* split, Keys* keys) noexcept nogil:
    """Rewrite the keys as those of a column with rank 0 on the left and 1 on the right."""
    cdef Py_ssize_t i, n = 0
    cdef int side, omitted = sends_right(split, keys.omitted) if keys.omitted >= 0 else -1
    cdef uint64_t* items = keys.items
    for i in range(keys.n):
        side = sends_right(split, rank_of(items[i]))
        items[n] = make_key(side, row_of(items[i]))
        n += side != omitted
    keys[0] = Keys(items, n, 0, 1, omitted, False)
