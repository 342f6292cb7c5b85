"""Decide which columns of a training table hold free text, whose words a model may read.

A schema first learns every column of text as categorical. `mark_free_text` then lists the free ones
in ``Schema.text_columns``, so that their cells reach ``DenseTable.texts`` as they are. Such a
column keeps its categories only if its texts repeat, and is otherwise encoded as an empty column.
"""

import re
from collections.abc import Collection
from dataclasses import replace
from itertools import compress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treelearn._data.encodings import PLAIN, CategoricalEncoding, Encoding, NumericEncoding
from treelearn._data.errors import InputError
from treelearn._data.readers.columns import object_array, read_array
from treelearn._data.readers.scalars import KIND_DESCRIPTIONS, infer_cell_types
from treelearn._data.scale_check import spread_evenly
from treelearn._data.schema import Schema, choose_columns
from treelearn._data.table import DenseTable
from treelearn._data.training import TrainingData

# Free text has at least this many distinct values, and they have this many words on average.
MIN_TEXTS, _MIN_MEAN_WORDS = 50, 2.5
_MAX_EXAMINED_TEXTS, _MAX_EXAMINED_CHARACTERS = 500, 500
# Thai, Lao, Tibetan, Myanmar, Khmer, Japanese and Chinese put no spaces between words.
_UNSPACED = "\u0e00-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff"
# Here a word is two characters of those scripts, or a letter with all that follows it up to the
# next space or digit. An id, a code or a web address therefore counts as one word at most.
_ROUGH_WORD = re.compile(rf"[{_UNSPACED}]{{2}}|(?<!\S)[^\w\s]*[^\W\d_{_UNSPACED}][^\s\d]*(?!\S)")
# A column keeps its categories if half of its known cells hold a text that occurs this often.
# Weights do not count here, because they would make a category of a text that one row has.
_MIN_REPEATS = 3


def mark_free_text(
    data: TrainingData,
    text_features: Any,
    categorical_features: Any,
    constrained: Collection[int],
) -> TrainingData:
    """Return freshly read data in which the columns that `text_features` selects are free text.

    The `constrained` columns are those that have a monotonic constraint.
    """
    schema, table = data.schema, data.table
    if isinstance(text_features, str):
        found = (at for at, encoding in schema.encodings.items() if _is_free_text(encoding))
        chosen = sorted(set(found) - set(constrained))
    else:
        chosen = sorted(
            choose_columns("text_features", text_features, schema.n_columns, schema.labels)
        )
        _check_named(data, chosen, categorical_features, constrained)
    chosen = [index for index in chosen if schema.n_categories[index] > 0]
    if not chosen:
        return data
    assert isinstance(table, DenseTable)
    encodings, columns, texts = dict(schema.encodings), dict(table.columns), {}
    for index in chosen:
        categories, codes = encodings[index], columns[index]
        assert isinstance(categories, CategoricalEncoding)
        texts[index] = object_array([*categories.texts, ""])[codes]
        encodings[index], columns[index] = _keep_repeated(categories, codes)
    schema = replace(schema, encodings=encodings, text_columns=tuple(chosen))
    return replace(data, schema=schema, table=replace(table, columns=columns, texts=texts))


def check_same_text(text_features: Any, schema: Schema) -> None:
    """Refuse a warm start whose `text_features` contradicts the schema of the first fit."""
    if isinstance(text_features, str):
        return
    named = choose_columns("text_features", text_features, schema.n_columns, schema.labels)
    # A named column that had no text at the first fit is ignored for good.
    empty = {at for at, each in schema.encodings.items() if each.kind == "empty"}
    ignored = {at for at in empty if schema.n_categories[at] <= 0} - set(schema.text_columns)
    if set(named) - ignored != set(schema.text_columns):
        labels = ", ".join(map(schema.column_label, schema.text_columns)) or "none"
        raise InputError(
            "With warm_start=True, text_features must select the columns that were free text at "
            f"the first fit: {labels}."
        )


def with_texts_as_categories(data: TrainingData) -> TrainingData:
    """Return the data with a category for each distinct free text, so that rows can be compared."""
    table = data.table
    if not isinstance(table, DenseTable) or not table.texts:
        return data
    encodings, columns = dict(data.schema.encodings), dict(table.columns)
    for index, texts in table.texts.items():
        cells = infer_cell_types(read_array(texts))
        encodings[index] = CategoricalEncoding.learn(cells)
        columns[index] = encodings[index].encode(cells)
    schema = replace(data.schema, encodings=encodings, text_columns=())
    return replace(data, schema=schema, table=replace(table, columns=columns, texts={}))


def _is_free_text(encoding: Encoding) -> bool:
    """Return whether a column holds many different texts of several words each."""
    if not isinstance(encoding, CategoricalEncoding) or len(encoding.texts) < MIN_TEXTS:
        return False
    if not encoding.is_undecided or encoding.declared_order is not None or len(encoding.pairs):
        return False
    sample = (encoding.texts[at] for at in spread_evenly(len(encoding), _MAX_EXAMINED_TEXTS))
    lengths = [len(_ROUGH_WORD.findall(text[:_MAX_EXAMINED_CHARACTERS])) for text in sample]
    return bool(np.mean(lengths) >= _MIN_MEAN_WORDS)


def _check_named(
    data: TrainingData, named: list[int], categorical_features: Any, constrained: Collection[int]
) -> None:
    """Refuse a column in ``text_features`` that is not text, or that has another role."""
    schema = data.schema
    listed = () if isinstance(categorical_features, str) else categorical_features
    categorical = choose_columns("categorical_features", listed, schema.n_columns, schema.labels)
    for index in named:
        if (kind := schema.encodings.get(index, PLAIN).kind) != "empty":
            problem = f"it holds {KIND_DESCRIPTIONS[kind]}. Convert it to text, or leave it out"
        elif index in categorical:
            problem = "so does categorical_features. List it in only one of them"
        elif index in constrained:
            problem = "text has no order for monotonic_cst to follow. Remove that constraint"
        else:
            continue
        raise InputError(f"text_features lists column {schema.column_label(index)}, but {problem}.")


def _keep_repeated(
    categories: CategoricalEncoding, codes: NDArray[np.int32]
) -> tuple[Encoding, NDArray[Any]]:
    """Return the encoding and the cells of a column of free text.

    If most texts repeat, they are labels, and all stay categories. If a few stock answers fill many
    rows, only the repeated texts do. Otherwise none does.
    """
    counts = np.bincount(codes + 1, minlength=len(categories) + 1)[1:]
    # Few texts are free text only if the user says so, and their words tell them apart.
    if len(counts) < MIN_TEXTS or 2 * counts[counts >= _MIN_REPEATS].sum() < counts.sum():
        return NumericEncoding("empty"), np.full(len(codes), np.nan, np.float32)
    is_kept = counts > 1
    if is_kept.mean() >= 0.5:
        return CategoricalEncoding("empty", None, categories.pairs, categories.texts), codes
    new_codes = np.append(np.where(is_kept, is_kept.cumsum() - 1, -1), -1).astype(np.int32)
    texts = tuple(compress(categories.texts, is_kept))
    return CategoricalEncoding("empty", None, categories.pairs, texts), new_codes[codes]
