"""Posterior sampling for every model, from its own likelihood."""
