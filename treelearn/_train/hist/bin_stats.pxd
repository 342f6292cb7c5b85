from libc.stdint cimport int64_t, uint32_t, uint64_t


cdef extern from "treelearn/_train/hist/bin_stats.h" nogil:
    const double NOISE "TL_NOISE"

    ctypedef struct Cell "TlCell":
        int64_t gradient
        uint64_t mass

    ctypedef struct Scales "TlScales":
        double gradient_scale
        double hessian_scale
        int size_bits

    ctypedef struct SplitParams "TlSplitParams":
        double l1
        double l2
        int64_t min_hessian
        int64_t min_size
        int size_bits
        double unsplit
        bint is_plain
        int direction
        double lowest
        double highest
        double offset
        double cross

    void sum_magnitudes "tl_sum_magnitudes"(
        const float* values, const double* weights, Py_ssize_t n, double* total
    )
    void make_cells "tl_make_cells"(
        const float* gradients, const float* hessians, const double* weights,
        const uint32_t* sizes, Py_ssize_t n, Scales scales, Cell* cells, Cell* total
    )
    void accumulate "tl_accumulate"(Cell* cells, Cell* parent, Py_ssize_t n)
    double best_value "tl_best_value"(double gradient, double curvature, const SplitParams* rules)
    double score_at "tl_score_at"(double value, double gradient, double curvature, double l1)
    void add_gains "tl_add_gains"(
        const Cell* cuts, Py_ssize_t n, Cell extra, Cell total, const SplitParams* rules,
        double* gains, double* highest
    )
    void score_cuts "tl_score_cuts"(
        const Cell* cuts, Py_ssize_t n, Cell extra, Cell total, const SplitParams* rules,
        double* ratings, double* highest
    )


cdef inline Cell plus(Cell first, Cell second) noexcept nogil:
    return Cell(first.gradient + second.gradient, first.mass + second.mass)


cdef inline Cell minus(Cell first, Cell second) noexcept nogil:
    return Cell(first.gradient - second.gradient, first.mass - second.mass)


cdef inline int64_t hessian_of(Cell cell, int size_bits) noexcept nogil:
    return cell.mass >> size_bits


cdef inline int64_t size_of(Cell cell, int size_bits) noexcept nogil:
    return cell.mass & ((<uint64_t>1 << size_bits) - 1)


cdef inline bint is_equal(Cell first, Cell second) noexcept nogil:
    return first.mass == second.mass and first.gradient == second.gradient


cdef inline double curvature_of(Cell cell, const SplitParams* rules) noexcept nogil:
    return hessian_of(cell, rules.size_bits) + rules.l2


cdef inline double value_of(Cell cell, const SplitParams* rules) noexcept nogil:
    return best_value(cell.gradient + rules.offset, curvature_of(cell, rules), rules)


cdef inline double gain_of(double rating, const SplitParams* rules) noexcept nogil:
    return rating - rules.unsplit if rules.is_plain else rating
