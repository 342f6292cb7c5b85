from libc.stdint cimport int64_t, uint32_t, uint64_t


cdef extern from "treelearn/_grow/hist/cells.h" nogil:
    ctypedef struct Cell "TlCell":
        int64_t gradient
        uint64_t mass

    ctypedef struct Scales "TlScales":
        double gradient_scale
        double hessian_scale
        int size_bits

    ctypedef struct Rules "TlRules":
        double l1
        double l2
        int64_t min_hessian
        int64_t min_size
        int size_bits

    void sum_magnitudes "tl_sum_magnitudes"(
        const float* values, const double* weights, Py_ssize_t n, double* total
    )
    void make_cells "tl_make_cells"(
        const float* gradients, const float* hessians, const double* weights,
        const uint32_t* sizes, Py_ssize_t n, Scales scales, Cell* cells, Cell* total
    )
    void accumulate "tl_accumulate"(Cell* cells, Cell* parent, Py_ssize_t n)
    double shrunk_square "tl_shrunk_square"(int64_t gradient, double l1)
    void score_cuts "tl_score_cuts"(
        const Cell* cuts, Py_ssize_t n, Cell extra, Cell total, const Rules* rules,
        double* scores, double* highest
    )


cdef inline Cell plus(Cell first, Cell second) noexcept nogil:
    return Cell(first.gradient + second.gradient, first.mass + second.mass)


cdef inline Cell minus(Cell first, Cell second) noexcept nogil:
    return Cell(first.gradient - second.gradient, first.mass - second.mass)


cdef inline int64_t hessian_of(Cell cell, int size_bits) noexcept nogil:
    return cell.mass >> size_bits


cdef inline int64_t size_of(Cell cell, int size_bits) noexcept nogil:
    return cell.mass & ((<uint64_t>1 << size_bits) - 1)
