"""Metrics that scikit-learn lacks, each as a function and as a scorer for a search."""

from treelearn.metrics._ranking import ndcg_score, ndcg_scorer

__all__ = ["ndcg_score", "ndcg_scorer"]
