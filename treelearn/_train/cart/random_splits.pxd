# Draw one random split of a column at a node, as extremely randomised trees do.
#
# A numeric split has a threshold that is uniform between the node's lowest and highest values, and
# a random side for missing values. A categorical split sends each category by one bit of a salted
# hash, so it needs no list of categories.
#
# In a large table, each read of a rank's value misses the cache. A short list of every so many of
# the column's values usually shows which rows go left, and small nodes prefetch the few values that
# they still need. Extra trees then fit 100,000 rows of 28 normal columns 1.3 times as fast, and 1.5
# times with the vector sum of `random_splits.h` as well.

from libc.math cimport INFINITY, isfinite
from libc.stdint cimport int64_t, uint32_t, uint64_t

from treelearn._data.ranks.sorting cimport bit_length, make_key, midpoint, rank_of, row_of
from treelearn._train.cart.criterion cimport PAIR, Criterion
from treelearn._train.numerics cimport keep_if
from treelearn._train.rows cimport Keys, NodeRows
from treelearn._runtime.splitmix cimport draw_below, draw_bits, draw_uniform, scramble


cdef extern from "treelearn/_train/cart/random_splits.h" nogil:
    void tl_sum_left_pair(
        const uint64_t* keys, const double* pairs, Py_ssize_t n, int64_t last_left,
        int64_t missing_left_rank, double* left
    )

cdef enum:
    # A node of at most this many rows compares each value with the threshold. Those reads overlap,
    # whereas each step of a search waits for the previous one.
    MAX_COMPARED_ROWS = 64
    MAX_PREFETCHED_ROWS = 6  # This takes the place of that limit if the values are sampled.
    # A column of this many ranks has up to 2**SAMPLE_BITS sampled values.
    MIN_SAMPLED_RANKS = 4096
    SAMPLE_BITS = 9
    MAX_WAITING = 8  # This many columns are prefetched at a time.
    N_PARTS = 8  # Each step of a search divides its range into this many parts.


# This is a column whose values are being prefetched.
cdef struct WaitingColumn:
    Py_ssize_t column
    Keys keys
    uint64_t items[MAX_COMPARED_ROWS + 1]  # A scan may read one key past the last.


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


cdef inline int sampling_shift(NodeRows rows, Py_ssize_t column) noexcept nogil:
    """Return the logarithm of the number of ranks between two of a column's sampled values."""
    return bit_length(rows.n_ranks[column]) - SAMPLE_BITS


cdef inline uint32_t find_last_below(
    const double* values, uint32_t first, uint32_t count, double threshold
) noexcept nogil:
    """Return the last of `count` indices whose value is at most the threshold, or else `first`.

    Each step reads several values, whose cache misses overlap.
    """
    cdef uint32_t part, n_below, step, last = first + count - 1
    while first < last:
        step, n_below = (last - first) // N_PARTS + 1, 0
        for part in range(1, N_PARTS):
            n_below += values[min(first + part * step, last)] <= threshold
        first = min(first + n_below * step, last)
        last = min(first + step - 1, last)
    return first


cdef inline RandomSplit draw_split(
    NodeRows rows, Py_ssize_t column, const Keys* keys, const double* sampled_values, uint64_t seed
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
    # Without bins, the last rank that goes left may as well be one that the node has.
    cdef bint reads_keys = (
        keys.n <= MAX_COMPARED_ROWS and keys.omitted < 0 and lowest == highest
        and lowest[keys.lowest] <= split.threshold < lowest[max_rank] and isfinite(split.threshold)
    )
    if reads_keys and (keys.n <= MAX_PREFETCHED_ROWS or not sampled_values):
        for i in range(keys.n):
            rank = min(rank_of(keys.items[i]), max_rank)
            split.last_left = max(split.last_left, rank * (lowest[rank] <= split.threshold))
        return split
    # The last rank that goes left is in this range.
    cdef uint32_t block, start = keys.lowest, stop = max_rank
    cdef int shift = sampling_shift(rows, column)
    if not isfinite(split.threshold):
        # An infinite value leaves no uniform threshold, so a rank is drawn instead.
        start += draw_below(&state, stop - start)
        stop = start + 1
    elif sampled_values:
        block = start >> shift
        block = find_last_below(
            sampled_values, block, ((stop - 1) >> shift) - block + 1, split.threshold
        )
        start, stop = max(start, block << shift), min(stop, (block + 1) << shift)
    if reads_keys:
        for i in range(keys.n):
            rank = rank_of(keys.items[i])
            split.last_left = max(split.last_left, rank * (rank < stop))
        if split.last_left <= start:
            return split
    split.last_left = find_last_below(lowest, start, stop - start, split.threshold)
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
    if keys.omitted < 0 and keys.n > MAX_COMPARED_ROWS and not split.is_categorical:
        tl_sum_left_pair(
            keys.items, criterion.row_stats.amounts, keys.n, split.last_left,
            <int64_t>split.missing if split.missing_goes_left else -1, left
        )
        return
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
