"""Derived columns, which a fitted model computes from a table before its trees see the table.

Start with `derived`, which defines what every kind of derived column must do. `lookups` holds the
built-in kind, statistics of the target by category, and `keys` holds the hash table behind it.
"""
