"""Transformers. Import them from `treelearn`."""
