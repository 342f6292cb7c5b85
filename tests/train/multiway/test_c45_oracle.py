"""Compare the compiled C4.5 with a slow, plain one."""

import numpy as np
import pytest
from classic_tables import CATEGORICAL, N_CATEGORIES, count_nodes, draw_mixed
from numpy.testing import assert_allclose
from plain_c45 import PlainC45
from scipy.sparse import csr_array

from treelearn import C45Classifier
from treelearn._train.multiway.pruning import ErrorBound


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("missing", [0, 0.15])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"pruning": None},
        {"binary_splits": True},
        {"subtree_raising": False},
        {"min_samples_leaf": 5},
    ],
    ids=str,
)
def test_the_tree_is_the_plain_one(seed, missing, options):
    X, y = draw_mixed(seed, missing=missing, n_classes=2 + seed)
    weights = np.random.default_rng(seed).uniform(1, 3, len(y)) if seed % 2 else np.ones(len(y))
    weights /= weights.mean()
    model = C45Classifier(categorical_features=CATEGORICAL, **options)
    plain = PlainC45(
        X,
        y,
        weights,
        N_CATEGORIES,
        min_weight=model.min_samples_leaf,
        binary=model.binary_splits,
        raising=model.subtree_raising,
    ).fit(prunes=model.pruning)
    later = draw_mixed(seed + 100, missing=0.2)[0]
    expected = [plain.predict(row) for row in later]
    for table in (X, csr_array(X)):
        model.fit(table, y, weights)
        assert count_nodes(model) == plain.count_nodes() > 5
        assert_allclose(model.predict_proba(later), expected, atol=1e-9)


@pytest.mark.parametrize(
    ("weight", "errors", "j48", "c50"),
    [
        (1, 0, 0.75, 0.75),
        (6, 0, 1.237797, 1.237797),
        (1.2, 0.5, 1.011012, 0.978012),
        (6, 0.5, 1.770652, 1.782141),
        (2, 1, 1.791493, 1.796241),
        (16, 1, 2.475715, 2.506894),
        (14, 5, 6.761120, 6.794993),
        (100, 10, 12.749611, 12.814705),
    ],
)
def test_pessimistic_errors(weight, errors, j48, c50):
    found = [ErrorBound(0.25, is_c50)(weight, errors) for is_c50 in (False, True)]
    assert_allclose(found, [j48, c50], atol=1e-6)
