"""Single trees. Import them from `treelearn`."""
