"""The rows of a model matrix: their scale, their labels and the coding that they imply."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from fractions import Fraction

import numpy as np
import pandas as pd
from scipy.linalg.lapack import dgels, dgeqrf

from thurstone_glm._checks import listing
from thurstone_glm._types import Array
from thurstone_glm.contrasts.levels import Levels, check_unrepeated

# What is left of a zero after rounding, relative to the size of the row.
ROUNDING = 1e-9
MOST_LEVELS_SPELLED_OUT = 8


@dataclass
class Rows:
    """Labelled weights, a row an effect and a column a level."""

    labels: list[str]
    weights: Array

    def __add__(self, other: Rows) -> Rows:
        return Rows(self.labels + other.labels, np.concatenate([self.weights, other.weights]))

    def select(self, keep: Array) -> Rows:
        """The rows where `keep` is true."""
        return Rows([self.labels[i] for i in np.flatnonzero(keep)], self.weights[keep])

    def frame(self, levels: Levels) -> pd.DataFrame:
        """The rows as a table."""
        columns = pd.Index(levels.names, tupleize_cols=False)
        return pd.DataFrame(self.weights + 0, index=self.labels, columns=columns)

    @property
    def is_contrast(self) -> Array:
        """Which rows sum to 0."""
        size = np.abs(self.weights).sum(axis=1)
        return np.asarray(np.abs(self.weights.sum(axis=1)) <= ROUNDING * size)

    @property
    def is_mean(self) -> Array:
        """Which row is the mean or sum of all levels, or their weighted mean beside contrasts."""
        constant = np.ptp(self.weights, axis=1) <= ROUNDING * np.abs(self.weights[:, 0])
        if constant.any() or np.count_nonzero(~self.is_contrast) > 1 or len(self.labels) == 1:
            return constant
        return self.weights.min(axis=1) > 0

    def check_independent(self) -> None:
        """Refuse the first row that adds nothing to those before it."""
        size = norms(self.weights)
        # The diagonal of R in QR is each row's distance from the span of those before it.
        adds = (np.abs(dgeqrf(self.weights.T / size)[0].diagonal()) > ROUNDING).tolist()
        if (i := [*adds, False].index(False)) < len(size):
            share = self.weights[i] @ right_inverse(self.weights[:i]) * size[:i]
            sources = np.flatnonzero(np.abs(share) > ROUNDING * size[i])
            raise ValueError(
                f"The rows are linearly dependent: row {i + 1}, {self.labels[i]!r}, follows "
                f"from {listing(self.labels[j] for j in sources)}. Remove one of them."
            )
        check_unrepeated("label", self.labels)

    def check_contrasts(self, rule: str) -> None:
        """Refuse rows that do not sum to 0, saying the `rule` that they break."""
        if not (is_contrast := self.is_contrast).all():
            raise ValueError(f"{rule}, unlike {listing(self.select(~is_contrast).labels)}.")

    def nonorthogonal_pairs(self) -> list[tuple[str, str]]:
        """The pairs of rows whose products do not sum to 0."""
        unit = self.weights / norms(self.weights)[:, None]
        pairs = np.argwhere(np.triu(np.abs(unit @ unit.T) > ROUNDING, 1))
        return [(self.labels[i], self.labels[j]) for i, j in pairs]


def norms(weights: Array) -> Array:
    """The length of each row."""
    return np.sqrt(np.einsum("ij,ij->i", weights, weights))


def in_level_order(weights: Array, positions: list[int]) -> Array:
    """Rearrange columns that stand for the levels at these `positions`."""
    return weights if positions == sorted(positions) else weights[:, np.argsort(positions)]


def without_rounding(values: Array) -> Array:
    """Restore the exact zeros in each row."""
    sizes = np.abs(values)
    return np.where(sizes < 1e-14 * sizes.max(axis=-1, keepdims=True), 0.0, values)


def residual(row: Array, basis: Array, inverse: Array) -> Array:
    """The part of `row` outside the span of the rows of `basis`, given their right inverse."""
    rest = row - row.dot(inverse).dot(basis)
    # The second pass removes the rounding of the first.
    return rest - rest.dot(inverse).dot(basis)


def orthogonal_inverse(weights: Array) -> Array:
    """pinv of orthogonal rows."""
    return weights.T / np.einsum("ij,ij->i", weights, weights)


def right_inverse(weights: Array) -> Array:
    """pinv of independent rows, as accurate when the rows differ greatly in scale."""
    if not len(weights):
        return weights.T
    size = norms(weights)
    shortest = dgels(weights / size[:, None], np.eye(weights.shape[1], len(weights)))[1]
    return without_rounding(shortest.T).T / size


def normalized(weights: Array) -> Array:
    """Divide each row by the sum of its positive entries, or else of its negative ones."""
    positive = np.maximum(weights, 0).sum(axis=-1, keepdims=True)
    return weights / np.where(positive > 0, positive, -weights.sum(axis=-1, keepdims=True))


def as_fractions(values: Iterable[float]) -> list[Fraction]:
    """The simple fractions that floats stand for: 1/3 for 0.333…, 33/100 for 0.33."""
    fractions = []
    for value in values:
        simple = Fraction(value).limit_denominator(100_000)
        close = math.isclose(simple, value, rel_tol=1e-13)
        fractions.append(simple if close else Fraction(str(value)))
    return fractions


def lowest_terms(label: str, row: Sequence[Fraction] | Array) -> Array:
    """The smallest whole numbers in the proportions of `row`."""
    multiple = math.lcm(*(weight.denominator for weight in row))
    whole = [int(weight * multiple) for weight in row]
    divisor = math.gcd(*whole)
    if max(map(abs, whole)) // divisor > 10**14:
        raise ValueError(
            f"The row {label!r} has no integer form of a usable size. Use integer=False."
        )
    return np.array([weight // divisor for weight in whole], dtype=float)


def rescaled(rows: Rows, integer: bool) -> Rows:
    """The rows in their lowest terms if `integer`, else as they are."""
    if not integer:
        return rows
    whole = [
        lowest_terms(label, as_fractions(row / np.abs(row).max()))
        for label, row in zip(rows.labels, rows.weights, strict=True)
    ]
    return Rows(rows.labels, np.reshape(whole, rows.weights.shape))


def mean_row(levels: Levels, integer: bool) -> Rows:
    """The mean of all levels or, in integers, their sum."""
    ones = np.ones((1, len(levels)))
    return Rows(["sum"], ones) if integer else Rows(["mean"], ones / len(levels))


def mean_label(positions: Sequence[int], levels: Levels) -> str:
    """``A`` or ``mean(B, C)``; a long run of neighbouring levels is given by its ends."""
    texts, count = levels.texts, len(positions)
    if count == 1:
        return texts[positions[0]]
    if isinstance(positions, range):
        if count <= MOST_LEVELS_SPELLED_OUT:
            return f"mean({', '.join(texts[positions.start : positions.stop])})"
    elif count <= MOST_LEVELS_SPELLED_OUT or positions != [*range(positions[0], positions[-1] + 1)]:
        return f"mean({', '.join([texts[i] for i in positions])})"
    return f"mean({texts[positions[0]]}, ..., {texts[positions[-1]]})"


def describe(weights: Array, levels: Levels) -> list[str]:
    """Spell out each row of any weights, such as ``A - mean(B, C)`` or ``2*A - B - C``."""
    sides: list[tuple[dict[int, float], ...]] = [({}, {}) for _ in range(len(weights))]
    rows, places = weights.nonzero()
    for row, i, weight in zip(
        rows.tolist(), places.tolist(), weights[rows, places].tolist(), strict=True
    ):
        sides[row][weight < 0][i] = abs(weight)
    return [_describe(plus, minus, levels) for plus, minus in sides]


def _describe(plus: dict[int, float], minus: dict[int, float], levels: Levels) -> str:
    if len(plus) == len(levels):
        for label, each in ("mean", 1 / len(plus)), ("sum", 1):
            if all(abs(weight / each - 1) < ROUNDING for weight in plus.values()):
                return label
    if not minus:
        return _terms(plus, " + ", levels)
    subtracted = _terms(minus, " - ", levels)
    return f"{_terms(plus, ' + ', levels)} - {subtracted}" if plus else f"-{subtracted}"


def _terms(side: dict[int, float], sign: str, levels: Levels) -> str:
    """The weights of one sign: as a mean if they are one, or else level by level."""
    for weight in side.values():
        if abs(weight * len(side) - 1) >= ROUNDING:
            terms = (f"{size:.4g}*{levels.texts[i]}" for i, size in side.items())
            return sign.join(term.removeprefix("1*") for term in terms)
    return mean_label([*side], levels)


def coding_beside_intercept(rows: Rows) -> tuple[Array, list[str]]:
    """The design's columns, and their labels, when the model already has a constant.

    Adding a constant to every level must leave these coefficients alone, so their rows must sum
    to 0. One other row can be served by the intercept itself, which becomes that row's mean.
    """
    is_contrast = rows.is_contrast
    if is_contrast.all():
        return right_inverse(rows.weights), rows.labels
    effects, others = rows.select(is_contrast), rows.select(~is_contrast)
    coding = right_inverse(effects.weights)
    first = others.weights[0]
    is_intercept = rows.is_mean.any() or (
        (first >= 0).all() and np.allclose(right_inverse(rows.weights) @ rows.weights.sum(1), 1)
    )
    if len(others.labels) > 1 or not is_intercept:
        at_fault = others.select(~rows.is_mean[~is_contrast])
        raise ValueError(
            f"Beside an intercept each row but the mean must sum to 0, and "
            f"{at_fault.labels[0]!r} sums to {at_fault.weights[0].sum():.4g}. Correct its weights, "
            "or start the formula with '0 + C(...)' so that every row is a coefficient."
        )
    return without_rounding((coding - first @ coding / first.sum()).T).T, effects.labels
