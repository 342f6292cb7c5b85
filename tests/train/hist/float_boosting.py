"""A slow reference booster with float sums, for columns of few distinct values."""

import numpy as np
from scipy.special import expit


def boost(X, y, weights, *, is_logistic, n_rounds, max_leaves, min_leaf=20, l1=0.0, l2=0.0):
    """Boost for some rounds, and return the raw scores of the training rows."""
    mean = np.average(y, weights=weights)
    scores = np.full(len(y), np.log(mean / (1 - mean)) if is_logistic else mean)
    codes = [np.unique(column, return_inverse=True)[1] for column in X.T]

    def shrink(gradient):
        return np.sign(gradient) * np.maximum(np.abs(gradient) - l1, 0)

    def score(sums):
        return shrink(sums[0]) ** 2 / (sums[1] + l2)

    def best_split(rows):
        best, total = (0.0, None), terms[:, rows].sum(axis=1, keepdims=True)
        for column, code in zip(X.T, codes, strict=True):
            missing = np.isnan(column[rows])
            known = np.cumsum(
                [np.bincount(code[rows], term * ~missing) for term in terms[:, rows]], 1
            )
            for goes_left in (False, True):
                left = known + goes_left * terms[:, rows[missing]].sum(axis=1, keepdims=True)
                smaller = np.minimum(left, total - left)
                cuts = np.flatnonzero((smaller[1] >= 1e-3) & (smaller[2] >= min_leaf))
                gains = score(left[:, cuts]) + score(total - left[:, cuts]) - score(total)
                if len(cuts) and gains.max() > max(best[0], 1e-12 * score(total)[0]):
                    cut = cuts[gains.argmax()]
                    best = gains.max(), np.where(missing, goes_left, code[rows] <= cut)
        return *best, rows

    for _ in range(n_rounds):
        prediction = expit(scores) if is_logistic else scores
        hessians = prediction * (1 - prediction) if is_logistic else np.ones(len(y))
        terms = np.array([prediction - y, hessians, np.ones(len(y))]) * weights
        leaves = [best_split(np.arange(len(y)))]
        while len(leaves) < max_leaves and any(leaf[0] for leaf in leaves):
            _, left, rows = leaves.pop(np.argmax([leaf[0] for leaf in leaves]))
            leaves += [best_split(rows[left]), best_split(rows[~left])]
        for _, _, rows in leaves:
            step = -0.1 * shrink(terms[0, rows].sum()) / (terms[1, rows].sum() + l2)
            scores[rows] += np.clip(step, -5, 5) if is_logistic else step
    return scores
