"""Isolation forests (Liu, Ting and Zhou, 2008), which find outliers by splitting rows at random.

Start with `growing`, which grows a forest. `subsamples` draws each tree's rows and columns,
`grower` grows the trees, and `rarity` learns which categories and missing values are rare.
"""
