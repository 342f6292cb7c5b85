"""The main effects of a model, which are its partial dependence on each important column."""

import numpy as np

from treelearn._data.errors import InputError
from treelearn._data.table import Table
from treelearn.export.text._formatting import format_count, format_value
from treelearn.export.text._names import Named
from treelearn.export.text._sections import Cell, Listing, Mark, Section, format_numbers
from treelearn.inspection._dependence import Dependence, partial_dependence

_MAX_COLUMNS, _MAX_VALUES, _MAX_OUTPUTS, _MAX_ROWS = 6, 8, 4, 500
_HEADING = "Main effects"


def tabulate_effects(fitted: Named, table: Table) -> Section:
    """Return a table for each of the most important columns, or the reason why it has none."""
    effects, refusals = [], dict[str, None]()
    for column in _choose_columns(fitted):
        try:
            effects.append(
                partial_dependence(
                    fitted, table, [column], max_values=_MAX_VALUES, max_rows=_MAX_ROWS
                )
            )
        except InputError as error:
            refusals[str(error)] = None
    if not effects:
        return Section(_HEADING, " ".join(refusals) or "No column changes the prediction.")
    first, means = effects[0], np.vstack([each.means for each in effects])
    lows, spreads = means.min(axis=0), np.ptp(means, axis=0)
    outputs = np.sort(np.argsort(-spreads, kind="stable")[:_MAX_OUTPUTS])
    names = [
        format_value(each or first.quantity) for each in fitted.label_names or first.output_names
    ]
    if first.quantity == "probability":
        names = [f"P({name})" for name in names]
    scales = [(at, names[at], lows[at], spreads[at]) for at in outputs.tolist()]
    sample = " drawn at random" * (first.n_rows < first.n_table_rows)
    notes = [
        f"Each number is the mean {first.quantity} over {format_count(first.n_rows, 'row')}"
        f"{sample}, when one column is set to the value on the left."
    ]
    if any(each.grids[0].n_left_out for each in effects):
        notes.append("A column of many values shows some quantiles, or its commonest categories.")
    if len(names) > len(outputs):
        notes.append(f"Of the {len(names):,} outputs, these {len(outputs)} vary the most.")
    notes += refusals
    return Section(_HEADING, " ".join(notes), [_tabulate(each, scales) for each in effects])


def _choose_columns(fitted: Named) -> list[int]:
    """Return the most important columns that the model uses, or the first if it ranks none."""
    importances = getattr(fitted.estimator, "feature_importances_", None)
    if importances is None:
        importances = np.ones(fitted.estimator.n_features_in_)
    order = np.argsort(-importances, kind="stable")[:_MAX_COLUMNS]
    return order[importances[order] > 0].tolist()


def _tabulate(effect: Dependence, scales: list[tuple[int, str, float, float]]) -> Listing:
    """Return one column's table. A scale is an output's position, name, lowest mean and spread."""
    (grid,) = effect.grids
    columns: list[list[Cell]] = [
        [format_value(each) for each in grid.values],
        [f"{each:.0%}" for each in grid.fractions],
    ]
    for at, _, low, spread in scales:
        means = effect.means[:, at]
        texts = format_numbers(means, 0.1 if effect.quantity == "probability" else spread or None)
        sizes = (means - low) / (spread or 1)
        columns.append([Mark(text, "dot", size) for text, size in zip(texts, sizes, strict=True)])
    header = [format_value(grid.name), "rows", *(name for _, name, _, _ in scales)]
    return Listing(header, list(zip(*columns, strict=True)))
