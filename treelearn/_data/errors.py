"""The error for input and parameters that cannot be used."""

import reprlib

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
