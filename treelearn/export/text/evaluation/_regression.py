"""The scores, the residuals and the calibration of one output of a regressor."""

import math
from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np
from sklearn.metrics import mean_pinball_loss, mean_tweedie_deviance

from treelearn.export.text._formatting import format_amount
from treelearn.export.text._sections import (
    Listing,
    Mark,
    Section,
    format_fraction,
    format_numbers,
)
from treelearn.export.text.evaluation._grouping import (
    Floats,
    OutputEvaluation,
    Score,
    average_groups,
    find_quantiles,
    tabulate_calibration,
)

_RESIDUAL_QUANTILES = {
    "lowest": 0,
    "5%": 0.05,
    "25%": 0.25,
    "median": 0.5,
    "75%": 0.75,
    "95%": 0.95,
    "highest": 1,
}
# The histogram has about this many bins between the 1st and the 99th percentile.
_N_BINS = 10


def evaluate_means(
    truth: Floats, predicted: Floats, weights: Floats, tweedie_power: float | None
) -> OutputEvaluation:
    """Compare one predicted number for each row with the true one."""
    note = "The rows are grouped by their prediction, which should be close to their mean target."
    observe = average_groups(truth, weights)
    return OutputEvaluation(
        list(_list_scores(truth, predicted, weights / weights.sum(), tweedie_power)),
        "the mean target",
        [
            _tabulate_residuals("the prediction", truth - predicted, weights),
            tabulate_calibration(note, predicted, weights, observe, has_unit=True),
        ],
    )


def evaluate_quantiles(
    truth: Floats, predicted: Floats, weights: Floats, levels: Sequence[float]
) -> OutputEvaluation:
    """Compare the true numbers with predicted quantiles, which have a column for each level."""
    order = np.argsort(levels)
    levels, predicted = np.take(levels, order).tolist(), predicted[:, order]
    constants = np.broadcast_to(find_quantiles(truth, weights, levels), predicted.shape)
    scores = []
    for at, level in enumerate(levels):
        of_model, of_baseline = (
            mean_pinball_loss(truth, each[:, at], sample_weight=weights, alpha=level)
            for each in (predicted, constants)
        )
        scores.append(Score(f"pinball loss at {level:g}", of_model, of_baseline, has_unit=True))
    if levels[1:]:
        name = f"{levels[0]:g} to {levels[-1]:g}"
        ends = [(each[:, 0], each[:, -1]) for each in (predicted, constants)]
        covered = [np.average((a <= truth) & (truth <= b), weights=weights) for a, b in ends]
        widths = [np.average(high - low, weights=weights) for low, high in ends]
        scores.append(Score(f"coverage of {name}", covered[0], covered[1]))
        scores.append(Score(f"mean width of {name}", widths[0], widths[1], has_unit=True))
    middle = int(np.abs(np.subtract(levels, 0.5)).argmin())
    subject = f"the predicted quantile {levels[middle]:g}"
    below = np.average(truth[:, None] <= predicted, axis=0, weights=weights).tolist()
    points = list(zip(levels, below, strict=True))
    rows = [(f"{level:g}", format_fraction(fraction)) for level, fraction in points]
    note = "The fraction of the targets at or below each predicted quantile should be close to it."
    return OutputEvaluation(
        scores,
        "the quantiles of the target",
        [
            _tabulate_residuals(subject, truth - predicted[:, middle], weights),
            Section("Calibration", note, [Listing(["quantile", "observed"], rows)], points),
        ],
    )


def _list_scores(
    truth: Floats, predicted: Floats, weights: Floats, tweedie_power: float | None
) -> Iterator[Score]:
    """Yield the scores that are defined on these rows. The weights add up to 1."""
    # Taking the mean from the first target keeps it exact where all the targets are equal.
    constant = np.full_like(truth, truth[0] + weights @ (truth - truth[0]))
    errors = np.abs([truth - predicted, truth - constant])
    # The squares of very large or very small errors would not fit in a float.
    unit = errors.max() or 1
    of_model, of_baseline = (errors / unit) ** 2 @ weights
    if of_baseline:
        yield Score("R2", 1 - of_model / of_baseline, 0)
    roots = unit * math.sqrt(of_model), unit * math.sqrt(of_baseline)
    yield Score("root mean squared error", *roots, has_unit=True)
    of_model, of_baseline = errors @ weights
    yield Score("mean absolute error", of_model, of_baseline, has_unit=True)
    if tweedie_power is None or min(predicted.min(), constant[0]) <= 0:
        return
    if truth.min() > 0 or (truth.min() == 0 and tweedie_power < 2):
        family = {1.0: "Poisson", 2.0: "gamma"}.get(tweedie_power, "Tweedie")
        of_model, of_baseline = (
            mean_tweedie_deviance(truth, each, sample_weight=weights, power=tweedie_power)
            for each in (predicted, constant)
        )
        yield Score(f"mean {family} deviance", of_model, of_baseline, has_unit=True)


def _tabulate_residuals(subject: str, residuals: Floats, weights: Floats) -> Section:
    """Return the mean and some quantiles of the residuals, and a histogram if they vary."""
    levels = [0.01, 0.99, *_RESIDUAL_QUANTILES.values()]
    low, high, *quantiles = find_quantiles(residuals, weights, levels).tolist()
    texts = format_numbers([np.average(residuals, weights=weights), *quantiles], high - low or None)
    names = ["mean", *_RESIDUAL_QUANTILES]
    listings = [Listing(["", "residual"], list(zip(names, texts, strict=True)))]
    if high - low > 1e-9 * max(-low, high):
        listings.append(_make_histogram(residuals, weights, low, high))
    return Section("Residuals", f"A residual is the target less {subject}.", listings)


def _make_histogram(residuals: Floats, weights: Floats, low: float, high: float) -> Listing:
    """Return bins with round edges from about `low` to `high`. The outer two are unbounded."""
    least = (high - low) / _N_BINS
    power = 10.0 ** math.floor(math.log10(least))
    step = next(each * power for each in (1, 2, 5, 10) if each * power >= least)
    edges = step * np.arange(math.floor(low / step) + 1, math.ceil(high / step))
    texts = format_numbers(edges, 100.1 * step)
    ranges = [f"up to {texts[0]}", *map(" to ".join, pairwise(texts)), f"over {texts[-1]}"]
    counts = np.bincount(edges.searchsorted(residuals), weights, len(ranges))
    bars = [Mark(format_amount(each), "bar", each / counts.max()) for each in counts]
    return Listing(["residual", "rows"], list(zip(ranges, bars, strict=True)))
