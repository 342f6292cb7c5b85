cimport cython
from libc.stdint cimport uint32_t

from treelearn._train.hist.bin_stats cimport Stats, Scales
from treelearn._runtime.memory cimport Arena
from treelearn._runtime.thread_pool cimport ThreadPool


# These sums are on the scale of the loss's gradients and hessians, not on that of the integer
# stats.
cdef struct FloatSums:
    double gradient
    double hessian


# These arrays have an item for each of the rows whose stats are being computed.
cdef struct LoadedRows:
    Py_ssize_t n
    # This is NULL if all the rows are loaded, in their own order.
    const uint32_t* rows
    const float* gradients
    const float* hessians
    const double* weights
    const uint32_t* sizes


@cython.final
cdef class RowStats:
    cdef Arena arena
    cdef ThreadPool thread_pool
    cdef Py_ssize_t n_rows, n_planes
    # The weights and the integer sizes are NULL if every row has a weight of 1.
    cdef const double* weights
    cdef const uint32_t* sizes
    # A size of 1 is stored as this many integer units.
    cdef double size_scale
    cdef const float* gradients
    cdef const float* hessians
    cdef const float* probabilities
    cdef LoadedRows loaded
    # A sample is gathered into these arrays.
    cdef LoadedRows gathered
    cdef FloatSums* chunk_sums
    cdef Stats* chunk_totals
    # Each thread computes the stats of a sample's chunk here, and then scatters them.
    cdef Stats* chunk_stats

    # The remaining fields describe the current tree.
    cdef Scales scales
    # This array holds each in-bag row's stats, one plane after another.
    cdef Stats* stats
    cdef Stats total

    cdef void load(self, const float* gradients, const float* hessians) noexcept nogil
    cdef void load_sample(
        self, const float* gradients, const float* hessians, const float* probabilities,
        const uint32_t* rows, Py_ssize_t n
    ) noexcept nogil
    cdef void select_all(self, const float* gradients, const float* hessians) noexcept nogil
    cdef FloatSums measure(self) noexcept nogil
    cdef void measure_chunk(self, Py_ssize_t chunk) noexcept nogil
    cdef void gather(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil
    cdef void quantize_chunk(self, Py_ssize_t chunk, int thread) noexcept nogil
    cdef void set_scales(self, FloatSums magnitudes) noexcept nogil
    cdef void quantize(self) noexcept nogil
    cdef FloatSums sum_rows(self, Stats total, const uint32_t* rows, Py_ssize_t n) noexcept nogil
    cdef double find_dispersion(self) noexcept nogil
    cdef double sum_weights(self, const uint32_t* rows, Py_ssize_t n) noexcept nogil

    cdef inline double gain_unit(self) noexcept nogil:
        """Return the factor that converts a gain from integer stats to the gradients' own scale."""
        return self.scales.hessian_scale / self.scales.gradient_scale / self.scales.gradient_scale
