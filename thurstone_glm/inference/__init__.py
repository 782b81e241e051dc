"""Tests, intervals and tables that accept every model."""
