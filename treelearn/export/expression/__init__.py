"""A model's prediction as a graph of terms, which the SQL and ONNX exports both translate.

Start with `_formula`, which combines the trees or rules. `_tree_terms` builds the terms of columns
and of single trees. The terms themselves are defined in `treelearn._model.terms`.
"""
