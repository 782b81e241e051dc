"""Psychometric curves whose four parameters each follow their own formula.

``specification``, ``levels`` and ``layout`` turn the arguments into working parameters. The
likelihood of ``rows`` takes two main forms (``form``): ``linked``, a whole study, and ``solo``, a
batch of single curves. ``search`` finds the maximum, from the ``candidates`` for each curve
``apart``, and ``identify`` says what the data leave open. ``solution`` cuts each question down to
the curves that it concerns, and ``limits`` sets problems for the package's profiler. One
``survey``, by ``leaps`` from known maxima, finds the remote ones of any ``task``: a fit, a
hypothesis, or what lies beyond a limit.
"""

from thurstone_glm.models.psychometric.model import Psychometric, psychometric
from thurstone_glm.models.psychometric.results import PsychometricResults

__all__ = ["Psychometric", "PsychometricResults", "psychometric"]
