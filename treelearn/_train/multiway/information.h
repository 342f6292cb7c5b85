/* Compute x * log2(x), the term from which every entropy is summed.
 *
 * Callers list the arguments in one array, so that a vectorised loop can replace them in place. */
#ifndef TL_INFORMATION_H
#define TL_INFORMATION_H

#include "treelearn/_train/numerics.h"

/* Return x * log2(x). A subtraction may leave x slightly below 0, which counts as 0. */
TL_INLINE double tl_xlogx(double x) {
    x = x < 1e-300 ? 1 : x;
    return x * (tl_log(x) * 1.4426950408889634);
}

TL_INLINE void tl_apply_xlogx_body(double *values, ptrdiff_t n) {
    for (ptrdiff_t i = 0; i < n; i++) values[i] = tl_xlogx(values[i]);
}
TL_KERNEL(tl_apply_xlogx, (double *values, ptrdiff_t n), (values, n))

#endif
