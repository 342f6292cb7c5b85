"""The transformers, which prepare a table for another model. Import them from `treelearn`.

`_encoder.py` has `CatEncoder`, which replaces categories by their mean targets. `_scanner.py` has
`MultiGrainedScanner`, which turns sequences and images into the input of a deep forest. The two are
independent, so start with the ``fit`` method of either.
"""
