"""Each row's gradient, hessian and size as integer stats.

The scales are chosen for each tree, as the finest at which no sum can overflow. Among a million
rows, a typical row keeps 31 bits of gradient and 22 of hessian, so plain rounding loses nothing
that matters. Rows are processed in chunks of fixed length, so the scales do not depend on the
number of threads.

An exact search adds a second plane of stats, with each row's absolute gradient and a count of 1.
"""

cimport cython
from libc.math cimport ldexp
from libc.stdlib cimport llabs

from treelearn._train.hist.bin_stats cimport hessian_of, quantize_rows, minus, plus, sum_magnitudes
from treelearn._train.numerics cimport unit_scale

import numpy as np

cdef enum:
    CHUNK_ROWS = 8192
    MAX_SUM_BITS = 50
    MAX_SIZE_BITS = 31


cdef void measure_chunk(void* context, Py_ssize_t chunk, int thread) noexcept nogil:
    """Sum the absolute gradients and hessians of one chunk of rows."""
    cdef Py_ssize_t start = chunk * CHUNK_ROWS
    cdef Py_ssize_t n = min(<Py_ssize_t>CHUNK_ROWS, (<RowStats>context).n_rows - start)
    cdef const double* weights = (<RowStats>context).weights
    cdef FloatSums* sums = (<RowStats>context).chunk_sums + chunk
    if weights:
        weights += start
    sum_magnitudes((<RowStats>context).gradients + start, weights, n, &sums.gradient)
    sum_magnitudes((<RowStats>context).hessians + start, weights, n, &sums.hessian)


cdef void quantize_chunk(void* context, Py_ssize_t chunk, int thread) noexcept nogil:
    """Compute the stats of one chunk of rows, and their total."""
    cdef Py_ssize_t start = chunk * CHUNK_ROWS
    cdef const double* weights = (<RowStats>context).weights
    cdef const uint32_t* sizes = (<RowStats>context).sizes
    cdef Py_ssize_t row, n_rows = (<RowStats>context).n_rows
    cdef Py_ssize_t n = min(<Py_ssize_t>CHUNK_ROWS, n_rows - start)
    cdef Stats* stats = (<RowStats>context).stats + start
    if weights:
        weights, sizes = weights + start, sizes + start
    quantize_rows(
        (<RowStats>context).gradients + start, (<RowStats>context).hessians + start, weights, sizes,
        n, (<RowStats>context).scales, stats, (<RowStats>context).chunk_totals + chunk
    )
    if (<RowStats>context).n_planes > 1:
        for row in range(n):
            stats[n_rows + row] = Stats(llabs(stats[row].gradient), 1)


def choose_size_scale(double total, bint has_fractions):
    """Return how many integer units represent a size of 1, given the total size of all rows."""
    cdef double scale = max(16.0, ldexp(unit_scale(total), 24)) if has_fractions else 1
    return min(scale, ldexp(unit_scale(total), MAX_SIZE_BITS))


def round_sizes(sizes, double scale):
    """Convert the rows' sizes to integers.

    The running sum is rounded, so many light rows keep their total although each would round to 0.
    """
    return np.diff(np.rint(np.cumsum(sizes * scale)), prepend=0).astype(np.uint32)


