"""Beta-binomial regression: replicated tests in which the judges differ."""

from thurstone_glm.models.betabin.model import ThurstoneBetaBinomial, betabin
from thurstone_glm.models.betabin.results import BetaBinomialResults

__all__ = ["BetaBinomialResults", "ThurstoneBetaBinomial", "betabin"]
