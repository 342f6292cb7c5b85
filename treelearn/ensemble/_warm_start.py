"""Check that a booster can go on from its earlier fit, and find what it goes on from."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from treelearn._data.free_text import check_same_text
from treelearn._data.targets import (
    check_outputs,
)
from treelearn._model.links import SortingLink
from treelearn._model.model import Model
from treelearn._train.boosting.planning import ResumeState
from treelearn._train.losses.base import Loss
from treelearn.ensemble._additive import (
    AdditiveEnsemble,
    Floats,
)


class WarmStartMixin(AdditiveEnsemble):
    """Reads the fitted attributes that a booster's warm start needs."""

    n_estimators: Any
    n_estimators_: int
    train_score_: Floats
    _preset: str | None
    _n_active_derived: int

    def _resume(self) -> ResumeState:
        """Check that a warm start is possible, and return what it continues from."""
        n_wanted = self.n_estimators_ if self.n_estimators == "auto" else self.n_estimators
        self._check_resumable(n_wanted, self.n_estimators_)
        check_same_text(getattr(self, "text_features", "auto"), self._model.schema)
        # This takes back the shift that `match_totals` or `calibrate` made after the last fit.
        base = np.asarray(vars(self).get("_unshifted_base", self._model.base), np.float64)
        model = replace(self._model, base=base.reshape(self._model.base.shape))
        if not hasattr(self, "settings_"):
            return ResumeState(model)
        rate, has_vector_leaves = self.settings_["learning_rate"], self.settings_["vector_leaves"]
        # A model of format 1 has no `best_params_`, and could derive only these kinds.
        params = getattr(self, "best_params_", {"derived_features": ["statistics", "combinations"]})
        kinds, n_active = tuple(params["derived_features"]), self._n_active_derived
        return ResumeState(model, self._preset, rate, has_vector_leaves, n_active, kinds)

    def _check_warm_start_learns(self, score: float, loss: Loss) -> None:
        """Refuse a warm start that adds no round, unless its rows score as the earlier ones did."""
        earlier = self.train_score_[self.n_estimators_]
        if loss.starts_at_zero or not math.isclose(score, earlier, rel_tol=1e-6):
            raise ValueError(
                f"With warm_start=True and n_estimators={self.n_estimators!r}, this fit would add "
                f"no round to the {self.n_estimators_} that the model has, and so would learn "
                "nothing from these rows. Give a larger n_estimators, or set warm_start=False."
            )


def check_same_task(model: Model, loss: Loss) -> None:
    check_outputs(loss.n_scores, len(model.base))
    if loss.link is not model.link and isinstance(loss.link, SortingLink):
        raise ValueError("With warm_start=True, quantile must stay as it was at the first fit.")
    if loss.link is not model.link:
        raise ValueError(
            "With warm_start=True, loss cannot change to one whose scores are on another scale. "
            f"The model has the link {model.link.name!r}, and this loss has {loss.link.name!r}."
        )


def extend_scores(
    scores: Floats, n_earlier: int, more: list[float], starts_at_zero: bool
) -> Floats:
    """Append new rounds' scores, with NaN for the rounds of an earlier fit that had none.

    Scores that start at zero continue from the last earlier one.
    """
    if not more:
        return np.empty(0)
    if not len(scores):
        return np.r_[np.full(n_earlier, np.nan), more]
    return np.r_[scores[:n_earlier], np.add(more, scores[n_earlier] if starts_at_zero else 0)]
