"""The error for input and parameters that cannot be used."""

import reprlib
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

_SHORT = reprlib.Repr()
_SHORT.maxstring = _SHORT.maxother = 80


class InputError(ValueError, TypeError):
    """A wrong value or type. It has both bases because scikit-learn's callers may catch either."""


def show(value: object) -> str:
    """Return a short repr of a value for a message, without NumPy's wrapper around scalars."""
    if isinstance(value, np.generic) and value.dtype.kind not in "mM":
        value = value.item()
    return _SHORT.repr(value)


@contextmanager
def naming_validation_data() -> Iterator[None]:
    """Say in any ValueError that is raised within the context that it is about X_val or y_val."""
    try:
        yield
    except ValueError as error:
        raise type(error)(f"In X_val, y_val or sample_weight_val: {error}") from None
