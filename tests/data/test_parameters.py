"""Each constraint accepts and refuses the values that it describes."""

from types import SimpleNamespace

import numpy as np
import pytest

from treelearn._data.parameters import (
    CATEGORICAL_FEATURES,
    CLASS_WEIGHT,
    N_JOBS,
    RANDOM_STATE,
    Boolean,
    Fraction,
    Integer,
    OneOf,
    Real,
    check_parameters,
)


@pytest.mark.parametrize(
    ("constraint", "good", "bad"),
    [
        (Integer(1, 5), [1, 5, np.uint8(3)], [0, 6, 2.0, True, "2", None]),
        (Real(0), [0, 1e300, np.float32(2)], [-1e-9, np.nan, np.inf, True, 10**400, "1"]),
        (Real(0, 1, open_low=True, open_high=True), [0.5], [0, 1]),
        (Fraction(), [1.0, np.float32(0.5)], [0.0, 1, np.int64(1), 1.5, np.nan]),
        (Fraction(open_low=False, open_high=True), [0.0], [1.0, 0]),
        (OneOf("a", None), ["a", None], ["b", 0, np.array(["a", "a"])]),
        (Boolean(), [True, np.False_], [1, "True"]),
        (N_JOBS, [None, -1, 4], [0, 1.0, True]),
        (RANDOM_STATE, [None, 0, np.random.RandomState(0)], [-1, 2**32, 0.5]),
        (CLASS_WEIGHT, [None, "balanced", {0: 1}, [{0: 1}]], ["auto", 1]),
        (CATEGORICAL_FEATURES, ["all", None, [], np.arange(2), range(2)], ["name", 0, np.int8(0)]),
    ],
)
def test_constraint_accepts_only_good_values(constraint, good, bad):
    assert [value for value in good if not constraint.accepts(value)] == []
    assert [value for value in bad if constraint.accepts(value)] == []


@pytest.mark.parametrize("error", [ValueError, TypeError])
def test_error_gives_the_name_the_value_and_what_is_allowed(error):
    with pytest.raises(error) as caught:
        check_parameters(SimpleNamespace(size=1.5), {"size": Integer(1) | Fraction() | OneOf(None)})
    assert str(caught.value) == (
        "The 'size' parameter of SimpleNamespace must be an integer of at least 1 or a float in "
        "(0, 1] or None. Got 1.5 instead."
    )
