"""Codings for patsy whose coefficients are the comparisons asked for."""

from thurstone_glm.contrasts.base import Contrast, as_contrast, categorical
from thurstone_glm.contrasts.custom import ModelMatrix
from thurstone_glm.contrasts.factorial import Factorial
from thurstone_glm.contrasts.polynomial import Polynomial
from thurstone_glm.contrasts.simple import Baseline, GrandMean, Helmert
from thurstone_glm.contrasts.tree import Tree

__all__ = [
    "Baseline",
    "Contrast",
    "Factorial",
    "GrandMean",
    "Helmert",
    "ModelMatrix",
    "Polynomial",
    "Tree",
    "as_contrast",
    "categorical",
]
