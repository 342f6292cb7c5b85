"""A model's prediction as a graph of terms, which the SQL and ONNX exports both translate.

Start with `_formula`, which combines the trees or rules. `_tree_terms` builds the terms of columns
and of single trees, and `_categories` lists the numbers that match a category. The terms themselves
are defined in `treelearn._model.terms`.
"""
