"""Wald's sequential probability-ratio test, in the manner of ISO 16820."""

import numpy as np
import pandas
from numpy.typing import ArrayLike

from thurstone_glm._checks import check_counts, check_probability, unknown
from thurstone_glm._types import Array
from thurstone_glm.design.response import FAILURE_WORDS, SUCCESS_WORDS, answer_word
from thurstone_glm.inference import binomial
from thurstone_glm.links import Protocol
from thurstone_glm.links.scales import check_aligned, effect_pc, limit_pc
from thurstone_glm.planning.exact import check_target

ROUNDING = 1e-9  # a count on a line has reached it


class SequentialTest:
    """A discrimination test that stops as soon as the answers decide it.

    Two parallel lines bound the count of correct answers. On or above the upper line the
    products are different; on or below the lower one they are not.

    Parameters
    ----------
    protocol : str or ThurstoneLink
        The protocol.
    dprime, pd, pc : float
        The difference that must not be missed, on exactly one scale.
    dprime0, pd0, pc0 : float, optional
        The difference that counts as none; chance by default.
    alpha : float
        The risk of saying "different" when there is none.
    power : float
        The probability of saying "different" at the stated difference: 1 − β.

    Attributes
    ----------
    decision : {"continue", "different", "not different"}
        The conclusion so far. Once reached, it stands.
    correct, total : int
        The answers counted up to the decision.
    unused : int
        The trials that were given after the decision.
    slope, lower_intercept, upper_intercept : float
        The lines.

    Examples
    --------
    >>> import thurstone_glm as tg
    >>> test = tg.SequentialTest("triangle", pd=0.5, power=0.9)
    >>> test.update([True, True, False, True])
    'continue'
    >>> test.update(4, total=4)
    'different'
    """

    def __init__(
        self,
        protocol: Protocol,
        *,
        dprime: float | None = None,
        pd: float | None = None,
        pc: float | None = None,
        dprime0: float | None = None,
        pd0: float | None = None,
        pc0: float | None = None,
        alpha: float = 0.05,
        power: float = 0.8,
    ) -> None:
        self.link = binomial.check_protocol(protocol)
        self.alpha = check_probability("alpha", alpha)
        self.power = check_probability("power", power)
        check_target(np.asarray(power), np.asarray(alpha))
        true = effect_pc(self.link, dprime=dprime, pd=pd, pc=pc)
        null = limit_pc(self.link, dprime0=dprime0, pd0=pd0, pc0=pc0)
        if true.ndim or null.ndim or not null < true < 1:
            raise ValueError(
                "The difference to detect (dprime, pd or pc) must be one number, above the limit "
                "(chance by default) and short of every answer being correct."
            )
        self.pc, self.pc0 = float(true), float(null)
        against = np.log((1 - null) / (1 - true))
        per_answer = np.log(true / null) + against
        self.slope = float(against / per_answer)
        self.lower_intercept = float(np.log((1 - power) / (1 - alpha)) / per_answer)
        self.upper_intercept = float(np.log(power / alpha) / per_answer)
        self.decision = "continue"
        self.correct = self.total = self.unused = 0
        self._looks: list[tuple[int, int]] = []

    def update(self, correct: ArrayLike, total: ArrayLike | None = None) -> str:
        """Add results in the order in which they came, and return the decision.

        Parameters
        ----------
        correct : bool, int, str or array_like
            One answer or several: true/false, 1/0, or words such as correct/wrong. With
            `total`, counts of correct answers in batches; the lines are then checked only
            after each batch.
        total : int or array_like, optional
            The trials in each batch.

        Returns
        -------
        {"continue", "different", "not different"}
        """
        check_aligned(correct, total)
        hits, trials = binomial.broadcast(
            correct=check_counts("correct", _read_words(correct) if total is None else correct),
            total=check_counts("total", 1 if total is None else total),
        )
        if (hits > trials).any():
            raise ValueError(
                "correct is more than total. Give answers as true/false or 1/0, or a count "
                "with total=, its number of trials."
            )
        for k, n in zip(hits.ravel().tolist(), trials.ravel().tolist(), strict=True):
            if self.decision == "continue":
                self._look(int(k), int(n))
            else:
                self.unused += int(n)
        return self.decision

    def _look(self, correct: int, total: int) -> None:
        self.correct += correct
        self.total += total
        self._looks.append((self.total, self.correct))
        height = self.correct - self.slope * self.total
        if height >= self.upper_intercept - ROUNDING:
            self.decision = "different"
        elif height <= self.lower_intercept + ROUNDING:
            self.decision = "not different"

    def boundaries(self, n: ArrayLike) -> pandas.DataFrame:
        """The lines ``lower`` and ``upper`` after each number of trials in `n`."""
        trials: Array = check_counts("n", n).ravel().astype(np.int64)
        rise = self.slope * trials
        lines = {"lower": self.lower_intercept + rise, "upper": self.upper_intercept + rise}
        return pandas.DataFrame(lines, index=pandas.Index(trials, name="total"))

    def to_frame(self) -> pandas.DataFrame:
        """The running count ``correct`` beside the lines, a row for each look."""
        total, correct = np.array(self._looks, dtype=np.int64).reshape(-1, 2).T
        return self.boundaries(total).assign(correct=correct)

    def __repr__(self) -> str:
        lower, upper = self.boundaries(self.total).iloc[0]
        unused = f" Trials after the decision, not counted: {self.unused}." if self.unused else ""
        return (
            f"Sequential {self.link.name} test of pc {self.pc0:.4g} against {self.pc:.4g} "
            f"(alpha {self.alpha:g}, power {self.power:g})\n"
            f"{self.correct} correct of {self.total}, with the lines at {lower:.2f} and "
            f"{upper:.2f}: {self.decision}.{unused}"
        )


def _read_words(answers: ArrayLike) -> Array:
    """The answers, with any words turned into true and false."""
    values = np.asarray(answers)
    if values.dtype.kind in "biuf":
        return values
    words = [answer_word(answer) for answer in values.flat]
    known = SUCCESS_WORDS | FAILURE_WORDS
    if strange := [word for word in words if word not in known]:
        raise unknown("answer", strange[0], sorted(known))
    return np.array([word in SUCCESS_WORDS for word in words])
