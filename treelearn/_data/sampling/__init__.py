"""Choose which rows a model trains on, and which it is validated on.

Start at `splitting.split_rows`, which makes every holdout and every set of folds. `folds` fits them
to the user's groups and to time. `bootstrap` draws the samples of bagging. `duplicates` finds
copies of rows, which must stay on one side of a split. Both recognise a row by the hash that
`fingerprints` computes. Rows that are only nearly equal are found by `near_copies`, which searches
the `sketches` of the rows for close `neighbours`.
"""
