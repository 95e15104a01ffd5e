"""Sphinx's settings. `make docs` builds the site in `build/docs`."""

import fastrbf

project = "fastrbf"
copyright = "2026, the fastrbf developers"
release = fastrbf.__version__

extensions = [
    "myst_parser",
    "numpydoc",
    "sphinx.ext.autodoc",
    "sphinx.ext.autosummary",
    "sphinx_gallery.gen_gallery",
]
exclude_patterns = ["examples", "templates"]
templates_path = ["templates"]
html_theme = "furo"
myst_heading_anchors = 3
default_role = "code"  # the docstrings put names in single backticks, as Markdown does

autodoc_typehints = "none"
numpydoc_show_class_members = False
sphinx_gallery_conf = {
    "examples_dirs": "examples",
    "gallery_dirs": "gallery",
    "within_subsection_order": "FileNameSortKey",
    "download_all_examples": False,
    "write_computation_times": False,
    "abort_on_example_error": True,
    "image_scrapers": ("matplotlib",),
}
