"""Draw the partial dependence on a column as a line or as points, and on a pair as a heat map."""

import itertools
import math
import textwrap
from dataclasses import replace
from typing import Any

import numpy as np

from treelearn._data.column_labels import as_plain_label, as_plain_labels, column_locator
from treelearn._data.encodings import PLAIN, NumericEncoding
from treelearn._data.errors import InputError, show
from treelearn._data.parameters import Integer, OneOf, Real, check_argument
from treelearn._data.schema import Schema
from treelearn._extras import import_extra
from treelearn._model.fitted import Fitted
from treelearn.export.plot._column_axis import ColumnAxis, shorten
from treelearn.export.plot._style import LINE_COLOUR, NOTE_COLOUR, text_style
from treelearn.inspection._dependence import Dependence, Floats, partial_dependence

# These are the defaults of `grid_resolution`. A year of dates shows every day, because a sample of
# them would turn the effect of the weekday into noise.
_N_NUMBERS, _N_DATES, _N_CATEGORIES, _N_IN_PAIR = 100, 400, 30, 20
_MAX_GRID_RESOLUTION = 1000
_MAX_LINES, _MAX_HEAT_MAPS = 10, 6
# A column with up to this many values gets a marker and a bar for each.
_MAX_MARKERS = 30
# The bars that show the number of rows take up to this fraction of the height.
_BAR_HEIGHT = 0.1


def plot_dependence(
    model: Any,
    X: Any,
    column: Any,
    *,
    target: Any = None,
    grid_resolution: int | None = None,
    max_samples: int | None = 1000,
    ax: Any = None,
) -> Any:
    """Draw how the mean prediction depends on a column or a pair. It needs the extra ``plot``.

    This is the partial dependence: the column is set to one value in every row of ``X``, and the
    predictions are averaged. A classifier shows its probabilities. The axes show the table's own
    numbers, dates and categories, and a missing value last. See :doc:`/explaining`.

    Parameters
    ----------
    model : estimator
        Any fitted estimator of this package that predicts, or a fitted search over one.
    X : table of shape (n_samples, n_features)
        The columns that were given to ``fit``. Its rows are averaged over, and supply the values.
    column : str, int, or a pair of those
        The name or the position of a column. A pair is drawn as a heat map, with the first column
        on the horizontal axis.
    target : class label, int or float, default=None
        The class, label, quantile or number of the output to show. None shows the second of two
        classes, and otherwise a line or a heat map for each. Of more than 10 lines or 6 heat maps,
        those that vary most are shown.
    grid_resolution : int, default=None
        The most values to try in each column, up to 1,000. They are quantiles, or the commonest
        categories. None means 100 numbers, 400 dates or 30 categories, and 20 of each for a pair.
    max_samples : int or None, default=1000
        The most rows to average over. They are drawn with a fixed seed. None uses all.
    ax : matplotlib Axes, default=None
        The axes to draw on. None makes a figure.

    Returns
    -------
    matplotlib Axes
        If there are several heat maps, this is the first, and its ``figure`` holds them all.

    Examples
    --------
    >>> import pandas as pd
    >>> from treelearn import CARTRegressor, plot_dependence
    >>> X = pd.DataFrame({"kind": ["flat", "flat", "house", "house"], "area": [40, 80, 40, 80]})
    >>> model = CARTRegressor().fit(X, [100, 120, 300, 400])
    >>> ax = plot_dependence(model, X, "kind")
    >>> [label.get_text() for label in ax.get_xticklabels()], ax.lines[0].get_ydata().tolist()
    (['flat', 'house'], [110.0, 350.0])
    >>> ax = plot_dependence(model, X, ("area", "kind"))
    """
    resolutions = OneOf(None) | Integer(2, _MAX_GRID_RESOLUTION)
    check_argument("grid_resolution", grid_resolution, resolutions)
    check_argument("max_samples", max_samples, OneOf(None) | Integer(1))
    pyplot, fitted = import_extra("matplotlib.pyplot", "plot"), Fitted.of(model)
    columns = _find_columns(fitted.schema, column)
    found = partial_dependence(
        fitted,
        fitted.estimator._read_table(X),
        columns,
        max_values=grid_resolution or _choose_resolution(fitted.schema, columns),
        max_rows=max_samples,
    )
    if target is not None:
        found = _select_target(found, fitted, target)
    n_outputs = len(found.output_names)
    found = _keep_most_varied(found, _MAX_LINES if len(columns) == 1 else _MAX_HEAT_MAPS)
    notes = _list_notes(found, n_outputs)
    if len(columns) == 1:
        ax = ax or pyplot.figure(figsize=(7, 4.2), layout="constrained").add_subplot()
        notes.append(_draw_lines(ax, found))
        axes = [ax]
    else:
        if ax is not None and n_outputs > 1:
            raise InputError(
                f"A pair needs a heat map for each of {show(found.output_names)}, and ax has room "
                "for one. Choose it with target, or leave out ax."
            )
        axes = [ax] if ax else _make_panels(pyplot, len(found.output_names))
        _draw_heat_maps(axes, found)
    _write_notes(axes, notes)
    return axes[0]


