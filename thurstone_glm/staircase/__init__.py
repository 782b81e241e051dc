"""Adaptive procedures that choose each stimulus from the responses so far."""

from thurstone_glm.staircase.interleaved import InterleavedStaircases
from thurstone_glm.staircase.single import Staircase

__all__ = ["InterleavedStaircases", "Staircase"]
