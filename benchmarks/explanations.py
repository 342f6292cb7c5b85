"""Time SHAP interaction values, and SHAP values against a background, beside the package shap.

shap is given the very trees that treelearn has fitted, and the two results are checked to agree.
Building its explainer is not timed. Both use one thread.
"""

import argparse
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import report
import shap
import tasks
from boosters import in_xgboost, ours
from report import HEADER, Row, time_calls

import treelearn

N_BACKGROUND_ROWS = 100


def describe_to_shap(model: Any) -> dict[str, Any]:
    """Return a model of numeric splits as the dict that ``shap.TreeExplainer`` reads."""
    summed, trees = model._model.as_sum(), []
    assert not summed.derived
    for tree in summed.forest.split(1):
        left = np.where(tree.is_leaf, -1, tree.first_child)
        right = np.where(tree.is_leaf, -1, left + 1)
        trees.append(
            {
                "children_left": left,
                "children_right": right,
                "children_default": np.where(tree.missing_child, right, left),
                "features": tree.column,
                "thresholds": tree.threshold,
                "values": tree.value,
                # shap overwrites these if it is given a background.
                "node_sample_weight": tree.weight.copy(),
            }
        )
    return {"trees": trees, "base_offset": summed.base}


def compare(job: str, explain: Any, peer: Any, **others: Any) -> Row:
    np.testing.assert_allclose(explain().values, peer(), atol=1e-5)
    return Row(job, 1, time_calls({"treelearn": explain, "shap": peer, **others}), 2)


def shap_extensions() -> Iterator[Row]:
    """Time a booster of 100 trees of 63 leaves, and a forest of 10 full trees, on 28 columns."""
    task = tasks.dense(20_000)
    X, y, background = task.X, task.y, task.X[:N_BACKGROUND_ROWS]
    booster = ours(True, 1).set_params(derived_features=[]).fit(X, y)
    forest = treelearn.RandomForestClassifier(10, random_state=0).fit(X, y)
    # shap leaves an XGBoost model to XGBoost's own code, so one of equal settings is timed too.
    native = shap.TreeExplainer(in_xgboost(True, 1).fit(X, y)).shap_interaction_values
    for name, model, n_rows in ("boosted", booster, 32), ("forest", forest, 4):
        explain, rows = partial(treelearn.shap_values, model, n_jobs=1), task.X_test[:n_rows]
        yield compare(
            f"Interactions, {name}, {n_rows} rows",
            partial(explain, rows, interactions=True),
            partial(shap.TreeExplainer(describe_to_shap(model)).shap_interaction_values, rows),
            **{"XGBoost": partial(native, rows)} if model is booster else {},
        )
        peer = shap.TreeExplainer(describe_to_shap(model), background)
        for rows in task.X_test[:1], task.X_test[:100]:
            yield compare(
                f"Background, {name}, {len(rows)} row" + "s" * (len(rows) > 1),
                partial(explain, rows, background=background),
                partial(peer.shap_values, rows, check_additivity=False),
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=report.MIN_RUNS, help="of each timed call")
    report.MIN_RUNS = parser.parse_args().runs
    print(HEADER)
    for row in shap_extensions():
        print(row, flush=True)
