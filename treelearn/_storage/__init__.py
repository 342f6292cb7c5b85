"""Save and load estimators without pickle, in the format that ``doc/format.rst`` specifies.

Start at `files`, which has `save`, `load` and the layout of the file. `values` turns an estimator's
state into JSON and arrays and back, with the help of `pandas_values` for the scalars of pandas.
`checks` validates a loaded model before any kernel reads it.
"""
