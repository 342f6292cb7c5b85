/* The arithmetic of one edge of a tree, for a tile of rows at every quadrature point. */
#ifndef TL_SHAPLEY_H
#define TL_SHAPLEY_H

#include "treelearn/_runtime/simd.h"

#define TL_TILE_ROWS 32
/* In place of a factor of 0. Its square is still a normal number. */
#define TL_LEAST_FACTOR 1e-150

TL_INLINE double tl_at_least(double value, double least) { return value > least ? value : least; }

/* The end of an edge. Arrays go by output, then by point, then by row. */
typedef struct {
    double unknown; /* the share that arrives, by this player's tests, if its value is unknown */
    double known[TL_TILE_ROWS]; /* and if it is known */
    double *products, *slopes, *sums;
} TlEdge;

/* `earlier` is the last edge of the same player on the path. Points are followed by weights. */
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
            double old = tl_at_least(old_unknown + t * old_rise, TL_LEAST_FACTOR);
            double factor = tl_at_least(unknown + t * rise, TL_LEAST_FACTOR);
            double inverse = 1 / (old * factor);
            products[q * TL_TILE_ROWS + row] = from[q * TL_TILE_ROWS + row] * (factor * factor * inverse);
            slopes[q * TL_TILE_ROWS + row] = weight * inverse * (rise * old - old_rise * factor);
        }
    }
}
TL_KERNEL(tl_go_down,
          (const TlEdge *above, const TlEdge *earlier, TlEdge *edge, const double *points,
           ptrdiff_t n_points),
          (above, earlier, edge, points, n_points))

/* Credit the edge's player, and pass the sums up. A leaf's are its values times its products. */
TL_INLINE void tl_go_up_body(TlEdge *above, const TlEdge *edge, const double *leaf_values,
                             ptrdiff_t n_values, ptrdiff_t n_points, double *restrict credit) {
    const ptrdiff_t size = n_points * TL_TILE_ROWS;
    const double *restrict slopes = edge->slopes;
    for (ptrdiff_t k = 0; k < n_values; k++, credit += TL_TILE_ROWS) {
        const double value = leaf_values ? leaf_values[k] : 1;
        const double *restrict sums = leaf_values ? edge->products : edge->sums + k * size;
        double *restrict totals = above->sums + k * size;
        for (ptrdiff_t at = 0; value != 0 && at < size; at += TL_TILE_ROWS) {
            TL_VECTOR_LOOP
            for (int row = 0; row < TL_TILE_ROWS; row++) {
                double sum = value * sums[at + row];
                totals[at + row] += sum;
                credit[row] += sum * slopes[at + row];
            }
        }
    }
}
TL_KERNEL(tl_go_up,
          (TlEdge *above, const TlEdge *edge, const double *leaf_values, ptrdiff_t n_values,
           ptrdiff_t n_points, double *restrict credit),
          (above, edge, leaf_values, n_values, n_points, credit))

#endif
