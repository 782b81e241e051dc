"""The rows of a model matrix: their scale, their labels and the coding that they imply."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from fractions import Fraction

import numpy as np
import pandas as pd

from thurstone_glm._checks import listing
from thurstone_glm._types import Array
from thurstone_glm.contrasts.levels import Levels, check_unrepeated

# What is left of a zero after rounding, relative to the size of the row.
ROUNDING = 1e-9
MOST_LEVELS_SPELLED_OUT = 8


@dataclass(frozen=True)
class Rows:
    """Labelled weights, a row an effect and a column a level."""

    labels: list[str]
    weights: Array

    def __add__(self, other: "Rows") -> "Rows":
        return Rows(self.labels + other.labels, np.vstack([self.weights, other.weights]))

    def select(self, keep: Array) -> "Rows":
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
        basis = np.empty((0, self.weights.shape[1]))
        for i, row in enumerate(self.weights):
            rest = residual(row, basis)
            if not rest.any():
                share = row @ right_inverse(self.weights[:i]) * norms(self.weights[:i])
                sources = np.flatnonzero(np.abs(share) > ROUNDING * np.linalg.norm(row))
                raise ValueError(
                    f"The rows are linearly dependent: row {i + 1}, {self.labels[i]!r}, follows "
                    f"from {listing(self.labels[j] for j in sources)}. Remove one of them."
                )
            basis = np.vstack([basis, rest / np.linalg.norm(rest)])
        check_unrepeated("label", self.labels)

    def nonorthogonal_pairs(self) -> list[tuple[str, str]]:
        """The pairs of rows whose products do not sum to 0."""
        unit = self.weights / norms(self.weights)[:, None]
        pairs = np.argwhere(np.triu(np.abs(unit @ unit.T) > ROUNDING, 1))
        return [(self.labels[i], self.labels[j]) for i, j in pairs]


def norms(weights: Array) -> Array:
    """The length of each row."""
    return np.linalg.norm(weights, axis=1)


def without_rounding(values: Array) -> Array:
    """Restore the exact zeros in each row."""
    largest = np.abs(values).max(axis=-1, keepdims=True)
    return np.where(np.abs(values) < 1e-14 * largest, 0.0, values)


def residual(row: Array, basis: Array) -> Array:
    """The part of `row` outside the span of the orthonormal `basis`; all 0 if there is none."""
    rest = row - basis @ row @ basis
    rest -= basis @ rest @ basis
    return without_rounding(rest) * (np.linalg.norm(rest) > ROUNDING * np.linalg.norm(row))


def right_inverse(weights: Array) -> Array:
    """pinv of independent rows, as accurate when the rows differ greatly in scale."""
    size = norms(weights)
    unit = weights / size[:, None]
    orthogonal = np.abs(unit @ unit.T - np.eye(len(unit))).max(initial=0) < 1e-14
    return (unit if orthogonal else without_rounding(np.linalg.pinv(unit).T)).T / size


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
    names = [str(levels.names[i]) for i in positions]
    if len(names) > MOST_LEVELS_SPELLED_OUT and (np.diff(positions) == 1).all():
        names = [names[0], "...", names[-1]]
    return names[0] if len(names) == 1 else f"mean({', '.join(names)})"


def differences(
    sides: Sequence[tuple[Sequence[int], Sequence[int]]], levels: Levels, integer: bool
) -> Rows:
    """A row for each pair of groups: the mean of the first minus the mean of the second."""
    weights = np.zeros((len(sides), len(levels)))
    for row, (first, second) in zip(weights, sides, strict=True):
        scale = math.lcm(len(first), len(second)) if integer else 1
        row[list(first)] += scale / len(first)
        row[list(second)] -= scale / len(second)
    labels = [f"{mean_label(a, levels)} - {mean_label(b, levels)}" for a, b in sides]
    return Rows(labels, weights)


def describe(row: Array, levels: Levels) -> str:
    """Spell out any weights, such as ``A - mean(B, C)`` or ``2*A - B - C``."""
    for whole in (mean_row(levels, False), mean_row(levels, True)):
        if np.abs(row / whole.weights - 1).max() < ROUNDING:
            return whole.labels[0]
    text = ""
    for sign, side in ((" + ", row), (" - ", -row)):
        members = np.flatnonzero(side > 0).tolist()
        if members and np.abs(side[members] * len(members) - 1).max() < ROUNDING:
            text += sign + mean_label(members, levels)
        else:
            terms = (f"{side[i]:.4g}*{levels.names[i]}".removeprefix("1*") for i in members)
            text += "".join(sign + term for term in terms)
    return text[3:] if text.startswith(" + ") else "-" + text[3:]


def coding_beside_intercept(rows: Rows) -> tuple[Array, list[str]]:
    """The design's columns, and their labels, when the model already has a constant.

    Adding a constant to every level must leave these coefficients alone, so their rows must sum
    to 0. One other row can be served by the intercept itself, which becomes that row's mean.
    """
    effects, others = rows.select(rows.is_contrast), rows.select(~rows.is_contrast)
    coding = right_inverse(effects.weights)
    if not others.labels:
        return coding, effects.labels
    first = others.weights[0]
    spans_constant = np.allclose(right_inverse(rows.weights) @ rows.weights.sum(axis=1), 1)
    is_intercept = rows.is_mean.any() or (spans_constant and (first >= 0).all())
    if len(others.labels) > 1 or not is_intercept:
        at_fault = others.select(~rows.is_mean[~rows.is_contrast])
        raise ValueError(
            f"Beside an intercept each row but the mean must sum to 0, and "
            f"{at_fault.labels[0]!r} sums to {at_fault.weights[0].sum():.4g}. Correct its weights, "
            "or start the formula with '0 + C(...)' so that every row is a coefficient."
        )
    return without_rounding((coding - first @ coding / first.sum()).T).T, effects.labels
