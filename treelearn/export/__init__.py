"""Ways to read a fitted model or to run it elsewhere. None of them depends on how it was trained.

`text` and `plot` show a model to a person. `sql` and `onnx` translate the terms that `expression`
builds from a model. `_row` predicts single rows quickly. Start with `text._text` for reading, or
with `expression._formula` for SQL and ONNX.
"""
