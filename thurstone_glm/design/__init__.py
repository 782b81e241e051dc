"""Formulas and tables, turned into arrays."""
