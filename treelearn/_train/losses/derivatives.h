/* The formulas of the losses.
 *
 * Each kernel takes a batch of rows, writes every row's gradient and hessian as float32, and returns
 * the weighted sum of the rows' losses. A batch is small enough for scratch arrays on the stack, and
 * each loop is simple enough for the compiler to vectorise. */
#ifndef TL_DERIVATIVES_H
#define TL_DERIVATIVES_H

#include <math.h>

#include "treelearn/_train/numerics.h"

#define TL_BATCH_ROWS 256
/* A certain prediction has no curvature, and a Newton step divides by it. */
#define TL_LEAST_HESSIAN 1e-16
/* This fits in float32, even after row sampling has scaled it up. */
#define TL_MAX_DERIVATIVE 1e32
#define TL_POISSON_DAMPING 2.0137527074704766 /* exp(0.7) */

/* In the scores and the derivatives, one output starts `stride` elements after the last. */
typedef struct {
    ptrdiff_t n_rows, n_outputs, stride;
    const double *scores, *weights;
    const void *targets;
    double gradient_scale, parameter;
    float *gradients, *hessians;
    int needs_loss; /* If this is 0, a kernel may skip the sum of the losses. */
    double error_scale; /* This factor keeps the square of an error within float64. */
} TlBatch;

TL_INLINE void tl_squared_error_body(TlBatch batch, double *total) {
    const double *targets = batch.targets;
    double losses[TL_BATCH_ROWS];
    for (ptrdiff_t i = 0; i < batch.n_rows; i++) {
        double error = batch.scores[i] - targets[i];
        losses[i] = (error * batch.error_scale) * (error * batch.error_scale) / 2;
        batch.gradients[i] = (float)(error * batch.gradient_scale);
    }
    for (ptrdiff_t i = 0; i < batch.n_rows; i++) batch.hessians[i] = 1;
    *total = tl_weighted_sum(losses, batch.weights, batch.n_rows);
}
TL_KERNEL(tl_squared_error, (TlBatch batch, double *total), (batch, total))

/* The parameter is the quantile. The loss has no curvature, so each hessian is set to 1. */
TL_INLINE void tl_pinball_body(TlBatch batch, double factor, double *total) {
    const double *targets = batch.targets;
    double losses[TL_BATCH_ROWS];
    for (ptrdiff_t i = 0; i < batch.n_rows; i++) {
        double error = batch.scores[i] - targets[i];
        double slope = error > 0 ? 1 - batch.parameter : error < 0 ? -batch.parameter : 0;
        losses[i] = factor * slope * error;
        batch.gradients[i] = (float)(factor * slope);
    }
    for (ptrdiff_t i = 0; i < batch.n_rows; i++) batch.hessians[i] = 1;
    *total = tl_weighted_sum(losses, batch.weights, batch.n_rows);
}
TL_KERNEL(tl_pinball, (TlBatch batch, double factor, double *total), (batch, factor, total))

/* The parameter is the error at which the parabola turns into a line. Every row gets the
 * parabola's hessian, so no step overshoots. */
TL_INLINE void tl_huber_body(TlBatch batch, double *total) {
    const double *targets = batch.targets;
    double losses[TL_BATCH_ROWS];
    for (ptrdiff_t i = 0; i < batch.n_rows; i++) {
        double error = batch.scores[i] - targets[i];
        double slope = tl_min(tl_max(error, -batch.parameter), batch.parameter);
        losses[i] = (slope * batch.error_scale) * ((error - slope / 2) * batch.error_scale);
        batch.gradients[i] = (float)(slope * batch.gradient_scale);
    }
    for (ptrdiff_t i = 0; i < batch.n_rows; i++) batch.hessians[i] = 1;
    *total = tl_weighted_sum(losses, batch.weights, batch.n_rows);
}
TL_KERNEL(tl_huber, (TlBatch batch, double *total), (batch, total))

/* The loss is half the deviance at the mean exp(score), without the terms that depend on y alone.
 * The parameter is the power, from 1 to 2. The Poisson hessian is taken at about twice the mean, as
 * in LightGBM and XGBoost, which damps the large steps of leaves whose mean is far too low. */
