/* The loops of the survival losses that vectorise, which makes the AFT loss three times as fast. */
#ifndef TL_SURVIVAL_DERIVATIVES_H
#define TL_SURVIVAL_DERIVATIVES_H

#include "treelearn/_train/losses/derivatives.h"

TL_INLINE void tl_exponentiate_body(const double *restrict logs, double *restrict values,
                                    ptrdiff_t n) {
    for (ptrdiff_t i = 0; i < n; i++) values[i] = tl_exp(logs[i]);
}
TL_KERNEL(tl_exponentiate, (const double *restrict logs, double *restrict values, ptrdiff_t n),
          (logs, values, n))

/* The noise z = (log time + score) / scale has a logistic distribution. The loss is minus the log
 * of its density where the event is 1, and of its chance to be larger where the event is 0. */
TL_INLINE void tl_log_logistic_body(const double *scores, const double *log_times,
                                    const double *events, const double *weights, ptrdiff_t n,
                                    double scale, float *gradients, float *hessians,
                                    double *total) {
    double z[TL_BATCH_ROWS], odds[TL_BATCH_ROWS], losses[TL_BATCH_ROWS], rate = 1 / scale;
    for (ptrdiff_t i = 0; i < n; i++) z[i] = (log_times[i] + scores[i]) * rate;
    for (ptrdiff_t i = 0; i < n; i++) odds[i] = tl_exp(-fabs(z[i]));
    for (ptrdiff_t i = 0; i < n; i++) {
        double likelier = 1 / (1 + odds[i]), rarer = odds[i] * likelier, factor = 1 + events[i];
        gradients[i] = (float)((factor * (z[i] > 0 ? likelier : rarer) - events[i]) * rate);
        hessians[i] = (float)(tl_max(factor * likelier * rarer, TL_LEAST_HESSIAN) * rate * rate);
    }
    for (ptrdiff_t i = 0; i < n; i++)
        losses[i] = (1 + events[i]) * (tl_log(1 + odds[i]) + tl_max(z[i], 0)) - events[i] * z[i];
    *total += tl_weighted_sum(losses, weights, n);
}
TL_KERNEL(tl_log_logistic,
          (const double *scores, const double *log_times, const double *events,
           const double *weights, ptrdiff_t n, double scale, float *gradients, float *hessians,
           double *total),
          (scores, log_times, events, weights, n, scale, gradients, hessians, total))

#endif
