"""Psychometric curves whose four parameters each follow their own formula."""

from thurstone_glm.models.psychometric.model import Psychometric, psychometric
from thurstone_glm.models.psychometric.results import PsychometricResults

__all__ = ["Psychometric", "PsychometricResults", "psychometric"]
