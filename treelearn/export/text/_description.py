"""What a fitted model has to say about itself."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from treelearn._data.decoding import decode_category
from treelearn._data.encodings import PLAIN, CategoricalEncoding
from treelearn._data.errors import show
from treelearn._model.cascade import Cascade
from treelearn._model.fitted import Fitted
from treelearn._model.model import Model
from treelearn._model.rules import RuleModel
from treelearn._model.scans import Scans
from treelearn.export.text._formatting import count, say
from treelearn.export.text._report import Report

_MAX_COLUMNS, _MAX_EXAMPLES, _MAX_LISTED = 30, 3, 12
_KINDS = {"instant": "datetime", "empty": "empty, ignored", "time": "time of day"}
_CHOICES = ("ccp_alpha_", "max_features_", "window_sizes_", "oob_score_")


def describe(model: Any) -> Report:
    """Sum up a fitted model: its inputs, settings, size, learning curve and importances.

    Parameters
    ----------
    model : estimator
        Any of treelearn's, fitted.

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
      x0  100.0%  2 levels: a, b
    """
    fitted = Fitted.of(model)
    shares = getattr(model, "feature_importances_", None)
    n_columns = model.n_features_in_
    order = np.arange(n_columns) if shares is None else np.argsort(-shares, kind="stable")
    inputs = [
        (
            say(fitted.column_name(at)),
            None if shares is None else float(shares[at]),
            _say_type(fitted, at),
        )
        for at in order[:_MAX_COLUMNS].tolist()
    ]
    if len(rest := order[_MAX_COLUMNS:]):
        inputs.append(
            (f"{len(rest):,} others", None if shares is None else float(shares[rest].sum()), "")
        )
    facts = {"Model": list(_list_facts(fitted)), "Settings": list(_list_settings(model))}
    return Report(fitted.name, facts, _list_curves(model), inputs)


def _list(words: list[str], n_in_all: int) -> str:
    return ", ".join(words + [f"... {n_in_all - len(words):,} more"] * (n_in_all > len(words)))


def _say_type(fitted: Fitted, index: int) -> str:
    if fitted.learners:
        return ""
    encoding = fitted.schema.encodings.get(index, PLAIN)
    if not isinstance(encoding, CategoricalEncoding):
        return _KINDS.get(encoding.kind, encoding.kind)
    examples = [
        say(decode_category(encoding, code))[:30]
        for code in range(min(len(encoding), _MAX_EXAMPLES))
    ]
    return f"{count(len(encoding), 'level')}: {', '.join(examples)}" + ", ..." * (
        len(encoding) > len(examples)
    )


def _list_facts(fitted: Fitted) -> Iterator[tuple[str, str]]:
    model = fitted.model
    for classes in fitted.classes:
        yield "classes", _list(list(map(say, classes[:_MAX_LISTED])), len(classes))
    if fitted.learners:
        yield "size", count(len(fitted.learners), "learner")
    elif isinstance(model, Model):
        forest = model.forest
        leaves = count(int(forest.is_leaf.sum()), "leaf", "leaves")
        yield "size", f"{count(forest.n_trees, 'tree')}, {leaves}, depth {forest.depths().max()}"
        if model.combine in ("sum", "vote"):
            yield "training weight", count(float(forest.weight[0]), "row")
    elif isinstance(model, RuleModel):
        n_rules = sum(len(each.rules) for each in model.rule_sets)
        yield "size", f"{count(n_rules, 'rule')} in {count(len(model.rule_sets), 'set')}"
    elif isinstance(model, Cascade | Scans):
        stages, stage = (
            (model.layers, "layer") if isinstance(model, Cascade) else (model.scans, "window")
        )
        n_trees = sum(grove.forest.n_trees for each in stages for grove in each.groves)
        yield "size", f"{count(n_trees, 'tree')} in {count(len(stages), stage)}"
    by_heading: dict[str, list[str]] = {}
    for each in getattr(model, "derived", getattr(model, "lookups", ())):
        sources = [say(fitted.column_name(at)) for at in each.sources]
        names = dict.fromkeys(each.column_name(at, sources) for at in range(each.n_columns))
        by_heading.setdefault(each.heading, []).extend(names)
    for heading, listed in by_heading.items():
        yield heading, _list(listed[:_MAX_LISTED], len(listed))


def _list_settings(model: Any) -> Iterator[tuple[str, str]]:
    """Those that the user changed, and then those that the model chose."""
    defaults = type(model)().get_params(deep=False)
    for name, value in model.get_params(deep=False).items():
        if repr(value) != repr(defaults[name]):
            yield name, show(value)
    for name, value in getattr(model, "settings_", {}).items():
        if name == "trees":
            for shape in dict.fromkeys(
                ", ".join(f"{k}={v!r}" for k, v in each.items()) for each in value
            ):
                yield "chosen trees", shape
        elif name != "ordered" and getattr(model, name, None) != value and value is not False:
            yield f"chosen {name}", show(value)
    yield from ((name, show(getattr(model, name))) for name in _CHOICES if hasattr(model, name))


def _list_curves(model: Any) -> dict[str, list[float]]:
    """By round, from the first."""
    curves = {}
    if hasattr(model, "train_score_"):
        curves["training loss"] = -model.train_score_[1:]
        is_loss = model.scoring == "loss"
        name = "validation loss" if is_loss else "validation score"
        curves[name] = model.validation_score_[1:] * (-1 if is_loss else 1)
    elif hasattr(model, "validation_score_"):
        curves["validation score by layer"] = model.validation_score_
    elif hasattr(model, "estimator_errors_"):
        curves["error of each learner"] = model.estimator_errors_
    return {name: values.tolist() for name, values in curves.items() if np.isfinite(values).any()}
