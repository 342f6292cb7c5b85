"""The estimators that combine many trees. Users import them from `treelearn`.

Each module holds parameters, docstrings and a short ``fit``, and leaves the algorithm to
`treelearn._train`. For gradient boosting start at ``_boosting``, the base of ``_hist`` and
``_exact``. For forests start at ``_bagging``, the base of ``_forests``. ``_adaboost``, ``_rgf`` and
``_deep`` have one family each.
"""
