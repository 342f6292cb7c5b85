"""Trees, rules and whole models as text.

Start with `_text`, which has ``export_text`` and ``export_rules``. `_tree_view` prepares one tree
for display, `_formatting` writes its conditions and values, and `_statistics` its counts,
impurities and gains. `_names` applies the user's names for columns and classes.

`_description` gathers the facts for ``describe``, and `evaluation` adds those that need a table.
`_report` and `_sections` lay them out.
"""
