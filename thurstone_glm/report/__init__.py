"""A fitted study's findings, as tables, as text for a terminal, and as a web page."""
