"""Metrics that scikit-learn lacks, each as a function and as a scorer for a search."""

from treelearn.metrics._intervals import interval_coverage, interval_coverage_scorer
from treelearn.metrics._ranking import ndcg_score, ndcg_scorer
from treelearn.metrics._survival import (
    concordance_index,
    concordance_scorer,
    integrated_brier_score,
    integrated_brier_scorer,
)

__all__ = [
    "concordance_index",
    "concordance_scorer",
    "integrated_brier_score",
    "integrated_brier_scorer",
    "interval_coverage",
    "interval_coverage_scorer",
    "ndcg_score",
    "ndcg_scorer",
]
