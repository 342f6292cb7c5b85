"""Learn the columns that a model derives from a table. `treelearn._model.features` applies them.

Start at ``selection``, which decides what HistGBDT derives, and ``derived_features``, which holds
the result. ``resuming`` does the same for a warm start. Each kind then has its own modules:

- ``ordered_statistics`` gives categories their mean targets without letting a training row see its
  own label. ``target_encoding`` computes those means, for `CatEncoder` too.
- ``combinations`` and ``arithmetic`` propose columns, and ``screening`` chooses among them.
- ``calendar_parts`` and ``time_zones`` serve dates.
- ``text``, ``vocabulary`` and ``phrase_regression`` serve free text.
- ``linear_score`` cross-fits a linear model, which ``ridge`` solves.
"""
