"""Read the tables and columns of NumPy, scipy, pandas, polars and Arrow.

Start at `sources.open_source`, which wraps X as a matrix, a sparse matrix or a list of columns.
`containers` recognises each library's types, and the `from_*` modules convert one column into a
library-independent form of `columns`. `scalars` works out what Python objects in cells stand for,
`object_reader` has the compiled loops over them, and `sparse` validates scipy's arrays. `text`
reads numbers and dates from text, and `ambiguous` recognises the spellings that must be refused.
"""
