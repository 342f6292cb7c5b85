"""Arithmetic on one row, as a graph that SQL and ONNX can both spell.

============================== ==================================================================
``number``, ``label``          The constant in `data`
``input``                      The column numbered `data`
``missing``                    Of a column. The next four never hold for a missing value
``at_most``, ``above``         A column against the threshold in `data`
``among``, ``outside``         A column against the categories in `data`
``all``, ``any``               Of conditions
``greater``, ``at_least``, ... Of two numbers, as are ``equal``, ``subtract`` and ``divide``
``add``, ``multiply``, ...     Of any number, as are ``greatest`` and ``least``. ``exp`` is of one
``case``                       Conditions and values in turn, and last the value if none holds
``code``                       A column's category plus 1, or 0 if it is missing
``key``                        Codes as digits, whose numbers of values are in `data`
``find``                       For a key: `data` is known keys, their results, and the default
``pick``                       The element of `data` at a position
``words``                      For SQL: `data` is its text and the arguments in order, and its depth
``together``, ``part``         Values that are worked out together, and the one numbered `data`
============================== ==================================================================
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any


@dataclass(eq=False, slots=True)
class Term:
    op: str
    args: tuple["Term", ...] = ()
    data: Any = None
    #: Whether it is better repeated than kept in a column, and the opposite.
    is_cheap: bool = False
    is_kept: bool = False

    def __add__(self, other: "Operand") -> "Term":
        return apply("add", self, other)

    def __sub__(self, other: "Operand") -> "Term":
        return apply("subtract", self, other)

    def __mul__(self, other: "Operand") -> "Term":
        return self if other == 1 else apply("multiply", self, other)

    def __truediv__(self, other: "Operand") -> "Term":
        return self if other == 1 else apply("divide", self, other)


Operand = Term | float


def as_term(value: Operand) -> Term:
    if isinstance(value, Term):
        return value
    return _make_number(value if type(value) is int else float(value))


@lru_cache(maxsize=4096, typed=True)
def _make_number(value: float) -> Term:
    return Term("number", data=value, is_cheap=True)


def apply(op: str, *operands: Operand) -> Term:
    return Term(op, tuple(map(as_term, operands)))


def ask(op: str, column: Term, data: Any = None) -> Term:
    return Term(op, (column,), data, is_cheap=True)


def gather(op: str, operands: Iterable[Operand]) -> Term:
    """An operation on one or more operands."""
    args = tuple(map(as_term, operands))
    return args[0] if len(args) == 1 else Term(op, args, is_cheap=op in ("all", "any"))


def total(operands: Iterable[Operand]) -> Term:
    return gather("add", [each for each in operands if each != 0] or [0.0])


def case(
    choices: Iterable[tuple[Term, Operand]], otherwise: Operand, *, is_cheap: bool = False
) -> Term:
    args, last = tuple(as_term(each) for choice in choices for each in choice), as_term(otherwise)
    return Term("case", (*args, last), is_cheap=is_cheap) if args else last


def find_highest(scores: Sequence[Term]) -> Term:
    """The position of the first of them."""
    top = gather("greatest", scores)
    choices = ((apply("at_least", score, top), at) for at, score in enumerate(scores[:-1]))
    return case(choices, len(scores) - 1)


def in_order(outputs: Sequence[Term]) -> list[Term]:
    """Each term that the outputs need, after its arguments."""
    ordered, seen = [], set[Term]()
    waiting = [(term, False) for term in reversed(outputs)]
    while waiting:
        term, is_ready = waiting.pop()
        if is_ready:
            ordered.append(term)
        elif term not in seen:
            seen.add(term)
            waiting.append((term, True))
            waiting += [(arg, False) for arg in reversed(term.args)]
    return ordered
