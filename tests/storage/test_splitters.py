"""scikit-learn's splitters are stored as data, and a file can name no other class."""

import numpy as np
import pytest

from treelearn._storage import splitters

ARGUMENTS = {"LeavePGroupsOut": (2,), "LeavePOut": (2,), "PredefinedSplit": ([0, 1, -1],)}


@pytest.mark.parametrize("name", splitters._SPLITTERS)
def test_a_splitter_is_rebuilt_with_its_arguments(name):
    splitter = splitters._SPLITTERS[name](*ARGUMENTS.get(name, ()))
    copy = splitters.decode(splitters.encode(splitter))
    assert splitters.is_known(copy) and type(copy) is type(splitter)
    np.testing.assert_equal(vars(copy), vars(splitter))


def test_other_classes_are_unknown():
    with pytest.raises(KeyError):
        splitters.decode(["GridSearchCV", {}])
