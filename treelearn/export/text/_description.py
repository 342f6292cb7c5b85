"""Gather the facts about a fitted model that ``describe`` reports."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np

from treelearn._data.decoding import decode_category
from treelearn._data.encodings import PLAIN, NumericEncoding, OrdinalEncoding
from treelearn._data.errors import show
from treelearn._model.cascade import Cascade
from treelearn._model.features.derived import list_derived
from treelearn._model.model import Model
from treelearn._model.rules import RuleModel
from treelearn._model.scans import Scans
from treelearn.export.text._formatting import format_count, format_value
from treelearn.export.text._names import Named
from treelearn.export.text._report import Report
from treelearn.export.text.evaluation._evaluation import evaluate

_MAX_COLUMNS, _MAX_EXAMPLES, _MAX_LISTED = 30, 3, 12
_MAX_EXAMPLE_LENGTH = 30
_KINDS = {
    "instant": "datetime",
    "empty": "empty, ignored",
    "time": "time of day",
    "hash": "categories, known by their hashes",
}
_REPORTED_ATTRIBUTES = (
    *("ccp_alpha_", "max_features_", "window_sizes_", "oob_score_"),
    *("max_samples_", "offset_", "is_optimal_"),
)


def describe(
    model: Any,
    X: Any = None,
    y: Any = None,
    *,
    sample_weight: Any = None,
    groups: Any = None,
    feature_names: Any = None,
    class_names: Any = None,
) -> Report:
    """Summarise a fitted model, and evaluate it on a table if one is given.

    The summary has the model's inputs, settings, size, learning curve and importances. For
    HistGBDT, it also lists the derived columns, and the members that are averaged.

    Parameters
    ----------
    model : estimator
        Any fitted treelearn estimator.
    X : table of shape (n_samples, n_features), default=None
        Rows that the model was not fitted on. They add the main effects, which are the partial
        dependence on each of the six most important columns.
    y : array-like of shape (n_samples,) or (n_samples, n_outputs), default=None
        The true targets of ``X``. They add scores, a confusion matrix or residuals, and
        calibration.
    sample_weight : array-like of shape (n_samples,), default=None
        The rows' weights in all that is computed from ``y``. The main effects are unweighted.
    groups : array-like of shape (n_samples,), default=None
        The id of each row's query. A ranker needs it with ``y``, and other models refuse it.
    feature_names : list of str, default=None
        A name for each column. None means the labels of the training table, or else x0, x1, ...
    class_names : list of str, default=None
        A name for each class, in the order of ``classes_``. Several outputs need a list for each.

    Returns
    -------
    report
        It prints as text, and a notebook shows it as HTML. ``report.to_html()`` returns that.

    Examples
    --------
    >>> from treelearn import CARTClassifier, describe
    >>> print(describe(CARTClassifier(max_depth=3).fit([["a"], ["b"]], ["no", "yes"])))
    CARTClassifier
    <BLANKLINE>
    Model
      classes          no, yes
      size             1 tree, 2 leaves, depth 1
      training weight  2 rows
    <BLANKLINE>
    Settings
      max_depth      3
      ccp_alpha_     0.0
      max_features_  1
    <BLANKLINE>
    Inputs
      x0  100.0%  2 categories: a, b
    """
    fitted = Named.read(model, feature_names, class_names)
    sections = evaluate(fitted, X, y, sample_weight, groups)
    model = fitted.estimator
    importances = getattr(model, "feature_importances_", None)
    n_columns = model.n_features_in_
    order = np.arange(n_columns) if importances is None else np.argsort(-importances, kind="stable")
    inputs = [
        (
            format_value(fitted.column_name(at)),
            None if importances is None else float(importances[at]),
            _format_type(fitted, at),
        )
        for at in order[:_MAX_COLUMNS].tolist()
    ]
    if len(rest := order[_MAX_COLUMNS:]):
        inputs.append(
            (
                f"{len(rest):,} others",
                None if importances is None else float(importances[rest].sum()),
                "",
            )
        )
    facts = {
        "Model": list(_list_facts(fitted)),
        "Members": list(_list_members(model)),
        "Settings": list(_list_settings(model)),
    }
    return Report(fitted.name, facts, _list_curves(model), inputs, sections)


def _join_some(texts: list[str], n_total: int) -> str:
    """Join the first texts of a list of `n_total`, and say how many more there are."""
    return ", ".join(texts + [f"... {n_total - len(texts):,} more"] * (n_total > len(texts)))


def _format_type(fitted: Named, index: int) -> str:
    """Return a column's type as text, with a few of its categories if it has any."""
    if fitted.learners:
        return ""
    if (offset := getattr(fitted.model, "offset", None)) and offset.column == index:
        return "offset, added to the score"
    if index in fitted.schema.text_columns:
        return "free text"
    encoding = fitted.schema.encodings.get(index, PLAIN)
    if isinstance(encoding, NumericEncoding):
        return _KINDS.get(encoding.kind, encoding.kind) + ", read from text" * encoding.is_from_text
    if isinstance(encoding, OrdinalEncoding):
        categories, codes = encoding.categories, encoding.order[:_MAX_EXAMPLES].tolist()
        adjective, separator = "ordered ", " < "
    else:
        categories, codes = encoding, list(range(min(len(encoding), _MAX_EXAMPLES)))
        adjective, separator = "", ", "
    examples = [_format_example(decode_category(categories, code)) for code in codes]
    count = format_count(len(categories), f"{adjective}category", f"{adjective}categories")
    return f"{count}: {separator.join(examples + ['...'] * (len(categories) > len(examples)))}"


