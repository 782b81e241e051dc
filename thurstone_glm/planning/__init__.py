"""Power, sample size and sequential testing."""
