"""Ridge regression on tf-idf vectors, by conjugate gradients.

A phrase whose rows have an unusual mean target is penalised less, which mixes the regression with
naive Bayes (Wang and Manning, 2012). The penalty is fixed, because trees can rescale a score.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from treelearn._train.features.vocabulary import TextVectors
from treelearn._train.losses.base import Floats

Matrix = NDArray[np.float32]

# This is the penalty for vectors whose mean squared length is 1.
_PENALTY = 2.0
# The solver stops when it has reduced the residual of the equations by this factor.
_TOLERANCE, _MAX_STEPS = 0.01, 30
_TINY = np.float32(1e-30)


def center(values: Floats, weights: Floats) -> Floats:
    """Return each column less its weighted mean."""
    return values - np.average(values, axis=0, weights=weights)


def fit_phrase_weights(vectors: TextVectors, targets: Floats, weights: Floats) -> Matrix:
    """Return the weight of each phrase for each target, in the shape (n_phrases, n_targets).

    A row's prediction is the sum of its phrases' weights divided by its norm, plus the mean target.
    Rows of weight 0 have no effect.
    """
    errors = center(targets, weights) * weights[:, None]
    scale = np.abs(errors).max() or 1.0
    errors /= scale
    means = vectors.sum_by_phrase(errors) / (vectors.sum_by_phrase(weights)[:, None] + 1)
    # A phrase's penalty is inversely proportional to this prior variance of its weight.
    variances = vectors.squares * np.sqrt(np.square(means).sum(axis=1))
    row_factors = (weights / vectors.norms**2).astype(np.float32)
    diagonal = variances * vectors.sum_by_phrase(row_factors)
    mean_square = np.float32(diagonal.sum() / weights.sum()) + _TINY
    roots = np.sqrt(variances / mean_square)[:, None]

    def multiply(direction: Matrix) -> Matrix:
        sums = vectors.presence @ (roots * direction)
        return roots * vectors.sum_by_phrase(row_factors[:, None] * sums) + _PENALTY * direction

    right_sides = roots * vectors.sum_by_phrase(errors / vectors.norms[:, None])
    solution = _solve(multiply, right_sides, (diagonal / mean_square + _PENALTY)[:, None])
    return roots * solution * np.float32(scale)


def _solve(multiply: Callable[[Matrix], Matrix], right_sides: Matrix, diagonal: Matrix) -> Matrix:
    """Solve a positive definite system for all right sides at once, with Jacobi's preconditioner.

    SciPy's solvers take one right side, and their BLAS sums depend on the number of threads.
    """
    solution, residuals = np.zeros_like(right_sides), right_sides.copy()
    direction = residuals / diagonal
    sizes = first_sizes = _dot(residuals, direction)
    for _ in range(_MAX_STEPS):
        product = multiply(direction)
        steps = sizes / (_dot(direction, product) + _TINY)
        solution += steps * direction
        residuals -= steps * product
        scaled = residuals / diagonal
        sizes, earlier = _dot(residuals, scaled), sizes
        if (sizes <= _TOLERANCE**2 * first_sizes).all():
            break
        direction = scaled + sizes / (earlier + _TINY) * direction
    return solution


def _dot(left: Matrix, right: Matrix) -> Matrix:
    return (left * right).sum(axis=0)
