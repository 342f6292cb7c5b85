"""Derived columns, which a fitted model computes from a table before its trees see the table.

Start with `derived`, which defines what every kind of derived column must do. Each kind has a
module: `lookups` for statistics of the target by category, `calendar_parts`, `words`, `arithmetic`,
`linear_score` and `rarity`. `keys` and `phrases` hold the hash tables behind lookups and words, and
`key_lookup` reads lookups for many rows. Imported models add `hashed_lookups` and `missing_range`.
"""
