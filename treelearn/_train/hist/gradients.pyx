"""Each row's derivatives as a cell of integers.

The scale is the finest at which no sum can overflow. It leaves a typical row of a million 31 bits
of gradient and 22 of hessian, so plain rounding loses nothing that matters.

An exact search has a second plane of cells, with the gradient's magnitude and a mass of 1.
"""

cimport cython
from libc.math cimport ldexp
from libc.stdlib cimport llabs

from treelearn._train.hist.bin_stats cimport hessian_of, make_cells, minus, plus, sum_magnitudes
from treelearn._train.numerics cimport unit_scale

import numpy as np

cdef enum:
    CHUNK_ROWS = 8192
    MAX_SUM_BITS = 50
    MAX_SIZE_BITS = 31


cdef void measure_chunk(void* context, Py_ssize_t chunk, int thread) noexcept nogil:
    cdef Py_ssize_t start = chunk * CHUNK_ROWS
    cdef Py_ssize_t n = min(<Py_ssize_t>CHUNK_ROWS, (<RowCells>context).n_rows - start)
    cdef const double* weights = (<RowCells>context).weights
    cdef Sums* sums = (<RowCells>context).chunk_sums + chunk
    if weights:
        weights += start
    sum_magnitudes((<RowCells>context).gradients + start, weights, n, &sums.gradient)
    sum_magnitudes((<RowCells>context).hessians + start, weights, n, &sums.hessian)


cdef void fill_chunk(void* context, Py_ssize_t chunk, int thread) noexcept nogil:
    cdef Py_ssize_t start = chunk * CHUNK_ROWS
    cdef const double* weights = (<RowCells>context).weights
    cdef const uint32_t* sizes = (<RowCells>context).sizes
    cdef Py_ssize_t row, n_rows = (<RowCells>context).n_rows
    cdef Py_ssize_t n = min(<Py_ssize_t>CHUNK_ROWS, n_rows - start)
    cdef Cell* cells = (<RowCells>context).cells + start
    if weights:
        weights, sizes = weights + start, sizes + start
    make_cells(
        (<RowCells>context).gradients + start, (<RowCells>context).hessians + start, weights, sizes,
        n, (<RowCells>context).scales, cells, (<RowCells>context).chunk_totals + chunk
    )
    if (<RowCells>context).n_planes > 1:
        for row in range(n):
            cells[n_rows + row] = Cell(llabs(cells[row].gradient), 1)


def choose_size_scale(double total, bint has_fractions):
    """The integers in a unit of size."""
    cdef double scale = max(16.0, ldexp(unit_scale(total), 24)) if has_fractions else 1
    return min(scale, ldexp(unit_scale(total), MAX_SIZE_BITS))


def round_sizes(sizes, double scale):
    # Rounding the running sum gives many light rows their due, where each would round to 0.
    return np.diff(np.rint(np.cumsum(sizes * scale)), prepend=0).astype(np.uint32)


@cython.final
cdef class RowCells:
    def __init__(self, table, weights, sizes, double enough, ThreadPool thread_pool, room=None):
        """A row's size past `enough` decides nothing. The cells are kept in `room`, if given."""
        cdef Arena arena = Arena()
        cdef Py_ssize_t n_rows = table.n_rows
        self.n_planes = 2 if table.raw is not None and table.raw.is_mixed.any() else 1
        self.arena, self.thread_pool, self.n_rows, self.size_scale = arena, thread_pool, n_rows, 1
        total_size = int(n_rows)
        if weights is not None:
            sizes = np.ones(n_rows) if sizes is None else np.minimum(sizes, np.ceil(enough))
            self.size_scale = choose_size_scale(sizes.sum(), (sizes % 1).any())
            sizes = round_sizes(sizes, self.size_scale)
            self.weights = <const double*>arena.keep(weights)
            self.sizes = <const uint32_t*>arena.keep(sizes)
            total_size = int(sizes.sum(dtype=np.int64))
        self.scales.size_bits = total_size.bit_length()
        self.n_chunks = (n_rows + CHUNK_ROWS - 1) // CHUNK_ROWS
        self.chunk_sums = <Sums*>arena.empty(self.n_chunks, sizeof(Sums))
        self.chunk_totals = <Cell*>arena.empty(self.n_chunks, sizeof(Cell))
        if room is None:
            self.cells = <Cell*>arena.empty(self.n_planes * n_rows, sizeof(Cell))
        else:
            self.cells = <Cell*>arena.keep(room)

    cdef void fill(self, const float* gradients, const float* hessians) noexcept nogil:
        self.set_scales(self.measure(gradients, hessians))
        self.make()

    cdef Sums measure(self, const float* gradients, const float* hessians) noexcept nogil:
        cdef Py_ssize_t chunk
        # The floor keeps the scales finite when every derivative is zero.
        cdef Sums magnitudes = Sums(1e-100, 1e-100)
        self.gradients, self.hessians = gradients, hessians
        self.thread_pool.run(self.n_chunks, measure_chunk, <void*>self)
        for chunk in range(self.n_chunks):
            magnitudes.gradient += self.chunk_sums[chunk].gradient
            magnitudes.hessian += self.chunk_sums[chunk].hessian
        return magnitudes

    cdef void set_scales(self, Sums magnitudes) noexcept nogil:
        self.scales.gradient_scale = ldexp(unit_scale(magnitudes.gradient), MAX_SUM_BITS)
        self.scales.hessian_scale = ldexp(
            unit_scale(magnitudes.hessian), min(<int>MAX_SUM_BITS, 63 - self.scales.size_bits)
        )

    cdef void make(self) noexcept nogil:
        cdef Py_ssize_t chunk
        self.thread_pool.run(self.n_chunks, fill_chunk, <void*>self)
        self.total = Cell(0, 0)
        for chunk in range(self.n_chunks):
            self.total = plus(self.total, self.chunk_totals[chunk])

    cdef void leave_out(self, const uint32_t* rows, Py_ssize_t n) noexcept nogil:
        cdef Py_ssize_t at, plane
        for at in range(n):
            self.total = minus(self.total, self.cells[rows[at]])
            for plane in range(self.n_planes):
                self.cells[plane * self.n_rows + rows[at]] = Cell(0, 0)

    cdef Sums sum_rows(self, Cell total, const uint32_t* rows, Py_ssize_t n) noexcept nogil:
        """The true sums of some rows. With weights, their cell may have lost the lightest."""
        if not self.weights:
            return Sums(
                total.gradient / self.scales.gradient_scale,
                hessian_of(total, self.scales.size_bits) / self.scales.hessian_scale,
            )
        cdef Sums sums = Sums(0, 0)
        cdef Py_ssize_t at
        for at in range(n):
            sums.gradient += self.weights[rows[at]] * self.gradients[rows[at]]
            sums.hessian += self.weights[rows[at]] * self.hessians[rows[at]]
        return sums

    cdef double weigh_rows(self, const uint32_t* rows, Py_ssize_t n) noexcept nogil:
        cdef double weight = 0
        cdef Py_ssize_t at
        if not self.weights:
            return n
        for at in range(n):
            weight += self.weights[rows[at]]
        return weight