TL_INLINE void tl_tweedie_body(TlBatch batch, double *total) {
    const double *targets = batch.targets, power = batch.parameter;
    const double damping = power == 1 ? TL_POISSON_DAMPING : 1;
    const double rise = power == 2 ? 0 : 1 / (2 - power), fall = power == 1 ? 0 : 1 / (power - 1);
    const double is_gamma = power == 2, is_poisson = power == 1;
    double rising[TL_BATCH_ROWS], falling[TL_BATCH_ROWS], losses[TL_BATCH_ROWS];
    for (ptrdiff_t i = 0; i < batch.n_rows; i++)
        rising[i] = tl_exp(tl_min((2 - power) * batch.scores[i], 700));
    for (ptrdiff_t i = 0; i < batch.n_rows; i++)
        falling[i] = targets[i] * tl_exp(tl_min((1 - power) * batch.scores[i], 700));
    for (ptrdiff_t i = 0; i < batch.n_rows; i++) {
        double up = tl_min(rising[i], TL_MAX_DERIVATIVE);
        double down = tl_min(falling[i], TL_MAX_DERIVATIVE);
        double hessian = damping * ((2 - power) * up + (power - 1) * down);
        losses[i] = rise * rising[i] + fall * falling[i] +
                    (is_gamma - is_poisson * targets[i]) * batch.scores[i];
        batch.gradients[i] = (float)(up - down);
        batch.hessians[i] = (float)tl_max(hessian, TL_LEAST_HESSIAN);
    }
    *total = tl_weighted_sum(losses, batch.weights, batch.n_rows);
}
TL_KERNEL(tl_tweedie, (TlBatch batch, double *total), (batch, total))

TL_INLINE void tl_exponential_body(TlBatch batch, double *total) {
    const int32_t *classes = batch.targets;
    double signs[TL_BATCH_ROWS], losses[TL_BATCH_ROWS];
    for (ptrdiff_t i = 0; i < batch.n_rows; i++) signs[i] = 1 - 2 * classes[i];
    for (ptrdiff_t i = 0; i < batch.n_rows; i++) {
        losses[i] = tl_exp(tl_min(signs[i] * batch.scores[i], 70));
        batch.gradients[i] = (float)(signs[i] * losses[i]);
        batch.hessians[i] = (float)tl_max(losses[i], TL_LEAST_HESSIAN);
    }
    *total = tl_weighted_sum(losses, batch.weights, batch.n_rows);
}
TL_KERNEL(tl_exponential, (TlBatch batch, double *total), (batch, total))

/* Return the sum of log(1 + x) over a batch of values from 0 to 1, as the logarithm of one product.
 * That makes the logistic kernel 1.4 times as fast as a logarithm for each row does. */
TL_INLINE double tl_sum_logs_above_one(const double *values, ptrdiff_t n) {
    double products[8] = {1, 1, 1, 1, 1, 1, 1, 1}, product = 1;
    ptrdiff_t i = 0;
    for (; i + 8 <= n; i += 8) {
        for (int k = 0; k < 8; k++) products[k] *= 1 + values[i + k];
        TL_KEEP_LOOP();
    }
    for (; i < n; i++) product *= 1 + values[i];
    for (int k = 0; k < 8; k++) product *= products[k];
    return tl_log(product);
}

/* The formulas use the margin against the true class, so that no digits are lost to cancellation
 * where a probability is near 0 or 1. */
TL_INLINE void tl_logistic_body(TlBatch batch, double *total) {
    const int32_t *classes = batch.targets;
    double signs[TL_BATCH_ROWS], odds[TL_BATCH_ROWS], losses[TL_BATCH_ROWS];
    for (ptrdiff_t i = 0; i < batch.n_rows; i++) signs[i] = 1 - 2 * classes[i];
    for (ptrdiff_t i = 0; i < batch.n_rows; i++) odds[i] = tl_exp(-fabs(batch.scores[i]));
    for (ptrdiff_t i = 0; i < batch.n_rows; i++) {
        double likelier = 1 / (1 + odds[i]), rarer = odds[i] * likelier;
        double wrong = signs[i] * batch.scores[i] > 0 ? likelier : rarer;
        batch.gradients[i] = (float)(signs[i] * wrong);
        batch.hessians[i] = (float)tl_max(likelier * rarer, TL_LEAST_HESSIAN);
    }
    if (!batch.needs_loss) return;
    for (ptrdiff_t i = 0; i < batch.n_rows; i++) losses[i] = tl_max(signs[i] * batch.scores[i], 0);
    if (batch.weights)
        for (ptrdiff_t i = 0; i < batch.n_rows; i++) losses[i] += tl_log(1 + odds[i]);
    *total = tl_weighted_sum(losses, batch.weights, batch.n_rows);
    if (!batch.weights) *total += tl_sum_logs_above_one(odds, batch.n_rows);
}
TL_KERNEL(tl_logistic, (TlBatch batch, double *total), (batch, total))

/* The parameter is a factor on the hessians. `odds` has room for a batch of each class. */
TL_INLINE void tl_softmax_body(TlBatch batch, double *restrict odds, double *total) {
    const int32_t *classes = batch.targets;
    const ptrdiff_t n = batch.n_rows, n_classes = batch.n_outputs;
    const double factor = batch.parameter;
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
            double p = odds[k * n + i] * sums[i];
            gradients[i] = (float)(p - (classes[i] == k));
            hessians[i] = (float)tl_max(factor * p * (1 - p), TL_LEAST_HESSIAN);
        }
    }
    *total = tl_weighted_sum(losses, batch.weights, n);
}
TL_KERNEL(tl_softmax, (TlBatch batch, double *restrict odds, double *total), (batch, odds, total))

#endif
