"""Trees, rules and whole models as text.

Start with `_text`, which has ``export_text`` and ``export_rules``. `_tree_view` prepares one tree
for display, and `_formatting` writes its conditions and values. `_description` gathers the facts
for ``describe``, and `_report` lays them out.
"""
