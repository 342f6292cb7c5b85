"""Sphinx settings for the manual."""

import inspect
import re

import treelearn

project = "treelearn"
release = treelearn.__version__

extensions = [
    "matplotlib.sphinxext.plot_directive",
    "numpydoc",
    "sphinx.ext.autodoc",
    "sphinx.ext.autosummary",
]
templates_path = ["_templates"]
exclude_patterns = ["_build", "_templates"]

# The docstrings give the types in words.
autodoc_typehints = "none"
numpydoc_show_class_members = False
toc_object_entries_show_parents = "hide"
# Quoted values are code, to be copied.
smartquotes = False

plot_include_source = True
plot_formats = [("png", 100)]
plot_html_show_formats = plot_html_show_source_link = False

html_theme = "furo"
html_title = f"treelearn {release}"
html_static_path = ["_static"]
html_css_files = ["manual.css"]
html_show_copyright = html_copy_source = False


def skip_foreign_methods(app, what, name, member, skip, options):
    """scikit-learn adds these to each class, and their docstrings link into its own manual."""
    return True if re.fullmatch(r"get_metadata_routing|set_\w+_request|set_output", name) else None


def hide_property_docstrings(app):
    """numpydoc would show one in place of the fuller entry under the class's Attributes."""
    for name in treelearn.__all__:
        for _, member in inspect.getmembers(getattr(treelearn, name)):
            if isinstance(member, property):
                member.__doc__ = ""


def setup(app):
    app.connect("builder-inited", hide_property_docstrings)
    app.connect("autodoc-skip-member", skip_foreign_methods)
