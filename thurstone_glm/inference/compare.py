"""One d′ across studies that may have used different protocols."""

from collections.abc import Sequence
from functools import cached_property
from itertools import combinations
from typing import Any, cast

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from pandas.api.types import is_list_like
from scipy.special import chdtrc, ndtr

from thurstone_glm._checks import check_counts, check_probability, listing
from thurstone_glm.design.margins import match_level
from thurstone_glm.fitting.predictor import Predictor
from thurstone_glm.fitting.pvalues import ratio_pvalue
from thurstone_glm.inference import binomial
from thurstone_glm.inference.contrast_table import Analysis
from thurstone_glm.inference.hypothesis import Hypothesis
from thurstone_glm.inference.letters import compact_letters
from thurstone_glm.inference.multiplicity import adjust_pvalues, canonical_adjustment
from thurstone_glm.links import Protocol
from thurstone_glm.models.binomial import BinomialLikelihood
from thurstone_glm.models.glm.small_sample import Williams
from thurstone_glm.models.studies import Studies
from thurstone_glm.models.summary import Summarised, Summary

_COMMON = np.ones((1, 1))


class Comparison(Summarised):
    """The result of `compare`. `estimable` takes it too, with a weight for each study.

    Attributes
    ----------
    dprime, se, lower, upper : float
        The common d′, its standard error and its likelihood limits.
    statistic, df, pvalue
        The likelihood-ratio test that all the studies have the same d′.
    dprime_pvalue : float
        The one-sided test of the common d′ against ``dprime0``.
    level : float
        The ``conf_int`` that was asked for.
    """

    def __init__(
        self, studies: Studies, labels: pd.Index, hypothesis: Hypothesis, conf_int: float
    ) -> None:
        self._studies, self.labels = studies, labels
        self.hypothesis, self.level = hypothesis, conf_int
        self.solution, self._common = studies.separate(list(map(str, labels))), studies.common()
        self._williams = self.solution.bartlett = _williams(studies)
        self.dprime = float(self._common.estimates(_COMMON)[0])
        self.se = float(self._common.standard_errors(_COMMON)[0])
        lost = 2 * (self.solution.maximum.value - self._common.maximum.value)
        self.statistic, self.df = lost if lost > 1e-8 else 0.0, len(labels) - 1
        differences = np.diff(np.eye(len(labels)), axis=0)
        self.pvalue = ratio_pvalue(self.statistic / self._williams(differences[None])[0], self.df)

    @cached_property
    def _limits(self) -> list[float]:
        return self._common.limits(_COMMON, self.level)[0].tolist()

    @property
    def lower(self) -> float:
        return self._limits[0]

    @property
    def upper(self) -> float:
        return self._limits[1]

    @cached_property
    def dprime_pvalue(self) -> float:
        common, null = self._common, self.hypothesis.dprime0
        assert common.likelihood is not None
        lost = 2 * (common.maximum.value - common.likelihood.evaluate(null * _COMMON).value)
        score = np.sign(self.dprime - null) * np.sqrt(np.where(lost > 1e-9, lost, 0))
        return float(self.hypothesis.conclude([score], np.isnan(self.se))[1][0])

    def studies(self) -> pd.DataFrame:
        """Each study's counts, and its own d′ with a standard error and likelihood limits."""
        studies, solution, rows = self._studies, self.solution, np.eye(len(self.labels))
        lower, upper = solution.limits(rows, self.level).T
        columns = {
            "protocol": [studies.links[kind].name for kind in studies.kinds],
            "correct": studies.correct.astype(int),
            "total": (studies.correct + studies.wrong).astype(int),
            "dprime": solution.estimates(rows),
            "se": solution.standard_errors(rows),
        }
        return pd.DataFrame(columns | {"lower": lower, "upper": upper}, self.labels)

    def weighted_average(self) -> pd.Series:
        """The studies' d′ averaged by their precisions, and its ``se``.

        Both are NaN if a study is at chance or at 100%, and so has no standard error.
        """
        weights = self.solution.standard_errors(np.eye(len(self.labels))) ** -2
        average = weights @ self.solution.params / weights.sum()
        return pd.Series({"dprime": average, "se": weights.sum() ** -0.5})

    def tests(self) -> pd.DataFrame:
        """The ``likelihood``, ``pearson`` and ``wald`` tests that all studies have the same d′.

        Pearson's compares the studies' rates with those of the common d′, and Wald's (Cochran's Q)
        their d′ with `weighted_average`.
        """
        gaps = self.solution.params - self.weighted_average()["dprime"]
        wald = ((gaps / self.solution.standard_errors(np.eye(len(gaps)))) ** 2).sum()
        others = [self._studies.pearson(self._common.params[0]), wald]
        pvalues = [self.pvalue, *chdtrc(self.df, others)]
        figures = {"statistic": [self.statistic, *others], "df": self.df, "pvalue": pvalues}
        return pd.DataFrame(figures, ["likelihood", "pearson", "wald"])

    def against_others(self, *, adjust: str | None = "holm") -> pd.DataFrame:
        """Test whether each study departs from the d′ that the others share.

        Parameters
        ----------
        adjust : {"holm", "bonferroni", "sidak", "fdr"} or None
            The adjustment of the p-values.

        Returns
        -------
        DataFrame
            The study's ``dprime``, the ``others``' common one, the signed likelihood root as
            ``statistic``, and its two-sided ``pvalue``.
        """
        if canonical_adjustment(adjust) in ("tukey", "single-step"):
            raise ValueError(f"adjust={adjust!r} is for pairwise(); use 'holm' here.")
        studies, count = self._studies, len(self.labels)
        rests = [studies.without(study).common() for study in range(count)]
        apart = studies.terms(studies.starts())[0, 0] + [rest.maximum.value for rest in rests]
        lost = 2 * (apart - self._common.maximum.value)
        trials = (1 - np.eye(count)) * (studies.correct + studies.wrong)
        lost /= self._williams((np.eye(count) - trials / trials.sum(axis=1)[:, None])[:, None])
        own = self.solution.estimates(np.eye(count))
        others = np.array([rest.estimates(_COMMON)[0] for rest in rests])
        roots = np.where(own < others, -1, 1) * np.sqrt(np.where(lost > 1e-8, lost, 0))
        pvalues = adjust_pvalues(2 * ndtr(-np.abs(roots)), adjust)
        columns = {"dprime": own, "others": others, "statistic": roots, "pvalue": pvalues}
        return pd.DataFrame(columns, self.labels)

    def pairwise(
        self, *, control: Any = None, adjust: str | None = "holm", **options: Any
    ) -> pd.DataFrame:
        """Compare the studies' d′ in all pairs, or each with a control.

        Parameters
        ----------
        control : object, optional
            The label of the study with which to compare each other one.
        adjust : str or None
            As for `estimable`.
        **options
            ``method``, ``conf_int``, ``alternative``, ``test`` and ``limit``, as for `estimable`.

        Returns
        -------
        DataFrame
            The columns of `estimable`, with rows named ``"A - B"``.
        """
        options.setdefault("conf_int", self.level)
        analysis = Analysis(adjust=adjust, **options)
        labels, each = self.labels.tolist(), np.eye(len(self.labels))
        pairs = list(combinations(range(len(labels)), 2))
        if control is not None:
            base = match_level(control, labels, "study")
            pairs = [(study, base) for study in range(len(labels)) if study != base]
        index = pd.Index([f"{labels[a]} - {labels[b]}" for a, b in pairs])
        first, second = np.transpose(pairs)
        return analysis.table(
            self.solution, each[first] - each[second], index, all_pairs=control is None
        )

    def letters(self, *, alpha: float | None = None, adjust: str | None = "holm") -> pd.Series:
        """The compact letter display: studies that share no letter differ at `alpha`.

        By default `alpha` is that of the comparison.
        """
        count = len(self.labels)
        alpha = self.hypothesis.alpha if alpha is None else check_probability("alpha", alpha)
        differ = self.pairwise(adjust=adjust, conf_int=None)["pvalue"] <= alpha
        pairs = [pair for pair, so in zip(combinations(range(count), 2), differ, strict=True) if so]
        ranked = np.argsort(-self.solution.estimates(np.eye(count)), kind="stable").tolist()
        found = compact_letters(ranked, pairs)
        return pd.Series([found[study] for study in range(count)], self.labels, name="letters")

    @property
    def verdict(self) -> str:
        """The conclusions in words."""
        level = f"at the {100 * self.hypothesis.alpha:g}% level"
        evidence = f"{level} (χ² = {self.statistic:.4g} on {self.df} df, p = {self.pvalue:.4g})"
        if self.hypothesis.rejects(self.pvalue):
            return (
                f"The studies' d′ differ {evidence}, so no one d′ describes them; see pairwise()."
            )
        common = self.hypothesis.verdict(
            self.dprime_pvalue, lambda conf_int: self._common.limits(_COMMON, conf_int)[0, 0]
        )
        return f"The studies' d′ were not shown to differ {evidence}. {common}"

    def summary(self) -> Summary:
        """The studies, the common d′ and the verdict."""
        figures = {"dprime": self.dprime, "se": self.se, "lower": self.lower, "upper": self.upper}
        common = pd.DataFrame(figures | {"pvalue": self.dprime_pvalue}, ["common"])
        tables = {"Studies": self.studies(), "One d′ for all": common}
        facts = {"Limits": f"two-sided {100 * self.level:g}%, by likelihood"}
        return Summary("Comparison of d′ across studies", facts, tables, [self.verdict])


