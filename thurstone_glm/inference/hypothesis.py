"""A test of one d′ against a limit, and its verdict in words."""

from collections.abc import Callable
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtr

from thurstone_glm._checks import check_choice, check_probability
from thurstone_glm._types import Array
from thurstone_glm.inference.binomial import ROUNDING, TESTS


def one_side_only(limit: float, level: str, p: str) -> str:
    """The verdict of a significant one-sided test of similarity, if d′ may be far below 0."""
    return (
        f"d′ is below {limit:.4g} {level} (p {p}), which is all that this one-sided test asks.\n"
        "It may be beyond that limit in the other direction, so the products were not shown to "
        "be similar."
    )


class Hypothesis(NamedTuple):
    """What is to be shown of d′. A two-sided similarity test shows that |d′| < `dprime0`."""

    test: str
    dprime0: float
    alpha: float
    alternative: str

    @classmethod
    def of(
        cls, test: str, dprime0: Any, alpha: float, floored: bool, alternative: str | None = None
    ) -> Hypothesis:
        """Check the arguments. By default the test is one-sided."""
        test = check_choice("test", test, TESTS)
        dprime0 = 0.0 if dprime0 is None else dprime0
        if not (isinstance(dprime0, Real) and np.isfinite(float(dprime0))):
            raise ValueError(f"dprime0 must be a finite number, not {dprime0!r}.")
        if test == "similarity" and dprime0 <= 0:
            raise ValueError(
                "A similarity test needs dprime0 above 0: the largest d′ that does not matter."
            )
        if floored and dprime0 < 0:
            raise ValueError(
                f"d′ cannot be negative in this protocol, so nor can dprime0: {dprime0}."
            )
        if alternative is None:
            alternative = "greater" if test == "difference" else "less"
        sides = ("two-sided", "less", *["greater"] * (test == "difference"))
        alternative = check_choice("alternative", alternative, sides)
        return cls(test, float(dprime0), check_probability("alpha", alpha), alternative)

    @property
    def nulls(self) -> list[float]:
        """The values of d′ that must be rejected."""
        both = self.test == "similarity" and self.alternative == "two-sided"
        return [self.dprime0, -self.dprime0] if both else [self.dprime0]

    def conclude(self, scores: list[Array], on_boundary: Any) -> tuple[Array, Array]:
        """The deciding statistic and the p-value, from a standard score for each null."""
        if len(scores) == 2:
            score = np.where(-scores[0] < scores[1], scores[0], scores[1])
            pvalue = ndtr(np.maximum(scores[0], -scores[1]))
        elif self.alternative == "two-sided":
            score, pvalue = scores[0], 2 * ndtr(-np.abs(scores[0]))
        else:
            score = scores[0]
            pvalue = ndtr(score if self.alternative == "less" else -score)
        return score, np.where((score == 0) & on_boundary, 1.0, pvalue)

    def rejects(self, pvalue: Any) -> Any:
        """Whether a p-value is significant."""
        return pvalue <= self.alpha * ROUNDING

    def verdict(self, pvalue: float, lower: Callable[[float], float]) -> str:
        """The conclusion in words. `lower` gives d′'s lower limit at a two-sided level."""
        limit = f"{self.dprime0:.4g}"
        sign = {"greater": ">", "less": "<", "two-sided": "≠"}[self.alternative]
        claim = f"|d′| < {limit}" if len(self.nulls) == 2 else f"d′ {sign} {limit}"
        finding = "are" if self.rejects(pvalue) else "were not shown to be"
        word = "similar" if self.test == "similarity" else "different"
        p = f"= {pvalue:.4g}" if pvalue > 0 else "< 1e-300"
        level = f"at the {100 * self.alpha:g}% level"
        one_sided = self.test == "similarity" and len(self.nulls) == 1
        both_tails = max(1 - 2 * self.alpha, 1e-3)
        if one_sided and self.rejects(pvalue) and lower(both_tails) < -self.dprime0:
            return one_side_only(self.dprime0, level, p)
        return f"The products {finding} {word} ({claim}) {level} (p {p})."
