"""Likelihood limits of curves: for each quantity, coordinates in which it is easy to profile."""
