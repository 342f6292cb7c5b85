"""Decide which columns of text or of ordered categories are split by thresholds.

A schema first learns every such column as categorical. `choose_encoding` then makes one decision
for the column, from its distinct values alone, and `finalize_encodings` applies that to a table.
"""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from functools import partial
from itertools import compress

import numpy as np
from numpy.typing import NDArray

from treelearn._data.decoding import decode_category
from treelearn._data.encodings import (
    MANY_STRAYS,
    CategoricalEncoding,
    Encoding,
    NumericEncoding,
    OrdinalEncoding,
)
from treelearn._data.errors import InputError, show
from treelearn._data.groups import summarise_by_group
from treelearn._data.order_usefulness import Floats, TargetMoments, is_order_useful
from treelearn._data.readers.ambiguous import (
    ambiguity_error,
    find_ambiguous,
    find_censored,
    find_dotted_thousands,
)
from treelearn._data.readers.columns import Numbers
from treelearn._data.readers.scalars import KIND_DESCRIPTIONS
from treelearn._data.readers.text import MISSING, parse_commonest_kind, parse_texts, sample_texts
from treelearn._data.table import DenseTable
from treelearn._data.training import TrainingData

# "Nearly all" allows for this fraction of the rows to be strays.
_MAX_STRAY_FRACTION = 0.1
# Up to this many strays, such as "n/a", may fill any number of rows, if there are enough distinct
# values for each. With fewer values, the stray is more likely one of them, as "3+" is.
_MAX_MARKERS, _VALUES_PER_MARKER = 3, 5
# Bounds in place of numbers may count as missing in up to this fraction of the rows.
_MAX_CENSORED_FRACTION = 0.02
# Fractions may be codes, as those of diagnoses are, if each has this many rows on average.
_MIN_ROWS_PER_FRACTION = 5
# With fewer distinct values than this, an ambiguous spelling serves well as categories.
_MANY_VALUES = 20
# Digits look like codes if all have one length: at least the first, or the second if they repeat.
_IDENTIFIER_LENGTH, _CODE_LENGTH = 8, 5
# Fewer values than this may have one length by chance.
_MIN_CODES = 30
# If amounts would repeat this often on average, they are most unlikely not to repeat at all.
_MIN_EXPECTED_REPEATS = 15


def finalize_encodings(
    data: TrainingData,
    constrained: Collection[int] = (),
    *,
    keeps_categories: bool = False,
    max_kept: int = 0,
) -> TrainingData:
    """Return freshly read data in which each column has the encoding that `choose_encoding` gives.

    The `constrained` columns are ordered if they can be. With `keeps_categories`, ordered
    categories stay categorical, and have a ``declared_order`` only if that order is useful.
    `choose_encoding` explains `max_kept`.
    """
    undecided = {
        index: encoding
        for index, encoding in data.schema.encodings.items()
        if isinstance(encoding, CategoricalEncoding) and encoding.is_undecided
    }
    if not undecided:
        return data
    assert isinstance(data.table, DenseTable)
    encodings, columns = dict(data.schema.encodings), dict(data.table.columns)
    copies, with_strays = data.counts, []
    n_classes = data.labels.n_classes if data.labels else ()
    for index, categories in undecided.items():
        codes, n_codes = columns[index], len(categories)
        with data.schema.naming_column(index):
            encoding, values = choose_encoding(
                categories,
                partial(_count_rows, codes, n_codes, copies),
                partial(
                    summarise_by_group, data.groups, codes, n_codes, data.targets, n_classes, copies
                ),
                is_constrained=index in constrained,
                max_kept=max_kept,
            )
        if keeps_categories and isinstance(encoding, OrdinalEncoding):
            continue
        encodings[index] = encoding
        if values is not None:
            columns[index] = np.append(values, values.dtype.type(np.nan))[codes]
            with_strays += [index] if np.isnan(values).any() else []
    schema = replace(data.schema, encodings=encodings).with_missing(with_strays)
    return replace(data, schema=schema, table=replace(data.table, columns=columns))


def _count_rows(codes: NDArray[np.int32], n_codes: int, copies: Floats | None) -> Floats:
    return np.bincount(codes + 1, copies, n_codes + 1)[1:].astype(np.float64)


def choose_encoding(
    categories: CategoricalEncoding,
    count_rows: Callable[[], Floats],
    summarise_target: Callable[[], TargetMoments],
    *,
    is_constrained: bool = False,
    max_kept: int = 0,
) -> tuple[Encoding, NDArray[np.floating] | None]:
    """Return the final encoding of a column that `is_undecided`, or raise an `InputError`.

    If the encoding is not categorical, the value that it gives to each category is returned too.
    The two functions give their results by category code, and are called only if they are needed.

    Ordered categories keep their order, and text that is nearly all numbers or dates is parsed.
    But ordered categories and whole numbers stay categorical if there are at most `max_kept` of
    them, or if `is_order_useful` denies it and the column is not constrained to be monotonic.
    """
    if categories.declared_order is not None:
        if len(categories) <= max_kept:
            return categories, None
        ordinal = OrdinalEncoding(categories)
        ranks = ordinal.positions[:-1]
        if is_constrained or _test_order(ranks, summarise_target(), looks_like_codes=False):
            return ordinal, ranks
        return replace(categories, declared_order=None), None
    parsed = _parse_categories(categories, count_rows)
    if parsed is None:
        return categories, None
    encoding = replace(NumericEncoding.learn(parsed), is_from_text=True)
    values, is_known = encoding.encode(parsed), ~np.isnan(parsed.values)
    known = parsed.values[is_known]
    if parsed.kind == "number" and not is_constrained and (known == np.floor(known)).all():
        if len(categories) <= max_kept:
            return categories, None
        moments = summarise_target()
        counts = moments.counts[is_known]
        digits = list(compress(categories.texts, is_known[len(categories.pairs) :]))
        looks_like_codes = _are_written_as_codes(digits, counts) or are_serial_numbers(
            known, counts
        )
        if not _test_order(values, moments, looks_like_codes=looks_like_codes):
            return categories, None
    elif parsed.kind == "number" and not is_constrained:
        do_repeat = count_rows()[is_known].mean() >= _MIN_ROWS_PER_FRACTION
        if do_repeat and not _test_order(values, summarise_target(), looks_like_codes=False):
            return categories, None
    return encoding, values


