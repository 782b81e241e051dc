"""Each module checks one model against a slow, independent optimiser."""