def _williams(studies: Studies) -> Williams:
    """The GLM's correction, which asks of a link only whether correct answers can be rare."""
    link, cells = min(studies.links, key=lambda one: one.signed), len(studies.kinds)
    counts = studies.correct, studies.wrong
    return Williams(BinomialLikelihood(link, Predictor.identity(cells), *counts))


def compare(
    correct: ArrayLike,
    total: ArrayLike,
    protocol: Protocol | Sequence[Protocol],
    *,
    labels: Sequence[Any] | None = None,
    test: str = "difference",
    dprime0: float | None = None,
    conf_int: float = 0.95,
    alpha: float = 0.05,
    signed: bool | None = None,
) -> Comparison:
    """Estimate one d′ from several studies, and test whether they agree.

    Parameters
    ----------
    correct, total : array_like
        Each study's correct answers and trials. One total may stand for all.
    protocol : str, link or a sequence of them
        Each study's protocol, or one for all.
    labels : sequence, optional
        The studies' names; by default the index of a Series, or 1, 2, 3 and so on.
    test : {"difference", "similarity"}
        Whether to show that the common d′ is above `dprime0`, or below it.
    dprime0 : float, optional
        The limit; 0 by default for a difference test.
    conf_int, alpha : float
        The levels of the two-sided intervals and of the verdicts.
    signed : bool, optional
        False floors the directional protocols' d′ at 0. The common d′ can be negative only if
        every study's can.

    Returns
    -------
    Comparison
        ``dprime``, ``statistic``, ``pvalue`` and ``pairwise()``. It prints its verdict.

    Examples
    --------
    >>> import thurstone_glm as tg
    >>> result = tg.compare([45, 43, 54, 38], [55, 85, 66, 80], ["3afc", "triangle"] * 2)
    >>> print(f"{result.dprime:.3f} {result.statistic:.3f} {result.pvalue:.3f}")
    1.604 1.621 0.655
    """
    several, given = is_list_like(protocol), cast(Any, protocol)
    names = list(given) if several else [given]
    found = {name: binomial.check_protocol(name) for name in dict.fromkeys(names)}
    if signed is not None:
        for name, curve in found.items():
            found[name] = binomial.check_protocol(curve, signed if curve.directional else None)
    k, n = check_counts("correct", correct), binomial.check_trials("total", total)
    if k.ndim != 1 or k.size < 2:
        raise ValueError(
            "correct needs a count for each of two or more studies; for one, use discrim."
        )
    for name, shape in (("total", n.shape), ("protocol", np.shape(names) if several else ())):
        if shape not in ((), k.shape):
            raise ValueError(f"{name} needs one value, or one for each of the {k.size} studies.")
    index = _labels(labels, k.size, correct, total, protocol)
    if (k > n).any():
        raise ValueError(f"correct is more than total in study {listing(index[k > n], 1)}.")
    place = {name: number for number, name in enumerate(found)}
    kinds = np.broadcast_to([place[name] for name in names], k.shape)
    studies = Studies(list(found.values()), kinds, k, n - k)
    hypothesis = Hypothesis.of(test, dprime0, alpha, bool(studies.floored.any()))
    return Comparison(studies, index, hypothesis, check_probability("conf_int", conf_int))


def _labels(labels: Any, count: int, *columns: Any) -> pd.Index:
    indexes = [column.index for column in columns if isinstance(column, pd.Series)]
    if any(not index.equals(indexes[0]) for index in indexes):
        raise ValueError("The Series have different indexes. Align them first.")
    if labels is None:
        usable = indexes and indexes[0].is_unique
        return indexes[0] if usable else pd.RangeIndex(1, count + 1, name="study")
    index = pd.Index(list(labels), name="study", tupleize_cols=False)
    if len(index) != count or not index.is_unique:
        raise ValueError(f"labels needs a different name for each of the {count} studies.")
    return index
