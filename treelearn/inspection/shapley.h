/* The arithmetic of SHAP values on one edge of a tree. shapley.pyx explains the method.
 *
 * Each function handles a tile of rows at every quadrature point. Arrays are ordered by output (if
 * they have several), then by point, then by row, so that the loop over rows is vectorised. */
#ifndef TL_SHAPLEY_H
#define TL_SHAPLEY_H

#include "treelearn/_runtime/simd.h"

#define TL_TILE_ROWS 32
/* This replaces a factor of 0, so that it can be divided out. Its square is a normal number. */
#define TL_MIN_FACTOR 1e-150

TL_INLINE double tl_at_least(double value, double least) { return value > least ? value : least; }

/* The state at the lower end of an edge, whose feature is the one that its upper node tests. */
typedef struct {
    /* These are z and o: the fractions that pass the feature's tests if its value is unknown, and
     * for each row if it is known. */
    double unknown, known[TL_TILE_ROWS];
    double *products; /* These are the products of f over the path's features. */
    double *slopes;   /* These are the changes in (o - z) / f, times the point's weight. */
    double *sums;     /* These add up value times product over the leaves below. */
    /* Only interactions use the next two. */
    double *ratios; /* These are (o - z) / f. */
    double *terms;  /* These add up sum times slope over the edges to the lower node's children. */
} TlEdge;

/* Compute an edge's products and slopes. `earlier` is the last edge above it with the same feature,
 * whose factor this edge's replaces. `points` has the quadrature points and then their weights. */
TL_INLINE void tl_go_down_body(const TlEdge *above, const TlEdge *earlier, TlEdge *edge,
                               const double *points, ptrdiff_t n_points) {
    const double *restrict from = above->products;
    const double *restrict old_known = earlier->known, *restrict known = edge->known;
    double *restrict products = edge->products, *restrict slopes = edge->slopes;
    const double old_unknown = earlier->unknown, unknown = edge->unknown;
    for (ptrdiff_t q = 0; q < n_points; q++) {
        const double t = points[q], weight = points[n_points + q];
        TL_VECTOR_LOOP
        for (int row = 0; row < TL_TILE_ROWS; row++) {
            double old_rise = old_known[row] - old_unknown, rise = known[row] - unknown;
            double old = tl_at_least(old_unknown + t * old_rise, TL_MIN_FACTOR);
            double factor = tl_at_least(unknown + t * rise, TL_MIN_FACTOR);
            double inverse = 1 / (old * factor);
            products[q * TL_TILE_ROWS + row] =
                from[q * TL_TILE_ROWS + row] * (factor * factor * inverse);
            slopes[q * TL_TILE_ROWS + row] = weight * inverse * (rise * old - old_rise * factor);
        }
    }
}
TL_KERNEL(tl_go_down,
          (const TlEdge *above, const TlEdge *earlier, TlEdge *edge, const double *points,
           ptrdiff_t n_points),
          (above, earlier, edge, points, n_points))

/* Add the edge's contribution to its feature's SHAP values, and add its sums to the edge above.
 * The sums of an edge that ends in a leaf are `leaf_values` times its products. If `shap_values` is
 * NULL, the contribution goes to the terms of the edge above, where the points stay apart. */
TL_INLINE void tl_go_up_body(TlEdge *above, const TlEdge *edge, const double *leaf_values,
                             ptrdiff_t n_values, ptrdiff_t n_points, double *shap_values) {
    const ptrdiff_t size = n_points * TL_TILE_ROWS;
    const double *restrict slopes = edge->slopes;
    for (ptrdiff_t k = 0; k < n_values; k++) {
        const double value = leaf_values ? leaf_values[k] : 1;
        const double *restrict sums = leaf_values ? edge->products : edge->sums + k * size;
        double *restrict totals = above->sums + k * size;
        for (ptrdiff_t at = 0; value != 0 && at < size; at += TL_TILE_ROWS) {
            double *restrict to =
                shap_values ? shap_values + k * TL_TILE_ROWS : above->terms + k * size + at;
            TL_VECTOR_LOOP
            for (int row = 0; row < TL_TILE_ROWS; row++) {
                double sum = value * sums[at + row];
                totals[at + row] += sum;
                to[row] += sum * slopes[at + row];
            }
        }
    }
}
TL_KERNEL(tl_go_up,
          (TlEdge *above, const TlEdge *edge, const double *leaf_values, ptrdiff_t n_values,
           ptrdiff_t n_points, double *shap_values),
          (above, edge, leaf_values, n_values, n_points, shap_values))

TL_INLINE void tl_find_ratios_body(TlEdge *edge, const double *points, ptrdiff_t n_points) {
    const double *restrict known = edge->known, unknown = edge->unknown;
    double *restrict ratios = edge->ratios;
    for (ptrdiff_t q = 0; q < n_points; q++, ratios += TL_TILE_ROWS) {
        const double t = points[q];
        TL_VECTOR_LOOP
        for (int row = 0; row < TL_TILE_ROWS; row++) {
            double rise = known[row] - unknown;
            ratios[row] = rise / tl_at_least(unknown + t * rise, TL_MIN_FACTOR);
        }
    }
}
TL_KERNEL(tl_find_ratios, (TlEdge *edge, const double *points, ptrdiff_t n_points),
          (edge, points, n_points))

/* Add what the node below `edge` gives to the interaction of its feature with that of `other`.
 * `totals` has only `n_rows` entries for each output. */
TL_INLINE void tl_add_interaction_body(const TlEdge *edge, const TlEdge *other, ptrdiff_t n_values,
                                       ptrdiff_t n_points, ptrdiff_t n_rows,
                                       double *restrict totals) {
    const double *restrict terms = edge->terms, *restrict ratios = other->ratios;
    for (ptrdiff_t k = 0; k < n_values; k++, totals += n_rows) {
        double sums[TL_TILE_ROWS];
        for (int row = 0; row < TL_TILE_ROWS; row++) sums[row] = terms[row] * ratios[row];
        for (ptrdiff_t at = TL_TILE_ROWS; at < n_points * TL_TILE_ROWS; at += TL_TILE_ROWS)
            for (int row = 0; row < TL_TILE_ROWS; row++)
                sums[row] += terms[at + row] * ratios[at + row];
        for (ptrdiff_t row = 0; row < n_rows; row++) totals[row] += sums[row];
        terms += n_points * TL_TILE_ROWS;
    }
}
TL_KERNEL(tl_add_interaction,
          (const TlEdge *edge, const TlEdge *other, ptrdiff_t n_values, ptrdiff_t n_points,
           ptrdiff_t n_rows, double *restrict totals),
          (edge, other, n_values, n_points, n_rows, totals))

#endif