def _find_columns(schema: Schema, column: Any) -> list[int]:
    """Return the positions of one column or two. A tuple that labels a column is that column."""
    is_list = isinstance(column, list | tuple) or np.ndim(column) > 0
    is_label = as_plain_label(column) in (as_plain_labels(schema.labels) or ())
    given = list(column) if is_list and not is_label else [column]
    if len(given) not in (1, 2):
        raise InputError(f"column must be one column or a pair. Got {show(column)} instead.")
    locate = column_locator("The argument column", schema.labels, schema.n_columns)
    columns = list(map(locate, given))
    if len(set(columns)) < len(columns):
        raise InputError(f"The argument column names {schema.column_label(columns[0])} twice.")
    return columns


def _choose_resolution(schema: Schema, columns: list[int]) -> int:
    encoding = schema.encodings.get(columns[0], PLAIN)
    if len(columns) == 2:
        return _N_IN_PAIR
    if not isinstance(encoding, NumericEncoding):
        return _N_CATEGORIES
    return _N_DATES if encoding.kind in ("date", "datetime", "instant") else _N_NUMBERS


def _select_target(found: Dependence, fitted: Fitted, target: Any) -> Dependence:
    """Return only the outputs that the user's `target` means, or raise an InputError."""
    names, classes = found.output_names, fitted.classes[0] if len(fitted.classes) == 1 else []
    if np.ndim(target) == 0 and target in classes:
        target = classes[classes.index(target)]
        if found.quantity == "probability" and len(classes) == 2 and target == classes[0]:
            return replace(found, means=1 - found.means, output_names=[str(target)])
    wanted = {str(target), f"label {target}", f"output {target}"}
    if Real(0, 1).accepts(target):
        wanted.add(f"quantile {float(target):g}")
    kept = [
        at
        for at, name in enumerate(names)
        if name in wanted or (not classes and name.startswith(f"output {target}: "))
    ]
    if not kept:
        choices = (
            f"has {show(classes or names)}" if any(names) else "has one output, and no classes"
        )
        raise InputError(f"target is {show(target)}, but this {fitted.name} {choices}.")
    return _take_outputs(found, kept)


def _keep_most_varied(found: Dependence, count: int) -> Dependence:
    ranges = np.ptp(found.means.reshape(-1, found.means.shape[-1]), axis=0)
    return _take_outputs(found, sorted(np.argsort(-ranges, kind="stable")[:count].tolist()))


def _take_outputs(found: Dependence, outputs: list[int]) -> Dependence:
    names = [found.output_names[at] for at in outputs]
    return replace(found, means=found.means[..., outputs], output_names=names)


def _list_notes(found: Dependence, n_outputs: int) -> list[str]:
    """Return the sentences that say what the picture leaves out."""
    notes = []
    if found.n_rows < found.n_table_rows:
        notes.append(f"Means of {found.n_rows:,} of the {found.n_table_rows:,} rows.")
    for grid in found.grids:
        if grid.n_left_out and not grid.is_numeric:
            n_shown = sum(each is not None for each in grid.values)
            notes.append(
                f"These are the {n_shown:,} commonest of the {n_shown + grid.n_left_out:,} "
                f"categories of {shorten(grid.name)}."
            )
        elif grid.is_numeric and len(grid.values) > 2 and ColumnAxis.of(grid).scale == "names":
            notes.append(f"The axis of {shorten(grid.name)} is not to scale.")
    if (n_shown := len(found.output_names)) < n_outputs:
        notes.append(f"These {n_shown} of the {n_outputs:,} outputs vary most.")
    return notes


def _write_notes(axes: list[Any], notes: list[str]) -> None:
    """Write the notes below the axes, in as many lines as their width needs."""
    style = text_style() | {"size": 8, "color": NOTE_COLOUR}
    figure, is_single = axes[0].figure, len(axes) == 1
    inches = (axes[0] if is_single else figure).get_window_extent().width / figure.dpi
    text = textwrap.fill(" ".join(notes), max(20, int(16 * inches)))
    if not is_single:
        figure.supxlabel(text, **style)
        return
    for earlier in [each for each in axes[0].texts if each.get_gid() == "notes"]:
        earlier.remove()
    below = {"xycoords": axes[0].xaxis.label, "xytext": (0, -5), "textcoords": "offset points"}
    axes[0].annotate(text, (0.5, 0), ha="center", va="top", gid="notes", **below, **style)


def _name_quantity(found: Dependence) -> str:
    name, *others = found.output_names
    if others or not name:
        return f"Mean {found.quantity}"
    return f"Mean {found.quantity} of {shorten(name)}"


