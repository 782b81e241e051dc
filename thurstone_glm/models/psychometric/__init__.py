"""Psychometric curves whose four parameters each follow their own formula.

``specification``, ``levels`` and ``layout`` turn the arguments into working parameters. The
likelihood of ``rows`` has two forms: ``linked``, a whole study, and ``solo``, a batch of single
curves. ``candidates``, ``scatter`` and ``search`` choose the starts of the package's maximiser,
and ``identify`` says what the data leave open. ``limits`` sets problems for its profiler.
"""

from thurstone_glm.models.psychometric.model import Psychometric, psychometric
from thurstone_glm.models.psychometric.results import PsychometricResults

__all__ = ["Psychometric", "PsychometricResults", "psychometric"]
