"""The SQL export.

Start with `_sql`, the public function, which builds the terms. `_sql_trees` writes each tree as a
``CASE`` expression, and `_sql_tables` writes many trees as lists for DuckDB. `_sql_columns` turns
the table's columns into values and codes, and `_query` assembles the statement. What differs among
the engines is in `_dialects`, and in `_cells`, which reads cells of each engine's types. `_dates`
parses ISO 8601 text.
"""
