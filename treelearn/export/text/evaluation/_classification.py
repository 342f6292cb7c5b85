"""The scores, the confusion matrix and the calibration of one output of a classifier."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray
from sklearn.metrics import average_precision_score, roc_auc_score

from treelearn.export.text._formatting import format_amount
from treelearn.export.text._sections import Cell, Listing, Mark, Section, format_fraction
from treelearn.export.text.evaluation._grouping import (
    Floats,
    OutputEvaluation,
    Score,
    average_groups,
    tabulate_calibration,
)

Codes = NDArray[np.integer]

# With more classes than this, the commonest errors are listed in place of the matrix. The area
# under the ROC curve, which sorts the rows once for each class, is then left out.
_MAX_CLASSES, _MAX_ERRORS = 12, 10
# As in scikit-learn, the log loss counts no probability as less than this.
_MIN_PROBABILITY = np.finfo(np.float64).eps


def evaluate_classes(
    names: Sequence[str], truth: Codes, predicted: Codes, probabilities: Floats, weights: Floats
) -> OutputEvaluation:
    """Compare predicted classes and probabilities with the true classes, which are codes."""
    tabulate_errors = _tabulate_confusion if len(names) <= _MAX_CLASSES else _list_errors
    return OutputEvaluation(
        list(_list_scores(truth, predicted, probabilities, weights / weights.sum())),
        "the frequencies of the classes",
        [
            tabulate_errors(names, truth, predicted, weights),
            _tabulate_probabilities(names, truth, probabilities, weights),
        ],
    )


def _list_scores(
    truth: Codes, predicted: Codes, probabilities: Floats, weights: Floats
) -> Iterator[Score]:
    """Yield the scores that are defined on these rows. The weights add up to 1."""
    n_classes, is_right = probabilities.shape[1], truth == predicted
    priors = np.bincount(truth, weights, n_classes)
    present = np.flatnonzero(priors)
    recalls = np.bincount(truth, weights * is_right)[present] / priors[present]
    yield Score("accuracy", weights @ is_right, priors.max())
    yield Score("balanced accuracy", recalls.mean(), 1 / len(present))
    of_truth = probabilities[np.arange(len(truth)), truth]
    log_loss = -weights @ np.log(of_truth.clip(min=_MIN_PROBABILITY))
    yield Score("log loss", log_loss, float(-priors[present] @ np.log(priors[present])))
    # By convention, the Brier score of two classes counts only one of them.
    factor = 0.5 if n_classes == 2 else 1
    squares = np.einsum("ij,ij->i", probabilities, probabilities) - 2 * of_truth + 1
    yield Score("Brier score", factor * weights @ squares, factor * float(1 - priors @ priors))
    if len(present) < 2 or n_classes > _MAX_CLASSES:
        return
    areas = [
        roc_auc_score(truth == each, probabilities[:, each], sample_weight=weights)
        for each in (present[1:] if n_classes == 2 else present)
    ]
    yield Score("ROC AUC" + ", one vs rest" * (n_classes > 2), float(np.mean(areas)), 0.5)
    if n_classes == 2:
        precision = average_precision_score(truth, probabilities[:, 1], sample_weight=weights)
        yield Score("average precision", precision, priors[1])


def _tabulate_confusion(
    names: Sequence[str], truth: Codes, predicted: Codes, weights: Floats
) -> Section:
    n_classes = len(names)
    counts = np.bincount(truth * n_classes + predicted, weights, n_classes**2)
    counts = counts.reshape(n_classes, n_classes)
    with np.errstate(invalid="ignore"):
        fractions = counts / counts.sum(axis=1, keepdims=True)
        precisions = counts.diagonal() / counts.sum(axis=0)
    shades = np.nan_to_num(fractions)
    rows: list[list[Cell]] = []
    for at, name in enumerate(names):
        pairs = zip(counts[at], shades[at], strict=True)
        cells = [Mark(format_amount(count), "shade", shade) for count, shade in pairs]
        rows.append([name, *cells, format_fraction(fractions[at, at])])
    rows.append(["precision", *map(format_fraction, precisions), ""])
    note = "Each row is a true class, and each column a predicted one."
    return Section("Confusion matrix", note, [Listing(["", *names, "recall"], rows)])


def _list_errors(names: Sequence[str], truth: Codes, predicted: Codes, weights: Floats) -> Section:
    """Return the largest cells of the confusion matrix, apart from its diagonal."""
    heading, is_wrong = "Commonest errors", truth != predicted
    if not is_wrong.any():
        return Section(heading, "The model predicts the class of every row correctly.")
    cells = (truth.astype(np.int64) * len(names) + predicted)[is_wrong]
    cells, positions = np.unique(cells, return_inverse=True)
    counts, totals = np.bincount(positions, weights[is_wrong]), np.bincount(truth, weights)
    rows = []
    for at in np.argsort(-counts, kind="stable")[:_MAX_ERRORS]:
        true_class, chosen = divmod(cells[at], len(names))
        fraction = format_fraction(counts[at] / totals[true_class])
        rows.append([names[true_class], names[chosen], format_amount(counts[at]), fraction])
    note = f"These are the largest errors in the confusion matrix of the {len(names):,} classes."
    return Section(heading, note, [Listing(["true", "predicted", "rows", "of the class"], rows)])


def _tabulate_probabilities(
    names: Sequence[str], truth: Codes, probabilities: Floats, weights: Floats
) -> Section:
    """Return the calibration of the second of two classes, or else of each row's likeliest one."""
    if len(names) == 2:
        subject, predicted, occurs = names[1], probabilities[:, 1], truth == 1
    else:
        subject, predicted = "their likeliest class", probabilities.max(axis=1)
        occurs = truth == probabilities.argmax(axis=1)
    note = (
        f"The rows are grouped by the predicted probability of {subject}, which should be close "
        "to the fraction that is observed to have it."
    )
    observe = average_groups(occurs, weights)
    return tabulate_calibration(note, predicted, weights, observe, has_unit=False)
