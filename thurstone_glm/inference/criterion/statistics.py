"""Tests of one d′ in a protocol with a criterion, for one study or a batch of them."""

import numpy as np
from scipy.stats import hypergeom

from thurstone_glm._checks import check_choice
from thurstone_glm._types import Array
from thurstone_glm.fitting.maximise import maximise, warn_unless
from thurstone_glm.inference.hypothesis import Hypothesis
from thurstone_glm.models.glm.small_sample import williams_factor
from thurstone_glm.models.ordinal.likelihood import OrdinalLikelihood
from thurstone_glm.models.ordinal.roc import rank_sum_score
from thurstone_glm.models.ordinal.rules import Rule
from thurstone_glm.models.ordinal.samples import REFERENCE

STATISTICS = {
    "likelihood": "likelihood-root",
    "williams": "likelihood-root with Williams's correction",
    "pearson": "Pearson",
    "wald": "Wald",
    "wilcoxon": "Wilcoxon rank-sum",
    "exact": "Fisher's exact",
    "mid-p": "Fisher's mid-p",
}
_CONDITIONAL = "exact", "mid-p"
NEED_NO_FIT = *_CONDITIONAL, "wilcoxon"
# With fewer answers in all, or expected in a cell, the likelihood root rejects up to 13% at 5%.
_ENOUGH_ANSWERS, _ENOUGH_EXPECTED = 25, 5
_MOST_EXACT = 10**9  # SciPy's time grows with the total


def check_statistic(statistic: str, rule: Rule, categories: int, hypothesis: Hypothesis) -> str:
    """The statistic asked for, if it applies."""
    statistic = check_choice("statistic", statistic, STATISTICS)
    if statistic in (*NEED_NO_FIT, "williams") and hypothesis.dprime0:
        raise ValueError(f"statistic={statistic!r} only tests dprime0 = 0. Use 'likelihood'.")
    if statistic in NEED_NO_FIT and rule.mirrored:
        raise ValueError(f"statistic={statistic!r} compares two samples. Use 'likelihood'.")
    if statistic in _CONDITIONAL and categories > 2:
        raise ValueError(
            f"statistic={statistic!r} needs two kinds of answer. For ratings use 'wilcoxon'."
        )
    return statistic


def default_statistics(rule: Rule, counts: Array, hypothesis: Hypothesis) -> Array:
    """For each table of `counts` (batch, samples, answers), a statistic that keeps its level."""
    if hypothesis.dprime0:
        return np.full(len(counts), "likelihood")
    if counts.shape[2] > 2:
        return np.where(_williams(counts) > 1, "williams", "likelihood")
    if not rule.folded:
        return np.full(len(counts), "exact")
    samples, answers = counts.sum(axis=2), counts.sum(axis=1)
    total = samples.sum(axis=1)
    least_expected = samples.min(axis=1) * answers.min(axis=1) / total
    sparse = (total < _ENOUGH_ANSWERS) | (least_expected < _ENOUGH_EXPECTED)
    off_the_floor = counts[:, 0, 0] * counts[:, 1, 1] > counts[:, 0, 1] * counts[:, 1, 0]
    return np.where(sparse & off_the_floor & (total <= _MOST_EXACT), "mid-p", "likelihood")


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
    pvalues = hypergeom.sf(hits - 1, *margins, tested.sum(axis=1))
    if statistic == "mid-p":
        pvalues = (pvalues + hypergeom.sf(hits, *margins, tested.sum(axis=1))) / 2
    return hits, pvalues


def compare_fits(
    likelihood: OrdinalLikelihood, points: Array, values: Array, statistic: str, null: float
) -> Array:
    """The signed root of the likelihood ratio, or of Pearson's X², between fits and the null."""
    held = likelihood.holding(null)
    maxima = maximise(held, held.starts())
    warn_unless(bool(maxima.converged.all()), "A likelihood-ratio test")
    squares = 2 * (values - maxima.values)
    if statistic == "williams":
        counts = likelihood.samples.counts
        squares /= _williams(counts.reshape(-1, *counts.shape[-2:]))
    if statistic == "pearson":
        fitted = _expected(likelihood, points)
        expected = _expected(likelihood, np.insert(maxima.points, 0, null, axis=1))
        squares = ((fitted - expected) ** 2 / np.maximum(expected, 1e-9)).sum(axis=(1, 2))
    return np.sign(points[:, 0] - null) * np.sqrt(np.where(squares > 1e-8, squares, 0))


def _williams(counts: Array) -> Array:
    """Williams's factor for each table, from the answers that carry its evidence against d′ = 0."""
    if counts.shape[1] == 1:
        # At d′ = 0 the answers that take a side are tosses of a coin, and the rest say nothing.
        return williams_factor(counts[:, 0, 0] + counts[:, 0, 2], 1)
    samples, answers = counts.sum(axis=2), np.maximum(counts.sum(axis=1), 1)
    total = samples.sum(axis=1)
    if counts.shape[2] > 2:
        return williams_factor(total - answers.max(axis=1), 1)
    rows, columns = (total * (1 / margin).sum(axis=1) - 1 for margin in (samples, answers))
    # As many rare answers in two equal, large samples would have this table's factor.
    return williams_factor(3 * total / (rows * np.maximum(columns, 3)), 1)


def _expected(likelihood: OrdinalLikelihood, points: Array) -> Array:
    counts, cells, *_ = likelihood.samples
    tested, cuts = cells != REFERENCE, points[:, 1:] @ likelihood.to_cuts[0, 1:-1].T
    scales = np.exp(points[:, -1:] * tested * likelihood.unequal)
    shares = likelihood.rule.probabilities(points[:, :1] * tested, cuts[:, None], scales)
    return shares * counts.sum(axis=-1, keepdims=True)
