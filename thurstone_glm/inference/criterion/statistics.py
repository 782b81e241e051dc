"""Tests of one d′ in a protocol with a criterion, for one study or a batch of them."""

import numpy as np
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
    "corrected": "likelihood-root with a correction for sparse tables",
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
_TOLERATED = 0.125  # a standard score this much too large keeps a 5% test just within 6.5%
_MOST_EXACT = 10**9  # SciPy's time grows with the total


def check_statistic(
    statistic: str | None, rule: Rule, categories: int, hypothesis: Hypothesis
) -> str:
    """The statistic asked for, if it applies, or else the default."""
    if statistic is None:
        four_counts_of_anota = categories == 2 and not rule.folded
        return "exact" if four_counts_of_anota and not hypothesis.dprime0 else "corrected"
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


def corrections(counts: Array) -> tuple[Array, Array]:
    """How much too large the likelihood root may run, with the estimate above a null and below.

    For each table of `counts` (batch, samples, answers), that is half the root's step for one
    answer, a sixth of its skewness, and one part in N for each threshold after the first, less
    what is tolerated. The first two turn the root of a binomial count into its exact test's.
    """
    samples, totals = counts.shape[1], counts.sum(axis=(1, 2))
    used = counts.any(axis=1, keepdims=True)
    used[..., [0, -1]] |= (used.sum(axis=2, keepdims=True) == 1) | (samples == 1)
    ranks = used.cumsum(axis=2)
    table = counts + used / (samples * ranks[..., -1:])  # one more answer, shared by all the cells
    # Each answer's influence on the log odds that it is the higher of a pair, one from each
    # sample, stands for its influence on d′. In 2-AC the other sample is the mirror image.
    other = table[:, ::-1] if samples == 2 else table[..., ::-1]
    order = np.tri(counts.shape[2], k=-1)
    wins, losses = (
        pairs / (table * pairs).sum(axis=2, keepdims=True)
        for pairs in (other @ order.T, other @ order)
    )
    influence = wins - losses
    influence /= np.sqrt((table * influence**2).sum(axis=(1, 2), keepdims=True))
    step = 1 / (table * influence * ranks).sum(axis=(1, 2))
    skewness = (table * influence**3).sum(axis=2) @ [-1, 1][-samples:]
    thresholds = (ranks[:, 0, -1] - 2) * (samples == 2)
    shared = step / 2 + thresholds / totals - _TOLERATED
    return np.maximum(shared - skewness / 6, 0), np.maximum(shared + skewness / 6, 0)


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
    counts = likelihood.samples.counts.reshape(-1, *likelihood.samples.counts.shape[-2:])
    if statistic == "williams":
        squares /= _williams(counts)
    if statistic == "pearson":
        fitted = _expected(likelihood, points)
        expected = _expected(likelihood, np.insert(maxima.points, 0, null, axis=1))
        squares = ((fitted - expected) ** 2 / np.maximum(expected, 1e-9)).sum(axis=(1, 2))
    roots = np.sign(points[:, 0] - null) * np.sqrt(np.where(squares > 1e-8, squares, 0))
    if statistic == "corrected":
        above, below = corrections(counts)
        roots -= np.clip(roots, -below, above)
    return roots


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
