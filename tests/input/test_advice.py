"""The errors for common mistakes give advice that works."""

import numpy as np
import pandas as pd
import pytest

from treelearn import CARTRegressor


@pytest.mark.parametrize(
    ("cells", "advice", "follow"),
    [
        (
            [f"{hour}:{minute}0" for hour in range(8, 18) for minute in range(6)],
            r"pandas\.to_datetime\(column, format=",
            lambda column: pd.to_datetime(column, format="%H:%M"),
        ),
        (
            [f"{day}/04/2021" for day in range(1, 31)],
            r"pandas\.to_datetime\(column, format=",
            lambda column: pd.to_datetime(column, format="%d/%m/%Y"),
        ),
        (
            [*map(str, range(150, 200)), "1,70"],
            r"pandas\.to_numeric\(column, errors='coerce'\)",
            lambda column: pd.to_numeric(column, errors="coerce"),
        ),
    ],
)
def test_a_refused_spelling_names_the_parser_for_its_kind(cells, advice, follow):
    X, y = pd.DataFrame({"x": cells}), np.arange(len(cells))
    with pytest.raises(ValueError, match=advice):
        CARTRegressor().fit(X, y)
    assert CARTRegressor().fit(X.apply(follow), y).score(X.apply(follow), y) == 1


def test_one_row_as_a_series_or_a_dict_is_answered_with_a_table_of_one_row():
    X = pd.DataFrame({"plan": ["free", "pro"], "visits": [1, 40]})
    model = CARTRegressor().fit(X, [0, 1])
    with pytest.raises(ValueError, match=r"table\.iloc\[\[position\]\]"):
        model.predict(X.iloc[1])
    with pytest.raises(ValueError, match=r"DataFrame\(\[row\]\)"):
        model.predict(X.iloc[1].to_dict())
