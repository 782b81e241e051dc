"""Tests of one d′ in a protocol with a criterion, for one study or a batch of them."""

import numpy as np
from scipy.stats import hypergeom

from thurstone_glm._checks import check_choice
from thurstone_glm._types import Array
from thurstone_glm.fitting.maximise import maximise, warn_unless
from thurstone_glm.inference.hypothesis import Hypothesis
from thurstone_glm.models.ordinal.likelihood import OrdinalLikelihood
from thurstone_glm.models.ordinal.roc import rank_sum_score
from thurstone_glm.models.ordinal.rules import A_NOT_A, SAME_DIFFERENT, Rule
from thurstone_glm.models.ordinal.samples import REFERENCE

STATISTICS = {
    "likelihood": "likelihood-root",
    "williams": "likelihood-root (Williams's if the table is sparse)",
    "pearson": "Pearson",
    "wald": "Wald",
    "wilcoxon": "Wilcoxon rank-sum",
    "exact": "Fisher's exact",
}
_FOR_TWO_BY_TWO = {A_NOT_A: "exact", SAME_DIFFERENT: "williams"}
# With fewer answers in all, or expected in a cell, the plain root rejects up to 10% at 5%.
_ENOUGH_ANSWERS, _ENOUGH_EXPECTED = 25, 5
_MOST_EXACT = 10**9  # SciPy's time grows with the total


def choose_statistic(
    statistic: str | None, rule: Rule, categories: int, hypothesis: Hypothesis
) -> str:
    """The statistic asked for, if it applies; by default one that keeps its level."""
    of_equality = hypothesis.dprime0 == 0 and not rule.mirrored
    if statistic is None:
        two_by_two = categories == 2 and of_equality and rule in _FOR_TWO_BY_TWO
        return _FOR_TWO_BY_TWO[rule] if two_by_two else "likelihood"
    statistic = check_choice("statistic", statistic, STATISTICS)
    if statistic in ("exact", "williams", "wilcoxon") and not of_equality:
        raise ValueError(
            f"statistic={statistic!r} only tests whether two samples' answers differ, at "
            "dprime0 = 0. Use 'likelihood'."
        )
    if statistic in ("exact", "williams") and categories > 2:
        raise ValueError(
            f"statistic={statistic!r} needs two kinds of answer. For ratings use 'wilcoxon'."
        )
    return statistic


def compare_samples(counts: Array, statistic: str, hypothesis: Hypothesis) -> tuple[Array, Array]:
    """The statistic and p-value of a test that needs no fit; `counts` is (batch, 2, answers)."""
    reference, tested = counts[:, 0], counts[:, 1]
    if statistic == "wilcoxon":
        alike = (counts.sum(axis=1) > 0).sum(axis=1) == 1
        return hypothesis.conclude([rank_sum_score(reference, tested)], alike)
    hits, margins = tested[:, 1], (counts.sum(axis=(1, 2)), counts[..., 1].sum(axis=1))
    if margins[0].max() > _MOST_EXACT:
        raise ValueError(
            f"Fisher's exact test takes at most {_MOST_EXACT:,} answers. "
            "Pass statistic='likelihood'."
        )
    return hits, hypergeom.sf(hits - 1, *margins, tested.sum(axis=1))


def compare_fits(
    likelihood: OrdinalLikelihood, points: Array, values: Array, statistic: str, null: float
) -> Array:
    """The signed root of the likelihood ratio, or of Pearson's X², between fits and the null."""
    held = likelihood.holding(null)
    maxima = maximise(held, held.starts())
    warn_unless(bool(maxima.converged.all()), "A likelihood-ratio test")
    squares = 2 * (values - maxima.values)
    if statistic == "williams":
        squares /= _williams(likelihood.samples.counts.reshape(-1, 2, 2))
    if statistic == "pearson":
        fitted = _expected(likelihood, points)
        expected = _expected(likelihood, np.insert(maxima.points, 0, null, axis=1))
        squares = ((fitted - expected) ** 2 / np.maximum(expected, 1e-9)).sum(axis=(1, 2))
    return np.sign(points[:, 0] - null) * np.sqrt(np.where(squares > 1e-8, squares, 0))


def _williams(counts: Array) -> Array:
    """Williams's (1976) factor for each small or sparse 2 × 2 table, and 1 for the others."""
    samples, answers = counts.sum(axis=2), np.maximum(counts.sum(axis=1), 1)
    total = samples.sum(axis=1)
    rows, columns = (total * (1 / margin).sum(axis=1) - 1 for margin in (samples, answers))
    least_expected = samples.min(axis=1) * answers.min(axis=1) / total
    sparse = (total < _ENOUGH_ANSWERS) | (least_expected < _ENOUGH_EXPECTED)
    return 1 + sparse * rows * columns / (6 * total)


def _expected(likelihood: OrdinalLikelihood, points: Array) -> Array:
    counts, cells, *_ = likelihood.samples
    tested, cuts = cells != REFERENCE, points[:, 1:] @ likelihood.to_cuts[0, 1:-1].T
    scales = np.exp(points[:, -1:] * tested * likelihood.unequal)
    shares = likelihood.rule.probabilities(points[:, :1] * tested, cuts[:, None], scales)
    return shares * counts.sum(axis=-1, keepdims=True)