def _draw_lines(ax: Any, found: Dependence) -> str:
    """Draw each output against one column, and return a note that explains the marks below."""
    from matplotlib.ticker import AutoLocator

    column, style = ColumnAxis.of(found.grids[0]), text_style()
    positions, n_known, n_lines = column.positions, len(column.known), len(found.output_names)
    is_ordered = column.grid.is_ordered
    has_markers = n_known <= _MAX_MARKERS or not is_ordered
    appearance = {"marker": "o" * has_markers, "markersize": 5, "linestyle": "-" * is_ordered}
    lines = []
    for output, means in enumerate(found.means.T):
        # The points of one category stand side by side, so that none hides another.
        shifted = positions + (not is_ordered) * (output - (n_lines - 1) / 2) * 0.4 / n_lines
        lines += ax.plot(shifted[:n_known], means[:n_known], **appearance)
        if column.has_missing:
            colour = lines[-1].get_color()
            ax.plot(shifted[-1], means[-1], "o", markersize=5, fillstyle="none", color=colour)
    if n_lines > 1:
        _add_legend(ax, lines, found.output_names, style)
    # The axes may already hold the lines of another call, with limits and ticks to suit those.
    ax.yaxis.set_major_locator(AutoLocator())
    ax.autoscale(axis="y")
    low, high = ax.get_ylim()
    ax.set_ylim(low - (high - low) * _BAR_HEIGHT * 1.3, high)
    ax.set_yticks([each for each in ax.get_yticks() if low <= each <= high])
    note = _draw_distribution(ax, column, has_markers)
    if column.scale == "names":
        ax.set_xlim(-0.6, len(positions) - 0.4)
    column.label(ax.xaxis, style)
    ax.set_ylabel(_name_quantity(found), **style | {"size": None})
    ax.ticklabel_format(axis="y", useOffset=False)
    ax.tick_params(axis="y", labelsize=style["size"])
    ax.grid(axis="y" if is_ordered else "both", color=LINE_COLOUR, alpha=0.25)
    ax.spines[["top", "right"]].set_visible(False)
    return note


def _add_legend(ax: Any, lines: list[Any], names: list[str], style: dict[str, Any]) -> None:
    # A label that starts with an underscore could be left out, so the texts are set afterwards.
    labels = ["output"] * len(lines)
    legend = ax.legend(lines, labels, loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    for text, name in zip(legend.get_texts(), names, strict=True):
        text.set(text=shorten(name), **style)


def _draw_distribution(ax: Any, column: ColumnAxis, has_few_values: bool) -> str:
    """Show along the bottom where the rows lie, and return a note that says how."""
    appearance = {"color": LINE_COLOUR, "transform": ax.get_xaxis_transform()}
    positions, fractions = column.positions, column.grid.fractions
    if has_few_values:
        heights = _BAR_HEIGHT * fractions / fractions.max()
        width = 0.5 if column.scale == "names" else np.ptp(positions) / 60
        ax.bar(positions, heights, width, alpha=0.45, **appearance)
        return "Grey bars show how common each value is."
    cumulative = fractions[: len(column.known)].cumsum()
    deciles = column.known[cumulative.searchsorted(cumulative[-1] * np.arange(1, 10) / 10)]
    ax.vlines(deciles, 0, _BAR_HEIGHT / 2, linewidth=1, **appearance)
    return "Grey marks show the deciles."


def _make_panels(pyplot: Any, count: int) -> list[Any]:
    n_rows = math.ceil(count / 3)
    n_columns = math.ceil(count / n_rows)
    size = (7, 5.2) if count == 1 else (1 + 4.2 * n_columns, 4.4 * n_rows)
    figure = pyplot.figure(figsize=size, layout="constrained")
    return [figure.add_subplot(n_rows, n_columns, at + 1) for at in range(count)]


def _draw_heat_maps(axes: list[Any], found: Dependence) -> None:
    """Draw each output against two columns. Probabilities share one scale of colours."""
    horizontal, vertical = map(ColumnAxis.of, found.grids)
    style, is_shared = text_style(), found.quantity == "probability"
    for output, ax in enumerate(axes):
        means = found.means[..., output]
        mesh = _draw_cells(ax, horizontal, vertical, means, found.means if is_shared else means)
        if not is_shared or ax is axes[-1]:
            bar = ax.figure.colorbar(mesh, ax=axes if is_shared and len(axes) > 1 else ax)
            bar.set_label(_name_quantity(found), **style | {"size": None})
            bar.formatter.set_useOffset(False)
            bar.ax.tick_params(labelsize=style["size"])
        if len(axes) > 1:
            ax.set_title(shorten(found.output_names[output]), **style | {"size": 11})
        # The commonest category is at the top.
        direction = 1 if vertical.grid.is_ordered else -1
        ax.set(xlim=horizontal.limits, ylim=vertical.limits[::direction])
        horizontal.label(ax.xaxis, style)
        vertical.label(ax.yaxis, style)
        ax.spines[:].set_visible(False)


def _draw_cells(
    ax: Any, horizontal: ColumnAxis, vertical: ColumnAxis, means: Floats, scale_of: Floats
) -> Any:
    """Draw a cell for each pair of values, in colours that span `scale_of`, and return a mesh."""
    from matplotlib.colors import Normalize

    norm = Normalize(scale_of.min(), scale_of.max())
    runs = itertools.product(horizontal.list_cells(), vertical.list_cells())
    meshes = [
        ax.pcolormesh(x_edges, y_edges, means[x_run, y_run].T, norm=norm)
        for (x_run, x_edges), (y_run, y_edges) in runs
    ]
    return meshes[0]
