"""Learn the columns that a model derives from a table. `treelearn._model.features` applies them.

Start at ``selection``, which decides what HistGBDT derives. ``ordered_statistics`` gives categories
their mean targets without letting a training row see its own label, and ``combinations`` finds
the columns that are worth encoding together. ``target_encoding`` computes those means, for
`CatEncoder` too. ``derived_features`` holds the result.
"""
