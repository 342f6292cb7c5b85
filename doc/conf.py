"""Sphinx settings for the manual."""

import inspect
import re

from sphinx_gallery.sorting import ExplicitOrder

import treelearn

project = "treelearn"
release = treelearn.__version__

extensions = [
    "matplotlib.sphinxext.plot_directive",
    "numpydoc",
    "sphinx.ext.autodoc",
    "sphinx.ext.autosummary",
    "sphinx_gallery.gen_gallery",
]
templates_path = ["_templates"]
exclude_patterns = ["_build", "_templates", "examples"]

# The docstrings give the types in words.
autodoc_typehints = "none"
numpydoc_show_class_members = False
toc_object_entries_show_parents = "hide"
# Quoted values are code, to be copied.
smartquotes = False

plot_include_source = True
plot_formats = [("png", 100)]
plot_html_show_formats = plot_html_show_source_link = False

GALLERY = [
    "id3",
    "churn",
    "grid_search",
    "forecast",
    "intervals",
    "text",
    "ranking",
    "survival",
    "anomalies",
    "lightgbm",
]
sphinx_gallery_conf = {
    "examples_dirs": "examples",
    "gallery_dirs": "gallery",
    "ignore_pattern": r"quickstart\.py",
    "within_subsection_order": ExplicitOrder([f"plot_{name}.py" for name in GALLERY]),
    "abort_on_example_error": True,
    # A cell shows what it prints and draws, and not the value of its last line.
    "capture_repr": (),
    "download_all_examples": False,
    "min_reported_time": float("inf"),
    "remove_config_comments": True,
    "show_signature": False,
    "write_computation_times": False,
}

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
