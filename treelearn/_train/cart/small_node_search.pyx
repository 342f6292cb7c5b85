"""Search a node of few rows by comparing all pairs of them. Most nodes of a deep tree are such.

It finds the cut that sorting would, and marks the rows' sides. Cells must be pairs.
"""

cimport cython
from libc.stdint cimport INT64_MAX, INT64_MIN, uint16_t

from treelearn._data.ranks.sorting cimport ordered_bits, score_key
from treelearn._train.cart.cuts cimport Cut


cdef extern from "treelearn/_train/cart/small_node_search.h" nogil:
    void tl_few_means(
        const int64_t* keys, const double* pairs, Py_ssize_t n, Py_ssize_t n_lanes, double* weights,
        double* means
    )
    void tl_few_gains(
        const int64_t* keys, const double* pairs, Py_ssize_t n, Py_ssize_t n_lanes,
        const double* total, double least, double* gains, double* tops
    )

ctypedef fused Code:
    uint8_t
    uint16_t
    uint32_t

cdef uint32_t IN_ORDER[FEW_ROWS]
IN_ORDER[:] = range(FEW_ROWS)


cdef inline int64_t fill_lane(
    const Code* codes, const uint32_t* rows, Py_ssize_t n_rows, int64_t* keys
) noexcept nogil:
    """Returns the highest rank, or -1 if all are the same."""
    cdef int64_t rank, first = codes[rows[0]], highest = first, differences = 0
    cdef Py_ssize_t position
    for position in range(n_rows):
        keys[position * LANES] = rank = codes[rows[position]]
        highest, differences = max(highest, rank), differences | (rank ^ first)
    return highest if differences else -1


@cython.final
cdef class SmallNodeSearch:
    def __init__(self, NodeRows rows, NodeSummary node, CutList cuts):
        self.rows, self.node, self.cuts = rows, node, cuts

    cdef bint add(self, Py_ssize_t column) noexcept nogil:
        """Give a column a lane, unless it is constant. Returns whether it varies."""
        cdef Py_ssize_t position, n = self.rows.n_rows
        cdef int64_t* keys = self.open_lane(column, False)
        cdef const uint8_t* codes = self.rows.codes + self.rows.code_start[column]
        cdef int64_t highest, missing = self.rows.n_ranks[column]
        cdef int64_t* other
        if self.rows.is_sparse:
            if not self.rows.n_entries[column]:
                return False
            highest = fill_lane(self.rows.list_ranks(column), IN_ORDER, n, keys)
        elif self.rows.code_width[column] == 1:
            highest = fill_lane(codes, self.rows.rows, n, keys)
        elif self.rows.code_width[column] == 2:
            highest = fill_lane(<const uint16_t*>codes, self.rows.rows, n, keys)
        else:
            highest = fill_lane(<const uint32_t*>codes, self.rows.rows, n, keys)
        self.n_lanes += highest >= 0
        if self.rows.n_categories[column] >= 0:
            self.has_categories |= highest >= 0
        elif highest == missing:
            other = self.open_lane(column, True)
            for position in range(n):
                other[position * LANES] = (
                    -1 if keys[position * LANES] == missing else keys[position * LANES]
                )
            self.n_lanes += 1
        return highest >= 0

    cdef int64_t* open_lane(self, Py_ssize_t column, bint missing_goes_left) noexcept nogil:
        if self.n_lanes == LANES:
            self.score()
        self.lanes[self.n_lanes] = Lane(column, missing_goes_left)
        return self.keys + self.n_lanes

    cdef void score(self) noexcept nogil:
        """Score the lanes that are filled, and empty them."""
        cdef double tops[LANES]
        cdef double top = -1, tolerance = self.node.tolerance
        cdef Py_ssize_t lane
        if not self.n_lanes:
            return
        if self.has_categories:
            self.order_categories()
        tl_few_gains(
            self.keys, self.node.terms.amounts, self.node.n_rows, self.n_lanes, self.node.total,
            self.cuts.least_pair_weight(), self.gains, tops
        )
        for lane in range(self.n_lanes):
            top = max(top, tops[lane])
        self.n_lanes, self.has_categories = 0, False
        if self.cuts.is_beaten_by(top):
            lane, top = 0, max(top - tolerance, 0)
            while tops[lane] < top:
                lane += 1
            self.keep(lane, top)

    cdef bint settles(self) noexcept nogil:
        """Score the lanes, and tell whether no other column could do better.

        No subset of the rows gains more than the best cut of their targets' own order.
        """
        cdef double tops[LANES]
        cdef const double* pairs = self.node.terms.amounts
        cdef Py_ssize_t at, n = self.node.n_rows
        self.score()
        if self.ceiling < 0:
            for at in range(n):
                self.keys[at * LANES] = (
                    <int64_t>ordered_bits(pairs[2 * at + 1] / pairs[2 * at]) ^ INT64_MIN
                )
            tl_few_gains(self.keys, pairs, n, 1, self.node.total, -1, self.gains, tops)
            self.ceiling = tops[0]
        return 0 <= self.ceiling <= self.cuts.best.gain + self.node.tolerance / 2

    cdef void order_categories(self) noexcept nogil:
        """Replace each category by a key that sorts by the category's mean."""
        cdef Py_ssize_t lane, at, position, n = self.node.n_rows
        cdef double score, mean = self.node.total[1] / self.node.total[0]
        tl_few_means(self.keys, self.node.terms.amounts, n, self.n_lanes, self.weights, self.gains)
        for lane in range(self.n_lanes):
            if self.rows.n_categories[self.lanes[lane].column] < 0:
                continue
            self.node.set_trust(self.rows.n_categories[self.lanes[lane].column])
            for position in range(n):
                at = position * LANES + lane
                score = self.node.temper(self.gains[at] - mean, self.weights[at], self.keys[at])
                self.keys[at] = <int64_t>score_key(score, self.keys[at]) ^ INT64_MIN

    cdef void keep(self, Py_ssize_t lane, double least_gain) noexcept nogil:
        """Make the lowest of a lane's tied cuts the best."""
        cdef const int64_t* keys = self.keys + lane
        cdef const double* gains = self.gains + lane
        cdef int64_t key, last_left = INT64_MAX
        cdef Py_ssize_t position, best = 0
        for position in range(self.node.n_rows):
            key = keys[position * LANES]
            key = key if gains[position * LANES] >= least_gain else INT64_MAX
            best = position if key < last_left else best
            last_left = min(key, last_left)
        for position in range(self.node.n_rows):
            self.rows.goes_right[position] = keys[position * LANES] > last_left
        cdef bint missing_goes_left = self.lanes[lane].missing_goes_left
        if missing_goes_left and last_left < 0:
            # Missing values alone are always put on the right, as the lane before has them.
            for position in range(self.node.n_rows):
                last_left = max(last_left, keys[position * LANES])
            missing_goes_left = False
        self.cuts.best = Cut(
            gains[best * LANES], self.lanes[lane].column, <uint32_t>last_left, missing_goes_left, 0
        )
