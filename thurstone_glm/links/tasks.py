"""The protocols' tasks. Percepts are normal with variance 1, and products' means differ by d′."""

from fractions import Fraction
from typing import Any

import numpy as np
from scipy.special import log_ndtr

from thurstone_glm._checks import check_integer
from thurstone_glm._types import Array
from thurstone_glm.links import integrals
from thurstone_glm.links.base import Task


class MAFC(Task):
    """The m-alternative forced choice: pick the strongest of m samples.

    pc = ∫ φ(z − d′) Φ(z)^(m−1) dz.

    Parameters
    ----------
    m : int
        The number of alternatives, 2 or more.
    signed : bool, default True
        If false, d′ is floored at 0.

    Examples
    --------
    >>> import thurstone_glm as tg
    >>> print(f"{tg.MAFC(4).inverse(1):.4f}")
    0.5520
    """

    directional = True
    _m_is_fixed = False

    def __init__(self, m: int, *, signed: bool | None = None) -> None:
        self.m = check_integer("m, the number of alternatives,", m, least=2)
        self.name = f"{self.m}afc"
        self.guessing = Fraction(1, self.m)
        super().__init__(signed=signed)

    def define_log_correct(self, d: Array) -> Array:
        return integrals.log_separated(self.m - 1, 1, d)

    def define_log_miss(self, d: Array) -> Array:
        return integrals.log_overlapping(self.m - 1, 1, d)

    def _options(self) -> dict[str, Any]:
        return ({} if self._m_is_fixed else {"m": self.m}) | super()._options()


class TwoAFC(MAFC):
    """The 2-AFC, or directional paired comparison: pc = Φ(d′/√2)."""

    _m_is_fixed = True

    def __init__(self, *, signed: bool | None = None) -> None:
        super().__init__(2, signed=signed)


class ThreeAFC(MAFC):
    """The 3-AFC: pick the strongest of three samples."""

    _m_is_fixed = True

    def __init__(self, *, signed: bool | None = None) -> None:
        super().__init__(3, signed=signed)


class SpecifiedTetrad(Task):
    """The specified tetrad: pick the two stronger of four samples."""

    name = "specified-tetrad"
    guessing = Fraction(1, 6)
    directional = True

    def define_log_correct(self, d: Array) -> Array:
        return integrals.log_separated(2, 2, d)

    def define_log_miss(self, d: Array) -> Array:
        return integrals.log_overlapping(2, 2, d)


class ANotA(Task):
    """A-not-A: Φ(η) is the probability of one answer, and d′ is a difference in η."""

    name = "anota"
    guessing = Fraction(1, 2)
    directional = True
    needs_reference = True

    def define_log_correct(self, d: Array) -> Array:
        return log_ndtr(d)

    def define_log_miss(self, d: Array) -> Array:
        return log_ndtr(-d)


class Triangle(Task):
    """The triangle test: pick the odd one of three. pc = 1 − 4T(d′/√6, √3), with Owen's T."""

    name = "triangle"
    guessing = Fraction(1, 3)
    reach = 96.0

    def define_log_miss(self, d: Array) -> Array:
        def owen(x: Array) -> Array:
            return -(d**2) * (1 + x**2) / 12 - np.log1p(x**2)

        low, high = np.zeros_like(d), np.full_like(d, np.sqrt(3))
        return np.log(2 / np.pi) + integrals.log_integral(owen, low, high)


class DuoTrio(Task):
    """The duo-trio test: pick which of two samples matches a reference."""

    name = "duotrio"
    guessing = Fraction(1, 2)
    reach = 96.0

    def define_log_miss(self, d: Array) -> Array:
        a, b = d / np.sqrt(2), d / np.sqrt(6)
        return np.logaddexp(log_ndtr(a) + log_ndtr(-b), log_ndtr(-a) + log_ndtr(b))


class Tetrad(Task):
    """The unspecified tetrad: sort four samples into two pairs."""

    name = "tetrad"
    guessing = Fraction(1, 3)

    def define_log_miss(self, d: Array) -> Array:
        return integrals.log_mixed_groups(2, d)


class Hexad(Task):
    """The unspecified hexad: sort six samples into two groups of three."""

    name = "hexad"
    guessing = Fraction(1, 10)

    def define_log_miss(self, d: Array) -> Array:
        return integrals.log_mixed_groups(3, d)


class TwoOutOfFive(Task):
    """The two-out-of-five test: set apart the two samples that differ from the other three.

    The percepts are sorted and split at the wider of the second and third gaps.

    Parameters
    ----------
    forgiveness : bool, default False
        Whether any two samples of the same product count as correct.
    """

    reach = 22.0

    def __init__(self, forgiveness: bool = False, *, signed: bool | None = None) -> None:
        if forgiveness not in (True, False):
            raise ValueError(f"forgiveness must be True or False, not {forgiveness!r}.")
        self.forgiveness = bool(forgiveness)
        self.name = "twofivef" if forgiveness else "twofive"
        self.guessing = Fraction(4 if forgiveness else 1, 10)
        super().__init__(signed=signed)

    def define_log_miss(self, d: Array) -> Array:
        unlike, wrong_pair = integrals.two_of_five_errors(d)
        return np.log(unlike if self.forgiveness else unlike + wrong_pair)

    def _options(self) -> dict[str, Any]:
        return {"forgiveness": True} if self.forgiveness else {}
