"""Search a small node by comparing all pairs of its rows, with no sort.

Most nodes of a deep tree have only a few rows. The left child of the split after a row is all the
rows whose key is at most that row's, and `small_node_search.h` sums those for eight scans at once
in vector registers. The search finds the split that sorting would, and also marks each row's side
in `rows.goes_right`. The stats must be pairs: a weight and one target sum.

With this search switched off, a random forest of 100 regression trees on 500 rows of 20 normal
columns (`max_features=4`) takes 1.12 times as long to fit, and one of 20 trees on the Ames housing
table 1.16 times.
"""

cimport cython
from libc.float cimport DBL_MIN
from libc.stdint cimport INT64_MAX, INT64_MIN, uint16_t

from treelearn._data.ranks.sorting cimport ordered_bits, score_key
from treelearn._train.cart.criterion cimport PAIR
from treelearn._train.cart.split_scorer cimport Split
from treelearn._train.numerics cimport add_pair


cdef extern from "treelearn/_train/cart/small_node_search.h" nogil:
    void tl_small_node_gains(
        const int64_t* keys, const double* pairs, Py_ssize_t n, Py_ssize_t n_scans,
        const double* total, double min_weight, double* gains, double* max_gains
    )

ctypedef fused Code:
    uint8_t
    uint16_t
    uint32_t

# These row numbers read ranks that are already listed by position.
cdef uint32_t IN_ORDER[MAX_SMALL_NODE_ROWS]
IN_ORDER[:] = range(MAX_SMALL_NODE_ROWS)


cdef inline int64_t read_ranks(
    const Code* codes, const uint32_t* rows, Py_ssize_t n_rows, int64_t* keys
) noexcept nogil:
    """Copy the rows' ranks into one scan. Return the highest, or -1 if all are equal."""
    cdef int64_t rank, first = codes[rows[0]], highest = first, differences = 0
    cdef Py_ssize_t position
    for position in range(n_rows):
        keys[position * MAX_SCANS] = rank = codes[rows[position]]
        highest, differences = max(highest, rank), differences | (rank ^ first)
    return highest if differences else -1


