"""Terms: the arithmetic of one row's prediction, as a graph that SQL and ONNX both translate.

A term applies the operation `op` to the terms in `args`, with any constants in `data`.

========================= ========================================================================
Operation                 Result
========================= ========================================================================
``number``, ``label``     The constant in `data`.
``input``                 The table's column whose index is `data`.
``missing``               Whether the argument is missing.
``at_most``, ``above``    How the argument compares with the threshold in `data`. False if missing.
``among``, ``outside``    Whether an input is among the categories in `data`. False if missing.
``all``, ``any``          The conjunction or the disjunction of conditions.
``greater``, ``at_least`` The comparison of two numbers. So is ``equal``.
``subtract``, ``divide``  The difference or the quotient of two numbers.
``add``, ``multiply``     The sum or the product of any number of arguments.
``greatest``, ``least``   The maximum or the minimum of any number of arguments.
``exp``, ``sqrt``         The exponential or the square root of the argument.
``floor``                 The argument rounded down. It must be finite or missing.
``integer``               A whole number as an integer, which ``pick`` needs.
``nan_as_missing``        The argument, with NaN turned into the engine's missing value.
``case``                  The value after the first condition that holds, or else the last value.
``code``                  A categorical input's category plus 1, or 0 if it is missing.
``key``                   The number whose digits are the arguments, with the radixes in `data`.
``find``                  A key's result. `data` has the known keys, their results and a default.
``pick``                  The element of the array `data` at the position in the argument.
``words``                 The words of the table's column of free text whose index is `data`.
``count_words``           The number of words in a ``words`` term.
``has_phrase``            Whether a ``words`` term has the phrase in `data`.
``phrase_sums``           Sums over the phrases in a ``words`` term. `data` has phrases and weights.
``item``                  The value at position `data` of ``phrase_sums``, ``tuple`` or ``trees``.
``log``                   The natural logarithm of the argument.
``rank``                  The number of elements of the sorted array `data` up to the argument.
``column``                The argument, as a numeric column that a pipeline gives to a model.
``category``              The categorical column whose ``code`` is the argument, with `data` codes.
``checked``               The first argument, or an error about column `data` if the second holds.
``tuple``                 SQL only: several values, each of which is computed as a column.
``sql``                   SQL only: `data` has pieces of text and the arguments, and their nesting.
``trees``                 The sums of a group of trees, which `data` holds in the export's form.
``call``                  Python only: the result of the function `data`.
========================= ========================================================================
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any


@dataclass(eq=False, slots=True)
class Term:
    """A node of the graph. Terms compare by identity, and a shared one is computed once."""

    op: str
    args: tuple["Term", ...] = ()
    data: Any = None
    #: Whether SQL should repeat the term wherever it is used, instead of keeping it in a column.
    is_cheap: bool = False
    #: Whether SQL should keep the term in a column even if it is used only once.
    is_kept: bool = False
    #: Whether SQL must spell the term's constants so that the engine gets every bit of them.
    is_exact: bool = False

    def __add__(self, other: "Operand") -> "Term":
        return apply("add", self, other)

    def __sub__(self, other: "Operand") -> "Term":
        return apply("subtract", self, other)

    def __mul__(self, other: "Operand") -> "Term":
        return self if other == 1 else apply("multiply", self, other)

    def __truediv__(self, other: "Operand") -> "Term":
        return self if other == 1 else apply("divide", self, other)


class InputTerm(Term):
    """The term of one of the table's own columns."""

    @cached_property
    def code(self) -> Term:
        """The ``code`` term of a categorical column, which all of its users have in common."""
        return Term("code", (self,))


Operand = Term | float
#: The missing value: NULL in SQL, and NaN in ONNX.
MISSING = Term("number", data=math.nan, is_cheap=True)


def as_term(value: Operand) -> Term:
    """Return a term as it is, and a number as a constant term."""
    if isinstance(value, Term):
        return value
    return _make_number(value if type(value) is int else float(value))


@lru_cache(maxsize=4096, typed=True)
def _make_number(value: float) -> Term:
    return Term("number", data=value, is_cheap=True)


def apply(op: str, *operands: Operand) -> Term:
    """Return the term that applies an operation to a fixed number of operands."""
    return Term(op, tuple(map(as_term, operands)))


def predicate(op: str, column: Term, data: Any = None) -> Term:
    """Return a test of one column, such as ``missing``, ``at_most`` or ``among``."""
    return Term(op, (column,), data, is_cheap=True)


def gather(op: str, operands: Iterable[Operand]) -> Term:
    """Return the term that applies an operation to any number of operands, or the only operand."""
    args = tuple(map(as_term, operands))
    return args[0] if len(args) == 1 else Term(op, args, is_cheap=op in ("all", "any"))


def total(operands: Iterable[Operand]) -> Term:
    """Return the sum of the operands, leaving out constant zeros."""
    return gather("add", [each for each in operands if each != 0] or [0.0])


def case(
    choices: Iterable[tuple[Term, Operand]], otherwise: Operand, *, is_cheap: bool = False
) -> Term:
    """Return the value of the first (condition, value) pair that holds, or else `otherwise`."""
    args, last = tuple(as_term(each) for choice in choices for each in choice), as_term(otherwise)
    return Term("case", (*args, last), is_cheap=is_cheap) if args else last


def find_highest(scores: Sequence[Term]) -> Term:
    """Return the position of the highest score. The first one wins a tie."""
    top = gather("greatest", scores)
    choices = ((apply("at_least", score, top), at) for at, score in enumerate(scores[:-1]))
    return case(choices, len(scores) - 1)


def sort_topologically(outputs: Sequence[Term]) -> list[Term]:
    """Return every term that the outputs need, each after its arguments."""
    ordered, seen = [], set[Term]()
    stack = [(term, False) for term in reversed(outputs)]
    while stack:
        term, is_ready = stack.pop()
        if is_ready:
            ordered.append(term)
        elif term not in seen:
            seen.add(term)
            stack.append((term, True))
            stack += [(arg, False) for arg in reversed(term.args)]
    return ordered
