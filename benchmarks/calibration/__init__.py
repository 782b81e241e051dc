"""Each module simulates the coverage and size of one model."""