def _format_example(category: Any) -> str:
    """Return a category as text. A long one is cut short, and ends in three dots."""
    if isinstance(category, str) and len(category) > _MAX_EXAMPLE_LENGTH:
        category = category[: _MAX_EXAMPLE_LENGTH - 3] + "..."
    return format_value(category)


def _list_facts(fitted: Named) -> Iterator[tuple[str, str]]:
    """Yield the label and the text of each line about the model's classes, size and inputs."""
    model = fitted.model
    if fitted.is_multi_label:
        yield "labels", f"{len(fitted.classes):,}"
    for classes in () if fitted.is_multi_label else fitted.classes:
        yield "classes", _join_some(list(map(format_value, classes[:_MAX_LISTED])), len(classes))
    if hasattr(fitted.estimator, "predict_survival"):
        yield "prediction", "a risk, which is higher for an earlier event"
    if hasattr(fitted.estimator, "score_samples"):
        yield "prediction", "-1 for an outlier, whose score is below offset_, and otherwise 1"
    if members := _get_members(fitted.estimator):
        yield "form", f"a weighted average of {len(members)} members, each boosted by itself"
    if fitted.learners:
        yield "size", format_count(len(fitted.learners), "learner")
    elif isinstance(model, Model):
        forest = model.forest
        leaves = format_count(int(forest.is_leaf.sum()), "leaf", "leaves")
        yield (
            "size",
            f"{format_count(forest.n_trees, 'tree')}, {leaves}, depth {forest.depths().max()}",
        )
        if hasattr(fitted.estimator, "library_"):
            yield "imported from", fitted.estimator.library_
        elif model.combine in ("sum", "vote"):
            yield "training weight", format_count(float(forest.weight[0]), "row")
    elif isinstance(model, RuleModel):
        n_rules = sum(len(each.rules) for each in model.rule_sets)
        yield (
            "size",
            f"{format_count(n_rules, 'rule')} in {format_count(len(model.rule_sets), 'set')}",
        )
    elif isinstance(model, Cascade | Scans):
        stages, stage = (
            (model.layers, "layer") if isinstance(model, Cascade) else (model.scans, "window")
        )
        n_trees = sum(compact.forest.n_trees for each in stages for compact in each.forests)
        yield "size", f"{format_count(n_trees, 'tree')} in {format_count(len(stages), stage)}"
    yield from _list_derived_columns(fitted)


