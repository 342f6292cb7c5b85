"""Explanations of a fitted model's predictions: SHAP values and partial dependence.

Start with `_shap`, which reduces any model to a sum of trees, and `_explainer`, which chooses the
method. `_features` says what gets a SHAP value. Without a background table, the kernel `shapley`
computes path-dependent values. With one, `_background` chooses among the kernels for interventional
values, or `_enumeration` lists every coalition. `_dependence` stands alone.

A *hybrid* is a row that takes some features from the explained row and the others from a background
row (Lundberg et al., 2020). Interventional values are averages of the predictions for such rows.

Every kernel's results have the shape (n_rows, n_features, n_outputs). With interactions, they have
two axes of features. The diagonal then holds the SHAP values, and the entries (i, j) and (j, i) add
up to the Shapley interaction index of that pair.
"""
