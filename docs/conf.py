"""Sphinx settings."""

project = "thurstone_glm"
copyright = "the thurstone_glm developers"
extensions = [
    "matplotlib.sphinxext.plot_directive",
    "numpydoc",
    "sphinx.ext.autodoc",
]
exclude_patterns = ["_build"]
html_theme_options = {"page_width": "1100px"}
default_role = "code"
autodoc_typehints = "none"
numpydoc_show_class_members = False
plot_formats = [("png", 100)]
plot_html_show_formats = plot_html_show_source_link = False
autodoc_inherit_docstrings = False
