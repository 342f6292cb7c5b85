"""Read the user's input into the few forms that the kernels understand.

Start at `training.read_training_data`, which every ``fit`` calls. It opens X (`readers`), learns a
`Schema` with one encoding for each column (`schema`, `encodings`), and returns a `Table` of numbers
and category codes (`table`) with the targets and the weights (`targets`, `labels`, `weights`). At
prediction, the stored schema reads new tables in the same way.

Text and ordered categories start as categorical. `ordering` then decides which of those columns are
split by thresholds, with the help of `order_usefulness`. `column_labels` and `names` check that a
later
table has the same columns.

Compiled code reads a table through `views`. `ranks` replaces values by their ranks for split
search, and `sampling` draws and splits rows. `decoding` turns codes and thresholds back into the
user's values, and `parameters` validates the parameters of estimators.
"""
