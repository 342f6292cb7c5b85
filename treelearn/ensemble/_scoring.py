"""Score a booster's rounds by a scikit-learn scorer, without predicting every tree again."""

import warnings
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn import config_context
from sklearn.metrics import get_scorer, get_scorer_names
from sklearn.utils.metadata_routing import get_routing_for_object

from treelearn._data.parameters import Constraint
from treelearn._data.training import TrainingData
from treelearn._model.model import Model
from treelearn._train.boosting.planning import count_rounds
from treelearn._train.boosting.training import Scorer


class ScorerName(Constraint):
    """The name of any scorer that scikit-learn knows."""

    def accepts(self, value: Any) -> bool:
        return isinstance(value, str) and value in get_scorer_names()

    def __str__(self) -> str:
        return "one of sklearn.metrics.get_scorer_names()"


def make_scorer(booster: Any, X: Any, rows: TrainingData) -> Scorer:
    """Return a function that applies the booster's ``scoring`` to its validation rows.

    The scorer gets a shallow copy of the booster that already knows its raw scores on `X`, which
    holds those rows as the user gave them.
    """
    scorer = get_scorer(booster.scoring)
    y = rows.decode_targets()
    weights = {} if rows.sizes is None else {"sample_weight": rows.sizes}
    wants_groups = get_routing_for_object(scorer).consumes("score", ["groups"])
    groups = {"groups": rows.groups} if wants_groups and rows.groups is not None else {}
    snapshot = object.__new__(type(booster))
    vars(snapshot).update(vars(booster))

    def score(model: Model, scores: NDArray[np.float64]) -> float:
        snapshot._model, snapshot._cached_scores = model, (X, scores)
        snapshot.n_estimators_ = count_rounds(model)
        try:
            # Only metadata routing lets a scorer take groups, but it may refuse weights.
            with config_context(enable_metadata_routing=bool(groups)):
                return float(scorer(snapshot, X, y, **weights, **groups))
        except TypeError as error:
            if not weights or "sample_weight" not in str(error):
                raise
        except ValueError as error:
            raise ValueError(
                f"scoring={booster.scoring!r} cannot score the validation rows. {error} "
                "The default, scoring='loss', can score any rows."
            ) from error
        warnings.warn("The scorer takes no sample_weight, so it is given none.", stacklevel=2)
        weights.clear()
        return score(model, scores)

    return score
