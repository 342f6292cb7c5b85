"""Replace each column by the ranks of its values, merged into quantile bins on request.

Each column is one task. A thread reads the column as float64 into its `WorkingColumn`, ranks the
values by hashing or by sorting, merges the ranks into bins if there are too many, and stores them
in the arrays of a `Ranks`. The absent entries of a sparse column are treated as one extra cell that
carries all their weight.
"""

from libc.math cimport isnan, sqrt
from libc.stdint cimport UINT32_MAX, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t
from libc.string cimport memset

from treelearn._data.ranks.sentinels cimport mark_sentinels
from treelearn._data.ranks.sorting cimport (
    bit_length, ordered_bits, row_of, score_key, score_of, sort_by_value, sort_keys
)
from treelearn._data.views cimport (
    ColumnView,
    SparseView,
    entry_index,
    entry_value,
    read_column,
    view_columns,
    view_sparse,
)
from treelearn._runtime.memory cimport Arena
from treelearn._runtime.splitmix cimport scramble
from treelearn._runtime.thread_pool cimport ThreadPool

import numpy as np

from treelearn._data.table import SparseTable

# Up to this many distinct values, a hash table fits the cache and is faster than sorting.
cdef enum:
    MAX_HASHED = 8192

cdef enum:
    PREFETCH_DISTANCE = 16

cdef extern from "treelearn/_runtime/simd.h" nogil:
    void prefetch "TL_PREFETCH"(const void* address)


# One thread's scratch space, which holds the column that it is ranking.
cdef struct WorkingColumn:
    Py_ssize_t n_cells
    double* values
    double* weights  # Each cell has a weight. This is NULL if all are 1.
    uint32_t* ranks  # Each cell has a rank. That of a missing cell is `n_ranks`.
    Py_ssize_t n_ranks
    double* distinct  # These are the distinct values, in order.
    uint64_t* keys  # These are the sort keys. Binning reuses this buffer and the next.
    uint64_t* spare  # A sort needs this second buffer.
    uint32_t* slots  # This is the hash table of `rank_by_hashing`.


# The inputs and outputs that the tasks of `fill_ranks` have in common.
cdef struct Job:
    Py_ssize_t n_rows
    const ColumnView* views  # This is NULL for a sparse table, which `entries` describes.
    SparseView entries
    const int32_t* n_categories
    const double* weights
    double total_weight  # This is set only for a sparse table.
    Py_ssize_t max_bins
    bint refines_tails
    bint packs_columns  # If true, each column starts where the one before it really ends.
    WorkingColumn* scratch  # Each thread has one.
    # The rest point into the arrays of the same names in `Ranks`.
    uint8_t* codes
    int64_t* code_start
    uint8_t* code_width
    int32_t* n_ranks
    int32_t* common
    int64_t* value_start
    double* lowest
    double* highest


cdef void rank_categories(WorkingColumn* column, Py_ssize_t n_categories) noexcept nogil:
    cdef Py_ssize_t cell
    column.n_ranks = n_categories
    for cell in range(column.n_cells):
        column.ranks[cell] = (
            n_categories if isnan(column.values[cell]) else <int>column.values[cell]
        )


