"""Ensembles of CART trees that grow independently, each on its own sample of the rows.

Start with `BaggingContext` in ``bagging``, which grows a tree on the rows that ``bags`` draws.
``out_of_bag`` evaluates each tree on the rows that it did not draw. ``leaf_contents`` fills
the leaves of quantile and survival forests. ``compact_bagging`` grows forests that only predict,
and ``cascading`` stacks those into the layers of a deep forest.
"""