def _test_order(
    values: NDArray[np.floating], moments: TargetMoments, *, looks_like_codes: bool
) -> bool:
    """Sort the categories' moments by their values, and return whether that order is useful."""
    distinct, ranks = np.unique(values, return_inverse=True)
    ranks[np.isnan(values)] = -1
    moments = moments.pool(ranks, int(np.count_nonzero(~np.isnan(distinct))))
    return is_order_useful(moments, looks_like_codes=looks_like_codes)


def are_serial_numbers(numbers: NDArray[np.floating], counts: Floats) -> bool:
    """Return whether no whole number repeats, although they lie so close that amounts would."""
    n_expected_repeats = len(numbers) ** 2 / 2 / (float(numbers.max()) - float(numbers.min()) + 1)
    return counts.max() == 1 and n_expected_repeats >= _MIN_EXPECTED_REPEATS


def _are_written_as_codes(numbers: Sequence[str], counts: Floats) -> bool:
    """Return whether whole numbers are written as codes are: with leading zeros, or one length."""
    digits = [text for text in map(str.strip, numbers) if text.isdigit()]
    if any(text[0] == "0" and len(text) > 1 for text in digits):
        return True
    lengths = set(map(len, digits))
    # Amounts that repeat have usually been rounded.
    are_repeated_codes = counts.mean() >= 2 and any(text[-1] != "0" for text in digits)
    min_length = _CODE_LENGTH if are_repeated_codes else _IDENTIFIER_LENGTH
    return len(digits) >= _MIN_CODES and len(lengths) == 1 and min(lengths) >= min_length


def _parse_categories(
    categories: CategoricalEncoding, count_rows: Callable[[], Floats]
) -> Numbers | None:
    """Return each category as a number or a date, or None if the column is not nearly all such."""
    texts, n_numbers = categories.texts, len(categories.pairs)
    if n_numbers:
        parsed = categories.numbers.append(
            parse_texts(texts, categories.kind, categories.time_zone)
        )
    elif (found := parse_commonest_kind(texts)) is not None:
        parsed = found
    elif find_ambiguous(sample_texts(texts)):
        parsed = Numbers(np.full(len(texts), np.nan))
    else:
        return None
    counts, is_stray = count_rows(), np.isnan(parsed.values)
    is_stray_text = is_stray[n_numbers:]
    strays = dict(zip(compress(texts, is_stray_text), counts[is_stray].tolist(), strict=True))
    n_values, n_value_rows = len(counts) - len(strays), float(counts[~is_stray].sum())

    ambiguous = find_ambiguous(list(strays))
    dotted = find_dotted_thousands(list(compress(texts, ~is_stray_text)))
    if len(ambiguous) + len(dotted) >= MANY_STRAYS and len(counts) >= _MANY_VALUES:
        n_ambiguous_rows = sum(map(strays.__getitem__, ambiguous))
        others = {text: strays[text] for text in strays.keys() - ambiguous}
        if _are_strays_negligible(
            others, n_values + len(ambiguous), n_value_rows + n_ambiguous_rows
        ):
            raise ambiguity_error([*ambiguous, *dotted][0], can_be_categorical=True)
    if n_values and _are_strays_negligible(strays, n_values, n_value_rows):
        _refuse_censored(strays, float(counts.sum()))
        if not ambiguous:
            return parsed
        # Reading these as missing would lose values that are real, and often the largest.
        if n_numbers or len(counts) >= _MANY_VALUES:
            raise ambiguity_error(ambiguous[0], can_be_categorical=True)
    if n_numbers:
        raise InputError(
            f"It mixes {KIND_DESCRIPTIONS[categories.kind]}, such as "
            f"{show(decode_category(categories, 0))}, with text, such as "
            f"{show(max(strays, key=strays.__getitem__))}. Convert it to one type, or list it in "
            "categorical_features to make each value a category."
        )
    return None


def _refuse_censored(strays: dict[str, float], n_rows: float) -> None:
    """Refuse frequent bounds, such as "<5", which as missing values would merge with others."""
    censored = find_censored(list(strays))
    if len(strays) > 1 and sum(map(strays.__getitem__, censored)) > _MAX_CENSORED_FRACTION * n_rows:
        raise InputError(
            f"It holds numbers, but also many bounds such as {show(censored[0])}, which would "
            "count as missing. Replace them by numbers, or list it in categorical_features."
        )


def _are_strays_negligible(strays: dict[str, float], n_values: int, n_value_rows: float) -> bool:
    """Return whether strays, given with their counts, leave a column nearly all values.

    A stray without a letter or a digit, such as "?", may fill any number of rows. So may a few
    others, in a column of many values.
    """
    counts = [
        count
        for text, count in strays.items()
        if any(map(str.isalnum, text)) and not MISSING.fullmatch(text)
    ]
    if len(strays) - len(counts) >= n_values:
        counts = list(strays.values())
    n_markers = min(n_values // _VALUES_PER_MARKER, _MAX_MARKERS)
    n_stray_rows = sum(sorted(counts, reverse=True)[n_markers:])
    return n_stray_rows <= _MAX_STRAY_FRACTION * (n_stray_rows + n_value_rows)
