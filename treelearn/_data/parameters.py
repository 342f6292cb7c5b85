"""Constraints on the values of parameters. ``a | b`` accepts what either of the two accepts."""

import math
import numbers
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from treelearn._data.errors import InputError, show


class Constraint(ABC):
    """A set of allowed values. ``str(constraint)`` completes the sentence "It must be ..."."""

    @abstractmethod
    def accepts(self, value: Any) -> bool: ...

    @abstractmethod
    def __str__(self) -> str: ...

    def __or__(self, other: "Constraint") -> "Constraint":
        return _Either(self, other)


@dataclass(frozen=True)
class _Either(Constraint):
    """The union of two constraints."""

    first: Constraint
    second: Constraint

    def accepts(self, value: Any) -> bool:
        return self.first.accepts(value) or self.second.accepts(value)

    def __str__(self) -> str:
        return f"{self.first} or {self.second}"


def _is_integer(value: Any) -> bool:
    return isinstance(value, int | np.integer) and not isinstance(value, bool)


@dataclass(frozen=True)
class Integer(Constraint):
    """An integer, but not a bool, from ``low`` to ``high`` inclusive."""

    low: int
    high: int | None = None

    def accepts(self, value: Any) -> bool:
        return (
            _is_integer(value) and value >= self.low and (self.high is None or value <= self.high)
        )

    def __str__(self) -> str:
        if self.high is None:
            return f"an integer of at least {self.low}"
        return f"an integer from {self.low} to {self.high}"


@dataclass(frozen=True)
class Real(Constraint):
    """A finite number from ``low`` to ``high``. It may be an integer, but not a bool."""

    low: float
    high: float | None = None
    _: KW_ONLY
    open_low: bool = False
    open_high: bool = False

    def accepts(self, value: Any) -> bool:
        if not isinstance(value, float | numbers.Real) or isinstance(value, bool):
            return False
        try:
            number = float(value)
        except OverflowError:
            return False
        high = math.inf if self.high is None else self.high
        return (
            math.isfinite(number)
            and (number > self.low if self.open_low else number >= self.low)
            and (number < high if self.open_high else number <= high)
        )

    def interval(self) -> str:
        start = f"({self.low:g}" if self.open_low else f"[{self.low:g}"
        if self.high is None:
            return f"{start}, inf)"
        return f"{start}, {self.high:g}{')' if self.open_high else ']'}"

    def __str__(self) -> str:
        return f"a number in {self.interval()}"


class Fraction(Real):
    """A float from 0 to 1. An integer is refused, because it would mean a count."""

    def __init__(self, *, open_low: bool = True, open_high: bool = False) -> None:
        super().__init__(0.0, 1.0, open_low=open_low, open_high=open_high)

    def accepts(self, value: Any) -> bool:
        return not _is_integer(value) and super().accepts(value)

    def __str__(self) -> str:
        return f"a float in {self.interval()}"


class OneOf(Constraint):
    """One of the listed strings, or None if that is listed."""

    def __init__(self, *values: str | None) -> None:
        self.values = values

    def accepts(self, value: Any) -> bool:
        return (value is None or isinstance(value, str)) and value in self.values

    def __str__(self) -> str:
        return " or ".join(map(repr, self.values))


@dataclass(frozen=True)
class Instance(Constraint):
    """An instance of one of ``types``, which messages call ``description``."""

    types: type | tuple[type, ...]
    description: str

    def accepts(self, value: Any) -> bool:
        return isinstance(value, self.types)

    def __str__(self) -> str:
        return self.description


class Boolean(Instance):
    """A bool of Python or NumPy."""

    def __init__(self) -> None:
        super().__init__((bool, np.bool_), "True or False")


@dataclass(frozen=True)
class _ArrayLike(Constraint):
    """A sequence or an array, but not a string or a scalar."""

    description: str

    def accepts(self, value: Any) -> bool:
        if isinstance(value, str | bytes | np.generic):
            return False
        return isinstance(value, Sequence) or hasattr(value, "__array__")

    def __str__(self) -> str:
        return self.description


class _NonZeroInteger(Constraint):
    """Any integer other than 0."""

    def accepts(self, value: Any) -> bool:
        return _is_integer(value) and value != 0

    def __str__(self) -> str:
        return "an integer other than 0"


class _CrossValidator(Constraint):
    """An object with a ``split`` method, or an iterable of splits."""

    def accepts(self, value: Any) -> bool:
        return not isinstance(value, str | bytes) and (
            hasattr(value, "split") or isinstance(value, Iterable)
        )

    def __str__(self) -> str:
        return "a cross-validation splitter or a list of (train, test) indices"


CALLABLE: Constraint = Instance(Callable, "a function")  # type: ignore[arg-type]
SPLITTER: Constraint = _CrossValidator()
ARRAY_LIKE: Constraint = _ArrayLike("an array-like")
RANDOM_STATE = (
    OneOf(None) | Integer(0, 2**32 - 1) | Instance(np.random.RandomState, "a RandomState")
)
N_JOBS = OneOf(None) | _NonZeroInteger()
CLASS_WEIGHT = OneOf(None, "balanced") | Instance((Mapping, list), "a dict or a list of dicts")
CATEGORICAL_FEATURES = OneOf("from_dtype", "all", None) | _ArrayLike(
    "a list of column names, of positions, or of one bool for each column"
)


def check_argument(name: str, value: Any, constraint: Constraint, owner: str = "") -> None:
    """Raise an `InputError` that names the parameter if the constraint refuses its value."""
    if not constraint.accepts(value):
        raise InputError(
            f"The {name!r} parameter{owner and f' of {owner}'} must be {constraint}. "
            f"Got {show(value)} instead."
        )


def check_parameters(estimator: object, constraints: Mapping[str, Constraint]) -> None:
    """Raise for the first parameter of ``estimator`` that its constraint does not accept."""
    for name, constraint in constraints.items():
        check_argument(name, getattr(estimator, name), constraint, type(estimator).__name__)
