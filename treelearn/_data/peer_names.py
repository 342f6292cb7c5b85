"""Answer a parameter name of XGBoost, LightGBM, CatBoost, scikit-learn or rgf_python with ours.

None of those names is accepted: each idea has one name, and the error says which.
"""

import inspect
from collections.abc import Callable, Iterable
from functools import lru_cache, wraps
from types import FunctionType
from typing import Any, cast

from treelearn._data.errors import InputError

# Each key lists the names that our estimators have for one idea, and its value lists the other
# libraries' names for that idea.
_OTHER_NAMES = {
    "n_estimators": "iterations max_iter n_iter num_boost_round num_iterations num_round num_trees",
    "learning_rate": "eta shrinkage_rate",
    "loss criterion": "loss_function objective",
    "quantile": "quantile_alpha",
    "huber_delta": "huber_slope",
    "tweedie_power": "tweedie_variance_power",
    "max_depth": "depth",
    "max_leaf_nodes max_total_leaves": "max_leaf max_leaves num_leaves",
    "max_bins": "border_count max_bin",
    "min_samples_leaf": "min_child_samples min_data min_data_in_leaf",
    "min_child_weight": "min_sum_hessian_in_leaf",
    "min_split_gain min_impurity_decrease": "gamma min_gain_to_split min_split_loss",
    "l1_regularization": "lambda_l1 reg_alpha",
    "l2_regularization": "l2 l2_leaf_reg lambda lambda_l2 reg_lambda",
    "subsample max_samples": "bagging_fraction",
    "sampling_method": "bootstrap_type data_sample_strategy",
    "max_features_per_tree": "colsample_bytree feature_fraction",
    "max_features": "colsample_bylevel colsample_bynode feature_fraction_bynode rsm",
    "monotonic_cst": "monotone_constraints",
    "interaction_cst": "interaction_constraints",
    "categorical_features": "cat_features categorical_feature feature_types",
    "categorical_method": "cat_l2 cat_smooth max_cat_to_onehot one_hot_max_size simple_ctr",
    "class_weight": "auto_class_weights class_weights is_unbalance scale_pos_weight",
    "offset": "base_margin baseline init_score",
    "X_val": "eval_X eval_set evals valid_sets",
    "y_val": "eval_y",
    "sample_weight": "weight",
    "sample_weight_val": "eval_sample_weight sample_weight_eval_set",
    "groups": "group group_id qid",
    "groups_val": "eval_group eval_qid",
    "n_iter_no_change": "early_stopping_round early_stopping_rounds od_wait",
    "scoring": "eval_metric metric",
    "tol": "early_stopping_min_delta min_delta",
    "warm_start": "init_model xgb_model",
    "n_jobs": "nthread num_threads thread_count",
    "random_state": "random_seed seed",
    "verbose": "logging_level silent verbose_eval verbosity",
    "estimator": "base_estimator",
    "penalty": "algorithm",
    "search_l2_regularization": "sl2",
    "depth_penalty": "reg_depth",
    "n_searched_trees": "n_tree_search",
    "correction_interval": "opt_interval",
}
#: For each name that a user may try, our names for it, in order of preference.
_OURS = {
    name: ours.split()
    for ours, others in _OTHER_NAMES.items()
    for name in f"{ours} {others}".split()
} | {"n_iter": ["n_estimators", "n_sweeps"], "criterion": ["criterion"]}

