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

from treelearn._train.hist.bin_stats cimport hessian_of, quantize_rows, plus, sum_magnitudes
from treelearn._train.numerics cimport unit_scale

import numpy as np

cdef enum:
    CHUNK_ROWS = 4096
    MAX_SUM_BITS = 50
    MAX_SIZE_BITS = 31


cdef inline Py_ssize_t count_chunks(Py_ssize_t n_rows) noexcept nogil:
    return (n_rows + CHUNK_ROWS - 1) // CHUNK_ROWS


cdef void measure_chunk(void* context, Py_ssize_t chunk, int thread) noexcept nogil:
    (<RowStats>context).measure_chunk(chunk)


cdef void quantize_chunk(void* context, Py_ssize_t chunk, int thread) noexcept nogil:
    (<RowStats>context).quantize_chunk(chunk, thread)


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
        self.chunk_sums = <FloatSums*>arena.empty(count_chunks(n_rows), sizeof(FloatSums))
        self.chunk_totals = <Stats*>arena.empty(count_chunks(n_rows), sizeof(Stats))
        self.chunk_stats = <Stats*>arena.empty(thread_pool.size * CHUNK_ROWS, sizeof(Stats))
        # These arrays take no memory until a sample is written to them.
        self.gathered.gradients = <float*>arena.empty(n_rows, sizeof(float))
        self.gathered.hessians = <float*>arena.empty(n_rows, sizeof(float))
        if weights is not None:
            self.gathered.weights = <double*>arena.empty(n_rows, sizeof(double))
            self.gathered.sizes = <uint32_t*>arena.empty(n_rows, sizeof(uint32_t))
        if buffer is None:
            self.stats = <Stats*>arena.empty(self.n_planes * n_rows, sizeof(Stats))
        else:
            self.stats = <Stats*>arena.keep(buffer)

    cdef void load(self, const float* gradients, const float* hessians) noexcept nogil:
        """Choose the scales for a new tree, and compute every row's stats."""
        self.select_all(gradients, hessians)
        self.set_scales(self.measure())
        self.quantize()

    cdef void load_sample(
        self, const float* gradients, const float* hessians, const float* probabilities,
        const uint32_t* rows, Py_ssize_t n
    ) noexcept nogil:
        """Do the work of `load` for some rows only. The other rows' stats are left undefined.

        The derivatives are divided by the rows' `probabilities`, unless those are NULL.
        """
        self.gradients, self.hessians, self.probabilities = gradients, hessians, probabilities
        self.loaded = self.gathered
        self.loaded.rows, self.loaded.n = rows, n
        self.set_scales(self.measure())
        self.quantize()

    cdef void select_all(self, const float* gradients, const float* hessians) noexcept nogil:
        """Make `measure` and `quantize` read these derivatives of all the rows."""
        self.gradients, self.hessians, self.probabilities = gradients, hessians, NULL
        self.loaded = LoadedRows(self.n_rows, NULL, gradients, hessians, self.weights, self.sizes)

    cdef FloatSums measure(self) noexcept nogil:
        """Return the weighted sums of the magnitudes of the gradients and of the hessians."""
        cdef Py_ssize_t chunk, n_chunks = count_chunks(self.loaded.n)
        # Starting above 0 keeps the scales finite when every derivative is zero.
        cdef FloatSums magnitudes = FloatSums(1e-100, 1e-100)
        self.thread_pool.run(n_chunks, measure_chunk, <void*>self)
        for chunk in range(n_chunks):
            magnitudes.gradient += self.chunk_sums[chunk].gradient
            magnitudes.hessian += self.chunk_sums[chunk].hessian
        return magnitudes

    cdef void measure_chunk(self, Py_ssize_t chunk) noexcept nogil:
        cdef Py_ssize_t start = chunk * CHUNK_ROWS
        cdef Py_ssize_t n = min(<Py_ssize_t>CHUNK_ROWS, self.loaded.n - start)
        cdef const double* weights = self.loaded.weights + start if self.loaded.weights else NULL
        if self.loaded.rows:
            self.gather(start, start + n)
        sum_magnitudes(self.loaded.gradients + start, weights, n, &self.chunk_sums[chunk].gradient)
        sum_magnitudes(self.loaded.hessians + start, weights, n, &self.chunk_sums[chunk].hessian)

    cdef void gather(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        """Copy the derivatives, weights and sizes of a range of the sample's rows."""
        cdef const uint32_t* rows = self.loaded.rows
        cdef float* gradients = <float*>self.gathered.gradients
        cdef float* hessians = <float*>self.gathered.hessians
        cdef Py_ssize_t at
        cdef float probability
        for at in range(start, stop):
            probability = self.probabilities[rows[at]] if self.probabilities else 1
            gradients[at] = self.gradients[rows[at]] / probability
            hessians[at] = self.hessians[rows[at]] / probability
        for at in range(start, stop if self.weights else start):
            (<double*>self.gathered.weights)[at] = self.weights[rows[at]]
            (<uint32_t*>self.gathered.sizes)[at] = self.sizes[rows[at]]

    cdef void set_scales(self, FloatSums magnitudes) noexcept nogil:
        """Choose the largest powers of two at which sums of these magnitudes cannot overflow."""
        self.scales.gradient_scale = ldexp(unit_scale(magnitudes.gradient), MAX_SUM_BITS)
        self.scales.hessian_scale = ldexp(
            unit_scale(magnitudes.hessian), min(<int>MAX_SUM_BITS, 63 - self.scales.size_bits)
        )

    cdef void quantize(self) noexcept nogil:
        """Compute the rows' stats, and their total, at the current scales."""
        cdef Py_ssize_t chunk, n_chunks = count_chunks(self.loaded.n)
        self.thread_pool.run(n_chunks, quantize_chunk, <void*>self)
        self.total = Stats(0, 0)
        for chunk in range(n_chunks):
            self.total = plus(self.total, self.chunk_totals[chunk])

    cdef void quantize_chunk(self, Py_ssize_t chunk, int thread) noexcept nogil:
        cdef LoadedRows loaded = self.loaded
        cdef Py_ssize_t at, row, start = chunk * CHUNK_ROWS
        cdef Py_ssize_t n = min(<Py_ssize_t>CHUNK_ROWS, loaded.n - start)
        cdef Stats* by_row = self.stats
        cdef Stats* stats = by_row + start
        if loaded.rows:
            stats = self.chunk_stats + thread * CHUNK_ROWS
        if loaded.weights:
            loaded.weights, loaded.sizes = loaded.weights + start, loaded.sizes + start
        quantize_rows(
            loaded.gradients + start, loaded.hessians + start, loaded.weights, loaded.sizes, n,
            self.scales, stats, self.chunk_totals + chunk
        )
        for at in range(n if loaded.rows else 0):
            by_row[loaded.rows[start + at]] = stats[at]
        for at in range(n if self.n_planes > 1 else 0):
            row = loaded.rows[start + at] if loaded.rows else start + at
            by_row[self.n_rows + row] = Stats(llabs(stats[at].gradient), 1)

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
        cdef double weight
        for at in range(n):
            weight = self.weights[rows[at]]
            if self.probabilities:
                weight /= self.probabilities[rows[at]]
            sums.gradient += weight * self.gradients[rows[at]]
            sums.hessian += weight * self.hessians[rows[at]]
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
