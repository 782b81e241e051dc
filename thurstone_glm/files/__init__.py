"""Reading studies from spreadsheets, and writing tables to them."""

from thurstone_glm.files.read import read_table

__all__ = ["read_table"]