def _list_derived_columns(fitted: Named) -> Iterator[tuple[str, str]]:
    """Yield a line for each kind of derived column. A long one names those with the most gain."""
    model = fitted.model
    columns = list_derived(getattr(model, "derived", getattr(model, "lookups", ())))
    gains = np.zeros(len(columns))
    if columns and isinstance(model, Model):
        gains = model.forest.gain_fractions(model.n_columns)[model.schema.n_columns :]
    by_heading: dict[str, dict[str, float]] = defaultdict(lambda: defaultdict(float))
    for (each, index), gain in zip(columns, gains.tolist(), strict=True):
        sources = [format_value(fitted.column_name(at)) for at in each.sources]
        by_heading[each.heading][each.column_name(index, sources)] += gain
    for heading, gain_of in by_heading.items():
        names = list(gain_of)
        if len(names) > _MAX_LISTED:
            names.sort(key=gain_of.__getitem__, reverse=True)
        yield heading, _join_some(names[:_MAX_LISTED], len(names))


def _get_members(model: Any) -> list[dict[str, Any]]:
    """Return the members that a model averages, or an empty list if it is no such average."""
    preset = getattr(model, "best_params_", {}).get("preset")
    return preset if isinstance(preset, list) else []


def _list_members(model: Any) -> Iterator[tuple[str, str]]:
    """Yield a line for each member, with its weight, its trees and its kinds of derived column."""
    for number, member in enumerate(_get_members(model), 1):
        trees = f"preset {member['preset']!r}" if member["preset"] else "plain trees"
        kinds = ", ".join(member["derived_features"])
        derived = f"derived features: {kinds}" if kinds else "no derived features"
        yield f"member {number}", f"weight {member['weight']:.0%}, {trees}, {derived}"


def _list_settings(model: Any) -> Iterator[tuple[str, str]]:
    """Yield the parameters that the user changed, and then the settings that the model chose."""
    defaults = type(model)().get_params(deep=False)
    for name, value in model.get_params(deep=False).items():
        if repr(value) != repr(defaults[name]):
            yield name, show(value)
    for name in ("loss", "preset"):
        chosen = getattr(model, "best_params_", {}).get(name)
        if isinstance(chosen, str) and chosen != getattr(model, name):
            yield f"chosen {name}", show(chosen)
    for name, value in getattr(model, "settings_", {}).items():
        if name == "trees":
            for parameters in dict.fromkeys(
                ", ".join(f"{k}={v!r}" for k, v in each.items()) for each in value
            ):
                yield "chosen trees", parameters
        elif name != "ordered" and getattr(model, name, None) != value and value is not False:
            yield f"chosen {name}", show(value)
    yield from (
        (name, show(getattr(model, name))) for name in _REPORTED_ATTRIBUTES if hasattr(model, name)
    )


def _list_curves(model: Any) -> dict[str, list[float]]:
    """Return each learning curve by name. A curve starts with the first round."""
    curves = {}
    if hasattr(model, "ndcg_at"):
        name = f"NDCG@{model.ndcg_at}" if model.ndcg_at else "NDCG"
        curves[f"training {name}"] = model.train_score_[1:]
        curves[f"validation {name}"] = model.validation_score_[1:]
    elif hasattr(model, "train_score_"):
        curves["training loss"] = -model.train_score_[1:]
        is_loss = model.scoring == "loss"
        name = "validation loss" if is_loss else "validation score"
        curves[name] = model.validation_score_[1:] * (-1 if is_loss else 1)
    elif hasattr(model, "validation_score_"):
        curves["validation score by layer"] = model.validation_score_
    elif hasattr(model, "estimator_errors_"):
        curves["error of each learner"] = model.estimator_errors_
    return {name: values.tolist() for name, values in curves.items() if np.isfinite(values).any()}
