"""Tests of one d′ in a protocol with a criterion, for one study or a batch of them."""

import numpy as np
from scipy.special import ndtr, rel_entr
from scipy.stats import binom, hypergeom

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
SIGN_TESTS = {"exact": "exact sign test", "mid-p": "mid-p sign test"}  # their names in 2-AC
_CONDITIONAL = "exact", "mid-p"
NEED_NO_FIT = *_CONDITIONAL, "wilcoxon"
# With fewer answers in all, or expected in a cell, the likelihood root rejects up to 13% at 5%.
_ENOUGH_ANSWERS, _ENOUGH_EXPECTED = 25, 5
_LEAST_FOR_MID_P = 4  # trials of each kind
_AMPLE_EXPECTED = 30  # from here on, the likelihood root keeps within 6.5%
_BEYOND_DOUBT = 1e-3  # no mid-p overturns this in a table that is not sparse
_USUAL_TAILS, _MOST_EXCESS = np.array([[0.025], [0.05]]), 6.5 / 5
_MOST_EXACT = 10**9  # SciPy's time grows with the total
ABOVE_ZERO = Hypothesis("difference", 0.0, 0.05, "greater")


def check_statistic(statistic: str, rule: Rule, categories: int, hypothesis: Hypothesis) -> str:
    """The statistic asked for, if it applies."""
    statistic = check_choice("statistic", statistic, STATISTICS)
    if statistic in (*NEED_NO_FIT, "williams") and hypothesis.dprime0:
        raise ValueError(f"statistic={statistic!r} only tests dprime0 = 0. Use 'likelihood'.")
    if statistic == "wilcoxon" and rule.mirrored:
        raise ValueError(f"statistic={statistic!r} compares two samples. Use 'likelihood'.")
    if statistic in _CONDITIONAL and categories > 2 + rule.mirrored:
        raise ValueError(
            f"statistic={statistic!r} needs two kinds of answer. For ratings use 'wilcoxon'."
        )
    return statistic


def default_statistics(rule: Rule, counts: Array, hypothesis: Hypothesis) -> Array:
    """For each table of `counts` (batch, samples, answers), a statistic that keeps its level."""
    if hypothesis.dprime0:
        return np.full(len(counts), "likelihood")
    if rule.mirrored:
        return _for_preferences(counts)
    if counts.shape[2] > 2:
        return np.where(_williams(counts) > 1, "williams", "likelihood")
    return _for_pairs(counts) if rule.folded else np.full(len(counts), "exact")


def _for_preferences(counts: Array) -> Array:
    """The likelihood root, unless its verdict has too high a level by the exact sign test."""
    chosen = np.where(_williams(counts) > 1, "williams", "likelihood")
    small = np.flatnonzero(counts[:, 0, 0] + counts[:, 0, 2] < 2 * _AMPLE_EXPECTED)
    if small.size:
        sides = np.sort(counts[small, :, ::2])
        plain = _root_tails(sides, sides.mean(axis=2, keepdims=True))
        exact = compare_samples(sides, "exact", ABOVE_ZERO)[1]
        chosen[small[_overturns(exact / _MOST_EXCESS, plain)]] = "exact"
    return chosen


def _for_pairs(counts: Array) -> Array:
    """The likelihood root, unless Fisher's test is the warier in a sparse or a doubtful table."""
    samples, answers = counts.sum(axis=2), counts.sum(axis=1)
    total = samples.sum(axis=1)
    expected = samples[:, :, None] * answers[:, None] / total[:, None, None]
    least = expected.min(axis=(1, 2))
    sparse = (total < _ENOUGH_ANSWERS) | (least < _ENOUGH_EXPECTED)
    plain, chosen = _root_tails(counts, expected), np.full(len(counts), "likelihood")
    doubted = sparse | ((least < _AMPLE_EXPECTED) & (plain > _BEYOND_DOUBT))
    doubted &= (counts[:, 1, 1] > expected[:, 1, 1]) & (total <= _MOST_EXACT)
    fishers = np.where(samples.min(axis=1) < _LEAST_FOR_MID_P, "exact", "mid-p")
    for statistic in set(fishers[doubted].tolist()):
        own = np.flatnonzero(doubted & (fishers == statistic))
        wary = compare_samples(counts[own], statistic, ABOVE_ZERO)[1]
        wins = np.where(sparse[own], wary > plain[own], _overturns(wary, plain[own]))
        chosen[own[wins]] = statistic
    return chosen


def _root_tails(counts: Array, expected: Array) -> Array:
    """The likelihood root's one-sided p-values against d′ = 0, where the fit is exact."""
    return ndtr(-np.sqrt(2 * np.abs(rel_entr(counts, expected).sum(axis=(1, 2)))))


def _overturns(wary: Array, plain: Array) -> Array:
    """Whether only the `plain` one-sided p-values are significant at 5%, on one side or two."""
    return np.count_nonzero((plain <= _USUAL_TAILS) & (wary > _USUAL_TAILS), axis=0) > 0


def compare_samples(counts: Array, statistic: str, hypothesis: Hypothesis) -> tuple[Array, Array]:
    """The statistic and p-value of a test that needs no fit, for each table of `counts`."""
    if statistic == "wilcoxon":
        alike = (counts.sum(axis=1) > 0).sum(axis=1) == 1
        return hypothesis.conclude([rank_sum_score(counts[:, 0], counts[:, 1])], alike)
    # The counts that speak for d′ > 0 and for d′ < 0.
    lows, hits = counts[:, -1, 0], counts[:, -1, -1]
    count = {"greater": hits, "less": lows}.get(hypothesis.alternative, np.maximum(lows, hits))
    if counts.shape[1] == 1:
        # At d′ = 0 the answers that take a side are tosses of a coin, and the rest say nothing.
        tail, margins = binom.sf, [lows + hits, 0.5]
    else:
        totals = counts.sum(axis=(1, 2))
        answers = counts[..., 0 if hypothesis.alternative == "less" else 1].sum(axis=1)
        tail, margins = hypergeom.sf, [totals, answers, lows + hits]
        if totals.max() > _MOST_EXACT:
            raise ValueError(
                f"Fisher's exact test takes at most {_MOST_EXACT:,} answers. "
                "Pass statistic='likelihood'."
            )
    pvalues = tail(count - 1, *margins)
    if statistic == "mid-p":
        pvalues = (pvalues + tail(count, *margins)) / 2
    return hits, np.minimum(2 * pvalues, 1) if hypothesis.alternative == "two-sided" else pvalues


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