# These names need more than renaming. Each sentence is said only if the estimator has our name.
_CONVERSIONS = {
    "auto_class_weights is_unbalance": "Give class_weight='balanced'.",
    "scale_pos_weight": "A weight of k is class_weight={0: 1, 1: k}.",
    "border_count": "It counts the bins, which are one more than the borders.",
    "colsample_bylevel rsm": "It draws the columns for each split.",
    "min_impurity_decrease": "It is a total gain, and not one for each unit of weight.",
    "eval_set evals valid_sets": "Call fit(X, y, X_val=X_val, y_val=y_val).",
    "eval_group group": "It has an id for each row, and not the size of each group.",
    "base_margin baseline init_score": "Add the values to X as a column, and give its name.",
    "init_model xgb_model": "Set warm_start=True on the fitted model, and raise n_estimators.",
    "early_stopping_round early_stopping_rounds od_wait": (
        "It applies when early_stopping is on, or fit is given X_val and y_val."
    ),
}
# This parameter of ours is in other units than all the names that lead to it.
_UNITS = {"min_impurity_decrease": "It is a gain for each unit of weight, and not a total gain."}
# These have no single counterpart.
_ADVICE = {
    "algorithm": "Leave it out: AdaBoost classifies by SAMME, and only RGF has a choice.",
    "alpha": (
        "In a booster, the level of a quantile is 'quantile', the threshold of the Huber loss is "
        "'huber_delta', and the L1 penalty is 'l1_regularization'."
    ),
    "bagging_freq subsample_freq": "Leave it out: a booster's 'subsample' applies in every round.",
    "base_score boost_from_average init": (
        "A booster starts from the best constant. To start from other scores, add them to X as a "
        "column, and give its name as 'offset'."
    ),
    "booster boosting boosting_type": (
        "There is no DART or linear booster. GOSS and its like are in 'sampling_method', and a "
        "random forest is an estimator of its own."
    ),
    "callbacks": (
        "Early stopping is set by 'n_iter_no_change', and a progress bar by 'verbose'. "
        "scikit-learn's callbacks go to set_callbacks."
    ),
    "ccp_alpha": "Only CART and forests prune by it. A booster has 'min_split_gain'.",
    "check_input": "Leave it out: the input is always checked.",
    "criterion": "Leave it out: this estimator has only one way to score a split.",
    "device device_type task_type": "Leave it out: treelearn runs on the CPU.",
    "enable_categorical": "Leave it out: categories and text are always read.",
    "feature_name feature_names": "Names come from the columns of a data frame.",
    "importance_type": "Leave it out: feature_importances_ is always the fraction of the gain.",
    "feature_weights linear_tree max_delta_step": "treelearn has nothing like it.",
    "max_cat_threshold multi_strategy subsample_for_bin": "Leave it out: it cannot be chosen.",
    "min_samples_split min_weight_fraction_leaf": (
        "A booster limits its leaves by 'min_samples_leaf'."
    ),
    "missing use_missing zero_as_missing": "NaN and None are missing. Put those in X instead.",
    "num_class": "Leave it out: the classes come from y.",
    "num_parallel_tree": "Leave it out: a random forest is an estimator of its own.",
    "tree_method": "HistGBDT splits between bins, and GBDT finds exact splits.",
    "use_best_model": "Leave it out: a booster that stops early keeps its best round.",
    "use_label_encoder": "Leave it out: the labels may be of any type.",
    "validate_parameters": "Leave it out: the parameters are always checked.",
}


def check_names(cls: Any, method: str, given: Iterable[str]) -> None:
    """Refuse the keywords that a method does not take, with a line of advice for each.

    `method` is "__init__" or "fit". A keyword that has no advice is left to the usual error.
    """
    owner = cls.__name__ + (".fit" if method == "fit" else "")
    lines = [
        f"{owner} has no parameter {name!r}. {advice}"
        for name in given
        if name not in _list_keywords(cls, method) and (advice := _advise(cls, method, name))
    ]
    if lines:
        raise InputError("\n".join(lines))


def with_name_check(cls: Any, method: str) -> Callable[..., Any]:
    """Return a method that calls `check_names` first, and has the signature of the original."""
    # A class may inherit a method that has been given the check already.
    original = inspect.unwrap(getattr(cls, method))

    @wraps(original)
    def checked(self: Any, /, *arguments: Any, **given: Any) -> Any:
        if not given.keys() <= _list_keywords(cls, method):
            check_names(cls, method, given)
        return original(self, *arguments, **given)

    cast(FunctionType, checked).__kwdefaults__ = original.__kwdefaults__
    return checked


@lru_cache(maxsize=256)
def _list_keywords(cls: Any, method: str) -> frozenset[str]:
    return frozenset(inspect.signature(getattr(cls, method)).parameters)


def _advise(cls: Any, method: str, name: str) -> str:
    """Return what to do in place of passing `name` to `method`, or "" if nothing is known."""
    for ours in (name, *_OURS.get(name, ())):
        for place, where in (("__init__", "the constructor"), ("fit", "fit")):
            if ours in _list_keywords(cls, place):
                advice = f"Use {ours!r}." if place == method else f"Give {ours!r} to {where}."
                conversion = _look_up(name, _CONVERSIONS) or _UNITS.get(ours, "")
                return f"{advice} {conversion}".strip()
    if advice := _look_up(name, _ADVICE):
        return advice
    if name in _OURS and name not in _OURS[name]:
        return f"treelearn calls it {_OURS[name][0]!r}, which only other estimators have."
    return ""


def _look_up(name: str, table: dict[str, str]) -> str:
    return next((text for names, text in table.items() if name in names.split()), "")
