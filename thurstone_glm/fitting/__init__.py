"""Maximising and profiling, written once for every model."""