@cython.final
cdef class RowStats:
    """The integer stats of every training row, which are computed again for each tree."""

    def __init__(self, table, weights, sizes, double size_cap, ThreadPool thread_pool, buffer=None):
        """Prepare the rows' sizes, and allocate the stats unless `buffer` is given to hold them.

        Sizes are capped at `size_cap`, because a row of that size satisfies every limit by itself.
        """
        cdef Arena arena = Arena()
        cdef Py_ssize_t n_rows = table.n_rows
        self.n_planes = 2 if table.raw is not None and table.raw.is_multivalued.any() else 1
        self.arena, self.thread_pool, self.n_rows, self.size_scale = arena, thread_pool, n_rows, 1
        total_size = int(n_rows)
        if weights is not None:
            sizes = np.ones(n_rows) if sizes is None else np.minimum(sizes, np.ceil(size_cap))
            self.size_scale = choose_size_scale(sizes.sum(), (sizes % 1).any())
            sizes = round_sizes(sizes, self.size_scale)
            self.weights = <const double*>arena.keep(weights)
            self.sizes = <const uint32_t*>arena.keep(sizes)
            total_size = int(sizes.sum(dtype=np.int64))
        self.scales.size_bits = total_size.bit_length()
        self.n_chunks = (n_rows + CHUNK_ROWS - 1) // CHUNK_ROWS
        self.chunk_sums = <FloatSums*>arena.empty(self.n_chunks, sizeof(FloatSums))
        self.chunk_totals = <Stats*>arena.empty(self.n_chunks, sizeof(Stats))
        if buffer is None:
            self.stats = <Stats*>arena.empty(self.n_planes * n_rows, sizeof(Stats))
        else:
            self.stats = <Stats*>arena.keep(buffer)

    cdef void load(self, const float* gradients, const float* hessians) noexcept nogil:
        """Choose the scales for a new tree, and compute every row's stats."""
        self.set_scales(self.measure(gradients, hessians))
        self.quantize()

    cdef FloatSums measure(self, const float* gradients, const float* hessians) noexcept nogil:
        """Remember the gradients and hessians, and return the weighted sums of their magnitudes."""
        cdef Py_ssize_t chunk
        # Starting above 0 keeps the scales finite when every derivative is zero.
        cdef FloatSums magnitudes = FloatSums(1e-100, 1e-100)
        self.gradients, self.hessians = gradients, hessians
        self.thread_pool.run(self.n_chunks, measure_chunk, <void*>self)
        for chunk in range(self.n_chunks):
            magnitudes.gradient += self.chunk_sums[chunk].gradient
            magnitudes.hessian += self.chunk_sums[chunk].hessian
        return magnitudes

    cdef void set_scales(self, FloatSums magnitudes) noexcept nogil:
        """Choose the largest powers of two at which sums of these magnitudes cannot overflow."""
        self.scales.gradient_scale = ldexp(unit_scale(magnitudes.gradient), MAX_SUM_BITS)
        self.scales.hessian_scale = ldexp(
            unit_scale(magnitudes.hessian), min(<int>MAX_SUM_BITS, 63 - self.scales.size_bits)
        )

    cdef void quantize(self) noexcept nogil:
        """Compute every row's stats, and their total, at the current scales."""
        cdef Py_ssize_t chunk
        self.thread_pool.run(self.n_chunks, quantize_chunk, <void*>self)
        self.total = Stats(0, 0)
        for chunk in range(self.n_chunks):
            self.total = plus(self.total, self.chunk_totals[chunk])

    cdef void leave_out(self, const uint32_t* rows, Py_ssize_t n) noexcept nogil:
        """Set the stats of the out-of-bag rows to zero, and remove them from the total."""
        cdef Py_ssize_t at, plane
        for at in range(n):
            self.total = minus(self.total, self.stats[rows[at]])
            for plane in range(self.n_planes):
                self.stats[plane * self.n_rows + rows[at]] = Stats(0, 0)

    cdef FloatSums sum_rows(self, Stats total, const uint32_t* rows, Py_ssize_t n) noexcept nogil:
        """Return the gradient and hessian sums of some rows, whose stats add up to `total`.

        Weighted rows are summed again in floating point, because the stats may have rounded the
        lightest of them to zero.
        """
        if not self.weights:
            return FloatSums(
                total.gradient / self.scales.gradient_scale,
                hessian_of(total, self.scales.size_bits) / self.scales.hessian_scale,
            )
        cdef FloatSums sums = FloatSums(0, 0)
        cdef Py_ssize_t at
        for at in range(n):
            sums.gradient += self.weights[rows[at]] * self.gradients[rows[at]]
            sums.hessian += self.weights[rows[at]] * self.hessians[rows[at]]
        return sums

    cdef double find_dispersion(self) noexcept nogil:
        """Return the mean gain of a random split, on the scale of the integer stats.

        It is the sum of the squared gradients over that of the hessians, both weighted.
        """
        cdef double weight, squares = 0, hessian = 1e-100
        cdef Py_ssize_t row
        for row in range(self.n_rows):
            weight = self.weights[row] if self.weights else 1
            squares += weight * self.gradients[row] * self.gradients[row]
            hessian += weight * self.hessians[row]
        return squares / hessian / self.gain_unit()

    cdef double sum_weights(self, const uint32_t* rows, Py_ssize_t n) noexcept nogil:
        cdef double weight = 0
        cdef Py_ssize_t at
        if not self.weights:
            return n
        for at in range(n):
            weight += self.weights[rows[at]]
        return weight
