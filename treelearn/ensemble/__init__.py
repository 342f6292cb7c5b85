"""Ensembles of trees. Import them from `treelearn`."""