@cython.final
cdef class SmallNodeSearch:
    """A batch of scans of the current node, which are scored together."""

    def __init__(self, NodeRows rows, Criterion criterion, SplitScorer scorer, max_categories):
        self.arena, self.rows, self.criterion, self.scorer = Arena(), rows, criterion, scorer
        self.category_sums = <double*>self.arena.empty(PAIR * max_categories, sizeof(double))

    cdef bint add_column(self, Py_ssize_t column) noexcept nogil:
        """Add a column's scans to the batch unless it is constant, and return whether it varies."""
        cdef Py_ssize_t position, n = self.rows.n_rows
        cdef int64_t* keys = self.start_scan(column, False)
        cdef const uint8_t* codes = self.rows.codes + self.rows.code_start[column]
        cdef int64_t highest, missing = self.rows.n_ranks[column]
        cdef int64_t* missing_left_keys
        if self.rows.is_sparse:
            if not self.rows.n_entries[column]:
                return False
            highest = read_ranks(self.rows.list_ranks(column), IN_ORDER, n, keys)
        elif self.rows.code_width[column] == 1:
            highest = read_ranks(codes, self.rows.rows, n, keys)
        elif self.rows.code_width[column] == 2:
            highest = read_ranks(<const uint16_t*>codes, self.rows.rows, n, keys)
        else:
            highest = read_ranks(<const uint32_t*>codes, self.rows.rows, n, keys)
        self.n_scans += highest >= 0
        if self.rows.n_categories[column] >= 0:
            if highest >= 0:
                self.order_categories(column, keys)
        elif highest == missing:
            # A second scan orders the missing values first, which sends them left.
            missing_left_keys = self.start_scan(column, True)
            for position in range(n):
                missing_left_keys[position * MAX_SCANS] = (
                    -1 if keys[position * MAX_SCANS] == missing else keys[position * MAX_SCANS]
                )
            self.n_scans += 1
        return highest >= 0

    cdef int64_t* start_scan(self, Py_ssize_t column, bint missing_goes_left) noexcept nogil:
        """Return the next scan's keys, after scoring the batch if it is full.

        The scan joins the batch only when the caller increments `n_scans`.
        """
        if self.n_scans == MAX_SCANS:
            self.score()
        self.scans[self.n_scans] = Scan(column, missing_goes_left)
        return self.keys + self.n_scans

    cdef void score(self) noexcept nogil:
        """Score the batch, keep its best split if that beats the best so far, and empty it."""
        cdef double max_gains[MAX_SCANS]
        cdef double max_gain = -1, tolerance = self.criterion.tolerance
        cdef Py_ssize_t scan
        if not self.n_scans:
            return
        tl_small_node_gains(
            self.keys, self.criterion.row_stats.amounts, self.criterion.n_rows, self.n_scans,
            self.criterion.total, self.scorer.min_child_weight(), self.gains, max_gains
        )
        for scan in range(self.n_scans):
            max_gain = max(max_gain, max_gains[scan])
        self.n_scans = 0
        if self.scorer.is_beaten_by(max_gain):
            scan, max_gain = 0, max(max_gain - tolerance, 0)
            while max_gains[scan] < max_gain:
                scan += 1
            self.keep_best(scan, max_gain)

    cdef bint has_reached_bound(self) noexcept nogil:
        """Score the batch, and return whether no other column could give a better split.

        The bound is the best gain when the rows are ordered by their own targets, since no subset
        of the rows gains more than that.
        """
        cdef double max_gains[MAX_SCANS]
        cdef const double* pairs = self.criterion.row_stats.amounts
        cdef Py_ssize_t i, n = self.criterion.n_rows
        self.score()
        if self.gain_bound < 0:
            for i in range(n):
                self.keys[i * MAX_SCANS] = (
                    <int64_t>ordered_bits(pairs[2 * i + 1] / pairs[2 * i]) ^ INT64_MIN
                )
            tl_small_node_gains(
                self.keys, pairs, n, 1, self.criterion.total, -1, self.gains, max_gains
            )
            self.gain_bound = max_gains[0]
        return 0 <= self.gain_bound <= self.scorer.best.gain + self.criterion.tolerance / 2

    cdef void order_categories(self, Py_ssize_t column, int64_t* keys) noexcept nogil:
        """Replace each category of a scan with a key that sorts by the category's mean target."""
        cdef Py_ssize_t position, n = self.criterion.n_rows
        cdef const double* pairs = self.criterion.row_stats.amounts
        cdef double score, mean = self.criterion.total[1] / self.criterion.total[0]
        cdef double* sums = self.category_sums
        cdef int64_t category
        self.criterion.set_min_category_size(self.rows.n_categories[column])
        for position in range(n):
            category = keys[position * MAX_SCANS]
            sums[PAIR * category] = sums[PAIR * category + 1] = 0
        for position in range(n):
            add_pair(sums + PAIR * keys[position * MAX_SCANS], pairs + PAIR * position)
        for position in range(n):
            category = keys[position * MAX_SCANS]
            score = sums[PAIR * category + 1] / max(sums[PAIR * category], DBL_MIN) - mean
            score = self.criterion.category_score(score, sums[PAIR * category], category)
            keys[position * MAX_SCANS] = <int64_t>score_key(score, category) ^ INT64_MIN

    cdef void keep_best(self, Py_ssize_t scan, double min_gain) noexcept nogil:
        """Keep a scan's lowest split that reaches `min_gain`, and mark the rows' sides."""
        cdef const int64_t* keys = self.keys + scan
        cdef const double* gains = self.gains + scan
        cdef int64_t key, last_left = INT64_MAX
        cdef Py_ssize_t position, best = 0
        for position in range(self.criterion.n_rows):
            key = keys[position * MAX_SCANS]
            key = key if gains[position * MAX_SCANS] >= min_gain else INT64_MAX
            best = position if key < last_left else best
            last_left = min(key, last_left)
        for position in range(self.criterion.n_rows):
            self.rows.goes_right[position] = keys[position * MAX_SCANS] > last_left
        cdef bint missing_goes_left = self.scans[scan].missing_goes_left
        if missing_goes_left and last_left < 0:
            # When the missing values are split off alone, they always go right.
            for position in range(self.criterion.n_rows):
                last_left = max(last_left, keys[position * MAX_SCANS])
            missing_goes_left = False
        self.scorer.best = Split(
            gains[best * MAX_SCANS], self.scans[scan].column, <uint32_t>last_left,
            missing_goes_left, 0, 0
        )
