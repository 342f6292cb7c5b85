"""The SQL export.

Start with `_sql`, the public function, which builds the terms. `_sql_trees` writes each tree as a
``CASE`` expression, `_sql_columns` reads the table's columns, and `_query` assembles the statement.
`_dialects` holds all that differs among the engines.
"""
