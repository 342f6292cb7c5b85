/* LambdaMART's sums over the pairs of rows of one query (Burges, 2010).
 *
 * A pair of unequal relevance has a logistic loss on the difference of its scores. That loss is
 * weighted by the change in DCG if the two rows swapped ranks, and divided by the distance between
 * their scores, so that pairs which one tree can reorder count most. */
#ifndef TL_ROW_PAIRS_H
#define TL_ROW_PAIRS_H

#include <math.h>

#include "treelearn/_train/numerics.h"

/* Sums have this many partial sums, so the order of additions is the same at any vector width. */
#define TL_PAIR_LANES 4

/* The rows of one query, from the highest score down. Every array has TL_PAIR_LANES more entries,
 * which are finite and have a weight of 0. */
typedef struct {
    ptrdiff_t n_rows;
    double *scores, *exponentials, *gains, *weights, *gradients, *hessians;
    const double *discounts;
} TlRanking;

/* Add the weighted derivatives of every pair that has a row among the first `n_top`, and store the
 * sum of the sizes of the pairs' gradients. `least_distance` is added to every distance. */
TL_INLINE void tl_sum_pairs_body(TlRanking ranking, double *restrict gradients,
                                 double *restrict hessians, ptrdiff_t n_top, double least_distance,
                                 double *total) {
    double sizes[TL_PAIR_LANES] = {0};
    for (ptrdiff_t i = 0; i < n_top; i++) {
        double score = ranking.scores[i], exponential = ranking.exponentials[i];
        double gain = ranking.gains[i], weight = ranking.weights[i];
        double discount = ranking.discounts[i];
        double slopes[TL_PAIR_LANES] = {0}, curvatures[TL_PAIR_LANES] = {0};
        for (ptrdiff_t start = i + 1; start < ranking.n_rows; start += TL_PAIR_LANES) {
            TL_VECTOR_LOOP
            for (int lane = 0; lane < TL_PAIR_LANES; lane++) {
                ptrdiff_t j = start + lane;
                double other = ranking.exponentials[j];
                /* The change is positive if the two rows are in the right order. */
                double change = (gain - ranking.gains[j]) * (discount - ranking.discounts[j]) *
                                (weight * ranking.weights[j]) /
                                (least_distance + (score - ranking.scores[j]));
                double p_swapped = other / (exponential + other), p_kept = 1 - p_swapped;
                double slope = change * (change > 0 ? p_swapped : p_kept);
                double curvature = fabs(change) * (p_swapped * p_kept);
                gradients[j] += slope;
                hessians[j] += curvature;
                slopes[lane] += slope;
                curvatures[lane] += curvature;
                sizes[lane] += fabs(slope);
            }
            TL_KEEP_LOOP();
        }
        for (int lane = 0; lane < TL_PAIR_LANES; lane++) {
            gradients[i] -= slopes[lane];
            hessians[i] += curvatures[lane];
        }
    }
    *total = 0;
    for (int lane = 0; lane < TL_PAIR_LANES; lane++) *total += sizes[lane];
}
TL_KERNEL(tl_sum_pairs,
          (TlRanking ranking, double *restrict gradients, double *restrict hessians,
           ptrdiff_t n_top, double least_distance, double *total),
          (ranking, gradients, hessians, n_top, least_distance, total))

#endif
