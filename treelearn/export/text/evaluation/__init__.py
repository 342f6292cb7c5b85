"""What ``describe`` adds when it is given a table: scores, errors, calibration and main effects.

Start with `_evaluation`, which reads the arguments and chooses the sections for each kind of
estimator. `_classification` and `_regression` compute those of their tasks, with the help of
`_grouping`. `_effects` lists the partial dependence on the most important columns.
"""
