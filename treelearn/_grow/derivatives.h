/* Each loss on a batch of rows: its first two derivatives by row, and its weighted sum. */
#ifndef TL_DERIVATIVES_H
#define TL_DERIVATIVES_H

#include <math.h>

#include "treelearn/_grow/numerics.h"

#define TL_BATCH_ROWS 256
/* A certain prediction has no curvature, and a Newton step divides by it. */
#define TL_LEAST_HESSIAN 1e-16

/* Scores and derivatives have one line of `stride` rows for each output. */
typedef struct {
    ptrdiff_t n_rows, n_outputs, stride;
    const double *scores, *weights;
    const void *targets;
    double gradient_scale;
    float *gradients, *hessians;
} TlBatch;

TL_INLINE void tl_squared_error_body(TlBatch batch, double *total) {
    const double *targets = batch.targets;
    double losses[TL_BATCH_ROWS];
    for (ptrdiff_t i = 0; i < batch.n_rows; i++) {
        double error = batch.scores[i] - targets[i];
        losses[i] = error * error / 2;
        batch.gradients[i] = (float)(error * batch.gradient_scale);
    }
    for (ptrdiff_t i = 0; i < batch.n_rows; i++) batch.hessians[i] = 1;
    *total = tl_weighted_sum(losses, batch.weights, batch.n_rows);
}
TL_KERNEL(tl_squared_error, (TlBatch batch, double *total), (batch, total))

/* Written in the margin against the true class, so that nothing cancels near 0 or 1. */
TL_INLINE void tl_logistic_body(TlBatch batch, double *total) {
    const int32_t *classes = batch.targets;
    double signs[TL_BATCH_ROWS], odds[TL_BATCH_ROWS], losses[TL_BATCH_ROWS];
    for (ptrdiff_t i = 0; i < batch.n_rows; i++) signs[i] = 1 - 2 * classes[i];
    for (ptrdiff_t i = 0; i < batch.n_rows; i++) odds[i] = tl_exp(-fabs(batch.scores[i]));
    for (ptrdiff_t i = 0; i < batch.n_rows; i++)
        losses[i] = tl_log(1 + odds[i]) + tl_max(signs[i] * batch.scores[i], 0);
    for (ptrdiff_t i = 0; i < batch.n_rows; i++) {
        double likelier = 1 / (1 + odds[i]), rarer = odds[i] * likelier;
        double wrong = signs[i] * batch.scores[i] > 0 ? likelier : rarer;
        batch.gradients[i] = (float)(signs[i] * wrong);
        batch.hessians[i] = (float)tl_max(likelier * rarer, TL_LEAST_HESSIAN);
    }
    *total = tl_weighted_sum(losses, batch.weights, batch.n_rows);
}
TL_KERNEL(tl_logistic, (TlBatch batch, double *total), (batch, total))

/* The trees of all K classes move at once, so each hessian is raised by K / (K - 1), as
 * Friedman's multiclass step has it. `odds` has room for a batch of each class. */
TL_INLINE void tl_softmax_body(TlBatch batch, double *restrict odds, double *total) {
    const int32_t *classes = batch.targets;
    const ptrdiff_t n = batch.n_rows, n_classes = batch.n_outputs;
    const double factor = n_classes / tl_max(n_classes - 1, 1);
    double top[TL_BATCH_ROWS], sums[TL_BATCH_ROWS] = {0}, losses[TL_BATCH_ROWS];
    memcpy(top, batch.scores, n * sizeof *top);
    for (ptrdiff_t k = 1; k < n_classes; k++)
        for (ptrdiff_t i = 0; i < n; i++) top[i] = tl_max(top[i], batch.scores[k * batch.stride + i]);
    for (ptrdiff_t k = 0; k < n_classes; k++)
        for (ptrdiff_t i = 0; i < n; i++)
            sums[i] += odds[k * n + i] = tl_exp(batch.scores[k * batch.stride + i] - top[i]);
    for (ptrdiff_t i = 0; i < n; i++) top[i] -= batch.scores[classes[i] * batch.stride + i];
    for (ptrdiff_t i = 0; i < n; i++) {
        losses[i] = tl_log(sums[i]) + top[i];
        sums[i] = 1 / sums[i];
    }
    for (int32_t k = 0; k < n_classes; k++) {
        float *restrict gradients = batch.gradients + k * batch.stride;
        float *restrict hessians = batch.hessians + k * batch.stride;
        for (ptrdiff_t i = 0; i < n; i++) {
            double share = odds[k * n + i] * sums[i];
            gradients[i] = (float)(share - (classes[i] == k));
            hessians[i] = (float)tl_max(factor * share * (1 - share), TL_LEAST_HESSIAN);
        }
    }
    *total = tl_weighted_sum(losses, batch.weights, n);
}
TL_KERNEL(tl_softmax, (TlBatch batch, double *restrict odds, double *total), (batch, odds, total))

#endif
