"""A report stays true and legible on columns of long texts."""

import numpy as np
import pandas as pd

import treelearn as tl
from treelearn._model.fitted import Fitted
from treelearn.inspection._dependence import partial_dependence


def test_a_text_that_is_no_category_is_not_shown_as_missing():
    notes = [f"stolen from room {at}" for at in range(60)] + ["nothing to add"] * 120 + [None] * 20
    X, y = pd.DataFrame({"note": notes}), np.repeat([9.0, 5, 1], [60, 120, 20])
    model = tl.HistGBDTRegressor(5, learning_rate=1, text_features=["note"]).fit(X, y)
    found = partial_dependence(
        Fitted.of(model), model._read_table(X), [0], max_values=8, max_rows=None
    )
    (grid,) = found.grids
    assert (grid.values, grid.n_left_out) == (["nothing to add", None], 60)
    assert grid.fractions.tolist() == [0.6, 0.1]
    np.testing.assert_allclose(found.means[:, 0], model.predict(X.iloc[[60, -1]]))


def test_a_long_category_is_shortened_inside_its_quotes():
    model = tl.CARTClassifier().fit([["Desktop, electronic medical record"], ["Mail"]], [0, 1])
    assert "2 categories: 'Desktop, electronic medical...', Mail" in str(tl.describe(model))