cdef bint rank_by_hashing(WorkingColumn* column) noexcept nogil:
    """Rank a column by sorting only its distinct values. Return False if there are too many.

    This ranks 200,000 rows of 100 distinct values 3.1 times as fast as `rank_by_sorting`.
    """
    cdef Py_ssize_t limit = min(<Py_ssize_t>MAX_HASHED, column.n_cells // 4)
    cdef uint64_t slot, mask = (<uint64_t>2 << bit_length(limit)) - 1
    # Distinct values are numbered from 1 as they appear. 0 marks an empty slot or a missing cell.
    cdef double* seen = column.distinct + limit
    cdef uint32_t number, n_seen = 0
    cdef Py_ssize_t cell
    cdef double value
    memset(column.slots, 0, (mask + 1) * sizeof(uint32_t))
    for cell in range(column.n_cells):
        value, number = column.values[cell], 0
        if not isnan(value):
            slot = scramble(ordered_bits(value)) & mask
            while column.slots[slot] and seen[column.slots[slot]] != value:
                slot = (slot + 1) & mask
            if not column.slots[slot]:
                if n_seen == limit:
                    return False
                column.keys[n_seen] = n_seen + 1
                n_seen += 1
                column.slots[slot], seen[n_seen] = n_seen, value
            number = column.slots[slot]
        column.ranks[cell] = number

    sort_by_value(seen, column.keys, column.spare, n_seen)
    cdef uint32_t* rank_of_number = column.slots
    rank_of_number[0] = column.n_ranks = n_seen
    for number in range(n_seen):
        rank_of_number[row_of(column.keys[number])] = number
        column.distinct[number] = seen[row_of(column.keys[number])] + 0.0
    for cell in range(column.n_cells):
        column.ranks[cell] = rank_of_number[column.ranks[cell]]
    return True


cdef void rank_by_sorting(WorkingColumn* column) noexcept nogil:
    """Rank a column by sorting all its cells that are not missing."""
    cdef Py_ssize_t cell, at, n_known = 0, rank = -1
    cdef const double* values = column.values
    cdef uint64_t* keys = column.keys
    cdef double value, last = 0
    cdef bint fits_float32 = True
    for cell in range(column.n_cells):
        value = values[cell]
        keys[n_known] = score_key(value, cell)
        n_known += not isnan(value)
        fits_float32 &= isnan(value) | (<float>value == value)
    # A key can hold a float32 whole, which saves reading the values again out of order. This ranks
    # 200,000 normal float32 values 1.4 times as fast as the route for float64.
    if fits_float32:
        keys = sort_keys(keys, column.spare, n_known, 0, UINT32_MAX)
    else:
        sort_by_value(values, keys, column.spare, n_known)
    for at in range(n_known):
        prefetch(column.ranks + row_of(keys[min(at + PREFETCH_DISTANCE, n_known - 1)]))
        cell = row_of(keys[at])
        value = score_of(keys[at]) if fits_float32 else values[cell]
        rank += (at == 0) | (value != last)
        column.distinct[rank], column.ranks[cell], last = value + 0.0, rank, value
    column.n_ranks = rank + 1
    if n_known < column.n_cells:
        for cell in range(column.n_cells):
            if isnan(values[cell]):
                column.ranks[cell] = column.n_ranks


cdef Py_ssize_t count_forced_bins(
    const double* weights, Py_ssize_t n_values, double heavy, double* light_weight
) noexcept nogil:
    """Return how many bins it takes to give each value of weight `heavy` or more its own.

    The total weight of the other values is written to `light_weight`.
    """
    cdef Py_ssize_t rank, n_bins = 0
    light_weight[0] = 0
    for rank in range(n_values):
        n_bins += rank == 0 or weights[rank] >= heavy or weights[rank - 1] >= heavy
        if weights[rank] < heavy:
            light_weight[0] += weights[rank]
    return n_bins


cdef Py_ssize_t choose_bins(
    const double* values, double* weights, Py_ssize_t n_values, Py_ssize_t max_bins,
    uint32_t* bin_of
) noexcept nogil:
    """Write the bin of each distinct value into `bin_of`, and return the number of bins.

    A value that is heavy enough to fill a bin gets its own, and so does a sentinel. The other
    values are divided among the remaining bins by weight, as evenly as possible.
    """
    cdef Py_ssize_t rank, n_free, last = 0
    cdef double heavy = 0, light_left, filled = 0
    for rank in range(n_values):
        heavy += weights[rank]
    heavy /= max_bins
    mark_sentinels(values, weights, n_values, max_bins, heavy)
    while True:
        n_free = max_bins - count_forced_bins(weights, n_values, heavy, &light_left)
        if n_free >= 0:
            break
        heavy *= 2
    for rank in range(n_values):
        if rank and (weights[rank] >= heavy or weights[rank - 1] >= heavy):
            last += 1
        elif rank and n_free and (
            (filled + weights[rank] / 2) * (n_free + 1) > light_left or n_values - rank <= n_free
        ):
            last, n_free = last + 1, n_free - 1
            light_left, filled = light_left - filled, 0
        if weights[rank] < heavy:
            filled += weights[rank]
        bin_of[rank] = last
    return last + 1


cdef void stretch_tails(double* weights, Py_ssize_t n_values) noexcept nogil:
    """Raise the weights of extreme values, so that the bins become finer toward either end.

    The weight at quantile q is divided by sqrt(q (1 - q)), which is how the noise of a sum over the
    rows up to q varies.
    """
    cdef double weight, total = 0, before = 0
    cdef Py_ssize_t rank
    for rank in range(n_values):
        total += weights[rank]
    for rank in range(n_values):
        weight = weights[rank]
        weights[rank] /= sqrt((before + weight / 2) * (total - before - weight / 2))
        before += weight


cdef void merge_into_bins(
    WorkingColumn* column, const Job* job, double* lowest, double* highest
) noexcept nogil:
    """Replace the column's ranks by bins, and record the range of values in each bin."""
    cdef double* weights = <double*>column.keys
    cdef uint32_t* bin_of = <uint32_t*>column.spare
    cdef Py_ssize_t cell, rank, n_values = column.n_ranks
    memset(weights, 0, (n_values + 1) * sizeof(double))
    for cell in range(column.n_cells):
        weights[column.ranks[cell]] += column.weights[cell] if column.weights else 1
    if job.refines_tails:
        stretch_tails(weights, n_values)
    column.n_ranks = choose_bins(column.distinct, weights, n_values, job.max_bins, bin_of)
    bin_of[n_values] = column.n_ranks
    for rank in range(n_values):
        if rank == 0 or bin_of[rank] != bin_of[rank - 1]:
            lowest[bin_of[rank]] = column.distinct[rank]
        highest[bin_of[rank]] = column.distinct[rank]
    for cell in range(column.n_cells):
        column.ranks[cell] = bin_of[column.ranks[cell]]


cdef int32_t find_majority(const uint32_t* ranks, Py_ssize_t n_cells) noexcept nogil:
    """Return the rank that more than half of a sample of the cells have, or -1.

    This is Boyer and Moore's majority vote. A sample is enough, since the answer affects only
    speed.
    """
    cdef Py_ssize_t sample, lead = 0, step = 1 + n_cells // 512, n_samples = n_cells // step
    cdef uint32_t candidate = 0
    for sample in range(n_samples):
        if lead == 0:
            candidate = ranks[sample * step]
        lead += 1 if ranks[sample * step] == candidate else -1
    lead = 0
    for sample in range(n_samples):
        lead += ranks[sample * step] == candidate
    return <int32_t>candidate if 2 * lead > n_samples else -1


cdef void read_sparse_column(
    const Job* job, Py_ssize_t index, WorkingColumn* column
) noexcept nogil:
    """Read a column's stored entries, followed by one cell for the absent ones, if any."""
    cdef Py_ssize_t cell, start = job.entries.indptr[index]
    cdef Py_ssize_t n_stored = job.entries.indptr[index + 1] - start
    cdef double absent_weight = job.total_weight
    for cell in range(n_stored):
        column.values[cell] = entry_value(&job.entries, start + cell)
        column.weights[cell] = (
            job.weights[entry_index(&job.entries, start + cell)] if job.weights else 1
        )
        absent_weight -= column.weights[cell]
    column.values[n_stored], column.weights[n_stored] = job.entries.fill[index], absent_weight
    column.n_cells = n_stored + (n_stored < job.n_rows)


cdef void store_codes(
    const uint32_t* ranks, Py_ssize_t count, int width, uint8_t* codes
) noexcept nogil:
    """Write the ranks into `codes` as integers of `width` bytes."""
    cdef Py_ssize_t cell
    if width == 1:
        for cell in range(count):
            codes[cell] = ranks[cell]
    elif width == 2:
        for cell in range(count):
            (<uint16_t*>codes)[cell] = ranks[cell]
    else:
        for cell in range(count):
            (<uint32_t*>codes)[cell] = ranks[cell]


cdef void rank_cells(const Job* job, Py_ssize_t index, WorkingColumn* column) noexcept nogil:
    """Rank the column that has been read, and record the range of values of each rank."""
    if job.n_categories[index] >= 0:
        rank_categories(column, job.n_categories[index])
        return
    if not rank_by_hashing(column):
        rank_by_sorting(column)
    cdef double* lowest = job.lowest + job.value_start[index]
    cdef double* highest = job.highest + job.value_start[index]
    cdef Py_ssize_t rank
    if column.n_ranks > job.max_bins:
        merge_into_bins(column, job, lowest, highest)
    else:
        for rank in range(column.n_ranks):
            lowest[rank] = highest[rank] = column.distinct[rank]


cdef void rank_column(void* context, Py_ssize_t index, int thread) noexcept nogil:
    """Read, rank and store one column. This is the task that the thread pool runs."""
    cdef Job* job = <Job*>context
    cdef WorkingColumn column = job.scratch[thread]
    cdef Py_ssize_t n_stored = job.n_rows
    if job.views:
        column.n_cells, column.weights = job.n_rows, <double*>job.weights
        read_column(&job.views[index], 0, job.n_rows, column.values)
        rank_cells(job, index, &column)
        job.common[index] = find_majority(column.ranks, job.n_rows)
        job.code_width[index] = 1 if column.n_ranks < 256 else 2 if column.n_ranks < 65536 else 4
    else:
        read_sparse_column(job, index, &column)
        rank_cells(job, index, &column)
        n_stored = job.entries.indptr[index + 1] - job.entries.indptr[index]
        job.common[index] = <int32_t>column.ranks[n_stored] if n_stored < job.n_rows else -1
        job.code_width[index] = 4
    job.n_ranks[index] = column.n_ranks
    store_codes(column.ranks, n_stored, job.code_width[index], job.codes + job.code_start[index])
    if job.packs_columns:
        job.code_start[index + 1] = (
            job.code_start[index] + (n_stored * job.code_width[index] + 3) // 4 * 4
        )
        job.value_start[index + 1] = min(
            job.value_start[index + 1], job.value_start[index] + max(column.n_ranks, 2)
        )


cdef WorkingColumn allocate_column(Py_ssize_t n_cells, bint is_sparse, Arena arena) except *:
    cdef WorkingColumn column
    column.n_cells = column.n_ranks = 0
    column.values = <double*>arena.empty(n_cells, sizeof(double))
    column.weights = <double*>arena.empty(n_cells, sizeof(double)) if is_sparse else NULL
    column.ranks = <uint32_t*>arena.empty(n_cells, sizeof(uint32_t))
    column.distinct = <double*>arena.empty(n_cells, sizeof(double))
    column.keys = <uint64_t*>arena.empty(n_cells, sizeof(uint64_t))
    column.spare = <uint64_t*>arena.empty(n_cells, sizeof(uint64_t))
    column.slots = <uint32_t*>arena.empty(min(n_cells, 4 * MAX_HASHED) + 2, sizeof(uint32_t))
    return column


def fill_ranks(
    ranks, table, weights, Py_ssize_t max_bins, bint refines_tails, ThreadPool thread_pool
):
    """Write the ranks of a dense or CSC table into the arrays of `ranks`."""
    cdef Arena arena = Arena()
    cdef Job job
    cdef Py_ssize_t thread, longest = table.n_rows
    is_sparse = isinstance(table, SparseTable)
    if is_sparse:
        job.views, job.entries = NULL, view_sparse(table.matrix, table.fill, arena)
        job.total_weight = table.n_rows if weights is None else weights.sum()
        longest = np.diff(table.matrix.indptr).max()
    else:
        job.views = view_columns(table, np.arange(table.n_columns, dtype=np.int32), arena)
    job.n_rows, job.max_bins, job.refines_tails = table.n_rows, max_bins, refines_tails
    # Exact ranks leave most of their room unused, but the system clears a whole huge page at the
    # first write to it. One thread takes the columns in order, so it can close the gaps.
    job.packs_columns = thread_pool.size == 1 and ranks.highest is ranks.lowest and not is_sparse
    job.weights = <const double*>arena.keep(weights)
    job.n_categories = <const int32_t*>arena.keep(ranks.n_categories)
    job.codes = <uint8_t*>arena.keep(ranks.codes)
    job.code_start = <int64_t*>arena.keep(ranks.code_start)
    job.code_width = <uint8_t*>arena.keep(ranks.code_width)
    job.n_ranks = <int32_t*>arena.keep(ranks.n_ranks)
    job.common = <int32_t*>arena.keep(ranks.common)
    job.value_start = <int64_t*>arena.keep(ranks.value_start)
    job.lowest = <double*>arena.keep(ranks.lowest)
    job.highest = <double*>arena.keep(ranks.highest)
    job.scratch = <WorkingColumn*>arena.empty(thread_pool.size, sizeof(WorkingColumn))
    for thread in range(thread_pool.size):
        job.scratch[thread] = allocate_column(longest + 1, is_sparse, arena)
    thread_pool.run_interruptibly(
        table.n_columns, rank_column, &job, table.n_cells // table.n_columns
    )
