"""When any one allocation fails, a kernel raises MemoryError and cleans up safely."""

from itertools import count
from types import SimpleNamespace

import numpy as np
import pytest
from mixed_tables import MAKERS, answer, draw_fixed_problem, make_small
from numpy.testing import assert_array_equal

from treelearn._runtime import memory

# Later blocks mostly repeat the first tree's, so they are sampled.
N_FIRST_BLOCKS = 60


def failing_at(number):
    """Return a substitute for NumPy, in which the allocation with this number fails."""
    numbers = count()

    def empty(*arguments):
        if next(numbers) == number:
            raise MemoryError
        return np.empty(*arguments)

    return SimpleNamespace(empty=empty, uint8=np.uint8, numbers=numbers)


@pytest.mark.parametrize("name", [name for name in MAKERS if name.endswith("Classifier")])
def test_each_block_may_fail(name, monkeypatch):
    model = make_small(name)
    (X, y, _), _ = draw_fixed_problem(model, 120)
    X = X.iloc[:, [0, 5]]
    monkeypatch.setattr(memory, "np", counter := failing_at(None))
    expected = answer(model.fit(X, y), X)
    n_blocks = next(counter.numbers)
    assert n_blocks > 0
    for number in range(n_blocks):
        if number < N_FIRST_BLOCKS or number % (n_blocks // 20) == 0:
            monkeypatch.setattr(memory, "np", failing_at(number))
            with pytest.raises(MemoryError):
                answer(model.fit(X, y), X)
    monkeypatch.undo()
    assert_array_equal(answer(model, X), expected)
