"""Explanations of a fitted model's predictions.

Start with `_shap`, which reduces any model to a sum of trees. `shapley` is its compiled kernel.
"""
