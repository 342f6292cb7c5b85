"""Find which columns of a LightGBM model are categorical, and the names of their categories.

The model has a list of names for each column that had a categorical type, in the order of those
columns. It does not say which columns they are, so that is worked out from the values that each
column held, unless the training table shows it.
"""

import re
from collections import defaultdict
from typing import Any

import numpy as np

from treelearn._data.encodings import Encoding, NumericEncoding, OrdinalEncoding
from treelearn._data.readers.sources import Source
from treelearn._model.validation import require
from treelearn.importing._builder import Tree
from treelearn.importing._columns import encode_codes, encode_names, list_declared
from treelearn.importing._values import Floats, Integers, UnsupportedModelError

_MAX_MATCHED_PAIRS = 10**7


def list_categorical(footer: str) -> set[int]:
    """Return the columns that the stored parameters call categorical, even if they are unused."""
    found = re.search(r"^\[categorical_feature: ([\d,]+)\]$", footer, re.MULTILINE)
    return set(map(int, found[1].split(","))) if found else set()


def read_encodings(
    summaries: list[str],
    lists: list[list[Any]],
    declared: set[int],
    trees: list[Tree],
    table: Source | None,
) -> dict[int, Encoding]:
    """Return the encoding of each column that is not plain numbers.

    A column's summary is "none" if it is unused, "[lowest:highest]" if it is split as numbers, and
    else its codes. `lists` has the categories of each column that had a categorical type.
    """
    require([isinstance(each, list) for each in lists], "the names of the categories")
    codes = defaultdict(list)
    for index, summary in enumerate(summaries):
        if summary != "none" and not summary.startswith("["):
            codes[index].append(np.array(list(map(int, summary.split(":"))), np.int64).clip(min=0))
    for tree in trees:
        for node, listed in tree.categories.items():
            codes[int(tree.column[node])].append(listed)
    encodings: dict[int, Encoding] = {at: encode_codes(each) for at, each in codes.items()}

    if table is None or not lists:
        typed = _match_lists(summaries, declared, list(map(len, lists)))
    else:
        typed = [at for at in range(table.shape[1]) if list_declared(table, at) is not None]
        if len(typed) != len(lists):
            raise UnsupportedModelError(
                f"it was trained on {len(lists)} columns of a categorical type, and X has "
                f"{len(typed)}"
            )
    for index, names in zip(typed, lists, strict=True):
        if summaries[index] != "none":
            named = encode_names(names)
            encodings[index] = named if index in codes else OrdinalEncoding(named)
    unused = [index for index, summary in enumerate(summaries) if summary == "none"]
    return dict.fromkeys(unused, NumericEncoding("empty")) | encodings


def _match_lists(summaries: list[str], declared: set[int], lengths: list[int]) -> list[int]:
    """Return the column to which each list of categories belongs, which the file does not say.

    The lists are in the order of their columns. The matching that gives the most lists to
    categorical columns is taken, if there is only one.
    """
    if not lengths:
        return []
    if len(lengths) <= len(summaries) <= _MAX_MATCHED_PAIRS // len(lengths):
        sizes = np.array(lengths)
        fits = np.column_stack(
            [_rate_lists(each, at in declared, sizes) for at, each in enumerate(summaries)]
        )
        first = _find_first_matching(fits)
        last = [len(summaries) - 1 - at for at in _find_first_matching(fits[::-1, ::-1])][::-1]
        pairs = zip(first, last, strict=True)
        if first and all(a == b or summaries[a] == summaries[b] == "none" for a, b in pairs):
            return first
    raise UnsupportedModelError(
        "it does not say which of its columns had a categorical type. Pass the training table, or "
        "its first row, as X"
    )


def _rate_lists(summary: str, is_declared: bool, lengths: Integers) -> Floats:
    """Return 1 if a column is categorical and else 0, or minus infinity if a list cannot be its.

    A list may be longer than the column's codes need, since training may lack its last categories.
    """
    if summary == "none":
        return np.full(len(lengths), float(is_declared))
    numbers = list(map(float, summary.strip("[]").split(":")))
    is_categorical, highest = not summary.startswith("["), max(numbers)
    holds_codes = is_categorical or all(each >= 0 and each.is_integer() for each in numbers)
    return np.where(holds_codes & (highest < lengths), is_categorical, -np.inf)


def _find_first_matching(fits: Floats) -> list[int]:
    """Return the earliest ascending columns, one for each row, with the highest sum of `fits`."""
    totals, best = [], np.zeros(fits.shape[1] + 1)
    for row in fits:
        totals.append(best[:-1] + row)
        best = np.append(-np.inf, np.maximum.accumulate(totals[-1]))
    if best[-1] == -np.inf:
        return []
    columns = [fits.shape[1]]
    for row in reversed(totals):
        columns.append(int(row[: columns[-1]].argmax()))
    return columns[:0:-1]
