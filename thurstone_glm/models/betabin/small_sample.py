"""What keeps likelihood ratios at their level with few judges, or few wrong answers."""

from dataclasses import dataclass

import numpy as np

from thurstone_glm._types import Array
from thurstone_glm.models.betabin.likelihood import BetaBinomialLikelihood
from thurstone_glm.models.binomial import BinomialLikelihood
from thurstone_glm.models.glm.small_sample import Williams


@dataclass
class AmongJudges:
    """Every contrast is judged against the spread of the same judges."""

    judges: int
    df: int

    def __call__(self, rows: Array) -> tuple[Array, Array]:
        return np.full(len(rows), float(self.judges)), np.full(len(rows), float(self.df))


@dataclass
class FewWrongAnswers:
    """The GLM's correction, for as many independent trials as the replicates are worth."""

    likelihood: BetaBinomialLikelihood
    inflation: float

    def __call__(self, working: Array) -> Array:
        own = self.likelihood
        counts = own.correct / self.inflation, own.wrong / self.inflation
        cells = BinomialLikelihood(own.link, own.predictor, *counts)
        return Williams(cells, comparisons_only=False)(working[..., :-1])
